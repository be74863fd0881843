//! `cycloid design`: the D-optimal runs of an experiment.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use cycloid::model::Runs;
use cycloid_kit::design::{Candidates, Request, Terms, factorial};
use cycloid_kit::terms::ModelFormula;
use serde_json::json;

use crate::data::flags::{MissingFlag, columns_named, label_readings};
use crate::data::{Cell, ReadFlags, Table};
use crate::error::{Result, printable};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::{OutputFile, text};
use crate::report::Figure;

const EXAMPLES: &str = "Examples:
  cycloid design --factor temp=150:200 --factor catalyst=nickel,platinum --terms quadratic --runs 10
  cycloid design --blend flour,water,oil --terms quadratic --runs 9
  cycloid design examples/factors.csv --terms quadratic --runs 16 --out runs.csv";

/// The table for people shows the candidates' own columns if there are at most this many, which is enough for
/// every table that `--factor` can make.
const MOST_SHOWN_COLUMNS: usize = 24;
/// Only the file of `--out` lists more runs than this.
const MOST_LISTED: usize = 100_000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A table with a row for each possible run, or - for standard input
    #[arg(required_unless_present_any = ["factor", "blend"], conflicts_with_all = ["factor", "blend"])]
    candidates: Option<PathBuf>,
    /// In place of a table, a factor and its range or levels: temp=150:200, temp=150:200:10 (in steps of 10) or
    /// catalyst=nickel,platinum. Give it once for each
    #[arg(long, value_name = "NAME=LEVELS")]
    factor: Vec<String>,
    /// In place of a table, the parts of a blend, whose shares sum to 1
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    blend: Vec<String>,
    /// Round the weights to this many runs, and put them in a random order
    #[arg(long, value_name = "N")]
    runs: Option<usize>,
    /// The terms of the model that the experiment is to fit [default: an intercept and the columns]
    #[arg(long, ignore_case = true, value_parser = usual_terms())]
    terms: Option<Terms>,
    /// The model in Wilkinson's notation, with no left side: "~ temp*catalyst + I(temp^2)"
    #[arg(long, conflicts_with = "terms", allow_hyphen_values = true)]
    formula: Option<String>,
    /// Leave this column out of the model. Give it again, or separate names by commas, for more
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// A column whose values are categories even if they look like numbers. May be repeated, like --drop
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
    #[command(flatten)]
    missing: MissingFlag,
    /// Write the chosen candidates with their weights or, with --runs, a line for each run in the order to run them
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn usual_terms() -> impl TypedValueParser<Value = Terms> {
    let choices = [
        ("linear", "An intercept and the columns"),
        ("interactions", "These, and the product of every two columns"),
        ("quadratic", "These, and the square of every numeric column that has three values or more"),
        ("given", "The columns alone, with no intercept"),
    ];
    PossibleValuesParser::new(choices.map(|(word, help)| PossibleValue::new(word).help(help)))
        .try_map(|word| word.parse())
}

/// The answer, with the candidates that it speaks of.
struct Plan<'a> {
    table: &'a Table,
    candidates: &'a Candidates,
    weights: &'a [f64],
    efficiency: f64,
    runs: Option<Runs>,
    seed: u64,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let path = arguments.candidates.as_deref();
    let title =
        path.map_or_else(|| "A D-optimal design".into(), |path| format!("The D-optimal design of {}", path.display()));
    let mut job = Job::new(title, &arguments.job, path.as_slice())?;
    let out = job.output(arguments.out.as_deref())?;
    let (table, candidates) = read(path, arguments, &mut job)?;
    candidates.warnings.iter().for_each(|warning| job.warn(warning));
    let model = &candidates.design;
    arguments.runs.map_or(Ok(()), |runs| model.check_runs(runs))?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(model))?;
    let weights = &solved.best().x;
    let runs = arguments.runs.map(|runs| model.round(weights, runs)).transpose()?;
    let efficiency = model.efficiency(weights)?;
    let plan = Plan { table: &table, candidates: &candidates, weights, efficiency, runs, seed: job.seed() };
    if let Some(out) = out {
        job.saved(plan.save(&out));
    }
    job.finish_solve(&solved, plan.answer(), |page| {
        let (header, rows) = plan.cells();
        page.subject(&plan.extent());
        for (name, value) in plan.facts() {
            page.fact(name, value);
        }
        page.table(crate::report::Table::new(&header, rows)).figures(plan.map()).figure(&plan.bars());
        Ok(())
    })
}

fn read(path: Option<&Path>, arguments: &Arguments, job: &mut Job) -> Result<(Table, Candidates)> {
    let formula = arguments.formula.as_deref().map(ModelFormula::parse).transpose()?;
    let request = Request {
        terms: arguments.terms,
        formula: formula.as_ref(),
        missing: arguments.missing.missing,
        ..Request::default()
    };
    let flags =
        ReadFlags { readings: label_readings(&arguments.categorical, request.formula), ..arguments.read.clone() };
    let table = match path {
        Some(path) => job.read_table(path, &flags)?,
        None => factorial(&arguments.factor, &arguments.blend, request)?,
    };
    let dropped = &columns_named(&table, "--drop", &arguments.drop)?;
    let categorical = &columns_named(&table, "--categorical", &arguments.categorical)?;
    let candidates = Candidates::new(&table, Request { dropped, categorical, ..request })?;
    Ok((table, candidates))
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

    /// The row of each line of the answer, with the number of its run or else its weight.
    fn lines(&self) -> Box<dyn Iterator<Item = (usize, f64)> + '_> {
        match &self.runs {
            Some(runs) => Box::new(Runs::random_order(&runs.counts, self.seed).zip((1..).map(f64::from))),
            None => Box::new(self.chosen().map(|row| (row, self.weights[row]))),
        }
    }

    fn amount(&self) -> &'static str {
        if self.runs.is_some() { "run" } else { "weight" }
    }

    fn extent(&self) -> String {
        let Candidates { terms, dropped, .. } = self.candidates;
        format!(
            "{}, {}",
            text::counted(self.table.rows() - dropped.rows, "candidate"),
            text::counted(terms.len(), "parameter")
        )
    }

    fn cells(&self) -> (Vec<&str>, Vec<Vec<String>>) {
        let columns = Some(self.columns()).filter(|all| all.len() <= MOST_SHOWN_COLUMNS).unwrap_or_default();
        let names = columns.iter().map(|&column| self.table.name(column));
        let header = [self.amount(), "candidate"].into_iter().chain(names).collect();
        let cells = |(row, amount): (usize, f64)| {
            let own = columns.iter().map(|&column| match self.table.cell(row, column) {
                Cell::Number(number) => text::number(number),
                Cell::Text(text) => text.into(),
            });
            [text::number(amount), (row + 1).to_string()].into_iter().chain(own).collect()
        };
        (header, self.lines().take(MOST_LISTED).map(cells).collect())
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let Candidates { terms, blends, .. } = self.candidates;
        let of_runs = self.runs.iter().map(|runs| ("efficiency of the runs", at_least(runs.efficiency)));
        let blends = blends.iter().map(|blend| ("blend", format!("{blend}; the terms that this implies are left out")));
        let more = if terms.len() > text::MOST_ROWS { ", …" } else { "" };
        let terms = printable(&terms[..terms.len().min(text::MOST_ROWS)].join(", ")) + more;
        of_runs
            .chain([("efficiency of the weights", at_least(self.efficiency)), ("terms", terms)])
            .chain(blends)
            .collect()
    }

    fn answer(&self) -> Answer {
        let Candidates { terms, dropped, .. } = self.candidates;
        let mut json = json!({ "rows": self.table.rows() - dropped.rows, "terms": terms, "efficiency": self.efficiency, "dropped_rows": dropped.json() });
        if let Some(Runs { counts, fun, efficiency, .. }) = &self.runs {
            json["exact"] = json!({ "counts": counts, "fun": fun, "efficiency": efficiency });
            if counts.iter().sum::<usize>() <= MOST_LISTED {
                json["exact"]["order"] = self.lines().map(|(row, _)| row).collect();
            }
        }
        let (header, rows) = self.cells();
        Answer {
            text: format!("{}\n\n{}\n{}", self.extent(), text::table(&header, rows), text::facts(self.facts())),
            json,
        }
    }

    fn save(&self, out: &OutputFile) -> Result<()> {
        let (columns, added) = (self.columns(), ["candidate", self.amount()]);
        let free_name = |name: &str| {
            let mut spellings = (0..).map(|marks| format!("{name}{}", "_".repeat(marks)));
            spellings.find(|name| columns.iter().all(|&column| self.table.name(column) != name)).unwrap_or_default()
        };
        let header =
            added.map(free_name).into_iter().chain(columns.iter().map(|&column| self.table.name(column).into()));
        out.write_csv(header, |csv| {
            self.lines().try_for_each(|(row, amount)| {
                csv.numbers(&[(row + 1) as f64, amount])?;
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
