//! Schemes on the simplex, the orthant and the spectraplex.

use super::AnyMethod;
use crate::Problem;

/// The scheme that `auto` runs, if the domain is one of the three.
pub(super) fn choose(_problem: &mut Problem) -> Option<AnyMethod<'static>> {
    None
}
