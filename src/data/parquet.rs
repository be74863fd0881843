//! Reads the flat columns of a Parquet file into a table.

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use chrono::{DateTime, NaiveTime};
use cycloid_kit::table::{Declared, NESTED};
use parquet::basic::{LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use super::Table;
use super::{ReadFlags, Reading, number, reserve};
use crate::error::{Error, Result, require};

/// The rows that are decoded together, so that their part of the table stays in cache.
const BATCH_ROWS: usize = 1024;

pub(super) fn read(path: &Path, file: File, flags: &ReadFlags) -> Result<Table> {
    // The library panics on some damaged files, which is no fault of this program's to be reported as one.
    let reporter = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| read_groups(path, file, flags)));
    panic::set_hook(reporter);
    outcome.unwrap_or_else(|_| Err(Error::reading(path, "the Parquet file is damaged")))
}

fn read_groups(path: &Path, file: File, flags: &ReadFlags) -> Result<Table> {
    let failed = |cause: ParquetError| Error::reading(path, cause);
    let reader = SerializedFileReader::new(file).map_err(failed)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let names = schema.root_schema().get_fields().iter().map(|field| field.name().to_owned());
    let mut table = Table::new(path, names.collect());
    let (width, readings, mut fields) = (table.width(), table.readings(&flags.readings), Vec::new());
    // For each column of the table, the column of the file that holds it, unless it is nested.
    let mut leaves = vec![None; width];
    for (leaf, column) in schema.columns().iter().enumerate() {
        if column.path().parts().len() == 1 && column.max_rep_level() == 0 {
            leaves[schema.get_column_root_idx(leaf)] = Some(leaf);
            if matches!(column.logical_type_ref(), Some(LogicalType::String | LogicalType::Enum)) {
                table.declare(schema.get_column_root_idx(leaf), Declared::Text);
            }
        }
    }
    require!(leaves.iter().any(Option::is_some), "{} has no flat columns of data", path.display());
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group).map_err(failed)?;
        let open = |leaf| Ok((group.get_column_reader(leaf)?, schema.column(leaf)));
        let readers: Decoded<Vec<_>> = leaves.iter().map(|leaf| leaf.map(open).transpose()).collect();
        let mut readers = readers.map_err(failed)?;
        let mut remaining = usize::try_from(group.metadata().num_rows()).unwrap_or(0);
        while remaining > 0 {
            let (rows, start) = (remaining.min(BATCH_ROWS), table.cells.len());
            reserve(&mut table.cells, rows * width, path)?;
            table.cells.resize(start + rows * width, 0.0);
            for (at, reader) in readers.iter_mut().enumerate() {
                match reader {
                    Some((reader, column)) => read_batch(reader, column, rows, &mut fields).map_err(failed)?,
                    None => fields = vec![Field::Str(NESTED.into()); rows],
                }
                for (row, field) in fields.iter().enumerate() {
                    table.cells[start + row * width + at] = cell(&mut table, field, readings[at])?;
                }
            }
            (0..rows).for_each(|_| table.end_row(None));
            remaining -= rows;
        }
    }
    Ok(table)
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
