//! The forms that `gradient`, `nesterov` and `symplectic` take on a manifold.
//!
//! They need two things of it: the projection P on its tangent space, which turns the gradient into grad f = P∇f, and
//! the nearest point R, which takes a step back to it. So f is never called off the manifold.

mod momentum;
mod rattle;

pub(super) use momentum::Riemannian;
pub(super) use rattle::Rattle;

use super::parts::step_size::{StepSize, Tangent};
use super::{AnyMethod, Method, erased};
use crate::error::require;
use crate::vector::dot_difference;
use crate::{Error, Halt, Iterate, Problem};

/// The method that stands in for another on a manifold. See [`Method::on_manifold`].
pub struct OnManifold(pub(super) AnyMethod<'static>);

impl OnManifold {
    /// This method, which must keep x on the manifold.
    pub fn new(method: impl Method + 'static) -> Self {
        Self(erased(method))
    }
}

fn require_smooth(problem: &Problem, method: &str) -> Result<(), Error> {
    require!(problem.l1().is_empty(), "{method} takes no l1 on the domain {}", problem.domain().name());
    Ok(())
}

/// along = P∇f at x.
fn tangent_part(problem: &mut Problem, x: &[f64], grad: &[f64], along: &mut [f64]) {
    along.copy_from_slice(grad);
    problem.region.tangent(x, along);
}

/// The descent lemma along the manifold, from a point that comes with grad f. Changes of f up to `noise` mean nothing.
fn accepts(
    problem: &mut Problem,
    size: &mut StepSize,
    from: &Tangent,
    next: &mut Iterate,
    allowed: f64,
    noise: f64,
) -> Result<bool, Halt> {
    if size.is_fixed() {
        return Ok(true);
    }
    let mut excess = next.fun - from.fun - dot_difference(from.grad, &next.x, from.x);
    if excess.abs().max(allowed) <= noise {
        // Values no longer resolve the curvature, but gradients still do.
        if !next.has_grad {
            next.differentiate(problem)?;
        }
        let mut along = next.grad.clone();
        problem.region.tangent(&next.x, &mut along);
        excess = 0.5 * (dot_difference(&along, &next.x, from.x) - dot_difference(from.grad, &next.x, from.x));
    }
    size.judge(if next.fun.is_finite() { excess } else { f64::INFINITY }, allowed)
}
