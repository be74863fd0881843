//! The method of multipliers (Hestenes, 1969; Powell, 1969; Rockafellar, 1973), around any method on any domain.
//!
//! A step minimises the augmented Lagrangian over the domain, and then moves the multipliers and raises the penalty.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::differences::Differences;
use super::recovery::{NEARLY_FEASIBLE, infeasible, wrong_derivative};
use super::restoration::restore;
use super::site::Site;
use super::state::AT_STALL;
use super::subproblem::{DefaultSolver, Ended, Subsolver, outcome};
use super::units::Units;
use crate::error::require;
use crate::method::resumable;
use crate::{Error, Halt, Iterate, Method, Objective, Outlook, Problem, Reason, Solution, UserError};

const MOST_ROUNDS: usize = 100;
/// The first penalty of a violation by a row's unit, in units of f, and its growth.
const FIRST_PENALTY: f64 = 10.0;
const GROWTH: f64 = 10.0;
/// The tolerance of the first round, and the least factor by which each next one is finer.
const FIRST_TOL: f64 = 1e-3;
const TIGHTENING: f64 = 0.01;
/// No round is finer than this share of the run's own tolerance.
const FINEST: f64 = 1e-6;
/// A round must cut the residual to this share, or else the penalty grows.
const ENOUGH_PROGRESS: f64 = 0.1;
/// If the penalty has grown this often without halving the residual, the constraints cannot be met from here.
const MOST_FUTILE: usize = 7;
/// How often the rounds then begin again from a feasible point, each time with a greater penalty.
const MOST_RETURNS: i32 = 5;

pub(crate) struct Multipliers<'a> {
    /// A method's settings are immutable, but a geometry has scratch.
    subsolver: RefCell<Box<Subsolver<'a>>>,
    default_solver: DefaultSolver,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    units: Units,
    differences: Differences,
    multipliers: Vec<f64>,
    penalty: f64,
    /// The tolerance of the next round.
    tol: f64,
    rounds: usize,
    /// The residual after the last round and when it last halved, and the rounds since then.
    residual: f64,
    record: f64,
    futile: usize,
    inner_method: String,
    /// The point from which the next round leaves a saddle, and the value at the last one that was left.
    #[serde(default)]
    exit: Option<Vec<f64>>,
    #[serde(default)]
    last_saddle: Option<f64>,
    #[serde(default)]
    returns: i32,
}

/// f plus the penalty. f is differenced alone, since the penalty is far too steep.
struct Augmented<'r, 'p> {
    problem: &'r mut Problem<'p>,
    state: &'r mut State,
}

impl State {
    /// The penalty at these values, and its slopes, which are the next multipliers.
    fn penalise(&self, problem: &Problem, values: &[f64]) -> (f64, Vec<f64>) {
        let (mut total, mut slopes) = (0.0, Vec::new());
        for (i, (row, value)) in problem.constraints.rows.iter().zip(values).enumerate() {
            let (rho, multiplier) = (self.stiffness(i), self.multipliers[i]);
            let residual = value - (value + multiplier / rho).clamp(row.lower, row.upper);
            total += residual * (multiplier + 0.5 * rho * residual);
            let is_idle = (row.lower..=row.upper).contains(&(value + multiplier / rho));
            slopes.push(if is_idle { 0.0 } else { multiplier + rho * residual });
        }
        (total, slopes)
    }

    fn stiffness(&self, i: usize) -> f64 {
        self.penalty * self.units.of_f / self.units.of_rows[i].powi(2)
    }

    fn differentiate(&mut self, problem: &mut Problem, site: &mut Site) -> Result<bool, Halt> {
        // Only the joint differences know of the kept rows.
        if problem.domain().is_rectangular() && problem.constraints.rows.iter().any(|row| row.is_kept) {
            return self.differences.complete(problem, site, &self.units.sizes, !problem.has_exact_gradient());
        }
        if !problem.has_exact_gradient()
            && !problem.gradient_after_value(&site.x, site.fun, &mut site.grad)?.is_finite()
        {
            return Ok(false);
        }
        self.differences.complete(problem, site, &self.units.sizes, false)
    }

    /// Moves the multipliers after a round, and sets the penalty and the tolerance of the next. True if they have settled.
    fn update(&mut self, problem: &Problem, values: &[f64]) -> bool {
        let next = self.penalise(problem, values).1;
        let (mut residual, mut is_settled) = (0.0f64, true);
        for (i, (next, last)) in next.iter().zip(&self.multipliers).enumerate() {
            let distance = (next - last).abs() / self.stiffness(i);
            residual = residual.max(distance / self.units.of_rows[i]);
            is_settled &= distance <= self.units.tolerances[i];
        }
        self.multipliers = next;
        (self.record, self.futile) =
            if residual < 0.5 * self.record || is_settled { (residual, 0) } else { (self.record, self.futile + 1) };
        if is_settled {
            self.tol = problem.tol;
        } else {
            self.penalty *= if residual > ENOUGH_PROGRESS * self.residual { GROWTH } else { 1.0 };
            self.tol = (TIGHTENING * self.tol).min(residual * residual).max(FINEST * problem.tol);
        }
        self.residual = residual;
        is_settled
    }

    /// Makes the next round begin at x, with no record of progress.
    fn begin_again(&mut self, x: Vec<f64>, penalty: f64) {
        (self.exit, self.penalty) = (Some(x), penalty);
        (self.residual, self.record, self.futile) = (f64::INFINITY, f64::INFINITY, 0);
    }

    /// After rounds that led nowhere: goes on from a feasible point, or says why the run has failed.
    fn recover(&mut self, problem: &mut Problem, mut site: Site, solve: DefaultSolver) -> Result<(), Halt> {
        if self.differentiate(problem, &mut site)?
            && problem.domain().is_rectangular()
            && let Some(fault) = wrong_derivative(problem, &site, &self.units.sizes)?
        {
            return Err(Halt::stalled(format!("the multipliers do not settle; {fault}")));
        }
        let unsettled =
            || Halt::stalled("the multipliers do not settle; raise tol, or try the default method or another start");
        let is_outside = self.units.worst(problem, &site.values).1 > NEARLY_FEASIBLE;
        if !is_outside || self.rounds >= MOST_ROUNDS || self.returns >= MOST_RETURNS {
            return Err(unsettled());
        }
        let x = if problem.has_seen_feasible() {
            problem.best.x.clone()
        } else {
            restore(problem, &self.units, solve, site.x)?
        };
        let mut site = Site::at(problem, x)?;
        if !(site.fun.is_finite() && self.differentiate(problem, &mut site)?) {
            return Err(unsettled());
        }
        let (row, violation) = self.units.worst(problem, &site.values);
        if violation > NEARLY_FEASIBLE && !problem.has_seen_feasible() {
            return Err(infeasible(problem, &site, &self.multipliers, row));
        }
        self.units.measure(problem, &site, false);
        self.multipliers.fill(0.0);
        (self.returns, self.tol) = (self.returns + 1, FIRST_TOL);
        self.begin_again(site.x, FIRST_PENALTY * GROWTH.powi(self.returns));
        Ok(())
    }
}

impl Augmented<'_, '_> {
    fn value(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, Halt> {
        let Self { problem, state } = self;
        let mut site = Site::at(problem, x.to_vec())?;
        if !site.fun.is_finite() {
            return Ok(f64::INFINITY);
        }
        let (penalty, slopes) = state.penalise(problem, &site.values);
        problem.offer_constrained(x, site.fun, &site.values, &slopes);
        match grad {
            Some(grad) if state.differentiate(problem, &mut site)? => {
                grad.copy_from_slice(&site.lagrangian_gradient(&slopes))
            }
            Some(grad) => grad.fill(f64::NAN),
            None => {}
        }
        Ok(site.fun - problem.penalty(x) + penalty)
    }
}

impl Objective for Augmented<'_, '_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.value(x, grad).map_err(|halt| Ended(halt).into())
    }
}

impl<'a> Multipliers<'a> {
    pub fn around(subsolver: Box<Subsolver<'a>>, default_solver: DefaultSolver) -> Self {
        Self { subsolver: RefCell::new(subsolver), default_solver }
    }

    fn round(&self, problem: &mut Problem, state: &mut State, x: &[f64]) -> Result<Solution, Halt> {
        let tol = state.tol;
        outcome(self.subsolver.borrow_mut()(&mut Augmented { problem, state }, x.to_vec(), tol))
    }

    /// A point that is lower by more than `worthwhile`, in the Lagrangian's terms, if there is a way down from `now`.
    fn way_down(
        &self,
        problem: &mut Problem,
        state: &mut State,
        now: &Iterate,
        worthwhile: f64,
    ) -> Result<Option<Vec<f64>>, Halt> {
        if problem.domain().is_rectangular() {
            let site = Site::at(problem, now.x.clone())?;
            let Some(mut local) = local_model(problem, site)? else { return Ok(None) };
            return Ok(local.way_down(problem, worthwhile)?.map(|exit| exit.x));
        }
        let (domain, l1) = (problem.domain().clone(), problem.l1().to_vec());
        let values = problem.constraints.values(&now.x)?;
        let goal = now.fun + state.penalise(problem, &values).0 - worthwhile;
        let end = outcome((self.default_solver)(&mut Augmented { problem, state }, now.x.clone(), &domain, &l1))?;
        Ok((end.fun < goal && end.reason != Reason::Unbounded).then_some(end.x))
    }
}

/// The default method's view of a site in a box. `None` where the derivatives allow no programme.
fn local_model(problem: &mut Problem, site: Site) -> Result<Option<super::state::State>, Halt> {
    let differences = Differences::new(site.x.len(), true);
    match super::state::State::new(problem, site, differences) {
        Err(Halt::Ended(Reason::Stalled, _) | Halt::Failed(Error::Input(_))) => Ok(None),
        local => local.map(Some),
    }
}

impl Method for Multipliers<'_> {
    type State = State;

    fn name(&self) -> String {
        "multipliers".into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        Some(format!("augmented Lagrangian over {}", state.inner_method))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let values = problem.constraints.values(&now.x)?;
        let mut site = Site { x: now.x.clone(), fun: now.fun, values, grad: now.grad.clone(), ..Site::default() };
        let (mut units, mut differences) = (Units::new(problem, &site), Differences::new(now.x.len(), true));
        // The penalty is in the units of the rows, which are only as good as the sizes of the variables.
        if problem.domain().is_rectangular()
            && let Some(local) = local_model(problem, site.clone())?
        {
            units.adopt(problem, local.units.least_sizes, &site.x);
        }
        let has_grad = now.has_grad || problem.gradient_after_value(&site.x, site.fun, &mut site.grad)?.is_finite();
        let is_finite = has_grad && differences.complete(problem, &mut site, &units.sizes, false)?;
        require!(is_finite, "a derivative of f or of a constraint is not finite at the start; start where it is");
        units.measure(problem, &site, false);
        units.publish_tolerances(problem);
        problem.use_central_differences();
        now.outlook = Outlook::Unfinished;
        Ok(State {
            units,
            differences,
            multipliers: vec![0.0; site.values.len()],
            penalty: FIRST_PENALTY,
            tol: FIRST_TOL,
            rounds: 0,
            residual: f64::INFINITY,
            record: f64::INFINITY,
            futile: 0,
            inner_method: "no round".into(),
            exit: None,
            last_saddle: None,
            returns: 0,
        })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        require!(state.multipliers.len() == problem.constraints.rows.len(), "the checkpoint has other constraints");
        let from = state.exit.take().unwrap_or_else(|| now.x.clone());
        let (round, was_strict) = (self.round(problem, state, &from)?, state.tol <= problem.tol);
        let mut site = Site::at(problem, round.x.clone())?;
        state.rounds += 1;
        state.inner_method.clone_from(&round.method);
        problem.warnings.extend(round.warnings.iter().filter(|_| state.rounds == 1).cloned());
        match round.reason {
            // Too weak a penalty lets a non-convex f escape, so the round is made again with a stronger one.
            Reason::Unbounded
                if state.futile < MOST_FUTILE && state.units.worst(problem, &site.values).1 > NEARLY_FEASIBLE =>
            {
                (state.penalty, state.futile) = (state.penalty * GROWTH * GROWTH, state.futile + 1);
                return Ok(());
            }
            Reason::Converged | Reason::Stalled | Reason::MaxIterations => {}
            reason => return Err(Halt::Ended(reason, round.message)),
        }
        let is_settled = state.update(problem, &site.values) && was_strict && round.success();
        now.has_grad = problem.has_exact_gradient() || (is_settled && state.differentiate(problem, &mut site)?);
        now.x.copy_from_slice(&site.x);
        now.grad.copy_from_slice(&site.grad);
        (now.fun, now.outlook) = (site.fun, if is_settled { Outlook::Settled } else { Outlook::Unfinished });
        problem.stand_at(&site.x, site.fun, &site.values, &state.multipliers);
        if !is_settled && (state.futile >= MOST_FUTILE || state.rounds >= MOST_ROUNDS) {
            return state.recover(problem, site, self.default_solver);
        }
        Ok(())
    }

    /// A first-order method may rest at a saddle, so the default method's search for a way down has the last word.
    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        let (mut site, mut units) = (Site::at(problem, now.x.clone())?, state.units.clone());
        if !state.differentiate(problem, &mut site)? {
            return Ok(true);
        }
        units.measure(problem, &site, false);
        let worthwhile = AT_STALL * units.accuracy;
        let is_lower = state.last_saddle.is_none_or(|saddle| now.fun < saddle - worthwhile);
        if !is_lower || (problem.is_convex() && problem.constraints.is_linear()) {
            return Ok(true);
        }
        let Some(exit) = self.way_down(problem, state, now, worthwhile)? else { return Ok(true) };
        (state.last_saddle, now.outlook) = (Some(now.fun), Outlook::Unfinished);
        state.begin_again(exit, FIRST_PENALTY * GROWTH.powi(state.returns));
        Ok(false)
    }

    resumable!();
}
