//! `auto` for mixtures, portfolios and designs: Newton's method on a working set, which leaves the problem to
//! quasi-Newton steps while the support is so wide that a round costs many gradients.

use serde::{Deserialize, Serialize};

use super::working_set::{WorkingSet, homogeneous};
use crate::descent::{Coordinates, Learner, Plan, Stall, noise};
use crate::method::resumable;
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// A round that costs more gradients than this is worth a try of quasi-Newton steps.
const DEAR_ROUND: f64 = 20.0;
/// A round of this many multiply-adds takes well under a millisecond, however cheap a gradient is.
const CHEAP_ROUND: f64 = 1e6;
/// Quasi-Newton steps must cut the gap tenfold for the price of this many rounds.
const ROUNDS_PER_DIGIT: f64 = 1.0;
/// The largest working set, whose three matrices take 400 MB. Wider supports stay with quasi-Newton steps.
const MOST_MEMBERS: usize = 4096;
/// The most weights of a user's start that are taken for the support.
const MOST_INHERITED: usize = 200;
/// A start where some weight's slope is this many times the mean is mixed with the same share of equal weights.
const STEEP_START: f64 = 100.0;
/// The run has stalled after this many rounds that lowered neither f nor the gap.
const MOST_IDLE: usize = 5;

pub struct Newton;

#[derive(Serialize, Deserialize)]
pub struct State {
    set: WorkingSet,
    rounds: usize,
    stall: Stall,
    wide: Option<WideSupport>,
}

/// The quasi-Newton steps that are taken while the support is wide.
#[derive(Serialize, Deserialize)]
struct WideSupport {
    learner: Learner,
    is_running: bool,
    /// The gap when it last fell tenfold, and the points tried by then.
    gap: f64,
    trials: usize,
}

/// The multiply-adds of a round on this many weights, and those of a gradient.
fn costs(problem: &mut Problem, members: usize) -> (f64, f64) {
    let costs = homogeneous(problem).costs(members);
    (costs.hessian + (members as f64).powi(3), costs.gradient)
}

fn gap(problem: &Problem, now: &Iterate) -> f64 {
    problem.gap(now.fun).unwrap_or(f64::INFINITY)
}

impl WideSupport {
    fn begin(problem: &mut Problem, now: &mut Iterate) -> Result<Self, Halt> {
        let plan = Plan { model_weights: Some(&[]), ..Plan::for_function(problem, Coordinates::Projected) };
        Ok(Self { learner: Learner::start(problem, now, &plan)?, is_running: true, gap: gap(problem, now), trials: 0 })
    }

    /// One step. False if Newton's method should take over.
    fn step(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let support = now.x.iter().filter(|&&x| x > 0.0).count();
        let (round, gradient) = costs(problem, support);
        let spent = (self.learner.descent.trials - self.trials) as f64;
        if support < MOST_MEMBERS && spent > (ROUNDS_PER_DIGIT * round / gradient).max(DEAR_ROUND) {
            return Ok(false);
        }
        match self.learner.step(problem, now) {
            Err(Halt::Ended(crate::Reason::Stalled, _)) if support < MOST_MEMBERS => return Ok(false),
            outcome => outcome?,
        }
        self.learner.aim(problem, now)?;
        if gap(problem, now) <= 0.1 * self.gap {
            (self.gap, self.trials) = (gap(problem, now), self.learner.descent.trials);
        }
        Ok(true)
    }
}

impl Method for Newton {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let newton = "auto: Newton on a working set, in the geometry of the objective's own Hessian";
        Some(match &state.wide {
            Some(wide) => format!("{newton} ({} rounds), and {}", state.rounds, wide.learner.describe()),
            None => newton.into(),
        })
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let (degree, equal) = (homogeneous(problem).degree(), (problem.dimension() as f64).recip());
        if now.grad.iter().zip(&now.x).any(|(g, x)| -g > STEEP_START * degree && STEEP_START * x < equal) {
            now.x.iter_mut().for_each(|x| *x += (equal - *x) / STEEP_START);
            now.differentiate(problem)?;
        }
        let mut set = WorkingSet::default();
        set.restart(&now.x, MOST_INHERITED);
        Ok(State { set, rounds: 0, stall: Stall::after(MOST_IDLE), wide: None })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if let Some(wide) = state.wide.as_mut().filter(|wide| wide.is_running) {
            wide.is_running = wide.step(problem, now)?;
            if wide.is_running {
                return Ok(());
            }
            state.set.restart(&now.x, MOST_MEMBERS);
        }
        let members = state.set.recruit(now, homogeneous(problem).degree());
        let (round, gradient) = costs(problem, members);
        let is_dear = round > CHEAP_ROUND.max(DEAR_ROUND * gradient);
        if (is_dear && state.wide.is_none()) || members > 2 * MOST_MEMBERS {
            let wide = state.wide.insert(WideSupport::begin(problem, now)?);
            wide.learner.step(problem, now)?;
            return wide.learner.aim(problem, now);
        }
        if !state.set.advance(problem, now)? || state.stall.has_ceased(now.fun, noise(problem, now), gap(problem, now))
        {
            return Err(Halt::stalled("Newton's method has reached the limit that rounding sets"));
        }
        state.rounds += 1;
        now.outlook = Outlook::Unknown;
        Ok(())
    }

    resumable!();
}
