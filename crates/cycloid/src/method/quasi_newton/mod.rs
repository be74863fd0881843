//! `auto` for a black box on the reals or in a box, with or without l1.
//!
//! It takes mirror steps in a quadratic geometry that it learns as it goes, because the choice of h matters far more
//! than momentum. While the gradient falls more slowly than 1/k², every twentieth iteration adds a step of Nesterov's
//! method. The energy A(f − f*) + ½‖z − x*‖² of those steps only needs f not to rise between them, so for a convex f
//! the whole keeps the rate O(1/k²).

mod newton;

use newton::Newton;

use super::nesterov::Momentum;
use crate::descent::line_search::ROUNDING;
use crate::descent::saddle;
use crate::descent::{Descent, FLATNESS, pairs_for};
use crate::vector::norm;
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// A step this much shorter than the metric proposed casts doubt on one-sided differences.
const SUSPECT_STEP: f64 = 1e-3;
const SAFEGUARD_PERIOD: usize = 20;
/// The run has stalled after this many failed searches, or this many iterations, without a decrease above rounding.
const MOST_FAILURES: usize = 3;
const MOST_IDLE: usize = 30;

pub(super) struct QuasiNewton;

pub(super) struct State {
    descent: Descent,
    newton: Option<Newton>,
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

impl State {
    fn free_slope(&self) -> f64 {
        let face = &self.descent.face;
        face.free().map_or_else(
            || norm(&face.slope),
            |free| crate::vector::sum_pairs(&face.slope, free, |g, free| g * g * free).sqrt(),
        )
    }

    fn aim(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.descent.aim(problem, now);
        self.newton.iter_mut().try_for_each(|newton| newton.aim(problem, &mut self.descent, now))
    }

    /// Takes the gradient again if finite differences can be made sharper.
    fn sharpen(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let is_sharper = problem.sharpen_gradient(&now.x)?;
        if is_sharper {
            now.has_grad = problem.gradient_after_value(&now.x, now.fun, &mut now.grad)?.is_finite();
            self.aim(problem, now)?;
        }
        Ok(is_sharper)
    }

    /// Lowers `now` by the best means that works: the Hessian, the learned metric, sharper differences, a blank metric.
    fn descend(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<f64, Halt> {
        loop {
            let newton = self.newton.as_mut().filter(|newton| newton.is_aimed);
            let flatness = if newton.is_some() { newton::FLATNESS } else { FLATNESS };
            match (self.descent.search(problem, now, flatness)?, newton) {
                (Some(t), newton) => {
                    newton.into_iter().for_each(|newton| newton.adapt(t));
                    self.descent.learn(now);
                    return Ok(t);
                }
                (None, Some(newton)) => newton.is_aimed = false,
                (None, None) => {
                    if self.sharpen(problem, now)? {
                        continue;
                    }
                    self.failures += 1;
                    if self.descent.metric.is_blank() || self.failures >= MOST_FAILURES {
                        return Err(Halt::stalled("no step along the descent direction lowers the objective"));
                    }
                    self.descent.metric.clear();
                }
            }
            self.descent.aim(problem, now);
        }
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
        let scheme = match (&state.newton, state.descent.metric.is_shaped()) {
            (Some(_), _) => "cubic Newton in the geometry of the Hessian",
            (None, true) => "quasi-Newton in a learned geometry (BFGS pairs over a fitted diagonal)",
            (None, false) => "quasi-Newton in a learned geometry (BFGS pairs)",
        };
        Some(match state.accelerated_steps {
            0 => format!("auto: {scheme}"),
            steps => format!("auto: {scheme}, with {steps} accelerated safeguard steps"),
        })
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let mut state = State {
            descent: Descent::new(problem, pairs_for(problem.dimension())),
            newton: Newton::if_possible(problem),
            safeguard: Momentum::new(problem, now, None)?,
            accelerated_steps: 0,
            first_slope: 0.0,
            least_slope: f64::INFINITY,
            level: now.fun,
            failures: 0,
            idle: 0,
        };
        state.aim(problem, now)?;
        state.first_slope = state.free_slope();
        Ok(state)
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        if problem.gradient_is_rough() && state.sharpen(problem, now)? {
            return Ok(false);
        }
        if problem.is_convex() || !saddle::escape(problem, now, saddle::FEW_PRODUCTS)? {
            return Ok(true);
        }
        state.descent.metric.clear();
        (state.level, state.failures, state.idle) = (now.fun, 0, 0);
        state.aim(problem, now).map(|()| false)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if state.idle >= MOST_IDLE {
            return Err(Halt::stalled(format!(
                "{MOST_IDLE} iterations lowered the objective by no more than rounding"
            )));
        }
        let t = state.descend(problem, now)?;
        state.safeguard(problem, now)?;
        let is_close =
            matches!(now.outlook, Outlook::Expects(decrease) if decrease <= problem.accuracy || t < SUSPECT_STEP);
        if !(is_close && problem.gradient_is_rough() && state.sharpen(problem, now)?) {
            state.aim(problem, now)?;
        }
        state.least_slope = state.least_slope.min(state.free_slope());
        state.idle += 1;
        if state.level - now.fun > ROUNDING * now.fun.abs() {
            (state.level, state.failures, state.idle) = (now.fun, 0, 0);
        }
        Ok(())
    }
}
