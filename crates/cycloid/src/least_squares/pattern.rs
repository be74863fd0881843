//! Where a Jacobian may be non-zero, and the groups of columns that one call can tell apart (Curtis, Powell and
//! Reid, 1974).

use std::ops::Range;

use crate::sparse::SparseMatrix;

#[derive(Default)]
pub(super) enum Pattern {
    #[default]
    Dense,
    Sparse {
        /// The transpose, so that a column's entries lie together.
        columns: SparseMatrix,
        groups: Vec<Vec<usize>>,
    },
}

impl Pattern {
    pub fn sparse(rows: &SparseMatrix) -> Self {
        Self::Sparse { columns: rows.transposed(), groups: rows.column_groups() }
    }

    pub fn groups(&self, n: usize) -> Vec<Vec<usize>> {
        match self {
            Self::Dense => (0..n).map(|j| vec![j]).collect(),
            Self::Sparse { groups, .. } => groups.clone(),
        }
    }

    /// Where column j lies among the entries, in a matrix of m rows.
    pub fn span(&self, j: usize, m: usize) -> Range<usize> {
        match self {
            Self::Dense => j * m..(j + 1) * m,
            Self::Sparse { columns, .. } => columns.span(j),
        }
    }

    /// Sets each entry of column j to `entry(row)`.
    #[inline]
    pub fn fill(&self, j: usize, column: &mut [f64], entry: impl Fn(usize) -> f64) {
        match self {
            Self::Dense => column.iter_mut().enumerate().for_each(|(i, out)| *out = entry(i)),
            Self::Sparse { columns, .. } => {
                column.iter_mut().zip(columns.row(j)).for_each(|(out, (i, _))| *out = entry(i));
            }
        }
    }
}
