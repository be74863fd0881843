//! How the columns of a table become the features of a model.
//!
//! A [`Plan`] names the terms, from a [`ModelFormula`] or a list of columns. The rows then settle each variable's
//! levels or knots (see [`observations`](crate::observations)), which gives an [`Encoder`]. That turns any rows into a
//! matrix, and is what a model file stores.

mod basis;
mod coding;
mod encoder;
mod equation;
mod expression;
mod levels;
mod notation;
mod plan;
mod token;
mod variable;

pub use coding::Coding;
pub(crate) use coding::encoder;
pub(crate) use encoder::Factor;
pub use encoder::{Encoded, Encoder};
pub use expression::Expression;
pub(crate) use levels::{Coder, Labels, Levels};
pub use notation::ModelFormula;
pub(crate) use plan::Positions;
pub use plan::{Choice, Plan};
pub use variable::Variable;
