//! Schemes on the simplex, the orthant and the spectraplex.

mod chart;
mod newton;
mod relay;
mod working_set;

use chart::Leg;
use newton::Newton;
use relay::Relay;

use super::{AnyMethod, erased};
use crate::objective::nonnegative::Structure;
use crate::{Domain, Problem};

/// The scheme that `auto` runs, if the domain is one of the three.
pub(super) fn choose(problem: &mut Problem) -> Option<AnyMethod<'static>> {
    if !problem.l1().is_empty() {
        return None;
    }
    let n = problem.dimension();
    let scheme = match problem.objective().nonnegative().map(|objective| objective.structure()) {
        Some(Structure::Weights(_)) => erased(Newton),
        Some(Structure::Intensities { ease, pairs }) => erased(Relay::for_intensities(ease, pairs)),
        None => match problem.domain() {
            Domain::Simplex | Domain::Orthant => erased(Relay::new(Leg::Projected, n)),
            Domain::Spectraplex(_) => erased(Relay::new(Leg::Root, n)),
            _ => return None,
        },
    };
    // These schemes can leave the boundary again, and so may land on it.
    problem.stay_interior = false;
    Some(scheme)
}
