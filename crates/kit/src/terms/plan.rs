//! The terms of a model in the names of one table's columns.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Expression, ModelFormula, Variable};
use crate::error::{Error, Result, listed, quoted, refuse, require};
use crate::table::Table;

/// What the user said of a table's columns.
#[derive(Clone, Copy, Default)]
pub struct Choice<'c> {
    /// Without one, each column is a term.
    pub formula: Option<&'c ModelFormula>,
    /// The columns for which `.` stands, if not all.
    pub features: Option<&'c [usize]>,
    /// Those for which it does not: the dropped ones, and those with a role such as the target.
    pub excluded: &'c [usize],
    /// Those whose values are labels, whatever they look like.
    pub categorical: &'c [usize],
    pub no_intercept: bool,
}

/// The terms of a model, before any rows have been seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) variables: Vec<Variable>,
    /// The variables of each term. Those with fewer come first.
    pub(crate) terms: Vec<Vec<usize>>,
    pub intercept: bool,
    pub response: Option<Variable>,
    pub(crate) offsets: Vec<Expression>,
    pub formula: Option<String>,
    /// Whether the columns were taken as they came, and not named one by one.
    pub(crate) takes_all: bool,
}

impl Plan {
    /// Only the names of the table's columns are read.
    pub fn new(table: &Table, choice: Choice) -> Result<Self> {
        let categorical: HashSet<&str> = choice.categorical.iter().map(|&column| table.name(column)).collect();
        let declared = |variable| match variable {
            Variable::Column(column) if categorical.contains(column.as_str()) => {
                Variable::Category { column, base: None, order: Vec::new(), has_any_labels: true }
            }
            Variable::Category { column, base, order, .. } => {
                Variable::Category { has_any_labels: categorical.contains(column.as_str()), column, base, order }
            }
            other => other,
        };
        let excluded: HashSet<usize> = choice.excluded.iter().copied().collect();
        let rest = choice.features.unwrap_or(table.columns()).iter().filter(|column| !excluded.contains(column));
        let rest = rest.map(|&column| declared(Variable::Column(table.name(column).into())));
        let plan = Self { intercept: !choice.no_intercept, ..Self::default() };
        let Some(formula) = choice.formula else {
            let mut seen = HashSet::new();
            let variables: Vec<Variable> = rest.filter(|variable| seen.insert(variable.name().to_owned())).collect();
            let terms = (0..variables.len()).map(|variable| vec![variable]).collect();
            return Ok(Self { variables, terms, takes_all: choice.features.is_none(), ..plan });
        };

        let names = Names::of(formula, table)?;
        let response = formula.response.as_ref().map(|response| names.variable(response).map(declared)).transpose()?;
        let explained = response.as_ref().map(Variable::columns).unwrap_or_default();
        let mut numbering = Numbering::default();
        let own = formula.variables.iter().map(|variable| Ok(numbering.number(declared(names.variable(variable)?))));
        let own = own.collect::<Result<Vec<_>>>()?;
        let rest = rest.filter(|variable| !explained.contains(&variable.columns()[0]));
        let rest: Vec<usize> = rest.map(|variable| numbering.number(variable)).collect();
        let expanded = formula.terms(&own, &rest)?;
        let mut terms: Vec<Vec<usize>> = expanded.list.into_iter().filter(|term| !term.is_empty()).collect();
        terms.sort_by_key(Vec::len);

        // What `-` has taken out is not read at all.
        let mut used = Numbering::default();
        terms.iter_mut().flatten().for_each(|variable| *variable = used.number(numbering.list[*variable].clone()));
        if let Some(response) = response.as_ref().filter(|response| used.list.contains(response)) {
            refuse!("{} is on both sides of the formula", quoted(response.name()));
        }
        Ok(Self {
            variables: used.list,
            terms,
            intercept: plan.intercept && expanded.intercept != Some(false),
            offsets: formula.offsets.iter().map(|offset| names.expression(offset)).collect::<Result<_>>()?,
            response,
            formula: Some(formula.text.clone()),
            takes_all: false,
        })
    }

    /// The columns that it reads, each once.
    pub fn columns(&self) -> Vec<&str> {
        let of_variables = self.response.iter().chain(&self.variables).flat_map(Variable::columns);
        let all = of_variables.chain(self.offsets.iter().flat_map(|offset| offset.columns.values()));
        let mut seen = HashSet::new();
        all.map(String::as_str).filter(|&column| seen.insert(column)).collect()
    }

    pub fn offsets(&self) -> &[Expression] {
        &self.offsets
    }

    /// The variables of its terms.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }
}

/// Gives equal variables one number.
#[derive(Default)]
struct Numbering {
    list: Vec<Variable>,
    numbers: HashMap<String, usize>,
}

impl Numbering {
    fn number(&mut self, variable: Variable) -> usize {
        let key = match &variable {
            Variable::Computed { name, expression, .. } => format!("{}{:?}", name.replace(' ', ""), expression.columns),
            other => format!("{other:?}"),
        };
        *self.numbers.entry(key).or_insert_with(|| {
            self.list.push(variable);
            self.list.len() - 1
        })
    }
}

/// The table's own spelling of the names in a formula.
struct Names<'t> {
    table: &'t Table,
    found: HashMap<&'t str, Option<usize>>,
}

impl<'t> Names<'t> {
    fn of(formula: &'t ModelFormula, table: &'t Table) -> Result<Self> {
        let of_variables = formula.response.iter().chain(&formula.variables).flat_map(Variable::columns);
        let written = of_variables.chain(formula.offsets.iter().flat_map(|offset| offset.columns.values()));
        let mut written: Vec<&str> = written.map(String::as_str).collect();
        written.sort_unstable();
        written.dedup();
        let found = table.find_all(written.iter().copied())?;
        Ok(Self { table, found: written.into_iter().zip(found).collect() })
    }

    fn column(&self, name: &str) -> Result<String> {
        let column = self.found.get(name).copied().flatten().map_or_else(|| self.table.column(name), Ok);
        Ok(self.table.name(column.map_err(|cause| Error(format!("in the formula: {cause}")))?).into())
    }

    fn expression(&self, expression: &Expression) -> Result<Expression> {
        let is_exact =
            |name: &str| self.found.get(name).copied().flatten().is_some_and(|at| self.table.name(at) == name);
        let names = expression.columns.keys().filter(|name| !Expression::is_constant(name) || is_exact(name));
        let columns = names.map(|name| Ok((name.clone(), self.column(name)?))).collect::<Result<_>>()?;
        Ok(Expression { columns, ..expression.clone() })
    }

    fn variable(&self, variable: &Variable) -> Result<Variable> {
        let mut variable = variable.clone();
        match &mut variable {
            Variable::Column(column) | Variable::Category { column, .. } => *column = self.column(column)?,
            Variable::Computed { expression, .. } => *expression = self.expression(expression)?,
        }
        Ok(variable)
    }
}

/// Where a model's columns are in a table.
pub(crate) struct Positions(HashMap<String, usize>);

impl Positions {
    /// By name. A name may come more than once.
    pub(crate) fn find<'n>(table: &Table, names: impl IntoIterator<Item = &'n str>) -> Result<Self> {
        let mut seen = HashSet::new();
        let names: Vec<&str> = names.into_iter().filter(|&name| seen.insert(name)).collect();
        let found = table.find_all(names.iter().copied())?;
        let lacking: Vec<&str> = names.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|pair| *pair.0).collect();
        let (file, present) = (table.path().display(), table.columns().iter().map(|&column| table.name(column)));
        require!(
            lacking.is_empty(),
            "{file} lacks what the model needs: it has no column {}, but only {}",
            listed(lacking),
            listed(present)
        );
        Ok(Self(names.iter().map(|&name| name.into()).zip(found.into_iter().flatten()).collect()))
    }

    /// The table's columns, taken in order.
    pub(crate) fn in_order<'n>(table: &Table, names: impl IntoIterator<Item = &'n str>) -> Self {
        Self(names.into_iter().map(String::from).zip(table.columns().iter().copied()).collect())
    }

    pub(crate) fn of(&self, name: &str) -> Result<usize> {
        self.0.get(name).copied().ok_or_else(|| Error(format!("there is no column {}", quoted(name))))
    }
}
