//! `quasi-newton`, which is what `auto` runs on a function: the [descent](crate::descent) in the chart and the metric
//! that suit the domain and the geometry, with an accelerated safeguard.
//!
//! While the gradient falls more slowly than 1/k², every twentieth iteration adds a step of Nesterov's method. The
//! energy A(f − f*) + D(x*, z) of those steps only needs f not to rise between them, so for a convex f the whole keeps
//! the rate O(1/k²).

use serde::{Deserialize, Serialize};

use super::nesterov::Momentum;
use super::{Choice, Spelling, resumable};
use crate::descent::{Coordinates, Learner, Plan, chart};
use crate::objective::Certificate;
use crate::objective::nonnegative::Unknowns;
use crate::spec::Entry;
use crate::{Domain, Halt, Iterate, Method, Problem, Reason};

pub(super) const SPELLING: Spelling = Entry { name: "quasi-newton", keys: &[], build: |_| Ok(Choice::QuasiNewton) };

const SAFEGUARD_PERIOD: usize = 20;
/// The gap of a Poisson model says little at first, while root coordinates give the better image.
const PATIENCE_WITH_INTENSITIES: usize = 150;

pub(super) struct QuasiNewton {
    name: &'static str,
}

impl QuasiNewton {
    /// The method under this name. It may land on the boundary, unless the user has named a geometry that cannot.
    pub fn on(problem: &mut Problem, name: &'static str) -> Self {
        problem.stay_interior = problem.geometry_is_chosen();
        let unknowns = problem.objective().nonnegative().map(|objective| objective.unknowns());
        problem.keeps_zeros = matches!(unknowns, Some(Unknowns::Intensities { .. })) && !problem.stay_interior;
        Self { name }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    learner: Learner,
    safeguard: Option<Safeguard>,
    /// The geometry that the steps follow, where they follow one.
    geometry: String,
}

#[derive(Serialize, Deserialize)]
struct Safeguard {
    momentum: Momentum,
    steps: usize,
    /// The norm of the free gradient at the start, and its least value since.
    first_slope: f64,
    least_slope: f64,
}

impl Safeguard {
    fn new(problem: &mut Problem, now: &Iterate, first_slope: f64) -> Result<Self, Halt> {
        Ok(Self { momentum: Momentum::new(problem, now, None)?, steps: 0, first_slope, least_slope: f64::INFINITY })
    }

    /// Takes an accelerated step if one is due. True if that has lowered `now`.
    fn advance(&mut self, problem: &mut Problem, now: &mut Iterate, slope: f64) -> Result<bool, Halt> {
        self.least_slope = self.least_slope.min(slope);
        let rounds = ((now.k + 1) / SAFEGUARD_PERIOD) as f64;
        if !(now.k + 1).is_multiple_of(SAFEGUARD_PERIOD) || self.least_slope <= self.first_slope / (rounds * rounds) {
            return Ok(false);
        }
        match self.momentum.advance(problem, now) {
            Err(Halt::Ended(Reason::Stalled, _)) => return Ok(false),
            outcome => outcome?,
        }
        self.steps += 1;
        let next = &mut self.momentum.next;
        if next.fun < now.fun {
            next.differentiate(problem)?;
        }
        let is_lower = next.fun < now.fun && next.has_grad;
        if is_lower {
            now.take_point(next);
        }
        Ok(is_lower)
    }
}

/// Whether the domain's charts cannot stand for the geometry. With an l1 term, that of the orthant is a plain box.
fn takes_mirror_steps(problem: &mut Problem) -> bool {
    let has_orthant = problem.region.blocks().any(|(_, block)| *block == Domain::Orthant);
    !problem.geometry().is_native() || (has_orthant && !problem.l1().is_empty() && !problem.reaches_boundary())
}

fn start_learner(problem: &mut Problem, now: &mut Iterate) -> Result<Learner, Halt> {
    if takes_mirror_steps(problem) {
        return Learner::start(problem, now, &Plan::for_function(problem, Coordinates::Mirror));
    }
    let usual = Plan::for_function(problem, Coordinates::Projected);
    if let Some(Unknowns::Intensities { preconditioner, pairs }) =
        problem.objective().nonnegative().map(|f| f.unknowns())
    {
        // Root coordinates could never leave the zeros of an earlier answer.
        let coordinates = if now.x.contains(&0.0) { Coordinates::Projected } else { Coordinates::Root };
        let plan = Plan {
            coordinates,
            pairs,
            patience: PATIENCE_WITH_INTENSITIES,
            model_weights: Some(&preconditioner),
            ..usual
        };
        return Learner::start(problem, now, &plan);
    }
    let is_model = problem.objective().certificate() != Certificate::None && !problem.domain().is_rectangular();
    Learner::start(problem, now, &Plan { model_weights: is_model.then_some(&[]), ..usual })
}

/// The geometry that the charts or the mirror steps realise.
fn followed_geometry(problem: &mut Problem) -> String {
    let is_flat = problem.geometry_is_chosen() && problem.geometry().is_quadratic();
    if takes_mirror_steps(problem) || (is_flat && !chart::has_factors(problem)) {
        return problem.geometry().name();
    }
    let name = |(_, block): (_, &Domain)| match block {
        Domain::Orthant | Domain::Simplex => "entropy",
        Domain::Psd(_) | Domain::Spectraplex(_) => "von-neumann",
        _ => "euclidean",
    };
    problem.region.blocks().map(name).collect::<Vec<_>>().join(" x ")
}

impl Method for QuasiNewton {
    type State = State;

    fn name(&self) -> String {
        self.name.into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let mut words = format!("{}: {}", self.name, state.learner.describe());
        if state.learner.follows_geometry() {
            words += &format!(" in the geometry {}", state.geometry);
        }
        if let Some(Safeguard { steps: steps @ 1.., .. }) = state.safeguard {
            words += &format!(", with {steps} accelerated safeguard steps");
        }
        Some(words)
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        if !problem.l1().is_empty() && (chart::has_factors(problem) || problem.domain().is_curved()) {
            problem.require_proximal_step()?;
        }
        let mut learner = start_learner(problem, now)?;
        learner.aim(problem, now)?;
        // Mirror steps cannot leave the boundary on which the charts of weights and matrices land.
        let frame = &learner.descent.frame;
        let is_flat = frame.is_cartesian(problem) && (problem.geometry().is_quadratic() || !problem.l1().is_empty());
        let has_safeguard = is_flat || frame.coordinates == Coordinates::Mirror;
        let safeguard =
            has_safeguard.then(|| Safeguard::new(problem, now, frame.squared_slope().sqrt())).transpose()?;
        Ok(State { learner, safeguard, geometry: followed_geometry(problem) })
    }

    fn step(
        &self,
        problem: &mut Problem,
        State { learner, safeguard, .. }: &mut State,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        learner.step(problem, now)?;
        if let Some(safeguard) = safeguard
            && safeguard.advance(problem, now, learner.descent.frame.squared_slope().sqrt())?
        {
            learner.follow(problem, now)?;
        }
        learner.aim(problem, now)
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        state.learner.confirm(problem, now)
    }

    fn is_always_resumable(&self) -> bool {
        true
    }

    resumable!();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::Euclidean;
    use crate::objective::from_fn;

    /// Whatever the steps in between do, short of raising f. Here they do nothing.
    #[test]
    fn the_safeguard_alone_keeps_the_accelerated_rate() {
        // Curvatures at every scale below L = 1, so that gradient descent has only the rate 1/k.
        let curvatures: Vec<f64> = (0..40).map(|i| 0.5_f64.powi(i)).collect();
        let mut f = from_fn(|x, grad| {
            grad.iter_mut().zip(x).zip(&curvatures).for_each(|((grad, x), c)| *grad = c * x);
            0.5 * crate::vector::dot(x, grad)
        });
        let mut h = Euclidean::on(Domain::Reals, 40).unwrap();
        let (mut problem, mut now) = (Problem::new(&mut f, &mut h, vec![1.0; 40]).unwrap(), Iterate::at(vec![1.0; 40]));
        now.differentiate(&mut problem).unwrap();
        let mut safeguard = Safeguard::new(&mut problem, &now, 1.0).unwrap();
        for k in 0..2000 * SAFEGUARD_PERIOD {
            now.k = k;
            safeguard.advance(&mut problem, &mut now, f64::INFINITY).unwrap();
            // 2L‖x₀ − x*‖²/steps², with a step that backtracking may have halved.
            assert!(now.fun <= 4.0 * 40.0 / (safeguard.steps as f64).powi(2), "{} after {k} iterations", now.fun);
        }
        assert_eq!(safeguard.steps, 2000);
    }
}
