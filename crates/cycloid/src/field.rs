//! Real and complex entries in a flat slice.

/// The scalars of a matrix. A complex entry is stored as a (re, im) pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Symmetric matrices.
    Real,
    /// Hermitian matrices.
    Complex,
}

impl Field {
    /// The numbers that make one entry.
    pub(crate) fn width(self) -> usize {
        if self == Self::Real { 1 } else { 2 }
    }

    /// The order of the square matrix that is stored in `len` numbers.
    pub(crate) fn order(self, len: usize) -> usize {
        (len / self.width()).isqrt()
    }

    /// The positions of the real parts of the diagonal.
    pub(crate) fn diagonal(self, len: usize) -> impl Iterator<Item = usize> {
        (0..len).step_by(self.width() * (self.order(len) + 1))
    }

    pub(crate) fn trace(self, matrix: &[f64]) -> f64 {
        self.diagonal(matrix.len()).map(|at| matrix[at]).sum()
    }
}
