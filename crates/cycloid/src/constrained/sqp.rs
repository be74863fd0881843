//! Sequential quadratic programming (Wilson, 1963; Han, 1977; Powell, 1978), the same at every size.
//!
//! Each step minimises a quadratic model of the Lagrangian under the linearised constraints, and is searched on an
//! exact penalty function. With S the scale of f, a point passes the test if
//!
//! 1. every row holds to `tol`, in its own units where those are small;
//! 2. the step and the multipliers put f within tol·S of its value at the solution, and so did the step before;
//! 3. the gradient of the Lagrangian gains no more than √tol·S over a move as large as x, whatever the model is;
//! 4. the Lagrangian does not curve down along the constraints.

use serde::{Deserialize, Serialize};

use super::curvature::Memory;
use super::differences::Differences;
use super::direction::{Direction, FIRST_PRICE, FULL_PRICE};
use super::programme::{Analysis, Hessian};
use super::site::{Site, penalty};
use super::units::Units;
use crate::error::require;
use crate::method::resumable;
use crate::vector::squared_distance;
use crate::{Error, Halt, Iterate, Method, Outlook, Problem};

/// The longest first step, in sizes of the variables.
const FIRST_REACH: f64 = 2.0;
/// A point this far within the accuracy passes without a second one.
const CLEARLY: f64 = 1e-4;
/// Where no more progress is possible, the test is looser by this factor.
const AT_STALL: f64 = 100.0;
/// The run has stalled after this many steps in a row that gain nothing worth having.
const MOST_IDLE: usize = 8;
/// The violation is stationary if the step promises to remove no more than this share of it.
const STATIONARY: f64 = 1e-9;
/// A point this many times larger than the start has run away, if it is not feasible.
const RUNAWAY: f64 = 1e12;

pub(crate) struct Sqp {
    pub gtol: Option<f64>,
    pub central_differences: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(super) here: Site,
    pub(super) units: Units,
    pub(super) differences: Differences,
    pub(super) memory: Memory,
    pub(super) direction: Direction,
    pub(super) has_whole_hessian: bool,
    /// The price of a violation in the programme, and its weight for each row in the merit function.
    pub(super) price: f64,
    pub(super) weights: Vec<f64>,
    /// The longest step, in sizes of the variables.
    pub(super) reach: f64,
    /// f and c where the last step on trust began.
    pub(super) trusted_from: Option<(f64, Vec<f64>)>,
    /// The steps since the last fresh start, and the idle ones in a row.
    pub(super) age: usize,
    idle: usize,
    /// The estimated error of the point before this one.
    last_error: f64,
    /// How often the run has had to go back, after which it takes shorter steps and keeps closer to the constraints.
    pub(super) caution: i32,
    /// The point to which the next step goes to leave a saddle, and the value at the last one that was left.
    pub(super) exit: Option<Site>,
    pub(super) last_saddle: Option<f64>,
    /// How often a stationary point of the violation has been left.
    pub(super) escapes: usize,
    /// The value at which the memory was last cleared for want of progress.
    cleared_at: Option<f64>,
    pub(super) hessian: Option<Hessian>,
    pub(super) trace_step: f64,
    #[serde(skip)]
    pub(super) analysis: Analysis,
    /// False after a checkpoint, until the constraints have been found to be the same.
    #[serde(skip)]
    is_verified: bool,
}

impl State {
    fn new(problem: &mut Problem, mut here: Site, mut differences: Differences) -> Result<Self, Halt> {
        let mut units = Units::new(problem, &here);
        let is_finite = differences.complete(problem, &mut here, &units.sizes, !problem.has_exact_gradient())?;
        require!(is_finite, "a derivative of f or of a constraint is not finite at the start; start where it is");
        units.measure(problem, &here, false);
        let zeros = vec![0.0; here.values.len()];
        Ok(Self {
            memory: Memory::new(&here, &units.sizes),
            direction: Direction { multipliers: zeros.clone(), ..Direction::default() },
            has_whole_hessian: false,
            price: FIRST_PRICE,
            weights: zeros,
            reach: FIRST_REACH,
            trusted_from: None,
            age: 0,
            idle: 0,
            last_error: f64::INFINITY,
            caution: 0,
            exit: None,
            last_saddle: None,
            escapes: 0,
            cleared_at: None,
            hessian: None,
            trace_step: 0.0,
            analysis: Analysis::default(),
            is_verified: true,
            here,
            units,
            differences,
        })
    }

    /// Completes a site. False if a derivative is not finite there.
    pub(super) fn differentiate(&mut self, problem: &mut Problem, site: &mut Site) -> Result<bool, Halt> {
        self.differences.complete(problem, site, &self.units.sizes, !problem.has_exact_gradient())
    }

    /// Takes the derivatives at the present point again, by better differences. False if there are none.
    fn sharpen(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let mut site = self.here.clone();
        if !(self.differences.sharpen() && self.differentiate(problem, &mut site)?) {
            return Ok(false);
        }
        self.here = site;
        self.units.measure(problem, &self.here, self.direction.is_elastic);
        self.aim(problem).map(|()| true)
    }

    /// Moves to a site that the search has found.
    fn advance(&mut self, problem: &mut Problem, site: Site) -> Result<(), Halt> {
        let merit = self.here.merit(problem, &self.weights);
        let worthwhile =
            if self.price == FULL_PRICE { 1e-6 * (merit - self.here.fun) } else { 0.01 * self.units.accuracy };
        let gain = (merit - site.merit(problem, &self.weights)).abs();
        let is_closer = self.units.excess(problem, &site.values) < 0.7 * self.units.excess(problem, &self.here.values);
        self.idle = if gain > worthwhile.max(self.noise()) || is_closer { 0 } else { self.idle + 1 };
        self.memory.learn_step(problem, &self.here, &site);
        (self.last_error, self.age, self.here) = (self.direction.error, self.age + 1, site);
        self.units.measure(problem, &self.here, self.direction.is_elastic);
        self.aim(problem)
    }

    /// Goes on from a differentiated site that is not on the path so far, with nothing remembered.
    pub(super) fn restart(&mut self, problem: &mut Problem, site: Site) -> Result<(), Halt> {
        self.units.measure(problem, &site, false);
        self.memory = Memory::new(&site, &self.units.sizes);
        self.weights.fill(0.0);
        self.direction = Direction { multipliers: self.weights.clone(), ..Direction::default() };
        self.reach = FIRST_REACH.min(if self.caution > 0 { 0.5f64.powi(self.caution) } else { f64::INFINITY });
        (self.here, self.trusted_from, self.age, self.idle, self.last_error) = (site, None, 0, 0, f64::INFINITY);
        self.aim(problem)
    }

    /// Tests 1 to 3, with the tolerances multiplied by `lenience`.
    fn passes(&self, problem: &Problem, gtol: Option<f64>, lenience: f64) -> bool {
        let Direction { error, slope, is_elastic, .. } = self.direction;
        if problem.tol == 0.0
            || self.units.excess(problem, &self.here.values) > lenience
            || (is_elastic && lenience == 1.0)
        {
            return false;
        }
        let accuracy = lenience * self.units.accuracy;
        if let (Some(gtol), Some(hessian)) = (gtol, &self.hessian) {
            return crate::vector::max_abs(&hessian.times(&self.direction.step.d)) <= gtol
                && error <= accuracy.max(gtol);
        }
        let is_repeated =
            self.last_error <= 1.0_f64 * accuracy || error <= CLEARLY * accuracy + self.noise() || lenience > 1.0;
        error <= accuracy && is_repeated && slope <= accuracy / problem.tol.clamp(f64::EPSILON, 1.0).sqrt()
    }

    /// Whether the constraints are violated, and no step is expected to change that.
    fn is_stuck_outside(&self, problem: &Problem) -> bool {
        let violation = penalty(problem, &self.weights, &self.here.values);
        self.direction.is_elastic
            && self.price == FULL_PRICE
            && self.direction.decrease <= STATIONARY * violation
            && self.direction.slope <= STATIONARY.sqrt() * violation
    }

    fn has_run_away(&self, problem: &Problem) -> bool {
        let first_size = crate::vector::max_abs(problem.x0()).max(1.0);
        let is_far = crate::vector::max_abs(&self.here.x) > RUNAWAY * first_size
            || self.units.has_plunged(self.here.fun, RUNAWAY);
        is_far && self.units.worst(problem, &self.here.values).1 > 1e-6
    }

    /// Refuses the state of a checkpoint that was written under other constraints.
    fn verify(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        let values = problem.constraints.values(&self.here.x)?;
        let size = crate::vector::norm(&self.units.of_rows);
        if values.len() != self.here.values.len() || squared_distance(&values, &self.here.values).sqrt() > 1e-9 * size {
            let remedy = "it belongs to another problem, so remove it or name another file";
            return Err(
                Error::Checkpoint(format!("the checkpoint was written under other constraints; {remedy}")).into()
            );
        }
        self.units.publish_tolerances(problem);
        self.is_verified = true;
        Ok(())
    }
}

impl Sqp {
    /// One move, or the finding that the point passes the looser test. An error if neither is to be had.
    fn move_on(&self, problem: &mut Problem, state: &mut State) -> Result<Outlook, Halt> {
        if let Some(mut exit) = state.exit.take()
            && state.differentiate(problem, &mut exit)?
        {
            return state.restart(problem, exit).map(|()| Outlook::Unfinished);
        }
        if state.has_run_away(problem) || state.is_stuck_outside(problem) {
            return state.recover(problem).map(|()| Outlook::Unfinished);
        }
        loop {
            if state.idle < MOST_IDLE
                && let Some(site) = state.search(problem)?
            {
                return state.advance(problem, site).map(|()| Outlook::Unfinished);
            }
            state.idle = 0;
            if state.differences.are_rough() && state.sharpen(problem)? {
                continue;
            }
            if state.passes(problem, self.gtol, AT_STALL) {
                return Ok(Outlook::Settled);
            }
            let merit = state.here.merit(problem, &state.weights);
            let is_new = state.cleared_at.is_none_or(|earlier| {
                (merit - earlier).abs() > AT_STALL * state.units.accuracy.max(1e-6 * (merit - state.here.fun))
            });
            if is_new
                && !state.memory.is_empty()
                && !(state.direction.is_elastic
                    && state.price == FULL_PRICE
                    && state.age > 0
                    && state.cleared_at.is_some())
            {
                state.cleared_at = Some(merit);
                state.memory = Memory::new(&state.here, &state.units.sizes);
                state.aim(problem)?;
            } else if !state.sharpen(problem)? {
                return state.recover(problem).map(|()| Outlook::Unfinished);
            }
        }
    }

    /// Tells the driver of the present point, and whether it passes the test.
    fn report(
        &self,
        problem: &mut Problem,
        state: &mut State,
        now: &mut Iterate,
        outlook: Outlook,
    ) -> Result<(), Halt> {
        let nearly_passes = state.direction.error <= 1.0_f64 * state.units.accuracy;
        if nearly_passes && state.differences.are_rough() {
            state.sharpen(problem)?;
        }
        let Site { x, fun, values, grad, .. } = &state.here;
        now.x.copy_from_slice(x);
        now.grad.copy_from_slice(grad);
        (now.fun, now.has_grad) = (*fun, true);
        now.outlook = if state.passes(problem, self.gtol, 1.0) { Outlook::Settled } else { outlook };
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
        let hessian = if state.has_whole_hessian { "exact" } else { "quasi-Newton" };
        Some(format!("auto: sequential quadratic programming with {hessian} Hessians"))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let values = problem.constraints.values(&now.x)?;
        let here = Site { x: now.x.clone(), fun: now.fun, values, grad: now.grad.clone(), ..Site::default() };
        let mut state = State::new(problem, here, Differences::new(now.x.len(), self.central_differences))?;
        state.aim(problem)?;
        self.report(problem, &mut state, now, Outlook::Unfinished).map(|()| state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        if !state.is_verified {
            state.verify(problem)?;
        }
        let outlook = self.move_on(problem, state)?;
        self.report(problem, state, now, outlook)
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        if !state.is_verified {
            state.verify(problem)?;
        }
        problem.stand_at(&state.here.x, state.here.fun, &state.here.values, &state.direction.multipliers);
        // If leaving a point led to nothing lower, it was held by constraints that the search could not see.
        let is_lower = state.last_saddle.is_none_or(|saddle| now.fun < saddle - AT_STALL * state.units.accuracy);
        let is_convex = problem.is_convex() && problem.constraints.rows.iter().all(|row| row.is_linear);
        if is_lower && !is_convex {
            state.exit = state.way_down(problem, AT_STALL * state.units.accuracy)?;
        }
        if state.exit.is_some() {
            (state.last_saddle, now.outlook) = (Some(now.fun), Outlook::Unfinished);
        }
        Ok(state.exit.is_none())
    }

    resumable!();
}
