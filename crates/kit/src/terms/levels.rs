//! The levels of a category: which there are, their order, and the code of a cell.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, listed, quoted};
use crate::table::{Cell, Declared, Reading, Table, number, simplified};

/// The different labels in some rows of a column. Those of several partitions add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Labels {
    found: Vec<String>,
    /// Empty unless the column's type declares one.
    order: Vec<String>,
}

impl Labels {
    /// The search ends once there are more than `most`.
    pub(crate) fn of(table: &Table, column: usize, rows: &[usize], most: usize) -> Self {
        let mut seen = HashSet::with_hasher(RandomState::default());
        let firsts = rows.iter().filter(|&&row| seen.insert(table.key(row, column))).take(most.saturating_add(1));
        Self::found(table, column, firsts.map(|&row| table.cell(row, column).label()).collect())
    }

    /// Of a column whose different labels are known.
    pub(crate) fn found(table: &Table, column: usize, found: Vec<String>) -> Self {
        let order = if let Declared::Categories(order) = table.declared(column) { order.clone() } else { Vec::new() };
        Self { found, order }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if self.order != other.order {
            self.order.clear();
        }
        self.found.extend(other.found);
    }

    /// In the order given or else declared; failing that, sorted as numbers if they all are, and otherwise as text.
    pub(crate) fn into_levels(mut self, given: &[String]) -> Vec<String> {
        self.found.sort_unstable();
        self.found.dedup();
        let value = |label: &String| Cell::Text(label).number().or_else(|| number::plain(label.as_bytes()));
        if self.found.iter().all(|label| value(label).is_some()) {
            self.found.sort_by(|a, b| value(a).partial_cmp(&value(b)).unwrap_or(std::cmp::Ordering::Equal));
        }
        let order = Levels::new(if given.is_empty() { &self.order } else { given });
        self.found.sort_by_cached_key(|label| order.position(label).unwrap_or(usize::MAX));
        self.found
    }
}

/// Finds labels among the levels.
pub(crate) struct Levels<'l> {
    by_label: HashMap<&'l str, usize, RandomState>,
    /// So that 3 finds the level that a frame held as the text "3.0", and the other way round.
    by_value: HashMap<u64, usize, RandomState>,
}

impl<'l> Levels<'l> {
    pub(crate) fn new(levels: &'l [String]) -> Self {
        let by_value = levels.iter().zip(0..).filter_map(|(level, at)| Some((value_bits(level)?, at))).collect();
        Self { by_label: levels.iter().map(String::as_str).zip(0..).collect(), by_value }
    }

    pub(crate) fn position(&self, label: &str) -> Option<usize> {
        self.by_label.get(label).or_else(|| self.by_value.get(&value_bits(label)?)).copied()
    }

    /// A warning if two levels differ only in letter case, width, spaces or punctuation.
    pub(crate) fn twins(place: &str, levels: &[String]) -> Option<String> {
        let mut spellings = HashMap::new();
        // A− is a grade and a blood group.
        let spelling = |level: &String| (simplified(level), level.ends_with('-'));
        let mut words = levels.iter().filter(|level| level.contains(char::is_alphabetic));
        let pair = words.find_map(|level| Some([spellings.insert(spelling(level), level)?, level]))?;
        Some(format!("{place} has the labels {}, which count as two; spell them alike if they are one", listed(pair)))
    }
}

fn value_bits(label: &str) -> Option<u64> {
    let value = number::plain(label.as_bytes()).filter(|_| !Reading::Label.keeps_as_text(label.as_bytes()))?;
    Some((value + 0.0).to_bits())
}

/// Gives the cells of one column their positions among the levels, and remembers where each was.
pub(crate) struct Coder<'l> {
    column: usize,
    levels: Levels<'l>,
    by_key: HashMap<u64, usize, RandomState>,
}

impl<'l> Coder<'l> {
    pub(crate) fn new(column: usize, levels: &'l [String]) -> Self {
        Self { column, levels: Levels::new(levels), by_key: HashMap::default() }
    }

    #[inline]
    pub(crate) fn code(&mut self, table: &Table, row: usize) -> Result<usize> {
        match self.by_key.get(&table.key(row, self.column)) {
            Some(&code) => Ok(code),
            None => self.look_up(table, row),
        }
    }

    #[cold]
    fn look_up(&mut self, table: &Table, row: usize) -> Result<usize> {
        let label = table.cell(row, self.column).label();
        let unknown = || Error(format!("{}: {} is not a level", table.place(row, self.column), quoted(&label)));
        let code = self.levels.position(&label).ok_or_else(unknown)?;
        self.by_key.insert(table.key(row, self.column), code);
        Ok(code)
    }
}
