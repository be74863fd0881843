//! The native module of the Python package: conversion only. Signatures and docstrings are in `python/cycloid`.

mod array;
mod borrowed;
mod constraints;
mod error;
mod function;
mod least_squares;
mod model;
mod nonnegative;
mod partition;
mod regression;
mod reports;
mod solve;
mod table;
mod theory;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The command, given its name and arguments. Returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cycloid_cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<model::NativeModel>()?;
    module.add_function(wrap_pyfunction!(solve::minimize, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    add_part(module, "least_squares", least_squares::register)?;
    add_part(module, "nonnegative", nonnegative::register)?;
    add_part(module, "partition", partition::register)?;
    add_part(module, "regression", regression::register)?;
    add_part(module, "reports", reports::register)?;
    add_part(module, "table", table::register)?;
    add_part(module, "theory", theory::register)
}

/// Makes the importable module `cycloid._native.name`, which has a stub file of its own.
fn add_part(parent: &Bound<PyModule>, name: &str, register: fn(&Bound<PyModule>) -> PyResult<()>) -> PyResult<()> {
    let path = format!("cycloid._native.{name}");
    let part = PyModule::new(parent.py(), &path)?;
    register(&part)?;
    parent.py().import("sys")?.getattr("modules")?.set_item(path, &part)?;
    parent.add(name, part)
}
