//! h(x) = ½xᵀMx: a fixed preconditioner.

use super::{Geometry, MirrorError};
use crate::error::require;
use crate::linalg::{Cholesky, Eigen, multiply, symmetrise};
use crate::vector::{all_finite, combine, dot};
use crate::{Error, Field, UserError};

/// The asymmetry that rounding explains, single precision included, relative to the diagonal.
const ASYMMETRY: f64 = 1e-6;

/// h(x) = ½xᵀMx on the reals, for a symmetric positive definite M.
pub struct Mahalanobis {
    matrix: Vec<f64>,
    factor: Cholesky,
    difference: Vec<f64>,
}

impl Mahalanobis {
    /// From the n × n entries of M, row after row.
    pub fn new(mut matrix: Vec<f64>) -> Result<Self, Error> {
        let n = matrix.len().isqrt();
        require!(
            n > 0 && n * n == matrix.len(),
            "a Mahalanobis matrix must be square, but has {} entries",
            matrix.len()
        );
        require!(all_finite(&matrix), "a Mahalanobis matrix must be finite");
        for (i, j) in (0..n).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let (below, above) = (matrix[i * n + j], matrix[j * n + i]);
            require!(
                (below - above).abs() <= ASYMMETRY * matrix[i * n + i].abs().sqrt() * matrix[j * n + j].abs().sqrt(),
                "a Mahalanobis matrix must be symmetric, but ({i}, {j}) is {below} and ({j}, {i}) is {above}"
            );
        }
        symmetrise(&mut matrix, n);
        let mut factor = Cholesky::new(n);
        require!(factor.factor(&matrix), "a Mahalanobis matrix must be positive definite");
        Ok(Self { matrix, factor, difference: vec![0.0; n] })
    }

    fn half_form(&self, v: &[f64]) -> f64 {
        0.5 * self.matrix.chunks_exact(v.len()).zip(v).map(|(row, entry)| entry * dot(row, v)).sum::<f64>()
    }
}

impl Geometry for Mahalanobis {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(self.half_form(x))
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        multiply(&self.matrix, x, dual);
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        self.hessian_solve(&[], dual, x)
    }

    fn name(&self) -> String {
        "mahalanobis".into()
    }

    fn dimension(&self) -> Option<usize> {
        Some(self.difference.len())
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        combine(&mut self.difference, y, x, |y, x| y - x);
        Ok(self.half_form(&self.difference))
    }

    fn hessian_solve(&mut self, _x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        out.copy_from_slice(g);
        self.factor.solve(out);
        Ok(())
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        let mut eigen = Eigen::new(self.difference.len(), Field::Real);
        (order == 2.0 && eigen.decompose(&self.matrix)).then(|| eigen.values()[0]).filter(|&least| least > 0.0)
    }
}
