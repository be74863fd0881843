//! The likely cause of a stall, and the wrong gradient that would otherwise pass for a success.

use rand::RngExt;

use super::Plan;
use crate::objective::Certificate;
use crate::problem::magnitude;
use crate::vector::{combine, dot, dot_difference, norm};
use crate::{Halt, Iterate, Problem};

/// The trial move, in sizes of each variable. The trapezoid rule errs by its cube, and rounding does not depend on it.
const TRIAL_MOVE: f64 = 1e-5;
/// A missed decrease counts if it is this many times the accuracy asked for.
const CLEAR_MISS: f64 = 100.0;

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
        let step = TRIAL_MOVE * magnitude(*x, problem.x0()[i]) * problem.rng.random_range(-1.0..1.0);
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
        if gain - explained.max(0.0) > 0.5 * promised {
            return Err(Halt::stalled(format!(
                "the gradient is probably wrong, or f has a kink here: it shows no way down, yet f is lower by \
                 {gain:.1e} close by; compare it with finite differences"
            )));
        }
    }
    Ok(())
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
        Some((claimed, measured)) => format!(
            "the gradient is probably wrong, or f has a kink here: along the gradient it gives the slope {claimed:.3e}, \
             but the values of f give {measured:.3e}"
        ),
        None => "f may be noisy, not smooth or undefined nearby; raise tol, or rescale the variables".into(),
    })
}

/// The slope along the gradient as claimed and as measured, if they differ at every length of step tried.
fn disagreement(problem: &mut Problem, now: &mut Iterate) -> Result<Option<(f64, f64)>, Halt> {
    now.differentiate(problem)?;
    let domain = problem.domain();
    let steepest = |(i, (&x, &g))| if problem.steepest(domain, i, x, g) == 0.0 { 0.0 } else { g };
    let direction: Vec<f64> = now.x.iter().zip(&now.grad).enumerate().map(steepest).collect();
    let length = norm(&direction);
    let claimed = dot(&now.grad, &direction) / length;
    let mut point = now.x.clone();
    let mut closest: Option<f64> = None;
    for share in [1e-4, 1e-6, 1e-8] {
        let step = share * norm(&now.x).max(1.0);
        let mut smooth_at = |sign: f64| -> Result<f64, Halt> {
            combine(&mut point, &now.x, &direction, |x, d| x + sign * step * d / length);
            Ok(problem.value(&point)? - problem.penalty(&point))
        };
        let measured = (smooth_at(1.0)? - smooth_at(-1.0)?) / (2.0 * step);
        let is_resolved = measured.is_finite() && (claimed * step).abs() > 1e3 * f64::EPSILON * now.fun.abs();
        if is_resolved && closest.is_none_or(|closest| (measured - claimed).abs() < (closest - claimed).abs()) {
            closest = Some(measured);
        }
    }
    Ok(closest.filter(|measured| (measured - claimed).abs() > 0.1 * claimed.abs()).map(|measured| (claimed, measured)))
}
