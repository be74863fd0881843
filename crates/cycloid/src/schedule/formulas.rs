//! Schedules and clocks that are written as formulas in t.

use super::{Built, Dilated, Scaling, Schedule};
use crate::formula::TimeFormula;
use crate::spec::Spec;
use crate::{Error, UserError};

/// α, β and γ.
struct Formulas([TimeFormula; 3]);

impl Schedule for Formulas {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let [(alpha, _), (beta, beta_rate), (gamma, gamma_rate)] = self.0.each_ref().map(|f| f.value_and_rate(t));
        Ok(Scaling::new([alpha, beta, gamma], [beta_rate, gamma_rate]))
    }

    fn name(&self) -> String {
        let [alpha, beta, gamma] = self.0.each_ref().map(TimeFormula::text);
        format!("custom:alpha={alpha},beta={beta},gamma={gamma}")
    }
}

fn read(key: &str, text: &str) -> Result<TimeFormula, Error> {
    TimeFormula::new(text).map_err(|error| Error::Input(format!("in the schedule's {key}: {error}")))
}

pub(super) fn custom(spec: &Spec) -> Built {
    let formula = |key: &str| {
        let example = "alpha=log(2/t),beta=2*log(t/2),gamma=2*log(t)";
        let missing = || Error::Input(format!("a custom schedule needs a formula in t for {key}, as in {example}"));
        read(key, spec.text(key).ok_or_else(missing)?)
    };
    Ok(Box::new(Formulas([formula("alpha")?, formula("beta")?, formula("gamma")?])))
}

pub(super) fn dilated(schedule: Box<dyn Schedule + Send>, clock: &str) -> Built {
    let clock = read("clock", clock)?;
    Ok(Box::new(Dilated::new(schedule, move |t| Ok(clock.value_and_rate(t)))))
}
