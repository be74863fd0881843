//! Mirror descent (Nemirovski and Yudin, 1983): ∇h(x) −= step·∇f(x), which is proximal for l1 and bounds.
//! If h/step − f is convex, f(xₖ) − f* ≤ D(x*, x₀)/(step·k) (Bauschke, Bolte and Teboulle, 2017).

use serde::{Deserialize, Serialize};

use super::manifold::{OnManifold, Riemannian};
use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::{Error, Halt, Iterate, Method, Mirrored, Problem, Rate};

settings! {
    /// Gradient descent, which in a geometry is mirror descent.
    Gradient = "gradient" {
        /// A fixed step, in place of backtracking. The bound holds up to 1/L.
        "step" step: f64 = positive,
    }
}

impl Gradient {
    fn checked(self) -> Result<Choice<'static>, Error> {
        named(self)
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    x: Mirrored,
    mirrored_next: Mirrored,
    next: Iterate,
    size: StepSize,
    /// The sum of the steps, which weighs f in the Lyapunov function.
    #[serde(skip)]
    weight: f64,
}

impl Method for Gradient {
    type State = State;

    fn name(&self) -> String {
        self.to_string()
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        Some(Rate::Power(1.0))
    }

    fn on_manifold(&self) -> Option<OnManifold> {
        let plain = Riemannian { name: self.name(), step: self.step, is_accelerated: false, mu: None, restarts: false };
        validate(self).is_ok().then(|| OnManifold::new(plain))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        let x = problem.mirror(&now.x)?;
        problem.note_state(&x, now.fun, 0.0, 1.0)?;
        Ok(State {
            mirrored_next: x.clone(),
            x,
            next: now.clone(),
            size: StepSize::new(self.step, &now.grad),
            weight: 0.0,
        })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { x, mirrored_next, next, size, weight } = state;
        let step = loop {
            let step = size.step;
            if !problem.mirror_step(x, &now.grad, step, mirrored_next)? {
                size.refuse()?;
                continue;
            }
            next.x.copy_from_slice(mirrored_next.primal());
            next.differentiate(problem)?;
            let allowed = if size.is_fixed() { 0.0 } else { problem.divergence(&next.x, x)? / step };
            if size.accepts(problem, &Tangent::at(now), next, allowed)? {
                break step;
            }
        };
        if next.x == now.x && x.dual() == mirrored_next.dual() {
            size.note_standstill()?;
        }
        std::mem::swap(x, mirrored_next);
        now.take_point(next);
        *weight += step;
        problem.note_step(step);
        problem.note_state(x, now.fun, *weight, 1.0)
    }

    resumable!();
}
