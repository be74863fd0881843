//! h(x) = −Σ log x, relative to which Poisson likelihoods and D-optimal design are smooth.

use super::entropy::log_deficit;
use super::{FLOOR, Geometry, MirrorError, is_simplex};
use crate::vector::{add_scaled, combine, dot, sum_pairs};
use crate::{Domain, Error, UserError};

/// The root-finder converges quadratically from below, and takes under ten rounds for 10⁵ variables.
const MAX_ROUNDS: usize = 60;
/// After a relative step this short, what remains is below rounding.
const LAST_STEP: f64 = 1e-9;

/// h(x) = −Σ log x, on the orthant or the simplex. On the orthant only negative dual points have a primal one.
#[derive(Clone, Debug)]
pub struct Burg {
    domain: Domain,
    on_simplex: bool,
}

impl Burg {
    /// The geometry on the orthant or the simplex.
    pub fn on(domain: Domain) -> Result<Self, Error> {
        Ok(Self { on_simplex: is_simplex("burg", &domain)?, domain })
    }
}

/// Adds to w the constant that makes Σ −1/w = 1, by Newton's method on the reciprocal of that sum.
fn normalise(dual: &mut [f64]) {
    let largest = dual.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    dual.iter_mut().for_each(|dual| *dual -= largest);
    let total_at = |u: f64, power: i32| sum_pairs(dual, dual, |w, _| (u - w).recip().powi(power));
    let mut u = 1.0;
    for _ in 0..MAX_ROUNDS {
        let total = total_at(u, 1);
        let step = total * (total - 1.0) / total_at(u, 2);
        u += step;
        if step <= LAST_STEP * u {
            break;
        }
    }
    dual.iter_mut().for_each(|dual| *dual -= u);
}

impl Geometry for Burg {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(x.iter().map(|x| -x.ln()).sum())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        dual.iter_mut().zip(x).for_each(|(dual, x)| *dual = -x.max(FLOOR).recip());
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        if self.on_simplex {
            normalise(dual);
        }
        if !dual.iter().all(|&dual| dual < -FLOOR) {
            return Err(MirrorError::NoMinimiser);
        }
        x.iter_mut().zip(&*dual).for_each(|(x, dual)| *x = (-dual.recip()).max(FLOOR));
        Ok(())
    }

    fn name(&self) -> String {
        "burg".into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(x.iter().all(|&x| x > 0.0))
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        Ok(sum_pairs(y, x, |y, x| {
            if (y - x).abs() < 0.5 * x { log_deficit((y - x) / x) } else { y / x - 1.0 - (y.ln() - x.ln()) }
        }))
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let mean = if self.on_simplex { sum_pairs(x, g, |x, g| x * x * g) / dot(x, x) } else { 0.0 };
        combine(out, x, g, |x, g| x * (x * (g - mean)));
        Ok(())
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        (self.on_simplex && order == 2.0).then_some(1.0)
    }

    fn supports_l1(&self) -> bool {
        true
    }

    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        add_scaled(dual, -step, l1);
    }
}
