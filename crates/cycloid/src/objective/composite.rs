//! Reductions over the rows of a regression.

pub trait Composite {}
