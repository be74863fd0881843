//! Relativistic gradient descent (França, Sulam, Robinson and Vidal, 2020): a conformal symplectic splitting with the
//! kinetic energy √(1 + Δ‖v‖²), so that no step is longer than 2/√Δ however steep f is.

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent, with_step};
use super::{Spelling, named, resumable};
use crate::error::require;
use crate::spec::Entry;
use crate::vector::{combine, dot_difference, norm, squared_distance};
use crate::{Halt, Iterate, Method, Problem};

const NAME: &str = "relativistic";
const TEXTBOOK_MOMENTUM: f64 = 0.9;

pub(super) const SPELLING: Spelling = Entry {
    name: NAME,
    keys: &["step", "momentum", "delta", "restart"],
    build: |spec| {
        let (step, momentum, delta) = (spec.positive("step")?, spec.positive("momentum")?, spec.number("delta")?);
        require!(momentum.is_none_or(|momentum| momentum < 1.0), "{NAME}: momentum must lie between 0 and 1");
        require!(delta.is_none_or(|delta| delta >= 0.0), "{NAME}: delta must not be negative");
        let (momentum, delta) = (momentum.or(step.map(|_| TEXTBOOK_MOMENTUM)), delta.or(step.map(|_| 1.0)));
        named(Relativistic { step, momentum, delta, restart: spec.flag("restart")?.unwrap_or(step.is_none()) })
    },
};

/// Without a step the momentum rises as k/(k + 3), and the speed limit is the size of x.
struct Relativistic {
    step: Option<f64>,
    momentum: Option<f64>,
    delta: Option<f64>,
    restart: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The steps since the last restart.
    k: usize,
    /// The velocity, before the friction that ends the last step.
    v: Vec<f64>,
    next_v: Vec<f64>,
    y: Iterate,
    next: Iterate,
    size: StepSize,
}

impl Method for Relativistic {
    type State = State;

    fn name(&self) -> String {
        with_step(NAME, self.step)
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(self.name())
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        problem.require_euclidean(NAME)?;
        let (v, size) = (vec![0.0; now.x.len()], StepSize::new(self.step, &now.grad));
        Ok(State { k: 0, next_v: v.clone(), v, y: now.clone(), next: now.clone(), size })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { k, v, next_v, y, next, size } = state;
        let slowness = self.delta.map_or_else(|| norm(&now.x).max(1.0).recip(), f64::sqrt);
        let drift = |speed: f64| (slowness * speed).hypot(1.0).recip();
        // The half frictions at the end of one step and at the start of the next make one whole.
        let mu = if *k == 0 { 0.0 } else { self.momentum.unwrap_or(*k as f64 / (*k as f64 + 3.0)) };
        let carried = mu * drift(mu * norm(v));
        combine(&mut y.x, &now.x, v, |x, v| x + carried * v);
        y.differentiate(problem)?;
        if !y.has_grad {
            size.refuse()?;
            *k = 0;
            return self.step(problem, state, now);
        }
        loop {
            let s = size.step;
            combine(next_v, v, &y.grad, |v, grad| mu * v - s * grad);
            let driven = drift(norm(next_v));
            combine(&mut next.x, &y.x, next_v, |y, v| y + driven * v);
            next.evaluate(problem)?;
            // Each step drifts twice, so a mode is stable only for half the step of the gradient method.
            let allowed = squared_distance(&next.x, &y.x) / (4.0 * s);
            if size.accepts(problem, &Tangent::at(y), next, allowed)? {
                break;
            }
            if !next.fun.is_finite() && *k > 0 {
                *k = 0;
                return self.step(problem, state, now);
            }
        }
        if *k > 0 {
            size.restrain();
        } else if next.x == now.x {
            size.note_standstill()?;
        }
        let is_uphill = next.fun > now.fun || dot_difference(&y.grad, &next.x, &now.x) >= 0.0;
        *k = if self.restart && is_uphill { 0 } else { *k + 1 };
        std::mem::swap(v, next_v);
        now.take_point(next);
        Ok(())
    }

    resumable!();
}
