//! `cycloid mixture`: empirical Bayes for noisy estimates.

use std::path::PathBuf;

use cycloid::model::{Grid, NormalMeans, Posterior};
use serde_json::json;

use crate::data::{ReadFlags, Table};
use crate::error::{Result, quoted, refuse, require};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::{OutputFile, text};
use crate::report::Figure;

const EXAMPLES: &str = "Examples:
  cycloid mixture examples/effects.csv --estimate estimate --stderr stderr --out posterior.csv
  cycloid mixture examples/effects.csv --estimate estimate --stderr stderr --grid scales";

type Field = fn(&Posterior) -> f64;

/// What is said of each row, under the names that JSON, CSV and Python share.
const POSTERIOR: [(&str, Field); 3] = [
    ("posterior_mean", |row| row.mean),
    ("posterior_sd", |row| row.deviation),
    ("false_sign_rate", |row| row.false_sign_rate),
];
/// The false sign rate below which the summary counts a sign as known.
const SURE: f64 = 0.05;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A table with a row for each estimate, or - for standard input
    data: PathBuf,
    /// The column of the estimates
    #[arg(long, value_name = "COLUMN")]
    estimate: String,
    /// The column of their standard errors [default: 1 for all, as for z-scores]
    #[arg(long, value_name = "COLUMN")]
    stderr: Option<String>,
    /// The components of the prior: `locations` (point masses, for any shape) or `scales` (centred normals, for a
    /// symmetric peak at 0). Both take keys, as in locations:count=100,from=-3,to=3
    #[arg(long, default_value = "locations")]
    grid: String,
    /// Write the table again, with each row's posterior mean, standard deviation and false sign rate
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let data = &arguments.data;
    let mut job = Job::new(format!("The prior behind {}", data.display()), &arguments.job, &[data])?;
    let out = job.output(arguments.out.as_deref())?;
    let table = job.read_table(data, &arguments.read)?;
    let (estimates, errors) = measurements(&table, arguments)?;
    let model = NormalMeans::new(&estimates, &errors, Grid::parse(&arguments.grid, &estimates, &errors)?)?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let (grid, weights) = (model.grid(), &solved.best().x);
    let posterior = model.posterior(weights)?;
    if let Some(out) = out {
        job.saved(save(&out, &table, &posterior));
    }

    let mut json = json!({ "rows": table.rows(), "grid_kind": grid.name(), "grid": grid.points() });
    for (name, field) in POSTERIOR {
        json[name] = posterior.iter().map(field).collect();
    }
    let answer = Answer { text: summary(grid, weights, &posterior, arguments.stderr.is_some()), json };
    job.finish_solve(&solved, answer, |page| {
        let [means, _, rates] = POSTERIOR.map(|(_, field)| posterior.iter().map(field).collect::<Vec<_>>());
        let shrinkage = Figure::new("Shrinkage", "estimate", "posterior mean").points("", &estimates, &means);
        page.subject(&describe(grid)).figures([
            Figure::histogram("The estimates", "estimate", &estimates),
            Figure::new("The fitted prior", point_name(grid), "weight").stems("", grid.points(), weights),
            shrinkage.guide("", &estimates, &estimates).caption("An estimate that is not shrunk lies on the diagonal."),
            Figure::new("The chance of a wrong sign", "estimate", "false sign rate").points("", &estimates, &rates),
        ]);
        Ok(())
    })
}

/// The estimates and their standard errors.
fn measurements(table: &Table, arguments: &Arguments) -> Result<(Vec<f64>, Vec<f64>)> {
    let measured = table.column(&arguments.estimate)?;
    let estimates = table.numbers(measured)?;
    let Some(name) = &arguments.stderr else { return Ok((estimates, vec![1.0; table.rows()])) };
    let column = table.column(name)?;
    require!(column != measured, "--estimate and --stderr both name the column {}", quoted(table.name(column)));
    let errors = table.numbers(column)?;
    if let Some(row) = errors.iter().position(|&error| error <= 0.0) {
        let (place, error) = (table.place(row, column), errors[row]);
        refuse!("{place}: the standard error is {error}, but it must be positive; correct it or delete the row");
    }
    Ok((estimates, errors))
}

fn point_name(grid: &Grid) -> &'static str {
    if matches!(grid, Grid::Scales(_)) { "scale" } else { "location" }
}

fn describe(grid: &Grid) -> String {
    let (points, is_scales) = (grid.points(), matches!(grid, Grid::Scales(_)));
    let spaced = &points[usize::from(is_scales)..];
    let (count, from, to) = (text::counted(spaced.len(), point_name(grid)), spaced[0], spaced[spaced.len() - 1]);
    let (lead, spacing) = if is_scales { ("0 and ", "geometrically") } else { ("", "evenly") };
    format!("{lead}{count}, spaced {spacing} from {} to {}", text::number(from), text::number(to))
}

fn summary(grid: &Grid, weights: &[f64], posterior: &[Posterior], has_errors: bool) -> String {
    let support = grid.points().iter().zip(weights).filter(|(_, weight)| **weight >= text::LEAST_WEIGHT);
    let prior = support.map(|(&point, &weight)| vec![text::number(point), text::number(weight)]);
    let sure = posterior.iter().filter(|row| row.false_sign_rate < SURE).count();
    let facts = text::facts([
        ("rows", format!("{}{}", posterior.len(), if has_errors { "" } else { ", each with a standard error of 1" })),
        ("grid", describe(grid)),
        ("sure signs", format!("{} with a false sign rate below {SURE}", text::counted(sure, "row"))),
    ]);
    format!("{}\n{facts}", text::table(&[point_name(grid), "prior weight"], prior))
}

fn save(out: &OutputFile, table: &Table, posterior: &[Posterior]) -> Result<()> {
    let added = POSTERIOR.map(|(name, _)| name);
    let given = table.index().into_iter().chain(table.columns().iter().copied());
    let kept: Vec<usize> = given.filter(|&column| !added.contains(&table.name(column))).collect();
    out.write_csv(kept.iter().map(|&column| table.name(column)).chain(added), |csv| {
        posterior.iter().enumerate().try_for_each(|(row, posterior)| {
            kept.iter().try_for_each(|&column| csv.text(&table.cell(row, column).label()))?;
            csv.numbers(&POSTERIOR.map(|(_, field)| field(posterior)))?;
            csv.end_row()
        })
    })
}
