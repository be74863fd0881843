//! Schemes for f(x) = loss(Ax).

use super::AnyMethod;
use crate::Problem;

/// The scheme that `auto` runs, if the objective offers the structure for one.
pub(super) fn choose(_problem: &mut Problem) -> Option<AnyMethod<'static>> {
    None
}
