//! `auto` for a black box on the reals or in a box, with or without l1.
//!
//! It takes mirror steps in a quadratic geometry that it learns as it goes, because the choice of h matters far more
//! than momentum. While the gradient falls more slowly than 1/k², every twentieth iteration adds a step of Nesterov's
//! method. The energy A(f − f*) + ½‖z − x*‖² of those steps only needs f not to rise between them, so for a convex f
//! the whole keeps the rate O(1/k²).

mod descent;
mod face;
mod metric;

use descent::Descent;

use super::nesterov::Momentum;
use super::parts::line_search::ROUNDING;
use crate::vector::norm;
use crate::{Halt, Iterate, Method, Problem};

const FLATNESS: f64 = 0.9;
const SAFEGUARD_PERIOD: usize = 20;
/// The run has stalled after this many failed searches, or this many iterations, without a decrease above rounding.
const MOST_FAILURES: usize = 3;
const MOST_IDLE: usize = 30;
/// The most steps of the probe that checks another method's answer.
const PROBE_STEPS: usize = 20;

pub(super) struct QuasiNewton;

pub(super) struct State {
    descent: Descent,
    safeguard: Momentum,
    accelerated_steps: usize,
    /// The norm of the free gradient at the start, and its least value since.
    first_slope: f64,
    least_slope: f64,
    /// The value at the last decrease above rounding, and what has happened since.
    level: f64,
    failures: usize,
    idle: usize,
}

/// Forty pairs, but fewer where they would outweigh a cheap f: ten lose little and cost a quarter.
fn pairs_for(n: usize) -> usize {
    (400_000 / n).clamp(10, 40)
}

impl State {
    fn free_slope(&self) -> f64 {
        let face = &self.descent.face;
        face.free().map_or_else(
            || norm(&face.slope),
            |free| crate::vector::sum_pairs(&face.slope, free, |g, free| g * g * free).sqrt(),
        )
    }

    fn descend(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        while self.descent.search(problem, now, FLATNESS)?.is_none() {
            self.failures += 1;
            if self.descent.metric.is_blank() || self.failures >= MOST_FAILURES {
                return Err(Halt::stalled("no step along the descent direction lowers the objective"));
            }
            self.descent.metric.clear();
            self.descent.aim(problem, now);
        }
        self.descent.learn(now);
        Ok(())
    }

    fn safeguard(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        let rounds = (now.k + 1) / SAFEGUARD_PERIOD;
        if !(now.k + 1).is_multiple_of(SAFEGUARD_PERIOD)
            || self.least_slope <= self.first_slope / (rounds * rounds) as f64
        {
            return Ok(());
        }
        match self.safeguard.advance(problem, now) {
            Err(Halt::Ended(crate::Reason::Stalled, _)) => return Ok(()),
            outcome => outcome?,
        }
        self.accelerated_steps += 1;
        let next = &mut self.safeguard.next;
        if next.fun < now.fun {
            next.differentiate(problem)?;
            if next.has_grad {
                now.take_point(next);
            }
        }
        Ok(())
    }
}

impl Method for QuasiNewton {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let under = if state.descent.metric.is_shaped() { "a fitted diagonal" } else { "the identity" };
        let guarded = match state.accelerated_steps {
            0 => String::new(),
            steps => format!(", with {steps} accelerated safeguard steps"),
        };
        Some(format!("auto: quasi-Newton in a learned geometry (BFGS pairs over {under}){guarded}"))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let mut descent = Descent::new(problem, pairs_for(problem.dimension()));
        descent.aim(problem, now);
        let safeguard = Momentum::new(problem, now, None)?;
        let mut state = State {
            descent,
            safeguard,
            accelerated_steps: 0,
            first_slope: 0.0,
            least_slope: f64::INFINITY,
            level: now.fun,
            failures: 0,
            idle: 0,
        };
        state.first_slope = state.free_slope();
        Ok(state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if state.idle >= MOST_IDLE {
            return Err(Halt::stalled(format!(
                "{MOST_IDLE} iterations lowered the objective by no more than rounding"
            )));
        }
        state.descend(problem, now)?;
        state.safeguard(problem, now)?;
        state.descent.aim(problem, now);
        state.least_slope = state.least_slope.min(state.free_slope());
        state.idle += 1;
        if state.level - now.fun > ROUNDING * now.fun.abs() {
            (state.level, state.failures, state.idle) = (now.fun, 0, 0);
        }
        Ok(())
    }
}

/// Whether a few quasi-Newton steps from `from` lower the objective by more than the accuracy asked for.
pub(crate) fn probe_gains(problem: &mut Problem, from: &Iterate) -> Result<bool, Halt> {
    let steps = PROBE_STEPS.min(2 * problem.dimension() + 2);
    let (mut descent, mut now) = (Descent::new(problem, steps.min(pairs_for(problem.dimension()))), from.clone());
    for _ in 0..steps {
        descent.aim(problem, &mut now);
        if descent.search(problem, &mut now, FLATNESS)?.is_none() {
            break;
        }
        if from.fun - now.fun > problem.accuracy {
            return Ok(true);
        }
        descent.learn(&now);
    }
    Ok(false)
}
