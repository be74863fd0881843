//! Ridge regression on more columns than rows, by Newton steps in the space of the rows.

use std::sync::Arc;

use super::{MOST_IDLE, composite, give_up, local, simplify};
use crate::descent::{Stall, noise};
use crate::glm::Continuation;
use crate::glm::ridge::Ridge;
use crate::vector::{add_scaled, dot};
use crate::{Halt, Iterate, Method, Outlook, Problem};

pub(super) struct DualRidge;

pub(super) struct State {
    continuation: Arc<Continuation>,
    stall: Stall,
}

impl Method for DualRidge {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        now.outlook = Outlook::Unfinished;
        Ok(State { continuation: composite(problem).continuation(), stall: Stall::after(MOST_IDLE) })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
        let mut step = now.grad.clone();
        state.continuation.with_workspace(|kept: &mut Option<Ridge>| {
            *kept = kept.take().or_else(|| Ridge::new(local(problem).0, &profile, &penalty, state.continuation.fits));
            kept.iter().for_each(|ridge| ridge.newton_step(&profile, penalty.strength.l2, &mut step));
        });
        if state.stall.has_ceased(now.fun, noise(problem, now), dot(&step, &now.grad).abs()) {
            return give_up(problem, now);
        }
        add_scaled(&mut now.x, 1.0, &step);
        now.outlook = Outlook::Expects(0.0);
        now.differentiate(problem)
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: Newton steps in the space of the rows".into())
    }
}
