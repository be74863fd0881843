//! The density nearer to a wall than floating point can tell.
//!
//! A proper density may have much of its mass there: Beta(3, 0.05) has a sixth within 10⁻¹⁶ of 1. Near a wall a density
//! is a power of the distance, so that W is linear in w. Past the last point that can be told from the wall, W is
//! continued along that line, and the draw is reported at that point. The integral is finite if the line rises.

use std::f64::consts::LN_2;

use super::chart::{Chart, Point};
use crate::{Objective, UserError};

/// A line that rises more slowly than this is level, up to rounding.
const LEAST_RISE: f64 = 1e-9;

/// As [`Chart::evaluate`], for any w.
pub fn evaluate(chart: &Chart, objective: &mut dyn Objective, point: &mut Point) -> Result<usize, UserError> {
    let held = chart.hold_off_walls(&mut point.w);
    let (mut calls, mut inner_energies) = (0, Vec::new());
    // Small differences are lost in the rounding of x here, but twice the distance to the wall is exact.
    for &(i, own) in held.iter().filter(|_| !objective.has_gradient()).collect::<Vec<_>>() {
        let limit = point.w[i];
        point.w[i] += LN_2.copysign(limit - own);
        calls += chart.value(objective, point, false)?;
        inner_energies.push(point.energy);
        point.w[i] = limit;
    }
    calls += chart.evaluate(objective, point)?;
    let at_limit = point.energy;
    point.improper = None;
    for (k, &(i, own)) in held.iter().enumerate() {
        let excess = own - std::mem::replace(&mut point.w[i], own);
        if let Some(inner) = inner_energies.get(k) {
            point.grad[i] = (at_limit - inner) / LN_2.copysign(excess);
        }
        point.energy += point.grad[i] * excess;
        if point.grad[i] * excess.signum() < LEAST_RISE {
            point.improper = Some(i);
        }
    }
    if !point.energy.is_finite() {
        point.energy = f64::INFINITY;
    }
    Ok(calls)
}
