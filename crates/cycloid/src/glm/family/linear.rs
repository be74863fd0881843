//! Least squares: ℓ = ½(z − y)².

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::prelude::*;

use super::{Family, Link, Reach, Scatter, Targets, Traits};
use crate::kernel::Lanes;
use crate::kernel::loss::{Observed, Pointwise, pointwise};

pub const TRAITS: Traits =
    Traits { name: "linear", link: Link::Identity, targets: Targets::Any, setting: None, make: |_| Arc::new(Linear) };

struct Linear;

impl Pointwise for Linear {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        [(z - y) * (z - y) * 0.5, z - y, Lanes::splat(z.simd, 1.0)]
    }
}

impl Family for Linear {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::Unlimited
    }

    fn least_loss(&self, _: f64) -> f64 {
        0.0
    }

    fn peak(&self, _: f64, precision: f64) -> f64 {
        0.5 * (precision / TAU).ln()
    }

    fn dispersion(&self, scatter: &Scatter) -> Option<f64> {
        Some(scatter.pearson_dispersion())
    }
}
