//! Learns from the first lines of a text file how its table is laid out: delimiter, header and decimal mark.

use std::collections::HashSet;
use std::path::Path;

use super::ReadFlags;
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
    /// The lines up to this one hold no data.
    pub preamble_lines: u64,
    /// Whether rows begin with a name for which the header has no field, as R's `write.table` leaves them.
    pub has_row_names: bool,
    /// What was inferred and might be wrong.
    pub warnings: Vec<String>,
}

struct Record {
    line: u64,
    /// Without the blank ones at the end.
    fields: Vec<String>,
    is_spaced: bool,
}

impl Record {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.fields.iter().any(|field| is_number(field))
    }
}

fn is_number(text: &str) -> bool {
    number::localised(text, Mark::Point).or_else(|| number::localised(text, Mark::Comma)).is_some()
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
            None => find_start(&records),
            Some(0) => (0, false),
            Some(line) => match records.iter().position(|record| record.line == line) {
                Some(at) => (at, true),
                None => refuse!("{file}: --header-line is {line}, but no row near the top of the file is on that line"),
            },
        };
        let (start, rows) = (&records[first], &records[first + usize::from(is_header)..]);
        let has_row_names = is_header && has_row_names(start, rows);
        let (line, is_guess) = (start.line, flags.header_line.is_none());
        let is_mostly_numbers = 2 * start.fields.iter().filter(|field| is_number(field)).count() > start.fields.len();
        let guesses = [
            (is_guess && first > 0).then(|| format!("the table starts on line {line}; what is above it is left out")),
            (is_guess && !is_header).then(|| {
                format!("line {line} is taken for data, and the columns are named 1, 2, …; if not, pass --header-line {line}")
            }),
            (is_guess && is_header && is_mostly_numbers)
                .then(|| format!("line {line} is taken for the columns' names; if it is data, pass --header-line 0")),
            has_row_names.then(|| "the header lacks a name, so the first field is taken for the row's label".into()),
        ];
        Ok(Self {
            delimiter,
            mark: flags.decimal.map_or_else(|| decimal_mark(path, rows, delimiter), |mark| Ok(Some(mark)))?,
            header_line: is_header.then_some(start.line),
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
        if fields.first().is_some_and(|first| !is_fence(first.as_bytes())) {
            records.push(Record { line: reader.line(), fields, is_spaced: reader.is_spaced() });
        }
    }
    records
}

/// The commonest number of fields, and the greater one in a tie.
fn usual_width(records: &[Record]) -> usize {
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
        Some(((1.., _), delimiter)) => delimiter,
        _ if steadiness(&b' ').0 > 0 => b' ',
        _ => b',',
    }
}

/// The record with which the table starts, and whether it is a header. Titles and comments come before it.
fn find_start(records: &[Record]) -> (usize, bool) {
    let width = usual_width(records);
    let has_index = |record: &Record| record.fields[0].is_empty() && record.filled() + 1 == width;
    let names = |record: &Record| record.filled() + usize::from(has_index(record));
    let is_wide = |record: &Record| 2 * names(record) > width;
    let is_comment = |record: &Record| record.fields[0].starts_with('#');
    // A title may hold the delimiter, as "Sales, 2024" does, but a space follows it there and not in the next line.
    let is_title = |at: usize| {
        let (record, next) = (&records[at], records.get(at + 1));
        record.is_spaced
            && !is_number(&record.fields[0])
            && next.is_some_and(|next| !next.is_spaced && !next.has_number())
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
        if is_comment(record) { is_last_comment } else { is_wide(record) || lacks_one }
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

/// Whether a first record that has numbers is data, rather than names such as years or stock codes.
fn is_data(first: &Record, rows: &[Record]) -> bool {
    let counts_from_zero = |fields: &[String]| fields.iter().enumerate().all(|(at, field)| *field == at.to_string());
    let fields = first.fields.strip_prefix(&[String::new()]).unwrap_or(&first.fields);
    if fields.len() > 1 && counts_from_zero(fields) {
        return false;
    }
    first.fields.iter().enumerate().all(|(column, field)| {
        let below = || rows.iter().filter_map(|row| row.fields.get(column));
        is_number(field) || super::is_date(field) || below().any(|other| other == field)
    })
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
