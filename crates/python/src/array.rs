//! The engine's flat vectors as NumPy arrays of the user's shape, and back.

use cycloid::Field;
use cycloid::sparse::SparseMatrix;
use numpy::prelude::*;
use numpy::{Complex64, PyArray1, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyTuple};

use crate::error::OrRaise;

/// The module `cycloid._core.arrays`, which knows the many things that users pass as arrays.
pub fn arrays(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("cycloid._core.arrays").map(Bound::unbind))?.bind(py))
}

/// The number in a Python or NumPy scalar, or in an array of one entry. `name` is for the message.
pub fn scalar(value: &Bound<PyAny>, name: &str) -> PyResult<f64> {
    if let Ok(float) = value.cast::<PyFloat>() {
        return Ok(float.value());
    }
    let mut number = [0.0];
    Layout::real(&[]).read(value, name, &mut number)?;
    Ok(number[0])
}

/// An array, a sparse matrix or a `LinearOperator`, which must have this shape. `name` is for the message.
pub fn sparse(value: &Bound<PyAny>, name: &str, rows: usize, columns: usize) -> PyResult<SparseMatrix> {
    type Indices<'py> = Bound<'py, PyArray1<usize>>;
    let py = value.py();
    let parts = arrays(py)?.call_method1(intern!(py, "compressed"), (value, name, (rows, columns)))?;
    if let Ok(dense) = parts.cast::<PyArray1<f64>>() {
        return Ok(SparseMatrix::from_dense(columns, &dense.to_vec()?));
    }
    let (offsets, indices, values): (Indices, Indices, Bound<PyArray1<f64>>) = parts.extract()?;
    SparseMatrix::from_compressed(columns, offsets.to_vec()?, indices.to_vec()?, values.to_vec()?).or_raise()
}

/// How a point looks in Python. The engine holds a complex entry as a (re, im) pair.
#[derive(Clone, Debug)]
pub struct Layout {
    pub shape: Vec<usize>,
    pub field: Field,
}

impl Layout {
    pub fn real(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), field: Field::Real }
    }

    pub fn of(array: &Bound<PyUntypedArray>) -> Self {
        let field = if array.dtype().kind() == b'c' { Field::Complex } else { Field::Real };
        Self { shape: array.shape().to_vec(), field }
    }

    /// The length of the engine's vector.
    pub fn len(&self) -> usize {
        self.shape.iter().product::<usize>() * if self.field == Field::Complex { 2 } else { 1 }
    }

    /// The layout of many points, one after another along the `leading` axes.
    pub fn stacked(&self, leading: &[usize]) -> Self {
        Self { shape: [leading, &self.shape].concat(), field: self.field }
    }

    /// A fresh array, which the user may keep or change.
    pub fn array<'py>(&self, py: Python<'py>, x: &[f64]) -> PyResult<Bound<'py, PyAny>> {
        self.shaped(PyArray1::from_slice(py, x))
    }

    /// The same without a copy.
    pub fn owned_array<'py>(&self, py: Python<'py>, x: Vec<f64>) -> PyResult<Bound<'py, PyAny>> {
        self.shaped(PyArray1::from_vec(py, x))
    }

    fn shaped<'py>(&self, flat: Bound<'py, PyArray1<f64>>) -> PyResult<Bound<'py, PyAny>> {
        let py = flat.py();
        let mut array = flat.into_any();
        if self.field == Field::Complex {
            array = array.call_method1(intern!(py, "view"), (numpy::dtype::<Complex64>(py),))?;
        }
        if self.shape.len() != 1 {
            array = array.call_method1(intern!(py, "reshape"), (PyTuple::new(py, &self.shape)?,))?;
        }
        Ok(array)
    }

    /// Copies what the user gave, which must have this shape or be flat. `name` is for the message.
    pub fn read(&self, value: &Bound<PyAny>, name: &str, out: &mut [f64]) -> PyResult<()> {
        if self.field == Field::Real
            && let Ok(array) = value.cast_exact::<PyArrayDyn<f64>>()
            && array.is_c_contiguous()
            && array.shape().iter().eq(&self.shape)
            // SAFETY: no Python runs between taking the slice and copying it.
            && let Ok(entries) = unsafe { array.as_slice() }
        {
            out.copy_from_slice(entries);
            return Ok(());
        }
        let py = value.py();
        let array = arrays(py)?.call_method1(intern!(py, "floats"), (value, name, self.field == Field::Complex))?;
        let shape = array.cast::<PyUntypedArray>()?.shape();
        if !self.admits(shape) {
            let needed = if self.shape.is_empty() { "one number".into() } else { tuple(&self.shape) };
            return Err(PyValueError::new_err(format!(
                "{name} has the shape {}, but {needed} is needed",
                tuple(shape)
            )));
        }
        let flat = array.call_method0(intern!(py, "ravel"))?.call_method1(intern!(py, "view"), ("f8",))?;
        out.copy_from_slice(flat.cast::<PyArray1<f64>>()?.try_readonly()?.as_slice()?);
        Ok(())
    }

    /// [`read`](Self::read) into a new vector.
    pub fn to_vec(&self, value: &Bound<PyAny>, name: &str) -> PyResult<Vec<f64>> {
        let mut x = vec![0.0; self.len()];
        self.read(value, name, &mut x)?;
        Ok(x)
    }

    /// Axes of length 1 do not matter, and a flat array can only be meant in C order. A transpose is refused.
    fn admits(&self, shape: &[usize]) -> bool {
        let long_axes = |shape: &[usize]| shape.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>();
        let given = long_axes(shape);
        given == long_axes(&self.shape) || given == [self.shape.iter().product::<usize>()]
    }
}

fn tuple(shape: &[usize]) -> String {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}
