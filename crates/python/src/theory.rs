//! Flows, geometries and schedules.

use cycloid::{Domain, Geometry};
use pyo3::prelude::*;

use crate::array::Layout;
use crate::error::OrRaise;

pub fn register(_module: &Bound<PyModule>) -> PyResult<()> {
    Ok(())
}

/// The geometry that a user's `geometry=` stands for. Without a `domain` it takes the one that suits it.
pub fn geometry(given: &Bound<PyAny>, domain: Option<&Domain>, layout: &Layout) -> PyResult<Box<dyn Geometry + Send>> {
    cycloid::geometry::parse(given.extract()?, domain, layout.len()).or_raise()
}
