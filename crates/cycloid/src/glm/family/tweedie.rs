//! A Poisson number of gamma amounts, with the mean μ = eᶻ and a variance in proportion to μᵖ, for 1 < p < 2:
//!
//! ```text
//! ℓ = y·e^((1 − p)z)/(p − 1) + e^((2 − p)z)/(2 − p).
//! ```
//!
//! ℓ″ is a positive sum of the same two exponentials, so |ℓ‴| ≤ max(p − 1, 2 − p)·ℓ″ < ℓ″.

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::prelude::*;
use libm::lgamma;

use super::{Family, Link, Reach, Scatter, Setting, Targets, Traits};
use crate::kernel::loss::{Observed, Pointwise, pointwise};
use crate::kernel::{Lanes, exp};

/// Terms of the density's series whose logarithm is this far below the largest are lost in rounding.
const NEGLIGIBLE: f64 = 37.0;
/// With more claims than this in an amount, the saddle-point density is closer than the series' rounding.
const MOST_CLAIMS: f64 = 1e7;

pub const TRAITS: Traits = Traits {
    name: "tweedie",
    link: Link::Log,
    targets: Targets::NonNegative("amounts"),
    setting: Some(Setting { name: "power", range: (1.0, 2.0), default: Some(1.5) }),
    make: |power| Arc::new(Tweedie { falling: power - 1.0, rising: 2.0 - power }),
};

/// The rates of the two exponentials, which add up to 1.
struct Tweedie {
    falling: f64,
    rising: f64,
}

impl Pointwise for Tweedie {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let observed = y.simd_gt(0.0).select(y * exp(z * -self.falling), y);
        let expected = exp(z * self.rising);
        let value = observed * self.falling.recip() + expected * self.rising.recip();
        [value, expected - observed, observed * self.falling + expected * self.rising]
    }
}

impl Family for Tweedie {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::SELF_CONCORDANT
    }

    fn least_loss(&self, y: f64) -> f64 {
        if y == 0.0 { 0.0 } else { y.powf(self.rising) / (self.falling * self.rising) }
    }

    fn information(&self, z: f64) -> Option<f64> {
        Some((self.rising * z).exp())
    }

    /// The sum over the number of claims, outwards from its largest term (Dunn and Smyth, 2005).
    fn peak(&self, y: f64, precision: f64) -> f64 {
        if y == 0.0 {
            return 0.0;
        }
        let (claims, shape) = (precision * y.powf(self.rising) / self.rising, self.rising / self.falling);
        if !(claims > 0.0 && claims < MOST_CLAIMS) {
            return 0.5 * (precision / TAU / y.powf(1.0 + self.falling)).ln();
        }
        let rate = claims.ln() + shape * (claims * shape).ln();
        let term = |j: f64| j * rate - lgamma(j + 1.0) - lgamma(j * shape);
        // The terms form a bell, which is summed as well from every few of them if they are half its width apart.
        let (middle, stride) = (claims.round().max(1.0), (0.5 * (claims * self.falling).sqrt()).floor().max(1.0));
        let (largest, mut total) = (term(middle), 1.0);
        for step in [stride, -stride] {
            let places = (1..).map(|k| middle + f64::from(k) * step).take_while(|&j| j >= 1.0);
            total += places.map(|j| term(j) - largest).take_while(|&log| log > -NEGLIGIBLE).map(f64::exp).sum::<f64>();
        }
        largest + (stride * total / y).ln() - claims / self.falling
    }

    fn dispersion(&self, scatter: &Scatter) -> Option<f64> {
        Some(scatter.pearson_dispersion())
    }
}
