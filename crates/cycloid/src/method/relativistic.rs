//! Relativistic gradient descent (França, Sulam, Robinson and Vidal, 2020): a conformal symplectic splitting with the
//! kinetic energy √(1 + Δ‖v‖²), so that no step is longer than 2/√Δ however steep f is.

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::error::require;
use crate::vector::{combine, dot_difference, norm, squared_distance};
use crate::{Error, Halt, Iterate, Method, Problem};

const NAME: &str = "relativistic";
const TEXTBOOK_MOMENTUM: f64 = 0.9;

settings! {
    /// Momentum with a speed limit, on the reals.
    Relativistic = "relativistic" {
        /// A fixed step, in place of backtracking.
        "step" step: f64 = positive,
        /// The share of the velocity that is kept: by default 0.9 with a step, and k/(k + 3) without.
        "momentum" momentum: f64 = positive,
        /// Δ, for moves no longer than 2/√Δ. By default it is 1 with a step, and without one the limit is the size of x.
        "delta" delta: f64 = number,
        /// Whether the momentum is dropped when it points uphill. It is, unless there is a step.
        "restart" restart: bool = flag,
    }
}

impl Relativistic {
    fn checked(self) -> Result<Choice<'static>, Error> {
        require!(self.momentum.is_none_or(|momentum| momentum < 1.0), "{NAME}: momentum must lie between 0 and 1");
        require!(self.delta.is_none_or(|delta| delta >= 0.0), "{NAME}: delta must not be negative");
        named(self)
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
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
        self.to_string()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(self.name())
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        problem.require_euclidean(NAME)?;
        let (v, size) = (vec![0.0; now.x.len()], StepSize::new(self.step, &now.grad));
        Ok(State { k: 0, next_v: v.clone(), v, y: now.clone(), next: now.clone(), size })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { k, v, next_v, y, next, size } = state;
        let (momentum, delta) =
            (self.momentum.or(self.step.and(Some(TEXTBOOK_MOMENTUM))), self.delta.or(self.step.and(Some(1.0))));
        let slowness = delta.map_or_else(|| norm(&now.x).max(1.0).recip(), f64::sqrt);
        let drift = |speed: f64| (slowness * speed).hypot(1.0).recip();
        // The half frictions at the end of one step and at the start of the next make one whole.
        let mu = if *k == 0 { 0.0 } else { momentum.unwrap_or(*k as f64 / (*k as f64 + 3.0)) };
        let carried = mu * drift(mu * norm(v));
        combine(&mut y.x, &now.x, v, |x, v| x + carried * v);
        y.differentiate_beside(problem, now)?;
        if !y.has_grad {
            size.refuse()?;
            *k = 0;
            return Method::step(self, problem, state, now);
        }
        loop {
            let s = size.step;
            combine(next_v, v, &y.grad, |v, grad| mu * v - s * grad);
            let driven = drift(norm(next_v));
            combine(&mut next.x, &y.x, next_v, |y, v| y + driven * v);
            size.evaluate(problem, next)?;
            // Each step drifts twice, so a mode is stable only for half the step of the gradient method.
            let allowed = squared_distance(&next.x, &y.x) / (4.0 * s);
            if size.accepts(problem, &Tangent::at(y), next, allowed)? {
                problem.note_step(s);
                break;
            }
            if !next.fun.is_finite() && *k > 0 {
                *k = 0;
                return Method::step(self, problem, state, now);
            }
        }
        if *k > 0 {
            size.restrain();
        } else if next.x == now.x {
            size.note_standstill()?;
        }
        let is_uphill = next.fun > now.fun || dot_difference(&y.grad, &next.x, &now.x) >= 0.0;
        *k = if self.restart.unwrap_or(self.step.is_none()) && is_uphill { 0 } else { *k + 1 };
        std::mem::swap(v, next_v);
        now.take_point(next);
        Ok(())
    }

    resumable!();
}
