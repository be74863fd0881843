//! The default method, which chooses a scheme by what the problem offers.

use super::levenberg_marquardt::LevenbergMarquardt;
use super::quasi_newton::QuasiNewton;
use super::{AnyMethod, Stochastic, em, erased, nonnegative};
use crate::{Problem, glm};

pub(super) fn choose(problem: &mut Problem) -> AnyMethod<'static> {
    // The schemes for models have geometries of their own, and so could not honour the user's.
    if !problem.geometry_is_chosen()
        && let Some(scheme) = glm::solver::choose(problem)
            .or_else(|| em::choose(problem))
            .or_else(|| nonnegative::choose(problem))
            .or_else(|| LevenbergMarquardt::suits(problem).then(|| erased(LevenbergMarquardt)))
    {
        problem.allow_boundary();
        return scheme;
    }
    erased(QuasiNewton::on(problem, "auto"))
}

/// Variance reduction over the rows of a regression, or else the method for a noisy gradient.
pub(super) fn stochastic(problem: &mut Problem, step: Option<f64>) -> AnyMethod<'static> {
    glm::solver::over_rows(problem, step).unwrap_or_else(|| erased(Stochastic::with_optional_step(step)))
}
