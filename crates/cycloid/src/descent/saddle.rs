//! The search for negative curvature that tells a minimum from a saddle, and the step that leaves a saddle.

use super::line_search::ROUNDING;
use super::subspace::Subspace;
use crate::problem::magnitude;
use crate::vector::{add_scaled, combine, max_abs, norm, scale, sum};
use crate::{Domain, Halt, Iterate, Problem};

/// The Hessian products that the default method spends before it reports success.
pub const FEW_PRODUCTS: usize = 12;
/// Curvature below this share of the greatest may be zero, so that higher derivatives decide.
const FLAT: f64 = 1e-6;
/// The search may end early once the lowest Ritz value is known to this relative error.
const SETTLED: f64 = 0.01;
const MOST_DOUBLINGS: usize = 200;

/// Looks for the least curvature at the stationary point `now`, on the reals, in a box or on the simplex, with at most
/// `products` Hessian products. If f falls that way by more than the accuracy asked for, it moves `now` and returns true.
pub fn escape(problem: &mut Problem, now: &mut Iterate, products: usize) -> Result<bool, Halt> {
    if !now.has_grad {
        now.differentiate(problem)?;
    }
    let (mut base, free) = free_variables(problem, now);
    if base.x != now.x {
        base.differentiate(problem)?;
    }
    let keeps_sum = *problem.domain() == Domain::Simplex;
    let restrict = |v: &mut [f64]| {
        v.iter_mut().zip(&free).for_each(|(v, free)| *v *= free);
        if keeps_sum {
            add_scaled(v, -sum(v) / sum(&free), &free);
        }
    };
    let n = now.x.len();
    let (mut subspace, mut direction, mut residual) = (Subspace::new(n, products), vec![0.0; n], vec![0.0; n]);
    subspace.seed_randomly(problem);
    while base.has_grad && subspace.grow(problem, &base, FEW_PRODUCTS.max(subspace.dimension()), restrict)? {
        let least = subspace.spectrum.values()[0];
        subspace.expand(subspace.spectrum.lowest_vector(), &mut direction, &mut residual);
        add_scaled(&mut residual, -least, &direction);
        if least < 0.0 || norm(&residual) <= SETTLED * least {
            break;
        }
    }
    if subspace.dimension() == 0 {
        return Ok(false);
    }
    let values = subspace.spectrum.values();
    problem.least_curvature = Some(values[0]);
    if values[0] > FLAT * max_abs(values)
        && values[0] * problem.reach(&now.x, &direction).powi(2) > FLAT * now.fun.abs().max(problem.accuracy / FLAT)
    {
        return Ok(false);
    }
    let worthwhile = problem.accuracy.max(ROUNDING * now.fun.abs()).max(10.0 * problem.noise());
    let reach = problem.reach(&now.x, &direction);
    // Far enough for the curvature to show above rounding. Without any, a step on which a cubic term would.
    let length = if values[0] < 0.0 {
        (8.0 * worthwhile / -values[0]).sqrt().clamp(1e-6 * reach, 0.01 * reach)
    } else {
        0.01 * reach
    };
    scale(&mut direction, length);
    if !slide(problem, now, &direction, &mut base)? || now.fun - base.fun <= worthwhile {
        return Ok(false);
    }
    base.differentiate(problem)?;
    if base.has_grad {
        now.take_point(&mut base);
        problem.least_curvature = None;
    }
    Ok(problem.least_curvature.is_none())
}

/// The mask of the variables that no bound or kink holds, and `now` with those that only touch a bound moved off it.
fn free_variables(problem: &Problem, now: &Iterate) -> (Iterate, Vec<f64>) {
    let (mut base, domain) = (now.clone(), problem.domain());
    let is_free = |(i, x): (usize, &mut f64)| {
        let (lower, upper) = domain.bounds(i);
        let is_kinked = *x == 0.0 && problem.l1().get(i).is_some_and(|&l1| l1 > 0.0);
        if now.grad[i] == 0.0 && !is_kinked && domain.is_rectangular() {
            let margin = (1e-6 * magnitude(*x, problem.x0()[i])).min(0.25 * (upper - lower));
            *x = x.clamp(lower + margin, upper - margin);
        }
        // Iterates on the simplex only tend to its faces.
        let margin = if *domain == Domain::Simplex { 1e-6 / now.x.len() as f64 } else { 0.0 };
        f64::from(lower + margin < *x && *x < upper && !is_kinked)
    };
    let free = base.x.iter_mut().enumerate().map(is_free).collect();
    (base, free)
}

/// Takes the better of ±`step` from `from`, and doubles it while f falls. False if neither side is lower.
pub fn slide(problem: &mut Problem, from: &Iterate, step: &[f64], end: &mut Iterate) -> Result<bool, Halt> {
    let mut visit = |t: f64, end: &mut Iterate| {
        combine(&mut end.x, &from.x, step, |x, step| x + t * step);
        let is_finite = problem.region.project(&mut end.x);
        if is_finite { problem.value(&end.x) } else { Ok(f64::INFINITY) }
    };
    let (ahead, behind) = (visit(1.0, end)?, visit(-1.0, end)?);
    let (mut t, mut fun) = if ahead <= behind { (1.0, ahead) } else { (-1.0, behind) };
    if fun >= from.fun {
        return Ok(false);
    }
    for _ in 0..MOST_DOUBLINGS {
        let further = visit(2.0 * t, end)?;
        if !(further < fun && further.is_finite()) {
            break;
        }
        (t, fun) = (2.0 * t, further);
    }
    combine(&mut end.x, &from.x, step, |x, step| x + t * step);
    (end.fun, end.has_grad) = (fun, false);
    Ok(problem.region.project(&mut end.x))
}
