//! Sampling and reports.

mod compare;
mod page;
mod sample;

use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<page::NativePage>()?;
    module.add_class::<compare::NativeComparison>()?;
    module.add_class::<sample::NativeFokkerPlanck>()?;
    module.add_function(wrap_pyfunction!(compare::check_method, module)?)?;
    module.add_function(wrap_pyfunction!(compare::outline, module)?)?;
    module.add_function(wrap_pyfunction!(sample::sample_function, module)?)?;
    module.add_function(wrap_pyfunction!(sample::sample_model, module)?)?;
    module.add_function(wrap_pyfunction!(sample::summary_text, module)?)
}

/// The entries of anything that NumPy reads as real numbers, in C order.
#[derive(Default)]
struct Numbers(Vec<f64>);

impl FromPyObject<'_, '_> for Numbers {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        let array = crate::array::arrays(value.py())?.call_method1("floats", (value, "the array"))?;
        Ok(Self(numpy::PyArrayMethods::to_vec(array.cast::<numpy::PyArrayDyn<f64>>()?)?))
    }
}
