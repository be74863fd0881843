//! NumPy's `.npy` files, mapped into memory so that the system streams an array that does not fit.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use npyz::{DType, Deserialize, Endianness, NpyFile, NpyHeader, Order, TypeChar, TypeStr};

use super::Table;
use super::records::MOST_COLUMNS;
use super::reserve;
use crate::error::{Error, Result, refuse, require};

/// NumPy itself refuses a longer header.
const MOST_HEADER_BYTES: usize = 10_000;

/// A vector or a matrix of real numbers.
pub(crate) struct Array {
    path: PathBuf,
    map: Mmap,
    header: NpyHeader,
    scalar: TypeStr,
    data_start: usize,
    pub rows: usize,
    /// 1 for a vector.
    pub columns: usize,
}

/// The entries in the file's order: in place if the kernels can read them, and otherwise converted.
pub(crate) enum Entries<'a> {
    Double(Cow<'a, [f64]>),
    Single(&'a [f32]),
}

impl Entries<'_> {
    fn get(&self, at: usize) -> f64 {
        match self {
            Self::Double(entries) => entries[at],
            Self::Single(entries) => entries[at].into(),
        }
    }
}

impl Array {
    pub(crate) fn map(path: &Path, file: &File) -> Result<Self> {
        let name = path.display();
        // SAFETY: the map is only read. As with NumPy's own, the file must not be changed while it is in use.
        let map = unsafe { Mmap::map(file) }.map_err(|cause| Error::reading(path, cause))?;
        let beginning = &map[..map.len().min(MOST_HEADER_BYTES)];
        let mut unread = beginning;
        // The header of a plain array has one pair of each kind of bracket. More would cost the parser dearly.
        let opened = beginning.iter().skip(10).take_while(|&&byte| byte != b'\n').filter(|byte| b"([{".contains(byte));
        require!(opened.count() <= 2, "{name} holds records; save a plain array of numbers, or use CSV or Parquet");
        let header = NpyHeader::from_reader(&mut unread).map_err(|_| Error::reading(path, "its header is damaged"))?;
        let data_start = beginning.len() - unread.len();
        let DType::Plain(scalar) = header.dtype() else { refuse!("{name} holds records; save a plain array") };
        let (rows, columns) = match *header.shape() {
            [rows] => (rows as usize, 1),
            [rows, columns] => (rows as usize, columns as usize),
            ref shape => refuse!("{name} has the shape {shape:?}, but a matrix of rows and columns is needed"),
        };
        require!(rows > 0 && columns > 0, "{name} has no rows of data");
        let Some(size) = scalar.num_bytes().filter(|&size| size > 0) else { return Err(not_numbers(path, &scalar)) };
        let expected = rows.saturating_mul(columns).saturating_mul(size);
        let found = map.len() - data_start;
        require!(
            found >= expected,
            "{name} is cut short: {rows} × {columns} entries need {expected} bytes, not {found}"
        );
        Ok(Self { path: path.to_owned(), map, header, scalar, data_start, rows, columns })
    }

    pub(crate) fn is_row_major(&self) -> bool {
        self.header.order() == Order::C
    }

    /// Where an entry is among the [`entries`](Self::entries).
    fn position(&self, row: usize, column: usize) -> usize {
        if self.is_row_major() { row * self.columns + column } else { column * self.rows + row }
    }

    pub(crate) fn entries(&self) -> Result<Entries<'_>> {
        let kind = (self.scalar.type_char(), self.scalar.size_field());
        let bytes = &self.map[self.data_start..][..self.rows * self.columns * self.scalar.num_bytes().unwrap_or(0)];
        let in_place = match kind {
            _ if self.scalar.endianness() != Endianness::of_machine() => None,
            (TypeChar::Float, 8) => bytemuck::try_cast_slice(bytes).ok().map(|all| Entries::Double(Cow::Borrowed(all))),
            (TypeChar::Float, 4) => bytemuck::try_cast_slice(bytes).ok().map(Entries::Single),
            _ => None,
        };
        if let Some(entries) = in_place {
            return Ok(entries);
        }
        let mut values = Vec::new();
        reserve(&mut values, self.rows * self.columns, &self.path)?;
        let file = NpyFile::with_header(self.header.clone(), bytes);
        match kind {
            (TypeChar::Float, 8) => convert::<f64>(file, &mut values, f64::from),
            (TypeChar::Float, 4) => convert::<f32>(file, &mut values, f64::from),
            (TypeChar::Float, 2) => convert::<half::f16>(file, &mut values, f64::from),
            (TypeChar::Int, 8) => convert(file, &mut values, |value: i64| value as f64),
            (TypeChar::Int, 4) => convert::<i32>(file, &mut values, f64::from),
            (TypeChar::Int, 2) => convert::<i16>(file, &mut values, f64::from),
            (TypeChar::Int, 1) => convert::<i8>(file, &mut values, f64::from),
            (TypeChar::Uint, 8) => convert(file, &mut values, |value: u64| value as f64),
            (TypeChar::Uint, 4) => convert::<u32>(file, &mut values, f64::from),
            (TypeChar::Uint, 2) => convert::<u16>(file, &mut values, f64::from),
            (TypeChar::Uint, 1) => convert::<u8>(file, &mut values, f64::from),
            (TypeChar::Bool, _) => convert::<bool>(file, &mut values, f64::from),
            _ => return Err(not_numbers(&self.path, &self.scalar)),
        }
        .map_err(|cause| Error::reading(&self.path, cause))?;
        Ok(Entries::Double(Cow::Owned(values)))
    }

    pub(crate) fn require_finite(&self) -> Result<()> {
        let entries = self.entries()?;
        let Some(at) = (0..self.rows * self.columns).find(|&at| !entries.get(at).is_finite()) else { return Ok(()) };
        let (row, column) =
            if self.is_row_major() { (at / self.columns, at % self.columns) } else { (at % self.rows, at / self.rows) };
        let place = format!("{}, row {}, column {}", self.path.display(), row + 1, column + 1);
        refuse!("{place}: {} is not a finite number; correct it or delete the row", entries.get(at))
    }

    /// A copy, whose columns are named 1, 2, and so on.
    pub(super) fn to_table(&self) -> Result<Table> {
        require!(self.columns <= MOST_COLUMNS, "{} is past the limit of {MOST_COLUMNS} columns", self.path.display());
        let entries = self.entries()?;
        let mut table = Table::new(&self.path, (1..=self.columns).map(|number| number.to_string()).collect());
        reserve(&mut table.cells, self.rows * self.columns, &self.path)?;
        for row in 0..self.rows {
            for column in 0..self.columns {
                let cell = table.number_cell(entries.get(self.position(row, column)))?;
                table.cells.push(cell);
            }
            table.end_row(None);
        }
        Ok(table)
    }
}

fn convert<T: Deserialize>(file: NpyFile<&[u8]>, values: &mut Vec<f64>, widen: fn(T) -> f64) -> io::Result<()> {
    file.data().map_err(io::Error::other)?.try_for_each(|value| value.map(|value| values.push(widen(value))))
}

fn not_numbers(path: &Path, scalar: &TypeStr) -> Error {
    Error(format!("{} has entries of type '{scalar}'; save it as float64 or float32", path.display()))
}
