//! The optimised gradient method (Kim and Fessler, 2016), which is Nesterov's with twice the kick. From θ₀ = 1,
//!
//! ```text
//! y = x + (z − x)/θₖ,    x = y − s∇f(y),    z −= 2θₖs∇f(y),    θₖ₊₁ = (1 + √(1 + 4θₖ²))/2.
//! ```
//!
//! For s ≤ 1/L, f(xₖ) − f* ≤ ‖x₀ − x*‖²/(4sθₖ₋₁²) ≤ ‖x₀ − x*‖²/(s(k + 1)²) at every k (Kim and Fessler, 2017): half
//! of Nesterov's bound, and as k grows the least that any method of first order can promise (Drori, 2017).

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::vector::{add_scaled, between, combine, dot, dot_difference, squared_distance};
use crate::{Error, Halt, Iterate, Method, Problem, Rate};

settings! {
    /// The optimised gradient method, on the reals.
    Ogm = "ogm" {
        /// A fixed step, in place of backtracking. The bound holds up to 1/L.
        "step" step: f64 = positive,
        /// Whether the momentum is dropped when it points uphill. It is, unless there is a step.
        "restart" restart: bool = flag,
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    theta: f64,
    z: Vec<f64>,
    y: Iterate,
    next: Iterate,
    size: StepSize,
}

impl Ogm {
    fn checked(self) -> Result<Choice<'static>, Error> {
        named(self)
    }

    fn restarts(&self) -> bool {
        self.restart.unwrap_or(self.step.is_none())
    }
}

impl State {
    fn restart(&mut self, x: &[f64]) {
        self.theta = 1.0;
        self.z.copy_from_slice(x);
    }

    /// Notes z and E = ½‖z − x*‖² + `weight`·(f(y) − s‖∇f(y)‖²/2 − f*) (Park, Park and Ryu, 2023).
    fn note(&self, problem: &mut Problem, weight: f64, step: f64) {
        problem.note_dual(&self.z);
        if let Some((x_star, f_star)) = problem.optimum() {
            let promised = self.y.fun - 0.5 * step * dot(&self.y.grad, &self.y.grad);
            problem.note_lyapunov(0.5 * squared_distance(&self.z, x_star) + weight * (promised - f_star));
        }
    }
}

impl Method for Ogm {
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
        self.is_textbook().then_some(Rate::Power(2.0))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        problem.require_euclidean("ogm")?;
        let size = StepSize::new(self.step, &now.grad);
        let state = State { theta: 1.0, z: now.x.clone(), y: now.clone(), next: now.clone(), size };
        state.note(problem, 0.0, 0.0);
        Ok(state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { theta, z, y, next, size } = state;
        combine(&mut y.x, &now.x, z, |x, z| between(x, z, theta.recip()));
        y.differentiate_beside(problem, now)?;
        if !y.has_grad {
            size.refuse()?;
            state.restart(&now.x);
            return Method::step(self, problem, state, now);
        }
        let step = loop {
            let step = size.step;
            combine(&mut next.x, &y.x, &y.grad, |y, grad| y - step * grad);
            size.evaluate(problem, next)?;
            if size.accepts(problem, &Tangent::at(y), next, squared_distance(&next.x, &y.x) / (2.0 * step))? {
                break step;
            }
        };
        // At the limit of the descent lemma the stiffest mode is barely damped, so the step must not creep past it.
        if *theta > 1.0 {
            size.restrain();
        } else if next.x == now.x {
            size.note_standstill()?;
        }
        add_scaled(z, -2.0 * *theta * step, &y.grad);
        let weight = 2.0 * step * theta.powi(2);
        *theta = 0.5 + (0.25 + theta.powi(2)).sqrt();
        let is_uphill = next.fun > now.fun || dot_difference(&y.grad, &next.x, &now.x) >= 0.0;
        now.take_point(next);
        problem.note_step(step);
        state.note(problem, weight, step);
        if self.restarts() && is_uphill {
            state.restart(&now.x);
        }
        Ok(())
    }

    resumable!();
}
