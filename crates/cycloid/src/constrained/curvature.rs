//! The Hessian of the Lagrangian f + Σ λᵢcᵢ: what is given of it, and the rest by damped BFGS (Powell, 1978).
//!
//! A pair keeps the change of the Jacobian rather than of the Lagrangian's gradient, and the matrix is built anew for
//! every step. All pairs are thus read with the latest multipliers, and poor early ones leave no trace.

use serde::{Deserialize, Serialize};

use super::programme::Hessian;
use super::site::Site;
use crate::sparse::SparseMatrix;
use crate::vector::{all_finite, blend, dot, scale, sum_pairs};
use crate::{Halt, Problem};

/// A factorisation costs pairs² × entries of the problem, which is held near this, within a range of pairs.
const WORK: f64 = 1e6;
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS: usize = 60;
/// With no curvature in sight, the first metric falls by this factor with every step.
const FLATTENING: f64 = 0.1;
/// So many entries of a Jacobian cost as much as a variable or a row.
const ENTRIES_PER_VARIABLE: usize = 8;
/// The first step, in sizes of the variables. A short one seldom leaves the basin that it starts in.
const FIRST_STEP: f64 = 0.2;
/// An update keeps at least this share of the curvature along its step.
const DAMPING: f64 = 0.2;
/// The weight of a pair beside the next one, in the level and in the shape of the first metric.
const LEVEL_DISCOUNT: f64 = 0.5;
const SHAPE_DISCOUNT: f64 = 0.85;
/// The weight of the shape before each of its refinements, as a number of pairs.
const PRIOR: f64 = 0.3;
const REFINEMENTS: usize = 2;
/// The least cosine between s and y that is allowed to lower the level.
const LEAST_COSINE: f64 = 0.1;

#[derive(Clone, Serialize, Deserialize)]
struct Pair {
    s: Vec<f64>,
    /// The changes of the gradient of f and of the nonlinear rows of the Jacobian.
    of_grad: Vec<f64>,
    of_jacobian: SparseMatrix,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    /// Oldest first.
    pairs: Vec<Pair>,
    /// The curvature over a move as large as x, to be used while the pairs show none, and the last one that was used.
    fallback: f64,
    latest: f64,
}

/// The second derivatives that the problem gives at a point.
#[derive(Default)]
pub struct Given {
    of_f: Option<SparseMatrix>,
    /// Those of f and of the rows that have them, summed.
    pub sum: Option<SparseMatrix>,
    /// The nonlinear rows that have none.
    missing_rows: Vec<usize>,
}

impl Given {
    pub fn at(problem: &mut Problem, x: &[f64], multipliers: &[f64]) -> Result<Self, Halt> {
        let of_f = problem.given_hessian(x)?.filter(|matrix| all_finite(matrix.values()));
        let mut given = Self { of_f, ..Self::default() };
        given.reweigh(problem, x, multipliers).map(|()| given)
    }

    /// The whole Hessian of the Lagrangian, from elsewhere.
    pub fn estimated(hessian: &SparseMatrix) -> Self {
        Self { of_f: Some(SparseMatrix::default()), sum: Some(hessian.clone()), missing_rows: Vec::new() }
    }

    /// Takes those of the rows again, for other multipliers.
    pub fn reweigh(&mut self, problem: &mut Problem, x: &[f64], multipliers: &[f64]) -> Result<(), Halt> {
        let of_rows = problem.constraints.hessian(x, multipliers)?;
        self.sum = match (&self.of_f, of_rows.matrix.filter(|matrix| all_finite(matrix.values()))) {
            (Some(of_f), Some(of_rows)) => Some(of_f.plus(1.0, &of_rows)),
            (of_f, of_rows) => of_rows.or_else(|| of_f.clone()),
        };
        self.missing_rows = of_rows.missing;
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.of_f.is_some() && self.missing_rows.is_empty()
    }
}

impl Memory {
    pub fn new(site: &Site, sizes: &[f64]) -> Self {
        let slope = site.grad.iter().zip(sizes).map(|(grad, size)| (grad * size).abs()).fold(0.0, f64::max);
        let fallback = [slope / FIRST_STEP, site.fun.abs()].into_iter().find(|unit| unit.is_normal()).unwrap_or(1.0);
        Self { pairs: Vec::new(), fallback, latest: fallback }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The steps, newest first.
    pub fn steps(&self) -> impl Iterator<Item = &[f64]> {
        self.pairs.iter().rev().map(|pair| pair.s.as_slice())
    }

    pub fn learn_step(&mut self, from: &Site, to: &Site) {
        let difference = |to: &[f64], from: &[f64]| to.iter().zip(from).map(|(to, from)| to - from).collect();
        let (all, mut of_jacobian) = (to.jacobian.plus(-1.0, &from.jacobian), SparseMatrix::zeros(0, to.x.len()));
        (0..all.rows()).for_each(|i| of_jacobian.push_row(all.row(i).filter(|entry| entry.1 != 0.0)));
        self.fallback = FLATTENING * self.latest;
        self.push(Pair { s: difference(&to.x, &from.x), of_grad: difference(&to.grad, &from.grad), of_jacobian });
    }

    /// Takes in the product of the Hessian of f with s.
    pub fn learn_product(&mut self, s: Vec<f64>, product: Vec<f64>, rows: usize) {
        let of_jacobian = SparseMatrix::zeros(rows, s.len());
        self.push(Pair { s, of_grad: product, of_jacobian });
    }

    fn push(&mut self, pair: Pair) {
        let entries = pair.s.len() + pair.of_jacobian.rows() + pair.of_jacobian.values().len() / ENTRIES_PER_VARIABLE;
        let capacity = ((WORK / entries as f64).sqrt() as usize).clamp(FEWEST_PAIRS, MOST_PAIRS);
        self.pairs.push(pair);
        self.pairs.drain(..self.pairs.len().saturating_sub(capacity));
    }

    /// The model of the Hessian at these multipliers.
    pub fn hessian(&mut self, given: &Given, multipliers: &[f64], sizes: &[f64]) -> Hessian {
        let shape = Hessian::of_sizes(sizes).typical;
        if let Some(sum) = given.sum.as_ref().filter(|_| given.is_whole()) {
            let diagonal = (0..sizes.len()).flat_map(|j| sum.row(j).filter(move |entry| entry.0 == j));
            let mean = diagonal.map(|(j, entry)| entry.abs() / shape[j]).sum::<f64>() / sizes.len() as f64;
            self.latest = if mean.is_normal() { mean } else { self.latest };
            let plain = Hessian::diagonal(shape.iter().map(|shape| self.latest * shape).collect());
            return Hessian { sparse: sum.plus(0.0, &plain.sparse), ..plain };
        }
        let mut weights = vec![0.0; multipliers.len()];
        given.missing_rows.iter().for_each(|&i| weights[i] = multipliers[i]);
        let change_of = |pair: &Pair| {
            let mut y = if given.of_f.is_some() { vec![0.0; sizes.len()] } else { pair.of_grad.clone() };
            pair.of_jacobian.add_transposed_product(&weights, &mut y);
            y
        };
        let changes: Vec<Vec<f64>> = self.pairs.iter().map(change_of).collect();
        let mut hessian = Hessian::diagonal(self.first_metric(&changes, shape));
        if let Some(sum) = &given.sum {
            hessian.sparse = sum.plus(1.0, &hessian.sparse);
        }
        for (Pair { s, .. }, mut y) in self.pairs.iter().zip(changes) {
            if let Some(sum) = &given.sum {
                sum.add_transposed_product(s, &mut y);
            }
            update(&mut hessian, s, y);
        }
        hessian.compacted()
    }

    /// The diagonal that the pairs suggest, drawn towards the given shape where they say little.
    fn first_metric(&mut self, changes: &[Vec<f64>], mut shape: Vec<f64>) -> Vec<f64> {
        let pairs: Vec<Secant> =
            self.pairs.iter().zip(changes).rev().map(|(pair, y)| Secant { s: &pair.s, y }).collect();
        let fitted = level(&pairs, &shape);
        self.latest = fitted.unwrap_or(self.fallback);
        scale(&mut shape, self.latest);
        for _ in 0..if fitted.is_some() { REFINEMENTS } else { 0 } {
            refine(&pairs, &mut shape);
        }
        shape
    }
}

/// A step, and the change of the gradient over it.
struct Secant<'a> {
    s: &'a [f64],
    y: &'a [f64],
}

impl Secant<'_> {
    /// sᵀDs and yᵀD⁻¹y, unless one of them is zero.
    fn squares(&self, diagonal: &[f64]) -> Option<(f64, f64)> {
        let squares = (sum_pairs(self.s, diagonal, |s, d| s * s * d), sum_pairs(self.y, diagonal, |y, d| y * y / d));
        (squares.1 / squares.0).is_normal().then_some(squares)
    }
}

/// The multiple of a diagonal that best fits the pairs, newest first: a geometric mean of ‖y‖/‖s‖ and sᵀy/‖s‖².
fn level(pairs: &[Secant], diagonal: &[f64]) -> Option<f64> {
    let (mut total, mut weights) = (0.0, 0.0);
    for (age, pair) in (0..).zip(pairs) {
        let Some((ss, yy)) = pair.squares(diagonal) else { continue };
        let cosine = (dot(pair.s, pair.y).abs() / (ss.sqrt() * yy.sqrt())).max(LEAST_COSINE);
        total += LEVEL_DISCOUNT.powi(age) * 0.5 * (cosine * yy / ss).ln();
        weights += LEVEL_DISCOUNT.powi(age);
    }
    (weights > 0.0).then(|| (total / weights).exp())
}

/// Stiffens each variable whose share of the changes y is greater than its share of the steps s.
fn refine(pairs: &[Secant], diagonal: &mut [f64]) {
    let n = diagonal.len();
    let (mut of_s, mut of_y) = (vec![PRIOR / n as f64; n], vec![PRIOR / n as f64; n]);
    for (age, pair) in (0..).zip(pairs) {
        let (Some((ss, yy)), weight) = (pair.squares(diagonal), SHAPE_DISCOUNT.powi(age)) else { continue };
        for j in 0..n {
            of_s[j] += weight * pair.s[j].powi(2) * diagonal[j] / ss;
            of_y[j] += weight * pair.y[j].powi(2) / diagonal[j] / yy;
        }
    }
    diagonal.iter_mut().zip(of_s.iter().zip(&of_y)).for_each(|(entry, (s, y))| *entry *= (y / s).sqrt());
    scale(diagonal, level(pairs, diagonal).unwrap_or(1.0));
}

/// The BFGS update, which keeps a share of the old curvature along s where the pair shows less.
fn update(hessian: &mut Hessian, s: &[f64], mut y: Vec<f64>) {
    let mut image = hessian.times(s);
    let (expected, mut found) = (dot(s, &image), dot(s, &y));
    if !(expected.is_normal() && expected > 0.0 && found.is_finite()) {
        return;
    }
    // Blending in a pair of negative curvature would raise the curvature across the step without bound.
    if found <= 0.0 {
        y.fill(0.0);
        found = 0.0;
    }
    if found < DAMPING * expected {
        blend(&mut y, &image, (DAMPING * expected - found) / (expected - found));
        found = DAMPING * expected;
    }
    scale(&mut y, found.sqrt().recip());
    scale(&mut image, expected.sqrt().recip());
    hessian.terms.extend([(1.0, y), (-1.0, image)]);
}
