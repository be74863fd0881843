//! What the `cycloid` command and the Python package share, so that both give one answer to one question.
//!
//! It serves those two alone, and makes no promise of a stable interface.

pub mod error;
pub mod report;
pub mod table;
pub mod text;

pub use error::Error;
