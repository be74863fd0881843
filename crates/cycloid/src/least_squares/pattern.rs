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
    /// Each column joins the first group with which it shares no row.
    pub fn sparse(rows: &SparseMatrix) -> Self {
        let columns = rows.transposed();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut group_of = vec![0; columns.rows()];
        // For each group, the last column that was found to share a row with it.
        let mut clashes: Vec<usize> = Vec::new();
        for j in 0..columns.rows() {
            for (i, _) in columns.row(j) {
                rows.row(i).take_while(|&(k, _)| k < j).for_each(|(k, _)| clashes[group_of[k]] = j);
            }
            group_of[j] = clashes.iter().position(|&last| last != j).unwrap_or(groups.len());
            if group_of[j] == groups.len() {
                groups.push(Vec::new());
                clashes.push(j);
            }
            groups[group_of[j]].push(j);
        }
        Self::Sparse { columns, groups }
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
