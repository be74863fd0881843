//! The one quasi-Newton descent, over a chart of the domain and a first metric.
//!
//! A [chart](chart) turns the domain into at most a box. A [`Metric`] turns the slope there into a direction, with the
//! help of the last few steps. [`Descent`] searches along it, learns from the step, and knows when it has stalled.
//! A [`Learner`] is a descent with the metrics for a function; a model may bring a metric of its own.

mod calibration;
pub mod chart;
mod face;
mod frame;
mod iteration;
mod learner;
pub mod line_search;
pub mod memory;
mod metric;
pub mod saddle;
mod stall;
pub mod subspace;

pub use chart::Coordinates;
pub use frame::Landing;
pub use iteration::{Aim, Descent, Metric, Step, noise};
pub use learner::{Learner, Plan};
pub use stall::Stall;

use iteration::CLEAR_OF_NOISE;

use crate::{Halt, Iterate, Problem, Reason};

/// The most steps of the probe that checks a method's answer.
const PROBE_STEPS: usize = 20;

/// Where a few quasi-Newton steps from `from` end, in scales that are measured there; `None` if they gain more than
/// the accuracy asked for.
pub fn probe(problem: &mut Problem, from: &Iterate) -> Result<Option<Iterate>, Halt> {
    let (steps, mut now) = (PROBE_STEPS.min(2 * problem.dimension() + 2), from.clone());
    let usual = Plan::for_function(problem, Coordinates::Projected);
    let plan = Plan { pairs: steps.min(usual.pairs), patience: 0, uses_hessian: false, ..usual };
    let mut learner = Learner::start(problem, &mut now, &plan)?;
    learner.calibrate(problem, &now)?;
    for _ in 0..steps {
        let before = now.fun;
        match learner.step(problem, &mut now) {
            Err(Halt::Ended(Reason::Stalled, _)) => break,
            outcome => outcome?,
        }
        if from.fun - now.fun > problem.accuracy.max(CLEAR_OF_NOISE * problem.noise()) {
            return Ok(None);
        }
        // Differences have no more to say where the values are flat.
        if !problem.has_exact_gradient()
            && before - now.fun <= noise(problem, &now)
            && !learner.descent.memory.is_empty()
        {
            break;
        }
    }
    Ok(Some(now))
}

/// Measures the curvature of f along each variable at `now`, for [`Problem::curvature_along`].
pub fn measure_scales(problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
    let mut frame = frame::Frame::new(problem, Coordinates::Projected, now)?;
    calibration::measure(problem, &mut frame, now).map(drop)
}
