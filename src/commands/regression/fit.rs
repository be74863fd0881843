//! `cycloid fit`.

use std::path::{Path, PathBuf};

use cycloid::Solution;
use cycloid::model::{Loss, Regression};
use cycloid_kit::model_file::{Fitted, Saved};
use cycloid_kit::rows::Dropped;

use super::observations::{ModelFlags, Observations, losses};
use super::path::{PathFlags, PenaltyPath};
use super::{pictures, summary};
use crate::data::ReadFlags;
use crate::error::Result;
use crate::job::{Job, JobFlags, SolveFlags, Status};
use crate::signals;
use cycloid::Model;
use cycloid::model::Inference;

const EXAMPLES: &str = "Examples:
  cycloid fit logistic examples/wdbc.csv --target diagnosis --l2 0.01 --out model.json
  cycloid fit poisson claims.csv --target claims --exposure years --drop policy
  cycloid fit linear cars.csv --formula \"log(price) ~ make + bs(age, df=4)\" --missing drop
  cycloid fit linear X.npy --target y.npy --cv 5";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The model
    #[arg(ignore_case = true, value_parser = losses())]
    model: Loss,
    /// A CSV, TSV, Parquet, svmlight or .npy file, or - for standard input. Features need no scaling
    data: PathBuf,
    /// Save the model, for `cycloid predict`
    #[arg(long, value_name = "FILE.json")]
    out: Option<PathBuf>,
    #[command(flatten)]
    terms: ModelFlags,
    #[command(flatten)]
    path: PathFlags,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

/// All that a fit has found.
pub(super) struct Fit {
    pub fitted: Fitted,
    pub features: Vec<String>,
    pub has_intercept: bool,
    pub dropped: Dropped,
    pub inference: Option<Inference>,
    pub path: Option<PenaltyPath>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { model: loss, data, terms, solve, .. } = arguments;
    let inputs: Vec<&Path> = terms.files().chain([data.as_path()]).collect();
    let mut job = Job::new(format!("A {} model of {}", loss.name(), data.display()), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref())?;
    job.check_solve(solve)?;
    let is_penalised = terms.is_penalised() || arguments.path.is_wanted();
    let observations = Observations::read(*loss, data, &arguments.read, terms, is_penalised, &mut job)?;
    let mut model = observations.model(terms, &job.threads())?;

    let path = PenaltyPath::trace(&model, &arguments.path, solve, &mut job)?;
    let solved = match path.as_ref().and_then(|path| path.choice(terms.is_penalised())) {
        Some((penalty, solution)) => {
            model = model.with_penalty(penalty.l1, penalty.l2)?;
            // From the plain start the trace tells how the fit converges, unless Ctrl-C has left no time for that.
            let start = if signals::interrupted() { solution.x.clone() } else { model.start() };
            job.solve(solve, || cycloid::solve(&model).start(&start))?
        }
        None => job.solve(solve, || cycloid::solve(&model))?,
    };

    let (best, threads) = (solved.best(), job.threads());
    let has_inference = best.success() && !is_penalised && !terms.positive;
    let inference = has_inference.then(|| model.inference(&best.x, &threads)).transpose();
    let inference = inference.inspect_err(|cause| job.warn(format!("no standard errors: {cause}"))).unwrap_or(None);
    let fitted = fitted(terms, &observations, &model, best)?;
    if let Some(out) = out {
        job.saved(Saved::Regression(Box::new(fitted.clone())).text().and_then(|text| out.write_bytes(text)));
    }
    let (has_intercept, dropped) = (observations.has_intercept(), observations.learned.dropped.clone());
    let fit = Fit { features: observations.feature_names(), fitted, has_intercept, dropped, inference, path };
    job.finish_solve(&solved, summary::answer(&fit), |page| pictures::draw_fit(page, &fit, &observations, &threads))
}

fn fitted(terms: &ModelFlags, data: &Observations, model: &Regression, solution: &Solution) -> Result<Fitted> {
    let coefficients = model.coefficients(&solution.x)?;
    Ok(Fitted {
        offset: terms.offset.clone(),
        exposure: terms.exposure.clone(),
        l1: model.penalty().l1,
        l2: model.penalty().l2,
        positive: terms.positive,
        reason: solution.reason.name().into(),
        ..Fitted::new(model.loss(), &data.target_name, &data.learned, data.encoder.clone(), &coefficients)
    })
}
