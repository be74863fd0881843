//! From a file and the flags that give its columns their roles, to the arrays of a regression.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid::model::{Loss, Regression, RegressionBuilder, WeightKind};
use cycloid::{Solution, Threads};
use cycloid_kit::observations::{Learned, Roles, Sample, TRIALS, Vector};
use cycloid_kit::predict::takes_exposure;
use cycloid_kit::terms::{Choice, Coding, Encoder, ModelFormula, Plan};

use super::input::{Block, Features, Input};
use super::penalty::PenaltyFlags;
use crate::data::flags::{MissingFlag, columns_named, label_readings};
use crate::data::{ReadFlags, svmlight};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::job::Job;

/// Parses the name of a model.
pub(crate) fn losses() -> impl TypedValueParser<Value = Loss> {
    PossibleValuesParser::new(Loss::ALL.iter().map(|loss| loss.name())).try_map(|name| name.parse())
}

fn weight_kinds() -> impl TypedValueParser<Value = WeightKind> {
    PossibleValuesParser::new(["frequency", "precision", "sampling"]).try_map(|name| name.parse())
}

/// What a command asks of the rows, besides the model's flags.
#[derive(Default)]
pub(crate) struct Needs<'n> {
    /// Whether it chooses a penalty of its own.
    pub chooses_penalty: bool,
    /// Flags that name columns of labels, with those names.
    pub labels: Vec<(&'static str, &'n String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelFlags {
    /// The column to predict. This and the next columns may also name a file of one column, such as y.npy
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// The weight of each row. A row of weight 0 is absent
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,
    /// What the weights mean for standard errors [default: frequency if all are whole, and otherwise precision]
    #[arg(long, value_name = "KIND", value_parser = weight_kinds(), requires = "weights")]
    weight_kind: Option<WeightKind>,
    /// For logistic, the trials of each row, whose target then counts its successes
    #[arg(long, value_name = "COLUMN")]
    trials: Option<String>,
    /// A term that is added to each row's linear predictor
    #[arg(long, value_name = "COLUMN")]
    pub offset: Option<String>,
    /// The time or size over which a count or an amount was taken; its logarithm is an offset
    #[arg(long, value_name = "COLUMN")]
    pub exposure: Option<String>,
    /// The target and the terms, as in "y ~ a*b + C(zone, base=4) + bs(age, df=5) + log(km)"
    #[arg(long, value_name = "FORMULA", conflicts_with = "features", allow_hyphen_values = true)]
    formula: Option<String>,
    /// Use only these columns. Repeat the flag, or separate names by commas
    #[arg(long, value_name = "COLUMN")]
    features: Vec<String>,
    /// A column to leave out. Repeat the flag, or separate names by commas
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// A column whose values are categories even if they look like numbers. May be repeated, like --drop
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
    #[command(flatten)]
    missing: MissingFlag,
    /// For tweedie, the power of the mean to which the variance is proportional, between 1 and 2 [default: 1.5]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    power: Option<f64>,
    /// For negative-binomial, the α of the variance μ + αμ² [default: by maximum likelihood]
    #[arg(long, value_name = "A", allow_negative_numbers = true)]
    alpha: Option<f64>,
    /// For huber, the residual beyond which a row is an outlier [default: 1.345 robust standard deviations]
    #[arg(long, value_name = "D", allow_negative_numbers = true)]
    delta: Option<f64>,
    /// Fit no intercept
    #[arg(long)]
    no_intercept: bool,
}

impl ModelFlags {
    /// The family's own setting, if it is given.
    fn setting(&self, loss: Loss) -> Result<Option<f64>> {
        let mut own = None;
        for (name, value) in [("power", self.power), ("alpha", self.alpha), ("delta", self.delta)] {
            require!(value.is_none() || loss.setting_name() == Some(name), "{} has no --{name}", loss.name());
            own = own.or(value);
        }
        Ok(own)
    }

    fn vectors(&self) -> [(&'static str, &Option<String>); 5] {
        let Self { target, weights, offset, exposure, trials, .. } = self;
        [
            ("--target", target),
            ("--weights", weights),
            ("--offset", offset),
            ("--exposure", exposure),
            ("--trials", trials),
        ]
    }

    /// The files that these flags may name.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.vectors().into_iter().filter_map(|(_, name)| name.as_ref().map(Path::new))
    }

    /// What each column of the input is for.
    fn plan(
        &self,
        loss: Loss,
        input: &Input,
        read: &ReadFlags,
        formula: Option<&ModelFormula>,
        needs: &Needs,
    ) -> Result<(Plan, Roles)> {
        let [target, weights, offset, exposure, trials] =
            self.vectors().map(|(flag, name)| name.as_ref().map(|name| input.vector(flag, name, read)).transpose());
        let (table, target, has_response) = (&input.table, target?, formula.is_some_and(ModelFormula::has_response));
        let categorical = columns_named(table, "--categorical", &self.categorical)?;
        let column = target.as_ref().and_then(Vector::column);
        let mut roles = Roles {
            loss: Some(loss),
            target: if target.is_some() || has_response { target } else { Some(own_target(input)?) },
            is_target_categorical: column.is_some_and(|column| categorical.contains(&column)),
            weights: weights?,
            offset: offset?,
            exposure: exposure?,
            ..Roles::default()
        };
        roles.numbers.extend(trials?.map(|trials| (TRIALS.into(), trials)));
        for &(flag, name) in &needs.labels {
            roles.labels.insert(flag.into(), input.vector(flag, name, read)?);
        }
        let (features, dropped) =
            (columns_named(table, "--features", &self.features)?, columns_named(table, "--drop", &self.drop)?);
        let mut excluded = roles.columns();
        // A column of clusters that is named as a category is a feature too.
        let is_label = |column: &usize| roles.labels.values().any(|labels| labels.column() == Some(*column));
        excluded.retain(|column| !(features.contains(column) || (categorical.contains(column) && is_label(column))));
        excluded.extend(&dropped);
        let features = (input.block.is_some() || !features.is_empty()).then_some(&features[..]);
        let choice = Choice {
            formula,
            features,
            excluded: &excluded,
            categorical: &categorical,
            no_intercept: self.no_intercept,
        };
        let plan = Plan::new(table, choice)?;

        let target = column.map(|column| table.name(column));
        if let Some(response) = &plan.response {
            let is_same = self.target.is_none() || target == Some(response.name());
            require!(is_same, "the formula names the target, {}; leave out --target", quoted(response.name()));
            roles.target = None;
        } else if let Some(target) = target {
            require!(
                !plan.columns().contains(&target),
                "{} is the target, and cannot be a feature too",
                quoted(target)
            );
        }
        if formula.is_some() {
            let (used, mut dropped) = (plan.columns(), dropped.iter().map(|&column| table.name(column)));
            if let Some(name) = dropped.find(|name| used.contains(name)) {
                refuse!("the formula names {}, which --drop leaves out; take it out of the formula", quoted(name));
            }
        }
        Ok((plan, roles))
    }
}

pub(crate) struct Observations {
    loss: Loss,
    path: PathBuf,
    pub(super) features: Features,
    pub(super) encoder: Encoder,
    pub learned: Learned,
    pub target_name: String,
    /// For a classifier, the position of each row's label among the classes.
    pub target: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
    /// The trials, and the codes of each column of labels under its flag.
    others: BTreeMap<String, Vec<f64>>,
}

impl Observations {
    /// Under a penalty every level of a category gets an indicator; without one the first is the baseline.
    pub(crate) fn read(
        loss: Loss,
        path: &Path,
        read: &ReadFlags,
        flags: &ModelFlags,
        penalty: &PenaltyFlags,
        needs: &Needs,
        job: &mut Job,
    ) -> Result<Self> {
        require!(
            flags.exposure.is_none() || takes_exposure(loss),
            "--exposure is for models such as poisson, not for {}; try --offset",
            loss.name()
        );
        require!(flags.trials.is_none() || loss == Loss::Logistic, "--trials is for logistic, not for {}", loss.name());
        flags.setting(loss)?;
        let formula = flags.formula.as_deref().map(ModelFormula::parse).transpose()?;
        let vectors = flags
            .vectors()
            .into_iter()
            .filter_map(|(_, name)| name.as_ref())
            .chain(needs.labels.iter().map(|label| label.1));
        let choices = flags.drop.iter().chain(&flags.categorical).chain(&flags.features).chain(&flags.formula);
        let read = &ReadFlags { readings: label_readings(&flags.categorical, formula.as_ref()), ..read.clone() };
        let input = Input::read(path, read, &vectors.chain(choices.clone()).collect::<Vec<_>>(), job)?;
        require!(
            input.block.is_none() || choices.count() == 0,
            "--formula, --features, --drop and --categorical need a table, and svmlight data is none"
        );
        let (plan, roles) = flags.plan(loss, &input, read, formula.as_ref(), needs)?;
        require!(
            loss != Loss::Softmax || (roles.offset.is_none() && plan.offsets().is_empty()),
            "an offset would shift all classes of a softmax alike"
        );
        let target_name = match &roles.target {
            Some(Vector::Apart(file)) if !file.has_names() => {
                file.path().file_stem().unwrap_or_default().display().to_string()
            }
            Some(Vector::Apart(file)) => file.name(file.columns()[0]).into(),
            Some(Vector::Column(column)) => input.table.name(*column).into(),
            None => plan.response.as_ref().map_or("", |response| response.name()).into(),
        };

        let (Input { table, block }, file) = (input, path.display());
        let all = table.rows();
        let sample = Sample::new(table, &plan, roles)?;
        let mut learned = sample.learn(flags.missing.missing)?;
        learned.keep_baselines(penalty.unpenalised_names());
        learned.warnings.iter().for_each(|warning| job.warn(warning));
        let mut encoder = learned.encoder(Coding::for_penalty(penalty.is_penalised() || needs.chooses_penalty))?;
        let mut data = sample.observe(&learned, &encoder)?;
        let features = if let Some(block) = block {
            data.restore_absent_rows(all);
            encoder = block.encoder();
            require!(encoder.width() > 0, "{file} has labels but no features");
            block.into_features(path, &encoder, job)?
        } else {
            require!(
                encoder.width() > 0 || (formula.is_some() && plan.intercept),
                "{file} has no column left to predict from"
            );
            Features::Owned(data.features.into_matrix()?)
        };
        let (target, weights, offset, others) = (data.target, data.weights, data.offset, data.others);
        Ok(Self { loss, path: path.into(), features, encoder, learned, target_name, target, weights, offset, others })
    }

    pub(crate) fn feature_names(&self) -> Vec<String> {
        self.encoder.features()
    }

    pub(crate) fn has_intercept(&self) -> bool {
        self.learned.plan.intercept
    }

    /// The codes of the column of labels that a flag named.
    pub(super) fn labels(&self, flag: &str) -> Option<Vec<usize>> {
        Some(self.others.get(flag)?.iter().map(|&code| code as usize).collect())
    }

    pub(super) fn trials(&self) -> Option<&[f64]> {
        self.others.get(TRIALS).map(Vec::as_slice)
    }

    pub(crate) fn builder(
        &self,
        terms: &ModelFlags,
        penalty: &PenaltyFlags,
        threads: &Threads,
    ) -> Result<RegressionBuilder<'_>> {
        let mut builder = Regression::builder(self.loss, self.features.matrix()?, self.target.as_slice())
            .intercept(self.has_intercept())
            .feature_names(self.feature_names())
            .threads(threads);
        if let Some(weights) = &self.weights {
            builder = builder.weights(weights.as_slice());
        }
        if let Some(kind) = terms.weight_kind {
            builder = builder.weight_kind(kind);
        }
        if let Some(offset) = &self.offset {
            builder = builder.offset(offset.as_slice());
        }
        if let Some(trials) = self.trials() {
            builder = builder.trials(trials);
        }
        if let Some(setting) = terms.setting(self.loss)? {
            builder = builder.setting(setting);
        }
        penalty.apply(builder, &self.encoder)
    }

    /// Builds the model. `fit` serves a family that estimates its setting.
    pub(crate) fn build<'a>(
        &self,
        builder: RegressionBuilder<'a>,
        fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, cycloid::Error>,
    ) -> Result<Regression<'a>> {
        let explain = |objection| self.features.explain(Error(format!("{}: {objection}", self.path.display())));
        builder.build_with(fit).map_err(explain)
    }
}

/// The target of a file for which the user named none.
fn own_target(input: &Input) -> Result<Vector> {
    let (table, file) = (&input.table, input.table.path().display());
    match input.block {
        Some(Block::Sparse(_)) => Ok(Vector::Column(table.column(svmlight::LABEL)?)),
        Some(Block::Mapped(_)) => {
            refuse!("pass --target with a file such as y.npy, or the number of a column of {file}")
        }
        None => {
            let names = listed(table.columns().iter().map(|&column| table.name(column)));
            refuse!("pass --target with the column to predict; {file} has {names}")
        }
    }
}
