//! Linear, logistic, softmax and Poisson regression.

use std::borrow::Cow;
use std::sync::Arc;

use super::partition::RemoteRows;
use super::{Coefficients, Data, Evaluator, Loss, Penalty, Profile, Reduce, Rows, Summary};
use crate::error::require;
use crate::model::messages::Round;
use crate::operator::Matrix;
use crate::{Domain, Error, Geometry, Model, Objective, Threads};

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
    pub(super) penalty: Penalty,
}

#[derive(Clone)]
pub(super) enum Source<'a> {
    Local(Arc<Data<'a>>),
    Partitioned(Arc<Round<'a>>),
}

/// A [`Regression`] that is being set up.
#[must_use = "nothing is checked until `build` is called"]
pub struct RegressionBuilder<'a> {
    loss: Loss,
    rows: (Matrix<'a>, Cow<'a, [f64]>),
    penalty: Penalty,
    intercept: bool,
    positive: bool,
    weights: Option<Cow<'a, [f64]>>,
    offset: Option<Cow<'a, [f64]>>,
    names: Vec<String>,
    threads: Threads,
}

impl<'a> RegressionBuilder<'a> {
    /// Adds l1·‖w‖₁, which sets coefficients to exactly zero.
    pub fn l1(mut self, l1: f64) -> Self {
        self.penalty.l1 = l1;
        self
    }

    /// Adds (l2/2)·‖w‖².
    pub fn l2(mut self, l2: f64) -> Self {
        self.penalty.l2 = l2;
        self
    }

    /// Whether there is an intercept, which is never penalised. By default there is.
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Whether the coefficients must not be negative.
    pub fn positive(self, positive: bool) -> Self {
        Self { positive, ..self }
    }

    /// A weight for each row. A row of weight 0 is absent.
    pub fn weights(self, weights: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// A known part of each margin, such as the logarithm of an exposure. For softmax it is rows × classes.
    pub fn offset(self, offset: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { offset: Some(offset.into()), ..self }
    }

    /// The names by which errors and warnings refer to the columns, in place of their numbers.
    pub fn feature_names(self, names: Vec<String>) -> Self {
        Self { names, ..self }
    }

    /// The threads on which [`build`](Self::build) reads the data.
    pub fn threads(self, threads: &Threads) -> Self {
        Self { threads: threads.clone(), ..self }
    }

    /// Checks the data, in one pass. Errors count rows and columns from 0.
    pub fn build(self) -> Result<Regression<'a>, Error> {
        let Self { loss, rows: (matrix, target), weights, offset, names, .. } = self;
        let penalty = self.penalty.validate()?;
        let classes = loss.classes(&target, weights.as_deref())?;
        let data = Data::new((loss, &classes), matrix, target, weights, offset)?;
        let summary = Summary::of(&data, classes.len(), &names, &self.threads)?;
        let profile = Profile::new((loss, classes), summary, (self.intercept, self.positive), names)?;
        Ok(Regression { source: Source::Local(Arc::new(data)), profile: Arc::new(profile), penalty })
    }
}

impl<'a> Regression<'a> {
    /// A model of `target` from `features`, which have a row for each observation. Labels may be any numbers.
    pub fn builder(loss: Loss, features: Matrix<'a>, target: impl Into<Cow<'a, [f64]>>) -> RegressionBuilder<'a> {
        RegressionBuilder {
            loss,
            rows: (features, target.into()),
            penalty: Penalty::default(),
            intercept: true,
            positive: false,
            weights: None,
            offset: None,
            names: Vec::new(),
            threads: Threads::default(),
        }
    }

    /// The same data with another penalty. Nothing is copied or read again.
    pub fn with_penalty(&self, l1: f64, l2: f64) -> Result<Self, Error> {
        Ok(Self { penalty: Penalty { l1, l2 }.validate()?, ..self.clone() })
    }

    /// The loss.
    pub fn loss(&self) -> Loss {
        self.profile.loss
    }

    /// The penalty.
    pub fn penalty(&self) -> Penalty {
        self.penalty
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
        let rows: Box<dyn Reduce> = match &self.source {
            Source::Local(data) => Box::new(Rows::new(data, threads)),
            Source::Partitioned(round) => Box::new(RemoteRows(&**round)),
        };
        Evaluator::new(self.profile.clone(), self.penalty, rows)
    }

    pub(super) fn require_point(&self, x: &[f64]) -> Result<(), Error> {
        let (given, needed) = (x.len(), self.profile.dimension());
        require!(given == needed, "x has {given} entries, but the model has {needed} variables");
        Ok(())
    }

    /// `coefficient` for each coefficient, and then `intercept` for each intercept.
    fn for_each_variable(&self, coefficient: f64, intercept: f64) -> Vec<f64> {
        let mut values = vec![coefficient; self.profile.coefficients()];
        values.resize(self.profile.dimension(), intercept);
        values
    }
}

impl Model for Regression<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        Box::new(self.evaluator(threads))
    }

    fn start(&self) -> Vec<f64> {
        self.profile.start()
    }

    fn domain(&self) -> Domain {
        if !self.profile.positive {
            return Domain::Reals;
        }
        let (lower, upper) =
            (self.for_each_variable(0.0, f64::NEG_INFINITY), vec![f64::INFINITY; self.profile.dimension()]);
        Domain::Box { lower, upper }
    }

    fn l1(&self) -> Vec<f64> {
        if self.penalty.l1 > 0.0 { self.for_each_variable(self.penalty.l1, 0.0) } else { Vec::new() }
    }

    fn fitted_geometry(&self, threads: &Threads) -> Result<Option<Box<dyn Geometry + '_>>, Error> {
        Ok(Some(self.geometry(threads)?))
    }

    fn total_weight(&self) -> f64 {
        self.profile.weight
    }

    fn noise(&self) -> crate::model::Noise {
        if self.loss() != Loss::Linear {
            return crate::model::Noise::Known;
        }
        crate::model::Noise::Normal {
            observations: self.profile.weight,
            l2: self.for_each_variable(self.penalty.l2, 0.0),
        }
    }

    fn redundant(&self) -> Vec<Vec<usize>> {
        let (classes, columns) = (self.outputs(), self.columns());
        let free_columns = if self.penalty.is_zero() && !self.profile.positive { columns } else { 0 };
        let coefficients = (0..free_columns).map(|j| (0..classes).map(|k| k * columns + j).collect());
        let intercepts = self.profile.intercept.then(|| (classes * columns..self.profile.dimension()).collect());
        coefficients.chain(intercepts).filter(|_| self.loss() == Loss::Softmax).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let constant: Vec<usize> = (0..self.columns()).filter(|&j| self.profile.spread[j] == 0.0).collect();
        // Empty columns are the rule in sparse data, and harmless under a penalty.
        if constant.is_empty() || (self.profile.summary.is_sparse && !self.penalty.is_zero()) {
            return Vec::new();
        }
        let verb = if constant.len() == 1 { "is" } else { "are" };
        vec![format!("{} {verb} constant, and so cannot help to predict the target", self.profile.list(&constant))]
    }
}
