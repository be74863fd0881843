//! What passes between a model and the partitions of its rows that live elsewhere.

use serde::Deserialize;

use crate::{Error, UserError};

/// Sends a request to every partition, and returns the sum of their answers.
pub(crate) type Round<'a> = dyn Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync + 'a;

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
    let answer = round(&postcard::to_stdvec(&(request, x))?)?;
    if answer.len() == len { Ok(answer) } else { Err("the partitions gave an answer of the wrong length".into()) }
}
