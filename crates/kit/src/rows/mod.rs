//! Which rows of a table can be used, and the one message that says what is wrong with the others.
//!
//! Every used column is examined before anything is refused, so that a second try can put everything right.

mod census;

use std::collections::HashSet;
use std::str::FromStr;

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::table::{Interface, NESTED, Table, number};
use crate::terms::Levels;
use crate::text::counted;
use census::{Census, Distinct, total};

/// The most columns whose faults, and whose missing values, one message spells out.
const MOST_FAULTS: usize = 30;
const MOST_COUNTS: usize = 200;
/// The rows whose columns are examined together, so that they are fetched from memory once.
const BLOCK_ROWS: usize = 256;

/// What becomes of a row with a missing value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Missing {
    #[default]
    Error,
    Drop,
}

/// What becomes of a row with a category that the model has not seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unseen {
    #[default]
    Error,
    Missing,
}

impl FromStr for Missing {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.to_lowercase().as_str() {
            "error" => Ok(Self::Error),
            "drop" => Ok(Self::Drop),
            _ => refuse!("missing must be 'error' or 'drop', not {}", quoted(word)),
        }
    }
}

impl FromStr for Unseen {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.to_lowercase().as_str() {
            "error" => Ok(Self::Error),
            "missing" => Ok(Self::Missing),
            _ => refuse!("unseen must be 'error' or 'missing', not {}", quoted(word)),
        }
    }
}

/// The rows with some defect: how many there are, and how many have it in each column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dropped {
    pub rows: usize,
    pub columns: Vec<(String, usize)>,
    /// The place of one such cell, and what it holds.
    example: String,
}

impl Dropped {
    /// The field `dropped_rows` of a result.
    pub fn json(&self) -> Value {
        let columns: Map<_, _> = self.columns.iter().map(|(name, count)| (name.clone(), json!(count))).collect();
        json!({ "total": self.rows, "columns": columns })
    }

    /// What to tell the user, if any row was left out.
    pub fn sentence(&self) -> Option<String> {
        (self.rows > 0)
            .then(|| format!("left out {} with missing values: {}", counted(self.rows, "row"), self.counts()))
    }

    pub(crate) fn counts(&self) -> String {
        let shown = self.columns.iter().take(MOST_COUNTS).map(|(name, count)| format!("{count} in {}", quoted(name)));
        let shown = shown.collect::<Vec<_>>().join(", ");
        match self.columns.len().saturating_sub(MOST_COUNTS) {
            0 => shown,
            rest => format!("{shown}, and more in {}", counted(rest, "other column")),
        }
    }

    fn merge(&mut self, other: Self) {
        if self.rows == 0 {
            self.example = other.example;
        }
        self.rows += other.rows;
        for (name, count) in other.columns {
            match self.columns.iter_mut().find(|column| column.0 == name) {
                Some(column) => column.1 += count,
                None => self.columns.push((name, count)),
            }
        }
    }
}

/// The rows, in order, that have a number in each of these columns, and an account of the others.
pub fn complete_rows(table: &Table, columns: &[usize], missing: Missing) -> Result<(Vec<usize>, Dropped)> {
    let used: Vec<Used> = columns.iter().map(|&column| Used { table, column, expect: Expect::Numbers }).collect();
    let screened = screen(&used, (0..table.rows()).collect(), table.interface());
    screened.findings.judge(missing, Unseen::Error)?;
    screened.findings.require_rows()?;
    Ok((screened.rows, screened.findings.missing))
}

/// What a column must hold.
#[derive(Clone, Copy)]
pub(crate) enum Expect<'l> {
    /// Numbers or labels, whichever it has.
    Either,
    Numbers,
    Labels,
    /// Labels, among which a word such as NA is one like any other.
    AnyLabels,
    /// Like `Either`, for a classifier's target, which may well be dates or amounts.
    Classes,
    /// The labels that a model knows.
    Known(&'l [String]),
}

impl Expect<'_> {
    pub(crate) fn of_classes(self) -> Self {
        if matches!(self, Self::Either) { Self::Classes } else { self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Used<'t> {
    pub table: &'t Table,
    pub column: usize,
    pub expect: Expect<'t>,
}

/// All that stands against some rows. Those of several partitions add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    interface: Interface,
    examined: usize,
    pub missing: Dropped,
    pub unseen: Dropped,
    /// For each column that cannot be used as it is, its name and the reason.
    pub faults: Vec<(String, String)>,
}

pub(crate) struct Screened {
    /// Those without a missing value or an unseen category.
    pub rows: Vec<usize>,
    /// For each used column, whether it holds labels and not numbers.
    pub are_labels: Vec<bool>,
    /// And its different labels in those rows, if they were all met on the way.
    pub labels: Vec<Option<Vec<String>>>,
    pub findings: Findings,
}

impl Findings {
    pub(crate) fn merge(&mut self, other: Self) {
        self.examined += other.examined;
        self.missing.merge(other.missing);
        self.unseen.merge(other.unseen);
        let known: HashSet<String> = self.faults.iter().map(|fault| fault.0.clone()).collect();
        self.faults.extend(other.faults.into_iter().filter(|fault| !known.contains(&fault.0)));
    }

    /// Refuses, with a line for each thing that is wrong.
    pub(crate) fn judge(&self, missing: Missing, unseen: Unseen) -> Result<()> {
        let mut lines: Vec<String> = self.faults.iter().take(MOST_FAULTS).map(|fault| fault.1.clone()).collect();
        if let Some(rest) = self.faults.get(MOST_FAULTS..).filter(|rest| !rest.is_empty()) {
            lines.push(format!("the columns {} have such faults too", listed(rest.iter().map(|fault| &fault.0))));
        }
        if missing == Missing::Error && self.missing.rows > 0 {
            let (extent, way_on) = (self.extent(&self.missing), self.interface.pass("missing", "drop"));
            lines.push(format!(
                "{}. Values are missing in {extent}; fill them in, or {way_on} to leave out those rows{}",
                self.missing.example,
                self.mostly_missing()
            ));
        }
        if unseen == Unseen::Error && self.unseen.rows > 0 {
            let (extent, way_on) = (self.extent(&self.unseen), self.interface.pass("unseen", "missing"));
            let example = &self.unseen.example;
            lines.push(format!("{example}. Categories are new in {extent}; {way_on} to leave those rows blank"));
        }
        require!(lines.is_empty(), "{}", lines.join("\n"));
        Ok(())
    }

    /// Refuses to go on if missing values have left nothing.
    pub(crate) fn require_rows(&self) -> Result<()> {
        let (example, counts) = (&self.missing.example, self.missing.counts());
        require!(
            self.missing.rows == 0 || self.missing.rows < self.examined,
            "{example}. No row is complete: the values missing are {counts}{}",
            self.mostly_missing()
        );
        Ok(())
    }

    fn extent(&self, defect: &Dropped) -> String {
        format!("{} of {} ({})", defect.rows, counted(self.examined, "row"), defect.counts())
    }

    /// Leaving out rows is a poor remedy for a column that lacks most of them.
    fn mostly_missing(&self) -> String {
        let names = self.missing.columns.iter().filter(|column| 2 * column.1 > self.examined).take(MOST_COUNTS);
        let names: Vec<String> = names.map(|column| quoted(&column.0)).collect();
        match self.interface {
            _ if names.is_empty() => String::new(),
            Interface::Command => {
                format!(". To do without what is mostly missing, pass --drop {}", names.join(" --drop "))
            }
            Interface::Python => format!(". It may be better to do without {}, mostly missing", names.join(", ")),
        }
    }
}

/// Examines some rows of the columns that are used.
pub(crate) fn screen(used: &[Used], mut rows: Vec<usize>, interface: Interface) -> Screened {
    let (mut missing, mut unseen) = (Marks::default(), Marks::default());
    let (mut faults, mut are_labels, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    let mut censuses: Vec<Census> = used.iter().map(|&used| Census::new(used)).collect();
    rows.chunks(BLOCK_ROWS).for_each(|block| censuses.iter_mut().for_each(|census| census.count(block)));
    for (used, census) in used.iter().zip(censuses) {
        let known = if let Expect::Known(levels) = used.expect { Some(Levels::new(levels)) } else { None };
        let is_labels = census.is_labels();
        let is_known = |label: &str| known.as_ref().is_some_and(|levels| levels.position(label).is_some());
        let (gaps, values): (Vec<&Distinct>, Vec<&Distinct>) =
            census.distinct.iter().partition(|cell| used.is_gap(&cell.label, is_labels) && !is_known(&cell.label));
        missing.mark(used, &rows, &gaps, |cell| used.describe_gap(cell));
        if let Expect::Known(levels) = used.expect {
            let new: Vec<&Distinct> = values.iter().copied().filter(|cell| !is_known(&cell.label)).collect();
            unseen.mark(used, &rows, &new, |cell| {
                format!("the model has not seen the category {}; it knows {}", quoted(&cell.label), listed(levels))
            });
        } else if let Some(fault) = if is_labels { census.quantities(&values) } else { census.strays(&values) } {
            faults.push((used.table.name(used.column).to_owned(), fault));
        }
        are_labels.push(is_labels);
        labels.push((census.numbers == 0).then(|| census.distinct.into_iter().map(|cell| cell.label).collect()));
    }
    let mut named = HashSet::new();
    faults.retain(|fault| named.insert(fault.0.clone()));
    let examined = rows.len();
    if missing.account.rows + unseen.account.rows > 0 {
        rows.retain(|&row| !missing.has(row) && !unseen.has(row));
        labels.fill(None);
    }
    let findings = Findings { interface, examined, missing: missing.account, unseen: unseen.account, faults };
    Screened { rows, are_labels, labels, findings }
}

/// The rows that have one kind of defect.
#[derive(Default)]
struct Marks {
    rows: Vec<bool>,
    /// A column that several terms use is counted once.
    named: HashSet<String>,
    account: Dropped,
}

impl Marks {
    fn has(&self, row: usize) -> bool {
        self.rows.get(row) == Some(&true)
    }

    fn mark(&mut self, used: &Used, rows: &[usize], cells: &[&Distinct], describe: impl Fn(&Distinct) -> String) {
        let (Used { table, column, .. }, Some(first)) = (*used, cells.first()) else { return };
        if self.account.rows == 0 {
            self.account.example = format!("{}: {}", table.place(first.row, column), describe(first));
            self.rows.resize(table.rows(), false);
        }
        let keys: HashSet<u64, RandomState> = cells.iter().map(|cell| table.key(cell.row, column)).collect();
        for &row in rows.iter().filter(|&&row| keys.contains(&table.key(row, column))) {
            self.account.rows += usize::from(!std::mem::replace(&mut self.rows[row], true));
        }
        if self.named.insert(table.name(column).into()) {
            self.account.columns.push((table.name(column).into(), total(cells)));
        }
    }
}

impl Used<'_> {
    /// A source with types has its own mark for a missing value, and so no word is one.
    fn is_gap(&self, label: &str, is_labels: bool) -> bool {
        let is_typed = self.table.interface() == Interface::Python || self.table.is_typed(self.column);
        match self.expect {
            _ if is_typed => label.is_empty(),
            Expect::AnyLabels => label.is_empty(),
            _ if is_labels => number::is_missing(label),
            _ => number::is_missing_number(label),
        }
    }

    fn describe_gap(&self, cell: &Distinct) -> String {
        let (shown, interface) = (quoted(&cell.label), self.table.interface());
        match cell.label.as_str() {
            "" if interface == Interface::Python => "the cell is empty".into(),
            "" => "the cell is blank".into(),
            NESTED => "the column holds lists or records".into(),
            _ if self.table.is_text(self.column) && matches!(self.expect, Expect::Either | Expect::Classes) => {
                format!("{shown} is a missing value, unless the column is named as --categorical")
            }
            _ => format!("{shown} is a missing value"),
        }
    }
}

/// What follows the place of the first of `count` cells.
pub(crate) fn and_others(count: usize) -> String {
    if count > 1 { format!(" (the first of {count} such cells)") } else { String::new() }
}
