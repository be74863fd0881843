//! The Euler-Lagrange equation in the position x and the dual point w = ∇h(z), where it needs no Hessian:
//!
//! ```text
//! m ẋ = e^α (∇h*(w) − x),        ẇ = (e^α − γ̇)(w − ∇h(x)) − e^(α+β) ∇f(x).
//! ```

use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, all_finite, combine, norm, scale};
use crate::{Error, Halt, Mirrored, Problem, Schedule, UserError};

/// Why the equation has no value at a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    Schedule,
    Mirror,
    Domain,
    Objective,
}

impl Refusal {
    pub fn cause(self) -> &'static str {
        match self {
            Self::Schedule => "the schedule is not finite",
            Self::Mirror => "the dual point has left the range of the geometry's gradient",
            Self::Domain => "x would leave the domain",
            Self::Objective => "the objective or its gradient is not finite",
        }
    }
}

/// A refusal, after which a shorter step may succeed, or the end of the run.
pub(crate) enum Stop {
    Refused(Refusal),
    Halted(Halt),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<UserError> for Stop {
    fn from(error: UserError) -> Self {
        Self::Halted(error.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Halted(error.into())
    }
}

impl Stop {
    /// For a caller that cannot shorten its step.
    pub fn at(self, t: f64, remedy: &str) -> Halt {
        match self {
            Self::Refused(refusal) => Halt::diverged(format!("at t = {} {}; {remedy}", t as f32, refusal.cause())),
            Self::Halted(halt) => halt,
        }
    }
}

/// The refusal, if there is one, as a value.
pub(crate) fn refusal(outcome: Result<(), Stop>) -> Result<Option<Refusal>, Halt> {
    match outcome {
        Ok(()) => Ok(None),
        Err(Stop::Refused(refusal)) => Ok(Some(refusal)),
        Err(Stop::Halted(halt)) => Err(halt),
    }
}

pub(super) fn insist(holds: bool, otherwise: Refusal) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Refused(otherwise)) }
}

/// The state of the flow, with what was last computed from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Phase {
    pub t: f64,
    pub x: Vec<f64>,
    pub w: Vec<f64>,
    /// ∇h*(w). Its dual differs from w by a normal of the domain.
    pub z: Mirrored,
    pub fun: f64,
    pub grad: Vec<f64>,
    /// Scratch for ∇h(x).
    pub anchor: Vec<f64>,
}

impl Phase {
    /// Rest at x, before f has been called.
    pub fn at_rest(problem: &mut Problem, x: &[f64], t: f64) -> Result<Self, Halt> {
        let z = problem.mirror(x)?;
        Ok(Self {
            t,
            x: x.to_vec(),
            w: z.dual.clone(),
            anchor: z.dual.clone(),
            z,
            fun: f64::NAN,
            grad: vec![0.0; x.len()],
        })
    }

    pub fn copy_from(&mut self, other: &Self) {
        (self.t, self.fun) = (other.t, other.fun);
        self.x.copy_from_slice(&other.x);
        self.w.copy_from_slice(&other.w);
        self.grad.copy_from_slice(&other.grad);
    }

    /// Drops the momentum.
    pub fn stop(&mut self, problem: &mut Problem) -> Result<(), UserError> {
        problem.geometry().to_dual(&self.x, &mut self.w)
    }

    /// Sets z from w.
    pub fn settle(&mut self, problem: &mut Problem) -> Result<(), Stop> {
        self.z.dual.copy_from_slice(&self.w);
        insist(problem.settle_mirror(&mut self.z)?, Refusal::Mirror)
    }

    /// Multiplies the momentum w − ∇h(x) by 1 + `change`.
    pub fn grow_momentum(&mut self, problem: &mut Problem, change: f64) -> Result<(), UserError> {
        if change != 0.0 {
            problem.geometry().to_dual(&self.x, &mut self.anchor)?;
            self.w.iter_mut().zip(&self.anchor).for_each(|(w, anchor)| *w += change * (*w - anchor));
        }
        Ok(())
    }
}

/// The coefficients of the equation at one time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    /// e^α.
    pub pull: f64,
    /// e^(α+β).
    pub push: f64,
    /// e^α − γ̇.
    pub leak: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Equation<'s> {
    pub schedule: &'s dyn Schedule,
    pub mass: f64,
    /// The power of its own length by which the gradient is divided, in the rescaled gradient flow.
    pub rescaling: f64,
}

impl Equation<'_> {
    pub fn rates(&self, t: f64) -> Result<Rates, Stop> {
        let at = self.schedule.at(t)?;
        let rates = Rates { pull: at.alpha.exp(), push: (at.alpha + at.beta).exp(), leak: at.leak() };
        insist(all_finite(&[rates.pull, rates.push, rates.leak]), Refusal::Schedule)?;
        Ok(rates)
    }

    /// Sets the value and the gradient from x.
    pub fn differentiate(&self, problem: &mut Problem, phase: &mut Phase) -> Result<(), Stop> {
        phase.fun = problem.value_and_gradient(&phase.x, &mut phase.grad)?;
        if !phase.fun.is_finite() {
            let is_outside = all_finite(&phase.x) && !problem.contains(&phase.x)?;
            return Err(Stop::Refused(if is_outside { Refusal::Domain } else { Refusal::Objective }));
        }
        if self.rescaling != 0.0 {
            let factor = norm(&phase.grad).max(f64::MIN_POSITIVE).powf(-self.rescaling);
            scale(&mut phase.grad, factor);
        }
        Ok(())
    }

    /// ẇ, from the gradient that `phase` holds.
    pub fn force(&self, problem: &mut Problem, rates: Rates, phase: &mut Phase, out: &mut [f64]) -> Result<(), Stop> {
        if rates.leak == 0.0 || self.mass == 0.0 {
            out.fill(0.0);
        } else {
            problem.geometry().to_dual(&phase.x, &mut phase.anchor)?;
            combine(out, &phase.w, &phase.anchor, |w, anchor| rates.leak * (w - anchor));
        }
        add_scaled(out, -rates.push, &phase.grad);
        Ok(())
    }

    /// ẋ, from the z that `phase` holds. Without mass x is z, and has no equation of its own.
    pub fn velocity(&self, rates: Rates, phase: &Phase, out: &mut [f64]) {
        let rate = if self.mass == 0.0 { 0.0 } else { rates.pull / self.mass };
        combine(out, &phase.z.primal, &phase.x, |z, x| rate * (z - x));
    }

    /// The share of the way to a fixed z that x covers between two times.
    pub fn drift_share(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok(if self.mass == 0.0 { 1.0 } else { -(-self.schedule.drift(a, b)? / self.mass).exp_m1() })
    }
}
