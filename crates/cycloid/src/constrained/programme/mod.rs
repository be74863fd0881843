//! The quadratic programme of a step,
//!
//! ```text
//! minimise  g·d + ½ dᵀHd + Σ max { yₛ·rₛ(d) : lowₛ ≤ yₛ ≤ highₛ },
//! ```
//!
//! with a term for each side of a constraint or bound, where rₛ is how far the step crosses it. An inequality has
//! y in [0, ν] and an equation in [−ν, ν], so the programme has a solution even where the linearised constraints
//! contradict each other (Fletcher's Sℓ₁QP). A bound has ν = ∞.
//!
//! Newton's method on the last active set is tried first, and usually ends at once. Otherwise the barrier method finds
//! the active set, at a cost that hardly depends on how much it has changed.

mod active;
mod barrier;
mod system;

use serde::{Deserialize, Serialize};
pub use system::{Analysis, Hessian, System};

use crate::Halt;
use crate::sparse::SparseMatrix;
use crate::vector::add_scaled;

/// A point within this many rounding errors of a side is on it.
const ROUNDINGS: f64 = 4.0;

pub type Poll<'a> = dyn FnMut() -> Result<(), Halt> + 'a;

/// r(d) = sign·(a(d) − gap), where a is an entry of d or of Jd.
#[derive(Clone, Copy)]
pub struct Side {
    /// A variable j, or n + i for the row i.
    pub subject: usize,
    pub sign: f64,
    pub gap: f64,
    /// The range of the multiplier.
    pub low: f64,
    pub high: f64,
    /// The rounding error of `gap`.
    pub noise: f64,
}

impl Side {
    pub fn equation(subject: usize, gap: f64, price: f64, noise: f64) -> Self {
        Self { subject, sign: 1.0, gap, low: -price, high: price, noise }
    }

    /// Whether a step with this status ends on the wrong side.
    pub fn is_crossed(&self, status: Status) -> bool {
        status == Status::High || (status == Status::Low && self.is_equation())
    }

    /// The distance from the side that rounding does not explain.
    pub fn clear_gap(&self) -> f64 {
        (self.gap.abs() - ROUNDINGS * self.noise).max(0.0)
    }

    pub fn is_equation(&self) -> bool {
        self.low < 0.0
    }

    fn crossing(&self, activities: &[f64]) -> f64 {
        self.sign * (activities[self.subject] - self.gap)
    }
}

/// Where a side's multiplier lies in its range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    /// At the low end: an inequality has room to spare.
    Low,
    /// Inside: the step ends on the side.
    Held,
    /// At the high end: the step crosses the side.
    High,
}

pub struct Programme<'a> {
    pub hessian: &'a Hessian,
    pub grad: &'a [f64],
    pub jacobian: &'a SparseMatrix,
    pub sides: &'a [Side],
    /// The variables that cannot move.
    pub fixed: &'a [usize],
    /// A change of the objective that is too small to matter.
    pub negligible: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Step {
    pub d: Vec<f64>,
    /// The multiplier and the status of each side.
    pub y: Vec<f64>,
    pub status: Vec<Status>,
}

impl Step {
    /// No move, with the equations and the crossed sides held.
    pub fn cold(n: usize, sides: &[Side]) -> Self {
        let is_held = |side: &Side| side.is_equation() || side.sign * side.gap < 0.0;
        let status = sides.iter().map(|side| if is_held(side) { Status::Held } else { Status::Low }).collect();
        Self { d: vec![0.0; n], y: vec![0.0; sides.len()], status }
    }
}

impl Programme<'_> {
    /// A minimiser, starting from the active set of `guess`. `None` if H is not convex enough to find one.
    pub fn solve(&self, guess: &Step, analysis: &mut Analysis, poll: &mut Poll) -> Result<Option<Step>, Halt> {
        let mut system = System::new(self.hessian, self.jacobian, analysis)?;
        let mut step = Step { d: vec![0.0; self.grad.len()], ..guess.clone() };
        let mut first = None;
        if active::solve(self, &mut system, &mut step, &mut first, poll)? {
            return Ok(Some(step));
        }
        let Some(interior) = barrier::solve(self, &mut system, first.as_ref(), poll)? else { return Ok(None) };
        let mut exact = interior.clone();
        Ok(Some(if active::solve(self, &mut system, &mut exact, &mut first, poll)? { exact } else { interior }))
    }

    /// d and then Jd.
    fn activities(&self, d: &[f64]) -> Vec<f64> {
        let mut activities = d.to_vec();
        activities.resize(d.len() + self.jacobian.rows(), 0.0);
        self.jacobian.multiply(d, &mut activities[d.len()..]);
        activities
    }

    /// The gradient of the Lagrangian in d.
    fn slope(&self, d: &[f64], y: &[f64]) -> Vec<f64> {
        let (n, mut slope) = (d.len(), self.hessian.times(d));
        let forces = net_multipliers(self.sides, y, n + self.jacobian.rows());
        add_scaled(&mut slope, 1.0, self.grad);
        add_scaled(&mut slope, 1.0, &forces[..n]);
        self.jacobian.add_transposed_product(&forces[n..], &mut slope);
        slope
    }

    /// That of each subject when no side acts on it.
    fn bare_stiffness(&self) -> Vec<f64> {
        let mut stiffness = vec![0.0; self.grad.len() + self.jacobian.rows()];
        self.fixed.iter().for_each(|&j| stiffness[j] = f64::INFINITY);
        stiffness
    }
}

/// The multiplier of each subject, from those of its sides.
pub fn net_multipliers(sides: &[Side], y: &[f64], subjects: usize) -> Vec<f64> {
    let mut net = vec![0.0; subjects];
    sides.iter().zip(y).for_each(|(side, y)| net[side.subject] += side.sign * y);
    net
}
