//! `cycloid curve`: a formula fitted to a table, with the errors of its parameters.

mod equation;
mod pictures;
mod summary;

use std::path::PathBuf;

use cycloid::curve::Curve;
use cycloid::least_squares::{Noise, RobustLoss};
use cycloid::{Domain, Reason, Solution};
use cycloid_kit::model_file::{self, Saved};
use cycloid_kit::rows::complete_rows;
use equation::Equation;
use serde_json::json;
use summary::Summary;

use super::space::{assignments, bounded, finite};
use crate::data::flags::MissingFlag;
use crate::data::{ReadFlags, Table};
use crate::error::{Result, refuse, require};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::text::counted;
use crate::signals;

const EXAMPLES: &str = "Examples:
  cycloid curve \"signal ~ a*exp(-t/tau) + c\" examples/decay.csv --sigma error --report decay.html
  cycloid curve \"signal ~ a*exp(-t/tau) + c\" examples/decay.csv --start a=100,tau=2,c=0 --bounds c=0: --out model.json";

/// Fits after which the scale of a robust loss is taken from the residuals again. The first is pulled by the outliers.
const SCALE_PASSES: usize = 3;
/// The share of the sum that tells a better fit from the same one.
const CLEARLY_BETTER: f64 = 1e-3;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The model, in quotes, as in "y ~ a*exp(-b*t) + c". A name that is no column is a parameter
    #[arg(allow_hyphen_values = true)]
    formula: String,
    /// A table with a row for each point, or - for standard input
    data: PathBuf,
    /// First values of some or all parameters, as in a=1,b=0.5 [default: a search for them]
    #[arg(long, value_name = "NAME=VALUE,...", allow_hyphen_values = true)]
    start: Vec<String>,
    /// Bounds on some parameters, as in b=0:,c=-1:1. Equal bounds fix one
    #[arg(long, value_name = "NAME=LOW:HIGH,...", allow_hyphen_values = true)]
    bounds: Vec<String>,
    /// The column of each point's standard deviation. Their ratios weigh the points, and the scatter sizes the errors
    #[arg(long, value_name = "COLUMN")]
    sigma: Option<String>,
    /// Take the errors from --sigma alone, whatever the scatter is
    #[arg(long, requires = "sigma")]
    absolute_sigma: bool,
    /// How a residual counts: linear (its square), or huber, soft_l1, cauchy or arctan, which resist outliers
    #[arg(long, default_value = "linear")]
    loss: String,
    /// The residual, in units of --sigma, from which a robust loss gives less weight [default: from their scatter]
    #[arg(long, visible_alias = "delta", value_name = "SIZE", allow_negative_numbers = true)]
    f_scale: Option<f64>,
    /// The probability that an interval or the band holds
    #[arg(long, value_name = "P", default_value = "0.95")]
    level: f64,
    /// Save the fitted curve, for predict
    #[arg(long, value_name = "MODEL.json")]
    out: Option<PathBuf>,
    #[command(flatten)]
    missing: MissingFlag,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let (data, level) = (&arguments.data, arguments.level);
    let loss: RobustLoss = arguments.loss.parse()?;
    require!(level > 0.0 && level < 1.0, "--level must lie between 0 and 1, as in 0.95; not {level}");
    let is_robust = !matches!(loss, RobustLoss::Linear);
    require!(is_robust || arguments.f_scale.is_none(), "--f-scale needs a robust loss, such as --loss huber");
    let mut job = Job::new(format!("A curve through {}", data.display()), &arguments.job, &[data])?;
    let out = job.output(arguments.out.as_deref())?;
    job.check_solve(&arguments.solve)?;
    let starts = assignments("--start", "a=1,b=0.5", &arguments.start)?;
    let table = job.read_table(data, &arguments.read)?;
    let equation = Equation::new(&arguments.formula, &table, &starts.iter().map(|start| start.0).collect::<Vec<_>>())?;
    let mut given = vec![None; equation.parameters.len()];
    for (given, (name, value)) in given.iter_mut().zip(starts) {
        *given = Some(finite("--start", name, value)?);
    }
    let domain = bounded(&equation.parameters, &arguments.bounds)?;

    let sigma = arguments.sigma.as_deref().map(|name| table.column(name)).transpose()?;
    let used: Vec<usize> = equation.used(&table)?.into_iter().chain(sigma).collect();
    let (rows, dropped) = complete_rows(&table, &used, arguments.missing.missing)?;
    if let Some(sentence) = dropped.sentence() {
        job.warn(sentence);
    }
    require_enough(&table, rows.len(), &domain)?;
    let sigma = sigma.map(|column| deviations(&table, column, &rows)).transpose()?;
    let mut curve = equation.curve(&table, &rows)?.domain(domain.clone())?;
    if let Some(sigma) = &sigma {
        curve = curve.sigma(sigma)?;
    }
    if let Some(scale) = arguments.f_scale {
        curve = curve.loss(loss.clone(), scale)?;
    }
    let mut start = curve.search(&given, job.seed(), &mut signals::interrupted)?;
    clip(&mut start, &domain);
    equation.require_finite(&curve, &start, &table, &rows)?;
    let mut scale = arguments.f_scale;
    if is_robust && scale.is_none() {
        let mut fit = Robust { job: &job, flags: &arguments.solve, domain: &domain, given: &given, start: &mut start };
        (curve, scale) = fit.learn_scale(curve, &loss).map(|(curve, scale)| (curve, Some(scale)))?;
    }

    let threads = job.threads();
    let noise = if arguments.absolute_sigma { Noise::Known } else { Noise::Estimated };
    let solver = |start: &[f64]| cycloid::minimize(curve.squares(&threads), start).domain(domain.clone());
    let errors = |fit: &Solution| {
        let has_errors = fit.success() || fit.reason == Reason::NoMinimiser;
        has_errors.then(|| curve.squares(&threads).covariance(&fit.x, noise)).transpose()
    };
    let mut solved = job.solve(&arguments.solve, || solver(&start))?;
    let mut covariance = errors(solved.best())?;
    // A peak that starts far from the data has no slope either, and then the start is at fault and not the data.
    let is_flat = covariance.as_ref().is_some_and(|covariance| !covariance.undetermined.is_empty());
    if is_flat
        && given.iter().any(Option::is_some)
        && arguments.solve.checkpoint.is_none()
        && let Ok(searched) = curve.search(&vec![None; given.len()], job.seed(), &mut signals::interrupted)
        && let Ok(other) = job.run_aside(&arguments.solve, solver(&searched))
        && other.fun < (1.0 - CLEARLY_BETTER) * solved.best().fun
        && errors(&other)?
            .zip(covariance.as_ref())
            .is_some_and(|(new, old)| new.undetermined.len() < old.undetermined.len())
    {
        job.warn("--start leads to a plateau, where some parameters have no effect; this fit is from a search instead");
        start = searched;
        solved = job.solve(&arguments.solve, || solver(&start))?;
        covariance = errors(solved.best())?;
    }
    let best = solved.best();
    let summary = Summary {
        equation: &equation,
        curve: &curve,
        x: &best.x,
        fitted: curve.fitted(&best.x),
        sigma: sigma.as_deref(),
        covariance,
        noise,
        level,
        loss: scale.map(|scale| (arguments.loss.as_str(), scale)),
    };
    summary.doubts(&domain).into_iter().for_each(|doubt| job.warn(doubt));
    let mut json = summary.json();
    if let Some(out) = out {
        let saved = Saved::Curve(model_file::Curve {
            target: equation.target_name(),
            function: equation.fitted(&best.x),
            rows: rows.len(),
            reason: best.reason.name().into(),
            settings: json.as_object().cloned().unwrap_or_default(),
        });
        job.saved(saved.text().and_then(|text| out.write_bytes(text)));
    }
    (json["start"], json["dropped_rows"]) = (json!(start), dropped.json());
    job.finish_solve(&solved, Answer { text: summary.text(), json }, |page| {
        pictures::illustrate(page.subject(&arguments.formula), &summary);
        Ok(())
    })
}

fn require_enough(table: &Table, rows: usize, domain: &Domain) -> Result<()> {
    let Domain::Box { lower, upper } = domain else { return Ok(()) };
    let free = lower.iter().zip(upper).filter(|(lower, upper)| lower < upper).count();
    require!(
        rows >= free,
        "{} has fewer points than the formula has parameters: {} for {free}; use a simpler formula",
        table.path().display(),
        counted(rows, "row")
    );
    Ok(())
}

fn clip(x: &mut [f64], domain: &Domain) {
    if let Domain::Box { lower, upper } = domain {
        x.iter_mut().enumerate().for_each(|(j, x)| *x = x.clamp(lower[j], upper[j]));
    }
}

fn deviations(table: &Table, column: usize, rows: &[usize]) -> Result<Vec<f64>> {
    let deviation = |&row: &usize| match table.number(row, column)? {
        sigma if sigma > 0.0 => Ok(sigma),
        sigma => refuse!(
            "{}: sigma is {sigma}, but it must be positive; correct it or delete the row",
            table.place(row, column)
        ),
    };
    rows.iter().map(deviation).collect()
}

/// The fits that find the scale of a robust loss.
struct Robust<'a> {
    job: &'a Job<'a>,
    flags: &'a SolveFlags,
    domain: &'a Domain,
    given: &'a [Option<f64>],
    start: &'a mut Vec<f64>,
}

impl Robust<'_> {
    /// The curve with its loss, and the scale. `start` is left near the robust fit.
    fn learn_scale(&mut self, mut curve: Curve, loss: &RobustLoss) -> Result<(Curve, f64)> {
        let mut scale = 1.0;
        for pass in 0..SCALE_PASSES {
            scale = {
                let mut squares = curve.squares(&self.job.threads());
                let solver = cycloid::minimize(&mut squares, self.start).domain(self.domain.clone());
                let x = self.job.run_aside(self.flags, solver)?.x;
                let scale = loss.efficient_scale(squares.linearisation(&x)?.residuals(), x.len());
                // A plain fit may have gone to the outliers, so the first robust one does not start from it.
                if pass > 0 {
                    *self.start = x;
                }
                scale
            };
            curve = curve.loss(loss.clone(), scale)?;
            if pass == 0 {
                *self.start = curve.search(self.given, self.job.seed(), &mut signals::interrupted)?;
            }
        }
        Ok((curve, scale))
    }
}
