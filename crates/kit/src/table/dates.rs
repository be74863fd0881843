//! Dates in their usual spellings. One spelling must fit a whole column, so no date is guessed on its own.

use std::ops::Range;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::{Cell, Table, simplified};
use crate::error::{Result, quoted, refuse};

/// Which comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// The spellings, with a hyphen for any separator. `%B` also takes a month's abbreviation.
const SPELLINGS: [(&str, Option<DateOrder>); 16] = [
    ("%Y-%m-%d", None),
    ("%d-%m-%Y", Some(DateOrder::DayFirst)),
    ("%m-%d-%Y", Some(DateOrder::MonthFirst)),
    ("%d-%m-%y", Some(DateOrder::DayFirst)),
    ("%m-%d-%y", Some(DateOrder::MonthFirst)),
    ("%d-%B-%Y", None),
    ("%d-%B-%y", None),
    ("%B-%d-%Y", None),
    ("%A-%B-%d-%Y", None),
    ("%Y-%B-%d", None),
    ("%d%b%Y", None),
    ("%Y-%m", None),
    ("%B-%Y", None),
    ("%YQ%q", None),
    ("%Y-Q%q", None),
    ("Q%q-%Y", None),
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// The names under which a column of numbers is taken for dates.
const DATE_NAMES: [&str; 10] =
    ["date", "dates", "datetime", "time", "timestamp", "day", "month", "year", "period", "datum"];

fn spelled(text: &str, spelling: &str) -> Option<NaiveDateTime> {
    // The time of day begins at the last space or T before the first colon.
    let time_start = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let (day, time) = time_start.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
    let parts: Vec<&str> = day.split(['-', '/', '.', ',', ' ']).filter(|part| !part.is_empty()).collect();
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, &parts.join("-"), StrftimeItems::new(spelling)).ok()?;
    if let Some(quarter) = parsed.quarter() {
        parsed.set_month((3 * quarter - 2).into()).ok()?;
    }
    if !spelling.contains("%d") {
        parsed.set_day(1).ok()?;
    }
    // `%Y` would take the 24 of 01/02/24 for a year of the first century.
    let date = parsed.to_naive_date().ok().filter(|date| (1000..=9999).contains(&date.year()))?;
    let Some(time) = time else { return Some(date.into()) };
    TIMES.iter().find_map(|format| {
        let (time, zone) = NaiveTime::parse_and_remainder(time, format).ok()?;
        let mut parsed = Parsed::new();
        if !matches!(zone.trim(), "" | "UTC") {
            parse_and_remainder(&mut parsed, zone.trim(), StrftimeItems::new("%#z")).ok()?;
        }
        date.and_time(time).checked_sub_signed(TimeDelta::seconds(parsed.offset().unwrap_or(0).into()))
    })
}

/// Whether the text is a date in any spelling.
pub fn is_date(text: &str) -> bool {
    SPELLINGS.iter().any(|(spelling, _)| spelled(text, spelling).is_some())
}

/// The ways in which a number stands for a date. The first that fits the whole column is taken.
const COUNTS: [fn(f64) -> Option<NaiveDateTime>; 6] = [
    |year| from_digits(year * 1e4 + 101.0).filter(|_| year.fract() == 0.0 && YEARS.contains(&year)),
    |month| from_digits(month * 1e2 + 1.0).filter(|_| month.fract() == 0.0),
    from_digits,
    |days| from_unix((days - SPREADSHEET_DAYS_TO_1970) * 86_400.0).filter(|_| (0.0..1e5).contains(&days)),
    from_unix,
    |milliseconds| from_unix(milliseconds / 1e3),
];
const SPREADSHEET_DAYS_TO_1970: f64 = 25_569.0;
const YEARS: Range<f64> = 1800.0..2200.0;
/// Unix time from 1973 to 2096. Smaller numbers are more likely to count something else.
const UNIX_SECONDS: Range<f64> = 1e8..4e9;

/// A date such as 20240131.
fn from_digits(number: f64) -> Option<NaiveDateTime> {
    let digits = (number.fract() == 0.0 && (1e7..1e8).contains(&number)).then_some(number as u32)?;
    NaiveDate::from_ymd_opt((digits / 10_000) as i32, digits / 100 % 100, digits % 100).map(Into::into)
}

fn is_date_in_digits(text: &str) -> bool {
    text.parse().ok().and_then(from_digits).is_some_and(|date| (1800..2200).contains(&date.year()))
}

fn from_unix(seconds: f64) -> Option<NaiveDateTime> {
    let moment = DateTime::from_timestamp_millis((seconds * 1e3).round() as i64)?;
    (moment.year() <= 9999).then(|| moment.naive_utc())
}

impl Table {
    /// The first column that reads as dates, such as 2024-01-31 or 20240131. Failing that, one with a name such as
    /// "date", or else the very first if it counts time.
    pub fn date_column(&self) -> Option<usize> {
        let reads_as_dates = |&column: &usize| match self.cell(0, column) {
            Cell::Text(text) if is_date(text) => true,
            _ => (0..self.rows()).all(|row| is_date_in_digits(&self.cell(row, column).label())),
        };
        let is_named = |&column: &usize| {
            let name = simplified(self.name(column));
            DATE_NAMES.contains(&name.as_str())
                || ["date", "timestamp"].iter().any(|word| name.starts_with(word) || name.ends_with(word))
        };
        let columns = || self.index().into_iter().chain(self.columns().iter().copied());
        (columns().find(reads_as_dates))
            .or_else(|| columns().find(is_named))
            .or_else(|| columns().take(1 + usize::from(self.index().is_some())).find(|&first| self.counts_time(first)))
    }

    /// Whether a column holds years, months such as 202401, or Unix time. Unless it labels the rows it could also be
    /// a price, so then it must run one way, and years must follow each other.
    fn counts_time(&self, column: usize) -> bool {
        let whole = |row| self.cell(row, column).label().parse().ok().filter(|number: &f64| number.fract() == 0.0);
        let Some(numbers) = (0..self.rows()).map(whole).collect::<Option<Vec<f64>>>() else { return false };
        let all = |is_time: fn(f64) -> bool| numbers.iter().copied().all(is_time);
        let steps_by = |longest: f64| {
            let runs = |sign: f64| numbers.array_windows().all(|[a, b]| (1.0..=longest).contains(&(sign * (b - a))));
            self.index() == Some(column) || runs(1.0) || runs(-1.0)
        };
        let is_clock = all(|month| is_date_in_digits(&format!("{month}01")))
            || all(|seconds| UNIX_SECONDS.contains(&seconds))
            || all(|milliseconds| UNIX_SECONDS.contains(&(milliseconds / 1e3)));
        (is_clock && steps_by(f64::INFINITY)) || (all(|year| YEARS.contains(&year)) && steps_by(1.0))
    }

    /// The moments in a column, in UTC where a zone is given.
    pub fn dates(&self, column: usize) -> Result<Vec<NaiveDateTime>> {
        let mut furthest = 0;
        let mut read = |date: &dyn Fn(Cell) -> Option<NaiveDateTime>| {
            let dates: Vec<_> = (0..self.rows()).map_while(|row| date(self.cell(row, column))).collect();
            furthest = furthest.max(dates.len());
            (dates.len() == self.rows()).then_some(dates)
        };
        if let Some(dates) =
            COUNTS.iter().find_map(|count| read(&|cell| count(cell.number().or_else(|| cell.label().parse().ok())?)))
        {
            return Ok(dates);
        }
        // Where points separate the parts, the day comes first.
        let has_points = matches!(self.cell(0, column), Cell::Text(text) if text.split('.').count() > 2);
        let wanted = self.date_order.or(has_points.then_some(DateOrder::DayFirst));
        let allowed = SPELLINGS.iter().filter(|(_, order)| order.is_none() || wanted.is_none() || *order == wanted);
        let readings: Vec<_> =
            allowed.filter_map(|(spelling, _)| read(&|cell| spelled(&cell.label(), spelling))).collect();
        let shown = |row| quoted(&self.cell(row, column).label());
        let Some(dates) = readings.first() else {
            let place = self.place(furthest, column);
            refuse!("{place}: {} is not a date, or is spelled unlike those above; write 2024-01-31", shown(furthest))
        };
        match (0..self.rows()).find(|&row| readings.iter().any(|other| other[row] != dates[row])) {
            Some(row) => refuse!(
                "{}: {} may have the day or the month first; pass --dates day-first or --dates month-first",
                self.place(row, column),
                shown(row)
            ),
            None => Ok(dates.clone()),
        }
    }
}
