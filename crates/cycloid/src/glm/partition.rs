//! A regression whose rows lie in partitions elsewhere, and those partitions.

use super::{Data, Reading, Reduce, Request, Rows, Summary};
use crate::error::require;
use crate::partition::{Partition, Round, ask, decode, encode};
use crate::{Error, Threads, UserError};

/// Some rows of a [`Regression`](super::Regression).
pub struct RegressionPartition<'a> {
    pub(super) data: Data<'a>,
    pub(super) classes: usize,
    pub(super) names: Vec<String>,
}

impl Partition for RegressionPartition<'_> {
    fn summary(&self, threads: &Threads) -> Result<Vec<u8>, Error> {
        encode(&Summary::of(&self.data, self.classes, &self.names, threads)?)
    }

    fn reduce(&self, request: &[u8], threads: &Threads) -> Result<Vec<f64>, Error> {
        let ((request, reading), x): ((Request, Reading), Vec<f64>) = decode(request)?;
        let (outputs, columns) = (self.data.outputs, self.data.matrix.columns());
        let fits = x.len() == outputs * columns || x.len() == outputs * (columns + 1);
        require!(fits, "a request for {} variables reached a partition with {columns} columns", x.len());
        let mut answer = vec![0.0; request.answer_len(&x, outputs)];
        let sums = Rows::read_as(&self.data, &reading, threads).reduce(&x, &request, &mut answer)?;
        answer.extend(sums);
        Ok(answer)
    }
}

pub(super) struct RemoteRows<'m> {
    pub round: &'m Round<'m>,
    pub reading: Reading,
}

impl Reduce for RemoteRows<'_> {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError> {
        let answer = ask(self.round, &(request, &self.reading), x, out.len() + 2)?;
        out.copy_from_slice(&answer[..out.len()]);
        Ok([answer[out.len()], answer[out.len() + 1]])
    }

    fn set_precise(&mut self, is_precise: bool) {
        self.reading.is_precise = is_precise;
    }
}
