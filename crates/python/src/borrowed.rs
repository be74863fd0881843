//! NumPy's memory, borrowed without a copy for as long as a model lives.

use std::cell::RefCell;

use cycloid::operator::{Indices, Matrix, Order, Values};
use numpy::prelude::*;
use numpy::{Element, PyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;

/// Keeps arrays alive while slices of them are in use, also with the interpreter released.
#[derive(Default)]
pub struct BorrowedArrays {
    arrays: RefCell<Vec<Py<PyAny>>>,
    pointers: RefCell<Vec<Pointers>>,
}

/// Where a sparse matrix's lines begin, and a copy from when it was borrowed. SciPy compacts a matrix in place.
pub struct Pointers {
    array: Py<PyAny>,
    copy: Py<PyAny>,
}

impl Pointers {
    pub fn require_unchanged(&self, py: Python<'_>) -> PyResult<()> {
        if py.import("numpy")?.call_method1("array_equal", (&self.array, &self.copy))?.is_truthy()? {
            return Ok(());
        }
        Err(PyValueError::new_err("the sparse matrix has been rearranged since the model was built; build it again"))
    }
}

impl BorrowedArrays {
    /// The entries of a C-ordered array of exactly this type, such as `cycloid._core.arrays.floats` returns.
    pub fn slice<T: Element>(&self, array: &Bound<PyAny>) -> PyResult<&[T]> {
        let array = array.cast::<PyArrayDyn<T>>()?;
        if !array.is_c_contiguous() {
            return Err(PyValueError::new_err("the array must be in C order"));
        }
        let entries = std::ptr::from_ref(array.try_readonly()?.as_slice()?);
        self.arrays.borrow_mut().push(array.clone().into_any().unbind());
        // SAFETY: NumPy neither frees nor resizes an array to which this holds a reference. As with NumPy's own
        // functions, the user must not write to it from another thread during a computation.
        Ok(unsafe { &*entries })
    }

    /// [`slice`](Self::slice) of an argument that may be absent.
    pub fn optional(&self, array: Option<&Bound<PyAny>>) -> PyResult<Option<&[f64]>> {
        array.map(|array| self.slice(array)).transpose()
    }

    /// What `cycloid._core.arrays.matrix` returns.
    pub fn matrix(&self, matrix: &Bound<PyAny>) -> PyResult<Matrix<'_>> {
        let ((rows, columns), by_rows, values, indices, offsets): (_, bool, _, Option<_>, Option<Bound<PyAny>>) =
            matrix.extract()?;
        let order = if by_rows { Order::RowMajor } else { Order::ColumnMajor };
        let values = self.values(&values)?;
        match indices.zip(offsets) {
            Some((indices, offsets)) => {
                let (array, copy) = (offsets.clone().unbind(), offsets.call_method0("copy")?.unbind());
                self.pointers.borrow_mut().push(Pointers { array, copy });
                Matrix::sparse(values, self.indices(&indices)?, self.indices(&offsets)?, rows, columns, order)
            }
            None => Matrix::dense(values, rows, columns, order),
        }
        .or_raise()
    }

    fn values(&self, array: &Bound<PyAny>) -> PyResult<Values<'_>> {
        self.slice::<f32>(array).map(Values::from).or_else(|_| self.slice::<f64>(array).map(Values::from))
    }

    fn indices(&self, array: &Bound<PyAny>) -> PyResult<Indices<'_>> {
        self.slice::<i32>(array).map(Indices::from).or_else(|_| self.slice::<i64>(array).map(Indices::from))
    }

    /// Those of the sparse matrices, for an owner that is used again later.
    pub fn take_pointers(&self) -> Vec<Pointers> {
        self.pointers.take()
    }

    /// The references, for an owner that outlives every slice.
    pub fn into_arrays(self) -> Vec<Py<PyAny>> {
        self.arrays.into_inner()
    }
}
