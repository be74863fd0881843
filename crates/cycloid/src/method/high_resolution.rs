//! The discretisation of the high-resolution equation, in which a difference of gradients damps by the Hessian
//! (Shi, Du, Jordan and Su, 2022):
//!
//! xₖ₊₁ = xₖ − s·gₖ + k/(k + r)·(xₖ − xₖ₋₁ − b·s·(gₖ − gₖ₋₁)).
//!
//! It is stable for sL < 4/(1 + 2b). With r = 3 and b = 1 these are the points at which Nesterov's method takes its
//! gradients, and min ‖gᵢ‖² falls as 1/k³. For a known μ the momentum is the constant 1/(1 + 2√(μs)).

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::error::require;
use crate::vector::{dot_difference, squared_distance};
use crate::{Error, Halt, Iterate, Method, Problem, Rate};

const NAME: &str = "high-resolution";

settings! {
    /// Momentum that is damped by the Hessian, on the reals.
    HighResolution = "high-resolution" {
        /// A fixed step, in place of backtracking.
        "step" step: f64 = positive,
        /// The friction, by default 3.
        "r" r: f64 = positive,
        /// The weight of the Hessian's damping, by default 1.
        "b" b: f64 = number,
        /// The strong convexity of f, which makes the momentum constant.
        "mu" mu: f64 = positive,
        /// Whether the momentum is dropped when it points uphill. It is, unless there is a step.
        "restart" restart: bool = flag,
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// The steps since the last restart.
    k: usize,
    last: Iterate,
    next: Iterate,
    size: StepSize,
}

impl HighResolution {
    fn checked(self) -> Result<Choice<'static>, Error> {
        require!(self.damping() >= 0.0, "{NAME}: b must not be negative");
        named(self)
    }

    fn friction(&self) -> f64 {
        self.r.unwrap_or(3.0)
    }

    fn damping(&self) -> f64 {
        self.b.unwrap_or(1.0)
    }

    /// The weights of the gradient step and of the damped momentum.
    fn weights(&self, k: usize, step: f64) -> (f64, f64) {
        match self.mu.map(|mu| (mu * step).sqrt()) {
            None => (1.0, k as f64 / (k as f64 + self.friction())),
            Some(q) if k == 0 => (2.0 / (1.0 + q), 0.0),
            Some(q) => ((1.0 + q) / (1.0 + 2.0 * q), 1.0 / (1.0 + 2.0 * q)),
        }
    }
}

impl Method for HighResolution {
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

    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        let step = self.step?;
        match self.mu {
            None => (self.friction() >= 3.0 && self.damping() > 0.5).then_some(Rate::Power(2.0)),
            Some(mu) => (self.damping() == 1.0).then(|| Rate::Geometric((1.0 + (mu * step).sqrt() / 6.0).recip())),
        }
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        problem.require_euclidean(NAME)?;
        Ok(State { k: 0, last: now.clone(), next: now.clone(), size: StepSize::new(self.step, &now.grad) })
    }

    fn step(
        &self,
        problem: &mut Problem,
        State { k, last, next, size }: &mut State,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        loop {
            let (s, (pull, momentum)) = (size.step, self.weights(*k, size.step));
            for i in 0..now.x.len() {
                let damped = now.x[i] - last.x[i] - self.damping() * s * (now.grad[i] - last.grad[i]);
                next.x[i] = now.x[i] - pull * s * now.grad[i] + momentum * damped;
            }
            next.differentiate(problem)?;
            let allowed = squared_distance(&next.x, &now.x) / (2.0 * s * self.damping().max(1.0));
            if size.accepts(problem, &Tangent::at(now), next, allowed)? {
                problem.note_step(s);
                break;
            }
            *k = if next.has_grad { *k } else { 0 };
        }
        if *k > 0 {
            size.restrain();
        } else if next.x == now.x {
            size.note_standstill()?;
        }
        let is_uphill = next.fun > now.fun || dot_difference(&now.grad, &next.x, &now.x) >= 0.0;
        *k = if self.restart.unwrap_or(self.step.is_none()) && is_uphill { 0 } else { *k + 1 };
        now.take_point(next);
        std::mem::swap(last, next);
        Ok(())
    }

    resumable!();
}
