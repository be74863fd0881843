//! From a table of prices or relatives, in any order of dates, to the model of a portfolio.

use std::collections::HashMap;

use chrono::NaiveDateTime;
use cycloid::model::Portfolio;
use cycloid::operator::{Matrix, Order};

use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::rows::{Dropped, Missing, complete_rows};
use crate::table::{Cell, Interface, Table, number, simplified};
use crate::text;

const DAYS_IN_A_YEAR: f64 = 365.25;
/// Fewer rows than this do not show whether they are prices or relatives.
const TELLING_ROWS: usize = 20;

/// The columns of a quote, as their names begin or end, from the one that is best taken as the price.
const QUOTES: [&str; 7] = ["adjustedclose", "adjclose", "adjusted", "close", "open", "high", "low"];

/// What the user said of a table of prices.
#[derive(Clone, Copy, Default)]
pub struct Request<'r> {
    /// `None` if the numbers are to tell.
    pub are_relatives: Option<bool>,
    pub dropped: &'r [usize],
    pub missing: Missing,
}

/// Prices or relatives, oldest first.
pub struct History {
    pub assets: Vec<String>,
    /// Row after row.
    pub values: Vec<f64>,
    /// Each row's moment, and its spelling in the table. Empty if there are none.
    pub dates: Vec<(NaiveDateTime, String)>,
    pub are_relatives: bool,
    pub dropped: Dropped,
    pub warnings: Vec<String>,
}

impl History {
    pub fn new(table: &Table, request: Request) -> Result<Self> {
        let Request { are_relatives, dropped, missing } = request;
        require!(table.rows() > 0, "{} has no rows", table.path().display());
        let dated = table.date_column().filter(|column| !dropped.contains(column));
        let others =
            table.columns().iter().copied().filter(|column| Some(*column) != dated && !dropped.contains(column));
        let (columns, mut warnings) = assets(table, others.collect());
        let file = table.path().display();
        require!(!columns.is_empty(), "{file} has no assets; it needs a column for each");
        let moments = dated.map(|column| table.dates(column)).transpose()?;
        let date = |row: usize| dated.map(|column| table.cell(row, column).label());
        let at_date = |row: usize| date(row).map(|date| format!(", at {}", quoted(&date))).unwrap_or_default();
        let refusal = |row: usize, column: usize, cause: &str| {
            Error(format!("{}{}: {cause}", table.place(row, column), at_date(row)))
        };

        // The one message on missing values names a row, and a price is better found by its date.
        let is_unreadable = |row: usize| columns.iter().any(|&column| table.cell(row, column).number().is_none());
        let (mut rows, incomplete) = complete_rows(table, &columns, missing).map_err(|cause| {
            let first = (0..table.rows()).find(|&row| is_unreadable(row)).and_then(date);
            first.map_or_else(
                || Error(cause.to_string()),
                |date| Error(format!("{cause}. The first such date is {}", quoted(&date))),
            )
        })?;
        require!(
            are_relatives == Some(true) || rows.len() > 1,
            "{file} has one row; prices on at least two dates are needed"
        );
        if let Some(moments) = &moments {
            rows.sort_by_key(|&row| moments[row]);
        }
        let looks = Looks::of(table, &rows, &columns);
        let (is_guessed, are_relatives) = (are_relatives.is_none(), are_relatives.unwrap_or(looks == Looks::Relatives));
        // The order of relatives does not change the weights, so they may be resampled.
        if let Some((moments, column)) = moments.as_ref().zip(dated).filter(|_| !are_relatives)
            && let Some([first, again]) = rows.array_windows().find(|[a, b]| moments[*a] == moments[*b])
        {
            let (place, date) = (table.place(*again, column), quoted(&table.cell(*again, column).label()));
            let first = first + usize::from(table.interface() == Interface::Command);
            refuse!(
                "{place}: the date {date} is repeated from row {first}; give one row for each date, with a column for each asset"
            );
        }

        let mut values = Vec::with_capacity(rows.len() * columns.len());
        for &row in &rows {
            for &column in &columns {
                let value = table.number(row, column)?;
                if let Some(cause) = impossibility(value, are_relatives) {
                    return Err(refusal(row, column, &cause));
                }
                values.push(value);
            }
            let is_ruin = values[values.len() - columns.len()..].iter().all(|&value| value == 0.0);
            require!(!is_ruin, "{}: every relative is 0, so every portfolio is ruined", table.row_place(row));
        }
        let assets = columns.iter().map(|&column| table.name(column).to_owned()).collect();
        let dates = rows.iter().filter_map(|&row| Some((moments.as_ref()?[row], date(row)?))).collect();
        let is_command = table.interface() == Interface::Command;
        // The rows of a frame are in the order that its maker chose, unless their labels suggest another.
        let has_labels =
            table.index().is_some_and(|index| match [0, table.rows() - 1].map(|row| table.cell(row, index)) {
                [Cell::Number(first), Cell::Number(last)] => first > last && last >= table.rows() as f64,
                _ => true,
            });
        let doubt = match (looks, are_relatives) {
            (Looks::Relatives, true) if is_guessed => {
                "these look like relatives, and are read as with --relatives; if they are prices, pass --prices"
            }
            (Looks::Relatives, false) if !is_command => "these look like relatives; if so, use Portfolio(relatives)",
            (Looks::Prices, true) if is_command => "these look like prices; if so, leave out --relatives",
            (Looks::Prices, true) => "these look like prices; if so, use Portfolio.from_prices",
            (_, false) if dated.is_none() && (is_command || has_labels) => {
                "there are no dates, so the first row is taken as the oldest"
            }
            _ => "",
        };
        warnings
            .extend(incomplete.sentence().into_iter().chain((!doubt.is_empty()).then(|| format!("{file}: {doubt}"))));
        Ok(Self { assets, values, dates, are_relatives, dropped: incomplete, warnings })
    }

    pub fn portfolio(&self) -> Result<Portfolio<'static>> {
        let matrix = Matrix::dense(self.values.clone(), self.rows(), self.assets.len(), Order::RowMajor)?;
        let model = if self.are_relatives { Portfolio::new(matrix) } else { Portfolio::from_prices(&matrix) }?;
        Ok(model.with_names(self.assets.clone(), self.dates.iter().map(|date| date.1.clone()).collect()))
    }

    fn rows(&self) -> usize {
        self.values.len() / self.assets.len()
    }

    pub fn periods(&self) -> usize {
        self.rows() - usize::from(!self.are_relatives)
    }

    /// The mean length of a period, in years.
    pub fn period(&self) -> Option<f64> {
        let [(first, _), .., (last, _)] = &self.dates[..] else { return None };
        Some((*last - *first).as_seconds_f64() / 86_400.0 / DAYS_IN_A_YEAR / (self.rows() - 1) as f64)
            .filter(|&years| years > 0.0)
    }

    pub fn extent(&self) -> String {
        let size =
            format!("{} over {}", text::counted(self.assets.len(), "asset"), text::counted(self.periods(), "period"));
        match &self.dates[..] {
            [(first, _), .., (last, _)] => format!("{size}, from {} to {}", first.date(), last.date()),
            _ => size,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Looks {
    Prices,
    Relatives,
    Either,
}

impl Looks {
    /// Relatives scatter around 1, while a price is nearer to the one before than to 1.
    fn of(table: &Table, rows: &[usize], columns: &[usize]) -> Self {
        /// How much nearer, and the shares of the cells that must show each.
        const NEARER: f64 = 3.0;
        const SHARES: (f64, f64) = (0.5, 0.8);
        let (mut near_one, mut near_before) = (0.0, 0.0);
        for (&[before, now], &column) in
            rows.array_windows().flat_map(|pair| columns.iter().map(move |column| (pair, column)))
        {
            let [before, now] = [before, now].map(|row| table.cell(row, column).number().unwrap_or(f64::NAN));
            near_one += f64::from((now - 1.0).abs() < (now - before).abs() && now < 2.0 && before < 2.0);
            near_before += f64::from((now - 1.0).abs() > NEARER * (now - before).abs());
        }
        let cells = (rows.len().saturating_sub(1) * columns.len()) as f64;
        match rows.len() >= TELLING_ROWS {
            true if near_one > SHARES.0 * cells => Self::Relatives,
            true if near_before > SHARES.1 * cells => Self::Prices,
            _ => Self::Either,
        }
    }
}

/// Those of the columns that are assets, and a word on the others.
fn assets(table: &Table, mut columns: Vec<usize>) -> (Vec<usize>, Vec<String>) {
    // Prices that failed to parse still hold digits, and a missing one is no word; those columns are refused later.
    let is_remark = |column: usize| {
        let mut cells = (0..table.rows()).map(|row| table.cell(row, column).label());
        table.is_text(column)
            && cells.clone().all(|text| !text.chars().any(char::is_numeric))
            && cells.any(|text| !text.is_empty() && !number::is_missing(&text))
    };
    let without = |column: usize, word: &str| {
        let name = simplified(table.name(column));
        name.strip_prefix(word).or(name.strip_suffix(word)).map(String::from)
    };
    let quote = |column: usize| QUOTES.iter().enumerate().find_map(|(rank, word)| Some((without(column, word)?, rank)));
    let mut closes = HashMap::new();
    for (asset, rank) in
        columns.iter().filter_map(|&column| quote(column)).filter(|quote| QUOTES[quote.1..].contains(&"close"))
    {
        closes.entry(asset).and_modify(|best: &mut usize| *best = rank.min(*best)).or_insert(rank);
    }
    let is_other_quote =
        |column| quote(column).is_some_and(|(asset, rank)| closes.get(&asset).is_some_and(|&best| best < rank));
    let kinds: [(&str, &dyn Fn(usize) -> bool); 4] = [
        ("only words", &is_remark),
        ("the numbers of the rows", &|column| table.numbers_the_rows(column)),
        ("volumes", &|column| without(column, "volume").is_some()),
        ("other quotes of an asset that has its closing price", &is_other_quote),
    ];
    let mut warnings = Vec::new();
    for (what, applies) in kinds {
        let names: Vec<&str> =
            columns.extract_if(.., |column| applies(*column)).map(|column| table.name(column)).collect();
        warnings.extend((!names.is_empty()).then(|| format!("left out {}, for holding {what}", listed(names))));
    }
    (columns, warnings)
}

/// Why a number is no price, or no relative.
fn impossibility(value: f64, is_relative: bool) -> Option<String> {
    if is_relative {
        return (value < 0.0).then(|| {
            format!("a relative cannot be negative, but this is {value}; if these are returns, add 1 to them")
        });
    }
    (value <= 0.0).then(|| format!("the price is {value}, but prices must be positive"))
}
