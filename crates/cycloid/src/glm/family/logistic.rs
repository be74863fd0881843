//! A label or a proportion y in [0, 1], with the probability p = 1/(1 + e⁻ᶻ): ℓ = log(1 + eᶻ) − yz.
//!
//! ℓ″ = p(1 − p), and ℓ‴ = ℓ″·(1 − 2p).

use std::sync::Arc;

use fearless_simd::prelude::*;
use libm::lgamma;

use super::{Family, Link, Reach, Targets, Traits, y_log_y};
use crate::kernel::loss::{Observed, Pointwise, pointwise};
use crate::kernel::{Lanes, exp, ln_1p};

pub const TRAITS: Traits = Traits {
    name: "logistic",
    link: Link::Logit,
    targets: Targets::Labels,
    setting: None,
    make: |_| Arc::new(Logistic),
};

struct Logistic;

impl Pointwise for Logistic {
    /// From the side of the less likely class, so that a confident row keeps its digits.
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let (is_positive, odds) = (z.simd_gt(0.0), exp(-z.abs()));
        let larger = (odds + 1.0).recip();
        let (miss, smaller) = (is_positive.select(-y + 1.0, -y), odds * larger);
        [ln_1p(odds) + miss * z, miss + is_positive.select(-smaller, smaller), smaller * larger]
    }
}

impl Family for Logistic {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::SELF_CONCORDANT
    }

    fn least_loss(&self, y: f64) -> f64 {
        -(y_log_y(y) + y_log_y(1.0 - y))
    }

    fn peak(&self, y: f64, trials: f64) -> f64 {
        if y == 0.0 || y == 1.0 {
            return 0.0;
        }
        lgamma(trials + 1.0) - lgamma(trials * y + 1.0) - lgamma(trials * (1.0 - y) + 1.0) - trials * self.least_loss(y)
    }

    fn variance_curvature(&self) -> Option<f64> {
        Some(-1.0)
    }
}
