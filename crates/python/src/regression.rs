//! Regression models.

use cycloid::model::{Coefficients, Penalty, Regression, RegressionBuilder};
use cycloid::operator::{Matrix, Order};
use cycloid::{Error, Solution, Threads};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::error::OrRaise;
use crate::loan::Loan;
use crate::model::{Exposed, NativeModel, run};
use crate::solve::{Settings, Signals, fields};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build, module)?)?;
    module.add_function(wrap_pyfunction!(inference, module)?)?;
    module.add_function(wrap_pyfunction!(path, module)?)?;
    module.add_function(wrap_pyfunction!(penalties, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}

/// `cycloid.models._regression.Rows`.
#[derive(FromPyObject)]
pub struct Rows<'py> {
    #[pyo3(attribute("X"))]
    pub matrix: Bound<'py, PyAny>,
    #[pyo3(attribute("y"))]
    pub target: Bound<'py, PyAny>,
    pub weights: Option<Bound<'py, PyAny>>,
    pub offset: Option<Bound<'py, PyAny>>,
}

/// `cycloid.models._regression.Terms`.
#[derive(FromPyObject)]
pub struct Terms {
    pub loss: String,
    pub l1: f64,
    pub l2: f64,
    pub intercept: bool,
    pub positive: bool,
    pub features: Option<Vec<String>>,
}

impl Terms {
    /// The model of these rows, or of none.
    pub fn builder<'a>(self, rows: Option<(&'a Loan, &Rows)>) -> PyResult<RegressionBuilder<'a>> {
        let loss = self.loss.parse().or_raise()?;
        let builder = match rows {
            Some((loan, rows)) => {
                let mut builder =
                    Regression::builder(loss, loan.matrix(&rows.matrix)?, loan.slice::<f64>(&rows.target)?);
                if let Some(weights) = loan.optional(rows.weights.as_ref())? {
                    builder = builder.weights(weights);
                }
                if let Some(offset) = loan.optional(rows.offset.as_ref())? {
                    builder = builder.offset(offset);
                }
                builder
            }
            None => Regression::builder(
                loss,
                Matrix::dense(Vec::<f64>::new(), 0, 0, Order::RowMajor).or_raise()?,
                Vec::new(),
            ),
        };
        let builder = builder.l1(self.l1).l2(self.l2).intercept(self.intercept).positive(self.positive);
        Ok(builder.feature_names(self.features.unwrap_or_default()))
    }
}

impl Exposed for Regression<'_> {
    fn describe(&self, x: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        let (py, fitted) = (fields.py(), self.coefficients(x).or_raise()?);
        if self.loss().is_classifier() {
            fields.set_item("classes", self.classes())?;
        }
        if self.outputs() == 1 {
            fields.set_item("coef", Layout::real(&[self.columns()]).array(py, fitted.coef())?)?;
            return fields.set_item("intercept", fitted.intercept()[0]);
        }
        fields.set_item("coef", Layout::real(&[self.outputs(), self.columns()]).array(py, fitted.coef())?)?;
        fields.set_item("intercept", Layout::real(&[self.outputs()]).array(py, fitted.intercept())?)
    }

    fn regression(&self) -> Option<&Regression<'_>> {
        Some(self)
    }
}

#[pyfunction]
fn build(py: Python<'_>, terms: Terms, rows: Rows) -> PyResult<NativeModel> {
    NativeModel::new(|loan| {
        let builder = terms.builder(Some((loan, &rows)))?;
        Ok(Box::new(py.detach(|| builder.build()).or_raise()?))
    })
}

/// Each row's mean, or its probability of the positive class or of each class.
#[pyfunction]
fn predict<'py>(
    loss: &str,
    coef: Vec<f64>,
    intercept: Vec<f64>,
    matrix: &Bound<'py, PyAny>,
    offset: Option<&Bound<PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, loan, outputs) = (matrix.py(), Loan::default(), intercept.len());
    let fitted = Coefficients::new(loss.parse().or_raise()?, coef, intercept).or_raise()?;
    let (matrix, offset) = (loan.matrix(matrix)?, loan.optional(offset)?);
    let means = py.detach(|| fitted.predict(&matrix, offset, &Threads::default())).or_raise()?;
    Layout::real(&[matrix.rows(), outputs][..outputs.min(2)]).owned_array(py, means)
}

fn regression_of(model: &NativeModel) -> PyResult<&Regression<'_>> {
    model.model().regression().ok_or_else(|| PyTypeError::new_err("this model is not a regression"))
}

/// The standard errors, the deviance, the dispersion and the residual degrees of freedom.
#[pyfunction]
fn inference(model: &NativeModel, x: &Bound<PyAny>) -> PyResult<(Vec<f64>, f64, f64, f64)> {
    let (py, x, model) = (x.py(), model.layout().to_vec(x, "x")?, regression_of(model)?);
    let found = py.detach(|| model.inference(&x, &Threads::default())).or_raise()?;
    Ok((found.standard_errors, found.deviance, found.dispersion, found.residual_degrees))
}

#[pyfunction]
fn penalties(py: Python<'_>, model: &NativeModel, count: usize, threads: Option<usize>) -> PyResult<Vec<(f64, f64)>> {
    let model = regression_of(model)?;
    let penalties = py.detach(|| model.penalties(count, &Threads::new(threads))).or_raise()?;
    Ok(penalties.into_iter().map(|Penalty { l1, l2 }| (l1, l2)).collect())
}

/// The means and standard errors of a cross-validation, its best place and its failed fits.
type Verdict = (Vec<f64>, Vec<f64>, usize, usize);

#[pyfunction]
fn path<'py>(
    py: Python<'py>,
    model: &NativeModel,
    penalties: Vec<(f64, f64)>,
    folds: Option<usize>,
    settings: Settings,
) -> PyResult<(Vec<Bound<'py, PyDict>>, Option<Verdict>)> {
    let (layout, model, mut signals) = (model.layout(), regression_of(model)?, Signals::default());
    let penalties: Vec<Penalty> = penalties.into_iter().map(|(l1, l2)| Penalty { l1, l2 }).collect();
    let outcome = py.detach(|| {
        let mut fit = |model: &Regression, start: &[f64]| run(model, Some(start), layout, &settings, &mut signals);
        let (seed, threads) = (settings.seed.unwrap_or(0), Threads::new(settings.threads));
        let verdict =
            folds.map(|folds| model.cross_validate(&penalties, (folds, seed), &threads, &mut fit)).transpose()?;
        Ok::<_, Error>((model.path(&penalties, fit)?, verdict))
    });
    if let Some(exception) = signals.exception(py, false) {
        return Err(PyErr::from_value(exception.into_bound(py).into_any()));
    }
    let (solutions, verdict) = outcome.or_raise()?;
    let describe = |solution: Solution| {
        let x = solution.x.clone();
        let fields = fields(py, solution, layout)?;
        model.describe(&x, &fields).map(|()| fields)
    };
    let verdict = verdict.map(|verdict| (verdict.mean, verdict.standard_error, verdict.best, verdict.unconverged));
    Ok((solutions.into_iter().map(describe).collect::<PyResult<_>>()?, verdict))
}
