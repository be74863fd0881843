//! The check that wrong [sizes](super::sizes) have not made a point pass the test, in the terms of its Lagrangian.
//!
//! If a size is far too small, the variable never moves, and its slope seems negligible. If it is far too large, so are
//! the tolerances of the rows.

use super::site::Site;
use super::sizes::{MOST_MEASURED, MOST_RESCALINGS, MOST_TRIALS, MOST_TRIED, STRIDE};
use super::state::State;
use crate::{Halt, Problem};

/// A variable has hardly moved within this share of its size.
const UNMOVED: f64 = 1e-3;
/// A slope of the Lagrangian below this share of its terms has vanished, whatever the unit is.
const CANCELLED: f64 = 1e-2;
/// A trial is long enough for the slope to gain this multiple of what is worthwhile.
const AMPLE: f64 = 4.0;

impl State {
    /// Starts afresh with measured sizes if the present ones hide more than `worthwhile`. False if they do not.
    pub fn rescales(&mut self, problem: &mut Problem, worthwhile: f64) -> Result<bool, Halt> {
        // Newton's step is the same in any units.
        let is_exact = self.direction.is_newton && self.direction.shift == 0.0;
        if self.refutes_sizes(problem, !is_exact)? {
            return Ok(true);
        }
        if self.rescalings >= MOST_RESCALINGS
            || !(self.leans_on_tolerance(problem, worthwhile) || self.has_idle_variable(problem, worthwhile)?)
        {
            return Ok(false);
        }
        let mut sizes = self.units.least_sizes.clone();
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&j| !self.is_unmoved(problem, j));
        let scale = self.units.accuracy / problem.tol.clamp(f64::EPSILON, 1.0);
        let change = |there: &Site| ((there.fun - self.here.fun).abs() + self.work(there).abs()) / scale;
        for &j in order.iter().take(MOST_MEASURED) {
            sizes[j] = self.length_along(problem, j, change)?.unwrap_or(sizes[j]);
        }
        self.adopt(problem, sizes).map(|()| true)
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
            (self.rescalings > 0 || self.is_unmoved(problem, j))
                && self.has_room(problem, j, slopes[j])
                && slopes[j].abs() > CANCELLED * terms[j]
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
            let Some(there) = self.site_along(problem, j, -length.copysign(slope))? else { break };
            let (fall, promised) = (self.here.fun - there.fun - self.work(&there), length * slope.abs());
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

    /// The change of Σ λᵢcᵢ from the present point.
    fn work(&self, there: &Site) -> f64 {
        let changes = there.values.iter().zip(&self.here.values).map(|(there, here)| there - here);
        changes.zip(&self.direction.multipliers).map(|(change, y)| change * y).sum()
    }
}
