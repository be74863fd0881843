//! Quasi-Newton descent and its parts: the memory, the line search and the search for negative curvature.

mod face;
mod iteration;
pub mod line_search;
pub mod memory;
mod metric;
pub mod saddle;
pub mod subspace;

pub use iteration::Descent;

use crate::{Halt, Iterate, Problem};

pub const FLATNESS: f64 = 0.9;
/// The most steps of the probe that checks another method's answer.
const PROBE_STEPS: usize = 20;

/// Forty pairs, but fewer where they would outweigh a cheap f: ten lose little and cost a quarter.
pub fn pairs_for(n: usize) -> usize {
    (400_000 / n).clamp(10, 40)
}

/// Where a few quasi-Newton steps from `from` end; `None` if they gain more than the accuracy asked for.
pub(crate) fn probe(problem: &mut Problem, from: &Iterate) -> Result<Option<Iterate>, Halt> {
    let steps = PROBE_STEPS.min(2 * problem.dimension() + 2);
    let (mut descent, mut now) = (Descent::new(problem, steps.min(pairs_for(problem.dimension()))), from.clone());
    for _ in 0..steps {
        descent.aim(problem, &mut now);
        if descent.search(problem, &mut now, FLATNESS)?.is_none() {
            break;
        }
        if from.fun - now.fun > problem.accuracy {
            return Ok(None);
        }
        descent.learn(&now);
    }
    Ok(Some(now))
}
