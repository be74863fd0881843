//! NumPy's memory, borrowed without a copy for as long as a model lives.

use std::cell::RefCell;

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Keeps arrays alive while slices of them are in use, also with the interpreter released.
#[derive(Default)]
pub struct Loan {
    arrays: RefCell<Vec<Py<PyAny>>>,
}

impl Loan {
    /// The entries of a C-ordered array of exactly this type, such as `cycloid._arrays.floats` returns.
    pub fn slice<T: Element>(&self, array: &Bound<PyAny>) -> PyResult<&[T]> {
        let array = array.cast::<PyArrayDyn<T>>()?;
        if !array.is_c_contiguous() {
            return Err(PyValueError::new_err("the array must be in C order"));
        }
        let entries = std::ptr::from_ref(array.try_readonly()?.as_slice()?);
        self.arrays.borrow_mut().push(array.clone().into_any().unbind());
        // SAFETY: NumPy neither frees nor resizes an array to which the loan holds a reference. As with NumPy's own
        // functions, the user must not write to it from another thread during a computation.
        Ok(unsafe { &*entries })
    }

    /// [`slice`](Self::slice) of an argument that may be absent.
    pub fn optional(&self, array: Option<&Bound<PyAny>>) -> PyResult<Option<&[f64]>> {
        array.map(|array| self.slice(array)).transpose()
    }

    /// The references, for an owner that outlives every slice.
    pub fn into_arrays(self) -> Vec<Py<PyAny>> {
        self.arrays.into_inner()
    }
}
