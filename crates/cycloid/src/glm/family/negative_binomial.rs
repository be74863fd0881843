//! A count with the mean μ = eᶻ and the variance μ + αμ²: ℓ = (y + 1/α)·log(1 + αeᶻ) − yz.
//!
//! With p = αμ/(1 + αμ), ℓ″ = (y + 1/α)·p(1 − p), and ℓ‴ = ℓ″·(1 − 2p).

use std::sync::Arc;

use fearless_simd::prelude::*;
use libm::lgamma;

use super::{Family, Link, Reach, Residuals, Setting, Targets, Traits, y_log_y};
use crate::UserError;
use crate::kernel::loss::{Observed, Pointwise, pointwise};
use crate::kernel::{Lanes, exp, ln_1p};

/// Counts that are no more dispersed than Poisson's get an α that adds this share to the variance.
const LEAST_EXCESS: f64 = 1e-8;
const MOST_ALPHA: f64 = 1e8;
/// Newton's steps in log α: the longest, the one that leaves an error of about its square, and how many.
const LONGEST_STEP: f64 = 2.0;
const LAST_STEP: f64 = 1e-4;
const MOST_STEPS: usize = 60;
/// From here on the asymptotic series of the digamma function is exact to rounding.
const ASYMPTOTIC: f64 = 16.0;

pub const TRAITS: Traits = Traits {
    name: "negative-binomial",
    link: Link::Log,
    targets: Targets::NonNegative("counts"),
    setting: Some(Setting { name: "alpha", range: (0.0, f64::INFINITY), default: None }),
    make: |alpha| Arc::new(NegativeBinomial { alpha, log_alpha: alpha.ln(), size: alpha.recip() }),
};

struct NegativeBinomial {
    alpha: f64,
    log_alpha: f64,
    /// 1/α.
    size: f64,
}

impl Pointwise for NegativeBinomial {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let t = z + self.log_alpha;
        let (is_positive, odds) = (t.simd_gt(0.0), exp(-t.abs()));
        let (larger, total) = ((odds + 1.0).recip(), y + self.size);
        let (p, q) = (is_positive.select(larger, odds * larger), is_positive.select(odds * larger, larger));
        let linear = is_positive.select(t * self.size + y * self.log_alpha, -(y * z));
        [total * ln_1p(odds) + linear, p * self.size - y * q, total * p * q]
    }
}

impl Family for NegativeBinomial {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::SELF_CONCORDANT
    }

    fn least_loss(&self, y: f64) -> f64 {
        if y == 0.0 { 0.0 } else { (y + self.size) * (self.alpha * y).ln_1p() - y_log_y(y) }
    }

    fn information(&self, z: f64) -> Option<f64> {
        Some(((-z).exp() + self.alpha).recip())
    }

    fn peak(&self, y: f64, precision: f64) -> f64 {
        // log Γ(y + 1/α) − log Γ(1/α) + y log α, by Stirling's series where its terms would cancel.
        let rising = if self.size > ASYMPTOTIC.powi(3) {
            (y + self.size - 0.5) * (self.alpha * y).ln_1p() - y + ((y + self.size).recip() - self.alpha) / 12.0
        } else {
            lgamma(y + self.size) - lgamma(self.size) + y * self.log_alpha
        };
        precision * (rising - lgamma(y + 1.0) - self.least_loss(y))
    }

    fn variance_curvature(&self) -> Option<f64> {
        Some(self.alpha)
    }

    /// By maximum likelihood.
    fn estimate(&self, residuals: &mut dyn Residuals) -> Result<Option<f64>, UserError> {
        let (least, mut alpha) = (LEAST_EXCESS / residuals.mean_target().max(1.0), self.alpha);
        let (mut longest, mut last) = (LONGEST_STEP, 0.0);
        for _ in 0..MOST_STEPS {
            let [first, second] = residuals.derivatives(alpha)?;
            longest *= if first * last < 0.0 { 0.5 } else { 1.0 };
            let step = if second < 0.0 { (-first / second).clamp(-longest, longest) } else { longest.copysign(first) };
            let next = (alpha * step.exp()).clamp(least, MOST_ALPHA);
            if next.is_nan() {
                break;
            }
            (last, alpha) = ((next / alpha).ln(), next);
            if last.abs() < LAST_STEP {
                break;
            }
        }
        Ok(Some(alpha))
    }

    fn setting_derivatives(&self, z: f64, y: f64) -> [f64; 2] {
        let (size, mean) = (self.size, z.exp());
        let ([digamma, trigamma], inverse) = (polygamma_steps(size, y), (mean + size).recip());
        let first = digamma - (self.alpha * mean).ln_1p() + (mean - y) * inverse;
        let second = trigamma + (self.alpha * mean - (mean - y) * inverse) * inverse;
        [-size * first, size * (first + size * second)]
    }
}

/// ψ(a + y) − ψ(a) and ψ′(a + y) − ψ′(a), without the cancellation of the two terms at a large a.
fn polygamma_steps(mut a: f64, y: f64) -> [f64; 2] {
    let (mut first, mut second) = (0.0, 0.0);
    if y <= ASYMPTOTIC && y == f64::from(y as u8) {
        for inverse in (0..y as u8).map(|k| (a + f64::from(k)).recip()) {
            (first, second) = (first + inverse, second - inverse * inverse);
        }
        return [first, second];
    }
    while a < ASYMPTOTIC {
        let (u, v) = (a.recip(), (a + y).recip());
        (first, second, a) = (first + y * u * v, second - y * u * v * (u + v), a + 1.0);
    }
    let (u, v) = (a.recip(), (a + y).recip());
    let digamma = |t: f64| t * (1.0 / 12.0 - t * (1.0 / 120.0 - t * (1.0 / 252.0 - t / 240.0)));
    let trigamma = |t: f64| t.powi(3) * (1.0 / 6.0 - t * t * (1.0 / 30.0 - t * t / 42.0));
    [
        first + (y * u).ln_1p() + 0.5 * y * u * v + digamma(u * u) - digamma(v * v),
        second - y * u * v * (1.0 + 0.5 * (u + v)) - trigamma(u) + trigamma(v),
    ]
}
