//! Flows, geometries and schedules.

mod flow;
mod geometry;
mod schedule;

pub use geometry::geometry;
use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(flow::run, module)?)?;
    module.add_function(wrap_pyfunction!(flow::at_point, module)?)?;
    module.add_function(wrap_pyfunction!(flow::action, module)?)?;
    module.add_function(wrap_pyfunction!(flow::advance, module)?)?;
    module.add_function(wrap_pyfunction!(flow::along, module)?)?;
    module.add_function(wrap_pyfunction!(geometry::apply_geometry, module)?)?;
    module.add_function(wrap_pyfunction!(geometry::check_geometry, module)?)?;
    module.add_function(wrap_pyfunction!(schedule::schedule_at, module)?)?;
    module.add_function(wrap_pyfunction!(schedule::check_schedule, module)?)
}
