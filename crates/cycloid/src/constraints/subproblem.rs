//! The step d that minimises g·d + ½dᵀBd + penalty(c + Jd) within the bounds.
//!
//! It is found from the dual, ½‖g + Aᵀy‖²_{B⁻¹} + Σ yₛ²/(2ρₛ) − yₛrₛ, which has a variable for each side of a constraint
//! or bound and only their signs as constraints. The penalty makes it solvable whatever the rank of J, even where the
//! linearised constraints contradict each other. Sides enter only once a step crosses them.

use super::lagrangian::Point;
use super::penalty::Penalty;
use crate::linalg::Cholesky;
use crate::numeric::active_set::{ActiveSet, Quadratic};
use crate::vector::{add_scaled, dot, scale};
use crate::{Halt, Problem};

/// Every pass refines the step, and so mends what the normal equations lose.
const FEWEST_PASSES: usize = 2;
const MOST_PASSES: usize = 30;

#[derive(Clone, Copy)]
enum Subject {
    Constraint(usize),
    Variable(usize),
}

/// sign·(subject − bound) ≤ 0, or = 0.
struct Side {
    subject: Subject,
    sign: f64,
    bound: f64,
    is_equation: bool,
    is_working: bool,
    y: f64,
}

#[derive(Default)]
pub struct Subproblem {
    sides: Vec<Side>,
    /// The sides that take part, their rows L⁻¹aₛ, and the dual's Hessian on them.
    working: Vec<usize>,
    whitened: Vec<f64>,
    hessian: Vec<f64>,
    active_set: ActiveSet,
    /// For the working sides: the dual's slope, y, its change, and whether it has a sign.
    slope: Vec<f64>,
    y: Vec<f64>,
    change: Vec<f64>,
    is_signed: Vec<bool>,
    crossed: Vec<(f64, usize)>,
    work: Vec<f64>,
}

/// The model of the Lagrangian around a point, with `values` in place of c and B = LLᵀ.
pub struct Linearised<'a> {
    pub point: &'a Point,
    pub values: &'a [f64],
    pub penalty: &'a Penalty,
    pub metric: &'a Cholesky,
}

impl Linearised<'_> {
    fn add_row(&self, side: &Side, weight: f64, out: &mut [f64]) {
        match side.subject {
            Subject::Constraint(i) => add_scaled(out, weight * side.sign, self.point.row(i)),
            Subject::Variable(j) => out[j] += weight * side.sign,
        }
    }

    /// 1/ρ, which is zero for a bound.
    fn softness(&self, side: &Side) -> f64 {
        if let Subject::Constraint(i) = side.subject { self.penalty.rho(i).recip() } else { 0.0 }
    }

    /// Minus the dual's derivative: how far the step crosses the side, beyond what y allows.
    fn crossing(&self, side: &Side, step: &[f64]) -> f64 {
        match side.subject {
            Subject::Constraint(i) => {
                let shift = (side.sign * self.penalty.multipliers[i] - side.y) * self.softness(side);
                side.sign * (self.values[i] - side.bound + dot(self.point.row(i), step)) + shift
            }
            Subject::Variable(j) => side.sign * (self.point.x[j] - side.bound + step[j]),
        }
    }
}

impl Subproblem {
    pub fn new(problem: &Problem, penalty: &Penalty) -> Self {
        let constraints =
            (0..penalty.lower.len()).map(|i| (Subject::Constraint(i), (penalty.lower[i], penalty.upper[i])));
        let variables = (0..problem.dimension()).map(|j| (Subject::Variable(j), problem.domain().bounds(j)));
        let mut sides = Vec::new();
        for (subject, (lower, upper)) in constraints.chain(variables) {
            let is_equation = lower == upper;
            for (sign, bound) in [(1.0, upper), (-1.0, lower)].into_iter().take(if is_equation { 1 } else { 2 }) {
                let side = Side { subject, sign, bound, is_equation, is_working: false, y: 0.0 };
                sides.extend(bound.is_finite().then_some(side));
            }
        }
        Self { sides, work: vec![0.0; problem.dimension()], ..Self::default() }
    }

    /// The multiplier of each constraint at the end of the last step.
    pub fn multipliers(&self, multipliers: &mut [f64]) {
        multipliers.fill(0.0);
        for side in &self.sides {
            if let Subject::Constraint(i) = side.subject {
                multipliers[i] += side.sign * side.y;
            }
        }
    }

    /// Starts from the sides that held the last step.
    pub fn solve(&mut self, problem: &mut Problem, model: &Linearised, step: &mut [f64]) -> Result<(), Halt> {
        self.working.clear();
        self.whitened.clear();
        step.copy_from_slice(&model.point.grad);
        for s in 0..self.sides.len() {
            let side = &mut self.sides[s];
            side.is_working = false;
            if side.y != 0.0 || side.is_equation {
                model.add_row(side, side.y, step);
                self.enter(model, s);
            }
        }
        model.metric.solve(step);
        scale(step, -1.0);
        for pass in 0..MOST_PASSES {
            if !self.enter_crossed(model, step) && pass >= FEWEST_PASSES {
                break;
            }
            self.refine(problem, model, step)?;
        }
        for side in &self.sides {
            if let Subject::Variable(j) = side.subject
                && (side.y != 0.0 || side.is_equation || model.crossing(side, step) > 0.0)
            {
                step[j] = side.bound - model.point.x[j];
            }
        }
        Ok(())
    }

    fn enter(&mut self, model: &Linearised, s: usize) {
        self.work.fill(0.0);
        model.add_row(&self.sides[s], 1.0, &mut self.work);
        model.metric.forward(&mut self.work);
        self.whitened.extend_from_slice(&self.work);
        self.sides[s].is_working = true;
        self.working.push(s);
    }

    /// Lets in the sides that the step crosses furthest, but no more than could hold it. False if there are none.
    fn enter_crossed(&mut self, model: &Linearised, step: &[f64]) -> bool {
        self.crossed.clear();
        for (s, side) in self.sides.iter().enumerate().filter(|(_, side)| !side.is_working) {
            let unit =
                if let Subject::Constraint(i) = side.subject { model.penalty.units[i] } else { f64::MIN_POSITIVE };
            let depth = model.crossing(side, step) / unit;
            self.crossed.extend((depth > 0.0).then_some((depth, s)));
        }
        self.crossed.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        for at in 0..self.crossed.len().min(2 * step.len() + 8) {
            self.enter(model, self.crossed[at].1);
        }
        !self.crossed.is_empty()
    }

    /// Minimises the dual over the working sides, and moves the step to match.
    fn refine(&mut self, problem: &mut Problem, model: &Linearised, step: &mut [f64]) -> Result<(), Halt> {
        let Self { sides, working, whitened, hessian, slope, y, change, is_signed, work, .. } = self;
        let (k, rows) = (working.len(), whitened.chunks_exact(step.len()));
        hessian.resize(k * k, 0.0);
        [&mut *slope, &mut *y, &mut *change].into_iter().for_each(|vector| vector.resize(k, 0.0));
        is_signed.resize(k, false);
        for (a, row) in rows.clone().enumerate() {
            for (b, other) in rows.clone().enumerate().take(a + 1) {
                let product = dot(row, other);
                (hessian[a * k + b], hessian[b * k + a]) = (product, product);
            }
            let side = &sides[working[a]];
            hessian[a * k + a] += model.softness(side);
            (slope[a], y[a], is_signed[a]) = (-model.crossing(side, step), side.y, !side.is_equation);
        }
        let dual = Quadratic { hessian, grad: slope, x: y, l1: &[], nonnegative: is_signed, tolerance: 0.0 };
        self.active_set.solve(&dual, change, &mut || problem.poll())?;
        work.fill(0.0);
        for ((&s, &change), row) in working.iter().zip(&*change).zip(rows) {
            sides[s].y += change;
            add_scaled(work, change, row);
        }
        model.metric.backward(work);
        add_scaled(step, -1.0, work);
        Ok(())
    }
}
