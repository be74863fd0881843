//! A view of a dense or sparse matrix, as NumPy and SciPy store it.
//!
//! ```
//! use cycloid::operator::{Matrix, Order};
//!
//! let values = [1.0, 0.0, 2.0, 0.0, 3.0, 0.0];
//! let dense = Matrix::dense(&values[..], 2, 3, Order::RowMajor)?;
//! let csr = Matrix::sparse(vec![1.0, 2.0, 3.0], vec![0, 2, 1], vec![0, 2, 3], 2, 3, Order::RowMajor)?;
//! assert_eq!((dense.rows(), csr.columns()), (2, 3));
//! # Ok::<(), cycloid::Error>(())
//! ```

mod column_products;
mod columns;
mod entries;
mod gram;
mod interop;
mod pass;
mod rounded;
mod statistics;
mod stripes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use columns::Columns;
pub(crate) use gram::mirror;
pub(crate) use pass::{MOST_BLOCK_ROWS, Maps, Pass, blocks, scaled};
pub(crate) use rounded::Rounded;
pub(crate) use statistics::Weights;
pub(crate) use stripes::{MOST_SCATTERED, gather};

use crate::Error;
use crate::error::require;
use crate::kernel::sparse::Index;

/// Which entries lie next to each other in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row after row: C order, or CSR.
    RowMajor,
    /// Column after column: Fortran order, or CSC.
    ColumnMajor,
}

/// The stored numbers, made from a slice, which is borrowed, or from a `Vec`. Arithmetic is always in `f64`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Values<'a> {
    /// Double precision.
    F64(Cow<'a, [f64]>),
    /// Single precision.
    F32(Cow<'a, [f32]>),
}

/// The indices or pointers of a sparse matrix, made from a slice or a `Vec`. Those of type `usize` are copied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Indices<'a> {
    /// 32 bits each.
    I32(Cow<'a, [i32]>),
    /// 64 bits each.
    I64(Cow<'a, [i64]>),
}

macro_rules! conversions {
    ($($owner:ident::$variant:ident($element:ty)),+) => {$(
        impl<'a> From<&'a [$element]> for $owner<'a> {
            fn from(slice: &'a [$element]) -> Self {
                Self::$variant(slice.into())
            }
        }

        impl<'a> From<&'a Vec<$element>> for $owner<'a> {
            fn from(vector: &'a Vec<$element>) -> Self {
                Self::$variant(vector.into())
            }
        }

        impl From<Vec<$element>> for $owner<'_> {
            fn from(vector: Vec<$element>) -> Self {
                Self::$variant(vector.into())
            }
        }
    )+};
}
conversions!(Values::F64(f64), Values::F32(f32), Indices::I32(i32), Indices::I64(i64));

impl From<&[usize]> for Indices<'_> {
    fn from(indices: &[usize]) -> Self {
        Self::I64(indices.iter().map(|&index| i64::try_from(index).unwrap_or(i64::MAX)).collect())
    }
}

impl From<&Vec<usize>> for Indices<'_> {
    fn from(indices: &Vec<usize>) -> Self {
        indices[..].into()
    }
}

impl From<Vec<usize>> for Indices<'_> {
    fn from(indices: Vec<usize>) -> Self {
        indices[..].into()
    }
}

/// Evaluates an expression for the slice inside a [`Values`].
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::operator::Values::F64(stored) => $crate::operator::with_values!(@ stored, $slice => $body),
            $crate::operator::Values::F32(stored) => $crate::operator::with_values!(@ stored, $slice => $body),
        }
    };
    (@ $stored:ident, $slice:ident => $body:expr) => {{
        let $slice = &$stored[..];
        $body
    }};
}

/// Evaluates an expression for the slice inside an [`Indices`].
macro_rules! with_indices {
    ($indices:expr, $slice:ident => $body:expr) => {
        match $indices {
            $crate::operator::Indices::I32(stored) => $crate::operator::with_values!(@ stored, $slice => $body),
            $crate::operator::Indices::I64(stored) => $crate::operator::with_values!(@ stored, $slice => $body),
        }
    };
}

/// Evaluates an expression for the typed lines of a sparse matrix with the given pattern.
macro_rules! with_lines {
    ($matrix:expr, $pattern:expr, $lines:ident => $body:expr) => {
        $crate::operator::with_values!(&$matrix.values, values => {
            $crate::operator::with_indices!(&$pattern.indices, indices => {
                let $lines = $crate::kernel::sparse::Compressed { values, indices, pointers: &$pattern.pointers };
                $body
            })
        })
    };
}
use {with_indices, with_lines, with_values};

/// A matrix whose numbers are borrowed or owned.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    order: Order,
    values: Values<'a>,
    /// `None` if the matrix is dense.
    pattern: Option<Pattern<'a>>,
}

/// Where the stored entries lie. Within a line the indices rise strictly.
#[derive(Clone, Debug)]
struct Pattern<'a> {
    indices: Indices<'a>,
    pointers: Cow<'a, [usize]>,
}

impl<'a> Matrix<'a> {
    /// All `rows` × `columns` entries, in the given order.
    pub fn dense(values: impl Into<Values<'a>>, rows: usize, columns: usize, order: Order) -> Result<Self, Error> {
        let matrix = Self { rows, columns, order, values: values.into(), pattern: None };
        let given = matrix.entries();
        require!(rows.checked_mul(columns) == Some(given), "a {rows} × {columns} matrix cannot hold {given} values");
        Ok(matrix)
    }

    /// A CSR ([`Order::RowMajor`]) or CSC matrix, from what SciPy calls `data`, `indices` and `indptr`.
    ///
    /// If the indices of a line are out of order or repeated, the matrix is copied, and repeated entries are added.
    pub fn sparse(
        values: impl Into<Values<'a>>,
        indices: impl Into<Indices<'a>>,
        pointers: impl Into<Indices<'a>>,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, Error> {
        let pointers =
            with_indices!(&pointers.into(), pointers => pointers.iter().map(|pointer| pointer.at()).collect());
        let pattern = Pattern { indices: indices.into(), pointers };
        Self { rows, columns, order, values: values.into(), pattern: None }.with_pattern(pattern)
    }

    fn with_pattern(mut self, pattern: Pattern<'a>) -> Result<Self, Error> {
        let ((count, len), pointers) = (self.line_shape(), &pattern.pointers);
        let (line, across) = if self.order == Order::RowMajor { ("row", "column") } else { ("column", "row") };
        let stored = with_indices!(&pattern.indices, indices => indices.len()).min(self.entries());
        require!(count.max(len) <= i32::MAX as usize, "a sparse matrix may have at most {} rows and columns", i32::MAX);
        require!(
            pointers.len() == count + 1,
            "{count} sparse {line}s need {} pointers, not {}",
            count + 1,
            pointers.len()
        );
        require!(
            pointers.is_sorted() && pointers[count] <= stored,
            "the pointers of the sparse matrix must rise, and stay within its {stored} entries"
        );
        let mut is_canonical = true;
        with_lines!(self, pattern, lines => for l in 0..count {
            let indices = lines.line(l).0;
            let rises = indices.iter().zip(indices.iter().skip(1)).fold(true, |rises, (a, b)| rises & (a < b));
            let is_inside = |index: &_| Index::at(*index) < len;
            let ends = indices.first().into_iter().chain(indices.last());
            let fits = if rises { ends.into_iter().all(is_inside) } else { indices.iter().all(is_inside) };
            require!(fits, "{line} {l} of the sparse matrix has a {across} index outside 0..{len}");
            is_canonical &= rises;
        });
        self.pattern = Some(if is_canonical { pattern } else { self.canonicalise(&pattern) });
        Ok(self)
    }

    fn canonicalise(&mut self, pattern: &Pattern) -> Pattern<'a> {
        let (mut values, mut indices, mut pointers) = (Vec::new(), Vec::new(), vec![0]);
        let mut line = Vec::new();
        for l in 0..self.line_shape().0 {
            line.clear();
            with_lines!(self, pattern, lines => line.extend(lines.entries(l)));
            line.sort_by_key(|entry| entry.0);
            for repeats in line.chunk_by(|a, b| a.0 == b.0) {
                indices.push(repeats[0].0 as i32);
                values.push(repeats.iter().map(|entry| entry.1).sum::<f64>());
            }
            pointers.push(values.len());
        }
        self.values = values.into();
        Pattern { indices: indices.into(), pointers: pointers.into() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The same matrix, borrowed from this one.
    pub fn view(&self) -> Matrix<'_> {
        let pattern = self.pattern.as_ref().map(|pattern| Pattern {
            indices: with_indices!(&pattern.indices, indices => indices.into()),
            pointers: Cow::Borrowed(&pattern.pointers),
        });
        Matrix { values: with_values!(&self.values, values => values.into()), pattern, ..*self }
    }

    pub(crate) fn transposed(&self) -> Matrix<'_> {
        let order = if self.order == Order::RowMajor { Order::ColumnMajor } else { Order::RowMajor };
        Matrix { rows: self.columns, columns: self.rows, order, ..self.view() }
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.pattern.is_some()
    }

    /// How many numbers are stored.
    pub(crate) fn entries(&self) -> usize {
        match &self.pattern {
            Some(Pattern { pointers, .. }) => pointers[pointers.len() - 1] - pointers[0],
            None => with_values!(&self.values, values => values.len()),
        }
    }

    /// The number of stored lines, and their length.
    fn line_shape(&self) -> (usize, usize) {
        self.oriented(self.rows, self.columns)
    }

    /// The distances between neighbouring rows and between neighbouring columns of a dense matrix.
    fn steps(&self) -> (usize, usize) {
        self.oriented(self.line_shape().1, 1)
    }

    /// Turns (row, column) into (line, place in it), and back.
    fn oriented<T>(&self, row: T, column: T) -> (T, T) {
        if self.order == Order::RowMajor { (row, column) } else { (column, row) }
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        let (l, at) = self.oriented(row, column);
        match &self.pattern {
            Some(pattern) => with_lines!(self, pattern, lines => {
                let (indices, values) = lines.line(l);
                indices.binary_search_by_key(&at, |index| index.at()).map_or(0.0, |found| widen(values[found]))
            }),
            None => with_values!(&self.values, values => widen(values[l * self.line_shape().1 + at])),
        }
    }

    /// The row, column and value of the first stored entry that is wanted.
    pub(crate) fn find(&self, wanted: impl Fn(f64) -> bool) -> Option<(usize, usize, f64)> {
        /// Scanning this many entries without a branch lets the compiler vectorise the test.
        const RUN: usize = 256;
        let first = self.pattern.as_ref().map_or(0, |pattern| pattern.pointers[0]);
        let (place, value) = with_values!(&self.values, values => {
            let values = &values[first..][..self.entries()];
            let run = RUN * values.chunks(RUN).position(|run| run.iter().fold(false, |any, &a| any | wanted(widen(a))))?;
            let place = run + values[run..].iter().position(|&a| wanted(widen(a)))?;
            (first + place, widen(values[place]))
        });
        let (l, at) = match &self.pattern {
            Some(Pattern { indices, pointers }) => {
                (pointers.partition_point(|&start| start <= place) - 1, with_indices!(indices, all => all[place].at()))
            }
            None => (place / self.line_shape().1, place % self.line_shape().1),
        };
        let (row, column) = self.oriented(l, at);
        Some((row, column, value))
    }

    /// Refuses NaN and infinity, in a matrix that the user knows as `name`.
    pub(crate) fn require_finite(&self, name: &str) -> Result<(), Error> {
        self.find(|value| !value.is_finite()).map_or(Ok(()), |(row, column, value)| {
            let message = format!("{name} has {value} in row {row}, column {column}; remove or replace it");
            Err(Error::entry(row, Some(column), value, message))
        })
    }
}

fn widen(value: impl Into<f64>) -> f64 {
    value.into()
}
