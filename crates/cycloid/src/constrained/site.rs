//! A point with the values and first derivatives of f and c there.

use serde::{Deserialize, Serialize};

use crate::sparse::SparseMatrix;
use crate::vector::all_finite;
use crate::{Halt, Problem};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub x: Vec<f64>,
    /// With the l1 term; +∞ where f or c is undefined, or f may not be called.
    pub fun: f64,
    pub values: Vec<f64>,
    /// These two are complete once the site has been differentiated.
    pub grad: Vec<f64>,
    pub jacobian: SparseMatrix,
}

impl Site {
    /// Evaluates c and, if that allows it, f with its exact gradient.
    pub fn at(problem: &mut Problem, x: Vec<f64>) -> Result<Self, Halt> {
        problem.admit_call()?;
        let values = problem.constraints.values(&x)?;
        let mut site = Self { grad: vec![0.0; x.len()], x, fun: f64::INFINITY, values, ..Self::default() };
        if all_finite(&site.values) && problem.constraints.admits(&site.values) {
            site.fun = match problem.has_exact_gradient() {
                true => problem.value_and_gradient(&site.x, &mut site.grad)?,
                false => problem.value(&site.x)?,
            };
        }
        Ok(site)
    }

    /// f + Σ weightsᵢ·violationᵢ, the exact penalty function (Han, 1977).
    pub fn merit(&self, problem: &Problem, weights: &[f64]) -> f64 {
        if self.fun.is_finite() { self.fun + penalty(problem, weights, &self.values) } else { f64::INFINITY }
    }

    /// c + Jd.
    pub fn linearised(&self, d: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.values.len()];
        self.jacobian.multiply(d, &mut values);
        crate::vector::add_scaled(&mut values, 1.0, &self.values);
        values
    }

    /// ∇f + Jᵀλ.
    pub fn lagrangian_gradient(&self, multipliers: &[f64]) -> Vec<f64> {
        let mut grad = self.grad.clone();
        self.jacobian.add_transposed_product(multipliers, &mut grad);
        grad
    }

    /// The steepest slope of each variable in any row, in these units of the rows.
    pub fn steepest_in_rows(&self, units: &[f64]) -> Vec<f64> {
        let mut slopes = vec![0.0_f64; self.x.len()];
        for (i, unit) in units.iter().enumerate() {
            self.jacobian.row(i).for_each(|(j, a)| slopes[j] = slopes[j].max(a.abs() / unit));
        }
        slopes
    }

    /// x + d, within the bounds, and exactly on one that d was meant to reach.
    pub fn displaced(&self, problem: &Problem, d: &[f64]) -> Vec<f64> {
        let entry = |(j, (&x, &d)): (usize, (&f64, &f64))| {
            let (lower, upper) = problem.domain().bounds(j);
            match d {
                _ if d <= lower - x => lower,
                _ if d >= upper - x => upper,
                _ => (x + d).clamp(lower, upper),
            }
        };
        self.x.iter().zip(d).enumerate().map(entry).collect()
    }
}

/// Σ weightsᵢ·violationᵢ.
pub fn penalty(problem: &Problem, weights: &[f64], values: &[f64]) -> f64 {
    let terms = problem.constraints.rows.iter().zip(values).zip(weights);
    terms.map(|((row, &value), weight)| weight * row.violation(value)).sum()
}
