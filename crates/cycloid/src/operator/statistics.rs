//! Sums of squares along the columns and rows of a matrix.
//!
//! A shift is subtracted from the stored entries before they are squared, so that a column far from zero keeps its
//! digits. It must be 0 for a sparse column that is not [full](Matrix::full_columns).

use std::ops::Range;

use super::{MOST_BLOCK_ROWS, Matrix, Order, blocks, with_lines, with_values};
use crate::Threads;
use crate::kernel::dense;
use crate::vector::add_scaled;

/// A weight for each row, or 1 for all of them.
#[derive(Clone, Copy)]
pub struct Weights<'a>(pub Option<&'a [f64]>);

impl<'a> Weights<'a> {
    #[inline(always)]
    pub fn of(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row])
    }

    /// The weights of at most [`MOST_BLOCK_ROWS`] rows.
    pub fn block(self, rows: &Range<usize>) -> &'a [f64] {
        static ONES: [f64; MOST_BLOCK_ROWS] = [1.0; MOST_BLOCK_ROWS];
        self.0.map_or(&ONES[..rows.len()], |weights| &weights[rows.clone()])
    }
}

impl Matrix<'_> {
    /// Whether each column is stored in every row of positive weight.
    pub(crate) fn full_columns(&self, weights: Weights) -> Vec<bool> {
        let Some(pattern) = &self.pattern else { return vec![true; self.columns] };
        let present = (0..self.rows).filter(|&i| weights.of(i) > 0.0);
        with_lines!(self, pattern, lines => if self.is_csc() {
            let count = present.count();
            let stored = |j| lines.entries(j).filter(|&(i, _)| weights.of(i) > 0.0).count();
            (0..self.columns).map(|j| lines.line(j).0.len() >= count && stored(j) == count).collect()
        } else {
            let mut candidates: Vec<usize> = (0..self.columns).collect();
            for i in present {
                let mut stored = lines.entries(i).map(|entry| entry.0).peekable();
                candidates.retain(|&j| {
                    while stored.next_if(|&other| other < j).is_some() {}
                    stored.peek() == Some(&j)
                });
            }
            let mut full = vec![false; self.columns];
            candidates.into_iter().for_each(|j| full[j] = true);
            full
        })
    }

    /// Σᵢ sᵢ(aᵢⱼ − shiftⱼ) and Σᵢ sᵢ(aᵢⱼ − shiftⱼ)² for each column, which are not finite if an entry is not.
    pub(crate) fn moments(&self, weights: Weights, shift: &[f64], threads: &Threads) -> [Vec<f64>; 2] {
        let zeros = || [vec![0.0; self.columns], vec![0.0; self.columns]];
        let work = if self.is_csc() { 0 } else { self.entries() };
        let mut tasks: Vec<_> = self.row_tasks(work, 2 * self.columns).map(|rows| (rows, zeros())).collect();
        let is_shifted = shift.iter().any(|&shift| shift != 0.0);
        threads.for_each(&mut tasks, |_, (rows, [first, second])| match &self.pattern {
            Some(pattern) if self.is_csc() => with_lines!(self, pattern, lines => for j in 0..self.columns {
                let add = |[sum, squares]: [f64; 2], (i, a): (usize, f64)| {
                    let (s, t) = (weights.of(i), a - shift[j]);
                    [sum + s * t, squares + s * t * t]
                };
                [first[j], second[j]] = lines.entries(j).fold([0.0; 2], add);
            }),
            Some(pattern) => with_lines!(self, pattern, lines => for i in rows.clone() {
                let (s, first, second) = (weights.of(i), &mut first[..self.columns], &mut second[..self.columns]);
                for (j, a) in lines.entries(i) {
                    let t = if is_shifted { a - shift[j] } else { a };
                    first[j] += s * t;
                    second[j] += s * t * t;
                }
            }),
            None => with_values!(&self.values, values => for rows in blocks(rows.clone(), self.block_rows()) {
                let kernel = if self.order == Order::RowMajor { dense::moments_of_rows } else { dense::moments_of_columns };
                kernel(self.dense_block(values, &rows), weights.block(&rows), shift, first, second);
            }),
        });
        let add = |mut total: [Vec<f64>; 2], part: [Vec<f64>; 2]| {
            total.iter_mut().zip(&part).for_each(|(total, part)| add_scaled(total, 1.0, part));
            total
        };
        tasks.into_iter().map(|task| task.1).reduce(add).unwrap_or_else(zeros)
    }

    /// Σⱼ scaleⱼ(aᵢⱼ − shiftⱼ)² for each row.
    pub(crate) fn row_norms(&self, shift: &[f64], scale: &[f64], threads: &Threads) -> Vec<f64> {
        let mut norms = vec![0.0; self.rows];
        let work = if self.is_csc() { 0 } else { self.entries() };
        let mut rest = &mut norms[..];
        let mut tasks: Vec<_> =
            self.row_tasks(work, 0).filter_map(|rows| Some((rest.split_off_mut(..rows.len())?, rows))).collect();
        threads.for_each(&mut tasks, |_, (norms, rows)| match &self.pattern {
            Some(pattern) => with_lines!(self, pattern, lines => {
                let square = |j: usize, a: f64| scale[j] * (a - shift[j]).powi(2);
                if self.is_csc() {
                    (0..self.columns).for_each(|j| lines.entries(j).for_each(|(i, a)| norms[i] += square(j, a)));
                } else {
                    let rows = norms.iter_mut().zip(rows.clone());
                    rows.for_each(|(norm, i)| *norm = lines.entries(i).map(|(j, a)| square(j, a)).sum());
                }
            }),
            None => with_values!(&self.values, values => {
                let kernel = if self.order == Order::RowMajor { dense::norms_of_rows } else { dense::norms_of_columns };
                for (rows, norms) in blocks(rows.clone(), self.block_rows()).zip(norms.chunks_mut(self.block_rows())) {
                    kernel(self.dense_block(values, &rows), shift, scale, norms);
                }
            }),
        });
        norms
    }

    /// Σᵢ (stored entries of row i)², which measures the work of AᵀA.
    pub(crate) fn pairs(&self) -> f64 {
        match &self.pattern {
            Some(pattern) if !self.is_csc() => {
                pattern.pointers.windows(2).map(|span| ((span[1] - span[0]) as f64).powi(2)).sum()
            }
            _ => (self.entries() as f64).powi(2) / self.rows.max(1) as f64,
        }
    }
}
