//! `symplectic` on a manifold: the dissipative RATTLE of França, Barp, Girolami and Jordan (2021).
//!
//! The flow is ẍ + η̇ẋ + e^(2α+β)∇f = a force normal to the manifold, with η = γ − α. A step is half a kick, the
//! friction of half a step, a drift that a normal impulse at its start brings back to the manifold, the other half of
//! the friction, and half a kick. The velocity is then made tangent. It is of second order and conformally symplectic.
//!
//! Without a step, each is as long as the stiffness of f allows, and the flow starts again wherever f would rise.

use serde::{Deserialize, Serialize};

use super::{accepts, require_smooth, tangent_part};
use crate::descent::noise;
use crate::error::require;
use crate::method::parts::step_size::{StepSize, Tangent};
use crate::method::{Restart, resumable};
use crate::schedule::Polynomial;
use crate::vector::{add_scaled, combine, dot, max_abs, scale, squared_distance};
use crate::{Domain, Halt, Iterate, Method, Problem, Schedule};

/// The normal impulse is found when it moves the point by no more than this.
const LANDED: f64 = 8.0 * f64::EPSILON;
/// Each round gains the square of the angle that the step turns through, so this many allow about 60 degrees.
const MOST_ROUNDS: usize = 120;
/// The clock starts at the first of these times, doubled again and again, that is as long as a step there.
const EARLIEST: f64 = 1e-100;

pub struct Rattle {
    pub name: String,
    pub step: Option<f64>,
    pub schedule: Option<Box<dyn Schedule + Send>>,
    pub t0: Option<f64>,
    pub restart: Restart,
    /// Whether the method has no key that only the flat schemes know.
    pub is_plain: bool,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// `None` at rest, before the first step and after a whole restart.
    t: Option<f64>,
    velocity: Vec<f64>,
    /// grad f(x).
    along: Vec<f64>,
    /// The step's move, first along the tangent and then as it is made.
    drift: Vec<f64>,
    miss: Vec<f64>,
    next: Iterate,
    /// Without a fixed step, δ²e^(2α+β), which the stiffness of f bounds.
    size: StepSize,
}

/// The weight e^(2α+β) of the gradient.
fn force(schedule: &dyn Schedule, t: f64) -> Result<f64, Halt> {
    let at = schedule.at(t)?;
    Ok((2.0 * at.alpha + at.beta).exp())
}

/// The share of the velocity that friction leaves between two times.
fn damping(schedule: &dyn Schedule, from: f64, to: f64) -> Result<f64, Halt> {
    let (from, to) = (schedule.at(from)?, schedule.at(to)?);
    Ok(((from.gamma - from.alpha) - (to.gamma - to.alpha)).exp())
}

impl State {
    /// Sets `next.x` to the point of the manifold whose move from x has the tangent part `drift`, by projecting on
    /// the manifold and on that affine space in turn. False if there is none nearby.
    fn land(&mut self, problem: &mut Problem, x: &[f64]) -> bool {
        let Self { drift, miss, next, .. } = self;
        combine(&mut next.x, x, drift, |x, drift| x + drift);
        for _ in 0..MOST_ROUNDS {
            if !problem.region.project(&mut next.x) {
                return false;
            }
            miss.iter_mut()
                .zip(x)
                .zip(&*drift)
                .zip(&next.x)
                .for_each(|(((miss, x), drift), end)| *miss = (x + drift) - end);
            problem.region.tangent(x, miss);
            if max_abs(miss) <= LANDED * max_abs(&next.x).max(1.0) {
                combine(drift, &next.x, x, |end, x| end - x);
                return true;
            }
            add_scaled(&mut next.x, 1.0, miss);
        }
        false
    }
}

impl Rattle {
    fn schedule<'s, 'p: 's>(&'s self, problem: &Problem<'p>) -> &'s dyn Schedule {
        let own = self.schedule.as_deref().map(|own| own as &dyn Schedule);
        own.or(problem.schedule()).unwrap_or(&Polynomial::NESTEROV)
    }

    /// The time of the start: 0, or one step later if the friction is infinite there.
    fn first_time(&self, schedule: &dyn Schedule, size: &StepSize) -> Result<f64, Halt> {
        let t0 = self.t0.unwrap_or(0.0);
        if !schedule.is_singular(t0)? {
            return Ok(t0);
        }
        let mut t = self.step.unwrap_or(EARLIEST);
        while self.step.is_none() && t < EARLIEST.recip() && t * t * force(schedule, t0 + t)? < size.step {
            t *= 2.0;
        }
        Ok(t0 + t)
    }

    /// Tries one step from `now`, and returns its length in time if it stands.
    fn attempt(&self, problem: &mut Problem, state: &mut State, now: &Iterate) -> Result<Option<f64>, Halt> {
        let schedule = self.schedule(problem);
        let t = state.t.map_or_else(|| self.first_time(schedule, &state.size), Ok)?;
        let first_force = force(schedule, t)?;
        let h = self.step.unwrap_or((state.size.step / first_force).sqrt());
        let (early, late) = (damping(schedule, t, t + 0.5 * h)?, damping(schedule, t + 0.5 * h, t + h)?);
        require!((first_force * early * late * h).is_finite(), "{}: the schedule is not defined at t = {t}", self.name);
        combine(&mut state.drift, &state.velocity, &state.along, |v, g| h * early * (v - 0.5 * h * first_force * g));
        if !state.land(problem, &now.x) {
            scale(&mut state.velocity, 0.5);
            return state.size.refuse().map(|()| None);
        }
        let State { velocity, along, drift, next, size, .. } = state;
        next.differentiate(problem)?;
        let (from, noise) = (Tangent { x: &now.x, fun: now.fun, grad: along }, noise(problem, now));
        if !accepts(problem, size, &from, next, squared_distance(&next.x, &now.x) / size.step, noise)? {
            return Ok(None);
        }
        if self.step.is_none() && next.fun > now.fun + noise && max_abs(velocity) > 0.0 {
            self.stop(state);
            return Ok(None);
        }
        size.restrain();
        tangent_part(problem, &next.x, &next.grad, along);
        let last_force = force(schedule, t + h)?;
        combine(velocity, drift, along, |drift, g| late * drift / h - 0.5 * h * last_force * g);
        problem.region.tangent(&next.x, velocity);
        state.t = Some(t + h);
        Ok(Some(h))
    }

    fn stop(&self, state: &mut State) {
        state.velocity.fill(0.0);
        state.t = state.t.filter(|_| self.restart != Restart::Whole);
    }
}

impl Method for Rattle {
    type State = State;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(format!("{} along the manifold (dissipative RATTLE)", self.name))
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let name = &self.name;
        require_smooth(problem, name)?;
        require!(
            self.is_plain,
            "{name}: on a manifold symplectic has only the keys step, schedule, p, C, t0 and restart"
        );
        let is_smooth = problem.region.blocks().all(|(_, block)| block.is_curved() || *block == Domain::Reals);
        require!(is_smooth, "{name} cannot join a manifold with a domain that has a boundary; use auto or nesterov");
        let zeros = || vec![0.0; now.x.len()];
        let mut along = zeros();
        tangent_part(problem, &now.x, &now.grad, &mut along);
        let size = StepSize::new(self.step, &along);
        Ok(State { t: None, velocity: zeros(), along, drift: zeros(), miss: zeros(), next: now.clone(), size })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let step = loop {
            if let Some(step) = self.attempt(problem, state, now)? {
                break step;
            }
        };
        if state.next.x == now.x {
            state.size.note_standstill()?;
        }
        if self.restart != Restart::Never && dot(&state.along, &state.drift) > 0.0 {
            self.stop(state);
        }
        now.take_point(&mut state.next);
        problem.note_step(step);
        Ok(())
    }

    resumable!();
}
