//! How the columns of a table become features: a number as it is, and a category as indicators.

use std::collections::{HashMap, HashSet};

use cycloid::operator::{Matrix, Order};
use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::data::{self, Cell, Table, number, simplified};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::job::Job;

/// The most categories in a column. More than this are identifiers.
const MOST_CATEGORIES: usize = 100_000;
/// Indicators are stored sparsely once they make the matrix this many times as wide as the table.
const SPARSE_WIDENING: usize = 8;
/// From this many rows on, a column that differs in every row does so by design.
const ENOUGH_ROWS: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Column {
    Number(String),
    Category {
        name: String,
        /// In sorted order.
        levels: Vec<String>,
        /// Whether the first level has no indicator.
        baseline: bool,
    },
}

impl Column {
    /// Decides what a column is from the given rows. `is_declared` says that the user named it as categorical.
    pub(super) fn learn(cells: Cells, is_declared: bool, baseline: bool, job: &mut Job) -> Result<Self> {
        let name = cells.name().to_owned();
        if !is_declared && cells.are_numbers()? {
            if cells.count_the_rows() {
                job.warn(format!("the column {} counts the rows; if it is no feature, pass --drop", quoted(&name)));
            }
            return Ok(Self::Number(name));
        }
        let levels = cells.levels(is_declared, job)?;
        if !is_declared {
            cells.refuse_quantities(&levels)?;
            if levels.len() == cells.rows.len() && levels.len() >= ENOUGH_ROWS {
                job.warn(format!("the column {} differs in every row; if it names them, pass --drop", quoted(&name)));
            }
        }
        Ok(Self::Category { name, levels, baseline })
    }

    pub(super) fn name(&self) -> &str {
        let (Self::Number(name) | Self::Category { name, .. }) = self;
        name
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number(_) => 1,
            Self::Category { levels, baseline, .. } => levels.len().saturating_sub(usize::from(*baseline)),
        }
    }

    /// The names of the features that the column becomes.
    pub(super) fn features(&self) -> Vec<String> {
        match self {
            Self::Number(name) => vec![name.clone()],
            Self::Category { name, levels, baseline } => {
                levels.iter().skip(usize::from(*baseline)).map(|level| format!("{name}={level}")).collect()
            }
        }
    }
}

/// Some rows of one column.
#[derive(Clone, Copy)]
pub(super) struct Cells<'t> {
    pub table: &'t Table,
    pub column: usize,
    pub rows: &'t [usize],
}

impl Cells<'_> {
    pub(super) fn name(&self) -> &str {
        self.table.name(self.column)
    }

    fn cell(&self, row: usize) -> Cell<'_> {
        self.table.cell(row, self.column)
    }

    fn fault(&self, row: usize, cause: &str) -> Error {
        Error(format!("{}: {cause}", self.table.place(row, self.column)))
    }

    /// The numbers, each of which must pass a test that `demand` puts in words.
    pub(super) fn numbers(&self, is_valid: fn(f64) -> bool, demand: &str) -> Result<Vec<f64>> {
        let valid = |&row: &usize| match self.table.number(row, self.column)? {
            value if is_valid(value) => Ok(value),
            value => Err(self.fault(row, &format!("{demand}, not {}", number::exact(value)))),
        };
        self.rows.iter().map(valid).collect()
    }

    /// True for numbers, false for text, and an error at a cell of the rarer kind if there are both.
    pub(super) fn are_numbers(&self) -> Result<bool> {
        if self.table.is_numeric(self.column) {
            return Ok(true);
        }
        let Some(&text) = self.rows.iter().find(|&&row| self.cell(row).number().is_none()) else { return Ok(true) };
        let numbers: Vec<&usize> = self.rows.iter().filter(|&&row| matches!(self.cell(row), Cell::Number(_))).collect();
        let Some(&&first_number) = numbers.first() else { return Ok(false) };
        let label = self.cell(text).label();
        let flags = format!("if the column holds categories, pass --categorical {}", quoted(self.name()));
        Err(if number::is_missing(&label) || number::is_decorated(&label) || label.parse::<f64>().is_ok() {
            self.fault(text, &self.table.why_not_a_number(text, self.column))
        } else if 2 * numbers.len() >= self.rows.len() {
            self.fault(text, &format!("{}; {flags}", self.table.why_not_a_number(text, self.column)))
        } else {
            let shown = self.cell(first_number).label();
            self.fault(first_number, &format!("{shown} is a number in a column of text; {flags}"))
        })
    }

    fn count_the_rows(&self) -> bool {
        let Some(first) = self.cell(self.rows[0]).number().filter(|first| first.fract() == 0.0) else { return false };
        let counts = |&row: &usize| self.cell(row) == Cell::Number(first + (row - self.rows[0]) as f64);
        self.rows.len() >= ENOUGH_ROWS && first <= 1.0 && self.rows.iter().all(counts)
    }

    /// The distinct labels, sorted as numbers if they all are. A word such as NA is one only if `is_declared`.
    pub(super) fn levels(&self, is_declared: bool, job: &mut Job) -> Result<Vec<String>> {
        let (mut seen, mut cells) = (HashSet::with_hasher(RandomState::default()), Vec::new());
        for &row in self.rows.iter().filter(|&&row| seen.insert(self.table.key(row, self.column))) {
            let label = self.cell(row).label();
            if label.is_empty() || (!is_declared && number::is_missing(&label)) {
                let cause = self.table.why_not_a_number(row, self.column);
                let flag = format!(", or pass --categorical {} if it is a category", quoted(self.name()));
                return Err(self.fault(row, &(cause + if label.is_empty() { "" } else { &flag })));
            }
            cells.push((self.cell(row).number().or_else(|| number::plain(label.as_bytes())), label));
            if cells.len() > MOST_CATEGORIES {
                let cause = format!("the column is past the limit of {MOST_CATEGORIES} categories; pass --drop for it");
                return Err(self.fault(row, &cause));
            }
        }
        let are_numbers = cells.iter().all(|cell| cell.0.is_some());
        cells.sort_by(|a, b| match (a.0, b.0) {
            (Some(x), Some(y)) if are_numbers => x.total_cmp(&y).then_with(|| a.1.cmp(&b.1)),
            _ => a.1.cmp(&b.1),
        });
        let levels: Vec<String> = cells.into_iter().map(|cell| cell.1).collect();
        let mut spellings = HashMap::new();
        let mut words = levels.iter().filter(|level| level.contains(char::is_alphabetic));
        if let Some(pair) = words.find_map(|level| Some([spellings.insert(simplified(level), level)?, level])) {
            let (name, pair) = (quoted(self.name()), listed(pair));
            job.warn(format!(
                "the column {name} has the labels {pair}, which count as two; spell them alike if they are one"
            ));
        }
        Ok(levels)
    }

    /// Amounts and dates that are not plain numbers would otherwise become categories unnoticed.
    fn refuse_quantities(&self, levels: &[String]) -> Result<()> {
        let (row, name) = (self.rows[0], quoted(self.name()));
        let cause = if levels.iter().all(|level| number::is_decorated(level) || level.parse::<f64>().is_ok()) {
            self.table.why_not_a_number(row, self.column)
        } else if levels.iter().all(|level| data::is_date(level)) {
            format!("{} is a date; turn it into a number, or pass --drop {name}", quoted(&self.cell(row).label()))
        } else {
            return Ok(());
        };
        Err(self.fault(row, &format!("{cause}; if the column holds categories, pass --categorical {name}")))
    }

    /// The position of each row's label among the levels.
    pub(super) fn codes(&self, levels: &[String]) -> Result<Vec<f64>> {
        let mut coder = Coder::new(levels);
        self.rows.iter().map(|&row| Ok(coder.code(self.table, row, self.column)? as f64)).collect()
    }
}

/// Finds labels among the levels, and remembers where each cell's was.
struct Coder<'l> {
    levels: &'l [String],
    by_label: HashMap<&'l str, usize>,
    by_key: HashMap<u64, usize, RandomState>,
}

impl<'l> Coder<'l> {
    fn new(levels: &'l [String]) -> Self {
        Self { levels, by_label: levels.iter().map(String::as_str).zip(0..).collect(), by_key: HashMap::default() }
    }

    fn code(&mut self, table: &Table, row: usize, column: usize) -> Result<usize> {
        let key = table.key(row, column);
        if let Some(&code) = self.by_key.get(&key) {
            return Ok(code);
        }
        let (label, place) = (table.cell(row, column).label(), || table.place(row, column));
        let Some(&code) = self.by_label.get(label.as_str()) else {
            require!(!number::is_missing(&label), "{}: {}", place(), table.why_not_a_number(row, column));
            refuse!(
                "{}: the model has not seen the category {}; it knows {}",
                place(),
                quoted(&label),
                listed(self.levels)
            )
        };
        self.by_key.insert(key, code);
        Ok(code)
    }
}

/// A column of the model, tied to a column of the table and to its first feature.
struct Source<'c> {
    column: usize,
    first_feature: usize,
    /// For a category, its coder and how many levels have no indicator.
    category: Option<(Coder<'c>, usize)>,
}

impl Source<'_> {
    /// The feature that this column sets in a row, with its value.
    #[inline]
    fn entry(&mut self, table: &Table, row: usize) -> Result<Option<(usize, f64)>> {
        Ok(match &mut self.category {
            None => Some((self.first_feature, table.number(row, self.column)?)),
            Some((coder, skipped)) => coder
                .code(table, row, self.column)?
                .checked_sub(*skipped)
                .map(|level| (self.first_feature + level, 1.0)),
        })
    }
}

/// The features of some rows. `positions` says where in the table each of the `columns` is.
pub(super) fn encode(table: Table, rows: &[usize], columns: &[Column], positions: &[usize]) -> Result<Matrix<'static>> {
    let (mut sources, mut width) = (Vec::new(), 0);
    for (column, &position) in columns.iter().zip(positions) {
        let category = match column {
            Column::Number(_) => None,
            Column::Category { levels, baseline, .. } => Some((Coder::new(levels), usize::from(*baseline))),
        };
        sources.push(Source { column: position, first_feature: width, category });
        width += column.width();
    }
    if width > SPARSE_WIDENING * columns.len() {
        let (mut values, mut indices, mut pointers) = (Vec::new(), Vec::new(), vec![0_i64]);
        data::reserve(&mut values, rows.len() * columns.len(), table.path())?;
        data::reserve(&mut indices, rows.len() * columns.len(), table.path())?;
        for &row in rows {
            for source in &mut sources {
                if let Some((feature, value)) = source.entry(&table, row)? {
                    indices.push(feature as i64);
                    values.push(value);
                }
            }
            pointers.push(values.len() as i64);
        }
        return Ok(Matrix::sparse(values, indices, pointers, rows.len(), width, Order::RowMajor)?);
    }
    let values = table.into_matrix(rows, width, |table, row, features| {
        for source in &mut sources {
            if let Some((feature, value)) = source.entry(table, row)? {
                features[feature] = value;
            }
        }
        Ok(())
    })?;
    Ok(Matrix::dense(values, rows.len(), width, Order::RowMajor)?)
}
