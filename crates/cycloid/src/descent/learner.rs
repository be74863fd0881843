//! Descent on a function about which nothing is known in advance: which metric aims, when the variables' scales are
//! measured, when the chart changes, and what is tried after a failure.

use serde::{Deserialize, Serialize};

use super::chart::{self, Coordinates};
use super::metric::{Diagonal, Mirror, Newton, Radius};
use super::{Aim, Descent, Metric, Stall, Step, calibration, noise, saddle};
use crate::objective::Certificate;
use crate::vector::max_abs;
use crate::{Domain, Halt, Iterate, Outlook, Problem, Reason};

/// A step this much shorter than the metric proposed casts doubt on one-sided differences.
const SUSPECT_STEP: f64 = 1e-3;
/// The searches that may fail, and the steps that may pass, without progress. A gap goes on closing long after the
/// value is flat, and unevenly.
const MOST_FAILURES: usize = 3;
const MOST_IDLE: usize = 30;
const MOST_IDLE_WITH_GAP: usize = 300;
/// The points within which a chart must halve the gap. They double at every change.
const PATIENCE: usize = 50;
/// The most that is added to every weight, as a share of the mean, so that it can grow again in root coordinates.
const MOST_LIFT: f64 = 0.01;
/// The projected searches that may meet a value which is not finite.
const MOST_WALLS: usize = 3;

/// How a descent begins.
pub struct Plan<'a> {
    pub coordinates: Coordinates,
    pub pairs: usize,
    /// See [`PATIENCE`].
    pub patience: usize,
    /// For a model, whose geometry is known to suit it: a factor of each weight of the metric, or none.
    pub model_weights: Option<&'a [f64]>,
    /// Whether a Hessian is used if the objective offers one.
    pub uses_hessian: bool,
}

impl Plan<'_> {
    pub fn for_function(problem: &Problem, coordinates: Coordinates) -> Self {
        // Forty pairs, but fewer where they would outweigh a cheap f: ten lose little and cost a quarter.
        let pairs = (400_000 / problem.dimension()).clamp(10, 40);
        Self { coordinates, pairs, patience: PATIENCE, model_weights: None, uses_hessian: true }
    }
}

/// A descent with the metric that it learns.
#[derive(Serialize, Deserialize)]
pub struct Learner {
    pub descent: Descent,
    metric: Learned,
}

#[derive(Serialize, Deserialize)]
struct Learned {
    first: First,
    newton: Option<Newton>,
    /// Whether the present direction is Newton's, and whether that has failed at this point.
    is_newtons: bool,
    has_newton_failed: bool,
    is_model: bool,
    /// Whether measured curvatures have shown that the variables have different units.
    has_units: bool,
    /// The value at which idle steps last led to new scales.
    rescaled_at: f64,
    turns: Option<Turns>,
}

#[derive(Serialize, Deserialize)]
enum First {
    Diagonal(Diagonal),
    Mirror(Mirror),
}

/// Root coordinates cope with x log x but are slow to empty a weight, and projected ones the other way round. So each
/// runs for as long as it keeps halving the gap. A matrix has only the first, and starts afresh from a little inside.
#[derive(Serialize, Deserialize)]
struct Turns {
    first_gap: f64,
    /// The greatest lower bound seen, which a checkpoint would otherwise lose.
    floor: f64,
    /// The gap when it last halved, and the points tried by then.
    gap: f64,
    trials: usize,
    patience: usize,
    projected_steps: usize,
    root_steps: usize,
}

impl Turns {
    /// The proven gap, or else the measure of stationarity that would be one for a convex f.
    fn shortfall(&mut self, problem: &mut Problem, now: &Iterate) -> f64 {
        let Some(bound) = problem.bound else { return problem.linear_gain(&now.x, &now.grad) };
        self.floor = self.floor.max(bound.value - bound.rounding);
        now.fun - self.floor
    }
}

impl Learner {
    /// A descent from `now`, which has its gradient.
    pub fn start(problem: &mut Problem, now: &mut Iterate, plan: &Plan) -> Result<Self, Halt> {
        let (n, is_model, is_mirror) =
            (now.x.len(), plan.model_weights.is_some(), plan.coordinates == Coordinates::Mirror);
        let idle = if problem.certificate() == Certificate::None { MOST_IDLE } else { MOST_IDLE_WITH_GAP };
        let descent = Descent::new(problem, now, plan.coordinates, plan.pairs, Stall::after(idle))?;
        let takes_turns =
            plan.patience > 0 && !is_mirror && (chart::has_weights(problem) || chart::has_factors(problem));
        let mut diagonal = Diagonal::even(n, !is_model);
        let length = problem.levels(now.fun).height / max_abs(&now.grad);
        diagonal.radius =
            (!takes_turns && descent.frame.is_cartesian(problem)).then(|| Radius::around(problem.x0(), length));
        if takes_turns && !(problem.geometry_is_chosen() && problem.geometry().is_quadratic()) {
            diagonal.follow_chart(plan.model_weights.unwrap_or(&[]));
        }
        let turns = takes_turns.then(|| {
            let (floor, patience) = (f64::NEG_INFINITY, plan.patience);
            let mut turns =
                Turns { first_gap: 0.0, floor, gap: 0.0, trials: 0, patience, projected_steps: 0, root_steps: 0 };
            turns.first_gap = turns.shortfall(problem, now);
            Turns { gap: turns.first_gap, ..turns }
        });
        let uses_hessian = plan.uses_hessian && !is_model && !is_mirror && problem.objective().curvature().is_some();
        let metric = Learned {
            first: if is_mirror { First::Mirror(Mirror::new(n)) } else { First::Diagonal(diagonal) },
            newton: uses_hessian.then(Newton::default),
            is_newtons: false,
            has_newton_failed: false,
            is_model,
            has_units: false,
            rescaled_at: f64::INFINITY,
            turns,
        };
        let mut learner = Self { descent, metric };
        let frame = &learner.descent.frame;
        let is_free = frame.is_cartesian(problem) && !problem.has_exact_gradient();
        if is_free || calibration::suspects_units(problem, frame, now) {
            learner.metric.calibrate(problem, &mut learner.descent, now)?;
        }
        Ok(learner)
    }

    /// Measures the scales of the variables at `now`, and forgets the pairs.
    pub fn calibrate(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        self.metric.calibrate(problem, &mut self.descent, now)
    }

    /// Finds the direction in which to leave `now`, and tells the driver what it should gain.
    pub fn aim(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.descent.aim(problem, &mut self.metric, now).map(drop)
    }

    /// Lowers `now`, or stalls. It does not aim again.
    pub fn step(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        let Self { descent, metric } = self;
        let has_met_walls = descent.frame.coordinates == Coordinates::Projected && descent.walls_met >= MOST_WALLS;
        let is_slow = |turns: &Turns| descent.trials > turns.trials + turns.patience;
        if metric.turns.as_ref().is_some_and(|turns| is_slow(turns) || (has_met_walls && chart::has_weights(problem))) {
            metric.take_turn(problem, descent, now)?;
        }
        let t = match descent.step(problem, metric, now) {
            // Steps that go on without gain may be leaving out a variable whose scale is unknown.
            Err(Halt::Ended(Reason::Stalled, _)) if descent.has_idled() && metric.may_rescale(problem, now) => {
                metric.rescaled_at = now.fun;
                metric.calibrate(problem, descent, now)?;
                descent.step(problem, metric, now)?
            }
            // An f that is flat along every variable may yet fall along two at once, as x·y does at 0.
            Err(Halt::Ended(Reason::Stalled, _))
                if problem.gradient_is_blind() && saddle::escape(problem, now, saddle::FEW_PRODUCTS)? =>
            {
                return self.begin_anew(problem, now);
            }
            outcome => outcome?,
        };
        if let Some(turns) = &mut metric.turns {
            let is_root = descent.frame.coordinates == Coordinates::Root || !chart::has_weights(problem);
            *(if is_root { &mut turns.root_steps } else { &mut turns.projected_steps }) += 1;
            let gap = turns.shortfall(problem, now);
            if gap <= 0.5 * turns.gap {
                (turns.gap, turns.trials) = (gap, descent.trials);
                descent.stall.reset();
            }
        }
        let is_close = matches!(now.outlook, Outlook::Expects(gain) if gain <= problem.accuracy || t < SUSPECT_STEP);
        if is_close && problem.gradient_is_rough() {
            metric.sharpen(problem, descent, now)?;
        }
        Ok(())
    }

    /// Follows `now` to a lower point that it has reached by other means, and keeps the pairs.
    pub fn follow(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        self.descent.aim = None;
        self.descent.frame.move_to(problem, now)
    }

    /// Goes on from the point to which a saddle has been left.
    fn begin_anew(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        self.follow(problem, now)?;
        self.descent.stall.reset();
        self.calibrate(problem, now)
    }

    /// The last word on a point that has passed the stopping test: false if a closer look at f changes the gradient, or
    /// finds a way down.
    pub fn confirm(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        if problem.certificate() != Certificate::None {
            return Ok(true);
        }
        let has_doubts = !problem.has_exact_gradient() || problem.noise() > 0.0;
        if !(has_doubts && self.metric.sharpen(problem, &mut self.descent, now)?) {
            let products = if problem.is_convex() { 0 } else { saddle::FEW_PRODUCTS };
            if !saddle::escape(problem, now, products)? {
                return Ok(true);
            }
            self.begin_anew(problem, now)?;
        }
        self.aim(problem, now).map(|()| false)
    }

    /// What has run, in words.
    pub fn describe(&self) -> String {
        let Learned { first, newton, turns, .. } = &self.metric;
        if let Some(words) = newton.as_ref().and_then(Newton::describe) {
            return words.into();
        }
        match (turns, first) {
            (Some(Turns { projected_steps: projected @ 1.., root_steps: root @ 1.., .. }), _) => {
                format!("quasi-Newton ({projected} projected steps, {root} in root coordinates)")
            }
            (Some(turns), _) if turns.root_steps > 0 => "quasi-Newton in root coordinates".into(),
            (Some(_), _) => "projected quasi-Newton".into(),
            (None, First::Mirror(_)) => "quasi-Newton by mirror steps".into(),
            (None, First::Diagonal(diagonal)) if diagonal.is_shaped() || self.metric.has_units => {
                "quasi-Newton in a learned geometry (BFGS pairs over a fitted diagonal)".into()
            }
            (None, First::Diagonal(_)) => "quasi-Newton in a learned geometry (BFGS pairs)".into(),
        }
    }

    /// Whether the steps follow the problem's geometry, rather than one that was learned or is the Hessian's.
    pub fn follows_geometry(&self) -> bool {
        let Learned { first, newton, turns, .. } = &self.metric;
        newton.as_ref().and_then(Newton::describe).is_none() && (turns.is_some() || matches!(first, First::Mirror(_)))
    }
}

impl Learned {
    fn may_rescale(&self, problem: &Problem, now: &Iterate) -> bool {
        let has_gained = now.fun < self.rescaled_at - problem.accuracy.max(noise(problem, now));
        has_gained && !self.is_model && problem.has_exact_gradient()
    }

    fn forget(&mut self, descent: &mut Descent) {
        descent.memory.clear();
        descent.aim = None;
        if let First::Diagonal(diagonal) = &mut self.first {
            diagonal.clear();
        }
    }

    fn calibrate(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<(), Halt> {
        self.forget(descent);
        let (First::Diagonal(diagonal), false) = (&mut self.first, self.is_model) else { return Ok(()) };
        // The entries of a simplex, a matrix or a manifold share one unit.
        let has_own_units = |(_, block): (_, &Domain)| block.is_rectangular() || matches!(block, Domain::Psd(_));
        if problem.region.block_count() == 1 && !problem.region.blocks().any(has_own_units) {
            return Ok(());
        }
        let mut weights = calibration::measure(problem, &mut descent.frame, now)?;
        let Some(has_units) = calibration::invert(&mut weights) else { return Ok(()) };
        if has_units || self.turns.is_none() || diagonal.is_measured() {
            diagonal.adopt(weights);
            self.newton.iter_mut().for_each(Newton::clear);
        }
        self.has_units |= has_units;
        Ok(())
    }

    /// Takes the gradient again if a closer look at f changes anything.
    fn sharpen(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<bool, Halt> {
        let (known_noise, unseen) = (problem.noise(), problem.unseen_variable());
        if !problem.sharpen_gradient(&now.x)? {
            return Ok(false);
        }
        descent.aim = None;
        if !problem.has_exact_gradient() {
            let grad = &mut descent.frame.trial.grad;
            if problem.gradient_after_value(&now.x, now.fun, grad)?.is_finite() {
                std::mem::swap(&mut now.grad, grad);
            }
            descent.frame.read_gradient(problem, now);
            // The pairs came from gradients that were blind to a variable or to the noise.
            if problem.noise() > known_noise.max(problem.accuracy * problem.tol) || problem.unseen_variable() != unseen
            {
                self.calibrate(problem, descent, now)?;
            }
        }
        descent.stall.reset();
        Ok(true)
    }

    /// Starts afresh in the other chart.
    fn take_turn(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<(), Halt> {
        let Some(turns) = &mut self.turns else { return Ok(()) };
        let is_to_root = descent.frame.coordinates == Coordinates::Projected;
        let coordinates = if is_to_root { Coordinates::Root } else { Coordinates::Projected };
        // The mean of variables in different units is far too much for the small ones.
        let is_lifted = (is_to_root || chart::has_factors(problem)) && !self.has_units;
        let lift = if is_lifted { MOST_LIFT.min(turns.gap / turns.first_gap) } else { 0.0 };
        descent.aim = None;
        descent.frame.change_chart(problem, coordinates, lift, now)?;
        (turns.patience, turns.trials, descent.walls_met) = (turns.patience.saturating_mul(2), descent.trials, 0);
        self.forget(descent);
        if matches!(&self.first, First::Diagonal(diagonal) if diagonal.is_measured()) {
            self.calibrate(problem, descent, now)?;
        }
        Ok(())
    }
}

impl Metric for Learned {
    fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<Aim, Halt> {
        let diagonal = match &mut self.first {
            First::Mirror(mirror) => return mirror.aim(problem, descent, now),
            First::Diagonal(diagonal) => diagonal,
        };
        let newton = self.newton.as_mut().filter(|_| !self.has_newton_failed);
        let aim = newton.map(|newton| newton.aim(problem, descent, diagonal, now)).transpose()?.flatten();
        self.is_newtons = aim.is_some();
        Ok(aim.unwrap_or_else(|| diagonal.aim(problem, descent)))
    }

    fn learn(&mut self, problem: &mut Problem, descent: &mut Descent, step: Step, now: &Iterate) -> Result<(), Halt> {
        if let Some(newton) = self.newton.as_mut().filter(|_| self.is_newtons) {
            newton.adapt(step.t);
        }
        self.has_newton_failed = false;
        match &mut self.first {
            First::Mirror(mirror) => mirror.learn(problem, descent, now)?,
            First::Diagonal(diagonal) => diagonal.learn(problem, descent, step, now),
        }
        Ok(())
    }

    /// In turn: the pairs in place of the Hessian, a closer look at f, the other chart, and new scales with no pairs.
    fn recover(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<bool, Halt> {
        if self.is_newtons {
            self.has_newton_failed = true;
            return Ok(true);
        }
        // On a vertex or a face there may be no direction at all, and then nothing to put right.
        if let Some(turns) = self.turns.as_mut().filter(|_| problem.bound.is_none() && problem.has_exact_gradient())
            && turns.shortfall(problem, now) <= problem.accuracy
        {
            return Ok(false);
        }
        // With an exact gradient, scales come first: the noise is measured along them.
        let is_early = problem.has_exact_gradient() && descent.stall.failures == 0;
        if !is_early && self.sharpen(problem, descent, now)? {
            return Ok(true);
        }
        descent.stall.failures += 1;
        let has_other_chart = self.turns.is_some();
        let is_fresh = descent.memory.is_empty() && !is_early && !has_other_chart;
        if is_fresh || descent.stall.failures >= MOST_FAILURES + usize::from(has_other_chart) {
            return Ok(false);
        }
        self.take_turn(problem, descent, now)?;
        self.calibrate(problem, descent, now).map(|()| true)
    }
}
