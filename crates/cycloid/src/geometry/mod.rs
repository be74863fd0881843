//! The function h, whose Bregman divergence D(y, x) = h(y) − h(x) − ⟨∇h(x), y − x⟩ measures distance.

mod euclidean;

pub use euclidean::Euclidean;

use crate::spec::{self, Entry, Spec};
use crate::vector::{dot_difference, soft_threshold};
use crate::{Domain, Error, UserError};

/// Why a dual point has no primal point.
#[derive(Debug)]
#[non_exhaustive]
pub enum MirrorError {
    /// h − ⟨dual, ·⟩ has no minimiser, so the step that led here must be shortened.
    NoMinimiser,
    /// The user's own code failed.
    User(UserError),
}

impl From<UserError> for MirrorError {
    fn from(error: UserError) -> Self {
        Self::User(error)
    }
}

/// A strictly convex function h on a domain.
pub trait Geometry {
    /// h(x).
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError>;

    /// ∇h(x).
    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError>;

    /// x = argmin h − ⟨dual, ·⟩ over the domain, with `dual` reset to ∇h(x).
    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError>;

    /// The name that results show.
    fn name(&self) -> String {
        "custom".into()
    }

    /// The set over which [`to_primal`](Self::to_primal) minimises.
    fn domain(&self) -> &Domain {
        &Domain::Reals
    }

    /// Whether h is differentiable at a point of its domain. The objective is never called where it is not.
    fn contains(&mut self, _x: &[f64]) -> Result<bool, UserError> {
        Ok(true)
    }

    /// D(y, x), given `dual` = ∇h(x), which is still exact where x has underflowed.
    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        Ok(self.value(y)? - self.value(x)? - dot_difference(dual, y, x))
    }

    /// Whether h is quadratic, so that a mirror step may start from any point and end on the boundary.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// (k, σ) such that D(y, x) ≥ (σ/k)‖y − x‖ᵏ on the whole domain, with k = `order`: returns σ.
    fn uniform_convexity(&self, _order: f64) -> Option<f64> {
        None
    }

    /// Whether [`shrink`](Self::shrink) is right for this h.
    fn supports_l1(&self) -> bool {
        false
    }

    /// Moves `dual` so that [`to_primal`](Self::to_primal) minimises h − ⟨dual, ·⟩ + step·Σ l1ᵢ|xᵢ|.
    /// The default is right if ∇h(x)ᵢ has the sign of xᵢ.
    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        dual.iter_mut().zip(l1).for_each(|(dual, l1)| *dual = soft_threshold(*dual, step * l1));
    }
}

type Build = fn(&Spec, &Domain, usize) -> Result<Box<dyn Geometry + Send>, Error>;

const GEOMETRIES: &[Entry<Build>] =
    &[Entry { name: "euclidean", keys: &[], build: |_, domain, n| Ok(Box::new(Euclidean::on(domain.clone(), n)?)) }];

/// The geometry that `text` spells, for `n` variables. Without a `domain` it takes the one that suits it.
pub fn parse(text: &str, domain: Option<&Domain>, n: usize) -> Result<Box<dyn Geometry + Send>, Error> {
    let (build, spec) = spec::lookup("geometry", GEOMETRIES, text)?;
    build(&spec, domain.unwrap_or(&Domain::Reals), n)
}

/// The geometry that minimisation uses on a domain unless told otherwise.
pub(crate) fn default_on(domain: &Domain, n: usize) -> Result<Box<dyn Geometry + Send>, Error> {
    Ok(Box::new(Euclidean::on(domain.clone(), n)?))
}
