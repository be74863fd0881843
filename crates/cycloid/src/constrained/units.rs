//! The units of x, f and c around a point, so that no setting of the methods depends on them.

use serde::{Deserialize, Serialize};

use super::site::Site;
use crate::Problem;
use crate::vector::{max_abs, sum_pairs};

/// A value is taken to be rounded by this many units in the last place of its terms.
const ULPS: f64 = 4.0;
/// Where f tends to zero, its scale is this share of the range that it has covered, or 1 if that is less.
const SHARE_OF_RANGE: f64 = 1e-6;
/// When the best point is chosen, this violation still counts as feasible.
const FEASIBLE: f64 = 1e-6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Units {
    /// The size of a variable that is near zero, and of each variable now.
    pub least_sizes: Vec<f64>,
    pub sizes: Vec<f64>,
    /// How much f and each cᵢ change over a move of those sizes.
    pub of_f: f64,
    pub of_rows: Vec<f64>,
    /// The rounding errors of f and each cᵢ.
    pub noise_of_f: f64,
    pub noise_of_rows: Vec<f64>,
    /// The violation of each row, and the error of f, that count as none.
    pub tolerances: Vec<f64>,
    pub accuracy: f64,
    /// The largest unit that each row has had, since it vanishes at a degenerate solution.
    peaks: Vec<f64>,
    first_fun: f64,
}

impl Units {
    pub fn new(problem: &Problem, start: &Site) -> Self {
        let typical = or_one(max_abs(&start.x).min(1.0));
        let least_size = |j: usize| {
            let (lower, upper) = problem.domain().bounds(j);
            typical.min(or_one(upper - lower))
        };
        let (m, least_sizes) = (start.values.len(), (0..start.x.len()).map(least_size).collect());
        let mut units = Self {
            least_sizes,
            of_f: 1.0,
            of_rows: vec![1.0; m],
            peaks: vec![0.0; m],
            first_fun: start.fun,
            ..Self::default()
        };
        units.resize(problem, &start.x);
        units
    }

    /// A variable's size is its value, but no less than the start suggests and no more than its bounds allow.
    fn resize(&mut self, problem: &Problem, x: &[f64]) {
        let size = |(j, (x, least)): (usize, (&f64, &f64))| {
            let (lower, upper) = problem.domain().bounds(j);
            x.abs().min(upper - lower).max(*least)
        };
        self.sizes = x.iter().zip(&self.least_sizes).enumerate().map(size).collect();
    }

    /// The largest entry of a step, in sizes of the variables.
    pub fn length(&self, d: &[f64]) -> f64 {
        d.iter().zip(&self.sizes).map(|(d, size)| d.abs() / size).fold(0.0, f64::max)
    }

    /// What a gradient can gain over a move as large as x.
    pub fn gain(&self, grad: &[f64]) -> f64 {
        sum_pairs(grad, &self.sizes, |grad, size| grad.abs() * size)
    }

    /// Measures at a site that has been differentiated. With `hold` the units of f and c stay, so that a violation
    /// which is being minimised keeps its meaning.
    pub fn measure(&mut self, problem: &Problem, site: &Site, hold: bool) {
        self.resize(problem, &site.x);
        let range = (site.fun - self.first_fun).abs();
        let slope = self.gain(&site.grad) + problem.penalty(&self.sizes);
        if !hold && slope.max(SHARE_OF_RANGE * range).is_normal() {
            self.of_f = slope.max(SHARE_OF_RANGE * range).max(0.0_f64 * self.of_f);
        }
        let terms = site.fun.abs() + sum_pairs(&site.grad, &site.x, |g, x| (g * x).abs());
        self.noise_of_f = (ULPS * f64::EPSILON * terms).max(problem.noise());
        // An offset in f must not loosen the test, and a start at the optimum must not tighten it.
        let scale = site.fun.abs().max((SHARE_OF_RANGE * range.max(slope)).min(1.0)).min(range.max(slope));
        self.accuracy = (problem.tol * scale).max(2.5 * self.noise_of_f);
        self.noise_of_rows.clear();
        self.tolerances.clear();
        for (i, (row, &value)) in problem.constraints.rows.iter().zip(&site.values).enumerate() {
            let sum_with = |x: &[f64]| site.jacobian.row(i).map(|(j, a)| (a * x[j]).abs()).sum::<f64>();
            let (unit, noise) = (
                sum_with(&self.sizes).max(row.violation(value)),
                ULPS * f64::EPSILON * (value.abs() + sum_with(&site.x)),
            );
            if !hold && unit.is_normal() {
                self.of_rows[i] = unit;
            }
            self.peaks[i] = self.peaks[i].max(unit);
            self.tolerances.push((problem.tol * self.peaks[i].min(1.0)).max(ULPS * noise));
            self.noise_of_rows.push(noise);
        }
    }

    /// Tells the problem which points count as feasible when it chooses the best one.
    pub fn publish_tolerances(&self, problem: &mut Problem) {
        for ((row, peak), noise) in problem.constraints.rows.iter_mut().zip(&self.peaks).zip(&self.noise_of_rows) {
            row.tolerance = (FEASIBLE * peak.min(1.0)).max(ULPS * ULPS * noise);
        }
    }

    /// Whether f has fallen by this multiple of its first value.
    pub fn has_plunged(&self, fun: f64, multiple: f64) -> bool {
        fun < self.first_fun - multiple * self.first_fun.abs().max(1.0)
    }

    /// The largest violation, in tolerances.
    pub fn excess(&self, problem: &Problem, values: &[f64]) -> f64 {
        worst(problem, values, &self.tolerances).1
    }

    /// The row that is violated most, and by how many of its units.
    pub fn worst(&self, problem: &Problem, values: &[f64]) -> (usize, f64) {
        worst(problem, values, &self.of_rows)
    }
}

fn worst(problem: &Problem, values: &[f64], units: &[f64]) -> (usize, f64) {
    let relative =
        problem.constraints.rows.iter().zip(values).zip(units).map(|((row, &c), unit)| row.violation(c) / unit);
    relative.enumerate().fold((0, 0.0), |worst, row| if row.1 > worst.1 { row } else { worst })
}

fn or_one(unit: f64) -> f64 {
    if unit.is_normal() { unit } else { 1.0 }
}
