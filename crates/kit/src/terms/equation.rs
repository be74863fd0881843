//! What a fitted curve asks of an [`Expression`], in which some names are parameters.

use cycloid::formula::Formula;

use super::expression::name_at;
use super::token::{outermost, tokens};
use super::{Expression, Positions};
use crate::error::{Result, refuse, require};
use crate::table::Table;

const EXAMPLE: &str = "y ~ a*exp(-b*t) + c";

impl Expression {
    /// The two sides of `y ~ f`, which may also be written `y = f`.
    pub fn parse_equation(text: &str) -> Result<(Self, Self)> {
        let tokens = tokens(text)?;
        let [at] = outermost(&tokens, &["~", "="])[..] else {
            refuse!("a curve's formula has the data on the left of one ~, as in \"{EXAMPLE}\"")
        };
        require!(at > 0 && at + 1 < tokens.len(), "a side of the formula is empty; write it as in \"{EXAMPLE}\"");
        let sign = &tokens[at].bytes;
        Ok((Self::parse(text[..sign.start].trim())?, Self::parse(text[sign.end..].trim())?))
    }

    /// Its names, in the order of their first appearance.
    pub fn names(&self) -> Result<Vec<String>> {
        let (tokens, mut seen) = (tokens(&self.text)?, std::collections::HashSet::new());
        Ok((0..tokens.len())
            .filter_map(|at| name_at(&tokens, at))
            .filter(|&name| seen.insert(name))
            .map(Into::into)
            .collect())
    }

    /// Whether a name that is no column is a constant. `e` follows a, b, c and d, unless it is raised to a power.
    pub fn means_constant(&self, name: &str) -> Result<bool> {
        let tokens = tokens(&self.text)?;
        let is_base =
            |at: usize| name_at(&tokens, at) == Some(name) && tokens.get(at + 1).is_some_and(|next| next.is("^"));
        Ok(Self::is_constant(name) && (name != "e" || (0..tokens.len()).any(is_base)))
    }

    /// The engine's formula, whose variables are the columns and then these parameters.
    pub fn with_parameters(&self, parameters: &[String]) -> Result<Formula> {
        let names: Vec<String> = self.columns.keys().chain(parameters).cloned().collect();
        Ok(self.formula_over(&tokens(&self.text)?, names.iter())?.renamed(names)?)
    }

    /// Its value in each of these rows, all of which must be finite.
    pub fn values_in(&self, table: &Table, rows: &[usize]) -> Result<Vec<f64>> {
        self.values(table, &Positions::find(table, self.columns.values().map(String::as_str))?, rows)
    }
}
