//! Regressions along a falling penalty.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use cycloid::model::{Folds, PathPlan, Penalties, Penalty, Regression, Split};
use cycloid::{Error, Interrupted, Solution, Threads};
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::regression_of;
use crate::error::OrRaise;
use crate::model::{Exposed, NativeModel, run};
use crate::solve::{Settings, Signals, fields};

#[derive(FromPyObject)]
pub enum GivenPenalties {
    Count(usize),
    Pairs(Vec<(f64, f64)>),
}

#[derive(FromPyObject)]
pub enum GivenFolds {
    Count(usize),
    Labels(Vec<usize>),
    Splits(Vec<(Vec<usize>, Vec<usize>)>),
}

fn plan(penalties: GivenPenalties, folds: Option<GivenFolds>, seed: u64) -> PathPlan {
    let mut plan = PathPlan::new(match penalties {
        GivenPenalties::Count(count) => Penalties::Chosen(count),
        GivenPenalties::Pairs(pairs) => {
            Penalties::Given(pairs.into_iter().map(|(l1, l2)| Penalty { l1, l2 }).collect())
        }
    });
    plan.folds = folds.map(|folds| match folds {
        GivenFolds::Count(count) => Folds::Random { count, seed },
        GivenFolds::Labels(labels) => Folds::Labels(labels),
        GivenFolds::Splits(pairs) => {
            Folds::Splits(pairs.into_iter().map(|(train, test)| Split { train, test }).collect())
        }
    });
    plan
}

/// The fields of each fit, those of the cross-validation, and the exception that cut the work short.
type Traced<'py> = (Vec<Bound<'py, PyDict>>, Bound<'py, PyDict>, Option<Py<PyBaseException>>);

#[pyfunction]
pub fn path<'py>(
    py: Python<'py>,
    model: &NativeModel,
    penalties: GivenPenalties,
    folds: Option<GivenFolds>,
    rule: &str,
    settings: Settings,
) -> PyResult<Traced<'py>> {
    let (layout, model) = (model.layout(), regression_of(py, model)?);
    let mut plan = plan(penalties, folds, settings.seed.unwrap_or(0));
    plan.rule = rule.parse().or_raise()?;
    let (signals, caller, has_stopped) =
        (Mutex::new(Signals::default()), std::thread::current().id(), AtomicBool::new(false));
    // Python runs a signal's handler on the calling thread alone, which then stops the folds on the others.
    let fit = |model: &Regression, start: &[f64]| -> Result<Solution, Error> {
        if has_stopped.load(Ordering::Relaxed) {
            return Err(Error::User(Interrupted.into()));
        }
        let Some(mut signals) = (std::thread::current().id() == caller).then(|| signals.lock().ok()).flatten() else {
            return run(model, Some(start), layout, &settings, &mut Signals::default());
        };
        let outcome = run(model, Some(start), layout, &settings, &mut signals);
        has_stopped.store(signals.interrupted(), Ordering::Relaxed);
        outcome
    };
    let outcome = py.detach(|| model.trace(&plan, &Threads::new(settings.threads), fit));
    let was_interrupted = outcome.as_ref().is_ok_and(|path| path.is_interrupted);
    let exception = signals.into_inner().ok().and_then(|mut signals| signals.exception(py, was_interrupted));
    let verdict = PyDict::new(py);
    if outcome.is_err() && exception.is_some() {
        return Ok((Vec::new(), verdict, exception));
    }
    let path = outcome.or_raise()?;
    let describe = |(solution, Penalty { l1, l2 }): (Solution, Penalty)| {
        let x = solution.x.clone();
        let fields = fields(py, solution, layout)?;
        fields.set_item("l1", l1)?;
        fields.set_item("l2", l2)?;
        fields.set_item("standardize", path.model.is_standardised())?;
        model.describe(&x, &fields).map(|()| fields)
    };
    let fits = path.fits.into_iter().zip(path.penalties).map(describe).collect::<PyResult<_>>()?;
    if let Some(validation) = path.validation {
        verdict.set_item("deviance", validation.mean)?;
        verdict.set_item("standard_error", validation.standard_error)?;
        verdict.set_item("fold_deviance", validation.scores)?;
        verdict.set_item("best", validation.best)?;
        verdict.set_item("unconverged", validation.unconverged)?;
    }
    Ok((fits, verdict, exception))
}
