//! Generalised linear models: f(x) = Σ sᵢ ℓᵢ(zᵢ) / Σ sᵢ + r(w), with the margins z = Aw + b.
//!
//! A [`Family`] gives ℓ and a [`Regulariser`] gives r. Everything else asks the rows for sums, by a [`Request`], so the
//! rows may live elsewhere.

mod builder;
mod certificate;
mod coefficients;
mod continuation;
mod costs;
mod data;
mod diagnosis;
mod estimate;
mod evaluator;
mod factor;
mod family;
mod folds;
mod geometry;
mod hessian;
mod inference;
mod least_norm;
mod metric;
mod model;
mod newton_bound;
mod partition;
mod path;
mod penalty;
mod precise;
mod profile;
mod recession;
mod request;
mod ridge;
mod rows;
mod scoring;
mod selection;
mod separation;
pub(crate) mod solver;
mod summary;
mod tally;
mod targets;

use certificate::Repair;
use continuation::{Continuation, Evaluation, Prediction};
pub(crate) use costs::Costs;
pub(crate) use data::{Data, require_rows};
pub(crate) use evaluator::{Composite, Evaluator};
use family::{Family, Link, Reach};
pub(crate) use metric::Metric;
pub(crate) use penalty::{Regulariser, Term};
pub(crate) use profile::Profile;
pub(crate) use public::*;
use request::{Direction, Reading, Sampling, Weighting};
pub(crate) use request::{Reduce, Request, Shape};
pub(crate) use rows::Rows;
use summary::Summary;

/// What users find in [`crate::model`].
pub(crate) mod public {
    pub use super::builder::RegressionBuilder;
    pub use super::coefficients::Coefficients;
    pub use super::family::Loss;
    pub use super::folds::{CrossValidation, CvRule, Folds, Split};
    pub use super::inference::{Errors, Inference, InferenceOptions, WeightKind};
    pub use super::model::Regression;
    pub use super::partition::RegressionPartition;
    pub use super::path::{Path, PathPlan, Penalties};
    pub use super::penalty::Penalty;
    pub use super::ridge::TargetFit;
}

/// The choice that has this name.
fn choose<T: Copy>(what: &str, text: &str, choices: &[T], name: fn(T) -> &'static str) -> Result<T, crate::Error> {
    choices
        .iter()
        .copied()
        .find(|&choice| name(choice).eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| crate::Error::unknown(what, text, choices.iter().copied().map(name).collect()))
}
