//! Splits delimited text into records, and knows the line of each.

use std::io::{self, BufRead};

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// No real row is longer. Without a limit, an unclosed quote or a binary file would be read whole.
pub(super) const MOST_ROW_BYTES: usize = 1 << 26;
/// The most fields in a row. Wider data is sparse in practice, and belongs in svmlight format.
pub(super) const MOST_COLUMNS: usize = 1 << 20;

pub(super) struct Records<R> {
    input: R,
    splitter: Reader,
    /// Whether fields are padded with runs of the delimiter, as with spaces.
    is_aligned: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    line: u64,
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(input: R, delimiter: u8) -> Self {
        let splitter = ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            input,
            splitter,
            is_aligned: delimiter == b' ',
            bytes: vec![0; 256],
            ends: vec![0; 16],
            width: 0,
            line: 0,
        }
    }

    /// Moves to the next record. False at the end of the text.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        let (mut filled, mut width) = (0, 0);
        loop {
            let input = self.input.fill_buf()?;
            let (result, read, written, fields) =
                self.splitter.read_record(input, &mut self.bytes[filled..], &mut self.ends[width..]);
            let passed_line_end = input[..read].ends_with(b"\n");
            self.input.consume(read);
            (filled, width) = (filled + written, width + fields);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => grow(&mut self.bytes, MOST_ROW_BYTES, "bytes", self.line)?,
                ReadRecordResult::OutputEndsFull => grow(&mut self.ends, MOST_COLUMNS, "fields", self.line)?,
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record => {
                    // The splitter counts line feeds only, of which a file with bare carriage returns has none.
                    self.line = (self.splitter.line() - u64::from(passed_line_end)).max(self.line + 1);
                    self.width = width;
                    return Ok(true);
                }
            }
        }
    }

    /// Offers the next line to a caller who may split it faster, and passes over it if `take` returns true.
    /// False if the line was not taken or is not whole in the buffer; [`advance`](Self::advance) then reads it.
    pub(super) fn offer_line(&mut self, take: impl FnOnce(&[u8], u64) -> bool) -> io::Result<bool> {
        let input = self.input.fill_buf()?;
        let Some(end) = memchr::memchr(b'\n', input) else { return Ok(false) };
        let (text, line) = (input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]), self.splitter.line());
        if !text.is_empty() {
            let line = line.max(self.line + 1);
            if !take(text, line) {
                return Ok(false);
            }
            self.line = line;
        }
        self.input.consume(end + 1);
        self.splitter.set_line(line + 1);
        Ok(true)
    }

    /// The line on which the record ends, counted from 1.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Whether a space follows the first delimiter, as it does in a sentence.
    pub(super) fn is_spaced(&self) -> bool {
        self.width > 1 && self.bytes[self.ends[0]..self.ends[1]].starts_with(b" ")
    }

    /// The fields of the record, without the spaces around them.
    pub(super) fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let field = move |&end: &usize| unquoted(&self.bytes[std::mem::replace(&mut start, end)..end]);
        self.ends[..self.width].iter().map(field).filter(|field| !(self.is_aligned && field.is_empty()))
    }
}

/// The first field of a line and the bytes that it takes up, unless its quotes or line ends need the full splitter.
#[inline]
pub(super) fn simple_field(line: &[u8], delimiter: u8) -> Option<(&[u8], usize)> {
    if let [b'"', rest @ ..] = line {
        let end = rest.iter().position(|&byte| matches!(byte, b'"' | b'\r'))?;
        return (rest[end] == b'"').then(|| (rest[..end].trim_ascii(), end + 2));
    }
    let end = line.iter().position(|&byte| byte == delimiter || matches!(byte, b'"' | b'\r')).unwrap_or(line.len());
    Some((line[..end].trim_ascii(), end))
}

/// A quote that follows a space is no quote to the splitter, so `a, "b"` arrives with it.
#[inline]
fn unquoted(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] if field[0] == b' ' => inner.trim_ascii(),
        trimmed => trimmed,
    }
}

fn grow<T: Clone + Default>(buffer: &mut Vec<T>, limit: usize, unit: &str, line: u64) -> io::Result<()> {
    if buffer.len() >= limit {
        let row = line + 1;
        return Err(io::Error::other(format!("the row at line {row} is past the limit of {limit} {unit}")));
    }
    buffer.resize(2 * buffer.len(), T::default());
    Ok(())
}
