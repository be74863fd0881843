//! One solve: its settings on the way in, Ctrl-C and the callback meanwhile, and its result on the way out.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cycloid::{Counts, Domain, Error, Geometry, Options, Progress, Reason, Solution, Solver, Trace};
use cycloid_kit::fields::Field;
use numpy::PyArray1;
use pyo3::exceptions::{PyBaseException, PyKeyboardInterrupt};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::constraints::Constraint;
use crate::error::{OrRaise, call_python};
use crate::function::{Bounds, Function, domain};
use crate::theory;

/// Quick enough to feel immediate, and rare enough that waiting for the interpreter costs little.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The fields of a result, and the exception that interrupted the run, for `cycloid._result`.
pub type Outcome<'py> = (Bound<'py, PyDict>, Option<Py<PyBaseException>>);

#[derive(FromPyObject)]
enum MethodChoice {
    Text(String),
    /// `cycloid._parts.method.Runner`.
    Own(Py<PyAny>),
}

/// `cycloid._settings.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    method: MethodChoice,
    schedule: Option<Py<PyAny>>,
    geometry: Option<Py<PyAny>>,
    observer: Option<Py<PyAny>>,
    tol: Option<f64>,
    gtol: Option<f64>,
    central_differences: bool,
    difference_steps: Option<Vec<f64>>,
    expect: Option<Py<PyAny>>,
    maxiter: Option<usize>,
    maxfev: Option<usize>,
    maxtime: Option<f64>,
    pub threads: Option<usize>,
    pub seed: Option<u64>,
    keep_iterates: bool,
    keep_states: bool,
    x_star: Option<Py<PyAny>>,
    l1: f64,
    convex: bool,
    checkpoint: Option<PathBuf>,
}

impl Settings {
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.tol = self.tol;
        options.gtol = self.gtol;
        options.central_differences = self.central_differences;
        options.difference_steps = self.difference_steps.clone().unwrap_or_default();
        options.max_iterations = self.maxiter;
        options.max_evaluations = self.maxfev;
        options.max_time = self.maxtime;
        options.threads = self.threads;
        options.seed = self.seed;
        options.keep_iterates = self.keep_iterates;
        options.keep_states = self.keep_states;
        options.checkpoint.clone_from(&self.checkpoint);
        options
    }

    /// Runs `solver`, whose x has this layout, with these settings. The interpreter may be attached or not.
    pub fn run(
        &self,
        solver: Solver,
        domain: Option<&Domain>,
        layout: &Layout,
        signals: &mut Signals,
    ) -> Result<Solution, Error> {
        let (mut options, failure) = (self.options(), Cell::new(None));
        if let Some(x_star) = &self.x_star {
            options.x_star = Some(call_python(|py| layout.to_vec(x_star.bind(py), "x_star"))?);
        }
        let solver = solver.options(options).interrupt(|| signals.interrupted());
        let mut solver = match &self.method {
            MethodChoice::Text(text) => solver.method(text),
            MethodChoice::Own(runner) => solver.with_method(call_python(|py| {
                theory::OwnMethod::new(py, runner, layout, self.geometry.is_some(), &failure)
            })?),
        };
        if let Some(given) = &self.schedule {
            solver = solver.with_schedule(call_python(|py| theory::schedule(given.bind(py)))?);
        }
        if let Some(given) = &self.geometry {
            let geometry: Box<dyn Geometry> = call_python(|py| theory::geometry(given.bind(py), domain, layout))?;
            solver = solver.with_geometry(geometry);
        }
        if let Some(observer) = &self.observer {
            solver = solver.callback(move |now: &Progress| {
                let stop = call_python(|py| {
                    let x = layout.array(py, now.x)?;
                    observer.bind(py).call1((x, now.fun, now.gap, now.nit, now.violation))?.is_truthy()
                })?;
                Ok(if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            });
        }
        let outcome = solver.run();
        signals.raised = signals.raised.take().or(failure.take());
        outcome
    }
}

/// Lets Python's signal handlers run during native work, and keeps what they raise.
pub struct Signals {
    checked: Instant,
    raised: Option<PyErr>,
}

impl Default for Signals {
    fn default() -> Self {
        Self { checked: Instant::now(), raised: None }
    }
}

impl Signals {
    /// The engine's interruption hook.
    pub fn interrupted(&mut self) -> bool {
        if self.raised.is_none() && self.checked.elapsed() >= SIGNAL_INTERVAL {
            self.raised = Python::attach(|py| py.check_signals()).err();
            self.checked = Instant::now();
        }
        self.raised.is_some()
    }

    /// The exception to raise: a handler's, or that of a Ctrl-C which arrived inside the user's function.
    pub fn exception(&mut self, py: Python<'_>, was_interrupted: bool) -> Option<Py<PyBaseException>> {
        let raised = self.raised.take().or_else(|| was_interrupted.then(|| PyKeyboardInterrupt::new_err(())));
        raised.map(|error| error.into_value(py))
    }

    pub fn outcome<'py>(&mut self, py: Python<'py>, solution: Solution, layout: &Layout) -> PyResult<Outcome<'py>> {
        let exception = self.exception(py, solution.reason == Reason::Interrupted);
        Ok((fields(py, solution, layout)?, exception))
    }
}

#[pyfunction]
pub fn minimize<'py>(
    py: Python<'py>,
    mut function: Function,
    settings: Settings,
    domain: Option<&str>,
    bounds: Option<Bounds>,
    constraints: Option<Vec<Bound<'py, PyAny>>>,
) -> PyResult<Outcome<'py>> {
    let (layout, spared) = (function.layout.clone(), function.spared.clone());
    let domain = self::domain(domain, bounds, &layout)?;
    function.expect = settings.expect.as_ref().map(|expect| expect.clone_ref(py));
    let x0 = std::mem::take(&mut function.x0);
    let mut solver = cycloid::minimize(function, &x0).l1(settings.l1).convex(settings.convex);
    if let Some(domain) = &domain {
        solver = solver.domain(domain.clone());
    }
    for constraint in constraints.iter().flatten() {
        solver = solver.constraints(Constraint::new(constraint, &layout)?);
    }
    let mut signals = Signals::default();
    let mut solution = settings.run(solver, domain.as_ref(), &layout, &mut signals).or_raise()?;
    solution.counts.njev -= spared.gradients.load(Relaxed);
    solution.counts.nhev -= spared.hessians.load(Relaxed);
    for counts in &mut solution.trace.counts {
        (counts.njev, counts.nhev) = (counts.njev.min(solution.counts.njev), counts.nhev.min(solution.counts.nhev));
    }
    signals.outcome(py, solution, &layout)
}

/// What `cycloid._result.result_of` takes.
pub fn fields<'py>(py: Python<'py>, solution: Solution, layout: &Layout) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    for (name, field) in cycloid_kit::fields::of(&solution) {
        match field {
            Field::Truth(truth) => fields.set_item(name, truth),
            Field::Count(count) => fields.set_item(name, count),
            Field::Number(number) => fields.set_item(name, number),
            Field::Text(text) => fields.set_item(name, text),
            Field::Numbers(numbers) => fields.set_item(name, PyArray1::from_slice(py, numbers)),
        }?;
    }
    fields.set_item(intern!(py, "x"), layout.owned_array(py, solution.x)?)?;
    fields.set_item(intern!(py, "jac"), solution.grad.map(|grad| layout.owned_array(py, grad)).transpose()?)?;
    fields.set_item(intern!(py, "warnings"), solution.warnings)?;
    fields.set_item(intern!(py, "trace"), trace(py, solution.trace, layout)?)?;
    Ok(fields)
}

/// The arguments of `cycloid.Trace`.
fn trace<'py>(py: Python<'py>, trace: Trace, layout: &Layout) -> PyResult<impl IntoPyObject<'py>> {
    let numbers = |values| PyArray1::<f64>::from_vec(py, values);
    let counts = |kind: fn(&Counts) -> usize| PyArray1::from_iter(py, trace.counts.iter().map(|all| kind(all) as i64));
    let (nfev, njev, nhev) = (counts(|all| all.nfev), counts(|all| all.njev), counts(|all| all.nhev));
    let cost = PyArray1::from_iter(py, trace.cost().into_iter().map(|cost| cost as i64));
    let series = |values: Vec<f64>| (!values.is_empty()).then(|| numbers(values));
    let points = |values: Vec<f64>| {
        let stored = values.len() / layout.len();
        (stored > 0).then(|| layout.stacked(&[stored]).owned_array(py, values)).transpose()
    };
    let (x, step, dual, lyapunov) = (points(trace.x)?, series(trace.step), points(trace.dual)?, series(trace.lyapunov));
    Ok((numbers(trace.fun), numbers(trace.gap), nfev, njev, nhev, numbers(trace.time), x, cost, step, dual, lyapunov))
}
