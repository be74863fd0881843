//! Functions of the Euclidean norm, whose mirror maps change the length of a vector and keep its direction.

use super::{Geometry, MirrorError};
use crate::error::require;
use crate::vector::{combine, dot, norm, squared_distance, sum_pairs};
use crate::{Error, UserError};

/// out = the multiple of v whose length is `length(‖v‖)`.
fn stretch(v: &[f64], out: &mut [f64], length: impl Fn(f64) -> f64) {
    let before = norm(v);
    let after = length(before);
    combine(out, v, v, |v, _| if before == 0.0 { 0.0 } else { v / before * after });
}

/// h(x) = ‖x‖ᵖ/p, which is uniformly convex of order p ≥ 2.
#[derive(Clone, Copy, Debug)]
pub struct Power {
    p: f64,
}

impl Power {
    /// The geometry of a power above 1.
    pub fn new(p: f64) -> Result<Self, Error> {
        require!(p > 1.0 && p.is_finite(), "power: p must be above 1, where ‖x‖^p is strictly convex, not {p}");
        Ok(Self { p })
    }
}

impl Geometry for Power {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(norm(x).powf(self.p) / self.p)
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        stretch(x, dual, |length| length.powf(self.p - 1.0));
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        stretch(dual, x, |length| length.powf(1.0 / (self.p - 1.0)));
        Ok(())
    }

    fn name(&self) -> String {
        format!("power:p={}", self.p)
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        // With s = ‖y‖²/‖x‖² − 1 and q = p/2, D = ‖x‖^(p−2)‖y − x‖²/2 + ‖x‖ᵖ((1 + s)^q − 1 − qs)/p.
        let (p, q, length) = (self.p, 0.5 * self.p, norm(x));
        let s = sum_pairs(y, x, |y, x| ((y - x) / length) * ((y + x) / length));
        if !(-0.5..1.0).contains(&s) {
            let slope = if length == 0.0 { 0.0 } else { length.powf(p - 1.0) * (dot(x, y) / length) };
            return Ok(norm(y).powf(p) / p + (1.0 - 1.0 / p) * length.powf(p) - slope);
        }
        /// Below this two terms of the series are more accurate than the difference.
        const SERIES_RANGE: f64 = 1e-5;
        let remainder = if s.abs() < SERIES_RANGE {
            0.5 * q * (q - 1.0) * s * s * (1.0 + (q - 2.0) * s / 3.0)
        } else {
            (q * s.ln_1p()).exp_m1() - q * s
        };
        Ok(length.powf(p) * (0.5 * sum_pairs(y, x, |y, x| ((y - x) / length).powi(2)) + remainder / p))
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let (p, length) = (self.p, norm(x));
        let factor = length.powf(2.0 - p);
        if !factor.is_finite() {
            return Err(MirrorError::NoMinimiser);
        }
        let along = if length == 0.0 { 0.0 } else { (p - 2.0) / (p - 1.0) * (dot(x, g) / length) / length };
        combine(out, x, g, |x, g| factor * (g - along * x));
        Ok(())
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        (order == self.p && order >= 2.0).then(|| (2.0 - order).exp2())
    }

    fn supports_l1(&self) -> bool {
        true
    }
}

/// h(x) = ¼‖x‖⁴ + ½‖x‖², relative to which every polynomial of degree four is smooth.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quartic;

impl Geometry for Quartic {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        let square = dot(x, x);
        Ok(square * (0.25 * square + 0.5))
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        stretch(x, dual, |length| length * (1.0 + length * length));
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        stretch(dual, x, |length| {
            // The real root of ρ³ + ρ = ‖w‖. A Newton step restores the digits that sinh loses far out.
            let rho = 2.0 / 3_f64.sqrt() * ((27_f64.sqrt() / 2.0 * length).asinh() / 3.0).sinh();
            rho - (rho * (rho * rho + 1.0) - length) / (3.0 * rho * rho + 1.0)
        });
        Ok(())
    }

    fn name(&self) -> String {
        "quartic".into()
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        let growth = sum_pairs(y, x, |y, x| (y - x) * (y + x));
        Ok(0.5 * (1.0 + dot(x, x)) * squared_distance(y, x) + 0.25 * growth * growth)
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let square = dot(x, x);
        let along = 2.0 * dot(x, g) / (1.0 + 3.0 * square);
        combine(out, x, g, |x, g| (g - along * x) / (1.0 + square));
        Ok(())
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        // D is above both d²/2 and d⁴/12, and so above their weighted geometric means.
        (2.0..=4.0).contains(&order).then(|| 0.5 * order * 6_f64.powf(1.0 - 0.5 * order))
    }

    fn supports_l1(&self) -> bool {
        true
    }
}
