//! The check that the sizes which the start suggested have not made a point pass the test, and their repair.
//!
//! A start of 0 says nothing of a variable's unit. If the size is far too small, the variable never moves, and its slope
//! seems negligible. If it is far too large, so are the tolerances of the rows.

use super::differences::Differences;
use super::site::Site;
use super::state::State;
use crate::{Halt, Problem};

/// How often the sizes are measured anew, and for how many variables each time.
const MOST_RESCALINGS: usize = 5;
const MOST_MEASURED: usize = 200;
/// A variable has hardly moved within this share of its size, and no more than so many of those are tried.
const UNMOVED: f64 = 1e-3;
const MOST_TRIED: usize = 6;
/// A slope of the Lagrangian below this share of its terms has vanished, whatever the unit is.
const CANCELLED: f64 = 1e-2;
/// A trial is long enough for the slope to gain this multiple of what is worthwhile.
const AMPLE: f64 = 4.0;
/// The most by which one trial's length differs from the last, and the most trials along one variable.
const STRIDE: f64 = 100.0;
const MOST_TRIALS: usize = 16;
/// A length is measured once the change over it is within this factor of the scale of f.
const CLOSE: f64 = 10.0;

/// The changes of f and of Σ λᵢcᵢ over a move.
struct Change {
    of_f: f64,
    of_rows: f64,
}

impl State {
    /// Starts afresh with measured sizes if the present ones hide more than `worthwhile`. False if they do not.
    pub fn rescales(&mut self, problem: &mut Problem, worthwhile: f64) -> Result<bool, Halt> {
        if self.rescalings >= MOST_RESCALINGS
            || !(self.leans_on_tolerance(problem, worthwhile) || self.has_idle_variable(problem, worthwhile)?)
        {
            return Ok(false);
        }
        self.rescalings += 1;
        let mut sizes = self.units.least_sizes.clone();
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&j| !self.is_unmoved(problem, j));
        for &j in order.iter().take(MOST_MEASURED) {
            sizes[j] = self.length_along(problem, j)?.unwrap_or(sizes[j]);
        }
        self.units.adopt(problem, sizes, &self.here.x);
        self.differences = Differences::new(self.here.x.len(), true);
        let mut site = self.here.clone();
        if !self.differentiate(problem, &mut site)? {
            return Err(Halt::stalled("the variables' units are far from those of the start; rescale them"));
        }
        // The best point was judged feasible by the old tolerances.
        problem.best.standing = None;
        self.restart(problem, site).map(|()| true)
    }

    /// Whether f owes much to a violation that is not small beside the row's own values.
    fn leans_on_tolerance(&self, problem: &Problem, worthwhile: f64) -> bool {
        problem.constraints.rows.iter().zip(&self.here.values).enumerate().any(|(i, (row, &value))| {
            let violation = row.distance(value);
            self.direction.multipliers[i].abs() * violation > worthwhile
                && self.units.is_plain_violation(problem, i, value)
        })
    }

    fn is_unmoved(&self, problem: &Problem, j: usize) -> bool {
        (self.here.x[j] - problem.x0()[j]).abs() < UNMOVED * self.units.sizes[j]
    }

    /// Whether the Lagrangian still falls along a variable that has hardly moved.
    fn has_idle_variable(&self, problem: &mut Problem, worthwhile: f64) -> Result<bool, Halt> {
        let Site { x, grad, jacobian, .. } = &self.here;
        let mut terms: Vec<f64> = grad.iter().map(|slope| slope.abs()).collect();
        for (i, y) in self.direction.multipliers.iter().enumerate() {
            jacobian.row(i).for_each(|(j, entry)| terms[j] += (y * entry).abs());
        }
        let slopes = self.here.lagrangian_gradient(&self.direction.multipliers);
        let is_suspect = |&j: &usize| {
            let (lower, upper) = problem.domain().bounds(j);
            let has_room = if slopes[j] > 0.0 { x[j] > lower } else { x[j] < upper };
            (self.rescalings > 0 || self.is_unmoved(problem, j)) && has_room && slopes[j].abs() > CANCELLED * terms[j]
        };
        let suspects: Vec<usize> = (0..x.len()).filter(is_suspect).take(MOST_TRIED).collect();
        for j in suspects {
            if self.falls_along(problem, j, slopes[j], worthwhile + self.noise())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the Lagrangian gains `worthwhile` as its slope promises. The trials grow only while it does not rise.
    fn falls_along(&self, problem: &mut Problem, j: usize, slope: f64, worthwhile: f64) -> Result<bool, Halt> {
        let needed = AMPLE * worthwhile / slope.abs();
        let mut length = needed.min(self.units.sizes[j]);
        for _ in 0..MOST_TRIALS {
            let Some(change) = self.change_along(problem, j, -length.copysign(slope))? else { break };
            let (fall, promised) = (-change.of_f - change.of_rows, length * slope.abs());
            if fall < -self.noise() || fall > AMPLE * promised + self.noise() {
                break;
            }
            if length == needed {
                return Ok(fall > worthwhile);
            }
            length = needed.min(STRIDE * length);
        }
        Ok(false)
    }

    /// How far variable j must move to change f, or the rows at their multipliers, by the scale of f.
    fn length_along(&self, problem: &mut Problem, j: usize) -> Result<Option<f64>, Halt> {
        let scale = self.units.accuracy / problem.tol.clamp(f64::EPSILON, 1.0);
        let (lower, upper) = problem.domain().bounds(j);
        let (above, below) = (upper - self.here.x[j], self.here.x[j] - lower);
        let mut length = self.units.sizes[j];
        for _ in 0..MOST_TRIALS {
            length = length.min(above.max(below));
            let change = self.change_along(problem, j, if above >= length { length } else { -length })?;
            let ratio = change.map_or(0.0, |change| scale / (change.of_f.abs() + change.of_rows.abs()));
            if ratio > CLOSE.recip() && (ratio < CLOSE || length == above.max(below)) {
                return Ok(Some(length));
            }
            length *= ratio.sqrt().clamp(STRIDE.recip(), STRIDE);
        }
        Ok(None)
    }

    /// `None` outside the bounds, and where f is not finite.
    fn change_along(&self, problem: &mut Problem, j: usize, step: f64) -> Result<Option<Change>, Halt> {
        let ((lower, upper), mut x) = (problem.domain().bounds(j), self.here.x.clone());
        x[j] += step;
        if x[j] == self.here.x[j] || !(lower..=upper).contains(&x[j]) {
            return Ok(None);
        }
        let site = Site::at(problem, x)?;
        let changes = site.values.iter().zip(&self.here.values).map(|(there, here)| there - here);
        let of_rows = changes.zip(&self.direction.multipliers).map(|(change, y)| change * y).sum();
        Ok(site.fun.is_finite().then_some(Change { of_f: site.fun - self.here.fun, of_rows }))
    }
}
