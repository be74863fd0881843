//! The quadratic geometry that `auto` learns: BFGS pairs over a diagonal that is itself fitted to them.

use fearless_simd::Simd;

use crate::descent::memory::{Aligned, Memory};
use crate::kernel::{sums_of, vectorized};
use crate::vector::scale;

/// The weight that the diagonal's fit, and its score, give to the past.
const FIT_DISCOUNT: f64 = 0.85;
const SCORE_DISCOUNT: f64 = 0.9;
/// The score at which the diagonal is trusted. On a rotated quadratic it is noise, yet scores about 2.6.
const TRUSTED_SCORE: f64 = 5.0;
/// The widest ratio between an entry of the diagonal and their geometric mean.
const WIDEST_SPREAD: f64 = 5e21;

pub struct Metric {
    memory: Memory,
    /// Discounted sums of s²/sᵀy and y²/sᵀy.
    moves: Vec<f64>,
    changes: Vec<f64>,
    /// E⁻¹, where E = √(changes/moves) minimises the discounted Fenchel-Young gaps h(s) + h*(y) − sᵀy of the pairs.
    shape: Vec<f64>,
    /// The discounted log of how much better E predicted each new pair than the identity did.
    score: f64,
    is_shaped: bool,
    /// The factor of the inverse metric under the pairs.
    scale: f64,
    learned: usize,
}

impl Metric {
    pub fn new(n: usize, pairs: usize) -> Self {
        let (moves, changes, shape) = (vec![0.0; n], vec![0.0; n], vec![1.0; n]);
        Self {
            memory: Memory::new(n, pairs),
            moves,
            changes,
            shape,
            score: 0.0,
            is_shaped: false,
            scale: 1.0,
            learned: 0,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.memory.is_empty()
    }

    pub fn is_shaped(&self) -> bool {
        self.is_shaped
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.moves.fill(0.0);
        self.changes.fill(0.0);
        self.shape.fill(1.0);
        (self.score, self.is_shaped, self.scale, self.learned) = (0.0, false, 1.0, 0);
    }

    /// v ← Hv on the free variables.
    pub fn solve(&mut self, v: &mut [f64], free: Option<&[f64]>) {
        let Self { memory, shape, is_shaped, scale: factor, .. } = self;
        memory.solve(v, free, |v| match is_shaped {
            true => v.iter_mut().zip(&*shape).for_each(|(v, shape)| *v *= *factor * shape),
            false => scale(v, *factor),
        });
    }

    /// Takes in a step s and the change y of the gradient, with sᵀy = `curvature` > 0.
    pub fn learn(&mut self, s: &mut Aligned, y: &mut Aligned, curvature: f64) {
        vectorized!(simd => self.fit_diagonal(simd, s, y, curvature));
        let curvature = self.memory.conjugate(s, y, curvature);
        self.memory.push(s, y, curvature);
    }

    /// sᵀEs, yᵀE⁻¹y, sᵀs and yᵀy.
    #[inline(always)]
    fn lengths(&self, simd: impl Simd, s: &[f64], y: &[f64]) -> [f64; 4] {
        sums_of(
            simd,
            [s, y, &self.shape],
            #[inline(always)]
            |[s, y, shape]| [s * s / shape, y * y * shape, s * s, y * y],
        )
    }

    #[inline(always)]
    fn fit_diagonal(&mut self, simd: impl Simd, s: &[f64], y: &[f64], curvature: f64) {
        let [shaped_s, shaped_y, plain_s, plain_y] = self.lengths(simd, s, y);
        let evidence = (plain_s / shaped_s * (plain_y / shaped_y)).ln();
        self.score = SCORE_DISCOUNT * self.score + if evidence.is_finite() { evidence } else { 0.0 };
        let weight = curvature.recip();
        for ((((moves, changes), shape), s), y) in
            self.moves.iter_mut().zip(&mut self.changes).zip(&mut self.shape).zip(s).zip(y)
        {
            *moves = FIT_DISCOUNT * *moves + s * weight * s;
            *changes = FIT_DISCOUNT * *changes + y * weight * y;
            *shape = (*moves / *changes).sqrt();
        }
        let unit = geometric_mean(&self.shape).recip();
        for shape in &mut self.shape {
            *shape = if is_fitted(*shape) { (*shape * unit).clamp(WIDEST_SPREAD.recip(), WIDEST_SPREAD) } else { 1.0 };
        }
        // The first few pairs cannot have built up a score, so they are given the benefit of the doubt.
        self.is_shaped = self.score > TRUSTED_SCORE.min(self.learned as f64 / 4.0 - 1.0);
        self.learned += 1;
        self.scale = if self.is_shaped {
            let [shaped_s, shaped_y, ..] = self.lengths(simd, s, y);
            shaped_s.sqrt() / shaped_y.sqrt()
        } else {
            curvature / plain_y
        };
    }
}

/// False for a variable that has not moved, or whose slope has not changed.
fn is_fitted(shape: f64) -> bool {
    shape > 0.0 && shape < f64::INFINITY
}

/// The geometric mean of the fitted entries to within 6 %: the bits of a double are nearly its logarithm.
#[inline(always)]
fn geometric_mean(shape: &[f64]) -> f64 {
    const DROPPED_BITS: u32 = 32;
    let logs = shape.iter().map(|&shape| if is_fitted(shape) { (shape.to_bits() >> DROPPED_BITS, 1) } else { (0, 0) });
    let (total, count) = logs.fold((0, 0), |(total, count), (log, one)| (total + log, count + one));
    total.checked_div(count).map_or(1.0, |mean| f64::from_bits(mean << DROPPED_BITS))
}
