//! Why a constrained solve has failed: a wrong derivative, too little accuracy, or no feasible point.

use super::lagrangian::Lagrangian;
use super::units::sizes;
use crate::vector::{add_scaled, max_abs};
use crate::{Halt, Reason};

/// A violation below this many units is a lack of accuracy, not a sign that there is no feasible point.
pub const NEARLY_FEASIBLE: f64 = 1e-6;
/// A derivative is wrong if it differs from differences by this share of the largest of its kind.
const DISAGREEMENT: f64 = 1e-2;
/// The differences of f are this share of the size of x.
const PROBE: f64 = 1e-6;

/// The ending of a run whose violation no longer falls.
pub fn of_violation(lagrangian: &mut Lagrangian, x: &[f64]) -> Result<Halt, Halt> {
    if let Some(fault) = wrong_derivative(lagrangian, x)? {
        return Ok(Halt::stalled(format!("the constraints are not met; {fault}")));
    }
    lagrangian.visit(x)?;
    let (penalty, values) = (&lagrangian.penalty, &lagrangian.last.values);
    let (worst, units) = penalty.worst(values);
    if units <= NEARLY_FEASIBLE {
        let violation = penalty.violation(values);
        return Ok(Halt::stalled(format!(
            "the violation of the constraints stays at {violation:.1e}; raise tol to accept it"
        )));
    }
    let distance = penalty.overshoot(worst, values[worst]).abs();
    let cause = format!("no point near x meets them all, and constraint {worst} is off by {distance:.3e}");
    let remedy = "check them, or try another start if they are not convex";
    Ok(Halt::Ended(Reason::Infeasible, format!("the constraints are infeasible: {cause}; {remedy}")))
}

/// The ending of a run that has stalled at x for this cause.
pub fn of_stall(lagrangian: &mut Lagrangian, x: &[f64], cause: &str) -> Result<Halt, Halt> {
    // What follows the cause is advice about the round, which sees f and the penalty as one function.
    let cause = cause.split(';').next().unwrap_or_default();
    let advice = "the constraints may be degenerate or not smooth at x; raise tol, or try another start";
    Ok(Halt::stalled(format!("{cause}; {}", wrong_derivative(lagrangian, x)?.as_deref().unwrap_or(advice))))
}

/// Names a given derivative that differences at x contradict.
fn wrong_derivative(lagrangian: &mut Lagrangian, x: &[f64]) -> Result<Option<String>, Halt> {
    if !lagrangian.can_hold_jacobian() {
        return Ok(None);
    }
    lagrangian.holds_jacobian = true;
    if !(lagrangian.visit(x)?.is_finite() && lagrangian.differentiate()?) {
        return Ok(None);
    }
    let (here, sizes) = (lagrangian.last.clone(), sizes(lagrangian, x));
    let mut errors = vec![0.0; here.values.len()];
    let mut largest = lagrangian.penalty.units.clone();
    let is_free: Vec<bool> =
        (0..x.len()).map(|j| lagrangian.f.domain().bounds(j)).map(|(low, high)| low < high).collect();
    lagrangian.difference(|j, column| {
        for (i, found) in column.iter().enumerate().filter(|_| is_free[j]) {
            errors[i] = ((found - here.row(i)[j]).abs() * sizes[j]).max(errors[i]);
            largest[i] = (found.abs() * sizes[j]).max(largest[i]);
        }
    })?;
    if let Some(i) = errors.iter().zip(&largest).position(|(error, largest)| *error > DISAGREEMENT * largest) {
        return Ok(Some(format!("the Jacobian of constraint {i} disagrees with its values, so it is probably wrong")));
    }
    if !(lagrangian.f.has_exact_gradient() && lagrangian.f.domain().is_rectangular()) {
        return Ok(None);
    }
    // Uneven steps, so that errors in two entries do not cancel.
    let step = |(j, size): (usize, &f64)| {
        let ((lower, upper), length) = (lagrangian.f.domain().bounds(j), PROBE * size / (j as f64 + 1.0).sqrt());
        if x[j] - length >= lower && x[j] + length <= upper { length } else { 0.0 }
    };
    let step: Vec<f64> = sizes.iter().enumerate().map(step).collect();
    let terms: Vec<f64> = step.iter().zip(&here.grad).map(|(step, grad)| step * grad).collect();
    let mut probe = x.to_vec();
    add_scaled(&mut probe, 1.0, &step);
    let ahead = lagrangian.f.value(&probe)?;
    add_scaled(&mut probe, -2.0, &step);
    let change = 0.5 * (ahead - lagrangian.f.value(&probe)?);
    let allowed = DISAGREEMENT * max_abs(&terms).max(change.abs()) + 100.0 * f64::EPSILON * here.fun.abs();
    let is_wrong = (change - terms.iter().sum::<f64>()).abs() > allowed;
    Ok(is_wrong.then(|| "the gradient disagrees with the values of the objective, so it is probably wrong".into()))
}
