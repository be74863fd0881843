//! The linear map w = Az under which the target is nearest to a standard normal.
//!
//! "Nearest" is in Fisher divergence, which makes AAᵀ the geometric mean of Cov(w) and Cov(∇W)⁻¹, as in the
//! nutpie sampler. For a Gaussian that is exact from any n + 1 points, even far from the mode.

use crate::Field;
use crate::linalg::{Eigen, multiply};
use crate::vector::{add_scaled, all_finite, combine};

/// Beyond this many variables a dense metric costs more than most gradients, and more draws than a warm-up has.
pub const MOST_DENSE: usize = 400;
/// The most that one window may stretch or shrink a direction.
const MOST_CHANGE: f64 = 1e3;
/// Added to both covariances after scaling, so that a direction in which neither varies is left alone.
const RIDGE: f64 = 1e-7;
/// A gradient whose variance is below this share of its square is constant.
const LINEAR: f64 = 1e-18;

/// Running sums of squared deviations (Welford, 1962): of each coordinate, and if dense of each pair.
#[derive(Clone, Default)]
pub struct Scatter {
    pub count: usize,
    mean: Vec<f64>,
    deviation: Vec<f64>,
    pub squares: Vec<f64>,
    products: Vec<f64>,
}

impl Scatter {
    pub fn new(n: usize, is_dense: bool) -> Self {
        let (zeros, products) = (vec![0.0; n], vec![0.0; if is_dense { n * n } else { 0 }]);
        Self { count: 0, mean: zeros.clone(), deviation: zeros.clone(), squares: zeros, products }
    }

    pub fn add(&mut self, point: &[f64]) {
        self.count += 1;
        let share = 1.0 / self.count as f64;
        combine(&mut self.deviation, point, &self.mean, |point, mean| point - mean);
        add_scaled(&mut self.mean, share, &self.deviation);
        self.squares.iter_mut().zip(&self.deviation).for_each(|(sum, d)| *sum += (1.0 - share) * d * d);
        for (row, d) in self.products.chunks_mut(point.len()).zip(&self.deviation) {
            add_scaled(row, (1.0 - share) * d, &self.deviation);
        }
    }

    /// The sums of several chains, each about its own mean, so that chains in different modes can share a metric.
    pub fn pooled<'s>(mut parts: impl Iterator<Item = &'s Self>) -> Self {
        let first = parts.next().cloned().unwrap_or_default();
        parts.fold(first, |mut all, part| {
            all.count += part.count.saturating_sub(1);
            add_scaled(&mut all.squares, 1.0, &part.squares);
            add_scaled(&mut all.products, 1.0, &part.products);
            all
        })
    }

    /// The largest standard deviation in any direction, or if not dense along any axis.
    pub fn widest(&self) -> f64 {
        let mut largest = self.squares.iter().copied().fold(0.0, f64::max);
        if !self.products.is_empty() {
            let mut eigen = Eigen::new(self.squares.len(), Field::Real);
            if eigen.decompose(&self.products) {
                largest = eigen.values().iter().copied().fold(largest, f64::max);
            }
        }
        (largest / self.count as f64).sqrt()
    }

    /// The covariance of the points with each coordinate multiplied by `scale`.
    fn scaled_covariance(&self, scale: impl Fn(usize) -> f64) -> Vec<f64> {
        let n = self.squares.len();
        let entry = |(at, sum): (usize, &f64)| {
            let (i, j) = (at / n, at % n);
            sum * scale(i) * scale(j) / self.count as f64 + if i == j { RIDGE } else { 0.0 }
        };
        self.products.iter().enumerate().map(entry).collect()
    }
}

/// A, as its diagonal or as its rows.
pub enum Metric {
    Diagonal(Vec<f64>),
    Dense(Vec<f64>),
}

impl Metric {
    /// w = Az.
    pub fn apply(&self, z: &[f64], w: &mut [f64]) {
        match self {
            Self::Diagonal(scales) => combine(w, scales, z, |scale, z| scale * z),
            Self::Dense(rows) => multiply(rows, z, w),
        }
    }

    /// out = Aᵀg.
    pub fn apply_transposed(&self, g: &[f64], out: &mut [f64]) {
        let Self::Dense(rows) = self else { return self.apply(g, out) };
        out.fill(0.0);
        rows.chunks(g.len()).zip(g).for_each(|(row, &g)| add_scaled(out, g, row));
    }

    /// Improves A from the scatter of positions and gradients in the present z, which keeps the matrices well
    /// conditioned. Returns the typical standard deviation in the new z.
    pub fn learn(&mut self, positions: &Scatter, gradients: &Scatter, may_be_dense: bool) -> f64 {
        let (n, count) = (positions.squares.len(), positions.count as f64);
        // Where W is linear, what varies in its gradient is rounding.
        let real = |(&squares, mean): (&f64, &f64)| if squares > LINEAR * count * mean * mean { squares } else { 0.0 };
        let variations: Vec<f64> = gradients.squares.iter().zip(&gradients.mean).map(real).collect();
        let scale = |((&position, &gradient), &slope): ((&f64, &f64), &f64)| match position / gradient {
            _ if position == 0.0 || !position.is_finite() => 1.0,
            // Where W is linear the width is that of an exponential, and where it is flat, that of the draws.
            ratio if ratio.is_infinite() => {
                let width = if slope == 0.0 { (position / count).sqrt() } else { slope.abs().recip() };
                width.clamp(1.0 / MOST_CHANGE, MOST_CHANGE)
            }
            ratio => ratio.powf(0.25).clamp(1.0 / MOST_CHANGE, MOST_CHANGE),
        };
        let scales: Vec<f64> = positions.squares.iter().zip(&variations).zip(&gradients.mean).map(scale).collect();
        let covariance = positions.scaled_covariance(|i| 1.0 / scales[i]);
        let has_enough =
            may_be_dense && !variations.contains(&0.0) && !covariance.is_empty() && positions.count >= 2 * n + 4;
        let roots = has_enough.then(|| mean_roots(&covariance, &gradients.scaled_covariance(|i| scales[i]))).flatten();
        let (Self::Diagonal(entries) | Self::Dense(entries)) = self;
        entries.iter_mut().zip(scales.iter().cycle()).for_each(|(entry, scale)| *entry *= scale);
        let variances: Vec<f64> = match roots {
            Some((root, inverse)) => {
                *self = Self::Dense(match self {
                    Self::Diagonal(scales) => {
                        root.iter().enumerate().map(|(at, entry)| scales[at / n] * entry).collect()
                    }
                    Self::Dense(rows) => product(rows, &root),
                });
                product(&product(&inverse, &covariance), &inverse).into_iter().step_by(n + 1).collect()
            }
            None => positions.squares.iter().zip(&scales).map(|(sum, scale)| sum / count / (scale * scale)).collect(),
        };
        (variances.iter().sum::<f64>() / n as f64).sqrt()
    }
}

/// S^½ and S^(−½) for the solution S of SGS = C, which is G^(−½) (G^½ C G^½)^½ G^(−½).
fn mean_roots(c: &[f64], g: &[f64]) -> Option<(Vec<f64>, Vec<f64>)> {
    let mut eigen = Eigen::new(c.len().isqrt(), Field::Real);
    let mut powers = |matrix: &[f64], (least, most): (f64, f64)| {
        eigen.decompose(matrix).then(|| {
            let (mut root, mut inverse) = (matrix.to_vec(), matrix.to_vec());
            eigen.values_mut().iter_mut().for_each(|value| *value = value.clamp(least, most).sqrt());
            eigen.compose(&mut root);
            eigen.values_mut().iter_mut().for_each(|value| *value = value.recip());
            eigen.compose(&mut inverse);
            (root, inverse)
        })
    };
    let (root, inverse) = powers(g, (RIDGE, f64::INFINITY))?;
    let (middle, _) = powers(&product(&product(&root, c), &root), (RIDGE * RIDGE, f64::INFINITY))?;
    let limits = (MOST_CHANGE.powi(-2), MOST_CHANGE.powi(2));
    powers(&product(&product(&inverse, &middle), &inverse), limits).filter(|(root, _)| all_finite(root))
}

/// The product of two square matrices.
pub fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    let (n, mut out) = (a.len().isqrt(), vec![0.0; a.len()]);
    for (out, a) in out.chunks_mut(n).zip(a.chunks(n)) {
        a.iter().zip(b.chunks(n)).for_each(|(&a, b)| add_scaled(out, a, b));
    }
    out
}
