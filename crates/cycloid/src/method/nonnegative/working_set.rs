//! One round of Newton's method on a few of the weights.
//!
//! Since f(cx) = f(x) − degree·log c, the minimiser of f + degree·Σx over the orthant is that of f over the simplex.
//! A round minimises the quadratic model of that function over the support, some weights that want to grow, and one
//! common factor of all the rest, the *bulk*. A dense start therefore costs no more than a sparse one, and vanishes
//! as a whole (compare Wang, 2007, and Kim, Carbonetto, Stephens and Anitescu, 2020).

use serde::{Deserialize, Serialize};

use crate::descent::line_search::{LineSearch, ROUNDING, Sample};
use crate::numeric::active_set::{ActiveSet, Quadratic};
use crate::objective::nonnegative::{Homogeneous, Unknowns};
use crate::vector::{combine, dot, scale, sum, sum_pairs};
use crate::{Halt, Iterate, Problem};

/// The fewest weights that a round tries to add. It adds as many as it holds if that is more.
const FEWEST_ADDED: usize = 10;
/// No likelihood falls by more than this share in a step: Newton's method would only double it in each later one.
const MOST_DEPLETION: f64 = 0.9;
/// The model is solved until its steepest way out is this share of the first.
const INNER_ACCURACY: f64 = 1e-3;
/// The rounding error of the bulk's curvature, which is a difference of terms of order 1.
const BULK_ROUNDING: f64 = 1e-14;

pub fn homogeneous<'p>(problem: &'p mut Problem) -> &'p mut dyn Homogeneous {
    match problem.objective().nonnegative().map(|objective| objective.unknowns()) {
        Some(Unknowns::Weights(objective)) => objective,
        _ => unreachable!("`auto` runs Newton's method only on objectives that offer this structure"),
    }
}

/// Only its members outlast a round.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkingSet {
    /// The weights that move on their own, in ascending order.
    members: Vec<usize>,
    /// (violation, index) of the others that want to grow.
    violators: Vec<(f64, usize)>,
    #[serde(skip)]
    solver: ActiveSet,
    /// The quadratic model. Its last variable is the factor of the bulk.
    #[serde(skip)]
    block: Vec<f64>,
    #[serde(skip)]
    hessian: Vec<f64>,
    grad: Vec<f64>,
    point: Vec<f64>,
    signs: Vec<bool>,
    short_step: Vec<f64>,
    /// The step in all the weights, and the point from which it is taken.
    step: Vec<f64>,
    origin: Vec<f64>,
}

impl WorkingSet {
    /// Takes as members the weights that stand out from the rest, `most` at most.
    pub fn restart(&mut self, x: &[f64], most: usize) {
        self.origin.clear();
        self.origin.extend_from_slice(x);
        let level = *self.origin.select_nth_unstable_by(most.min(x.len() - 1), |a, b| b.total_cmp(a)).1;
        self.members.clear();
        self.members.extend((0..x.len()).filter(|&j| x[j] > level));
        self.step.resize(x.len(), 0.0);
    }

    /// Drops the members that are zero and adds violators: half of them the worst, and half spread over the others,
    /// since on a fine grid the worst are all neighbours. Returns the number of members.
    pub fn recruit(&mut self, now: &Iterate, degree: f64) -> usize {
        let Self { members, violators, .. } = self;
        members.retain(|&j| now.x[j] > 0.0);
        violators.clear();
        let outsiders = now.grad.iter().enumerate().filter(|&(j, g)| -g > degree && members.binary_search(&j).is_err());
        violators.extend(outsiders.map(|(j, g)| (-g - degree, j)));
        let half = FEWEST_ADDED.max(members.len()).max(degree as usize).div_ceil(2);
        if violators.len() <= 2 * half {
            members.extend(violators.iter().map(|&(_, j)| j));
        } else {
            violators.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            let (worst, rest) = violators.split_at(half);
            members.extend(worst.iter().map(|&(_, j)| j));
            let slice = rest.iter().map(|&(violation, _)| violation).sum::<f64>() / half as f64;
            let mut distance = 0.5 * slice;
            for &(violation, j) in rest {
                distance -= violation;
                if distance <= 0.0 {
                    members.push(j);
                    distance = distance.rem_euclid(slice);
                }
            }
        }
        members.sort_unstable();
        members.len()
    }

    /// Moves `now` by a damped Newton step. False, with `now` where it was, if there is none that lowers f.
    pub fn advance(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let degree = homogeneous(problem).degree();
        self.build_model(problem, now, degree)?;
        let steepest = now.grad.iter().fold(0.0, |steepest: f64, g| steepest.max(-g - degree));
        let Self { members, solver, hessian, grad, point, signs, short_step, step, origin, .. } = self;
        let tolerance = INNER_ACCURACY * steepest.min(degree);
        let model = Quadratic { hessian, grad, x: point, l1: &[], nonnegative: signs, tolerance };
        solver.solve(&model, short_step, &mut || problem.poll())?;
        combine(step, &now.x, &now.x, |x, _| x * short_step[members.len()]);
        members.iter().zip(&*short_step).for_each(|(&j, &e)| step[j] = e);

        let slope_at = |at: &Iterate, step: &[f64]| sum_pairs(&at.grad, step, |g, e| (g + degree) * e);
        combine(origin, &now.x, step, |x, e| MOST_DEPLETION * x + e);
        if origin.iter().any(|&x| x < 0.0) && homogeneous(problem).is_outside(origin)? {
            scale(step, MOST_DEPLETION);
        }
        let slope = slope_at(now, step);
        if slope >= 0.0 || slope.is_nan() {
            return Ok(false);
        }
        origin.copy_from_slice(&now.x);
        let noise = ROUNDING * (now.fun.abs() + degree);
        let found = LineSearch { fun: now.fun, slope, flatness: f64::INFINITY, noise }.run(|t| {
            combine(&mut now.x, origin, step, |x, e| (x + t * e).max(0.0));
            let total = sum(&now.x);
            scale(&mut now.x, total.recip());
            now.differentiate(problem)?;
            Ok(Some(Sample { fun: now.fun, slope: slope_at(now, step) / total, linear: t * slope }))
        })?;
        if found.is_none() {
            now.x.copy_from_slice(origin);
            now.differentiate(problem)?;
        }
        Ok(found.is_some())
    }

    fn build_model(&mut self, problem: &mut Problem, now: &Iterate, degree: f64) -> Result<(), Halt> {
        let Self { members, block, hessian, grad, point, signs, short_step, step: bulk, .. } = self;
        let size = members.len();
        block.resize(size * size, 0.0);
        problem.poll()?;
        problem.counts.nhev += 1;
        homogeneous(problem).hessian(&now.x, members, block)?;
        bulk.copy_from_slice(&now.x);
        members.iter().for_each(|&j| bulk[j] = 0.0);
        let has_bulk = sum(bulk) > 0.0;

        point.clear();
        point.extend(members.iter().map(|&j| now.x[j]));
        grad.clear();
        grad.extend(members.iter().map(|&j| now.grad[j] + degree));
        hessian.clear();
        // The bulk's row costs no pass over the data: it is what the members leave of ∇²f·x = −∇f.
        let mut corner = BULK_ROUNDING * degree - dot(&now.grad, bulk);
        for ((row, &j), x) in block.chunks_exact(size.max(1)).zip(&*members).zip(&*point) {
            let border = if has_bulk { -now.grad[j] - dot(row, point) } else { 0.0 };
            corner -= x * border;
            hessian.extend(row.iter().chain(&[border]));
        }
        (0..size).for_each(|i| hessian.push(hessian[i * (size + 1) + size]));
        hessian.push(corner.max(BULK_ROUNDING * degree));
        point.push(f64::from(has_bulk));
        grad.push(sum_pairs(&now.grad, bulk, |g, x| (g + degree) * x));
        signs.resize(size + 1, true);
        short_step.resize(size + 1, 0.0);
        Ok(())
    }
}
