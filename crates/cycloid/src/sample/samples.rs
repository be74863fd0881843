//! What a sampler returns, and the warnings that its draws call for.

use super::diagnostics::{Summary, summarise};
use super::ensemble::{Ensemble, Member};
use super::metric::Metric;
use super::scheme::Learning;
use crate::Threads;

/// Above this R-hat the chains are said to disagree. Vehtari and others' stricter 1.01 is covered by `ADVISED_ESS`.
const MOST_RHAT: f64 = 1.05;
/// The effective draws below which the diagnostics themselves are unreliable, and those that are advisable.
const LEAST_ESS: f64 = 100.0;
const ADVISED_ESS: f64 = 400.0;
/// Chains that disagree, after widening this many times during warm-up, are drifting off.
const DRIFT: f64 = 1e4;
const FAR: f64 = 1e12;
/// Divergences up to this share of the draws are warned of, and more of them fail the run.
const RARE: f64 = 5e-3;

/// The draws of all chains, with what is needed to judge them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Samples {
    /// The draws, as chains × [`length`](Self::length) × variables.
    pub draws: Vec<f64>,
    /// The number of chains.
    pub chains: usize,
    /// The draws in each chain. It is less than was asked for only after an interruption.
    pub length: usize,
    /// The potential at each draw.
    pub potentials: Vec<f64>,
    /// For each draw, whether the integrator blew up on the way to it.
    pub diverging: Vec<bool>,
    /// One entry for each variable.
    pub summary: Vec<Summary>,
    /// Whether the run ended with no divergence, no sign of an improper target, every R-hat at most 1.05, and at least
    /// 100 effective draws of every variable.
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
    pub acceptance: f64,
    /// The mean of the chains' steps, in the learned metric if there is one.
    pub step: f64,
    /// The friction of an underdamped sampler, in the same units.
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

    pub(super) fn gather(ensemble: Ensemble, growth: &[f64], names: &[String], threads: &Threads) -> Self {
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
            summary: Vec::new(),
            success: false,
            interrupted: is_interrupted,
            warnings: Vec::new(),
            method: scheme.description() + metric,
            nfev: total(|member| member.chain.nfev),
            njev: total(|member| member.chain.njev),
            warmup_njev: total(|member| member.warmup_njev),
            acceptance: total(|member| member.accepted) as f64 / total(|member| member.moves) as f64,
            step: members.iter().map(|member| scheme.own_step(member.chain.step)).sum::<f64>() / chains as f64,
            friction: scheme.has_momentum().then_some(dynamics.friction),
        };
        members.into_iter().for_each(|member| samples.draws.extend_from_slice(&member.draws[..length * n]));
        samples.summary = summarise(&samples.draws, chains, n, threads);

        let name = |i: usize| names.get(i).cloned().unwrap_or_else(|| format!("variable {i}"));
        let free: Vec<usize> = (0..n).filter(|&i| dynamics.chart.is_free(i)).collect();
        let is_extreme = |&i: &usize| samples.variable(i).iter().any(|&x| dynamics.chart.is_extreme(i, x));
        // Chains that have run far enough freeze, each where its moves are lost in rounding.
        let is_frozen = |i: usize| samples.rhat(i) > DRIFT && samples.summary[i].mean.abs() > FAR;
        let is_drifting = |&i: &usize| {
            is_frozen(i) || (samples.rhat(i) > MOST_RHAT && growth.get(i).is_some_and(|&growth| growth > DRIFT))
        };
        let improper = |i: usize, sign: &str| {
            format!(
                "the target seems to be improper: {} {sign}. Check that exp(-f) has a finite integral, or add a prior",
                name(i)
            )
        };
        let extreme =
            free.iter().copied().find(is_extreme).map(|i| improper(i, "reaches the limits of floating point"));
        let drifting = || free.iter().copied().find(is_drifting).map(|i| improper(i, "drifts ever further"));
        let improper = extreme.or_else(drifting).filter(|_| scheme.is_adjusted);
        samples.warnings.extend(improper.or_else(|| samples.unmixed(&free, name)));
        let diverged = samples.diverging.iter().filter(|&&has_diverged| has_diverged).count();
        let is_rare = diverged as f64 <= RARE * samples.diverging.len() as f64;
        samples.success = samples.warnings.is_empty() && is_rare && !is_interrupted;
        samples.warnings.extend(samples.divergences(diverged));
        let ess = |i: usize| samples.summary[i].ess.min(samples.summary[i].ess_tail);
        let scarcest = free.iter().map(|&i| (i, ess(i))).min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((i, ess)) = scarcest.filter(|&(_, ess)| samples.success && ess < ADVISED_ESS) {
            samples.success = ess >= LEAST_ESS;
            let advice = format!("{ADVISED_ESS} are advisable; take more draws");
            samples.warnings.push(format!("{} has only {ess:.0} effective draws, and {advice}", name(i)));
        }
        samples
    }

    /// R-hat, which is infinite for chains that never moved.
    fn rhat(&self, i: usize) -> f64 {
        Some(self.summary[i].rhat).filter(|rhat| !rhat.is_nan()).unwrap_or(f64::INFINITY)
    }

    fn unmixed(&self, free: &[usize], name: impl Fn(usize) -> String) -> Option<String> {
        if self.length < super::diagnostics::FEWEST_DRAWS {
            return Some(format!("{} draws in each chain are too few to check", self.length));
        }
        let worst = free.iter().copied().max_by(|&a, &b| self.rhat(a).total_cmp(&self.rhat(b)))?;
        (self.rhat(worst) > MOST_RHAT).then(|| {
            format!(
                "the chains disagree about {} (R-hat {:.2}), so the draws cannot be trusted. The target may have \
                 several modes or be improper, or the chains may need more warm-up and draws",
                name(worst),
                self.rhat(worst)
            )
        })
    }

    fn divergences(&self, count: usize) -> Option<String> {
        (count > 0).then(|| {
            format!(
                "the integrator diverged for {count} of {} draws, so a narrow part of the target may be missed; take \
                 shorter steps, as with auto:accept=0.995, or change the variables",
                self.diverging.len()
            )
        })
    }
}
