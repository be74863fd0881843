//! What the engine needs to know about one kind of domain.

use super::Domain;
use crate::Error;
use crate::spec::Spec;

/// How far a sum, a length or a symmetry may be off by rounding, single precision included.
pub const SLACK: f64 = 1e-6;

pub type Parse = fn(&Spec) -> Result<Domain, Error>;

/// One variant of [`Domain`]. `validate` and `set` are given a domain of that variant, and the length of its block of x.
pub struct Kind {
    pub name: &'static str,
    /// The keys of its text form.
    pub keys: &'static [&'static str],
    pub parse: Parse,
    /// Whether it is a manifold rather than a convex set.
    pub is_curved: bool,
    /// Refuses a length for which the set is undefined or empty.
    pub validate: fn(&Domain, usize) -> Result<(), Error>,
    pub set: fn(&Domain, usize) -> Box<dyn Set>,
}

/// What puts a point outside a set.
pub enum Violation {
    /// The entry with this index.
    Entry(usize),
    /// A quantity of the whole point.
    Measure { name: &'static str, found: f64, wanted: &'static str },
}

/// A set of points, with the scratch that its operations need. Every slice is one block of x.
///
/// A manifold gives `violation`, `project`, `tangent` and `linear_gain`, and the defaults do the rest.
pub trait Set: Send {
    /// What is wrong with the finite point x, if anything.
    fn violation(&mut self, x: &[f64]) -> Option<Violation>;

    /// Moves x to the nearest point of the set. False if there is no single one.
    #[must_use]
    fn project(&mut self, x: &mut [f64]) -> bool;

    /// sup ⟨g, x − u⟩ over the u in a convex set, where an unbounded direction is followed as far as x or x₀ is large.
    /// On a manifold, the same over the tangent vectors of unit length.
    fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64;

    /// Projects v on the tangent space of a manifold at x.
    fn tangent(&mut self, _x: &[f64], _v: &mut [f64]) {}

    /// Removes the rounding from a point that has no violation.
    fn tidy(&mut self, x: &mut [f64]) {
        let _is_close = self.project(x);
    }

    /// Keeps the self-adjoint part of a matrix, where that is all that acts on the set.
    fn symmetrise(&self, _v: &mut [f64]) {}

    /// A point well inside the set, of about the size of x.
    fn centre_near(&self, x: &[f64], centre: &mut [f64]) {
        centre.copy_from_slice(x);
    }

    /// Whether the entry `at` has a curve of its own, along which a finite difference is taken.
    fn has_curve(&self, _at: usize) -> bool {
        true
    }

    /// The t at which those curves have moved x by about its own size.
    fn curve_length(&self, _x: &[f64]) -> f64 {
        1.0
    }

    /// The point at t on the curve through x that belongs to the entry `at`. False if there is none.
    #[must_use]
    fn follow_curve(&mut self, x: &[f64], at: usize, t: f64, end: &mut [f64]) -> bool {
        end.copy_from_slice(x);
        end[at] += t;
        self.project(end)
    }

    /// Turns the slopes along the curves into the gradient, less its component normal to the set.
    fn assemble_gradient(&self, _slopes: &mut [f64]) {}
}
