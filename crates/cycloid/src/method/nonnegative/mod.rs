//! The scheme for likelihoods over weights.

mod newton;
mod working_set;

use super::{AnyMethod, erased};
use crate::Problem;
use crate::objective::nonnegative::Unknowns;

/// Newton's method on a working set, if the objective offers the structure for it.
pub(super) fn choose(problem: &mut Problem) -> Option<AnyMethod<'static>> {
    let unknowns = problem.objective().nonnegative()?.unknowns();
    matches!(unknowns, Unknowns::Weights(_)).then(|| erased(newton::Newton))
}
