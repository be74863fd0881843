//! h(x) = ½‖x‖², whose mirror map is the projection on the domain.

use super::{Geometry, MirrorError};
use crate::domain::Region;
use crate::vector::{dot, squared_distance, sum};
use crate::{Domain, Error, UserError};

/// h(x) = ½‖x‖².
pub struct Euclidean {
    domain: Domain,
    region: Region,
}

impl Euclidean {
    /// The geometry on a domain of `n` variables.
    pub fn on(domain: Domain, n: usize) -> Result<Self, Error> {
        domain.validate(n)?;
        Ok(Self { region: Region::new(&domain, n), domain })
    }
}

impl Geometry for Euclidean {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(0.5 * dot(x, x))
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        dual.copy_from_slice(x);
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        if !self.region.project(dual) {
            return Err(MirrorError::NoMinimiser);
        }
        x.copy_from_slice(dual);
        Ok(())
    }

    fn name(&self) -> String {
        "euclidean".into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        Ok(0.5 * squared_distance(y, x))
    }

    fn hessian_solve(&mut self, _x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        out.copy_from_slice(g);
        for (range, block) in self.region.blocks() {
            let out = &mut out[range];
            match block {
                Domain::Simplex => {
                    let mean = sum(out) / out.len() as f64;
                    out.iter_mut().for_each(|out| *out -= mean);
                }
                Domain::Spectraplex(field) => {
                    let mean = field.trace(out) / field.order(out.len()) as f64;
                    field.diagonal(out.len()).for_each(|at| out[at] -= mean);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn is_euclidean(&self) -> bool {
        true
    }

    fn is_native(&self) -> bool {
        true
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        (order == 2.0).then_some(1.0)
    }

    fn supports_l1(&self) -> bool {
        self.domain.is_rectangular()
    }
}
