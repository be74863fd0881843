//! The statistics of a regression's fit.

use std::cell::RefCell;

use cycloid::Threads;
use cycloid::model::InferenceOptions;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{raise_signal, regression_of};
use crate::array::Layout;
use crate::error::OrRaise;
use crate::model::NativeModel;
use crate::solve::Signals;

/// The fields of `cycloid.models.Inference`.
#[pyfunction]
pub fn inference<'py>(
    model: &NativeModel,
    x: &Bound<'py, PyAny>,
    errors: &str,
    clusters: Option<Vec<usize>>,
    level: f64,
    weight_kind: Option<&str>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, x, model) = (x.py(), model.layout().to_vec(x, "x")?, regression_of(x.py(), model)?);
    let (errors, weight_kind) = (errors.parse().or_raise()?, weight_kind.map(str::parse).transpose().or_raise()?);
    let (found, mut signals) = py.detach(|| {
        let signals = RefCell::new(Signals::default());
        let interrupt = || signals.borrow_mut().interrupted();
        let mut options = InferenceOptions::default();
        (options.errors, options.clusters, options.level) = (errors, clusters.as_deref(), level);
        options.weight_kind = weight_kind;
        options.interrupt = Some(&interrupt);
        (model.inference_with(&x, &options, &Threads::default()), signals.take())
    });
    raise_signal(py, &mut signals)?;
    let (found, fields) = (found.or_raise()?, PyDict::new(py));
    let ends = found.intervals.iter().flat_map(|&(lower, upper)| [lower, upper]).collect();
    let covariance = found.covariance.map(|entries| Layout::real(&[x.len(), x.len()]).owned_array(py, entries));
    fields.set_item("standard_errors", PyArray1::from_vec(py, found.standard_errors))?;
    fields.set_item("covariance", covariance.transpose()?)?;
    fields.set_item("p_values", PyArray1::from_vec(py, found.p_values))?;
    fields.set_item("intervals", Layout::real(&[x.len(), 2]).owned_array(py, ends)?)?;
    fields.set_item("errors", found.errors.name())?;
    fields.set_item("weight_kind", found.weight_kind.map(|kind| kind.name()))?;
    fields.set_item("description", found.description)?;
    for (name, value) in [
        ("level", found.level),
        ("degrees", found.degrees),
        ("deviance", found.deviance),
        ("dispersion", found.dispersion),
        ("observations", found.observations),
        ("residual_degrees", found.residual_degrees),
        ("log_likelihood", found.log_likelihood),
        ("aic", found.aic),
    ] {
        fields.set_item(name, value)?;
    }
    Ok(fields)
}
