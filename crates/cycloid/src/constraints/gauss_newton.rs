//! A round in the geometry B + JᵀρJ: the penalty's curvature comes from the Jacobian, and only that of f + Σ λᵢcᵢ is
//! learned, by damped BFGS (Powell, 1978). As ρ grows these are the steps of sequential quadratic programming.
//!
//! A step that the bend of the constraints spoils is corrected to second order (Fletcher, 1982).

use std::cell::RefCell;

use super::lagrangian::{Lagrangian, Point};
use super::subproblem::{Linearised, Subproblem};
use crate::descent::line_search::ROUNDING;
use crate::linalg::{Cholesky, multiply};
use crate::vector::{add_scaled, blend, combine, dot, scale};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// Above this many variables, the dense algebra of a step costs more than the evaluations that it saves.
pub const MOST_VARIABLES: usize = 500;
const SUFFICIENT_DECREASE: f64 = 1e-4;
const MOST_CORRECTIONS: usize = 3;
const MOST_TRIALS: usize = 25;
/// An update keeps at least this share of the curvature along the step.
const DAMPING: f64 = 0.2;
const MOST_EASING: f64 = 0.01;
/// The round has stalled after this many steps in a row that gain only rounding.
const MOST_IDLE: usize = 5;

/// What one round hands on to the next.
pub struct Learned {
    /// B, and the diagonal that it is before any step.
    metric: Vec<f64>,
    blank: Vec<f64>,
    updates: usize,
    factor: Cholesky,
    subproblem: Subproblem,
    /// The multipliers that the last subproblem found.
    pub multipliers: Vec<f64>,
}

impl Learned {
    pub fn new(lagrangian: &Lagrangian, blank: Vec<f64>) -> Self {
        let (n, subproblem) = (blank.len(), Subproblem::new(&lagrangian.f, &lagrangian.penalty));
        let multipliers = lagrangian.penalty.multipliers.clone();
        let mut learned =
            Self { metric: vec![0.0; n * n], blank, updates: 0, factor: Cholesky::new(n), subproblem, multipliers };
        learned.forget();
        learned
    }

    pub fn forget(&mut self) {
        self.metric.fill(0.0);
        self.metric
            .iter_mut()
            .step_by(self.blank.len() + 1)
            .zip(&self.blank)
            .for_each(|(entry, blank)| *entry = *blank);
        self.updates = 0;
    }

    /// Takes in a step s and the change y of the Lagrangian's gradient.
    fn learn(&mut self, s: &[f64], y: &mut [f64], bent: &mut [f64]) {
        multiply(&self.metric, s, bent);
        let (mut expected, mut found) = (dot(s, bent), dot(s, y));
        if !(expected.is_normal() && expected > 0.0 && found.is_finite()) {
            return;
        }
        // BFGS is quick to raise a curvature and slow to lower one, so a first guess that is too stiff is eased as a whole.
        if self.updates == 0 && found > 0.0 {
            let ease = (found / expected).clamp(MOST_EASING, 1.0);
            scale(&mut self.metric, ease);
            scale(bent, ease);
            expected *= ease;
        }
        if found < DAMPING * expected {
            blend(y, bent, (DAMPING * expected - found) / (expected - found));
            found = DAMPING * expected;
        }
        for (i, row) in self.metric.chunks_exact_mut(s.len()).enumerate() {
            add_scaled(row, y[i] / found, y);
            add_scaled(row, -bent[i] / expected, bent);
        }
        self.updates += 1;
    }
}

pub struct GaussNewton<'r, 'a> {
    pub lagrangian: &'r RefCell<Lagrangian<'a>>,
    pub learned: &'r RefCell<Learned>,
}

pub struct State {
    here: Point,
    step: Vec<f64>,
    /// The decrease that the model expects of the step.
    expected: f64,
    /// The step after correction, and the values of c that would have given it.
    corrected: Vec<f64>,
    values: Vec<f64>,
    trial: Iterate,
    change: Vec<f64>,
    idle: usize,
}

impl GaussNewton<'_, '_> {
    /// Finds the step from `now`, which is the Lagrangian's last point.
    fn aim(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let (lagrangian, learned) = (self.lagrangian.borrow(), &mut *self.learned.borrow_mut());
        if !learned.factor.factor(&learned.metric) {
            learned.forget();
            if !learned.factor.factor(&learned.metric) {
                return Err(Halt::stalled("the problem's scale is beyond the arithmetic"));
            }
        }
        let (State { here, step, values, change, .. }, penalty) = (&mut *state, &lagrangian.penalty);
        let model = Linearised { point: here, values: &here.values, penalty, metric: &learned.factor };
        learned.subproblem.solve(problem, &model, step)?;
        learned.subproblem.multipliers(&mut learned.multipliers);
        multiply(&here.jacobian, step, values);
        add_scaled(values, 1.0, &here.values);
        multiply(&learned.metric, step, change);
        let bend = 0.5 * dot(step, change);
        let relief = penalty.value(&here.values) - penalty.value(values);
        state.expected = (relief - dot(&here.grad, step) - bend).max(bend);
        now.outlook = Outlook::Expects(state.expected);
        Ok(())
    }

    /// Corrects the step for the way in which c bent on the way to the last trial.
    fn correct(&self, problem: &mut Problem, state: &mut State) -> Result<(), Halt> {
        let (lagrangian, learned) = (self.lagrangian.borrow(), &mut *self.learned.borrow_mut());
        let State { here, corrected, values, .. } = state;
        multiply(&here.jacobian, corrected, values);
        values.iter_mut().zip(&lagrangian.last.values).for_each(|(linear, found)| *linear = found - *linear);
        let model = Linearised { point: here, values, penalty: &lagrangian.penalty, metric: &learned.factor };
        learned.subproblem.solve(problem, &model, corrected)
    }

    /// Evaluates the point at t on the arc that leaves along the step and ends at the corrected one.
    fn visit(problem: &mut Problem, state: &mut State, t: f64) -> Result<f64, Halt> {
        let State { here, step, corrected, trial, .. } = state;
        combine(&mut trial.x, step, corrected, |step, corrected| t * ((1.0 - t) * step + t * corrected));
        add_scaled(&mut trial.x, 1.0, &here.x);
        if !problem.region.project(&mut trial.x) {
            return Ok(f64::INFINITY);
        }
        trial.evaluate(problem).map(|()| trial.fun)
    }

    /// Leaves a lower point in `trial`, differentiated, if there is one.
    fn search(&self, problem: &mut Problem, state: &mut State, now: &Iterate) -> Result<bool, Halt> {
        let noise = (ROUNDING * now.fun.abs()).max(4.0 * self.lagrangian.borrow().f.noise());
        let expected = state.expected;
        let is_enough = |fun: f64, t: f64| fun <= now.fun - SUFFICIENT_DECREASE * t * expected + noise;
        state.corrected.copy_from_slice(&state.step);
        let mut fun = Self::visit(problem, state, 1.0)?;
        for _ in 0..MOST_CORRECTIONS {
            if !fun.is_finite() || is_enough(fun, 1.0) || !self.is_spoilt_by_bend(state, now.fun, fun) {
                break;
            }
            state.change.copy_from_slice(&state.corrected);
            self.correct(problem, state)?;
            let before = fun;
            fun = Self::visit(problem, state, 1.0)?;
            if fun.is_nan() || fun >= before {
                state.corrected.copy_from_slice(&state.change);
                fun = before;
                break;
            }
        }
        let mut t = 1.0;
        for _ in 0..MOST_TRIALS {
            if state.trial.x == now.x {
                break;
            }
            if is_enough(fun, t) {
                state.trial.differentiate(problem)?;
                if state.trial.has_grad {
                    return Ok(true);
                }
            }
            // The minimiser of the parabola whose first slope is −2·expected.
            let share = expected * t / (fun - now.fun + 2.0 * expected * t);
            t *= if share.is_nan() { 0.1 } else { share.clamp(0.1, 0.5) };
            fun = Self::visit(problem, state, t)?;
        }
        Ok(false)
    }

    /// Whether most of the rise at the last trial is due to the penalty rather than to f + Σ λᵢcᵢ.
    fn is_spoilt_by_bend(&self, state: &State, from: f64, to: f64) -> bool {
        let (lagrangian, learned) = (self.lagrangian.borrow(), self.learned.borrow());
        let (here, there) = (&state.here, &lagrangian.last);
        let linear = |i: usize| here.values[i] + dot(here.row(i), &state.corrected);
        let bent: f64 = learned.multipliers.iter().enumerate().map(|(i, y)| y * (there.values[i] - linear(i))).sum();
        let plain = there.fun - here.fun - dot(&here.grad, &state.corrected) + bent;
        there.x == state.trial.x && plain < 0.5 * (to - from + 2.0 * state.expected)
    }
}

impl Method for GaussNewton<'_, '_> {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: quasi-Newton in the geometry of the constraints' Jacobian".into())
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        now.differentiate(problem)?;
        let (here, zeros) = (self.lagrangian.borrow().last.clone(), vec![0.0; now.x.len()]);
        let (step, corrected, change, values) = (zeros.clone(), zeros.clone(), zeros, here.values.clone());
        let mut state = State { here, step, expected: 0.0, corrected, values, trial: now.clone(), change, idle: 0 };
        self.aim(problem, &mut state, now).map(|()| state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if state.idle >= MOST_IDLE {
            return Err(Halt::stalled("the steps lower the objective by no more than rounding"));
        }
        while !self.search(problem, state, now)? {
            if self.learned.borrow().updates == 0 || state.expected <= problem.accuracy {
                return Err(Halt::stalled("no step along the descent direction lowers the objective"));
            }
            self.learned.borrow_mut().forget();
            self.aim(problem, state, now)?;
        }
        state.idle = if now.fun - state.trial.fun > ROUNDING * now.fun.abs() { 0 } else { state.idle + 1 };
        now.take_point(&mut state.trial);
        {
            let (there, learned) = (&self.lagrangian.borrow().last, &mut *self.learned.borrow_mut());
            let State { here, step, corrected, change, values, .. } = &mut *state;
            combine(step, &there.x, &here.x, |x, before| x - before);
            combine(change, &there.grad, &here.grad, |grad, before| grad - before);
            there.add_rows(&learned.multipliers, change);
            values.iter_mut().zip(&learned.multipliers).for_each(|(negated, y)| *negated = -y);
            here.add_rows(values, change);
            learned.learn(step, change, corrected);
            here.clone_from(there);
        }
        self.aim(problem, state, now)
    }
}
