//! The engine's problem as a user's Python method reaches it, behind `cycloid.Problem`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use cycloid::{Halt, Iterate, Problem};
use pyo3::exceptions::{PyBaseException, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::geometry::apply;
use crate::array::Layout;
use crate::error::OrRaise;

pyo3::create_exception!(
    cycloid._native.theory,
    RunEnded,
    PyBaseException,
    "Leaves the user's method when the run ends inside it. `except Exception` does not catch it."
);

/// A problem whose owner waits in [`Oracle::serve`], on this thread.
struct Served {
    problem: *mut Problem<'static>,
    thread: ThreadId,
}

// SAFETY: the pointer is followed only on the thread that it came from.
unsafe impl Send for Served {}

/// The last evaluation, which need not be made again for the trace.
#[derive(Default)]
struct Evaluation {
    x: Vec<f64>,
    fun: f64,
    grad: Option<Vec<f64>>,
    /// Whether it is the driver's, at the start, and the method has yet to ask for it.
    is_unread: bool,
}

#[derive(Default)]
struct Session {
    served: Option<Served>,
    halt: Option<Halt>,
    last: Evaluation,
}

#[pyclass(module = "cycloid._native.theory", frozen)]
pub struct Oracle {
    layout: Layout,
    session: Mutex<Session>,
}

impl Oracle {
    pub fn new(layout: &Layout) -> Self {
        Self { layout: layout.clone(), session: Mutex::default() }
    }

    /// Never held while Python runs.
    fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets Python reach `problem` during `work`. If the run ended meanwhile, that counts whatever `work` made of it.
    pub fn serve<T>(&self, problem: &mut Problem, work: impl FnOnce() -> T) -> Result<T, Halt> {
        /// Takes the problem back, also after a panic.
        struct Withdraw<'o>(&'o Oracle);

        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                self.0.session().served = None;
            }
        }

        let _withdraw = Withdraw(self);
        self.session().served =
            Some(Served { problem: std::ptr::from_mut(problem).cast(), thread: thread::current().id() });
        let outcome = work();
        self.session().halt.take().map_or(Ok(outcome), Err)
    }

    /// Keeps the driver's evaluation at the start for the method's first gradient.
    pub fn offer(&self, now: &Iterate) {
        let grad = Some(now.grad.clone());
        self.session().last = Evaluation { x: now.x.clone(), fun: now.fun, grad, is_unread: true };
    }

    /// Completes `now` from the last evaluation, if that was at its point.
    pub fn recall(&self, now: &mut Iterate) -> bool {
        let Session { last, .. } = &*self.session();
        if last.x != now.x {
            return false;
        }
        (now.fun, now.has_grad) = (last.fun, last.grad.is_some());
        if let Some(grad) = &last.grad {
            now.grad.copy_from_slice(grad);
        }
        true
    }

    fn with<T>(&self, work: impl FnOnce(&mut Problem) -> Result<T, Halt>) -> PyResult<T> {
        if self.session().halt.is_some() {
            return Err(RunEnded::new_err(()));
        }
        let served = self.session().served.take_if(|served| served.thread == thread::current().id());
        let Some(served) = served else {
            return Err(PyRuntimeError::new_err("a problem can be used only by start and step, on their own thread"));
        };
        // SAFETY: `serve` holds the only borrow of the problem further up this thread's stack, and the pointer was
        // taken out of the session, so a nested call cannot get it. Nothing borrowed from it outlives `work`.
        let outcome = work(unsafe { &mut *served.problem });
        self.session().served = Some(served);
        outcome.or_else(|halt| match halt {
            Halt::Failed(error) if error.is_input() => Err(error).or_raise(),
            halt => {
                self.session().halt = Some(halt);
                Err(RunEnded::new_err(()))
            }
        })
    }

    /// The objective and its gradient, which is NaN where the objective is not finite.
    fn differentiate(&self, x: Vec<f64>) -> PyResult<(f64, Vec<f64>)> {
        let is_unread = std::mem::take(&mut self.session().last.is_unread);
        if let Some(known) = self.gradient_at(&x).filter(|_| is_unread) {
            return Ok(known);
        }
        let mut grad = vec![0.0; x.len()];
        let fun = self.with(|problem| problem.value_and_gradient(&x, &mut grad))?;
        if !fun.is_finite() {
            grad.fill(f64::NAN);
        }
        self.session().last = Evaluation { x, fun, grad: fun.is_finite().then(|| grad.clone()), is_unread: false };
        Ok((fun, grad))
    }

    fn gradient_at(&self, x: &[f64]) -> Option<(f64, Vec<f64>)> {
        let Session { last, .. } = &*self.session();
        Some((last.fun, last.grad.as_ref().filter(|_| last.x == x)?.clone()))
    }

    fn require_inside(&self, x: &[f64], asked: &str) -> PyResult<()> {
        let (is_inside, domain) = self.with(|problem| Ok((problem.contains(x)?, problem.domain().name())))?;
        if is_inside || !x.iter().all(|x| x.is_finite()) {
            return Ok(());
        }
        Err(PyValueError::new_err(format!("{asked} was asked for at a point outside the domain {domain}")))
    }
}

type Array<'py> = Bound<'py, PyAny>;

#[pymethods]
impl Oracle {
    fn value(&self, x: &Array) -> PyResult<f64> {
        let x = self.layout.to_vec(x, "x")?;
        let fun = self.with(|problem| problem.value(&x))?;
        let last = &mut self.session().last;
        if last.x != x {
            *last = Evaluation { x, fun, grad: None, is_unread: false };
        }
        Ok(fun)
    }

    fn value_and_gradient<'py>(&self, x: &Array<'py>) -> PyResult<(f64, Array<'py>)> {
        let point = self.layout.to_vec(x, "x")?;
        self.require_inside(&point, "the gradient")?;
        let (fun, grad) = self.differentiate(point)?;
        Ok((fun, self.layout.owned_array(x.py(), grad)?))
    }

    fn hessp<'py>(&self, x: &Array<'py>, v: &Array) -> PyResult<Array<'py>> {
        let (point, v) = (self.layout.to_vec(x, "x")?, self.layout.to_vec(v, "v")?);
        self.require_inside(&point, "the Hessian's product")?;
        let (_, grad) = self.gradient_at(&point).map_or_else(|| self.differentiate(point.clone()), Ok)?;
        let mut product = vec![0.0; v.len()];
        let is_zero = v.iter().all(|v| *v == 0.0);
        if !is_zero && !self.with(|problem| problem.hessian_product(&point, &grad, &v, &mut product))? {
            let remedy = "give hessp, or keep v along the domain";
            return Err(PyValueError::new_err(format!("the Hessian's product is not finite at this point; {remedy}")));
        }
        self.layout.owned_array(x.py(), product)
    }

    fn prox<'py>(&self, x: &Array<'py>, g: &Array, step: f64) -> PyResult<Array<'py>> {
        let (point, g) = (self.layout.to_vec(x, "x")?, self.layout.to_vec(g, "g")?);
        let end = self.with(|problem| {
            let from = problem.mirror(&point)?;
            let mut to = from.clone();
            Ok(problem.mirror_step(&from, &g, step, &mut to)?.then(|| to.primal().to_vec()))
        })?;
        let missing = || PyValueError::new_err(format!("the proximal step of length {step} has no end; shorten it"));
        self.layout.owned_array(x.py(), end.ok_or_else(missing)?)
    }

    fn penalty(&self, x: &Array) -> PyResult<f64> {
        let x = self.layout.to_vec(x, "x")?;
        self.with(|problem| Ok(problem.penalty(&x)))
    }

    /// One of the geometry's functions, by its Python name.
    fn geometry<'py>(&self, name: &str, first: &Array<'py>, second: &Array<'py>) -> PyResult<Array<'py>> {
        self.with(|problem| Ok(apply(problem.geometry(), &self.layout, name, first, second)))?
    }

    fn uniform_convexity(&self, order: f64) -> PyResult<Option<f64>> {
        self.with(|problem| Ok(problem.geometry().uniform_convexity(order)))
    }

    /// The names of the domain and of the geometry.
    fn names(&self) -> PyResult<(&'static str, String)> {
        self.with(|problem| Ok((problem.domain().name(), problem.geometry().name())))
    }

    fn optimum<'py>(&self, py: Python<'py>) -> PyResult<Option<(Array<'py>, f64)>> {
        let optimum = self.with(|problem| Ok(problem.optimum().map(|(x, fun)| (x.to_vec(), fun))))?;
        optimum.map(|(x, fun)| Ok((self.layout.owned_array(py, x)?, fun))).transpose()
    }

    fn note(&self, step: Option<f64>, dual: Option<&Array>, lyapunov: Option<f64>) -> PyResult<()> {
        let dual = dual.map(|dual| self.layout.to_vec(dual, "dual")).transpose()?;
        self.with(|problem| {
            if let Some(step) = step {
                problem.note_step(step);
            }
            if let Some(dual) = &dual {
                problem.note_dual(dual);
            }
            if let Some(value) = lyapunov {
                problem.note_lyapunov(value);
            }
            Ok(())
        })
    }
}
