//! Tables that come with types: a data frame's columns, and what a file such as Parquet declares of its own.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Cell, Table, reserve};
use crate::error::{Result, quoted, require};

/// Where a table came in, which decides how a message counts rows and spells a remedy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interface {
    #[default]
    Command,
    Python,
}

impl Interface {
    /// The advice to give an option a value.
    pub fn pass(self, option: &str, value: &str) -> String {
        match self {
            Self::Command => format!("pass --{option} {value}"),
            Self::Python => format!("pass {option}=\"{value}\""),
        }
    }

    /// The advice to take a column's values as labels.
    pub fn categorical(self, column: &str) -> String {
        match self {
            Self::Command => format!("if the column holds categories, pass --categorical {}", quoted(column)),
            Self::Python => "if the column holds categories, give it a categorical type, or write C() around it".into(),
        }
    }

    /// The advice to do without a column.
    pub fn leave_out(self, column: &str) -> String {
        match self {
            Self::Command => format!("leave it out with --drop {}", quoted(column)),
            Self::Python => "leave it out".into(),
        }
    }
}

/// What the source of a table says that a column is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Declared {
    /// The cells must tell, as in a CSV file.
    #[default]
    Nothing,
    /// Strings. Digits are labels like any others, and only a blank is missing.
    Text,
    /// Labels, whatever they look like, with their order if one was given.
    Categories(Vec<String>),
    /// The labels of the rows, which are no data whatever the column is called.
    Index,
}

impl Table {
    /// A table of zeros for the columns of a frame, which the two `fill` methods then set.
    pub fn frame(name: &str, names: Vec<String>, rows: usize) -> Result<Self> {
        let mut table = Self { interface: Interface::Python, rows, ..Self::new(Path::new(name), names) };
        table.columns = (0..table.width()).collect();
        table.require_distinct_names()?;
        let count = rows.saturating_mul(table.width());
        reserve(&mut table.cells, count, &table.path)?;
        table.cells.resize(count, 0.0);
        Ok(table)
    }

    /// A column with a number for each row of this table, in messages like one of its own.
    pub fn beside(&self, name: &str, values: &[f64]) -> Result<Self> {
        let mut table = Self::frame("", vec![name.into()], self.rows)?;
        (table.path, table.interface, table.line_jumps) = (self.path.clone(), self.interface, self.line_jumps.clone());
        table.fill_numbers(0, values)?;
        Ok(table)
    }

    /// Sets a column of a frame to numbers, among which NaN is a blank.
    pub fn fill_numbers(&mut self, column: usize, values: &[f64]) -> Result<()> {
        self.require_length(column, values.len())?;
        let width = self.width();
        self.cells.chunks_exact_mut(width).zip(values).for_each(|(row, &value)| row[column] = value);
        for (row, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_finite()) {
            let cell = self.stored(Cell::Number(value))?;
            self.set(row, column, cell);
        }
        Ok(())
    }

    /// Sets a column of a frame to the cells that its codes point at.
    pub fn fill_coded(&mut self, column: usize, codes: &[u32], distinct: &[Cell]) -> Result<()> {
        self.require_length(column, codes.len())?;
        require!(codes.iter().all(|&code| (code as usize) < distinct.len()), "a code points at no value");
        let cells = distinct.iter().map(|&cell| self.stored(cell)).collect::<Result<Vec<_>>>()?;
        codes.iter().enumerate().for_each(|(row, &code)| self.set(row, column, cells[code as usize]));
        Ok(())
    }

    /// Records a column's type. The labels of an order are spelled as its cells will be.
    pub fn declare(&mut self, column: usize, mut declared: Declared) {
        if let Declared::Categories(order) = &mut declared {
            order.iter_mut().for_each(|label| *label = super::as_label(label));
        }
        self.declared[column] = declared;
    }

    /// Makes one of a frame's columns the labels of its rows, and no longer data.
    pub fn take_as_index(&mut self, column: usize) {
        self.columns.retain(|&other| other != column);
        self.index = Some(column);
    }

    pub fn declared(&self, column: usize) -> &Declared {
        &self.declared[column]
    }

    /// Whether the source says that the column holds labels.
    pub(crate) fn is_typed(&self, column: usize) -> bool {
        matches!(self.declared[column], Declared::Text | Declared::Categories(_))
    }

    pub fn interface(&self) -> Interface {
        self.interface
    }

    fn require_length(&self, column: usize, length: usize) -> Result<()> {
        let (name, rows) = (quoted(self.name(column)), self.rows);
        require!(length == rows, "the column {name} has {length} entries, but there are {rows} rows");
        Ok(())
    }

    fn stored(&mut self, cell: Cell) -> Result<f64> {
        match cell {
            Cell::Number(number) if number.is_nan() => self.text_cell(""),
            Cell::Number(number) => self.number_cell(number),
            Cell::Text(text) => self.text_cell(text),
        }
    }

    #[inline]
    fn set(&mut self, row: usize, column: usize, cell: f64) {
        self.text_counts[column] += usize::from(cell.is_nan());
        let at = row * self.width() + column;
        self.cells[at] = cell;
    }
}
