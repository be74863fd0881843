//! The normal equations of a sparse Jacobian or an operator, by preconditioned conjugate gradients.
//!
//! Unit columns are the only preconditioner while that converges quickly. After that it is the sparse factor of the
//! Gram matrix, if it fits in a multiple of the Jacobian's memory. Long rows, which would fill it, are left out of the
//! factor, and each costs about one more iteration.

use super::Jacobian;
use super::metric::{Poll, Terms};
use crate::Halt;
use crate::sparse::{Ldlt, SparseMatrix};
use crate::vector::{add_scaled, combine, dot, norm, scale};

/// The relative residual at which the iterations end.
const TOLERANCE: f64 = 1e-8;
/// Iterations after which a factor is likely to be cheaper.
const PLAIN_ITERATIONS: usize = 60;
/// Iterations with a factor, which is exact but for rounding and the long rows.
const FACTORED_ITERATIONS: usize = 200;
/// A row with more entries is long. If there are more long rows than that, the factor holds their diagonal.
const LONG_ROW: usize = 100;
/// The most entries in the Gram matrix and in its factor, for each of the Jacobian.
const GRAM_FILL: usize = 10;
const FACTOR_FILL: usize = 50;
/// Added to the unit diagonal, so that rounding leaves the factor definite.
const RIDGE: f64 = 1e-14;

#[derive(Default)]
pub(super) struct Normal {
    preconditioner: Preconditioner,
    /// The lower triangle of JᵀWJ without the long rows, once it is needed.
    gram: Option<SparseMatrix>,
    is_factored: bool,
}

#[derive(Default)]
enum Preconditioner {
    #[default]
    Diagonal,
    /// The factor, and the matrix that was last given to it.
    Factor(Box<Ldlt>, SparseMatrix),
    /// The diagonal for good: there is no room for a factor.
    Settled,
}

impl Normal {
    pub fn forget_gram(&mut self) {
        (self.gram, self.is_factored) = (None, false);
    }

    pub fn forget_factor(&mut self) {
        self.is_factored = false;
    }

    /// b ← the inverse times b.
    pub fn solve(&mut self, jacobian: &Jacobian, terms: &Terms, b: &mut [f64], poll: Poll) -> Result<(), Halt> {
        let size = norm(b);
        if !size.is_normal() {
            return Ok(());
        }
        scale(b, 1.0 / size);
        let right = b.to_vec();
        if let Jacobian::Sparse(matrix) = jacobian {
            let is_done = matches!(self.preconditioner, Preconditioner::Diagonal)
                && self.iterate(jacobian, terms, &right, b, PLAIN_ITERATIONS, poll)?;
            if is_done {
                scale(b, size);
                return Ok(());
            }
            if !self.is_factored && !matches!(self.preconditioner, Preconditioner::Settled) {
                self.preconditioner = self.factored(matrix, terms).unwrap_or(Preconditioner::Settled);
                self.is_factored = true;
            }
        }
        let has_factor = matches!(self.preconditioner, Preconditioner::Factor(..));
        let most = FACTORED_ITERATIONS + if has_factor { 0 } else { 2 * b.len() };
        self.iterate(jacobian, terms, &right, b, most, poll)?;
        scale(b, size);
        Ok(())
    }

    /// Whether the tolerance was reached. If not, x still lowers the quadratic model.
    fn iterate(
        &mut self,
        jacobian: &Jacobian,
        terms: &Terms,
        right: &[f64],
        x: &mut [f64],
        most: usize,
        poll: Poll,
    ) -> Result<bool, Halt> {
        let zeros = || vec![0.0; right.len()];
        let (mut residual, mut direction, mut image, mut scratch) = (right.to_vec(), zeros(), zeros(), zeros());
        let mut fitted = vec![0.0; jacobian.shape().0];
        let (mut first, mut previous) = (f64::NAN, f64::INFINITY);
        x.fill(0.0);
        for iteration in 0..most {
            poll()?;
            self.precondition(terms, &residual, &mut scratch);
            let energy = dot(&residual, &scratch);
            if iteration == 0 {
                first = energy;
            }
            if energy <= TOLERANCE * TOLERANCE * first {
                return Ok(true);
            }
            direction.iter_mut().zip(&scratch).for_each(|(p, z)| *p = z + energy / previous * *p);
            combine(&mut scratch, &direction, &terms.units, |p, unit| p * unit);
            jacobian.product(&scratch, &mut fitted)?;
            fitted.iter_mut().zip(&terms.weights).for_each(|(fitted, weight)| *fitted *= weight);
            jacobian.transposed_product(&fitted, &mut image)?;
            for (j, image) in image.iter_mut().enumerate() {
                *image = *image * terms.units[j] + terms.damping[j] * terms.damping[j] * direction[j];
            }
            terms.rows.iter().for_each(|row| add_scaled(&mut image, dot(row, &direction), row));
            let length = energy / dot(&direction, &image);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(x, length, &direction);
            add_scaled(&mut residual, -length, &image);
            previous = energy;
        }
        Ok(false)
    }

    fn precondition(&mut self, terms: &Terms, residual: &[f64], out: &mut [f64]) {
        if let Preconditioner::Factor(factor, _) = &mut self.preconditioner {
            out.copy_from_slice(residual);
            factor.solve(out);
        } else {
            combine(out, residual, &terms.damping, |r, damping| r / (1.0 + damping * damping));
        }
    }

    /// The factor of the present metric, with the old one's analysis if that still holds.
    fn factored(&mut self, jacobian: &SparseMatrix, terms: &Terms) -> Option<Preconditioner> {
        let entries = jacobian.values().len() + jacobian.columns();
        if self.gram.is_none() {
            self.gram = Some(gram(jacobian, &terms.weights, GRAM_FILL * entries)?);
        }
        let gram = self.gram.as_ref()?;
        let (mut factor, mut matrix) = match std::mem::take(&mut self.preconditioner) {
            Preconditioner::Factor(factor, matrix) if matrix.has_pattern_of(gram) => (factor, matrix),
            _ => (Box::new(Ldlt::within(gram, FACTOR_FILL * entries).ok()?), gram.clone()),
        };
        for j in 0..gram.rows() {
            for (to, (k, entry)) in matrix.values_mut()[gram.span(j)].iter_mut().zip(gram.row(j)) {
                let shift = if j == k { terms.damping[j].powi(2) + RIDGE } else { 0.0 };
                *to = entry * terms.units[j] * terms.units[k] + shift;
            }
        }
        let is_definite = factor.factor(&matrix)?.negative == 0;
        is_definite.then_some(Preconditioner::Factor(factor, matrix))
    }
}

/// The lower triangle of JᵀWJ, with a whole diagonal. `None` if it has more than `most` entries.
fn gram(jacobian: &SparseMatrix, weights: &[f64], most: usize) -> Option<SparseMatrix> {
    let (columns, n) = (jacobian.transposed(), jacobian.columns());
    let is_long = |i: usize| jacobian.span(i).len() > LONG_ROW;
    let keeps_diagonal = (0..jacobian.rows()).filter(|&i| is_long(i)).count() > LONG_ROW;
    let (mut gram, mut sums, mut seen_in) = (SparseMatrix::zeros(0, n), vec![0.0; n], vec![usize::MAX; n]);
    let mut places = Vec::new();
    for j in 0..n {
        let mut add = |k: usize, term: f64| {
            if seen_in[k] != j {
                (seen_in[k], sums[k]) = (j, 0.0);
                places.push(k);
            }
            sums[k] += term;
        };
        add(j, 0.0);
        for (i, entry) in columns.row(j) {
            let weighted = entry * weights.get(i).unwrap_or(&1.0);
            if !is_long(i) {
                jacobian.row(i).take_while(|&(k, _)| k <= j).for_each(|(k, other)| add(k, weighted * other));
            } else if keeps_diagonal {
                add(j, weighted * entry);
            }
        }
        places.sort_unstable();
        gram.push_row(places.drain(..).map(|k| (k, sums[k])));
        if gram.values().len() > most {
            return None;
        }
    }
    Some(gram)
}
