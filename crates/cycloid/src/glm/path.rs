//! Fits along a falling penalty.

use std::sync::Arc;

use super::penalty::Columnwise;
use super::{Continuation, CrossValidation, CvRule, Folds, Penalty, Prediction, Regression, Term};
use crate::error::require;
use crate::{Error, Interrupted, Model, Options, Reason, Solution, Threads};

/// The last l1 of a path as a share of the first, when there are more rows than columns and when there are not.
const TALL_SPAN: f64 = 1e-4;
const WIDE_SPAN: f64 = 1e-2;
/// A path of l2 alone runs from this many times the greatest curvature of a column to this share of the least.
const RIDGE_SPAN: (f64, f64) = (1e2, 1e-4);
/// The tolerance of the fit without the penalised columns, whose slopes give the first l1.
const NULL_TOL: f64 = 1e-14;
/// The start is that fit already if it leaves its intercepts this share of the margins' scale to move.
const BALANCED: f64 = 1e-12;

/// The penalties of a path.
#[derive(Clone, Debug)]
pub enum Penalties {
    /// This many, as [`Regression::penalties`] chooses them. Unless the model was told otherwise, they weigh the columns
    /// by their standard deviations, so that the fits do not depend on the columns' units.
    Chosen(usize),
    /// These, strongest first.
    Given(Vec<Penalty>),
}

/// What [`Regression::trace`] is to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PathPlan {
    /// The penalties.
    pub penalties: Penalties,
    /// The folds of a cross-validation, if there is to be one.
    pub folds: Option<Folds>,
    /// How that chooses a penalty.
    pub rule: CvRule,
}

impl PathPlan {
    /// A path without cross-validation.
    pub fn new(penalties: Penalties) -> Self {
        Self { penalties, folds: None, rule: CvRule::Least }
    }
}

/// The fits along a path.
#[non_exhaustive]
pub struct Path<'a> {
    /// The model as it was fitted, which may have been standardised.
    pub model: Regression<'a>,
    /// The penalty of each fit.
    pub penalties: Vec<Penalty>,
    /// The fits; after an interruption, those so far.
    pub fits: Vec<Solution>,
    /// The cross-validation, if one was planned and not interrupted.
    pub validation: Option<CrossValidation>,
    /// Whether an interruption cut the work short.
    pub is_interrupted: bool,
}

pub(super) fn is_interruption(error: &Error) -> bool {
    matches!(error, Error::User(error) if error.is::<Interrupted>())
}

/// Whether a path of `count` penalties has all its fits.
pub(super) fn is_whole(fits: &[Solution], count: usize) -> bool {
    fits.len() == count && fits.last().is_none_or(|last| last.reason != Reason::Interrupted)
}

impl<'a> Regression<'a> {
    /// Follows a [path](Self::path), and cross-validates it if the plan has folds. The folds share out the threads.
    pub fn trace(
        &self,
        plan: &PathPlan,
        threads: &Threads,
        fit: impl Fn(&Regression, &[f64]) -> Result<Solution, Error> + Sync,
    ) -> Result<Path<'a>, Error> {
        let (model, mut penalties, mut null_fit) = match &plan.penalties {
            Penalties::Given(penalties) => (self.clone(), penalties.clone(), None),
            Penalties::Chosen(count) => {
                let standardize = self.columnwise.standardize.or(Some(true));
                let model = self.with_columnwise(Columnwise { standardize, ..Columnwise::clone(&self.columnwise) })?;
                let (penalties, null_fit) = model.penalties_and_null_fit(*count, threads)?;
                (model, penalties, null_fit)
            }
        };
        require!(!penalties.is_empty(), "there are no penalties to fit");
        let splits = plan.folds.as_ref().map(|folds| model.splits(folds)).transpose()?;
        // A column is about to enter at the first l1, so a fit from anywhere else may leave a trace of it.
        let fits = model.path(&penalties, |model, start| fit(model, null_fit.take().as_deref().unwrap_or(start)))?;
        let (mut is_interrupted, mut validation) = (!is_whole(&fits, penalties.len()), None);
        if let Some(splits) = splits.filter(|_| !is_interrupted) {
            match model.validate_in_parallel(&penalties, &splits, threads, fit) {
                Err(error) if is_interruption(&error) => is_interrupted = true,
                outcome => validation = Some(outcome?.chosen_by(plan.rule, &penalties)),
            }
        }
        penalties.truncate(fits.len());
        Ok(Path { model, penalties, fits, validation, is_interrupted })
    }

    /// `count` penalties, evenly spaced in their logarithm, from one that leaves hardly any coefficient to one that
    /// hardly matters. They keep this model's proportion of l1 to l2, or are l1 alone if it has no penalty.
    pub fn penalties(&self, count: usize, threads: &Threads) -> Result<Vec<Penalty>, Error> {
        Ok(self.penalties_and_null_fit(count, threads)?.0)
    }

    /// The same, and if they have l1, the fit without the columns that it acts on.
    fn penalties_and_null_fit(
        &self,
        count: usize,
        threads: &Threads,
    ) -> Result<(Vec<Penalty>, Option<Vec<f64>>), Error> {
        require!(count >= 2, "a path needs at least 2 penalties, not {count}");
        let own = self.penalty();
        let (first, span, null_fit) = if own.l1 == 0.0 && own.l2 > 0.0 {
            let (spreads, curvature) = (self.spreads(|factor| factor.l2), self.profile.usual_curvature());
            let l2 = RIDGE_SPAN.0 * curvature * spreads.last().unwrap_or(&0.0);
            (Penalty { l1: 0.0, l2 }, RIDGE_SPAN.1 * curvature * spreads.first().unwrap_or(&0.0) / l2, None)
        } else {
            let (x, gradient) = self.null_fit(threads)?;
            let (l1, column) = self.least_silencing_l1(&x, &gradient);
            let l2 = if own.l2 > 0.0 { l1 * own.l2 / own.l1 } else { 0.0 };
            let span = if self.rows() > self.columns() { TALL_SPAN } else { WIDE_SPAN };
            (Penalty { l1, l2 }, span * self.usual_unit(column), Some(x))
        };
        require!(
            first != Penalty::default(),
            "no penalised column helps to predict the target, so there is no path to follow"
        );
        let share = |at: usize| span.powf(at as f64 / (count - 1) as f64);
        let penalties = (0..count).map(share).map(|share| Penalty { l1: share * first.l1, l2: share * first.l2 });
        Ok((penalties.collect(), null_fit))
    }

    /// The spreads of the columns in the penalty's units, ascending, where both are positive.
    fn spreads(&self, square: fn(Term) -> f64) -> Vec<f64> {
        let spreads = (0..self.columns()).map(|j| self.profile.spread[j] / square(self.penalty.factor(j)));
        let mut spreads: Vec<f64> = spreads.filter(|spread| spread.is_normal()).collect();
        spreads.sort_unstable_by(f64::total_cmp);
        spreads
    }

    fn feels_l1(&self, column: usize) -> bool {
        self.penalty.factor(column).l1 > 0.0 && self.profile.spread[column] > 0.0
    }

    /// The fit in which every coefficient that l1 acts on rests, and the gradient of the loss there.
    fn null_fit(&self, threads: &Threads) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let (profile, mut x, mut grad) = (&*self.profile, self.start(), self.start());
        let is_penalised = |j: usize| self.feels_l1(j);
        let has_others = (0..profile.columns).any(|j| !is_penalised(j) && profile.spread[j] > 0.0);
        let mut objective = self.with_penalty(0.0, 0.0)?;
        objective.objective(threads).eval(&x, Some(&mut grad))?;
        let balanced = BALANCED * profile.usual_curvature() * profile.margin_scale();
        if has_others || crate::vector::max_abs(&grad[profile.coefficients()..]) > balanced {
            objective = objective.holding(is_penalised)?;
            let options = Options { tol: Some(NULL_TOL), threads: threads.requested(), ..Options::default() };
            x = crate::solve(&objective).options(options).run()?.x;
            objective.objective(threads).eval(&x, Some(&mut grad))?;
        }
        Ok((x, grad))
    }

    /// The least l1 that holds the null fit, and the column that enters first below it.
    fn least_silencing_l1(&self, x: &[f64], grad: &[f64]) -> (f64, usize) {
        let profile = &*self.profile;
        let pull = |at: usize| {
            let (j, factor) = (at % profile.columns, self.penalty.factor(at % profile.columns));
            let intercept = grad.get(profile.coefficients() + at / profile.columns).unwrap_or(&0.0);
            let violation = Term { l1: 0.0, ..factor }.violation(x[at], grad[at] - profile.centre[j] * intercept);
            (if self.feels_l1(j) { violation / factor.l1 } else { 0.0 }, j)
        };
        let pulls = (0..profile.coefficients()).map(pull);
        let (l1, column) = pulls.fold((0.0, 0), |most, pull| if pull.0 > most.0 { pull } else { most });
        (l1 * (1.0 + 1e-12), column)
    }

    /// The median standard deviation as a share of this column's, but at most 1. Columns in small units enter late,
    /// whereas those that are only rare, as in sparse data, hold little to wait for.
    fn usual_unit(&self, column: usize) -> f64 {
        let spreads = self.spreads(|factor| factor.l1 * factor.l1);
        if self.profile.summary.is_sparse || spreads.is_empty() {
            return 1.0;
        }
        ((spreads[spreads.len() / 2] / self.profile.spread[column]).sqrt() * self.penalty.factor(column).l1).min(1.0)
    }

    /// Calls `fit(model, start)` for each penalty, with a start from the last two fits. The models share their working
    /// set and factorisations, so the path is one computation. If a fit is interrupted, the path ends with it.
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
        fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Vec<Solution>, Error> {
        self.follow(penalties, &Continuation::new(self.profile.clone(), penalties.len()), fit)
    }

    pub(super) fn follow(
        &self,
        penalties: &[Penalty],
        continuation: &Arc<Continuation>,
        mut fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Vec<Solution>, Error> {
        let mut solutions = Vec::<Solution>::new();
        for (at, penalty) in penalties.iter().enumerate() {
            let start = match &solutions[..] {
                [.., last] if last.reason == Reason::Interrupted => break,
                [.., earlier, last] if earlier.success() && last.success() => {
                    let three = [penalties[at - 2], penalties[at - 1], *penalty];
                    continuation
                        .next_start(&last.x, Prediction::new(three, &earlier.x, &last.x, self.profile.coefficients()))
                }
                [.., last] => last.x.clone(),
                [] => self.start(),
            };
            let model = Self { continuation: Some(continuation.clone()), ..self.with_penalty(penalty.l1, penalty.l2)? };
            match fit(&model, &start) {
                Err(error) if is_interruption(&error) && !solutions.is_empty() => break,
                outcome => solutions.push(outcome?),
            }
        }
        Ok(solutions)
    }
}
