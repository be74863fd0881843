//! A sparse Hessian of the Lagrangian from a few differences of its gradient (Powell and Toint, 1979).
//!
//! A limited memory cannot learn the curvature of a fine mesh or a long chain, so a run that is slow looks for a
//! pattern: the variables that share a row, and the diagonals on which a few columns of the Hessian of f have entries.
//! The pattern is used only if it predicts the gradient along a random direction.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::site::Site;
use super::units::Units;
use crate::sparse::SparseMatrix;
use crate::vector::{add_scaled, all_finite};
use crate::{Halt, Problem};

/// The most gradients that a Hessian may cost, and the least factor by which that must be fewer than the variables.
const MOST_GROUPS: usize = 24;
const LEAST_SAVING: usize = 8;
/// The columns that show the diagonals, as shares of their number.
const SAMPLES: [f64; 3] = [0.13, 0.53, 0.87];
/// The step of a difference, in sizes of the variables.
const STEP: f64 = 1e-7;
/// An entry below this share of its column's greatest is rounding, and a prediction this close is right.
const NEGLIGIBLE: f64 = 1e-6;
const FAITHFUL: f64 = 1e-3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Estimate {
    pub hessian: SparseMatrix,
    groups: Vec<Vec<usize>>,
}

/// Differences of the Lagrangian's gradient around one site.
pub struct Prober<'a> {
    site: &'a Site,
    units: &'a Units,
    multipliers: &'a [f64],
    grad: Vec<f64>,
    /// Each variable's step, towards the side on which its bounds and linear rows have room.
    steps: Vec<f64>,
}

impl<'a> Prober<'a> {
    /// `None` if a variable cannot move alone without breaking a linear row, which must stay satisfied.
    pub fn new(problem: &Problem, site: &'a Site, units: &'a Units, multipliers: &'a [f64]) -> Option<Self> {
        let room_of = |(j, x): (usize, &f64)| (x - problem.domain().bounds(j).0, problem.domain().bounds(j).1 - x);
        let mut room: Vec<(f64, f64)> = site.x.iter().enumerate().map(room_of).collect();
        for (i, row) in problem.constraints.rows.iter().enumerate().filter(|(_, row)| row.is_linear) {
            let terms = site.jacobian.span(i).len() as f64;
            for (j, a) in site.jacobian.row(i).filter(|entry| entry.1 != 0.0) {
                let [to_lower, to_upper] = [row.lower, row.upper].map(|bound| (bound - site.values[i]) / (terms * a));
                room[j] = (room[j].0.min(-to_lower.min(to_upper)), room[j].1.min(to_lower.max(to_upper)));
            }
        }
        let step_of = |(j, (below, above)): (usize, (f64, f64))| {
            let (x, step, (lower, upper)) = (site.x[j], STEP * units.sizes[j], problem.domain().bounds(j));
            match lower == upper {
                true => Some(0.0),
                false => (below.max(above) >= step).then(|| (x + if above >= step { step } else { -step }) - x),
            }
        };
        let steps = room.into_iter().enumerate().map(step_of).collect::<Option<_>>()?;
        Some(Self { site, units, multipliers, grad: site.lagrangian_gradient(multipliers), steps })
    }

    /// The changes of the gradients of f and of the Lagrangian over a step, if they are finite.
    fn changes(&self, problem: &mut Problem, step: &[f64]) -> Result<Option<[Vec<f64>; 2]>, Halt> {
        let mut there = Site::at(problem, self.site.displaced(problem, step))?;
        if !there.fun.is_finite() {
            return Ok(None);
        }
        there.jacobian = problem.constraints.jacobian(&there.x)?.matrix;
        let mut of_lagrangian = there.lagrangian_gradient(self.multipliers);
        add_scaled(&mut of_lagrangian, -1.0, &self.grad);
        add_scaled(&mut there.grad, -1.0, &self.site.grad);
        Ok(all_finite(&of_lagrangian).then_some([there.grad, of_lagrangian]))
    }

    fn step_of(&self, group: &[usize]) -> Vec<f64> {
        let mut step = vec![0.0; self.steps.len()];
        group.iter().for_each(|&j| step[j] = self.steps[j]);
        step
    }

    /// The Hessian, if it has a pattern that makes it cheap.
    pub fn discover(&self, problem: &mut Problem) -> Result<Option<Estimate>, Halt> {
        let (n, jacobian) = (self.steps.len(), &self.site.jacobian);
        let most_groups = MOST_GROUPS.min(n / LEAST_SAVING);
        let curved: Vec<usize> = (0..jacobian.rows()).filter(|&i| !problem.constraints.rows[i].is_linear).collect();
        if most_groups <= SAMPLES.len() || curved.iter().any(|&i| jacobian.span(i).len() > most_groups) {
            return Ok(None);
        }
        let mut offsets = std::collections::BTreeSet::from([0]);
        for share in SAMPLES {
            // The neighbours of a fixed variable would go unseen.
            let Some(j) = ((share * n as f64) as usize..n).find(|&j| self.steps[j] != 0.0) else { continue };
            let Some([column, _]) = self.changes(problem, &self.step_of(&[j]))? else { return Ok(None) };
            let least = NEGLIGIBLE * self.units.gain(&column);
            offsets.extend((0..n).filter(|&i| column[i].abs() * self.units.sizes[i] > least).map(|i| i.abs_diff(j)));
            if 2 * offsets.len() > most_groups {
                return Ok(None);
            }
        }
        let diagonals = offsets.iter().flat_map(|&k| (k..n).flat_map(move |j| [(j, j - k, 0.0), (j - k, j, 0.0)]));
        let pairs_in =
            |i: usize| jacobian.row(i).flat_map(move |(j, _)| jacobian.row(i).map(move |(k, _)| (j, k, 0.0)));
        let hessian = SparseMatrix::from_entries(n, n, diagonals.chain(curved.into_iter().flat_map(pairs_in)))?;
        if (0..n).any(|j| hessian.span(j).len() > most_groups) {
            return Ok(None);
        }
        let mut estimate = Estimate { groups: hessian.column_groups(), hessian };
        if estimate.groups.len() > most_groups || !self.refresh(problem, &mut estimate)? {
            return Ok(None);
        }
        let step: Vec<f64> = self.steps.iter().map(|step| step * problem.rng.random_range(0.0..1.0)).collect();
        let Some([_, change]) = self.changes(problem, &step)? else { return Ok(None) };
        Ok(estimate.predicts(&step, &change, self.units).then_some(estimate))
    }

    /// Takes the entries anew. False if a gradient is not finite.
    pub fn refresh(&self, problem: &mut Problem, estimate: &mut Estimate) -> Result<bool, Halt> {
        let Estimate { hessian, groups } = estimate;
        for group in groups.iter() {
            let Some([_, change]) = self.changes(problem, &self.step_of(group))? else { return Ok(false) };
            for &j in group {
                let half = |(i, _)| if self.steps[j] == 0.0 { 0.0 } else { 0.5 * change[i] / self.steps[j] };
                let (span, halves) = (hessian.span(j), hessian.row(j).map(half).collect::<Vec<f64>>());
                hessian.values_mut()[span].copy_from_slice(&halves);
            }
        }
        *hessian = hessian.plus(1.0, &hessian.transposed());
        Ok(true)
    }
}

impl Estimate {
    /// Whether the Hessian explains this change of the gradient over the step.
    pub fn predicts(&self, step: &[f64], change: &[f64], units: &Units) -> bool {
        let mut error = vec![0.0; step.len()];
        self.hessian.multiply(step, &mut error);
        let moved =
            |v: &[f64]| (0..v.len()).filter(|&j| step[j] != 0.0).map(|j| v[j].abs() * units.sizes[j]).sum::<f64>();
        add_scaled(&mut error, -1.0, change);
        moved(&error) <= FAITHFUL * moved(change)
    }
}
