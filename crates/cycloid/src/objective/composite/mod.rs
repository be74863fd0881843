//! f(x) = Σ sᵢ ℓᵢ(zᵢ) / Σ sᵢ + (l2/2)‖w‖² with the margins z = Aw + b, opened up as sums over the rows.
//!
//! No vector as long as the rows crosses [`Composite`], so the same methods run on rows that live elsewhere.

mod data;
mod profile;
mod rows;

use std::borrow::Cow;
use std::sync::Arc;

pub use data::Loss;
pub(crate) use data::{Data, require_rows};
pub use profile::Penalty;
pub(crate) use profile::{Profile, Summary};
pub(crate) use rows::Rows;
use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, dot, scale};
use crate::{Objective, UserError};

/// A sum over the rows at a point x. Its answer is a vector and two numbers.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// The gradient if asked for; Σ s·ℓ and Σ s·ℓ′².
    Value {
        gradient: bool,
    },
    Product {
        direction: Cow<'a, [f64]>,
    },
}

/// Rows that answer requests, here or elsewhere.
pub(crate) trait Reduce: Send {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError>;
}

/// The smooth part of a regression.
pub struct Evaluator<'a> {
    pub(crate) profile: Arc<Profile>,
    pub(crate) penalty: Penalty,
    rows: Box<dyn Reduce + 'a>,
}

/// An objective that is a sum over rows.
pub trait Composite {}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(profile: Arc<Profile>, penalty: Penalty, rows: Box<dyn Reduce + 'a>) -> Self {
        Self { profile, penalty, rows }
    }
}

impl Objective for Evaluator<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let (request, grad) = (Request::Value { gradient: grad.is_some() }, grad.unwrap_or_default());
        let [loss, _] = self.rows.reduce(x, &request, grad)?;
        let w = &x[..self.profile.coefficients()];
        scale(grad, self.profile.weight.recip());
        add_scaled(grad, self.penalty.l2, w);
        Ok(loss / self.profile.weight + 0.5 * self.penalty.l2 * dot(w, w))
    }

    fn is_convex(&self) -> bool {
        true
    }
}
