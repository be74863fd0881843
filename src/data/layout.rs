//! Learns from the first lines of a text file how its table is laid out: delimiter, header and decimal mark.

use std::collections::HashSet;
use std::path::Path;

use super::ReadFlags;
use super::header::{find_start, stacked};
use super::number::{self, Mark};
use super::records::Records;
use crate::error::{Result, refuse, require};

/// In order of precedence. Commas come late because they also occur inside numbers and names.
pub(super) const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
/// The records that are examined.
const SAMPLE_RECORDS: usize = 1000;

pub(super) struct Layout {
    pub delimiter: u8,
    /// `None` if the sample does not show it. Plain numbers are then read, and 1,234 is left as text.
    pub mark: Option<Mark>,
    /// The line of the column names, if there are any.
    pub header_line: Option<u64>,
    /// The names, if they are put together from several lines, of which the header's is the last.
    pub stacked_names: Option<Vec<String>>,
    /// The columns in which the first rows have numbers.
    pub numeric: Vec<usize>,
    /// The lines up to this one hold no data.
    pub preamble_lines: u64,
    /// Whether rows begin with a name for which the header has no field, as R's `write.table` leaves them.
    pub has_row_names: bool,
    /// What was inferred and might be wrong.
    pub warnings: Vec<String>,
}

pub(super) struct Record {
    pub line: u64,
    /// Without the blank ones at the end.
    pub fields: Vec<String>,
    pub is_spaced: bool,
}

impl Record {
    pub(super) fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    pub(super) fn has_number(&self) -> bool {
        self.fields.iter().any(|field| is_number(field))
    }

    pub(super) fn numbers(&self) -> usize {
        self.fields.iter().filter(|field| is_number(field)).count()
    }

    pub(super) fn is_all_missing(&self) -> bool {
        self.fields.iter().all(|field| number::is_missing(field))
    }

    /// Whether most fields are in brackets, as units are.
    pub(super) fn is_units(&self) -> bool {
        2 * self.fields.iter().filter(|field| field.starts_with(['(', '['])).count() > self.fields.len()
    }
}

pub(super) fn value_of(text: &str) -> Option<f64> {
    number::localised(text, Mark::Point).or_else(|| number::localised(text, Mark::Comma))
}

pub(super) fn is_number(text: &str) -> bool {
    value_of(text).is_some()
}

/// Whether a line is a rule, such as is drawn under the names of aligned columns or of a Markdown table.
pub(super) fn is_rule<'f>(fields: impl Iterator<Item = &'f [u8]>) -> bool {
    let is_drawn = |field: &[u8]| field.len() > 2 && field.iter().all(|byte| b"-=:+".contains(byte));
    fields.filter(|field| !field.is_empty()).try_fold(false, |_, field| is_drawn(field).then_some(true)) == Some(true)
}

/// Whether a line is the fence of a Markdown code block.
pub(super) fn is_fence(first_field: &[u8]) -> bool {
    first_field.starts_with(b"```")
}

impl Layout {
    pub(super) fn learn(path: &Path, sample: &[u8], flags: &ReadFlags) -> Result<Self> {
        let file = path.display();
        let announced = sample.get(..5).filter(|start| start[..4].eq_ignore_ascii_case(b"sep=")).map(|start| start[4]);
        let delimiter = flags.delimiter.or(announced).unwrap_or_else(|| steadiest_delimiter(sample));
        let mut records = split(sample, delimiter);
        records.retain(|record| announced.is_none() || record.line > 1);
        require!(!records.is_empty(), "{file} is empty");
        require!(
            !records[0].fields.iter().any(|field| field.contains('\0')),
            "{file} is not a text table; if it is UTF-16 without a byte-order mark, pass --encoding utf-16le"
        );

        let (first, is_header) = match flags.header_line {
            None => find_start(&records, delimiter == b' '),
            Some(0) => (0, false),
            Some(line) => match records.iter().position(|record| record.line == line) {
                Some(at) => (at, true),
                None => refuse!("{file}: --header-line is {line}, but no row near the top of the file is on that line"),
            },
        };
        let stacked = is_header.then(|| stacked(&records, first)).flatten();
        let span = stacked.as_ref().map_or(first..first + usize::from(is_header), |stacked| stacked.records.clone());
        let (first, start, rows) = (span.start, &records[span.start], &records[span.end..]);
        let header_line = is_header.then(|| records[span.end - 1].line);
        let has_row_names = is_header && stacked.is_none() && has_row_names(start, rows);
        let (line, is_guess) = (start.line, flags.header_line.is_none());
        let is_mostly_numbers = 2 * start.fields.iter().filter(|field| is_number(field)).count() > start.fields.len();
        let guesses = [
            (is_guess && first > 0).then(|| format!("the table starts on line {line}; what is above it is left out")),
            (is_guess && !is_header).then(|| {
                format!("line {line} is taken for data, and the columns are named 1, 2, …; if not, pass --header-line {line}")
            }),
            (is_guess && is_header && is_mostly_numbers)
                .then(|| format!("line {line} is taken for the columns' names; if it is data, pass --header-line 0")),
            stacked.as_ref().zip(header_line).map(|(_, last)| format!("lines {line} to {last} together name the columns")),
            has_row_names.then(|| "the header lacks a name, so the first field is taken for the row's label".into()),
        ];
        Ok(Self {
            delimiter,
            mark: flags.decimal.map_or_else(|| decimal_mark(path, rows, delimiter), |mark| Ok(Some(mark)))?,
            header_line,
            stacked_names: stacked.map(|stacked| stacked.names),
            numeric: numeric_columns(rows),
            preamble_lines: start.line - u64::from(!is_header),
            has_row_names,
            warnings: guesses.into_iter().flatten().collect(),
        })
    }
}

fn split(sample: &[u8], delimiter: u8) -> Vec<Record> {
    let mut reader = Records::new(sample, delimiter);
    let mut records = Vec::new();
    while records.len() < SAMPLE_RECORDS && matches!(reader.advance(), Ok(true)) {
        let mut fields: Vec<String> = reader.fields().map(|field| String::from_utf8_lossy(field).into()).collect();
        fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1));
        if fields.first().is_some_and(|first| !is_fence(first.as_bytes())) && !is_rule(reader.fields()) {
            records.push(Record { line: reader.line(), fields, is_spaced: reader.is_spaced() });
        }
    }
    records
}

/// The commonest number of fields, and the greater one in a tie.
pub(super) fn usual_width(records: &[Record]) -> usize {
    let mut widths: Vec<usize> = records.iter().map(|record| record.fields.len()).collect();
    widths.sort_unstable();
    widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// The delimiter under which the most records split into the usual number of fields.
fn steadiest_delimiter(sample: &[u8]) -> u8 {
    let steadiness = |&delimiter: &u8| {
        let records = split(sample, delimiter);
        let width = usual_width(&records);
        // Spaces also occur inside the values of a single column, so they must separate numbers.
        let separates = width > 1 && (delimiter != b' ' || records.last().is_some_and(Record::has_number));
        // A quote that opens after another delimiter shows that this one has cut through quoted fields.
        let is_torn =
            |field: &String| field.as_bytes().windows(2).any(|pair| DELIMITERS.contains(&pair[0]) && pair[1] == b'"');
        let is_steady = |record: &&Record| {
            record.fields.len() > 1 && record.fields.len().abs_diff(width) <= 1 && !record.fields.iter().any(is_torn)
        };
        // In a tie, a mark that a space follows between words is punctuation.
        let is_plain = |record: &&Record| !record.is_spaced || record.has_number();
        let steady = records.iter().filter(is_steady).filter(|_| separates);
        (steady.clone().count(), steady.filter(is_plain).count())
    };
    // Of equal maxima the last is returned.
    let best = DELIMITERS.iter().rev().map(|delimiter| (steadiness(delimiter), *delimiter)).max_by_key(|best| best.0);
    match best {
        // A delimiter that only a title or two has is punctuation.
        Some(((steady @ 1.., _), delimiter))
            if 2 * steady >= split(sample, delimiter).len() || steadiness(&b' ').0 <= 2 * steady =>
        {
            delimiter
        }
        _ if steadiness(&b' ').0 > 0 => b' ',
        _ => b',',
    }
}

/// Those that have a number in most rows.
fn numeric_columns(rows: &[Record]) -> Vec<usize> {
    let numbers =
        |column: usize| rows.iter().filter(|row| row.fields.get(column).is_some_and(|field| is_number(field))).count();
    (0..usual_width(rows)).filter(|&column| 2 * numbers(column) > rows.len()).collect()
}

fn has_row_names(header: &Record, rows: &[Record]) -> bool {
    let mut seen = HashSet::new();
    let is_name = |field: &str| field.parse::<u64>().is_ok() || !is_number(field);
    let is_named = |row: &Record| row.fields.len() == header.fields.len() + 1 && is_name(&row.fields[0]);
    header.fields.len() > 1 && rows.len() > 1 && rows.iter().all(|row| is_named(row) && seen.insert(&row.fields[0]))
}

/// The mark under which more cells are numbers. A cell such as 1.234 is one under both, and so decides nothing.
fn decimal_mark(path: &Path, rows: &[Record], delimiter: u8) -> Result<Option<Mark>> {
    let cells = || rows.iter().flat_map(|row| row.fields.iter().map(move |field| (row.line, field)));
    let count = |mark| cells().filter(|(_, cell)| number::localised(cell, mark).is_some()).count();
    Ok(match count(Mark::Point).cmp(&count(Mark::Comma)) {
        std::cmp::Ordering::Greater => Some(Mark::Point),
        std::cmp::Ordering::Less => Some(Mark::Comma),
        // Semicolons come from the countries where a point separates thousands.
        std::cmp::Ordering::Equal => match cells().find(|(_, cell)| delimiter == b';' && number::is_ambiguous(cell)) {
            Some((line, cell)) => refuse!("{}, line {line}: {}", path.display(), number::ambiguity(cell)),
            None => None,
        },
    })
}
