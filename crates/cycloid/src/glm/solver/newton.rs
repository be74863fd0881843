//! The [descent](crate::descent) in the geometry of the data: its first metric is a Gram matrix.
//!
//! The metric is as rich as has been paid for: a shape is used once the run has spent as many passes as it costs, or is
//! on course to spend more than that yet.

use serde::{Deserialize, Serialize};

use super::{AFFORDABLE, MOST_IDLE, closes_gap, composite, give_up, simplify};
use crate::descent::line_search::ROUNDING;
use crate::descent::{self, Aim, Coordinates, Descent, Landing, Stall, Step};
use crate::glm::newton_bound::Thoroughness;
use crate::glm::{Costs, Metric, Shape};
use crate::method::resumable;
use crate::vector::{combine, dot, scale};
use crate::{Halt, Iterate, Method, Problem, Reason};

const PAIRS: usize = 10;
/// The metric is stale once the margins have moved this far, or after this many passes and `LONGEST_USE_PER_COST` times
/// its cost.
const MOST_DRIFT: f64 = 0.25;
const LONGEST_USE: f64 = 8.0;
const LONGEST_USE_PER_COST: f64 = 3.0;
/// It is kept for at least this share of its cost; a diagonal, which helps less, for the second.
const SHORTEST_USE: f64 = 0.3;
const SHORTEST_USE_OF_DIAGONAL: f64 = 2.0;
/// The first passes gain unusually much, so the rate of progress is measured after them, and over at least as many.
const EARLY: f64 = 5.0;
/// About how often a loss that is not quadratic will need its metric, and the most passes that are ever forecast.
const BUILDS: f64 = 3.0;
const LONGEST_FORECAST: f64 = 1e9;
/// The most steps after success, which end once they would gain less than this share of f.
const MOST_POLISH: usize = 8;
const NEGLIGIBLE: f64 = 1e-22;

pub(super) struct Newton {
    /// Without an l1 term or bounds. With them, each step solves a quadratic programme.
    pub is_smooth: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    descent: Descent,
    gram: Gram,
    /// The passes since the model first saw nothing left to gain.
    overdue: f64,
}

#[derive(Serialize, Deserialize)]
struct Gram {
    is_smooth: bool,
    has_classes: bool,
    /// Built again from `shape` and `origin` after a checkpoint.
    #[serde(skip)]
    metric: Option<Metric>,
    shape: Shape,
    origin: Vec<f64>,
    /// The passes made when it was built.
    built_at: usize,
    /// The passes that a metric may cost, and the point from which the rate of progress is measured.
    budget: f64,
    mark: Option<Mark>,
    /// The size of the last direction's slope.
    slope: f64,
    /// Whether the matrix stays as it is, as it does for the last steps.
    is_final: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Mark {
    passes: f64,
    slope: f64,
}

impl Gram {
    fn metric(&mut self, problem: &mut Problem) -> Result<&mut Metric, Halt> {
        let metric = self.metric.take().map_or_else(|| composite(problem).metric(&self.origin, self.shape), Ok)?;
        Ok(self.metric.insert(metric))
    }

    fn affordable_shape(&self, costs: Costs) -> Shape {
        let is_paid = |shape: &Shape| !self.is_smooth || costs.metric(*shape) <= self.budget.max(AFFORDABLE);
        [Shape::Coupled, Shape::Blocks].into_iter().find(is_paid).unwrap_or(Shape::Diagonal)
    }

    /// Raises the budget to the passes spent, or to those that a diagonal is on course to spend yet.
    fn forecast(&mut self, problem: &mut Problem, passes: f64, grad: &[f64]) {
        self.budget = self.budget.max(passes);
        if passes < EARLY || self.shape != Shape::Diagonal {
            return;
        }
        let (slope, accuracy, model) = (self.slope, problem.accuracy, composite(problem));
        let mark = *self.mark.get_or_insert(Mark { passes, slope });
        if passes >= mark.passes + EARLY && accuracy < slope && slope < mark.slope {
            // What has to fall is the duality gap, which a weak penalty keeps far above the error.
            let l2 = model.penalty().least().l2;
            let gap = if l2 > 0.0 { slope.max(0.5 * dot(grad, grad) / l2) } else { slope };
            let remaining = (passes - mark.passes) * (gap / accuracy).ln() / (mark.slope / slope).ln();
            let builds = if model.profile().is_quadratic() { 1.0 } else { BUILDS };
            self.budget = self.budget.max(remaining.min(LONGEST_FORECAST) / builds);
        }
    }

    fn is_stale(&mut self, problem: &mut Problem, age: f64, x: &[f64]) -> Result<bool, Halt> {
        let costs = composite(problem).costs();
        if self.affordable_shape(costs) > self.shape {
            return Ok(true);
        }
        let cost = costs.metric(self.shape);
        let shortest = cost * if self.shape == Shape::Diagonal { SHORTEST_USE_OF_DIAGONAL } else { SHORTEST_USE };
        if composite(problem).profile().is_quadratic() || age < shortest {
            return Ok(false);
        }
        Ok(age >= LONGEST_USE + LONGEST_USE_PER_COST * cost || self.metric(problem)?.drift(x) > MOST_DRIFT)
    }

    fn rebuild(&mut self, problem: &mut Problem, descent: &mut Descent, x: &[f64]) -> Result<(), Halt> {
        problem.poll()?;
        let shape = self.affordable_shape(composite(problem).costs());
        // Under a partial metric the pairs hold what it lacks, which is worth more than their age costs.
        if shape != self.shape || shape == Shape::Coupled {
            descent.memory.clear();
        }
        self.origin.copy_from_slice(x);
        (self.metric, self.shape, self.built_at) = (None, shape, descent.trials);
        self.metric(problem).map(drop)
    }

    /// Whether the matrix leaves out couplings between the variables.
    fn is_partial(&self) -> bool {
        self.shape == Shape::Diagonal || (self.shape == Shape::Blocks && self.has_classes)
    }

    fn aim_smoothly(&mut self, problem: &mut Problem, descent: &mut Descent) -> Result<Aim, Halt> {
        let (is_partial, metric) = (self.is_partial(), self.metric(problem)?);
        // A partial metric is scaled to the curvature along the last step.
        let gain = descent.memory.newest().filter(|_| is_partial).map_or(1.0, |pair| {
            descent.direction.copy_from_slice(&pair.y);
            metric.solve(&mut descent.direction);
            pair.curvature / dot(&descent.direction, &pair.y)
        });
        Ok(Aim::of_model(descent.solve(|v| {
            metric.solve(v);
            scale(v, gain);
        })))
    }

    /// The step to the minimiser of the model with the l1 term and the bounds. The search may only shorten it.
    fn aim_proximally(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<Aim, Halt> {
        let direction = &mut descent.direction;
        self.metric(problem)?.constrained_step((&now.x, &now.grad), direction, &mut || problem.poll())?;
        let corners = problem.l1().iter().zip(&now.x).zip(direction.iter());
        let growth = |x: f64, d: f64| if x * (x + d) > 0.0 { d * x.signum() } else { (x + d).abs() - x.abs() };
        let slope = dot(&now.grad, direction) + corners.map(|((l1, &x), &d)| l1 * growth(x, d)).sum::<f64>();
        Ok(Aim { flatness: f64::INFINITY, ..Aim::of_model(slope) })
    }
}

impl descent::Metric for Gram {
    fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<Aim, Halt> {
        let aim = if self.is_smooth {
            self.aim_smoothly(problem, descent)
        } else {
            self.aim_proximally(problem, descent, now)
        }?;
        self.slope = aim.slope.abs();
        Ok(aim)
    }

    fn learn(&mut self, problem: &mut Problem, descent: &mut Descent, step: Step, now: &Iterate) -> Result<(), Halt> {
        self.forecast(problem, descent.trials as f64, &now.grad);
        let is_rebuilt = !self.is_final && self.is_stale(problem, (descent.trials - self.built_at) as f64, &now.x)?;
        if is_rebuilt {
            self.rebuild(problem, descent, &now.x)?;
        } else if !self.is_smooth {
            let (s, y) = descent.pair();
            self.metric(problem)?.learn(s, y);
        }
        // A new matrix already knows what the step has taught.
        if self.is_smooth && step.is_curved() && !(is_rebuilt && descent.memory.is_empty()) {
            descent.remember(step.curvature, true);
        }
        Ok(())
    }

    fn recover(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<bool, Halt> {
        if self.is_final || (self.origin == now.x && descent.memory.is_empty()) {
            return Ok(false);
        }
        descent.memory.clear();
        self.rebuild(problem, descent, &now.x).map(|()| true)
    }
}

impl State {
    /// If the driver's bound has failed on a point that is as good as optimal, a weak penalty is in its way. A tighter
    /// one is then taken, once the steps since have cost as much.
    fn proves_optimal(&mut self, problem: &mut Problem, now: &Iterate) -> Result<bool, Halt> {
        let (costs, decrease) = (composite(problem).costs(), self.gram.slope);
        if 0.5 * decrease > problem.accuracy || composite(problem).penalty().is_zero() {
            return Ok(false);
        }
        self.overdue += 1.0;
        if self.overdue >= costs.newton_bound() {
            self.overdue = -self.overdue;
            return closes_gap(problem, now, Thoroughness::AllRows);
        }
        let share = costs.sample_share(Shape::Coupled);
        let would_do = share < 1.0 && decrease <= 0.5 * share * problem.accuracy;
        Ok(would_do
            && self.overdue + 1.0 >= costs.metric(Shape::Coupled)
            && closes_gap(problem, now, Thoroughness::Sample)?)
    }

    /// Aims along the exact Newton step, if a bound that failed here has found it.
    fn aims_exactly(&mut self, problem: &mut Problem, now: &mut Iterate) -> bool {
        let Some(step) = composite(problem).take_newton_step(&now.x) else { return false };
        self.descent.direction.copy_from_slice(&step);
        let aim = Aim::of_model(dot(&now.grad, &step));
        (self.descent.aim, self.gram.slope, now.outlook) = (Some(aim), aim.slope.abs(), aim.outlook);
        true
    }

    /// One step. False if the descent has stalled.
    fn descends(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        match self.descent.step(problem, &mut self.gram, now) {
            Err(Halt::Ended(Reason::Stalled, _)) => Ok(false),
            outcome => outcome.and_then(|_| self.descent.aim(problem, &mut self.gram, now)).map(|_| true),
        }
    }

    /// Takes the whole of the present direction, unless that raises f by more than `rounding`.
    fn polishes(&mut self, problem: &mut Problem, now: &mut Iterate, rounding: f64) -> Result<bool, Halt> {
        let Descent { frame, direction, .. } = &mut self.descent;
        if frame.travel(problem, direction, 1.0)? != Landing::Moved {
            return Ok(false);
        }
        match frame.differentiate_trial(problem) {
            Ok(true) if frame.trial.fun <= now.fun + rounding => {}
            Err(Halt::Failed(error)) => return Err(error.into()),
            _ => return Ok(false),
        }
        self.gram.is_final = true;
        self.descent.take(problem, &mut self.gram, 1.0, now)?;
        self.descent.aim(problem, &mut self.gram, now).map(|_| true)
    }
}

impl Method for Newton {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        let pairs = if self.is_smooth { PAIRS } else { 0 };
        let mut descent = Descent::new(problem, now, Coordinates::Free, pairs, Stall::after(MOST_IDLE))?;
        let model = composite(problem);
        if model.penalty().is_bounded() {
            let terms = model.penalty().terms().take(model.profile().coefficients());
            descent.frame.bounds = terms.map(|term| (term.lower, term.upper)).collect();
        }
        let mut gram = Gram {
            is_smooth: self.is_smooth,
            has_classes: model.profile().outputs > 1,
            metric: None,
            shape: Shape::Diagonal,
            origin: now.x.clone(),
            built_at: 0,
            budget: 0.0,
            mark: None,
            slope: 0.0,
            is_final: false,
        };
        gram.shape = gram.affordable_shape(model.costs());
        descent.aim(problem, &mut gram, now)?;
        Ok(State { descent, gram, overdue: 0.0 })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if state.proves_optimal(problem, now)? {
            return Ok(());
        }
        state.aims_exactly(problem, now);
        if state.descends(problem, now)? {
            return Ok(());
        }
        // The last resort is the exact step.
        let before = now.fun;
        if self.is_smooth
            && !closes_gap(problem, now, Thoroughness::AllRows)?
            && state.aims_exactly(problem, now)
            && state.descends(problem, now)?
            && now.fun < before
        {
            return Ok(());
        }
        give_up(problem, now)
    }

    /// The gap bounds only the square of the error in x. So the exact Newton step is taken if the certificate has paid
    /// for it, and if the gap was asked for to rounding, the steps go on while they still gain digits.
    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        let steps = if problem.accuracy <= 10.0 * ROUNDING * now.fun.abs() { MOST_POLISH } else { 0 };
        if let Some((point, rounding)) = composite(problem).polished(&now.x)? {
            combine(&mut state.descent.direction, &point, &now.x, |polished, x| polished - x);
            if !state.polishes(problem, now, rounding)? || composite(problem).profile().is_quadratic() {
                return Ok(true);
            }
        }
        for _ in 0..steps {
            let (slope, rounding) = (state.gram.slope, 4.0 * f64::EPSILON * now.fun.abs());
            if slope <= NEGLIGIBLE * now.fun.abs()
                || !state.polishes(problem, now, rounding)?
                || state.gram.slope > slope
            {
                break;
            }
        }
        Ok(true)
    }

    fn describe(&self, state: &State) -> Option<String> {
        let scheme = if self.is_smooth { "quasi-Newton" } else { "proximal quasi-Newton" };
        let geometry = match state.gram.shape {
            Shape::Diagonal => "the centred and scaled columns",
            Shape::Blocks if state.gram.has_classes => "a Gram matrix for each class",
            _ => "the Gram matrix",
        };
        Some(format!("auto: {scheme} steps in the geometry of {geometry}"))
    }

    resumable!();
}
