//! The posterior of each effect, which is a mixture of normals and point masses.

use std::f64::consts::{SQRT_2, TAU};

use super::errors::{Components, Measurements, Row};

/// Parts with less than this share of a tail cannot move the end of an interval.
const NEGLIGIBLE: f64 = 1e-6;
/// The ends of an interval are found to this share of a tail.
const ACCURACY: f64 = 1e-6;
const MOST_STEPS: usize = 100;

/// What the data and a prior say of one true effect θ.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Posterior {
    /// The mean of θ.
    #[serde(with = "crate::non_finite")]
    pub mean: f64,
    /// Its standard deviation.
    #[serde(with = "crate::non_finite")]
    pub deviation: f64,
    /// min(P(θ ≥ 0), P(θ ≤ 0)): the chance that the better guess at its sign is wrong.
    #[serde(with = "crate::non_finite")]
    pub false_sign_rate: f64,
    /// P(θ = 0).
    #[serde(with = "crate::non_finite")]
    pub local_fdr: f64,
    /// The expected share of wrong signs among this row and all that are at least as sure.
    #[serde(with = "crate::non_finite")]
    pub s_value: f64,
    /// The lower end of the interval with equal tails.
    #[serde(with = "crate::non_finite")]
    pub lower: f64,
    /// Its upper end.
    #[serde(with = "crate::non_finite")]
    pub upper: f64,
}

type Column = (&'static str, fn(&Posterior) -> f64);

impl Posterior {
    /// Each field under the name that tables and results give it.
    pub const COLUMNS: [Column; 7] = [
        ("posterior_mean", |row| row.mean),
        ("posterior_sd", |row| row.deviation),
        ("false_sign_rate", |row| row.false_sign_rate),
        ("local_fdr", |row| row.local_fdr),
        ("s_value", |row| row.s_value),
        ("lower", |row| row.lower),
        ("upper", |row| row.upper),
    ];
}

/// A normal, or a point mass if the deviation is 0.
struct Part {
    share: f64,
    mean: f64,
    deviation: f64,
}

impl Part {
    /// The share, times the chance that sign·θ ≤ sign·at.
    fn beyond(&self, at: f64, sign: f64) -> f64 {
        let distance = sign * (self.mean - at);
        let chance = if self.deviation > 0.0 {
            0.5 * libm::erfc(distance / self.deviation / SQRT_2)
        } else {
            f64::from(distance <= 0.0)
        };
        self.share * chance
    }

    fn density(&self, at: f64) -> f64 {
        if self.deviation == 0.0 {
            return 0.0;
        }
        self.share * (-0.5 * ((at - self.mean) / self.deviation).powi(2)).exp() / (self.deviation * TAU.sqrt())
    }
}

/// The posteriors under the prior that has these weights. The intervals have this level both under that prior and
/// under the one whose components all have `doubt` added to their variance.
pub fn posteriors(rows: &Measurements, prior: &Components, weights: &[f64], level: f64, doubt: f64) -> Vec<Posterior> {
    let (mut posteriors, mut parts, tail) = (Vec::with_capacity(rows.len()), Vec::new(), 0.5 * (1.0 - level));
    let variances = prior.variances.iter().map(|variance| variance + doubt).collect();
    let wider = Components { means: prior.means.clone(), variances, are_points: false };
    rows.for_each(|_, row| {
        split(row, prior, weights, &mut parts);
        let mut posterior = summarise(&mut parts, tail);
        if doubt > 0.0 {
            split(row, &wider, weights, &mut parts);
            let [lower, upper] = interval(&mut parts, tail);
            (posterior.lower, posterior.upper) = (posterior.lower.min(lower), posterior.upper.max(upper));
        }
        posteriors.push(posterior);
    });
    let mut order: Vec<(f64, usize)> = posteriors.iter().map(|row| row.false_sign_rate).zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wrong, mut called) = (0.0, 0.0);
    for ties in order.chunk_by(|a, b| a.0 == b.0) {
        (wrong, called) = (wrong + ties[0].0 * ties.len() as f64, called + ties.len() as f64);
        ties.iter().for_each(|&(rate, i)| posteriors[i].s_value = rate.min(wrong / called));
    }
    posteriors
}

/// A part for each component of the prior and each variance of the error.
fn split(row: Row, prior: &Components, weights: &[f64], parts: &mut Vec<Part>) {
    let components = || prior.means.iter().zip(&prior.variances).zip(weights);
    let exponent = |mean: f64, variance: f64| 0.5 * (row.estimate - mean).powi(2) / variance;
    let least = components()
        .map(|((&mean, variance), _)| exponent(mean, variance + row.widest_noise()))
        .fold(f64::INFINITY, f64::min);
    parts.clear();
    for ((&mean, &variance), weight) in components() {
        let first = parts.len();
        for node in row.nodes {
            let noise = row.noise * node.variance;
            let (total, trust) = (variance + noise, variance / (variance + noise));
            let share = weight * node.chance * (least - exponent(mean, total)).exp() / total.sqrt();
            match parts.get_mut(first) {
                Some(point) if variance == 0.0 => point.share += share,
                _ => parts.push(Part {
                    share,
                    mean: crate::vector::between(mean, row.estimate, trust),
                    deviation: (trust * noise).sqrt(),
                }),
            }
        }
    }
    let total: f64 = parts.iter().map(|part| part.share).sum();
    parts.iter_mut().for_each(|part| part.share /= total);
}

fn moments(parts: &[Part]) -> (f64, f64) {
    let mean: f64 = parts.iter().map(|part| part.share * part.mean).sum();
    let variance: f64 =
        parts.iter().map(|part| part.share * (part.deviation.powi(2) + (part.mean - mean).powi(2))).sum();
    (mean, variance.sqrt())
}

fn summarise(parts: &mut Vec<Part>, tail: f64) -> Posterior {
    let total = |term: &dyn Fn(&Part) -> f64| parts.iter().map(term).sum::<f64>();
    let (mean, deviation) = moments(parts);
    let local_fdr = total(&|part| part.share * f64::from(part.mean == 0.0 && part.deviation == 0.0)).min(1.0);
    let false_sign_rate = total(&|part| part.beyond(0.0, 1.0)).min(total(&|part| part.beyond(0.0, -1.0))).min(1.0);
    let [lower, upper] = interval(parts, tail);
    Posterior { mean, deviation, false_sign_rate, local_fdr, s_value: f64::NAN, lower, upper }
}

fn interval(parts: &mut Vec<Part>, tail: f64) -> [f64; 2] {
    parts.retain(|part| part.share > NEGLIGIBLE * tail);
    let (mean, deviation) = moments(parts);
    [1.0, -1.0].map(|sign| end(parts, tail, sign, mean, deviation))
}

/// The point that has `tail` of the probability below it, or with a sign of −1 above it.
fn end(parts: &[Part], tail: f64, sign: f64, mean: f64, deviation: f64) -> f64 {
    let excess = |at: f64| parts.iter().map(|part| part.beyond(at, sign)).sum::<f64>() - tail;
    for point in parts.iter().filter(|part| part.deviation == 0.0) {
        if (0.0..=point.share).contains(&excess(point.mean)) {
            return point.mean;
        }
    }
    // Newton's method, inside the bracket that Cantelli's inequality gives.
    let (mut outer, mut inner) = (mean - sign * deviation / tail.sqrt(), mean + sign * deviation);
    let mut at = mean - sign * deviation * (-tail.ln()).sqrt();
    for _ in 0..MOST_STEPS {
        let excess = excess(at);
        if excess.abs() <= ACCURACY * tail {
            break;
        }
        *(if excess > 0.0 { &mut inner } else { &mut outer }) = at;
        let newton = at - sign * excess / parts.iter().map(|part| part.density(at)).sum::<f64>();
        at = if (newton - outer) * (inner - newton) > 0.0 { newton } else { 0.5 * (outer + inner) };
    }
    at
}
