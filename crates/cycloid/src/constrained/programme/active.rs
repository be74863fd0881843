//! Newton's method on a guessed active set, with every wrong guess revised at once (Hintermüller, Ito and Kunisch,
//! 2002). It need not converge, but where it does the solution is exact: bounds are met, and idle multipliers are 0.

use super::{Poll, Programme, Status, Step, System};
use crate::Halt;
use crate::vector::{add_scaled, all_finite};

const MOST_PASSES: usize = 8;
/// A crossing, or a multiplier beyond its range, is rounding below this share of the terms that make it up.
const ROUNDING: f64 = 1e-12;
/// The relative residual that is asked of a solve, and the one above which it has failed.
const ACCURACY: f64 = 1e-13;
const UNSOLVED: f64 = 1e-7;
const SECOND_ACCURACY: f64 = 1e-3;
/// The passes go on while they revise ever fewer sides, or no more than this many.
const FEW: usize = 2;

/// Improves `step`, and says whether it is now a minimiser. `first` receives the outcome of the first pass.
pub fn solve(
    programme: &Programme,
    system: &mut System,
    step: &mut Step,
    first: &mut Option<Step>,
    poll: &mut Poll,
) -> Result<bool, Halt> {
    let mut last_revised = usize::MAX;
    for _ in 0..MOST_PASSES {
        poll()?;
        if !minimise_on_held(programme, system, step) {
            return Ok(false);
        }
        first.get_or_insert_with(|| step.clone());
        match revise(programme, step) {
            Some(0) => return Ok(true),
            Some(revised) if revised < last_revised || revised <= FEW => last_revised = revised,
            _ => return Ok(false),
        }
    }
    Ok(false)
}

/// Moves to the stationary point on the held sides, by a correction: dependent rows then keep their multipliers.
fn minimise_on_held(programme: &Programme, system: &mut System, step: &mut Step) -> bool {
    let (n, mut stiffness, mut held) = (step.d.len(), programme.bare_stiffness(), Vec::new());
    for (s, side) in programme.sides.iter().enumerate() {
        if step.status[s] == Status::Held && stiffness[side.subject] > 0.0 {
            step.status[s] = Status::Low;
        }
        step.y[s] = match step.status[s] {
            Status::Low => side.low,
            Status::High => side.high,
            Status::Held => {
                stiffness[side.subject] = f64::INFINITY;
                held.push((s, side));
                if side.subject < n {
                    step.d[side.subject] = side.gap;
                }
                step.y[s].clamp(side.low, side.high)
            }
        };
    }
    if !system.factor(&stiffness) {
        return false;
    }
    // The second correction mends what the first lost to a poor guess at the multipliers.
    for is_first in [true, false] {
        let (activities, mut b) = (programme.activities(&step.d), programme.slope(&step.d, &step.y));
        b.resize(activities.len(), 0.0);
        let held_rows = held.iter().filter(|(_, side)| side.subject >= n);
        held_rows.clone().for_each(|(_, side)| b[side.subject] = activities[side.subject] - side.gap);
        let (correction, residual) = system.solve(&b, if is_first { ACCURACY } else { SECOND_ACCURACY });
        if !(all_finite(&correction) && (residual <= UNSOLVED || !is_first)) {
            return false;
        }
        add_scaled(&mut step.d, -1.0, &correction[..n]);
        held_rows.for_each(|&(s, side)| step.y[s] -= side.sign * correction[side.subject]);
    }
    let slope = programme.slope(&step.d, &step.y);
    for &(s, side) in held.iter().filter(|(_, side)| side.subject < n) {
        step.y[s] -= side.sign * slope[side.subject];
    }
    true
}

/// Changes the status of each side that contradicts it, and counts them. `None` if a held row could not be met.
fn revise(programme: &Programme, step: &mut Step) -> Option<usize> {
    let (n, activities) = (step.d.len(), programme.activities(&step.d));
    let jacobian = programme.jacobian;
    // The size of the terms that cancel in each variable's stationarity.
    let mut forces: Vec<f64> = programme.hessian.times(&step.d);
    forces.iter_mut().zip(programme.grad).for_each(|(force, grad)| *force = force.abs() + grad.abs());
    for (side, y) in programme.sides.iter().zip(&step.y).filter(|(side, y)| side.subject >= n && **y != 0.0) {
        jacobian.row(side.subject - n).for_each(|(j, a)| forces[j] += (a * y).abs());
    }
    let (mut revised, mut is_unmet) = (0, false);
    for (s, side) in programme.sides.iter().enumerate() {
        let (reach, force) = match side.subject.checked_sub(n) {
            None => (step.d[side.subject].abs(), forces[side.subject]),
            Some(i) => jacobian.row(i).filter(|entry| entry.1 != 0.0).fold((0.0, f64::INFINITY), |sum, (j, a)| {
                (sum.0 + (a * step.d[j]).abs(), sum.1.min(forces[j] / a.abs()))
            }),
        };
        let (crossing, room) = (side.crossing(&activities), side.noise + ROUNDING * (reach + side.gap.abs()));
        let (y, slack) = (step.y[s], ROUNDING * force);
        let status = match step.status[s] {
            Status::Low if crossing > room => Status::Held,
            Status::High if crossing < -room => Status::Held,
            Status::Held if y < side.low - slack => Status::Low,
            Status::Held if y > side.high + slack => Status::High,
            // A row with no free variable cannot follow its multiplier.
            Status::Held if crossing < -room && !side.is_equation() => Status::Low,
            Status::Held => {
                is_unmet |= crossing.abs() > room;
                Status::Held
            }
            unchanged => unchanged,
        };
        revised += usize::from(status != step.status[s]);
        (step.status[s], step.y[s]) = (status, y.clamp(side.low, side.high));
    }
    (revised > 0 || !is_unmet).then_some(revised)
}
