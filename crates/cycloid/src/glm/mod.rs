//! Generalised linear models: f(x) = Σ sᵢ ℓᵢ(zᵢ) / Σ sᵢ + penalty(w), with the margins z = Aw + b.

mod certificate;
mod coefficients;
mod costs;
mod data;
mod degeneracy;
mod evaluator;
mod geometry;
mod inference;
mod metric;
mod model;
mod partition;
mod path;
mod profile;
mod request;
mod rows;
mod selection;
pub(crate) mod solver;

pub(crate) use costs::Costs;
pub(crate) use data::{Data, require_rows};
pub(crate) use degeneracy::NullSpace;
pub(crate) use evaluator::{Composite, Evaluator};
pub(crate) use metric::Metric;
pub(crate) use profile::{Profile, Summary};
pub(crate) use public::*;
pub(crate) use request::{Reduce, Request, Shape};
use request::{Sampling, Selection};
pub(crate) use rows::Rows;

/// What users find in [`crate::model`].
pub(crate) mod public {
    pub use super::coefficients::Coefficients;
    pub use super::data::Loss;
    pub use super::inference::Inference;
    pub use super::model::{Regression, RegressionBuilder};
    pub use super::partition::RegressionPartition;
    pub use super::path::CrossValidation;
    pub use super::profile::Penalty;
}
