//! Dense factorisations on flat slices, with scratch that is made once.
//!
//! A matrix is its full n × n entries, row after row; a complex entry is a (re, im) pair.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::traits::ComplexField;
use faer::{Accum, Mat, MatMut, MatRef, Par, c64};

use crate::Field;
use crate::vector::{add_scaled, all_finite, dot};

/// The eigendecomposition U diag(λ) Uᴴ of a symmetric or Hermitian matrix of any order up to its capacity.
pub struct Eigen {
    values: Vec<f64>,
    basis: Basis,
}

enum Basis {
    Real(Workspace<f64>),
    Complex(Workspace<c64>),
}

struct Workspace<T> {
    matrix: Mat<T>,
    vectors: Mat<T>,
    scaled: Mat<T>,
    values: Diag<T>,
    stack: MemBuffer,
}

/// A scalar as it lies in a flat slice.
trait Entry: ComplexField + Copy + std::ops::Mul<f64, Output = Self> {
    const WIDTH: usize;
    fn read(parts: &[f64]) -> Self;
    fn write(self, parts: &mut [f64]);
    fn real(self) -> f64;
}

impl Entry for f64 {
    const WIDTH: usize = 1;
    fn read(parts: &[f64]) -> Self {
        parts[0]
    }
    fn write(self, parts: &mut [f64]) {
        parts[0] = self;
    }
    fn real(self) -> f64 {
        self
    }
}

impl Entry for c64 {
    const WIDTH: usize = 2;
    fn read(parts: &[f64]) -> Self {
        Self::new(parts[0], parts[1])
    }
    fn write(self, parts: &mut [f64]) {
        (parts[0], parts[1]) = (self.re, self.im);
    }
    fn real(self) -> f64 {
        self.re
    }
}

impl<T: Entry> Workspace<T> {
    fn new(n: usize) -> Self {
        let need = self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, Par::Seq, Default::default());
        let square = || Mat::zeros(n, n);
        Self {
            matrix: square(),
            vectors: square(),
            scaled: square(),
            values: Diag::zeros(n),
            stack: MemBuffer::new(need),
        }
    }

    fn decompose(&mut self, flat: &[f64], values: &mut [f64]) -> bool {
        let n = values.len();
        for (at, parts) in flat.chunks_exact(T::WIDTH).enumerate() {
            self.matrix[(at / n, at % n)] = T::read(parts);
        }
        let (matrix, vectors) = (self.matrix.get(..n, ..n), Some(self.vectors.get_mut(..n, ..n)));
        let (diagonal, stack) = (self.values.column_vector_mut().get_mut(..n).as_diagonal_mut(), &mut self.stack);
        let outcome = self_adjoint_evd(matrix, diagonal, vectors, Par::Seq, MemStack::new(stack), Default::default());
        values.iter_mut().enumerate().for_each(|(i, value)| *value = self.values[i].real());
        outcome.is_ok() && all_finite(values)
    }

    fn compose(&mut self, values: &[f64], flat: &mut [f64]) {
        let n = values.len();
        for (j, &value) in values.iter().enumerate() {
            (0..n).for_each(|i| self.scaled[(i, j)] = self.vectors[(i, j)] * value);
        }
        let (scaled, adjoint) = (self.scaled.get(..n, ..n), self.vectors.get(..n, ..n).adjoint());
        matmul(self.matrix.get_mut(..n, ..n), Accum::Replace, scaled, adjoint, T::one_impl(), Par::Seq);
        for (at, parts) in flat.chunks_exact_mut(T::WIDTH).enumerate() {
            self.matrix[(at / n, at % n)].write(parts);
        }
    }
}

impl Field {
    /// Room to decompose a matrix that is stored in `len` numbers.
    pub(crate) fn eigen(self, len: usize) -> Eigen {
        Eigen::new(self.order(len), self)
    }
}

impl Eigen {
    pub fn new(n: usize, field: Field) -> Self {
        let basis = match field {
            Field::Real => Basis::Real(Workspace::new(n)),
            Field::Complex => Basis::Complex(Workspace::new(n)),
        };
        Self { values: vec![0.0; n], basis }
    }

    /// Reads the lower triangle. False if the matrix is not finite.
    #[must_use]
    pub fn decompose(&mut self, matrix: &[f64]) -> bool {
        let field = if matches!(self.basis, Basis::Real(_)) { Field::Real } else { Field::Complex };
        self.values.resize(field.order(matrix.len()), 0.0);
        all_finite(matrix)
            && match &mut self.basis {
                Basis::Real(space) => space.decompose(matrix, &mut self.values),
                Basis::Complex(space) => space.decompose(matrix, &mut self.values),
            }
    }

    /// The eigenvalues, ascending.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The eigenvalues, to be replaced by a function of them before [`compose`](Self::compose).
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// Writes U diag(values) Uᴴ, exactly self-adjoint.
    pub fn compose(&mut self, matrix: &mut [f64]) {
        match &mut self.basis {
            Basis::Real(space) => space.compose(&self.values, matrix),
            Basis::Complex(space) => space.compose(&self.values, matrix),
        }
        symmetrise(matrix, self.values.len());
    }

    /// The eigenvectors of a real matrix, as columns.
    pub fn vectors(&self) -> MatRef<'_, f64> {
        match &self.basis {
            Basis::Real(space) => space.vectors.get(..self.values.len(), ..self.values.len()),
            Basis::Complex(_) => unreachable!("complex eigenvectors are used through `compose`"),
        }
    }

    /// The j-th eigenvector of a real matrix.
    pub fn vector(&self, j: usize) -> &[f64] {
        self.vectors().col(j).try_as_col_major().expect("faer stores a matrix column after column").as_slice()
    }
}

/// Replaces a real or complex n × n matrix by its self-adjoint part.
pub fn symmetrise(matrix: &mut [f64], n: usize) {
    let width = matrix.len() / (n * n).max(1);
    for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        for (part, sign) in [1.0, -1.0].into_iter().enumerate().take(width) {
            let (lower, upper) = (width * (i * n + j) + part, width * (j * n + i) + part);
            let mean = 0.5 * (matrix[lower] + sign * matrix[upper]);
            (matrix[upper], matrix[lower]) = (sign * mean, mean);
        }
    }
}

/// The factorisation LLᵀ of a real positive definite matrix of any order up to its capacity.
pub struct Cholesky {
    order: usize,
    /// L, column after column.
    lower: Vec<f64>,
    stack: MemBuffer,
}

impl Cholesky {
    pub fn new(capacity: usize) -> Self {
        let need = cholesky_in_place_scratch::<f64>(capacity, Par::Seq, Default::default());
        Self { order: 0, lower: Vec::with_capacity(capacity * capacity), stack: MemBuffer::new(need) }
    }

    /// Factors a symmetric matrix, of which it reads the upper triangle. False if it is not positive definite.
    #[must_use]
    pub fn factor(&mut self, matrix: &[f64]) -> bool {
        self.order = matrix.len().isqrt();
        self.lower.clear();
        self.lower.extend_from_slice(matrix);
        let view = MatMut::from_column_major_slice_mut(&mut self.lower, self.order, self.order);
        cholesky_in_place(view, Default::default(), Par::Seq, MemStack::new(&mut self.stack), Default::default())
            .is_ok()
    }

    /// Column j of L, from the diagonal down.
    fn column(&self, j: usize) -> &[f64] {
        &self.lower[j * self.order + j..(j + 1) * self.order]
    }

    /// A matrix whose lower triangle is L.
    pub fn lower(&self) -> faer::MatRef<'_, f64> {
        faer::MatRef::from_column_major_slice(&self.lower, self.order, self.order)
    }

    /// b ← L⁻¹b.
    pub fn forward(&self, b: &mut [f64]) {
        for j in 0..self.order {
            let (column, (head, tail)) = (self.column(j), b.split_at_mut(j + 1));
            head[j] /= column[0];
            add_scaled(tail, -head[j], &column[1..]);
        }
    }

    /// b ← L⁻ᵀb.
    pub fn backward(&self, b: &mut [f64]) {
        for j in (0..self.order).rev() {
            let column = self.column(j);
            b[j] = (b[j] - dot(&column[1..], &b[j + 1..])) / column[0];
        }
    }

    /// b ← (LLᵀ)⁻¹b.
    pub fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        self.backward(b);
    }

    /// The same for every column of a matrix.
    pub fn solve_columns(&self, mut columns: MatMut<f64>) {
        let lower = MatRef::from_column_major_slice(&self.lower, self.order, self.order);
        solve_lower_triangular_in_place(lower, columns.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(lower.transpose(), columns, Par::Seq);
    }

    pub fn log_determinant(&self) -> f64 {
        (0..self.order).map(|j| 2.0 * self.column(j)[0].ln()).sum()
    }
}

/// Overwrites the upper triangle of a matrix, whose rows are `stride` apart, with the R of RᵀR. False if there is none.
pub fn factor_in_place(matrix: &mut [f64], order: usize, stride: usize) -> bool {
    let mut stack = MemBuffer::new(cholesky_in_place_scratch::<f64>(order, Par::Seq, Default::default()));
    let view = MatMut::from_column_major_slice_with_stride_mut(matrix, order, order, stride);
    cholesky_in_place(view, Default::default(), Par::Seq, MemStack::new(&mut stack), Default::default()).is_ok()
}

/// out = matrix · v.
pub fn multiply(matrix: &[f64], v: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(matrix.chunks_exact(v.len().max(1))).for_each(|(out, row)| *out = dot(row, v));
}
