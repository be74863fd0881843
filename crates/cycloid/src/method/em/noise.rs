//! The level of the noise, which no file states: a count has the variance g · (mean count) · (its own mean).
//!
//! The residual holds what the fit has left of the noise, and δ(residual) what it has left of the simulated noise, so
//! g is the ratio of their energies. Detail that is not yet fitted only adds to the residual. So the ratio is taken in
//! the quiet stretches of the data, and at the iteration where it is least.
//!
//! A real PSF is never exact, and real noise is seldom that of the model. What the fit cannot explain misleads it as
//! noise does, so once the ratio over all the data has levelled off, g is no less than that.

use serde::{Deserialize, Serialize};

use crate::objective::nonnegative::Energy;

/// A stretch has this many counts, of which the least number that is not zero.
const STRETCH: usize = 32;
const LEAST_LIT: usize = 4;
/// The quantile of the stretches that counts as quiet.
const QUIET: f64 = 0.15;
/// With fewer stretches than this a quantile is too rough, and their sum is taken.
const FEW_STRETCHES: usize = 16;
/// Once the fit leaves less than this share of the simulated noise, the ratio rests on too few directions.
const LEAST_LEFT: f64 = 0.05;
/// The first ratio is this many times the least if fine detail outweighs the noise.
const DETAILED: f64 = 1.5;
/// The ratio over all the data has levelled off if it keeps this share while the run doubles, and not before this step.
const LEVELLED: f64 = 0.8;
const EARLIEST_LEVELLING: usize = 6;
/// The counts that are searched for a common step.
const SAMPLE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct NoiseLevel {
    /// The g of photon counts, if the counts are whole multiples of one step.
    photon: Option<f64>,
    first: Option<f64>,
    least: f64,
    /// The most that the fit has left of the simulated noise.
    most_left: f64,
    /// Whether the data is too short, or the fit too free, to tell noise from detail.
    is_confounded: bool,
    /// The energies of all the data, at each step.
    totals: Vec<Total>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Total {
    real: f64,
    left: f64,
}

impl NoiseLevel {
    pub fn new(counts: &[f64]) -> Self {
        let observed = || counts.iter().filter(|count| !count.is_nan());
        let mean = observed().sum::<f64>() / observed().count() as f64;
        let photon = common_step(counts).map(|step| step / mean);
        Self { photon, first: None, least: f64::MAX, most_left: 0.0, is_confounded: false, totals: Vec::new() }
    }

    pub fn observe(&mut self, counts: &[f64], energies: &[Energy]) {
        let (mut real, mut simulated) = stretches(counts, energies);
        self.totals.push(Total { real: real.iter().sum(), left: simulated.iter().sum() });
        let is_short = real.len() < FEW_STRETCHES;
        let quiet = |sums: &mut Vec<f64>| match is_short {
            true => sums.iter().sum(),
            false => {
                let rank = (QUIET * sums.len() as f64) as usize;
                *sums.select_nth_unstable_by(rank, f64::total_cmp).1
            }
        };
        let (real, left) = (quiet(&mut real), quiet(&mut simulated));
        self.most_left = self.most_left.max(left);
        let is_spent = left <= LEAST_LEFT * self.most_left;
        self.is_confounded |= is_short || is_spent;
        if !is_spent {
            self.least = self.least.min(real / left);
            self.first = self.first.or(Some(real / left));
        }
    }

    /// A mild blur passes all frequencies, so fine texture looks like noise and the ratio is only an upper bound.
    /// Counts that come in steps then speak for themselves, if detail is seen to matter or if they nearly agree.
    pub fn level(&self) -> f64 {
        let Some(first) = self.first else { return 0.0 };
        let photon = self
            .photon
            .filter(|&photon| self.is_confounded && (first > DETAILED * self.least || self.least < DETAILED * photon));
        photon.map_or(self.least, |photon| photon.min(self.least)).max(self.misfit().unwrap_or(0.0))
    }

    fn misfit(&self) -> Option<f64> {
        let steps = Some(self.totals.len()).filter(|&steps| steps >= EARLIEST_LEVELLING)?;
        let (halfway, latest) = (self.totals[steps / 2 - 1], self.totals[steps - 1]);
        let has_levelled = latest.real > LEVELLED * halfway.real && latest.left > LEAST_LEFT * self.totals[0].left;
        has_levelled.then(|| latest.real / latest.left)
    }
}

/// The energies of the residual and of its derivative, in each stretch.
fn stretches(counts: &[f64], energies: &[Energy]) -> (Vec<f64>, Vec<f64>) {
    let (mut real, mut simulated) = (Vec::new(), Vec::new());
    let is_short = counts.len() < STRETCH * FEW_STRETCHES;
    for (counts, energies) in counts.chunks(STRETCH).zip(energies.chunks(STRETCH)) {
        if is_short || counts.iter().filter(|&&count| count > 0.0).count() >= LEAST_LIT {
            real.push(energies.iter().map(|energy| f64::from(energy.real)).sum());
            simulated.push(energies.iter().map(|energy| f64::from(energy.simulated)).sum());
        }
    }
    (real, simulated)
}

/// The step of which the differences between counts are whole multiples, as they are for photons in any unit.
fn common_step(counts: &[f64]) -> Option<f64> {
    /// Single precision moves a count of a million by this share of a step.
    const SLACK: f64 = 0.1;
    /// So few gaps could be whole multiples of the least by chance.
    const FEW_GAPS: usize = 4;
    let stride = counts.len().div_ceil(SAMPLE) | 1;
    let mut sample: Vec<f64> = counts.iter().step_by(stride).copied().filter(|count| !count.is_nan()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    let mut gaps: Vec<f64> = sample.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let step = *gaps.first().filter(|_| gaps.len() > FEW_GAPS)?;
    let is_whole = |gap: &f64| (gap / step - (gap / step).round()).abs() < SLACK;
    gaps[..FEW_GAPS.max(gaps.len() / 2)].iter().all(is_whole).then_some(step)
}
