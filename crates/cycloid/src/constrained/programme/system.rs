//! The linear system of a Newton step on a quadratic programme,
//!
//! ```text
//! [ H + Wₓ    Jᵀ    ] [ Δd ]
//! [   J    −1 / Wᵣ  ] [ Δλ ] = b,
//! ```
//!
//! where the stiffness W of a variable or row is 0 if it is free and ∞ if it is held. Each low-rank term of H is one
//! more unknown, so the matrix stays sparse. LDLᵀ does not pivot, so it factors a slightly regularised matrix, and
//! serves as the preconditioner of a few Krylov steps on the true one.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::sparse::{Ldlt, SparseMatrix};
use crate::vector::{add_scaled, dot, norm, scale};

/// The share of a row's compliance that is added to it in the factored matrix, and in the true one. The latter
/// gives dependent rows their multipliers.
const FACTORED_SOFTNESS: f64 = 1e-11;
const TRUE_SOFTNESS: f64 = 1e-15;
/// The least pivot of a variable in the factored matrix, as a share of its typical curvature.
const LEAST_PIVOT: f64 = 1e-7;
/// A full block is cheaper than its terms if it has at most this many more variables, and may be eliminated before up
/// to this many rows for each.
const SMALL: usize = 32;
const FEW_ROWS: usize = 4;
const MOST_KRYLOV_STEPS: usize = 12;
/// A residual that has fallen this far and falls no further is rounding.
const NEARLY_SOLVED: f64 = 1e-9;

/// A sparse matrix plus Σ sign·vvᵀ.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hessian {
    /// With both triangles and every diagonal entry.
    pub sparse: SparseMatrix,
    pub terms: Vec<(f64, Vec<f64>)>,
    /// A positive curvature for each variable, for use where the diagonal has none.
    pub typical: Vec<f64>,
}

impl Hessian {
    pub fn diagonal(entries: Vec<f64>) -> Self {
        let mut sparse = SparseMatrix::zeros(0, entries.len());
        entries.iter().enumerate().for_each(|(j, &entry)| sparse.push_row([(j, entry)]));
        Self { sparse, terms: Vec::new(), typical: entries }
    }

    /// The metric in which a move of these sizes has unit length.
    pub fn of_sizes(sizes: &[f64]) -> Self {
        Self::diagonal(sizes.iter().map(|size| size.powi(-2)).collect())
    }

    pub fn times(&self, v: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; v.len()];
        self.sparse.multiply(v, &mut product);
        self.terms.iter().for_each(|(sign, term)| add_scaled(&mut product, sign * dot(term, v), term));
        product
    }

    /// The same matrix in whichever form is cheaper to factor: with its terms, or with them summed into a full block.
    pub fn compacted(mut self) -> Self {
        let n = self.typical.len();
        if self.terms.is_empty() || n > self.terms.len() + SMALL {
            return self;
        }
        let mut full = SparseMatrix::zeros(0, n);
        for i in 0..n {
            let mut row = vec![0.0; n];
            self.sparse.row(i).for_each(|(j, entry)| row[j] = entry);
            self.terms.iter().for_each(|(sign, term)| add_scaled(&mut row, sign * term[i], term));
            full.push_row(row.into_iter().enumerate());
        }
        (self.sparse, self.terms) = (full, Vec::new());
        self
    }

    /// With this multiple of the typical curvature added.
    pub fn shifted(&self, shift: f64) -> Self {
        Self { sparse: self.sparse.plus(shift, &Self::diagonal(self.typical.clone()).sparse), ..self.clone() }
    }
}

/// The analysis of a pattern, which serves until the pattern changes.
#[derive(Default)]
pub struct Analysis {
    /// The lower triangle without the low-rank terms, and its order of elimination.
    core: SparseMatrix,
    order: Vec<usize>,
    factored: Option<(SparseMatrix, Ldlt)>,
}

impl Analysis {
    fn adopt(&mut self, hessian: &Hessian, jacobian: &SparseMatrix) -> Result<(), Error> {
        let (n, m) = (jacobian.columns(), jacobian.rows());
        let lower_triangle = |terms: &[(f64, Vec<f64>)]| {
            let mut matrix = SparseMatrix::zeros(0, n + m + terms.len());
            (0..n).for_each(|j| matrix.push_row(hessian.sparse.row(j).filter(|entry| entry.0 <= j)));
            (0..m).for_each(|i| matrix.push_row(jacobian.row(i).chain([(n + i, 0.0)])));
            (0..terms.len()).for_each(|k| matrix.push_row((0..n).chain([n + m + k]).map(|j| (j, 0.0))));
            matrix
        };
        let core = lower_triangle(&[]);
        if !core.has_pattern_of(&self.core) {
            // With the variables first no pivot is tiny, and where they are all coupled that order costs no more.
            let is_full = hessian.sparse.values().len() == n * n && m <= FEW_ROWS * n;
            self.order = if is_full { (0..n + m).collect() } else { Ldlt::minimum_degree(&core)? };
            (self.core, self.factored) = (core, None);
        }
        let size = n + m + hessian.terms.len();
        if self.factored.as_ref().is_none_or(|(matrix, _)| matrix.rows() != size) {
            self.factored = None;
            let matrix = lower_triangle(&hessian.terms);
            let order: Vec<usize> = self.order.iter().copied().chain(n + m..size).collect();
            let ldlt = Ldlt::in_order(&matrix, &order)?;
            self.factored = Some((matrix, ldlt));
        }
        Ok(())
    }
}

pub struct System<'a> {
    hessian: &'a Hessian,
    jacobian: &'a SparseMatrix,
    matrix: &'a mut SparseMatrix,
    ldlt: &'a mut Ldlt,
    /// What the true matrix adds to the diagonal of [H Jᵀ; J 0].
    diagonal: Vec<f64>,
    /// The weight that makes each equation's residual an energy; 0 if its unknown is left out.
    weights: Vec<f64>,
}

impl<'a> System<'a> {
    pub fn new(hessian: &'a Hessian, jacobian: &'a SparseMatrix, analysis: &'a mut Analysis) -> Result<Self, Error> {
        analysis.adopt(hessian, jacobian)?;
        let (matrix, ldlt) = analysis.factored.as_mut().expect("the pattern has been analysed");
        let zeros = vec![0.0; jacobian.columns() + jacobian.rows()];
        Ok(Self { hessian, jacobian, matrix, ldlt, diagonal: zeros.clone(), weights: zeros })
    }

    /// How far each subject moves under a unit force, to judge by the diagonal of H.
    pub fn compliances(&self) -> Vec<f64> {
        let Hessian { sparse, typical, .. } = self.hessian;
        let own = |j: usize| sparse.row(j).find(|entry| entry.0 == j).map_or(0.0, |entry| entry.1);
        let of_variable = |j: usize| if own(j) > LEAST_PIVOT * typical[j] { own(j) } else { typical[j] }.recip();
        let mut compliances: Vec<f64> = (0..typical.len()).map(of_variable).collect();
        for i in 0..self.jacobian.rows() {
            compliances.push(self.jacobian.row(i).fold(0.0, |sum, (j, a)| sum + a * a * compliances[j]));
        }
        compliances
    }

    /// Factors the matrix. False if its inertia shows that H is not convex on the directions that are left free.
    pub fn factor(&mut self, stiffness: &[f64]) -> bool {
        let Self { hessian, jacobian, matrix, diagonal, weights, .. } = self;
        let (n, m) = (jacobian.columns(), jacobian.rows());
        let mut slots = matrix.values_mut().iter_mut();
        let mut put = |value: f64| *slots.next().expect("the pattern has been analysed") = value;
        let is_free = |j: usize| stiffness[j] < f64::INFINITY;
        for j in 0..n {
            let mut pivot = 1.0;
            for (k, entry) in hessian.sparse.row(j).take_while(|entry| entry.0 <= j) {
                if k < j {
                    put(if is_free(j) && is_free(k) { entry } else { 0.0 });
                } else if is_free(j) {
                    let least = LEAST_PIVOT * hessian.typical[j];
                    pivot = entry + stiffness[j];
                    pivot = if pivot.abs() < least { least } else { pivot };
                }
            }
            put(pivot);
            (diagonal[j], weights[j]) =
                if is_free(j) { (stiffness[j], pivot.abs().sqrt().recip()) } else { (0.0, 0.0) };
        }
        for i in 0..m {
            let compliance: f64 = jacobian.row(i).map(|(j, a)| (a * weights[j]).powi(2)).sum();
            let softness = stiffness[n + i].recip();
            let acts = (softness + FACTORED_SOFTNESS * compliance).is_normal();
            jacobian.row(i).for_each(|(j, a)| put(if acts && is_free(j) { a } else { 0.0 }));
            put(if acts { -softness - FACTORED_SOFTNESS * compliance } else { -1.0 });
            (diagonal[n + i], weights[n + i]) = match acts {
                true => (-softness - TRUE_SOFTNESS * compliance, (softness + compliance).sqrt().recip()),
                false => (0.0, 0.0),
            };
        }
        for (sign, term) in &hessian.terms {
            term.iter().enumerate().for_each(|(j, &entry)| put(if is_free(j) { entry } else { 0.0 }));
            put(-sign);
        }
        let negative = m + hessian.terms.iter().filter(|term| term.0 > 0.0).count();
        self.ldlt.factor(self.matrix).is_some_and(|inertia| inertia.negative == negative)
    }

    /// The weighted product of the true matrix with z.
    fn times(&self, z: &[f64]) -> Vec<f64> {
        let n = self.jacobian.columns();
        let mut product = self.hessian.times(&z[..n]);
        self.jacobian.add_transposed_product(&z[n..], &mut product);
        product.resize(z.len(), 0.0);
        self.jacobian.multiply(&z[..n], &mut product[n..]);
        for (((product, z), diagonal), weight) in product.iter_mut().zip(z).zip(&self.diagonal).zip(&self.weights) {
            *product = weight * (*product + diagonal * z);
        }
        product
    }

    /// Solves to this relative residual, by generalised conjugate residuals (Eisenstat, Elman and Schultz, 1983).
    /// The unknowns of held variables and free rows are 0. Returns the relative residual too.
    pub fn solve(&mut self, b: &[f64], accuracy: f64) -> (Vec<f64>, f64) {
        let weighted = |(b, &weight): (&f64, &f64)| if weight > 0.0 { weight * b } else { 0.0 };
        let mut residual: Vec<f64> = b.iter().zip(&self.weights).map(weighted).collect();
        let (first, mut solution) = (norm(&residual), vec![0.0; b.len()]);
        let (mut directions, mut left) = (Vec::<(Vec<f64>, Vec<f64>)>::new(), if first == 0.0 { 0.0 } else { 1.0 });
        while left > accuracy && directions.len() < MOST_KRYLOV_STEPS {
            let plain = |(r, &weight): (&f64, &f64)| if weight > 0.0 { r / weight } else { 0.0 };
            let mut z: Vec<f64> = residual.iter().zip(&self.weights).map(plain).collect();
            z.resize(self.matrix.rows(), 0.0);
            self.ldlt.solve(&mut z);
            z.truncate(b.len());
            let mut image = self.times(&z);
            for (earlier, its_image) in &directions {
                let overlap = dot(&image, its_image);
                add_scaled(&mut image, -overlap, its_image);
                add_scaled(&mut z, -overlap, earlier);
            }
            let length = norm(&image);
            if !length.is_normal() {
                break;
            }
            scale(&mut image, length.recip());
            scale(&mut z, length.recip());
            let share = dot(&residual, &image);
            add_scaled(&mut solution, share, &z);
            add_scaled(&mut residual, -share, &image);
            let before = std::mem::replace(&mut left, norm(&residual) / first);
            if left < NEARLY_SOLVED && left > 0.5 * before {
                break;
            }
            directions.push((z, image));
        }
        (solution, left)
    }
}
