//! Comparisons of runs, which SciPy may have made.

use cycloid::{Domain, Rate, Reason};
use cycloid_kit::report::{Comparison, Cost, Curve, MOST_DRAWN_VARIABLES, Run};
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::Numbers;
use crate::error::OrRaise;
use crate::model::NativeModel;

/// The record of a `cycloid.Result`.
pub fn run(label: &str, result: &Bound<PyAny>) -> PyResult<Run> {
    let trace = result.get_item("trace")?;
    let series = |name: &str| Ok::<_, PyErr>(trace.getattr(name)?.extract::<Numbers>()?.0);
    let claimed = |name: &str| result.call_method1("get", (name,))?.extract();
    Ok(Run {
        label: label.into(),
        method: result.get_item("method")?.extract()?,
        rate: Rate::of(claimed("theoretical_slope")?, claimed("theoretical_factor")?),
        success: result.get_item("success")?.extract()?,
        reason: Some(result.get_item("reason")?.extract::<String>()?.parse::<Reason>().or_raise()?),
        message: result.get_item("message")?.extract()?,
        fun: result.get_item("fun")?.extract()?,
        gap: result.get_item("gap")?.extract()?,
        nit: result.get_item("nit")?.extract()?,
        nfev: result.get_item("nfev")?.extract()?,
        njev: result.get_item("njev")?.extract()?,
        nhev: result.get_item("nhev")?.extract()?,
        funs: series("fun")?,
        gaps: series("gap")?,
        evaluations: series("cost")?,
        times: series("time")?,
        iterates: Vec::new(),
    })
}

/// A name, costs, errors, and whether it is a theoretical slope.
type Line<'py> = (String, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>, bool);

#[pyclass(name = "Comparison", module = "cycloid._native.reports", frozen)]
pub struct NativeComparison {
    runs: Vec<Run>,
    reference: Option<f64>,
}

impl NativeComparison {
    pub fn view(&self) -> Comparison<'_> {
        Comparison::new(&self.runs, self.reference)
    }
}

#[pymethods]
impl NativeComparison {
    #[new]
    fn new(results: Vec<(String, Bound<PyAny>)>, reference: Option<f64>) -> PyResult<Self> {
        Ok(Self { runs: results.iter().map(|(label, result)| run(label, result)).collect::<PyResult<_>>()?, reference })
    }

    /// Whether a report can draw paths in so many variables.
    #[staticmethod]
    fn draws(variables: usize) -> bool {
        variables <= MOST_DRAWN_VARIABLES
    }

    fn reference_time(&self) -> Option<f64> {
        Comparison::reference_time(&self.runs)
    }

    fn verdict(&self) -> String {
        self.view().verdict().1
    }

    fn text(&self) -> String {
        self.view().text()
    }

    fn json(&self) -> String {
        self.view().json().to_string()
    }

    /// The errors that a plot should span.
    fn range(&self) -> Option<(f64, f64)> {
        self.view().range()
    }

    /// The name of the cost's axis, and the curves.
    fn curves<'py>(&self, py: Python<'py>, against: &str) -> PyResult<(&'static str, Vec<Line<'py>>)> {
        let cost = match against {
            "iterations" => Cost::Iterations,
            "evaluations" => Cost::Evaluations,
            "time" => Cost::Time,
            _ => {
                return Err(PyValueError::new_err(format!(
                    "against must be iterations, evaluations or time, not '{against}'"
                )));
            }
        };
        let line =
            |Curve { name, x, y, is_guide }| (name, PyArray1::from_vec(py, x), PyArray1::from_vec(py, y), is_guide);
        Ok((cost.label(), self.view().curves(cost).into_iter().map(line).collect()))
    }
}

#[pyfunction]
pub fn check_method(text: &str) -> PyResult<()> {
    cycloid::method::check(text).or_raise()
}

/// A model as another solver needs it: its start, the name of its domain, the bounds of a box, and its l1 weights.
type Outline<'py> = (Bound<'py, PyAny>, &'static str, Option<(Vec<f64>, Vec<f64>)>, Vec<f64>);

#[pyfunction]
pub fn outline<'py>(py: Python<'py>, model: &NativeModel) -> PyResult<Outline<'py>> {
    let (start, domain) = (model.layout().owned_array(py, model.model().start())?, model.model().domain());
    let name = domain.name();
    let bounds = if let Domain::Box { lower, upper } = domain { Some((lower, upper)) } else { None };
    Ok((start, name, bounds, model.model().l1()))
}
