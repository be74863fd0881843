//! The methods for general constraints.
//!
//! On the reals or in a box, `auto` takes the steps of sequential quadratic programming. On any other domain, or with a
//! method or a geometry that the user names, the constraints are met by the method of multipliers around that method.

mod curvature;
mod differences;
mod direction;
mod multipliers;
mod programme;
mod recovery;
mod rescaling;
mod restoration;
mod saddle;
mod search;
mod sides;
mod site;
mod sizes;
mod sparsity;
mod sqp;
mod stall;
mod state;
mod subproblem;
mod units;

pub(crate) use multipliers::Multipliers;
pub(crate) use sqp::Sqp;
