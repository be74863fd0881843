//! The entries of a matrix, one by one or in chosen columns.

use std::ops::Range;

use faer::MatRef;

use super::gram::{PACKED_ROWS, add_square, mirror};
use super::{Matrix, Order, blocks, widen, with_lines, with_values};
use crate::Threads;
use crate::vector::add_scaled;

/// A smaller factor is dropped: its products would be subnormal, which is slow.
const LEAST_FACTOR: f64 = 1e-150;

impl Matrix<'_> {
    /// Calls `visit(row, column, value)` on every stored entry, in the order of storage.
    pub(crate) fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let (count, len) = self.line_shape();
        for l in 0..count {
            let mut visit = |(at, value): (usize, f64)| {
                let (row, column) = self.oriented(l, at);
                visit(row, column, value);
            };
            match &self.pattern {
                Some(pattern) => with_lines!(self, pattern, lines => lines.entries(l).for_each(&mut visit)),
                None => with_values!(&self.values, values => {
                    values[l * len..][..len].iter().map(|&value| widen(value)).enumerate().for_each(&mut visit);
                }),
            }
        }
    }

    /// ⟨row i, v⟩. The matrix must have row blocks.
    pub(crate) fn row_dot(&self, i: usize, v: &[f64]) -> f64 {
        let mut product = [0.0];
        self.block_product(&(i..i + 1), v, &mut product);
        product[0]
    }

    /// out += c · row i. The matrix must have row blocks.
    pub(crate) fn add_row(&self, i: usize, c: f64, out: &mut [f64]) {
        self.add_block_transposed(&(i..i + 1), &[c], out);
    }

    /// Whether blocks of rows are cheap to read, as they are in all forms but CSC.
    pub(crate) fn has_row_blocks(&self) -> bool {
        !self.is_csc()
    }

    /// out = BᵀB, where B is these columns, in ascending order, with row i multiplied by `factors[i]`. The matrix must
    /// have row blocks and no negative entry.
    pub(crate) fn column_products(&self, columns: &[usize], factors: &[f64], out: &mut [f64], threads: &Threads) {
        let size = columns.len();
        let work = if self.is_sparse() { self.entries() } else { self.rows * size * size / 8 };
        let mut tasks: Vec<_> = self.row_tasks(work, 32 * size * size).map(|rows| (rows, Vec::new())).collect();
        threads.for_each(&mut tasks, |_, (rows, lower)| {
            lower.resize(size * size, 0.0);
            let add = if self.is_sparse() { Self::add_sparse_products } else { Self::add_dense_products };
            add(self, rows.clone(), columns, factors, lower);
        });
        out.fill(0.0);
        tasks.iter().for_each(|(_, lower)| add_scaled(out, 1.0, lower));
        mirror(out, size);
    }

    fn add_dense_products(&self, rows: Range<usize>, columns: &[usize], factors: &[f64], lower: &mut [f64]) {
        let (size, stride) = (columns.len(), self.line_shape().1);
        let flushed = |entry: f64| if entry < LEAST_FACTOR { 0.0 } else { entry };
        let mut picked = vec![0.0; size * PACKED_ROWS];
        for rows in blocks(rows, PACKED_ROWS).filter(|_| size > 0) {
            let (picked, factors) = (&mut picked[..size * rows.len()], &factors[rows.clone()]);
            let block = with_values!(&self.values, values => if self.order == Order::RowMajor {
                for ((picked, factor), i) in picked.chunks_exact_mut(size).zip(factors).zip(rows.clone()) {
                    let row = &values[i * stride..][..stride];
                    picked.iter_mut().zip(columns).for_each(|(to, &j)| *to = flushed(factor * widen(row[j])));
                }
                MatRef::from_row_major_slice(picked, rows.len(), size)
            } else {
                for (picked, &j) in picked.chunks_exact_mut(rows.len()).zip(columns) {
                    let entries = values[j * stride + rows.start..].iter().zip(factors);
                    picked.iter_mut().zip(entries).for_each(|(to, (&a, factor))| *to = flushed(factor * widen(a)));
                }
                MatRef::from_column_major_slice(picked, rows.len(), size)
            });
            add_square(block, lower);
        }
    }

    fn add_sparse_products(&self, rows: Range<usize>, columns: &[usize], factors: &[f64], lower: &mut [f64]) {
        let Some(pattern) = &self.pattern else { return };
        let (mut places, mut picked) = (vec![None; self.columns], Vec::new());
        columns.iter().enumerate().for_each(|(place, &j)| places[j] = Some(place));
        with_lines!(self, pattern, lines => for i in rows {
            picked.clear();
            picked.extend(lines.entries(i).filter_map(|(j, a)| Some((places[j]?, a * factors[i]))));
            for (first, &(place, a)) in picked.iter().enumerate() {
                let column = &mut lower[place * columns.len()..][..columns.len()];
                picked[first..].iter().for_each(|&(place, b)| column[place] += a * b);
            }
        });
    }
}
