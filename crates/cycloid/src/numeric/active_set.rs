//! The minimiser of a dense convex quadratic with an l1 term and bounds,
//!
//! ```text
//! minimise  r·e + ½ eᵀHe + Σ l1ᵢ|xᵢ + eᵢ|   with  xᵢ + eᵢ ≥ 0 on chosen coordinates, or within any bounds,
//! ```
//!
//! by a primal active-set method (Lawson and Hanson, 1974) on an updated Cholesky factor. Every move lowers the model,
//! so the answer is a descent direction wherever the search is cut short.

use super::factor::{Factor, RIDGE};
use crate::Halt;
use crate::kernel::vectorized;
use crate::vector::{add_scaled, all_finite, dot};

/// Each coordinate enters and leaves about once; far more passes than this are a cycle caused by rounding.
const PASSES_PER_COORDINATE: usize = 20;
/// Columns that are added to the factor between two looks at the clock.
const COLUMNS_PER_POLL: usize = 64;
/// The least order at which a blocked factorisation gains.
const LEAST_BLOCKED: usize = 64;

/// A quadratic model around the point `x`.
pub struct Quadratic<'a> {
    /// H, positive semidefinite, as n full rows. They may be padded to a greater length.
    pub hessian: &'a [f64],
    /// r.
    pub grad: &'a [f64],
    /// It must obey the sign constraints. Its non-zero entries are the first guess at the support.
    pub x: &'a [f64],
    /// Empty if there is no such term.
    pub l1: &'a [f64],
    /// The coordinates that must not be negative; empty if there are none.
    pub nonnegative: &'a [bool],
    /// A coordinate stays at zero unless the model falls along it with a slope steeper than this.
    pub tolerance: f64,
}

impl Quadratic<'_> {
    fn weight(&self, i: usize) -> f64 {
        self.l1.get(i).copied().unwrap_or(0.0)
    }

    fn row(&self, i: usize) -> &[f64] {
        &self.hessian[i * (self.hessian.len() / self.x.len())..][..self.x.len()]
    }
}

/// A stretch on which a coordinate's l1 term is linear. Its ends are corners.
#[derive(Clone, Copy)]
struct Piece {
    lower: f64,
    upper: f64,
    /// The side of zero on which it lies.
    sign: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// In a corner.
    Held,
    Free,
    /// In a corner, and released in vain since the last move.
    Barred,
}

/// A coordinate that may move.
struct Free {
    index: usize,
    piece: Piece,
    /// Minus the model's derivative along it, in scaled units.
    pull: f64,
}

/// The solver's scratch, which grows to the largest model that it has seen.
#[derive(Default)]
pub struct ActiveSet {
    factor: Factor,
    free: Vec<Free>,
    status: Vec<Status>,
    /// Those of the present model, and the corner in which each held coordinate lies.
    bounds: Vec<(f64, f64)>,
    corners: Vec<f64>,
    /// 1/√Hᵢᵢ.
    scale: Vec<f64>,
    /// What is added to Hᵢᵢ.
    shift: Vec<f64>,
    /// The derivative of the smooth part at e.
    slope: Vec<f64>,
    /// (violation, index), worst first.
    violators: Vec<(f64, usize)>,
    work: Vec<f64>,
    /// How many violators are released together.
    batch: usize,
}

impl ActiveSet {
    /// Writes the step e, with eᵢ = −xᵢ exactly where the minimiser is zero. It is 0 if the model is not finite.
    pub fn solve(
        &mut self,
        model: &Quadratic,
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.solve_within(model, &[], step, poll)
    }

    /// The same within bounds, which x obeys; empty if there are none. x + e may miss a bound by its rounding.
    pub fn solve_within(
        &mut self,
        model: &Quadratic,
        bounds: &[(f64, f64)],
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.forget();
        if !all_finite(model.hessian) {
            step.fill(0.0);
            return Ok(());
        }
        self.resume(model, bounds, step, poll)
    }

    /// Drops the factor, which must be done when H changes.
    pub fn forget(&mut self) {
        self.factor.order = 0;
        self.free.clear();
        self.status.clear();
        self.scale.clear();
        self.shift.clear();
        self.batch = 1;
    }

    /// As [`solve_within`](Self::solve_within), for the H of the last model or that H with more coordinates. The factor is kept.
    pub fn resume(
        &mut self,
        model: &Quadratic,
        bounds: &[(f64, f64)],
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let n = model.x.len();
        step.fill(0.0);
        self.take_up(model, bounds);
        if !all_finite(model.grad) {
            return Ok(());
        }
        self.release_support(model, poll)?;
        self.descend(model, step, poll)?;
        // Coordinates are released in batches that grow while all of them stay: few passes on a well-conditioned
        // model, and one at a time among near-duplicates.
        for _ in 0..PASSES_PER_COORDINATE * n {
            self.find_violators(model, step);
            let (Some(&(_, worst)), before) = (self.violators.first(), self.free.len()) else { break };
            let released = self.batch.clamp(1, self.violators.len());
            let entering = self.violators[..released].iter().map(|&(_, index)| Free {
                index,
                piece: self.piece(model, index, self.corners[index], -self.slope[index]),
                pull: 0.0,
            });
            self.release(model, entering.collect());
            self.descend(model, step, poll)?;
            if self.violators[..released].iter().any(|&(_, i)| self.status[i] == Status::Free) {
                self.unbar();
            } else if released == 1 {
                self.status[worst] = Status::Barred;
            }
            let have_stayed = self.free.len() == before + released;
            self.batch = if have_stayed { self.batch.max(2 * released) } else { released.div_ceil(4) };
        }
        if !all_finite(step) {
            step.fill(0.0);
        }
        Ok(())
    }

    fn is_corner(&self, model: &Quadratic, i: usize) -> bool {
        let (x, (lower, upper)) = (model.x[i], self.bounds[i]);
        x <= lower || x >= upper || (x == 0.0 && model.weight(i) > 0.0)
    }

    /// The piece that coordinate i enters from a point, if it moves with this sign.
    fn piece(&self, model: &Quadratic, i: usize, point: f64, heading: f64) -> Piece {
        let ((lower, upper), sign) = (self.bounds[i], if point == 0.0 { heading } else { point }.signum());
        match model.weight(i) > 0.0 {
            false => Piece { lower, upper, sign },
            true if sign > 0.0 => Piece { lower: lower.max(0.0), upper, sign },
            true => Piece { lower, upper: upper.min(0.0), sign },
        }
    }

    /// Makes room for the model's new coordinates, and puts the free ones on the pieces where it has them.
    fn take_up(&mut self, model: &Quadratic, bounds: &[(f64, f64)]) {
        let (known, n) = (self.scale.len(), model.x.len());
        self.factor.reserve(n);
        self.unbar();
        self.status.resize(n, Status::Held);
        let signed =
            |i: usize| (if model.nonnegative.get(i) == Some(&true) { 0.0 } else { f64::NEG_INFINITY }, f64::INFINITY);
        self.bounds.clear();
        self.bounds.extend((0..n).map(|i| bounds.get(i).copied().unwrap_or_else(|| signed(i))));
        model.x.clone_into(&mut self.corners);
        for at in 0..self.free.len() {
            let Free { index, piece, .. } = self.free[at];
            self.free[at].piece = self.piece(model, index, model.x[index], piece.sign);
        }
        self.scale.extend((known..n).map(|i| {
            // An empty column has no curvature to set its unit, but its slope over its distance from zero is one.
            let curvatures = [model.row(i)[i], (model.grad[i].abs() + model.weight(i)) / model.x[i].abs()];
            curvatures.into_iter().find(|h| h.is_normal() && *h > 0.0).map_or(1.0, |h| h.sqrt().recip())
        }));
        self.shift.extend(self.scale[known..].iter().map(|scale| RIDGE / scale / scale));
        self.slope.clear();
        self.slope.extend_from_slice(model.grad);
    }

    fn unbar(&mut self) {
        self.status.iter_mut().filter(|status| **status == Status::Barred).for_each(|status| *status = Status::Held);
    }

    /// Frees the first guess: by one blocked factorisation if it is large and regular, and otherwise one by one.
    fn release_support(&mut self, model: &Quadratic, poll: &mut dyn FnMut() -> Result<(), Halt>) -> Result<(), Halt> {
        let is_missing = |&i: &usize| self.status[i] != Status::Free && !self.is_corner(model, i);
        let support: Vec<usize> = (0..model.x.len()).filter(is_missing).collect();
        if self.free.is_empty() && support.len() >= LEAST_BLOCKED {
            let entry = |a: usize, b: usize| {
                let (i, j) = (support[a], support[b]);
                (model.row(i)[j] + if i == j { self.shift[i] } else { 0.0 }) * self.scale[i] * self.scale[j]
            };
            if self.factor.start_from(support.len(), entry) {
                support.iter().for_each(|&i| self.status[i] = Status::Free);
                for index in support {
                    self.free.push(Free { index, piece: self.piece(model, index, model.x[index], 1.0), pull: 0.0 });
                }
                return Ok(());
            }
        }
        for batch in support.chunks(COLUMNS_PER_POLL) {
            let free = |&index: &usize| Free { index, piece: self.piece(model, index, model.x[index], 1.0), pull: 0.0 };
            self.release(model, batch.iter().map(free).collect());
            poll()?;
        }
        Ok(())
    }

    fn release(&mut self, model: &Quadratic, entering: Vec<Free>) {
        let before = self.free.len();
        self.free.extend(entering);
        self.work.clear();
        for (at, &Free { index, .. }) in self.free.iter().enumerate().skip(before) {
            let (row, scale) = (model.row(index), self.scale[index]);
            self.work.extend(self.free.iter().map(|free| row[free.index] * scale * self.scale[free.index]));
            self.work[(at - before) * self.free.len() + at] += self.shift[index] * scale * scale;
            self.status[index] = Status::Free;
        }
        let raised = self.factor.append(&mut self.work, self.free.len());
        for (&Free { index, .. }, raised) in self.free[before..].iter().zip(raised) {
            self.shift[index] += raised / self.scale[index] / self.scale[index];
        }
    }

    /// Moves to the minimiser over the free coordinates, holding those that reach a corner on the way.
    fn descend(
        &mut self,
        model: &Quadratic,
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        for Free { index, piece, pull } in &mut self.free {
            *pull = -(self.slope[*index] + piece.sign * model.weight(*index)) * self.scale[*index];
        }
        loop {
            poll()?;
            self.work.clear();
            self.work.extend(self.free.iter().map(|free| free.pull));
            self.factor.solve(&mut self.work);
            let (mut t, mut blocked) = (1.0, None);
            for (at, (&Free { index, piece, .. }, direction)) in self.free.iter().zip(&mut self.work).enumerate() {
                *direction *= self.scale[index];
                let end = if *direction > 0.0 { piece.upper } else { piece.lower };
                let room = (direction.signum() * (end - (model.x[index] + step[index]))).max(0.0);
                if *direction != 0.0 && room <= t * direction.abs() && end.is_finite() {
                    (t, blocked) = (room / direction.abs(), Some((at, end)));
                }
            }
            for (Free { index, piece, pull }, direction) in self.free.iter_mut().zip(&self.work) {
                let x = model.x[*index];
                step[*index] = (step[*index] + t * direction).clamp(piece.lower - x, piece.upper - x);
                *pull *= 1.0 - t;
            }
            let Some((at, end)) = blocked else { return Ok(()) };
            let index = self.free.remove(at).index;
            (step[index], self.corners[index], self.status[index]) = (end - model.x[index], end, Status::Held);
            self.factor.remove(at);
        }
    }

    /// The slopes after a descent.
    fn update_slopes(&mut self, model: &Quadratic, step: &[f64]) {
        let is_mostly_free = self.free.len() >= LEAST_BLOCKED && 2 * self.free.len() > step.len();
        if !is_mostly_free {
            self.slope.copy_from_slice(model.grad);
            return vectorized!(_ => for (i, &e) in step.iter().enumerate().filter(|(_, e)| **e != 0.0) {
                add_scaled(&mut self.slope, e, model.row(i));
                self.slope[i] += self.shift[i] * e;
            });
        }
        // The descent has balanced the free coordinates, so only the others' rows are read.
        self.free.iter().for_each(|free| self.slope[free.index] = -free.piece.sign * model.weight(free.index));
        vectorized!(_ => for i in (0..step.len()).filter(|&i| self.status[i] != Status::Free) {
            self.slope[i] = model.grad[i] + dot(model.row(i), step) + self.shift[i] * step[i];
        });
    }

    fn find_violators(&mut self, model: &Quadratic, step: &[f64]) {
        self.update_slopes(model, step);
        self.violators.clear();
        for (i, &slope) in self.slope.iter().enumerate().filter(|&(i, _)| self.status[i] == Status::Held) {
            let (corner, (lower, upper), l1) = (self.corners[i], self.bounds[i], model.weight(i));
            // The slopes of the l1 term and the bounds on either side.
            let left = if corner <= lower {
                f64::NEG_INFINITY
            } else if corner > 0.0 {
                l1
            } else {
                -l1
            };
            let right = if corner >= upper {
                f64::INFINITY
            } else if corner < 0.0 {
                -l1
            } else {
                l1
            };
            let violation = f64::max(left + slope, -slope - right);
            let rounding = 4.0 * f64::EPSILON * model.grad[i].abs();
            if violation > model.tolerance.max(rounding) {
                self.violators.push((violation * self.scale[i], i));
            }
        }
        self.violators.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Least squares with fewer rows than columns, duplicate and empty columns, and units from 1e-6 to 1e6.
    #[test]
    fn answers_meet_the_optimality_conditions() {
        let (mut rng, mut solver) = (Xoshiro256PlusPlus::seed_from_u64(1), ActiveSet::default());
        for case in 0..2000 {
            let most = if case % 50 == 0 { 6 * LEAST_BLOCKED } else { 30 };
            let (m, n) = (rng.random_range(1..most), rng.random_range(1..most));
            let units: Vec<f64> = (0..n).map(|_| 10f64.powf(rng.random_range(-6.0..6.0))).collect();
            let mut columns: Vec<Vec<f64>> = Vec::new();
            for j in 0..n {
                columns.push(match rng.random_range(0..10) {
                    0 => vec![0.0; m],
                    1 if j > 0 => columns[j - 1].iter().map(|a| a / units[j - 1] * units[j]).collect(),
                    _ => (0..m).map(|_| units[j] * rng.random_range(-1.0..1.0)).collect(),
                });
            }
            let residual: Vec<f64> = (0..m).map(|_| rng.random_range(-1.0..1.0)).collect();
            let hessian: Vec<f64> = columns.iter().flat_map(|a| columns.iter().map(|b| dot(a, b))).collect();
            let grad: Vec<f64> = columns.iter().map(|a| dot(a, &residual)).collect();
            let nonnegative: Vec<bool> = (0..n).map(|_| rng.random_bool(0.5)).collect();
            let mut sparse = |unit: f64| if rng.random_bool(0.5) { unit * rng.random::<f64>() } else { 0.0 };
            let l1: Vec<f64> = units.iter().map(|&unit| sparse(unit)).collect();
            let x: Vec<f64> = (0..n).map(|j| sparse(if nonnegative[j] { 1.0 } else { -1.0 } / units[j])).collect();

            let model =
                Quadratic { hessian: &hessian, grad: &grad, x: &x, l1: &l1, nonnegative: &nonnegative, tolerance: 0.0 };
            let mut step = vec![0.0; n];
            solver.solve(&model, &mut step, &mut || Ok(())).unwrap();
            for j in 0..n {
                let (z, slope) = (x[j] + step[j], grad[j] + dot(model.row(j), &step));
                let violation = match (z == 0.0, nonnegative[j]) {
                    (true, true) => -slope - l1[j],
                    (true, false) => slope.abs() - l1[j],
                    (false, _) => (slope + l1[j].copysign(z)).abs(),
                };
                assert!(z >= 0.0 || !nonnegative[j], "case {case}: coordinate {j} is {z}");
                let ridge = 2.0 * RIDGE * model.row(j)[j] * step[j].abs();
                assert!(violation <= ridge + 1e-8 * units[j], "case {case}: coordinate {j} is off by {violation}");
            }
        }
    }
}
