//! General constraints lower ≤ c(x) ≤ upper, for [`Solver::constraints`](crate::Solver::constraints).
//!
//! ```
//! use cycloid::constraint::{self, Linear};
//! use cycloid::sparse::SparseMatrix;
//!
//! // The point of the disc of radius 5, with x ≤ 2, that lies furthest along (3, 4).
//! let disc = constraint::from_values(&[f64::NEG_INFINITY], &[25.0], |x, c| c[0] = x[0] * x[0] + x[1] * x[1]);
//! let wall = Linear::new(SparseMatrix::from_dense(2, &[1.0, 0.0]), &[f64::NEG_INFINITY], &[2.0]);
//! let objective = cycloid::objective::from_values(|x| -3.0 * x[0] - 4.0 * x[1]);
//! let solution = cycloid::minimize(objective, &[0.0, 0.0]).constraints(disc).constraints(wall).run()?;
//! assert!(solution.success() && (solution.x[1] - 21f64.sqrt()).abs() < 1e-6);
//! # Ok::<(), cycloid::Error>(())
//! ```

use crate::UserError;
use crate::sparse::SparseMatrix;

/// Smooth constraints lower ≤ c(x) ≤ upper. Equal bounds make an equation.
///
/// The Jacobian may be given in any one of four forms. Without one, finite differences take its place.
pub trait Constraints {
    /// `lower` and `upper`, which may be infinite.
    fn bounds(&self) -> (Vec<f64>, Vec<f64>);

    /// c(x). A value that is not finite says "step back".
    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError>;

    /// A, if c(x) = Ax. Nothing else is then evaluated, and each row stays satisfied once it is met.
    fn matrix(&self) -> Option<&SparseMatrix> {
        None
    }

    /// The Jacobian, with a row for each cᵢ.
    fn sparse_jacobian(&mut self, _x: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        Ok(None)
    }

    /// The gradient of each cᵢ, one after another. `Ok(false)` if it is not offered.
    fn jacobian(&mut self, _x: &[f64], _rows: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// Adds Σ weightsᵢ·∇cᵢ(x) to `grad`, as reverse differentiation does. It is called once for each row.
    fn add_gradient(&mut self, _x: &[f64], _weights: &[f64], _grad: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// Σ weightsᵢ·∇²cᵢ(x), with both triangles. Without it the curvature is learned from the steps.
    fn hessian(&mut self, _x: &[f64], _weights: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        Ok(None)
    }

    /// Whether f may be called only where this row holds. It has no effect on an equation.
    fn keeps_feasible(&self, _row: usize) -> bool {
        false
    }
}

/// lower ≤ Ax ≤ upper.
#[derive(Clone, Debug)]
pub struct Linear {
    matrix: SparseMatrix,
    bounds: (Vec<f64>, Vec<f64>),
    keep_feasible: bool,
}

impl Linear {
    /// With a lower and an upper bound for each row.
    pub fn new(matrix: SparseMatrix, lower: &[f64], upper: &[f64]) -> Self {
        Self { matrix, bounds: (lower.to_vec(), upper.to_vec()), keep_feasible: false }
    }

    /// Has f called only where the inequalities hold.
    pub fn keep_feasible(self) -> Self {
        Self { keep_feasible: true, ..self }
    }
}

impl Constraints for Linear {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.clone()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        self.matrix.multiply(x, values);
        Ok(())
    }

    fn matrix(&self) -> Option<&SparseMatrix> {
        Some(&self.matrix)
    }

    fn keeps_feasible(&self, _row: usize) -> bool {
        self.keep_feasible
    }
}

type Values<'a> = Box<dyn FnMut(&[f64], &mut [f64]) + 'a>;
type Jacobian<'a> = Box<dyn FnMut(&[f64]) -> SparseMatrix + 'a>;
type Hessian<'a> = Box<dyn FnMut(&[f64], &[f64]) -> SparseMatrix + 'a>;

/// lower ≤ c(x) ≤ upper, from closures.
pub struct Nonlinear<'a> {
    bounds: (Vec<f64>, Vec<f64>),
    values: Values<'a>,
    jacobian: Option<Jacobian<'a>>,
    hessian: Option<Hessian<'a>>,
    keep_feasible: bool,
}

/// The constraints whose values `c(x, values)` writes.
pub fn from_values<'a>(lower: &[f64], upper: &[f64], c: impl FnMut(&[f64], &mut [f64]) + 'a) -> Nonlinear<'a> {
    let bounds = (lower.to_vec(), upper.to_vec());
    Nonlinear { bounds, values: Box::new(c), jacobian: None, hessian: None, keep_feasible: false }
}

impl<'a> Nonlinear<'a> {
    /// The Jacobian at x, in place of finite differences.
    pub fn with_jacobian(self, jacobian: impl FnMut(&[f64]) -> SparseMatrix + 'a) -> Self {
        Self { jacobian: Some(Box::new(jacobian)), ..self }
    }

    /// `hessian(x, weights)` gives Σ weightsᵢ·∇²cᵢ(x), with both triangles.
    pub fn with_hessian(self, hessian: impl FnMut(&[f64], &[f64]) -> SparseMatrix + 'a) -> Self {
        Self { hessian: Some(Box::new(hessian)), ..self }
    }

    /// Has f called only where the inequalities hold.
    pub fn keep_feasible(self) -> Self {
        Self { keep_feasible: true, ..self }
    }
}

impl Constraints for Nonlinear<'_> {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.clone()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        (self.values)(x, values);
        Ok(())
    }

    fn sparse_jacobian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        Ok(self.jacobian.as_mut().map(|jacobian| jacobian(x)))
    }

    fn hessian(&mut self, x: &[f64], weights: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        Ok(self.hessian.as_mut().map(|hessian| hessian(x, weights)))
    }

    fn keeps_feasible(&self, _row: usize) -> bool {
        self.keep_feasible
    }
}
