//! The structure of likelihoods over weights and intensities.

use std::sync::Arc;

use crate::UserError;

pub trait Nonnegative {
    fn structure(&mut self) -> Structure<'_>;
}

pub enum Structure<'a> {
    /// Weights on the simplex.
    Weights(&'a mut dyn Homogeneous),
    /// Intensities on the orthant, under a Poisson likelihood.
    Intensities {
        /// 1/Aᵀ1 up to a factor: the curvature along xⱼ is about 1/(easeⱼ·xⱼ). Empty if all are equal.
        ease: Arc<[f64]>,
        /// The BFGS pairs for which there is room.
        pairs: usize,
    },
}

/// A convex f with f(cx) = f(x) − degree·log c, so that ⟨∇f(x), x⟩ = −degree and ∇²f(x)·x = −∇f(x).
pub trait Homogeneous {
    fn degree(&self) -> f64;

    /// The entries of ∇²f(x) in these rows and columns, which are in ascending order.
    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError>;

    /// Whether some likelihood is negative at x, which has negative entries. False where that is not worth a look.
    fn is_outside(&mut self, _x: &[f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    fn costs(&self, columns: usize) -> Costs;
}

/// Work, in multiply-adds of a plain loop.
pub struct Costs {
    pub gradient: f64,
    /// That of a Hessian on the given number of columns.
    pub hessian: f64,
}

/// A blocked matrix product does about this many multiply-adds in the time that a plain loop takes for one.
pub const BLOCKED_SPEED: f64 = 4.0;
