//! The structure of likelihoods over weights and intensities.

use std::sync::Arc;

use crate::UserError;

pub trait Nonnegative {
    fn unknowns(&mut self) -> Unknowns<'_>;

    /// The counts behind a Poisson likelihood, if it has no penalty, so that its minimiser is amplified noise.
    fn counted(&mut self) -> Option<&mut dyn Counted> {
        None
    }
}

/// Counts b with the means m = Ax + background, opened up so that their noise can be followed into x.
pub trait Counted {
    /// NaN where a count is left out.
    fn counts(&self) -> &[f64];

    fn acquisition(&self) -> Acquisition;

    /// Announces a method that calls [`respond`](Self::respond), and stops by itself.
    fn prepare(&mut self);

    /// The derivatives at the point that was evaluated last, as x moves by δx and b by √(b · mean b) · probe.
    fn respond(&mut self, response: Response);

    /// What the user would take for x without a solve, if there is such a thing.
    fn unprocessed(&self, _probe: &[f32]) -> Option<Unprocessed> {
        None
    }
}

/// The counts less their background, NaN where they are left out, and their derivative along the probe.
pub struct Unprocessed {
    pub x: Vec<f64>,
    pub dx: Vec<f64>,
}

pub struct Acquisition {
    /// Aᵀ1 is sensitivity/preconditioner. The preconditioner is empty if it is 1 throughout.
    pub sensitivity: f64,
    pub preconditioner: Arc<[f64]>,
    /// The level of the flat x that explains the counts.
    pub level: f64,
    /// The number of iterations, if the user has set it.
    pub iterations: Option<usize>,
}

pub struct Response<'a> {
    pub x: &'a [f64],
    pub probe: &'a [f32],
    pub dx: &'a [f64],
    pub dgrad: &'a mut [f64],
    pub energies: &'a mut [Energy],
}

/// For one count, (b − m)² and (δb − δm)², over m · mean b.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Energy {
    pub real: f32,
    pub simulated: f32,
}

pub enum Unknowns<'a> {
    /// Weights on the simplex.
    Weights(&'a mut dyn Homogeneous),
    /// Intensities on the orthant, under a Poisson likelihood.
    Intensities {
        /// 1/Aᵀ1 up to a factor: the curvature along xⱼ is about 1/(preconditionerⱼ·xⱼ). Empty if all are equal.
        preconditioner: Arc<[f64]>,
        /// The BFGS pairs for which there is room.
        pairs: usize,
    },
}

/// A convex f with f(cx) = f(x) − degree·log c, so that ⟨∇f(x), x⟩ = −degree and ∇²f(x)·x = −∇f(x).
pub trait Homogeneous {
    /// It is 1 for a mean log-likelihood −(1/m) Σ log (Lx)ᵢ.
    fn degree(&self) -> f64;

    /// The entries of ∇²f(x) in these rows and columns, which are in ascending order, as a full matrix.
    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError>;

    /// Whether some likelihood is negative at x, which has negative entries. False where that is not worth a look.
    fn is_outside(&mut self, _x: &[f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// The work of a gradient, and of a Hessian on this many columns, from which the working set gets its size.
    fn costs(&self, columns: usize) -> Costs;
}

impl<T: Homogeneous> Nonnegative for T {
    fn unknowns(&mut self) -> Unknowns<'_> {
        Unknowns::Weights(self)
    }
}

/// Work, in multiply-adds of a plain loop.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// That of a gradient.
    pub gradient: f64,
    /// That of a Hessian on the given number of columns.
    pub hessian: f64,
}

/// A blocked matrix product does about this many multiply-adds in the time that a plain loop takes for one.
pub const BLOCKED_SPEED: f64 = 4.0;
