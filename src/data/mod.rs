//! Data files. Every command reads its tables through [`read`], whatever their format.

mod delimited;
pub(crate) mod flags;
mod header;
pub(crate) mod image;
mod layout;
pub(crate) mod npy;
mod parquet;
mod records;
mod signature;
pub(crate) mod svmlight;
#[cfg(test)]
mod tests;
mod workbook;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use cycloid_kit::table::DateOrder;
use cycloid_kit::table::number::Mark;
pub(crate) use cycloid_kit::table::{Cell, Reading, Table, is_date, number, reserve, simplified};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result, refuse, require};
use crate::output::Meter;
use signature::{SIGNATURE_BYTES, Signature};

/// How much of a text file is examined to learn its layout.
const SAMPLE_BYTES: u64 = 1 << 20;
/// Large enough that reads cost little, small enough to stay in cache.
const BUFFER_BYTES: usize = 1 << 16;

/// The flags that settle what a file leaves ambiguous.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reading files")]
pub(crate) struct ReadFlags {
    /// The file's format [default: from its contents]
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<Format>,
    /// The sheet of a workbook, by its name or its number from 1 [default: the only one that holds anything]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The character between fields, or "tab" or "space" [default: the one that gives steady rows]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The decimal mark, "." or "," [default: the one that the numbers show]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Mark>,
    /// The line that holds the column names, or 0 if there is none [default: found below any title]
    #[arg(long, value_name = "LINE")]
    pub header_line: Option<u64>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = date_orders())]
    pub dates: Option<DateOrder>,
    /// The columns that are not to be read as numbers where they can be.
    #[arg(skip)]
    pub readings: Vec<(String, Reading)>,
}

fn date_orders() -> impl TypedValueParser<Value = DateOrder> {
    PossibleValuesParser::new(["day-first", "month-first"])
        .map(|name| if name.eq_ignore_ascii_case("day-first") { DateOrder::DayFirst } else { DateOrder::MonthFirst })
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or tab or space"),
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try utf-8, utf-16le, windows-1252, shift_jis or gbk")
}

/// The kinds of data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "libsvm")]
    Svmlight,
    Npy,
    Parquet,
    #[value(aliases = ["xlsx", "xls", "ods"])]
    Workbook,
}

/// An opened data file.
pub(crate) enum Source {
    Delimited(Text),
    Svmlight(Text),
    Npy(File),
    /// A file, or a folder of parts.
    Parquet,
    /// A sheet, as CSV.
    Sheet(Text),
}

/// Decompressed, decoded text, whose beginning has been read ahead.
pub(crate) struct Text {
    sample: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Text {
    fn new(bytes: impl Read + 'static, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut rest = decoder.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(true).build(bytes);
        Ok(Self { sample: read_ahead(&mut rest, SAMPLE_BYTES)?, rest: Box::new(rest) })
    }

    /// The whole lines that were read ahead.
    fn sample(&self) -> &[u8] {
        let is_cut = self.sample.len() as u64 == SAMPLE_BYTES;
        let last_line_end = self.sample.iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
        &self.sample[..last_line_end.filter(|_| is_cut).unwrap_or(self.sample.len())]
    }

    fn into_reader(self) -> impl BufRead {
        BufReader::with_capacity(BUFFER_BYTES, Cursor::new(self.sample).chain(self.rest))
    }
}

/// Shows how much of a file has been read. The size of a pipe is 0.
struct Metered<R> {
    bytes: R,
    done: u64,
    size: u64,
    meter: Meter,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.done += count as u64;
        let share = if self.size > 0 { self.done as f64 / self.size as f64 } else { 0.0 };
        self.meter.show(|| (share, format!("{} MB", self.done / 1_000_000)));
        Ok(count)
    }
}

fn read_ahead(reader: &mut impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the bytes are, and all of them again.
fn signed(mut bytes: impl Read + 'static) -> io::Result<(Signature, Box<dyn Read>)> {
    let start = read_ahead(&mut bytes, SIGNATURE_BYTES)?;
    Ok((Signature::of(&start), Box::new(Cursor::new(start).chain(bytes))))
}

/// The libraries panic on some damaged files, which is no fault of this program's to be reported as one.
fn without_panics<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let reporter = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    panic::set_hook(reporter);
    outcome.unwrap_or_else(|_| Err(Error::reading(path, "the file is damaged")))
}

impl Source {
    /// Opens a file, or standard input for `-`, and tells its format by its first bytes.
    pub(crate) fn open(path: &Path, flags: &ReadFlags, meter: Meter) -> Result<Self> {
        let failed = |cause| Error::reading(path, cause);
        let file = path.display();
        if path.is_dir() {
            require!(flags.format.is_none_or(|format| format == Format::Parquet), "{file} is a folder; name a file");
            return Ok(Self::Parquet);
        }
        let bytes: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(failed)?) };
        let size = path.metadata().map_or(0, |found| found.len());
        let (mut signature, mut bytes) = signed(Metered { bytes, done: 0, size, meter }).map_err(failed)?;
        let is_gzip = matches!(signature, Signature::Gzip);
        if is_gzip {
            (signature, bytes) = signed(MultiGzDecoder::new(bytes)).map_err(failed)?;
        }
        let format = match signature {
            Signature::Gzip => refuse!("{file} is compressed twice; unpack it"),
            Signature::Unsupported(fault) => refuse!("{file} {fault}"),
            Signature::Of(format) => flags.format.or(Some(format)),
            Signature::None => flags.format,
        };
        require!(
            flags.sheet.is_none() || format == Some(Format::Workbook),
            "--sheet is for a workbook, and {file} is not one"
        );
        match format {
            Some(Format::Npy | Format::Parquet) if is_gzip => {
                refuse!("{file}: NumPy and Parquet files cannot be read gzipped; unpack it")
            }
            Some(Format::Npy | Format::Parquet) if !path.is_file() => {
                refuse!("{file}: NumPy and Parquet data cannot come through a pipe; name the file")
            }
            Some(Format::Npy) => return Ok(Self::Npy(File::open(path).map_err(failed)?)),
            Some(Format::Parquet) => return Ok(Self::Parquet),
            Some(Format::Workbook) => {
                let book = read_ahead(&mut bytes, u64::MAX).map_err(failed)?;
                let sheet = without_panics(path, || workbook::as_csv(path, &book, flags.sheet.as_deref()))?;
                return Ok(Self::Sheet(Text::new(Cursor::new(sheet), None).map_err(failed)?));
            }
            _ => {}
        }
        let text = Text::new(bytes, flags.encoding).map_err(failed)?;
        let is_svmlight = flags.format.map_or_else(|| svmlight::resembles(text.sample()), |f| f == Format::Svmlight);
        Ok(if is_svmlight { Self::Svmlight(text) } else { Self::Delimited(text) })
    }

    pub(crate) fn into_table(self, path: &Path, flags: &ReadFlags) -> Result<Table> {
        let table = match self {
            Self::Delimited(text) => delimited::read(path, text, flags)?,
            Self::Sheet(text) => delimited::read(
                path,
                text,
                &ReadFlags { delimiter: Some(b','), decimal: Some(Mark::Point), ..flags.clone() },
            )?,
            Self::Parquet => without_panics(path, || parquet::read(path, flags))?,
            Self::Npy(file) => npy::Array::map(path, &file)?.to_table()?,
            Self::Svmlight(_) => refuse!("{} is in svmlight format, but a table is needed here", path.display()),
        };
        table.finished(flags.dates)
    }
}

/// Reads delimited text (gzipped or not), a workbook, Parquet or a NumPy matrix. The table has at least one row.
pub(crate) fn read(path: &Path, flags: &ReadFlags) -> Result<Table> {
    Source::open(path, flags, Meter::new("", true))?.into_table(path, flags)
}
