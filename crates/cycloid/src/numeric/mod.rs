//! Dense subproblems that know nothing of objectives or methods.

pub mod active_set;
mod factor;
pub mod regularised;
pub mod stencil;
pub mod step_search;
