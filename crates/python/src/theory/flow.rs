//! `cycloid.Mechanics` as a flow of the engine.

use std::sync::atomic::Ordering::Relaxed;

use cycloid::Reason;
use cycloid::flow::{Flow, Trajectory};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{geometry, schedule};
use crate::array::Layout;
use crate::error::OrRaise;
use crate::function::{Bounds, Function, domain};
use crate::solve::{Outcome, Signals};

/// `cycloid._theory.flow.System`.
#[derive(FromPyObject)]
pub struct System<'py> {
    function: Function,
    domain: Option<String>,
    bounds: Option<Bounds<'py>>,
    geometry: Option<Bound<'py, PyAny>>,
    schedule: Option<schedule::Recipe>,
    mass: f64,
    temperature: f64,
    dynamics: String,
    integrator: String,
}

impl System<'_> {
    /// The flow, the point at which it is wanted, and the layout of that point.
    fn build<'a>(mut self) -> PyResult<(Flow<'a>, Vec<f64>, Layout)> {
        let (layout, x) = (self.function.layout.clone(), std::mem::take(&mut self.function.x0));
        let domain = domain(self.domain.as_deref(), self.bounds, &layout)?;
        let mut flow = Flow::new(self.function)
            .mass(self.mass)
            .temperature(self.temperature)
            .dynamics(&self.dynamics)
            .integrator(&self.integrator);
        if let Some(given) = &self.geometry {
            flow = flow.with_geometry(geometry(given, domain.as_ref(), &layout)?);
        }
        if let Some(domain) = domain {
            flow = flow.domain(domain);
        }
        if let Some(recipe) = self.schedule {
            flow = flow.with_schedule(recipe.build()?);
        }
        Ok((flow, x, layout))
    }
}

fn numbers(value: &Bound<PyAny>, name: &str) -> PyResult<Vec<f64>> {
    Layout::real(&[value.len()?]).to_vec(value, name)
}

/// `cycloid._theory.flow.Limits`.
#[derive(FromPyObject)]
pub struct Limits {
    step: Option<f64>,
    rtol: f64,
    maxfev: Option<usize>,
    maxtime: Option<f64>,
    seed: u64,
}

#[pyfunction]
pub fn run<'py>(
    system: System<'py>,
    t: &Bound<'py, PyAny>,
    v0: Option<&Bound<'py, PyAny>>,
    limits: Limits,
) -> PyResult<Outcome<'py>> {
    let (py, spared, mut signals) = (t.py(), system.function.spared.clone(), Signals::default());
    let (mut flow, x0, layout) = system.build()?;
    if let Some(v0) = v0 {
        flow = flow.velocity(&layout.to_vec(v0, "v0")?);
    }
    flow = limits.step.into_iter().fold(flow.rtol(limits.rtol).seed(limits.seed), Flow::step);
    flow = limits.maxfev.into_iter().fold(flow, Flow::max_evaluations);
    flow = limits.maxtime.into_iter().fold(flow, Flow::max_time);
    let path = flow.interrupt(|| signals.interrupted()).run(&x0, &numbers(t, "t")?).or_raise()?;

    let (fields, points) = (PyDict::new(py), layout.stacked(&[path.t.len()]));
    let exception = signals.exception(py, path.ending == Some(Reason::Interrupted));
    fields.set_item("success", path.success())?;
    fields.set_item("status", path.ending.map_or(0, Reason::status))?;
    fields.set_item("reason", path.reason())?;
    fields.set_item("nfev", path.counts.nfev)?;
    fields.set_item("njev", path.counts.njev - spared.gradients.load(Relaxed))?;
    fields.set_item("warnings", path.warnings)?;
    fields.set_item("t", PyArray1::from_vec(py, path.t))?;
    fields.set_item("fun", PyArray1::from_vec(py, path.fun))?;
    for (name, values) in [("x", path.x), ("v", path.v), ("w", path.w)] {
        fields.set_item(name, points.owned_array(py, values)?)?;
    }
    let texts = [path.message, path.geometry, path.schedule, path.integrator];
    for (name, text) in ["message", "geometry", "schedule", "integrator"].into_iter().zip(texts) {
        fields.set_item(name, text)?;
    }
    Ok((fields, exception))
}

/// A function of the system's point, a velocity or a momentum, and the time, by its Python name.
#[pyfunction]
pub fn at_point<'py>(
    system: System<'py>,
    name: &str,
    paired: &Bound<'py, PyAny>,
    t: f64,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, (mut flow, x, layout)) = (paired.py(), system.build()?);
    let paired = layout.to_vec(paired, "the second argument")?;
    match name {
        "lagrangian" => flow.lagrangian(&x, &paired, t).or_raise()?.into_bound_py_any(py),
        "hamiltonian" => flow.hamiltonian(&x, &paired, t).or_raise()?.into_bound_py_any(py),
        "momentum" => layout.owned_array(py, flow.momentum_of(&x, &paired, t).or_raise()?),
        _ => layout.owned_array(py, flow.velocity_of(&x, &paired, t).or_raise()?),
    }
}

#[pyfunction]
pub fn action(system: System, t: &Bound<PyAny>, x: &Bound<PyAny>, v: &Bound<PyAny>) -> PyResult<f64> {
    let ((mut flow, _, layout), t) = (system.build()?, numbers(t, "t")?);
    let points = layout.stacked(&[t.len()]);
    flow.action(&t, &points.to_vec(x, "x")?, &points.to_vec(v, "v")?).or_raise()
}

#[pyfunction]
pub fn advance<'py>(
    system: System<'py>,
    w: &Bound<'py, PyAny>,
    start: f64,
    end: f64,
) -> PyResult<[Bound<'py, PyAny>; 2]> {
    let (py, (mut flow, x, layout)) = (w.py(), system.build()?);
    let (x, w) = flow.advance(&x, &layout.to_vec(w, "w")?, start, end).or_raise()?;
    Ok([layout.owned_array(py, x)?, layout.owned_array(py, w)?])
}

/// The engine's form of a `cycloid.Trajectory`.
fn trajectory(given: &Bound<PyAny>, layout: &Layout) -> PyResult<Trajectory> {
    let mut path = Trajectory::default();
    (path.t, path.fun) = (numbers(&given.getattr("t")?, "t")?, numbers(&given.getattr("fun")?, "fun")?);
    let points = |name: &str| layout.stacked(&[path.t.len()]).to_vec(&given.getattr(name)?, name);
    (path.x, path.v, path.w) = (points("x")?, points("v")?, points("w")?);
    Ok(path)
}

#[pyfunction]
pub fn action_of(system: System, given: &Bound<PyAny>) -> PyResult<f64> {
    let (mut flow, _, layout) = system.build()?;
    flow.action_of(&trajectory(given, &layout)?).or_raise()
}

/// Along a `cycloid.Trajectory`: the Lyapunov function about `x_star`, or without it the two energies.
#[pyfunction]
pub fn along<'py>(
    system: System<'py>,
    given: &Bound<'py, PyAny>,
    x_star: Option<&Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
    let (mut flow, _, layout) = system.build()?;
    let path = trajectory(given, &layout)?;
    let series = match x_star {
        Some(x_star) => vec![flow.lyapunov(&path, &layout.to_vec(x_star, "x_star")?).or_raise()?],
        None => flow.energies(&path).map(|parts| vec![parts.hamiltonian, parts.conjugate]).or_raise()?,
    };
    Ok(series.into_iter().map(|values| PyArray1::from_vec(given.py(), values)).collect())
}
