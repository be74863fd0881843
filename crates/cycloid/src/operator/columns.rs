//! Chosen columns of a matrix, copied so that each can be read on its own.

use super::{Matrix, Order, Pattern, widen, with_lines, with_values};
use crate::kernel::sparse::{Compressed, Index};
use crate::kernel::{LANES, Real};

/// What a dense column costs when it is read on its own, as a multiple of its share of a pass.
const COST_ACROSS_ROWS: usize = 12;
const COST_ALONG_COLUMNS: usize = 3;

pub struct Columns {
    values: Vec<f64>,
    /// The row of each value; empty if the columns are dense.
    rows: Vec<i32>,
    pointers: Vec<usize>,
}

impl Default for Columns {
    fn default() -> Self {
        Self { values: Vec::new(), rows: Vec::new(), pointers: vec![0] }
    }
}

impl Columns {
    /// Appends columns of a CSR matrix, by a counting sort of their entries.
    fn gather<T: Real, I: Index>(&mut self, lines: Compressed<T, I>, chosen: &[usize], shift: &[f64]) {
        let (mut is_chosen, mut next) = (vec![0_u8; shift.len()], vec![0; shift.len()]);
        chosen.iter().for_each(|&j| is_chosen[j] = 1);
        // Every entry is written and only a chosen one kept, which spares a branch that could not be predicted.
        let (mut found, mut count) = (Vec::<[u32; 2]>::new(), 0);
        for i in 0..lines.pointers.len() - 1 {
            let indices = lines.line(i).0;
            found.resize(found.len().max(count + indices.len()), [0; 2]);
            for (at, j) in indices.iter().enumerate() {
                found[count] = [i as u32, at as u32];
                count += usize::from(is_chosen[j.at()]);
            }
        }
        let entries = || found[..count].iter().map(|&[i, at]| (i, lines.pointers[i as usize] + at as usize));
        entries().for_each(|(_, at)| next[lines.indices[at].at()] += 1);
        let mut end = self.values.len();
        for &j in chosen {
            end += std::mem::replace(&mut next[j], end);
            self.pointers.push(end);
        }
        self.values.resize(end, 0.0);
        self.rows.resize(end, 0);
        for (i, at) in entries() {
            let j = lines.indices[at].at();
            (self.rows[next[j]], self.values[next[j]]) = (i as i32, lines.values[at].into() - shift[j]);
            next[j] += 1;
        }
    }

    /// Drops the columns, but keeps the memory.
    pub fn clear(&mut self) {
        self.values.clear();
        self.rows.clear();
        self.pointers.truncate(1);
    }

    /// The number of stored entries in one column.
    pub fn len_of(&self, column: usize) -> usize {
        self.pointers[column + 1] - self.pointers[column]
    }

    /// Becomes a copy of some columns of another.
    pub fn copy_from(&mut self, other: &Self, chosen: impl Iterator<Item = usize>) {
        self.clear();
        for span in chosen.map(|column| other.pointers[column]..other.pointers[column + 1]) {
            self.rows.extend_from_slice(other.rows.get(span.clone()).unwrap_or_default());
            self.values.extend_from_slice(&other.values[span]);
            self.pointers.push(self.values.len());
        }
    }

    /// Keeps the columns at the places that are wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(usize) -> bool) {
        let mut pointers = vec![0];
        for (_, span) in self.pointers.windows(2).enumerate().filter(|&(place, _)| is_wanted(place)) {
            let end = pointers[pointers.len() - 1];
            self.values.copy_within(span[0]..span[1], end);
            if !self.rows.is_empty() {
                self.rows.copy_within(span[0]..span[1], end);
            }
            pointers.push(end + span[1] - span[0]);
        }
        self.values.truncate(pointers[pointers.len() - 1]);
        self.rows.truncate(self.values.len());
        self.pointers = pointers;
    }

    /// Keeps these rows, which are in ascending order, out of `count`.
    pub fn keep_rows(&mut self, kept: &[usize], count: usize) {
        let mut places = vec![None; count];
        kept.iter().enumerate().for_each(|(place, &i)| places[i] = Some(place as i32));
        let (is_sparse, mut start, mut end) = (self.is_sparse(), 0, 0);
        for pointer in &mut self.pointers[1..] {
            for at in start..*pointer {
                let Some(place) = places[if is_sparse { self.rows[at] as usize } else { at - start }] else { continue };
                self.values[end] = self.values[at];
                if is_sparse {
                    self.rows[end] = place;
                }
                end += 1;
            }
            start = std::mem::replace(pointer, end);
        }
        self.values.truncate(end);
        self.rows.truncate(end);
    }

    /// The stored entries, column after column.
    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    /// The number of columns.
    pub fn count(&self) -> usize {
        self.pointers.len() - 1
    }

    pub fn is_sparse(&self) -> bool {
        self.values.is_empty() || !self.rows.is_empty()
    }

    /// The number of stored entries.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    pub(super) fn lines(&self) -> Compressed<'_, f64, i32> {
        Compressed { values: &self.values, indices: &self.rows, pointers: &self.pointers }
    }

    /// The same numbers as a matrix with this many rows.
    pub fn matrix(&self, rows: usize) -> Matrix<'_> {
        let pattern =
            self.is_sparse().then(|| Pattern { indices: (&self.rows).into(), pointers: (&self.pointers).into() });
        let (columns, values) = (self.count(), (&self.values).into());
        Matrix { rows, columns, order: Order::ColumnMajor, values, pattern }
    }
}

impl Matrix<'_> {
    /// Appends these columns to a copy, with `shift[j]` taken from the stored entries of column j.
    pub(crate) fn copy_columns(&self, chosen: &[usize], shift: &[f64], copy: &mut Columns) {
        let Columns { values, rows, pointers } = copy;
        let start = values.len();
        match &self.pattern {
            _ if chosen.is_empty() => {}
            None if self.order == Order::ColumnMajor => with_values!(&self.values, all => for &j in chosen {
                let shift = shift[j];
                values.extend(all[j * self.rows..][..self.rows].iter().map(|&a| widen(a) - shift));
                pointers.push(values.len());
            }),
            None => {
                pointers.extend((1..=chosen.len()).map(|place| start + place * self.rows));
                values.resize(start + chosen.len() * self.rows, 0.0);
                // A few rows at a time, so that both the reads and the writes use whole cache lines.
                with_values!(&self.values, all => for block in super::blocks(0..self.rows, 32) {
                    for (column, &j) in values[start..].chunks_exact_mut(self.rows).zip(chosen) {
                        block.clone().for_each(|i| column[i] = widen(all[i * self.columns + j]) - shift[j]);
                    }
                });
            }
            Some(pattern) if self.is_csc() => with_lines!(self, pattern, lines => for &j in chosen {
                rows.extend(lines.entries(j).map(|(i, _)| i as i32));
                values.extend(lines.entries(j).map(|(_, a)| a - shift[j]));
                pointers.push(values.len());
            }),
            Some(pattern) => with_lines!(self, pattern, lines => copy.gather(lines, chosen, shift)),
        }
    }

    /// Whether reading this many dense columns one by one costs clearly less than reading all.
    pub(crate) fn gains_from_choosing(&self, count: usize) -> bool {
        count * if self.order == Order::RowMajor { COST_ACROSS_ROWS } else { COST_ALONG_COLUMNS } < self.columns
    }

    /// The products of v with these columns less their shift.
    pub(crate) fn column_dots(&self, chosen: &[usize], shift: &[f64], v: &[f64]) -> Vec<f64> {
        let (mut copy, mut products) = (Columns::default(), vec![0.0; chosen.len()]);
        for (chosen, products) in chosen.chunks(LANES).zip(products.chunks_mut(LANES)) {
            copy.clear();
            self.copy_columns(chosen, shift, &mut copy);
            copy.dots(v, products);
        }
        products
    }

    /// A copy of these columns, in ascending order and less their shift, in a form whose rows can be read.
    pub(crate) fn select_columns(&self, chosen: &[usize], shift: &[f64]) -> Matrix<'static> {
        let Some(pattern) = self.pattern.as_ref().filter(|_| self.has_row_blocks()) else {
            let mut copy = Columns::default();
            self.copy_columns(chosen, shift, &mut copy);
            if copy.is_sparse() {
                return copy.matrix(self.rows).with_row_blocks();
            }
            let values = copy.values.into();
            return Matrix { rows: self.rows, columns: chosen.len(), order: Order::ColumnMajor, values, pattern: None };
        };
        let mut places = vec![-1; self.columns];
        chosen.iter().zip(0..).for_each(|(&j, place)| places[j] = place);
        let (mut indices, mut values) = (vec![0_i32; self.entries()], vec![0.0; self.entries()]);
        let (mut pointers, mut count) = (vec![0; self.rows + 1], 0);
        with_lines!(self, pattern, lines => for (i, end) in pointers[1..].iter_mut().enumerate() {
            for (j, a) in lines.entries(i) {
                (indices[count], values[count]) = (places[j], a - shift[j]);
                count += usize::from(places[j] >= 0);
            }
            *end = count;
        });
        let pattern = Some(Pattern { indices: indices.into(), pointers: pointers.into() });
        Matrix { rows: self.rows, columns: chosen.len(), order: Order::RowMajor, values: values.into(), pattern }
    }

    /// A CSR copy of a CSC matrix.
    pub(crate) fn with_row_blocks(&self) -> Matrix<'static> {
        let (mut copy, all) = (Columns::default(), (0..self.rows).collect::<Vec<_>>());
        self.transposed().copy_columns(&all, &vec![0.0; self.rows], &mut copy);
        let pattern = Some(Pattern { indices: copy.rows.into(), pointers: copy.pointers.into() });
        Matrix { rows: self.rows, columns: self.columns, order: Order::RowMajor, values: copy.values.into(), pattern }
    }
}
