//! `y ~ a*exp(-b*t) + c`: which names are columns, and which are parameters.

use cycloid::curve::Curve;
use cycloid_kit::terms::Expression;

use crate::data::Table;
use crate::error::{Result, listed, quoted, refuse, require};
use crate::output::text::number;

pub(super) struct Equation {
    target: Expression,
    function: Expression,
    /// Those that `--start` names, and then the others as they appear.
    pub parameters: Vec<String>,
}

impl Equation {
    /// The names that are `started` are parameters, even if a column or a constant has one of them.
    pub(super) fn new(text: &str, table: &Table, started: &[&str]) -> Result<Self> {
        let is_in_names = table.columns().iter().any(|&column| table.name(column).contains(['²', '³']));
        let text =
            if is_in_names { text.into() } else { text.replace('²', "^2").replace('³', "^3").replace('·', "*") };
        let (mut target, mut function) = Expression::parse_equation(&text)?;
        for name in target.names()? {
            if table.find(&name)?.is_none() && Expression::is_constant(&name) {
                target.columns.remove(&name);
            } else {
                target.columns.insert(name.clone(), table.name(table.column(&name)?).into());
            }
        }
        require!(!target.columns.is_empty(), "the left side of the formula must name a column");
        let names = function.names()?;
        if let Some(stray) = started.iter().find(|&&name| !names.iter().any(|known| known == name)) {
            refuse!("--start: {} is not in the formula, whose names are {}", quoted(stray), listed(&names));
        }
        let mut parameters: Vec<String> = started.iter().map(|&name| name.into()).collect();
        let is_exact = |name: &str| table.columns().iter().any(|&column| table.name(column) == name);
        let has_exact = names.iter().any(|name| is_exact(name) && !started.contains(&name.as_str()));
        function.columns.clear();
        for name in names.into_iter().filter(|name| !started.contains(&name.as_str())) {
            // Single letters often differ only in case, as a period T and the time t do.
            let may_be_loose = !has_exact || name.chars().count() > 1;
            let is_target = |column: usize| target.columns.values().any(|known| known == table.name(column));
            match table.find(&name)?.filter(|&column| is_exact(&name) || (may_be_loose && !is_target(column))) {
                Some(column) => drop(function.columns.insert(name, table.name(column).into())),
                None if function.means_constant(&name)? => {}
                None => parameters.push(name),
            }
        }
        require!(!parameters.is_empty(), "the formula has no parameters: each of its names is a column or a constant");
        require!(
            !function.columns.is_empty() || parameters.len() == 1,
            "the right side of the formula uses no column: {} would all be parameters. The columns are {}",
            listed(&parameters),
            listed(table.columns().iter().map(|&column| table.name(column)))
        );
        Ok(Self { target, function, parameters })
    }

    /// The columns that both sides read.
    pub(super) fn used(&self, table: &Table) -> Result<Vec<usize>> {
        self.target.columns.values().chain(self.inputs()).map(|name| table.column(name)).collect()
    }

    /// The columns that the right side reads, in the order of the curve's.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &String> {
        self.function.columns.values()
    }

    /// A column's name, or else the left side as it was written.
    pub(super) fn target_name(&self) -> String {
        let text = self.target.text.trim();
        self.target.columns.get(text.trim_matches('`')).map_or(text, String::as_str).into()
    }

    pub(super) fn curve(&self, table: &Table, rows: &[usize]) -> Result<Curve> {
        let numbers = |name: &String| {
            let column = table.column(name)?;
            rows.iter().map(|&row| table.number(row, column)).collect::<Result<Vec<f64>>>()
        };
        let y = match self.target.columns.values().find(|&column| *column == self.target_name()) {
            Some(column) => numbers(column)?,
            None => self.target.values_in(table, rows)?,
        };
        let columns = self.inputs().map(numbers).collect::<Result<_>>()?;
        Ok(Curve::new(self.function.with_parameters(&self.parameters)?, columns, y)?)
    }

    /// The right side with these values of its parameters.
    pub(super) fn fitted(&self, x: &[f64]) -> Expression {
        let value = |(name, &x): (&String, &f64)| Some((name.clone(), serde_json::Number::from_f64(x)?));
        Expression { parameters: self.parameters.iter().zip(x).filter_map(value).collect(), ..self.function.clone() }
    }

    pub(super) fn require_finite(&self, curve: &Curve, start: &[f64], table: &Table, rows: &[usize]) -> Result<()> {
        let fitted = curve.fitted(start);
        let Some(at) = fitted.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let columns = self.inputs().zip(curve.columns()).map(|(name, values)| (name, values[at]));
        let values = columns.chain(self.parameters.iter().zip(start.iter().copied()));
        let values: Vec<String> = values.map(|(name, value)| format!("{name} = {}", number(value))).collect();
        refuse!(
            "{}: the formula is {} at the start, where {}; change --start, or leave it out",
            table.row_place(rows[at]),
            fitted[at],
            values.join(", ")
        )
    }
}
