//! The choice of a penalty by cross-validation.

use std::str::FromStr;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::model::Source;
use super::scoring::FoldScore;
use super::{Data, Link, Penalty, Regression, Regulariser};
use crate::error::{require, require_length};
use crate::vector::sum;
use crate::{Error, Solution, Threads};

/// How the rows are held out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Folds {
    /// Drawn with the seed, so that each class is shared out evenly.
    Random {
        /// The number of folds.
        count: usize,
        /// The seed.
        seed: u64,
    },
    /// Each row's fold, as any number.
    Labels(Vec<usize>),
    /// Sets of rows, which need not be a partition.
    Splits(Vec<Split>),
}

impl From<(usize, u64)> for Folds {
    fn from((count, seed): (usize, u64)) -> Self {
        Self::Random { count, seed }
    }
}

/// The rows of one fit, and those on which it is scored. A row that is listed twice counts twice.
#[derive(Clone, Debug)]
pub struct Split {
    /// The rows that are fitted.
    pub train: Vec<usize>,
    /// The rows that are held out.
    pub test: Vec<usize>,
}

/// Which penalty a cross-validation chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CvRule {
    /// The one with the least held-out deviance: `min`.
    Least,
    /// The strongest within one standard error of that: `1se`.
    OneStandardError,
}

impl CvRule {
    /// The name that all three interfaces use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Least => "min",
            Self::OneStandardError => "1se",
        }
    }
}

impl FromStr for CvRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        super::choose("rule", text, &[Self::Least, Self::OneStandardError], Self::name)
    }
}

/// The held-out deviance per unit of weight, for each penalty.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The mean over all held-out rows; for `linear`, the mean squared error.
    #[serde(with = "crate::non_finite")]
    pub mean: Vec<f64>,
    /// The standard error of that mean, from the spread of the folds.
    #[serde(with = "crate::non_finite")]
    pub standard_error: Vec<f64>,
    /// The place of the chosen penalty.
    pub best: usize,
    /// The place of the least mean, which is the same unless the rule asks for a stronger penalty.
    pub least: usize,
    /// Each fold's own means.
    #[serde(with = "crate::non_finite")]
    pub scores: Vec<Vec<f64>>,
    /// How many of the fits did not converge.
    pub unconverged: usize,
}

impl CrossValidation {
    /// From each fold's scores and its weight.
    pub(super) fn new(scores: Vec<Vec<f64>>, sizes: &[f64], unconverged: usize) -> Self {
        let average = |term: &dyn Fn(&[f64]) -> f64| {
            scores.iter().zip(sizes).map(|(scores, size)| size * term(scores)).sum::<f64>() / sum(sizes)
        };
        let mean: Vec<f64> = (0..scores[0].len()).map(|at| average(&|scores| scores[at])).collect();
        let spread = |at: usize| (average(&|scores| (scores[at] - mean[at]).powi(2)) / (sizes.len() - 1) as f64).sqrt();
        let standard_error = (0..mean.len()).map(spread).collect();
        let least = (0..mean.len()).reduce(|best, at| if mean[at] < mean[best] { at } else { best }).unwrap_or(0);
        Self { mean, standard_error, best: least, least, scores, unconverged }
    }

    pub(super) fn chosen_by(mut self, rule: CvRule, penalties: &[Penalty]) -> Self {
        if rule == CvRule::OneStandardError {
            let (limit, strength) = (self.mean[self.least] + self.standard_error[self.least], |at: usize| {
                (penalties[at].l1, penalties[at].l2)
            });
            let within = (0..penalties.len()).filter(|&at| self.mean[at] <= limit);
            self.best = within.fold(self.least, |best, at| if strength(at) > strength(best) { at } else { best });
        }
        self
    }
}

/// Folds that have been checked against the rows.
pub(super) enum Splits<'f> {
    /// The fold that holds out each row, if any does, and their number.
    Partition(Vec<Option<usize>>, usize),
    Listed(&'f [Split]),
}

impl Splits<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Partition(_, count) => *count,
            Self::Listed(splits) => splits.len(),
        }
    }

    /// The rows with the weights that they have in a fold's fit, or in its score. No features are copied.
    pub fn part<'d>(&self, data: &'d Data, fold: usize, is_held: bool) -> Data<'d> {
        let mut weights = vec![0.0; data.matrix.rows()];
        match self {
            Self::Partition(folds, _) => {
                data.present().filter(|&(i, _)| (folds[i] == Some(fold)) == is_held).for_each(|(i, s)| weights[i] = s);
            }
            Self::Listed(splits) => {
                let rows = if is_held { &splits[fold].test } else { &splits[fold].train };
                rows.iter().for_each(|&i| weights[i] += data.weights().of(i));
            }
        }
        Data { weights: Some(weights.into()), ..data.view() }
    }
}

impl Regression<'_> {
    /// Follows the [path](Self::path) once without each fold of the rows, and scores it on that fold. A pair of a count
    /// and a seed draws the folds.
    pub fn cross_validate(
        &self,
        penalties: &[Penalty],
        folds: impl Into<Folds>,
        threads: &Threads,
        mut fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<CrossValidation, Error> {
        require!(!penalties.is_empty(), "there are no penalties to choose among");
        let folds = folds.into();
        let splits = self.splits(&folds)?;
        let scores = (0..splits.len()).map(|fold| self.score_fold(penalties, &splits, fold, threads, &mut fit));
        Ok(FoldScore::combine(scores.collect::<Result<_, _>>()?))
    }

    pub(super) fn rows_in_memory(&self) -> Result<&Data<'_>, Error> {
        match &self.source {
            Source::Local(data) => Ok(data),
            Source::Partitioned(_) => Err(Error::Input("cross-validation needs rows that are in memory".into())),
        }
    }

    pub(super) fn splits<'f>(&self, folds: &'f Folds) -> Result<Splits<'f>, Error> {
        let data = self.rows_in_memory()?;
        let rows = data.matrix.rows();
        match folds {
            Folds::Random { count, seed } => Ok(Splits::Partition(draw_folds(data, *count, *seed)?, *count)),
            Folds::Labels(labels) => {
                require_length!(labels.len(), rows, "there are {} fold labels for {rows} rows", labels.len());
                let mut distinct: Vec<usize> = data.present().map(|(i, _)| labels[i]).collect();
                distinct.sort_unstable();
                distinct.dedup();
                require!(distinct.len() >= 2, "cross-validation needs at least 2 folds, but all rows are in the same");
                Ok(Splits::Partition(
                    labels.iter().map(|label| distinct.binary_search(label).ok()).collect(),
                    distinct.len(),
                ))
            }
            Folds::Splits(splits) => {
                require!(!splits.is_empty(), "cross-validation needs at least one split");
                for (fold, split) in splits.iter().enumerate() {
                    let last = split.train.iter().chain(&split.test).max().copied().unwrap_or(0);
                    require!(last < rows, "split {fold} has the row {last}, but there are only {rows} rows");
                    let is_scored = split.test.iter().any(|&i| data.weights().of(i) > 0.0);
                    require!(is_scored, "split {fold} holds out no row of positive weight");
                }
                Ok(Splits::Listed(splits))
            }
        }
    }

    /// The same model of other rows, standardised by their own spreads if it is at all.
    pub(super) fn on_rows<'d>(&self, data: Data<'d>, threads: &Threads) -> Result<Regression<'d>, Error> {
        let profile = self.profile.for_rows(&data, threads)?;
        Ok(Regression {
            source: Source::Local(Arc::new(data)),
            penalty: Regulariser::new(self.penalty(), &self.columnwise, &profile)?,
            profile: Arc::new(profile),
            columnwise: self.columnwise.clone(),
            weight_kind: self.weight_kind,
            estimate: None,
            continuation: None,
        })
    }
}

/// The fold that holds out each row. A row that is absent, or alone in its class, is in none.
fn draw_folds(data: &Data, folds: usize, seed: u64) -> Result<Vec<Option<usize>>, Error> {
    let stratum = |i: usize| match data.loss.link() {
        Link::Identity => 0,
        Link::Log | Link::Logit => usize::from(data.target[i] > 0.0),
        Link::Softmax => data.target[i] as usize,
    };
    let mut order: Vec<usize> = data.present().map(|(i, _)| i).collect();
    order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    order.sort_by_key(|&i| stratum(i));
    let strata = order.chunk_by(|&a, &b| stratum(a) == stratum(b));
    let shared: Vec<usize> = strata.filter(|stratum| stratum.len() > 1).flatten().copied().collect();
    require!(
        (2..=shared.len()).contains(&folds),
        "cross-validation needs at least 2 folds and a row for each, but there are {folds} folds for {} rows",
        shared.len()
    );
    let mut fold_of = vec![None; data.target.len()];
    shared.into_iter().enumerate().for_each(|(turn, i)| fold_of[i] = Some(turn % folds));
    Ok(fold_of)
}
