//! A diagonal first metric. Its weights come from the domain's geometry or from measured curvatures, and may be
//! corrected by a shape that is fitted to the pairs.

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::radius::Radius;
use crate::descent::chart::Chart;
use crate::descent::{Aim, Descent, Step};
use crate::kernel::{sums_of, vectorized};
use crate::vector::{combine, dot, scale, sum_pairs};
use crate::{Iterate, Outlook, Problem};

/// The weight that the shape's fit, and its score, give to the past.
const FIT_DISCOUNT: f64 = 0.85;
const SCORE_DISCOUNT: f64 = 0.9;
/// The score at which the shape is trusted. On a rotated quadratic it is noise, yet scores about 2.6.
const TRUSTED_SCORE: f64 = 5.0;
/// The widest ratio between an entry of the shape and their geometric mean.
const WIDEST_SPREAD: f64 = 5e21;
/// A gain below this share of f has too few digits for a cubic.
const LEAST_CUBIC_GAIN: f64 = 1e-9;
/// The most by which the cubic may change a pair's curvature.
const MOST_CORRECTION: f64 = 10.0;
/// With a fitted shape almost any step that shows curvature is taken: the cubic makes up for its shortness at no cost.
const EAGER_FLATNESS: f64 = 0.99;

#[derive(Serialize, Deserialize)]
pub struct Diagonal {
    /// The inverse metric, up to the factor `scale` and the shape.
    pub weights: Vec<f64>,
    source: Source,
    scale: f64,
    /// `None` for a model, whose weights are known to suit it.
    fit: Option<Fit>,
    /// `None` where the coordinates are not the variables.
    pub radius: Option<Radius>,
}

#[derive(Serialize, Deserialize)]
enum Source {
    Even,
    /// The chart's own weights at each point, times these unless they are empty.
    Chart(Vec<f64>),
    /// The reciprocals of measured curvatures.
    Measured,
}

#[derive(Serialize, Deserialize)]
struct Fit {
    /// Discounted sums of s²/sᵀy and y²/sᵀy.
    moves: Vec<f64>,
    changes: Vec<f64>,
    /// E⁻¹ over the weights, where E = √(changes/moves) minimises the discounted Fenchel-Young gaps
    /// h(s) + h*(y) − sᵀy of the pairs.
    shape: Vec<f64>,
    /// The discounted log of how much better E predicted each new pair than the weights alone did.
    score: f64,
    is_trusted: bool,
    learned: usize,
}

impl Diagonal {
    pub fn even(n: usize, is_fitted: bool) -> Self {
        Self {
            weights: vec![1.0; n],
            source: Source::Even,
            scale: 1.0,
            fit: is_fitted.then(|| Fit::new(n)),
            radius: None,
        }
    }

    /// Follows the chart's weights, times `factors` unless they are empty.
    pub fn follow_chart(&mut self, factors: &[f64]) {
        self.source = Source::Chart(factors.to_vec());
    }

    /// Takes the reciprocals of measured curvatures as weights.
    pub fn adopt(&mut self, weights: Vec<f64>) {
        (self.weights, self.source) = (weights, Source::Measured);
        self.clear();
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.source, Source::Measured)
    }

    pub fn is_shaped(&self) -> bool {
        self.fit.as_ref().is_some_and(|fit| fit.is_trusted)
    }

    pub fn clear(&mut self) {
        self.scale = 1.0;
        if let Some(fit) = &mut self.fit {
            *fit = Fit::new(self.weights.len());
        }
    }

    /// v ← the inverse of this metric times v.
    pub fn apply(&self, v: &mut [f64]) {
        match &self.fit {
            Some(Fit { is_trusted: true, shape, .. }) => {
                v.iter_mut()
                    .zip(&self.weights)
                    .zip(shape)
                    .for_each(|((v, weight), shape)| *v *= self.scale * weight * shape);
            }
            _ => v.iter_mut().zip(&self.weights).for_each(|(v, weight)| *v *= self.scale * weight),
        }
    }

    fn weigh(&mut self, problem: &Problem, descent: &mut Descent) {
        let Source::Chart(factors) = &self.source else { return };
        if factors.is_empty() {
            self.weights.fill(1.0);
        } else {
            self.weights.copy_from_slice(factors);
        }
        let (atlas, z) = descent.frame.atlas(problem);
        atlas.weigh(z, &mut self.weights);
    }

    pub fn aim(&mut self, problem: &Problem, descent: &mut Descent) -> Aim {
        let is_blank = descent.memory.is_empty();
        if is_blank && !self.is_measured() {
            self.weigh(problem, descent);
            let Descent { frame, direction, .. } = descent;
            combine(direction, &frame.slope, &self.weights, |g, weight| -g * weight);
            direction.iter_mut().zip(frame.free().unwrap_or(&[])).for_each(|(d, free)| *d *= free);
            let (atlas, z) = frame.atlas(problem);
            self.scale = Some(atlas.first_step(z, direction)).filter(|&scale| scale < f64::MAX).unwrap_or(1.0);
        }
        if let (Source::Chart(_), Some(face)) = (&self.source, &mut descent.frame.face) {
            let slope = &descent.frame.slope;
            face.bind(&descent.frame.z, |j| -self.scale * self.weights[j] * slope[j]);
        }
        let untrimmed = descent.solve(|v| self.apply(v));
        let mut aim = Aim::of_model(untrimmed.min(descent.trim(problem)));
        if is_blank && aim.slope != 0.0 {
            aim.outlook = Outlook::Unknown;
        }
        if let Some(radius) = &self.radius {
            radius.limit(&descent.frame.slope, &mut descent.direction);
        }
        let flatness = if self.fit.is_some() { EAGER_FLATNESS } else { aim.flatness };
        Aim { slope: dot(&descent.frame.slope, &descent.direction), flatness, ..aim }
    }

    pub fn learn(&mut self, problem: &Problem, descent: &mut Descent, step: Step, now: &Iterate) {
        self.weigh(problem, descent);
        if let Some(radius) = &mut self.radius {
            radius.learn(&descent.direction, &descent.frame.trial_slope, &descent.frame.slope);
        }
        let (s, y) = descent.pair();
        if !step.is_curved() {
            return;
        }
        let Step { mut curvature, linear, before, .. } = step;
        let Some(fit) = &mut self.fit else {
            let scale = curvature / sum_pairs(y, &self.weights, |y, weight| y * y * weight);
            if scale.is_normal() {
                self.scale = scale;
                descent.remember(curvature, false);
            }
            return;
        };
        let gain = before - now.fun;
        if gain > (LEAST_CUBIC_GAIN * before.abs()).max(problem.noise() / LEAST_CUBIC_GAIN.cbrt()) {
            // sᵀy is the mean curvature over the step. The Hermite cubic gives that at its end, where it is needed.
            let factor = 1.0 + 3.0 * (2.0 * (gain + linear) + curvature) / curvature;
            let factor = factor.clamp(MOST_CORRECTION.recip(), MOST_CORRECTION);
            scale(y, factor);
            curvature *= factor;
        }
        self.scale = vectorized!(simd => fit.learn(simd, s, y, &self.weights, curvature));
        descent.remember(curvature, true);
    }
}

impl Fit {
    fn new(n: usize) -> Self {
        let (moves, changes, shape) = (vec![0.0; n], vec![0.0; n], vec![1.0; n]);
        Self { moves, changes, shape, score: 0.0, is_trusted: false, learned: 0 }
    }

    /// The squared lengths of s and y with the shape, and without it.
    #[inline(always)]
    fn lengths(&self, simd: impl Simd, s: &[f64], y: &[f64], weights: &[f64]) -> [f64; 4] {
        sums_of(
            simd,
            [s, y, &self.shape, weights],
            #[inline(always)]
            |[s, y, shape, weight]| {
                let (shaped_s, plain_y) = (s * s / (weight * shape), y * y * weight);
                [shaped_s, plain_y * shape, shaped_s * shape, plain_y]
            },
        )
    }

    /// Takes in a pair with sᵀy = `curvature` > 0, and returns the factor of the inverse metric.
    #[inline(always)]
    fn learn(&mut self, simd: impl Simd, s: &[f64], y: &[f64], weights: &[f64], curvature: f64) -> f64 {
        let [shaped_s, shaped_y, plain_s, plain_y] = self.lengths(simd, s, y, weights);
        let evidence = (plain_s / shaped_s * (plain_y / shaped_y)).ln();
        self.score = SCORE_DISCOUNT * self.score + if evidence.is_finite() { evidence } else { 0.0 };
        let per_pair = curvature.recip();
        let sums = self.moves.iter_mut().zip(&mut self.changes);
        for ((((moves, changes), shape), (s, y)), weight) in sums.zip(&mut self.shape).zip(s.iter().zip(y)).zip(weights)
        {
            *moves = FIT_DISCOUNT * *moves + s * per_pair * s;
            *changes = FIT_DISCOUNT * *changes + y * per_pair * y;
            *shape = (*moves / (*changes * weight * weight)).sqrt();
        }
        let unit = geometric_mean(&self.shape).recip();
        for shape in &mut self.shape {
            *shape = if is_fitted(*shape) { (*shape * unit).clamp(WIDEST_SPREAD.recip(), WIDEST_SPREAD) } else { 1.0 };
        }
        // The first few pairs cannot have built up a score, so they are given the benefit of the doubt.
        self.is_trusted = self.score > TRUSTED_SCORE.min(self.learned as f64 / 4.0 - 1.0);
        self.learned += 1;
        if self.is_trusted {
            let [shaped_s, shaped_y, ..] = self.lengths(simd, s, y, weights);
            shaped_s.sqrt() / shaped_y.sqrt()
        } else {
            curvature / plain_y
        }
    }
}

/// False for a variable that has not moved, or whose slope has not changed.
fn is_fitted(shape: f64) -> bool {
    shape > 0.0 && shape < f64::INFINITY
}

/// The geometric mean of the fitted entries to within 6 %: the bits of a double are nearly its logarithm.
#[inline(always)]
fn geometric_mean(shape: &[f64]) -> f64 {
    const DROPPED_BITS: u32 = 32;
    let logs = shape.iter().map(|&shape| if is_fitted(shape) { (shape.to_bits() >> DROPPED_BITS, 1) } else { (0, 0) });
    let (total, count) = logs.fold((0, 0), |(total, count), (log, one)| (total + log, count + one));
    total.checked_div(count).map_or(1.0, |mean| f64::from_bits(mean << DROPPED_BITS))
}
