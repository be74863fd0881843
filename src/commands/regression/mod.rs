//! `cycloid fit` and `cycloid predict`, and what they share: how a file becomes a matrix.

pub(super) mod fit;
mod input;
pub(super) mod observations;
mod path;
mod pictures;
pub(super) mod predict;
mod summary;
