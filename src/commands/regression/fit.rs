//! `cycloid fit`.

use std::path::{Path, PathBuf};

use cycloid::model::{Inference, Loss, Regression};
use cycloid::{Model, Solution};
use cycloid_kit::model_file::{Fitted, Saved};
use cycloid_kit::rows::Dropped;

use super::observations::{ModelFlags, Needs, Observations, losses};
use super::path::{PathFlags, PenaltyPath};
use super::penalty::{PenaltyFlags, bounds};
use super::statistics::{StatisticsFlags, deadline};
use super::{pictures, summary};
use crate::data::ReadFlags;
use crate::error::Result;
use crate::job::{Job, JobFlags, SolveFlags, Status};
use crate::signals;

const EXAMPLES: &str = "Examples:
  cycloid fit logistic examples/wdbc.csv --target diagnosis --l2 0.01 --out model.json
  cycloid fit poisson claims.csv --target claims --exposure years --drop policy
  cycloid fit gamma claims.csv --target cost --cluster region --exp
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
    penalty: PenaltyFlags,
    /// Keep a column's coefficients within bounds, as in age=0:,price=-1:0
    #[arg(long, value_name = "COLUMN=LOW:HIGH,...", allow_hyphen_values = true)]
    bounds: Vec<String>,
    #[command(flatten)]
    path: PathFlags,
    #[command(flatten)]
    statistics: StatisticsFlags,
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
    pub shows_ratios: bool,
    pub inference: Option<Inference>,
    pub path: Option<PenaltyPath>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { model: loss, data, terms, penalty, statistics, solve, .. } = arguments;
    let labels = [("--cluster", &statistics.cluster), ("--folds", &arguments.path.folds)];
    let labels = labels.into_iter().filter_map(|(flag, name)| Some((flag, name.as_ref()?))).collect();
    let needs = Needs { chooses_penalty: arguments.path.is_wanted(), labels };
    let inputs: Vec<&Path> =
        terms.files().chain(needs.labels.iter().map(|label| Path::new(label.1))).chain([data.as_path()]).collect();
    let mut job = Job::new(format!("A {} model of {}", loss.name(), data.display()), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref())?;
    job.check_solve(solve)?;
    arguments.path.check()?;
    let is_bounded = penalty.positive || !arguments.bounds.is_empty();
    statistics.check(*loss, penalty.is_penalised() || needs.chooses_penalty || is_bounded)?;
    let observations = Observations::read(*loss, data, &arguments.read, terms, penalty, &needs, &mut job)?;
    let builder =
        observations.builder(terms, penalty, &job.threads())?.bounds(bounds(&arguments.bounds, &observations.encoder)?);
    let mut model =
        observations.build(builder, |model, start| job.run_aside(solve, cycloid::solve(model).start(start)))?;

    let (mut path, mut start) = (None, None);
    if needs.chooses_penalty {
        let (traced, as_traced) =
            PenaltyPath::trace(&model, &arguments.path, observations.labels("--folds"), solve, &mut job)?;
        if let Some((chosen, solution)) = traced.choice(penalty.is_penalised()) {
            model = as_traced.with_penalty(chosen.l1, chosen.l2)?;
            // From the plain start the trace tells how the fit converges, unless Ctrl-C has left no time for that.
            start = Some(if signals::interrupted() { solution.x.clone() } else { model.start() });
        }
        path = Some(traced);
    }
    let deadline = deadline(solve.max_time);
    let solved = job.solve(solve, || start.iter().fold(cycloid::solve(&model), |solver, start| solver.start(start)))?;

    let (best, threads) = (solved.best(), job.threads());
    let inference = statistics.infer(&model, best, observations.labels("--cluster").as_deref(), deadline, &mut job);
    let fitted = fitted(arguments, &observations, &model, best)?;
    if let Some(out) = out {
        job.saved(Saved::Regression(Box::new(fitted.clone())).text().and_then(|text| out.write_bytes(text)));
    }
    let (has_intercept, dropped) = (observations.has_intercept(), observations.learned.dropped.clone());
    let fit = Fit {
        features: observations.feature_names(),
        fitted,
        has_intercept,
        dropped,
        shows_ratios: statistics.exp,
        inference,
        path,
    };
    job.finish_solve(&solved, summary::answer(&fit), |page| pictures::draw_fit(page, &fit, &observations, &threads))
}

fn fitted(arguments: &Arguments, data: &Observations, model: &Regression, solution: &Solution) -> Result<Fitted> {
    let (Arguments { terms, penalty, bounds, .. }, coefficients) = (arguments, model.coefficients(&solution.x)?);
    let mut settings = serde_json::Map::new();
    settings.extend(model.loss().setting_name().map(|name| (name.into(), model.setting().into())));
    settings.extend(model.is_standardised().then(|| ("standardize".into(), true.into())));
    settings.extend((!bounds.is_empty()).then(|| ("bounds".into(), bounds.clone().into())));
    penalty.describe(&mut settings);
    Ok(Fitted {
        offset: terms.offset.clone(),
        exposure: terms.exposure.clone(),
        l1: model.penalty().l1,
        l2: model.penalty().l2,
        positive: penalty.positive,
        settings,
        reason: solution.reason.name().into(),
        ..Fitted::new(model.loss(), &data.target_name, &data.learned, data.encoder.clone(), &coefficients)
    })
}
