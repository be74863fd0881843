//! Finite differences.

use super::Problem;
use super::derivatives::magnitude;
use crate::Halt;

pub(super) struct Differences {
    probe: Vec<f64>,
}

impl Differences {
    pub(super) fn new(x0: &[f64]) -> Self {
        Self { probe: x0.to_vec() }
    }

    pub(super) fn precision(&self) -> f64 {
        f64::EPSILON.powf(2.0 / 3.0)
    }

    pub(super) fn gradient(&mut self, problem: &mut Problem, x: &[f64], grad: &mut [f64]) -> Result<f64, Halt> {
        let fun = problem.smooth(x, None)?;
        self.probe.copy_from_slice(x);
        for i in 0..if fun.is_finite() { x.len() } else { 0 } {
            let h = f64::EPSILON.cbrt() * magnitude(x[i], problem.x0[i]);
            self.probe[i] = x[i] + h;
            let ahead = problem.smooth(&self.probe, None)?;
            self.probe[i] = x[i] - h;
            let behind = problem.smooth(&self.probe, None)?;
            self.probe[i] = x[i];
            grad[i] = match (ahead.is_finite(), behind.is_finite()) {
                (true, true) => (ahead - behind) / (2.0 * h),
                (true, false) => (ahead - fun) / h,
                (false, true) => (fun - behind) / h,
                _ => 0.0,
            };
        }
        Ok(fun)
    }
}

impl Problem<'_> {
    /// Makes finite differences more accurate, if they can be. The method must then take its gradient again.
    pub(crate) fn sharpen_gradient(&mut self, _x: &[f64]) -> Result<bool, Halt> {
        Ok(false)
    }
}
