//! A subclass of `cycloid.Method` as a method of the engine.

use std::cell::Cell;

use cycloid::{Halt, Iterate, Method, Problem, Rate, Reason};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

use super::oracle::Oracle;
use crate::array::Layout;
use crate::error::{OrRaise, call_python};

/// `cycloid._parts.method.Runner`, which checks the user's method and calls it.
pub struct OwnMethod<'a> {
    runner: &'a Py<PyAny>,
    oracle: Py<Oracle>,
    layout: &'a Layout,
    name: String,
    rate: Option<Rate>,
    /// Whether the user named h, and so wants f called only where h is differentiable.
    has_geometry: bool,
    /// What the user's code raised. The run ends with its best point, and the caller then raises this.
    failure: &'a Cell<Option<PyErr>>,
}

impl<'a> OwnMethod<'a> {
    pub fn new(
        py: Python<'_>,
        runner: &'a Py<PyAny>,
        layout: &'a Layout,
        has_geometry: bool,
        failure: &'a Cell<Option<PyErr>>,
    ) -> PyResult<Self> {
        let (name, oracle) = (runner.getattr(py, "name")?.extract(py)?, Py::new(py, Oracle::new(layout))?);
        let rate = Rate::of(runner.getattr(py, "slope")?.extract(py)?, runner.getattr(py, "factor")?.extract(py)?);
        Ok(Self { runner, oracle, layout, name, rate, has_geometry, failure })
    }

    /// Runs the user's code, which can reach `problem` until it returns.
    fn call<T>(&self, problem: &mut Problem, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Halt> {
        Python::attach(|py| self.oracle.get().serve(problem, || work(py))?.map_err(|error| self.fail(error)))
    }

    fn fail(&self, error: PyErr) -> Halt {
        if Python::attach(|py| error.is_instance_of::<PyKeyboardInterrupt>(py)) {
            return call_python(|_| Err::<(), _>(error)).expect_err("it was given an error").into();
        }
        let message = format!("the method {} failed ({error}); x is the best point so far", self.name);
        self.failure.set(Some(error));
        Halt::Ended(Reason::Failed, message)
    }
}

impl Method for OwnMethod<'_> {
    /// The user's state, and the problem as Python sees it.
    type State = Py<PyAny>;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn is_textbook(&self) -> bool {
        true
    }

    fn follows_schedule(&self) -> bool {
        true
    }

    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        self.rate
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Py<PyAny>, Halt> {
        if !self.has_geometry {
            problem.allow_boundary();
        }
        self.oracle.get().offer(now);
        self.call(problem, |py| self.runner.call_method1(py, "start", (&self.oracle, self.layout.array(py, &now.x)?)))
    }

    fn step(&self, problem: &mut Problem, state: &mut Py<PyAny>, now: &mut Iterate) -> Result<(), Halt> {
        let k = now.k;
        let next = self.call(problem, |py| {
            let next = self.runner.call_method1(py, "step", (&*state, self.layout.array(py, &now.x)?, k))?;
            self.layout.to_vec(next.bind(py), &format!("the point that {}.step returned for k = {k}", self.name))
        })?;
        if !next.iter().all(|x| x.is_finite()) {
            return Err(Halt::diverged(format!("{}.step returned a point that is not finite for k = {k}", self.name)));
        }
        if !problem.contains(&next)? {
            return Err(self.fail(PyValueError::new_err(format!(
                "{}.step returned a point outside the domain {} for k = {k}; problem.prox and problem.geometry.mirror \
                 stay inside it",
                self.name,
                problem.domain().name()
            ))));
        }
        now.x = next;
        if self.oracle.get().recall(now) { Ok(()) } else { now.observe(problem) }
    }
}

/// Whether the method with this text form can be given a schedule.
#[pyfunction]
pub fn takes_schedule(text: &str) -> PyResult<bool> {
    cycloid::method::takes_schedule(text).or_raise()
}
