//! f(x) + Σ (ρᵢ/2)·dist(cᵢ(x) + λᵢ/ρᵢ, [lowerᵢ, upperᵢ])² − λᵢ²/(2ρᵢ), with ρᵢ fitted to the units of f and of cᵢ.

use std::cell::RefCell;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::Constraints;
use crate::domain::Region;
use crate::error::require;
use crate::geometry::Euclidean;
use crate::problem::magnitude;
use crate::vector::{add_scaled, dot, max_abs};
use crate::{Domain, Error, Halt, Objective, Problem, Reason, Solution, UserError};

/// The first penalty, for a violation of one unit, in units of f.
const FIRST_WEIGHT: f64 = 100.0;
/// The unit of a constraint is measured from this many random moves, of this share of the size of x.
const SURVEY_MOVES: usize = 4;
const SURVEY_REACH: f64 = 0.1;
/// A violation below this many units is a lack of accuracy, not a sign that there is no feasible point.
const NEARLY_FEASIBLE: f64 = 1e-6;

pub struct Penalty<'a> {
    constraints: &'a mut dyn Constraints,
    domain: Domain,
    lower: Vec<f64>,
    upper: Vec<f64>,
    /// How much each cᵢ changes over a move as large as x. ρᵢ = weight/unitᵢ².
    units: Vec<f64>,
    pub weight: f64,
    pub multipliers: Vec<f64>,
    /// The last point evaluated, c there, and the multipliers that it suggests.
    x: Vec<f64>,
    values: Vec<f64>,
    estimates: Vec<f64>,
}

impl<'a> Penalty<'a> {
    pub fn new(constraints: &'a mut dyn Constraints, domain: Domain, x0: &[f64]) -> Result<Self, Error> {
        let (lower, upper) = constraints.bounds();
        require!(
            lower.len() == upper.len(),
            "the constraints have {} lower and {} upper bounds",
            lower.len(),
            upper.len()
        );
        for (i, (&low, &high)) in lower.iter().zip(&upper).enumerate() {
            require!(
                low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY,
                "the bounds of constraint {i} are ({low}, {high}), which no number satisfies"
            );
        }
        let zeros = vec![0.0; lower.len()];
        let (mut values, mut moved, mut units) = (zeros.clone(), zeros.clone(), zeros.clone());
        constraints.eval(x0, &mut values)?;
        if let Some(i) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::Input(format!("constraint {i} is not finite at the start; start where it is defined")));
        }
        let (mut region, mut rng) = (Region::new(&domain, x0.len()), Xoshiro256PlusPlus::seed_from_u64(0));
        for _ in 0..SURVEY_MOVES {
            let mut x: Vec<f64> =
                x0.iter().map(|&x| x + SURVEY_REACH * magnitude(x, x) * rng.random_range(-1.0..1.0)).collect();
            region.symmetrise(&mut x);
            if region.project(&mut x) {
                constraints.eval(&x, &mut moved)?;
                let changes = moved.iter().zip(&values).map(|(moved, value)| (moved - value).abs() / SURVEY_REACH);
                units
                    .iter_mut()
                    .zip(changes)
                    .filter(|(_, change)| change.is_finite())
                    .for_each(|(unit, change)| *unit = change.max(*unit));
            }
        }
        units.iter_mut().filter(|unit| !unit.is_normal()).for_each(|unit| *unit = 1.0);
        let (multipliers, estimates) = (zeros.clone(), zeros);
        Ok(Self {
            constraints,
            domain,
            lower,
            upper,
            units,
            weight: FIRST_WEIGHT,
            multipliers,
            x: x0.to_vec(),
            values,
            estimates,
        })
    }

    /// Fits the weight to the change of f over a move as large as x, and eases it if the start is far from feasible.
    pub fn scale_to(&mut self, start: &Solution) -> Result<(), UserError> {
        let changes = start.grad.iter().flatten().zip(&start.x).map(|(grad, &x)| (grad * magnitude(x, x)).abs());
        let unit = [changes.sum(), start.fun.abs()].into_iter().find(|unit| unit.is_normal()).unwrap_or(1.0);
        self.value(&start.x)?;
        self.weight = FIRST_WEIGHT * unit / self.worst().1.clamp(1.0, FIRST_WEIGHT);
        Ok(())
    }

    /// The penalty at x, which also sets the estimates of the multipliers.
    pub fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        if self.x != x {
            self.x.copy_from_slice(x);
            self.constraints.eval(x, &mut self.values)?;
        }
        let term = |i: usize| {
            let (rho, lambda) = (self.weight / self.units[i].powi(2), self.multipliers[i]);
            let excess = self.values[i] - (self.values[i] + lambda / rho).clamp(self.lower[i], self.upper[i]);
            let is_inside = (self.lower[i]..self.upper[i]).contains(&(self.values[i] + lambda / rho));
            self.estimates[i] = if is_inside { 0.0 } else { lambda + rho * excess };
            if is_inside { -0.5 * lambda * lambda / rho } else { excess * (lambda + 0.5 * rho * excess) }
        };
        Ok((0..self.values.len()).map(term).sum())
    }

    fn add_gradient(&mut self, x: &[f64], grad: &mut [f64]) -> Result<(), UserError> {
        if max_abs(&self.estimates) == 0.0 || self.constraints.add_gradient(x, &self.estimates, grad)? {
            return Ok(());
        }
        let mut weighted =
            Weighted { constraints: &mut *self.constraints, multipliers: &self.estimates, values: self.values.clone() };
        let mut geometry = Euclidean::on(self.domain.clone(), x.len())?;
        let mut part = vec![f64::NAN; x.len()];
        match Problem::new(&mut weighted, &mut geometry, x.to_vec())?.value_and_gradient(x, &mut part) {
            Err(Halt::Failed(Error::User(error))) => return Err(error),
            Err(Halt::Ended(..)) => return Err(crate::Interrupted.into()),
            _ => add_scaled(grad, 1.0, &part),
        }
        Ok(())
    }

    fn distance(&self, i: usize) -> f64 {
        (self.values[i] - self.values[i].clamp(self.lower[i], self.upper[i])).abs()
    }

    /// The largest distance of a constraint from its bounds, at the last point evaluated.
    pub fn violation(&self) -> f64 {
        (0..self.values.len()).map(|i| self.distance(i)).fold(0.0, f64::max)
    }

    /// The constraint that is violated by the most units, and by how many.
    fn worst(&self) -> (usize, f64) {
        let violations = (0..self.values.len()).map(|i| (i, self.distance(i) / self.units[i]));
        violations.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, 0.0))
    }

    pub fn is_nearly_feasible(&mut self, x: &[f64]) -> Result<bool, UserError> {
        self.value(x)?;
        Ok(self.worst().1 <= NEARLY_FEASIBLE * max_abs(x).max(1.0))
    }

    /// The largest failure of feasibility or complementarity at x, in units, and whether each is within `tol`, both in
    /// units and as it stands.
    pub fn residual(&mut self, x: &[f64], tol: f64) -> Result<(f64, bool), UserError> {
        self.value(x)?;
        let (mut largest, mut is_settled) = (0.0, tol > 0.0);
        for (i, &unit) in self.units.iter().enumerate() {
            let residual =
                ((self.estimates[i] - self.multipliers[i]) * unit / self.weight).abs().max(self.distance(i) / unit);
            let rounding = 100.0 * f64::EPSILON * (1.0 + self.values[i].abs() / unit);
            is_settled &= residual <= (tol / unit.max(1.0)).max(rounding);
            largest = residual.max(largest);
        }
        Ok((largest, is_settled))
    }

    pub fn move_multipliers(&mut self) {
        self.multipliers.clone_from(&self.estimates);
    }

    pub fn explain_failure(&mut self, x: &[f64]) -> Result<(Reason, String), UserError> {
        self.value(x)?;
        let (worst, units) = self.worst();
        let distance = self.distance(worst);
        Ok(if units <= NEARLY_FEASIBLE {
            (
                Reason::Stalled,
                format!("the violation of the constraints stays at {:.1e}; raise tol to accept it", self.violation()),
            )
        } else {
            let remedy = "check them, or try another start if they are not convex";
            (
                Reason::Infeasible,
                format!(
                    "the constraints are infeasible: no point near x meets them all, and constraint {worst} is off by {distance:.3e}; {remedy}"
                ),
            )
        })
    }
}

/// Σ multipliersᵢ·cᵢ(x), to be differenced.
struct Weighted<'a> {
    constraints: &'a mut dyn Constraints,
    multipliers: &'a [f64],
    values: Vec<f64>,
}

impl Objective for Weighted<'_> {
    fn eval(&mut self, x: &[f64], _: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.constraints.eval(x, &mut self.values)?;
        Ok(dot(self.multipliers, &self.values))
    }

    fn has_gradient(&self) -> bool {
        false
    }
}

pub struct Lagrangian<'a, 'c> {
    pub objective: &'a mut dyn Objective,
    pub penalty: &'a RefCell<Penalty<'c>>,
}

impl Objective for Lagrangian<'_, '_> {
    fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let mut penalty = self.penalty.borrow_mut();
        let fun = self.objective.eval(x, grad.as_deref_mut())? + penalty.value(x)?;
        if let Some(grad) = grad.filter(|_| fun.is_finite()) {
            penalty.add_gradient(x, grad)?;
        }
        Ok(fun)
    }

    fn has_gradient(&self) -> bool {
        self.objective.has_gradient()
    }
}
