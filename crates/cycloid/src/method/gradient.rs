//! Mirror descent (Nemirovski and Yudin, 1983): ∇h(x) −= step·∇f(x), which is proximal for l1 and bounds.
//! If h/step − f is convex, f(xₖ) − f* ≤ D(x*, x₀)/(step·k) (Bauschke, Bolte and Teboulle, 2017).

use serde::{Deserialize, Serialize};

use super::parts::step_size::{StepSize, Tangent, with_step};
use super::{Spelling, named, resumable};
use crate::spec::Entry;
use crate::{Halt, Iterate, Method, Mirrored, Problem};

pub(super) const SPELLING: Spelling =
    Entry { name: "gradient", keys: &["step"], build: |spec| named(Gradient { step: spec.positive("step")? }) };

struct Gradient {
    step: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct State {
    x: Mirrored,
    mirrored_next: Mirrored,
    next: Iterate,
    size: StepSize,
}

impl Method for Gradient {
    type State = State;

    fn name(&self) -> String {
        with_step("gradient", self.step)
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let x = problem.mirror(&now.x)?;
        Ok(State { mirrored_next: x.clone(), x, next: now.clone(), size: StepSize::new(self.step, &now.grad) })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { x, mirrored_next, next, size } = state;
        loop {
            if !problem.mirror_step(x, &now.grad, size.step, mirrored_next)? {
                size.refuse()?;
                continue;
            }
            next.x.copy_from_slice(mirrored_next.primal());
            next.differentiate(problem)?;
            let allowed = if size.is_fixed() { 0.0 } else { problem.divergence(&next.x, x)? / size.step };
            if size.accepts(problem, &Tangent::at(now), next, allowed)? {
                break;
            }
        }
        if next.x == now.x && x.dual() == mirrored_next.dual() {
            size.note_standstill()?;
        }
        std::mem::swap(x, mirrored_next);
        now.take_point(next);
        Ok(())
    }

    resumable!();
}
