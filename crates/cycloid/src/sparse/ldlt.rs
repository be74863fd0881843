//! faer's sparse LDLᵀ, which does not pivot: it suits definite and quasi-definite matrices (Vanderbei, 1995).

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::amd;
use faer::sparse::linalg::cholesky::supernodal::SupernodalLdltRef;
use faer::sparse::linalg::cholesky::{
    LdltRef, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, MatMut, Par, Side};

use super::SparseMatrix;
use crate::Error;

/// How many eigenvalues of each sign a symmetric matrix has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inertia {
    /// Those above zero.
    pub positive: usize,
    /// Those below zero.
    pub negative: usize,
}

/// The factors of symmetric matrices that share one pattern. Only the lower triangle (column ≤ row) is read.
pub struct Ldlt {
    symbolic: SymbolicCholesky<usize>,
    factors: Vec<f64>,
    stack: MemBuffer,
}

/// The rows of a lower triangle are the columns of an upper one.
fn upper(matrix: &SparseMatrix) -> SymbolicSparseColMatRef<'_, usize> {
    SymbolicSparseColMatRef::new_checked(matrix.columns, matrix.rows(), &matrix.offsets, None, &matrix.indices)
}

fn too_large<E>(_: E) -> Error {
    Error::Input("the factors of the sparse matrix do not fit in memory".into())
}

impl Ldlt {
    /// Analyses the pattern of a square matrix, in the order of [`minimum_degree`](Self::minimum_degree).
    pub fn new(pattern: &SparseMatrix) -> Result<Self, Error> {
        Self::in_order(pattern, &Self::minimum_degree(pattern)?)
    }

    /// An order of elimination with little fill (Amestoy, Davis and Duff, 1996). Dense rows come last.
    pub fn minimum_degree(pattern: &SparseMatrix) -> Result<Vec<usize>, Error> {
        let n = pattern.rows();
        let (mut order, mut inverse) = (vec![0; n], vec![0; n]);
        let need = amd::order_maybe_unsorted_scratch::<usize>(n, pattern.values.len());
        let mut stack = MemBuffer::try_new(need).map_err(too_large)?;
        let stack = MemStack::new(&mut stack);
        amd::order_maybe_unsorted(&mut order, &mut inverse, upper(pattern), Default::default(), stack)
            .map_err(too_large)?;
        Ok(order)
    }

    /// Analyses the pattern for the elimination of `order[0]`, then `order[1]`, and so on.
    pub fn in_order(pattern: &SparseMatrix, order: &[usize]) -> Result<Self, Error> {
        Self::analyse(pattern, order, usize::MAX)
    }

    /// Like [`new`](Self::new), but fails if the factor would hold more than this many entries.
    pub(crate) fn within(pattern: &SparseMatrix, most_entries: usize) -> Result<Self, Error> {
        Self::analyse(pattern, &Self::minimum_degree(pattern)?, most_entries)
    }

    fn analyse(pattern: &SparseMatrix, order: &[usize], most_entries: usize) -> Result<Self, Error> {
        let mut inverse = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &i)| inverse[i] = place);
        let ordering = SymmetricOrdering::Custom(PermRef::new_checked(order, &inverse, order.len()));
        let symbolic = factorize_symbolic_cholesky(upper(pattern), Side::Upper, ordering, Default::default())
            .map_err(too_large)?;
        if symbolic.len_val() > most_entries {
            return Err(too_large(()));
        }
        let need = symbolic.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default());
        let need = need.or(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        let mut factors = Vec::new();
        factors.try_reserve_exact(symbolic.len_val()).map_err(too_large)?;
        factors.resize(symbolic.len_val(), 0.0);
        Ok(Self { symbolic, factors, stack: MemBuffer::try_new(need).map_err(too_large)? })
    }

    /// Factors a matrix that has the analysed pattern. `None` if a pivot is zero or not finite.
    pub fn factor(&mut self, matrix: &SparseMatrix) -> Option<Inertia> {
        let Self { symbolic, factors, stack } = self;
        let (matrix, stack) = (SparseColMatRef::new(upper(matrix), &matrix.values), MemStack::new(stack));
        let (plain, tuning) = Default::default();
        symbolic.factorize_numeric_ldlt(factors, matrix, Side::Upper, plain, Par::Seq, stack, tuning).ok()?;
        let mut inertia = Inertia { positive: 0, negative: 0 };
        let mut count = |pivot: f64| {
            inertia.positive += usize::from(pivot > 0.0);
            inertia.negative += usize::from(pivot < 0.0);
        };
        match symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(columns) => {
                columns.col_ptr()[..columns.ncols()].iter().for_each(|&first| count(factors[first]));
            }
            SymbolicCholeskyRaw::Supernodal(blocks) => {
                for s in 0..blocks.n_supernodes() {
                    let block = SupernodalLdltRef::new(blocks, factors).supernode(s).val();
                    (0..block.ncols()).for_each(|j| count(block[(j, j)]));
                }
            }
        }
        (inertia.positive + inertia.negative == symbolic.nrows()).then_some(inertia)
    }

    /// b ← A⁻¹b, for the matrix that was last factored.
    pub fn solve(&mut self, b: &mut [f64]) {
        let b = MatMut::from_column_major_slice_mut(b, self.symbolic.nrows(), 1);
        let stack = MemStack::new(&mut self.stack);
        LdltRef::new(&self.symbolic, &self.factors).solve_in_place_with_conj(Conj::No, b, Par::Seq, stack);
    }
}
