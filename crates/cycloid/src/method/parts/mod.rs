//! Pieces that several methods share.

pub mod active_set;
pub mod line_search;
pub mod memory;
pub mod regularised;
pub mod saddle;
pub mod slowing;
pub mod step_size;
pub mod subspace;
