//! From a table, a [`Plan`] and the columns that have roles, to the arrays of a model.
//!
//! ```text
//! let sample = Sample::new(table, &plan, roles)?;        // which rows count
//! let learned = sample.learn(missing)?;                  // levels, knots and classes; or the refusal
//! let data = sample.observe(&learned, &learned.encoder(coding)?)?;
//! ```
//!
//! Rows in partitions take the same steps: each makes a [`Survey`], and the merged surveys are learned from.

mod survey;

use std::collections::BTreeMap;

use cycloid::model::Loss;

use crate::error::{Error, Result, quoted, refuse, require};
use crate::rows::{Expect, Missing, Screened, Used, and_others, screen};
use crate::table::{Table, number};
use crate::terms::{Coder, Encoded, Encoder, Expression, Plan, Positions, Variable};
pub use survey::{Learned, Survey};

/// The name among the further numbers under which a logistic target's trials go. The target then counts successes.
pub const TRIALS: &str = "trials";

/// One value for each row of a table.
pub enum Vector {
    Column(usize),
    /// The one column of a table with as many rows, such as another file or another argument.
    Apart(Box<Table>),
}

impl Vector {
    pub(crate) fn used<'t>(&'t self, table: &'t Table, expect: Expect<'t>) -> Used<'t> {
        match self {
            &Self::Column(column) => Used { table, column, expect },
            Self::Apart(table) => Used { table, column: table.columns()[0], expect },
        }
    }

    pub fn column(&self) -> Option<usize> {
        if let Self::Column(column) = self { Some(*column) } else { None }
    }

    pub(crate) fn require_rows(&self, table: &Table) -> Result<()> {
        let own = self.used(table, Expect::Either).table;
        let (name, other) = (own.path().display(), table.path().display());
        require!(own.rows() == table.rows(), "{name} has {} rows, but {other} has {}", own.rows(), table.rows());
        Ok(())
    }

    /// The numbers in some rows. `refusal` says what a number must be, if it lies outside an interval.
    pub(crate) fn numbers(
        &self,
        table: &Table,
        rows: &[usize],
        refusal: impl Fn(f64) -> Option<String>,
    ) -> Result<Vec<f64>> {
        let Used { table, column, .. } = self.used(table, Expect::Numbers);
        let (mut values, mut least, mut greatest) = (vec![0.0; rows.len()], f64::INFINITY, f64::NEG_INFINITY);
        for (value, &row) in values.iter_mut().zip(rows) {
            *value = table.number(row, column)?;
            least = if *value < least { *value } else { least };
            greatest = if *value > greatest { *value } else { greatest };
        }
        if refusal(least).or_else(|| refusal(greatest)).is_none() {
            return Ok(values);
        }
        let mut refused = rows.iter().zip(&values).filter_map(|(&row, &value)| Some((row, value, refusal(value)?)));
        let Some((row, value, demand)) = refused.next() else { return Ok(values) };
        refuse!(
            "{}{}: {demand}, not {}",
            table.place(row, column),
            and_others(1 + refused.count()),
            number::exact(value)
        )
    }

    fn codes(&self, table: &Table, rows: &[usize], levels: &[String]) -> Result<Vec<f64>> {
        let Used { table, column, .. } = self.used(table, Expect::Labels);
        let mut coder = Coder::new(column, levels);
        let mut codes = vec![0.0; rows.len()];
        for (code, &row) in codes.iter_mut().zip(rows) {
            *code = coder.code(table, row)? as f64;
        }
        Ok(codes)
    }

    pub(crate) fn is_zero(&self, table: &Table, row: usize) -> bool {
        let Used { table, column, .. } = self.used(table, Expect::Numbers);
        table.cell(row, column).number() == Some(0.0)
    }
}

/// The columns that are no features. With none of them, a [`Sample`] serves any model that has terms.
#[derive(Default)]
pub struct Roles {
    /// What the target must be. Without a loss it is any number.
    pub loss: Option<Loss>,
    /// Unless the plan's formula has a left side.
    pub target: Option<Vector>,
    /// Whether the user named the target's column as categorical.
    pub is_target_categorical: bool,
    pub weights: Option<Vector>,
    pub offset: Option<Vector>,
    pub exposure: Option<Vector>,
    /// Further numbers that travel with the rows, such as trials, each under a name.
    pub numbers: BTreeMap<String, Vector>,
    /// Further labels, such as clusters or folds, which become the codes 0, 1, ….
    pub labels: BTreeMap<String, Vector>,
}

impl Roles {
    fn vectors(&self) -> impl Iterator<Item = &Vector> {
        let named = [&self.target, &self.weights, &self.offset, &self.exposure].into_iter().flatten();
        named.chain(self.numbers.values()).chain(self.labels.values())
    }

    /// The table's own columns among them.
    pub fn columns(&self) -> Vec<usize> {
        self.vectors().filter_map(Vector::column).collect()
    }

    fn classifies(&self) -> bool {
        self.loss.is_some_and(Loss::is_classifier) && !self.numbers.contains_key(TRIALS)
    }

    /// A row of weight 0 is absent, and so is one without exposure in which nothing happened.
    fn is_absent(&self, table: &Table, row: usize) -> bool {
        let is_zero = |vector: &Option<Vector>| vector.as_ref().is_some_and(|vector| vector.is_zero(table, row));
        is_zero(&self.weights) || (is_zero(&self.exposure) && is_zero(&self.target))
    }
}

/// A table whose rows have been examined.
pub struct Sample<'p> {
    table: Table,
    plan: &'p Plan,
    positions: Positions,
    roles: Roles,
    screened: Screened,
    /// For each variable of the plan, the place of its first column among those that were screened.
    firsts: Vec<usize>,
}

/// The arrays of a model. Each has an entry for each of `rows`.
pub struct Observations {
    /// The table's rows that count.
    pub rows: Vec<usize>,
    pub features: Encoded,
    /// For a classifier, the position of each row's label among the classes. Empty if there is no target.
    pub target: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    /// With the formula's offsets and the logarithm of the exposure.
    pub offset: Option<Vec<f64>>,
    /// The further numbers and labels of the [`Roles`].
    pub others: BTreeMap<String, Vec<f64>>,
}

impl<'p> Sample<'p> {
    /// What is wrong with the cells is kept for [`learn`](Self::learn) to say.
    pub fn new(table: Table, plan: &'p Plan, mut roles: Roles) -> Result<Self> {
        let positions = Positions::find(&table, plan.columns())?;
        roles.vectors().try_for_each(|vector| vector.require_rows(&table))?;
        let mut labels = if roles.is_target_categorical { Expect::AnyLabels } else { Expect::Either };
        let mut computed = None;
        match &plan.response {
            Some(Variable::Computed { name, expression, .. }) => computed = Some((name, expression)),
            Some(variable) => {
                let (column, expect) = variable.needs()?[0];
                (roles.target, labels) = (Some(Vector::Column(positions.of(column)?)), expect);
            }
            None => {}
        }

        let (mut needs, mut firsts) = (Vec::new(), Vec::new());
        for variable in &plan.variables {
            firsts.push(needs.len());
            needs.extend(variable.needs()?);
        }
        for expression in plan.offsets.iter().chain(computed.map(|computed| computed.1)) {
            needs.extend(expression.needs()?);
        }
        let used =
            needs.into_iter().map(|(name, expect)| Ok(Used { table: &table, column: positions.of(name)?, expect }));
        let mut used = used.collect::<Result<Vec<_>>>()?;
        let target = if roles.classifies() { labels.of_classes() } else { Expect::Numbers };
        let numbers =
            [&roles.weights, &roles.offset, &roles.exposure].into_iter().flatten().chain(roles.numbers.values());
        used.extend(roles.target.iter().map(|vector| vector.used(&table, target)));
        used.extend(numbers.map(|vector| vector.used(&table, Expect::Numbers)));
        used.extend(roles.labels.values().map(|vector| vector.used(&table, Expect::Labels)));
        let mut present: Vec<usize> = (0..table.rows()).collect();
        if roles.weights.is_some() || roles.exposure.is_some() {
            present.retain(|&row| !roles.is_absent(&table, row));
        }
        let screened = screen(&used, present, table.interface());

        if let Some((name, expression)) = computed.filter(|_| screened.findings.faults.is_empty()) {
            let values = expression.values(&table, &positions, &screened.rows)?;
            let column = table.beside(name, &spread(&values, &screened.rows, table.rows(), 0.0))?;
            roles.target = Some(Vector::Apart(Box::new(column)));
        }
        Ok(Self { table, plan, positions, roles, screened, firsts })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The rows that count: neither absent nor incomplete.
    pub fn rows(&self) -> &[usize] {
        &self.screened.rows
    }

    /// What these rows settle, if they are all that there are.
    pub fn learn(&self, missing: Missing) -> Result<Learned> {
        self.survey()?.learn(self.plan, self.roles.loss, missing)
    }

    /// The arrays, with the features in the table's own memory.
    pub fn observe(self, learned: &Learned, encoder: &Encoder) -> Result<Observations> {
        let Self { table, plan, positions, roles, screened: Screened { rows, .. }, .. } = self;
        let target = match &roles.target {
            Some(target) if learned.has_shares && roles.classifies() => {
                let outside =
                    |y: f64| (!(0.0..=1.0).contains(&y)).then(|| "a proportion must lie between 0 and 1".into());
                target.numbers(&table, &rows, outside)?
            }
            Some(target) if roles.classifies() => target.codes(&table, &rows, &learned.classes)?,
            Some(target) => target.numbers(&table, &rows, |y| roles.loss?.refusal(y))?,
            None => Vec::new(),
        };
        let negative = |weight: f64| (weight < 0.0).then(|| "a weight must be zero or more".into());
        let weights = roles.weights.map(|weights| weights.numbers(&table, &rows, negative)).transpose()?;
        let not_positive =
            |size: f64| (size <= 0.0).then(|| "an exposure must be positive, or 0 with a count of 0".into());
        let exposure = roles.exposure.map(|exposure| exposure.numbers(&table, &rows, not_positive)).transpose()?;
        let offset = Offsets { given: roles.offset.as_ref(), exposure: exposure.as_deref(), terms: &plan.offsets };
        let offset = offset.sum(&table, &positions, &rows)?;
        let mut others = BTreeMap::new();
        for (name, vector) in &roles.numbers {
            others.insert(name.clone(), vector.numbers(&table, &rows, |_| None)?);
        }
        for (name, vector) in &roles.labels {
            let levels = learned.labels.get(name).ok_or_else(|| Error(format!("{} was not surveyed", quoted(name))))?;
            others.insert(name.clone(), vector.codes(&table, &rows, levels)?);
        }
        if let (Some(trials), Some(column)) = (others.get(TRIALS), &roles.target)
            && let Some(at) = (0..rows.len()).find(|&at| !(0.0..=trials[at]).contains(&target[at]))
        {
            let Used { table, column, .. } = column.used(&table, Expect::Numbers);
            let (successes, trials) = (number::exact(target[at]), number::exact(trials[at]));
            refuse!("{}: there cannot be {successes} successes in {trials} trials", table.place(rows[at], column));
        }
        let features = encoder.encode_in_place(table, &positions, &rows)?;
        Ok(Observations { rows, features, target, weights, offset, others })
    }
}

impl Observations {
    /// For features that are a matrix of `all` rows already: puts back the other rows, with weight 0.
    pub fn restore_absent_rows(&mut self, all: usize) {
        /// A valid target of every family, and a valid number of trials.
        const ANY: f64 = 1.0;
        if self.rows.len() == all {
            return;
        }
        let weights = self.weights.take().unwrap_or_else(|| vec![1.0; self.rows.len()]);
        self.weights = Some(spread(&weights, &self.rows, all, 0.0));
        self.offset = self.offset.take().map(|offset| spread(&offset, &self.rows, all, 0.0));
        for values in self.others.values_mut().chain([&mut self.target]) {
            *values = spread(values, &self.rows, all, values.first().copied().unwrap_or(ANY));
        }
        self.rows = (0..all).collect();
    }
}

/// The known parts of each row's margin.
pub(crate) struct Offsets<'o> {
    pub given: Option<&'o Vector>,
    pub exposure: Option<&'o [f64]>,
    pub terms: &'o [Expression],
}

impl Offsets<'_> {
    pub(crate) fn sum(&self, table: &Table, positions: &Positions, rows: &[usize]) -> Result<Option<Vec<f64>>> {
        let given = self.given.map(|offset| offset.numbers(table, rows, |_| None));
        let logarithms = self.exposure.map(|exposure| Ok(exposure.iter().map(|size| size.ln()).collect()));
        let terms = self.terms.iter().map(|term| term.values(table, positions, rows));
        let parts = given.into_iter().chain(logarithms).chain(terms).collect::<Result<Vec<Vec<f64>>>>()?;
        Ok(parts.into_iter().reduce(|sum, part| sum.iter().zip(part).map(|(a, b)| a + b).collect()))
    }
}

/// The values of some rows, among `all` rows.
pub(crate) fn spread(values: &[f64], rows: &[usize], all: usize, elsewhere: f64) -> Vec<f64> {
    let mut spread = vec![elsewhere; all];
    rows.iter().zip(values).for_each(|(&row, &value)| spread[row] = value);
    spread
}
