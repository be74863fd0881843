//! A model of the engine as a Python object, which owns references to the arrays that the model borrows.

use std::sync::Mutex;

use cycloid::model::Regression;
use cycloid::{Error, Model, Objective, Solution, Threads};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::borrowed::{BorrowedArrays, Pointers};
use crate::error::OrRaise;
use crate::solve::{Outcome, Settings, Signals};

/// What Python needs to know of a model beyond solving it.
pub trait Exposed: Model + Send {
    /// The shape of x in Python.
    fn layout(&self) -> Layout {
        Layout::real(&[self.start().len()])
    }

    /// Adds the model's own fields to the result whose point is `x`.
    fn describe(&self, _x: &[f64], _fields: &Bound<PyDict>) -> PyResult<()> {
        Ok(())
    }

    /// For the functions that only regressions have.
    fn regression(&self) -> Option<&Regression<'_>> {
        None
    }
}

/// Each field borrows from the next, and they are dropped in this order. No `'static` borrow may leave this file.
#[pyclass(name = "Model", module = "cycloid._native", frozen)]
pub struct NativeModel {
    evaluator: Mutex<Option<Evaluator>>,
    model: Box<dyn Exposed>,
    _arrays: Vec<Py<PyAny>>,
    pointers: Vec<Pointers>,
    layout: Layout,
}

/// The scratch and the threads of `value_and_grad`, kept between calls.
struct Evaluator {
    objective: Box<dyn Objective + Send>,
    made_for: Pool,
}

/// Which threads an evaluator has. They do not survive `fork`.
#[derive(Clone, Copy, PartialEq)]
struct Pool {
    threads: Option<usize>,
    process: u32,
}

impl NativeModel {
    /// The model that `build` makes from borrowed arrays.
    pub fn new(build: impl for<'a> FnOnce(&'a BorrowedArrays) -> PyResult<Box<dyn Exposed + 'a>>) -> PyResult<Self> {
        let borrowed = BorrowedArrays::default();
        // SAFETY: the model is `Send` and `borrowed` is not `Sync`, so it can only hold its arrays, which are
        // kept until after it is dropped.
        let model = unsafe { std::mem::transmute::<Box<dyn Exposed + '_>, Box<dyn Exposed>>(build(&borrowed)?) };
        Ok(Self {
            evaluator: Mutex::default(),
            layout: model.layout(),
            model,
            pointers: borrowed.take_pointers(),
            _arrays: borrowed.into_arrays(),
        })
    }

    /// Refuses to go on with sparse matrices whose entries have moved.
    pub fn require_unchanged(&self, py: Python<'_>) -> PyResult<()> {
        self.pointers.iter().try_for_each(|pointers| pointers.require_unchanged(py))
    }

    pub fn model(&self) -> &dyn Exposed {
        &*self.model
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    fn new_evaluator(&self, made_for: Pool) -> Evaluator {
        let objective = self.model.objective(&Threads::new(made_for.threads));
        // SAFETY: it borrows the boxed model, which does not move, and it is dropped first.
        let objective =
            unsafe { std::mem::transmute::<Box<dyn Objective + Send + '_>, Box<dyn Objective + Send>>(objective) };
        Evaluator { objective, made_for }
    }
}

/// Solves a model from `x0` or from its plain start.
pub fn run(
    model: &dyn Model,
    x0: Option<&[f64]>,
    layout: &Layout,
    settings: &Settings,
    signals: &mut Signals,
) -> Result<Solution, Error> {
    let solver = cycloid::solve(model);
    let solver = if let Some(x0) = x0 { solver.start(x0) } else { solver };
    settings.run(solver, Some(&model.domain()), layout, signals)
}

#[pymethods]
impl NativeModel {
    fn solve<'py>(&self, py: Python<'py>, x0: Option<&Bound<PyAny>>, settings: Settings) -> PyResult<Outcome<'py>> {
        self.require_unchanged(py)?;
        let x0 = x0.map(|x0| self.layout.to_vec(x0, "x0")).transpose()?;
        let mut signals = Signals::default();
        let solution =
            py.detach(|| run(self.model(), x0.as_deref(), &self.layout, &settings, &mut signals)).or_raise()?;
        let own = PyDict::new(py);
        self.model.describe(&solution.x, &own)?;
        let (fields, exception) = signals.outcome(py, solution, &self.layout)?;
        fields.update(own.as_mapping())?;
        Ok((fields, exception))
    }

    fn value_and_grad<'py>(&self, x: &Bound<'py, PyAny>, threads: Option<usize>) -> PyResult<(f64, Bound<'py, PyAny>)> {
        let (py, x) = (x.py(), self.layout.to_vec(x, "x")?);
        self.require_unchanged(py)?;
        let made_for = Pool { threads, process: std::process::id() };
        // Never waited for: a thread that finds the evaluator taken makes its own.
        let kept = self.evaluator.try_lock().ok().and_then(|mut kept| kept.take());
        let mut evaluator =
            kept.filter(|kept| kept.made_for == made_for).unwrap_or_else(|| self.new_evaluator(made_for));
        let mut grad = vec![0.0; x.len()];
        let value = py.detach(|| evaluator.objective.eval(&x, Some(&mut grad))).or_raise()?;
        if let Ok(mut kept) = self.evaluator.try_lock() {
            *kept = Some(evaluator);
        }
        Ok((value, self.layout.owned_array(py, grad)?))
    }
}
