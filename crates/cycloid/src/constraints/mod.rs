//! General constraints, by the method of multipliers (Hestenes, 1969; Powell, 1969; Rockafellar, 1973).
//!
//! Each round minimises the augmented Lagrangian over the domain with the engine, and then moves the multipliers and
//! raises the penalty. Where the Jacobian is small enough to hold, `auto` takes the penalty's curvature from it.

mod course;
mod failure;
mod gauss_newton;
mod lagrangian;
mod penalty;
mod rounds;
mod saddle;
mod subproblem;
mod units;

pub(crate) use rounds::solve;

use crate::UserError;

/// Smooth constraints lower ≤ c(x) ≤ upper. Equal bounds make an equation.
pub trait Constraints {
    /// `lower` and `upper`, which may be infinite.
    fn bounds(&self) -> (Vec<f64>, Vec<f64>);

    /// c(x).
    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError>;

    /// The gradient of each cᵢ, one after another. `Ok(false)` leaves it to finite differences.
    fn jacobian(&mut self, _x: &[f64], _rows: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// Adds Σ weightsᵢ·∇cᵢ(x) to `grad`. Problems with too many variables for a dense Jacobian ask for this instead.
    fn add_gradient(&mut self, _x: &[f64], _weights: &[f64], _grad: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }
}
