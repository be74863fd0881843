//! The weights of a mixture with known components, from rows in memory or in partitions that live elsewhere.

use serde::{Deserialize, Serialize};

use super::likelihood::{Likelihoods, LocalRows, LogLikelihood, Rows, Words};
use crate::error::require;
use crate::objective::nonnegative::Costs;
use crate::operator::Matrix;
use crate::partition::{Partition, Round, ask, decode, encode};
use crate::vector::scale;
use crate::{Domain, Error, Model, Objective, Threads, UserError};

const LIKELIHOODS: Words = Words {
    matrix: "the likelihood matrix",
    negative: "likelihoods cannot be negative: if these are logarithms, pass them as such",
    empty_row: "so no component explains it; add one that does, or pass log-likelihoods if these have underflowed",
};
const LOGS: Words = Words {
    matrix: "the log-likelihood matrix",
    empty_row: "so no component explains it; add one that does, or leave the row out",
    ..LIKELIHOODS
};

/// The weights x on the simplex that minimise −Σ sᵢ log (Ax)ᵢ / Σ sᵢ, where Aᵢⱼ is the likelihood of observation i
/// under component j.
///
/// ```
/// use cycloid::model::Mixture;
/// use cycloid::operator::{Matrix, Order};
///
/// let likelihoods = Matrix::dense(vec![0.9, 0.1, 0.1, 0.9], 2, 2, Order::RowMajor)?;
/// let solution = cycloid::solve(&Mixture::new(likelihoods, Some(&[3.0, 1.0]))?).run()?;
/// assert!(solution.success() && (solution.x[0] - 0.8125).abs() < 1e-6);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct Mixture<'a> {
    components: usize,
    source: Source<'a>,
}

enum Source<'a> {
    Local(Likelihoods<'a>),
    Partitioned { round: Box<Round<'a>>, total_weight: f64 },
}

impl<'a> Mixture<'a> {
    /// From likelihoods, with a weight s for each row if they are not equal. A row of weight 0 is absent.
    pub fn new(likelihoods: impl Into<Matrix<'a>>, weights: Option<&[f64]>) -> Result<Self, Error> {
        let likelihoods = likelihoods.into();
        require_components(&likelihoods)?;
        Self::of(Likelihoods::new(likelihoods, weights, &LIKELIHOODS)?)
    }

    /// From log-likelihoods, which may be far too small to exponentiate, or −∞.
    pub fn from_logs(
        log_likelihoods: impl Into<Matrix<'a>>,
        weights: Option<&[f64]>,
    ) -> Result<Mixture<'static>, Error> {
        let log_likelihoods = &log_likelihoods.into();
        require_components(log_likelihoods)?;
        Mixture::of(Likelihoods::from_logs(log_likelihoods, weights, &LOGS)?)
    }

    pub(super) fn of(table: Likelihoods<'a>) -> Result<Self, Error> {
        require_rows(table.total_weight)?;
        Ok(Self { components: table.matrix.columns(), source: Source::Local(table) })
    }

    /// From the summaries of [`MixturePartition`]s, and a `round` that sums their answers to a request.
    pub fn partitioned(
        summaries: &[Vec<u8>],
        round: impl Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync + 'a,
    ) -> Result<Self, Error> {
        let summaries = summaries.iter().map(|bytes| decode(bytes)).collect::<Result<Vec<(usize, f64)>, _>>()?;
        let total_weight = summaries.iter().map(|&(_, weight)| weight).sum();
        require_rows(total_weight)?;
        let components = summaries[0].0;
        require!(summaries.iter().all(|summary| summary.0 == components), "the partitions differ in their columns");
        Ok(Self { components, source: Source::Partitioned { round: Box::new(round), total_weight } })
    }
}

fn require_components(matrix: &Matrix) -> Result<(), Error> {
    require!(matrix.columns() > 0, "the likelihood matrix has no columns; it needs one for each component");
    Ok(())
}

fn require_rows(total_weight: f64) -> Result<(), Error> {
    require!(total_weight > 0.0, "the likelihood matrix has no rows, or none of positive weight");
    Ok(())
}

impl Model for Mixture<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        match &self.source {
            Source::Local(table) => LogLikelihood::boxed(LocalRows::new(table.view(), threads)),
            Source::Partitioned { round, total_weight } => LogLikelihood::boxed(RemoteRows(&**round, *total_weight)),
        }
    }

    fn start(&self) -> Vec<f64> {
        vec![(self.components as f64).recip(); self.components]
    }

    fn domain(&self) -> Domain {
        Domain::Simplex
    }

    fn total_weight(&self) -> f64 {
        match &self.source {
            Source::Local(table) => table.total_weight,
            Source::Partitioned { total_weight, .. } => *total_weight,
        }
    }
}

/// What a partition is asked at a point.
#[derive(Serialize, Deserialize)]
enum Request {
    Value,
    Gradient,
    Hessian(Vec<usize>),
    HasNegative,
}

impl Request {
    fn answer_len(&self, components: usize) -> usize {
        match self {
            Self::Value => 2,
            Self::Gradient => 2 + components,
            Self::Hessian(columns) => columns.len().pow(2),
            Self::HasNegative => 1,
        }
    }
}

/// Some rows of a [`Mixture`].
pub struct MixturePartition<'a>(Likelihoods<'a>);

impl<'a> MixturePartition<'a> {
    /// From these rows of the likelihood matrix, or of its logarithm if `log`.
    pub fn new(matrix: Matrix<'a>, weights: Option<&[f64]>, log: bool) -> Result<Self, Error> {
        require_components(&matrix)?;
        let table = if log {
            Likelihoods::from_logs(&matrix, weights, &LOGS)
        } else {
            Likelihoods::new(matrix, weights, &LIKELIHOODS)
        };
        table.map(Self)
    }
}

impl Partition for MixturePartition<'_> {
    fn summary(&self, _: &Threads) -> Result<Vec<u8>, Error> {
        encode(&(self.0.matrix.columns(), self.0.total_weight))
    }

    fn reduce(&self, request: &[u8], threads: &Threads) -> Result<Vec<f64>, Error> {
        let (request, x): (Request, Vec<f64>) = decode(request)?;
        let n = self.0.matrix.columns();
        let fits = x.len() == n && !matches!(&request, Request::Hessian(columns) if columns.iter().any(|&j| j >= n));
        require!(fits, "a request for {} components reached a partition with {n}", x.len());
        let mut answer = vec![0.0; request.answer_len(n)];
        if self.0.total_weight > 0.0 {
            let mut rows = LocalRows::new(self.0.view(), threads);
            match request {
                Request::Value | Request::Gradient => {
                    let (sums, grad) = answer.split_at_mut(2);
                    sums.copy_from_slice(&rows.eval(&x, Some(grad).filter(|grad| !grad.is_empty()))?);
                }
                Request::Hessian(columns) => rows.hessian(&x, &columns, &mut answer)?,
                Request::HasNegative => answer[0] = rows.has_negative(&x)?.into(),
            }
            scale(&mut answer, self.0.total_weight);
        }
        Ok(answer)
    }
}

/// The round, and the weight of all rows.
struct RemoteRows<'m>(&'m Round<'m>, f64);

impl RemoteRows<'_> {
    fn ask(&self, request: &Request, x: &[f64]) -> Result<Vec<f64>, UserError> {
        let mut answer = ask(self.0, request, x, request.answer_len(x.len()))?;
        scale(&mut answer, self.1.recip());
        Ok(answer)
    }
}

impl Rows for RemoteRows<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<[f64; 2], UserError> {
        let answer = self.ask(if grad.is_some() { &Request::Gradient } else { &Request::Value }, x)?;
        grad.into_iter().for_each(|grad| grad.copy_from_slice(&answer[2..]));
        Ok([answer[0], answer[1]])
    }

    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError> {
        hessian.copy_from_slice(&self.ask(&Request::Hessian(columns.to_vec()), x)?);
        Ok(())
    }

    fn has_negative(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(self.ask(&Request::HasNegative, x)?[0] > 0.0)
    }

    /// A round trip costs far more than the arithmetic in it, so the fewest of them are best.
    fn costs(&self, _: usize) -> Costs {
        const ROUND_TRIP: f64 = 1e8;
        Costs { gradient: ROUND_TRIP, hessian: ROUND_TRIP }
    }
}
