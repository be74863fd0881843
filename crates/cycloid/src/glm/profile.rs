//! What the methods know about the rows without seeing them: sizes, and the location and spread of each column.

use serde::{Deserialize, Serialize};

use super::data::{Data, LARGEST, Loss};
use crate::error::require;
use crate::vector::{add_scaled, sum};
use crate::{Error, Threads};

/// The most numbers in x, which take 2 GiB in each of a method's vectors.
const MOST_VARIABLES: usize = 1 << 28;
/// The most names that a message lists.
const MOST_NAMES: usize = 6;

/// The weights in l1·‖w‖₁ + (l2/2)·‖w‖².
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    /// The weight of the absolute values.
    pub l1: f64,
    /// The weight of half the squares.
    pub l2: f64,
}

impl Penalty {
    pub(crate) fn validate(self) -> Result<Self, Error> {
        for (name, value) in [("l1", self.l1), ("l2", self.l2)] {
            require!(value >= 0.0 && value.is_finite(), "{name} must be zero or a positive number, not {value}");
        }
        Ok(self)
    }

    pub(crate) fn is_zero(self) -> bool {
        self == Self::default()
    }
}

/// Statistics of some rows, which can be merged with those of others. Means are weighted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    /// Rows of positive weight.
    pub rows: usize,
    pub weight: f64,
    pub is_sparse: bool,
    /// The stored numbers, and the pairs of them that share a row: the work of a pass and of a Gram matrix.
    pub entries: f64,
    pub pairs: f64,
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
    /// Whether the column is stored in every row.
    pub is_full: Vec<bool>,
    /// The mean target, or the share of each class.
    pub target: Vec<f64>,
    /// The mean offset of each output.
    pub offset: Vec<f64>,
    /// The logarithm of the mean of e^offset.
    pub log_exposure: f64,
    /// The mean loss of a perfect prediction.
    pub saturated: f64,
}

impl Summary {
    /// Reads the features once, and refuses those that cannot be computed with.
    pub fn of(data: &Data, classes: usize, names: &[String], threads: &Threads) -> Result<Self, Error> {
        let (matrix, weights) = (&data.matrix, data.weights());
        require!(
            matrix.columns().saturating_add(1).saturating_mul(data.outputs) <= MOST_VARIABLES,
            "{} columns for {} outputs are more than the {MOST_VARIABLES} coefficients that a model may have",
            matrix.columns(),
            data.outputs
        );
        let present = || (0..matrix.rows()).map(|i| (i, weights.of(i))).filter(|(_, s)| *s > 0.0);
        let weight = weights.0.map_or(matrix.rows() as f64, sum);
        let share = if weight > 0.0 { weight.recip() } else { 0.0 };

        // Moments about a row of the data are exactly zero for a constant column, and lose no digits to a large mean.
        let is_full = matrix.full_columns(weights);
        let heaviest = present().reduce(|best, row| if row.1 > best.1 { row } else { best });
        let origin =
            |(j, &is_full): (usize, &bool)| heaviest.filter(|_| is_full).map_or(0.0, |(i, _)| matrix.get(i, j));
        let mut mean: Vec<f64> = is_full.iter().enumerate().map(origin).collect();
        let [first, mut variance] = matrix.moments(weights, &mean, threads);
        for (j, ((mean, variance), first)) in mean.iter_mut().zip(&mut variance).zip(first).enumerate() {
            let (first, second) = (first * share, *variance * share);
            let is_tiny = (first != 0.0 || second != 0.0) && second < LARGEST.powi(-2);
            if is_tiny || !(second <= LARGEST.powi(2) && mean.abs() <= LARGEST) {
                return Err(Error::Input(match matrix.find(|value| !value.is_finite()) {
                    Some((row, j, value)) => {
                        format!("row {row} of the features has {value} in {}; remove or replace it", label(names, j))
                    }
                    None if is_tiny => {
                        format!("{} varies by less than {:e}; rescale it", label(names, j), 1.0 / LARGEST)
                    }
                    None => format!("{} has values beyond {LARGEST:e}; rescale it", label(names, j)),
                }));
            }
            (*mean, *variance) = (*mean + first, (second - first * first).max(f64::EPSILON * second));
        }

        let (mut target, mut offset) = (vec![0.0; classes.max(1)], vec![0.0; data.outputs]);
        for (i, s) in present() {
            let y = data.target[i];
            if data.loss.is_classifier() { target[y as usize] += s * share } else { target[0] += s * share * y }
        }
        let (mut log_exposure, mut saturated) = (0.0, 0.0);
        if let Some(offsets) = &data.offset {
            present().for_each(|(i, s)| add_scaled(&mut offset, s * share, &offsets[i * data.outputs..]));
        }
        if data.loss == Loss::Poisson {
            if let Some(offsets) = &data.offset {
                let largest = present().map(|(i, _)| offsets[i]).fold(f64::MIN, f64::max);
                log_exposure =
                    largest + present().map(|(i, s)| s * share * (offsets[i] - largest).exp()).sum::<f64>().ln();
            }
            let least = |y: f64| if y == 0.0 || y == 1.0 { y } else { y - y * y.ln() };
            saturated = share * sum(&present().map(|(i, s)| s * least(data.target[i])).collect::<Vec<_>>());
        }
        let (rows, is_sparse, entries, pairs) =
            (present().count(), matrix.is_sparse(), matrix.entries() as f64, matrix.pairs());
        Ok(Self {
            rows,
            weight,
            is_sparse,
            entries,
            pairs,
            mean,
            variance,
            is_full,
            target,
            offset,
            log_exposure,
            saturated,
        })
    }

    /// The statistics of both sets of rows (Chan, Golub and LeVeque, 1979).
    pub fn merge(mut self, other: Self) -> Result<Self, Error> {
        let (own, others) = (self.mean.len(), other.mean.len());
        require!(own == others, "one partition has {own} columns and another {others}");
        require!(self.target.len() == other.target.len(), "the partitions were made with different classes");
        if self.rows == 0 || other.rows == 0 {
            return Ok(if self.rows == 0 { other } else { self });
        }
        let weight = self.weight + other.weight;
        let (kept, added) = (self.weight / weight, other.weight / weight);
        for j in 0..own {
            let distance = other.mean[j] - self.mean[j];
            self.variance[j] = kept * self.variance[j] + added * other.variance[j] + kept * added * distance * distance;
            self.mean[j] += added * distance;
            self.is_full[j] &= other.is_full[j];
        }
        let own = self.target.iter_mut().chain(&mut self.offset).chain([&mut self.saturated]);
        let others = other.target.iter().chain(&other.offset).chain([&other.saturated]);
        own.zip(others).for_each(|(own, other)| *own = kept * *own + added * other);
        let largest = self.log_exposure.max(other.log_exposure);
        let exposure = kept * (self.log_exposure - largest).exp() + added * (other.log_exposure - largest).exp();
        Ok(Self {
            rows: self.rows + other.rows,
            weight,
            is_sparse: self.is_sparse && other.is_sparse,
            entries: self.entries + other.entries,
            pairs: self.pairs + other.pairs,
            log_exposure: largest + exposure.ln(),
            ..self
        })
    }
}

/// A whole regression, but for its rows and its penalty.
pub struct Profile {
    pub loss: Loss,
    pub classes: Vec<f64>,
    pub outputs: usize,
    pub columns: usize,
    pub intercept: bool,
    pub positive: bool,
    /// Empty if the columns have none.
    pub names: Vec<String>,
    pub weight: f64,
    pub summary: Summary,
    /// The part of each column that the intercept takes over, and the mean square of the rest.
    pub centre: Vec<f64>,
    pub spread: Vec<f64>,
    /// The centre where subtracting it keeps a sparse matrix sparse, and otherwise 0.
    pub shift: Vec<f64>,
}

impl Profile {
    /// Refuses rows to which no model can be fitted.
    pub fn new(
        (loss, classes): (Loss, Vec<f64>),
        summary: Summary,
        (intercept, positive): (bool, bool),
        names: Vec<String>,
    ) -> Result<Self, Error> {
        let (columns, name) = (summary.mean.len(), loss.name());
        require!(summary.rows > 0, "there are no rows, or all their weights are 0");
        require!(summary.weight >= 1.0 / LARGEST, "the weights add up to less than {:e}; rescale them", 1.0 / LARGEST);
        require!(columns > 0 || intercept, "there is nothing to fit: no columns and no intercept");
        require!(names.is_empty() || names.len() == columns, "there are {} names for {columns} columns", names.len());
        if loss.is_classifier() {
            let count = classes.len();
            require!(count >= 2, "the target has only one class; {name} needs rows of at least two");
            require!(
                loss == Loss::Softmax || count == 2,
                "the target has {count} classes; use softmax for more than two"
            );
            let empty = summary.target.iter().position(|&share| share == 0.0);
            require!(empty.is_none(), "no row of positive weight has the class {}", classes[empty.unwrap_or(0)]);
        }
        require!(
            loss != Loss::Poisson || !intercept || summary.target[0] > 0.0,
            "every count in the target is 0, so poisson has no best intercept"
        );
        let centre = if intercept { summary.mean.clone() } else { vec![0.0; columns] };
        let spread = (0..columns).map(|j| summary.variance[j] + (summary.mean[j] - centre[j]).powi(2)).collect();
        let shift = centre.iter().zip(&summary.is_full).map(|(&centre, &is_full)| if is_full { centre } else { 0.0 });
        let (shift, outputs, weight) = (shift.collect(), loss.outputs(classes.len()), summary.weight);
        Ok(Self { loss, classes, outputs, columns, intercept, positive, names, weight, summary, centre, spread, shift })
    }

    /// The profile of the same model on other rows or columns, without names.
    pub fn for_rows(&self, data: &Data, threads: &Threads) -> Result<Self, Error> {
        let summary = Summary::of(data, self.classes.len(), &[], threads)?;
        Self::new((self.loss, self.classes.clone()), summary, (self.intercept, self.positive), Vec::new())
    }

    /// The entries of x before the intercepts.
    pub fn coefficients(&self) -> usize {
        self.outputs * self.columns
    }

    pub fn dimension(&self) -> usize {
        self.outputs * (self.columns + usize::from(self.intercept))
    }

    /// The size of ℓ″ at the start.
    pub fn usual_curvature(&self) -> f64 {
        match self.loss {
            Loss::Linear => 1.0,
            Loss::Poisson if self.summary.target[0] > 0.0 => self.summary.target[0],
            _ => 0.25,
        }
    }

    /// The root mean square of a column.
    pub fn size(&self, column: usize) -> f64 {
        (self.spread[column] + self.centre[column] * self.centre[column]).sqrt()
    }

    /// No coefficients, and the best intercepts; or nearly the best, for a classifier with offsets.
    pub fn start(&self) -> Vec<f64> {
        let Summary { target, offset, log_exposure, .. } = &self.summary;
        let mean_log = target.iter().map(|share| share.ln()).sum::<f64>() / target.len() as f64;
        let intercept = |k: usize| match self.loss {
            Loss::Linear => target[0] - offset[0],
            Loss::Logistic => (target[1] / target[0]).ln() - offset[0],
            Loss::Softmax => target[k].ln() - mean_log - (offset[k] - sum(offset) / offset.len() as f64),
            Loss::Poisson => target[0].ln() - log_exposure,
        };
        let mut x = vec![0.0; self.dimension()];
        x[self.coefficients()..].iter_mut().enumerate().for_each(|(k, b)| *b = intercept(k));
        x
    }

    /// Some columns in words, such as "the columns 'age' and 'bmi'".
    pub fn list(&self, columns: &[usize]) -> String {
        let name = |&j: &usize| self.names.get(j).map_or_else(|| j.to_string(), |name| format!("'{name}'"));
        let mut names: Vec<String> = columns.iter().take(MOST_NAMES).map(name).collect();
        let last =
            if columns.len() > MOST_NAMES { Some(format!("{} more", columns.len() - MOST_NAMES)) } else { names.pop() };
        let last = last.unwrap_or_default();
        if names.is_empty() { format!("column {last}") } else { format!("columns {} and {last}", names.join(", ")) }
    }
}

fn label(names: &[String], j: usize) -> String {
    names.get(j).map_or_else(|| format!("column {j}"), |name| format!("column '{name}'"))
}
