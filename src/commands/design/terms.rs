//! From the columns of a table of candidates to the regressors of a linear model.

use std::collections::BTreeSet;

use clap::ValueEnum;

use crate::data::number::{is_decorated, is_missing};
use crate::data::{Table, simplified};
use crate::error::{Result, quoted, require};

/// The most regressors, and the most entries that they may have in all (2 GB).
const MOST_TERMS: usize = 2000;
const MOST_ENTRIES: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Terms {
    /// The columns as they are; an intercept needs a column of ones
    Given,
    /// An intercept and the columns
    Linear,
    /// These, and the product of every two columns
    Interactions,
    /// These, and the square of every numeric column that has three values or more
    Quadratic,
}

/// The regressors, one after another.
#[derive(Default)]
pub(super) struct Regressors {
    pub names: Vec<String>,
    pub values: Vec<f64>,
    pub warnings: Vec<String>,
}

/// A numeric column, or the indicator of one level of a text column.
struct Effect {
    column: usize,
    name: String,
    values: Vec<f64>,
}

impl Effect {
    /// Whether it takes more than `count` values.
    fn has_more_values(&self, count: usize) -> bool {
        let mut seen = BTreeSet::new();
        self.values.iter().any(|value| seen.insert((value + 0.0).to_bits()) && seen.len() > count)
    }
}

impl Regressors {
    pub(super) fn new(table: &Table, dropped: &[String], terms: Terms) -> Result<Self> {
        let dropped = dropped.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let kept = table.columns().iter().copied().filter(|column| !dropped.contains(column));
        let (factors, numeric): (Vec<usize>, Vec<usize>) = kept.partition(|&column| table.is_text(column));
        let effect =
            |&column: &usize| Ok(Effect { column, name: table.name(column).into(), values: table.numbers(column)? });
        let mut effects = numeric.iter().map(effect).collect::<Result<Vec<_>>>()?;
        let mut regressors = Self::default();
        let counts_rows =
            |effect: &&Effect| effect.values.iter().zip(0..).all(|(v, row)| v - effect.values[0] == f64::from(row));
        if let Some(first) = effects.first().filter(counts_rows).filter(|first| is_identifier(&first.name)) {
            let name = quoted(&first.name);
            regressors
                .warnings
                .push(format!("the column {name} counts the rows, but is taken as a regressor; --drop leaves it out"));
        }
        if terms > Terms::Given {
            effects.retain(|effect| effect.has_more_values(1));
            regressors.push("intercept".into(), std::iter::repeat_n(1.0, table.rows()))?;
        }
        let mut spans_constant = terms > Terms::Given || effects.iter().any(|effect| !effect.has_more_values(1));
        for column in factors {
            let indicators = indicators(table, column, spans_constant)?;
            spans_constant |= !indicators.is_empty();
            effects.extend(indicators);
            require_room(effects.len(), table.rows())?;
        }
        effects.sort_by_key(|effect| effect.column);
        for effect in &effects {
            regressors.push(effect.name.clone(), effect.values.iter().copied())?;
        }
        for (at, a) in effects.iter().enumerate().filter(|_| terms >= Terms::Interactions) {
            for b in effects[at..].iter().filter(|b| b.column != a.column) {
                regressors
                    .push(format!("{} × {}", a.name, b.name), a.values.iter().zip(&b.values).map(|(a, b)| a * b))?;
            }
        }
        for effect in effects.iter().filter(|effect| terms == Terms::Quadratic && effect.has_more_values(2)) {
            regressors.push(format!("{}²", effect.name), effect.values.iter().map(|value| value * value))?;
        }
        Ok(regressors)
    }

    fn push(&mut self, name: String, values: impl ExactSizeIterator<Item = f64>) -> Result<()> {
        require_room(self.names.len() + 1, values.len())?;
        self.names.push(name);
        self.values.extend(values);
        Ok(())
    }
}

fn require_room(terms: usize, rows: usize) -> Result<()> {
    require!(
        terms <= MOST_TERMS && terms * rows <= MOST_ENTRIES,
        "the model is past the limit of {MOST_TERMS} terms, or of {MOST_ENTRIES} terms × candidates; use --drop or fewer --terms"
    );
    Ok(())
}

fn is_identifier(name: &str) -> bool {
    ["id", "index", "row", "run", "no", "number", "candidate"].contains(&simplified(name).as_str())
}

/// The indicators of a text column's levels, in sorted order and without the first if the model has a constant. A
/// column that is different in every row names the candidates, and has none.
fn indicators(table: &Table, column: usize, omits_first: bool) -> Result<Vec<Effect>> {
    let labels: Vec<String> = (0..table.rows()).map(|row| table.cell(row, column).label()).collect();
    // A column of numbers that could not be read is no factor, and neither is one with gaps.
    if let Some(row) = labels.iter().position(|label| is_missing(label) || is_decorated(label)) {
        table.number(row, column)?;
    }
    let levels: BTreeSet<&String> = labels.iter().collect();
    if levels.len() == labels.len() && table.columns().len() > 1 {
        return Ok(Vec::new());
    }
    require_room(levels.len(), labels.len())?;
    let indicator = |level: &String| Effect {
        column,
        name: format!("{}={level}", table.name(column)),
        values: labels.iter().map(|label| f64::from(label == level)).collect(),
    };
    Ok(levels.into_iter().skip(omits_first.into()).map(indicator).collect())
}
