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
  cycloid mixture examples/effects.csv --estimate estimate --stderr stderr --df 4 --report prior.html";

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
    /// The degrees of freedom of the standard errors, or their column: 4 for two groups of three. The errors then
    /// follow Student's law, and are drawn towards their common value [default: normal errors]
    #[arg(long, value_name = "N|COLUMN", allow_negative_numbers = true)]
    df: Option<String>,
    /// The probability that the interval from `lower` to `upper` holds
    #[arg(long, value_name = "P", default_value = "0.95")]
    level: f64,
    /// The components of the prior: `auto` (any shape, with calibrated false sign rates), `locations` (point masses) or
    /// `scales` (centred normals). The last two take keys, as in locations:count=100,from=-3,to=3
    #[arg(long, default_value = "auto")]
    grid: String,
    /// Write the table again, with each row's posterior mean and deviation, error rates and interval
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
    let grid = Grid::parse(&arguments.grid, &estimates, &errors)?;
    let model =
        NormalMeans::student(&estimates, &errors, &degrees(&table, arguments)?, grid)?.level(arguments.level)?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let (grid, weights) = (model.grid(), &solved.best().x);
    let posterior = model.posterior(weights)?;
    if let Some(out) = out {
        job.saved(save(&out, &table, &posterior));
    }

    let (means, deviations) = (grid.means(), grid.deviations());
    let mut json = json!({
        "rows": table.rows(),
        "grid_kind": grid.name(),
        "grid": grid.points(),
        "grid_mean": means,
        "grid_sd": deviations,
        "null_share": grid.null_share(weights),
        "moderated_stderr": model.moderation().map(|_| model.errors()),
    });
    for (name, field) in Posterior::COLUMNS.into_iter().filter(|_| arguments.job.json) {
        json[name] = posterior.iter().map(field).collect();
    }
    let facts = facts(&model, weights, &posterior, arguments);
    let text = format!("{}\n{}", text::facts(facts.clone()), prior_table(grid, weights));
    job.finish_solve(&solved, Answer { text, json }, |page| {
        let (shrunk, rates): (Vec<f64>, Vec<f64>) = posterior.iter().map(|row| (row.mean, row.false_sign_rate)).unzip();
        for (name, value) in facts {
            page.fact(name, value);
        }
        page.figures([
            Figure::shrinkage(&estimates, &shrunk),
            Figure::new("The chance of a wrong sign", "estimate", "false sign rate").points("", &estimates, &rates),
            Figure::histogram("The estimates", "estimate", &estimates),
            Figure::prior(&means, &deviations, weights),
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

/// One number of degrees of freedom, or one for each row.
fn degrees(table: &Table, arguments: &Arguments) -> Result<Vec<f64>> {
    let Some(given) = &arguments.df else { return Ok(vec![f64::INFINITY]) };
    if let Ok(number) = given.trim().parse() {
        return Ok(vec![number]);
    }
    let column = table.column(given)?;
    let degrees = table.numbers(column)?;
    if let Some(row) = degrees.iter().position(|&df| df < 1.0) {
        refuse!(
            "{}: there are {} degrees of freedom, but there must be at least 1",
            table.place(row, column),
            degrees[row]
        );
    }
    Ok(degrees)
}

fn facts(
    model: &NormalMeans,
    weights: &[f64],
    posterior: &[Posterior],
    arguments: &Arguments,
) -> Vec<(&'static str, String)> {
    let (grid, rows) = (model.grid(), text::counted(posterior.len(), "row"));
    let sure = || posterior.iter().filter(|row| row.false_sign_rate < SURE);
    let wrong = sure().fold(0.0, |wrong, row| wrong + row.false_sign_rate);
    let errors = match (model.moderation(), &arguments.df, &arguments.stderr) {
        (Some(common), ..) => format!(
            "Student's, drawn towards {} with the weight of {} degrees of freedom",
            text::significant(common.error, 3),
            text::significant(common.degrees, 3)
        ),
        (None, Some(_), _) => "Student's, with the standard errors as given".into(),
        (None, None, Some(_)) => "normal; if each standard error comes from few samples, give --df".into(),
        (None, None, None) => "normal, each with a standard error of 1".into(),
    };
    let null = (!matches!(grid, Grid::Locations(_)))
        .then(|| format!("up to {:.1} % of the rows", 100.0 * grid.null_share(weights)));
    let signs = format!(
        "{} of {rows} have a false sign rate below {SURE}; expect {wrong:.1} of them to be wrong",
        sure().count()
    );
    let facts = [("sure signs", Some(signs)), ("no effect", null), ("errors", Some(errors))];
    let grid = format!("{}, with {}", grid.name(), text::counted(weights.len(), "component"));
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).chain([("grid", grid)]).collect()
}

fn prior_table(grid: &Grid, weights: &[f64]) -> String {
    let components = grid.means().into_iter().zip(grid.deviations()).zip(weights);
    let support = components.filter(|(_, weight)| **weight >= text::LEAST_WEIGHT);
    let rows = support.map(|((mean, deviation), &weight)| [mean, deviation, weight].map(text::number).to_vec());
    text::table(&["prior mean", "prior sd", "weight"], rows)
}

fn save(out: &OutputFile, table: &Table, posterior: &[Posterior]) -> Result<()> {
    let added = Posterior::COLUMNS.map(|(name, _)| name);
    let given = table.index().into_iter().chain(table.columns().iter().copied());
    let kept: Vec<usize> = given.filter(|&column| !added.contains(&table.name(column))).collect();
    out.write_csv(kept.iter().map(|&column| table.name(column)).chain(added), |csv| {
        posterior.iter().enumerate().try_for_each(|(row, posterior)| {
            kept.iter().try_for_each(|&column| csv.text(&table.cell(row, column).label()))?;
            csv.numbers(&Posterior::COLUMNS.map(|(_, field)| field(posterior)))?;
            csv.end_row()
        })
    })
}
