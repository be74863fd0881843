//! Pieces that the named methods share.

pub mod slowing;
pub mod step_size;
