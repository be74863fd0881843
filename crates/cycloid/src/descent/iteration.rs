//! One iteration in the learned geometry: a direction on the current face, a search along it, and a lesson from it.

use super::face::Face;
use super::metric::Metric;
use crate::descent::line_search::{LineSearch, Sample};
use crate::descent::memory::{Aligned, aligned_zeros};
use crate::kernel::{sums_of, vectorized};
use crate::vector::{combine, dot, norm, scale};
use crate::{Halt, Iterate, Outlook, Problem};

pub struct Descent {
    pub metric: Metric,
    pub face: Face,
    pub direction: Aligned,
    trial: Iterate,
    s: Aligned,
    y: Aligned,
}

impl Descent {
    pub fn new(problem: &Problem, pairs: usize) -> Self {
        let n = problem.dimension();
        let zeros = || aligned_zeros(n);
        let (metric, face) = (Metric::new(n, pairs), Face::new(problem));
        Self { metric, face, direction: zeros(), trial: Iterate::at(vec![0.0; n]), s: zeros(), y: zeros() }
    }

    /// Sets the direction in which to leave `now`, and the decrease that the metric expects from it.
    pub fn aim(&mut self, problem: &Problem, now: &mut Iterate) {
        self.face.locate(problem, now);
        self.direction.iter_mut().zip(&self.face.slope).for_each(|(d, slope)| *d = -slope);
        self.metric.solve(&mut self.direction, self.face.free());
        now.outlook = if self.metric.is_blank() {
            let length = norm(&self.direction);
            self.direction.iter_mut().for_each(|d| *d /= length.max(f64::MIN_POSITIVE));
            Outlook::Unknown
        } else {
            Outlook::Expects(-0.5 * dot(&self.face.slope, &self.direction))
        };
        self.face.trim(&now.x, &mut self.direction);
    }

    /// Moves `now` along the direction to a lower point, and returns the multiple taken; `None` if there is none.
    pub fn search(&mut self, problem: &mut Problem, now: &mut Iterate, flatness: f64) -> Result<Option<f64>, Halt> {
        let Self { face, direction, trial, .. } = self;
        let slope = dot(&face.slope, direction);
        if !(slope < 0.0 && slope.is_finite()) {
            return Ok(None);
        }
        let search = LineSearch::new(now.fun, slope);
        let search = LineSearch { flatness, noise: search.noise.max(4.0 * problem.noise()), ..search };
        let found = search.run(|t| {
            face.travel(&now.x, direction, t, &mut trial.x);
            if trial.x == now.x {
                return Ok(None);
            }
            let linear = face.linear_change(&now.x, &trial.x, t * slope);
            if problem.has_exact_gradient() {
                trial.differentiate(problem)?;
            } else {
                trial.evaluate(problem)?;
                if trial.fun > now.fun + search.noise {
                    // A gradient costs n values, so at a point that cannot be taken a parabola gives the slope.
                    return Ok(Some(Sample { fun: trial.fun, slope: 2.0 * (trial.fun - now.fun) / t - slope, linear }));
                }
                trial.fun = problem.gradient_after_value(&trial.x, trial.fun, &mut trial.grad)?;
                trial.has_grad = trial.fun.is_finite();
            }
            Ok(Some(Sample { fun: trial.fun, slope: face.slope_along(direction, trial), linear }))
        })?;
        if found.is_some() {
            now.take_point(trial);
        }
        Ok(found)
    }

    /// Learns from the step that [`search`](Self::search) has just taken.
    pub fn learn(&mut self, now: &Iterate) {
        let Self { metric, face, trial: before, s, y, .. } = self;
        combine(s, &now.x, &before.x, |x, before| x - before);
        combine(y, &now.grad, &before.grad, |grad, before| grad - before);
        if face.is_walled() {
            y.iter_mut().zip(s.iter()).for_each(|(y, &s)| *y = if s == 0.0 { 0.0 } else { *y });
        }
        let [mut curvature, first_slope] =
            vectorized!(simd => sums_of(simd, [s, y, &face.slope], #[inline(always)] |[s, y, g]| [s * y, g * s]));
        if !(curvature > f64::EPSILON * first_slope.abs() && curvature.is_normal()) {
            return;
        }
        let gain = before.fun - now.fun;
        if gain > 1e-9 * before.fun.abs() {
            // sᵀy is the mean curvature over the step. The Hermite cubic gives that at its end, where it is needed.
            let factor = (1.0 + 3.0 * (2.0 * (gain + first_slope) + curvature) / curvature).clamp(0.1, 10.0);
            scale(y, factor);
            curvature *= factor;
        }
        metric.learn(s, y, curvature);
    }
}
