//! The likely cause of a stall, and the wrong gradient that would otherwise pass for a success.

use rand::RngExt;

use super::Plan;
use crate::objective::Certificate;
use crate::vector::{combine, dot_difference, norm};
use crate::{Halt, Iterate, Problem};

/// The trial move, in sizes of each variable. The trapezoid rule errs by its cube, and rounding does not depend on it.
const TRIAL_MOVE: f64 = 1e-5;
/// A missed decrease counts if it is this many times the accuracy asked for.
const CLEAR_MISS: f64 = 100.0;
/// A change of f is evidence against a gradient if it is this many times the noise.
const CLEAR_OF_NOISE: f64 = 20.0;
/// The moves over which a gradient is checked, in sizes of each variable.
const CHECKS: [f64; 5] = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7];
/// A gradient is wrong if it misses the change of f by this share, and by the same amount over two moves.
const CLEAR_ERROR: f64 = 0.1;

/// Ends the run if the gradient vanishes at `now` only because it is not that of f.
///
/// One call compares the change of f over a small random move with the integral of the gradient. If the difference
/// promises a clear decrease, a second call must find it, so noise in f raises no alarm.
pub(super) fn audit_gradient(problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
    let is_users = problem.has_exact_gradient() && problem.certificate() == Certificate::None;
    if !(is_users && now.has_grad && problem.domain().is_rectangular()) {
        return Ok(());
    }
    let mut near = now.clone();
    for (i, x) in near.x.iter_mut().enumerate() {
        let (lower, upper) = problem.domain().bounds(i);
        let step = TRIAL_MOVE * problem.size(i, *x) * problem.rng.random_range(-1.0..1.0);
        *x = [*x + step, *x - step].into_iter().find(|x| (lower..=upper).contains(x)).unwrap_or(*x);
    }
    near.differentiate(problem)?;
    let [first, last] = [&now.grad, &near.grad].map(|grad| dot_difference(grad, &near.x, &now.x));
    let change = (near.fun - problem.penalty(&near.x)) - (now.fun - problem.penalty(&now.x));
    let excess = change - f64::midpoint(first, last);
    let t = -excess.signum() * (excess / (last - first)).abs().min(0.01 / TRIAL_MOVE);
    let promised = -0.5 * t * excess;
    if near.has_grad && promised > CLEAR_MISS * problem.accuracy {
        near.x.iter_mut().zip(&now.x).for_each(|(near, x)| *near = x + t * (*near - x));
        let is_inside = problem.region.project(&mut near.x);
        let gain = if is_inside { now.fun - problem.value(&near.x)? } else { 0.0 };
        let explained =
            -dot_difference(&now.grad, &near.x, &now.x) + problem.penalty(&now.x) - problem.penalty(&near.x);
        if gain - explained.max(0.0) > 0.5 * promised && is_beyond_noise(problem, now, excess.abs().min(gain))? {
            return Err(Halt::stalled(format!(
                "the gradient is probably wrong, or f has a kink here: it shows no way down, yet f is lower by \
                 {gain:.1e} close by; compare it with finite differences"
            )));
        }
    }
    Ok(())
}

fn is_beyond_noise(problem: &mut Problem, now: &Iterate, change: f64) -> Result<bool, Halt> {
    problem.measure_noise(&now.x, now.fun)?;
    Ok(change > CLEAR_OF_NOISE * problem.levels(now.fun).noise)
}

/// Ends the run if differences have never seen some variable change f, so that nothing is known of its best value.
pub(super) fn audit_differences(problem: &Problem) -> Result<(), Halt> {
    let Some(i) = problem.unseen_variable() else { return Ok(()) };
    Err(Halt::stalled(format!(
        "variable {i} was never seen to change f, however far it was moved, so it has not converged; the others have. \
         If f does not depend on it, leave it out or fix it with equal bounds"
    )))
}

pub(super) fn explain_stall(problem: &mut Problem, now: &mut Iterate, plan: &Plan) -> Result<String, Halt> {
    if let Some(gap) = problem.gap(problem.best.fun).filter(|_| plan.is_model) {
        return Ok(format!(
            "the proven gap is {gap:.1e}, which is as far as the arithmetic goes; raise tol to accept it"
        ));
    }
    if let Some(gtol) = plan.options.gtol {
        return Ok(format!("the gradient is still above gtol = {gtol:e}; raise it, or check the gradient"));
    }
    if plan.tol == 0.0 {
        return Ok("tol is 0, so no test was made".into());
    }
    if problem.gradient_is_blind() {
        return Ok("f has the same value at every point tried nearby, so it is flat or of too low a precision".into());
    }
    if !problem.has_exact_gradient() {
        return Ok("the precision of f limits its finite differences; supply the gradient, or raise tol".into());
    }
    Ok(match disagreement(problem, now)? {
        Some(ratio) => format!(
            "the gradient is probably wrong, or f has a kink here: along the gradient, the values of f change by \
             {ratio:.3} times what it says"
        ),
        None => "f may be noisy, not smooth or undefined nearby; raise tol".into(),
    })
}

/// The change of f along the gradient over what the gradient says, if that is clearly not 1. Rounding and curvature
/// both depend on the length of the move, so two moves in a row must agree.
fn disagreement(problem: &mut Problem, now: &mut Iterate) -> Result<Option<f64>, Halt> {
    now.differentiate(problem)?;
    let domain = problem.domain();
    let sizes: Vec<f64> = now.x.iter().enumerate().map(|(i, &x)| problem.size(i, x)).collect();
    let slope = |(i, (&x, &g))| if problem.steepest(domain, i, x, g) == 0.0 { 0.0 } else { g * sizes[i] };
    let mut direction: Vec<f64> = now.x.iter().zip(&now.grad).enumerate().map(slope).collect();
    let length = norm(&direction);
    direction.iter_mut().zip(&sizes).for_each(|(d, size)| *d *= size / length);
    let (mut ahead, mut behind, mut last) = (now.x.clone(), now.x.clone(), f64::NAN);
    let mut found = None;
    for share in CHECKS {
        let mut smooth_at = |t: f64, point: &mut [f64]| -> Result<f64, Halt> {
            combine(point, &now.x, &direction, |x, d| x + t * d);
            Ok(if problem.region.project(point) { problem.value(point)? - problem.penalty(point) } else { f64::NAN })
        };
        let measured = smooth_at(share, &mut ahead)? - smooth_at(-share, &mut behind)?;
        let claimed = dot_difference(&now.grad, &ahead, &behind);
        let error = measured / claimed - 1.0;
        let is_resolved = is_beyond_noise(problem, now, CLEAR_ERROR * claimed.abs().max(measured.abs()))?;
        if is_resolved && error.abs() <= CLEAR_ERROR {
            return Ok(None);
        }
        if is_resolved && (error - last).abs() <= CLEAR_ERROR * error.abs() {
            found = Some(1.0 + error);
        }
        last = error;
    }
    Ok(found)
}
