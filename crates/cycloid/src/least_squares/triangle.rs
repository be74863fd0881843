//! The triangular factor R of a matrix whose rows arrive in blocks, by Householder reflections.
//!
//! RᵀR is the Gram matrix, but it is never formed, so the precision is that of the matrix and not of its square.

use crate::kernel::vectorized;
use crate::vector::{add_scaled, dot, sum_pairs};

/// Columns have about unit length, so one whose square is below this holds nothing.
const NEGLIGIBLE: f64 = 1e-200;

#[derive(Default)]
pub(super) struct Triangle {
    order: usize,
    /// Row after row.
    entries: Vec<f64>,
}

impl Triangle {
    /// Starts from a diagonal matrix.
    pub fn reset(&mut self, diagonal: impl ExactSizeIterator<Item = f64>) {
        self.order = diagonal.len();
        self.entries.clear();
        self.entries.resize(self.order * self.order, 0.0);
        self.entries.iter_mut().step_by(self.order + 1).zip(diagonal).for_each(|(entry, value)| *entry = value);
    }

    pub fn entry(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.order + j]
    }

    /// Adds the rows of a block, which is given column after column and is overwritten. An upper triangular block
    /// takes a third of the work.
    pub fn absorb(&mut self, block: &mut [f64], is_triangular: bool) {
        let height = block.len() / self.order;
        vectorized!(_ => for (k, row) in self.entries.chunks_exact_mut(self.order).enumerate() {
            let (column, rest) = block[k * height..].split_at_mut(height);
            let v = &column[..if is_triangular { k + 1 } else { height }];
            let square = sum_pairs(v, v, |a, b| a * b);
            if square < NEGLIGIBLE {
                continue;
            }
            let pivot = -(row[k] * row[k] + square).sqrt().copysign(row[k]);
            let head = row[k] - pivot;
            row[k] = pivot;
            for (entry, other) in row[k + 1..].iter_mut().zip(rest.chunks_exact_mut(height)) {
                let other = &mut other[..v.len()];
                let share = (head * *entry + sum_pairs(v, other, |a, b| a * b)) / (pivot * head);
                *entry += share * head;
                for (other, v) in other.iter_mut().zip(v) {
                    *other += share * v;
                }
            }
        });
    }

    /// b ← (RᵀR)⁻¹b.
    pub fn solve(&self, b: &mut [f64]) {
        let rows = || self.entries.chunks_exact(self.order).enumerate();
        for (k, row) in rows() {
            let (head, tail) = b.split_at_mut(k + 1);
            head[k] /= row[k];
            add_scaled(tail, -head[k], &row[k + 1..]);
        }
        for (k, row) in rows().rev() {
            b[k] = (b[k] - dot(&row[k + 1..], &b[k + 1..])) / row[k];
        }
    }
}
