//! What rows tell of a model's variables, and what all of them together settle.

use std::collections::BTreeMap;

use cycloid::model::Loss;
use serde::{Deserialize, Serialize};

use super::{Sample, Vector};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::rows::{Dropped, Expect, Findings, Missing, Unseen, Used};
use crate::table::{Cell, Interface};
use crate::terms::{self, Coding, Encoder, Factor, Labels, Levels, Plan, Variable};

/// The most categories in a column. More than this are identifiers.
const MOST_CATEGORIES: usize = 100_000;
/// The most classes of a softmax. More than this are a measurement, taken for labels by mistake.
const MOST_CLASSES: usize = 1000;
/// From this many rows on, a column that differs in every row does so by design.
const ENOUGH_ROWS: usize = 20;

/// What one partition of the rows has shown. Surveys can travel, and add up.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    source: String,
    interface: Interface,
    findings: Findings,
    /// The rows that count. Without any, all that follows is empty.
    rows: usize,
    variables: Vec<Seen>,
    /// The target's place, for messages, and its labels.
    classes: Option<(String, Labels)>,
    /// Whether the target's labels may be proportions instead, and whether the rows have weights.
    may_be_shares: bool,
    has_weights: bool,
    labels: BTreeMap<String, Labels>,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Seen {
    /// With the values, if a basis is to be fitted to them.
    Numbers(Vec<f64>),
    Labels(Labels),
}

/// All that the rows settle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub plan: Plan,
    /// One for each variable of the plan.
    factors: Vec<Factor>,
    /// In order, so that a logistic model gives the probability of the second. Empty unless it classifies.
    pub classes: Vec<String>,
    /// Whether a logistic target holds proportions or successes. Its classes are then 0 and 1.
    pub has_shares: bool,
    /// The levels of each further label of the roles.
    pub labels: BTreeMap<String, Vec<String>>,
    /// How many rows count.
    pub rows: usize,
    pub dropped: Dropped,
    pub warnings: Vec<String>,
}

impl Learned {
    pub fn encoder(&self, coding: Coding) -> Result<Encoder> {
        terms::encoder(&self.plan, &self.factors, coding)
    }

    /// Lets the categories among these columns keep their baseline under a penalty, as it will leave them out.
    pub fn keep_baselines<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        let names: Vec<&str> = names.into_iter().collect();
        for (variable, factor) in self.plan.variables.iter_mut().zip(&self.factors) {
            let Factor::Category { name, levels, .. } = factor else { continue };
            match variable {
                _ if !names.contains(&name.as_str()) => {}
                Variable::Category { base, .. } => *base = levels.first().cloned(),
                _ => {
                    let (column, base) = (name.clone(), levels.first().cloned());
                    *variable = Variable::Category { column, base, order: Vec::new(), has_any_labels: false };
                }
            }
        }
    }

    /// Each variable's name, with its levels if it is a category.
    pub fn variables(&self) -> impl Iterator<Item = (&str, Option<&[String]>)> {
        self.factors.iter().map(|factor| match factor {
            Factor::Category { name, levels, .. } => (name.as_str(), Some(levels.as_slice())),
            Factor::Number(name) | Factor::Computed { name, .. } => (name.as_str(), None),
        })
    }
}

impl Sample<'_> {
    pub fn survey(&self) -> Result<Survey> {
        let (table, rows, findings) = (&self.table, self.rows(), self.screened.findings.clone());
        let mut survey = Survey {
            source: table.path().display().to_string(),
            interface: table.interface(),
            rows: if findings.faults.is_empty() { rows.len() } else { 0 },
            findings,
            variables: Vec::new(),
            classes: None,
            may_be_shares: !self.roles.is_target_categorical
                && !matches!(self.plan.response, Some(Variable::Category { .. })),
            has_weights: self.roles.weights.is_some(),
            labels: BTreeMap::new(),
            warnings: Vec::new(),
        };
        if survey.rows == 0 {
            return Ok(survey);
        }
        for (variable, &first) in self.plan.variables.iter().zip(&self.firsts) {
            survey.variables.push(match variable {
                Variable::Computed { expression, shape, .. } => {
                    let values = expression.values(table, &self.positions, rows)?;
                    Seen::Numbers(if shape.is_some() { values } else { Vec::new() })
                }
                _ if self.screened.are_labels[first] => {
                    let column = self.positions.of(variable.name())?;
                    Seen::Labels(match &self.screened.labels[first] {
                        Some(labels) => Labels::found(table, column, labels.clone()),
                        None => Labels::of(table, column, rows, MOST_CATEGORIES),
                    })
                }
                _ => {
                    survey.warnings.extend(self.row_counter(self.positions.of(variable.name())?));
                    Seen::Numbers(Vec::new())
                }
            });
        }
        let labels = |vector: &Vector, most| {
            let Used { table, column, .. } = vector.used(table, Expect::Labels);
            (table.column_place(column), Labels::of(table, column, rows, most))
        };
        survey.classes =
            self.roles.target.as_ref().filter(|_| self.roles.classifies()).map(|y| labels(y, MOST_CLASSES));
        survey.labels =
            self.roles.labels.iter().map(|(name, vector)| (name.clone(), labels(vector, usize::MAX).1)).collect();
        Ok(survey)
    }

    /// A file's column of row numbers is easily left in by mistake.
    fn row_counter(&self, column: usize) -> Option<String> {
        let (table, rows) = (&self.table, self.rows());
        let first = table.cell(rows[0], column).number()? - rows[0] as f64;
        let counts = |&row: &usize| table.cell(row, column) == Cell::Number(first + row as f64);
        let is_counter = rows.len() >= ENOUGH_ROWS && first.fract() == 0.0 && first <= 1.0 && rows.iter().all(counts);
        (is_counter && self.plan.takes_all && table.interface() == Interface::Command).then(|| {
            format!("the column {} counts the rows; if it is no feature, pass --drop", quoted(table.name(column)))
        })
    }
}

impl Survey {
    /// Adds the survey of another partition.
    pub fn merge(mut self, mut other: Self, plan: &Plan) -> Result<Self> {
        self.findings.merge(std::mem::take(&mut other.findings));
        if self.rows == 0 {
            return Ok(Self { findings: self.findings, ..other });
        }
        self.rows += other.rows;
        for ((seen, more), variable) in self.variables.iter_mut().zip(other.variables).zip(&plan.variables) {
            match (seen, more) {
                (Seen::Numbers(values), Seen::Numbers(more)) => values.extend(more),
                (Seen::Labels(labels), Seen::Labels(more)) => labels.merge(more),
                _ => refuse!(
                    "the column {} holds numbers in some partitions and text in others",
                    quoted(variable.name())
                ),
            }
        }
        if let (Some(classes), Some(more)) = (&mut self.classes, other.classes) {
            classes.1.merge(more.1);
        }
        self.labels.values_mut().zip(other.labels.into_values()).for_each(|(labels, more)| labels.merge(more));
        Ok(self)
    }

    /// Settles levels, knots and classes, or says all that is wrong with the rows.
    pub fn learn(mut self, plan: &Plan, loss: Option<Loss>, missing: Missing) -> Result<Learned> {
        self.findings.judge(missing, Unseen::Error)?;
        self.findings.require_rows()?;
        require!(self.rows > 0, "{} has no rows to fit: there are none, or every weight is 0", self.source);
        self.warnings.extend(self.findings.missing.sentence());
        let seen = std::mem::take(&mut self.variables);
        let factors = plan.variables.iter().zip(seen).map(|(variable, seen)| self.factor(variable, seen));
        let factors = factors.collect::<Result<_>>()?;
        let (mut classes, mut has_shares) = (Vec::new(), loss == Some(Loss::Logistic));
        if let Some((place, labels)) = self.classes {
            classes = labels.into_levels(plan.response.as_ref().map_or(&[], given_order));
            plan.response.iter().try_for_each(|response| put_base_first(response, &mut classes))?;
            has_shares &= self.may_be_shares && are_shares(&classes, self.has_weights);
            if !has_shares {
                self.warnings.extend(Levels::twins(&place, &classes));
                check_classes(&place, &classes, loss)?;
            }
        }
        if has_shares {
            classes = vec!["0".into(), "1".into()];
        }
        let labels = self.labels.into_iter().map(|(name, labels)| (name, labels.into_levels(&[]))).collect();
        let (rows, dropped, warnings) = (self.rows, self.findings.missing, self.warnings);
        Ok(Learned { plan: plan.clone(), factors, classes, has_shares, labels, rows, dropped, warnings })
    }

    fn factor(&mut self, variable: &Variable, seen: Seen) -> Result<Factor> {
        let name = variable.name().to_owned();
        let labels = match (variable, seen) {
            (_, Seen::Labels(labels)) => labels,
            (Variable::Computed { expression, shape, .. }, Seen::Numbers(values)) => {
                let basis = shape.as_ref().map(|shape| shape.fit(values)).transpose();
                let basis = basis.map_err(|cause| Error(format!("in {}: {cause}", quoted(&name))))?;
                return Ok(Factor::Computed { name, expression: expression.clone(), basis });
            }
            _ => return Ok(Factor::Number(name)),
        };
        let mut levels = labels.into_levels(given_order(variable));
        let (column, remedy) = (format!("the column {}", quoted(&name)), self.interface.leave_out(&name));
        require!(
            levels.len() <= MOST_CATEGORIES,
            "{}: {column} is past the limit of {MOST_CATEGORIES} categories; {remedy}",
            self.source
        );
        put_base_first(variable, &mut levels)?;
        self.warnings.extend(Levels::twins(&column, &levels));
        if levels.len() == self.rows && self.rows >= ENOUGH_ROWS && matches!(variable, Variable::Column(_)) {
            self.warnings.push(format!("{column} differs in every row; if it names them, {remedy}"));
        }
        Ok(Factor::Category { name, levels, baseline: true })
    }
}

fn given_order(variable: &Variable) -> &[String] {
    if let Variable::Category { order, .. } = variable { order } else { &[] }
}

fn put_base_first(variable: &Variable, levels: &mut [String]) -> Result<()> {
    let Variable::Category { column, base, order, .. } = variable else { return Ok(()) };
    let (column, listing) = (quoted(column), Levels::new(order));
    if let Some(level) = levels.iter().find(|level| !order.is_empty() && listing.position(level).is_none()) {
        refuse!("the column {column} has the level {}, which the formula does not list", quoted(level));
    }
    let Some(base) = base else { return Ok(()) };
    let Some(at) = Levels::new(levels).position(base) else {
        refuse!("the baseline {} is no level of {column}, which has {}", quoted(base), listed(levels))
    };
    levels[..=at].rotate_right(1);
    Ok(())
}

/// Two labels may be any numbers, unless weights say of how many trials they are the shares.
fn are_shares(labels: &[String], has_weights: bool) -> bool {
    let share = |label: &String| label.parse::<f64>().ok().filter(|value| (0.0..=1.0).contains(value));
    let shares: Option<Vec<f64>> = labels.iter().map(share).collect();
    shares.is_some_and(|shares| shares.len() > 2 || (has_weights && shares.iter().any(|share| share.fract() != 0.0)))
}

fn check_classes(place: &str, classes: &[String], loss: Option<Loss>) -> Result<()> {
    let (count, shown) = (classes.len(), listed(classes));
    require!(count > 1, "{place}: there is only one class, {shown}; a classifier needs at least two");
    require!(count <= MOST_CLASSES, "{place}: the classes are past the limit of {MOST_CLASSES}; fit linear to numbers");
    require!(
        count == 2 || loss == Some(Loss::Softmax),
        "{place}: logistic needs two classes, but there are {count}: {shown}; correct the labels, give the trials of counts, or fit softmax"
    );
    Ok(())
}
