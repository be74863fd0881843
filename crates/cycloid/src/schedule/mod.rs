//! The functions α, β and γ of the Bregman Lagrangian.

/// A schedule.
pub trait Schedule {}
