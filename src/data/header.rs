//! Finds where a text table starts, and which of its first records name the columns.

use std::collections::HashSet;

use super::layout::{Record, is_number, usual_width, value_of};
use super::{is_date, number};

/// Whole numbers in here are taken for years, and so for names.
const YEARS: std::ops::RangeInclusive<f64> = 1800.0..=2200.0;

fn is_comment(record: &Record) -> bool {
    record.fields[0].starts_with('#')
}

/// The record with which the table starts, and whether it is a header. Titles and comments come before it.
/// Where spaces separate the fields, every title `is_aligned` as a row is.
pub(super) fn find_start(records: &[Record], is_aligned: bool) -> (usize, bool) {
    let width = usual_width(records);
    let has_index = |record: &Record| record.fields[0].is_empty() && record.filled() + 1 == width;
    let names = |record: &Record| record.filled() + usize::from(has_index(record));
    let is_wide = |record: &Record| 2 * names(record) > width;
    let is_names = |record: &Record| is_wide(record) && !record.has_number() && !record.is_all_missing();
    let usual_numbers = records[records.len() / 2].numbers();
    let is_title = |at: usize| {
        let (record, next) = (&records[at], records.get(at + 1));
        // A title may hold the delimiter, as "Sales, 2024" does, but a space follows it there and not in the next line.
        let is_sentence = record.is_spaced && next.is_some_and(|next| !next.is_spaced && !next.has_number());
        let lacks_numbers = record.numbers() < usual_numbers;
        let is_prose = is_aligned && lacks_numbers && (record.fields.len() > width || next.is_some_and(is_names));
        let stands_apart = lacks_numbers
            && next.is_some_and(|next| next.line > record.line + 1 && is_names(next))
            && records.get(at + 2).is_some_and(|row| row.line == records[at + 1].line + 1);
        !is_number(&record.fields[0])
            && (is_sentence || stands_apart || (is_prose && !next.is_some_and(Record::is_units)))
    };
    let is_row = |&at: &usize| {
        records[at].fields.len() >= width && records[at].has_number() && !is_comment(&records[at]) && !is_title(at)
    };
    let Some(first_row) = (0..records.len()).find(is_row) else {
        return (records.iter().position(is_wide).unwrap_or(0), true);
    };
    // A row of units lies below the header and a row of group names above it. Neither is fuller than the header.
    // Only `numpy.savetxt` puts the names in a comment.
    let rank = |&at: &usize| {
        (!is_comment(&records[at]), !is_title(at), names(&records[at]).min(width), !records[at].has_number())
    };
    let may_name = |&at: &usize| {
        let record = &records[at];
        let is_last_comment = at + 1 == first_row && !record.has_number() && record.filled() >= width;
        // R's header lacks the field for the row names.
        let lacks_one = at == 0 && first_row == 1 && !record.has_number() && record.filled() + 1 == width;
        let is_too_long = is_aligned && record.fields.len() > width + 1;
        if is_comment(record) { is_last_comment } else { (is_wide(record) || lacks_one) && !is_too_long }
    };
    match (0..first_row).rev().filter(may_name).max_by_key(rank) {
        Some(header) => (header, true),
        None => {
            // A short first row is still a row, to be refused by its line rather than dropped as a title.
            let is_short_row = |record: &Record| is_number(&record.fields[0]) && record.filled() > 1;
            let first = records[..first_row].iter().position(is_short_row).unwrap_or(first_row);
            (first, !is_data(&records[first], &records[first + 1..]))
        }
    }
}

/// Whether a first record that has numbers is data, rather than names such as years, wavelengths or stock codes.
fn is_data(first: &Record, rows: &[Record]) -> bool {
    let counts_from_zero = |fields: &[String]| fields.iter().enumerate().all(|(at, field)| *field == at.to_string());
    let fields = first.fields.strip_prefix(&[String::new()]).unwrap_or(&first.fields);
    if fields.len() > 1 && counts_from_zero(fields) {
        return false;
    }
    let below = |column: usize| rows.iter().filter_map(move |row| row.fields.get(column));
    let columns = || first.fields.iter().enumerate();
    let is_value = |(column, field): (usize, &String)| {
        is_number(field) || is_date(field) || below(column).any(|other| other == field)
    };
    if columns().all(is_value) {
        return true;
    }
    // Some text is new, as a name or an identifier would be. So the numbers must be like those below them.
    let fits = |(column, field): (usize, &String)| {
        let values = || below(column).filter_map(|other| value_of(other));
        let (least, most) = (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
        match value_of(field) {
            Some(value) => (2.0 * least - most..=2.0 * most - least).contains(&value),
            None if number::is_missing(field) => column > 0,
            None => is_date(field) || !below(column).any(|other| is_number(other) || is_date(other)),
        }
    };
    let numbers: Vec<f64> = first.fields.iter().filter_map(|field| value_of(field)).collect();
    let are_years = numbers.iter().all(|number| number.fract() == 0.0 && YEARS.contains(number));
    let are_numbered = numbers.len() > 1 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    let is_scale =
        numbers.iter().all(|number| number.fract() == 0.0) && numbers.len() > 3 && numbers.is_sorted_by(|a, b| a < b);
    columns().all(fits) && !are_years && !are_numbered && !is_scale
}

/// A header of several records.
pub(super) struct Stacked {
    pub records: std::ops::Range<usize>,
    pub names: Vec<String>,
}

/// The names that the record `header` makes with those around it, if it cannot name the columns alone: as pandas writes
/// the levels of its columns, or as a spreadsheet has merged cells above groups of them.
pub(super) fn stacked(records: &[Record], header: usize) -> Option<Stacked> {
    let width = usual_width(records).max(records[header].fields.len());
    // pandas adds a record for the name of the index.
    let names_index = |at: usize| {
        records.get(at).is_some_and(|record| record.fields.len() == 1 && !record.has_number() && !is_comment(record))
    };
    let is_level = |at: usize| {
        let (record, row) = (&records[at], records[at + 1..].iter().find(|row| row.has_number()));
        let over_numbers = |row: &Record| {
            record
                .fields
                .iter()
                .zip(&row.fields)
                .any(|(name, value)| is_number(value) && !number::is_missing_number(name))
        };
        // A level of numbers, such as years, has none above the index.
        let is_numbered = names_index(at + 1) && !is_number(&record.fields[0]);
        record.fields.len() > 1 && (!record.has_number() || is_numbered) && row.is_some_and(over_numbers)
    };
    let adjoins = |at: usize| records[at].line == records[at - 1].line + 1;
    let mut end = (header + 1..records.len()).find(|&at| !(is_level(at) && adjoins(at))).unwrap_or(records.len());
    let has_index_name = names_index(end) && width > 1;
    let mut start = header;
    loop {
        let mut names = joined(&records[start..end], width);
        let alone = joined(&records[header..=header], width);
        if has_index_name {
            names[0].clone_from(&records[end].fields[0]);
        }
        if end > start + 1 && are_distinct(&names) && (has_index_name || !are_distinct(&alone)) {
            end += usize::from(has_index_name);
            return Some(Stacked { records: start..end, names });
        }
        start = start.checked_sub(1).filter(|&above| {
            above + 2 >= header && adjoins(start) && records[above].fields.len() > 1 && !records[above].is_spaced
        })?;
    }
}

/// Whether no name is repeated or blank, but for that of an index.
fn are_distinct(names: &[String]) -> bool {
    let mut seen = HashSet::new();
    names.iter().enumerate().all(|(at, name)| (at == 0 || !name.is_empty()) && seen.insert(name))
}

fn joined(levels: &[Record], width: usize) -> Vec<String> {
    let field = |level: usize, column: usize| {
        levels[level]
            .fields
            .get(column)
            .map(String::as_str)
            .filter(|name| !name.is_empty() && !name.starts_with("Unnamed: "))
    };
    let mut groups = vec![None; levels.len()];
    let name = |column: usize| {
        let mut words = Vec::new();
        for (level, group) in groups.iter_mut().enumerate() {
            // A merged cell has its text in its first column, and spans those that have a name below it.
            let is_spanned = (level + 1..levels.len()).any(|lower| field(lower, column).is_some());
            *group = field(level, column).or(*group).filter(|_| is_spanned);
            words.extend(field(level, column).or(*group));
        }
        words.dedup();
        words.join(" ")
    };
    (0..width).map(name).collect()
}
