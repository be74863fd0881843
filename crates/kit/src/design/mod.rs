//! From a table of possible runs to the model of a D-optimal design.

mod blend;
mod factors;

use std::collections::HashSet;
use std::str::FromStr;

use cycloid::model::Design;
use cycloid::operator::{Matrix, Order};

use crate::error::{Error, Result, quoted, refuse, require};
use crate::observations::{Learned, Roles, Sample};
use crate::rows::{Dropped, Missing};
use crate::table::{Cell, Table};
use crate::terms::{Choice, Coding, Encoded, ModelFormula, Plan};
use blend::Blend;
pub use factors::factorial;

/// The most regressors, and the most entries that they may have in all (2 GB).
const MOST_TERMS: usize = 2000;
const MOST_ENTRIES: usize = 1 << 28;

/// The usual models, each of which holds the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Terms {
    /// The columns, with no intercept.
    Given,
    Linear,
    Interactions,
    Quadratic,
}

impl FromStr for Terms {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.to_lowercase().as_str() {
            "given" => Ok(Self::Given),
            "linear" => Ok(Self::Linear),
            "interactions" => Ok(Self::Interactions),
            "quadratic" => Ok(Self::Quadratic),
            _ => refuse!("terms must be linear, interactions, quadratic or given, not {}", quoted(word)),
        }
    }
}

/// The model that an experiment is to fit. With neither terms nor a formula it is the columns and an intercept.
#[derive(Clone, Copy, Default)]
pub struct Request<'r> {
    pub terms: Option<Terms>,
    pub formula: Option<&'r ModelFormula>,
    pub dropped: &'r [usize],
    pub categorical: &'r [usize],
    pub missing: Missing,
}

pub struct Candidates {
    pub design: Design,
    /// The names of the parameters.
    pub terms: Vec<String>,
    /// The values of those terms in each row of the table. A row that was dropped is all zero, and so gets no weight.
    pub regressors: Vec<f64>,
    pub dropped: Dropped,
    /// Each blend as an equation, such as `a + b + c = 1`.
    pub blends: Vec<String>,
    pub warnings: Vec<String>,
}

impl Candidates {
    pub fn new(table: &Table, request: Request) -> Result<Self> {
        let is_counter = |column: &usize| !request.dropped.contains(column) && table.numbers_the_rows(*column);
        let counters: Vec<usize> =
            table.columns().iter().copied().filter(is_counter).filter(|_| table.columns().len() > 1).collect();
        let plan = plan(table, Request { dropped: &[request.dropped, &counters].concat(), ..request })?;
        let sample = Sample::new(table.clone(), &plan, Roles::default())?;
        let (mut learned, rows) = (sample.learn(request.missing)?, sample.rows().to_vec());
        drop(sample);
        require_room(plan.terms.len(), rows.len())?;
        add_terms(&mut learned, request.terms, table, &rows)?;
        let encoder = learned.encoder(Coding::Baseline)?;
        require_room(encoder.width() + usize::from(plan.intercept), table.rows())?;

        let labels: HashSet<&str> = learned.variables().filter_map(|(name, levels)| levels.map(|_| name)).collect();
        let numeric = plan.columns().into_iter().filter(|name| !labels.contains(name)).map(|name| table.column(name));
        let blends = Blend::find_all(table, &numeric.collect::<Result<Vec<_>>>()?, &rows);
        let mut exact = table.clone();
        blends.iter().try_for_each(|blend| blend.undo_rounding(&mut exact, &rows))?;
        let blended: HashSet<&str> =
            blends.iter().flat_map(|blend| &blend.columns).map(|&column| table.name(column)).collect();

        // What a blend or the other columns imply is left out. The intercept comes last, so that it is what gives way.
        let (mut names, sources) = (encoder.features(), encoder.sources());
        let mut optional: Vec<usize> =
            (0..names.len()).filter(|&j| sources[j].iter().any(|name| blended.contains(name))).collect();
        for (name, source) in names.iter_mut().zip(&sources).filter(|_| request.formula.is_none()) {
            if matches!(source[..], [a, b] if a == b) {
                *name = format!("{}²", source[0]);
            }
        }
        let intercept = plan.intercept.then_some(names.len());
        optional.extend(intercept);
        names.extend(intercept.map(|_| "intercept".into()));
        let all = regressors(encoder.encode(&exact, &rows)?, &rows, table.rows(), names.len());
        let matrix = Matrix::dense(&all, table.rows(), names.len(), Order::RowMajor)?;
        let design = Design::with_optional(&matrix, &names, &optional)?;

        let mut kept = design.columns().to_vec();
        let mut warnings = learned.warnings.clone();
        let unused = counters.iter().map(|&column| table.name(column)).filter(|_| request.formula.is_none());
        warnings
            .extend(unused.map(|name| format!("the column {} numbers the rows, and so is no factor", quoted(name))));
        if intercept.is_some_and(|last| kept.contains(&last)) {
            kept.rotate_right(1);
        } else if intercept.is_some()
            && blends.is_empty()
            && plan.columns().iter().all(|name| varies(table, name, &rows, 1))
        {
            warnings.push("a combination of the columns is constant, so it stands in for the intercept".into());
        }
        let (terms, blends) = (
            kept.iter().map(|&j| names[j].clone()).collect(),
            blends.iter().map(|blend| blend.equation(table)).collect(),
        );
        let regressors = all.chunks_exact(names.len()).flat_map(|row| kept.iter().map(|&j| row[j])).collect();
        Ok(Self { design, terms, regressors, dropped: learned.dropped, blends, warnings })
    }
}

fn plan(table: &Table, request: Request) -> Result<Plan> {
    let Request { terms, formula, categorical, .. } = request;
    require!(terms.is_none() || formula.is_none(), "give the terms or a formula, not both");
    require!(
        formula.is_none_or(|formula| !formula.has_response()),
        "nothing has been measured yet, so the formula of a design has no left side; write it as \"~ a*b\""
    );
    // A text column that differs in every row only names the candidates.
    let is_name = |&column: &usize| {
        let mut seen = HashSet::new();
        let is_new_word =
            |row| matches!(table.cell(row, column), Cell::Text(text) if is_word(text) && seen.insert(text));
        table.columns().len() > 1 && !categorical.contains(&column) && (0..table.rows()).all(is_new_word)
    };
    let excluded: Vec<usize> =
        table.columns().iter().copied().filter(is_name).chain(request.dropped.iter().copied()).collect();
    let no_intercept = terms == Some(Terms::Given);
    let plan = Plan::new(table, Choice { formula, features: None, excluded: &excluded, categorical, no_intercept })?;
    require!(plan.offsets.is_empty(), "an offset has no parameter, so it does not change a design; leave it out");
    require!(!plan.terms.is_empty(), "{} has no column left to design for", table.path().display());
    Ok(plan)
}

/// Whether the text is no amount that failed to be read.
fn is_word(text: &str) -> bool {
    !crate::table::number::is_decorated(text) && !crate::table::number::is_missing(text)
}

/// Whether a column has more than `count` values.
fn varies(table: &Table, name: &str, rows: &[usize], count: usize) -> bool {
    let mut seen = HashSet::new();
    table
        .column(name)
        .is_ok_and(|column| rows.iter().any(|&row| seen.insert(table.key(row, column)) && seen.len() > count))
}

/// Replaces a term for each column by the terms of one of the usual models.
fn add_terms(learned: &mut Learned, terms: Option<Terms>, table: &Table, rows: &[usize]) -> Result<()> {
    let Some(terms) = terms.filter(|&terms| terms > Terms::Given) else { return Ok(()) };
    let (mut factors, mut curved) = (Vec::new(), Vec::new());
    for (at, (name, levels)) in learned.variables().enumerate() {
        factors.extend(varies(table, name, rows, 1).then_some(at));
        curved.extend((terms == Terms::Quadratic && levels.is_none() && varies(table, name, rows, 2)).then_some(at));
    }
    let mut list: Vec<Vec<usize>> = factors.iter().map(|&at| vec![at]).collect();
    for (done, &a) in factors.iter().enumerate().filter(|_| terms >= Terms::Interactions) {
        list.extend(factors[done + 1..].iter().map(|&b| vec![a, b]));
        require_room(list.len(), rows.len())?;
    }
    list.extend(curved.into_iter().map(|at| vec![at, at]));
    learned.plan.terms = list;
    Ok(())
}

/// The features of some rows among `all`, followed by columns of ones up to `width`.
fn regressors(features: Encoded, rows: &[usize], all: usize, width: usize) -> Vec<f64> {
    let Encoded { width: given, values, pattern, .. } = features;
    let mut dense = vec![0.0; all * width];
    for (i, row) in rows.iter().enumerate() {
        let row = &mut dense[row * width..][..width];
        row[given..].fill(1.0);
        match &pattern {
            Some((indices, starts)) => {
                (starts[i] as usize..starts[i + 1] as usize).for_each(|at| row[indices[at] as usize] = values[at])
            }
            None => row[..given].copy_from_slice(&values[i * given..][..given]),
        }
    }
    dense
}

fn require_room(terms: usize, rows: usize) -> Result<()> {
    require!(
        terms <= MOST_TERMS && terms * rows <= MOST_ENTRIES,
        "the model is past the limit of {MOST_TERMS} terms, or of {MOST_ENTRIES} terms × candidates; use fewer columns or terms"
    );
    Ok(())
}
