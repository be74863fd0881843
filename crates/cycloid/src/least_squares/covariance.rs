//! The covariance s²(JᵀJ)⁻¹ of a least-squares estimate, and the parameters that the data cannot determine.
//!
//! JᵀJ is inverted with a ridge just above the Jacobian's own error. That leaves a determined parameter's variance as
//! it is, while one that owes most of its variance to the ridge has none that the data could give.

use super::{Jacobian, Linearisation, Metric, Residuals, SumOfSquares, TRUSTED_CONDITION};
use crate::error::require;
use crate::vector::{all_finite, dot, max_abs, sum};
use crate::{Domain, Halt};

/// The ridge, in relative errors of each column, and its range.
const RIDGE: f64 = 30.0;
const RIDGE_RANGE: (f64, f64) = (1e-12, 1e-3);

/// What is known of the residuals' variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    /// It is 1: each was divided by its standard deviation.
    Known,
    /// It is the same for all, and is estimated from their scatter.
    Estimated,
}

/// The uncertainty of a fit. Bounds are ignored, except that a fixed variable has no variance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Covariance {
    /// Row after row. It is infinite for a parameter that is not determined, and for all if the variance has to be
    /// estimated and no degrees of freedom are left.
    pub matrix: Vec<f64>,
    /// The parameters that can change, alone or together, with no change in the fit.
    pub undetermined: Vec<usize>,
    /// The residuals less the rank of the Jacobian.
    pub degrees: usize,
}

impl Covariance {
    /// The root of each parameter's variance.
    pub fn standard_errors(&self) -> Vec<f64> {
        self.matrix.iter().step_by(self.matrix.len().isqrt() + 1).map(|variance| variance.sqrt()).collect()
    }
}

pub(super) fn estimate(
    squares: &mut SumOfSquares<dyn Residuals + '_>,
    x: &[f64],
    noise: Noise,
) -> Result<Covariance, Halt> {
    squares.linearise(x)?;
    require!(all_finite(&squares.linear.grad), "the residuals or their derivatives are not finite at this point");
    let mut inverse = Inverse::of(&squares.linear, &squares.differences.domain)?;
    let condition = max_abs(&inverse.entries).sqrt();
    if squares.is_rough() && condition * max_abs(&squares.linear.precision) > TRUSTED_CONDITION {
        squares.sharpen()?;
        inverse = Inverse::of(&squares.linear, &squares.differences.domain)?;
    }
    let (linear, n) = (&*squares.linear, x.len());
    let is_fixed = |j: usize| is_fixed(&squares.differences.domain, j);
    let is_seen = |j: usize| inverse.units[j] > 0.0;
    let undetermined: Vec<usize> = (0..n).filter(|&j| !is_fixed(j) && (!is_seen(j) || inverse.is_ridge(j))).collect();
    let nullity: f64 = (0..n).map(|j| inverse.ridge[j].powi(2) * inverse.entries[j * n + j]).sum();
    let rank = (0..n).filter(|&j| is_seen(j)).count().saturating_sub(nullity.round() as usize);
    let degrees = linear.residuals().len().saturating_sub(rank);
    let variance = variance(linear, noise, degrees);
    let entry = |at: usize| {
        let (i, j) = ((at / n).min(at % n), (at / n).max(at % n));
        if variance.is_finite() {
            variance * inverse.units[i] * inverse.entries[i * n + j] * inverse.units[j]
        } else {
            variance
        }
    };
    let mut matrix: Vec<f64> = (0..n * n).map(entry).collect();
    for (&j, k) in undetermined.iter().flat_map(|j| (0..n).map(move |k| (j, k))) {
        (matrix[j * n + k], matrix[k * n + j]) = (f64::INFINITY, f64::INFINITY);
    }
    Ok(Covariance { matrix, undetermined, degrees })
}

fn is_fixed(domain: &Domain, j: usize) -> bool {
    let (lower, upper) = domain.bounds(j);
    lower == upper
}

/// s². Under a robust loss it is Huber's (Robust Statistics, 1981, section 7.6), whose ψ is ρ′r.
fn variance(linear: &Linearisation, noise: Noise, degrees: usize) -> f64 {
    let (pulls, curvatures) = (linear.weights.pulls(linear.residuals()), linear.curvatures());
    let m = pulls.len() as f64;
    let mean = if curvatures.is_empty() { 1.0 } else { sum(curvatures) / m };
    if noise == Noise::Known && curvatures.is_empty() {
        return 1.0;
    }
    if degrees == 0 || mean <= 0.0 {
        return f64::INFINITY;
    }
    let spread = curvatures.iter().map(|curvature| (curvature / mean - 1.0).powi(2)).sum::<f64>() / m;
    let correction = 1.0 + (1.0 - degrees as f64 / m) * spread;
    (correction / mean).powi(2) * dot(pulls, pulls) / degrees as f64
}

/// (JᵀJ + ridge²)⁻¹ for columns of unit length.
struct Inverse {
    entries: Vec<f64>,
    ridge: Vec<f64>,
    /// The reciprocal of each column's length; 0 if it has none.
    units: Vec<f64>,
}

impl Inverse {
    fn of(linear: &Linearisation, domain: &Domain) -> Result<Self, Halt> {
        let ((m, n), mut metric) = (linear.jacobian.shape(), Metric::default());
        let unit_vector = |j: usize| (0..n).map(|k| f64::from(j == k)).collect::<Vec<_>>();
        let mut copy = Jacobian::default();
        if !matches!(linear.jacobian, Jacobian::Dense { .. }) {
            for (j, column) in copy.dense(m, n).chunks_exact_mut(m).enumerate() {
                linear.jacobian.product(&unit_vector(j), column)?;
            }
        }
        let mut norms = vec![0.0; n];
        if let dense @ Jacobian::Dense { entries, .. } = if copy.shape().0 > 0 { &copy } else { &linear.jacobian } {
            dense.column_norms(&[], &mut norms)?;
            (0..n).filter(|&j| is_fixed(domain, j)).for_each(|j| norms[j] = 0.0);
            metric.reduce(entries, &norms, &mut || Ok(()))?;
        }
        let ridge: Vec<f64> =
            linear.precision.iter().map(|error| (RIDGE * error).clamp(RIDGE_RANGE.0, RIDGE_RANGE.1)).collect();
        metric.factor(&norms, |j| ridge[j] * norms[j], &[]);
        let mut entries: Vec<f64> = (0..n).flat_map(unit_vector).collect();
        entries.chunks_exact_mut(n).for_each(|row| metric.solve_in_units(row));
        let units = norms.iter().map(|norm| if norm.is_normal() { 1.0 / norm } else { 0.0 }).collect();
        Ok(Self { entries, ridge, units })
    }

    /// Whether most of this parameter's variance comes from directions that only the ridge holds.
    fn is_ridge(&self, j: usize) -> bool {
        let row = &self.entries[j * self.ridge.len()..][..self.ridge.len()];
        row.iter().zip(&self.ridge).map(|(entry, ridge)| (entry * ridge).powi(2)).sum::<f64>() > 0.5 * row[j]
    }
}
