//! The rows of a working set's point: their margins, which are updated and not multiplied out, and the loss there.

use crate::glm::{Data, Profile, Reach};
use crate::operator::{Columns, MOST_BLOCK_ROWS, blocks, scaled};
use crate::vector::{add_scaled, combine, sum};

/// All tables are rows × outputs.
pub(super) struct Margins {
    outputs: usize,
    values: Vec<f64>,
    /// Their change over the last step.
    pub change: Vec<f64>,
    /// At the point last evaluated: s·ℓ′, the curvature, and the means of ℓ and of ℓ′².
    pub slopes: Vec<f64>,
    pub curvature: Vec<f64>,
    pub loss: f64,
    pub mean_square_slope: f64,
    /// One output of a table.
    line: Vec<f64>,
}

/// How far the slopes θ of a dual point are from the loss's own.
pub(super) struct Deviation {
    /// The mean of (θ − ℓ′)²/ℓ″, which bounds the rows' Fenchel-Young gaps.
    pub chi_squared: f64,
    /// The root mean square of θ − ℓ′, and that of the move that has made θ add up to 0.
    pub size: f64,
    pub balancing: f64,
}

impl Margins {
    pub fn new(rows: usize, outputs: usize) -> Self {
        let table = vec![0.0; rows * outputs];
        Self {
            outputs,
            values: table.clone(),
            change: table.clone(),
            slopes: table.clone(),
            curvature: table,
            loss: f64::NAN,
            mean_square_slope: f64::NAN,
            line: vec![0.0; rows],
        }
    }

    /// Moves to the point x of these columns.
    pub fn set(&mut self, data: &Data, profile: &Profile, columns: &Columns, x: &[f64]) {
        self.multiply(columns, x);
        self.values.copy_from_slice(&self.change);
        self.evaluate(data, profile, 0.0);
    }

    /// `change` = A·`step`.
    pub fn multiply(&mut self, columns: &Columns, step: &[f64]) {
        let (outputs, size) = (self.outputs, columns.count());
        for k in 0..outputs {
            self.line.fill(step.get(outputs * size + k).copied().unwrap_or(0.0));
            columns.add_combination(&step[k * size..][..size], &mut self.line);
            self.change.iter_mut().skip(k).step_by(outputs).zip(&self.line).for_each(|(to, u)| *to = *u);
        }
    }

    /// The mean loss after t times the change.
    pub fn evaluate(&mut self, data: &Data, profile: &Profile, t: f64) -> f64 {
        combine(&mut self.slopes, &self.values, &self.change, |z, u| z + t * u);
        let mut sums = [0.0; 2];
        for rows in blocks(0..self.line.len(), MOST_BLOCK_ROWS) {
            let span = scaled(&rows, self.outputs);
            let terms = data.differentiate(rows, &mut self.slopes[span.clone()], &mut self.curvature[span]);
            add_scaled(&mut sums, 1.0, &terms);
        }
        [self.loss, self.mean_square_slope] = sums.map(|sum| sum / profile.weight);
        self.loss
    }

    pub fn advance(&mut self, t: f64) {
        add_scaled(&mut self.values, t, &self.change);
    }

    /// Writes the gradient of the mean loss in these columns and the intercepts.
    pub fn gradient(&mut self, profile: &Profile, columns: &Columns, out: &mut [f64]) {
        let (outputs, size) = (self.outputs, columns.count());
        for k in 0..outputs {
            let slopes = self.slopes.iter().skip(k).step_by(outputs);
            self.line.iter_mut().zip(slopes).for_each(|(to, slope)| *to = slope / profile.weight);
            columns.dots(&self.line, &mut out[k * size..][..size]);
            if let Some(intercept) = out.get_mut(outputs * size + k) {
                *intercept = sum(&self.line);
            }
        }
    }

    /// For the slopes s·θ of a single output. `None` if one of them is beyond the family's reach.
    pub fn deviation(&self, data: &Data, profile: &Profile, dual: &[f64]) -> Option<Deviation> {
        let reach = match profile.family.reach() {
            Reach::Unlimited => f64::INFINITY,
            Reach::Within(reach) => reach,
            Reach::Slope(_) => return None,
        };
        let balance = if profile.intercept { sum(dual) / sum(&self.curvature) } else { 0.0 };
        let (mut chi_squared, mut squares, mut curvatures, mut is_within) = (0.0, 0.0, 0.0, balance.is_finite());
        for (i, s) in data.present() {
            let h = self.curvature[i];
            let moved = dual[i] - balance * h - self.slopes[i];
            if moved != 0.0 {
                is_within &= moved.abs() <= reach * h;
                chi_squared += moved * moved / h;
                squares += moved * moved / s;
            }
            curvatures += h * h / s;
        }
        is_within.then(|| Deviation {
            chi_squared: chi_squared / profile.weight,
            size: (squares / profile.weight).sqrt(),
            balancing: balance.abs() * (curvatures / profile.weight).sqrt(),
        })
    }
}
