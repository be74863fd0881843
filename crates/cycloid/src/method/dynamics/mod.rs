//! Minimising by integrating the flow: `euler`, `runge-kutta` and `symplectic`.
//!
//! With a step each is the bare scheme, which has no guarantee: a mode of curvature λ oscillates at
//! ω = √(λ e^(2α+β)/m), and grows once ωδ passes 2 (2√2 for Runge-Kutta). Without one, see [`pacing`].

mod pacing;
pub(super) mod typed;

use serde::{Deserialize, Serialize};

use super::manifold::{OnManifold, Rattle};
use super::{Spelling, named, resumable};
use crate::error::require;
use crate::flow::equation::{Equation, Phase, refusal};
use crate::flow::integrator::{Integrator, NAIVE_KEYS, SYMPLECTIC_KEYS, Scheme, Stages};
use crate::schedule::Polynomial;
use crate::spec::{Entry, Spec};
use crate::vector::{dot_difference, norm, squared_distance};
use crate::{Error, Halt, Iterate, Method, Problem, Schedule, UserError};
use pacing::Pacing;

pub(super) const EULER: Spelling =
    Entry { name: "euler", keys: NAIVE_KEYS, build: |spec| named(Dynamics::new(Integrator::euler(spec)?, spec)?) };
pub(super) const RUNGE_KUTTA: Spelling = Entry {
    name: "runge-kutta",
    keys: NAIVE_KEYS,
    build: |spec| named(Dynamics::new(Integrator::runge_kutta(spec)?, spec)?),
};
pub(super) const SYMPLECTIC: Spelling = Entry {
    name: "symplectic",
    keys: SYMPLECTIC_KEYS,
    build: |spec| named(Dynamics::new(Integrator::symplectic(spec)?, spec)?),
};

/// Temporal looping winds the clock back by this factor, but not below this time (Duruisseaux and Leok, 2023).
const LOOP: (f64, f64) = (0.8, 1e-3);

/// What follows a move that went uphill.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Restart {
    /// Nothing.
    Never,
    /// The momentum is dropped and the clock runs on.
    Momentum,
    /// The flow starts again from x.
    Whole,
}

struct Dynamics {
    integrator: Integrator,
    mass: f64,
    t0: Option<f64>,
    restart: Restart,
    looping: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    phase: Phase,
    /// The state before the step.
    before: Phase,
    stages: Stages,
    t0: f64,
    pacing: Pacing,
}

impl Dynamics {
    fn new(integrator: Integrator, spec: &Spec) -> Result<Self, Error> {
        let (name, mass) = (&integrator.name, spec.number("mass")?.unwrap_or(1.0));
        require!(mass >= 0.0, "{name}: mass must be zero or a positive number");
        let restart = match spec.text("restart").map(str::to_ascii_lowercase).as_deref() {
            None if integrator.step.is_some() => Restart::Never,
            Some("false") => Restart::Never,
            None | Some("true") => Restart::Whole,
            Some("momentum") => Restart::Momentum,
            Some(_) => return Err(Error::Input(format!("{name}: restart must be true, false or momentum"))),
        };
        let (t0, looping) = (spec.number("t0")?, spec.flag("looping")?.unwrap_or(false));
        Ok(Self { integrator, mass, t0, restart, looping })
    }

    /// The flow under the method's own schedule, or else the problem's, or else the default.
    fn equation<'s, 'p: 's>(&'s self, problem: &Problem<'p>) -> Equation<'s> {
        let own = self.integrator.schedule.as_deref().map(|own| own as &dyn Schedule);
        let schedule = own.or(problem.schedule()).unwrap_or(&Polynomial::NESTEROV);
        Equation { schedule, mass: self.mass, rescaling: 0.0 }
    }

    /// The earliest time from which the scheme is sound: pδ for the naive ones, where δe^α has fallen to 1.
    fn usual_start(&self, schedule: &dyn Schedule) -> Result<f64, UserError> {
        let Some(step) = self.integrator.step else { return Ok(0.0) };
        Ok(match self.integrator.scheme {
            _ if !schedule.is_singular(0.0)? => 0.0,
            Scheme::Leapfrog | Scheme::Composed => 0.0,
            Scheme::Direct { .. } => step,
            Scheme::Euler | Scheme::RungeKutta => step * step * schedule.at(step)?.alpha.exp(),
        })
    }

    fn fixed_step(&self, problem: &mut Problem, state: &mut State, step: f64) -> Result<(), Halt> {
        let (equation, State { phase, stages, .. }) = (self.equation(problem), state);
        let to = self.integrator.next_time(&equation, phase.t, step)?;
        let outcome = self.integrator.scheme.advance(&equation, problem, phase, stages, to);
        outcome.map_err(|stop| stop.at(to, "shorten the step, or leave it out"))
    }

    /// Notes w and, for a mass of 1, the flow's Lyapunov function. A discrete scheme need not keep it from rising.
    fn note(&self, problem: &mut Problem, phase: &mut Phase) -> Result<(), Halt> {
        if problem.optimum().is_some() && self.mass == 1.0 && refusal(phase.settle(problem))?.is_none() {
            let schedule = self.equation(problem).schedule;
            let weight = if schedule.is_singular(phase.t)? { 0.0 } else { schedule.at(phase.t)?.beta.exp() };
            problem.note_state(
                &phase.z,
                phase.fun,
                weight,
                schedule.lyapunov_weight(phase.t)?.map_or(1.0, f64::exp),
            )?;
        }
        problem.note_dual(&phase.w);
        Ok(())
    }

    /// Winds the clock back once the next kick would outweigh the last move.
    fn wind_back(&self, problem: &mut Problem, State { phase, before, .. }: &mut State) -> Result<(), Halt> {
        let (t, step, moved) = (before.t, phase.t - before.t, squared_distance(&phase.x, &before.x).sqrt());
        let schedule = self.equation(problem).schedule;
        let at = schedule.at(phase.t)?;
        if step * step * (2.0 * at.alpha + at.beta).exp() * phase.t.powi(3) * norm(&phase.grad) > t * moved {
            phase.t = (LOOP.0 * phase.t).max(LOOP.1);
            if matches!(self.integrator.scheme, Scheme::Direct { .. }) {
                // That scheme's own momentum is r = e^γ (w − ∇h(x)), which the clock leaves alone.
                phase.grow_momentum(problem, (at.gamma - schedule.at(phase.t)?.gamma).exp_m1())?;
            }
        }
        Ok(())
    }
}

impl Method for Dynamics {
    type State = State;

    fn name(&self) -> String {
        self.integrator.name.clone()
    }

    fn is_textbook(&self) -> bool {
        self.integrator.step.is_some()
    }

    fn follows_schedule(&self) -> bool {
        self.integrator.schedule.is_none()
    }

    fn on_manifold(&self) -> Option<OnManifold> {
        let Self { integrator: Integrator { ref scheme, ref step, ref name, .. }, t0, restart, .. } = *self;
        if matches!(scheme, Scheme::Euler | Scheme::RungeKutta) {
            return None;
        }
        // A schedule cannot be copied, so it is read again from the text form.
        let own = typed::dynamics(name).ok()?.integrator;
        let is_plain = matches!(scheme, Scheme::Leapfrog) && own.pace.is_none() && self.mass == 1.0 && !self.looping;
        Some(OnManifold::new(Rattle { name: name.clone(), step: *step, schedule: own.schedule, t0, restart, is_plain }))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let equation = self.equation(problem);
        self.integrator.check(&equation, problem)?;
        let t0 = self.t0.map_or_else(|| self.usual_start(equation.schedule), Ok)?;
        let is_defined = equation.schedule.at(t0 + self.integrator.step.unwrap_or(LOOP.1).min(LOOP.1))?.is_finite();
        require!(is_defined, "{}: the schedule is not defined from t0 = {t0}", self.integrator.name);
        let mut phase = Phase::at_rest(problem, &now.x, t0)?;
        phase.fun = now.fun;
        phase.grad.copy_from_slice(&now.grad);
        let pacing = Pacing::new(problem, &mut phase)?;
        self.note(problem, &mut phase)?;
        Ok(State { before: phase.clone(), phase, stages: Stages::new(now.x.len()), t0, pacing })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        state.before.copy_from(&state.phase);
        let has_slowed = match self.integrator.step {
            Some(step) => self.fixed_step(problem, state, step).map(|()| false)?,
            None => pacing::step(self, problem, state)?,
        };
        problem.note_step(state.phase.t - state.before.t);
        if self.looping {
            self.wind_back(problem, state)?;
        }
        let State { phase, before, .. } = state;
        if self.restart != Restart::Never && (has_slowed || dot_difference(&phase.grad, &phase.x, &before.x) > 0.0) {
            phase.stop(problem)?;
            state.pacing.restart(phase.fun);
            if self.restart == Restart::Whole {
                phase.t = state.t0;
            }
        }
        now.x.copy_from_slice(&phase.x);
        now.grad.copy_from_slice(&phase.grad);
        (now.fun, now.has_grad) = (phase.fun, true);
        self.note(problem, phase)
    }

    resumable!();
}
