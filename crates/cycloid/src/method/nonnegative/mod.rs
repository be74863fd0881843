//! The scheme for likelihoods over weights.

mod newton;
mod working_set;

use super::{AnyMethod, erased};
use crate::Problem;
use crate::objective::nonnegative::Structure;

/// Newton's method on a working set, if the objective offers the structure for it.
pub(super) fn choose(problem: &mut Problem) -> Option<AnyMethod<'static>> {
    let structure = problem.objective().nonnegative()?.structure();
    matches!(structure, Structure::Weights(_)).then(|| erased(newton::Newton))
}
