//! A Newton model whose Gram matrix and Cholesky factor outlive the step, the working set and the penalty.
//!
//! The intercept comes first inside, so that new columns only border the matrix. Outside it is last, as in x.

use crate::Halt;
use crate::glm::{Regulariser, Term};
use crate::kernel::vectorized;
use crate::numeric::active_set::{ActiveSet, Quadratic};
use crate::operator::Columns;
use crate::vector::{add_scaled, sum};

#[derive(Default)]
pub(super) struct GramModel {
    /// The columns, and one for the intercept, which is idle if there is none.
    order: usize,
    stride: usize,
    /// The Gram matrix with `ridge` on its diagonal, and that diagonal without it.
    entries: Vec<f64>,
    diagonal: Vec<f64>,
    /// The l2 of each variable when the factor was made.
    ridge: Vec<f64>,
    solver: ActiveSet,
}

/// A vector in the layout of x, with its intercept moved to the front.
fn intercept_first(v: &[f64], columns: usize) -> Vec<f64> {
    [v.get(columns).copied().unwrap_or(0.0)].into_iter().chain(v[..columns].iter().copied()).collect()
}

fn intercept_last(inner: &[f64], v: &mut [f64]) {
    let (coef, intercept) = v.split_at_mut(inner.len() - 1);
    coef.copy_from_slice(&inner[1..]);
    intercept.fill(inner[0]);
}

impl GramModel {
    /// From the Gram matrix of some columns followed by a column of ones.
    pub fn of_block(block: &[f64], has_intercept: bool) -> Self {
        let (mut model, order) = (Self::default(), block.len().isqrt());
        model.reserve(order);
        for (j, row) in block.chunks_exact(order).enumerate() {
            let to = &mut model.entries[(j + 1) % order * model.stride..][..order];
            to.copy_from_slice(&intercept_first(row, order - 1));
        }
        model.admit(order, has_intercept);
        model
    }

    /// The columns that the model covers.
    pub fn columns(&self) -> usize {
        self.order.saturating_sub(1)
    }

    /// Starts again with no columns, but keeps the memory.
    pub fn clear(&mut self) {
        self.order = 0;
        self.diagonal.clear();
        self.ridge.clear();
        self.solver.forget();
    }

    /// Borders the matrix with the columns that it lacks, under the weights h of the rows that it already has.
    pub fn extend(&mut self, columns: &Columns, h: &[f64], penalty: &Regulariser, has_intercept: bool) {
        let (first, order) = (self.columns(), columns.count() + 1);
        if order == self.order {
            return;
        }
        self.reserve(order);
        let stride = self.stride;
        if self.order == 0 {
            self.entries[0] = sum(h);
        }
        columns.weighted_products(first, h, &mut self.entries[(stride + 1).min(stride * stride)..], stride);
        for j in first + 1..order {
            self.entries[j * stride] = columns.dot(j - 1, h);
        }
        for i in 0..order {
            for j in (i + 1).max(first + 1)..order {
                self.entries[i * stride + j] = self.entries[j * stride + i];
            }
        }
        self.admit(order, has_intercept);
        self.lay_ridge(first + 1, penalty);
    }

    fn reserve(&mut self, order: usize) {
        if order <= self.stride {
            return;
        }
        let stride = order.max(self.stride + self.stride / 2) | 1;
        let mut entries = vec![0.0; stride * stride];
        for i in 0..self.order {
            entries[i * stride..][..self.order].copy_from_slice(self.row(i));
        }
        (self.entries, self.stride) = (entries, stride);
    }

    /// Takes in the rows up to `order`, which have been written.
    fn admit(&mut self, order: usize, has_intercept: bool) {
        for i in (self.order..order).filter(|_| !has_intercept) {
            (self.entries[i], self.entries[i * self.stride]) = (0.0, 0.0);
        }
        self.diagonal.extend((self.order..order).map(|i| self.entries[i * self.stride + i]));
        self.ridge.resize(order, 0.0);
        self.order = order;
    }

    fn lay_ridge(&mut self, first: usize, penalty: &Regulariser) {
        for i in first..self.order {
            self.ridge[i] = penalty.term(i - 1).l2;
            self.entries[i * self.stride + i] = self.diagonal[i] + self.ridge[i];
        }
    }

    #[inline(always)]
    fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.stride..][..self.order]
    }

    /// Whether the factor was made for this penalty's l2.
    pub fn has_ridge_of(&self, penalty: &Regulariser) -> bool {
        (1..self.order).all(|i| self.ridge[i] == penalty.term(i - 1).l2)
    }

    /// Takes up the penalty's l2, at the cost of a new factor.
    pub fn set_ridge(&mut self, penalty: &Regulariser) {
        if !self.has_ridge_of(penalty) {
            self.lay_ridge(1, penalty);
            self.solver.forget();
        }
    }

    /// Writes the step from x to the minimiser of the model whose Hessian is γ times the one that is held.
    pub fn minimise(
        &mut self,
        at: Linearisation,
        gamma: f64,
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let columns = self.columns();
        let terms = || [Term::FREE].into_iter().chain(at.penalty.terms().take(columns));
        let l1: Vec<f64> = terms().map(|term| term.l1 / gamma).collect();
        let bounds: Vec<(f64, f64)> = terms().map(|term| (term.lower, term.upper)).collect();
        let (x, mut grad) = (intercept_first(at.x, columns), intercept_first(at.grad, columns));
        grad.iter_mut().for_each(|slope| *slope /= gamma);
        let hessian = &self.entries[..self.order * self.stride];
        let model = Quadratic { hessian, grad: &grad, x: &x, l1: &l1, nonnegative: &[], tolerance: 0.0 };
        let mut inner = vec![0.0; self.order];
        self.solver.resume(&model, &bounds, &mut inner, poll)?;
        intercept_last(&inner, step);
        Ok(())
    }

    /// out = the Gram matrix times v, without the ridge.
    pub fn multiply(&self, v: &[f64], out: &mut [f64]) {
        let (v, mut product) = (intercept_first(v, self.columns()), vec![0.0; self.order]);
        vectorized!(_ => for (i, &v) in v.iter().enumerate().filter(|(_, v)| **v != 0.0) {
            // The diagonal is left out and put back, since a large ridge would cost it its digits.
            let own = product[i];
            add_scaled(&mut product, v, self.row(i));
            product[i] = own + v * self.diagonal[i];
        });
        intercept_last(&product, out);
    }
}

/// A point, the gradient of the smooth part there, and the penalty of its columns.
#[derive(Clone, Copy)]
pub(super) struct Linearisation<'a> {
    pub x: &'a [f64],
    pub grad: &'a [f64],
    pub penalty: &'a Regulariser,
}
