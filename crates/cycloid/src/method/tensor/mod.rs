//! Methods of order p = 2, 3, 4, which rest on the regularised Taylor step (Wibisono, Wilson and Jordan, 2016).

mod confined;
mod hessian;
pub(super) mod rate_matching;
mod step;
pub(super) mod taylor;
