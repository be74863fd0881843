//! A bound on the move of each variable, which grows only when f asks for more.
//!
//! Where f is steep, as between two atoms that overlap, almost any step lowers it. The line search then has no say over
//! the other variables, and a metric that has seen little curvature along them would throw them far away.

use serde::{Deserialize, Serialize};

use crate::vector::{dot, max_abs, scale, sum, sum_pairs};

/// Entries are cut to the bound if the direction keeps this share of its slope. If not, they carry the decrease, and
/// the whole direction is shortened to this many times the bound, from where the search may lengthen it.
const KEPT_SLOPE: f64 = 0.7;
const OVERREACH: f64 = 3.0;
/// The bound grows by this factor after a step over which the variables that met it kept this share of their slope.
const GROWTH: f64 = 2.0;
const KEPT_FALL: f64 = 0.5;
/// A move has met the bound if it is this share of it, to rounding.
const MET: f64 = 0.99;
/// Entries whose spread is below this share of their mean count as equal.
const EQUAL: f64 = 1e-3;

#[derive(Serialize, Deserialize)]
pub struct Radius(f64);

impl Radius {
    /// The first bound is the spread of the start's entries, or else their size, or else 1. A start may be a mere
    /// residue, so the bound is no less than the `length` over which f changes by its own size, up to 1.
    pub fn around(x0: &[f64], length: f64) -> Self {
        let mean = sum(x0) / x0.len() as f64;
        let spread = (sum_pairs(x0, x0, |x, _| (x - mean).powi(2)) / x0.len() as f64).sqrt();
        let size = if spread > EQUAL * mean.abs() { spread } else { mean.abs() };
        Self(if size > 0.0 { size.max(length.min(1.0)) } else { 1.0 })
    }

    /// Brings a direction within the bound.
    pub fn limit(&self, slope: &[f64], direction: &mut [f64]) {
        let (radius, longest) = (self.0, max_abs(direction));
        if longest <= radius {
            return;
        }
        if sum_pairs(slope, direction, |g, d| g * d.clamp(-radius, radius)) <= KEPT_SLOPE * dot(slope, direction) {
            direction.iter_mut().for_each(|d| *d = d.clamp(-radius, radius));
        } else if longest > OVERREACH * radius {
            scale(direction, OVERREACH * radius / longest);
        }
    }

    /// Follows a step s that has changed the slope by y, to `slope`.
    pub fn learn(&mut self, s: &[f64], y: &[f64], slope: &[f64]) {
        let (met, longest) = (MET * self.0, max_abs(s));
        if longest < met {
            return;
        }
        let (mut before, mut after) = (0.0, 0.0);
        for ((s, y), g) in s.iter().zip(y).zip(slope).filter(|((s, _), _)| s.abs() >= met) {
            (before, after) = (before + (g - y) * s, after + g * s);
        }
        if before < 0.0 && after < KEPT_FALL * before {
            self.0 = GROWTH * longest;
        }
    }
}
