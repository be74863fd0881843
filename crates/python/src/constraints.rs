//! SciPy's constraints for the engine.

use cycloid::sparse::SparseMatrix;
use cycloid::{Constraints, UserError};
use numpy::PyArray1;
use pyo3::intern;
use pyo3::prelude::*;

use crate::array::{Layout, sparse};
use crate::error::call_python;

/// `cycloid._optimize.constraints.Constraint`, on points of one layout.
pub struct Constraint {
    source: Py<PyAny>,
    name: String,
    layout: Layout,
    bounds: (Vec<f64>, Vec<f64>),
    matrix: Option<SparseMatrix>,
    jac: Option<Py<PyAny>>,
    hess: Option<Py<PyAny>>,
    keep_feasible: Vec<bool>,
}

impl Constraint {
    pub fn new(source: &Bound<PyAny>, layout: &Layout) -> PyResult<Self> {
        let name: String = source.getattr("name")?.extract()?;
        let rows = Layout::real(&[source.getattr("lower")?.len()?]);
        let side = |side| rows.to_vec(&source.getattr(side)?, side);
        let matrix: Option<Bound<PyAny>> = source.getattr("matrix")?.extract()?;
        let read = |matrix| sparse(&matrix, &format!("the matrix of {name}"), rows.len(), layout.len());
        Ok(Self {
            source: source.clone().unbind(),
            layout: layout.clone(),
            bounds: (side("lower")?, side("upper")?),
            matrix: matrix.map(read).transpose()?,
            jac: source.getattr("jac")?.extract()?,
            hess: source.getattr("hess")?.extract()?,
            keep_feasible: side("keep_feasible")?.iter().map(|&flag| flag != 0.0).collect(),
            name,
        })
    }
}

impl Constraints for Constraint {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.clone()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        call_python(|py| {
            let found = self.source.bind(py).call_method1(intern!(py, "values"), (self.layout.array(py, x)?,))?;
            Layout::real(&[values.len()]).read(&found, &self.name, values)
        })
    }

    fn matrix(&self) -> Option<&SparseMatrix> {
        self.matrix.as_ref()
    }

    fn sparse_jacobian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        let Some(jac) = &self.jac else { return Ok(None) };
        call_python(|py| {
            let found = jac.bind(py).call1((self.layout.array(py, x)?,))?;
            sparse(&found, &format!("the Jacobian of {}", self.name), self.bounds.0.len(), x.len()).map(Some)
        })
    }

    fn hessian(&mut self, x: &[f64], weights: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        let Some(hess) = &self.hess else { return Ok(None) };
        call_python(|py| {
            let found = hess.bind(py).call1((self.layout.array(py, x)?, PyArray1::from_slice(py, weights)))?;
            let read = || sparse(&found, &format!("the Hessian of {}", self.name), x.len(), x.len());
            (!found.is_none()).then(read).transpose()
        })
    }

    fn keeps_feasible(&self, row: usize) -> bool {
        self.keep_feasible[row]
    }
}
