//! Reads the flat columns of a Parquet file, or of a folder of them, into a table.

mod notes;
mod parts;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use chrono::{DateTime, NaiveTime};
use cycloid_kit::table::{Declared, NESTED};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::page::Page;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use super::{ReadFlags, Reading, Table, number, reserve};
use crate::error::{Error, Result, listed, refuse, require};
use notes::{Note, Order};
use parts::Part;

/// The rows that are decoded together, so that their part of the table stays in cache.
const BATCH_ROWS: usize = 1024;

/// Where the cells of a column are, in one part.
enum Origin<'p> {
    Leaf(usize),
    Nested,
    Folder(&'p str),
}

/// One part, opened.
struct Opened<'p> {
    path: &'p Path,
    reader: SerializedFileReader<File>,
    notes: HashMap<String, Note>,
    columns: Vec<(String, Origin<'p>)>,
}

pub(super) fn read(path: &Path, flags: &ReadFlags) -> Result<Table> {
    let parts = parts::parts(path).map_err(|cause| Error::reading(path, cause))?;
    let Some(first) = parts.first() else {
        refuse!("{} is a folder with no Parquet files; name a file", path.display())
    };
    let names: Vec<String> = Opened::new(first)?.columns.into_iter().map(|column| column.0).collect();
    let mut table = Table::new(path, names.clone());
    let (readings, mut types) = (table.readings(&flags.readings), vec![Declared::Nothing; names.len()]);
    for part in &parts {
        let mut opened = Opened::new(part)?;
        let places: HashMap<&String, usize> = names.iter().zip(0..).collect();
        if places.len() == names.len() {
            opened.columns.sort_by_key(|column| places.get(&column.0).copied());
        }
        let own = || opened.columns.iter().map(|column| &column.0);
        require!(
            own().eq(&names),
            "{} has the columns {}, but {} has {}; the parts of a data set must agree",
            part.path.display(),
            listed(own()),
            first.path.display(),
            listed(&names)
        );
        opened.append(&mut table, &readings, &mut types)?;
    }
    types.into_iter().enumerate().for_each(|(column, declared)| table.declare(column, declared));
    Ok(table)
}

impl<'p> Opened<'p> {
    fn new(Part { path, keys }: &'p Part) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::reading(path, cause))?;
        let reader = SerializedFileReader::new(file)
            .map_err(|cause| Error::reading(path, format!("it is not a whole Parquet file ({cause})")))?;
        let metadata = reader.metadata().file_metadata();
        let schema = metadata.schema_descr();
        let fields = schema.root_schema().get_fields().iter();
        let mut columns: Vec<_> = fields.map(|field| (field.name().to_owned(), Origin::Nested)).collect();
        for (leaf, column) in schema.columns().iter().enumerate() {
            if column.path().parts().len() == 1 && column.max_rep_level() == 0 {
                columns[schema.get_column_root_idx(leaf)].1 = Origin::Leaf(leaf);
            }
        }
        let is_flat = |column: &(String, Origin)| matches!(column.1, Origin::Leaf(_));
        require!(columns.iter().any(is_flat), "{} has no flat columns of data", path.display());
        for (key, value) in keys {
            if columns.iter().all(|column| column.0 != *key) {
                columns.push((key.clone(), Origin::Folder(value)));
            }
        }
        Ok(Self { path, notes: notes::read(metadata), columns, reader })
    }

    /// Adds the rows to the table, and what the part says of its columns to `types`.
    fn append(&self, table: &mut Table, readings: &[Reading], types: &mut [Declared]) -> Result<()> {
        let failed = |cause: ParquetError| Error::reading(self.path, cause);
        let (schema, width, plain) =
            (self.reader.metadata().file_metadata().schema_descr(), table.width(), Note::default());
        let notes: Vec<&Note> = self.columns.iter().map(|column| self.notes.get(&column.0).unwrap_or(&plain)).collect();
        let mut fields = Vec::new();
        for group in 0..self.reader.num_row_groups() {
            let group = self.reader.get_row_group(group).map_err(failed)?;
            let mut readers = Vec::new();
            for (at, (_, origin)) in self.columns.iter().enumerate() {
                let Origin::Leaf(leaf) = *origin else {
                    readers.push(None);
                    continue;
                };
                declare(&mut types[at], notes[at], &*group, leaf).map_err(failed)?;
                readers.push(Some((group.get_column_reader(leaf).map_err(failed)?, schema.column(leaf))));
            }
            let mut remaining = usize::try_from(group.metadata().num_rows()).unwrap_or(0);
            while remaining > 0 {
                let (rows, start) = (remaining.min(BATCH_ROWS), table.cells.len());
                reserve(&mut table.cells, rows * width, self.path)?;
                table.cells.resize(start + rows * width, 0.0);
                for (at, reader) in readers.iter_mut().enumerate() {
                    let Some((reader, column)) = reader else {
                        let text = if let Origin::Folder(value) = self.columns[at].1 { value } else { NESTED };
                        let cell = written_cell(table, text, readings[at])?;
                        table.cells[start + at..].iter_mut().step_by(width).for_each(|place| *place = cell);
                        continue;
                    };
                    read_batch(reader, column, rows, &mut fields).map_err(failed)?;
                    for (row, field) in fields.iter_mut().enumerate() {
                        if let (Some(length), Field::Long(number)) = (&notes[at].period, &field) {
                            *field = notes::period_start(length, *number).map_or(Field::Null, Field::TimestampMicros);
                        }
                        table.cells[start + row * width + at] = cell(table, field, readings[at])?;
                    }
                }
                (0..rows).for_each(|_| table.end_row(None));
                remaining -= rows;
            }
        }
        Ok(())
    }
}

/// Brings a column's type up to date with one more group of rows, which may have further categories.
fn declare(declared: &mut Declared, note: &Note, group: &dyn RowGroupReader, leaf: usize) -> Decoded<()> {
    let column = group.metadata().column(leaf).column_descr();
    let is_text = matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::ENUM);
    let labels = match &note.categories {
        _ if note.is_index => None,
        Some(Order::Listed(labels)) => Some(labels.clone()),
        Some(Order::InDictionary) if is_text => Some(dictionary(group, leaf)?),
        Some(_) => Some(Vec::new()),
        None => None,
    };
    *declared = match (std::mem::take(declared), labels) {
        _ if note.is_index => Declared::Index,
        (Declared::Categories(mut order), Some(mut labels)) => {
            let known: HashSet<&String> = order.iter().collect();
            labels.retain(|label| !known.contains(label));
            order.extend(labels);
            Declared::Categories(order)
        }
        (_, Some(labels)) => Declared::Categories(labels),
        (Declared::Nothing, None) if is_text => Declared::Text,
        (earlier, None) => earlier,
    };
    Ok(())
}

/// The texts in a column's dictionary page, where Arrow writes the categories in their order.
fn dictionary(group: &dyn RowGroupReader, leaf: usize) -> Decoded<Vec<String>> {
    let Some(Page::DictionaryPage { buf, .. }) = group.get_column_page_reader(leaf)?.get_next_page()? else {
        return Ok(Vec::new());
    };
    let mut rest = &buf[..];
    let next = || {
        let (length, after) = rest.split_first_chunk()?;
        let text;
        (text, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(String::from_utf8_lossy(text).into())
    };
    Ok(std::iter::from_fn(next).collect())
}

type Decoded<T> = Result<T, ParquetError>;

fn read_batch(reader: &mut ColumnReader, column: &ColumnDescPtr, rows: usize, fields: &mut Vec<Field>) -> Decoded<()> {
    // `Field` has no kind for the nanoseconds that pandas writes.
    let is_nanoseconds =
        matches!(column.logical_type_ref(), Some(LogicalType::Timestamp(stamp)) if stamp.unit == TimeUnit::NANOS);
    let long =
        |value| if is_nanoseconds { Field::TimestampMicros(value / 1000) } else { Field::convert_int64(column, value) };
    let bytes = |value| Field::convert_byte_array(column, value);
    match reader {
        ColumnReader::BoolColumnReader(reader) => decode(reader, rows, fields, |value| Ok(Field::Bool(value))),
        ColumnReader::Int32ColumnReader(reader) => {
            decode(reader, rows, fields, |v| Ok(Field::convert_int32(column, v)))
        }
        ColumnReader::Int64ColumnReader(reader) => decode(reader, rows, fields, |value| Ok(long(value))),
        ColumnReader::Int96ColumnReader(reader) => {
            decode(reader, rows, fields, |v| Ok(Field::convert_int96(column, v)))
        }
        ColumnReader::FloatColumnReader(reader) => decode(reader, rows, fields, |value| Ok(Field::Float(value))),
        ColumnReader::DoubleColumnReader(reader) => decode(reader, rows, fields, |value| Ok(Field::Double(value))),
        ColumnReader::ByteArrayColumnReader(reader) => decode(reader, rows, fields, bytes),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            decode(reader, rows, fields, |value| bytes(value.into()))
        }
    }
}

fn decode<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    fields: &mut Vec<Field>,
    convert: impl Fn(T::T) -> Decoded<Field>,
) -> Decoded<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 != rows {
        return Err(ParquetError::General("a column has fewer rows than the file says".into()));
    }
    // A column that cannot hold nulls has no levels.
    levels.resize(rows, 1);
    let mut values = values.into_iter();
    fields.clear();
    for level in levels {
        fields.push((level > 0).then(|| values.next()).flatten().map_or(Ok(Field::Null), &convert)?);
    }
    Ok(())
}

fn cell(table: &mut Table, field: &Field, reading: Reading) -> Result<f64> {
    let number = match *field {
        Field::Long(_) | Field::ULong(_) if reading != Reading::Number => {
            return written_cell(table, &field.to_string(), reading);
        }
        Field::Str(ref text) if reading == Reading::Label => return written_cell(table, text, reading),
        Field::Str(ref text) => return table.text_cell(text),
        Field::Double(value) => value,
        Field::Float(value) => value.into(),
        Field::Float16(value) => value.into(),
        Field::Byte(value) => value.into(),
        Field::Short(value) => value.into(),
        Field::Int(value) => value.into(),
        Field::Long(value) => value as f64,
        Field::UByte(value) => value.into(),
        Field::UShort(value) => value.into(),
        Field::UInt(value) => value.into(),
        Field::ULong(value) => value as f64,
        Field::Decimal(_) => field.to_string().parse().unwrap_or(f64::NAN),
        Field::Null => return table.text_cell(""),
        Field::TimestampMillis(value) => return table.text_cell(&moment(value.saturating_mul(1000))),
        Field::TimestampMicros(value) => return table.text_cell(&moment(value)),
        _ => return table.text_cell(&field.to_string()),
    };
    table.number_cell(number)
}

/// A label is read as it would be in a CSV file, so that one model serves both.
fn written_cell(table: &mut Table, text: &str, reading: Reading) -> Result<f64> {
    match number::plain(text.as_bytes()) {
        Some(number) if !reading.keeps_as_text(text.as_bytes()) => Ok(number),
        _ => table.text_cell(text),
    }
}

/// A time as a CSV file would have it: without its hour, if that is midnight.
fn moment(microseconds: i64) -> String {
    match DateTime::from_timestamp_micros(microseconds).map(|moment| moment.naive_utc()) {
        Some(moment) if moment.time() == NaiveTime::MIN => moment.date().to_string(),
        Some(moment) => moment.to_string(),
        None => microseconds.to_string(),
    }
}
