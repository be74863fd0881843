//! Newton's direction from a factor of ∇²f + σW⁻¹, with the least σ that is found to give one (Goldfeld, Quandt and
//! Trotter, 1966). W is the diagonal metric's weights.

use serde::{Deserialize, Serialize};

use crate::descent::Descent;
use crate::sparse::{Ldlt, SparseMatrix};
use crate::vector::dot;
use crate::{Halt, Problem};

/// The least σ, and the first that is tried on an indefinite matrix, as shares of the largest weighted entry.
const LEAST_SHIFT: f64 = 1e-14;
const FIRST_SHIFT: f64 = 1e-6;
/// The factor by which σ moves.
const STRIDE: f64 = 10.0;
const MOST_ATTEMPTS: usize = 12;
/// A factor may hold this many entries, or this many times those of the matrix. Beyond that, products are quicker.
const MOST_ENTRIES: usize = 10_000_000;
const MOST_FILL: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Shifted {
    /// σ, as a share of the largest weighted entry.
    shift: f64,
    /// The Hessian with every diagonal entry stored, and the analysis of its pattern.
    #[serde(skip)]
    analysed: Option<(SparseMatrix, Ldlt)>,
}

impl Shifted {
    /// Takes up a Hessian. False if its factor would be too large.
    pub fn can_factor(&mut self, hessian: &SparseMatrix) -> bool {
        let n = hessian.rows();
        let mut diagonal = SparseMatrix::zeros(0, n);
        (0..n).for_each(|i| diagonal.push_row([(i, 1.0)]));
        let matrix = hessian.plus(0.0, &diagonal);
        let factor = match self.analysed.take() {
            Some((earlier, factor)) if earlier.has_pattern_of(&matrix) => Some(factor),
            _ => Ldlt::within(&matrix, MOST_ENTRIES.max(MOST_FILL * matrix.values().len())).ok(),
        };
        self.analysed = factor.map(|factor| (matrix, factor));
        self.analysed.is_some()
    }

    /// Writes the direction, and returns the decrease that it should give.
    pub fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, weights: &[f64]) -> Result<Option<f64>, Halt> {
        let Some((hessian, factor)) = &mut self.analysed else { return Ok(None) };
        let (n, frame) = (hessian.rows(), &descent.frame);
        let is_free = |i: usize| frame.free().is_none_or(|free| free[i] > 0.0);
        let entries = || (0..n).flat_map(|i| hessian.row(i).map(move |(j, entry)| (i, j, entry)));
        let largest = entries().map(|(i, j, h)| h.abs() * weights[i].sqrt() * weights[j].sqrt()).fold(0.0, f64::max);
        let mut matrix = hessian.clone();
        for _ in 0..MOST_ATTEMPTS {
            problem.poll()?;
            let sigma = self.shift.max(LEAST_SHIFT) * largest;
            for (to, (i, j, entry)) in matrix.values_mut().iter_mut().zip(entries()) {
                let shifted = entry + if i == j { sigma / weights[i] } else { 0.0 };
                *to = if is_free(i) && is_free(j) { shifted } else { f64::from(i == j) };
            }
            if factor.factor(&matrix).is_some_and(|inertia| inertia.negative == 0) {
                let direction = &mut descent.direction;
                direction.iter_mut().enumerate().for_each(|(i, d)| *d = if is_free(i) { -frame.slope[i] } else { 0.0 });
                factor.solve(direction);
                return Ok(Some(-0.5 * dot(&frame.slope, direction)));
            }
            self.shift = FIRST_SHIFT.max(STRIDE * self.shift);
        }
        self.shift = 0.0;
        Ok(None)
    }

    /// Eases the shift after a full step, and raises it after one that was cut to the multiple `t`.
    pub fn adapt(&mut self, t: f64) {
        self.shift = if t >= 1.0 { self.shift / (STRIDE * t) } else { self.shift.max(LEAST_SHIFT) / t };
    }
}
