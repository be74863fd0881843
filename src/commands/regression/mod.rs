//! `cycloid fit` and `cycloid predict`, and what they share: how a file becomes a matrix.

pub(super) mod fit;
mod input;
pub(super) mod observations;
mod path;
pub(super) mod penalty;
mod pictures;
pub(super) mod predict;
mod statistics;
mod summary;
