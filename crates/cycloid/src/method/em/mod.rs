//! The default for a Poisson inverse problem without a penalty: EM (Richardson-Lucy), stopped where the estimated
//! error of x is least.
//!
//! ```text
//! xₖ₊₁ = yₖ · Aᵀ(b/m)/Aᵀ1,    log yₖ₊₁ = log xₖ₊₁ + βₖ (log xₖ₊₁ − log xₖ),    βₖ = (k − 1)/(k + 2).
//! ```
//!
//! The minimiser is amplified noise, so the path matters and not its end. EM's path is a good one, since it sharpens
//! bright and faint parts at the same pace, and Nesterov's momentum in the geometry of entropy covers about k²/6 of its
//! steps in k. Unlike a quasi-Newton path it is also smooth in the counts, so their noise can be followed along it: the
//! method carries δy, the derivative of y along one draw of simulated noise.

mod noise;
mod risk;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use noise::NoiseLevel;
use risk::{Candidates, Choice};

use super::{AnyMethod, erased, resumable};
use crate::objective::nonnegative::{Counted, Energy, Response};
use crate::{Halt, Iterate, Method, Outlook, Problem, Reason};

/// Point sources go on sharpening without end. This many iterations go as far as 10,000 of plain EM.
const LAST_ITERATION: usize = 250;
/// No intensity falls below this share of the flat start, since a product could never leave zero.
const FLOOR: f64 = 1e-12;

struct Em {
    /// False if the user gave the number of iterations.
    stops_itself: bool,
}

/// The method, if the problem is one for it and the user has not asked for the minimiser.
pub(super) fn choose(problem: &mut Problem) -> Option<AnyMethod<'static>> {
    let default_stopping = problem.default_stopping;
    let counted = problem.objective().nonnegative()?.counted()?;
    let stops_itself = counted.acquisition().iterations.is_none();
    if stops_itself && !default_stopping {
        return None;
    }
    if stops_itself {
        counted.prepare();
    }
    problem.stay_interior = false;
    Some(erased(Em { stops_itself }))
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The steps since the start or the restart.
    k: usize,
    /// The last EM point. The iterate is y.
    x: Vec<f64>,
    tangent: Option<Tangent>,
}

/// The derivatives along the simulated noise, and what they say of the error.
#[derive(Serialize, Deserialize)]
struct Tangent {
    /// A standard normal number for each count.
    probe: Vec<f32>,
    x: Vec<f64>,
    y: Vec<f64>,
    grad: Vec<f64>,
    energies: Vec<Energy>,
    noise: NoiseLevel,
    candidates: Candidates,
}

fn counted<'p>(problem: &'p mut Problem) -> &'p mut dyn Counted {
    problem.objective().nonnegative().and_then(|objective| objective.counted()).expect("`auto` has checked")
}

impl Tangent {
    fn new(problem: &mut Problem) -> Self {
        let (n, counts) = (problem.dimension(), counted(problem).counts());
        let (len, noise) = (counts.len(), NoiseLevel::new(counts));
        Self {
            probe: (0..len).map(|_| problem.rng.sample(StandardNormal)).collect(),
            x: vec![0.0; n],
            y: vec![0.0; n],
            grad: vec![0.0; n],
            energies: vec![Energy::default(); len],
            noise,
            candidates: Candidates::new(counted(problem).acquisition().level),
        }
    }

    /// Takes note of the iterate that has just been evaluated.
    fn observe(&mut self, problem: &mut Problem, now: &Iterate, k: usize) {
        let Self { probe, y, grad, energies, noise, candidates, .. } = self;
        counted(problem).respond(Response { x: &now.x, probe, dx: y, dgrad: grad, energies });
        if k > 0 {
            noise.observe(counted(problem).counts(), energies);
        }
        candidates.observe(k, &now.x, y, noise.level(), k >= LAST_ITERATION);
    }

    /// Puts `now`, the iterate of step `last`, at the choice, and ends the run.
    fn conclude(&mut self, problem: &mut Problem, now: &mut Iterate, last: usize) -> Result<Halt, Halt> {
        let unprocessed = counted(problem).unprocessed(&self.probe);
        let Choice { k, x, share } = self.candidates.choose(unprocessed, self.noise.level());
        let message = if share < 1.0 {
            format!(
                "stopped at iteration {k} and went {:.0} % of the way to it from the input, where the estimated error \
                 is least: the blur is mild beside the white noise",
                100.0 * share
            )
        } else if k == last {
            format!(
                "stopped at iteration {k}, the last by default, where the estimated error was still falling; to go on, \
                 set the number of iterations"
            )
        } else {
            format!(
                "stopped at iteration {k}, whose estimated error is least: later ones gain less detail than they take \
                 up of white noise; for another, set the number of iterations"
            )
        };
        now.x = x;
        now.differentiate(problem)?;
        Ok(Halt::Ended(Reason::Whitened, message))
    }
}

impl Method for Em {
    type State = State;

    fn name(&self) -> String {
        if self.stops_itself { "em" } else { "em with a set number of iterations" }.into()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: EM with momentum in the geometry entropy".into())
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        now.outlook = Outlook::Unfinished;
        if counted(problem).acquisition().level == 0.0 {
            now.x.fill(0.0);
            now.differentiate(problem)?;
        }
        let mut tangent = self.stops_itself.then(|| Tangent::new(problem));
        if let Some(tangent) = &mut tangent {
            now.differentiate(problem)?;
            tangent.observe(problem, now, 0);
        }
        Ok(State { k: 0, x: now.x.clone(), tangent })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if let Some(tangent) = state.tangent.as_mut().filter(|tangent| tangent.candidates.is_settled()) {
            return Err(tangent.conclude(problem, now, state.k)?);
        }
        let acquisition = counted(problem).acquisition();
        let floor = (FLOOR * acquisition.level).max(f64::MIN_POSITIVE.sqrt());
        let momentum = state.k.saturating_sub(1) as f64 / (state.k + 2) as f64;
        for j in 0..now.x.len() {
            let rate = acquisition.preconditioner.get(j).unwrap_or(&1.0) / acquisition.sensitivity;
            let (y, factor) = (now.x[j], 1.0 - rate * now.grad[j]);
            let (old, new) = (state.x[j].max(floor), (y * factor).max(floor));
            let (growth, elasticity) = extrapolation(new / old, momentum);
            (state.x[j], now.x[j]) = (new, new * growth);
            if let Some(tangent) = &mut state.tangent {
                let change = if new > floor { tangent.y[j] * factor - y * rate * tangent.grad[j] } else { 0.0 };
                let relative = change / new - std::mem::replace(&mut tangent.x[j], change) / old;
                tangent.y[j] = growth * (change + new * elasticity * relative);
            }
        }
        state.k += 1;
        now.differentiate(problem)?;
        if let Some(tangent) = &mut state.tangent {
            tangent.observe(problem, now, state.k);
        }
        Ok(())
    }

    /// A small gap says nothing of the error of x, so it counts only at the start.
    fn confirm(&self, _: &mut Problem, state: &mut State, _: &mut Iterate) -> Result<bool, Halt> {
        Ok(self.stops_itself && state.k == 0)
    }

    resumable!();
}

/// ratio^β by its Padé approximant, which is cheap and stays bounded, and the derivative of its log in log ratio.
fn extrapolation(ratio: f64, beta: f64) -> (f64, f64) {
    let (above, below) = (ratio * (1.0 + beta) + (1.0 - beta), ratio * (1.0 - beta) + (1.0 + beta));
    (above / below, 4.0 * beta * ratio / (above * below))
}
