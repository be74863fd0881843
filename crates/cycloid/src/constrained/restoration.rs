//! The search for a feasible point, by which the method of multipliers tells a least violation from a saddle of it.
//!
//! It minimises the squared violation over the domain with the default method, which leaves saddles of second order,
//! and tries random points for those of higher order. It never calls f.

use rand::RngExt;

use super::differences::Differences;
use super::recovery::{MOST_ESCAPES, NEARLY_FEASIBLE, RADII, TRIES};
use super::site::Site;
use super::subproblem::{DefaultSolver, Ended, outcome};
use super::units::Units;
use crate::{Halt, Objective, Problem, UserError};

/// The share of the squared violation that a random point must gain.
const WORTHWHILE: f64 = 1e-6;

/// Half the sum of the squared violations, each in its row's unit.
struct Violation<'r, 'p> {
    problem: &'r mut Problem<'p>,
    units: &'r Units,
    differences: Differences,
}

impl Violation<'_, '_> {
    fn value(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, Halt> {
        let Self { problem, units, differences } = self;
        problem.poll()?;
        let values = problem.constraints.values(x)?;
        if !problem.constraints.admits(&values) {
            return Ok(f64::INFINITY);
        }
        let (mut total, mut slopes) = (0.0, Vec::new());
        for ((row, value), unit) in problem.constraints.rows.iter().zip(&values).zip(&units.of_rows) {
            let residual = (value - value.clamp(row.lower, row.upper)) / unit;
            total += 0.5 * residual * residual;
            slopes.push(residual / unit);
        }
        let mut site = Site { x: x.to_vec(), values, grad: vec![0.0; x.len()], ..Site::default() };
        match grad {
            Some(grad) if differences.complete(problem, &mut site, &units.sizes, false)? => {
                grad.copy_from_slice(&site.lagrangian_gradient(&slopes))
            }
            Some(grad) => grad.fill(f64::NAN),
            None => {}
        }
        Ok(total)
    }

    /// A random point of the domain at which the value is clearly below `level`.
    fn lower_point(&mut self, x: &[f64], level: f64) -> Result<Option<Vec<f64>>, Halt> {
        for radius in RADII.into_iter().flat_map(|radius| [radius; TRIES]) {
            let entry = |(j, (x, least)): (usize, (&f64, &f64))| {
                let step = radius * x.abs().max(*least) * self.problem.rng.random_range(-1.0..1.0);
                let (lower, upper) = self.problem.domain().bounds(j);
                if (lower..=upper).contains(&(x + step)) { x + step } else { x - step }
            };
            let mut trial: Vec<f64> = x.iter().zip(&self.units.least_sizes).enumerate().map(entry).collect();
            if self.problem.region.project(&mut trial) && self.value(&trial, None)? < (1.0 - WORTHWHILE) * level {
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }
}

impl Objective for Violation<'_, '_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.value(x, grad).map_err(|halt| Ended(halt).into())
    }
}

/// A feasible point, or else one at which the violation is locally least.
pub fn restore(problem: &mut Problem, units: &Units, solve: DefaultSolver, mut x: Vec<f64>) -> Result<Vec<f64>, Halt> {
    let domain = problem.domain().clone();
    let mut violation = Violation { problem, units, differences: Differences::new(x.len(), true) };
    for _ in 0..MOST_ESCAPES {
        let least = outcome(solve(&mut violation, x, &domain, &[]))?;
        x = least.x;
        if least.fun <= 0.5 * NEARLY_FEASIBLE * NEARLY_FEASIBLE {
            break;
        }
        let Some(lower) = violation.lower_point(&x, least.fun)? else { break };
        x = lower;
    }
    Ok(x)
}
