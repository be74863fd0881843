//! Mirror steps in the problem's geometry.

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::Halt;
use crate::error::require;
use crate::geometry::MirrorError;
use crate::vector::{all_finite, combine};

/// A point z with its dual w = ∇h(z). The dual is the state: it stays exact where z underflows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mirrored {
    pub(crate) primal: Vec<f64>,
    pub(crate) dual: Vec<f64>,
}

impl Mirrored {
    /// z.
    pub fn primal(&self) -> &[f64] {
        &self.primal
    }

    /// ∇h(z).
    pub fn dual(&self) -> &[f64] {
        &self.dual
    }

    /// ∇h(z), to be changed. [`Problem::settle_mirror`] then moves z to match.
    pub fn dual_mut(&mut self) -> &mut [f64] {
        &mut self.dual
    }
}

impl Problem<'_> {
    /// Fails if the geometry has no proximal step for the problem's l1 term.
    pub(crate) fn require_proximal_step(&self) -> Result<(), Halt> {
        require!(
            self.l1.is_empty() || self.geometry.supports_l1(),
            "l1 has no proximal step in the geometry {} on the domain {}; use the default geometry, on a vector",
            self.geometry.name(),
            self.domain().name()
        );
        Ok(())
    }

    /// Pairs x with its dual. Fails on a manifold, and if the geometry has no proximal step for the problem's l1 term.
    pub fn mirror(&mut self, x: &[f64]) -> Result<Mirrored, Halt> {
        require!(
            !self.domain().is_curved(),
            "the domain {} is curved, and has no mirror steps or flows; minimise with auto, gradient, nesterov or symplectic",
            self.domain().name()
        );
        self.require_proximal_step()?;
        let mut z = Mirrored { primal: x.to_vec(), dual: vec![0.0; x.len()] };
        self.geometry.to_dual(x, &mut z.dual)?;
        Ok(z)
    }

    /// Moves z to x.
    pub fn reset_mirror(&mut self, z: &mut Mirrored, x: &[f64]) -> Result<(), Halt> {
        z.primal.copy_from_slice(x);
        Ok(self.geometry.to_dual(x, &mut z.dual)?)
    }

    /// to = argmin step·(⟨grad, ·⟩ + l1 term) + D(·, from). False if there is none, so that the step is too long.
    pub fn mirror_step(&mut self, from: &Mirrored, grad: &[f64], step: f64, to: &mut Mirrored) -> Result<bool, Halt> {
        combine(&mut to.dual, &from.dual, grad, |dual, grad| dual - step * grad);
        if !self.l1.is_empty() {
            self.geometry.shrink(&mut to.dual, step, &self.l1);
        }
        self.settle_mirror(to)
    }

    /// Recomputes z after its dual has changed. False if the dual has no primal point.
    pub fn settle_mirror(&mut self, z: &mut Mirrored) -> Result<bool, Halt> {
        if !all_finite(&z.dual) {
            return Ok(false);
        }
        match self.geometry.to_primal(&mut z.dual, &mut z.primal) {
            Ok(()) => Ok(all_finite(&z.primal)),
            Err(MirrorError::NoMinimiser) => Ok(false),
            Err(MirrorError::User(error)) => Err(error.into()),
        }
    }

    /// D(y, z).
    pub fn divergence(&mut self, y: &[f64], z: &Mirrored) -> Result<f64, Halt> {
        Ok(self.geometry.divergence(y, &z.primal, &z.dual)?)
    }

    /// √⟨g, [∇²h(x)]⁻¹g⟩, with that vector left in `solved`. The Euclidean norm where h gives none.
    pub(crate) fn dual_norm(&mut self, x: &[f64], g: &[f64], solved: &mut [f64]) -> Result<f64, Halt> {
        match self.geometry.hessian_solve(x, g, solved) {
            Ok(()) => {}
            Err(MirrorError::User(error)) => return Err(error.into()),
            Err(MirrorError::NoMinimiser) => solved.copy_from_slice(g),
        }
        Ok(crate::vector::dot(g, solved).abs().sqrt())
    }
}
