//! `cycloid fit` and `cycloid predict`, and what they share: how a file becomes a matrix, and the model file.

mod columns;
pub(super) mod fit;
mod input;
mod model_file;
pub(super) mod observations;
mod path;
mod pictures;
pub(super) mod predict;
mod summary;
