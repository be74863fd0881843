//! The path of each fold of a cross-validation, and its deviance on the rows that were held out.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use super::folds::Splits;
use super::path::{is_interruption, is_whole};
use super::{Continuation, CrossValidation, Data, Penalty, Reduce, Regression, Request, Rows};
use crate::operator::Columns;
use crate::{Error, Interrupted, Solution, Threads};

pub(super) struct FoldScore {
    /// The held-out deviance per unit of weight, for each penalty.
    deviances: Vec<f64>,
    weight: f64,
    unconverged: usize,
}

impl FoldScore {
    pub fn combine(folds: Vec<Self>) -> CrossValidation {
        let weights: Vec<f64> = folds.iter().map(|fold| fold.weight).collect();
        let unconverged = folds.iter().map(|fold| fold.unconverged).sum();
        CrossValidation::new(folds.into_iter().map(|fold| fold.deviances).collect(), &weights, unconverged)
    }
}

impl Regression<'_> {
    /// Each thread takes whole folds. When one of them fails, the others stop at their next fit.
    pub(super) fn validate_in_parallel(
        &self,
        penalties: &[Penalty],
        splits: &Splits,
        threads: &Threads,
        fit: impl Fn(&Regression, &[f64]) -> Result<Solution, Error> + Sync,
    ) -> Result<CrossValidation, Error> {
        let (has_failed, within_fold) = (AtomicBool::new(false), threads.part(splits.len()));
        let fit = |model: &Regression, start: &[f64]| match has_failed.load(Ordering::Relaxed) {
            true => Err(Error::User(Interrupted.into())),
            false => fit(model, start),
        };
        let mut scores = threads.map_with_caller(splits.len(), |fold| {
            let score = self.score_fold(penalties, splits, fold, &within_fold, fit);
            score.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
        });
        if let Some(cause) = scores.iter().position(|score| score.as_ref().is_err_and(|error| !is_interruption(error)))
        {
            scores.swap(0, cause);
        }
        Ok(FoldScore::combine(scores.into_iter().collect::<Result<_, _>>()?))
    }

    pub(super) fn score_fold(
        &self,
        penalties: &[Penalty],
        splits: &Splits,
        fold: usize,
        threads: &Threads,
        fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<FoldScore, Error> {
        let data = self.rows_in_memory()?;
        let model = self.on_rows(splits.part(data, fold, false), threads);
        let model = model.map_err(|error| Error::Input(format!("without fold {fold}, {error}")))?;
        let continuation = Continuation::new(model.profile.clone(), penalties.len());
        continuation.threads.get_or_init(|| threads.clone());
        let fits = model.follow(penalties, &continuation, fit)?;
        drop(continuation);
        if !is_whole(&fits, penalties.len()) {
            return Err(Error::User(Interrupted.into()));
        }
        let held = splits.part(data, fold, true);
        let weight = held.present().map(|(_, s)| s).sum();
        let least = held.least_loss();
        let deviances = losses(&held, &fits, threads)?.into_iter().map(|loss| 2.0 * (loss - least) / weight).collect();
        Ok(FoldScore { deviances, weight, unconverged: fits.iter().filter(|fit| !fit.success()).count() })
    }
}

/// Σ s·ℓ for each fit. The rows of positive weight are copied first, in the columns that any fit uses.
fn losses(data: &Data, fits: &[Solution], threads: &Threads) -> Result<Vec<f64>, Error> {
    let (columns, outputs) = (data.matrix.columns(), data.outputs);
    let mut is_used = vec![false; columns];
    for class in fits.iter().flat_map(|fit| fit.x[..outputs * columns].chunks_exact(columns.max(1))) {
        is_used.iter_mut().zip(class).for_each(|(is_used, &w)| *is_used |= w != 0.0);
    }
    let used: Vec<usize> = (0..columns).filter(|&j| is_used[j]).collect();
    let present: Vec<usize> = data.present().map(|(i, _)| i).collect();
    let mut copy = Columns::default();
    data.matrix.copy_columns(&used, &vec![0.0; columns], &mut copy);
    copy.keep_rows(&present, data.matrix.rows());
    let pick = |table: &[f64], width: usize| -> Cow<[f64]> {
        present.iter().flat_map(|i| &table[i * width..][..width]).copied().collect()
    };
    let small = Data {
        target: pick(&data.target, 1),
        weights: data.weights.as_deref().map(|weights| pick(weights, 1)),
        offset: data.offset.as_deref().map(|offset| pick(offset, outputs)),
        trials: data.trials.as_deref().map(|trials| pick(trials, 1)),
        ..data.with_matrix(copy.matrix(present.len()))
    };
    let mut rows = Rows::new(&small, threads);
    let loss = |fit: &Solution| {
        let coefficients = (0..outputs).flat_map(|k| used.iter().map(move |j| fit.x[k * columns + j]));
        let x: Vec<f64> = coefficients.chain(fit.x[outputs * columns..].iter().copied()).collect();
        Ok(rows.reduce(&x, &Request::Value { gradient: false }, &mut [])?[0])
    };
    fits.iter().map(loss).collect()
}
