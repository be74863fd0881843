//! `cycloid.Schedule` as a schedule of the engine.

use cycloid::Schedule;
use cycloid::formula::TimeFormula;
use cycloid::schedule::{self, Condition, Dilated};
use pyo3::exceptions::PyZeroDivisionError;
use pyo3::prelude::*;

use crate::array::scalar;
use crate::error::{OrRaise, call_python};

/// What a `cycloid.Schedule` holds: where it comes from, and the clocks that dilate it, innermost first.
#[derive(FromPyObject)]
pub struct Recipe(Source, Vec<Clock>);

#[derive(FromPyObject)]
enum Source {
    Text(String),
    Functions([Py<PyAny>; 3]),
}

#[derive(FromPyObject)]
enum Clock {
    Formula(String),
    WithRate(Py<PyAny>, Py<PyAny>),
}

fn at(function: &Py<PyAny>, py: Python<'_>, t: f64) -> PyResult<f64> {
    scalar(&function.bind(py).call1((t,))?, "a function of time")
}

impl Recipe {
    pub fn build(self) -> PyResult<Box<dyn Schedule + Send>> {
        let mut schedule = match self.0 {
            Source::Text(text) => schedule::parse(&text).or_raise()?,
            Source::Functions([alpha, beta, gamma]) => Box::new(schedule::from_fn(move |t| {
                call_python(|py| Ok([at(&alpha, py, t)?, at(&beta, py, t)?, at(&gamma, py, t)?]))
            })),
        };
        for clock in self.1 {
            schedule = match clock {
                Clock::Formula(text) => {
                    let formula = TimeFormula::new(&text).or_raise()?;
                    Box::new(Dilated::new(schedule, move |t| Ok(formula.value_and_rate(t))))
                }
                Clock::WithRate(time, rate) => Box::new(Dilated::new(schedule, move |t| {
                    call_python(|py| match at(&rate, py, t) {
                        // A clock such as √t is read at 0, where Python cannot write its rate.
                        Err(error) if t == 0.0 && error.is_instance_of::<PyZeroDivisionError>(py) => {
                            Ok((at(&time, py, t)?, f64::INFINITY))
                        }
                        rate => Ok((at(&time, py, t)?, rate?)),
                    })
                })),
            };
        }
        Ok(schedule)
    }
}

/// The schedule that a `cycloid.Schedule` stands for.
pub fn schedule(given: &Bound<PyAny>) -> PyResult<Box<dyn Schedule + Send>> {
    given.getattr("_recipe")?.extract::<Recipe>()?.build()
}

/// ∫e^α and ∫e^(α+β) between two times.
#[pyfunction]
pub fn schedule_integrals(recipe: Recipe, start: f64, end: f64) -> PyResult<(f64, f64)> {
    let schedule = recipe.build()?;
    Ok((schedule.drift(start, end).or_raise()?, schedule.kick(start, end).or_raise()?))
}

/// α, β and γ at each time.
#[pyfunction]
pub fn schedule_at(recipe: Recipe, times: Vec<f64>) -> PyResult<Vec<[f64; 3]>> {
    let schedule = recipe.build()?;
    times.iter().map(|&t| schedule.at(t).map(|at| [at.alpha, at.beta, at.gamma]).or_raise()).collect()
}

/// The fields of each `cycloid.Violation`.
#[pyfunction]
pub fn check_schedule(recipe: Recipe, start: f64, end: f64) -> PyResult<Vec<(&'static str, f64, String)>> {
    let violations = schedule::check_ideal(&*recipe.build()?, start, end).or_raise()?;
    let name = |condition| if condition == Condition::Beta { "beta" } else { "gamma" };
    Ok(violations.iter().map(|found| (name(found.condition), found.t, found.to_string())).collect())
}
