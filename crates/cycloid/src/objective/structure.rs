//! What an objective can tell `auto` about its form.

use super::nonnegative::Nonnegative;
use super::{Homogeneous, Objective};
use crate::glm::Composite;

/// The form of an objective, for which `auto` has a special method. See [`Objective::structure`].
///
/// There are two ways to get one. A likelihood over weights makes it with [`Structure::homogeneous`]. An objective
/// that wraps a built-in model's, to count, log or stop it, passes on the one that it is given. The special method then
/// works on the inner objective too, so pass it on only if your values and gradients are the inner ones.
pub struct Structure<'a>(Kind<'a>);

enum Kind<'a> {
    /// f(x) = loss(Ax).
    Composite(&'a mut dyn Composite),
    /// A likelihood over weights or intensities.
    Nonnegative(&'a mut dyn Nonnegative),
}

impl<'a> Structure<'a> {
    /// A likelihood over the weights of [`Domain::Simplex`](crate::Domain::Simplex), which is minimised by Newton's
    /// method on a working set. The objective should also offer a [lower bound](Objective::lower_bound).
    pub fn homogeneous(objective: &'a mut impl Homogeneous) -> Self {
        Self::nonnegative(objective)
    }

    pub(crate) fn nonnegative(objective: &'a mut dyn Nonnegative) -> Self {
        Self(Kind::Nonnegative(objective))
    }

    pub(crate) fn composite(objective: &'a mut dyn Composite) -> Self {
        Self(Kind::Composite(objective))
    }
}

impl dyn Objective + '_ {
    pub(crate) fn composite(&mut self) -> Option<&mut dyn Composite> {
        if let Kind::Composite(composite) = self.structure()?.0 { Some(composite) } else { None }
    }

    pub(crate) fn nonnegative(&mut self) -> Option<&mut dyn Nonnegative> {
        if let Kind::Nonnegative(likelihood) = self.structure()?.0 { Some(likelihood) } else { None }
    }
}
