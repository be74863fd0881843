//! f plus the penalty, as the objective of a round.
//!
//! f keeps one [`Problem`] through all rounds, which counts its calls and takes its differences. The penalty is far too
//! steep to be differenced along with it.

use std::cell::RefCell;

use super::Constraints;
use super::penalty::Penalty;
use crate::problem::magnitude;
use crate::vector::{add_scaled, all_finite, dot, max_abs, weighted_l1};
use crate::{Halt, Interrupted, Objective, Problem, UserError};

/// The largest Jacobian that is held as a dense matrix, at 32 MB.
const MOST_JACOBIAN_ENTRIES: usize = 1 << 22;

/// What is known at a point. A vector is empty until it is needed.
#[derive(Clone, Default)]
pub struct Point {
    pub x: Vec<f64>,
    pub fun: f64,
    pub values: Vec<f64>,
    pub grad: Vec<f64>,
    pub jacobian: Vec<f64>,
}

impl Point {
    pub fn row(&self, i: usize) -> &[f64] {
        &self.jacobian[i * self.x.len()..][..self.x.len()]
    }

    /// Adds Σ weightsᵢ·∇cᵢ.
    pub fn add_rows(&self, weights: &[f64], grad: &mut [f64]) {
        let used = weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0);
        used.for_each(|(i, &weight)| add_scaled(grad, weight, self.row(i)));
    }

    /// Copies all but the Jacobian.
    fn take_values(&mut self, other: &Self) {
        self.x.clone_from(&other.x);
        self.values.clone_from(&other.values);
        self.grad.clone_from(&other.grad);
        self.fun = other.fun;
    }
}

pub struct Lagrangian<'a> {
    pub f: Problem<'a>,
    constraints: &'a mut dyn Constraints,
    pub penalty: Penalty,
    l1: Vec<f64>,
    /// Whether gradients come from a stored Jacobian.
    pub holds_jacobian: bool,
    /// The point last visited.
    pub last: Point,
    /// Where the solve began. Every round measures its progress from there.
    pub start: Point,
    /// The lowest point of this round, and the value there.
    pub best: (Point, f64),
    /// What stopped f, since only an error can pass through [`Objective`].
    pub halt: Option<Halt>,
    slopes: Vec<f64>,
}

impl<'a> Lagrangian<'a> {
    pub fn new(f: Problem<'a>, constraints: &'a mut dyn Constraints, l1: Vec<f64>) -> Result<Self, crate::Error> {
        let penalty = Penalty::new(constraints.bounds())?;
        let slopes = penalty.multipliers.clone();
        let (last, start, best) = (Point::default(), Point::default(), (Point::default(), f64::INFINITY));
        Ok(Self { f, constraints, penalty, l1, holds_jacobian: false, last, start, best, halt: None, slopes })
    }

    pub fn can_hold_jacobian(&self) -> bool {
        self.slopes.len().saturating_mul(self.f.dimension()) <= MOST_JACOBIAN_ENTRIES
    }

    /// f with its l1 term.
    pub fn objective(&self, point: &Point) -> f64 {
        point.fun + weighted_l1(&self.l1, &point.x)
    }

    pub fn constraints_at(&mut self, x: &[f64], values: &mut Vec<f64>) -> Result<(), UserError> {
        values.resize(self.slopes.len(), 0.0);
        self.constraints.eval(x, values)
    }

    /// Makes x the last point, and returns the smooth part of the Lagrangian there.
    pub fn visit(&mut self, x: &[f64]) -> Result<f64, Halt> {
        if self.last.x != x {
            // If a call fails, the point stays without an x.
            let mut point = std::mem::take(&mut self.last);
            self.constraints_at(x, &mut point.values)?;
            point.jacobian.clear();
            point.grad.resize(if self.f.has_exact_gradient() { x.len() } else { 0 }, 0.0);
            point.fun = match (all_finite(&point.values), point.grad.is_empty()) {
                (false, _) => f64::INFINITY,
                (true, true) => self.f.value(x)?,
                (true, false) => self.f.value_and_gradient(x, &mut point.grad)?,
            };
            x.clone_into(&mut point.x);
            self.last = point;
        }
        let penalty = self.penalty.value(&self.last.values);
        let merit = self.objective(&self.last) + penalty;
        if merit < self.best.1 && merit.is_finite() {
            self.best.0.take_values(&self.last);
            self.best.1 = merit;
        }
        Ok(self.last.fun + penalty)
    }

    /// Completes the last point's derivatives. False if f has no finite gradient there.
    pub fn differentiate(&mut self) -> Result<bool, Halt> {
        if self.last.grad.is_empty() {
            let mut grad = vec![0.0; self.last.x.len()];
            if !self.f.gradient_after_value(&self.last.x, self.last.fun, &mut grad)?.is_finite() {
                return Ok(false);
            }
            self.last.grad = grad;
        }
        if self.holds_jacobian && self.last.jacobian.is_empty() {
            let (mut rows, n) = (std::mem::take(&mut self.last.jacobian), self.last.x.len());
            rows.resize(self.slopes.len() * n, 0.0);
            if !self.constraints.jacobian(&self.last.x, &mut rows)? {
                self.difference(|j, column| rows.iter_mut().skip(j).step_by(n).zip(column).for_each(|(a, b)| *a = *b))?;
            }
            self.last.jacobian = rows;
        }
        Ok(all_finite(&self.last.jacobian))
    }

    /// Adds Σ weightsᵢ·∇cᵢ at the last point, which has been differentiated.
    pub fn add_gradient(&mut self, weights: &[f64], grad: &mut [f64]) -> Result<(), Halt> {
        if !self.holds_jacobian
            && max_abs(weights) > 0.0
            && !self.constraints.add_gradient(&self.last.x, weights, grad)?
        {
            self.holds_jacobian = self.can_hold_jacobian();
            if !self.holds_jacobian {
                return self.difference(|j, column| grad[j] += dot(weights, column));
            }
            self.differentiate()?;
        }
        if self.holds_jacobian {
            self.last.add_rows(weights, grad);
        }
        Ok(())
    }

    /// Each column of the Jacobian at the last point, by differences of second order that keep within the bounds.
    pub fn difference(&mut self, mut take: impl FnMut(usize, &[f64])) -> Result<(), Halt> {
        let Self { f, constraints, last: Point { x, values, .. }, .. } = self;
        let (mut probe, mut near, mut far) = (x.clone(), values.clone(), values.clone());
        for (j, &x) in x.iter().enumerate() {
            f.poll()?;
            let (lower, upper) = f.domain().bounds(j);
            let h = (x + (f64::EPSILON.cbrt() * magnitude(x, f.x0()[j])).min(0.25 * (upper - lower))) - x;
            let mut changes = |t: f64, out: &mut [f64]| -> Result<bool, UserError> {
                probe[j] = x + t;
                let is_inside = (lower..=upper).contains(&probe[j]);
                is_inside.then(|| constraints.eval(&probe, out)).transpose()?;
                add_scaled(out, -1.0, values);
                Ok(is_inside && all_finite(out))
            };
            // The weights of the changes at the two probes.
            let (a, b) = match (h > 0.0 && changes(h, &mut near)?, h > 0.0 && changes(-h, &mut far)?) {
                (true, true) => (0.5, -0.5),
                (true, false) if changes(2.0 * h, &mut far)? => (2.0, -0.5),
                (false, true) if changes(-2.0 * h, &mut near)? => (0.5, -2.0),
                _ => (f64::NAN, f64::NAN),
            };
            near.iter_mut()
                .zip(&far)
                .for_each(|(near, far)| *near = if h > 0.0 { (a * *near + b * far) / h } else { 0.0 });
            take(j, &near);
            probe[j] = x;
        }
        Ok(())
    }

    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, Halt> {
        if grad.is_none() && self.start.x == x {
            return Ok(self.start.fun + self.penalty.value(&self.start.values));
        }
        let value = self.visit(x)?;
        let Some(grad) = grad.filter(|_| value.is_finite()) else { return Ok(value) };
        if !self.differentiate()? {
            grad.fill(f64::NAN);
            return Ok(value);
        }
        grad.copy_from_slice(&self.last.grad);
        let mut slopes = std::mem::take(&mut self.slopes);
        self.penalty.slopes(&self.last.values, &mut slopes);
        self.slopes.clone_from(&slopes);
        self.add_gradient(&slopes, grad).map(|()| value)
    }
}

impl Objective for &RefCell<Lagrangian<'_>> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let mut lagrangian = self.borrow_mut();
        lagrangian.eval(x, grad).map_err(|halt| {
            lagrangian.halt = Some(halt);
            Interrupted.into()
        })
    }

    /// The rounds look for saddles themselves, along the constraints and only once.
    fn is_convex(&self) -> bool {
        self.borrow().f.domain().is_rectangular() && self.borrow().can_hold_jacobian()
    }
}
