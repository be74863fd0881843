//! The checks that draws must pass, with the limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

use super::bias::bias;
use super::diagnostics::FEWEST_DRAWS;
use super::ensemble::Ensemble;
use super::samples::Samples;

const MOST_RHAT: f64 = 1.01;
const LEAST_ESS: f64 = 400.0;
/// Above this R-hat the chains are in different places, not merely short.
const APART: f64 = 1.05;
/// Chains that are apart, after widening this many times during warm-up, are drifting off.
const DRIFT: f64 = 1e4;
const FAR: f64 = 1e12;
/// Draws beyond this size are running out of floating point.
const ENORMOUS: f64 = 1e200;
/// Divergences up to this share of the draws are warned of, and more of them fail the run.
const RARE: f64 = 5e-3;

/// Why draws are no success, from the gravest down.
enum Fault {
    Improper { variable: usize, sign: &'static str },
    TooShort,
    Unmixed { variable: usize },
    Scarce { variable: usize },
    Biased { variable: usize, size: f64 },
}

pub struct Checks {
    fault: Option<Fault>,
    diverged: usize,
    least_ess: f64,
}

/// R-hat, which is infinite for chains that never moved.
fn rhat(samples: &Samples, i: usize) -> f64 {
    Some(samples.summary[i].rhat).filter(|rhat| !rhat.is_nan()).unwrap_or(f64::INFINITY)
}

fn ess(samples: &Samples, i: usize) -> f64 {
    samples.summary[i].ess.min(samples.summary[i].ess_tail).max(0.0)
}

impl Checks {
    pub fn of(samples: &Samples, ensemble: &Ensemble) -> Self {
        let free: Vec<usize> = (0..samples.summary.len()).filter(|&i| ensemble.dynamics.chart.is_free(i)).collect();
        let worst = free.iter().copied().max_by(|&a, &b| rhat(samples, a).total_cmp(&rhat(samples, b)));
        let scarcest = free.iter().copied().min_by(|&a, &b| ess(samples, a).total_cmp(&ess(samples, b)));
        let fault = impropriety(samples, ensemble, &free)
            .filter(|_| ensemble.dynamics.scheme.is_adjusted)
            .or((samples.length < FEWEST_DRAWS).then_some(Fault::TooShort))
            .or(worst.filter(|&i| rhat(samples, i) > MOST_RHAT).map(|variable| Fault::Unmixed { variable }))
            .or(scarcest.filter(|&i| ess(samples, i) < LEAST_ESS).map(|variable| Fault::Scarce { variable }))
            .or_else(|| most_biased(samples, ensemble, &free));
        Self {
            fault,
            diverged: samples.diverging.iter().filter(|&&has_diverged| has_diverged).count(),
            least_ess: scarcest.map_or(f64::INFINITY, |i| ess(samples, i)),
        }
    }

    fn divergences_are_rare(&self, samples: &Samples) -> bool {
        self.diverged as f64 <= RARE * samples.diverging.len() as f64
    }

    pub fn pass(&self, samples: &Samples) -> bool {
        self.fault.is_none() && self.divergences_are_rare(samples) && !samples.interrupted
    }

    /// The length to which the chains should be continued, if that can mend the fault within `budget` draws each.
    /// It at least doubles, so that the checks get few chances to pass by luck.
    pub fn longer(&self, samples: &Samples, budget: usize) -> Option<usize> {
        let is_curable = matches!(self.fault, Some(Fault::Unmixed { .. } | Fault::Scarce { .. }))
            && self.divergences_are_rare(samples)
            && !samples.interrupted;
        let needed = samples.length as f64 * LEAST_ESS / self.least_ess;
        (is_curable && samples.length < budget && needed <= budget as f64)
            .then(|| (needed as usize).next_multiple_of(samples.length).max(2 * samples.length).min(budget))
    }

    /// The cause and remedy of each doubt.
    pub fn warnings(&self, samples: &Samples) -> Vec<String> {
        let name = |i: usize| &samples.names[i];
        let fault = self.fault.as_ref().map(|fault| match *fault {
            Fault::Improper { variable, sign } => format!(
                "the target seems to be improper: {} {sign}. Check that exp(-f) has a finite integral, or add a prior",
                name(variable)
            ),
            Fault::TooShort => format!("{} draws in each chain are too few to check", samples.length),
            Fault::Unmixed { variable } if rhat(samples, variable) > APART => format!(
                "the chains disagree about {} (R-hat {:.2}), so the draws cannot be trusted. The target may have \
                 several modes or be improper, or the chains may need more warm-up and draws",
                name(variable),
                rhat(samples, variable)
            ),
            Fault::Unmixed { variable } => format!(
                "the chains still disagree a little about {} (R-hat {:.3}, where {MOST_RHAT} is allowed); take more draws",
                name(variable),
                rhat(samples, variable)
            ),
            Fault::Scarce { variable } => format!(
                "{} has only {:.0} effective draws, and {LEAST_ESS} are needed; take more draws",
                name(variable),
                self.least_ess.floor()
            ),
            Fault::Biased { variable, size } => format!(
                "the step biases the draws: the law of {} is off by about {:.0} %. Shorten the step, or add adjust=true",
                name(variable),
                100.0 * size
            ),
        });
        let divergences = (self.diverged > 0).then(|| {
            format!(
                "the integrator diverged for {} of {} draws, so a narrow part of the target may be missed; take \
                 shorter steps, as with auto:accept=0.995, or change the variables",
                self.diverged,
                samples.diverging.len()
            )
        });
        fault.into_iter().chain(divergences).collect()
    }
}

fn most_biased(samples: &Samples, ensemble: &Ensemble, free: &[usize]) -> Option<Fault> {
    if ensemble.dynamics.scheme.is_adjusted {
        return None;
    }
    let sizes = free.iter().filter_map(|&i| Some((i, bias(ensemble, samples.length, i)?)));
    sizes.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(variable, size)| Fault::Biased { variable, size })
}

fn impropriety(samples: &Samples, ensemble: &Ensemble, free: &[usize]) -> Option<Fault> {
    let is_enormous = |i: usize| samples.variable(i).iter().any(|x| x.abs() > ENORMOUS);
    // Chains that have run far enough freeze, each where its moves are lost in rounding.
    let is_frozen = |i: usize| rhat(samples, i) > DRIFT && samples.summary[i].mean.abs() > FAR;
    let has_widened = |i: usize| ensemble.growth.get(i).is_some_and(|&growth| growth > DRIFT);
    let is_drifting = |i: usize| is_frozen(i) || (rhat(samples, i) > APART && has_widened(i));
    let first = |test: &dyn Fn(usize) -> bool, sign| {
        free.iter().copied().find(|&i| test(i)).map(|variable| Fault::Improper { variable, sign })
    };
    first(&|i| ensemble.members.iter().any(|member| member.improper == Some(i)), "has infinite mass at its bound")
        .or_else(|| first(&is_enormous, "reaches the limits of floating point"))
        .or_else(|| first(&is_drifting, "drifts ever further"))
}
