//! Models whose rows lie in partitions elsewhere, and those partitions. `cycloid.models._partitions` carries the
//! requests and the answers between them.

use cycloid::model::{Mixture, MixturePartition};
use cycloid::{Threads, UserError};
use numpy::PyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::borrowed::BorrowedArrays;
use crate::error::{OrRaise, call_python};
use crate::model::NativeModel;
use crate::regression::{Rows, Terms};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Partition>()?;
    module.add_function(wrap_pyfunction!(regression_rows, module)?)?;
    module.add_function(wrap_pyfunction!(regression, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_rows, module)?)?;
    module.add_function(wrap_pyfunction!(mixture, module)?)
}

/// A worker runs a task on each of its threads, so a task keeps to one.
fn one_thread() -> Threads {
    Threads::new(Some(1))
}

type View<'a> = Box<dyn cycloid::model::Partition + 'a>;

/// The view borrows from the arrays, and is dropped before them.
#[pyclass(module = "cycloid._native.partition", frozen)]
struct Partition {
    view: View<'static>,
    _arrays: Vec<Py<PyAny>>,
}

impl Partition {
    fn new(build: impl for<'a> FnOnce(&'a BorrowedArrays) -> PyResult<View<'a>>) -> PyResult<Self> {
        let borrowed = BorrowedArrays::default();
        // SAFETY: a view can only borrow the arrays of `borrowed`, which are kept until after it is dropped.
        let view = unsafe { std::mem::transmute::<View<'_>, View<'static>>(build(&borrowed)?) };
        Ok(Self { view, _arrays: borrowed.into_arrays() })
    }
}

#[pymethods]
impl Partition {
    fn summary(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.view.summary(&one_thread())).or_raise()
    }

    fn reduce<'py>(&self, py: Python<'py>, request: &[u8]) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, py.detach(|| self.view.reduce(request, &one_thread())).or_raise()?))
    }
}

/// A Python function from a request to the sum of its answers, as the engine calls it.
fn for_engine(round: Py<PyAny>) -> impl Fn(&[u8]) -> Result<Vec<f64>, UserError> + Send + Sync {
    move |request| {
        call_python(|py| Ok(round.bind(py).call1((PyBytes::new(py, request),))?.cast::<PyArray1<f64>>()?.to_vec()?))
    }
}

#[pyfunction]
fn regression_rows(py: Python<'_>, terms: Terms, classes: Vec<f64>, rows: Rows) -> PyResult<Partition> {
    Partition::new(|borrowed| {
        let builder = terms.builder(Some((borrowed, &rows)))?;
        Ok(Box::new(py.detach(|| builder.partition(&classes)).or_raise()?))
    })
}

#[pyfunction]
fn regression(terms: Terms, classes: Vec<f64>, summaries: Vec<Vec<u8>>, round: Py<PyAny>) -> PyResult<NativeModel> {
    NativeModel::new(|_| {
        Ok(Box::new(terms.builder(None)?.partitioned(classes, &summaries, for_engine(round)).or_raise()?))
    })
}

#[pyfunction]
fn mixture_rows(matrix: &Bound<PyAny>, weights: Option<&Bound<PyAny>>, log: bool) -> PyResult<Partition> {
    Partition::new(|borrowed| {
        let (py, matrix, weights) = (matrix.py(), borrowed.matrix(matrix)?, borrowed.optional(weights)?);
        Ok(Box::new(py.detach(|| MixturePartition::new(matrix, weights, log)).or_raise()?))
    })
}

#[pyfunction]
fn mixture(summaries: Vec<Vec<u8>>, round: Py<PyAny>) -> PyResult<NativeModel> {
    NativeModel::new(|_| Ok(Box::new(Mixture::partitioned(&summaries, for_engine(round)).or_raise()?)))
}
