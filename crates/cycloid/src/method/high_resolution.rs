//! The discretisation of the high-resolution equation, in which a difference of gradients damps by the Hessian
//! (Shi, Du, Jordan and Su, 2022):
//!
//! xₖ₊₁ = xₖ − s·gₖ + k/(k + r)·(xₖ − xₖ₋₁ − b·s·(gₖ − gₖ₋₁)).
//!
//! It is stable for sL < 4/(1 + 2b). With r = 3 and b = 1 these are the points at which Nesterov's method takes its
//! gradients, and min ‖gᵢ‖² falls as 1/k³. For a known μ the momentum is the constant 1/(1 + 2√(μs)).

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent, with_step};
use super::{Spelling, named, resumable};
use crate::error::require;
use crate::spec::Entry;
use crate::vector::{dot_difference, squared_distance};
use crate::{Halt, Iterate, Method, Problem};

const NAME: &str = "high-resolution";

pub(super) const SPELLING: Spelling = Entry {
    name: NAME,
    keys: &["step", "r", "b", "mu", "restart"],
    build: |spec| {
        let (step, r, b) =
            (spec.positive("step")?, spec.positive("r")?.unwrap_or(3.0), spec.number("b")?.unwrap_or(1.0));
        require!(b >= 0.0, "{NAME}: b must not be negative");
        named(HighResolution {
            step,
            r,
            b,
            mu: spec.positive("mu")?,
            restart: spec.flag("restart")?.unwrap_or(step.is_none()),
        })
    },
};

struct HighResolution {
    step: Option<f64>,
    r: f64,
    b: f64,
    mu: Option<f64>,
    restart: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The steps since the last restart.
    k: usize,
    last: Iterate,
    next: Iterate,
    size: StepSize,
}

impl HighResolution {
    /// The weights of the gradient step and of the damped momentum.
    fn weights(&self, k: usize, step: f64) -> (f64, f64) {
        match self.mu.map(|mu| (mu * step).sqrt()) {
            None => (1.0, k as f64 / (k as f64 + self.r)),
            Some(q) if k == 0 => (2.0 / (1.0 + q), 0.0),
            Some(q) => ((1.0 + q) / (1.0 + 2.0 * q), 1.0 / (1.0 + 2.0 * q)),
        }
    }
}

impl Method for HighResolution {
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
                let damped = now.x[i] - last.x[i] - self.b * s * (now.grad[i] - last.grad[i]);
                next.x[i] = now.x[i] - pull * s * now.grad[i] + momentum * damped;
            }
            next.differentiate(problem)?;
            let allowed = squared_distance(&next.x, &now.x) / (2.0 * s * self.b.max(1.0));
            if size.accepts(problem, &Tangent::at(now), next, allowed)? {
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
        *k = if self.restart && is_uphill { 0 } else { *k + 1 };
        now.take_point(next);
        std::mem::swap(last, next);
        Ok(())
    }

    resumable!();
}
