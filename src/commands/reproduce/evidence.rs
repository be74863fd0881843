//! What a figure consists of: a claim, plots, and measurements that can refute the claim.

use crate::error::Result;
use crate::output::text::significant;
use crate::report::Figure;

/// One stop of the tour.
pub(super) struct Exhibit {
    pub name: &'static str,
    pub title: &'static str,
    /// How the tour arrives here, and what is computed.
    pub story: &'static str,
    pub claim: &'static str,
    /// What is often said loosely, each with what does hold.
    pub corrections: &'static [(&'static str, &'static str)],
    /// Runs the experiment, with a seed for its random choices.
    pub gather: fn(&mut Evidence, u64) -> Result<()>,
}

pub(super) struct Check {
    pub quantity: String,
    pub value: f64,
    pub expected: String,
    pub holds: bool,
}

impl Check {
    pub fn measured(&self) -> String {
        significant(self.value, 4)
    }
}

/// Plots and checks. NaN fails every check.
#[derive(Default)]
pub(super) struct Evidence {
    pub plots: Vec<Figure>,
    pub checks: Vec<Check>,
}

impl Evidence {
    pub fn holds(&self) -> bool {
        self.checks.iter().all(|check| check.holds)
    }

    /// The value must be within this share of the target.
    pub fn near(&mut self, quantity: impl Into<String>, value: f64, target: f64, share: f64) {
        let expected = format!("{} ± {}%", significant(target, 4), significant(100.0 * share, 2));
        self.check(quantity, value, expected, (value - target).abs() <= share * target.abs());
    }

    pub fn between(&mut self, quantity: impl Into<String>, value: f64, low: f64, high: f64) {
        let expected = format!("{} to {}", significant(low, 4), significant(high, 4));
        self.check(quantity, value, expected, (low..=high).contains(&value));
    }

    pub fn at_most(&mut self, quantity: impl Into<String>, value: f64, limit: f64) {
        self.check(quantity, value, format!("≤ {}", significant(limit, 4)), value <= limit);
    }

    pub fn at_least(&mut self, quantity: impl Into<String>, value: f64, limit: f64) {
        self.check(quantity, value, format!("≥ {}", significant(limit, 4)), value >= limit);
    }

    fn check(&mut self, quantity: impl Into<String>, value: f64, expected: String, holds: bool) {
        self.checks.push(Check { quantity: quantity.into(), value, expected, holds });
    }
}

/// `count` numbers from `low` to `high`, evenly spaced.
pub(super) fn even(low: f64, high: f64, count: u32) -> Vec<f64> {
    (0..count).map(|i| low + (high - low) * f64::from(i) / f64::from(count - 1)).collect()
}

/// The same with even ratios.
pub(super) fn geometric(low: f64, high: f64, count: u32) -> Vec<f64> {
    map(&even(0.0, 1.0, count), |share| low * (high / low).powf(share))
}

/// 0, 1, …, one for each value.
pub(super) fn indices(values: &[f64]) -> Vec<f64> {
    (0..values.len()).map(|k| k as f64).collect()
}

pub(super) fn map(values: &[f64], f: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().copied().map(f).collect()
}

/// The entry, or NaN if the run ended before it.
pub(super) fn entry(values: &[f64], k: usize) -> f64 {
    values.get(k).copied().unwrap_or(f64::NAN)
}

/// The largest value; NaN if there is none, or if any is NaN.
pub(super) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values
        .into_iter()
        .reduce(|most, value| if value > most || value.is_nan() { value } else { most })
        .unwrap_or(f64::NAN)
}

/// The largest ratio of a value to its bound; NaN if the values were cut short.
pub(super) fn share_of_bound(values: &[f64], bounds: &[f64]) -> f64 {
    largest(bounds.iter().enumerate().map(|(k, bound)| entry(values, k) / bound))
}

/// The largest difference of two entries; NaN if one list was cut short.
pub(super) fn distance(a: &[f64], b: &[f64]) -> f64 {
    largest((0..a.len().max(b.len())).map(|i| (entry(a, i) - entry(b, i)).abs()))
}

/// The first index whose value passes the test, or NaN.
pub(super) fn first(values: &[f64], test: impl Fn(f64) -> bool) -> f64 {
    values.iter().position(|&value| test(value)).map_or(f64::NAN, |k| k as f64)
}

/// The steps after which the values stay below 10⁻¹² of the first; NaN if they do not.
pub(super) fn steps_to_settle(values: &[f64]) -> f64 {
    let above = values.iter().rposition(|&value| value.is_nan() || value >= 1e-12 * values[0]);
    above.filter(|k| k + 1 < values.len()).map_or(f64::NAN, |k| (k + 1) as f64)
}

/// The slope of the least-squares line through the points on logarithmic axes.
pub(super) fn slope(x: &[f64], y: &[f64]) -> f64 {
    let x = map(x, f64::ln);
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    let spread: f64 = x.iter().map(|x| (x - mean).powi(2)).sum();
    x.iter().zip(y).map(|(x, y)| (x - mean) * y.ln()).sum::<f64>() / spread
}

/// The [`slope`] of an oscillating curve, through its highest points in 12 geometric windows from `low` to `high`.
pub(super) fn slope_of_peaks(x: &[f64], y: &[f64], low: f64, high: f64) -> f64 {
    // A window that is shorter than a swing may hold no peak, and is then passed over.
    let is_peak = |&k: &usize| y[k] >= y[k - 1].max(y[k + 1]);
    let peak = |edges: &[f64]| {
        let inside = (1..y.len() - 1).filter(|&k| (edges[0]..=edges[1]).contains(&x[k])).filter(is_peak);
        inside.max_by(|&a, &b| y[a].total_cmp(&y[b])).map(|k| (x[k], y[k]))
    };
    let (x, y): (Vec<f64>, Vec<f64>) = geometric(low, high, 13).windows(2).filter_map(peak).unzip();
    slope(&x, &y)
}

/// The highest value from each point on, which shows the fall of an oscillating curve.
pub(super) fn envelope(values: &[f64]) -> Vec<f64> {
    let mut envelope = values.to_vec();
    (1..values.len()).rev().for_each(|k| envelope[k - 1] = envelope[k - 1].max(envelope[k]));
    envelope
}
