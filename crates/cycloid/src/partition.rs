//! What passes between a model and the partitions of its rows that live elsewhere.

use serde::Deserialize;

use crate::{Error, Threads, UserError};

/// Some rows of a model, which keep nothing between requests. With them a model is fitted to rows in other processes.
///
/// Send each partition's [`summary`](Self::summary) to the model's `partitioned`, together with a function that passes a
/// request to every partition's [`reduce`](Self::reduce) and sums the answers. The bytes are opaque, and both ends need
/// the same version of this crate.
pub trait Partition: Send + Sync {
    /// Checks the rows, and describes them to the model's `partitioned`.
    fn summary(&self, threads: &Threads) -> Result<Vec<u8>, Error>;

    /// This partition's term of the answer.
    fn reduce(&self, request: &[u8], threads: &Threads) -> Result<Vec<f64>, Error>;
}

/// Sends a request to every partition, and returns the sum of their answers.
pub(crate) type Round<'a> = dyn Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync + 'a;

pub(crate) fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>, Error> {
    postcard::to_stdvec(value).map_err(|error| Error::Input(format!("a message cannot be written: {error}")))
}

pub(crate) fn decode<'b, T: Deserialize<'b>>(bytes: &'b [u8]) -> Result<T, Error> {
    let advice = "every worker needs the same version of cycloid";
    postcard::from_bytes(bytes).map_err(|error| Error::Input(format!("a message is damaged ({error}); {advice}")))
}

/// The sum of the answers to a request at x, which must have `len` numbers.
pub(crate) fn ask(
    round: &Round,
    request: &impl serde::Serialize,
    x: &[f64],
    len: usize,
) -> Result<Vec<f64>, UserError> {
    let answer = round(&encode(&(request, x))?)?;
    if answer.len() == len { Ok(answer) } else { Err("the partitions gave an answer of the wrong length".into()) }
}
