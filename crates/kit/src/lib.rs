//! What the `cycloid` command and the Python package share, so that both give one answer to one question.
//!
//! It serves those two alone, and makes no promise of a stable interface.

pub mod design;
pub mod error;
pub mod fields;
pub mod model_file;
pub mod observations;
pub mod predict;
pub mod prices;
pub mod report;
pub mod rows;
pub mod table;
pub mod terms;
pub mod text;

pub use error::Error;
