//! How the readers build a table: they push cells, end each row, and finish.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Cell, DateOrder, Declared, Interface, Reading, TEXT_TAG, Table, as_label, reserve, simplified, tidied};
use crate::error::{Error, Result, quoted, refuse, require};

/// The labels that spreadsheets give to a row that sums up the others.
const TOTALS: [&str; 6] = ["total", "totals", "grandtotal", "subtotal", "sum", "average"];
/// The share by which a total that a spreadsheet rounded may differ from the sum.
const TOTAL_ROUNDING: f64 = 0.005;

impl Table {
    pub fn new(path: &Path, names: Vec<String>) -> Self {
        Self {
            path: path.to_owned(),
            text_counts: vec![0; names.len()],
            declared: vec![Declared::Nothing; names.len()],
            interface: Interface::Command,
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

    pub(super) fn require_distinct_names(&self) -> Result<()> {
        let mut names: Vec<&str> = self.columns.iter().map(|&column| self.name(column)).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let flag = if self.interface == Interface::Command { ", or pass --header-line" } else { "" };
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
