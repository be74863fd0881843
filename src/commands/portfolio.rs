//! `cycloid portfolio`: the constant weights that would have grown wealth fastest.

use std::f64::consts::LN_10;
use std::path::PathBuf;

use chrono::NaiveDateTime;
use cycloid::model::{Portfolio, Record};
use cycloid::operator::{Matrix, Order};
use serde_json::json;

use crate::data::number;
use crate::data::{ReadFlags, Table, simplified};
use crate::error::{Error, Result, quoted, refuse, require};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status};
use crate::output::text;
use crate::report::Figure;

const DAYS_IN_A_YEAR: f64 = 365.25;
/// Fewer rows than this do not show whether they are prices or relatives.
const TELLING_ROWS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid portfolio examples/prices.csv --report portfolio.html")]
pub(super) struct Arguments {
    /// A table with a column of dates and a column of prices for each asset, or - for standard input
    prices: PathBuf,
    /// The table holds relatives: each price over the one before
    #[arg(long)]
    relatives: bool,
    /// Leave out this column. Give it again for more
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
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

/// Prices or relatives, oldest first.
struct History {
    assets: Vec<String>,
    /// Row after row.
    values: Vec<f64>,
    /// Each row's moment, and its spelling in the file. Empty if there are none.
    dates: Vec<(NaiveDateTime, String)>,
    are_relatives: bool,
    /// The columns of words, which are left out.
    remarks: Vec<String>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let path = &arguments.prices;
    let mut job = Job::new(format!("The log-optimal portfolio of {}", path.display()), &arguments.job, &[path])?;
    let out = job.output(arguments.out.as_deref())?;
    let history = History::new(&job.read_table(path, &arguments.read)?, arguments)?;
    history
        .remarks
        .iter()
        .for_each(|name| job.warn(format!("the column {} holds only words, and is left out", quoted(name))));
    history.doubts().for_each(|doubt| job.warn(format!("{}: {doubt}", path.display())));
    let matrix = Matrix::dense(&history.values, history.rows(), history.assets.len(), Order::RowMajor)?;
    let model = if history.are_relatives { Portfolio::new(matrix) } else { Portfolio::from_prices(&matrix) }?;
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
        page.subject(&history.extent()).figure(&Figure::bars("The assets that are held", "weight", &names, &held));
        page.figure(&wealth_figure(&history, &record));
        Ok(())
    })
}

impl History {
    fn new(table: &Table, arguments: &Arguments) -> Result<Self> {
        let dropped = arguments.drop.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let dated = table.date_column().filter(|column| !dropped.contains(column));
        let is_asset = |column: &usize| Some(*column) != dated && !dropped.contains(column);
        // Prices that failed to parse still hold digits, and a missing one is no word; those columns are refused below.
        let is_remark = |&column: &usize| {
            let mut cells = (0..table.rows()).map(|row| table.cell(row, column).label());
            table.is_text(column)
                && cells.clone().all(|text| !text.chars().any(char::is_numeric))
                && cells.any(|text| !text.is_empty() && !number::is_missing(&text))
        };
        let (remarks, columns): (Vec<usize>, Vec<usize>) =
            table.columns().iter().copied().filter(is_asset).partition(is_remark);
        let (file, are_relatives) = (table.path().display(), arguments.relatives);
        require!(!columns.is_empty(), "{file} has no assets; it needs a column for each");
        require!(are_relatives || table.rows() > 1, "{file} has one row; prices on at least two dates are needed");
        let dates = dated.map_or(Ok(Vec::new()), |column| in_order(table, column))?;

        let mut values = Vec::with_capacity(table.rows() * columns.len());
        for at in 0..table.rows() {
            let row = dates.get(at).map_or(at, |&(_, row)| row);
            let date = || dated.map(|column| format!(", at {}", quoted(&table.cell(row, column).label())));
            for &column in &columns {
                let refusal = |cause| format!("{}{}: {cause}", table.place(row, column), date().unwrap_or_default());
                values.push(entry(table, row, column, are_relatives).map_err(|cause| Error(refusal(cause)))?);
            }
            let is_ruin = values[at * columns.len()..].iter().all(|&value| value == 0.0);
            require!(!is_ruin, "{}: every relative is 0, so every portfolio is ruined", table.row_place(row));
        }
        let spelled = |(date, row)| Some((date, table.cell(row, dated?).label()));
        let [assets, remarks] =
            [columns, remarks].map(|all| all.iter().map(|&column| table.name(column).to_owned()).collect());
        Ok(Self { assets, values, dates: dates.into_iter().filter_map(spelled).collect(), are_relatives, remarks })
    }

    fn rows(&self) -> usize {
        self.values.len() / self.assets.len()
    }

    fn periods(&self) -> usize {
        self.rows() - usize::from(!self.are_relatives)
    }

    /// The mean length of a period, in years.
    fn period(&self) -> Option<f64> {
        let [(first, _), .., (last, _)] = &self.dates[..] else { return None };
        Some((*last - *first).as_seconds_f64() / 86_400.0 / DAYS_IN_A_YEAR / (self.rows() - 1) as f64)
    }

    fn extent(&self) -> String {
        let size =
            format!("{} over {}", text::counted(self.assets.len(), "asset"), text::counted(self.periods(), "period"));
        match &self.dates[..] {
            [(first, _), .., (last, _)] => format!("{size}, from {} to {}", first.date(), last.date()),
            _ => size,
        }
    }

    /// What suggests that the table is not what it was taken for.
    fn doubts(&self) -> impl Iterator<Item = &'static str> {
        // Relatives scatter around 1, while a price is nearer to the one before than to 1.
        let later = || self.values.iter().zip(&self.values[self.assets.len()..]);
        let near_one = later().filter(|(before, now)| (*now - 1.0).abs() < (*now - *before).abs()).count();
        let near_before = later().filter(|(before, now)| (*now - 1.0).abs() > 3.0 * (*now - *before).abs()).count();
        let are_most =
            |count: usize, share: f64| self.rows() >= TELLING_ROWS && count as f64 > share * later().len() as f64;
        let has_volume = self.assets.iter().any(|name| simplified(name) == "volume");
        let doubts = [
            (!self.are_relatives && are_most(near_one, 0.5), "these look like relatives; if so, pass --relatives"),
            (self.are_relatives && are_most(near_before, 0.8), "these look like prices; if so, leave out --relatives"),
            (
                !self.are_relatives && self.dates.is_empty(),
                "there are no dates, so the first row is taken as the oldest",
            ),
            (has_volume, "the column of volumes is taken as an asset; --drop leaves it out"),
        ];
        doubts.into_iter().filter_map(|(applies, doubt)| applies.then_some(doubt))
    }
}

/// Each date with its row, oldest first.
fn in_order(table: &Table, column: usize) -> Result<Vec<(NaiveDateTime, usize)>> {
    let mut dates: Vec<_> = table.dates(column)?.into_iter().zip(0..).collect();
    dates.sort_unstable();
    if let Some([(_, first), (_, again)]) = dates.array_windows().find(|[a, b]| a.0 == b.0) {
        refuse!(
            "{}: {} is also the date of row {}; give one row for each date, with a column for each asset",
            table.place(*again, column),
            quoted(&table.cell(*again, column).label()),
            first + 1
        );
    }
    Ok(dates)
}

/// A price or a relative, or why the cell is not one.
fn entry(table: &Table, row: usize, column: usize, is_relative: bool) -> Result<f64, String> {
    match table.cell(row, column).number() {
        None if table.is_text(column) => {
            Err(format!("{}; if the column is no asset, --drop it", table.why_not_a_number(row, column)))
        }
        None => Err(table.why_not_a_number(row, column)),
        Some(price) if !is_relative && price <= 0.0 => {
            Err(format!("the price is {price}, but prices must be positive"))
        }
        Some(relative) if relative < 0.0 => {
            Err(format!("a relative cannot be negative, but this is {relative}; if these are returns, add 1 to them"))
        }
        Some(value) => Ok(value),
    }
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
    let outcomes = strategies(history, record).map(|(prefix, name, path)| {
        let (log_wealth, growth) = (path[periods], path[periods] / periods as f64);
        json[format!("{prefix}wealth")] = log_wealth.exp().into();
        json[format!("{prefix}growth")] = growth.into();
        let wealth = match log_wealth.exp() {
            f64::INFINITY => format!("10^{}", text::number(log_wealth / LN_10)),
            wealth => text::number(wealth),
        };
        let yearly = |years: f64| format!("{} %", text::significant(100.0 * (growth / years).exp_m1(), 4));
        [name, wealth, text::number(growth)].into_iter().chain(history.period().map(yearly)).collect::<Vec<_>>()
    });
    let header = &["strategy", "1 grew to", "log-growth a period", "return a year"][..outcomes[0].len()];
    let held = holdings(assets, weights).into_iter().map(|(asset, weight)| vec![asset.into(), text::number(weight)]);
    let (held, outcomes) = (text::table(&["asset", "weight"], held), text::table(header, outcomes));
    Answer { text: format!("{}\n\n{held}\n{outcomes}", history.extent()), json }
}

fn wealth_figure(history: &History, record: &Record) -> Figure {
    // The date of a relative is the end of its period, so the start has none.
    let start = (history.are_relatives && !history.dates.is_empty()).then_some("");
    let dates: Vec<&str> = start.into_iter().chain(history.dates.iter().map(|(_, spelled)| &**spelled)).collect();
    let periods: Vec<f64> = (0..=history.periods()).map(|period| period as f64).collect();
    let axes = Figure::new("What 1 grew to", if dates.is_empty() { "period" } else { "" }, "wealth").log_y();
    let draw = |figure: Figure, (_, name, path): (_, String, &[f64])| {
        figure.line(&name, &periods, &path.iter().map(|log| log.exp()).collect::<Vec<_>>())
    };
    let figure = strategies(history, record).into_iter().fold(axes.x_names(&dates), draw);
    figure
        .caption("The weights are the best in hindsight, restored after every period at no cost. They are no forecast.")
}
