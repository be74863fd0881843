//! The weighted Gram matrix of chosen rows.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};

use super::{Matrix, Order, widen, with_lines, with_values};
use crate::kernel::gram::Strided;
use crate::vector::add_scaled;
use crate::{Threads, kernel};

/// The rows that are packed and multiplied at once.
pub(super) const PACKED_ROWS: usize = 512;
/// The products that repay handing a task to a thread.
const TASK_WORK: usize = 1 << 21;
/// The most tasks, and the most numbers in their sums together.
const MOST_TASKS: usize = 16;
const MOST_SUMS: usize = 1 << 24;

/// Adds BᵀB to the lower triangle of a matrix that is stored column after column.
pub(super) fn add_square(block: MatRef<f64>, lower: &mut [f64]) {
    let (size, whole) = (block.ncols(), BlockStructure::Rectangular);
    let lower = MatMut::from_column_major_slice_mut(lower, size, size);
    matmul(lower, BlockStructure::TriangularLower, Accum::Add, block.transpose(), whole, block, whole, 1.0, Par::Seq);
}

/// Fills in the other triangle of such a matrix.
pub fn mirror(lower: &mut [f64], size: usize) {
    for (a, b) in (0..size).flat_map(|a| (0..a).map(move |b| (a, b))) {
        lower[a * size + b] = lower[b * size + a];
    }
}

impl Matrix<'_> {
    /// out = Σ hᵢ ãᵢãᵢᵀ over the pairs (i, hᵢ > 0), where ãᵢ is row i minus `shift`, with a 1 appended.
    ///
    /// The matrix must have row blocks, and `shift` must be 0 where one of these rows stores no entry.
    pub(crate) fn gram(&self, rows: &[(usize, f64)], shift: &[f64], out: &mut [f64], threads: &Threads) {
        let size = self.columns + 1;
        let width = self.entries() / self.rows.max(1) + 1;
        let work = rows.len() * width * width / if self.is_sparse() { 1 } else { 8 };
        // Each task pays for fresh memory, which costs far more than a blocked product does.
        let least = size * size * if self.is_sparse() { 4 } else { 256 };
        let count = (work / TASK_WORK.max(least)).min(MOST_SUMS / (size * size)).clamp(1, MOST_TASKS);
        let share = rows.len().div_ceil(1 << count.ilog2()).max(1);
        let mut tasks: Vec<_> = rows.chunks(share).map(|rows| (rows, Vec::new())).collect();
        threads.for_each(&mut tasks, |_, (rows, lower)| {
            lower.resize(size * size, 0.0);
            let add = if self.is_sparse() { Self::add_sparse_gram } else { Self::add_dense_gram };
            add(self, rows, shift, lower);
        });
        out.fill(0.0);
        tasks.iter().for_each(|(_, lower)| add_scaled(out, 1.0, lower));
        mirror(out, size);
    }

    fn add_dense_gram(&self, rows: &[(usize, f64)], shift: &[f64], lower: &mut [f64]) {
        let (columns, size) = (self.columns, self.columns + 1);
        if kernel::gram::is_suited(columns) {
            let (row_step, column_step) = self.steps();
            return with_values!(&self.values, values => {
                kernel::gram::add_rows(Strided { values, row_step, column_step }, rows, shift, lower)
            });
        }
        let (mut packed, mut roots) = (vec![0.0; size * PACKED_ROWS.min(rows.len())], [0.0; PACKED_ROWS]);
        for rows in rows.chunks(PACKED_ROWS) {
            let packed = &mut packed[..size * rows.len()];
            roots.iter_mut().zip(rows).for_each(|(root, (_, h))| *root = h.sqrt());
            let block = with_values!(&self.values, values => if self.order == Order::RowMajor {
                for ((packed, &(i, _)), root) in packed.chunks_exact_mut(size).zip(rows).zip(roots) {
                    let entries = values[i * columns..][..columns].iter().zip(shift);
                    packed.iter_mut().zip(entries).for_each(|(to, (&a, shift))| *to = root * (widen(a) - shift));
                    packed[columns] = root;
                }
                MatRef::from_row_major_slice(packed, rows.len(), size)
            } else {
                for (j, (packed, shift)) in packed.chunks_exact_mut(rows.len()).zip(shift).enumerate() {
                    let (column, entries) = (&values[j * self.rows..][..self.rows], rows.iter().zip(&roots));
                    packed.iter_mut().zip(entries).for_each(|(to, (row, root))| *to = root * (widen(column[row.0]) - shift));
                }
                packed[columns * rows.len()..].copy_from_slice(&roots[..rows.len()]);
                MatRef::from_column_major_slice(packed, rows.len(), size)
            });
            add_square(block, lower);
        }
    }

    fn add_sparse_gram(&self, rows: &[(usize, f64)], shift: &[f64], lower: &mut [f64]) {
        let (Some(pattern), size, mut row) = (&self.pattern, self.columns + 1, Vec::new()) else { return };
        with_lines!(self, pattern, lines => for &(i, h) in rows {
            row.clear();
            row.extend(lines.entries(i).map(|(j, a)| (j, a - shift[j])));
            row.push((self.columns, 1.0));
            for (first, &(j, a)) in row.iter().enumerate() {
                let (column, weighted) = (&mut lower[j * size..][..size], h * a);
                row[first..].iter().for_each(|&(j, b)| column[j] += weighted * b);
            }
        });
    }
}
