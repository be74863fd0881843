//! The quadratic programme at a point, and the step, the multipliers and the weights that come from it.

use serde::{Deserialize, Serialize};

use super::curvature::Given;
use super::programme::{Analysis, Hessian, Programme, Side, Status, Step, net_multipliers};
use super::site::{Site, penalty};
use super::sqp::State;
use super::units::Units;
use crate::vector::{add_scaled, dot, scale};
use crate::{Halt, Problem};

/// The price of violating a row by its unit, in units of f: at first, and where only the violation counts any more.
pub const FIRST_PRICE: f64 = 1e3;
pub const FULL_PRICE: f64 = 1e11;
const PRICE_GROWTH: f64 = 100.0;
/// A linear row costs so much more that it is never traded for a nonlinear one.
const LINEAR_PRIORITY: f64 = 1e5;
/// A step that leaves rows violated must promise to remove this share of the violation, or else the price rises
/// (Byrd, Nocedal and Waltz, 2008).
const STEERING: f64 = 0.1;
/// A kept row is aimed at from this many rounding errors inside.
const KEPT_MARGIN: f64 = 16.0;
/// The least multiple of the typical curvature that is added to a Hessian that needs any, its growth, and the most.
const LEAST_SHIFT: f64 = 1e-6;
const SHIFT_GROWTH: f64 = 10.0;
const MOST_SHIFT: f64 = 1e20;
/// The products of a Hessian that may refine one step, and the relative error of the model at which they end.
const MOST_PRODUCTS: usize = 10;
const FAITHFUL: f64 = 0.1;

/// The step from the present point.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Direction {
    pub step: Step,
    /// Of the rows.
    pub multipliers: Vec<f64>,
    /// Whether the step leaves a linearised row violated.
    pub is_elastic: bool,
    /// The decrease of the merit function that its linearisation expects.
    pub decrease: f64,
    /// The estimated distance of f from its value at the solution.
    pub error: f64,
    /// What the gradient of the Lagrangian could gain over a move as large as x.
    pub slope: f64,
    /// The multiple of the typical curvature that was added to the Hessian.
    pub shift: f64,
}

/// The sides of the bounds, of the kinks of the l1 term and of the rows, around a site.
pub struct Sides {
    pub list: Vec<Side>,
    pub fixed: Vec<usize>,
    /// The gradient of f, and of the l1 term where it has no kink within the bounds.
    pub grad: Vec<f64>,
}

impl Sides {
    /// The rows are taken to have these `values`, and these `prices` for a violation.
    pub fn new(problem: &Problem, site: &Site, units: &Units, values: &[f64], prices: &[f64]) -> Self {
        let (n, mut sides) = (site.x.len(), Self { list: Vec::new(), fixed: Vec::new(), grad: site.grad.clone() });
        for (j, &x) in site.x.iter().enumerate() {
            let ((lower, upper), l1) = (problem.domain().bounds(j), problem.l1().get(j).copied().unwrap_or(0.0));
            if lower == upper {
                sides.fixed.push(j);
                continue;
            }
            sides.add(j, (lower - x, upper - x), f64::INFINITY, 0.0);
            if l1 > 0.0 && lower < 0.0 && upper > 0.0 {
                sides.add(j, (-x, -x), l1, 0.0);
            } else {
                sides.grad[j] += if upper <= 0.0 { -l1 } else { l1 };
            }
        }
        for (i, (row, value)) in problem.constraints.rows.iter().zip(values).enumerate() {
            let noise = units.noise_of_rows[i];
            let margin = KEPT_MARGIN * noise.max(f64::EPSILON * units.of_rows[i]) * f64::from(row.is_kept);
            let (lower, upper) = (row.lower - value + margin, row.upper - value - margin);
            if row.lower == row.upper {
                sides.add(n + i, (lower, lower), prices[i], noise);
            } else {
                sides.add_inequalities(n + i, (lower, upper), prices[i], noise);
            }
        }
        sides
    }

    fn add(&mut self, subject: usize, gaps: (f64, f64), price: f64, noise: f64) {
        if gaps.0 == gaps.1 && price.is_finite() {
            self.list.push(Side { subject, sign: 1.0, gap: gaps.0, low: -price, high: price, noise });
        } else {
            self.add_inequalities(subject, gaps, price, noise);
        }
    }

    fn add_inequalities(&mut self, subject: usize, (lower, upper): (f64, f64), price: f64, noise: f64) {
        for (sign, gap) in [(-1.0, lower), (1.0, upper)].into_iter().filter(|side| side.1.is_finite()) {
            self.list.push(Side { subject, sign, gap, low: 0.0, high: price, noise });
        }
    }

    pub fn programme<'a>(&'a self, site: &'a Site, hessian: &'a Hessian, negligible: f64) -> Programme<'a> {
        Programme {
            hessian,
            grad: &self.grad,
            jacobian: &site.jacobian,
            sides: &self.list,
            fixed: &self.fixed,
            negligible,
        }
    }

    /// The point nearest to x + `target` that satisfies the sides, which have prices in the rows' own units.
    pub fn nearest(
        &self,
        problem: &mut Problem,
        site: &Site,
        sizes: &[f64],
        target: &[f64],
    ) -> Result<Option<Vec<f64>>, Halt> {
        let metric = Hessian::diagonal(sizes.iter().map(|size| size.powi(-2)).collect());
        let mut grad = metric.times(target);
        scale(&mut grad, -1.0);
        let is_kink = |side: &&Side| side.subject < sizes.len() && side.high.is_finite() && !problem.l1().is_empty();
        let sides: Vec<Side> = self.list.iter().filter(|side| !is_kink(side)).copied().collect();
        let programme = Programme { grad: &grad, sides: &sides, ..self.programme(site, &metric, f64::EPSILON.powi(2)) };
        let step =
            programme.solve(&Step::cold(sizes.len(), &sides), &mut Analysis::default(), &mut || problem.poll())?;
        Ok(step.map(|step| site.displaced(problem, &step.d)))
    }

    /// Those of a projection, in which every row has a high price.
    pub fn for_projection(problem: &Problem, site: &Site, units: &Units) -> Self {
        let prices: Vec<f64> = units.of_rows.iter().map(|unit| LINEAR_PRIORITY / unit).collect();
        Self::new(problem, site, units, &site.values, &prices)
    }
}

/// A point near the site that has this share of their units to spare in all kept rows.
pub fn inside_kept_rows(
    problem: &mut Problem,
    site: &Site,
    sizes: &[f64],
    share: f64,
) -> Result<Option<Vec<f64>>, Halt> {
    let (n, mut units) = (sizes.len(), Units::new(problem, site));
    units.measure(problem, site, false);
    let mut sides = Sides::for_projection(problem, site, &units);
    sides.list.retain(|side| side.subject < n || problem.constraints.rows[side.subject - n].is_kept);
    for side in sides.list.iter_mut().filter(|side| side.subject >= n) {
        side.gap -= side.sign * share * units.of_rows[side.subject - n];
    }
    sides.nearest(problem, site, sizes, &vec![0.0; n])
}

impl State {
    /// What a unit of violation costs in each row.
    pub fn prices(&self, problem: &Problem) -> Vec<f64> {
        let price =
            |is_linear| if is_linear { (self.price * LINEAR_PRIORITY).min(FULL_PRICE * 1e3) } else { self.price };
        let rows = problem.constraints.rows.iter().zip(&self.units.of_rows);
        rows.map(|(row, unit)| price(row.is_linear) * self.units.of_f / unit).collect()
    }

    pub fn sides(&self, problem: &Problem, values: &[f64]) -> Sides {
        Sides::new(problem, &self.here, &self.units, values, &self.prices(problem))
    }

    /// Finds the direction from the present point.
    pub fn aim(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        let mut given = Given::at(problem, &self.here.x, &self.direction.multipliers)?;
        let is_linear = problem.constraints.rows.iter().all(|row| row.is_linear);
        let mut products = if given.of_f.is_none() && is_linear && problem.objective().curvature().is_some() {
            MOST_PRODUCTS
        } else {
            0
        };
        let mut rereadings = if is_linear { 0 } else { usize::from(self.memory.is_empty() && given.sum.is_some()) };
        if !self.direction.is_elastic {
            let scaled = problem.constraints.rows.iter().zip(&self.direction.multipliers).zip(&self.units.of_rows);
            let needed =
                scaled.filter(|((row, _), _)| !row.is_linear).map(|((_, y), unit)| y.abs() * unit).fold(0.0, f64::max);
            self.price = (10.0 * needed / self.units.of_f).clamp(FIRST_PRICE, FULL_PRICE);
        }
        loop {
            let sides = self.sides(problem, &self.here.values);
            let model = self.memory.hessian(&given, &self.direction.multipliers, &self.units.sizes);
            self.solve_convexified(problem, &sides, &model, given.sum.is_some())?;
            if self.price_is_too_low(problem) {
                self.price = (PRICE_GROWTH * self.price).min(FULL_PRICE);
                let (n, step) = (self.here.x.len(), &self.direction.step);
                for (side, _) in sides
                    .list
                    .iter()
                    .zip(&step.status)
                    .filter(|(side, status)| side.subject >= n && Self::is_crossed(side, **status))
                {
                    self.direction.multipliers[side.subject - n] *= 1.0_f64;
                }
                rereadings = rereadings.max(usize::from(self.price == FULL_PRICE));
            } else if rereadings > 0 {
                rereadings -= 1;
            } else if products > 0 && self.learns_from_product(problem)? {
                products -= 1;
            } else {
                self.has_whole_hessian = given.is_whole();
                self.assess(problem, &sides);
                return Ok(());
            }
            given.reweigh(problem, &self.here.x, &self.direction.multipliers)?;
        }
    }

    fn is_crossed(side: &Side, status: Status) -> bool {
        status == Status::High || (status == Status::Low && side.is_equation())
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
        let (mut shift, mut too_long) = (0.0, f64::INFINITY);
        while shift <= MOST_SHIFT {
            let hessian = model.shifted(shift);
            let programme = sides.programme(&self.here, &hessian, 1e-3 * self.units.noise_of_f);
            if let Some(step) = programme.solve(&self.direction.step, &mut self.analysis, &mut || problem.poll())? {
                let multipliers = net_multipliers(&sides.list, &step.y, n + self.here.values.len()).split_off(n);
                let work: f64 = sides.list.iter().zip(&step.y).map(|(side, y)| (y * side.gap).abs()).sum();
                let is_descent = dot(&step.d, &hessian.times(&step.d)) >= -0.5 * work;
                // A shift that no longer shortens the step is working against the constraints.
                let length = self.units.length(&step.d);
                let is_sane =
                    !is_given || length <= SHIFT_GROWTH * self.reach || (length > 0.9 * too_long && shift > 1.0);
                if is_descent && is_sane {
                    let rows = sides.list.iter().zip(&step.status).filter(|(side, _)| side.subject >= n);
                    let is_elastic = rows.clone().any(|(side, &status)| Self::is_crossed(side, status));
                    self.direction = Direction { step, multipliers, is_elastic, shift, ..Direction::default() };
                    self.hessian = Some(hessian);
                    return Ok(());
                }
                too_long = length;
            }
            shift = if shift == 0.0 {
                (self.direction.shift / SHIFT_GROWTH).max(LEAST_SHIFT)
            } else {
                shift * SHIFT_GROWTH
            };
        }
        Err(Halt::stalled("the problem's scale is beyond the arithmetic; rescale the variables and the constraints"))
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
        let Some(hessian) = self.hessian.as_ref().filter(|_| self.units.length(d) > 0.0) else { return Ok(false) };
        if !problem.hessian_product(&self.here.x, &self.here.grad, d, &mut product)? {
            return Ok(false);
        }
        let mut error = hessian.times(d);
        let expected = self.units.gain(&error);
        add_scaled(&mut error, -1.0, &product);
        if self.units.gain(&error) <= FAITHFUL * expected || dot(d, &product) <= 0.0 {
            return Ok(false);
        }
        self.memory.learn_product(d.clone(), product, self.here.values.len());
        Ok(true)
    }

    /// Sets the weights of the merit function, so that the step descends on it, and measures what the step promises.
    fn assess(&mut self, problem: &Problem, sides: &Sides) {
        let (prices, Direction { step, multipliers, .. }) = (self.prices(problem), &self.direction);
        let units = &self.units;
        let largest = multipliers.iter().zip(&units.of_rows).map(|(y, unit)| y.abs() * unit).fold(units.of_f, f64::max);
        // Powell's rule lets a weight fall, but ever more slowly, so that the iterates cannot cycle.
        let forgetting = (25.0 / self.age as f64).min(0.5_f64);
        let least = 1e-3_f64 * 30f64.powi(self.caution) * units.of_f;
        for (i, weight) in self.weights.iter_mut().enumerate() {
            let needed = (1.5_f64 * multipliers[i].abs()).max(least / units.of_rows[i]);
            let remembered = (*weight + forgetting * (needed - *weight)).min(100.0_f64 * largest / units.of_rows[i]);
            *weight = needed.max(remembered).min(prices[i]);
        }
        let image = self.hessian.as_ref().map(|hessian| hessian.times(&step.d)).unwrap_or_default();
        let there = self.here.displaced(problem, &step.d);
        let rise = dot(&self.here.grad, &step.d) + problem.penalty(&there) - problem.penalty(&self.here.x);
        let relief = penalty(problem, &self.weights, &self.here.values)
            - penalty(problem, &self.weights, &self.here.linearised(&step.d));
        let n = step.d.len();
        let slack = |((side, y), status): ((&Side, &f64), &Status)| match status {
            // Away from its kink the l1 term is a part of the gradient.
            _ if side.subject < n && Self::is_crossed(side, *status) => 0.0,
            _ => y.abs() * (side.gap.abs() - 4.0 * side.noise).max(0.0),
        };
        let complementarity: f64 = sides.list.iter().zip(&step.y).zip(&step.status).map(slack).sum();
        let (error, slope) = (dot(&step.d, &image).abs() + complementarity, units.gain(&image));
        (self.direction.decrease, self.direction.error, self.direction.slope) = (relief - rise, error, slope);
    }
}
