//! The Hessian seen through products alone: an orthonormal basis V that grows by Lanczos steps, and VᵀHV.

use rand::RngExt;

use crate::numeric::regularised::Spectrum;
use crate::vector::{add_scaled, dot, norm, scale};
use crate::{Halt, Iterate, Problem};

/// A vector that keeps less than this share of its length outside the basis adds nothing to it.
const BREAKDOWN: f64 = 1e-10;
/// The basis and its images may hold this many numbers (512 MB), or else five vectors each.
const MOST_NUMBERS: usize = 1 << 25;

pub struct Subspace {
    basis: Vec<Vec<f64>>,
    images: Vec<Vec<f64>>,
    len: usize,
    /// The lower triangle of VᵀHV, row after row, and the whole of it.
    triangle: Vec<f64>,
    projected: Vec<f64>,
    pub spectrum: Spectrum,
    /// The vector from which the next Lanczos steps start.
    pub seed: Vec<f64>,
}

impl Subspace {
    pub fn new(n: usize, capacity: usize) -> Self {
        let capacity = capacity.min((MOST_NUMBERS / n).max(5)).min(n);
        let (vectors, square) =
            (|| (0..capacity).map(|_| vec![0.0; n]).collect(), || Vec::with_capacity(capacity * capacity));
        let (spectrum, seed) = (Spectrum::new(capacity), vec![0.0; n]);
        Self { basis: vectors(), images: vectors(), len: 0, triangle: square(), projected: square(), spectrum, seed }
    }

    pub fn dimension(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
        self.triangle.clear();
    }

    pub fn seed_randomly(&mut self, problem: &mut Problem) {
        self.seed.iter_mut().for_each(|seed| *seed = problem.rng.random_range(-1.0..1.0));
    }

    /// [`grow_by`](Self::grow_by) with the problem's Hessian at a point.
    pub fn grow(
        &mut self,
        problem: &mut Problem,
        at: &Iterate,
        steps: usize,
        restrict: impl Fn(&mut [f64]),
    ) -> Result<bool, Halt> {
        self.grow_by(steps, restrict, |v, image| problem.hessian_product(&at.x, &at.grad, v, image))
    }

    /// Takes up to `steps` Lanczos steps from the seed, within the range of the projection `restrict`, and
    /// diagonalises. `product` is false where it has none, and so is this if the basis did not grow.
    pub fn grow_by(
        &mut self,
        steps: usize,
        restrict: impl Fn(&mut [f64]),
        mut product: impl FnMut(&[f64], &mut [f64]) -> Result<bool, Halt>,
    ) -> Result<bool, Halt> {
        let before = self.len;
        while self.len < self.basis.len().min(before + steps) {
            let (earlier, rest) = self.basis.split_at_mut(self.len);
            let (v, image) = (&mut rest[0], &mut self.images[self.len]);
            v.copy_from_slice(&self.seed);
            restrict(v);
            let length = norm(v);
            // Once is not enough in floating point, and twice is.
            earlier.iter().chain(&*earlier).for_each(|u| {
                let overlap = dot(u, v);
                add_scaled(v, -overlap, u);
            });
            let left = norm(v);
            if !(left > BREAKDOWN * length && left.is_normal()) {
                break;
            }
            scale(v, left.recip());
            restrict(v);
            if !product(v, image)? {
                break;
            }
            restrict(image);
            self.seed.copy_from_slice(image);
            let m = self.len;
            let entry =
                |j: usize| f64::midpoint(dot(&self.basis[j], &self.images[m]), dot(&self.basis[m], &self.images[j]));
            self.triangle.extend((0..=m).map(entry));
            self.len += 1;
        }
        let entry = |i: usize, j: usize| self.triangle[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
        self.projected.clear();
        self.projected.extend((0..self.len * self.len).map(|at| entry(at / self.len, at % self.len)));
        Ok(self.len > before && self.spectrum.decompose(&self.projected))
    }

    /// Vᵀv.
    pub fn reduce(&self, v: &[f64], reduced: &mut Vec<f64>) {
        reduced.clear();
        reduced.extend(self.basis[..self.len].iter().map(|u| dot(u, v)));
    }

    /// Vy and HVy.
    pub fn expand(&self, y: &[f64], v: &mut [f64], image: &mut [f64]) {
        for (out, vectors) in [(v, &self.basis), (image, &self.images)] {
            out.fill(0.0);
            y.iter().zip(vectors).for_each(|(&y, u)| add_scaled(out, y, u));
        }
    }
}
