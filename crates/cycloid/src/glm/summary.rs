//! The sizes of some rows, and the location and spread of each column.

use serde::{Deserialize, Serialize};

use super::data::LARGEST;
use super::{Data, Link};
use crate::error::require;
use crate::vector::{add_scaled, sum};
use crate::{Error, Threads};

/// The most numbers in x, which take 2 GiB in each of a method's vectors.
const MOST_VARIABLES: usize = 1 << 28;

/// The whole targets whose least loss is tabulated, which spares most rows a logarithm.
const SMALL_COUNTS: usize = 32;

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
    /// Under the identity link, the variance of the target less the offset.
    pub residual_variance: f64,
    /// Whether some target is a proportion strictly between 0 and 1, and whether trials were given beside the weights.
    pub has_shares: bool,
    pub has_trials: bool,
    pub is_weighted: bool,
    pub has_whole_weights: bool,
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
        let present = || data.present();
        let weight = weights.0.map_or(matrix.rows() as f64, sum);
        let share = if weight > 0.0 { weight.recip() } else { 0.0 };

        // Moments about a row of the data are exactly zero for a constant column, and lose no digits to a large mean.
        let is_full = matrix.full_columns(weights);
        let candidates = present().take(if weights.0.is_some() { usize::MAX } else { 1 });
        let heaviest = candidates.reduce(|best, row| if row.1 > best.1 { row } else { best });
        let origin =
            |(j, &is_full): (usize, &bool)| heaviest.filter(|_| is_full).map_or(0.0, |(i, _)| matrix.get(i, j));
        let mut mean: Vec<f64> = is_full.iter().enumerate().map(origin).collect();
        let [first, mut variance] = matrix.moments(weights, &mean, threads);
        for (j, ((mean, variance), first)) in mean.iter_mut().zip(&mut variance).zip(first).enumerate() {
            let (first, second) = (first * share, *variance * share);
            let is_tiny = (first != 0.0 || second != 0.0) && second < LARGEST.powi(-2);
            if is_tiny || !(second <= LARGEST.powi(2) && mean.abs() <= LARGEST) {
                if let Some((row, j, value)) = matrix.find(|value| !value.is_finite()) {
                    let message =
                        format!("row {row} of the features has {value} in {}; remove or replace it", label(names, j));
                    return Err(Error::entry(row, Some(j), value, message));
                }
                require!(!is_tiny, "{} varies by less than {:e}; rescale it", label(names, j), 1.0 / LARGEST);
                return Err(Error::Input(format!("{} has values beyond {LARGEST:e}; rescale it", label(names, j))));
            }
            (*mean, *variance) = (*mean + first, (second - first * first).max(f64::EPSILON * second));
        }

        let (mut target, mut offset) = (vec![0.0; classes.max(1)], vec![0.0; data.outputs]);
        let (link, mut has_shares) = (data.loss.link(), false);
        match link {
            Link::Softmax => present().for_each(|(i, s)| target[data.target[i] as usize] += s * share),
            Link::Logit => {
                let sums = [data.weighted_sum(&data.target, |y| 1.0 - y), data.weighted_sum(&data.target, |y| y)];
                add_scaled(&mut target, share, &sums);
                has_shares = data.weighted_sum(&data.target, |y| y * (1.0 - y)) > 0.0;
            }
            Link::Identity | Link::Log => target[0] = share * data.weighted_sum(&data.target, |y| y),
        }
        let (mut log_exposure, mut residual_variance) = (0.0, 0.0);
        if let Some(offsets) = data.offset.as_ref().filter(|_| data.outputs == 1) {
            offset[0] = share * data.weighted_sum(offsets, |offset| offset);
        } else if let Some(offsets) = &data.offset {
            present().for_each(|(i, s)| add_scaled(&mut offset, s * share, &offsets[i * data.outputs..]));
        }
        if let Some(offsets) = data.offset.as_ref().filter(|_| link == Link::Log) {
            let largest = present().map(|(i, _)| offsets[i]).fold(f64::MIN, f64::max);
            log_exposure = largest + (share * data.weighted_sum(offsets, |offset| (offset - largest).exp())).ln();
        }
        if link == Link::Identity {
            let rest =
                |i: usize| data.target[i] - target[0] - data.offset.as_ref().map_or(0.0, |all| all[i] - offset[0]);
            residual_variance = present().map(|(i, s)| s * share * rest(i).powi(2)).sum();
        }
        let saturated = share * data.least_loss();
        let (has_trials, has_whole_weights) = (data.trials.is_some(), data.has_whole_weights);
        let is_weighted = data.weights.is_some();
        let (rows, is_sparse, entries, pairs) = (
            data.weights.as_ref().map_or(matrix.rows(), |_| present().count()),
            matrix.is_sparse(),
            matrix.entries() as f64,
            matrix.pairs(),
        );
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
            residual_variance,
            has_shares,
            has_trials,
            is_weighted,
            has_whole_weights,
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
        let distance = (other.target[0] - other.offset[0]) - (self.target[0] - self.offset[0]);
        let residual_variance =
            kept * self.residual_variance + added * other.residual_variance + kept * added * distance * distance;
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
            residual_variance,
            has_shares: self.has_shares || other.has_shares,
            has_whole_weights: self.has_whole_weights && other.has_whole_weights,
            ..self
        })
    }
}

impl Data<'_> {
    /// Σ s·ℓ for perfect predictions.
    pub fn least_loss(&self) -> f64 {
        let mut total = super::precise::Sum::default();
        if matches!(self.loss.link(), Link::Log | Link::Logit) {
            let small: [f64; SMALL_COUNTS] = std::array::from_fn(|y| self.family.least_loss(y as f64));
            let least = |y: f64| small.get(y as usize).filter(|_| f64::from(y as u32) == y).copied();
            for (y, s) in self.present().map(|(i, s)| (self.target[i], s)) {
                total.add(s * least(y).unwrap_or_else(|| self.family.least_loss(y)));
            }
        }
        total.value()
    }
}

fn label(names: &[String], j: usize) -> String {
    names.get(j).map_or_else(|| format!("column {j}"), |name| format!("column '{name}'"))
}
