//! What one column holds, and whether that makes it numbers, labels or a fault.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::{Expect, Used, and_others};
use crate::error::quoted;
use crate::table::{Cell, Declared, Interface, is_date, number};

/// One of the different things that a column holds.
pub(super) struct Distinct {
    pub label: String,
    /// The first that holds it.
    pub row: usize,
    count: usize,
}

pub(super) fn total(cells: &[&Distinct]) -> usize {
    cells.iter().map(|cell| cell.count).sum()
}

pub(super) struct Census<'t> {
    used: Used<'t>,
    /// In order of appearance. Numbers are among them only where they are the labels of a model.
    pub distinct: Vec<Distinct>,
    places: HashMap<u64, usize, RandomState>,
    pub numbers: usize,
    first_number: usize,
}

impl<'t> Census<'t> {
    pub fn new(used: Used<'t>) -> Self {
        Self { used, distinct: Vec::new(), places: HashMap::default(), numbers: 0, first_number: 0 }
    }

    pub fn count(&mut self, rows: &[usize]) {
        let Used { table, column, expect } = self.used;
        let lists_numbers = matches!(expect, Expect::Known(_));
        if table.is_numeric(column) && !lists_numbers {
            self.numbers += rows.len();
            return;
        }
        for &row in rows {
            let key = table.key(row, column);
            if !lists_numbers && !f64::from_bits(key).is_nan() {
                self.first_number = if self.numbers == 0 { row } else { self.first_number };
                self.numbers += 1;
            } else if let Some(&place) = self.places.get(&key) {
                self.distinct[place].count += 1;
            } else {
                self.places.insert(key, self.distinct.len());
                self.distinct.push(Distinct { label: table.cell(row, column).label(), row, count: 1 });
            }
        }
    }

    pub fn is_labels(&self) -> bool {
        let Used { table, column, expect } = self.used;
        let is_truth = |cell: &Distinct| Cell::Text(&cell.label).number().is_some();
        let is_word = |cell: &Distinct| !is_truth(cell) && !self.used.is_gap(&cell.label, false);
        match expect {
            Expect::Numbers => false,
            Expect::Either | Expect::Classes if !table.is_typed(column) => {
                self.numbers == 0 && (self.distinct.iter().any(is_word) || !self.distinct.iter().any(is_truth))
            }
            _ => true,
        }
    }

    /// What is wrong with the text in a column of numbers, if there is any.
    pub fn strays(&self, values: &[&Distinct]) -> Option<String> {
        let Used { table, column, expect } = self.used;
        let strays: Vec<&Distinct> =
            values.iter().copied().filter(|cell| Cell::Text(&cell.label).number().is_none()).collect();
        let (first, interface, name) = (strays.first()?, table.interface(), table.name(column));
        let is_infinite = first.label.parse::<f64>().is_ok_and(f64::is_infinite);
        let may_be_labels = matches!(expect, Expect::Either | Expect::Classes) && !is_infinite;
        let advice = if may_be_labels { format!("; {}", interface.categorical(name)) } else { String::new() };
        let (row, count, cause) = if may_be_labels && total(&strays) > self.numbers && !is_amount(&first.label) {
            let shown = table.cell(self.first_number, column).label();
            (self.first_number, self.numbers, format!("{shown} is a number in a column of text"))
        } else if may_be_labels && interface == Interface::Python {
            let cause = format!("the column mixes numbers with text such as {}; correct it", quoted(&first.label));
            (first.row, total(&strays), cause)
        } else {
            (first.row, total(&strays), table.why_not_a_number(first.row, column))
        };
        Some(format!("{}{}: {cause}{advice}", table.place(row, column), and_others(count)))
    }

    /// Amounts and dates that are not plain numbers would otherwise become categories unnoticed.
    pub fn quantities(&self, values: &[&Distinct]) -> Option<String> {
        let Used { table, column, expect } = self.used;
        if !matches!(expect, Expect::Either) || matches!(table.declared(column), Declared::Categories(_)) {
            return None;
        }
        let (interface, name) = (table.interface(), table.name(column));
        let most = |is_kind: fn(&str) -> bool| {
            let may_be = |cell: &&Distinct| cell.label.contains(char::is_numeric) && is_kind(&cell.label);
            let found: Vec<&Distinct> = values.iter().copied().filter(may_be).collect();
            (2 * found.len() > values.len()).then_some(found)
        };
        let (first, count, cause) = if let Some(amounts) = most(is_amount) {
            // Whole numbers stored as text are codes, unless a word for a missing value shows why they are text.
            let has_gaps = values.iter().any(|cell| number::is_missing(&cell.label));
            let first = *amounts.iter().find(|cell| has_gaps || !is_code(&cell.label))?;
            (first, total(&amounts), table.why_not_a_number(first.row, column))
        } else {
            let dates = most(is_date)?;
            let (shown, remedy) = (quoted(&dates[0].label), interface.leave_out(name));
            (dates[0], total(&dates), format!("{shown} is a date; turn the column into numbers, or {remedy}"))
        };
        Some(format!(
            "{}{}: {cause}; {}",
            table.place(first.row, column),
            and_others(count),
            interface.categorical(name)
        ))
    }
}

fn is_amount(label: &str) -> bool {
    number::is_decorated(label) || label.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Whether the label is such as 7, 007, -1 or 3+.
fn is_code(label: &str) -> bool {
    label.trim_start_matches(['-', '+']).trim_end_matches('+').bytes().all(|byte| byte.is_ascii_digit())
}
