//! The check that the sizes which the start suggested suit f, and their repair.
//!
//! A start of 0 says nothing of a variable's unit. If the size is far too small, the variable never moves, and its slope
//! seems negligible. If it is far too large, the variable holds back all others, and the rows' tolerances are too wide.
//! Sizes are checked at a start whose slopes cast doubt on them, and before any verdict.

use super::differences::Differences;
use super::site::Site;
use super::state::State;
use crate::numeric::stencil::Stencil;
use crate::vector::dot;
use crate::{Halt, Problem};

/// How often the sizes are measured anew, and for how many variables each time.
const MOST_RESCALINGS: usize = 5;
const MOST_MEASURED: usize = 200;
/// A variable has hardly moved within this share of its size, and no more than so many of those are tried.
const UNMOVED: f64 = 1e-3;
const MOST_TRIED: usize = 6;
/// It has never mattered if its slope, over its size, has stayed below this share of another's.
const FAINT: f64 = 1e-3;
/// A slope of the Lagrangian below this share of its terms has vanished, whatever the unit is.
const CANCELLED: f64 = 1e-2;
/// A trial is long enough for the slope to gain this multiple of what is worthwhile.
const AMPLE: f64 = 4.0;
/// The most by which one trial's length differs from the last, and the most trials along one variable.
const STRIDE: f64 = 100.0;
const MOST_TRIALS: usize = 16;
/// A length is measured once the change over it is within this factor of the scale of f.
const CLOSE: f64 = 10.0;
/// A measured length within this factor of a size bears it out.
const ALIKE: f64 = 30.0;
/// Slopes, over a move of the sizes, that differ by this factor suggest different units.
const SUSPECT_SPREAD: f64 = 1e5;
/// A size is checked by a move of this share of it, and is wrong if f would change over it by this factor more or less
/// than its scale.
const PROBE: f64 = 1e-5;
const MISFIT: f64 = 1e4;

/// The changes of f and of Σ λᵢcᵢ over a move.
struct Change {
    of_f: f64,
    of_rows: f64,
}

fn is_alike(length: f64, size: f64) -> bool {
    (ALIKE.recip()..ALIKE).contains(&(length / size))
}

impl State {
    /// Starts afresh with measured sizes if the present ones hide more than `worthwhile`. False if they do not.
    pub fn rescales(&mut self, problem: &mut Problem, worthwhile: f64) -> Result<bool, Halt> {
        if self.rescalings >= MOST_RESCALINGS {
            return Ok(false);
        }
        if self.has_stiff_variable(problem)? && self.measures_guesses(problem)? {
            return Ok(true);
        }
        if !(self.leans_on_tolerance(problem, worthwhile) || self.has_idle_variable(problem, worthwhile)?) {
            return Ok(false);
        }
        let (mut sizes, scale) = (self.units.least_sizes.clone(), self.scale_of_f(problem));
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&j| !self.is_unmoved(problem, j));
        for &j in order.iter().take(MOST_MEASURED) {
            sizes[j] = self.length_along(problem, j, scale)?.unwrap_or(sizes[j]);
        }
        self.adopt(problem, sizes).map(|()| true)
    }

    /// Whether the slopes of f or of a row, over a move of the sizes, are far apart or far above the size of f.
    pub fn suspects_sizes(&self) -> bool {
        let is_spread = |slopes: &mut dyn Iterator<Item = (usize, f64)>, height: f64| {
            let changes = slopes.map(|(j, slope)| slope.abs() * self.units.sizes[j]).chain([height]);
            let (least, most) = changes
                .filter(|&change| change > 0.0)
                .fold((f64::INFINITY, 0.0_f64), |(least, most), change| (least.min(change), most.max(change)));
            most > SUSPECT_SPREAD * least
        };
        let Site { fun, values, grad, jacobian, .. } = &self.here;
        is_spread(&mut grad.iter().copied().enumerate(), fun.abs().min(self.units.gain(grad)))
            || (0..values.len()).any(|i| is_spread(&mut jacobian.row(i), 0.0))
    }

    /// Starts afresh with measured sizes if f refutes one that is a mere guess. False if it does not.
    pub fn refutes_sizes(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        Ok(self.rescalings < MOST_RESCALINGS
            && (self.height(problem).is_none()
                || self.has_stiff_variable(problem)?
                || self.has_soft_variable(problem)?)
            && self.measures_guesses(problem)?)
    }

    /// The variables that have always been far below their sizes, with the steepest first.
    fn guessed(&self, problem: &Problem) -> Vec<usize> {
        let is_guessed = |&j: &usize| {
            let (lower, upper) = problem.domain().bounds(j);
            lower < upper && self.units.farthest[j] < self.units.sizes[j] / ALIKE
        };
        let mut guessed: Vec<usize> = (0..self.here.x.len()).filter(is_guessed).collect();
        guessed.sort_by(|&a, &b| self.linear_change(b).total_cmp(&self.linear_change(a)));
        guessed
    }

    /// Starts afresh with measured sizes in place of the guessed ones. False if they are alike.
    fn measures_guesses(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let (mut sizes, height) = (self.units.least_sizes.clone(), self.height(problem));
        let (mut unanswered, is_tied) = (Vec::new(), self.tied(problem));
        for j in self.guessed(problem).into_iter().take(MOST_MEASURED) {
            match height.map(|height| self.length_along(problem, j, height)).transpose()?.flatten() {
                Some(length) if is_alike(length, sizes[j]) || (is_tied[j] && length > sizes[j]) => {}
                Some(length) => sizes[j] = length,
                None => unanswered.push(j),
            }
        }
        self.size_by_rows(problem, &unanswered, &mut sizes);
        if sizes == self.units.least_sizes {
            return Ok(false);
        }
        self.adopt(problem, sizes).map(|()| true)
    }

    /// For each variable, whether it matters at its size to an equation or a violated row. It is then not too small.
    fn tied(&self, problem: &Problem) -> Vec<bool> {
        let (Site { x, values, jacobian, .. }, sizes) = (&self.here, &self.units.sizes);
        let mut is_tied = vec![false; x.len()];
        for (i, (row, &value)) in problem.constraints.rows.iter().zip(values).enumerate() {
            if row.lower == row.upper || row.distance(value) > 0.0 {
                let terms = || jacobian.row(i).map(|(j, entry)| (j, entry.abs() * sizes[j]));
                let greatest = terms().map(|(_, term)| term).fold(row.distance(value), f64::max);
                terms().for_each(|(j, term)| is_tied[j] |= term > FAINT * greatest);
            }
        }
        is_tied
    }

    fn scale_of_f(&self, problem: &Problem) -> f64 {
        self.units.accuracy / problem.tol.clamp(f64::EPSILON, 1.0)
    }

    /// How much f changes to first order over the size of variable j.
    fn linear_change(&self, j: usize) -> f64 {
        self.here.grad[j].abs() * self.units.sizes[j]
    }

    /// The size of f, if it has shown one. At a start where it is 0, that is the least change that its slopes suggest.
    fn height(&self, problem: &Problem) -> Option<f64> {
        let changes = (0..self.here.x.len()).map(|j| self.linear_change(j)).filter(|&change| change > 0.0);
        let of_slopes = if self.here.x == problem.x0() { changes.fold(f64::INFINITY, f64::min) } else { 0.0 };
        [self.units.height(problem, &self.here), of_slopes].into_iter().find(|height| height.is_normal())
    }

    /// How much f would change over the sizes of these variables, to judge by one short move of them all.
    fn probed_change(&self, problem: &mut Problem, variables: &[usize]) -> Result<Option<f64>, Halt> {
        let (Site { x, fun, grad, .. }, mut step) = (&self.here, vec![0.0; self.here.x.len()]);
        for &j in variables {
            step[j] = Stencil::first_order(x[j], PROBE * self.units.sizes[j], problem.domain().bounds(j)).near;
        }
        let there = Site::at(problem, self.here.displaced(problem, &step))?;
        let change = (there.fun - problem.penalty(&there.x)) - (fun - problem.penalty(x));
        let bend = ((change - dot(grad, &step)).abs() - self.units.noise_of_f).max(0.0);
        let linear: f64 = variables.iter().map(|&j| self.linear_change(j)).sum();
        Ok(change.is_finite().then_some(linear + bend / (PROBE * PROBE)))
    }

    /// Whether f changes far too much over a guessed size.
    fn has_stiff_variable(&self, problem: &mut Problem) -> Result<bool, Halt> {
        let Some(most) = self.height(problem).map(|height| MISFIT * height) else { return Ok(false) };
        let (mut variables, slopes) =
            (self.guessed(problem), self.here.lagrangian_gradient(&self.direction.multipliers));
        if variables.first().is_some_and(|&j| self.linear_change(j) > most) {
            return Ok(true);
        }
        variables.retain(|&j| self.has_room(problem, j, slopes[j]));
        Ok(!variables.is_empty() && self.probed_change(problem, &variables)?.is_some_and(|change| change > most))
    }

    /// Whether f changes far too little over the guessed size that has the gentlest slope.
    fn has_soft_variable(&self, problem: &mut Problem) -> Result<bool, Halt> {
        let Some(height) = self.height(problem) else { return Ok(false) };
        let least = height.min(self.scale_of_f(problem)) / MISFIT;
        let is_tied = self.tied(problem);
        match self.guessed(problem).into_iter().rfind(|&j| self.linear_change(j) > 0.0 && !is_tied[j]) {
            Some(j) if self.linear_change(j) < least => {
                Ok(self.probed_change(problem, &[j])?.is_some_and(|change| change < least))
            }
            _ => Ok(false),
        }
    }

    /// Whether variable j may move down this slope.
    fn has_room(&self, problem: &Problem, j: usize, slope: f64) -> bool {
        let ((lower, upper), x) = (problem.domain().bounds(j), self.here.x[j]);
        if slope > 0.0 { x > lower } else { x < upper }
    }

    /// Gives each variable on which f does not depend the size at which it weighs as much as the rest of some row.
    fn size_by_rows(&self, problem: &Problem, variables: &[usize], sizes: &mut [f64]) {
        let Site { x, values, jacobian, .. } = &self.here;
        let mut lengths = vec![f64::INFINITY; x.len()];
        for (i, (row, &value)) in problem.constraints.rows.iter().zip(values).enumerate() {
            let others = jacobian.row(i).filter(|(j, _)| !variables.contains(j));
            let terms = others.map(|(j, entry)| entry.abs() * sizes[j].max(x[j].abs()));
            let rest = terms.fold(value.abs().max(row.distance(value)), f64::max);
            for (j, entry) in jacobian.row(i).filter(|_| rest > 0.0) {
                lengths[j] = lengths[j].min(rest / entry.abs());
            }
        }
        for &j in variables {
            if lengths[j].is_normal() && !is_alike(lengths[j], sizes[j]) {
                sizes[j] = lengths[j];
            }
        }
    }

    fn adopt(&mut self, problem: &mut Problem, sizes: Vec<f64>) -> Result<(), Halt> {
        self.rescalings += 1;
        self.units.adopt(problem, sizes, &self.here.x);
        self.differences = Differences::new(self.here.x.len(), true);
        let mut site = self.here.clone();
        if !self.differentiate(problem, &mut site)? {
            return Err(Halt::stalled("the variables' units are far from those of the start; rescale them"));
        }
        // The best point was judged feasible by the old tolerances.
        problem.best.standing = None;
        self.restart(problem, site)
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

    /// Whether the Lagrangian still falls along a variable that has hardly moved, or has never mattered to f.
    fn has_idle_variable(&self, problem: &mut Problem, worthwhile: f64) -> Result<bool, Halt> {
        let Site { x, grad, jacobian, .. } = &self.here;
        let mut terms: Vec<f64> = grad.iter().map(|slope| slope.abs()).collect();
        for (i, y) in self.direction.multipliers.iter().enumerate() {
            jacobian.row(i).for_each(|(j, entry)| terms[j] += (y * entry).abs());
        }
        let slopes = self.here.lagrangian_gradient(&self.direction.multipliers);
        let influence = |j: usize| self.units.steepest[j] * self.units.sizes[j];
        let faint = FAINT * (0..x.len()).map(influence).fold(0.0, f64::max);
        let is_suspect = |&j: &usize| {
            let is_idle = self.rescalings > 0
                || self.is_unmoved(problem, j)
                || (f64::MIN_POSITIVE..faint).contains(&influence(j));
            is_idle && self.has_room(problem, j, slopes[j]) && slopes[j].abs() > CANCELLED * terms[j]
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

    /// How far variable j must move to change f, or the rows at their multipliers, by `scale`.
    fn length_along(&self, problem: &mut Problem, j: usize, scale: f64) -> Result<Option<f64>, Halt> {
        // The multipliers of violated rows are only their prices.
        let share_of_rows = f64::from(!self.direction.is_elastic);
        let (lower, upper) = problem.domain().bounds(j);
        let (above, below) = (upper - self.here.x[j], self.here.x[j] - lower);
        let mut length = self.units.sizes[j];
        for _ in 0..MOST_TRIALS {
            length = length.min(above.max(below));
            let change = self.change_along(problem, j, if above >= length { length } else { -length })?;
            let ratio = change.map_or(0.0, |change| scale / (change.of_f.abs() + share_of_rows * change.of_rows.abs()));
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
