//! The noise in the values of f: what a polynomial leaves of them along a short curve (compare Moré and Wild, 2011).

use rand::RngExt;

use super::Problem;
use super::scales::{Noise, magnitude};
use crate::Halt;
use crate::vector::{add_scaled, all_finite, dot, norm, scale};

const POINTS: usize = 12;
/// The degree of the polynomial that stands for the smooth part of f.
const DEGREE: usize = 4;
/// What is left is not noise if two more degrees cut it to this share.
const SMOOTH_SHARE: f64 = 0.1;
/// Rounded values repeat along a short curve, which is lengthened by this factor until this many of them differ.
const LENGTHENING: f64 = 5.0;
const FEWEST_DISTINCT: usize = 8;
const MOST_LENGTHENINGS: usize = 30;
/// Errors of this many units in the last place are ordinary rounding.
const ORDINARY_ULPS: f64 = 4.0;
/// Noise may be relative, so it is measured again once the size of f has changed by this factor.
const STALE: f64 = 4.0;
/// A measurement says something new if it differs from the last by this factor.
const NEWS: f64 = 2.0;

/// A short curve from x that stays in the domain.
struct Curve<'a> {
    x: &'a [f64],
    /// The step of each variable of a rectangular block. Any other block follows the curve of its first entry.
    steps: Vec<f64>,
    point: Vec<f64>,
}

impl<'a> Curve<'a> {
    fn new(problem: &mut Problem, x: &'a [f64], height: f64) -> Self {
        let mut steps = vec![0.0; x.len()];
        for index in 0..problem.region.block_count() {
            let range = problem.region.block(index).0;
            let length = problem.region.set(index).curve_length(&x[range.clone()]);
            for i in range.clone() {
                let share = problem.rng.random_range(0.5..1.0) * f64::EPSILON.cbrt();
                let is_ahead = problem.rng.random_bool(0.5);
                let domain = problem.region.block(index).1;
                if !domain.is_rectangular() {
                    steps[i] = share * length;
                    continue;
                }
                let length = problem.curvature_along(i).map_or(magnitude(x[i], problem.x0[i]), |c| (height / c).sqrt());
                let step = (share * length).max(POINTS as f64 * super::differences::NARROWEST * x[i].abs());
                let (lower, upper) = domain.bounds(i - range.start);
                let (below, above) = (x[i] - lower, upper - x[i]);
                steps[i] = if above > below || (above == below && is_ahead) { step } else { -step };
            }
        }
        Self { x, steps, point: x.to_vec() }
    }

    /// The smooth part of the objective at t; +∞ outside the domain.
    fn value(&mut self, problem: &mut Problem, t: f64) -> Result<f64, Halt> {
        for index in 0..problem.region.block_count() {
            let (range, domain) = problem.region.block(index);
            let (x, steps, point) = (&self.x[range.clone()], &self.steps[range.clone()], &mut self.point[range]);
            if domain.is_rectangular() {
                point.iter_mut().zip(x).zip(steps).for_each(|((point, x), step)| *point = x + t * step);
            } else if !problem.region.set(index).follow_curve(x, 0, t * steps[0], point) {
                return Ok(f64::INFINITY);
            }
        }
        problem.smooth(&self.point, None)
    }

    /// Leaves out the variables that would cross a bound before t = 1.
    fn keep_inside(&mut self, problem: &Problem) {
        for (range, domain) in problem.region.blocks().filter(|(_, domain)| domain.is_rectangular()) {
            for i in range.clone() {
                let (lower, upper) = domain.bounds(i - range.start);
                self.steps[i] = self.steps[i].clamp(0.5 * (lower - self.x[i]), 0.5 * (upper - self.x[i]));
            }
        }
    }
}

/// The standard deviation of what the polynomials up to degree `DEGREE`, and up to two more, leave of the values.
fn scatter(times: &[f64; POINTS], values: &[f64; POINTS]) -> (f64, f64) {
    let mut rest = values.map(|value| value - values[0]);
    let (mut basis, mut left) = (Vec::<[f64; POINTS]>::new(), Vec::new());
    for degree in 0..=DEGREE + 2 {
        let mut power = times.map(|t| (2.0 * t - 1.0).powi(degree as i32));
        for earlier in basis.iter().chain(&basis) {
            let overlap = dot(earlier, &power);
            add_scaled(&mut power, -overlap, earlier);
        }
        let length = norm(&power);
        scale(&mut power, length.recip());
        let overlap = dot(&power, &rest);
        add_scaled(&mut rest, -overlap, &power);
        basis.push(power);
        left.push(norm(&rest) / ((POINTS - degree - 1) as f64).sqrt());
    }
    (left[DEGREE], left[DEGREE + 2])
}

impl Problem<'_> {
    /// Measures the noise near x, where the objective is `fun`, unless it is known for values of that size. True if it
    /// is not what it was taken to be.
    pub(crate) fn measure_noise(&mut self, x: &[f64], fun: f64) -> Result<bool, Halt> {
        let before = self.levels(fun);
        let height = before.height;
        if self.scales.noise.is_some_and(|noise| (STALE.recip()..STALE).contains(&(height / noise.height))) {
            return Ok(false);
        }
        let found = self.scatter_near(x, height)?;
        let deviation = if found > ORDINARY_ULPS * f64::EPSILON * height { found } else { 0.0 };
        self.scales.noise = Some(Noise { deviation, height });
        Ok(!(NEWS.recip()..NEWS).contains(&(self.levels(fun).noise / before.noise)))
    }

    fn scatter_near(&mut self, x: &[f64], height: f64) -> Result<f64, Halt> {
        let mut curve = Curve::new(self, x, height);
        // Evenly spaced points could meet the steps of a rounded linear function all at the same phase.
        let times: [f64; POINTS] =
            std::array::from_fn(|j| (j as f64 + self.rng.random_range(0.3..1.0)) / POINTS as f64);
        let mut values = [0.0; POINTS];
        for _ in 0..MOST_LENGTHENINGS {
            curve.keep_inside(self);
            for j in [0, POINTS - 1] {
                values[j] = curve.value(self, times[j])?;
            }
            if values[0] != values[POINTS - 1] {
                for j in 1..POINTS - 1 {
                    values[j] = curve.value(self, times[j])?;
                }
                if !all_finite(&values) {
                    return Ok(0.0);
                }
                if 1 + values.windows(2).filter(|pair| pair[0] != pair[1]).count() >= FEWEST_DISTINCT {
                    let (left, left_by_more) = scatter(&times, &values);
                    return Ok(if left_by_more >= SMOOTH_SHARE * left { left } else { 0.0 });
                }
            } else if !values[0].is_finite() {
                break;
            }
            scale(&mut curve.steps, LENGTHENING);
        }
        Ok(0.0)
    }
}
