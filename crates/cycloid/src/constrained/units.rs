//! The units of x, f and c around a point, so that no setting of the methods depends on them.

use serde::{Deserialize, Serialize};

use super::site::Site;
use crate::Problem;
use crate::problem::Row;
use crate::vector::{max_abs, sum_pairs};

/// A value is taken to be rounded by this many units in the last place of its terms.
const ULPS: f64 = 4.0;
/// Where f tends to zero, its scale is this share of the range that it has covered, or 1 if that is less.
const SHARE_OF_RANGE: f64 = 1e-6;
/// No accuracy is asked for beyond this multiple of the noise.
const ABOVE_NOISE: f64 = 2.5;
/// The slack of a degenerate row, in tolerances, so that it is wider than the error with which the row is met.
const SLACK: f64 = 3.0;
/// A programme is solved to this share of the noise of f.
const NEGLIGIBLE: f64 = 1e-3;
/// A violation of this many times `tol`, as a share of the row's own values, is more than a tolerance should allow.
const PLAIN: f64 = 1e3;
/// When the best point is chosen, this violation still counts as feasible.
const FEASIBLE: f64 = 1e-6;

/// The most that one variable has shown at any iterate: of its value, its slope in f, and its slope in a row's height.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Record {
    pub farthest: f64,
    pub steepest_in_f: f64,
    pub steepest_in_rows: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Units {
    /// The size of a variable that is near zero, and of each variable now.
    pub least_sizes: Vec<f64>,
    pub sizes: Vec<f64>,
    #[serde(default)]
    pub records: Vec<Record>,
    /// How much f and each cᵢ change over a move of those sizes.
    pub of_f: f64,
    pub of_rows: Vec<f64>,
    /// The rounding errors of f and each cᵢ, and the noise that was measured in the cᵢ and then f.
    pub noise_of_f: f64,
    pub noise_of_rows: Vec<f64>,
    pub measured_noise: Vec<f64>,
    /// The violation of each row, and the error of f, that count as none.
    pub tolerances: Vec<f64>,
    pub accuracy: f64,
    /// The slack of each row; 0 unless the rows have proved to be degenerate.
    pub slacks: Vec<f64>,
    /// The largest unit that each row has had, since it vanishes at a degenerate solution.
    peaks: Vec<f64>,
    /// f at the start, and its least and greatest value at any iterate.
    first_fun: f64,
    range: (f64, f64),
    /// The values of the rows at the start.
    #[serde(default)]
    first_values: Vec<f64>,
    /// How much f would change over a move as large as x, to judge by the first short trial.
    curvature: f64,
    /// The bounds of the rows, by which a checkpoint knows them.
    bounds: Vec<(f64, f64)>,
}

impl Units {
    pub fn new(problem: &Problem, start: &Site) -> Self {
        let typical = or_one(max_abs(&start.x).min(1.0));
        let least_size = |j: usize| {
            let (lower, upper) = problem.domain().bounds(j);
            typical.min(or_one(upper - lower))
        };
        let m = start.values.len();
        let mut units = Self {
            least_sizes: (0..start.x.len()).map(least_size).collect(),
            of_f: 1.0,
            of_rows: vec![1.0; m],
            measured_noise: vec![0.0; m + 1],
            slacks: vec![0.0; m],
            peaks: vec![0.0; m],
            first_fun: start.fun,
            first_values: start.values.clone(),
            bounds: problem.constraints.rows.iter().map(|row| (row.lower, row.upper)).collect(),
            range: (start.fun, start.fun),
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

    /// Takes measured sizes, and forgets the tolerances and the noise that came from the guessed ones.
    pub fn adopt(&mut self, problem: &mut Problem, least_sizes: Vec<f64>, x: &[f64]) {
        self.least_sizes = least_sizes;
        self.resize(problem, x);
        self.peaks.fill(0.0);
        self.measured_noise.fill(0.0);
        self.slacks.fill(0.0);
        problem.constraints.rows.iter_mut().for_each(|row| row.slack = 0.0);
    }

    /// Whether row i is violated by much beside its bound or, if that is 0, beside its value at the start.
    pub fn is_plain_violation(&self, problem: &Problem, i: usize, value: f64) -> bool {
        let row = &problem.constraints.rows[i];
        let bound = value.clamp(row.lower, row.upper);
        let size = if bound == 0.0 { self.first_values.get(i).copied().unwrap_or(0.0) } else { bound };
        size != 0.0 && row.distance(value) > PLAIN * problem.tol * size.abs()
    }

    /// The size of f at a site: the greatest of its first value, its fall and, where the rows hold, its value.
    pub fn height_of_f(&self, problem: &Problem, site: &Site) -> f64 {
        let held = if self.excess(problem, &site.values) <= PLAIN { site.fun.abs() } else { 0.0 };
        self.first_fun.abs().max(held).max(self.first_fun - self.range.0)
    }

    pub fn starts_at_zero(&self) -> bool {
        self.first_fun == 0.0
    }

    /// How much f has varied, or would over a move of the sizes.
    pub fn variation(&self, site: &Site) -> f64 {
        (self.range.1 - self.range.0).max(self.gain(&site.grad))
    }

    /// The size of each row's terms, shared among its variables; ∞ if it has none, or has room to spare.
    pub fn heights_of_rows(&self, problem: &Problem, site: &Site) -> Vec<f64> {
        let height = |(i, (row, &value)): (usize, (&Row, &f64))| {
            let bound = if (value - row.lower).abs() < (value - row.upper).abs() { row.lower } else { row.upper };
            let (gap, first) = ((value - bound).abs(), self.first_values.get(i).unwrap_or(&bound));
            let terms: f64 = site.jacobian.row(i).map(|(j, a)| (a * site.x[j]).abs()).sum();
            let size = terms.max(gap).max(bound.abs()).max((first - bound).abs());
            let binds = size.is_normal() && (row.distance(value) > 0.0 || gap <= FEASIBLE * size);
            if binds { size / site.jacobian.row(i).count().max(1) as f64 } else { f64::INFINITY }
        };
        problem.constraints.rows.iter().zip(&site.values).enumerate().map(height).collect()
    }

    /// Whether row i calls for a move: it is violated by much beside its height, or was at the start.
    pub fn is_demanding(&self, problem: &Problem, i: usize, value: f64, height: f64) -> bool {
        let row = &problem.constraints.rows[i];
        let first = self.first_values.get(i).map_or(0.0, |&first| row.distance(first));
        PLAIN * first.max(row.distance(value)) > height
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
        self.range = (self.range.0.min(site.fun), self.range.1.max(site.fun));
        self.records.resize(site.x.len(), Record::default());
        for (j, in_rows) in site.steepest_in_rows(&self.heights_of_rows(problem, site)).into_iter().enumerate() {
            let Record { farthest, steepest_in_f, steepest_in_rows } = &mut self.records[j];
            *farthest = farthest.max(site.x[j].abs());
            *steepest_in_f = steepest_in_f.max(site.grad[j].abs());
            *steepest_in_rows = steepest_in_rows.max(in_rows);
        }
        let range = self.range.1 - self.range.0;
        let slope = self.gain(&site.grad) + problem.penalty(&self.sizes);
        if !hold && slope.max(SHARE_OF_RANGE * range).is_normal() {
            self.of_f = slope.max(SHARE_OF_RANGE * range);
        }
        let terms = site.fun.abs() + sum_pairs(&site.grad, &site.x, |g, x| (g * x).abs());
        self.noise_of_f = (ULPS * f64::EPSILON * terms).max(self.measured_noise[site.values.len()]);
        // An offset in f or x must not loosen the test, and a start at the optimum must not tighten it.
        let variation = range.max(sum_pairs(&site.grad, &self.least_sizes, |g, size| g.abs() * size));
        let least_scale = (SHARE_OF_RANGE * or_one(variation.max(self.curvature))).min(1.0);
        let scale = site.fun.abs().min(variation).max(least_scale);
        self.accuracy = (problem.tol * scale).max(ABOVE_NOISE * self.noise_of_f);
        self.noise_of_rows.clear();
        self.tolerances.clear();
        for (i, (row, &value)) in problem.constraints.rows.iter().zip(&site.values).enumerate() {
            let sum_with = |x: &[f64]| site.jacobian.row(i).map(|(j, a)| (a * x[j]).abs()).sum::<f64>();
            let (unit, noise) = (
                sum_with(&self.sizes).max(row.violation(value)),
                (ULPS * f64::EPSILON * (value.abs() + sum_with(&site.x))).max(self.measured_noise[i]),
            );
            if !hold && unit.is_normal() {
                self.of_rows[i] = unit;
            }
            self.peaks[i] = self.peaks[i].max(unit);
            self.tolerances.push((problem.tol * self.peaks[i].min(1.0)).max(ULPS * noise));
            self.noise_of_rows.push(noise);
        }
    }

    /// Gives each nonlinear row, unless it must be kept, some slack.
    pub fn relax(&mut self, problem: &mut Problem) {
        for ((slack, row), tolerance) in self.slacks.iter_mut().zip(&problem.constraints.rows).zip(&self.tolerances) {
            *slack = if row.is_linear || row.is_kept { 0.0 } else { SLACK * *tolerance };
        }
        self.publish_tolerances(problem);
    }

    /// Tells the problem the slacks, and which points count as feasible when it chooses the best one.
    pub fn publish_tolerances(&self, problem: &mut Problem) {
        for (i, row) in problem.constraints.rows.iter_mut().enumerate() {
            row.tolerance = (FEASIBLE * self.peaks[i].min(1.0)).max(ULPS * ULPS * self.noise_of_rows[i]);
            row.slack = self.slacks[i];
        }
    }

    pub fn has_bounds_of(&self, problem: &Problem) -> bool {
        problem.constraints.rows.iter().map(|row| (row.lower, row.upper)).eq(self.bounds.iter().copied())
    }

    pub fn note_curvature(&mut self, curvature: f64) {
        if self.curvature == 0.0 && curvature.is_finite() {
            self.curvature = curvature;
        }
    }

    /// A change of f that a programme need not resolve.
    pub fn negligible(&self) -> f64 {
        NEGLIGIBLE * self.noise_of_f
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
