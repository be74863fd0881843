//! `cycloid predict`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::columns::{self, Column};
use super::input::{Block, Features, Input};
use super::model_file::Fitted;
use super::pictures;
use crate::data::{ReadFlags, Reading, Table, simplified};
use crate::error::{Error, Result, listed, refuse, require};
use crate::job::{Answer, Job, JobFlags, Status};
use crate::output::OutputFile;
use crate::output::text::counted;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid predict model.json examples/wdbc.csv --out predictions.csv")]
pub(crate) struct Arguments {
    /// A model that `cycloid fit --out` saved
    model: PathBuf,
    /// The rows. Columns are matched by name, and those that the model does not use are ignored
    data: PathBuf,
    /// Where to write the predictions [default: standard output]
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    /// A column to copy in front of the predictions, such as an identifier. May be repeated
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,
    /// The offset's column or file [default: the column that the fit used]
    #[arg(long, value_name = "COLUMN")]
    offset: Option<String>,
    /// The exposure's column or file [default: the column that the fit used]
    #[arg(long, value_name = "COLUMN")]
    exposure: Option<String>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

/// For each row its mean, or the probability of each class.
pub(super) struct Predictions<'m> {
    pub fitted: &'m Fitted,
    pub values: Vec<f64>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { model, data, .. } = arguments;
    let vectors = arguments.offset.iter().chain(&arguments.exposure);
    let inputs: Vec<&Path> = vectors.clone().map(Path::new).chain([model.as_path(), data.as_path()]).collect();
    let mut job = Job::new(format!("Predictions for {}", data.display()), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref().or((!arguments.job.json).then_some(Path::new("-"))))?;
    let fitted = Fitted::load(model)?;
    if fitted.reason != "converged" {
        job.warn(format!("the fit in {} did not converge ({})", model.display(), fitted.reason));
    }
    let remembered = fitted.offset.iter().chain(&fitted.exposure);
    let used =
        fitted.columns.iter().map(Column::name).chain(vectors.clone().chain(remembered.clone()).map(String::as_str));
    let is_unused = |kept: &&String| used.clone().all(|name| simplified(name) != simplified(kept));
    let kept = arguments.keep.iter().filter(is_unused).map(|name| (name.clone(), Reading::Verbatim));
    let categories = fitted.columns.iter().filter(|column| matches!(column, Column::Category { .. }));
    let readings = categories.map(|column| (column.name().to_owned(), Reading::Label)).chain(kept).collect();
    let read = &ReadFlags { readings, ..arguments.read.clone() };
    let mut input =
        Input::read(data, read, &vectors.chain(remembered).chain(&arguments.keep).collect::<Vec<_>>(), &mut job)?;
    if let Some(Block::Mapped(array)) = &input.block
        && array.columns != fitted.columns.len()
    {
        input = Input { table: crate::data::read(data, read)?, block: None };
    }

    let rows: Vec<usize> = (0..input.table.rows()).collect();
    let vector = |flag, given: &Option<String>, remembered: &Option<String>| match (given, remembered) {
        (Some(name), _) => input.vector(flag, name, read).map(Some),
        // The file of a fit holds the values of other rows, so only a column is looked for.
        (None, Some(name)) if input.table.find(name)?.is_some() => input.vector(flag, name, read).map(Some),
        (None, Some(name)) => {
            refuse!("the model was fitted with {flag} {name}, which {} lacks; pass {flag}", data.display())
        }
        (None, None) => Ok(None),
    };
    let offset = vector("--offset", &arguments.offset, &fitted.offset)?;
    let exposure = vector("--exposure", &arguments.exposure, &fitted.exposure)?;
    require!(exposure.is_none() || fitted.model == "poisson", "--exposure is for poisson models; try --offset");
    require!(offset.is_none() || !fitted.is_softmax(), "--offset would shift all classes of a softmax alike");
    let offset = input.offset(offset.as_ref(), exposure.as_ref(), &rows)?;
    let kept = kept_columns(&input.table, &arguments.keep)?;
    let features = match input.block {
        Some(block) => block.into_features(data, &fitted.columns, &mut job)?,
        None => {
            let positions = positions(&input.table, &fitted.columns)?;
            Features::Owned(columns::encode(input.table, &rows, &fitted.columns, &positions)?)
        }
    };
    let values = fitted.coefficients()?.predict(&features.matrix()?, offset.as_deref(), &job.threads());
    let predictions = Predictions::new(&fitted, values.map_err(|objection| features.explain(data, objection))?);
    if let Some(at) = predictions.values.iter().position(|value| !value.is_finite()) {
        let row = at / predictions.width() + 1;
        let overflow = cycloid::Error::Input(format!("the prediction for row {row} overflows; check that row's units"));
        return Err(features.explain(data, overflow));
    }

    let mut text = String::new();
    if let Some(out) = out {
        job.saved(predictions.write(&out, &kept));
        if !out.is_standard_output() {
            text = format!("{} of {} in {}\n", counted(rows.len(), "prediction"), fitted.target, out.path().display());
        }
    }
    let json = if arguments.job.json { predictions.fields() } else { json!({}) };
    job.finish(Status::Succeeded, Answer { text, json }, |page| pictures::draw_predictions(page, &predictions))
}

/// Where the model's columns are: by name, or in order if the file has no names and just as many columns.
fn positions(table: &Table, columns: &[Column]) -> Result<Vec<usize>> {
    if !table.has_names() && table.columns().len() == columns.len() {
        return Ok(table.columns().to_vec());
    }
    let found: Vec<Option<usize>> = table.find_all(columns.iter().map(Column::name))?;
    let missing = listed(columns.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(column, _)| column.name()));
    found.into_iter().collect::<Option<_>>().ok_or_else(|| {
        let present = listed(table.columns().iter().map(|&column| table.name(column)));
        Error(format!("{} lacks the model's columns {missing}; it has {present}", table.path().display()))
    })
}

fn kept_columns(table: &Table, names: &[String]) -> Result<Vec<(String, Vec<String>)>> {
    let copy = |name: &String| {
        let column = table.column(name).map_err(|cause| Error(format!("--keep: {cause}")))?;
        Ok((table.name(column).to_owned(), (0..table.rows()).map(|row| table.cell(row, column).label()).collect()))
    };
    names.iter().map(copy).collect()
}

impl<'m> Predictions<'m> {
    fn new(fitted: &'m Fitted, mut values: Vec<f64>) -> Self {
        if fitted.classes.len() == 2 && !fitted.is_softmax() {
            values = values.iter().flat_map(|&positive| [1.0 - positive, positive]).collect();
        }
        Self { fitted, values }
    }

    fn width(&self) -> usize {
        self.fitted.classes.len().max(1)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks(self.width())
    }

    fn write(&self, out: &OutputFile, kept: &[(String, Vec<String>)]) -> Result<()> {
        let classes = &self.fitted.classes;
        let probabilities = classes.iter().map(|class| format!("probability_{class}"));
        let header = kept.iter().map(|(name, _)| name.clone()).chain(["prediction".into()]).chain(probabilities);
        out.write_csv(header, |csv| {
            self.rows().enumerate().try_for_each(|(row, values)| {
                kept.iter().try_for_each(|(_, cells)| csv.text(&cells[row]))?;
                if let Some(class) = classes.get(likeliest(values)) {
                    csv.text(class)?;
                }
                csv.numbers(values)?;
                csv.end_row()
            })
        })
    }

    fn fields(&self) -> Value {
        let mut fields =
            json!({ "model": self.fitted.model, "target": self.fitted.target, "rows": self.rows().count() });
        let classes = self.fitted.class_values();
        if classes.is_empty() {
            fields["predictions"] = self.values.as_slice().into();
        } else {
            fields["predictions"] = self.rows().map(|row| classes[likeliest(row)].clone()).collect();
            fields["probabilities"] = self.rows().collect();
            fields["classes"] = classes.into();
        }
        fields
    }
}

/// The position of the first of the greatest probabilities.
pub(super) fn likeliest(probabilities: &[f64]) -> usize {
    (0..probabilities.len()).fold(0, |best, at| if probabilities[at] > probabilities[best] { at } else { best })
}
