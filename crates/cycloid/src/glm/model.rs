//! A regression as a model.

use std::sync::Arc;

use super::estimate::Estimate;
use super::partition::RemoteRows;
use super::penalty::Columnwise;
use super::{
    Coefficients, Continuation, Data, Direction, Evaluator, Loss, Penalty, Profile, Reach, Reading, Reduce,
    Regulariser, Request, Rows, Term, WeightKind,
};
use crate::error::require;
use crate::objective::model::Noise;
use crate::partition::Round;
use crate::vector::dot;
use crate::{Domain, Error, Geometry, Model, Objective, Threads};

/// Outliers make up most of an objective that is linear in them, so the rest needs a finer tolerance.
const TOL_WITH_OUTLIERS: f64 = 1e-11;

/// Minimises Σ sᵢ loss(aᵢ·w + b + offsetᵢ, yᵢ) / Σ sᵢ + l1·‖w‖₁ + (l2/2)·‖w‖², with the features aᵢ as they are given.
///
/// x holds the coefficients w, a row of them for each [output](Self::outputs), and then the intercepts b, if any.
///
/// ```
/// use cycloid::model::{Loss, Regression};
/// use cycloid::operator::{Matrix, Order};
///
/// let hours = Matrix::dense(vec![0.5, 1.0, 1.5, 2.0, 3.0, 4.0], 6, 1, Order::RowMajor)?;
/// let passed = vec![0.0, 0.0, 1.0, 0.0, 1.0, 1.0];
/// let model = Regression::builder(Loss::Logistic, hours, passed).l2(0.01).build()?;
/// let solution = cycloid::solve(&model).run()?;
/// assert!(solution.success() && model.coefficients(&solution.x)?.coef()[0] > 0.0);
/// # Ok::<(), cycloid::Error>(())
/// ```
#[derive(Clone)]
pub struct Regression<'a> {
    pub(super) source: Source<'a>,
    pub(super) profile: Arc<Profile>,
    pub(super) penalty: Regulariser,
    pub(super) columnwise: Arc<Columnwise>,
    pub(super) weight_kind: Option<WeightKind>,
    pub(super) estimate: Option<Estimate>,
    /// What the fits of a path share, if this is one of them.
    pub(super) continuation: Option<Arc<Continuation>>,
}

#[derive(Clone)]
pub(super) enum Source<'a> {
    Local(Arc<Data<'a>>),
    Partitioned(Arc<Round<'a>>),
}

impl Source<'_> {
    fn rows(&self, reading: Reading, threads: &Threads) -> Box<dyn Reduce + '_> {
        match self {
            Self::Local(data) => Box::new(Rows::read_as(data, &reading, threads)),
            Self::Partitioned(round) => Box::new(RemoteRows { round: &**round, reading }),
        }
    }
}

impl Regression<'_> {
    /// The same data with another penalty. Nothing is copied or read again.
    pub fn with_penalty(&self, l1: f64, l2: f64) -> Result<Self, Error> {
        let estimate = self.estimate.clone().map(|estimate| Estimate { x: None, ..estimate });
        Ok(Self { penalty: self.penalty.with_strength(Penalty { l1, l2 }.validate()?), estimate, ..self.clone() })
    }

    /// The same with other factors and bounds.
    pub(super) fn with_columnwise(&self, columnwise: Columnwise) -> Result<Self, Error> {
        let penalty = Regulariser::new(self.penalty(), &columnwise, &self.profile)?;
        Ok(Self { penalty, columnwise: Arc::new(columnwise), ..self.clone() })
    }

    /// The same with every coefficient held as near to 0 as it may be.
    pub(super) fn without_columns(&self) -> Result<Self, Error> {
        self.holding(|_| true)
    }

    /// The same with some coefficients held so.
    pub(super) fn holding(&self, is_held: impl Fn(usize) -> bool) -> Result<Self, Error> {
        let bounds =
            |(j, term): (usize, Term)| if is_held(j) { (term.rest(), term.rest()) } else { (term.lower, term.upper) };
        let bounds = self.penalty.terms().enumerate().take(self.columns()).map(bounds).collect();
        let held = self.with_columnwise(Columnwise { bounds, ..Columnwise::clone(&self.columnwise) })?;
        Ok(Self { estimate: None, ..held })
    }

    /// The same with another setting of the family.
    pub(super) fn with_setting(&self, setting: f64, threads: &Threads) -> Result<Self, Error> {
        let mut profile =
            Profile { setting, family: (self.loss().traits().make)(setting), ..Profile::clone(&self.profile) };
        let mut rows = self.source.rows(Reading { setting, is_precise: false, limit: None }, threads);
        profile.summary.saturated = rows.reduce(&self.start(), &Request::LeastLoss, &mut [])?[0] / profile.weight;
        Ok(Self { profile: Arc::new(profile), ..self.clone() })
    }

    /// The family's own number, as given or as estimated, if it has one.
    pub fn setting(&self) -> Option<f64> {
        self.loss().setting_name().map(|_| self.profile.setting)
    }

    /// Whether the penalty weighs the columns by their standard deviations.
    pub fn is_standardised(&self) -> bool {
        self.columnwise.standardize == Some(true)
    }

    /// Whether a coefficient has a penalty or a bound, so that there are no standard errors.
    pub fn is_restricted(&self) -> bool {
        !self.penalty.is_zero() || self.penalty.is_bounded()
    }

    /// The loss.
    pub fn loss(&self) -> Loss {
        self.profile.loss
    }

    /// The penalty, before its factors for each column.
    pub fn penalty(&self) -> Penalty {
        self.penalty.strength
    }

    /// The labels of a classifier, ascending; empty for the other losses.
    pub fn classes(&self) -> &[f64] {
        &self.profile.classes
    }

    /// The margins of each row: one for each class of softmax, and otherwise 1.
    pub fn outputs(&self) -> usize {
        self.profile.outputs
    }

    /// The rows of positive weight.
    pub fn rows(&self) -> usize {
        self.profile.summary.rows
    }

    /// The features.
    pub fn columns(&self) -> usize {
        self.profile.columns
    }

    /// Σ sᵢ, by which the losses are divided.
    pub fn total_weight(&self) -> f64 {
        self.profile.weight
    }

    /// Splits x into coefficients and intercepts.
    pub fn coefficients(&self, x: &[f64]) -> Result<Coefficients, Error> {
        self.require_point(x)?;
        let (coef, intercept) = x.split_at(self.profile.coefficients());
        let intercept = if self.profile.intercept { intercept.to_vec() } else { vec![0.0; self.outputs()] };
        Coefficients::new(self.loss(), coef.to_vec(), intercept)
    }

    pub(super) fn evaluator(&self, threads: &Threads) -> Evaluator<'_> {
        self.evaluator_in_limit(None, threads)
    }

    /// For the rows that a separating direction leaves undecided.
    pub(super) fn evaluator_in_limit(&self, limit: Option<Direction>, threads: &Threads) -> Evaluator<'_> {
        let rows = self.source.rows(Reading { setting: self.profile.setting, is_precise: false, limit }, threads);
        Evaluator::new(self.profile.clone(), self.penalty.clone(), rows)
    }

    pub(super) fn require_point(&self, x: &[f64]) -> Result<(), Error> {
        let (given, needed) = (x.len(), self.profile.dimension());
        require!(given == needed, "x has {given} entries, but the model has {needed} variables");
        Ok(())
    }

    /// One part of each variable's penalty.
    fn for_each_variable(&self, part: impl Fn(Term) -> f64) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.profile.dimension());
        (0..self.outputs()).for_each(|_| values.extend((0..self.columns()).map(|j| part(self.penalty.term(j)))));
        values.resize(self.profile.dimension(), part(Term::FREE));
        values
    }
}

impl Model for Regression<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        match self.continuation.clone().filter(|shared| Arc::ptr_eq(&shared.profile, &self.profile)) {
            Some(continuation) => {
                let evaluator = self.evaluator(continuation.threads.get_or_init(|| threads.clone()));
                Box::new(Evaluator { continuation, ..evaluator })
            }
            None => Box::new(self.evaluator(threads)),
        }
    }

    fn start(&self) -> Vec<f64> {
        let (profile, mut x) = (&*self.profile, self.profile.start());
        if self.penalty.is_bounded() {
            let (coef, intercepts) = x.split_at_mut(profile.coefficients());
            coef.iter_mut().zip(self.penalty.terms()).for_each(|(w, term)| *w = term.rest());
            intercepts.iter_mut().for_each(|b| *b -= dot(&coef[..profile.columns], &profile.centre));
        }
        x
    }

    fn warm_start(&self) -> Option<Vec<f64>> {
        Some(self.estimate.as_ref()?.x.as_ref()?.to_vec())
    }

    fn domain(&self) -> Domain {
        if !self.penalty.is_bounded() {
            return Domain::Reals;
        }
        Domain::Box {
            lower: self.for_each_variable(|term| term.lower),
            upper: self.for_each_variable(|term| term.upper),
        }
    }

    fn l1(&self) -> Vec<f64> {
        if self.penalty.has_l1() { self.for_each_variable(|term| term.l1) } else { Vec::new() }
    }

    fn default_tol(&self) -> f64 {
        if matches!(self.profile.family.reach(), Reach::Slope(_)) {
            TOL_WITH_OUTLIERS
        } else {
            crate::options::DEFAULT_TOL
        }
    }

    fn fitted_geometry(&self, threads: &Threads) -> Result<Option<Box<dyn Geometry + '_>>, Error> {
        Ok(Some(self.geometry(threads)?))
    }

    fn total_weight(&self) -> f64 {
        self.profile.weight
    }

    fn noise(&self) -> Noise {
        if !self.profile.is_quadratic() {
            return Noise::Known;
        }
        let is_counted = self.default_weight_kind() == WeightKind::Frequency;
        let observations = if is_counted { self.profile.weight } else { self.rows() as f64 };
        Noise::Normal { observations, l2: self.for_each_variable(|term| term.l2) }
    }

    fn dispersion(&self, x: &[f64], threads: &Threads) -> Result<f64, Error> {
        self.temperature(x, threads)
    }

    fn redundant(&self) -> Vec<Vec<usize>> {
        let (classes, columns) = (self.outputs(), self.columns());
        let is_free = |term: Term| term.is_zero() && term.lower.is_infinite() && term.upper.is_infinite();
        let free = (0..columns).filter(|&j| is_free(self.penalty.term(j)));
        let coefficients = free.map(|j| (0..classes).map(|k| k * columns + j).collect());
        let intercepts = self.profile.intercept.then(|| (classes * columns..self.profile.dimension()).collect());
        if classes > 1 { coefficients.chain(intercepts).collect() } else { Vec::new() }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let constant = &self.profile.constant;
        // Empty columns are the rule in sparse data, and harmless under a penalty.
        if !constant.is_empty() && (!self.profile.summary.is_sparse || self.penalty.is_zero()) {
            let (list, verb) = (self.profile.list(constant), if constant.len() == 1 { "is" } else { "are" });
            warnings.push(format!("{list} {verb} constant, and so cannot help to predict the target"));
        }
        if let (Some(Estimate { is_settled: false, .. }), Some(name)) = (&self.estimate, self.loss().setting_name()) {
            warnings.push(format!(
                "the estimate of {name} did not settle; the fit is for {name} = {:.4e}",
                self.profile.setting
            ));
        }
        warnings
    }
}
