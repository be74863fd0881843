//! R-hat and effective sample sizes from split, rank-normalised chains (Vehtari, Gelman, Simpson, Carpenter and
//! Bürkner, 2021), with Geyer's initial monotone sequence.

use std::f64::consts::{PI, SQRT_2};
use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::Threads;
use crate::vector::sum;

/// Half a chain needs two pairs of lags.
pub const FEWEST_DRAWS: usize = 8;
/// The tails whose effective size is measured, and the ends of the reported interval.
const TAIL: f64 = 0.05;

/// What the draws say about one variable. The diagnostics are NaN if it never moved, or for under 8 draws a chain.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The mean.
    #[serde(with = "crate::non_finite")]
    pub mean: f64,
    /// The standard deviation.
    #[serde(with = "crate::non_finite")]
    pub sd: f64,
    /// The Monte Carlo standard error of the mean.
    #[serde(with = "crate::non_finite")]
    pub mcse: f64,
    /// The 5%, 50% and 95% quantiles.
    #[serde(with = "crate::non_finite")]
    pub quantiles: [f64; 3],
    /// The effective sample size of the bulk.
    #[serde(with = "crate::non_finite")]
    pub ess: f64,
    /// The effective sample size of the 5% or the 95% quantile, whichever is less.
    #[serde(with = "crate::non_finite")]
    pub ess_tail: f64,
    /// The ratio of the spread of all draws to that within a chain, which tends to 1 as the chains mix.
    #[serde(with = "crate::non_finite")]
    pub rhat: f64,
}

const UNKNOWN: Summary = {
    let nan = f64::NAN;
    Summary { mean: nan, sd: nan, mcse: nan, quantiles: [nan; 3], ess: nan, ess_tail: nan, rhat: nan }
};

/// The number of independent draws that would estimate the mean of `values` as well. They are that many chains
/// of equal length, one after another.
pub fn effective_size(values: &[f64], chains: usize) -> f64 {
    let length = values.len().checked_div(chains).unwrap_or(0);
    if length < FEWEST_DRAWS {
        f64::NAN
    } else {
        Halves::new(length).effective_size(&split(&values[..chains * length], length))
    }
}

/// The summary of each of `n` variables, from any sampler's draws as chains × length × `n`.
pub fn summarise(draws: &[f64], chains: usize, n: usize, threads: &Threads) -> Vec<Summary> {
    let (mut summary, length) = (vec![UNKNOWN; n], draws.len().checked_div(chains.saturating_mul(n)).unwrap_or(0));
    if length == 0 {
        return summary;
    }
    let draws = &draws[..chains * length * n];
    let halves = (length >= FEWEST_DRAWS).then(|| (Halves::new(length), normal_scores(chains * (length / 2) * 2)));
    threads.for_each(&mut summary, |i, summary| {
        let values: Vec<f64> = draws[i..].iter().step_by(n).copied().collect();
        let mut sorted = values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        summary.quantiles = [TAIL, 0.5, 1.0 - TAIL].map(|share| quantile(&sorted, share));
        (summary.mean, summary.sd) = (mean(&values), variance(&values).sqrt());
        let Some((halves, scores)) = halves.as_ref().filter(|_| sorted.first() < sorted.last()) else { return };
        let values = split(&values, length);
        let [low, median, high] = summary.quantiles;
        let map = |f: &dyn Fn(f64) -> f64| values.iter().map(|&x| f(x)).collect::<Vec<_>>();
        let (ranked, folded) = (rank(&values, scores), rank(&map(&|x| (x - median).abs()), scores));
        let tail = |end: f64| halves.effective_size(&map(&|x| f64::from(x <= end)));
        summary.rhat = halves.rhat(&ranked).max(halves.rhat(&folded));
        (summary.ess, summary.ess_tail) = (halves.effective_size(&ranked), tail(low).min(tail(high)));
        summary.mcse = summary.sd / halves.effective_size(&values).sqrt();
    });
    summary
}

fn mean(values: &[f64]) -> f64 {
    sum(values) / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let at = share * (sorted.len() - 1) as f64;
    crate::vector::between(sorted[at.floor() as usize], sorted[at.ceil() as usize], at.fract())
}

/// The first and the last half of each chain, so that a trend shows as a disagreement.
fn split(values: &[f64], length: usize) -> Vec<f64> {
    let half = length / 2;
    values.chunks_exact(length).flat_map(|chain| chain[..half].iter().chain(&chain[length - half..])).copied().collect()
}

/// Blom's normal scores for the ranks 1, 1½, 2, …, `count`; ties have the mean of their ranks.
fn normal_scores(count: usize) -> Vec<f64> {
    let score = |twice: usize| {
        let p = (0.5 * twice as f64 + 1.0 - 0.375) / (count as f64 + 0.25);
        // Tukey's approximation, and then Newton's method on the normal distribution function.
        let newton = |z: f64, _| z - (0.5 * libm::erfc(-z / SQRT_2) - p) * (2.0 * PI).sqrt() * (0.5 * z * z).exp();
        (0..5).fold(4.91 * (p.powf(0.14) - (1.0 - p).powf(0.14)), newton)
    };
    (0..2 * count - 1).map(score).collect()
}

fn rank(values: &[f64], scores: &[f64]) -> Vec<f64> {
    let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranked, mut below) = (vec![0.0; values.len()], 0);
    for ties in order.chunk_by(|a, b| a.0 == b.0) {
        ties.iter().for_each(|&(_, i)| ranked[i] = scores[2 * below + ties.len() - 1]);
        below += ties.len();
    }
    ranked
}

/// The statistics of half chains of one length.
struct Halves {
    length: usize,
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
}

impl Halves {
    fn new(whole: usize) -> Self {
        let (mut planner, padded) = (RealFftPlanner::new(), whole.next_power_of_two());
        Self { length: whole / 2, forward: planner.plan_fft_forward(padded), inverse: planner.plan_fft_inverse(padded) }
    }

    /// The variance within a half chain, and the estimate of the target's variance that counts their differences.
    fn variances(&self, values: &[f64]) -> (f64, f64) {
        let over_halves = |statistic: fn(&[f64]) -> f64| values.chunks(self.length).map(statistic).collect::<Vec<_>>();
        let within = mean(&over_halves(variance));
        (within, within * (1.0 - 1.0 / self.length as f64) + variance(&over_halves(mean)))
    }

    fn rhat(&self, values: &[f64]) -> f64 {
        let (within, pooled) = self.variances(values);
        (pooled / within).sqrt()
    }

    /// The mean over the half chains of their autocovariance at each lag.
    fn autocovariance(&self, values: &[f64]) -> Result<Vec<f64>, realfft::FftError> {
        let (mut signal, mut spectrum) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        let mut power = spectrum.clone();
        let scale = 1.0 / (signal.len() as f64 * values.len() as f64);
        for half in values.chunks(self.length) {
            let centre = mean(half);
            signal.fill(0.0);
            signal.iter_mut().zip(half).for_each(|(signal, x)| *signal = x - centre);
            self.forward.process(&mut signal, &mut spectrum)?;
            power.iter_mut().zip(&spectrum).for_each(|(power, wave)| power.re += scale * wave.norm_sqr());
        }
        self.inverse.process(&mut power, &mut signal)?;
        signal.truncate(self.length);
        Ok(signal)
    }

    fn effective_size(&self, values: &[f64]) -> f64 {
        let (within, pooled) = self.variances(values);
        let (Ok(covariance), true) = (self.autocovariance(values), pooled.is_normal()) else { return f64::NAN };
        let correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariance[lag]) / pooled };
        let (mut time, mut last_pair) = (-1.0, f64::INFINITY);
        for lag in (0..self.length - 1).step_by(2) {
            let pair = correlation(lag) + correlation(lag + 1);
            if pair <= 0.0 {
                time += correlation(lag).max(0.0);
                break;
            }
            last_pair = last_pair.min(pair);
            time += 2.0 * last_pair;
        }
        let count = values.len() as f64;
        count / time.max(1.0 / count.log10())
    }
}
