//! Ridge regression by one decomposition, for many penalties or many targets.
//!
//! With B the features centred, weighted and in the penalty's units, the coefficients are (BᵀB + l2)⁻¹Bᵀy, which is
//! also Bᵀ(BBᵀ + l2)⁻¹y. The smaller of the two squares is decomposed.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::{Data, Profile, Regulariser};
use crate::Field;
use crate::linalg::{Cholesky, Eigen};
use crate::operator::{Columns, mirror};
use crate::vector::{add_scaled, dot, scale, sum_pairs};

/// The largest square that is decomposed, and the most numbers in a dense copy of the features.
const MOST_ORDER: usize = 4096;
const MOST_COPIED: usize = 1 << 28;
/// The eigenvectors cost about as much as this many Cholesky factors.
const FACTORS_PER_SPECTRUM: usize = 15;

fn product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(left.nrows(), right.ncols());
    matmul(&mut out, Accum::Replace, left, right, 1.0, Par::Seq);
    out
}

/// A positive semidefinite M, ready for (M + l2)⁻¹.
pub struct Square {
    order: usize,
    entries: Vec<f64>,
    eigen: Option<Eigen>,
}

impl Square {
    /// For this many different l2.
    fn new(entries: Vec<f64>, penalties: usize) -> Self {
        let order = entries.len().isqrt();
        let mut eigen = (penalties > FACTORS_PER_SPECTRUM).then(|| Eigen::new(order, Field::Real));
        eigen.take_if(|eigen| !eigen.decompose(&entries));
        Self { order, entries, eigen }
    }

    fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.entries, self.order, self.order)
    }

    /// Each column v ← (M + l2)⁻¹v; or 0 if rounding leaves that sum without a factor.
    fn solve(&self, l2: f64, mut columns: MatMut<f64>) {
        let Some(eigen) = &self.eigen else {
            let (mut ridged, mut cholesky) = (self.entries.clone(), Cholesky::new(self.order));
            ridged.iter_mut().step_by(self.order + 1).for_each(|diagonal| *diagonal += l2);
            return if cholesky.factor(&ridged) { cholesky.solve_columns(columns) } else { columns.fill(0.0) };
        };
        let mut parts = product(eigen.vectors().transpose(), columns.as_ref());
        for k in 0..parts.ncols() {
            parts
                .col_as_slice_mut(k)
                .iter_mut()
                .zip(eigen.values())
                .for_each(|(part, value)| *part /= value.max(0.0) + l2);
        }
        matmul(columns, Accum::Replace, eigen.vectors(), parts, 1.0, Par::Seq);
    }
}

/// 1 over the root of each column's factor on l2, or 0 if it is constant. `None` unless the penalty is a plain ridge.
fn units(profile: &Profile, penalty: &Regulariser) -> Option<Vec<f64>> {
    let unit = |j: usize| if profile.spread[j] > 0.0 { penalty.factor(j).l2.sqrt().recip() } else { 0.0 };
    let is_ridge = profile.is_quadratic() && penalty.is_smooth() && !penalty.has_unpenalised();
    (is_ridge && profile.columns > 0).then(|| (0..profile.columns).map(unit).collect())
}

/// BᵀB, from a Gram matrix in a metric's variables.
pub struct RidgeGram {
    square: Square,
    units: Vec<f64>,
    /// The part of each column that the intercept takes over.
    means: Vec<f64>,
}

impl RidgeGram {
    /// `None` unless the penalty is a ridge, of which so many are wanted that the eigenvectors pay.
    pub fn new(block: &[f64], profile: &Profile, penalty: &Regulariser, penalties: usize) -> Option<Self> {
        let (units, columns) = (units(profile, penalty).filter(|_| penalties > FACTORS_PER_SPECTRUM)?, profile.columns);
        let mut means = block[columns * (columns + 1)..][..columns].to_vec();
        scale(&mut means, f64::from(profile.intercept));
        let entry = |(i, j): (usize, usize)| (block[i * (columns + 1) + j] - means[i] * means[j]) * units[i] * units[j];
        let entries = (0..columns).flat_map(|i| (0..columns).map(move |j| (i, j))).map(entry).collect();
        Some(Self { square: Square::new(entries, penalties), units, means })
    }

    /// Replaces a gradient by the Newton step, both with the intercept last.
    pub fn newton_step(&self, l2: f64, v: &mut [f64]) {
        let Some((intercept, coef)) = v.split_last_mut() else { return };
        add_scaled(coef, -*intercept, &self.means);
        coef.iter_mut().zip(&self.units).for_each(|(slope, unit)| *slope *= -unit);
        self.square.solve(l2, MatMut::from_column_major_slice_mut(coef, self.units.len(), 1));
        coef.iter_mut().zip(&self.units).for_each(|(step, unit)| *step *= unit);
        *intercept = -*intercept - dot(coef, &self.means);
    }
}

/// A dense copy of B, with its smaller square.
pub struct Ridge {
    features: Vec<f64>,
    square: Square,
    units: Vec<f64>,
    /// The root of each row's share of the weight.
    roots: Vec<f64>,
}

/// The ridge of one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetFit {
    /// The coefficients, and then the intercept if there is one.
    pub x: Vec<f64>,
    /// The objective at `x`.
    pub fun: f64,
    /// The objective with no coefficients.
    pub null: f64,
    /// A proven bound on the error of `x` in the objective: ‖∇f‖²/(2·l2), with the rounding of the gradient.
    pub gap: f64,
}

impl Ridge {
    /// Whether the penalty is a plain ridge, and the features are dense and few enough to be copied.
    pub fn suits(data: &Data, profile: &Profile, penalty: &Regulariser) -> bool {
        let (rows, columns) = (data.matrix.rows(), profile.columns);
        let fits = rows.min(columns) <= MOST_ORDER && rows.saturating_mul(columns) <= MOST_COPIED;
        fits && !profile.summary.is_sparse && units(profile, penalty).is_some()
    }

    /// For this many different l2.
    pub fn new(data: &Data, profile: &Profile, penalty: &Regulariser, penalties: usize) -> Option<Self> {
        let (units, rows) = (units(profile, penalty)?, data.matrix.rows());
        let roots: Vec<f64> = (0..rows).map(|i| (data.weights().of(i) / profile.weight).sqrt()).collect();
        let mut copy = Columns::default();
        data.matrix.copy_columns(&Vec::from_iter(0..profile.columns), &profile.centre, &mut copy);
        let mut features = copy.into_values();
        for (column, unit) in features.chunks_exact_mut(rows).zip(&units) {
            column.iter_mut().zip(&roots).for_each(|(a, root)| *a *= unit * root);
        }
        let matrix = MatRef::from_column_major_slice(&features, rows, profile.columns);
        let tall = if rows < profile.columns { matrix.transpose() } else { matrix };
        let (order, whole) = (tall.ncols(), BlockStructure::Rectangular);
        let mut entries = vec![0.0; order * order];
        let lower = MatMut::from_column_major_slice_mut(&mut entries, order, order);
        triangular::matmul(
            lower,
            BlockStructure::TriangularLower,
            Accum::Replace,
            tall.transpose(),
            whole,
            tall,
            whole,
            1.0,
            Par::Seq,
        );
        mirror(&mut entries, order);
        Some(Self { square: Square::new(entries, penalties), features, units, roots })
    }

    fn features(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.features, self.roots.len(), self.units.len())
    }

    fn is_wide(&self) -> bool {
        self.roots.len() < self.units.len()
    }

    /// Replaces the gradient of wide features by the Newton step, by Woodbury's identity. Both are in the layout of x.
    pub fn newton_step(&self, profile: &Profile, l2: f64, v: &mut [f64]) {
        let (coef, intercept) = v.split_at_mut(profile.columns);
        add_scaled(coef, -intercept.first().unwrap_or(&0.0), &profile.centre);
        let slopes = Mat::from_fn(coef.len(), 1, |j, _| coef[j] * self.units[j]);
        let mut dual = product(self.features(), slopes.as_ref());
        self.square.solve(l2, dual.as_mut());
        let explained = product(self.features().transpose(), dual.as_ref());
        for (j, step) in coef.iter_mut().enumerate() {
            *step = (explained[(j, 0)] - slopes[(j, 0)]) / l2 * self.units[j];
        }
        intercept.iter_mut().for_each(|b| *b = -*b - dot(coef, &profile.centre));
    }

    /// The fits of several targets with the same l2. The gradient that proves them comes from the square.
    pub(super) fn fit_targets(&self, profile: &Profile, l2: f64, targets: &[&[f64]]) -> Vec<TargetFit> {
        /// An entry of the square, or of a product with a target, is known to this share of the lengths of its factors.
        const ROUNDING: f64 = 64.0 * f64::EPSILON;
        let mean = |y: &&[f64]| f64::from(profile.intercept) * sum_pairs(y, &self.roots, |y, root| y * root * root);
        let means: Vec<f64> = targets.iter().map(mean).collect();
        let centred = Mat::from_fn(self.roots.len(), targets.len(), |i, k| (targets[k][i] - means[k]) * self.roots[i]);
        let right =
            if self.is_wide() { centred.clone() } else { product(self.features().transpose(), centred.as_ref()) };
        let mut solved = right.clone();
        self.square.solve(l2, solved.as_mut());
        let image = product(self.square.matrix(), solved.as_ref());
        let coefficients =
            if self.is_wide() { product(self.features().transpose(), solved.as_ref()) } else { solved.clone() };
        let length = self.square.entries.iter().step_by(self.square.order + 1).sum::<f64>().sqrt();
        let fit = |k: usize| {
            let [y, right, solved, image, w] =
                [&centred, &right, &solved, &image, &coefficients].map(|all| all.col_as_slice(k));
            let residual = (0..right.len()).map(|i| (image[i] + l2 * solved[i] - right[i]).powi(2)).sum::<f64>().sqrt();
            let (null, size) = (0.5 * dot(y, y), (length * length + l2) * dot(solved, solved).sqrt());
            let (fun, slope) = if self.is_wide() {
                (0.5 * l2 * dot(solved, y), length * (residual + ROUNDING * size))
            } else {
                ((null - 0.5 * dot(solved, right)).max(0.0), residual + ROUNDING * (size + length * dot(y, y).sqrt()))
            };
            let mut x: Vec<f64> = w.iter().zip(&self.units).map(|(w, unit)| w * unit).collect();
            x.extend(profile.intercept.then(|| means[k] - dot(&x, &profile.centre)));
            TargetFit { x, fun, null, gap: 0.5 * slope * slope / l2 }
        };
        (0..targets.len()).map(fit).collect()
    }
}
