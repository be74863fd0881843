//! Regression models.

mod inference;
mod path;

use std::collections::HashMap;

use cycloid::Threads;
use cycloid::model::{Regression, RegressionBuilder};
use cycloid::operator::{Matrix, Order};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::borrowed::BorrowedArrays;
use crate::error::OrRaise;
use crate::model::{Exposed, NativeModel};
use crate::solve::Signals;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build, module)?)?;
    module.add_function(wrap_pyfunction!(fit_targets, module)?)?;
    module.add_function(wrap_pyfunction!(inference::inference, module)?)?;
    module.add_function(wrap_pyfunction!(least_norm, module)?)?;
    module.add_function(wrap_pyfunction!(path::path, module)?)?;
    module.add_function(wrap_pyfunction!(setting, module)?)
}

/// `cycloid.models._observations.Rows`.
#[derive(FromPyObject)]
pub struct Rows<'py> {
    #[pyo3(attribute("X"))]
    matrix: Bound<'py, PyAny>,
    #[pyo3(attribute("y"))]
    target: Bound<'py, PyAny>,
    weights: Option<Bound<'py, PyAny>>,
    offset: Option<Bound<'py, PyAny>>,
    others: HashMap<String, Bound<'py, PyAny>>,
}

/// `cycloid.models._terms.Terms`.
#[derive(FromPyObject)]
pub struct Terms {
    loss: String,
    setting: Option<f64>,
    l1: f64,
    l2: f64,
    l1_factors: Vec<f64>,
    l2_factors: Vec<f64>,
    unpenalised: Vec<usize>,
    standardize: Option<bool>,
    bounds: Vec<(f64, f64)>,
    positive: bool,
    intercept: bool,
    weight_kind: Option<String>,
    features: Option<Vec<String>>,
}

impl Terms {
    /// The model of these rows, or of none.
    pub fn builder<'a>(self, rows: Option<(&'a BorrowedArrays, &Rows)>) -> PyResult<RegressionBuilder<'a>> {
        let loss = self.loss.parse().or_raise()?;
        let mut builder = match rows {
            Some((borrowed, rows)) => {
                Regression::builder(loss, borrowed.matrix(&rows.matrix)?, borrowed.slice::<f64>(&rows.target)?)
            }
            None => Regression::builder(
                loss,
                Matrix::dense(Vec::<f64>::new(), 0, 0, Order::RowMajor).or_raise()?,
                Vec::new(),
            ),
        };
        if let Some((borrowed, rows)) = rows {
            if let Some(weights) = borrowed.optional(rows.weights.as_ref())? {
                builder = builder.weights(weights);
            }
            if let Some(offset) = borrowed.optional(rows.offset.as_ref())? {
                builder = builder.offset(offset);
            }
            if let Some(trials) = borrowed.optional(rows.others.get(cycloid_kit::observations::TRIALS))? {
                builder = builder.trials(trials);
            }
        }
        if let Some(setting) = self.setting {
            builder = builder.setting(setting);
        }
        if let Some(standardize) = self.standardize {
            builder = builder.standardize(standardize);
        }
        if let Some(kind) = self.weight_kind {
            builder = builder.weight_kind(kind.parse().or_raise()?);
        }
        Ok(builder
            .l1(self.l1)
            .l2(self.l2)
            .l1_factors(self.l1_factors)
            .l2_factors(self.l2_factors)
            .unpenalised(self.unpenalised)
            .bounds(self.bounds)
            .positive(self.positive)
            .intercept(self.intercept)
            .feature_names(self.features.unwrap_or_default()))
    }
}

impl Exposed for Regression<'_> {
    fn describe(&self, x: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        let (py, fitted) = (fields.py(), self.coefficients(x).or_raise()?);
        if self.loss().is_classifier() {
            fields.set_item("classes", self.classes())?;
        }
        if let Some(name) = self.loss().setting_name() {
            fields.set_item(name, self.setting())?;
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
    NativeModel::new(|borrowed| {
        let (builder, mut signals) = (terms.builder(Some((borrowed, &rows)))?, Signals::default());
        let fit = |model: &Regression, start: &[f64]| {
            cycloid::solve(model).start(start).interrupt(|| signals.interrupted()).run()
        };
        let model = py.detach(|| builder.build_with(fit));
        raise_signal(py, &mut signals)?;
        Ok(Box::new(model.or_raise()?))
    })
}

/// Raises what a signal's handler has raised meanwhile, if any has.
fn raise_signal(py: Python<'_>, signals: &mut Signals) -> PyResult<()> {
    signals.exception(py, false).map_or(Ok(()), |exception| Err(PyErr::from_value(exception.into_bound(py).into_any())))
}

fn regression_of<'m>(py: Python<'_>, model: &'m NativeModel) -> PyResult<&'m Regression<'m>> {
    model.require_unchanged(py)?;
    model.model().regression().ok_or_else(|| PyTypeError::new_err("this model is not a regression"))
}

/// The family's own number, as given or as estimated.
#[pyfunction]
fn setting(py: Python<'_>, model: &NativeModel) -> PyResult<Option<f64>> {
    Ok(regression_of(py, model)?.setting())
}

/// The equally good fit with the shortest coefficients, and the rank of the centred columns.
#[pyfunction]
fn least_norm(model: &NativeModel, x: &Bound<PyAny>) -> PyResult<(Vec<f64>, usize)> {
    let (py, x, model) = (x.py(), model.layout().to_vec(x, "x")?, regression_of(x.py(), model)?);
    py.detach(|| model.least_norm(&x, &Threads::default())).or_raise()
}

/// The ridges of several targets, one after another in `targets`, from one decomposition: a row for each, of x, the
/// objective, that with no coefficients, and the gap. `None` if the model does not allow it.
#[pyfunction]
fn fit_targets<'py>(
    model: &NativeModel,
    targets: &Bound<'py, PyAny>,
    l2: Vec<f64>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, model) = (targets.py(), regression_of(targets.py(), model)?);
    let targets = Layout::real(&[targets.len()?]).to_vec(targets, "the targets")?;
    let targets: Vec<&[f64]> = targets.chunks((targets.len() / l2.len().max(1)).max(1)).collect();
    let Some(fits) = py.detach(|| model.fit_targets(&targets, &l2)).or_raise()? else { return Ok(None) };
    let rows: Vec<f64> =
        fits.into_iter().flat_map(|fit| fit.x.into_iter().chain([fit.fun, fit.null, fit.gap])).collect();
    Layout::real(&[l2.len(), rows.len() / l2.len().max(1)]).owned_array(py, rows).map(Some)
}
