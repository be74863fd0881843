//! The units of x, f and c, measured around a point, so that no setting of the method depends on them.

use rand::RngExt;

use super::lagrangian::Lagrangian;
use crate::Halt;
use crate::error::require;
use crate::vector::{max_abs, sum_pairs};

/// Units are measured from this many random moves, of this share of the size of x.
const MOVES: usize = 4;
const REACH: f64 = 0.1;

/// The size of each variable: its own, but no less than the largest suggests and no more than its bounds allow.
pub fn sizes(lagrangian: &Lagrangian, x: &[f64]) -> Vec<f64> {
    let typical = or_one(max_abs(x).min(1.0));
    let size = |(j, x): (usize, &f64)| {
        let (lower, upper) = lagrangian.f.domain().bounds(j);
        x.abs().max(typical).min(if lower < upper { upper - lower } else { f64::INFINITY })
    };
    x.iter().enumerate().map(size).collect()
}

/// How much f changes over a move from x of these sizes. The same for each cᵢ goes into the penalty.
pub fn measure(lagrangian: &mut Lagrangian, x: &[f64], sizes: &[f64]) -> Result<f64, Halt> {
    lagrangian.visit(x)?;
    require!(lagrangian.differentiate()?, "a gradient is not finite at the start; start where it is defined");
    let (fun, values) = (lagrangian.last.fun, lagrangian.last.values.clone());
    let mut unit = sum_pairs(&lagrangian.last.grad, sizes, |grad, size| (grad * size).abs());
    let (mut units, mut moved) = (vec![0.0; values.len()], Vec::new());
    let rate = |to: f64, from: f64| if to.is_finite() { (to - from).abs() / REACH } else { 0.0 };
    for attempt in 0..MOVES {
        let f = &mut lagrangian.f;
        let shift = |(x, size): (&f64, &f64)| x + REACH * size * f.rng.random_range(-1.0..1.0);
        let mut near: Vec<f64> = x.iter().zip(sizes).map(shift).collect();
        f.region.symmetrise(&mut near);
        if !f.region.project(&mut near) {
            continue;
        }
        if attempt == 0 {
            // The start may be where f alone is least, and its gradient says nothing.
            unit = unit.max(rate(f.value(&near)?, fun));
        }
        lagrangian.constraints_at(&near, &mut moved)?;
        units.iter_mut().zip(&moved).zip(&values).for_each(|((unit, to), from)| *unit = rate(*to, *from).max(*unit));
    }
    lagrangian.penalty.units = units.into_iter().map(or_one).collect();
    Ok(or_one(unit))
}

fn or_one(unit: f64) -> f64 {
    if unit.is_normal() { unit } else { 1.0 }
}
