//! The predictions of a saved model for new rows.

use std::collections::HashSet;

use cycloid::Threads;
use cycloid::model::Loss;
use cycloid::operator::Matrix;

use crate::error::{Result, quoted, refuse, require};
use crate::model_file::{Fitted, Saved};
use crate::observations::{Offsets, Vector, spread};
use crate::rows::{Dropped, Expect, Missing, Unseen, Used, screen};
use crate::table::{Interface, Table};
use crate::terms::Positions;
use crate::text::counted;

/// The rows to predict, and what to do with those that cannot be.
pub struct NewRows<'r> {
    pub table: Table,
    /// The features, if they are a matrix already. The table then has its rows, but need not have any columns.
    pub matrix: Option<Matrix<'r>>,
    /// By default the column that the fit used.
    pub offset: Option<Vector>,
    pub exposure: Option<Vector>,
    /// In place of `offset`, that of a softmax: rows × classes.
    pub class_offsets: Option<&'r [f64]>,
    pub missing: Missing,
    pub unseen: Unseen,
}

pub struct Predictions {
    /// For each row its mean, or its probability of the positive class or of each class. NaN in a blank row.
    pub values: Vec<f64>,
    pub outputs: usize,
    /// The rows that are blank because of a missing value.
    pub dropped: Dropped,
    pub warnings: Vec<String>,
}

impl Saved {
    pub(crate) fn needs(&self) -> Result<Vec<(&str, Expect<'_>)>> {
        let fitted = match self {
            Self::Regression(fitted) => fitted,
            Self::Curve(curve) => return curve.function.needs(),
        };
        let offsets = fitted.offset_terms.iter().map(|term| term.needs()).collect::<Result<Vec<_>>>()?;
        Ok(fitted.columns.needs()?.into_iter().chain(offsets.into_iter().flatten()).collect())
    }

    /// The columns that its terms read, each once, and whether they hold labels.
    pub fn columns(&self) -> Result<Vec<(&str, bool)>> {
        let (needs, mut seen) = (self.needs()?, HashSet::new());
        let labelled: HashSet<&str> =
            needs.iter().filter(|need| !matches!(need.1, Expect::Numbers)).map(|need| need.0).collect();
        Ok(needs.iter().filter(|need| seen.insert(need.0)).map(|need| (need.0, labelled.contains(need.0))).collect())
    }

    pub fn predict(&self, mut new: NewRows, threads: &Threads) -> Result<Predictions> {
        self.find_offsets(&mut new)?;
        let NewRows { table, matrix, offset, exposure, class_offsets, missing, unseen } = new;
        let needs = if matrix.is_some() { Vec::new() } else { self.needs()? };
        let positions = self.positions(&table, &needs)?;
        let used = needs.iter().map(|&(name, expect)| Ok(Used { table: &table, column: positions.of(name)?, expect }));
        let mut used = used.collect::<Result<Vec<_>>>()?;
        used.extend(offset.iter().chain(&exposure).map(|vector| vector.used(&table, Expect::Numbers)));
        let (all, source, interface) = (table.rows(), table.path().display().to_string(), table.interface());
        let screened = screen(&used, (0..all).collect(), interface);
        screened.findings.judge(missing, unseen)?;
        let (rows, findings) = (screened.rows, screened.findings);
        let blank = [(&findings.missing, "missing values"), (&findings.unseen, "new categories")];
        let blank = blank.into_iter().filter(|(account, _)| account.rows > 0).map(|(account, cause)| {
            format!("no prediction for {} with {cause}: {}", counted(account.rows, "row"), account.counts())
        });
        let mut warnings: Vec<String> = blank.collect();

        let negative = |size: f64| (size < 0.0).then(|| "an exposure must be zero or more".into());
        let exposure = exposure.map(|exposure| exposure.numbers(&table, &rows, negative)).transpose()?;
        let (mut values, outputs) = match self {
            Self::Curve(curve) => (curve.function.values(&table, &positions, &rows)?, 1),
            Self::Regression(fitted) => {
                let offsets = Offsets { given: offset.as_ref(), exposure: None, terms: &fitted.offset_terms };
                let mut offset = offsets.sum(&table, &positions, &rows)?;
                let outputs = fitted.intercept.len();
                if let Some(given) = class_offsets {
                    require!(given.len() == all * outputs, "the offset must have {all} rows and {outputs} columns");
                    offset = Some(pick(given, &rows, outputs));
                }
                let values = if let Some(matrix) = &matrix {
                    let offset = offset.map(|offset| widen(&offset, &rows, all, outputs, 0.0));
                    pick(&fitted.coefficients()?.predict(matrix, offset.as_deref(), threads)?, &rows, outputs)
                } else {
                    warnings.extend(fitted.columns.examine(&table, &positions, &rows)?);
                    let matrix = fitted.columns.encode_in_place(table, &positions, &rows)?.into_matrix()?;
                    fitted.coefficients()?.predict(&matrix, offset.as_deref(), threads)?
                };
                (values, outputs)
            }
        };
        // As a factor and not as an offset, so that it may be 0.
        values.iter_mut().zip(exposure.iter().flatten()).for_each(|(mean, size)| *mean *= size);
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let row = rows[at / outputs] + usize::from(interface == Interface::Command);
            refuse!("{source}: the prediction for row {row} overflows; check that row's units");
        }
        Ok(Predictions {
            values: widen(&values, &rows, all, outputs, f64::NAN),
            outputs,
            dropped: findings.missing,
            warnings,
        })
    }

    /// Takes the columns that the fit used where no others are given, and checks that the model can have them.
    fn find_offsets(&self, new: &mut NewRows) -> Result<()> {
        new.offset.iter().chain(&new.exposure).try_for_each(|vector| vector.require_rows(&new.table))?;
        let Some(fitted) = self.regression() else {
            require!(new.offset.is_none() && new.exposure.is_none(), "a curve has no offset or exposure");
            require!(new.matrix.is_none(), "a curve needs columns with names");
            return Ok(());
        };
        if new.class_offsets.is_none() {
            remember(&mut new.offset, "offset", fitted.offset.as_deref(), &new.table)?;
        }
        remember(&mut new.exposure, "exposure", fitted.exposure.as_deref(), &new.table)?;
        require!(
            new.exposure.is_none() || takes_exposure(fitted.model.parse()?),
            "a {} model has no exposure; try an offset",
            fitted.model
        );
        require!(new.offset.is_none() || !fitted.is_softmax(), "one offset would shift all classes of a softmax alike");
        require!(
            new.matrix.is_none() || (fitted.columns.is_plain() && fitted.offset_terms.is_empty()),
            "the model has a formula, and so needs columns with names"
        );
        Ok(())
    }

    /// By name, or in order if a file has no names and just the columns of a model without a formula.
    fn positions(&self, table: &Table, needs: &[(&str, Expect)]) -> Result<Positions> {
        let names = needs.iter().map(|need| need.0);
        let is_bare =
            table.interface() == Interface::Command && !table.has_names() && table.columns().len() == needs.len();
        let is_listed = self.regression().is_some_and(|fitted: &Fitted| fitted.formula.is_none());
        Positions::find(table, names.clone())
            .or_else(|lacking| if is_bare && is_listed { Ok(Positions::in_order(table, names)) } else { Err(lacking) })
    }
}

/// Whether the mean is proportional to an exposure.
pub fn takes_exposure(loss: Loss) -> bool {
    loss.has_log_link()
}

/// A file that the fit named holds the values of other rows, so only a column is looked for.
fn remember(vector: &mut Option<Vector>, role: &str, name: Option<&str>, table: &Table) -> Result<()> {
    let Some(name) = name.filter(|_| vector.is_none()) else { return Ok(()) };
    let Some(column) = table.find(name)? else {
        let option = if table.interface() == Interface::Command { format!("--{role}") } else { role.into() };
        refuse!(
            "the model was fitted with the {role} {}, which {} lacks; pass {option}",
            quoted(name),
            table.path().display()
        )
    };
    *vector = Some(Vector::Column(column));
    Ok(())
}

/// Some rows of a matrix.
fn pick(values: &[f64], rows: &[usize], width: usize) -> Vec<f64> {
    rows.iter().flat_map(|row| &values[row * width..][..width]).copied().collect()
}

/// The matrix of `all` rows, of which these are some.
fn widen(values: &[f64], rows: &[usize], all: usize, width: usize, elsewhere: f64) -> Vec<f64> {
    let entries: Vec<usize> = rows.iter().flat_map(|row| row * width..(row + 1) * width).collect();
    spread(values, &entries, all * width, elsewhere)
}
