//! `auto` for mixtures, portfolios and designs: Newton's method on a working set, which lends the problem to the
//! quasi-Newton relay while the support is so wide that a round costs many gradients.

use super::chart::Leg;
use super::relay::{self, Relay};
use super::working_set::{WorkingSet, homogeneous};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// A round that costs more gradients than this is worth a try of the relay.
const DEAR_ROUND: f64 = 20.0;
/// A round of this many multiply-adds takes well under a millisecond, however cheap a gradient is.
const CHEAP_ROUND: f64 = 1e6;
/// The relay must cut the gap tenfold for the price of this many rounds.
const ROUNDS_PER_DIGIT: f64 = 1.0;
/// The largest working set, whose three matrices take 400 MB. Wider supports stay with the relay.
const MOST_MEMBERS: usize = 4096;
/// The most weights of a user's start that are taken for the support.
const MOST_INHERITED: usize = 200;
/// A start where some weight's slope is this many times the mean is mixed with the same share of equal weights.
const STEEP_START: f64 = 100.0;
/// The run has stalled after this many rounds that lowered neither f nor the gap.
const MOST_IDLE: usize = 5;

pub struct Newton;

pub struct State {
    set: WorkingSet,
    rounds: usize,
    idle: usize,
    relay: Option<Loan>,
}

struct Loan {
    state: relay::State,
    is_running: bool,
    /// The gap when it last fell tenfold, and the gradients taken by then.
    milestone: (f64, usize),
}

/// The multiply-adds of a round on this many weights, and those of a gradient.
fn costs(problem: &mut Problem, members: usize) -> (f64, f64) {
    let costs = homogeneous(problem).costs(members);
    (costs.hessian + (members as f64).powi(3), costs.gradient)
}

fn gap(problem: &Problem, now: &Iterate) -> f64 {
    problem.gap(now.fun).unwrap_or(f64::INFINITY)
}

impl Loan {
    fn begin(problem: &mut Problem, now: &mut Iterate) -> Result<Self, Halt> {
        let state = Relay::new(Leg::Projected, problem.dimension()).start(problem, now)?;
        Ok(Self { state, is_running: true, milestone: (gap(problem, now), problem.counts.njev) })
    }

    /// One step of the relay. False if Newton's method should take over.
    fn step(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let support = now.x.iter().filter(|&&x| x > 0.0).count();
        let (round, gradient) = costs(problem, support);
        let spent = (problem.counts.njev - self.milestone.1) as f64;
        if support < MOST_MEMBERS && spent > (ROUNDS_PER_DIGIT * round / gradient).max(DEAR_ROUND) {
            return Ok(false);
        }
        match self.state.step(problem, now) {
            Err(Halt::Ended(crate::Reason::Stalled, _)) if support < MOST_MEMBERS => return Ok(false),
            outcome => outcome?,
        }
        if gap(problem, now) <= 0.1 * self.milestone.0 {
            self.milestone = (gap(problem, now), problem.counts.njev);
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
        Some(match &state.relay {
            Some(loan) => format!("{newton} ({} rounds), and {}", state.rounds, loan.state.describe()),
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
        Ok(State { set, rounds: 0, idle: 0, relay: None })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if let Some(loan) = state.relay.as_mut().filter(|loan| loan.is_running) {
            loan.is_running = loan.step(problem, now)?;
            if loan.is_running {
                return Ok(());
            }
            state.set.restart(&now.x, MOST_MEMBERS);
        }
        let members = state.set.recruit(now, homogeneous(problem).degree());
        let (round, gradient) = costs(problem, members);
        let is_dear = round > CHEAP_ROUND.max(DEAR_ROUND * gradient);
        if (is_dear && state.relay.is_none()) || members > 2 * MOST_MEMBERS {
            return state.relay.insert(Loan::begin(problem, now)?).state.step(problem, now);
        }
        let before = (now.fun, gap(problem, now));
        let has_moved = state.set.advance(problem, now)?;
        state.idle = if now.fun < before.0 && gap(problem, now) < before.1 { 0 } else { state.idle + 1 };
        if !has_moved || state.idle > MOST_IDLE {
            return Err(Halt::stalled("Newton's method has reached the limit that rounding sets"));
        }
        state.rounds += 1;
        now.outlook = Outlook::Unknown;
        Ok(())
    }
}
