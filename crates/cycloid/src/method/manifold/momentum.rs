//! Riemannian gradient descent, x ← R(x − step·grad f(x)) (Absil, Mahony and Sepulchre, 2008), and Nesterov's method,
//! which takes that step from y = R(x + β(x − the x before)).

use serde::{Deserialize, Serialize};

use super::{accepts, require_smooth, tangent_part};
use crate::descent::noise;
use crate::method::parts::step_size::{StepSize, Tangent};
use crate::method::resumable;
use crate::vector::{combine, dot_difference, squared_distance};
use crate::{Halt, Iterate, Method, Problem};

pub struct Riemannian {
    pub name: String,
    pub step: Option<f64>,
    pub is_accelerated: bool,
    /// The strong convexity, which makes β constant.
    pub mu: Option<f64>,
    pub restarts: bool,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    before: Vec<f64>,
    y: Iterate,
    /// grad f(y).
    along: Vec<f64>,
    next: Iterate,
    size: StepSize,
    /// The steps since the last restart.
    age: usize,
}

impl Riemannian {
    fn beta(&self, state: &State) -> f64 {
        let age = state.age as f64;
        match self.mu.map(|mu| (mu * state.size.step).min(1.0).sqrt()) {
            _ if !self.is_accelerated || state.age == 0 => 0.0,
            Some(root) => (1.0 - root) / (1.0 + root),
            None => (age - 1.0) / (age + 2.0),
        }
    }

    /// Sets y, which is x itself if there is no momentum or f is undefined ahead.
    fn look_ahead(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let (beta, y) = (self.beta(state), &mut state.y);
        combine(&mut y.x, &now.x, &state.before, |x, before| x + beta * (x - before));
        y.has_grad = false;
        if beta > 0.0 && problem.region.project(&mut y.x) {
            y.differentiate(problem)?;
        }
        if !y.has_grad {
            if !now.has_grad {
                now.differentiate(problem)?;
            }
            y.x.copy_from_slice(&now.x);
            y.grad.copy_from_slice(&now.grad);
            y.fun = now.fun;
        }
        tangent_part(problem, &y.x, &y.grad, &mut state.along);
        Ok(())
    }
}

impl Method for Riemannian {
    type State = State;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(format!("{} along the manifold", self.name))
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        require_smooth(problem, &self.name)?;
        let mut along = now.grad.clone();
        tangent_part(problem, &now.x, &now.grad, &mut along);
        let size = StepSize::new(self.step, &along);
        Ok(State { before: now.x.clone(), y: now.clone(), along, next: now.clone(), size, age: 0 })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        self.look_ahead(problem, state, now)?;
        let State { before, y, along, next, size, age } = state;
        let step = loop {
            let step = size.step;
            combine(&mut next.x, &y.x, along, |y, g| y - step * g);
            if !problem.region.project(&mut next.x) {
                size.refuse()?;
                continue;
            }
            if self.is_accelerated {
                size.evaluate(problem, next)?
            } else {
                next.differentiate(problem)?
            };
            let allowed = 0.5 * squared_distance(&next.x, &y.x) / step;
            let (from, noise) = (Tangent { x: &y.x, fun: y.fun, grad: along }, noise(problem, y));
            if accepts(problem, size, &from, next, allowed, noise)? {
                break step;
            }
        };
        if next.x == now.x {
            size.note_standstill()?;
        }
        let has_overshot = self.restarts && dot_difference(along, &next.x, &now.x) > 0.0;
        *age = if has_overshot { 0 } else { *age + 1 };
        before.copy_from_slice(&now.x);
        now.take_point(next);
        problem.note_step(step);
        Ok(())
    }

    resumable!();
}
