//! Huber's loss of the residual r = z − y: ½r² while |r| ≤ δ, and δ|r| − ½δ² beyond.
//!
//! Its conjugate is ½θ² on |θ| ≤ δ. So the slope of an inner row may move by u at a gap of ½u² while it stays within δ,
//! and that of an outer row stays where it is.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::{Family, Link, Reach, Residuals, Scatter, Setting, Targets, Traits};
use crate::UserError;
use crate::kernel::Lanes;
use crate::kernel::loss::{Observed, Pointwise, pointwise};

/// δ in standard deviations, at which normal errors lose 5 % of their efficiency.
const EFFICIENT: f64 = 1.345;
/// The median size of a standard normal number.
const NORMAL_MEDIAN: f64 = 0.674_489_750_196_081_7;
/// An outer row has no curvature, but the methods are told this share of δ/|r|, the curvature of a parabola above the
/// loss. That keeps their steps finite where few rows are inner ones.
const OUTER_SHARE: f64 = 0.01;

pub const TRAITS: Traits = Traits {
    name: "huber",
    link: Link::Identity,
    targets: Targets::Any,
    setting: Some(Setting { name: "delta", range: (0.0, f64::INFINITY), default: None }),
    make: |delta| Arc::new(Huber { delta }),
};

struct Huber {
    delta: f64,
}

impl Pointwise for Huber {
    #[inline(always)]
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3] {
        let (r, delta) = (z - y, Lanes::splat(z.simd, self.delta));
        let is_outer = r.abs().simd_gt(delta);
        let slope = is_outer.select(r.simd_gt(0.0).select(delta, -delta), r);
        [slope * (r - slope * 0.5), slope, is_outer.select(slope / r * OUTER_SHARE, Lanes::splat(z.simd, 1.0))]
    }
}

impl Family for Huber {
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        pointwise(self, observed, z, curvature)
    }

    fn reach(&self) -> Reach {
        Reach::Slope(self.delta)
    }

    fn least_loss(&self, _: f64) -> f64 {
        0.0
    }

    /// Up to the share of inner rows, which the dispersion takes in.
    fn information(&self, _: f64) -> Option<f64> {
        Some(1.0)
    }

    fn peak(&self, _: f64, _: f64) -> f64 {
        f64::NAN
    }

    /// Eψ²/(Eψ′)², with Huber's correction for small samples (Robust Statistics, 1981).
    fn dispersion(&self, scatter: &Scatter) -> Option<f64> {
        let inner = scatter.curvature;
        let correction = 1.0 + scatter.rank / scatter.observations * (1.0 - inner) / inner;
        Some(scatter.pearson_dispersion() * (correction / inner).powi(2))
    }

    fn temperature(&self, scatter: &Scatter) -> f64 {
        self.dispersion(scatter).map_or(1.0, |dispersion| dispersion * scatter.curvature)
    }

    /// From the median size of the residuals.
    fn estimate(&self, residuals: &mut dyn Residuals) -> Result<Option<f64>, UserError> {
        Ok(Some((EFFICIENT / NORMAL_MEDIAN * residuals.median_size()?).max(residuals.resolution())))
    }
}
