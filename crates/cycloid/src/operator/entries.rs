//! The entries of a matrix, one by one.

use super::{Matrix, widen, with_lines, with_values};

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
}
