//! Errors on their way between Python and the engine.

use cycloid::{Error, Interrupted, UserError};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Runs the user's Python for the engine. An exception passes through the engine unchanged, except that Ctrl-C
/// ends the run with its best point.
pub fn call_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, UserError> {
    Python::attach(|py| {
        call(py).map_err(|error| -> UserError {
            if error.value(py).is_exact_instance_of::<PyKeyboardInterrupt>() {
                Interrupted.into()
            } else {
                error.into()
            }
        })
    })
}

/// Turns the engine's error into the exception that Python users expect.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.into() {
            Error::User(error) if error.is::<Interrupted>() => Python::attach(|py| {
                // The run had not yet evaluated a point.
                let interruption = PyKeyboardInterrupt::new_err(());
                interruption.value(py).setattr("result", py.None()).err().unwrap_or(interruption)
            }),
            Error::User(error) => {
                error.downcast().map_or_else(|other| PyRuntimeError::new_err(other.to_string()), |own| *own)
            }
            error => PyValueError::new_err(error.to_string()),
        })
    }
}
