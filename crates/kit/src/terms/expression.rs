//! A number that is computed from each row, such as `log(km)` or `age > 65`. The engine does the arithmetic.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

use cycloid::formula::Formula;
use serde::{Deserialize, Serialize};

use super::Positions;
use super::token::{Token, Word, bracketed, call, outermost, tokens};
use crate::error::{Error, Result, quoted, refuse};
use crate::rows::{Expect, and_others};
use crate::table::{Table, as_label};

const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    ("<=", &[Less, Equal]),
    (">", &[Greater]),
    (">=", &[Greater, Equal]),
];
/// What these names mean if no column has them.
const CONSTANTS: [(&str, &str); 9] = [
    ("pi", "pi"),
    ("np.pi", "pi"),
    ("math.pi", "pi"),
    ("e", "e"),
    ("np.e", "e"),
    ("TRUE", "1"),
    ("True", "1"),
    ("FALSE", "0"),
    ("False", "0"),
];

/// Arithmetic on columns, with at most one comparison, which gives 1 or 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expression {
    pub text: String,
    /// For each name in the text that stands for a column, that column.
    pub columns: BTreeMap<String, String>,
    /// The value of each name that stands for a number, as in a fitted curve.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, serde_json::Number>,
}

enum Program {
    Arithmetic(Box<Formula>),
    Comparison { sides: Box<[Formula; 2]>, outcomes: &'static [Ordering] },
    Label { label: String, is_equality: bool },
}

/// An expression that is tied to the columns of one table.
pub(super) struct Evaluator {
    program: Program,
    columns: Vec<usize>,
    /// The values of the columns in the present row, and then those of the parameters.
    point: Vec<f64>,
}

impl Expression {
    /// Reads an expression in which, for now, every name is a column of that name.
    pub fn parse(text: &str) -> Result<Self> {
        let tokens = tokens(text)?;
        let columns = (0..tokens.len()).filter_map(|at| name_at(&tokens, at)).map(|name| (name.into(), name.into()));
        let expression = Self { text: text.into(), columns: columns.collect(), parameters: BTreeMap::new() };
        expression.program()?;
        Ok(expression)
    }

    /// Whether the name has a value of its own, as `pi` has.
    pub fn is_constant(name: &str) -> bool {
        CONSTANTS.iter().any(|constant| constant.0 == name)
    }

    /// The columns that it reads, and what they must hold.
    pub(crate) fn needs(&self) -> Result<Vec<(&str, Expect<'static>)>> {
        let expect = if matches!(self.program()?, Program::Label { .. }) { Expect::Labels } else { Expect::Numbers };
        Ok(self.columns.values().map(|column| (column.as_str(), expect)).collect())
    }

    /// Its value in each of these rows, all of which must be finite.
    pub(crate) fn values(&self, table: &Table, positions: &Positions, rows: &[usize]) -> Result<Vec<f64>> {
        let mut evaluator = self.evaluator(positions)?;
        let values = rows.iter().map(|&row| evaluator.value(table, row)).collect::<Result<Vec<_>>>()?;
        let Some(first) = values.iter().position(|value| !value.is_finite()) else { return Ok(values) };
        let given =
            |&column: &usize| format!("{} is {}", quoted(table.name(column)), table.cell(rows[first], column).label());
        refuse!(
            "{}{}: {} is not a finite number where {}; correct the data or the formula",
            table.row_place(rows[first]),
            and_others(values.iter().filter(|value| !value.is_finite()).count()),
            quoted(&self.text),
            evaluator.columns.iter().map(given).collect::<Vec<_>>().join(" and ")
        )
    }

    pub(super) fn evaluator(&self, positions: &Positions) -> Result<Evaluator> {
        let columns: Vec<usize> = self.columns.values().map(|column| positions.of(column)).collect::<Result<_>>()?;
        let parameters = self.parameters.values().map(|value| value.as_f64().unwrap_or(f64::NAN));
        let point = columns.iter().map(|_| 0.0).chain(parameters).collect();
        Ok(Evaluator { program: self.program()?, columns, point })
    }

    fn program(&self) -> Result<Program> {
        let all = tokens(&self.text)?;
        let mut tokens = &all[..];
        while let Some(inner) = bracketed(tokens, "(").or(call(tokens).filter(|call| call.0 == "I").map(|call| call.1))
        {
            tokens = inner;
        }
        let Some(&at) = outermost(tokens, &COMPARISONS.map(|comparison| comparison.0)).first() else {
            return Ok(Program::Arithmetic(Box::new(self.formula(tokens)?)));
        };
        if let [left, sign, right] = tokens
            && let (Word::Text(label), _) | (_, Word::Text(label)) = (left.word, right.word)
            && (sign.is("==") || sign.is("!="))
            && self.columns.len() == 1
        {
            return Ok(Program::Label { label: as_label(label), is_equality: sign.is("==") });
        }
        let outcomes =
            COMPARISONS.iter().find(|comparison| tokens[at].is(comparison.0)).map_or(&[][..], |found| found.1);
        let sides = Box::new([self.formula(&tokens[..at])?, self.formula(&tokens[at + 1..])?]);
        Ok(Program::Comparison { sides, outcomes })
    }

    /// The engine's formula, whose variables are the columns and then the parameters.
    fn formula(&self, tokens: &[Token]) -> Result<Formula> {
        self.formula_over(tokens, self.columns.keys().chain(self.parameters.keys()))
    }

    pub(super) fn formula_over<'n>(
        &self,
        tokens: &[Token],
        variables: impl Iterator<Item = &'n String>,
    ) -> Result<Formula> {
        let names: BTreeMap<&str, usize> = variables.map(String::as_str).zip(0..).collect();
        let fault = |cause: &str| Error(format!("in {}: {cause}", quoted(&self.text)));
        let spell = |at: usize| match (name_at(tokens, at), tokens[at].word) {
            (Some(name), _) => match (names.get(name), CONSTANTS.iter().find(|constant| constant.0 == name)) {
                (Some(position), _) => Ok(format!("_{position}")),
                (None, Some(constant)) => Ok(constant.1.into()),
                (None, None) => Err(fault(&format!("{} is no column", quoted(name)))),
            },
            (None, Word::Name(function)) => Ok(engine_function(function).into()),
            (None, Word::Number(value)) => Ok(format!("{value:e}")),
            (None, Word::Symbol(symbol @ ("+" | "-" | "*" | "/" | "^" | "(" | ")" | ","))) => Ok(symbol.into()),
            (None, Word::Symbol("==" | "!=" | "<" | "<=" | ">" | ">=")) => {
                Err(fault("a comparison must be a whole term; write I(x > 1):z for its product with z"))
            }
            _ => Err(fault(&format!("{} cannot appear here", quoted(&self.text[tokens[at].bytes.clone()])))),
        };
        let text = (0..tokens.len()).map(spell).collect::<Result<Vec<String>>>()?.join(" ");
        let variables: Vec<String> = (0..names.len()).map(|at| format!("_{at}")).collect();
        Formula::new(&text, &variables).map_err(|error| {
            // The engine's caret would point into the text with the names replaced.
            let message = error.to_string();
            let line = message.lines().next().unwrap_or_default();
            fault(line.split_once(": ").map_or(line, |parts| parts.1))
        })
    }
}

/// The name of a column or a constant, if the token there is one.
pub(super) fn name_at<'t>(tokens: &[Token<'t>], at: usize) -> Option<&'t str> {
    match tokens[at].word {
        Word::Name(_) if tokens.get(at + 1).is_some_and(|next| next.is("(")) => None,
        Word::Name(name) | Word::Column(name) => Some(name),
        _ => None,
    }
}

/// The engine's name for a function of R or NumPy.
fn engine_function(name: &str) -> &str {
    match ["np.", "numpy.", "math."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name) {
        "I" | "as.numeric" => "",
        "power" => "pow",
        "pmin" | "minimum" => "min",
        "pmax" | "maximum" => "max",
        name => name,
    }
}

impl Evaluator {
    pub(super) fn value(&mut self, table: &Table, row: usize) -> Result<f64> {
        if !matches!(self.program, Program::Label { .. }) {
            for (value, &column) in self.point.iter_mut().zip(&self.columns) {
                *value = table.number(row, column)?;
            }
        }
        Ok(match &mut self.program {
            Program::Arithmetic(formula) => formula.value(&self.point),
            Program::Comparison { sides, outcomes } => {
                let [left, right] = sides.each_mut().map(|side| side.value(&self.point));
                left.partial_cmp(&right).map_or(f64::NAN, |outcome| outcomes.contains(&outcome).into())
            }
            Program::Label { label, is_equality } => {
                ((table.cell(row, self.columns[0]).label() == *label) == *is_equality).into()
            }
        })
    }
}
