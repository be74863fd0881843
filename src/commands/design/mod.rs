//! `cycloid design`: the D-optimal runs of an experiment.

mod terms;

use std::path::PathBuf;

use cycloid::model::{Design, Runs};
use cycloid::operator::{Matrix, Order};
use serde_json::json;

use crate::data::{Cell, ReadFlags, Table};
use crate::error::Result;
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::{OutputFile, text};
use crate::report::Figure;
use terms::{Regressors, Terms};

const EXAMPLES: &str = "Examples:
  cycloid design examples/concrete.csv --runs 20
  cycloid design examples/factors.csv --terms quadratic --runs 16 --out runs.csv";

/// The table for people shows the candidates' own columns if there are at most this many.
const MOST_SHOWN_COLUMNS: usize = 10;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A table with a row for each possible run, or - for standard input
    candidates: PathBuf,
    /// Round the weights to this many runs
    #[arg(long, value_name = "N")]
    runs: Option<usize>,
    /// The terms of the model that the experiment is to fit
    #[arg(long, value_enum, ignore_case = true, default_value = "given")]
    terms: Terms,
    /// Leave this column out of the model. Give it again for more
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// Write the chosen candidates with their weights or, with --runs, a line for each run
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

/// The answer, with the candidates that it speaks of.
struct Plan<'a> {
    table: &'a Table,
    terms: &'a [String],
    weights: &'a [f64],
    efficiency: f64,
    runs: Option<Runs>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let path = &arguments.candidates;
    let mut job = Job::new(format!("The D-optimal design of {}", path.display()), &arguments.job, &[path])?;
    let out = job.output(arguments.out.as_deref())?;
    let table = job.read_table(path, &arguments.read)?;
    let Regressors { names, values, warnings } = Regressors::new(&table, &arguments.drop, arguments.terms)?;
    warnings.into_iter().for_each(|warning| job.warn(warning));
    let model = Design::with_names(&Matrix::dense(values, table.rows(), names.len(), Order::ColumnMajor)?, &names)?;
    arguments.runs.map_or(Ok(()), |runs| model.check_runs(runs))?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let weights = &solved.best().x;
    let runs = arguments.runs.map(|runs| model.round(weights, runs)).transpose()?;
    let plan = Plan { table: &table, terms: &names, weights, efficiency: model.efficiency(weights)?, runs };
    if let Some(out) = out {
        job.saved(plan.save(&out));
    }
    job.finish_solve(&solved, plan.answer(), |page| {
        let (header, rows) = plan.cells();
        page.subject(&plan.extent()).figure(&plan.bars()).figures(plan.map());
        for (name, value) in plan.facts() {
            page.fact(name, value);
        }
        page.table(crate::report::Table::new(&header, rows));
        Ok(())
    })
}

/// A lower bound as a percentage, which is therefore rounded down.
fn at_least(efficiency: f64) -> String {
    format!("at least {} %", (efficiency * 1e6).floor() / 1e4)
}

impl Plan<'_> {
    fn is_run(&self, row: usize) -> bool {
        self.runs.as_ref().is_some_and(|runs| runs.counts[row] > 0)
    }

    /// The candidates that have runs or, if the weights are not rounded, weight.
    fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..self.table.rows())
            .filter(|&row| self.is_run(row) || (self.runs.is_none() && self.weights[row] >= text::LEAST_WEIGHT))
    }

    fn columns(&self) -> Vec<usize> {
        self.table.index().into_iter().chain(self.table.columns().iter().copied()).collect()
    }

    fn extent(&self) -> String {
        format!("{}, {}", text::counted(self.table.rows(), "candidate"), text::counted(self.terms.len(), "parameter"))
    }

    fn cells(&self) -> (Vec<&str>, Vec<Vec<String>>) {
        let columns = Some(self.columns()).filter(|all| all.len() <= MOST_SHOWN_COLUMNS).unwrap_or_default();
        let names = columns.iter().map(|&column| self.table.name(column));
        let header = ["row", if self.runs.is_some() { "runs" } else { "weight" }].into_iter().chain(names).collect();
        let cells = |row: usize| {
            let own = columns.iter().map(|&column| match self.table.cell(row, column) {
                Cell::Number(number) => text::number(number),
                Cell::Text(text) => text.into(),
            });
            let amount =
                self.runs.as_ref().map_or(text::number(self.weights[row]), |runs| runs.counts[row].to_string());
            [(row + 1).to_string(), amount].into_iter().chain(own).collect()
        };
        (header, self.chosen().map(cells).collect())
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let of_runs = self.runs.iter().map(|runs| ("efficiency of the runs", at_least(runs.efficiency)));
        [("efficiency of the weights", at_least(self.efficiency))].into_iter().chain(of_runs).collect()
    }

    fn answer(&self) -> Answer {
        let mut json = json!({ "rows": self.table.rows(), "terms": self.terms, "efficiency": self.efficiency });
        if let Some(Runs { counts, fun, efficiency, .. }) = &self.runs {
            json["exact"] = json!({ "counts": counts, "fun": fun, "efficiency": efficiency });
        }
        let (header, rows) = self.cells();
        Answer {
            text: format!("{}\n\n{}\n{}", self.extent(), text::table(&header, rows), text::facts(self.facts())),
            json,
        }
    }

    fn save(&self, out: &OutputFile) -> Result<()> {
        let (columns, added) = (self.columns(), ["candidate", if self.runs.is_some() { "run" } else { "weight" }]);
        let free_name = |name: &str| {
            let mut spellings = (0..).map(|marks| format!("{name}{}", "_".repeat(marks)));
            spellings.find(|name| columns.iter().all(|&column| self.table.name(column) != name)).unwrap_or_default()
        };
        let header =
            added.map(free_name).into_iter().chain(columns.iter().map(|&column| self.table.name(column).into()));
        let repeats = |row: usize| std::iter::repeat_n(row, self.runs.as_ref().map_or(1, |runs| runs.counts[row]));
        out.write_csv(header, |csv| {
            self.chosen().flat_map(repeats).zip(1..).try_for_each(|(row, run)| {
                csv.numbers(&[(row + 1) as f64, if self.runs.is_some() { f64::from(run) } else { self.weights[row] }])?;
                columns.iter().try_for_each(|&column| csv.text(&self.table.cell(row, column).label()))?;
                csv.end_row()
            })
        })
    }

    fn bars(&self) -> Figure {
        let rows: Vec<f64> = (1..=self.table.rows()).map(|row| row as f64).collect();
        let figure = Figure::new("The weights", "row of the candidate", "share of the runs");
        let figure = figure.stems(if self.runs.is_some() { "optimal" } else { "" }, &rows, self.weights);
        let Some(Runs { counts, .. }) = &self.runs else { return figure };
        let total = counts.iter().sum::<usize>() as f64;
        let (rows, shares): (Vec<_>, Vec<_>) = self.chosen().map(|row| (rows[row], counts[row] as f64 / total)).unzip();
        figure.points("rounded", &rows, &shares)
    }

    /// The chosen candidates among all, in the first two columns that vary.
    fn map(&self) -> Option<Figure> {
        let numbers = |&column: &usize| Some((self.table.name(column), self.table.numbers(column).ok()?));
        let mut varying =
            self.table.columns().iter().filter_map(numbers).filter(|(_, all)| all.iter().any(|&v| v != all[0]));
        let ((across, x), (up, y)) = (varying.next()?, varying.next()?);
        let (chosen_x, chosen_y): (Vec<_>, Vec<_>) = self.chosen().map(|row| (x[row], y[row])).unzip();
        Some(
            Figure::new("Where to measure", across, up)
                .points("candidates", &x, &y)
                .points("chosen", &chosen_x, &chosen_y),
        )
    }
}
