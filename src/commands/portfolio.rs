//! `cycloid portfolio`: the constant weights that would have grown wealth fastest.

use std::f64::consts::LN_10;
use std::path::PathBuf;

use cycloid::model::Record;
use cycloid_kit::prices::{History, Request};
use serde_json::json;

use crate::data::ReadFlags;
use crate::data::flags::{MissingFlag, columns_named};
use crate::error::Result;
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::text;
use crate::report::Figure;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid portfolio examples/prices.csv --report portfolio.html")]
pub(super) struct Arguments {
    /// A table with a column of dates and a column of prices for each asset, or - for standard input
    prices: PathBuf,
    /// The table holds relatives: each price over the one before
    #[arg(long)]
    relatives: bool,
    /// The table holds prices, even though they scatter around 1 as relatives do
    #[arg(long = "prices", conflicts_with = "relatives")]
    are_prices: bool,
    /// Leave out this column. Give it again, or separate names by commas, for more
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    #[command(flatten)]
    missing: MissingFlag,
    /// Write each asset's weight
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
    let path = &arguments.prices;
    let mut job = Job::new(format!("The log-optimal portfolio of {}", path.display()), &arguments.job, &[path])?;
    let out = job.output(arguments.out.as_deref())?;
    let table = job.read_table(path, &arguments.read)?;
    let request = Request {
        are_relatives: (arguments.relatives || arguments.are_prices).then_some(arguments.relatives),
        dropped: &columns_named(&table, "--drop", &arguments.drop)?,
        missing: arguments.missing.missing,
    };
    let history = History::new(&table, request)?;
    history.warnings.iter().for_each(|warning| job.warn(warning));
    let model = history.portfolio()?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let (assets, weights) = (&history.assets, &solved.best().x);
    let record = model.record(weights)?;
    if let Some(out) = out {
        job.saved(out.write_csv(["asset", "weight"], |csv| {
            assets.iter().zip(weights).try_for_each(|(asset, &weight)| {
                csv.text(asset)?;
                csv.number(weight)?;
                csv.end_row()
            })
        }));
    }
    job.finish_solve(&solved, answer(&history, weights, &record), |page| {
        let (names, held): (Vec<_>, Vec<_>) = holdings(assets, weights).into_iter().unzip();
        page.subject(&history.extent());
        for (_, name, path) in strategies(&history, &record) {
            page.fact(&format!("{name}: 1 grew to"), wealth(path[history.periods()]));
        }
        page.figure(&Figure::bars("The assets that are held", "weight", &names, &held));
        page.figure(&wealth_figure(&history, &record));
        Ok(())
    })
}

/// The assets that have weight, the heaviest first.
fn holdings<'a>(assets: &'a [String], weights: &[f64]) -> Vec<(&'a str, f64)> {
    let all = assets.iter().map(String::as_str).zip(weights.iter().copied());
    let mut held: Vec<_> = all.filter(|&(_, weight)| weight >= text::LEAST_WEIGHT).collect();
    held.sort_by(|a, b| b.1.total_cmp(&a.1));
    held
}

/// Each strategy's prefix in JSON, its name and its log-wealth.
fn strategies<'r>(history: &History, record: &'r Record) -> [(&'static str, String, &'r [f64]); 3] {
    [
        ("", "log-optimal".into(), &record.own),
        ("best_asset_", format!("best asset ({})", history.assets[record.best_asset]), &record.best),
        ("equal_", "equal weights".into(), &record.equal),
    ]
}

fn answer(history: &History, weights: &[f64], record: &Record) -> Answer {
    let (periods, assets) = (history.periods(), &history.assets);
    let mut json = json!({ "assets": assets, "periods": periods, "best_asset": record.best_asset });
    json["dropped_rows"] = history.dropped.json();
    let outcomes = strategies(history, record).map(|(prefix, name, path)| {
        let (log_wealth, growth) = (path[periods], path[periods] / periods as f64);
        json[format!("{prefix}wealth")] = log_wealth.exp().into();
        json[format!("{prefix}growth")] = growth.into();
        let yearly = |years: f64| format!("{} %", text::significant(100.0 * (growth / years).exp_m1(), 4));
        [name, wealth(log_wealth), text::number(growth)]
            .into_iter()
            .chain(history.period().map(yearly))
            .collect::<Vec<_>>()
    });
    let header = &["strategy", "1 grew to", "log-growth a period", "return a year"][..outcomes[0].len()];
    let held = holdings(assets, weights).into_iter().map(|(asset, weight)| vec![asset.into(), text::number(weight)]);
    let (held, outcomes) = (text::table(&["asset", "weight"], held), text::table(header, outcomes));
    Answer { text: format!("{}\n\n{held}\n{outcomes}", history.extent()), json }
}

fn wealth(logarithm: f64) -> String {
    match logarithm.exp() {
        f64::INFINITY => format!("10^{}", text::number(logarithm / LN_10)),
        wealth => text::number(wealth),
    }
}

fn wealth_figure(history: &History, record: &Record) -> Figure {
    // The date of a relative is the end of its period, so the start has none.
    let start = (history.are_relatives && !history.dates.is_empty()).then_some("");
    let dates: Vec<String> =
        start.into_iter().chain(history.dates.iter().map(|date| &*date.1)).map(String::from).collect();
    let curves = strategies(history, record);
    let figure = Figure::wealth(&dates, &curves.each_ref().map(|(_, name, path)| (name.as_str(), *path)));
    figure
        .caption("The weights are the best in hindsight, restored after every period at no cost. They are no forecast.")
}
