//! The check of the two conditions of ideal scaling.

use std::fmt;

use super::{Scaling, Schedule};
use crate::Error;
use crate::error::require;

/// The relative difference between two rates that a numerical derivative explains.
pub(super) const SLACK: f64 = 1e-7;
/// The evenly spaced times that are tried.
const SAMPLES: i32 = 256;
/// Before the first of them, so many more that halve the distance to the start.
const EARLY_SAMPLES: i32 = 10;
/// These bisections place the onset of a failure to seven digits.
const BISECTIONS: usize = 20;

/// A condition of ideal scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// β̇ ≤ e^α: the flow can keep the rate that it promises.
    Beta,
    /// γ̇ = e^α: the Euler-Lagrange equation is the master equation.
    Gamma,
}

impl Condition {
    /// The rate that the condition is about, if it fails.
    fn failing_rate(self, at: Scaling) -> Option<f64> {
        match self {
            Self::Beta => (at.beta_rate > at.alpha.exp() * (1.0 + SLACK)).then_some(at.beta_rate),
            Self::Gamma => (at.leak() != 0.0).then_some(at.gamma_rate),
        }
    }
}

/// Where a condition of ideal scaling first fails.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The condition.
    pub condition: Condition,
    /// The earliest time at which it was found to fail.
    pub t: f64,
    /// β̇ or γ̇ there.
    pub rate: f64,
    /// e^α there.
    pub exp_alpha: f64,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (name, relation) = if self.condition == Condition::Beta { ("beta", "<=") } else { ("gamma", "=") };
        let [t, rate, exp_alpha] = [self.t, self.rate, self.exp_alpha].map(|value| value as f32);
        write!(
            out,
            "{name}' {relation} exp(alpha) fails from t = {t}, where {name}' is {rate} and exp(alpha) is {exp_alpha}"
        )
    }
}

/// The conditions of ideal scaling that fail at one of a few hundred times after `from` and up to `to`.
pub fn check_ideal(schedule: &dyn Schedule, from: f64, to: f64) -> Result<Vec<Violation>, Error> {
    require!(from < to && (to - from).is_finite(), "the times to check must increase, but go from {from} to {to}");
    let early = (-EARLY_SAMPLES..0).map(|k| 2_f64.powi(k));
    let times = early.chain((1..=SAMPLES).map(f64::from)).map(|k| from + (to - from) * k / f64::from(SAMPLES));
    let (mut found, mut previous) = (Vec::<Violation>::new(), None);
    for t in times {
        let at = schedule.at(t)?;
        require!(at.is_finite(), "the schedule {} is not finite at t = {t}", schedule.name());
        for condition in [Condition::Beta, Condition::Gamma] {
            if condition.failing_rate(at).is_some() && found.iter().all(|known| known.condition != condition) {
                found.push(onset(schedule, condition, previous.unwrap_or(t), t)?);
            }
        }
        previous = Some(t);
    }
    Ok(found)
}

fn onset(schedule: &dyn Schedule, condition: Condition, mut holds: f64, mut fails: f64) -> Result<Violation, Error> {
    for _ in 0..BISECTIONS {
        let middle = 0.5 * (holds + fails);
        *if condition.failing_rate(schedule.at(middle)?).is_some() { &mut fails } else { &mut holds } = middle;
    }
    let at = schedule.at(fails)?;
    Ok(Violation {
        condition,
        t: fails,
        rate: condition.failing_rate(at).unwrap_or(f64::NAN),
        exp_alpha: at.alpha.exp(),
    })
}
