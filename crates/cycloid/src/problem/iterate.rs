//! A point with what is known of the objective there.

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::Halt;

/// The point that a method reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Iterate {
    /// The steps taken so far. The driver counts them.
    pub k: usize,
    /// The point.
    pub x: Vec<f64>,
    /// The objective at `x`, with the l1 term.
    pub fun: f64,
    /// The gradient of the smooth part at `x`, if `has_grad`.
    pub grad: Vec<f64>,
    /// Whether `grad` belongs to `x`. It does at the start; a step that moves `x` must set it.
    pub has_grad: bool,
    /// How much further the method expects the objective to fall.
    pub outlook: Outlook,
}

/// A method's hint to the driver, which alone declares success.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Outlook {
    /// The method has no model of f, so the driver goes by the recent values and its own probe.
    Unknown,
    /// The method has work left, whatever the gradient is.
    Unfinished,
    /// The decrease that the method's model of the curvature predicts.
    Expects(f64),
    /// The point passes a test that needs the problem's structure, such as its residuals or its constraints. The
    /// method is `Unfinished` until then, and has the last word in [`confirm`](crate::Method::confirm).
    Settled,
}

impl Iterate {
    pub(crate) fn at(x: Vec<f64>) -> Self {
        Self { k: 0, fun: f64::NAN, grad: vec![0.0; x.len()], x, has_grad: false, outlook: Outlook::Unknown }
    }

    /// Moves to the point of `other`, which is left with this one's buffers.
    pub fn take_point(&mut self, other: &mut Self) {
        (other.k, other.outlook) = (self.k, self.outlook);
        std::mem::swap(self, other);
    }

    /// Sets `fun` after `x` has moved.
    pub fn evaluate(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        self.has_grad = false;
        self.fun = problem.value(&self.x)?;
        Ok(())
    }

    /// The same where only the trace and the stopping test read the value, so that it is no part of the method's cost.
    pub fn observe(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        problem.uncharged(|problem| self.evaluate(problem))
    }

    /// [`differentiate`](Self::differentiate), without a call if `known` is the same point and has its gradient.
    pub fn differentiate_beside(&mut self, problem: &mut Problem, known: &Self) -> Result<(), Halt> {
        if !known.has_grad || known.x != self.x {
            return self.differentiate(problem);
        }
        self.grad.copy_from_slice(&known.grad);
        (self.fun, self.has_grad) = (known.fun, true);
        Ok(())
    }

    /// Sets `fun` and `grad` after `x` has moved.
    pub fn differentiate(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        self.has_grad = false;
        self.fun = problem.value_and_gradient(&self.x, &mut self.grad)?;
        self.has_grad = self.fun.is_finite();
        Ok(())
    }
}
