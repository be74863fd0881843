//! What sequential quadratic programming remembers between steps, and how that changes with a move.

use serde::{Deserialize, Serialize};

use super::curvature::Memory;
use super::differences::Differences;
use super::direction::{Direction, FIRST_PRICE, FULL_PRICE};
use super::programme::Analysis;
use super::recovery::contradicts_derivatives;
use super::site::Site;
use super::sparsity::{Estimate, Prober};
use super::units::Units;
use crate::error::require;
use crate::vector::{add_scaled, combine};
use crate::{Halt, Problem};

/// Where no more progress is possible, the stopping test is looser by this factor.
pub const AT_STALL: f64 = 100.0;
/// The longest first step, in sizes of the variables, and the factor by which each degree of caution shortens it.
const FIRST_REACH: f64 = 2.0;
const CAUTIOUS_REACH: f64 = 0.5;
/// A step is idle unless it gains this share of the accuracy or, at full price, of the violation, or unless it cuts a
/// violation that is too small to show in the merit function to this share.
const SHARE_OF_ACCURACY: f64 = 0.01;
const SHARE_OF_VIOLATION: f64 = 1e-6;
const CLOSER: f64 = 0.7;
/// The rows are degenerate once the multipliers have grown by this factor in so many steps, to this many units of f
/// for each unit of violation, at a point within this many tolerances of them.
const DIVERGING: f64 = 1.2;
const RISES: usize = 4;
const DEGENERATE: f64 = 300.0;
const NEAR: f64 = 1e4;
/// After this many quasi-Newton steps it is worth looking for a sparse Hessian.
const SLOW: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct State {
    pub here: Site,
    pub units: Units,
    pub differences: Differences,
    pub memory: Memory,
    pub estimate: Option<Estimate>,
    pub direction: Direction,
    /// The price of a violation in the programme, and its weight for each row in the merit function.
    pub price: f64,
    pub weights: Vec<f64>,
    pub course: Course,
    /// How often the run has had to go back, after which it takes shorter steps and keeps closer to the constraints.
    pub caution: i32,
    /// The point to which the next step goes to leave a saddle, and the value at the last one that was left.
    pub exit: Option<Site>,
    pub last_saddle: Option<f64>,
    /// How often a stationary point of the violation has been left.
    pub escapes: usize,
    /// How often the sizes of the variables have been measured anew.
    #[serde(default)]
    pub rescalings: usize,
    /// Whether the values along some step did not fit the derivatives.
    pub doubts_derivatives: bool,
    #[serde(skip)]
    pub analysis: Analysis,
    /// False after a checkpoint, until the constraints have been found to be the same.
    #[serde(skip)]
    pub is_verified: bool,
}

/// What is known of the steps since the last fresh start.
#[derive(Serialize, Deserialize)]
pub struct Course {
    pub steps: usize,
    /// The latest steps in a row that gained nothing worth having.
    pub idle: usize,
    /// The longest step, in sizes of the variables.
    pub reach: f64,
    /// f and c where the last step on trust began.
    pub trusted_from: Option<(f64, Vec<f64>)>,
    /// The estimated error of the point before this one.
    pub last_error: f64,
    /// f and the violation when the memory was last cleared for want of progress.
    pub cleared_at: Option<(f64, f64)>,
    /// What the tolerances of the rows are worth in f, and the steps in a row in which that has grown.
    worth: f64,
    rises: usize,
}

impl Course {
    fn new(caution: i32) -> Self {
        let reach = if caution == 0 { FIRST_REACH } else { CAUTIOUS_REACH.powi(caution) };
        let last_error = f64::INFINITY;
        Self { steps: 0, idle: 0, reach, trusted_from: None, last_error, cleared_at: None, worth: 0.0, rises: 0 }
    }
}

impl State {
    pub fn new(problem: &mut Problem, mut here: Site, mut differences: Differences) -> Result<Self, Halt> {
        let mut units = Units::new(problem, &here);
        let is_finite = differences.complete(problem, &mut here, &units.sizes, !problem.has_exact_gradient())?;
        require!(is_finite, "a derivative of f or of a constraint is not finite at the start; start where it is");
        units.measure(problem, &here, false);
        let mut state = Self {
            memory: Memory::new(&here, &units.sizes),
            estimate: None,
            direction: Direction::none(here.values.len()),
            price: FIRST_PRICE,
            weights: vec![0.0; here.values.len()],
            course: Course::new(0),
            caution: 0,
            exit: None,
            last_saddle: None,
            escapes: 0,
            rescalings: 0,
            doubts_derivatives: false,
            analysis: Analysis::default(),
            is_verified: true,
            here,
            units,
            differences,
        };
        if !state.refutes_sizes(problem, false)? {
            state.aim(problem)?;
        }
        Ok(state)
    }

    /// Completes a site. False if a derivative is not finite there.
    pub fn differentiate(&mut self, problem: &mut Problem, site: &mut Site) -> Result<bool, Halt> {
        self.differences.complete(problem, site, &self.units.sizes, !problem.has_exact_gradient())
    }

    /// Moves to a site that the search has found.
    pub fn advance(&mut self, problem: &mut Problem, site: Site) -> Result<(), Halt> {
        self.course.idle = if self.is_progress(problem, &site) { 0 } else { self.course.idle + 1 };
        self.course.last_error = self.direction.error;
        self.course.steps += 1;
        self.doubts_derivatives |= contradicts_derivatives(problem, &self.here, &site, &self.units);
        self.memory.learn_step(&self.here, &site);
        let before = std::mem::replace(&mut self.here, site);
        self.units.measure(problem, &self.here, self.direction.is_elastic);
        if self.is_degenerate(problem) {
            self.units.relax(problem);
        }
        self.update_estimate(problem, &before)?;
        self.aim(problem)
    }

    /// Goes on from a differentiated site that is not on the path so far, with nothing remembered.
    pub fn restart(&mut self, problem: &mut Problem, site: Site) -> Result<(), Halt> {
        self.units.measure(problem, &site, false);
        (self.memory, self.estimate) = (Memory::new(&site, &self.units.sizes), None);
        self.weights.fill(0.0);
        (self.direction, self.course) = (Direction::none(site.values.len()), Course::new(self.caution));
        self.here = site;
        self.aim(problem)
    }

    fn is_progress(&self, problem: &Problem, site: &Site) -> bool {
        let merit = self.here.merit(problem, &self.weights);
        let worthwhile = match self.price == FULL_PRICE {
            true => SHARE_OF_VIOLATION * (merit - self.here.fun),
            false => SHARE_OF_ACCURACY * self.units.accuracy,
        };
        let excess = |site: &Site| self.units.excess(problem, &site.values).max(1.0);
        (merit - site.merit(problem, &self.weights)).abs() > worthwhile.max(self.noise())
            || excess(site) < CLOSER * excess(&self.here)
    }

    /// Whether the multipliers grow without bound as the violation falls, as where two constraints only touch. Some
    /// slack then makes the problem regular.
    fn is_degenerate(&mut self, problem: &Problem) -> bool {
        let rows = problem.constraints.rows.iter().zip(&self.direction.multipliers).zip(&self.units.tolerances);
        let worth = rows.filter(|((row, _), _)| !row.is_linear).map(|((_, y), tolerance)| y.abs() * tolerance).sum();
        let has_grown = worth > DIVERGING * self.course.worth || self.direction.is_elastic;
        (self.course.worth, self.course.rises) = (worth, if has_grown { self.course.rises + 1 } else { 0 });
        self.units.slacks.iter().all(|&slack| slack == 0.0)
            && self.course.rises >= RISES
            && worth > DEGENERATE * problem.tol * self.units.of_f
            && self.units.excess(problem, &self.here.values) <= NEAR
    }

    /// Looks for a sparse Hessian once the run has proved slow, and takes it again whenever it has changed.
    fn update_estimate(&mut self, problem: &mut Problem, before: &Site) -> Result<(), Halt> {
        let is_due = self.course.steps == SLOW && !self.direction.is_newton && !self.differences.are_needed();
        if !(is_due || self.estimate.is_some()) {
            return Ok(());
        }
        let multipliers = &self.direction.multipliers;
        let (mut step, mut change) = (before.x.clone(), self.here.lagrangian_gradient(multipliers));
        combine(&mut step, &self.here.x, &before.x, |x, before| x - before);
        add_scaled(&mut change, -1.0, &before.lagrangian_gradient(multipliers));
        self.estimate = match (self.estimate.clone(), Prober::new(problem, &self.here, &self.units, multipliers)) {
            (Some(estimate), _) if estimate.predicts(&step, &change, &self.units) => Some(estimate),
            (Some(mut estimate), Some(prober)) => prober.refresh(problem, &mut estimate)?.then_some(estimate),
            (None, Some(prober)) => prober.discover(problem)?,
            (_, None) => None,
        };
        Ok(())
    }
}
