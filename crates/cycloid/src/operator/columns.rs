//! Chosen columns of a matrix, copied so that each can be read on its own.

use super::{Matrix, Order, Pattern, widen, with_lines, with_values};
use crate::kernel::sparse::Compressed;
use crate::vector::{add_scaled, dot, sum_pairs};

#[derive(Default)]
pub struct Columns {
    values: Vec<f64>,
    /// The row of each value; empty if the columns are dense.
    rows: Vec<i32>,
    pointers: Vec<usize>,
}

impl Columns {
    /// The number of stored entries.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    fn lines(&self) -> Compressed<'_, f64, i32> {
        Compressed { values: &self.values, indices: &self.rows, pointers: &self.pointers }
    }

    fn dense(&self, column: usize) -> Option<&[f64]> {
        self.rows.is_empty().then(|| &self.values[self.pointers[column]..self.pointers[column + 1]])
    }

    pub fn dot(&self, column: usize, v: &[f64]) -> f64 {
        self.dense(column).map_or_else(|| self.lines().dot(column, v), |values| dot(values, &v[..values.len()]))
    }

    /// Σ hᵢaᵢ and Σ hᵢaᵢ² over a column.
    pub fn moments(&self, column: usize, h: &[f64]) -> [f64; 2] {
        if let Some(values) = self.dense(column) {
            return [dot(values, h), sum_pairs(values, h, |a, h| h * a * a)];
        }
        self.lines().entries(column).fold([0.0; 2], |[first, second], (i, a)| [first + h[i] * a, second + h[i] * a * a])
    }

    /// out += c · column.
    pub fn add_to(&self, column: usize, c: f64, out: &mut [f64]) {
        match self.dense(column) {
            Some(values) => add_scaled(out, c, values),
            None => self.lines().entries(column).for_each(|(i, a)| out[i] += c * a),
        }
    }

    /// out += c · weights ∘ column.
    pub fn add_weighted_to(&self, column: usize, c: f64, weights: &[f64], out: &mut [f64]) {
        match self.dense(column) {
            Some(values) => out.iter_mut().zip(values).zip(weights).for_each(|((out, a), h)| *out += c * h * a),
            None => self.lines().entries(column).for_each(|(i, a)| out[i] += c * weights[i] * a),
        }
    }

    /// The same numbers as a matrix with this many rows.
    pub fn matrix(&self, rows: usize) -> Matrix<'_> {
        let is_sparse = self.values.is_empty() || !self.rows.is_empty();
        let pattern = is_sparse.then(|| Pattern { indices: (&self.rows).into(), pointers: (&self.pointers).into() });
        let (columns, values) = (self.pointers.len() - 1, (&self.values).into());
        Matrix { rows, columns, order: Order::ColumnMajor, values, pattern }
    }
}

impl Matrix<'_> {
    /// Copies these columns, with `shift[j]` taken from the stored entries of column j.
    pub(crate) fn copy_columns(&self, chosen: &[usize], shift: &[f64], copy: &mut Columns) {
        let Columns { values, rows, pointers } = copy;
        values.clear();
        rows.clear();
        pointers.clear();
        let Some(pattern) = &self.pattern else {
            pointers.extend((0..=chosen.len()).map(|place| place * self.rows));
            values.resize(chosen.len() * self.rows, 0.0);
            let (row_step, column_step) =
                if self.order == Order::RowMajor { (self.columns, 1) } else { (1, self.rows) };
            // A few rows at a time, so that both the reads and the writes use whole cache lines.
            return with_values!(&self.values, all => for block in super::blocks(0..self.rows, 32) {
                for (column, &j) in values.chunks_exact_mut(self.rows).zip(chosen) {
                    block.clone().for_each(|i| column[i] = widen(all[i * row_step + j * column_step]) - shift[j]);
                }
            });
        };
        if self.is_csc() {
            pointers.push(0);
            return with_lines!(self, pattern, lines => for &j in chosen {
                rows.extend(lines.entries(j).map(|(i, _)| i as i32));
                values.extend(lines.entries(j).map(|(_, a)| a - shift[j]));
                pointers.push(values.len());
            });
        }
        let mut places = vec![u32::MAX; self.columns];
        chosen.iter().enumerate().for_each(|(place, &j)| places[j] = place as u32);
        let mut found = Vec::new();
        with_lines!(self, pattern, lines => for i in 0..self.rows {
            let entries = lines.entries(i).filter(|&(j, _)| places[j] != u32::MAX);
            found.extend(entries.map(|(j, a)| (places[j], i as i32, a - shift[j])));
        });
        // A counting sort, in which pointers[place + 1] moves from the start of its column to the end.
        pointers.resize(chosen.len() + 2, 0);
        found.iter().for_each(|entry| pointers[entry.0 as usize + 2] += 1);
        (2..pointers.len()).for_each(|at| pointers[at] += pointers[at - 1]);
        values.resize(found.len(), 0.0);
        rows.resize(found.len(), 0);
        for (place, i, a) in found {
            let next = &mut pointers[place as usize + 1];
            (rows[*next], values[*next]) = (i, a);
            *next += 1;
        }
        pointers.pop();
    }

    /// A CSR copy of a CSC matrix.
    pub(crate) fn with_row_blocks(&self) -> Matrix<'static> {
        let (mut copy, all) = (Columns::default(), (0..self.rows).collect::<Vec<_>>());
        self.transposed().copy_columns(&all, &vec![0.0; self.rows], &mut copy);
        let pattern = Some(Pattern { indices: copy.rows.into(), pointers: copy.pointers.into() });
        Matrix { rows: self.rows, columns: self.columns, order: Order::RowMajor, values: copy.values.into(), pattern }
    }
}
