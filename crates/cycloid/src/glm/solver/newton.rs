//! Steps in the geometry of the data: h is the quadratic form of a Gram matrix, corrected by the last few steps.
//!
//! The metric is as rich as has been paid for: a shape is used once the run has spent as many passes as it costs, or is
//! on course to spend more than that yet.

use super::{AFFORDABLE, Progress, closes_gap, composite, give_up, simplify};
use crate::descent::line_search::{LineSearch, ROUNDING, Sample};
use crate::descent::memory::{Aligned, Memory, aligned_zeros};
use crate::glm::{Costs, Metric, Shape};
use crate::vector::{combine, dot};
use crate::{Halt, Iterate, Method, Outlook, Problem};

const PAIRS: usize = 10;
/// The metric is stale once the margins have moved this far, or after this many steps and thrice its cost.
const MOST_DRIFT: f64 = 0.25;
const LONGEST_USE: f64 = 8.0;
/// The first passes gain unusually much, so the rate of progress is measured after them, and over at least as many.
const EARLY: f64 = 5.0;
const MOST_HALVINGS: i32 = 60;
/// The most steps after success, which end once they would gain less than this share of f.
const MOST_POLISH: usize = 8;
const NEGLIGIBLE: f64 = 1e-22;

pub(super) struct Newton {
    /// Without an l1 term or signs. With them, each step solves a quadratic programme.
    pub is_smooth: bool,
}

pub(super) struct State {
    costs: Costs,
    is_quadratic: bool,
    is_single: bool,
    metric: Metric,
    memory: Memory,
    /// The next step, and the objective's first-order change over it.
    direction: Aligned,
    slope: f64,
    trial: Iterate,
    s: Aligned,
    y: Aligned,
    /// Passes in all, with this metric, and since the model first saw nothing left to gain.
    spent: f64,
    age: f64,
    overdue: f64,
    /// The passes that a metric may cost, and the passes and the slope from which the rate of progress is measured.
    credit: f64,
    mark: Option<(f64, f64)>,
    progress: Progress,
}

impl State {
    fn raise_credit(&mut self, grad: &[f64], l2: f64, accuracy: f64) {
        self.credit = self.credit.max(self.spent);
        if self.spent < EARLY || self.metric.shape != Shape::Diagonal {
            return;
        }
        let (slope, (then, steeper)) = (self.slope.abs(), *self.mark.get_or_insert((self.spent, self.slope.abs())));
        if self.spent >= then + EARLY && accuracy < slope && slope < steeper {
            // What has to fall is the duality gap, which a weak penalty keeps far above the error.
            let gap = if l2 > 0.0 { slope.max(0.5 * dot(grad, grad) / l2) } else { slope };
            let remaining = (self.spent - then) * (gap / accuracy).ln() / (steeper / slope).ln();
            // Any other loss will need its metric more than once.
            self.credit = self.credit.max(remaining.min(1e9) / if self.is_quadratic { 1.0 } else { 3.0 });
        }
    }
}

impl Newton {
    fn affordable_shape(&self, costs: Costs, credit: f64) -> Shape {
        let is_paid = |shape: &Shape| !self.is_smooth || costs.metric(*shape) <= credit.max(AFFORDABLE);
        [Shape::Coupled, Shape::Blocks].into_iter().find(is_paid).unwrap_or(Shape::Diagonal)
    }

    fn rebuild(&self, problem: &mut Problem, state: &mut State, x: &[f64]) -> Result<(), Halt> {
        problem.poll()?;
        let shape = self.affordable_shape(state.costs, state.credit);
        // Under a partial metric the pairs hold what it lacks, which is worth more than their age costs.
        if shape != state.metric.shape || shape == Shape::Coupled {
            state.memory.clear();
        }
        (state.metric, state.age) = (composite(problem).metric(x, shape)?, 0.0);
        Ok(())
    }

    fn is_stale(&self, state: &mut State, x: &[f64]) -> bool {
        let cost = state.costs.metric(state.metric.shape);
        self.affordable_shape(state.costs, state.credit) > state.metric.shape
            || !state.is_quadratic
                && state.age >= cost * if state.metric.shape == Shape::Diagonal { 2.0 } else { 0.3 }
                && (state.age >= LONGEST_USE + 3.0 * cost || state.metric.drift(x) > MOST_DRIFT)
    }

    /// Finds the next step, and tells the driver what it should gain.
    fn plan(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { metric, memory, direction, s: scratch, .. } = state;
        if self.is_smooth {
            // A partial metric is scaled to the curvature along the last step.
            let is_partial = metric.shape == Shape::Diagonal || (metric.shape == Shape::Blocks && !state.is_single);
            let gain = memory.newest().filter(|_| is_partial).map_or(1.0, |pair| {
                scratch.copy_from_slice(&pair.y);
                metric.solve(scratch);
                pair.curvature / dot(scratch, &pair.y)
            });
            combine(direction, &now.grad, &now.grad, |g, _| -g);
            memory.solve(direction, None, |v| {
                metric.solve(v);
                crate::vector::scale(v, gain);
            });
        } else {
            metric.constrained_step((&now.x, &now.grad), direction, &mut || problem.poll())?;
        }
        let corners = problem.l1().iter().zip(&now.x).zip(direction.iter());
        let growth = |x: f64, d: f64| if x * (x + d) > 0.0 { d * x.signum() } else { (x + d).abs() - x.abs() };
        state.slope = dot(&now.grad, direction) + corners.map(|((l1, &x), &d)| l1 * growth(x, d)).sum::<f64>();
        now.outlook = Outlook::Expects(0.5 * state.slope.abs());
        Ok(())
    }

    /// If the driver's bound has failed on a point that is as good as optimal, a weak penalty is in its way. A tighter
    /// one is then taken, once the steps since have cost as much.
    fn proves_optimal(problem: &mut Problem, state: &mut State, now: &Iterate) -> Result<bool, Halt> {
        let (costs, decrease) = (state.costs, state.slope.abs());
        if 0.5 * decrease > problem.accuracy || composite(problem).penalty().is_zero() {
            return Ok(false);
        }
        state.overdue += 1.0;
        if state.overdue >= costs.newton_bound() {
            state.overdue = -state.overdue;
            return closes_gap(problem, now, false);
        }
        let share = costs.sample_share(Shape::Coupled);
        let would_do = share < 1.0 && decrease <= 0.5 * share * problem.accuracy;
        Ok(would_do && state.overdue + 1.0 >= costs.metric(Shape::Coupled) && closes_gap(problem, now, true)?)
    }

    /// Plans the exact Newton step, if a bound that failed here has found it.
    fn plans_exact_step(problem: &mut Problem, state: &mut State, now: &Iterate) -> bool {
        let Some(step) = composite(problem).take_newton_step(&now.x) else { return false };
        state.direction.copy_from_slice(&step);
        state.slope = dot(&now.grad, &step);
        true
    }

    /// Takes that step as a last resort, and otherwise ends the run.
    fn step_exactly(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if self.is_smooth
            && !closes_gap(problem, now, false)?
            && Self::plans_exact_step(problem, state, now)
            && self.search(problem, state, now)?
            && state.trial.fun < now.fun
        {
            return self.advance(problem, state, now, true);
        }
        give_up(problem, now)
    }

    /// Moves to the trial point, learns from the move, and plans the next.
    fn advance(
        &self,
        problem: &mut Problem,
        state: &mut State,
        now: &mut Iterate,
        may_rebuild: bool,
    ) -> Result<(), Halt> {
        combine(&mut state.s, &state.trial.x, &now.x, |new, old| new - old);
        combine(&mut state.y, &state.trial.grad, &now.grad, |new, old| new - old);
        now.take_point(&mut state.trial);
        let curvature = dot(&state.s, &state.y);
        state.raise_credit(&now.grad, composite(problem).penalty().least().l2, problem.accuracy);
        if may_rebuild && self.is_stale(state, &now.x) {
            self.rebuild(problem, state, &now.x)?;
        } else if !self.is_smooth {
            state.metric.learn(&state.s, &state.y);
        }
        if self.is_smooth && curvature.is_normal() && curvature > 0.0 && (state.age > 0.0 || !state.memory.is_empty()) {
            let curvature = state.memory.conjugate(&mut state.s, &mut state.y, curvature);
            state.memory.push(&mut state.s, &mut state.y, curvature);
        }
        self.plan(problem, state, now)
    }

    /// Leaves the accepted point in `trial`.
    fn search(&self, problem: &mut Problem, state: &mut State, now: &Iterate) -> Result<bool, Halt> {
        let State { direction, trial, slope, .. } = state;
        let (mut passes, penalty) = (0.0, composite(problem).penalty().clone());
        let bounded = if penalty.is_bounded() { composite(problem).profile().coefficients() } else { 0 };
        let mut sample = |t: f64| {
            combine(&mut trial.x, &now.x, direction, |x, d| x + t * d);
            trial.x[..bounded]
                .iter_mut()
                .zip(penalty.terms())
                .for_each(|(w, term)| *w = w.clamp(term.lower, term.upper));
            if trial.x == now.x {
                return Ok(None);
            }
            trial.differentiate(problem)?;
            passes += 1.0;
            Ok::<_, Halt>(Some(Sample { fun: trial.fun, slope: dot(&trial.grad, direction), linear: t * *slope }))
        };
        let mut is_found = false;
        if self.is_smooth {
            is_found = *slope < 0.0 && LineSearch::new(now.fun, *slope).run(sample)?.is_some();
        } else {
            for t in (0..MOST_HALVINGS).map(|halvings| 0.5_f64.powi(halvings)) {
                let Some(Sample { fun, linear, .. }) = sample(t)? else { break };
                is_found = fun <= now.fun + 1e-4 * linear + ROUNDING * now.fun.abs();
                if is_found || -linear < f64::EPSILON * now.fun.abs() {
                    break;
                }
            }
        }
        (state.spent, state.age) = (state.spent + passes, state.age + passes);
        Ok(is_found)
    }
}

impl Method for Newton {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        let (model, n) = (composite(problem), now.x.len());
        let (costs, profile) = (model.costs(), model.profile().clone());
        let mut state = State {
            costs,
            is_quadratic: profile.is_quadratic(),
            is_single: profile.outputs == 1,
            metric: model.metric(&now.x, self.affordable_shape(costs, 0.0))?,
            memory: Memory::new(n, if self.is_smooth { PAIRS } else { 0 }),
            direction: aligned_zeros(n),
            slope: 0.0,
            trial: now.clone(),
            s: aligned_zeros(n),
            y: aligned_zeros(n),
            spent: 0.0,
            age: 0.0,
            overdue: 0.0,
            credit: 0.0,
            mark: None,
            progress: Progress::NONE,
        };
        self.plan(problem, &mut state, now)?;
        Ok(state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if Self::proves_optimal(problem, state, now)? {
            return Ok(());
        }
        Self::plans_exact_step(problem, state, now);
        if state.progress.has_ceased(now.fun, state.slope.abs()) {
            return self.step_exactly(problem, state, now);
        }
        while !self.search(problem, state, now)? {
            if state.metric.origin == now.x && state.memory.is_empty() {
                return self.step_exactly(problem, state, now);
            }
            state.memory.clear();
            self.rebuild(problem, state, &now.x)?;
            self.plan(problem, state, now)?;
        }
        self.advance(problem, state, now, true)
    }

    /// The gap bounds only the square of the error in x. So the exact Newton step is taken if the certificate has paid
    /// for it, and if the gap was asked for to rounding, the steps go on while they still gain digits.
    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        let steps = if problem.accuracy <= 10.0 * ROUNDING * now.fun.abs() { MOST_POLISH } else { 0 };
        if let Some((point, rounding)) = composite(problem).polished(&now.x)? {
            state.trial.x = point;
            match state.trial.differentiate(problem) {
                Ok(()) if state.trial.fun <= now.fun + rounding => self.advance(problem, state, now, false)?,
                Err(Halt::Failed(error)) => return Err(error.into()),
                _ => return Ok(true),
            }
            if state.is_quadratic {
                return Ok(true);
            }
        }
        for _ in 0..steps {
            let slope = state.slope;
            if -slope <= NEGLIGIBLE * now.fun.abs() {
                break;
            }
            combine(&mut state.trial.x, &now.x, &state.direction, |x, d| x + d);
            let (penalty, coefficients) =
                (composite(problem).penalty().clone(), composite(problem).profile().coefficients());
            let entries = state.trial.x[..coefficients].iter_mut().zip(penalty.terms());
            entries.for_each(|(w, term)| *w = w.clamp(term.lower, term.upper));
            match state.trial.differentiate(problem) {
                Ok(()) if state.trial.fun <= now.fun + 4.0 * f64::EPSILON * now.fun.abs() => {}
                Err(Halt::Failed(error)) => return Err(error.into()),
                _ => break,
            }
            self.advance(problem, state, now, false)?;
            if state.slope < slope {
                break;
            }
        }
        Ok(true)
    }

    fn describe(&self, state: &State) -> Option<String> {
        let scheme = if self.is_smooth { "quasi-Newton" } else { "proximal quasi-Newton" };
        let geometry = match state.metric.shape {
            Shape::Diagonal => "the centred and scaled columns",
            Shape::Blocks if !state.is_single => "a Gram matrix for each class",
            _ => "the Gram matrix",
        };
        Some(format!("auto: {scheme} steps in the geometry of {geometry}"))
    }
}
