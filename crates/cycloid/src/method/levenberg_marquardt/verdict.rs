//! What makes a point a minimum of a sum of squares.
//!
//! The Newton step must promise no more than tol·f, and move no variable by more than 10·tol of its value or of its
//! standard error. That is proof enough where J has full rank. Where it has not, the point may be a saddle or lie on a
//! plateau, so f is searched along the directions that J does not see.

use rand::RngExt;

use super::{FAST, MEASURABLE, State, linearisation, squares, try_point};
use crate::least_squares::{Linearisation, TRUSTED_CONDITION};
use crate::vector::{dot, max_abs, norm, scale};
use crate::{Halt, Iterate, Outlook, Problem, Reason};

/// The relative accuracy of each variable, in units of tol.
const STEP_TOLERANCE: f64 = 10.0;
/// A method that can go no further has converged if the share of f left to gain is this small: with 10,000 residuals,
/// a tenth of a standard error. It is measured under this damping, since J is not to be trusted where it is singular.
const STALLED_TOLERANCE: f64 = 1e-6;
const STALLED_DAMPING: f64 = 1e-4;
/// A direction is not seen if it changes the residuals by less than this share of what others do.
const UNSEEN: f64 = 1e-6;
/// The most variables with no effect along which f is searched.
pub(super) const MOST_PROBES: usize = 16;
/// A search starts with this share of a variable's size, and goes a number of strides.
const FIRST_PROBE: f64 = 0.01;
const STRIDE: f64 = 4.0;
const STRIDES: usize = 8;
/// The edge of a plateau is sought by bisection, until f rises by no more than this share.
const GENTLE_RISE: f64 = 1e-4;
const MOST_BISECTIONS: usize = 30;
/// Where x and r tend to zero together, no relative test can pass. They have vanished once the steps are this share of
/// the variables' sizes, and f that share of its first value, for a few iterations in a row.
const VANISHED_STEP: f64 = 1e-14;
const VANISHED_VALUE: f64 = 1e-28;
const VANISHED_ITERATIONS: usize = 3;

/// A run is adrift if, in this many iterations, f never fell fast while a variable grew by this factor.
const DRIFT_ITERATIONS: usize = 20;
const DRIFT_GROWTH: f64 = 2.0;
/// Such a run is ended once f has lost less than this share in this many iterations.
const CRAWL_SHARE: f64 = 1e-4;
const CRAWL_ITERATIONS: usize = 100;
/// Slow iterations after which a damped alias is suspected of holding the run back.
const ALIAS_ITERATIONS: usize = 5;

pub(super) struct History {
    first_value: f64,
    vanished: usize,
    /// Whether the point is where the method stalled, rather than one that passed the test.
    has_stalled: bool,
    /// The last point to which f fell fast, the latest value of f, and the iterations since that point.
    anchor: Vec<f64>,
    last_value: f64,
    creeping: usize,
    /// f at the last look for a crawl.
    checked_value: f64,
}

impl History {
    pub fn new(first_value: f64) -> Self {
        Self {
            first_value,
            vanished: 0,
            has_stalled: false,
            anchor: Vec::new(),
            last_value: f64::INFINITY,
            creeping: 0,
            checked_value: first_value,
        }
    }

    /// Whether x has grown for many iterations while f hardly fell, as it does in a valley that leads to infinity.
    fn is_adrift(&self, x: &[f64]) -> bool {
        self.creeping >= DRIFT_ITERATIONS
            && x.iter().zip(&self.anchor).any(|(x, was)| x.abs() > DRIFT_GROWTH * was.abs())
    }
}

/// What f does on one side of the point.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Falls,
    Flat,
    Rises,
    /// A bound is reached first.
    Bounded,
}

impl State {
    pub(super) fn is_settled(&mut self, linear: &Linearisation, tol: f64) -> bool {
        let (value, newton) = (linear.point.value, &self.model.newton);
        let is_still = is_negligible(linear, newton, tol);
        let has_vanished =
            value <= VANISHED_VALUE * self.history.first_value && (is_still || self.is_within(VANISHED_STEP));
        self.history.vanished = if has_vanished { self.history.vanished + 1 } else { 0 };
        self.history.has_stalled = false;
        self.history.creeping += 1;
        if value < (1.0 - FAST) * std::mem::replace(&mut self.history.last_value, value) {
            self.history.anchor.clone_from(&linear.point.x);
            self.history.creeping = 0;
        }
        let gains_nothing = self.model.decrement <= (tol * value.abs()).max(linear.value_noise());
        self.history.vanished >= VANISHED_ITERATIONS || (gains_nothing && is_still)
    }

    /// Ends a run that would follow a valley for ever.
    pub(super) fn watch_drift(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        if !now.k.is_multiple_of(CRAWL_ITERATIONS) {
            return Ok(());
        }
        let gain = std::mem::replace(&mut self.history.checked_value, now.fun) - now.fun;
        if gain < CRAWL_SHARE * now.fun && self.history.is_adrift(&now.x) {
            let drift: Vec<f64> = now.x.iter().zip(&self.history.anchor).map(|(x, was)| x - was).collect();
            return Err(self.no_minimiser(problem, &drift));
        }
        Ok(())
    }

    /// Columns that one-sided differences cannot tell apart, as a line's are on Julian dates, may differ in central ones.
    pub(super) fn watch_aliases(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        if self.history.creeping >= ALIAS_ITERATIONS && self.model.has_aliases() && squares(problem).is_rough() {
            self.sharpen(problem, now)?;
        }
        Ok(())
    }

    fn sharpen(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        problem.counts.njev += 1;
        squares(problem).sharpen()?;
        self.idle = 0;
        self.model.secant.clear();
        self.arrive(problem, now)
    }

    /// Whether the Newton step is within this share of each variable's size.
    fn is_within(&self, share: f64) -> bool {
        self.model.newton.iter().zip(&self.sizes).all(|(step, size)| step.abs() <= share * size)
    }

    /// The end of a method that can go no further. The driver makes it a success if the outlook says so.
    pub(super) fn judge_stall(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<Halt, Halt> {
        let (linear, mut step) = (linearisation(problem), now.x.clone());
        self.model.factor(&linear, STALLED_DAMPING.powi(2), &[], &mut || problem.poll())?;
        self.model.descend(&linear, &linear.grad, &mut step, &mut || problem.poll())?;
        let (left, tol) = (-0.5 * dot(&linear.grad, &step), problem.tol.max(STALLED_TOLERANCE));
        let has_vanished = now.fun <= f64::EPSILON * self.history.first_value && self.is_within(f64::EPSILON.sqrt());
        self.history.has_stalled = true;
        if has_vanished || left <= (tol * now.fun.abs()).max(MEASURABLE * linear.value_noise()) {
            now.outlook = Outlook::Settled;
        }
        Ok(Halt::stalled(format!("the Jacobian promises a decrease of {left:.1e}, but no step finds it")))
    }

    pub(super) fn confirm(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        if now.outlook != Outlook::Settled {
            // Only a test that the user chose can do without the method's own.
            return Ok(!self.history.has_stalled);
        }
        let linear = linearisation(problem);
        let (weakest, direction) = self.weakest_direction(problem, &linear)?;
        if squares(problem).is_rough() && !self.history.has_stalled && self.is_blurred(problem, &linear, weakest)? {
            drop(linear);
            self.sharpen(problem, now)?;
            return Ok(now.outlook == Outlook::Settled && self.confirm(problem, now)?);
        }
        if linear.point.value <= MEASURABLE * linear.value_noise() || self.history.vanished > 0 {
            return Ok(true);
        }
        let n = now.x.len();
        if (0..n).any(|j| linear.precision[j] >= 1.0 && !self.model.is_held(j))
            && squares(problem).refit_differences()?
        {
            // A difference of zero proves nothing, until far wider ones have been tried.
            self.restart(problem, now)?;
            return Ok(now.outlook == Outlook::Settled && self.confirm(problem, now)?);
        }
        let is_unseen =
            |&j: &usize| linear.norms[j] * self.size(j) < UNSEEN * linear.length() && !self.model.is_held(j);
        let unit_vector = |j: usize| (0..n).map(|k| f64::from(j == k)).collect::<Vec<_>>();
        let mut directions: Vec<Vec<f64>> = (0..n).filter(is_unseen).take(MOST_PROBES).map(unit_vector).collect();
        let valley = (weakest < UNSEEN && self.history.is_adrift(&now.x)).then(|| direction.clone());
        if weakest < UNSEEN || (self.history.has_stalled && weakest.is_finite()) {
            directions.push(direction);
        }
        let (mut plateau, mut is_blind) = (None, max_abs(&linear.norms) == 0.0 && !directions.is_empty());
        for direction in directions {
            let sides = self.probe(problem, &linear, &direction)?;
            if sides.contains(&Side::Falls) {
                drop(linear);
                if !self.linearise_candidate(problem, now)? {
                    return Ok(true);
                }
                self.restart(problem, now)?;
                return Ok(false);
            }
            is_blind &= !sides.contains(&Side::Rises);
            if sides.contains(&Side::Flat) && sides.contains(&Side::Rises) {
                plateau.get_or_insert(direction);
            }
        }
        if is_blind {
            return Err(Halt::stalled("the residuals are the same at every point tried; start nearer to the data"));
        }
        plateau.or(valley).map_or(Ok(true), |direction| Err(self.no_minimiser(problem, &direction)))
    }

    fn size(&self, j: usize) -> f64 {
        if self.sizes[j] > 0.0 { self.sizes[j] } else { 1.0 }
    }

    /// The least singular value of J with unit columns and its direction, by inverse iteration. It is infinite where
    /// the metric is too large for that, or all variables are held.
    fn weakest_direction(&mut self, problem: &mut Problem, linear: &Linearisation) -> Result<(f64, Vec<f64>), Halt> {
        if !self.model.metric.is_direct() {
            return Ok((f64::INFINITY, Vec::new()));
        }
        let held: Vec<bool> = (0..linear.norms.len()).map(|j| self.model.is_held(j)).collect();
        self.model.metric.factor(&linear.norms, |j| if held[j] { f64::INFINITY } else { 0.0 }, &[]);
        let mut direction: Vec<f64> = held.iter().map(|_| problem.rng.random_range(-1.0..1.0)).collect();
        let mut growth = 0.0;
        for _ in 0..2 {
            self.model.metric.solve_in_units(&mut direction);
            growth = norm(&direction);
            scale(&mut direction, 1.0 / growth.max(f64::MIN_POSITIVE));
        }
        direction.iter_mut().zip(&linear.norms).filter(|(d, _)| **d != 0.0).for_each(|(d, norm)| *d /= norm);
        self.model.factor(linear, 0.0, &[], &mut || problem.poll())?;
        Ok((growth.sqrt().recip(), direction))
    }

    /// Whether the errors of one-sided differences would show in x or in its standard errors.
    fn is_blurred(&mut self, problem: &mut Problem, linear: &Linearisation, weakest: f64) -> Result<bool, Halt> {
        let seen = linear.precision.iter().zip(&linear.norms).filter(|(_, norm)| **norm > 0.0);
        if seen.map(|(error, _)| *error).fold(0.0, f64::max) > TRUSTED_CONDITION * weakest {
            return Ok(true);
        }
        let typical = linear.length() / (linear.residuals().len() as f64).sqrt();
        let error = |(error, norm): (&f64, &f64)| error * norm * if problem.rng.random() { typical } else { -typical };
        let slope: Vec<f64> = linear.precision.iter().zip(&linear.norms).map(error).collect();
        let mut shift = slope.clone();
        self.model.descend(linear, &slope, &mut shift, &mut || problem.poll())?;
        Ok(!is_negligible(linear, &shift, problem.tol))
    }

    /// Searches both sides of a direction. If f falls on one, the candidate is the point that was found.
    fn probe(&mut self, problem: &mut Problem, linear: &Linearisation, direction: &[f64]) -> Result<[Side; 2], Halt> {
        let reach = direction.iter().enumerate().map(|(j, d)| d.abs() / self.size(j)).fold(0.0, f64::max);
        let ahead = self.search(problem, linear, direction, FIRST_PROBE / reach)?;
        if ahead == Side::Falls {
            return Ok([ahead; 2]);
        }
        Ok([ahead, self.search(problem, linear, direction, -FIRST_PROBE / reach)?])
    }

    fn search(
        &mut self,
        problem: &mut Problem,
        linear: &Linearisation,
        along: &[f64],
        first: f64,
    ) -> Result<Side, Halt> {
        let (start, value) = (&linear.point.x, linear.point.value);
        let margin = (problem.tol.min(STALLED_TOLERANCE) * value.abs()).max(MEASURABLE * linear.value_noise());
        let (mut flat, mut wall, mut side) = (0.0, None, Side::Flat);
        let mut point = start.clone();
        for attempt in 0..STRIDES + MOST_BISECTIONS {
            let t = match wall {
                Some(wall) => f64::midpoint(flat, wall),
                None if attempt < STRIDES => first * STRIDE.powi(attempt as i32),
                None => break,
            };
            let mut is_cut = false;
            for (j, x) in point.iter_mut().enumerate() {
                let ((lower, upper), free) = (self.model.domain.bounds(j), start[j] + t * along[j]);
                (*x, is_cut) = (free.clamp(lower, upper), is_cut || free < lower || free > upper);
            }
            self.candidate.value = f64::INFINITY;
            try_point(problem, &point, &mut self.candidate)?;
            let rise = self.candidate.value - value;
            if rise < -margin {
                return Ok(Side::Falls);
            }
            if rise <= margin && is_cut && wall.is_none() {
                return Ok(Side::Bounded);
            }
            if rise <= margin {
                flat = t;
                continue;
            }
            // Overflow far away says nothing of f.
            side = if !rise.is_finite() {
                side
            } else if is_cut {
                Side::Bounded
            } else {
                Side::Rises
            };
            if attempt == 0 || rise <= GENTLE_RISE * value.abs() {
                return Ok(if attempt == 0 && side == Side::Flat { Side::Bounded } else { side });
            }
            wall = Some(t);
        }
        Ok(side)
    }

    fn no_minimiser(&self, problem: &mut Problem, direction: &[f64]) -> Halt {
        let share = |j: &usize| direction[*j].abs() / self.size(*j);
        let j = (0..direction.len()).max_by(|a, b| share(a).total_cmp(&share(b))).unwrap_or(0);
        let name = squares(problem).name(j);
        let message = format!(
            "the fit lies on a plateau: {name} can go on changing in one direction with next to no effect, so the data does \
             not determine it; try another start, bounds or a simpler model"
        );
        Halt::Ended(Reason::NoMinimiser, message)
    }
}

/// Whether no variable's step counts beside its value, its standard error or the noise.
fn is_negligible(linear: &Linearisation, step: &[f64], tol: f64) -> bool {
    let accuracy = STEP_TOLERANCE * tol;
    let of_error = accuracy * linear.length() / (linear.residuals().len() as f64).sqrt();
    let least_effect = of_error.max(linear.noise);
    step.iter().enumerate().all(|(j, step)| {
        // Where a column vanishes at the minimum, only the gradient shows the step's effect.
        let effect = (step.abs() * linear.norms[j]).max((step * linear.grad[j]).abs().sqrt());
        step.abs() <= accuracy * linear.point.x[j].abs() || effect <= least_effect
    })
}
