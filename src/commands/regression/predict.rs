//! `cycloid predict`.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid_kit::model_file::{Saved, class_values};
use cycloid_kit::predict::NewRows;
use cycloid_kit::rows::Unseen;
use serde_json::{Value, json};

use super::input::{Block, Input};
use super::pictures;
use crate::data::flags::{MissingFlag, columns_named};
use crate::data::{self, ReadFlags, Reading, Table, simplified};
use crate::error::{Error, Result};
use crate::job::{Answer, Job, JobFlags, Status};
use crate::output::OutputFile;
use crate::output::text::counted;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid predict model.json examples/wdbc.csv --out predictions.csv")]
pub(crate) struct Arguments {
    /// A model that `fit --out`, `curve --out` or Python saved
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
    missing: MissingFlag,
    /// What to do about a row with a category that the model has not seen; `missing` leaves it blank
    #[arg(long, value_name = "WHAT", default_value = "error", ignore_case = true, value_parser = unseen_rules())]
    unseen: Unseen,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn unseen_rules() -> impl TypedValueParser<Value = Unseen> {
    PossibleValuesParser::new(["error", "missing"]).try_map(|word| word.parse())
}

/// For each row its mean, or the probability of each class.
pub(super) struct Predictions<'m> {
    pub saved: &'m Saved,
    values: Vec<f64>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { model, data, .. } = arguments;
    let vectors = arguments.offset.iter().chain(&arguments.exposure);
    let inputs: Vec<&Path> = vectors.map(Path::new).chain([model.as_path(), data.as_path()]).collect();
    let mut job = Job::new(format!("Predictions for {}", data.display()), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref().or((!arguments.job.json).then_some(Path::new("-"))))?;
    let saved = Saved::read(File::open(model).map_err(|cause| Error::reading(model, cause))?, &model.display())?;
    if !matches!(saved.reason().parse(), Ok(cycloid::Reason::Converged)) {
        job.warn(format!("the fit in {} did not converge ({})", model.display(), saved.reason()));
    }
    let input = read(arguments, &saved, &mut job)?;
    let vector = |flag, name: &Option<String>| name.as_ref().map(|name| input.vector(flag, name, &arguments.read));
    let offset = vector("--offset", &arguments.offset).transpose()?;
    let exposure = vector("--exposure", &arguments.exposure).transpose()?;
    let kept = kept_columns(&input.table, &arguments.keep)?;

    let Input { table, block } = input;
    let features = block.zip(saved.regression());
    let features = features.map(|(block, fitted)| block.into_features(data, &fitted.columns, &mut job)).transpose()?;
    let matrix = features.as_ref().map(|features| features.matrix()).transpose()?;
    let (rows, missing, unseen) = (table.rows(), arguments.missing.missing, arguments.unseen);
    let new = NewRows { table, matrix, offset, exposure, class_offsets: None, missing, unseen };
    let found = saved.predict(new, &job.threads()).map_err(|objection| match &features {
        Some(features) => features.explain(objection),
        None => objection,
    })?;
    found.warnings.into_iter().for_each(|warning| job.warn(warning));
    let predictions = Predictions::new(&saved, found.values);

    let mut text = String::new();
    if let Some(out) = out {
        job.saved(predictions.write(&out, &kept));
        if !out.is_standard_output() {
            text = format!("{} of {} in {}\n", counted(rows, "prediction"), saved.target(), out.path().display());
        }
    }
    let mut json = if arguments.job.json { predictions.fields() } else { json!({}) };
    json["dropped_rows"] = found.dropped.json();
    job.finish(Status::Succeeded, Answer { text, json }, |page| pictures::draw_predictions(page, &predictions))
}

/// Reads labels as the fit did, and columns that are only kept just as they are written.
fn read(arguments: &Arguments, saved: &Saved, job: &mut Job) -> Result<Input> {
    let (columns, fitted) = (saved.columns()?, saved.regression());
    let remembered = fitted.into_iter().flat_map(|fitted| fitted.offset.iter().chain(&fitted.exposure));
    let vectors = arguments.offset.iter().chain(&arguments.exposure).chain(remembered);
    let used = columns.iter().map(|column| column.0).chain(vectors.clone().map(String::as_str));
    let kept = arguments.keep.iter().flat_map(|list| list.split(',').chain([list.as_str()]));
    let kept = kept.filter(|kept| used.clone().all(|name| simplified(name) != simplified(kept)));
    let labels = columns.iter().filter(|column| column.1).map(|column| (column.0.to_owned(), Reading::Label));
    let readings = labels.chain(kept.map(|name| (name.into(), Reading::Verbatim))).collect();
    let flags = &ReadFlags { readings, ..arguments.read.clone() };
    let input = Input::read(&arguments.data, flags, &vectors.chain(&arguments.keep).collect::<Vec<_>>(), job)?;
    // An array is the features as they stand only if the model takes each of its columns, in order.
    let numbers = fitted.filter(|fitted| fitted.formula.is_none()).and_then(|fitted| fitted.columns.numbers());
    let is_in_order = |names: Vec<&str>| names.iter().filter_map(|name| name.parse::<usize>().ok()).is_sorted();
    match &input.block {
        Some(Block::Mapped(array)) if array.columns != columns.len() || !numbers.is_some_and(is_in_order) => {
            Ok(Input { table: data::read(&arguments.data, flags)?, block: None })
        }
        _ => Ok(input),
    }
}

fn kept_columns(table: &Table, lists: &[String]) -> Result<Vec<(String, Vec<String>)>> {
    let copy =
        |column| (table.name(column).into(), (0..table.rows()).map(|row| table.cell(row, column).label()).collect());
    Ok(columns_named(table, "--keep", lists)?.into_iter().map(copy).collect())
}

impl<'m> Predictions<'m> {
    fn new(saved: &'m Saved, mut values: Vec<f64>) -> Self {
        if saved.regression().is_some_and(|fitted| fitted.classes.len() == 2 && !fitted.is_softmax()) {
            values = values.iter().flat_map(|&positive| [1.0 - positive, positive]).collect();
        }
        Self { saved, values }
    }

    /// `None` for a blank row.
    pub(super) fn rows(&self) -> impl Iterator<Item = Option<&[f64]>> + Clone {
        self.values.chunks(self.saved.classes().len().max(1)).map(|row| (!row[0].is_nan()).then_some(row))
    }

    fn write(&self, out: &OutputFile, kept: &[(String, Vec<String>)]) -> Result<()> {
        let classes = self.saved.classes();
        let probabilities = classes.iter().map(|class| format!("probability_{class}"));
        let header = kept.iter().map(|(name, _)| name.clone()).chain(["prediction".into()]).chain(probabilities);
        out.write_csv(header, |csv| {
            self.rows().enumerate().try_for_each(|(row, values)| {
                kept.iter().try_for_each(|(_, cells)| csv.text(&cells[row]))?;
                match values {
                    Some(values) => {
                        classes.get(likeliest(values)).map_or(Ok(()), |class| csv.text(class))?;
                        csv.numbers(values)?;
                    }
                    None => (0..=classes.len()).try_for_each(|_| csv.text(""))?,
                }
                csv.end_row()
            })
        })
    }

    fn fields(&self) -> Value {
        let mut fields =
            json!({ "model": self.saved.model(), "target": self.saved.target(), "rows": self.rows().count() });
        let classes = class_values(self.saved.classes());
        if classes.is_empty() {
            fields["predictions"] = self.values.as_slice().into();
        } else {
            fields["predictions"] = self.rows().map(|row| row.map(|row| classes[likeliest(row)].clone())).collect();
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
