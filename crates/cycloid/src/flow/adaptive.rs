//! The flow by Dormand and Prince's method of order 8, with its dense output.
//!
//! The solver's right side cannot fail, so a refused stage returns NaN, which makes it try a shorter step.

use std::cell::RefCell;

use ivp::dense::StepInterpolant;
use ivp::ivp::FirstOrderSystem;
use ivp::methods::DOP853;
use ivp::solout::{ControlFlag, SolOut};

use super::equation::{Refusal, refusal};
use super::integration::Integration;
use crate::Halt;
use crate::vector::{all_finite, norm, squared_distance};

/// A rescaled gradient flow has arrived when so many steps together have moved it by only so many tolerances.
const ARRIVAL: (usize, f64) = (20, 100.0);

struct Solve<'c, 'r, 'p> {
    integration: &'c mut Integration<'r, 'p>,
    /// The last accepted time and state. The state is x and then w, or w alone without mass.
    t: f64,
    state: Vec<f64>,
    step: f64,
    refusal: Option<Refusal>,
    halt: Option<Halt>,
    /// The steps so far, and the state when the test for arrival was last made.
    milestone: (usize, Vec<f64>),
    between: Vec<f64>,
    unused_velocity: Vec<f64>,
}

/// Continues from the state of `integration` to its last time.
pub(super) fn solve(integration: &mut Integration, first_step: f64) -> Result<(), Halt> {
    let (phase, end) = (&integration.phase, integration.end());
    let (n, t) = (phase.x.len(), phase.t);
    let state = if integration.equation.mass == 0.0 { phase.w.clone() } else { [&phase.x[..], &phase.w].concat() };
    let (milestone, between, unused_velocity) = ((0, state.clone()), state.clone(), vec![0.0; n]);
    let solve = Solve {
        integration,
        t,
        state,
        step: first_step,
        refusal: None,
        halt: None,
        milestone,
        between,
        unused_velocity,
    };
    let shared = RefCell::new(solve);
    loop {
        let solve = shared.borrow();
        let (t, state, rtol) = (solve.t, solve.state.clone(), solve.integration.tolerance);
        let absolute = solve.integration.absolute_tolerances();
        let atol: Vec<f64> =
            (0..state.len()).map(|i| if i + n < state.len() { absolute.x } else { absolute.w }).collect();
        let first_step = Some(solve.step.min(end - t));
        let solver = DOP853 { first_step, max_steps: usize::MAX, stiff_test: usize::MAX, ..DOP853::default() };
        drop(solve);
        let outcome =
            solver.solve(&System(&shared), t, &state, end, rtol.into(), atol.into(), Some(&mut System(&shared)));
        let mut solve = shared.borrow_mut();
        if let Some(halt) = solve.halt.take() {
            return Err(halt);
        }
        if solve.integration.due(end).is_none() {
            return Ok(());
        }
        if !outcome.is_ok_and(|outcome| outcome.status == ivp::status::Status::UserInterrupt) {
            return Err(solve.integration.breakdown(solve.t, &solve.state[..n], solve.refusal));
        }
    }
}

impl Solve<'_, '_, '_> {
    fn load(integration: &mut Integration, t: f64, state: &[f64]) {
        let (phase, n) = (&mut integration.phase, integration.problem.dimension());
        (phase.t, phase.fun) = (t, f64::NAN);
        phase.x.copy_from_slice(&state[..n]);
        phase.w.copy_from_slice(&state[state.len() - n..]);
    }

    fn derivative(&mut self, t: f64, state: &[f64], out: &mut [f64]) -> Result<bool, Halt> {
        if !all_finite(state) {
            return Ok(false);
        }
        Self::load(self.integration, t, state);
        let (velocity, force) = out.split_at_mut(state.len() - self.unused_velocity.len());
        let velocity = if velocity.is_empty() { &mut self.unused_velocity } else { velocity };
        let refused = refusal(self.integration.derivative(velocity, force))?;
        self.refusal = refused.or(self.refusal);
        Ok(refused.is_none())
    }

    /// Records a step. False if the solver must start again from the last good state.
    fn accept(&mut self, t: f64, state: &[f64], dense: &StepInterpolant) -> Result<bool, Halt> {
        // The solver does not check the stages that only its dense output uses.
        dense.interpolate(0.5 * (self.t + t), &mut self.between);
        if !all_finite(&self.between) {
            self.step = 0.25 * (t - self.t);
            return Ok(false);
        }
        let is_last = self.integration.end() - t <= 4.0 * f64::EPSILON * t.abs().max(self.t.abs());
        while let Some(due) = self.integration.due(if is_last { self.integration.end() } else { t }) {
            dense.interpolate(due, &mut self.between);
            Self::load(self.integration, due, &self.between);
            self.integration.record(None).map_err(|stop| stop.at(due, "lower rtol"))?;
        }
        (self.step, self.t, self.refusal) = (t - self.t, t, None);
        self.state.copy_from_slice(state);
        let (x, w) = (&state[..self.unused_velocity.len()], &state[state.len() - self.unused_velocity.len()..]);
        if self.integration.equation.rescaling > 0.0 && self.has_arrived() {
            self.unused_velocity.fill(0.0);
            while let Some(due) = self.integration.due(self.integration.end()) {
                Self::load(self.integration, due, state);
                self.integration.record(Some(&self.unused_velocity)).map_err(|stop| stop.at(due, "lower rtol"))?;
            }
            return Ok(false);
        }
        self.between[..x.len()].copy_from_slice(&self.integration.phase.x);
        self.integration.watch(t, &self.between[..x.len()])?;
        Ok(!self.integration.learn_sizes(x, w))
    }

    /// The rescaled flow reaches a sharp minimum in finite time, and a solver then chatters around it for ever.
    fn has_arrived(&mut self) -> bool {
        let (steps, then) = &mut self.milestone;
        *steps += 1;
        if *steps % ARRIVAL.0 != 0 {
            return false;
        }
        let unit = self.integration.tolerance * norm(then) + self.integration.absolute_tolerances().w;
        let moved = squared_distance(then, &self.state).sqrt();
        then.copy_from_slice(&self.state);
        moved <= ARRIVAL.1 * unit
    }
}

/// The solver holds the right side and the observer at once, so they share the solve through a cell.
struct System<'s, 'c, 'r, 'p>(&'s RefCell<Solve<'c, 'r, 'p>>);

impl System<'_, '_, '_, '_> {
    fn succeeds(&self, work: impl FnOnce(&mut Solve) -> Result<bool, Halt>) -> bool {
        let solve = &mut *self.0.borrow_mut();
        solve.halt.is_none() && work(solve).map_err(|halt| solve.halt = Some(halt)).unwrap_or(false)
    }
}

impl FirstOrderSystem for System<'_, '_, '_, '_> {
    fn derivative(&self, t: f64, state: &[f64], out: &mut [f64]) {
        if !self.succeeds(|solve| solve.derivative(t, state, out)) {
            out.fill(f64::NAN);
        }
    }
}

impl SolOut for System<'_, '_, '_, '_> {
    fn solout(&mut self, _: f64, t: &mut f64, state: &mut [f64], dense: Option<&StepInterpolant>) -> ControlFlag {
        let goes_on = self.succeeds(|solve| dense.map_or(Ok(true), |dense| solve.accept(*t, state, dense)));
        if goes_on { ControlFlag::Continue } else { ControlFlag::Interrupt }
    }
}
