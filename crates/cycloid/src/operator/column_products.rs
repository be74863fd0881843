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
            return self.sparse_products(first, h, out, stride);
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
