//! Sequential quadratic programming (Wilson, 1963; Han, 1977; Powell, 1978), the same at every size.
//!
//! Each step minimises a quadratic model of the Lagrangian under the linearised constraints, and is searched on an
//! exact penalty function. With S the scale of f, a point passes the test if
//!
//! 1. every row holds to `tol`, in its own units where those are small;
//! 2. the step and the multipliers put f within tol·S of its value at the solution, and so did the step before;
//! 3. the gradient of the Lagrangian gains no more than √tol·S over a move as large as x, whatever the model is;
//! 4. the Lagrangian does not curve down along the constraints;
//! 5. nor does it fall along a variable that has hardly moved, whose size may be wrong.

use super::differences::Differences;
use super::direction::{Direction, FULL_PRICE};
use super::recovery::{NEARLY_FEASIBLE, wrong_derivative};
use super::site::{Site, penalty};
use super::state::{AT_STALL, State};
use crate::method::resumable;
use crate::vector::{max_abs, norm, squared_distance, sum_pairs};
use crate::{Error, Halt, Iterate, Method, Outlook, Problem};

/// A point this far within the accuracy passes without a second one.
const CLEARLY: f64 = 1e-4;
/// The run has stalled after this many idle steps in a row.
const MOST_IDLE: usize = 8;
/// The violation is stationary if the step promises to remove no more than this share of it.
const STATIONARY: f64 = 1e-9;
/// A point or a value this many times larger than at the start has run away, if it is not feasible.
const RUNAWAY: f64 = 1e12;
/// The same constraints give values this close on any machine.
const AGREEMENT: f64 = 1e-9;

pub(crate) struct Sqp {
    pub gtol: Option<f64>,
    pub central_differences: bool,
}

impl State {
    /// Whether the constraints are violated, and no step is expected to change that.
    fn is_stuck_outside(&self, problem: &Problem) -> bool {
        let violation = penalty(problem, &self.weights, &self.here.values);
        self.direction.is_elastic
            && self.price == FULL_PRICE
            && self.direction.decrease <= STATIONARY * violation
            && self.direction.slope <= STATIONARY.sqrt() * violation
    }

    fn has_run_away(&self, problem: &Problem) -> bool {
        let first = max_abs(problem.x0()).max(1.0);
        let is_far =
            self.here.x.iter().zip(&self.units.least_sizes).any(|(x, size)| x.abs() > RUNAWAY * size.max(first));
        (is_far || self.units.has_plunged(self.here.fun, RUNAWAY))
            && self.units.worst(problem, &self.here.values).1 > NEARLY_FEASIBLE
    }

    /// Takes up a state from a checkpoint, unless that was written under other constraints.
    fn verify(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        if std::mem::replace(&mut self.is_verified, true) {
            return Ok(());
        }
        let (values, stored) = (problem.constraints.values(&self.here.x)?, &self.here.values);
        let agrees = values.len() == stored.len()
            && squared_distance(&values, stored).sqrt() <= AGREEMENT * norm(&self.units.of_rows);
        if !(agrees && self.units.has_bounds_of(problem)) {
            let cause = "the checkpoint was written under other constraints; remove it or name another file";
            return Err(Error::Checkpoint(cause.into()).into());
        }
        self.units.records.resize(self.here.x.len(), Default::default());
        self.units.publish_tolerances(problem);
        problem.stand_at(&self.here.x, self.here.fun, &values, &self.direction.multipliers);
        Ok(())
    }
}

impl Sqp {
    /// Tests 1 to 3. They are looser where the run `has_stalled`.
    fn passes(&self, problem: &Problem, state: &State, has_stalled: bool) -> bool {
        let Direction { error, slope, is_elastic, ref hessian, ref step, .. } = state.direction;
        let lenience = if has_stalled { AT_STALL } else { 1.0 };
        let is_feasible = state.units.excess(problem, &state.here.values) <= lenience && (has_stalled || !is_elastic);
        if problem.tol == 0.0 || !is_feasible {
            return false;
        }
        let accuracy = lenience * state.units.accuracy;
        if let Some(gtol) = self.gtol {
            return max_abs(&hessian.times(&step.d)) <= gtol && error <= accuracy.max(gtol);
        }
        let is_repeated = state.course.last_error <= accuracy || error <= CLEARLY * accuracy + state.noise();
        // Far from the origin, the gradient cannot be smaller than the rounding of x makes it.
        let is_rounding = !state.memory.is_empty() && state.units.length(&step.d) <= AT_STALL * f64::EPSILON;
        let is_flat = slope <= accuracy / problem.tol.clamp(f64::EPSILON, 1.0).sqrt();
        error <= accuracy && (is_repeated || has_stalled) && (is_flat || (has_stalled && is_rounding))
    }

    /// One move, or the finding that the point passes the looser test. An error if neither is to be had.
    fn move_on(&self, problem: &mut Problem, state: &mut State) -> Result<Outlook, Halt> {
        if let Some(mut exit) = state.exit.take()
            && state.differentiate(problem, &mut exit)?
        {
            return state.restart(problem, exit).map(|()| Outlook::Unfinished);
        }
        while !(state.has_run_away(problem) || state.is_stuck_outside(problem)) {
            if state.course.idle < MOST_IDLE
                && let Some(site) = state.search(problem)?
            {
                return state.advance(problem, site).map(|()| Outlook::Unfinished);
            }
            state.course.idle = 0;
            if state.sharpens(problem)? {
                continue;
            }
            // The failed trials may have shown the scale of f.
            state.units.measure(problem, &state.here, true);
            if self.passes(problem, state, true) {
                return Ok(Outlook::Settled);
            }
            if !(state.finds_noise(problem)? || state.forgets(problem)?) {
                break;
            }
        }
        state.recover(problem).map(|()| Outlook::Unfinished)
    }

    /// Tells the driver of the present point, and whether it passes the test.
    fn report(
        &self,
        problem: &mut Problem,
        state: &mut State,
        now: &mut Iterate,
        outlook: Outlook,
    ) -> Result<(), Halt> {
        if state.direction.error <= state.units.accuracy {
            state.sharpens(problem)?;
        }
        let Site { x, fun, values, grad, .. } = &state.here;
        now.x.copy_from_slice(x);
        now.grad.copy_from_slice(grad);
        (now.fun, now.has_grad) = (*fun, true);
        now.outlook = if self.passes(problem, state, false) { Outlook::Settled } else { outlook };
        state.units.publish_tolerances(problem);
        problem.stand_at(x, *fun, values, &state.direction.multipliers);
        Ok(())
    }
}

impl Method for Sqp {
    type State = State;

    fn name(&self) -> String {
        "sqp".into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let hessians = match (&state.estimate, state.direction.is_newton) {
            (Some(_), _) => "sparse Hessians from differences",
            (None, true) => "exact Hessians",
            (None, false) => "quasi-Newton Hessians",
        };
        Some(format!("auto: sequential quadratic programming with {hessians}"))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let values = problem.constraints.values(&now.x)?;
        let here = Site { x: now.x.clone(), fun: now.fun, values, grad: now.grad.clone(), ..Site::default() };
        let mut state = State::new(problem, here, Differences::new(now.x.len(), self.central_differences))?;
        self.report(problem, &mut state, now, Outlook::Unfinished).map(|()| state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        state.verify(problem)?;
        let outlook = self.move_on(problem, state)?;
        self.report(problem, state, now, outlook)
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        state.verify(problem)?;
        let worthwhile = AT_STALL * state.units.accuracy;
        if state.rescales(problem, worthwhile)? {
            self.report(problem, state, now, Outlook::Unfinished)?;
            now.outlook = Outlook::Unfinished;
            return Ok(false);
        }
        // If leaving a point led to nothing lower, it was held by constraints that the search could not see.
        let is_lower = state.last_saddle.is_none_or(|saddle| now.fun < saddle - worthwhile);
        if is_lower && !(problem.is_convex() && problem.constraints.is_linear()) {
            state.exit = state.way_down(problem, worthwhile)?;
        }
        if state.doubts_derivatives
            && let Some(fault) = wrong_derivative(problem, &state.here, &state.units.sizes)?
        {
            return Err(Halt::stalled(format!("x seems to be a minimum, but {fault}")));
        }
        if state.exit.is_some() {
            (state.last_saddle, now.outlook) = (Some(now.fun), Outlook::Unfinished);
            return Ok(false);
        }
        let worth = sum_pairs(&state.direction.multipliers, &state.units.slacks, |y, slack| y.abs() * slack);
        if worth > worthwhile {
            problem.warnings.push(format!(
                "the constraints are degenerate at x, so the violation that tol allows lowers f by {worth:.1e} or more, \
                 and the multipliers mean little; lower tol, or restate the constraints that only touch"
            ));
        }
        Ok(true)
    }

    resumable!();
}
