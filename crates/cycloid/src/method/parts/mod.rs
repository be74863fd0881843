//! Pieces that several methods share.

pub mod active_set;
pub mod line_search;
pub mod memory;
pub mod step_size;
