//! A table of numbers and text, and the messages that name a place in it.
//!
//! The cells lie row after row in one vector, so that they become a model's matrix without a second copy. Numbers
//! are finite, which leaves the NaNs free to stand for text: the payload is a position in the list of texts.

mod build;
mod dates;
mod frame;
pub mod number;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::fast::RandomState;
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result, listed, quoted, require};
pub use dates::{DateOrder, is_date};
pub use frame::{Declared, Interface};

/// The bits of a quiet NaN, below which a payload fits.
const TEXT_TAG: u64 = 0x7ff8 << 48;

/// What stands for a list or a record. Like a spreadsheet's errors it counts as missing, and matters only if it is used.
pub const NESTED: &str = "#NESTED!";

/// What becomes of a cell that looks like a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Number,
    /// A number, so that 3 and 3.0 are one label, unless it is a code such as 007 whose digits that would change.
    Label,
    Verbatim,
}

impl Reading {
    #[inline]
    pub fn keeps_as_text(self, field: &[u8]) -> bool {
        let is_code = || {
            (field.len() > f64::DIGITS as usize || matches!(field, [b'0', _, ..]))
                && field.iter().all(u8::is_ascii_digit)
        };
        self == Self::Verbatim || (self == Self::Label && is_code())
    }
}

/// What one cell holds. Text has no spaces around it, and is empty for a blank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'t> {
    Number(f64),
    Text(&'t str),
}

impl Cell<'_> {
    /// The cell as a number. `true` and `false` are 1 and 0.
    #[inline]
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => text.parse::<bool>().ok().map(f64::from),
        }
    }

    /// The cell as a label, so that 3 and 3.0 are the same one.
    pub fn label(self) -> String {
        match self {
            Self::Number(number) => number::exact(number),
            Self::Text(text) => text.to_owned(),
        }
    }
}

/// Rows and columns are counted from 0 here, and from 1 in the command's messages.
#[derive(Clone)]
pub struct Table {
    path: PathBuf,
    names: Vec<String>,
    pub cells: Vec<f64>,
    /// Where the first row begins among the cells. Only [`into_matrix`](Self::into_matrix) moves it.
    origin: usize,
    rows: usize,
    texts: Vec<Arc<str>>,
    positions: HashMap<Arc<str>, u64, RandomState>,
    /// For each column, how many of its cells are text.
    text_counts: Vec<usize>,
    /// (row, line) for each row that is not on the line after the row before it.
    line_jumps: Vec<(usize, u64)>,
    index: Option<usize>,
    columns: Vec<usize>,
    date_order: Option<DateOrder>,
    warnings: Vec<String>,
    declared: Vec<Declared>,
    interface: Interface,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The columns that hold data, in the file's order. An index and empty unnamed columns are not among them.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The column of row labels that pandas or R wrote, if there is one.
    pub fn index(&self) -> Option<usize> {
        self.index
    }

    pub fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the user should know about how the file was read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The column with this name, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        Ok(self.find_all([name])?[0])
    }

    /// For each name the column that has it or else, unless another name took it, the one that is the same once
    /// [`simplified`].
    pub fn find_all<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Vec<Option<usize>>> {
        let exact: HashMap<&str, usize> = self.names.iter().map(String::as_str).zip(0..).collect();
        let names: Vec<&str> = names.into_iter().collect();
        let mut found: Vec<Option<usize>> = names.iter().map(|name| exact.get(&*tidied(name)).copied()).collect();
        if found.iter().all(Option::is_some) {
            return Ok(found);
        }
        let taken: HashSet<usize> = found.iter().flatten().copied().collect();
        let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
        for &column in self.columns.iter().filter(|column| !taken.contains(column)) {
            alike.entry(simplified(self.name(column))).or_default().push(column);
        }
        for (name, found) in names.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            let candidates = alike.remove(&simplified(name)).unwrap_or_default();
            let shown = listed(candidates.iter().map(|&column| self.name(column)));
            require!(candidates.len() < 2, "{}: {} could be any of {shown}", self.path.display(), quoted(name));
            *found = candidates.first().copied();
        }
        Ok(found)
    }

    /// The column with this name. Letter case, spaces and punctuation matter only if they tell two columns apart.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.find(name)?.ok_or_else(|| {
            let names = listed(self.columns.iter().map(|&column| self.name(column)));
            Error(format!("{} has no column {}; its columns are {names}", self.path.display(), quoted(name)))
        })
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match self.cells[self.origin + row * self.width() + column] {
            text if text.is_nan() => Cell::Text(&self.texts[(text.to_bits() & !TEXT_TAG) as usize]),
            number => Cell::Number(number),
        }
    }

    /// A key that two cells share if they hold the same.
    #[inline]
    pub fn key(&self, row: usize, column: usize) -> u64 {
        let cell = self.cells[self.origin + row * self.width() + column];
        if cell == 0.0 { 0 } else { cell.to_bits() }
    }

    /// Whether the file names its columns. If not, they are called 1, 2, and so on.
    pub fn has_names(&self) -> bool {
        self.columns.iter().any(|&column| self.names[column] != (column + 1).to_string())
    }

    /// Whether every cell of the column is a number.
    pub fn is_numeric(&self, column: usize) -> bool {
        self.text_counts[column] == 0
    }

    /// Whether the column has a name such as "id", and counts the rows.
    pub fn numbers_the_rows(&self, column: usize) -> bool {
        const NAMES: [&str; 8] = ["id", "index", "row", "run", "no", "number", "obs", "candidate"];
        let origin = |row: usize| self.cell(row, column).number().map(|number| number - row as f64);
        NAMES.contains(&simplified(self.name(column)).as_str())
            && (1..self.rows).all(|row| origin(row).is_some() && origin(row) == origin(0))
    }

    /// Whether no cell of the column is a number.
    pub fn is_text(&self, column: usize) -> bool {
        self.text_counts[column] == self.rows
    }

    /// A finite number, or an error that names the place and says what is there instead.
    #[inline]
    pub fn number(&self, row: usize, column: usize) -> Result<f64> {
        match self.cells[self.origin + row * self.width() + column] {
            number if !number.is_nan() => Ok(number),
            _ => self.cell(row, column).number().ok_or_else(|| self.not_a_number(row, column)),
        }
    }

    pub fn numbers(&self, column: usize) -> Result<Vec<f64>> {
        (0..self.rows).map(|row| self.number(row, column)).collect()
    }

    /// Turns the table into a matrix, in its own memory. For each of `rows`, which ascend,
    /// `encode` fills in `width` zeros, and may read that row only.
    pub fn into_matrix(
        mut self,
        rows: &[usize],
        width: usize,
        mut encode: impl FnMut(&Self, usize, &mut [f64]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        // Wider rows would overtake the cells that are yet to be read, so those get a head start.
        let length = self.cells.len();
        self.origin = rows.len() * width.saturating_sub(self.width());
        if self.origin > 0 {
            reserve(&mut self.cells, self.origin, &self.path)?;
            self.cells.resize(self.origin + length, 0.0);
            self.cells.copy_within(..length, self.origin);
        }
        let mut encoded = vec![0.0; width];
        for (done, &row) in rows.iter().enumerate() {
            encoded.fill(0.0);
            encode(&self, row, &mut encoded)?;
            self.cells[done * width..][..width].copy_from_slice(&encoded);
        }
        self.cells.truncate(rows.len() * width);
        self.cells.shrink_to_fit();
        Ok(self.cells)
    }

    /// The file and the row, for a message.
    pub fn row_place(&self, row: usize) -> String {
        let place = format!("{}, row {}", self.path.display(), row + usize::from(self.interface == Interface::Command));
        match self.line_jumps[..self.line_jumps.partition_point(|jump| jump.0 <= row)].last() {
            Some(&(from, line)) => format!("{place} (line {})", line + (row - from) as u64),
            None => place,
        }
    }

    /// The file, the row and the column, for a message.
    pub fn place(&self, row: usize, column: usize) -> String {
        self.row_place(row) + &self.column_suffix(column)
    }

    /// The file and the column, for a message.
    pub fn column_place(&self, column: usize) -> String {
        format!("{}{}", self.path.display(), self.column_suffix(column))
    }

    fn column_suffix(&self, column: usize) -> String {
        match self.name(column) {
            // An argument such as `weights` is a table with one column of its own name.
            name if self.width() == 1 && self.path == *name => String::new(),
            name => format!(", column {}", quoted(name)),
        }
    }

    /// Why the cell is not a number, and what to do about it.
    pub fn why_not_a_number(&self, row: usize, column: usize) -> String {
        let text = self.cell(row, column).label();
        let shown = quoted(&text);
        let is_all_text = |&column: &usize| matches!(self.cell(row, column), Cell::Text(_));
        let is_top = row == 0 && self.rows > 1 && self.interface == Interface::Command;
        if self.is_typed(column) && !text.is_empty() {
            format!("{shown} is stored as text; convert the column to numbers")
        } else if is_top && self.columns.len() > 1 && self.columns.iter().all(is_all_text) {
            "the row has no number; delete it if it holds units, or pass --header-line if it holds the names".into()
        } else if text.is_empty() {
            "the cell is blank; fill in the missing value or delete the row".into()
        } else if text == NESTED {
            "the column holds lists or records; flatten it or leave it out".into()
        } else if number::is_missing_number(&text) {
            format!("{shown} is a missing value; fill it in or delete the row")
        } else if text.parse::<f64>().is_ok_and(f64::is_infinite) {
            format!("{shown} is not a finite number; correct it or delete the row")
        } else if number::is_ambiguous(&text) {
            number::ambiguity(&text)
        } else if [number::Mark::Point, number::Mark::Comma].iter().any(|&m| number::localised(&text, m).is_some()) {
            format!("{shown} has another decimal mark than the rows at the top; correct it or pass --decimal")
        } else if number::is_decorated(&text) {
            format!("{shown} is not a plain number; write it in ASCII digits with no unit, and any minus sign in front")
        } else {
            format!("{shown} is not a number")
        }
    }

    #[cold]
    fn not_a_number(&self, row: usize, column: usize) -> Error {
        Error(format!("{}: {}", self.place(row, column), self.why_not_a_number(row, column)))
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.names.len()
    }
}

/// Makes room in a vector that grows with the input, so that running out of memory is an ordinary error.
pub fn reserve<T>(values: &mut Vec<T>, more: usize, path: &Path) -> Result<()> {
    values.try_reserve(more).map_err(|_| {
        Error::reading(path, "it does not fit in memory; `fit` can stream a .npy file of any size from the disk")
    })
}

/// The one spelling of texts that look the same: composed accents and ordinary spaces.
fn tidied(text: &str) -> String {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    if text.is_ascii() { text.into() } else { text.nfc().map(|c| if c.is_whitespace() { ' ' } else { c }).collect() }
}

/// The text as a cell holds it.
pub fn as_label(text: &str) -> String {
    let mut tidy = tidied(text);
    if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(&tidy)) {
        tidy.make_ascii_lowercase();
    }
    tidy
}

/// A name without its letter case, its spaces and the punctuation that stands for spaces.
pub fn simplified(name: &str) -> String {
    name.nfkc().filter(|&c| !c.is_whitespace() && !"_-.:#".contains(c)).flat_map(char::to_lowercase).collect()
}
