//! Sets up a regression, and checks its data.

use std::borrow::Cow;
use std::sync::Arc;

use super::data::Given;
use super::model::Source;
use super::penalty::Columnwise;
use super::{Data, Loss, Penalty, Profile, Regression, RegressionPartition, Regulariser, Summary, WeightKind};
use crate::operator::Matrix;
use crate::partition::decode;
use crate::{Error, Options, Solution, Threads, UserError};

/// The setting with which the rows are first read, if it is yet to be estimated.
const FIRST_SETTING: f64 = 1.0;

/// A [`Regression`] that is being set up.
#[must_use = "nothing is checked until `build` is called"]
pub struct RegressionBuilder<'a> {
    rows: Given<'a>,
    form: Form,
}

/// All but the rows.
struct Form {
    loss: Loss,
    setting: Option<f64>,
    penalty: Penalty,
    columnwise: Columnwise,
    intercept: bool,
    weight_kind: Option<WeightKind>,
    names: Vec<String>,
    threads: Threads,
}

impl<'a> Regression<'a> {
    /// A model of `target` from `features`, which have a row for each observation. Labels may be any numbers. A logistic
    /// target within 0 and 1 holds proportions if it has more than two values, or a fraction and weights.
    pub fn builder(
        loss: Loss,
        features: impl Into<Matrix<'a>>,
        target: impl Into<Cow<'a, [f64]>>,
    ) -> RegressionBuilder<'a> {
        let form = Form {
            loss,
            setting: None,
            penalty: Penalty::default(),
            columnwise: Columnwise::default(),
            intercept: true,
            weight_kind: None,
            names: Vec::new(),
            threads: Threads::default(),
        };
        let rows = Given { matrix: features.into(), target: target.into(), weights: None, offset: None, trials: None };
        RegressionBuilder { rows, form }
    }
}

impl<'a> RegressionBuilder<'a> {
    /// The family's own number: Tweedie's power (1.5 by default), the negative binomial's α (by maximum likelihood) or
    /// Huber's δ (1.345 robust standard deviations of the residuals).
    pub fn setting(mut self, setting: f64) -> Self {
        self.form.setting = Some(setting);
        self
    }

    /// Adds l1·‖w‖₁, which sets coefficients to exactly zero.
    pub fn l1(mut self, l1: f64) -> Self {
        self.form.penalty.l1 = l1;
        self
    }

    /// Adds (l2/2)·‖w‖².
    pub fn l2(mut self, l2: f64) -> Self {
        self.form.penalty.l2 = l2;
        self
    }

    /// Multiplies l1 by a factor for each column.
    pub fn l1_factors(mut self, factors: Vec<f64>) -> Self {
        self.form.columnwise.l1 = factors;
        self
    }

    /// Multiplies l2 by a factor for each column.
    pub fn l2_factors(mut self, factors: Vec<f64>) -> Self {
        self.form.columnwise.l2 = factors;
        self
    }

    /// The columns that the penalty leaves out.
    pub fn unpenalised(mut self, columns: Vec<usize>) -> Self {
        self.form.columnwise.unpenalised = columns;
        self
    }

    /// Whether the penalty acts on each coefficient times its column's standard deviation. By default it does if
    /// [`trace`](Regression::trace) chooses it, and otherwise not. Coefficients are always in the columns' own units.
    pub fn standardize(mut self, standardize: bool) -> Self {
        self.form.columnwise.standardize = Some(standardize);
        self
    }

    /// The least and the greatest coefficient of each column, which may be infinite.
    pub fn bounds(mut self, bounds: Vec<(f64, f64)>) -> Self {
        self.form.columnwise.bounds = bounds;
        self
    }

    /// Whether the coefficients must not be negative.
    pub fn positive(mut self, positive: bool) -> Self {
        self.form.columnwise.positive = positive;
        self
    }

    /// Whether there is an intercept, which is never penalised. By default there is.
    pub fn intercept(mut self, intercept: bool) -> Self {
        self.form.intercept = intercept;
        self
    }

    /// A weight for each row. A row of weight 0 is absent.
    pub fn weights(mut self, weights: impl Into<Cow<'a, [f64]>>) -> Self {
        self.rows.weights = Some(weights.into());
        self
    }

    /// What the weights mean for standard errors. By default whole ones are frequencies, and others precisions.
    pub fn weight_kind(mut self, kind: WeightKind) -> Self {
        self.form.weight_kind = Some(kind);
        self
    }

    /// For logistic, the trials of each row, whose target is then its number of successes.
    pub fn trials(mut self, trials: impl Into<Cow<'a, [f64]>>) -> Self {
        self.rows.trials = Some(trials.into());
        self
    }

    /// A known part of each margin, such as the logarithm of an exposure. For softmax it is rows × classes.
    pub fn offset(mut self, offset: impl Into<Cow<'a, [f64]>>) -> Self {
        self.rows.offset = Some(offset.into());
        self
    }

    /// The names by which errors and warnings refer to the columns, in place of their numbers.
    pub fn feature_names(mut self, names: Vec<String>) -> Self {
        self.form.names = names;
        self
    }

    /// The threads on which [`build`](Self::build) reads the data.
    pub fn threads(mut self, threads: &Threads) -> Self {
        self.form.threads = threads.clone();
        self
    }

    /// Checks the data, in one pass. Errors count rows and columns from 0. A setting that has to be estimated takes a
    /// few fits.
    pub fn build(self) -> Result<Regression<'a>, Error> {
        let options = Options { threads: self.form.threads.requested(), ..Options::default() };
        self.build_with(|model, start| crate::solve(model).options(options.clone()).start(start).run())
    }

    /// The same, with `fit(model, start)` for those fits, so that they can be limited or interrupted.
    pub fn build_with(
        self,
        fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Regression<'a>, Error> {
        let Self { rows, form } = self;
        form.penalty.validate()?;
        let classes = rows.classes(form.loss)?;
        let data = Data::new(form.loss, form.first_setting()?, &classes, rows)?;
        let summary = Summary::of(&data, classes.len(), &form.names, &form.threads)?;
        form.finish(Source::Local(Arc::new(data)), classes, summary, fit)
    }

    /// These rows as one partition of many, whose sorted labels are `classes`.
    pub fn partition(self, classes: &[f64]) -> Result<RegressionPartition<'a>, Error> {
        let data = Data::new(self.form.loss, self.form.first_setting()?, classes, self.rows)?;
        Ok(RegressionPartition { data, classes: classes.len(), names: self.form.names })
    }

    /// The model of other rows than these: those of the partitions with these summaries, whose answers `round` sums.
    pub fn partitioned(
        self,
        classes: Vec<f64>,
        summaries: &[Vec<u8>],
        round: impl Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync + 'a,
    ) -> Result<Regression<'a>, Error> {
        let mut summaries = summaries.iter().map(|bytes| decode::<Summary>(bytes));
        let first = summaries.next().ok_or_else(|| Error::Input("there are no partitions".into()))??;
        let summary = summaries.try_fold(first, |all, next| all.merge(next?))?;
        let fit = |model: &Regression, start: &[f64]| crate::solve(model).start(start).run();
        self.form.finish(Source::Partitioned(Arc::new(round)), classes, summary, fit)
    }
}

impl Form {
    fn first_setting(&self) -> Result<f64, Error> {
        Ok(self.loss.known_setting(self.setting)?.unwrap_or(FIRST_SETTING))
    }

    fn finish<'a>(
        self,
        source: Source<'a>,
        classes: Vec<f64>,
        summary: Summary,
        fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Regression<'a>, Error> {
        let profile = Profile::new(self.loss, self.first_setting()?, classes, summary, self.intercept, self.names)?;
        let model = Regression {
            source,
            penalty: Regulariser::new(self.penalty, &self.columnwise, &profile)?,
            profile: Arc::new(profile),
            columnwise: Arc::new(self.columnwise),
            weight_kind: self.weight_kind,
            estimate: None,
            continuation: None,
        };
        if self.loss.known_setting(self.setting)?.is_some() {
            return Ok(model);
        }
        let mut model = model.with_estimated_setting(&self.threads, fit)?;
        if let Source::Local(data) = &mut model.source {
            Arc::get_mut(data).expect("the fits have ended").family = model.profile.family.clone();
        }
        Ok(model)
    }
}
