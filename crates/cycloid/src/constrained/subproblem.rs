//! A solve inside a step of another.

use crate::{Domain, Error, Halt, Objective, Solution};

/// Minimises an objective from a start to a tolerance, with the user's method and geometry.
pub(crate) type Subsolver<'a> = dyn FnMut(&mut dyn Objective, Vec<f64>, f64) -> Result<Solution, Error> + 'a;

/// Minimises an objective from a start, on a domain and with the weights of an l1 term, by the default method.
pub(crate) type DefaultSolver = fn(&mut dyn Objective, Vec<f64>, &Domain, &[f64]) -> Result<Solution, Error>;

/// Carries the end of the whole run out through the inner one.
#[derive(Debug, thiserror::Error)]
#[error("the run has ended")]
pub struct Ended(pub Halt);

/// The inner run's solution, or the end that it carried.
pub fn outcome(inner: Result<Solution, Error>) -> Result<Solution, Halt> {
    match inner {
        Err(Error::User(error)) => Err(error.downcast::<Ended>().map_or_else(Halt::from, |ended| ended.0)),
        inner => Ok(inner?),
    }
}
