//! The means over the rows that a solver asks for. Nothing as long as the rows leaves here, so they may live anywhere.

use fearless_simd::prelude::*;

use super::Likelihoods;
use crate::kernel::{LANES, Lanes, ln, load, store, vectorized};
use crate::objective::nonnegative::{BLOCKED_SPEED, Costs};
use crate::operator::{Pass, Weights};
use crate::vector::{scale, sum};
use crate::{Threads, UserError};

/// A logarithm and a division cost about this many multiply-adds.
const ROW_COST: f64 = 10.0;
/// A multiply-add through an index costs about this many plain ones.
const SPARSE_COST: f64 = 4.0;

pub trait Rows {
    /// The objective, and the mean magnitude of its terms.
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<[f64; 2], UserError>;

    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError>;

    /// Whether Ax has a negative entry.
    fn has_negative(&mut self, x: &[f64]) -> Result<bool, UserError>;

    fn costs(&self, columns: usize) -> Costs;
}

pub struct LocalRows<'m> {
    table: Likelihoods<'m>,
    pass: Pass,
    threads: Threads,
    /// √sᵢ/(Ax)ᵢ for each row, and the x of the last evaluation, to which they belong.
    roots: Vec<f64>,
    evaluated: Vec<f64>,
}

impl<'m> LocalRows<'m> {
    pub fn new(table: Likelihoods<'m>, threads: &Threads) -> Self {
        let (pass, roots) = (Pass::new(&table.matrix, 1, threads), vec![0.0; table.matrix.rows()]);
        Self { table, pass, threads: threads.clone(), roots, evaluated: Vec::new() }
    }
}

impl Rows for LocalRows<'_> {
    fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> Result<[f64; 2], UserError> {
        let Likelihoods { matrix, weights, offset, .. } = &self.table;
        let map =
            |rows, means: &mut [f64], roots: &mut [f64]| terms(Weights(weights.as_deref()).block(&rows), means, roots);
        let [logs, magnitude] = self.pass.run(matrix, Some(x), grad.as_deref_mut(), &mut self.roots, &map);
        self.evaluated.clear();
        self.evaluated.extend_from_slice(x);
        let rows = matrix.rows() as f64;
        grad.into_iter().for_each(|grad| scale(grad, -rows.recip()));
        Ok([offset[0] - logs / rows, offset[1] + magnitude / rows])
    }

    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError> {
        if self.evaluated != x {
            self.eval(x, None)?;
        }
        self.table.matrix.column_products(columns, &self.roots, hessian, &self.threads);
        scale(hessian, (self.table.matrix.rows() as f64).recip());
        Ok(())
    }

    fn has_negative(&mut self, x: &[f64]) -> Result<bool, UserError> {
        let count = |_, means: &mut [f64], _: &mut [f64]| [f64::from(means.iter().any(|&mean| mean < 0.0)), 0.0];
        Ok(self.pass.run(&self.table.matrix, Some(x), None, &mut [], &count)[0] > 0.0)
    }

    fn costs(&self, columns: usize) -> Costs {
        let matrix = &self.table.matrix;
        let [rows, entries, size] = [matrix.rows(), matrix.entries(), columns].map(|count| count as f64);
        if matrix.is_sparse() {
            let pairs = matrix.pairs() * (size / matrix.columns() as f64).powi(2);
            Costs { gradient: SPARSE_COST * entries + ROW_COST * rows, hessian: SPARSE_COST * (entries + pairs) }
        } else {
            Costs { gradient: entries + ROW_COST * rows, hessian: rows * size * (1.0 + 0.5 * size / BLOCKED_SPEED) }
        }
    }
}

/// Σ s log u and Σ s|log u|. Each mean u is replaced by s/u, and the root of its curvature is √s/u.
fn terms(weights: &[f64], means: &mut [f64], roots: &mut [f64]) -> [f64; 2] {
    vectorized!(simd => {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut logs, mut magnitudes) = (zero, zero);
        for at in (0..means.len()).step_by(LANES) {
            let weight = load(simd, weights, at);
            let mean = weight.simd_gt(0.0).select(load(simd, means, at), one);
            let (term, inverse) = (weight * ln(mean), one / mean);
            (logs, magnitudes) = (logs + term, magnitudes + term.abs());
            store(weight * inverse, means, at);
            store(weight.sqrt() * inverse, roots, at);
        }
        [sum(&logs.to_array()), sum(&magnitudes.to_array())]
    })
}
