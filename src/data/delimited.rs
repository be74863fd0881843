//! Reads delimited text into a table, in one pass.

use std::io::BufRead;
use std::path::Path;

use super::Table;
use super::layout::{DELIMITERS, Layout, is_fence, is_number, is_rule};
use super::number::{self, Mark};
use super::records::{Records, simple_field};
use super::{ReadFlags, Reading, Text, reserve};
use crate::error::{Error, Result, refuse, require};

pub(super) fn read(path: &Path, text: Text, flags: &ReadFlags) -> Result<Table> {
    let layout = Layout::learn(path, text.sample(), flags)?;
    let mut records = Records::new(text.into_reader(), layout.delimiter);
    let failed = |cause| Error::reading(path, cause);
    let advance = |records: &mut Records<_>| records.advance().map_err(failed);

    let mut has_record = advance(&mut records)?;
    while has_record && records.line() < layout.header_line.unwrap_or(layout.preamble_lines + 1) {
        has_record = advance(&mut records)?;
    }
    let mut table = Table::new(path, column_names(path, &records, &layout)?);
    layout.warnings.iter().for_each(|warning| table.warn_about_file(warning));
    if layout.header_line.is_some() {
        has_record = advance(&mut records)?;
    }
    let mut rows =
        Rows { path, layout: &layout, readings: table.readings(&flags.readings), table, scratch: Vec::new() };
    // Any other delimiter might occur inside a number.
    let has_shortcut = DELIMITERS.contains(&layout.delimiter) || layout.delimiter == b' ';
    while has_record {
        rows.push(&records)?;
        while has_shortcut && records.offer_line(|text, line| rows.push_simple(text, line)).map_err(failed)? {}
        has_record = advance(&mut records)?;
    }
    if rows.table.width() == 1 && rows.table.has_skipped_lines() {
        rows.table.warn_about_file("empty lines, which in a single column may be missing values, are left out");
    }
    Ok(rows.table)
}

fn column_names(path: &Path, records: &Records<impl BufRead>, layout: &Layout) -> Result<Vec<String>> {
    if let Some(names) = &layout.stacked_names {
        let is_text = names.iter().all(|name| !name.contains(char::REPLACEMENT_CHARACTER));
        return if is_text { Ok(names.clone()) } else { Err(not_text(path, records.line())) };
    }
    let mut names = if layout.has_row_names { vec![String::new()] } else { Vec::new() };
    for field in records.fields() {
        names.push(match layout.header_line {
            Some(line) => decoded(path, line, field)?.to_owned(),
            None if field.is_empty() => String::new(),
            None => (names.len() + 1).to_string(),
        });
    }
    // `numpy.savetxt` writes its header as a comment.
    match names.first().and_then(|first| first.strip_prefix('#')) {
        Some("") if layout.delimiter == b' ' => drop(names.remove(0)),
        Some(name) if name.starts_with(' ') => names[0] = name.to_owned(),
        _ => {}
    }
    Ok(names)
}

fn decoded<'b>(path: &Path, line: u64, bytes: &'b [u8]) -> Result<&'b str> {
    str::from_utf8(bytes).map_err(|_| not_text(path, line))
}

fn not_text(path: &Path, line: u64) -> Error {
    let remedy = "name the file's encoding, as in --encoding windows-1252";
    Error(format!("{}, line {line}: the text is not UTF-8; {remedy}", path.display()))
}

struct Rows<'a> {
    path: &'a Path,
    layout: &'a Layout,
    table: Table,
    readings: Vec<Reading>,
    scratch: Vec<u8>,
}

impl Rows<'_> {
    fn push(&mut self, records: &Records<impl BufRead>) -> Result<()> {
        let (width, line) = (self.table.width(), records.line());
        let first = records.fields().next().unwrap_or_default();
        let is_comment =
            first.starts_with(b"# ") && !records.fields().skip(1).any(|field| number::plain(field).is_some());
        if records.fields().all(<[u8]>::is_empty)
            || is_fence(first)
            || (width > 1 && is_rule(records.fields()))
            || (is_comment && width > 1)
        {
            return Ok(());
        }
        reserve(&mut self.table.cells, width, self.path)?;
        let mut fields = records.fields();
        let mut count = 0;
        for field in fields.by_ref().take(width) {
            let cell = self.cell(field, count, line)?;
            self.table.cells.push(cell);
            count += 1;
        }
        // Separators at the end of a line stand for nothing, whether the header has them or the row.
        if fields.any(|field| !field.is_empty()) || (count..width).any(|column| !self.table.name(column).is_empty()) {
            refuse!(
                "{}, row {} (line {line}): {} fields, but the table has {width} columns; complete the row, put quotes \
                 around text that holds the delimiter, or pass --delimiter or --header-line",
                self.path.display(),
                self.table.rows() + 1,
                records.fields().count()
            );
        }
        for _ in count..width {
            let blank = self.table.text_cell("")?;
            self.table.cells.push(blank);
        }
        self.table.end_row(Some(line));
        Ok(())
    }

    /// Adds a line that is an ordinary row, without copying or splitting it first. Any other is left to `push`.
    fn push_simple(&mut self, text: &[u8], line: u64) -> bool {
        let start = self.table.cells.len();
        let is_simple = self.push_simple_cells(text, line).is_some();
        if is_simple {
            self.table.end_row(Some(line))
        } else {
            self.table.cells.truncate(start)
        }
        is_simple
    }

    fn push_simple_cells(&mut self, mut rest: &[u8], line: u64) -> Option<()> {
        let (width, delimiter) = (self.table.width(), self.layout.delimiter);
        let has_points = self.layout.mark != Some(Mark::Comma);
        self.table.cells.try_reserve(width).ok()?;
        for column in 0..width {
            if column > 0 {
                rest = rest.strip_prefix(&[delimiter])?;
            }
            let (cell, length) = match number::leading(rest) {
                Some((number, length))
                    if has_points
                        && rest.get(length).is_none_or(|&next| next == delimiter)
                        && !self.readings[column].keeps_as_text(&rest[..length]) =>
                {
                    (number, length)
                }
                _ => {
                    let (field, length) = simple_field(rest, delimiter)?;
                    let may_be_no_row =
                        column == 0 && matches!(field, [] | [b'#' | b'`' | b'-' | b'=' | b':' | b'+', ..]);
                    if may_be_no_row || (field.is_empty() && delimiter == b' ') {
                        return None;
                    }
                    let cell = match field {
                        [b'A'..=b'Z' | b'a'..=b'z', ..] => self.table.text_cell(str::from_utf8(field).ok()?),
                        _ => self.cell(field, column, line),
                    };
                    (cell.ok()?, length)
                }
            };
            self.table.cells.push(cell);
            rest = &rest[length..];
        }
        rest.is_empty().then_some(())
    }

    #[inline]
    fn cell(&mut self, field: &[u8], column: usize, line: u64) -> Result<f64> {
        if self.readings[column].keeps_as_text(field) {
            return self.table.text_cell(decoded(self.path, line, field)?);
        }
        self.quick_number(field).map_or_else(|| self.other_cell(field, line), Ok)
    }

    /// The common case: digits, a decimal mark and perhaps an exponent.
    #[inline]
    fn quick_number(&mut self, field: &[u8]) -> Option<f64> {
        if self.layout.mark != Some(Mark::Comma) {
            return number::plain(field);
        }
        // With the marks exchanged, a point that separates thousands is no longer accepted.
        self.scratch.clear();
        self.scratch.extend(field.iter().map(|&byte| match byte {
            b',' => b'.',
            b'.' => b',',
            other => other,
        }));
        number::plain(&self.scratch)
    }

    /// Whether a line inside quotes is a row of the table, and not a line of a note: it has the table's numbers.
    fn is_row(&self, line: &str) -> bool {
        let delimiter = char::from(self.layout.delimiter);
        let fields: Vec<&str> = line.split(delimiter).filter(|field| delimiter != ' ' || !field.is_empty()).collect();
        let mut numeric = self.layout.numeric.iter().filter_map(|&column| fields.get(column)).peekable();
        let has_numbers = match numeric.peek() {
            Some(_) => numeric.any(|field| is_number(field.trim())),
            None => fields.iter().any(|field| is_number(field)),
        };
        fields.len() >= self.table.width() && self.table.width() > 1 && has_numbers
    }

    fn other_cell(&mut self, field: &[u8], line: u64) -> Result<f64> {
        let text = decoded(self.path, line, field)?.trim();
        if let Some(number) = number::localised(text, self.layout.mark.unwrap_or(Mark::Point))
            && (self.layout.mark.is_some() || !number::is_ambiguous(text))
        {
            return Ok(number);
        }
        require!(
            !(field.contains(&b'\n') && text.lines().skip(1).any(|line| self.is_row(line))),
            "{}, line {}: a quote opens here and takes in the rows below; close it, or double it",
            self.path.display(),
            line.saturating_sub(text.lines().count() as u64 - 1)
        );
        self.table.text_cell(text)
    }
}
