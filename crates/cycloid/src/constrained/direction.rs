//! The quadratic programme at a point, and the step, the multipliers and the weights that come from it.

use serde::{Deserialize, Serialize};

use super::curvature::Given;
use super::programme::{Hessian, Side, Status, Step, net_multipliers};
use super::sides::Sides;
use super::site::penalty;
use super::state::State;
use crate::vector::{add_scaled, dot, max_abs};
use crate::{Halt, Problem};

/// The price of violating a row by its unit, in units of f: at first, and where only the violation counts any more.
pub const FIRST_PRICE: f64 = 1e2;
pub const FULL_PRICE: f64 = 1e11;
const PRICE_GROWTH: f64 = 100.0;
/// The unit of f may come from a single variable, while a multiplier gathers the work of all. So beyond this many
/// variables the first price grows with their number.
const FEW_VARIABLES: f64 = 30.0;
/// Beside a step this long, in sizes of the variables, the first multipliers say little about the curvature.
const LONG: f64 = 0.01;
/// The price stays this many times above the multipliers.
const HEADROOM: f64 = 10.0;
/// A linear row costs so much more that it is not traded for a nonlinear one, up to what the arithmetic allows.
const LINEAR_PRIORITY: f64 = 1e6;
const HIGHEST_PRICE: f64 = 1e14;
/// A step that leaves rows violated must promise to remove this share of the violation, or else the price rises
/// (Byrd, Nocedal and Waltz, 2008).
const STEERING: f64 = 0.1;
/// The least multiple of the typical curvature that is added to a Hessian that needs any, its growth, and the most.
const LEAST_SHIFT: f64 = 1e-6;
const SHIFT_GROWTH: f64 = 10.0;
const MOST_SHIFT: f64 = 1e20;
/// A step that keeps this share of its length under a greater shift is held out by the constraints.
const UNSHORTENED: f64 = 0.9;
/// The products of a Hessian that may refine one step, and the relative error of the model at which they end.
const MOST_PRODUCTS: usize = 10;
const FAITHFUL: f64 = 0.1;
/// A weight of the merit function is at least this multiple of its multiplier. It is at least this share of the
/// unit of f, times a factor for each degree of caution, and remembers at most this multiple of the greatest need.
const MARGIN: f64 = 1.5;
const LEAST_WEIGHT: f64 = 1e-3;
const CAUTIOUS_WEIGHT: f64 = 30.0;
const MOST_REMEMBERED: f64 = 100.0;
/// A weight halves its excess in each of so many steps, and then ever more slowly, so that the iterates cannot cycle.
const FORGETFUL_STEPS: f64 = 50.0;

/// The step from the present point.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Direction {
    pub step: Step,
    /// Of the rows.
    pub multipliers: Vec<f64>,
    /// The model, and the multiple of the typical curvature that was added to make it convex.
    pub hessian: Hessian,
    pub shift: f64,
    /// Whether the model is the whole Hessian of the Lagrangian.
    pub is_newton: bool,
    /// Whether the step leaves a linearised row violated.
    pub is_elastic: bool,
    /// The decrease of the merit function that its linearisation expects.
    pub decrease: f64,
    /// The estimated distance of f from its value at the solution.
    pub error: f64,
    /// What the gradient of the Lagrangian could gain over a move as large as x.
    pub slope: f64,
}

impl Direction {
    pub fn none(rows: usize) -> Self {
        Self { multipliers: vec![0.0; rows], ..Self::default() }
    }
}

impl State {
    /// What a unit of violation costs in each row.
    fn prices(&self, problem: &Problem) -> Vec<f64> {
        let price = |is_linear| if is_linear { (self.price * LINEAR_PRIORITY).min(HIGHEST_PRICE) } else { self.price };
        let rows = problem.constraints.rows.iter().zip(&self.units.of_rows);
        rows.map(|(row, unit)| price(row.is_linear) * self.units.of_f / unit).collect()
    }

    pub fn sides(&self, problem: &Problem, values: &[f64]) -> Sides {
        Sides::new(problem, &self.here, &self.units, values, &self.prices(problem))
    }

    /// Finds the direction from the present point.
    pub fn aim(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        let mut given = match &self.estimate {
            Some(estimate) => Given::estimated(&estimate.hessian),
            None => Given::at(problem, &self.here.x, &self.direction.multipliers)?,
        };
        let is_linear = problem.constraints.is_linear();
        let has_products = is_linear && !given.is_whole() && problem.objective().curvature().is_some();
        let mut products = if has_products { MOST_PRODUCTS } else { 0 };
        // The model is made a second time with the new multipliers where that needs no call, or there were no old ones.
        let mut is_stale = !is_linear && self.memory.is_empty() == given.is_whole();
        if !self.direction.is_elastic {
            let rows = problem.constraints.rows.iter().zip(&self.direction.multipliers).zip(&self.units.of_rows);
            let needed = rows.filter(|((row, _), _)| !row.is_linear).map(|((_, y), unit)| y.abs() * unit);
            let least = FIRST_PRICE * (self.here.x.len() as f64 / FEW_VARIABLES).powf(1.5).max(1.0);
            self.price = (HEADROOM * needed.fold(0.0, f64::max) / self.units.of_f).max(least).min(FULL_PRICE);
        }
        loop {
            let sides = self.sides(problem, &self.here.values);
            let model = self.memory.hessian(&given, &self.direction.multipliers, &self.units.sizes);
            self.solve_convexified(problem, &sides, &model, given.sum.is_some())?;
            if self.price_is_too_low(problem) {
                self.price = (PRICE_GROWTH * self.price).min(FULL_PRICE);
                is_stale = !is_linear;
            } else if is_stale && !self.is_long_newton_step(&given) {
                is_stale = false;
            } else if products > 0 && self.learns_from_product(problem)? {
                products -= 1;
            } else {
                self.direction.is_newton = given.is_whole();
                self.weigh(problem);
                self.assess(problem, &sides);
                return Ok(());
            }
            if self.estimate.is_none() {
                given.reweigh(problem, &self.here.x, &self.direction.multipliers)?;
            }
        }
    }

    /// Solves the programme, with as small a shift of the Hessian as gives a step of descent and of a sane length.
    fn solve_convexified(
        &mut self,
        problem: &mut Problem,
        sides: &Sides,
        model: &Hessian,
        is_given: bool,
    ) -> Result<(), Halt> {
        let n = self.here.x.len();
        if self.direction.step.status.len() != sides.list.len() {
            self.direction.step = Step::cold(n, &sides.list);
        }
        let (mut shift, mut last_length) = (0.0, f64::INFINITY);
        while shift <= MOST_SHIFT {
            let hessian = model.shifted(shift);
            let programme = sides.programme(&self.here, &hessian, self.units.negligible());
            if let Some(step) = programme.solve(&self.direction.step, &mut self.analysis, &mut || problem.poll())? {
                let work: f64 = sides.list.iter().zip(&step.y).map(|(side, y)| (y * side.gap).abs()).sum();
                let is_descent = dot(&step.d, &hessian.times(&step.d)) >= -0.5 * work;
                let length = self.units.length(&step.d);
                let is_held_out = length > UNSHORTENED * last_length && shift > 1.0;
                if is_descent && (!is_given || length <= SHIFT_GROWTH * self.course.reach || is_held_out) {
                    let multipliers = net_multipliers(&sides.list, &step.y, n + self.here.values.len()).split_off(n);
                    let is_crossed = |(side, &status): (&Side, &Status)| side.subject >= n && side.is_crossed(status);
                    let is_elastic = sides.list.iter().zip(&step.status).any(is_crossed);
                    self.direction =
                        Direction { step, multipliers, hessian, shift, is_elastic, ..Direction::default() };
                    return Ok(());
                }
                last_length = length;
            }
            shift = if shift == 0.0 {
                (self.direction.shift / SHIFT_GROWTH).max(LEAST_SHIFT)
            } else {
                shift * SHIFT_GROWTH
            };
        }
        Err(Halt::stalled("the problem's scale is beyond the arithmetic; rescale the variables and the constraints"))
    }

    fn is_long_newton_step(&self, given: &Given) -> bool {
        let is_curved = given.sum.as_ref().is_some_and(|sum| max_abs(sum.values()) > 0.0);
        given.is_whole() && is_curved && !self.direction.is_elastic && self.units.length(&self.direction.step.d) > LONG
    }

    fn price_is_too_low(&self, problem: &Problem) -> bool {
        if !self.direction.is_elastic || self.price >= FULL_PRICE {
            return false;
        }
        let prices = self.prices(problem);
        let before = penalty(problem, &prices, &self.here.values);
        penalty(problem, &prices, &self.here.linearised(&self.direction.step.d)) > (1.0 - STEERING) * before
    }

    /// Tries the model against the product of the true Hessian with the step, and learns the product if they differ.
    fn learns_from_product(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let (d, mut product) = (&self.direction.step.d, vec![0.0; self.here.x.len()]);
        if !(self.units.length(d) > 0.0 && problem.given_product(&self.here.x, d, &mut product)?) {
            return Ok(false);
        }
        let mut error = self.direction.hessian.times(d);
        let expected = self.units.gain(&error);
        add_scaled(&mut error, -1.0, &product);
        let is_news = self.units.gain(&error) > FAITHFUL * expected && dot(d, &product) > 0.0;
        if is_news {
            self.memory.learn_product(d.clone(), product, self.here.values.len());
        }
        Ok(is_news)
    }

    /// Sets the weights of the merit function so that the step descends on it (Powell, 1978).
    fn weigh(&mut self, problem: &Problem) {
        let (prices, multipliers, units) = (self.prices(problem), &self.direction.multipliers, &self.units);
        let greatest =
            multipliers.iter().zip(&units.of_rows).map(|(y, unit)| y.abs() * unit).fold(units.of_f, f64::max);
        let forgetting = 0.5 * (FORGETFUL_STEPS / self.course.steps as f64).min(1.0);
        let least = LEAST_WEIGHT * CAUTIOUS_WEIGHT.powi(self.caution) * units.of_f;
        for (i, (weight, unit)) in self.weights.iter_mut().zip(&units.of_rows).enumerate() {
            let needed = (MARGIN * multipliers[i].abs()).max(least / unit);
            let remembered = (*weight + forgetting * (needed - *weight)).min(MOST_REMEMBERED * greatest / unit);
            *weight = needed.max(remembered).min(prices[i]);
        }
    }

    /// Measures what the step promises.
    fn assess(&mut self, problem: &Problem, sides: &Sides) {
        let (here, Direction { step, hessian, .. }) = (&self.here, &self.direction);
        let rise =
            dot(&here.grad, &step.d) + problem.penalty(&here.displaced(problem, &step.d)) - problem.penalty(&here.x);
        let [before, after] = [&here.values, &here.linearised(&step.d)].map(|c| penalty(problem, &self.weights, c));
        let work = |((side, y), &status): ((&Side, &f64), &Status)| {
            // Away from its kink the l1 term is a part of the gradient.
            let is_gradient = side.subject < here.x.len() && side.is_crossed(status);
            if is_gradient || (status == Status::Low && !side.is_equation()) { 0.0 } else { y.abs() * side.clear_gap() }
        };
        let complementarity: f64 = sides.list.iter().zip(&step.y).zip(&step.status).map(work).sum();
        let residual = hessian.times(&step.d);
        self.direction.error = dot(&step.d, &residual).abs() + complementarity;
        (self.direction.decrease, self.direction.slope) = (before - after - rise, self.units.gain(&residual));
    }
}
