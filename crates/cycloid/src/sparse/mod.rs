//! Sparse Jacobians and Hessians, and their factorisation.

mod ldlt;

pub use ldlt::{Inertia, Ldlt};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::require;

/// A matrix in compressed rows. The columns of a row's entries ascend, and a stored entry may be zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SparseMatrix {
    columns: usize,
    offsets: Vec<usize>,
    indices: Vec<usize>,
    values: Vec<f64>,
}

impl Default for SparseMatrix {
    fn default() -> Self {
        Self::zeros(0, 0)
    }
}

impl SparseMatrix {
    /// The matrix without entries.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { columns, offsets: vec![0; rows + 1], indices: Vec::new(), values: Vec::new() }
    }

    /// From SciPy's CSR arrays in canonical form: row i is `offsets[i]..offsets[i + 1]` of `indices` and `values`.
    pub fn from_compressed(
        columns: usize,
        offsets: Vec<usize>,
        indices: Vec<usize>,
        values: Vec<f64>,
    ) -> Result<Self, Error> {
        let spans_entries = offsets.first() == Some(&0) && offsets.last() == Some(&indices.len());
        require!(
            spans_entries && offsets.is_sorted() && indices.len() == values.len(),
            "the offsets of a sparse matrix must rise from 0 to the number of its entries"
        );
        for (i, ends) in offsets.windows(2).enumerate() {
            let row = &indices[ends[0]..ends[1]];
            require!(
                row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&last| last < columns),
                "the columns in row {i} of a sparse matrix must ascend and be less than {columns}"
            );
        }
        Ok(Self { columns, offsets, indices, values })
    }

    /// From (row, column, value) in any order. Entries in the same place are added.
    pub fn from_entries(
        rows: usize,
        columns: usize,
        entries: impl IntoIterator<Item = (usize, usize, f64)>,
    ) -> Result<Self, Error> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        for &(i, j, _) in &entries {
            require!(i < rows && j < columns, "the entry ({i}, {j}) is outside a matrix of {rows} × {columns}");
        }
        entries.sort_by_key(|&(i, j, _)| (i, j));
        let (mut matrix, mut rest) = (Self::zeros(0, columns), entries.as_slice());
        for i in 0..rows {
            let row;
            (row, rest) = rest.split_at(rest.iter().take_while(|entry| entry.0 == i).count());
            let places = row.chunk_by(|a, b| a.1 == b.1);
            matrix.push_row(places.map(|place| (place[0].1, place.iter().map(|entry| entry.2).sum())));
        }
        Ok(matrix)
    }

    /// The non-zero entries of a dense matrix, which is given row after row.
    pub fn from_dense(columns: usize, entries: &[f64]) -> Self {
        let mut matrix = Self::zeros(0, columns);
        for row in entries.chunks_exact(columns.max(1)) {
            matrix.push_row(row.iter().copied().enumerate().filter(|&(_, value)| value != 0.0));
        }
        matrix
    }

    /// Appends a row of (column, value), whose columns ascend.
    pub(crate) fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (j, value) in entries {
            self.indices.push(j);
            self.values.push(value);
        }
        self.offsets.push(self.indices.len());
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The (column, value) of each entry in row i.
    #[inline]
    pub fn row(&self, i: usize) -> impl DoubleEndedIterator<Item = (usize, f64)> + Clone {
        let span = self.span(i);
        self.indices[span.clone()].iter().copied().zip(self.values[span].iter().copied())
    }

    /// Where row i lies in [`values`](Self::values).
    #[inline]
    pub fn span(&self, i: usize) -> std::ops::Range<usize> {
        self.offsets[i]..self.offsets[i + 1]
    }

    /// The stored entries, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The stored entries, to be changed in place.
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// Whether both store entries in the same places.
    pub fn has_pattern_of(&self, other: &Self) -> bool {
        self.columns == other.columns && self.offsets == other.offsets && self.indices == other.indices
    }

    /// out = Av.
    pub fn multiply(&self, v: &[f64], out: &mut [f64]) {
        for (i, out) in out.iter_mut().enumerate() {
            *out = self.row(i).map(|(j, a)| a * v[j]).sum();
        }
    }

    /// out += Aᵀw.
    pub fn add_transposed_product(&self, w: &[f64], out: &mut [f64]) {
        for (i, &w) in w.iter().enumerate().filter(|(_, w)| **w != 0.0) {
            self.row(i).for_each(|(j, a)| out[j] += a * w);
        }
    }

    /// Aᵀ.
    pub fn transposed(&self) -> Self {
        let mut offsets = vec![0; self.columns + 1];
        self.indices.iter().for_each(|&j| offsets[j + 1] += 1);
        (0..self.columns).for_each(|j| offsets[j + 1] += offsets[j]);
        let (mut next, mut indices, mut values) = (offsets.clone(), self.indices.clone(), self.values.clone());
        for i in 0..self.rows() {
            for (j, value) in self.row(i) {
                (indices[next[j]], values[next[j]]) = (i, value);
                next[j] += 1;
            }
        }
        Self { columns: self.rows(), offsets, indices, values }
    }

    /// Groups of columns that share no row, so that one difference reveals a whole group (Curtis, Powell and Reid,
    /// 1974). Each column joins the first group that it can.
    pub(crate) fn column_groups(&self) -> Vec<Vec<usize>> {
        let columns = self.transposed();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut group_of = vec![0; self.columns];
        // For each group, the last column that was found to share a row with it.
        let mut clashes: Vec<usize> = Vec::new();
        for j in 0..self.columns {
            for (i, _) in columns.row(j) {
                self.row(i).take_while(|&(k, _)| k < j).for_each(|(k, _)| clashes[group_of[k]] = j);
            }
            group_of[j] = clashes.iter().position(|&last| last != j).unwrap_or(groups.len());
            if group_of[j] == groups.len() {
                groups.push(Vec::new());
                clashes.push(j);
            }
            groups[group_of[j]].push(j);
        }
        groups
    }

    /// A + cB, with an entry wherever either has one.
    ///
    /// # Panics
    /// If the shapes differ.
    pub fn plus(&self, c: f64, other: &Self) -> Self {
        assert!(self.rows() == other.rows() && self.columns == other.columns, "a sum needs matrices of one shape");
        let mut sum = Self::zeros(0, self.columns);
        for i in 0..self.rows() {
            let (mut left, mut right) = (self.row(i).peekable(), other.row(i).peekable());
            sum.push_row(std::iter::from_fn(|| {
                let j = [left.peek(), right.peek()].into_iter().flatten().map(|entry| entry.0).min()?;
                let [a, b] = [left.next_if(|entry| entry.0 == j), right.next_if(|entry| entry.0 == j)];
                Some((j, a.map_or(0.0, |entry| entry.1) + b.map_or(0.0, |entry| c * entry.1)))
            }));
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_agrees_with_dense_matrices() {
        let a = SparseMatrix::from_entries(2, 3, [(1, 2, 4.0), (0, 0, 1.0), (1, 2, 1.0), (0, 1, 2.0)]).unwrap();
        assert_eq!(a, SparseMatrix::from_dense(3, &[1.0, 2.0, 0.0, 0.0, 0.0, 5.0]));
        assert_eq!(a.transposed(), SparseMatrix::from_dense(2, &[1.0, 0.0, 2.0, 0.0, 0.0, 5.0]));
        let b = SparseMatrix::from_dense(3, &[0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
        assert_eq!(a.plus(2.0, &b), SparseMatrix::from_dense(3, &[1.0, 4.0, 2.0, 2.0, 0.0, 5.0]));
        assert!(SparseMatrix::from_compressed(2, vec![0, 2], vec![1, 1], vec![1.0; 2]).is_err());
    }

    /// A diagonal matrix is factored column by column, and a full one in blocks.
    #[test]
    fn the_factor_solves_and_counts_the_negative_eigenvalues() {
        for coupling in [0.0, 1e-3] {
            let n = 200;
            let diagonal = |i: usize| if i.is_multiple_of(4) { -1.0 } else { 2.0 };
            let entry = |at: usize| if at / n == at % n { diagonal(at / n) } else { coupling };
            let matrix = SparseMatrix::from_dense(n, &(0..n * n).map(entry).collect::<Vec<_>>());
            let mut ldlt = Ldlt::new(&matrix).unwrap();
            assert_eq!(ldlt.factor(&matrix), Some(Inertia { positive: 150, negative: 50 }));
            let (x, mut b) = ((0..n).map(|i| i as f64).collect::<Vec<_>>(), vec![0.0; n]);
            matrix.multiply(&x, &mut b);
            ldlt.solve(&mut b);
            assert!(x.iter().zip(&b).all(|(x, b)| (x - b).abs() < 1e-10));
        }
    }
}
