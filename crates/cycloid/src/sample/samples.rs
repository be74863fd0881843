//! What a sampler returns.

use super::diagnostics::{Summary, summarise};
use super::ensemble::{Ensemble, Member};
use super::metric::Metric;
use super::scheme::Learning;
use crate::Threads;

/// The draws of all chains, with what is needed to judge them.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The draws, as chains × [`length`](Self::length) × variables.
    #[serde(with = "crate::non_finite")]
    pub draws: Vec<f64>,
    /// The number of chains.
    pub chains: usize,
    /// The draws in each chain. If a number was asked for, it is less only after an interruption.
    pub length: usize,
    /// The potential at each draw.
    #[serde(with = "crate::non_finite")]
    pub potentials: Vec<f64>,
    /// For each draw, whether the integrator blew up on the way to it.
    pub diverging: Vec<bool>,
    /// The name of each variable. If the noise was sampled, the last is `sigma`.
    pub names: Vec<String>,
    /// One entry for each variable.
    pub summary: Vec<Summary>,
    /// Whether the run ended with few divergences or none, no sign of an improper target or of bias, every R-hat at
    /// most 1.01, and at least 400 effective draws of every variable.
    pub success: bool,
    /// Whether the interruption hook ended the run.
    pub interrupted: bool,
    /// What the user should know. Each failed check adds its cause and remedy.
    pub warnings: Vec<String>,
    /// What ran.
    pub method: String,
    /// Values of the potential, warm-up included.
    pub nfev: usize,
    /// Gradients, warm-up included.
    pub njev: usize,
    /// The part of `njev` that was spent before the first draw.
    pub warmup_njev: usize,
    /// The share of the proposals that were accepted.
    #[serde(with = "crate::non_finite")]
    pub acceptance: f64,
    /// The mean of the chains' steps, in the learned metric if there is one.
    #[serde(with = "crate::non_finite")]
    pub step: f64,
    /// The friction of an underdamped sampler, in the same units.
    #[serde(with = "crate::non_finite")]
    pub friction: Option<f64>,
}

impl Samples {
    /// The draws of one variable, chain after chain.
    pub fn variable(&self, i: usize) -> Vec<f64> {
        self.draws.iter().skip(i).step_by(self.summary.len()).copied().collect()
    }

    /// The outcome in a sentence.
    pub fn message(&self) -> String {
        let size = format!("{} × {} draws", self.chains, self.length);
        let rhat = self.summary.iter().map(|summary| summary.rhat).fold(f64::NAN, f64::max);
        let ess = self.summary.iter().map(|summary| summary.ess).fold(f64::NAN, f64::min);
        match (self.interrupted, self.success) {
            (true, _) => format!("Stopped early, after {size}."),
            (_, false) => format!("The {size} did not pass the checks, and should not be relied on."),
            _ if rhat.is_nan() => format!("No variable is free to move, so the {size} are all the same."),
            _ => format!(
                "The {size} passed the checks: R-hat is at most {rhat:.3}, with at least {ess:.0} effective draws."
            ),
        }
    }

    /// The draws so far, not yet judged.
    pub(super) fn gather(ensemble: &Ensemble, names: &[String], threads: &Threads) -> Self {
        let Ensemble { dynamics, members, is_interrupted, .. } = ensemble;
        let (n, scheme, chains) = (dynamics.chart.len(), dynamics.scheme, members.len());
        let length = members.iter().map(|member| member.potentials.len()).min().unwrap_or(0);
        let total = |count: fn(&Member) -> usize| members.iter().map(count).sum::<usize>();
        let metric = match (scheme.metric, &dynamics.metric) {
            (Learning::Identity, _) => "",
            (_, Metric::Diagonal(_)) => ", in a learned diagonal metric",
            (_, Metric::Dense(_)) => ", in a learned dense metric",
        };
        let mut samples = Self {
            draws: Vec::with_capacity(chains * length * n),
            chains,
            length,
            potentials: members.iter().flat_map(|member| &member.potentials[..length]).copied().collect(),
            diverging: members.iter().flat_map(|member| &member.diverging[..length]).copied().collect(),
            names: names.to_vec(),
            summary: Vec::new(),
            success: false,
            interrupted: *is_interrupted,
            warnings: Vec::new(),
            method: scheme.description() + metric,
            nfev: total(|member| member.chain.nfev),
            njev: total(|member| member.chain.njev),
            warmup_njev: total(|member| member.warmup_njev),
            acceptance: total(|member| member.accepted) as f64 / total(|member| member.moves) as f64,
            step: members.iter().map(|member| scheme.own_step(member.chain.step)).sum::<f64>() / chains as f64,
            friction: scheme.has_momentum().then_some(dynamics.friction),
        };
        members.iter().for_each(|member| samples.draws.extend_from_slice(&member.draws[..length * n]));
        samples.summary = summarise(&samples.draws, chains, n, threads);
        samples
    }
}
