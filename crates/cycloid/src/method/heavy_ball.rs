//! Polyak's heavy ball (1964), in the dual of any geometry: ∇h(xₖ₊₁) = ∇h(xₖ) − s∇f(xₖ) + β(∇h(xₖ) − ∇h(xₖ₋₁)).
//!
//! On a quadratic with curvatures in [μ, L], s = 4/(√L + √μ)² and √β = 1 − √(μs) give
//! ‖xₖ − x*‖ ≤ (1 + (1 + √β)k)·√βᵏ‖x₀ − x*‖. On other convex functions the same constants can cycle (Lessard, Recht
//! and Packard, 2016), so the method claims no rate.

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::descent::line_search::ROUNDING;
use crate::error::require;
use crate::vector::combine;
use crate::{Error, Halt, Iterate, Method, Mirrored, Problem};

const TEXTBOOK_MOMENTUM: f64 = 0.9;

settings! {
    /// Polyak's heavy ball, in any geometry. Without a step, a move that would raise f drops the momentum.
    HeavyBall = "heavy-ball" {
        /// A fixed step, in place of backtracking.
        "step" step: f64 = positive,
        /// The share β of the last move that is kept: by default 0.9 with a step, and k/(k + 3) without.
        "momentum" momentum: f64 = number,
        /// The strong convexity of f, which sets the momentum to Polyak's (1 − √(μ·step))².
        "mu" mu: f64 = positive,
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// The steps since the momentum was last dropped.
    k: usize,
    x: Mirrored,
    mirrored_next: Mirrored,
    /// The last move of the dual point.
    velocity: Vec<f64>,
    force: Vec<f64>,
    next: Iterate,
    size: StepSize,
}

impl HeavyBall {
    fn checked(self) -> Result<Choice<'static>, Error> {
        let is_a_share = self.momentum.is_none_or(|momentum| (0.0..1.0).contains(&momentum));
        require!(is_a_share, "heavy-ball: momentum must be at least 0 and below 1");
        require!(self.momentum.is_none() || self.mu.is_none(), "heavy-ball: mu sets the momentum; give only one");
        named(self)
    }

    fn beta(&self, k: usize, step: f64) -> f64 {
        let usual = if self.step.is_some() { TEXTBOOK_MOMENTUM } else { k as f64 / (k as f64 + 3.0) };
        let polyak = self.mu.map(|mu| (1.0 - (mu * step).sqrt()).max(0.0).powi(2));
        if k == 0 { 0.0 } else { self.momentum.or(polyak).unwrap_or(usual) }
    }
}

impl Method for HeavyBall {
    type State = State;

    fn name(&self) -> String {
        self.to_string()
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        let (x, rest, size) = (problem.mirror(&now.x)?, vec![0.0; now.x.len()], StepSize::new(self.step, &now.grad));
        problem.note_dual(x.dual());
        Ok(State { k: 0, mirrored_next: x.clone(), x, velocity: rest.clone(), force: rest, next: now.clone(), size })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { k, x, mirrored_next, velocity, force, next, size } = state;
        let step = loop {
            let (step, beta) = (size.step, self.beta(*k, size.step));
            combine(force, &now.grad, velocity, |grad, velocity| grad - beta * velocity / step);
            if !problem.mirror_step(x, force, step, mirrored_next)? {
                size.refuse()?;
                *k = 0;
                continue;
            }
            next.x.copy_from_slice(mirrored_next.primal());
            next.differentiate(problem)?;
            if size.is_fixed() {
                break step;
            }
            let allowed = problem.divergence(&next.x, x)? / step;
            let is_short = size.accepts(problem, &Tangent::at(now), next, allowed)?;
            if is_short && *k > 0 {
                size.restrain();
            }
            let is_descent = *k == 0 || next.fun <= now.fun + ROUNDING * now.fun.abs();
            if is_short && is_descent {
                break step;
            }
            if !is_descent {
                *k = 0;
            }
        };
        if next.x == now.x && x.dual() == mirrored_next.dual() {
            size.note_standstill()?;
        }
        combine(velocity, mirrored_next.dual(), x.dual(), |next, last| next - last);
        std::mem::swap(x, mirrored_next);
        now.take_point(next);
        *k += 1;
        problem.note_step(step);
        problem.note_dual(x.dual());
        Ok(())
    }

    resumable!();
}
