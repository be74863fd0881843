//! Regression models.

use cycloid::Threads;
use cycloid::model::{Coefficients, Regression};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::error::OrRaise;
use crate::loan::Loan;
use crate::model::{Exposed, NativeModel};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}

/// `cycloid.models._regression.Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    #[pyo3(attribute("X"))]
    matrix: Bound<'py, PyAny>,
    #[pyo3(attribute("y"))]
    target: Bound<'py, PyAny>,
    weights: Option<Bound<'py, PyAny>>,
    offset: Option<Bound<'py, PyAny>>,
}

/// `cycloid.models._regression.Terms`.
#[derive(FromPyObject)]
struct Terms {
    loss: String,
    l1: f64,
    l2: f64,
    intercept: bool,
    positive: bool,
    features: Option<Vec<String>>,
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
        let (matrix, target) = (loan.matrix(&rows.matrix)?, loan.slice::<f64>(&rows.target)?);
        let mut builder = Regression::builder(terms.loss.parse().or_raise()?, matrix, target)
            .l1(terms.l1)
            .l2(terms.l2)
            .intercept(terms.intercept)
            .positive(terms.positive);
        if let Some(weights) = loan.optional(rows.weights.as_ref())? {
            builder = builder.weights(weights);
        }
        if let Some(offset) = loan.optional(rows.offset.as_ref())? {
            builder = builder.offset(offset);
        }
        if let Some(names) = terms.features {
            builder = builder.feature_names(names);
        }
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
