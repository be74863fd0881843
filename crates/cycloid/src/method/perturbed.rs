//! Perturbed accelerated descent (Jin, Netrapalli and Jordan, 2018), which leaves saddles.
//!
//! The Hamiltonian f + ‖v‖²/(2η) never rises, perturbations apart: a momentum step lowers it wherever f is nearly
//! convex between x and y, and wherever it is not, the velocity points along negative curvature and is spent sliding
//! down it. Where the gradient is small, a random perturbation gives the velocity a component along any such direction.
//! Before success, a Lanczos search measures the least curvature.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::descent::line_search::ROUNDING;
use crate::descent::saddle;
use crate::error::require;
use crate::vector::{add_scaled, combine, dot, dot_difference, norm, scale, squared_distance};
use crate::{Error, Halt, Iterate, Method, Problem};

const NAME: &str = "perturbed";
/// Without constants, a gradient is small at this share of the largest seen.
const SMALL_GRADIENT: f64 = 1e-3;
/// The Hessian products that the final search for curvature may spend.
const MOST_PRODUCTS: usize = 100;
const DEFAULT_EPSILON: f64 = 1e-6;

settings! {
    /// Accelerated descent that leaves saddles, on the reals.
    Perturbed = "perturbed" {
        /// A fixed step η = 1/(2L), in place of backtracking.
        "step" step: f64 = positive,
        /// With a step, the Lipschitz constant of the Hessian, by default 1.
        "rho" rho: f64 = positive,
        /// With a step, the gradient that counts as small, by default 1e-6.
        "epsilon" epsilon: f64 = positive,
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// The steps since the velocity was last zero.
    k: usize,
    v: Vec<f64>,
    y: Iterate,
    next: Iterate,
    size: StepSize,
    largest_slope: f64,
    /// The next perturbation waits until f is below this, which shows that the last one led somewhere.
    escape_level: f64,
}

/// The constants of one step.
struct Constants {
    friction: f64,
    /// The shortest slide along negative curvature.
    slide: f64,
    small_gradient: f64,
    /// The fall of f that counts as an escape.
    escape: f64,
}

impl Perturbed {
    fn checked(self) -> Result<Choice<'static>, Error> {
        require!(
            self.step.is_some() || (self.rho.is_none() && self.epsilon.is_none()),
            "{NAME}: rho and epsilon need a step; without one the constants adapt"
        );
        named(self)
    }

    fn constants(&self, state: &State) -> Constants {
        let (rho, epsilon) = (self.rho.unwrap_or(1.0), self.epsilon.unwrap_or(DEFAULT_EPSILON));
        let eta = state.size.step;
        if self.step.is_none() {
            let small_gradient = SMALL_GRADIENT * state.largest_slope;
            let escape = 100.0 * eta * small_gradient.powi(2);
            return Constants { friction: 3.0 / (state.k as f64 + 3.0), slide: 0.0, small_gradient, escape };
        }
        let friction = 0.25 / (0.5 / eta / (rho * epsilon).sqrt()).max(1.0).sqrt();
        let (slide, escape) = (friction * friction / (4.0 * rho * eta), (epsilon.powi(3) / rho).sqrt() / 100.0);
        Constants { friction, slide, small_gradient: epsilon, escape }
    }
}

impl State {
    fn rest(&mut self) {
        self.k = 0;
        self.v.fill(0.0);
    }

    /// Moves `now` to a uniform draw from the ball around it, if f is finite there.
    fn perturb(&mut self, problem: &mut Problem, now: &mut Iterate, radius: f64) -> Result<(), Halt> {
        let draw = &mut self.next.x;
        draw.iter_mut().for_each(|draw| *draw = problem.rng.sample(StandardNormal));
        let length = radius * problem.rng.random::<f64>().powf((draw.len() as f64).recip()) / norm(draw);
        scale(draw, length);
        add_scaled(draw, 1.0, &now.x);
        self.next.evaluate(problem)?;
        if self.next.fun.is_finite() {
            now.take_point(&mut self.next);
        }
        Ok(())
    }
}

impl Method for Perturbed {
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
        Ok(State { k: 0, v, y: now.clone(), next: now.clone(), size, largest_slope: 0.0, escape_level: f64::INFINITY })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let slope = norm(&state.y.grad);
        state.largest_slope = state.largest_slope.max(slope);
        let Constants { friction, slide, small_gradient, escape } = self.constants(state);
        if slope <= small_gradient && now.fun < state.escape_level {
            state.escape_level = now.fun - escape;
            state.perturb(problem, now, state.size.step * small_gradient)?;
        }
        let State { v, y, next, size, .. } = state;
        combine(&mut y.x, &now.x, v, |x, v| x + (1.0 - friction) * v);
        y.differentiate_beside(problem, now)?;
        if !y.has_grad {
            size.refuse()?;
            state.rest();
            return Method::step(self, problem, state, now);
        }
        let concavity = y.fun + dot_difference(&y.grad, &now.x, &y.x) - now.fun;
        let tolerated = friction * friction / (2.0 * size.step) * squared_distance(&now.x, &y.x);
        if concavity > tolerated + ROUNDING * now.fun.abs() && y.x != now.x {
            let speed = norm(v);
            scale(v, slide.max(speed) / speed);
            if saddle::slide(problem, now, v, next)? {
                now.take_point(next);
            }
            state.rest();
            return Ok(());
        }
        loop {
            let eta = size.step;
            combine(&mut next.x, &y.x, &y.grad, |y, grad| y - eta * grad);
            next.evaluate(problem)?;
            if size.accepts(problem, &Tangent::at(y), next, squared_distance(&next.x, &y.x) / (2.0 * eta))? {
                problem.note_step(eta);
                break;
            }
        }
        if next.x == now.x {
            size.note_standstill()?;
        }
        combine(v, &next.x, &now.x, |next, x| next - x);
        now.take_point(next);
        state.k += 1;
        if dot(&state.y.grad, &state.v) > 0.0 {
            state.rest();
        }
        Ok(())
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        let has_escaped = saddle::escape(problem, now, MOST_PRODUCTS)?;
        if has_escaped {
            *state = self.start(problem, now)?;
        }
        Ok(!has_escaped)
    }

    resumable!();
}
