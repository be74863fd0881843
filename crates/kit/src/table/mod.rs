//! A table of numbers and text, and the messages that name a place in it.
//!
//! The cells lie row after row in one vector, so that they become a model's matrix without a second copy. Numbers
//! are finite, which leaves the NaNs free to stand for text: the payload is a position in the list of texts.

mod dates;
mod frame;
pub mod number;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::fast::RandomState;
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result, listed, quoted, refuse, require};
pub use dates::{DateOrder, is_date};
pub use frame::{Declared, Door};

/// The bits of a quiet NaN, below which a payload fits.
const TEXT_TAG: u64 = 0x7ff8 << 48;
/// The labels that spreadsheets give to a row that sums up the others.
const TOTALS: [&str; 6] = ["total", "totals", "grandtotal", "subtotal", "sum", "average"];
/// The share by which a total that a spreadsheet rounded may differ from the sum.
const TOTAL_ROUNDING: f64 = 0.005;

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
    door: Door,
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
        let place = format!("{}, row {}", self.path.display(), row + usize::from(self.door == Door::Command));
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
        let is_top = row == 0 && self.rows > 1 && self.door == Door::Command;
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

/// How the readers build a table: they push cells, end each row, and finish.
impl Table {
    pub fn new(path: &Path, names: Vec<String>) -> Self {
        Self {
            path: path.to_owned(),
            text_counts: vec![0; names.len()],
            declared: vec![Declared::Nothing; names.len()],
            door: Door::Command,
            names: names.iter().map(|name| tidied(name)).collect(),
            cells: Vec::new(),
            origin: 0,
            rows: 0,
            texts: Vec::new(),
            positions: HashMap::default(),
            line_jumps: Vec::new(),
            index: None,
            columns: Vec::new(),
            date_order: None,
            warnings: Vec::new(),
        }
    }

    /// The rows of a file whose numbers are kept elsewhere.
    pub fn without_columns(path: &Path, rows: usize) -> Self {
        Self { rows, ..Self::new(path, Vec::new()) }
    }

    /// The cell that stands for a text.
    pub fn text_cell(&mut self, text: &str) -> Result<f64> {
        let position = match self.positions.get(text) {
            Some(&position) => position,
            None => self.intern(text)?,
        };
        Ok(f64::from_bits(TEXT_TAG | position))
    }

    /// The cell for a number from a binary file, where it may not be finite.
    pub fn number_cell(&mut self, number: f64) -> Result<f64> {
        if number.is_finite() { Ok(number) } else { self.text_cell(&number.to_string()) }
    }

    fn intern(&mut self, text: &str) -> Result<u64> {
        reserve(&mut self.texts, 1, &self.path)?;
        self.positions.try_reserve(2).map_err(|_| Error::reading(&self.path, "its text does not fit in memory"))?;
        let tidy: Arc<str> = as_label(text).into();
        let position = *self.positions.entry(Arc::clone(&tidy)).or_insert_with(|| {
            self.texts.push(Arc::clone(&tidy));
            self.texts.len() as u64 - 1
        });
        if *tidy != *text {
            self.positions.insert(text.into(), position);
        }
        Ok(position)
    }

    /// Whether a line between two rows was passed over.
    pub fn has_skipped_lines(&self) -> bool {
        self.line_jumps.len() > 1
    }

    /// How each column is to be read.
    pub fn readings(&self, wanted: &[(String, Reading)]) -> Vec<Reading> {
        let exact: HashSet<&String> = self.names.iter().collect();
        let key = |name: &String| if exact.contains(name) { (true, name.clone()) } else { (false, simplified(name)) };
        let wanted: HashMap<_, _> = wanted.iter().map(|(name, reading)| (key(name), *reading)).collect();
        let reading = |name: &String| wanted.get(&key(name)).or_else(|| wanted.get(&(false, simplified(name))));
        self.names.iter().map(|name| reading(name).copied().unwrap_or(Reading::Number)).collect()
    }

    #[inline]
    pub fn end_row(&mut self, line: Option<u64>) {
        let expected = self.line_jumps.last().map(|&(from, line)| line + (self.rows - from) as u64);
        if let Some(line) = line.filter(|&line| Some(line) != expected) {
            self.line_jumps.push((self.rows, line));
        }
        self.rows += 1;
    }

    pub fn warn_about_file(&mut self, warning: &str) {
        self.warnings.push(format!("{}: {warning}", self.path.display()));
    }

    /// Sorts out the columns, and refuses what is no table of observations.
    pub fn finished(mut self, date_order: Option<DateOrder>) -> Result<Self> {
        let file = self.path.display().to_string();
        require!(self.rows > 0, "{file} has no rows of data");
        self.date_order = date_order;
        if !self.texts.is_empty() {
            for row in self.cells.chunks(self.names.len()) {
                self.text_counts.iter_mut().zip(row).for_each(|(count, cell)| *count += usize::from(cell.is_nan()));
            }
        }
        for column in 0..self.width() {
            let name = self.name(column);
            let is_unnamed = name.is_empty() || name.starts_with("Unnamed: ") || name == "...1";
            let is_blank = |row| self.cell(row, column) == Cell::Text("");
            if is_unnamed && (0..self.rows).all(is_blank) {
                continue;
            }
            let is_index = self.declared[column] == Declared::Index || name.starts_with("__index_level_");
            if is_index || (is_unnamed && self.columns.is_empty() && self.is_labels(column)) {
                self.index.get_or_insert(column);
                continue;
            }
            if name.is_empty() {
                self.names[column] = (column + 1).to_string();
                self.warn_about_file(&format!("column {0} has no name, and is called '{0}'", column + 1));
            }
            self.columns.push(column);
        }
        self.require_distinct_names()?;
        require!(!self.columns.is_empty(), "{file} has no columns of data");
        self.check_for_totals()?;
        Ok(self)
    }

    fn require_distinct_names(&self) -> Result<()> {
        let mut names: Vec<&str> = self.columns.iter().map(|&column| self.name(column)).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let flag = if self.door == Door::Command { ", or pass --header-line" } else { "" };
            refuse!("{} has two columns named {}; rename one{flag}", self.path.display(), quoted(pair[0]));
        }
        Ok(())
    }

    /// Whether a column could label the rows: measurements have fractions, and labels do not.
    fn is_labels(&self, column: usize) -> bool {
        (0..self.rows).all(|row| self.cell(row, column).number().is_none_or(|number| number.fract() == 0.0))
    }

    /// A last row with a label such as "Total" is refused if its numbers bear the label out, and else remarked on.
    fn check_for_totals(&mut self) -> Result<()> {
        let last = self.rows - 1;
        let is_marked = |&column: &usize| {
            let cell = self.cell(last, column);
            matches!(cell, Cell::Text(text) if TOTALS.contains(&simplified(text).as_str()))
                && (0..last).all(|row| self.cell(row, column) != cell)
        };
        let Some(marked) = (0..self.width()).filter(|_| last > 1).find(is_marked) else { return Ok(()) };
        let label = self.cell(last, marked).label();
        let divisor = if simplified(&label) == "average" { last as f64 } else { 1.0 };
        let sums_up = |column: usize| {
            let above = (0..last).filter_map(|row| self.cell(row, column).number()).sum::<f64>() / divisor;
            let total = self.cell(last, column).number().filter(|_| self.cell(0, column) != self.cell(last, column));
            total.is_some_and(|total| (total - above).abs() < TOTAL_ROUNDING * total.abs())
        };
        let (place, label) = (self.place(last, marked), quoted(&label));
        require!(
            !(0..self.width()).any(sums_up),
            "{place}: {label} marks a row of totals, which is not an observation; delete that row"
        );
        self.warnings.push(format!("{place}: the row marked {label} is used as data; delete it if it holds totals"));
        Ok(())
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
