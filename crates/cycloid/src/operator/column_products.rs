//! Products with copied columns: one at a time for coordinate descent, and all together for Newton's method.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::{Columns, blocks};
use crate::kernel::dense::{self, Lines};
use crate::kernel::sparse::Bundle;
use crate::kernel::{LANES, vectorized};
use crate::vector::{add_scaled, combine, dot, sum_pairs};

/// The dense columns whose products are formed together. More would compute more of the Gram matrix twice.
const PANEL: usize = 48;
/// How far down a column its entries are prefetched.
const AHEAD: usize = 8 * LANES;
/// Rough nanoseconds to move a sparse entry into its row, to multiply two of one row, and to multiply one with a bundle.
const TRANSPOSED_ENTRY: f64 = 20.0;
const INDEXED_PAIR: f64 = 2.0;
const BUNDLED_ENTRY: f64 = 1.0;

impl Columns {
    fn dense(&self, column: usize) -> Option<&[f64]> {
        let lines = self.lines();
        (!self.is_sparse()).then(|| &lines.values[lines.pointers[column]..lines.pointers[column + 1]])
    }

    fn dense_lines(&self, rows: usize) -> Lines<'_, f64> {
        Lines { values: self.lines().values, stride: rows, count: self.count(), len: rows, ahead: AHEAD }
    }

    #[inline]
    pub fn dot(&self, column: usize, v: &[f64]) -> f64 {
        match self.dense(column) {
            Some(values) => vectorized!(_ => dot(values, &v[..values.len()])),
            None => self.lines().dot(column, v),
        }
    }

    /// Σ hᵢaᵢ and Σ hᵢaᵢ² over a column.
    pub fn moments(&self, column: usize, h: &[f64]) -> [f64; 2] {
        if let Some(values) = self.dense(column) {
            return vectorized!(_ => [dot(values, h), sum_pairs(values, h, |a, h| h * a * a)]);
        }
        self.lines().entries(column).fold([0.0; 2], |[first, second], (i, a)| [first + h[i] * a, second + h[i] * a * a])
    }

    /// out += c · column.
    #[inline]
    pub fn add_to(&self, column: usize, c: f64, out: &mut [f64]) {
        match self.dense(column) {
            Some(values) => vectorized!(_ => add_scaled(out, c, values)),
            None => self.lines().entries(column).for_each(|(i, a)| out[i] += c * a),
        }
    }

    /// out += c · weights ∘ column.
    #[inline]
    pub fn add_weighted_to(&self, column: usize, c: f64, weights: &[f64], out: &mut [f64]) {
        match self.dense(column) {
            Some(values) => vectorized!(_ => for ((out, a), h) in out.iter_mut().zip(values).zip(weights) {
                *out += c * h * a;
            }),
            None => self.lines().entries(column).for_each(|(i, a)| out[i] += c * weights[i] * a),
        }
    }

    /// out += Σ cⱼ · column j.
    pub fn add_combination(&self, c: &[f64], out: &mut [f64]) {
        if self.is_sparse() {
            self.lines().spread(0..self.count(), c, out);
        } else {
            dense::spread(self.dense_lines(out.len()), c, out);
        }
    }

    /// outⱼ = ⟨column j, v⟩.
    pub fn dots(&self, v: &[f64], out: &mut [f64]) {
        if self.is_sparse() {
            return self.lines().dots(0..self.count(), v, out);
        }
        out[..self.count()].fill(0.0);
        dense::dots(self.dense_lines(v.len()), v, out);
    }

    /// Writes Σ hᵢaᵢⱼaᵢₖ to `out[j * stride + k]`, for each column j from `first` on and at least every k ≤ j.
    pub fn weighted_products(&self, first: usize, h: &[f64], out: &mut [f64], stride: usize) {
        if self.is_sparse() {
            let products =
                if self.has_short_rows(first, h.len()) { Self::products_by_rows } else { Self::sparse_products };
            return products(self, first, h, out, stride);
        }
        let (rows, values) = (h.len(), self.lines().values);
        let mut weighted = vec![0.0; rows * PANEL.min(self.count() - first)];
        for panel in blocks(first..self.count(), PANEL) {
            for (weighted, j) in weighted.chunks_exact_mut(rows).zip(panel.clone()) {
                combine(weighted, &values[j * rows..], h, |a, h| a * h);
            }
            let earlier = MatRef::from_column_major_slice(&values[..panel.end * rows], rows, panel.end);
            let weighted = MatRef::from_column_major_slice(&weighted[..panel.len() * rows], rows, panel.len());
            let out = &mut out[panel.start * stride..];
            let out = MatMut::from_column_major_slice_with_stride_mut(out, panel.end, panel.len(), stride);
            matmul(out, Accum::Replace, earlier.transpose(), weighted, 1.0, Par::Seq);
        }
    }

    /// Whether so few of the new columns share a row that turning the copy into rows pays.
    fn has_short_rows(&self, first: usize, rows: usize) -> bool {
        let (entries, new) = (self.entries() as f64, (self.count() - first) as f64);
        let pairs = entries * entries / rows as f64 * new / self.count() as f64;
        TRANSPOSED_ENTRY * entries + INDEXED_PAIR * pairs < BUNDLED_ENTRY * entries * new / LANES as f64
    }

    fn products_by_rows(&self, first: usize, h: &[f64], out: &mut [f64], stride: usize) {
        let mut rows = Self::default();
        self.matrix(h.len()).transposed().copy_columns(&Vec::from_iter(0..h.len()), &vec![0.0; h.len()], &mut rows);
        (first..self.count()).for_each(|j| out[j * stride..][..=j].fill(0.0));
        for (i, h) in h.iter().enumerate() {
            let row = || rows.lines().entries(i);
            for (at, (j, a)) in row().enumerate().filter(|(_, (j, _))| *j >= first) {
                row().take(at + 1).for_each(|(k, b)| out[j * stride + k] += h * a * b);
            }
        }
    }

    /// Eight columns at a time are laid out side by side, and the others are multiplied with all eight at once.
    fn sparse_products(&self, first: usize, h: &[f64], out: &mut [f64], stride: usize) {
        let lines = self.lines();
        let (mut weighted, mut sums) = (vec![Bundle::default(); h.len()], vec![Bundle::default(); self.count()]);
        for panel in blocks(first..self.count(), LANES) {
            for (lane, j) in panel.clone().enumerate() {
                lines.entries(j).for_each(|(i, a)| weighted[i].0[lane] = h[i] * a);
            }
            lines.bundled_dots(0..panel.end, &weighted, &mut sums);
            for (lane, j) in panel.enumerate() {
                out[j * stride..][..=j].iter_mut().zip(&sums).for_each(|(out, sum)| *out = sum.0[lane]);
                lines.entries(j).for_each(|(i, _)| weighted[i].0[lane] = 0.0);
            }
        }
    }
}
