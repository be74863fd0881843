//! Standard errors from few samples, drawn towards their common value (Smyth, 2004).
//!
//! Each s² is σ²χ²(ν)/ν, and the σ² follow s₀²ν₀/χ²(ν₀), which is fitted to the mean and variance of log s². Given s,
//! the error is then Student's on ν + ν₀ degrees, with the squared scale (νs² + ν₀s₀²)/(ν + ν₀). Without this, the rows
//! whose s is small by chance pass for precise ones.

use statrs::distribution::{ContinuousCDF, FisherSnedecor};
use statrs::function::gamma::digamma;

use super::errors::{Measurements, quantile};

/// Rows whose log s² is this many robust deviations below or above the median have no say in the common law.
const FENCES: (f64, f64) = (8.0, 5.0);
/// The median absolute deviation of a normal law.
const NORMAL_MAD: f64 = 0.6745;
/// Errors whose log s² has less than this share of the variance that sampling gives were not estimated from samples.
const LEAST_SCATTER: f64 = 0.2;
/// The kurtosis of log χ², less 1, which sets the sampling error of a variance.
const KURTOSIS: f64 = 3.0;
/// A row stays as it is if the common law would give so large an error in fewer than this share of tables.
const OUTLYING: f64 = 0.01;

/// The law from which the true standard errors seem to come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moderation {
    /// Their common value, s₀.
    pub error: f64,
    /// The degrees of freedom that it is worth, ν₀. The more alike the errors, the more there are.
    pub degrees: f64,
}

impl Moderation {
    /// `None` unless the errors scatter as estimates do.
    pub(super) fn fit(rows: &Measurements) -> Option<Self> {
        let sampled = (0..rows.len()).filter(|&i| rows.degrees_of(i).is_finite());
        let unbiased = |i: usize| (2.0 * rows.errors[i].ln() - log_bias(rows.degrees_of(i)), rows.degrees_of(i));
        let mut logs: Vec<(f64, f64)> = sampled.map(unbiased).collect();
        let median = quantile(logs.iter().map(|row| row.0), 0.5)?;
        let deviation = quantile(logs.iter().map(|row| (row.0 - median).abs()), 0.5)? / NORMAL_MAD;
        logs.retain(|row| (-FENCES.0 * deviation..=FENCES.1 * deviation).contains(&(row.0 - median)));

        let n = logs.len() as f64;
        let mean = logs.iter().map(|row| row.0).sum::<f64>() / n;
        let variance = logs.iter().map(|row| (row.0 - mean).powi(2)).sum::<f64>() / (n - 1.0);
        let sampling = logs.iter().map(|row| trigamma(0.5 * row.1)).sum::<f64>() / n;
        (variance > LEAST_SCATTER * sampling).then(|| {
            // One standard error is added, so that few rows cannot claim that all errors are alike.
            let excess = (variance - sampling).max(0.0) + variance * (KURTOSIS / n).sqrt();
            let degrees = 2.0 * inverse_trigamma(excess);
            Self { error: (0.5 * (mean + log_bias(degrees))).exp(), degrees }
        })
    }

    pub(super) fn apply<'a>(&self, rows: &Measurements<'a>) -> Measurements<'a> {
        let moderate = |(i, &error): (usize, &f64)| {
            let (own, ratio) = (rows.degrees_of(i), (error / self.error).powi(2));
            let is_outlying = |law: FisherSnedecor| law.sf(ratio) * (rows.len() as f64) < OUTLYING;
            if own.is_infinite() || (ratio > 1.0 && FisherSnedecor::new(own, self.degrees).is_ok_and(is_outlying)) {
                return (error, own);
            }
            (self.error * ((own * ratio + self.degrees) / (own + self.degrees)).sqrt(), own + self.degrees)
        };
        let (errors, degrees): (Vec<f64>, _) = rows.errors.iter().enumerate().map(moderate).unzip();
        Measurements { estimates: rows.estimates.clone(), errors: errors.into(), degrees }
    }
}

/// The mean of log(χ²(ν)/ν).
fn log_bias(degrees: f64) -> f64 {
    digamma(0.5 * degrees) - (0.5 * degrees).ln()
}

/// ψ′(x), which is the variance of log χ²(2x): by its recurrence, and then its asymptotic series.
fn trigamma(x: f64) -> f64 {
    const SHIFT: u8 = 6;
    let r = (x + f64::from(SHIFT)).recip();
    (0..SHIFT).map(|k| (x + f64::from(k)).powi(-2)).sum::<f64>() + r + r * r / 2.0 + r.powi(3) / 6.0 - r.powi(5) / 30.0
}

/// Since ψ′(x) is between 1/x and 1/x², scaling x by the ratio's power of 2/3 cuts the error in log x threefold.
fn inverse_trigamma(y: f64) -> f64 {
    const STEPS: usize = 25;
    (0..STEPS).fold(0.5 + y.recip(), |x, _| x * (trigamma(x) / y).powf(2.0 / 3.0))
}
