//! The check of the sizes that the start suggested, against f and the rows that bind, and their measurement.
//!
//! A start of 0 says nothing of a variable's unit. Each function has a height, which is its size shared among its
//! variables, and a variable's true size is the shortest move that changes one of them by its height. Sizes are checked
//! at a start whose slopes cast doubt on them, and before any verdict.

use super::differences::Differences;
use super::site::Site;
use super::state::State;
use crate::numeric::stencil::Stencil;
use crate::vector::dot;
use crate::{Halt, Problem};

/// How often the sizes are measured anew, and for how many variables each time.
pub const MOST_RESCALINGS: usize = 6;
pub const MOST_MEASURED: usize = 200;
/// No more variables than this are tried one by one, in a check.
pub const MOST_TRIED: usize = 6;
/// The most by which one trial's length differs from the last, and the most trials along one variable.
pub const STRIDE: f64 = 100.0;
pub const MOST_TRIALS: usize = 16;
/// A length is measured once the change over it is within this factor of the one that is sought.
const CLOSE: f64 = 10.0;
/// A measured length within this factor of a size bears it out.
const ALIKE: f64 = 30.0;
/// A size is checked by a move of this share of it. It is wrong if the change over the whole of it would be this factor
/// above or below a height.
const PROBE: f64 = 1e-5;
const MISFIT: f64 = 1e4;
/// Beyond this many variables that factor grows with the square of their number, as the stiffness of a mesh does. That
/// also outruns the least height that chance brings among so many.
const FEW_VARIABLES: f64 = 30.0;

/// The heights of f and of the rows; ∞ for a function that has shown none, or does not bind.
struct Heights {
    of_f: f64,
    of_rows: Vec<f64>,
}

impl Heights {
    /// The greatest of these changes, each in its own height.
    fn greatest(&self, of_f: f64, of_rows: impl Iterator<Item = f64>) -> f64 {
        of_rows.zip(&self.of_rows).map(|(change, height)| change.abs() / height).fold(of_f.abs() / self.of_f, f64::max)
    }
}

fn is_alike(length: f64, size: f64) -> bool {
    (ALIKE.recip()..ALIKE).contains(&(length / size))
}

impl State {
    /// Starts afresh with measured sizes if the present ones are wrong. False if they are not. Unless it
    /// `doubts_curvature`, no call is spent while the slopes are in range.
    pub fn refutes_sizes(&mut self, problem: &mut Problem, doubts_curvature: bool) -> Result<bool, Halt> {
        if self.rescalings >= MOST_RESCALINGS {
            return Ok(false);
        }
        let heights = self.heights(problem);
        let (guessed, soft) = (self.guessed(problem), self.soft(problem, &heights));
        if !(self.is_stiff(problem, &heights, &guessed, doubts_curvature)?
            || self.stays_soft(problem, &heights, &soft)?)
        {
            return Ok(false);
        }
        let mut sizes = self.units.least_sizes.clone();
        let others = guessed.iter().filter(|j| soft.binary_search(j).is_err());
        for &j in soft.iter().chain(others).take(MOST_MEASURED) {
            let change = |there: &Site| {
                let of_rows = there.values.iter().zip(&self.here.values).map(|(there, here)| there - here);
                heights.greatest(there.fun - self.here.fun, of_rows)
            };
            let length = self.length_along(problem, j, change)?;
            sizes[j] = length.filter(|length| !is_alike(*length, sizes[j])).unwrap_or(sizes[j]);
        }
        if sizes == self.units.least_sizes {
            return Ok(false);
        }
        self.adopt(problem, sizes).map(|()| true)
    }

    pub fn adopt(&mut self, problem: &mut Problem, sizes: Vec<f64>) -> Result<(), Halt> {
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

    fn misfit(&self) -> f64 {
        MISFIT * (self.here.x.len() as f64 / FEW_VARIABLES).powi(2).max(1.0)
    }

    fn heights(&self, problem: &Problem) -> Heights {
        let (Site { x, grad, .. }, units) = (&self.here, &self.units);
        let mut of_f = units.height_of_f(problem, &self.here) / x.len() as f64;
        let of_rows = units.heights_of_rows(problem, &self.here);
        // f may be small by chance. So its height is at least its change over a size that a row bears out or, if it starts
        // at 0, over any move that a row calls for. Failing those, it is the least that its first slopes suggest.
        for ((g, slope), size) in grad.iter().zip(self.here.steepest_in_rows(&of_rows)).zip(&units.sizes) {
            if slope > 0.0 && (units.starts_at_zero() || is_alike(slope.recip(), *size)) {
                of_f = of_f.max(g.abs() / slope);
            }
        }
        if of_f == 0.0 && x == problem.x0() {
            let changes = grad.iter().zip(&units.sizes).map(|(g, size)| g.abs() * size);
            of_f = changes.filter(|&change| change > 0.0).fold(f64::INFINITY, f64::min);
        }
        let of_f = if of_f.is_normal() { of_f } else { f64::INFINITY };
        Heights { of_f, of_rows }
    }

    /// The variables that have always been far below their sizes, with the steepest first.
    fn guessed(&self, problem: &Problem) -> Vec<usize> {
        let is_guessed = |&j: &usize| {
            let (lower, upper) = problem.domain().bounds(j);
            lower < upper && self.units.records[j].farthest < self.units.sizes[j] / ALIKE
        };
        let mut guessed: Vec<usize> = (0..self.here.x.len()).filter(is_guessed).collect();
        let change = |j: usize| self.here.grad[j].abs() * self.units.sizes[j];
        guessed.sort_by(|&a, &b| change(b).total_cmp(&change(a)));
        guessed
    }

    /// The variables that have a slope, which over their size has always been far below every height.
    fn soft(&self, problem: &Problem, heights: &Heights) -> Vec<usize> {
        // The height of f may be a mere offset, so unless a row agrees the slope must be small beside its variation too.
        let variation = self.units.variation(&self.here) / self.here.x.len() as f64;
        let is_soft = |&j: &usize| {
            let ((lower, upper), record, size) =
                (problem.domain().bounds(j), self.units.records[j], self.units.sizes[j]);
            let change = (record.steepest_in_f / heights.of_f).max(record.steepest_in_rows) * size;
            let is_confirmed = record.steepest_in_rows > 0.0 || self.misfit() * record.steepest_in_f * size < variation;
            change > 0.0 && self.misfit() * change < 1.0 && is_confirmed && ALIKE * size < upper - lower
        };
        (0..self.here.x.len()).filter(is_soft).collect()
    }

    /// Whether no curvature makes up for the small slope of one of these variables.
    fn stays_soft(&self, problem: &mut Problem, heights: &Heights, variables: &[usize]) -> Result<bool, Halt> {
        for &j in variables.iter().take(MOST_TRIED) {
            if self.bend(problem, heights, &[j])?.is_some_and(|bend| self.misfit() * bend < 1.0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a slope or, if it `doubts_curvature`, a curvature is far too great for the size of one of these variables.
    fn is_stiff(
        &self,
        problem: &mut Problem,
        heights: &Heights,
        variables: &[usize],
        doubts_curvature: bool,
    ) -> Result<bool, Halt> {
        let (Site { grad, values, .. }, sizes) = (&self.here, &self.units.sizes);
        if variables.iter().any(|&j| grad[j].abs() * sizes[j] > self.misfit() * heights.of_f) {
            return Ok(true);
        }
        // Where a trajectory dies away its rows are small, but call for no move, and f may bear out its sizes.
        let demanding = |(i, &height): (usize, &f64)| {
            if self.units.is_demanding(problem, i, values[i], height) { height } else { f64::INFINITY }
        };
        let heights = Heights { of_rows: heights.of_rows.iter().enumerate().map(demanding).collect(), ..*heights };
        let in_rows = self.here.steepest_in_rows(&heights.of_rows);
        let steep: Vec<usize> = variables.iter().copied().filter(|&j| in_rows[j] * sizes[j] > self.misfit()).collect();
        if !steep.is_empty() {
            let bend = self.bend(problem, &Heights { of_rows: Vec::new(), ..heights }, &steep)?;
            return Ok(!bend.is_some_and(|bend| (self.misfit().recip()..self.misfit()).contains(&bend)));
        }
        let slopes = self.here.lagrangian_gradient(&self.direction.multipliers);
        let free: Vec<usize> = variables.iter().copied().filter(|&j| self.has_room(problem, j, slopes[j])).collect();
        Ok(doubts_curvature
            && !free.is_empty()
            && self.bend(problem, &heights, &free)?.is_some_and(|bend| bend > self.misfit()))
    }

    /// The change of second order over the sizes of these variables, in heights for each, from one short move of them all.
    fn bend(&self, problem: &mut Problem, heights: &Heights, variables: &[usize]) -> Result<Option<f64>, Halt> {
        let (Site { x, fun, grad, .. }, mut step) = (&self.here, vec![0.0; self.here.x.len()]);
        for &j in variables {
            step[j] = Stencil::first_order(x[j], PROBE * self.units.sizes[j], problem.domain().bounds(j)).near;
        }
        let there = Site::at(problem, self.here.displaced(problem, &step))?;
        let above = |remainder: f64, noise: f64| (remainder.abs() - noise).max(0.0);
        let of_f = (there.fun - problem.penalty(&there.x)) - (fun - problem.penalty(x)) - dot(grad, &step);
        let remainders = there.values.iter().zip(self.here.linearised(&step)).map(|(found, linear)| found - linear);
        let of_rows = remainders.zip(&self.units.noise_of_rows).map(|(remainder, &noise)| above(remainder, noise));
        Ok(of_f.is_finite().then(|| {
            heights.greatest(above(of_f, self.units.noise_of_f), of_rows) / (PROBE * PROBE * variables.len() as f64)
        }))
    }

    /// Whether variable j may move down this slope.
    pub fn has_room(&self, problem: &Problem, j: usize, slope: f64) -> bool {
        let ((lower, upper), x) = (problem.domain().bounds(j), self.here.x[j]);
        if slope > 0.0 { x > lower } else { x < upper }
    }

    /// How far variable j must move for this measure of the change to be about 1.
    pub fn length_along(
        &self,
        problem: &mut Problem,
        j: usize,
        change: impl Fn(&Site) -> f64,
    ) -> Result<Option<f64>, Halt> {
        let (lower, upper) = problem.domain().bounds(j);
        let (above, below) = (upper - self.here.x[j], self.here.x[j] - lower);
        let mut length = self.units.sizes[j];
        for _ in 0..MOST_TRIALS {
            length = length.min(above.max(below));
            let there = self.site_along(problem, j, if above >= length { length } else { -length })?;
            let ratio = there.map_or(0.0, |there| change(&there).recip());
            if ratio > CLOSE.recip() && (ratio < CLOSE || length == above.max(below)) {
                return Ok(Some(length));
            }
            length *= ratio.sqrt().clamp(STRIDE.recip(), STRIDE);
        }
        Ok(None)
    }

    /// `None` outside the bounds, and where f is not finite.
    pub fn site_along(&self, problem: &mut Problem, j: usize, step: f64) -> Result<Option<Site>, Halt> {
        let ((lower, upper), mut x) = (problem.domain().bounds(j), self.here.x.clone());
        x[j] += step;
        if x[j] == self.here.x[j] || !(lower..=upper).contains(&x[j]) {
            return Ok(None);
        }
        Ok(Some(Site::at(problem, x)?).filter(|site| site.fun.is_finite()))
    }
}
