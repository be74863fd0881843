//! The Hessian of a regression, or a stand-in for it, ready to be solved with.
//!
//! It is held for the columns less their shift, so that a column far from zero loses no digits to the intercept. The
//! variables are then ordered class by class, each with its intercept last; without intercepts that place stays idle.

use std::sync::Arc;

use super::request::Shape;
use super::{Profile, Regulariser, Term};
use crate::Halt;
use crate::linalg::{Cholesky, multiply};
use crate::numeric::active_set::{ActiveSet, Quadratic};
use crate::vector::{add_scaled, dot};

/// The share of its diagonal that is first added to a Gram matrix, which gives collinear columns a factor.
const LEAST_RIDGE: f64 = 1e-13;

pub struct Metric {
    profile: Arc<Profile>,
    penalty: Regulariser,
    pub shape: Shape,
    /// The point at which it was built.
    pub origin: Vec<f64>,
    /// One whole matrix if the shape is coupled, and otherwise a block for each class.
    entries: Vec<f64>,
    /// Made when they are first needed.
    factors: Vec<Cholesky>,
    /// Σ s·ℓ″ over the rows and the classes.
    total_curvature: f64,
    work: Vec<f64>,
}

impl Metric {
    /// From the blocks of the mean loss. Each diagonal entry gains l2, and `floor` times its usual size.
    pub(super) fn new(
        profile: Arc<Profile>,
        penalty: Regulariser,
        shape: Shape,
        mut blocks: Vec<f64>,
        origin: &[f64],
        floor: f64,
    ) -> Self {
        let (size, outputs, mut total_curvature) = (profile.block_size(), profile.outputs, 0.0);
        let diagonal = |j: usize| if shape == Shape::Diagonal { j } else { j * size + j };
        for ((k, l), block) in shape.pairs(outputs).zip(blocks.chunks_exact_mut(shape.block_len(size))) {
            let curvature = block[diagonal(size - 1)];
            if !profile.intercept && shape == Shape::Diagonal {
                block[size - 1..].fill(0.0);
            } else if !profile.intercept {
                (0..size).for_each(|j| (block[j * size + size - 1], block[(size - 1) * size + j]) = (0.0, 0.0));
            }
            if k != l {
                continue;
            }
            total_curvature += curvature;
            if shape == Shape::Diagonal && penalty.has_l2() && penalty.least().l2 > 0.0 {
                level_if_wide(block, &penalty, profile.summary.rows);
            }
            for j in 0..size {
                let added =
                    profile.spread.get(j).map_or(floor * curvature, |s| floor * curvature * s + penalty.term(j).l2);
                let entry = &mut block[diagonal(j)];
                *entry = Some(*entry + added).filter(|entry| entry.is_normal()).unwrap_or(1.0);
            }
        }
        let entries = if shape == Shape::Coupled && outputs > 1 { assemble(&blocks, outputs, size) } else { blocks };
        let (origin, factors, work) = (origin.to_vec(), Vec::new(), vec![0.0; outputs * size]);
        Self { profile, penalty, shape, origin, entries, factors, total_curvature, work }
    }

    /// The order of each matrix in `entries`.
    fn order(&self) -> usize {
        if self.shape == Shape::Coupled { self.work.len() } else { self.profile.block_size() }
    }

    /// The whole matrix of a metric of blocks in the variables x, with enough of a ridge to be positive definite.
    pub fn unshifted(&self) -> Vec<f64> {
        const RIDGE: f64 = 1e-8;
        let (size, n, last) = (self.profile.block_size(), self.origin.len(), self.profile.columns);
        let (places, mut whole): (Vec<_>, _) = (self.profile.places().collect(), vec![0.0; n * n]);
        let shift = |j: usize| self.profile.shift.get(j).copied().unwrap_or(0.0);
        for (block, places) in self.entries.chunks_exact(size * size).zip(places.chunks_exact(size)) {
            let h = |a: usize, b: usize| block[a * size + b] * if a == b { 1.0 + RIDGE } else { 1.0 };
            for (a, b) in (0..size).flat_map(|a| (0..size).map(move |b| (a, b))) {
                if let (Some(i), Some(j)) = (places[a], places[b]) {
                    whole[i * n + j] =
                        h(a, b) + shift(a) * h(last, b) + shift(b) * (h(a, last) + shift(a) * h(last, last));
                }
            }
        }
        whole
    }

    /// v ← H⁻¹v.
    pub fn solve(&mut self, v: &mut [f64]) {
        let order = self.order();
        if self.shape != Shape::Diagonal && self.factors.is_empty() {
            self.factors = self.entries.chunks_exact(order * order).map(|block| factor(block, order)).collect();
        }
        self.profile.remove_common_part(v, true);
        self.profile.shift_gradient(v, &mut self.work);
        for (k, part) in self.work.chunks_exact_mut(order).enumerate() {
            match self.factors.get(k) {
                Some(factor) => factor.solve(part),
                None => solve_centred(&self.entries[k * self.shape.block_len(order)..], part),
            }
        }
        self.profile.unshift_point(&self.work, v);
        self.profile.remove_common_part(v, true);
    }

    /// The step from x to the minimiser of a coupled model with the l1 term and the bounds.
    pub fn constrained_step(
        &mut self,
        (x, grad): (&[f64], &[f64]),
        step: &mut [f64],
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let (profile, size) = (&self.profile, self.profile.block_size());
        let term = |at: usize| if at % size < size - 1 { self.penalty.term(at % size) } else { Term::FREE };
        let l1: Vec<f64> = (0..self.work.len()).map(|at| term(at).l1).collect();
        let bounds: Vec<(f64, f64)> = (0..self.work.len()).map(|at| (term(at).lower, term(at).upper)).collect();
        let (mut point, mut slope) = (self.work.clone(), self.work.clone());
        profile.shift_point(x, &mut point);
        profile.shift_gradient(grad, &mut slope);
        let model =
            Quadratic { hessian: &self.entries, grad: &slope, x: &point, l1: &l1, nonnegative: &[], tolerance: 0.0 };
        ActiveSet::default().solve_within(&model, &bounds, &mut self.work, poll)?;
        profile.unshift_point(&self.work, step);
        profile.remove_common_part(step, false);
        Ok(())
    }

    /// Makes a coupled metric map the step s to the change y of the gradient (BFGS).
    pub fn learn(&mut self, s: &[f64], y: &[f64]) {
        let (mut step, mut change) = (self.work.clone(), self.work.clone());
        self.profile.shift_point(s, &mut step);
        self.profile.shift_gradient(y, &mut change);
        multiply(&self.entries, &step, &mut self.work);
        let (measured, predicted) = (dot(&step, &change), dot(&step, &self.work));
        if predicted > 0.0 && (0.1..10.0).contains(&(measured / predicted)) {
            for (row, (y, hs)) in self.entries.chunks_exact_mut(step.len()).zip(change.iter().zip(&self.work)) {
                add_scaled(row, y / measured, &change);
                add_scaled(row, -hs / predicted, &self.work);
            }
            self.factors.clear();
        }
    }

    /// The root mean square move of the margins since it was built, which is about the relative change of ℓ″.
    pub fn drift(&mut self, x: &[f64]) -> f64 {
        let (order, moved) =
            (self.order(), x.iter().zip(&self.origin).map(|(x, origin)| x - origin).collect::<Vec<_>>());
        self.profile.shift_point(&moved, &mut self.work);
        let blocks = self.entries.chunks_exact(self.shape.block_len(order));
        let square = |(block, v): (&[f64], &[f64])| -> f64 {
            if self.shape == Shape::Diagonal {
                return v.iter().zip(block).map(|(v, h)| h * v * v).sum();
            }
            block.chunks_exact(order).zip(v).map(|(row, entry)| entry * dot(row, v)).sum()
        };
        (blocks.zip(self.work.chunks_exact(order)).map(square).sum::<f64>() / self.total_curvature).sqrt()
    }
}

/// The whole matrix from the blocks of its lower triangle, of which those off the diagonal lack their minus sign.
pub(super) fn assemble(blocks: &[f64], outputs: usize, size: usize) -> Vec<f64> {
    let order = outputs * size;
    let mut whole = vec![0.0; order * order];
    for ((k, l), block) in Shape::Coupled.pairs(outputs).zip(blocks.chunks_exact(size * size)) {
        for (j, row) in block.chunks_exact(size).enumerate() {
            for start in [(k * size + j) * order + l * size, (l * size + j) * order + k * size] {
                whole[start..].iter_mut().zip(row).for_each(|(to, &h)| *to = if k == l { h } else { -h });
            }
        }
    }
    whole
}

/// The factor of a matrix with the least ridge that allows one, or else of the identity.
fn factor(matrix: &[f64], order: usize) -> Cholesky {
    let (mut cholesky, mut ridged) = (Cholesky::new(order), matrix.to_vec());
    for ridge in std::iter::successors(Some(LEAST_RIDGE), |ridge| Some(ridge * 100.0)).take(9) {
        (0..order * order).step_by(order + 1).for_each(|at| ridged[at] = matrix[at] * (1.0 + ridge));
        if cholesky.factor(&ridged) {
            return cholesky;
        }
    }
    ridged.iter_mut().enumerate().for_each(|(at, entry)| *entry = f64::from(at % (order + 1) == 0));
    let _always = cholesky.factor(&ridged);
    cholesky
}

/// Gives all centred columns the same curvature beside their l2, if far more of them count than there are rows.
///
/// Along most directions the penalty is then the only curvature. The optimum has no part in those, and steps in the
/// penalty's own geometry never enter them, while the many columns average out each other's scales.
fn level_if_wide(block: &mut [f64], penalty: &Regulariser, rows: usize) {
    let (squares, rest) = block.split_at_mut(block.len() / 2);
    let of_mean = |sum: &f64| if rest[0] > 0.0 { sum * sum / rest[0] } else { 0.0 };
    let unit = |j: usize| penalty.factor(j).l2.max(f64::MIN_POSITIVE);
    let centred = || (0..squares.len()).map(|j| (squares[j] - of_mean(&rest[1 + j])).max(0.0) / unit(j));
    let (total, spread) = (centred().sum::<f64>(), centred().map(|h| h * h).sum::<f64>());
    if total * total > 2.0 * rows as f64 * spread {
        (0..squares.len()).for_each(|j| squares[j] = unit(j) * spread / total + of_mean(&rest[1 + j]));
    }
}

/// Solves with the diagonal of the columns less their weighted means, which makes them orthogonal to the intercept.
fn solve_centred(block: &[f64], v: &mut [f64]) {
    let (squares, (total, sums)) = (&block[..v.len() - 1], block[v.len() - 1..].split_at(1));
    let Some((intercept, w)) = v.split_last_mut() else { return };
    let inverse = total[0].recip();
    for ((w, square), sum) in w.iter_mut().zip(squares).zip(sums) {
        *w = (*w - sum * inverse * *intercept) / (square - sum * sum * inverse).max(LEAST_RIDGE * square);
    }
    *intercept = (*intercept - dot(w, &sums[..w.len()])) * inverse;
}
