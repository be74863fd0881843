//! The one quasi-Newton iteration: a direction from a metric, a search along it in a chart, and a lesson from the step.

use serde::{Deserialize, Serialize};

use super::chart::Coordinates;
use super::frame::{Frame, Landing};
use super::line_search::{FLATNESS, LineSearch, ROUNDING, Sample};
use super::memory::{Aligned, Memory, aligned_zeros};
use super::stall::Stall;
use crate::kernel::{sums_of, vectorized};
use crate::vector::{combine, dot, sum_pairs};
use crate::{Domain, Halt, Iterate, Outlook, Problem};

/// A change of f is believed if it is this many times the measured noise.
pub const CLEAR_OF_NOISE: f64 = 4.0;

/// The first metric, under the pairs: what turns a slope into a direction.
pub trait Metric {
    /// Writes `descent.direction`, usually by [`Memory::solve`] on the negative of `descent.frame.slope`.
    fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<Aim, Halt>;

    /// Learns from the step that has led to `now`, usually with [`Descent::remember`].
    fn learn(&mut self, problem: &mut Problem, descent: &mut Descent, step: Step, now: &Iterate) -> Result<(), Halt>;

    /// Changes something after a search that found no lower point. False if nothing is left to try.
    fn recover(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<bool, Halt>;
}

/// What a metric says of its direction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Aim {
    /// The first-order change of the objective over the direction.
    pub slope: f64,
    pub outlook: Outlook,
    /// See [`LineSearch::flatness`].
    pub flatness: f64,
}

impl Aim {
    /// The step to the minimiser of a quadratic model.
    pub fn of_model(slope: f64) -> Self {
        Self { slope, outlook: Outlook::Expects(0.5 * slope.abs()), flatness: FLATNESS }
    }
}

/// A step that was taken. Its pair is in [`Descent::pair`].
#[derive(Clone, Copy)]
pub struct Step {
    /// The multiple of the direction.
    pub t: f64,
    /// sᵀy.
    pub curvature: f64,
    /// The slope before the step, times s.
    pub linear: f64,
    /// The value before the step.
    pub before: f64,
}

impl Step {
    /// Whether the pair shows a positive curvature above rounding.
    pub fn is_curved(&self) -> bool {
        self.curvature > f64::EPSILON * self.linear.abs() && self.curvature.is_normal()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Descent {
    pub frame: Frame,
    pub memory: Memory,
    pub direction: Aligned,
    /// `None` while the direction does not belong to the present point and metric.
    pub aim: Option<Aim>,
    pub stall: Stall,
    /// The points tried so far, and the searches that have met one where f is not finite.
    pub trials: usize,
    pub walls_met: usize,
}

impl Descent {
    /// A descent from `now`, which has its gradient.
    pub fn new(
        problem: &mut Problem,
        now: &Iterate,
        coordinates: Coordinates,
        pairs: usize,
        stall: Stall,
    ) -> Result<Self, Halt> {
        let (frame, n) = (Frame::new(problem, coordinates, now)?, now.x.len());
        let (memory, direction) = (Memory::new(n, pairs), aligned_zeros(n));
        Ok(Self { frame, memory, direction, aim: None, stall, trials: 0, walls_met: 0 })
    }

    /// Finds the direction in which to leave `now`, and tells the driver what it should gain.
    pub fn aim(&mut self, problem: &mut Problem, metric: &mut dyn Metric, now: &mut Iterate) -> Result<Aim, Halt> {
        let aim = metric.aim(problem, self, now)?;
        now.outlook = aim.outlook;
        Ok(*self.aim.insert(aim))
    }

    /// Lowers `now`, or stalls, and returns the multiple of the direction that it took. It does not aim again.
    pub fn step(&mut self, problem: &mut Problem, metric: &mut dyn Metric, now: &mut Iterate) -> Result<f64, Halt> {
        let residual = if let Outlook::Expects(decrease) = now.outlook { decrease } else { f64::INFINITY };
        if self.stall.has_ceased(now.fun, noise(problem, now), residual) {
            self.stall.reset();
            return Err(Halt::stalled("the last steps lowered the objective by no more than rounding"));
        }
        loop {
            let aim = self.aim.map_or_else(|| self.aim(problem, metric, now), Ok)?;
            if let Some(t) = self.search(problem, aim, now)? {
                return self.take(problem, metric, t, now).map(|()| t);
            }
            self.aim = None;
            if !metric.recover(problem, self, now)? {
                return Err(Halt::stalled("no step along the descent direction lowers the objective"));
            }
        }
    }

    /// After a stall, whether it came from steps without gain, and so not from a search that found no step.
    pub fn has_idled(&self) -> bool {
        self.aim.is_some()
    }

    /// Moves `now` to the trial point, which has its slope and lies at t along the direction, and learns from the move.
    pub fn take(
        &mut self,
        problem: &mut Problem,
        metric: &mut dyn Metric,
        t: f64,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        let (Self { frame, direction: s, .. }, before) = (&mut *self, now.fun);
        combine(s, &frame.trial_z, &frame.z, |new, old| new - old);
        let y = &mut frame.trial_slope;
        if frame.face.is_some() {
            let changes = y.iter_mut().zip(frame.slope.iter()).zip(s.iter());
            changes.for_each(|((y, old), &s)| *y = if s == 0.0 { 0.0 } else { *y - old });
        } else {
            y.iter_mut().zip(frame.slope.iter()).for_each(|(y, old)| *y -= old);
        }
        let [curvature, linear] =
            vectorized!(simd => sums_of(simd, [s, y, &frame.slope], #[inline(always)] |[s, y, g]| [s * y, g * s]));
        frame.accept(now);
        frame.read_gradient(problem, now);
        self.aim = None;
        metric.learn(problem, self, Step { t, curvature, linear, before }, now)
    }

    /// The last step s in z and the change y of the slope, during [`Metric::learn`].
    pub fn pair(&mut self) -> (&mut [f64], &mut [f64]) {
        (&mut self.direction, &mut self.frame.trial_slope)
    }

    /// Stores that pair, whose sᵀy is `curvature`; if asked, [conjugate](Memory::conjugate) to the one before.
    pub fn remember(&mut self, curvature: f64, is_conjugated: bool) {
        let (s, y) = (&mut self.direction, &mut self.frame.trial_slope);
        let curvature = if is_conjugated { self.memory.conjugate(s, y, curvature) } else { curvature };
        self.memory.push(s, y, curvature);
    }

    /// direction = −H·slope on the free coordinates, where `first` applies the inverse of the metric under the pairs.
    /// Returns the slope along it, before the walls have had their say.
    pub fn solve(&mut self, first: impl FnOnce(&mut [f64])) -> f64 {
        combine(&mut self.direction, &self.frame.slope, &self.frame.slope, |g, _| -g);
        self.memory.solve(&mut self.direction, self.frame.free(), first);
        dot(&self.frame.slope, &self.direction)
    }

    /// Cuts the direction down to what z can follow, and returns the slope along it.
    pub fn trim(&mut self, problem: &Problem) -> f64 {
        self.frame.trim(problem, &mut self.direction);
        dot(&self.frame.slope, &self.direction)
    }

    /// The multiple of the direction at which the trial point is lower, if there is one.
    fn search(&mut self, problem: &mut Problem, aim: Aim, now: &Iterate) -> Result<Option<f64>, Halt> {
        let (Self { frame, direction, trials, .. }, slope) = (&mut *self, aim.slope);
        if !(slope < 0.0 && slope.is_finite()) {
            return Ok(None);
        }
        let search = LineSearch { fun: now.fun, slope, flatness: aim.flatness, noise: noise(problem, now) };
        let mut met_wall = false;
        let found = search.run(|t| {
            match frame.travel(problem, direction, t)? {
                Landing::Unmoved => return Ok(None),
                Landing::Nowhere => return Ok(Some(Sample::UNDEFINED)),
                Landing::Moved => *trials += 1,
            }
            let (linear, trial) = (frame.linear_change(t * slope), &mut frame.trial);
            if problem.has_exact_gradient() {
                trial.differentiate(problem)?;
            } else {
                trial.evaluate(problem)?;
                if trial.fun.is_finite() && trial.fun > now.fun + search.noise {
                    // A gradient costs n values, so at a point that cannot be taken a parabola gives the slope.
                    return Ok(Some(Sample { fun: trial.fun, slope: 2.0 * (trial.fun - now.fun) / t - slope, linear }));
                }
                trial.fun = problem.gradient_after_value(&trial.x, trial.fun, &mut trial.grad)?;
                trial.has_grad = trial.fun.is_finite();
            }
            let fun = trial.fun;
            if !trial.has_grad {
                met_wall = true;
                return Ok(Some(Sample { fun, ..Sample::UNDEFINED }));
            }
            frame.read_trial_gradient(problem);
            Ok(Some(Sample { fun, slope: frame.slope_at_trial(problem, direction)?, linear }))
        })?;
        self.walls_met += usize::from(met_wall);
        Ok(found)
    }
}

/// The largest change of the objective at `now` that means nothing.
pub fn noise(problem: &Problem, now: &Iterate) -> f64 {
    // Where x is normalised, its own rounding changes f even at the optimum.
    let is_normalised = !matches!(problem.domain(), Domain::Psd(_)) && !problem.domain().is_rectangular();
    let sensitivity = if is_normalised { sum_pairs(&now.grad, &now.x, |g, x| (g * x).abs()) } else { 0.0 };
    (ROUNDING * (now.fun.abs() + sensitivity)).max(CLEAR_OF_NOISE * problem.noise())
}
