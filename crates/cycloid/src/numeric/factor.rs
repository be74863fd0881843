//! The Cholesky factor of an active-set method, which gains and loses rows.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{MatMut, MatRef, Par};

use crate::kernel::vectorized;
use crate::linalg::factor_in_place;
use crate::vector::{add_scaled, dot};

/// Added to the unit diagonal, so that a singular H has a factor. It acts on the step, and so leaves an optimum as it is.
pub const RIDGE: f64 = 1e-12;
/// The fewest new columns, and the least order, at which one blocked solve beats a solve for each.
const FEWEST_TOGETHER: usize = 3;
const LEAST_ORDER_TOGETHER: usize = 64;

/// An upper triangular R with RᵀR equal to the scaled H on the free coordinates, row after row.
#[derive(Default)]
pub struct Factor {
    entries: Vec<f64>,
    stride: usize,
    pub order: usize,
}

impl Factor {
    /// Makes room for this order. A factor that grows at all is likely to grow again, and so gets room to spare.
    pub fn reserve(&mut self, order: usize) {
        if order <= self.stride {
            return;
        }
        // An odd stride keeps a column's entries out of each other's cache sets.
        let stride = order.max(self.stride + self.stride / 2) | 1;
        let mut entries = vec![0.0; stride * stride];
        for i in 0..self.order {
            entries[i * stride..][i..self.order].copy_from_slice(self.row(i));
        }
        (self.entries, self.stride) = (entries, stride);
    }

    /// Factors a whole matrix, unless one of its pivots is below the ridge.
    pub fn start_from(&mut self, order: usize, entry: impl Fn(usize, usize) -> f64) -> bool {
        for (i, row) in self.entries.chunks_exact_mut(self.stride).take(order).enumerate() {
            (i..order).for_each(|j| row[j] = entry(i, j));
        }
        let is_regular = factor_in_place(&mut self.entries, order, self.stride)
            && (0..order).all(|i| self.entries[i * self.stride + i].powi(2) >= RIDGE);
        self.order = if is_regular { order } else { 0 };
        is_regular
    }

    /// Row i, from the diagonal on.
    #[inline(always)]
    fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.stride..][i..self.order]
    }

    /// b ← R⁻ᵀb.
    fn forward(&self, b: &mut [f64]) {
        let first = b.iter().position(|&entry| entry != 0.0).unwrap_or(self.order);
        vectorized!(_ => for i in first..self.order {
            let (row, (head, tail)) = (self.row(i), b.split_at_mut(i + 1));
            head[i] /= row[0];
            add_scaled(tail, -head[i], &row[1..]);
        });
    }

    /// b ← (RᵀR)⁻¹b.
    pub fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        vectorized!(_ => for i in (0..self.order).rev() {
            let row = self.row(i);
            b[i] = (b[i] - dot(&row[1..], &b[i + 1..])) / row[0];
        });
    }

    /// Borders the matrix with whole columns of this greater order. Returns what had to be added to their diagonal.
    pub fn append(&mut self, columns: &mut [f64], order: usize) -> Vec<f64> {
        let (known, count) = (self.order, order - self.order);
        if count >= FEWEST_TOGETHER && known >= LEAST_ORDER_TOGETHER {
            let lower = MatRef::from_column_major_slice_with_stride(&self.entries, known, known, self.stride);
            let columns = MatMut::from_column_major_slice_with_stride_mut(columns, known, count, order);
            solve_lower_triangular_in_place(lower, columns, Par::Seq);
        } else {
            columns.chunks_exact_mut(order).for_each(|column| self.forward(&mut column[..known]));
        }
        let mut raised = Vec::with_capacity(count);
        vectorized!(_ => for at in known..order {
            let (earlier, column) = columns.split_at_mut((at - known) * order);
            for (i, earlier) in (known..).zip(earlier.chunks_exact(order)) {
                column[i] = (column[i] - dot(&earlier[..i], &column[..i])) / earlier[i];
            }
            let pivot = column[at] - dot(&column[..at], &column[..at]);
            // A negative pivot measures the error in H. A floor far below that error would amplify it in later columns.
            let kept = pivot.abs().max(RIDGE);
            column[at] = kept.sqrt();
            raised.push(kept - pivot);
        });
        for (i, row) in self.entries.chunks_exact_mut(self.stride).take(order).enumerate() {
            (known.max(i)..order).for_each(|at| row[at] = columns[(at - known) * order + i]);
        }
        self.order = order;
        raised
    }

    /// Deletes row and column `at` of the matrix, and restores the triangle by Givens rotations.
    pub fn remove(&mut self, at: usize) {
        for (i, row) in self.entries.chunks_exact_mut(self.stride).take(self.order).enumerate() {
            let from = i.max(at + 1);
            row.copy_within(from..self.order, from - 1);
        }
        self.order -= 1;
        vectorized!(_ => for i in at..self.order {
            let (upper, lower) = self.entries[i * self.stride..].split_at_mut(self.stride);
            let (upper, lower) = (&mut upper[i..self.order], &mut lower[i..self.order]);
            let length = (upper[0] * upper[0] + lower[0] * lower[0]).sqrt();
            let (cos, sin) = (upper[0] / length, lower[0] / length);
            for (u, l) in upper.iter_mut().zip(lower) {
                (*u, *l) = (cos * *u + sin * *l, cos * *l - sin * *u);
            }
        });
    }
}
