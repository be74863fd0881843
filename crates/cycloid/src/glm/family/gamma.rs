//! A positive amount with the mean μ = eᶻ and a variance in proportion to μ²: ℓ = ye⁻ᶻ + z.
//!
//! ℓ″ = ye⁻ᶻ, so ℓ‴ = −ℓ″.

use std::sync::Arc;

use fearless_simd::prelude::*;
use libm::lgamma;

use super::{Family, Link, Reach, Scatter, Targets, Traits, y_log_y};
use crate::kernel::loss::{Observed, Pointwise, pointwise};
use crate::kernel::{Lanes, exp};

pub const TRAITS: Traits =
    Traits { name: "gamma", link: Link::Log, targets: Targets::Positive, setting: None, make: |_| Arc::new(Gamma) };

struct Gamma;

impl Pointwise for Gamma {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let ratio = y * exp(-z);
        [ratio + z, -ratio + 1.0, ratio]
    }
}

impl Family for Gamma {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::SELF_CONCORDANT
    }

    fn least_loss(&self, y: f64) -> f64 {
        1.0 + y.ln()
    }

    fn information(&self, _: f64) -> Option<f64> {
        Some(1.0)
    }

    fn peak(&self, y: f64, shape: f64) -> f64 {
        y_log_y(shape) - shape - lgamma(shape) - y.ln()
    }

    fn dispersion(&self, scatter: &Scatter) -> Option<f64> {
        Some(scatter.pearson_dispersion())
    }
}
