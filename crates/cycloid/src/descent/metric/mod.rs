//! The first metrics for a function: a learned diagonal, the Hessian of a geometry, and the function's own Hessian.

mod diagonal;
mod mirror;
mod newton;
mod radius;
mod shifted;

pub use diagonal::Diagonal;
pub use mirror::Mirror;
pub use newton::Newton;
pub use radius::Radius;
