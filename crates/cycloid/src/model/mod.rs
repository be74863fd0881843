//! Objectives built from data. A model is immutable and borrows its data; [`solve`](crate::solve) minimises it.

mod nonnegative;

pub use nonnegative::*;

pub use crate::glm::public::*;
pub use crate::objective::model::{Model, Noise};
pub use crate::partition::Partition;
