//! From a file and the flags that give its columns their roles, to the arrays of a regression.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid::Threads;
use cycloid::model::{Loss, Regression};

use super::columns::{self, Cells, Column};
use super::input::{Block, Features, Input, Vector};
use crate::data::{ReadFlags, Reading, svmlight};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::job::{Job, non_negative};

/// The most classes of a softmax. More than this are a measurement, taken for labels by mistake.
const MOST_CLASSES: usize = 1000;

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
    /// A column to leave out. Repeat the flag, or separate names by commas
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// A column whose values are categories even if they look like numbers. May be repeated, like --drop
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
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
    pub no_intercept: bool,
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
}

pub(crate) struct Observations {
    loss: Loss,
    path: PathBuf,
    pub(super) features: Features,
    pub(super) columns: Vec<Column>,
    pub target_name: String,
    /// For a classifier, the position of each row's label among the `classes`.
    pub target: Vec<f64>,
    pub classes: Vec<String>,
    pub weights: Option<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
    /// Those of positive weight.
    pub rows: usize,
}

impl Observations {
    /// Under a penalty every level of a category gets an indicator; without one the first is the baseline.
    pub(crate) fn read(
        loss: Loss,
        path: &Path,
        flags: &ReadFlags,
        roles: &ModelFlags,
        is_penalised: bool,
        job: &mut Job,
    ) -> Result<Self> {
        require!(roles.exposure.is_none() || loss == Loss::Poisson, "--exposure is for poisson; try --offset");
        require!(
            roles.offset.is_none() || loss != Loss::Softmax,
            "--offset would shift all classes of a softmax alike"
        );
        let vectors = roles.vectors().into_iter().filter_map(|(_, name)| name.as_ref());
        let named: Vec<&String> = vectors.chain(&roles.drop).chain(&roles.categorical).collect();
        let labels = roles.categorical.iter().flat_map(|list| list.split(',').chain([list.as_str()]));
        let flags =
            &ReadFlags { readings: labels.map(|name| (name.into(), Reading::Label)).collect(), ..flags.clone() };
        let input = Input::read(path, flags, &named, job)?;
        let [target, weights, offset, exposure] =
            roles.vectors().map(|(flag, name)| name.as_ref().map(|name| input.vector(flag, name, flags)).transpose());
        let (target, weights, offset, exposure) =
            (target?.map_or_else(|| own_target(&input), Ok)?, weights?, offset?, exposure?);
        let (dropped, declared) = (
            named_columns(&input, "--drop", &roles.drop)?,
            named_columns(&input, "--categorical", &roles.categorical)?,
        );
        let has_role: Vec<usize> = [Some(&target), weights.as_ref(), offset.as_ref(), exposure.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(Vector::column)
            .collect();

        let mut rows: Vec<usize> = (0..input.table.rows()).collect();
        let weights = weights
            .map(|vector| vector.cells(&input, &rows).numbers(|weight| weight >= 0.0, "a weight must be zero or more"));
        let mut weights = weights.transpose()?;
        if let Some(weights) = &mut weights {
            rows.retain(|&row| weights[row] > 0.0);
            weights.retain(|&weight| weight > 0.0);
            require!(!rows.is_empty(), "{}: every weight is 0, so there are no rows to fit", path.display());
        }
        let labels = target.cells(&input, &rows);
        let is_declared = target.column().is_some_and(|column| declared.contains(&column));
        let target_name = match &target {
            Vector::File(file) if !file.has_names() => {
                file.path().file_stem().unwrap_or_default().display().to_string()
            }
            _ => labels.name().to_owned(),
        };
        let (mut target, classes) = responses(labels, loss, is_declared, job)?;
        let mut offset = input.offset(offset.as_ref(), exposure.as_ref(), &rows)?;

        let Input { table, block } = input;
        let (features, columns) = if let Some(block) = block {
            // A matrix that exists already keeps its absent rows, with weight 0 and any valid values.
            let all = table.rows();
            weights = weights.map(|weights| spread(&weights, &rows, all, 0.0));
            offset = offset.map(|offset| spread(&offset, &rows, all, 0.0));
            target = spread(&target, &rows, all, target[0]);
            let columns = block.columns();
            require!(!columns.is_empty(), "{} has labels but no features", path.display());
            (block.into_features(path, &columns, job)?, columns)
        } else {
            let is_feature = |column: &usize| !has_role.contains(column) && !dropped.contains(column);
            let positions: Vec<usize> = table.columns().iter().copied().filter(is_feature).collect();
            let learn = |&column: &usize| {
                Column::learn(
                    Cells { table: &table, column, rows: &rows },
                    declared.contains(&column),
                    !is_penalised,
                    job,
                )
            };
            let columns: Vec<Column> = positions.iter().map(learn).collect::<Result<_>>()?;
            require!(
                columns.iter().any(|column| column.width() > 0),
                "{} has no column left to predict from",
                path.display()
            );
            (Features::Owned(columns::encode(table, &rows, &columns, &positions)?), columns)
        };
        Ok(Self {
            loss,
            path: path.into(),
            features,
            columns,
            target_name,
            target,
            classes,
            weights,
            offset,
            rows: rows.len(),
        })
    }

    pub(crate) fn feature_names(&self) -> Vec<String> {
        self.columns.iter().flat_map(Column::features).collect()
    }

    pub(crate) fn model(&self, terms: &ModelFlags, threads: &Threads) -> Result<Regression<'_>> {
        let mut builder = Regression::builder(self.loss, self.features.matrix()?, self.target.as_slice())
            .l1(terms.l1)
            .l2(terms.l2)
            .intercept(!terms.no_intercept)
            .positive(terms.positive)
            .feature_names(self.feature_names())
            .threads(threads);
        if let Some(weights) = &self.weights {
            builder = builder.weights(weights.as_slice());
        }
        if let Some(offset) = &self.offset {
            builder = builder.offset(offset.as_slice());
        }
        builder.build().map_err(|objection| self.features.explain(&self.path, objection))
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

/// The columns that a flag lists. A comma separates names, unless it is part of one.
fn named_columns(input: &Input, flag: &str, lists: &[String]) -> Result<Vec<usize>> {
    require!(lists.is_empty() || input.block.is_none(), "{flag} needs a table, and svmlight data is none");
    let mut columns = Vec::new();
    for list in lists {
        let names = if input.table.find(list)?.is_some() { vec![list.as_str()] } else { list.split(',').collect() };
        for name in names {
            columns.push(input.table.column(name).map_err(|cause| Error(format!("{flag}: {cause}")))?);
        }
    }
    Ok(columns)
}

/// The target as numbers, and the classes for which they stand.
fn responses(cells: Cells, loss: Loss, is_declared: bool, job: &mut Job) -> Result<(Vec<f64>, Vec<String>)> {
    match loss {
        Loss::Logistic | Loss::Softmax => {}
        Loss::Poisson => return Ok((cells.numbers(|count| count >= 0.0, "a count must be zero or more")?, Vec::new())),
        _ => return Ok((cells.numbers(|_| true, "")?, Vec::new())),
    }
    if !is_declared {
        cells.are_numbers()?;
    }
    let classes = cells.levels(is_declared, job)?;
    let place = format!("{}, column {}", cells.table.path().display(), quoted(cells.name()));
    let (count, shown) = (classes.len(), listed(&classes));
    require!(count > 1, "{place}: there is only one class, {shown}; a classifier needs at least two");
    require!(count <= MOST_CLASSES, "{place}: {count} classes are past the limit of {MOST_CLASSES}; try `fit linear`");
    require!(
        count == 2 || loss == Loss::Softmax,
        "{place}: logistic needs two classes, but there are {count}: {shown}; correct the labels, or use `fit softmax`"
    );
    Ok((cells.codes(&classes)?, classes))
}

/// The values of some rows, among `all` rows.
fn spread(values: &[f64], rows: &[usize], all: usize, elsewhere: f64) -> Vec<f64> {
    let mut spread = vec![elsewhere; all];
    rows.iter().zip(values).for_each(|(&row, &value)| spread[row] = value);
    spread
}
