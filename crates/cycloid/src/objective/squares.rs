//! A sum of squares as an objective.

use super::Objective;
use crate::least_squares::{Residuals, SumOfSquares};
use crate::{Halt, UserError};

impl<R: Residuals> Objective for SumOfSquares<R> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let squares: &mut SumOfSquares<dyn Residuals> = self;
        let Some(grad) = grad else { return squares.evaluate(x).map_err(Halt::into_user_error) };
        squares.linearise(x).map_err(Halt::into_user_error)?;
        grad.copy_from_slice(&squares.linear.grad);
        Ok(squares.linear.point.value)
    }

    fn squares(&mut self) -> Option<&mut SumOfSquares<dyn Residuals + '_>> {
        Some(self)
    }
}
