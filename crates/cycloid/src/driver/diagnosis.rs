//! The likely cause of a stall, for its message.

use super::Plan;
use crate::vector::{combine, dot, norm};
use crate::{Halt, Iterate, Problem};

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
