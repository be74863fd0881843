//! A sum of geometries, each acting on its own block of x.

use std::ops::Range;

use super::{Geometry, MirrorError, check_dimension};
use crate::error::require;
use crate::{Domain, Error, UserError};

/// h(x) = Σ hᵦ(xᵦ) over consecutive blocks of x.
pub struct Product {
    blocks: Vec<(Range<usize>, Box<dyn Geometry + Send>)>,
    domain: Domain,
}

impl Product {
    /// From the length and the geometry of each block, in order.
    pub fn new(parts: impl IntoIterator<Item = (usize, Box<dyn Geometry + Send>)>) -> Result<Self, Error> {
        let (mut blocks, mut start) = (Vec::new(), 0_usize);
        for (len, geometry) in parts {
            require!(len > 0, "block {} of the product is empty", blocks.len());
            check_dimension(&*geometry, len)?;
            let end = start.saturating_add(len);
            blocks.push((start..end, geometry));
            start = end;
        }
        require!(!blocks.is_empty(), "a product needs at least one block");
        let domain = if blocks.iter().all(|(_, block)| *block.domain() == Domain::Reals) {
            Domain::Reals
        } else {
            Domain::Product(blocks.iter().map(|(range, block)| (range.clone(), block.domain().clone())).collect())
        };
        Ok(Self { blocks, domain })
    }

    fn blocks(&mut self) -> impl Iterator<Item = (Range<usize>, &mut (dyn Geometry + Send + 'static))> {
        self.blocks.iter_mut().map(|(range, block)| (range.clone(), &mut **block))
    }
}

impl Geometry for Product {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        self.blocks().map(|(at, block)| block.value(&x[at])).sum()
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        self.blocks().try_for_each(|(at, block)| block.to_dual(&x[at.clone()], &mut dual[at]))
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        self.blocks().try_for_each(|(at, block)| block.to_primal(&mut dual[at.clone()], &mut x[at]))
    }

    fn name(&self) -> String {
        self.blocks.iter().map(|(_, block)| block.name()).collect::<Vec<_>>().join(" x ")
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn dimension(&self) -> Option<usize> {
        self.blocks.last().map(|(range, _)| range.end)
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        self.blocks().try_fold(true, |inside, (at, block)| Ok(inside && block.contains(&x[at])?))
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        self.blocks().map(|(at, block)| block.divergence(&y[at.clone()], &x[at.clone()], &dual[at])).sum()
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        self.blocks().try_for_each(|(at, block)| block.hessian_solve(&x[at.clone()], &g[at.clone()], &mut out[at]))
    }

    fn is_quadratic(&self) -> bool {
        self.blocks.iter().all(|(_, block)| block.is_quadratic())
    }

    fn is_euclidean(&self) -> bool {
        matches!(&self.blocks[..], [(_, only)] if only.is_euclidean())
    }

    fn is_native(&self) -> bool {
        self.blocks.iter().all(|(_, block)| block.is_native())
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        let mut constants = self.blocks.iter().map(|(_, block)| block.uniform_convexity(order));
        let least = constants.try_fold(f64::INFINITY, |least, sigma| Some(least.min(sigma?)))?;
        // Over B blocks, Σ‖dᵦ‖ᵏ ≥ B^(1 − k/2)‖d‖ᵏ.
        Some(least * (self.blocks.len() as f64).powf(1.0 - 0.5 * order))
    }

    fn supports_l1(&self) -> bool {
        self.blocks.iter().all(|(_, block)| block.supports_l1())
    }

    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        self.blocks().for_each(|(at, block)| block.shrink(&mut dual[at.clone()], step, &l1[at]));
    }
}
