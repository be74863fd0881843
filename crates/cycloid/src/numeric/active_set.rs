//! The minimiser of a dense convex quadratic with an l1 term and bounds,
//!
//! ```text
//! minimise  r·e + ½ eᵀHe + Σ l1ᵢ|xᵢ + eᵢ|   with  xᵢ + eᵢ ≥ 0 on chosen coordinates, or within any bounds,
//! ```
//!
//! by a primal active-set method (Lawson and Hanson, 1974) on an updated Cholesky factor. Every move lowers the model,
//! so the answer is a descent direction wherever the search is cut short.

use crate::Halt;
use crate::kernel::vectorized;
use crate::linalg::factor_in_place;
use crate::vector::{add_scaled, all_finite, dot};

/// Added to the unit diagonal, so that a singular H has a factor. It acts on e, and so leaves e = 0 optimal if it was.
const RIDGE: f64 = 1e-12;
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
            for at in 0..released {
                let i = self.violators[at].1;
                self.release(model, i, self.piece(model, i, self.corners[i], -self.slope[i]));
            }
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
        let support = || (0..model.x.len()).filter(|&i| !self.is_corner(model, i));
        if self.free.is_empty() && support().count() >= LEAST_BLOCKED {
            let support: Vec<usize> = support().collect();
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
        for i in 0..model.x.len() {
            if self.status[i] == Status::Free || self.is_corner(model, i) {
                continue;
            }
            self.release(model, i, self.piece(model, i, model.x[i], 1.0));
            if self.free.len().is_multiple_of(COLUMNS_PER_POLL) {
                poll()?;
            }
        }
        Ok(())
    }

    fn release(&mut self, model: &Quadratic, index: usize, piece: Piece) {
        let (row, scale) = (model.row(index), self.scale[index]);
        self.work.clear();
        self.work.extend(self.free.iter().map(|free| row[free.index] * scale * self.scale[free.index]));
        let raised = self.factor.append(&mut self.work, (row[index] + self.shift[index]) * scale * scale);
        self.shift[index] += raised / scale / scale;
        self.status[index] = Status::Free;
        self.free.push(Free { index, piece, pull: 0.0 });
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

    fn find_violators(&mut self, model: &Quadratic, step: &[f64]) {
        self.slope.copy_from_slice(model.grad);
        vectorized!(_ => for (i, &e) in step.iter().enumerate().filter(|(_, e)| **e != 0.0) {
            add_scaled(&mut self.slope, e, model.row(i));
            self.slope[i] += self.shift[i] * e;
        });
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

/// An upper triangular R with RᵀR equal to the scaled H on the free coordinates, row after row.
#[derive(Default)]
struct Factor {
    entries: Vec<f64>,
    stride: usize,
    order: usize,
}

impl Factor {
    /// Makes room for this order. A factor that grows at all is likely to grow again, and so gets room to spare.
    fn reserve(&mut self, order: usize) {
        if order <= self.stride {
            return;
        }
        // An odd stride keeps a column's entries out of each other's cache sets.
        let stride = order.max(self.stride + self.stride / 2) | 1;
        let mut entries = vec![0.0; stride * stride];
        for i in 0..self.order {
            entries[i * stride..][i..self.order].copy_from_slice(self.row(i));
        }
        (self.entries, self.stride) = (entries, stride);
    }

    /// Factors a whole matrix, unless one of its pivots is below the ridge.
    fn start_from(&mut self, order: usize, entry: impl Fn(usize, usize) -> f64) -> bool {
        for (i, row) in self.entries.chunks_exact_mut(self.stride).take(order).enumerate() {
            (i..order).for_each(|j| row[j] = entry(i, j));
        }
        let is_regular = factor_in_place(&mut self.entries, order, self.stride)
            && (0..order).all(|i| self.entries[i * self.stride + i].powi(2) >= RIDGE);
        self.order = if is_regular { order } else { 0 };
        is_regular
    }

    /// Row i, from the diagonal on.
    #[inline(always)]
    fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.stride..][i..self.order]
    }

    /// b ← R⁻ᵀb.
    fn forward(&self, b: &mut [f64]) {
        vectorized!(_ => for i in 0..self.order {
            let (row, (head, tail)) = (self.row(i), b.split_at_mut(i + 1));
            head[i] /= row[0];
            add_scaled(tail, -head[i], &row[1..]);
        });
    }

    /// b ← (RᵀR)⁻¹b.
    fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        vectorized!(_ => for i in (0..self.order).rev() {
            let row = self.row(i);
            b[i] = (b[i] - dot(&row[1..], &b[i + 1..])) / row[0];
        });
    }

    /// Borders the matrix with a column and its diagonal entry. Returns what had to be added to that entry.
    fn append(&mut self, column: &mut [f64], diagonal: f64) -> f64 {
        self.forward(column);
        let pivot = diagonal - dot(column, column);
        // A negative pivot measures the error in H. A floor far below that error would amplify it in later columns.
        let kept = pivot.abs().max(RIDGE);
        for (i, &entry) in column.iter().chain(&[kept.sqrt()]).enumerate() {
            self.entries[i * self.stride + self.order] = entry;
        }
        self.order += 1;
        kept - pivot
    }

    /// Deletes row and column `at` of the matrix, and restores the triangle by Givens rotations.
    fn remove(&mut self, at: usize) {
        for (i, row) in self.entries.chunks_exact_mut(self.stride).take(self.order).enumerate() {
            let from = i.max(at + 1);
            row.copy_within(from..self.order, from - 1);
        }
        self.order -= 1;
        vectorized!(_ => for i in at..self.order {
            let (upper, lower) = self.entries[i * self.stride..].split_at_mut(self.stride);
            let (upper, lower) = (&mut upper[i..self.order], &mut lower[i..self.order]);
            let length = (upper[0] * upper[0] + lower[0] * lower[0]).sqrt();
            let (cos, sin) = (upper[0] / length, lower[0] / length);
            for (u, l) in upper.iter_mut().zip(lower) {
                (*u, *l) = (cos * *u + sin * *l, cos * *l - sin * *u);
            }
        });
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
