//! From a file and the flags that give its columns their roles, to the arrays of a regression.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid::Threads;
use cycloid::model::{Loss, Regression};
use cycloid_kit::observations::{Learned, Roles, Sample, Vector};
use cycloid_kit::predict::takes_exposure;
use cycloid_kit::terms::{Choice, Coding, Encoder, ModelFormula, Plan};

use super::input::{Block, Features, Input};
use crate::data::flags::{MissingFlag, columns_named, label_readings};
use crate::data::{ReadFlags, svmlight};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::job::{Job, non_negative};

/// Parses the name of a model.
pub(crate) fn losses() -> impl TypedValueParser<Value = Loss> {
    PossibleValuesParser::new(["linear", "logistic", "softmax", "poisson"]).try_map(|name| name.to_lowercase().parse())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelFlags {
    /// The column to predict. This and the next three may also name a file of one column, such as y.npy
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// The weight of each row. A row of weight 0 is absent
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,
    /// A term that is added to each row's linear predictor
    #[arg(long, value_name = "COLUMN")]
    pub offset: Option<String>,
    /// The time or size over which a Poisson count was taken; its logarithm is an offset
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
    /// The penalty on the sum of the coefficients' absolute values, which sets some to zero
    #[arg(long, value_name = "A", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    pub l1: f64,
    /// The penalty on half the sum of their squares
    #[arg(long, value_name = "A", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    pub l2: f64,
    /// Keep the coefficients at zero or above
    #[arg(long)]
    pub positive: bool,
    /// Fit no intercept
    #[arg(long)]
    no_intercept: bool,
}

impl ModelFlags {
    pub(crate) fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    fn vectors(&self) -> [(&'static str, &Option<String>); 4] {
        let Self { target, weights, offset, exposure, .. } = self;
        [("--target", target), ("--weights", weights), ("--offset", offset), ("--exposure", exposure)]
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
    ) -> Result<(Plan, Roles)> {
        let [target, weights, offset, exposure] =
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
        let (features, dropped) =
            (columns_named(table, "--features", &self.features)?, columns_named(table, "--drop", &self.drop)?);
        let mut excluded = roles.columns();
        excluded.retain(|column| !features.contains(column));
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
}

impl Observations {
    /// Under a penalty every level of a category gets an indicator; without one the first is the baseline.
    pub(crate) fn read(
        loss: Loss,
        path: &Path,
        read: &ReadFlags,
        flags: &ModelFlags,
        is_penalised: bool,
        job: &mut Job,
    ) -> Result<Self> {
        require!(
            flags.exposure.is_none() || takes_exposure(loss),
            "--exposure is for models such as poisson, not for {}; try --offset",
            loss.name()
        );
        let formula = flags.formula.as_deref().map(ModelFormula::parse).transpose()?;
        let vectors = flags.vectors().into_iter().filter_map(|(_, name)| name.as_ref());
        let choices = flags.drop.iter().chain(&flags.categorical).chain(&flags.features).chain(&flags.formula);
        let read = &ReadFlags { readings: label_readings(&flags.categorical, formula.as_ref()), ..read.clone() };
        let input = Input::read(path, read, &vectors.chain(choices.clone()).collect::<Vec<_>>(), job)?;
        require!(
            input.block.is_none() || choices.count() == 0,
            "--formula, --features, --drop and --categorical need a table, and svmlight data is none"
        );
        let (plan, roles) = flags.plan(loss, &input, read, formula.as_ref())?;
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
        let learned = sample.learn(flags.missing.missing)?;
        learned.warnings.iter().for_each(|warning| job.warn(warning));
        let mut encoder = learned.encoder(Coding::for_penalty(is_penalised))?;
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
        let (target, weights, offset) = (data.target, data.weights, data.offset);
        Ok(Self { loss, path: path.into(), features, encoder, learned, target_name, target, weights, offset })
    }

    pub(crate) fn feature_names(&self) -> Vec<String> {
        self.encoder.features()
    }

    pub(crate) fn has_intercept(&self) -> bool {
        self.learned.plan.intercept
    }

    pub(crate) fn model(&self, terms: &ModelFlags, threads: &Threads) -> Result<Regression<'_>> {
        let mut builder = Regression::builder(self.loss, self.features.matrix()?, self.target.as_slice())
            .l1(terms.l1)
            .l2(terms.l2)
            .intercept(self.has_intercept())
            .positive(terms.positive)
            .feature_names(self.feature_names())
            .threads(threads);
        if let Some(weights) = &self.weights {
            builder = builder.weights(weights.as_slice());
        }
        if let Some(offset) = &self.offset {
            builder = builder.offset(offset.as_slice());
        }
        builder
            .build()
            .map_err(|objection| self.features.explain(Error(format!("{}: {objection}", self.path.display()))))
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
