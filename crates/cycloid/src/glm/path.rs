//! Fits along a falling penalty, and the choice among them by cross-validation.

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::model::Source;
use super::{Data, Loss, Penalty, Reduce, Regression, Request, Rows, Summary};
use crate::error::require;
use crate::vector::sum;
use crate::{Error, Model, Reason, Solution, Threads};

/// The last l1 of a path as a share of the first, when there are more rows than columns and when there are not.
const TALL_SPAN: f64 = 1e-4;
const WIDE_SPAN: f64 = 1e-2;
/// A path of l2 alone runs from this many times the greatest curvature of a column to this share of the least.
const RIDGE_SPAN: (f64, f64) = (1e2, 1e-4);

/// The held-out deviance per unit of weight, for each penalty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The mean over all held-out rows; for `linear`, the mean squared error.
    pub mean: Vec<f64>,
    /// The standard error of that mean, from the spread of the folds.
    pub standard_error: Vec<f64>,
    /// The place of the least mean.
    pub best: usize,
    /// How many of the fits did not converge.
    pub unconverged: usize,
}

impl Regression<'_> {
    /// `count` penalties, evenly spaced in their logarithm, from one that leaves hardly any coefficient to one that
    /// hardly matters. They keep this model's proportion of l1 to l2, or are l1 alone if it has no penalty.
    pub fn penalties(&self, count: usize, threads: &Threads) -> Result<Vec<Penalty>, Error> {
        require!(count >= 2, "a path needs at least 2 penalties, not {count}");
        let profile = &*self.profile;
        let (first, span) = if self.penalty.l1 == 0.0 && self.penalty.l2 > 0.0 {
            let bend = profile.usual_curvature();
            let spreads = || profile.spread.iter().copied().filter(|&spread| spread > 0.0);
            let (greatest, least) = (spreads().fold(0.0, f64::max), spreads().fold(f64::INFINITY, f64::min));
            let l2 = RIDGE_SPAN.0 * bend * greatest;
            (Penalty { l1: 0.0, l2 }, RIDGE_SPAN.1 * bend * least / l2)
        } else {
            let (l1, column) = self.least_silencing_l1(threads)?;
            let l2 = if self.penalty.l2 > 0.0 { l1 * self.penalty.l2 / self.penalty.l1 } else { 0.0 };
            let span = if self.rows() > self.columns() { TALL_SPAN } else { WIDE_SPAN };
            (Penalty { l1, l2 }, span * self.usual_unit(column))
        };
        require!(!first.is_zero(), "no column helps to predict the target, so there is no path to follow");
        let share = |at: usize| span.powf(at as f64 / (count - 1) as f64);
        Ok((0..count).map(share).map(|share| Penalty { l1: share * first.l1, l2: share * first.l2 }).collect())
    }

    /// The least l1 at which every coefficient is zero, and the column that enters first below it.
    fn least_silencing_l1(&self, threads: &Threads) -> Result<(f64, usize), Error> {
        let (profile, mut x, mut grad) = (&*self.profile, self.start(), self.start());
        let mut objective = self.objective(threads);
        if profile.loss.is_classifier() && profile.summary.offset.iter().any(|&mean| mean != 0.0) {
            x = crate::solve(&self.with_penalty(f64::MAX.sqrt(), 0.0)?).run()?.x;
        }
        objective.eval(&x, Some(&mut grad))?;
        let slopes = grad[..profile.coefficients()].iter().enumerate();
        let pulls = slopes.filter(|(at, _)| profile.spread[at % profile.columns] > 0.0);
        let pulls = pulls.map(|(at, g)| (if profile.positive { -g } else { g.abs() }, at % profile.columns));
        let (l1, column) = pulls.fold((0.0, 0), |most, pull| if pull.0 > most.0 { pull } else { most });
        Ok((l1 * (1.0 + 1e-12), column))
    }

    /// The median standard deviation as a share of this column's, but at most 1. Columns in small units enter late,
    /// whereas those that are only rare, as in sparse data, hold little to wait for.
    fn usual_unit(&self, column: usize) -> f64 {
        let mut spreads: Vec<f64> = self.profile.spread.iter().copied().filter(|&spread| spread > 0.0).collect();
        if self.profile.summary.is_sparse || spreads.is_empty() {
            return 1.0;
        }
        spreads.sort_unstable_by(f64::total_cmp);
        (spreads[spreads.len() / 2] / self.profile.spread[column]).sqrt().min(1.0)
    }

    /// Calls `fit(model, start)` for each penalty, starting where the last fit ended. If a fit is interrupted, the
    /// path ends with it.
    ///
    /// ```
    /// use cycloid::model::{Loss, Regression};
    /// use cycloid::operator::{Matrix, Order};
    ///
    /// let features = Matrix::dense(vec![1.0, 0.0, 2.0, 1.0, 3.0, 0.0, 4.0, 2.0], 4, 2, Order::RowMajor)?;
    /// let model = Regression::builder(Loss::Linear, features, vec![1.0, 3.0, 2.0, 6.0]).build()?;
    /// let penalties = model.penalties(10, &Default::default())?;
    /// let fits = model.path(&penalties, |model, start| cycloid::solve(model).start(start).run())?;
    /// assert_eq!(fits[0].x[..2], [0.0, 0.0]);
    /// # Ok::<(), cycloid::Error>(())
    /// ```
    pub fn path(
        &self,
        penalties: &[Penalty],
        mut fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Vec<Solution>, Error> {
        let (start, mut solutions) = (self.start(), Vec::<Solution>::new());
        for penalty in penalties {
            if solutions.last().is_some_and(|last| last.reason == Reason::Interrupted) {
                break;
            }
            let model = self.with_penalty(penalty.l1, penalty.l2)?;
            solutions.push(fit(&model, solutions.last().map_or(&start, |last| &last.x))?);
        }
        Ok(solutions)
    }

    /// Follows the [path](Self::path) once without each fold of the rows, and scores it on that fold.
    ///
    /// The folds are drawn with the seed, and share out each class evenly. No features are copied.
    pub fn cross_validate(
        &self,
        penalties: &[Penalty],
        (folds, seed): (usize, u64),
        threads: &Threads,
        mut fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<CrossValidation, Error> {
        let Source::Local(data) = &self.source else {
            return Err(Error::Input("cross-validation needs rows that are in memory".into()));
        };
        require!(!penalties.is_empty(), "there are no penalties to choose among");
        let fold_of = assign_folds(data, folds, seed)?;
        let (mut scores, mut sizes, mut unconverged) = (Vec::new(), Vec::new(), 0);
        for fold in 0..folds {
            let part = |is_held: bool| {
                let weight = |i: usize| if (fold_of[i] == Some(fold)) == is_held { data.weights().of(i) } else { 0.0 };
                Data { weights: Some((0..fold_of.len()).map(weight).collect()), ..data.with_matrix(data.matrix.view()) }
            };
            let solutions = self.on_rows(part(false), threads)?.path(penalties, &mut fit)?;
            require!(solutions.len() == penalties.len(), "the cross-validation was interrupted");
            unconverged += solutions.iter().filter(|solution| !solution.success()).count();
            let held = part(true);
            let (summary, mut rows) =
                (Summary::of(&held, self.classes().len(), &[], threads)?, Rows::new(&held, threads));
            let mut deviance = |solution: &Solution| {
                let [loss, _] = rows.reduce(&solution.x, &Request::Value { gradient: false }, &mut [])?;
                Ok(2.0 * (loss / summary.weight - summary.saturated))
            };
            scores.push(solutions.iter().map(&mut deviance).collect::<Result<Vec<f64>, Error>>()?);
            sizes.push(summary.weight);
        }
        let average = |term: &dyn Fn(&[f64]) -> f64| {
            scores.iter().zip(&sizes).map(|(scores, size)| size * term(scores)).sum::<f64>() / sum(&sizes)
        };
        let mean: Vec<f64> = (0..penalties.len()).map(|at| average(&|scores| scores[at])).collect();
        let spread = |at: usize| (average(&|scores| (scores[at] - mean[at]).powi(2)) / (folds - 1) as f64).sqrt();
        let best = (0..mean.len()).reduce(|best, at| if mean[at] < mean[best] { at } else { best }).unwrap_or(0);
        Ok(CrossValidation { standard_error: (0..mean.len()).map(spread).collect(), mean, best, unconverged })
    }

    /// The same model of other rows.
    fn on_rows<'d>(&self, data: Data<'d>, threads: &Threads) -> Result<Regression<'d>, Error> {
        let profile = Arc::new(self.profile.for_rows(&data, threads)?);
        Ok(Regression { source: Source::Local(Arc::new(data)), profile, penalty: self.penalty })
    }
}

/// The fold that holds out each row. A row that is absent, or alone in its class, is in none.
fn assign_folds(data: &Data, folds: usize, seed: u64) -> Result<Vec<Option<usize>>, Error> {
    let stratum = |i: usize| match data.loss {
        Loss::Linear => 0,
        Loss::Poisson => usize::from(data.target[i] > 0.0),
        _ => data.target[i] as usize,
    };
    let mut order: Vec<usize> = (0..data.target.len()).filter(|&i| data.weights().of(i) > 0.0).collect();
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
