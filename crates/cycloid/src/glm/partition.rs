//! A regression whose rows lie in partitions elsewhere, and those partitions.

use std::sync::Arc;

use super::model::Source;
use super::{Data, Loss, Penalty, Profile, Reduce, Regression, Request, Rows, Summary};
use crate::error::require;
use crate::model::messages::{Round, ask, decode};
use crate::operator::Matrix;
use crate::{Error, Threads, UserError};

/// Some rows of a [`Regression`], which keep nothing between requests.
#[doc(hidden)]
pub struct RegressionPartition<'a> {
    data: Data<'a>,
    classes: usize,
}

impl<'a> RegressionPartition<'a> {
    /// `classes` are the sorted labels of all the partitions.
    pub fn new(
        loss: Loss,
        classes: &[f64],
        matrix: Matrix<'a>,
        target: &'a [f64],
        weights: Option<&'a [f64]>,
        offset: Option<&'a [f64]>,
    ) -> Result<Self, Error> {
        let data = Data::new((loss, classes), matrix, target.into(), weights.map(Into::into), offset.map(Into::into))?;
        Ok(Self { data, classes: classes.len() })
    }

    /// Checks the features, and describes the rows to [`Regression::partitioned`].
    pub fn summary(&self, names: &[String], threads: &Threads) -> Result<Vec<u8>, Error> {
        let summary = Summary::of(&self.data, self.classes, names, threads)?;
        Ok(postcard::to_stdvec(&summary).expect("numbers can be written"))
    }

    /// This partition's term of the answer.
    pub fn reduce(&self, request: &[u8], threads: &Threads) -> Result<Vec<f64>, Error> {
        let (request, x): (Request, Vec<f64>) = decode(request)?;
        let (outputs, columns) = (self.data.outputs, self.data.matrix.columns());
        let fits = x.len() == outputs * columns || x.len() == outputs * (columns + 1);
        require!(fits, "a request for {} variables reached a partition with {columns} columns", x.len());
        let mut answer = vec![0.0; request.answer_len(&x, outputs)];
        let sums = Rows::new(&self.data, threads).reduce(&x, &request, &mut answer)?;
        answer.extend(sums);
        Ok(answer)
    }
}

impl<'a> Regression<'a> {
    /// From the summaries of [`RegressionPartition`]s, and a `round` that sums their answers to a request.
    #[doc(hidden)]
    pub fn partitioned(
        loss: Loss,
        classes: Vec<f64>,
        summaries: &[Vec<u8>],
        (intercept, positive): (bool, bool),
        names: Vec<String>,
        round: impl Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync + 'a,
    ) -> Result<Self, Error> {
        let mut summaries = summaries.iter().map(|bytes| decode::<Summary>(bytes));
        let first = summaries.next().ok_or_else(|| Error::Input("there are no partitions".into()))??;
        let summary = summaries.try_fold(first, |all, next| all.merge(next?))?;
        let profile = Arc::new(Profile::new((loss, classes), summary, (intercept, positive), names)?);
        Ok(Self { source: Source::Partitioned(Arc::new(round)), profile, penalty: Penalty::default() })
    }
}

pub(super) struct RemoteRows<'m>(pub &'m Round<'m>);

impl Reduce for RemoteRows<'_> {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError> {
        let answer = ask(self.0, request, x, out.len() + 2)?;
        out.copy_from_slice(&answer[..out.len()]);
        Ok([answer[out.len()], answer[out.len() + 1]])
    }
}
