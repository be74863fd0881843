//! The Hessian of the Lagrangian f + Σ λᵢcᵢ: what is given of it, and the rest by damped BFGS (Powell, 1978).
//!
//! A pair keeps the change of the Jacobian rather than of the Lagrangian's gradient, and the matrix is built anew for
//! every step. All pairs are thus read with the latest multipliers, and poor early ones leave no trace.

use serde::{Deserialize, Serialize};

use super::programme::Hessian;
use super::site::Site;
use crate::sparse::SparseMatrix;
use crate::vector::{add_scaled, all_finite, blend, dot, scale, sum_pairs};
use crate::{Halt, Problem};

/// A factorisation costs pairs² × entries of the problem, which is held near this, within a range of pairs.
const WORK: f64 = 1e6;
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS: usize = 60;
/// With no curvature in sight, the first metric falls by this factor with every step.
const FLATTENING: f64 = 0.1;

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
    pub of_f: Option<SparseMatrix>,
    /// Those of f and of the rows that have them, summed.
    pub sum: Option<SparseMatrix>,
    /// The nonlinear rows that have none.
    pub missing_rows: Vec<usize>,
}

impl Given {
    pub fn at(problem: &mut Problem, x: &[f64], multipliers: &[f64]) -> Result<Self, Halt> {
        let of_f = problem.given_hessian(x)?.filter(|matrix| all_finite(matrix.values()));
        let mut given = Self { of_f, ..Self::default() };
        given.reweigh(problem, x, multipliers).map(|()| given)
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
    /// Without pairs, and with a first metric whose step is about as large as x.
    pub fn new(site: &Site, sizes: &[f64]) -> Self {
        let p = 1.0_f64;
        let slope = site.grad.iter().zip(sizes).map(|(grad, size)| (grad * size.powf(p)).abs()).fold(0.0, f64::max);
        let longest = sizes.iter().map(|size| size.powf(1.0 - p)).fold(0.0, f64::max);
        let fallback =
            [1.0_f64 * slope / longest, site.fun.abs()].into_iter().find(|unit| unit.is_normal()).unwrap_or(1.0);
        Self { pairs: Vec::new(), fallback, latest: fallback }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The steps, newest first.
    pub fn steps(&self) -> impl Iterator<Item = &[f64]> {
        self.pairs.iter().rev().map(|pair| pair.s.as_slice())
    }

    pub fn learn_step(&mut self, problem: &Problem, from: &Site, to: &Site) {
        let difference = |to: &[f64], from: &[f64]| to.iter().zip(from).map(|(to, from)| to - from).collect();
        let (all, mut of_jacobian) = (to.jacobian.plus(-1.0, &from.jacobian), SparseMatrix::zeros(0, to.x.len()));
        (0..problem.constraints.rows.len())
            .for_each(|i| of_jacobian.push_row(all.row(i).filter(|entry| entry.1 != 0.0)));
        self.fallback = FLATTENING * self.latest;
        self.push(Pair { s: difference(&to.x, &from.x), of_grad: difference(&to.grad, &from.grad), of_jacobian });
    }

    /// Takes in the product of the Hessian of f with s.
    pub fn learn_product(&mut self, s: Vec<f64>, product: Vec<f64>, rows: usize) {
        let of_jacobian = SparseMatrix::zeros(rows, s.len());
        self.push(Pair { s, of_grad: product, of_jacobian });
    }

    fn push(&mut self, pair: Pair) {
        let entries = pair.s.len() + pair.of_jacobian.rows() + pair.of_jacobian.values().len() / 8;
        let capacity = ((WORK / entries as f64).sqrt() as usize).clamp(FEWEST_PAIRS, MOST_PAIRS);
        let capacity = capacity.min((100.0_f64 * pair.s.len() as f64 + 5.0_f64) as usize);
        self.pairs.push(pair);
        self.pairs.drain(..self.pairs.len().saturating_sub(capacity));
    }

    /// The model of the Hessian at these multipliers.
    pub fn hessian(&mut self, given: &Given, multipliers: &[f64], sizes: &[f64]) -> Hessian {
        let p = 1.0_f64;
        let shape: Vec<f64> = sizes.iter().map(|size| size.powf(-2.0 * p)).collect();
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
        let newest_first = || self.pairs.iter().zip(changes).rev().map(|(pair, y)| (&pair.s, y));
        let lengths = |s: &[f64], y: &[f64], shape: &[f64]| {
            (sum_pairs(s, shape, |s, e| s * s * e), sum_pairs(y, shape, |y, e| y * y / e))
        };
        let (discount, lean) = (0.5_f64, 0.0_f64);
        let level = |shape: &[f64]| {
            let (mut total, mut weight, mut age) = (0.0, 0.0, 1.0);
            for (s, y) in newest_first() {
                let (ss, yy) = lengths(s, y, shape);
                let cosine = (dot(s, y).abs() / (ss * yy).sqrt()).max(0.1);
                if (yy / ss).is_normal() {
                    total += age * ((yy / ss).sqrt() * cosine.powf(lean)).ln();
                    weight += age;
                }
                age *= discount;
            }
            (weight > 0.0).then(|| 1.0_f64 * (total / weight).exp())
        };
        let Some(first) = level(&shape) else {
            self.latest = self.fallback;
            scale(&mut shape, self.fallback);
            return shape;
        };
        self.latest = first;
        scale(&mut shape, first);
        let prior = 0.3_f64 / shape.len() as f64;
        for _ in 0..1 {
            let (mut of_s, mut of_y, mut age) = (vec![prior; shape.len()], vec![prior; shape.len()], 1.0);
            for (s, y) in newest_first() {
                let (ss, yy) = lengths(s, y, &shape);
                if (yy / ss).is_normal() {
                    for j in 0..s.len() {
                        of_s[j] += age * s[j] * s[j] * shape[j] / ss;
                        of_y[j] += age * y[j] * y[j] / shape[j] / yy;
                    }
                }
                age *= 0.85_f64;
            }
            shape.iter_mut().zip(of_s.iter().zip(&of_y)).for_each(|(shape, (s, y))| *shape *= (y / s).sqrt());
            let again = level(&shape).unwrap_or(1.0);
            scale(&mut shape, again);
        }
        shape
    }
}

/// The BFGS update, which keeps a share of the old curvature along s where the pair shows less.
fn update(hessian: &mut Hessian, s: &[f64], mut y: Vec<f64>) {
    let mut image = hessian.times(s);
    let (expected, mut found) = (dot(s, &image), dot(s, &y));
    if !(expected.is_normal() && expected > 0.0 && found.is_finite()) {
        return;
    }
    let damping = 0.2;
    if found < damping * expected {
        blend(&mut y, &image, (damping * expected - found) / (expected - found));
        found = damping * expected;
    }
    let mut added = vec![0.0; y.len()];
    add_scaled(&mut added, found.sqrt().recip(), &y);
    scale(&mut image, expected.sqrt().recip());
    hessian.terms.extend([(1.0, added), (-1.0, image)]);
}
