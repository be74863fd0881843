//! A matrix of likelihoods, checked and made fit for the kernels. Scaling a row only shifts the objective, so rows of
//! extreme size are scaled to a greatest entry of 1.

use std::borrow::Cow;

use fearless_simd::prelude::*;

use crate::error::{require, require_length};
use crate::kernel::{LANES, Lanes, exp, load, store, vectorized};
use crate::operator::{Matrix, Order, Weights};
use crate::vector::sum;
use crate::{Error, Threads};

/// An entry this far below its row's greatest changes nothing, but as a subnormal number it would slow every pass.
const NEGLIGIBLE: f64 = 1e-100;
/// A matrix is used as it lies if its row sums are within this factor of 1, and no positive entry is below `TINY`.
const MODERATE: f64 = 1e50;
const TINY: f64 = 1e-200;
/// A dense matrix is compressed if less than this share of a sample of its entries is not zero.
const SPARSE_SHARE: f64 = 0.1;
const SAMPLES: usize = 256;
/// Compressing does not pay below this many entries.
const FEWEST_COMPRESSED: usize = 1 << 16;

/// What a model calls its matrix, and what it says of a negative entry and of a row of zeros.
pub struct Words {
    pub matrix: &'static str,
    pub negative: &'static str,
    pub empty_row: &'static str,
}

pub struct Likelihoods<'a> {
    pub matrix: Matrix<'a>,
    /// The rows' weights, all positive, over their mean; `None` if they are equal.
    pub weights: Option<Cow<'a, [f64]>>,
    /// The sum of the weights as they were given.
    pub total_weight: f64,
    /// What the scaling of the rows has taken off the objective, and the size of its terms.
    pub offset: [f64; 2],
}

impl<'a> Likelihoods<'a> {
    pub fn new(matrix: Matrix<'a>, weights: Option<&[f64]>, words: &Words) -> Result<Self, Error> {
        let rescaled = Self::rescaled(&matrix, weights, words)?;
        Ok(rescaled.unwrap_or_else(|| Self::of_scaled(matrix, weights.map(<[f64]>::to_vec), &[])))
    }

    /// A copy for the kernels, unless the matrix suits them as it is.
    pub fn rescaled(
        matrix: &Matrix,
        weights: Option<&[f64]>,
        words: &Words,
    ) -> Result<Option<Likelihoods<'static>>, Error> {
        check_weights(weights, matrix.rows())?;
        let is_odd = |a: f64| !((TINY..MODERATE).contains(&a) | (a == 0.0));
        if weights.is_none_or(|weights| !weights.contains(&0.0))
            && matrix.has_row_blocks()
            && matrix.find(is_odd).is_none()
            && !is_mostly_zero(matrix)
        {
            let mut sums = vec![0.0; matrix.rows()];
            matrix.multiply(&vec![1.0; matrix.columns()], &mut sums, &Threads::new(Some(1)));
            if sums.iter().all(|&sum| sum > MODERATE.recip()) {
                return Ok(None);
            }
        }
        let peaks = row_peaks(matrix, Weights(weights), 0.0, words)?;
        let present = Present::new(weights, matrix.rows());
        let scaled = |i: usize, a: f64| Some(a / peaks[i]).filter(|&a| a >= NEGLIGIBLE).unwrap_or(0.0);
        let copy = match matrix.is_sparse() || is_mostly_zero(matrix) {
            true => present.compress(matrix, scaled)?,
            false => {
                Matrix::dense(present.spread(matrix, 0.0, scaled), present.count, matrix.columns(), Order::RowMajor)?
            }
        };
        let logs: Vec<f64> = present.keep(&peaks).iter().map(|peak| peak.ln()).collect();
        Ok(Some(Likelihoods::of_scaled(copy, weights.map(|weights| present.keep(weights)), &logs)))
    }

    /// From logarithms, of which −∞ stands for 0.
    pub fn from_logs(logs: &Matrix, weights: Option<&[f64]>, words: &Words) -> Result<Likelihoods<'static>, Error> {
        require!(!logs.is_sparse(), "log-likelihoods must be dense, since an entry left out would mean likelihood 1");
        check_weights(weights, logs.rows())?;
        row_peaks(logs, Weights(weights), f64::NEG_INFINITY, words)?;
        let present = Present::new(weights, logs.rows());
        let values = present.spread(logs, f64::NEG_INFINITY, |_, log| log);
        Likelihoods::exponentiate(values, logs.columns(), weights.map(|weights| present.keep(weights)))
    }

    /// From logarithms, row after row, with a finite greatest one in each row.
    pub fn exponentiate(mut values: Vec<f64>, columns: usize, weights: Option<Vec<f64>>) -> Result<Self, Error> {
        let peaks: Vec<f64> = values.chunks_exact_mut(columns.max(1)).map(exponentiate_row).collect();
        Ok(Self::of_scaled(Matrix::dense(values, peaks.len(), columns, Order::RowMajor)?, weights, &peaks))
    }

    /// From rows that have been divided by the exponentials of `logs`, and positive weights.
    pub fn of_scaled(matrix: Matrix<'a>, mut weights: Option<Vec<f64>>, logs: &[f64]) -> Self {
        let rows = matrix.rows().max(1) as f64;
        let total_weight = weights.as_deref().map_or(matrix.rows() as f64, sum);
        weights.iter_mut().flatten().for_each(|weight| *weight = *weight / total_weight * rows);
        let terms: Vec<f64> = logs.iter().enumerate().map(|(i, log)| Weights(weights.as_deref()).of(i) * log).collect();
        let magnitude = terms.iter().map(|term| term.abs()).sum::<f64>();
        let offset = [-pairwise_sum(&terms) / rows, magnitude / rows];
        Self { matrix, weights: weights.map(Cow::Owned), total_weight, offset }
    }

    pub fn view(&self) -> Likelihoods<'_> {
        Likelihoods { matrix: self.matrix.view(), weights: self.weights.as_deref().map(Cow::Borrowed), ..*self }
    }
}

fn pairwise_sum(terms: &[f64]) -> f64 {
    let (left, right) = terms.split_at(terms.len() / 2);
    if terms.len() <= 8 * LANES { sum(terms) } else { pairwise_sum(left) + pairwise_sum(right) }
}

/// Replaces logarithms by their exponentials over the greatest one, and returns its logarithm.
fn exponentiate_row(row: &mut [f64]) -> f64 {
    let least = NEGLIGIBLE.ln();
    vectorized!(simd => {
        let (blocks, rest) = row.as_chunks::<LANES>();
        let mut peaks = Lanes::splat(simd, f64::NEG_INFINITY);
        for block in blocks {
            peaks = peaks.max(load(simd, block, 0));
        }
        let peak = peaks.to_array().iter().chain(rest).copied().fold(f64::NEG_INFINITY, f64::max);
        for at in (0..row.len()).step_by(LANES) {
            let log = load(simd, row, at) - peak;
            store(log.simd_lt(least).select(Lanes::splat(simd, 0.0), exp(log.max(Lanes::splat(simd, least)))), row, at);
        }
        peak
    })
}

fn check_weights(weights: Option<&[f64]>, rows: usize) -> Result<(), Error> {
    let Some(weights) = weights else { return Ok(()) };
    require_length!(weights.len(), rows, "there are {} weights for {rows} rows", weights.len());
    if let Some(i) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        let message = format!("the weight of row {i} is {}, but it must be zero or positive", weights[i]);
        return Err(Error::entry(i, None, weights[i], message));
    }
    require!(sum(weights).is_finite(), "the sum of the weights overflows; rescale them");
    Ok(())
}

/// The greatest entry of each row. Among the rows that count, no entry may be below `zero`, and no row all `zero`.
fn row_peaks(matrix: &Matrix, weights: Weights, zero: f64, words: &Words) -> Result<Vec<f64>, Error> {
    let (mut peaks, mut fault) = (vec![zero; matrix.rows()], None);
    matrix.for_each_entry(|i, j, a| {
        if !(zero..f64::INFINITY).contains(&a) && weights.of(i) > 0.0 {
            fault.get_or_insert((i, j, a));
        } else if a > peaks[i] {
            peaks[i] = a;
        }
    });
    let name = words.matrix;
    if let Some((i, j, a)) = fault {
        let remedy = if a < 0.0 { words.negative } else { "remove or replace it" };
        return Err(Error::entry(i, Some(j), a, format!("{name} has {a} in row {i}, column {j}; {remedy}")));
    }
    match (0..peaks.len()).find(|&i| peaks[i] == zero && weights.of(i) > 0.0) {
        Some(i) => Err(Error::Input(format!("row {i} of {name} is all {zero}, {}", words.empty_row))),
        None => Ok(peaks),
    }
}

fn is_mostly_zero(matrix: &Matrix) -> bool {
    // Multiples of the golden ratio spread evenly over the columns, whatever pattern the rows have.
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let (rows, columns) = (matrix.rows(), matrix.columns());
    let is_stored =
        |&k: &usize| matrix.get(k * rows / SAMPLES, ((k as f64 * GOLDEN).fract() * columns as f64) as usize) != 0.0;
    !matrix.is_sparse()
        && (FEWEST_COMPRESSED..=i32::MAX as usize).contains(&matrix.entries())
        && ((0..SAMPLES).filter(is_stored).count() as f64) < SPARSE_SHARE * SAMPLES as f64
}

/// The rows of positive weight.
struct Present {
    /// Each row's place among them.
    places: Vec<Option<usize>>,
    count: usize,
}

impl Present {
    fn new(weights: Option<&[f64]>, rows: usize) -> Self {
        let mut next = 0..;
        let places = (0..rows).map(|i| if Weights(weights).of(i) > 0.0 { next.next() } else { None }).collect();
        Self { places, count: next.start }
    }

    fn keep(&self, values: &[f64]) -> Vec<f64> {
        values.iter().zip(&self.places).filter(|(_, place)| place.is_some()).map(|(value, _)| *value).collect()
    }

    /// These rows after `map(row, entry)`, one after another.
    fn spread(&self, matrix: &Matrix, zero: f64, map: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut values = vec![zero; self.count * matrix.columns()];
        matrix.for_each_entry(|i, j, a| {
            self.places[i].into_iter().for_each(|row| values[row * matrix.columns() + j] = map(i, a))
        });
        values
    }

    /// These rows after `map(row, entry)`, as CSR.
    fn compress(&self, matrix: &Matrix, map: impl Fn(usize, f64) -> f64) -> Result<Matrix<'static>, Error> {
        let mut entries = Vec::new();
        matrix.for_each_entry(|i, j, a| {
            if a != 0.0 {
                entries.extend(self.places[i].map(|row| (row, j as i32, map(i, a))).filter(|entry| entry.2 != 0.0));
            }
        });
        entries.sort_by_key(|entry| entry.0);
        let pointers: Vec<i64> =
            (0..=self.count).map(|row| entries.partition_point(|entry| entry.0 < row) as i64).collect();
        let (indices, values): (Vec<i32>, Vec<f64>) = entries.into_iter().map(|(_, j, a)| (j, a)).unzip();
        Matrix::sparse(values, indices, pointers, self.count, matrix.columns(), Order::RowMajor)
    }
}
