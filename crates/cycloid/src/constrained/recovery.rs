//! What to do when the steps lead nowhere: go back, try elsewhere, or say why the run has failed.
//!
//! The constraints are called infeasible only at a point from which the violation rises in every direction that is
//! tried, after two more attempts from the start, and never if a feasible point has been seen.

use rand::RngExt;

use super::direction::FULL_PRICE;
use super::sides::Sides;
use super::site::{Site, penalty};
use super::state::State;
use super::units::Units;
use crate::numeric::stencil::Stencil;
use crate::vector::{add_scaled, all_finite, dot};
use crate::{Halt, Problem, Reason};

/// A violation below this many units is a lack of accuracy, not a sign that there is no feasible point.
pub const NEARLY_FEASIBLE: f64 = 1e-6;
/// How often the run goes back to a feasible point, or else to the start.
const MOST_RETURNS: i32 = 4;
const MOST_RESTARTS: i32 = 2;
/// How often it leaves a stationary point of the violation, and the share of the violation that this must gain.
pub const MOST_ESCAPES: usize = 10;
const WORTHWHILE: f64 = 1e-7;
/// The distances, in sizes of the variables, at which random points are tried, and their number at each.
pub const RADII: [f64; 4] = [0.01, 0.1, 1.0, 10.0];
pub const TRIES: usize = 6;
/// A derivative is wrong if it differs from differences, at each of these steps, by this share of its terms.
const CHECKS: [f64; 2] = [1e-5, 1e-7];
const DISAGREEMENT: f64 = 1e-2;
/// It is allowed these multiples of the second difference and of the rounding besides.
const SECOND_DIFFERENCES: f64 = 10.0;
const ROUNDINGS: f64 = 100.0;
/// Steps up to this length, in sizes of the variables, are short enough for the trapezoid rule.
const SHORT: f64 = 0.1;

impl State {
    /// Moves to a point from which the run can go on, or ends it.
    pub fn recover(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        if self.refutes_sizes(problem, true)? {
            return Ok(());
        }
        if let Some(fault) = wrong_derivative(problem, &self.here, &self.units.sizes)? {
            return Err(Halt::stalled(format!("no step makes progress; {fault}")));
        }
        let (row, violation) = self.units.worst(problem, &self.here.values);
        let is_outside = violation > NEARLY_FEASIBLE;
        let has_seen_feasible = problem.has_seen_feasible();
        let is_stationary = is_outside && self.direction.is_elastic && self.price == FULL_PRICE;
        let is_linear = problem.constraints.is_linear();
        if is_stationary && !has_seen_feasible && !is_linear && self.escapes < MOST_ESCAPES {
            self.escapes += 1;
            if let Some(mut site) = self.less_violated(problem)?
                && self.differentiate(problem, &mut site)?
            {
                return self.restart(problem, site);
            }
        }
        let most = if has_seen_feasible && is_outside { MOST_RETURNS } else { MOST_RESTARTS };
        while self.caution < most
            && !(is_linear && is_stationary)
            && problem.tol > 0.0
            && self.units.excess(problem, &self.here.values) > 1.0
        {
            self.caution += 1;
            let start = problem.x0().to_vec();
            let x = match self.caution {
                _ if has_seen_feasible => problem.best.x.clone(),
                1 => start,
                _ => self.scattered(problem, &start, 1.0),
            };
            let mut site = self.visit(problem, x)?;
            if site.fun.is_finite() && self.differentiate(problem, &mut site)? {
                return self.restart(problem, site);
            }
        }
        if is_stationary && !has_seen_feasible {
            return Err(infeasible(problem, &self.here, &self.direction.multipliers, row));
        }
        Err(Halt::stalled(match problem.tol {
            0.0 => "no step makes progress; tol is 0, so no test was made",
            _ => {
                "no step makes progress; f or a constraint may be noisy, degenerate or not smooth here, so raise tol or try another start"
            }
        }))
    }

    /// A random point within `radius` sizes of x, and within the bounds.
    fn scattered(&self, problem: &mut Problem, x: &[f64], radius: f64) -> Vec<f64> {
        let entry = |(j, (x, least)): (usize, (&f64, &f64))| {
            let (lower, upper) = problem.domain().bounds(j);
            let step = radius * x.abs().max(*least) * problem.rng.random_range(-1.0..1.0);
            if (lower..=upper).contains(&(x + step)) { x + step } else { (x - step).clamp(lower, upper) }
        };
        x.iter().zip(&self.units.least_sizes).enumerate().map(entry).collect()
    }

    /// A site with a lower violation, along negative curvature or, since there may be none of second order, at random.
    fn less_violated(&mut self, problem: &mut Problem) -> Result<Option<Site>, Halt> {
        let violation = penalty(problem, &self.weights, &self.here.values);
        if let Some(site) = self.way_down(problem, WORTHWHILE * violation)? {
            return Ok(Some(site));
        }
        for radius in RADII.into_iter().flat_map(|radius| [radius; TRIES]) {
            problem.poll()?;
            let mut x = self.scattered(problem, &self.here.x, radius);
            if problem.constraints.rows.iter().any(|row| row.is_linear) {
                add_scaled(&mut x, -1.0, &self.here.x);
                x = self.on_linear_rows(problem, &x)?;
            }
            let values = problem.constraints.values(&x)?;
            if penalty(problem, &self.weights, &values) < (1.0 - WORTHWHILE) * violation {
                let site = self.visit(problem, x)?;
                if site.fun.is_finite() {
                    return Ok(Some(site));
                }
            }
        }
        Ok(None)
    }

    /// The point nearest to x + `target` that meets the linear rows.
    fn on_linear_rows(&self, problem: &mut Problem, target: &[f64]) -> Result<Vec<f64>, Halt> {
        let (n, mut sides) = (target.len(), Sides::for_projection(problem, &self.here, &self.units));
        sides.list.retain(|side| side.subject < n || problem.constraints.rows[side.subject - n].is_linear);
        Ok(sides.nearest(problem, &self.here, &self.units.sizes, target)?.unwrap_or_else(|| self.here.x.clone()))
    }
}

/// The verdict on a site at which the violation is least. It becomes the point that the run returns.
pub fn infeasible(problem: &mut Problem, site: &Site, multipliers: &[f64], row: usize) -> Halt {
    problem.best.standing = None;
    problem.stand_at(&site.x, site.fun, &site.values, multipliers);
    let distance = problem.constraints.rows[row].violation(site.values[row]);
    let cause = format!("no point near x meets them all, and constraint {row} is off by {distance:.3e}");
    let remedy = "check them, or try another start if they are not convex";
    Halt::Ended(Reason::Infeasible, format!("the constraints are infeasible: {cause}; {remedy}"))
}

/// Whether f or c changed between two sites in a way that the derivatives at both ends do not explain.
pub fn contradicts_derivatives(problem: &Problem, from: &Site, to: &Site, units: &Units) -> bool {
    let step: Vec<f64> = to.x.iter().zip(&from.x).map(|(to, from)| to - from).collect();
    let is_off = |change: f64, first: f64, last: f64, noise: f64| {
        let allowed = SECOND_DIFFERENCES * DISAGREEMENT * change.abs() + 0.5 * (last - first).abs() + ROUNDINGS * noise;
        (change - f64::midpoint(first, last)).abs() > allowed
    };
    let slope = |site: &Site, i: usize| site.jacobian.row(i).map(|(j, a)| a * step[j]).sum::<f64>();
    let row_is_off =
        |i: usize| is_off(to.values[i] - from.values[i], slope(from, i), slope(to, i), units.tolerances[i]);
    let change = (to.fun - problem.penalty(&to.x)) - (from.fun - problem.penalty(&from.x));
    let noise = units.noise_of_f.max(DISAGREEMENT * units.accuracy);
    units.length(&step) <= SHORT
        && ((problem.has_exact_gradient() && is_off(change, dot(&from.grad, &step), dot(&to.grad, &step), noise))
            || (0..to.values.len()).any(row_is_off))
}

/// Names a given derivative that the values along a random line through the site contradict.
pub fn wrong_derivative(problem: &mut Problem, site: &Site, sizes: &[f64]) -> Result<Option<String>, Halt> {
    let (m, given) = (site.values.len(), problem.constraints.jacobian(&site.x)?);
    let mut is_wrong = vec![true; m + 1];
    given.missing.iter().for_each(|&i| is_wrong[i] = false);
    is_wrong[m] = problem.has_exact_gradient() && problem.domain().is_rectangular();
    for share in CHECKS {
        let inwards = |(j, size): (usize, &f64)| {
            let ((lower, upper), length) =
                (problem.domain().bounds(j), share * size * problem.rng.random_range(0.25..1.0));
            [length, -length]
                .into_iter()
                .find(|step| (lower..=upper).contains(&(site.x[j] + 2.0 * step)))
                .unwrap_or(0.0)
        };
        let step: Vec<f64> = sizes.iter().enumerate().map(inwards).collect();
        let mut x = site.x.clone();
        let mut next = |problem: &mut Problem| -> Result<Vec<f64>, Halt> {
            add_scaled(&mut x, 1.0, &step);
            let Site { mut values, fun, .. } = Site::at(problem, x.clone())?;
            values.push(fun - problem.penalty(&x));
            Ok(values)
        };
        let (near, far) = (next(problem)?, next(problem)?);
        for i in 0..=m {
            let (value, terms): (f64, Vec<f64>) = match site.values.get(i) {
                Some(&value) => (value, given.matrix.row(i).map(|(j, a)| a * step[j]).collect()),
                None => (
                    site.fun - problem.penalty(&site.x),
                    site.grad.iter().zip(&step).map(|(g, step)| g * step).collect(),
                ),
            };
            let (stencil, near, far) = (Stencil { near: 1.0, far: 2.0 }, near[i] - value, far[i] - value);
            let (change, second_difference) = (stencil.slope(near, far), stencil.second_difference(near, far));
            let allowed = DISAGREEMENT * dot(&terms, &terms).sqrt().max(change.abs())
                + SECOND_DIFFERENCES * second_difference.abs()
                + ROUNDINGS * f64::EPSILON * value.abs();
            is_wrong[i] &= all_finite(&[change]) && (change - terms.iter().sum::<f64>()).abs() > allowed;
        }
    }
    Ok(is_wrong.iter().position(|&is_wrong| is_wrong).map(|i| match i == m {
        true => "the gradient disagrees with the values of the objective, so it is probably wrong".into(),
        false => format!("the Jacobian of constraint {i} disagrees with its values, so it is probably wrong"),
    }))
}
