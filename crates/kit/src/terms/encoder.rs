//! From rows of a table to rows of a matrix.

use std::collections::HashSet;

use cycloid::operator::{Matrix, Order};
use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::expression::Evaluator;
use super::{Coder, Expression, Positions};
use crate::error::{Error, Result, listed, quoted, require};
use crate::rows::Expect;
use crate::table::number::exact;
use crate::table::{Table, reserve};
use crate::text::counted;

/// Products of categories soon pass any memory.
const MOST_FEATURES: usize = 10_000_000;
/// Indicators are written out while a row is at most this many times as long as its entries. An entry with its index
/// takes the room of one and a half values, and several times as long to multiply.
const MOST_WIDENING: usize = 2;

/// A variable with all that the fitted rows settled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Factor {
    Number(String),
    Category {
        name: String,
        levels: Vec<String>,
        /// Whether the first level has no indicator.
        baseline: bool,
    },
    Computed {
        name: String,
        expression: Expression,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        basis: Option<Basis>,
    },
}

impl Factor {
    pub(super) fn with_baseline(&self, has_baseline: bool) -> Self {
        let mut factor = self.clone();
        if let Self::Category { baseline, .. } = &mut factor {
            *baseline = has_baseline;
        }
        factor
    }

    fn width(&self) -> usize {
        match self {
            Self::Category { levels, baseline, .. } => levels.len().saturating_sub(usize::from(*baseline)),
            Self::Computed { basis: Some(basis), .. } => basis.width(),
            _ => 1,
        }
    }

    /// The most features that are not zero in one row.
    fn entries(&self) -> usize {
        if let Self::Computed { basis: Some(basis), .. } = self { basis.entries() } else { self.width().min(1) }
    }

    fn features(&self) -> Vec<String> {
        match self {
            Self::Category { name, levels, baseline } => {
                levels.iter().skip(usize::from(*baseline)).map(|level| format!("{name}={level}")).collect()
            }
            Self::Computed { name, .. } if self.width() > 1 => {
                (1..=self.width()).map(|k| format!("{name}[{k}]")).collect()
            }
            Self::Number(name) | Self::Computed { name, .. } => vec![name.clone()],
        }
    }
}

/// The features of a product are all products of its factors' features, the first factor's changing fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Term {
    Product(Vec<Factor>),
    Single(Factor),
}

impl Term {
    fn factors(&self) -> &[Factor] {
        match self {
            Self::Product(factors) => factors,
            Self::Single(factor) => std::slice::from_ref(factor),
        }
    }

    fn product(&self, count: fn(&Factor) -> usize) -> usize {
        self.factors().iter().map(count).fold(1, usize::saturating_mul)
    }
}

/// The terms of a model, which need only the raw columns of any new rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Encoder {
    terms: Vec<Term>,
}

impl Encoder {
    pub(super) fn new(terms: Vec<Vec<Factor>>) -> Result<Self> {
        let term =
            |factors: Vec<Factor>| <[_; 1]>::try_from(factors).map_or_else(Term::Product, |[one]| Term::Single(one));
        let encoder = Self { terms: terms.into_iter().map(term).collect() };
        encoder.check()?;
        Ok(encoder)
    }

    /// For features that are a matrix already.
    pub fn of_numbers(names: impl IntoIterator<Item = String>) -> Self {
        Self { terms: names.into_iter().map(|name| Term::Single(Factor::Number(name))).collect() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_sound =
            |factor: &Factor| !matches!(factor, Factor::Computed { basis: Some(basis), .. } if !basis.is_sound());
        require!(self.terms.iter().all(|term| !term.factors().is_empty()), "a term has no factors");
        require!(self.factors().all(is_sound), "the knots or the steps of a basis make no sense");
        require!(
            self.width() <= MOST_FEATURES.max(self.terms.len()),
            "the terms are past the limit of {MOST_FEATURES} features"
        );
        Ok(())
    }

    fn factors(&self) -> impl Iterator<Item = &Factor> {
        self.terms.iter().flat_map(Term::factors)
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.terms.iter().map(|term| term.product(Factor::width)).fold(0, usize::saturating_add)
    }

    /// Their names, such as `age`, `area=north` and `age:area=north`.
    pub fn features(&self) -> Vec<String> {
        let times = |left: Vec<String>, right: Vec<String>| {
            right.iter().flat_map(|b| left.iter().map(move |a| format!("{a}:{b}"))).collect()
        };
        let terms = self.terms.iter().filter(|term| term.product(Factor::width) > 0);
        terms.flat_map(|term| term.factors().iter().map(Factor::features).reduce(times).unwrap_or_default()).collect()
    }

    /// For each feature, the columns that it is made from.
    pub fn sources(&self) -> Vec<Vec<&str>> {
        fn columns(factor: &Factor) -> Vec<&str> {
            match factor {
                Factor::Number(name) | Factor::Category { name, .. } => vec![name],
                Factor::Computed { expression, .. } => expression.columns.values().map(String::as_str).collect(),
            }
        }
        let sources = self.terms.iter().map(|term| (term.factors().iter().flat_map(columns).collect(), term));
        sources.flat_map(|(columns, term)| vec![columns; term.product(Factor::width)]).collect()
    }

    /// The places of the feature with this name, or else of all that are made from the column with it.
    pub fn features_of(&self, argument: &str, name: &str) -> Result<Vec<usize>> {
        let features = self.features();
        if let Some(place) = features.iter().position(|feature| feature == name) {
            return Ok(vec![place]);
        }
        let sources = self.sources().into_iter().enumerate();
        let places: Vec<usize> =
            sources.filter(|(_, columns)| columns.contains(&name)).map(|(place, _)| place).collect();
        require!(!places.is_empty(), "{argument}: {} is not among the features {}", quoted(name), listed(&features));
        Ok(places)
    }

    /// The columns, if each is a feature as it stands.
    pub fn numbers(&self) -> Option<Vec<&str>> {
        self.terms
            .iter()
            .map(|term| if let Term::Single(Factor::Number(name)) = term { Some(&**name) } else { None })
            .collect()
    }

    /// Whether each term is a column, of numbers or of labels.
    pub fn is_plain(&self) -> bool {
        self.terms.iter().all(|term| matches!(term, Term::Single(Factor::Number(_) | Factor::Category { .. })))
    }

    /// The columns that it reads, and what they must hold. A column may come more than once.
    pub(crate) fn needs(&self) -> Result<Vec<(&str, Expect<'_>)>> {
        let (mut needs, mut categories) = (Vec::new(), HashSet::new());
        for factor in self.factors() {
            match factor {
                Factor::Number(name) => needs.push((name.as_str(), Expect::Numbers)),
                Factor::Category { name, levels, .. } if categories.insert(name) => {
                    needs.push((name, Expect::Known(levels)))
                }
                Factor::Category { .. } => {}
                Factor::Computed { expression, .. } => needs.extend(expression.needs()?),
            }
        }
        Ok(needs)
    }

    /// Refuses new rows on which an expression fails, and warns of those beyond the ends of a spline.
    pub(crate) fn examine(&self, table: &Table, positions: &Positions, rows: &[usize]) -> Result<Vec<String>> {
        let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
        for factor in self.factors() {
            let Factor::Computed { name, expression, basis } = factor else { continue };
            if !seen.insert(name) {
                continue;
            }
            let values = expression.values(table, positions, rows)?;
            let Some((lower, upper)) = basis.as_ref().and_then(Basis::boundaries) else { continue };
            let beyond = values.iter().filter(|value| !(lower..=upper).contains(value)).count();
            if beyond > 0 {
                let (name, rows, range) =
                    (quoted(name), counted(beyond, "row"), [lower, upper].map(exact).join(" to "));
                warnings.push(format!("{name} is extrapolated in {rows}: it was fitted from {range}"));
            }
        }
        Ok(warnings)
    }

    /// The features of some rows, which ascend and are complete.
    pub fn encode(&self, table: &Table, rows: &[usize]) -> Result<Encoded> {
        let positions = Positions::find(table, self.needs()?.iter().map(|need| need.0))?;
        let mut writer = Writer::new(self, table, &positions, rows.len())?;
        let (room, mut values) = (writer.room, Vec::new());
        reserve(&mut values, rows.len().saturating_mul(room), table.path())?;
        values.resize(rows.len() * room, 0.0);
        rows.iter().zip(0..).try_for_each(|(&row, at)| writer.row(table, row, &mut values[at * room..][..room]))?;
        Ok(writer.finish(values, rows.len()))
    }

    /// The same in the table's own memory.
    pub(crate) fn encode_in_place(&self, table: Table, positions: &Positions, rows: &[usize]) -> Result<Encoded> {
        let mut writer = Writer::new(self, &table, positions, rows.len())?;
        if writer.width == 0 {
            return Ok(writer.finish(Vec::new(), rows.len()));
        }
        let values = table.into_matrix(rows, writer.room, |table, row, values| writer.row(table, row, values))?;
        Ok(writer.finish(values, rows.len()))
    }
}

/// The entries of a matrix, row after row.
pub struct Encoded {
    pub rows: usize,
    pub width: usize,
    pub values: Vec<f64>,
    /// Unless every feature has a value, the feature of each value and where each row begins. A category is then one
    /// entry, whose feature is its code.
    pub pattern: Option<(Vec<i32>, Vec<i64>)>,
}

impl Encoded {
    pub fn into_matrix(self) -> Result<Matrix<'static>> {
        let Self { rows, width, values, pattern } = self;
        match pattern {
            Some((indices, pointers)) => Matrix::sparse(values, indices, pointers, rows, width, Order::RowMajor),
            None => Matrix::dense(values, rows, width, Order::RowMajor),
        }
        .map_err(Error::from)
    }
}

/// A factor that is tied to the columns of one table.
enum Reader<'e> {
    Number(usize),
    Category { coder: Coder<'e>, skipped: usize },
    Computed { evaluator: Box<Evaluator>, basis: Option<&'e Basis>, values: Vec<f64> },
}

impl<'e> Reader<'e> {
    fn new(factor: &'e Factor, positions: &Positions) -> Result<Self> {
        Ok(match factor {
            Factor::Number(name) => Self::Number(positions.of(name)?),
            Factor::Category { name, levels, baseline } => {
                Self::Category { coder: Coder::new(positions.of(name)?, levels), skipped: usize::from(*baseline) }
            }
            Factor::Computed { expression, basis, .. } => {
                let evaluator = Box::new(expression.evaluator(positions)?);
                Self::Computed { evaluator, basis: basis.as_ref(), values: Vec::new() }
            }
        })
    }

    /// Calls `visit` with each of the factor's features that may not be zero in this row, and its value.
    #[inline]
    fn read(&mut self, table: &Table, row: usize, mut visit: impl FnMut(usize, f64)) -> Result<()> {
        match self {
            Self::Number(column) => visit(0, table.number(row, *column)?),
            Self::Category { coder, skipped } => {
                if let Some(level) = coder.code(table, row)?.checked_sub(*skipped) {
                    visit(level, 1.0);
                }
            }
            Self::Computed { evaluator, basis: None, .. } => visit(0, evaluator.value(table, row)?),
            Self::Computed { evaluator, basis: Some(basis), values } => {
                basis.evaluate(evaluator.value(table, row)?, values);
                let present = values.iter().enumerate().filter(|entry| *entry.1 != 0.0).take(basis.entries());
                present.for_each(|(feature, &value)| visit(feature, value));
            }
        }
        Ok(())
    }
}

struct Writer<'e> {
    /// For each term its first feature, and its readers with their widths.
    terms: Vec<(usize, Vec<(Reader<'e>, usize)>)>,
    width: usize,
    /// The values that one row may need.
    room: usize,
    pattern: Option<(Vec<i32>, Vec<i64>)>,
    product: Vec<(usize, f64)>,
    factor: Vec<(usize, f64)>,
    longer: Vec<(usize, f64)>,
}

impl<'e> Writer<'e> {
    fn new(encoder: &'e Encoder, table: &Table, positions: &Positions, rows: usize) -> Result<Self> {
        let (mut terms, mut width, mut entries) = (Vec::new(), 0, 0);
        for term in encoder.terms.iter().filter(|term| term.product(Factor::width) > 0) {
            let readers = term.factors().iter().map(|factor| Ok((Reader::new(factor, positions)?, factor.width())));
            terms.push((width, readers.collect::<Result<_>>()?));
            width += term.product(Factor::width);
            entries += term.product(Factor::entries);
        }
        let mut pattern = None;
        if width > MOST_WIDENING * entries {
            let (mut indices, mut pointers) = (Vec::new(), vec![0]);
            reserve(&mut indices, rows.saturating_mul(entries), table.path())?;
            reserve(&mut pointers, rows, table.path())?;
            pattern = Some((indices, pointers));
        }
        let room = if pattern.is_some() { entries } else { width };
        Ok(Self { terms, width, room, pattern, product: Vec::new(), factor: Vec::new(), longer: Vec::new() })
    }

    /// Fills in `values`, which are zeros.
    fn row(&mut self, table: &Table, row: usize, values: &mut [f64]) -> Result<()> {
        let Self { terms, pattern, product, factor, longer, .. } = self;
        let mut count = 0;
        let mut put = |feature: usize, value: f64| match pattern {
            None => values[feature] = value,
            Some((indices, _)) => {
                indices.push(feature as i32);
                values[count] = value;
                count += 1;
            }
        };
        for (first, readers) in terms {
            if let [(reader, _)] = &mut readers[..] {
                reader.read(table, row, |feature, value| put(*first + feature, value))?;
                continue;
            }
            product.clear();
            product.push((0, 1.0));
            for (reader, width) in readers.iter_mut().rev() {
                factor.clear();
                reader.read(table, row, |feature, value| factor.push((feature, value)))?;
                longer.clear();
                for &(outer, a) in product.iter() {
                    longer.extend(factor.iter().map(|&(inner, b)| (outer * *width + inner, a * b)));
                }
                std::mem::swap(product, longer);
            }
            product.iter().for_each(|&(feature, value)| put(*first + feature, value));
        }
        if let Some((indices, pointers)) = pattern {
            pointers.push(indices.len() as i64);
        }
        Ok(())
    }

    /// Closes the gaps that rows with fewer entries have left.
    fn finish(self, mut values: Vec<f64>, rows: usize) -> Encoded {
        if let Some((indices, pointers)) = &self.pattern {
            for (row, ends) in pointers.windows(2).enumerate() {
                let (start, count) = (row * self.room, (ends[1] - ends[0]) as usize);
                values.copy_within(start..start + count, ends[0] as usize);
            }
            values.truncate(indices.len());
            values.shrink_to_fit();
        }
        Encoded { rows, width: self.width, values, pattern: self.pattern }
    }
}
