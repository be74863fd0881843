//! A count or a rate with the mean eᶻ: ℓ = eᶻ − yz, so ℓ‴ = ℓ″.

use std::sync::Arc;

use fearless_simd::prelude::*;
use libm::lgamma;

use super::{Family, Link, Reach, Targets, Traits, y_log_y};
use crate::kernel::loss::{Observed, Pointwise, pointwise};
use crate::kernel::{Lanes, exp};

pub const TRAITS: Traits = Traits {
    name: "poisson",
    link: Link::Log,
    targets: Targets::NonNegative("counts"),
    setting: None,
    make: |_| Arc::new(Poisson),
};

struct Poisson;

impl Pointwise for Poisson {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let mean = exp(z);
        [mean - y * z, mean - y, mean]
    }
}

impl Family for Poisson {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::SELF_CONCORDANT
    }

    fn least_loss(&self, y: f64) -> f64 {
        y - y_log_y(y)
    }

    fn peak(&self, y: f64, precision: f64) -> f64 {
        -precision * (self.least_loss(y) + lgamma(y + 1.0))
    }

    fn variance_curvature(&self) -> Option<f64> {
        Some(0.0)
    }
}
