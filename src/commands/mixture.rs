//! `cycloid mixture`: empirical Bayes for noisy estimates.

use std::path::PathBuf;

use cycloid::model::{Grid, NormalMeans, Posterior};
use cycloid_kit::rows::{Dropped, complete_rows};
use serde_json::{Value, json};

use crate::data::flags::MissingFlag;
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
    missing: MissingFlag,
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
    let Measurements { rows, dropped, estimates, errors, degrees } = Measurements::of(&table, arguments)?;
    if let Some(sentence) = dropped.sentence() {
        job.warn(sentence);
    }
    let grid = Grid::parse(&arguments.grid, &estimates, &errors)?;
    let model = NormalMeans::student(&estimates, &errors, &degrees, grid)?.level(arguments.level)?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let (grid, weights) = (model.grid(), &solved.best().x);
    let posterior = model.posterior(weights)?;
    let mut places = vec![None; table.rows()];
    rows.iter().zip(0..).for_each(|(&row, place)| places[row] = Some(place));
    if let Some(out) = out {
        job.saved(save(&out, &table, &places, &posterior));
    }

    let (means, deviations) = (grid.means(), grid.deviations());
    let by_row = |value: &dyn Fn(usize) -> f64| places.iter().map(|place| place.map(value)).collect::<Value>();
    let mut json = json!({
        "rows": rows.len(),
        "dropped_rows": dropped.json(),
        "grid_kind": grid.name(),
        "grid": grid.points(),
        "grid_mean": means,
        "grid_sd": deviations,
        "null_share": grid.null_share(weights),
        "moderated_stderr": model.moderation().map(|_| by_row(&|at| model.errors()[at])),
    });
    for (name, field) in Posterior::COLUMNS.into_iter().filter(|_| arguments.job.json) {
        json[name] = by_row(&|at| field(&posterior[at]));
    }
    let facts = facts(&model, weights, &posterior, arguments);
    let text = format!("{}\n{}", text::facts(facts.clone()), prior_table(grid, weights));
    job.finish_solve(&solved, Answer { text, json }, |page| {
        let (shrunk, rates): (Vec<f64>, Vec<f64>) = posterior.iter().map(|row| (row.mean, row.false_sign_rate)).unzip();
        for (name, value) in facts {
            page.fact(name, value);
        }
        page.figures([
            Figure::prior(&means, &deviations, weights),
            Figure::shrinkage(&estimates, &shrunk),
            Figure::new("The chance of a wrong sign", "estimate", "false sign rate").points("", &estimates, &rates),
            Figure::histogram("The estimates", "estimate", &estimates),
        ]);
        Ok(())
    })
}

/// The complete rows, and what they hold.
struct Measurements {
    rows: Vec<usize>,
    dropped: Dropped,
    estimates: Vec<f64>,
    errors: Vec<f64>,
    /// One number, or one for each row.
    degrees: Vec<f64>,
}

impl Measurements {
    fn of(table: &Table, arguments: &Arguments) -> Result<Self> {
        let named = |name: Option<&String>| name.map(|name| table.column(name)).transpose();
        let common = arguments.df.as_ref().map_or(Some(f64::INFINITY), |df| df.trim().parse().ok());
        let (estimate, error) = (table.column(&arguments.estimate)?, named(arguments.stderr.as_ref())?);
        let df = named(arguments.df.as_ref().filter(|_| common.is_none()))?;
        require!(
            error != Some(estimate),
            "--estimate and --stderr both name the column {}",
            quoted(table.name(estimate))
        );
        let used: Vec<usize> = [Some(estimate), error, df].into_iter().flatten().collect();
        let (rows, dropped) = complete_rows(table, &used, arguments.missing.missing)?;
        let numbers = |column: usize, least: f64, demand: &str| -> Result<Vec<f64>> {
            let values = rows.iter().map(|&row| table.number(row, column)).collect::<Result<Vec<_>>>()?;
            let mut low = rows.iter().zip(&values).filter(|(_, value)| **value < least);
            let Some((&row, value)) = low.next() else { return Ok(values) };
            let count = text::counted(1 + low.count(), "row");
            refuse!("{}: {demand}, not {value}; correct or delete such rows ({count} in all)", table.place(row, column))
        };
        let errors =
            error.map(|column| numbers(column, f64::MIN_POSITIVE, "a standard error must be positive")).transpose()?;
        let degrees = df.map(|column| numbers(column, 1.0, "degrees of freedom must be at least 1")).transpose()?;
        Ok(Self {
            estimates: numbers(estimate, f64::NEG_INFINITY, "")?,
            errors: errors.unwrap_or_else(|| vec![1.0; rows.len()]),
            degrees: degrees.unwrap_or_else(|| common.into_iter().collect()),
            rows,
            dropped,
        })
    }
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

/// `places` has each row's place among the posteriors, unless it was dropped.
fn save(out: &OutputFile, table: &Table, places: &[Option<usize>], posterior: &[Posterior]) -> Result<()> {
    let added = Posterior::COLUMNS.map(|(name, _)| name);
    let given = table.index().into_iter().chain(table.columns().iter().copied());
    let kept: Vec<usize> = given.filter(|&column| !added.contains(&table.name(column))).collect();
    out.write_csv(kept.iter().map(|&column| table.name(column)).chain(added), |csv| {
        places.iter().enumerate().try_for_each(|(row, place)| {
            kept.iter().try_for_each(|&column| csv.text(&table.cell(row, column).label()))?;
            match *place {
                Some(at) => csv.numbers(&Posterior::COLUMNS.map(|(_, field)| field(&posterior[at])))?,
                None => added.iter().try_for_each(|_| csv.text(""))?,
            }
            csv.end_row()
        })
    })
}
