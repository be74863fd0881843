//! Flows, geometries, schedules and methods of the user's own.

mod flow;
mod geometry;
mod method;
mod oracle;
mod schedule;

pub use geometry::geometry;
pub use method::OwnMethod;
use pyo3::prelude::*;
pub use schedule::schedule;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<oracle::Oracle>()?;
    module.add_function(wrap_pyfunction!(schedule::schedule_integrals, module)?)?;
    module.add_function(wrap_pyfunction!(method::takes_schedule, module)?)?;
    module.add_function(wrap_pyfunction!(flow::run, module)?)?;
    module.add_function(wrap_pyfunction!(flow::at_point, module)?)?;
    module.add_function(wrap_pyfunction!(flow::action, module)?)?;
    module.add_function(wrap_pyfunction!(flow::action_of, module)?)?;
    module.add_function(wrap_pyfunction!(flow::advance, module)?)?;
    module.add_function(wrap_pyfunction!(flow::along, module)?)?;
    module.add_function(wrap_pyfunction!(geometry::apply_geometry, module)?)?;
    module.add_function(wrap_pyfunction!(geometry::check_geometry, module)?)?;
    module.add_function(wrap_pyfunction!(schedule::schedule_at, module)?)?;
    module.add_function(wrap_pyfunction!(schedule::check_schedule, module)?)
}
