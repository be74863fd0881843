//! SciPy's constraints for the engine.

use cycloid::{Constraints, UserError};
use numpy::PyArray1;
use pyo3::intern;
use pyo3::prelude::*;

use crate::array::Layout;
use crate::error::call_python;

/// `cycloid._constraints.Stack`, on points of one layout.
pub struct Stack {
    stack: Py<PyAny>,
    layout: Layout,
    bounds: (Vec<f64>, Vec<f64>),
    has_jacobian: bool,
}

impl Stack {
    pub fn new(stack: &Bound<PyAny>, layout: &Layout) -> PyResult<Self> {
        Ok(Self {
            stack: stack.clone().unbind(),
            layout: layout.clone(),
            bounds: (stack.getattr("lower")?.extract()?, stack.getattr("upper")?.extract()?),
            has_jacobian: stack.getattr("has_jacobian")?.extract()?,
        })
    }
}

impl Constraints for Stack {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.clone()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        call_python(|py| {
            let found = self.stack.bind(py).call_method1(intern!(py, "values"), (self.layout.array(py, x)?,))?;
            Layout::real(&[values.len()]).read(&found, "the constraints", values)
        })
    }

    fn jacobian(&mut self, x: &[f64], rows: &mut [f64]) -> Result<bool, UserError> {
        if self.has_jacobian {
            call_python(|py| {
                let found = self.stack.bind(py).call_method1(intern!(py, "jacobian"), (self.layout.array(py, x)?,))?;
                Layout::real(&[self.bounds.0.len(), x.len()]).read(&found, "the Jacobian", rows)
            })?;
        }
        Ok(self.has_jacobian)
    }

    fn add_gradient(&mut self, x: &[f64], weights: &[f64], grad: &mut [f64]) -> Result<bool, UserError> {
        if self.has_jacobian {
            let term = call_python(|py| {
                let arguments = (self.layout.array(py, x)?, PyArray1::from_slice(py, weights));
                let term = self.stack.bind(py).call_method1(intern!(py, "gradient"), arguments)?;
                self.layout.to_vec(&term, "the constraints' gradient")
            })?;
            grad.iter_mut().zip(term).for_each(|(grad, term)| *grad += term);
        }
        Ok(self.has_jacobian)
    }
}
