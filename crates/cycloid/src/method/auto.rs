//! The default method, which chooses a scheme by what the problem offers.

use super::nesterov::Nesterov;
use super::quasi_newton::QuasiNewton;
use super::{AnyMethod, em, erased, nonnegative};
use crate::{Problem, glm};

pub(super) fn choose(problem: &mut Problem) -> AnyMethod<'static> {
    // The other schemes learn their own geometry, and so could not honour the user's.
    if problem.geometry_is_chosen() {
        return erased(Nesterov::ADAPTIVE);
    }
    let scheme = glm::solver::choose(problem)
        .or_else(|| em::choose(problem))
        .or_else(|| nonnegative::choose(problem))
        .or_else(|| problem.domain().is_rectangular().then(|| erased(QuasiNewton)));
    problem.stay_interior = scheme.is_none();
    scheme.unwrap_or_else(|| erased(Nesterov::ADAPTIVE))
}
