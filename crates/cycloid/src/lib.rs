//! An optimisation engine built on the Bregman Lagrangian: pick a geometry h and a schedule, get a
//! flow, and discretise it with care.
//!
//! ```
//! let rosenbrock = cycloid::objective::from_fn(|x, grad| {
//!     let valley = x[1] - x[0] * x[0];
//!     grad[0] = -400.0 * x[0] * valley - 2.0 * (1.0 - x[0]);
//!     grad[1] = 200.0 * valley;
//!     100.0 * valley * valley + (1.0 - x[0]).powi(2)
//! });
//! let solution = cycloid::minimize(rosenbrock, &[-1.2, 1.0]).run()?;
//! assert!(solution.success() && (solution.x[0] - 1.0).abs() < 1e-5);
//! # Ok::<(), cycloid::Error>(())
//! ```
//!
//! [`minimize`] takes your own function and [`solve`] a [`model`] built from data. The engine is extended by
//! implementing [`Objective`], [`Geometry`], [`Schedule`] or [`Method`].
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod constrained;
pub mod constraint;
pub mod curve;
mod descent;
pub mod destination;
mod domain;
mod driver;
mod error;
mod field;
pub mod flow;
pub mod formula;
pub mod geometry;
mod glm;
mod inverse_hessian;
mod kernel;
pub mod least_squares;
mod linalg;
pub mod method;
pub mod model;
mod non_finite;
mod numeric;
pub mod objective;
pub mod operator;
mod options;
mod partition;
mod problem;
mod rate;
pub mod sample;
pub mod schedule;
mod solution;
mod solver;
pub mod sparse;
mod spec;
mod threads;
mod vector;

pub use constraint::Constraints;
pub use domain::Domain;
pub use error::{Error, Halt, Interrupted, UserError};
pub use field::Field;
pub use geometry::Geometry;
pub use inverse_hessian::{InverseHessian, inverse_hessian};
pub use method::Method;
pub use objective::Objective;
pub use objective::model::Model;
pub use options::Options;
pub use problem::{Iterate, Mirrored, Outlook, Problem};
pub use rate::Rate;
pub use schedule::Schedule;
pub use solution::{Counts, Progress, Reason, Solution, Trace};
pub use solver::{Solver, minimize, solve};
pub use threads::Threads;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Guide;
