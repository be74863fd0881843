//! What a run has learned about the units of f and of each variable.
//!
//! The size of x says little about a variable: a start of 0 has none, and a date is large but moves by hours. What
//! counts is how far it must move to change f, which the curvature of f along it tells.

use serde::{Deserialize, Serialize};

use super::Problem;

/// Where f tends to zero, its variation is this share of the decrease, or 1 if that is less.
const SHARE_OF_DECREASE: f64 = 1e-6;
/// Until its noise is measured, a small f may be a difference of terms that are this many times larger.
const CANCELLATION: f64 = 1e6;
/// The least share of |f| that is taken to vary, before and after the noise is measured. The rest may be a constant.
const VARYING_SHARE: f64 = 1e-3;
const LEAST_VARYING_SHARE: f64 = 1e-9;
/// A probe changes f by at least this many times its noise.
const LEAST_SIGNAL: f64 = 50.0;
/// Along a variable in which f is linear, the curvature is taken to be that which would let f fall by five heights.
const LINEAR_REACH: f64 = 10.0;
/// A variable's size is believed up to this many times the length that its curvature gives.
const LONGEST_SIZE: f64 = 1e4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Scales {
    /// The first finite value of the objective.
    pub(super) first_value: Option<f64>,
    /// |∂²f/∂xᵢ²|, roughly. It is 0 where it is unknown, and empty until it is first measured.
    pub curvature: Vec<f64>,
    pub(super) noise: Option<Noise>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Noise {
    /// The standard deviation of the errors in f; 0 if they are only those of double precision.
    pub deviation: f64,
    /// The [height](Levels::height) of f where it was measured.
    pub height: f64,
}

/// Sizes, in the units of f, at one point.
#[derive(Clone, Copy)]
pub(crate) struct Levels {
    /// The size of f, which is never 0.
    pub height: f64,
    /// The error of one value.
    pub noise: f64,
    /// The second difference at which truncation and noise balance in a central difference.
    pub signal: f64,
}

impl Levels {
    /// The curvature to go by, where this one was measured beside this slope.
    pub fn effective_curvature(&self, measured: f64, slope: f64) -> f64 {
        measured.abs().max(slope / (LINEAR_REACH * self.height) * slope)
    }

    /// The step that gives the signal at this curvature.
    pub fn step(&self, curvature: f64) -> f64 {
        self.signal.sqrt() / curvature.sqrt()
    }
}

/// The change of f against which accuracy is measured: |f|, but no more than the decrease from `first`.
pub(crate) fn variation(first: f64, fun: f64) -> f64 {
    let decrease = first - fun;
    decrease.min(fun.abs().max((SHARE_OF_DECREASE * decrease).min(1.0)))
}

/// The size that a variable seems to have before f has been asked: its value, but no less than its start suggests, or
/// than 1 if that was larger or zero.
pub(crate) fn magnitude(x: f64, x0: f64) -> f64 {
    x.abs().max(if x0 == 0.0 { 1.0 } else { x0.abs().min(1.0) })
}

impl Problem<'_> {
    /// How far the objective has fallen, if its value is now `fun`.
    pub(crate) fn decrease(&self, fun: f64) -> f64 {
        self.scales.first_value.map_or(0.0, |first| (first - fun).max(0.0))
    }

    /// The levels at a point where the objective is `fun`.
    pub(crate) fn levels(&self, fun: f64) -> Levels {
        let first = self.scales.first_value.unwrap_or(fun);
        let varied = variation(first, fun);
        let size = fun.abs().max(varied).max((SHARE_OF_DECREASE * first.abs()).min(1.0));
        let height = if size.is_normal() { size } else { 1.0 };
        let noise = self.noise().max(f64::EPSILON * height);
        let (feared, varying) = match self.scales.noise {
            Some(_) => (noise, LEAST_VARYING_SHARE),
            None => (noise.max(f64::EPSILON * first.abs().min(CANCELLATION * height)), VARYING_SHARE),
        };
        let balanced = feared.cbrt().powi(2) * varied.max(varying * height).cbrt();
        Levels { height, noise, signal: balanced.max(LEAST_SIGNAL * feared) }
    }

    /// The noise that has been measured in f; 0 if none has.
    pub(crate) fn noise(&self) -> f64 {
        self.scales.noise.map_or(0.0, |noise| noise.deviation)
    }

    /// The curvature of f along variable i, if it has been measured.
    pub(crate) fn curvature_along(&self, i: usize) -> Option<f64> {
        self.scales.curvature.get(i).copied().filter(|&curvature| curvature > 0.0)
    }

    /// The size of variable i at the value x: its [`magnitude`], as far as f bears that out.
    pub(crate) fn size(&self, i: usize, x: f64) -> f64 {
        let guess = magnitude(x, self.x0[i]);
        let Some(curvature) = self.curvature_along(i) else { return guess };
        let length = self.best.fun.abs().max(variation(self.scales.first_value.unwrap_or(0.0), self.best.fun)).sqrt()
            / curvature.sqrt();
        if length.is_normal() { guess.max(length).min(LONGEST_SIZE * length) } else { guess }
    }
}

/// All that a [`Problem`] has learned about f, for a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct Knowledge {
    scales: Scales,
    differences: Option<super::Differences>,
    accuracy: f64,
}

impl Problem<'_> {
    pub(crate) fn knowledge(&self) -> Knowledge {
        Knowledge { scales: self.scales.clone(), differences: self.differences.clone(), accuracy: self.accuracy }
    }

    /// Takes up what an earlier run learned. False if only one of the two runs has a gradient.
    pub(crate) fn recall(&mut self, earlier: Knowledge) -> bool {
        let is_alike = earlier.differences.is_some() == self.differences.is_some();
        if is_alike {
            (self.scales, self.differences, self.accuracy) = (earlier.scales, earlier.differences, earlier.accuracy);
        }
        is_alike
    }
}
