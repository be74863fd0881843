//! The mean negative log-likelihood −Σ sᵢ log (Ax)ᵢ / Σ sᵢ, which mixtures, portfolios and tomography share.
//!
//! By Jensen's inequality, f(x) − f* = Σ sᵢ log((Ax*)ᵢ/(Ax)ᵢ) / Σ sᵢ ≤ log⟨−∇f(x), x*⟩. On the simplex that is at most
//! log maxⱼ(−gⱼ), and on the spectraplex log λmax(−g).

mod rows;
mod table;

pub use rows::{LocalRows, Rows};
pub use table::{Likelihoods, Words};

use crate::objective::nonnegative::{Costs, Homogeneous};
use crate::objective::{Bound, Certificate, Structure};
use crate::vector::max_abs;
use crate::{Objective, UserError};

/// The rounding of a gradient, which is a long sum near 1, in the units of [`Bound::new`].
const GRADIENT_MAGNITUDE: f64 = 4.0;

/// The bound of this module, from the greatest entry or eigenvalue of −g and the size of the terms of f.
pub fn jensen_bound(fun: f64, steepest: f64, magnitude: f64) -> Bound {
    Bound::new(fun - steepest.ln(), magnitude + GRADIENT_MAGNITUDE)
}

/// The objective on the simplex.
pub struct LogLikelihood<'m> {
    rows: Box<dyn Rows + Send + 'm>,
    magnitude: f64,
}

impl<'m> LogLikelihood<'m> {
    pub fn boxed(rows: impl Rows + Send + 'm) -> Box<dyn Objective + Send + 'm> {
        Box::new(Self { rows: Box::new(rows), magnitude: 0.0 })
    }
}

impl Objective for LogLikelihood<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let fun;
        [fun, self.magnitude] = self.rows.eval(x, grad)?;
        Ok(fun)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, _: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        Ok(Some(jensen_bound(fun, max_abs(grad), self.magnitude)))
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::homogeneous(self))
    }
}

impl Homogeneous for LogLikelihood<'_> {
    fn degree(&self) -> f64 {
        1.0
    }

    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError> {
        self.rows.hessian(x, columns, hessian)
    }

    fn is_outside(&mut self, x: &[f64]) -> Result<bool, UserError> {
        self.rows.has_negative(x)
    }

    fn costs(&self, columns: usize) -> Costs {
        self.rows.costs(columns)
    }
}
