//! h(x) = Σ x log x − x, whose divergence is Kullback and Leibler's and whose mirror steps multiply.

use super::{FLOOR, Geometry, MirrorError, is_simplex};
use crate::vector::{add_scaled, combine, dot, scale, sum};
use crate::{Domain, Error, UserError};

/// h(x) = Σ x log x − x, on the orthant or the simplex.
#[derive(Clone, Debug)]
pub struct Entropy {
    domain: Domain,
    on_simplex: bool,
}

impl Entropy {
    /// The geometry on the orthant or the simplex.
    pub fn on(domain: Domain) -> Result<Self, Error> {
        Ok(Self { on_simplex: is_simplex("entropy", &domain)?, domain })
    }
}

/// x log x, which is 0 at 0.
pub(super) fn x_log_x(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x * x.ln() }
}

/// d − log(1 + d), without cancellation for small d.
pub(super) fn log_deficit(d: f64) -> f64 {
    /// Below this the next term of the series is lost in rounding.
    const SERIES_RANGE: f64 = 1e-3;
    if d.abs() < SERIES_RANGE {
        d * d * (0.5 - d * (1.0 / 3.0 - d * (0.25 - d * (0.2 - d / 6.0))))
    } else {
        d - d.ln_1p()
    }
}

/// y log(y/x) − y + x, from y, x − y and log x.
pub(super) fn relative_entropy(y: f64, x_less_y: f64, log_x: f64) -> f64 {
    if x_less_y.abs() < 0.5 * y { y * log_deficit(x_less_y / y) } else { x_log_x(y) - y * log_x + x_less_y }
}

impl Geometry for Entropy {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(x.iter().map(|&x| x_log_x(x) - x).sum())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        dual.iter_mut().zip(x).for_each(|(dual, x)| *dual = x.max(FLOOR).ln());
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        if self.on_simplex {
            let largest = dual.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            dual.iter_mut().for_each(|dual| *dual -= largest);
        }
        x.iter_mut().zip(&*dual).for_each(|(x, dual)| *x = dual.exp());
        let total = sum(x);
        if !total.is_finite() {
            return Err(MirrorError::NoMinimiser);
        }
        if self.on_simplex {
            scale(x, 1.0 / total);
            let log_total = total.ln();
            dual.iter_mut().for_each(|dual| *dual -= log_total);
        }
        x.iter_mut().for_each(|x| *x = x.max(FLOOR));
        Ok(())
    }

    fn name(&self) -> String {
        "entropy".into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(x.iter().all(|&x| x > 0.0))
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        Ok(y.iter().zip(x).zip(dual).map(|((&y, &x), &log_x)| relative_entropy(y, x - y, log_x)).sum())
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let mean = if self.on_simplex { dot(x, g) } else { 0.0 };
        combine(out, x, g, |x, g| x * (g - mean));
        Ok(())
    }

    fn is_native(&self) -> bool {
        matches!(self.domain, Domain::Simplex | Domain::Orthant)
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        // Pinsker's inequality.
        (self.on_simplex && order == 2.0).then_some(1.0)
    }

    fn supports_l1(&self) -> bool {
        true
    }

    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        add_scaled(dual, -step, l1);
    }
}
