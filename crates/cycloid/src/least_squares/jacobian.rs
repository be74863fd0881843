//! The matrix ∂r/∂x, in the three forms that users have.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::UserError;
use crate::sparse::SparseMatrix;
use crate::vector::{add_scaled, dot, norm};

/// Random products that estimate the lengths of an operator's columns. They only set scales, so a few are enough.
const NORM_SAMPLES: usize = 12;

/// A matrix that is known only by its products.
pub trait Products: Send + Sync {
    /// The numbers of rows and columns.
    fn shape(&self) -> (usize, usize);

    /// out = Jv.
    fn product(&self, v: &[f64], out: &mut [f64]) -> Result<(), UserError>;

    /// out = Jᵀw.
    fn transposed_product(&self, w: &[f64], out: &mut [f64]) -> Result<(), UserError>;
}

/// A row for each residual and a column for each variable.
#[derive(Clone)]
pub enum Jacobian {
    /// All its entries.
    Dense {
        /// The number of rows.
        rows: usize,
        /// Column after column.
        entries: Vec<f64>,
    },
    /// Its non-zero entries.
    Sparse(SparseMatrix),
    /// Its products.
    Operator(Arc<dyn Products>),
}

impl Default for Jacobian {
    fn default() -> Self {
        Self::Dense { rows: 0, entries: Vec::new() }
    }
}

impl Jacobian {
    /// Makes it dense, in the memory that it has. Every entry is then to be written, column after column.
    pub fn dense(&mut self, rows: usize, columns: usize) -> &mut [f64] {
        if self.shape() != (rows, columns) || !matches!(self, Self::Dense { .. }) {
            *self = Self::Dense { rows, entries: vec![0.0; rows * columns] };
        }
        match self {
            Self::Dense { entries, .. } => entries,
            _ => unreachable!("it was just made dense"),
        }
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense { rows, entries } => (*rows, entries.len().checked_div(*rows).unwrap_or(0)),
            Self::Sparse(matrix) => (matrix.rows(), matrix.columns()),
            Self::Operator(operator) => operator.shape(),
        }
    }

    /// out = Jv.
    pub(crate) fn product(&self, v: &[f64], out: &mut [f64]) -> Result<(), UserError> {
        match self {
            Self::Dense { rows, entries } => {
                out.fill(0.0);
                entries.chunks_exact(*rows).zip(v).for_each(|(column, &v)| add_scaled(out, v, column));
            }
            Self::Sparse(matrix) => matrix.multiply(v, out),
            Self::Operator(operator) => operator.product(v, out)?,
        }
        Ok(())
    }

    /// out = Jᵀw.
    pub(crate) fn transposed_product(&self, w: &[f64], out: &mut [f64]) -> Result<(), UserError> {
        match self {
            Self::Dense { rows, entries } => {
                entries.chunks_exact(*rows).zip(out).for_each(|(column, out)| *out = dot(column, w));
            }
            Self::Sparse(matrix) => {
                out.fill(0.0);
                matrix.add_transposed_product(w, out);
            }
            Self::Operator(operator) => operator.transposed_product(w, out)?,
        }
        Ok(())
    }

    /// √(Σᵢ wᵢJᵢⱼ²) for each column. Empty weights are all 1.
    pub(crate) fn column_norms(&self, weights: &[f64], norms: &mut [f64]) -> Result<(), UserError> {
        let weight = |i: usize| weights.get(i).map_or(1.0, |weight| weight.abs());
        let mut squares = vec![0.0; norms.len()];
        match self {
            Self::Dense { rows, entries } if weights.is_empty() => {
                entries.chunks_exact(*rows).zip(norms).for_each(|(column, out)| *out = norm(column));
                return Ok(());
            }
            Self::Dense { rows, entries } => {
                for (column, sum) in entries.chunks_exact(*rows).zip(&mut squares) {
                    *sum = column.iter().enumerate().map(|(i, a)| weight(i) * a * a).sum();
                }
            }
            Self::Sparse(matrix) => {
                (0..matrix.rows()).for_each(|i| matrix.row(i).for_each(|(j, a)| squares[j] += weight(i) * a * a));
            }
            Self::Operator(operator) => {
                let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
                for _ in 0..NORM_SAMPLES {
                    // Uniform on (−√3, √3), which has variance 1.
                    let draw = |i| (3.0 * weight(i)).sqrt() * rng.random_range(-1.0..1.0);
                    operator.transposed_product(&(0..operator.shape().0).map(draw).collect::<Vec<_>>(), norms)?;
                    squares.iter_mut().zip(&*norms).for_each(|(sum, a)| *sum += a * a / NORM_SAMPLES as f64);
                }
            }
        }
        norms.iter_mut().zip(squares).for_each(|(norm, square)| *norm = square.sqrt());
        Ok(())
    }
}
