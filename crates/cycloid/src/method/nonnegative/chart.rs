//! Coordinates z in which the domain has no equality left, and in root coordinates no boundary either.
//!
//! | | orthant | simplex | spectraplex |
//! |---|---|---|---|
//! | projected | z ≥ 0 | z/Σz, z ≥ 0 | |
//! | root | z² | z²/‖z‖² | zzᴴ/‖z‖² (Burer and Monteiro, 2003) |
//!
//! A Euclidean step in root coordinates is, to first order, a mirror step in the geometry of entropy.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, c64};

use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, combine, dot, scale, sum, sum_pairs};
use crate::{Domain, Field, Iterate};

/// Root coordinates keep this far from the boundary, where f may be undefined.
const LEAST_ENTRY: f64 = 1e-150;
/// The same for eigenvalues, which rounding blurs at about this level.
const LEAST_EIGENVALUE: f64 = 1e-15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    Projected,
    Root,
}

/// The line z + t·direction.
#[derive(Clone, Copy)]
pub struct Ray<'a> {
    pub z: &'a [f64],
    pub direction: &'a [f64],
    pub t: f64,
}

pub struct Chart {
    pub leg: Leg,
    is_normalised: bool,
    /// Σz or ‖z‖² at the last point placed; 1 on the orthant.
    total: f64,
    matrix: Option<Factored>,
}

struct Factored {
    field: Field,
    eigen: Eigen,
    product: Product,
    /// The last z placed, and the gradient there.
    z: Vec<f64>,
    slope: Vec<f64>,
}

impl Factored {
    fn pull_back(&mut self, at: &Iterate, total: f64) -> &[f64] {
        self.product.multiply(&at.grad, &self.z, false, &mut self.slope);
        add_scaled(&mut self.slope, -dot(&at.grad, &at.x), &self.z);
        scale(&mut self.slope, 2.0 / total);
        &self.slope
    }
}

impl Chart {
    pub fn new(domain: &Domain, n: usize, leg: Leg) -> Self {
        let matrix = match *domain {
            Domain::Spectraplex(field) => Some(Factored {
                field,
                eigen: field.eigen(n),
                product: Product::new(field, n),
                z: vec![0.0; n],
                slope: vec![0.0; n],
            }),
            _ => None,
        };
        Self { leg, is_normalised: *domain != Domain::Orthant, total: 1.0, matrix }
    }

    pub fn is_matrix(&self) -> bool {
        self.matrix.is_some()
    }

    /// The coordinates of x + lift·(its mean entry or eigenvalue).
    pub fn locate(&mut self, x: &[f64], lift: f64, z: &mut [f64]) {
        if let Some(Factored { eigen, z: placed, .. }) = &mut self.matrix {
            if eigen.decompose(x) {
                let lift = lift / eigen.values().len() as f64;
                eigen.values_mut().iter_mut().for_each(|value| *value = (value.max(0.0) + lift).sqrt());
                eigen.compose(z);
            }
            placed.copy_from_slice(z);
        } else {
            let lift = lift * sum(x) / x.len() as f64;
            combine(z, x, x, |x, _| if self.leg == Leg::Root { (x + lift).sqrt() } else { x + lift });
        }
        self.total = if self.is_normalised { 1.0 + lift } else { 1.0 };
    }

    /// The point x at the end of a ray.
    pub fn place(&mut self, Ray { z, direction, t }: Ray, x: &mut [f64]) {
        match (&mut self.matrix, self.leg) {
            (Some(Factored { field, product, z: placed, .. }), _) => {
                combine(placed, z, direction, |z, d| z + t * d);
                product.multiply(placed, placed, true, x);
                symmetrise(x, field.order(x.len()));
                let floor = LEAST_EIGENVALUE * field.trace(x);
                field.diagonal(x.len()).for_each(|at| x[at] += floor);
            }
            (None, Leg::Root) => combine(x, z, direction, |z, d| (z + t * d).powi(2) + LEAST_ENTRY),
            (None, Leg::Projected) => combine(x, z, direction, |z, d| (z + t * d).max(0.0)),
        }
        if self.is_normalised {
            self.total = self.matrix.as_ref().map_or_else(|| sum(x), |matrix| matrix.field.trace(x));
            scale(x, self.total.recip());
        }
    }

    /// The multiplier of the equality, which normalising takes off the gradient.
    fn level(&self, at: &Iterate) -> f64 {
        if self.is_normalised { dot(&at.grad, &at.x) } else { 0.0 }
    }

    /// The derivative of f along a ray, at the end that was placed last.
    pub fn slope(&mut self, Ray { z, direction, t }: Ray, end: &Iterate) -> f64 {
        if let Some(matrix) = &mut self.matrix {
            return dot(matrix.pull_back(end, self.total), direction);
        }
        let level = self.level(end);
        let slope = match self.leg {
            Leg::Root => 2.0 * sum_triples(&end.grad, z, direction, |g, z, d| (g - level) * (z + t * d) * d),
            Leg::Projected => {
                sum_triples(&end.grad, &end.x, direction, |g, x, d| if x > 0.0 { (g - level) * d } else { 0.0 })
            }
        };
        slope / self.total
    }

    /// Replaces each entry of `out` by `merge(entry, ∂f/∂z)`, at the point that was placed or located last.
    pub fn pull_back(&mut self, z: &[f64], at: &Iterate, out: &mut [f64], merge: impl Fn(f64, f64) -> f64) {
        let (level, unit) = (self.level(at), self.total.recip());
        let entries = out.iter_mut();
        match (&mut self.matrix, self.leg) {
            (Some(matrix), _) => {
                entries.zip(matrix.pull_back(at, self.total)).for_each(|(out, &g)| *out = merge(*out, g))
            }
            (None, Leg::Projected) => entries.zip(&at.grad).for_each(|(out, g)| *out = merge(*out, (g - level) * unit)),
            (None, Leg::Root) => entries.zip(&at.grad).zip(z).for_each(|((out, g), z)| {
                *out = merge(*out, 2.0 * unit * (g - level) * z);
            }),
        }
    }

    /// Σ|xᵢgᵢ|, the scale of what rounding in x does to f.
    pub fn sensitivity(&self, at: &Iterate) -> f64 {
        if self.is_normalised { sum_pairs(&at.grad, &at.x, |g, x| (g * x).abs()) } else { 0.0 }
    }
}

/// Σ term(aᵢ, bᵢ, cᵢ), in lanes that the compiler can vectorise.
#[inline(always)]
pub fn sum_triples(a: &[f64], b: &[f64], c: &[f64], term: impl Fn(f64, f64, f64) -> f64) -> f64 {
    const LANES: usize = 8;
    let [a, b, c] = [a, b, c].map(<[f64]>::as_chunks::<LANES>);
    let mut sums = [0.0; LANES];
    for ((a, b), c) in a.0.iter().zip(b.0).zip(c.0) {
        (0..LANES).for_each(|lane| sums[lane] += term(a[lane], b[lane], c[lane]));
    }
    sum(&sums) + a.1.iter().zip(b.1).zip(c.1).map(|((&a, &b), &c)| term(a, b, c)).sum::<f64>()
}

/// Products of flat square matrices. Complex ones are copied into these three.
struct Product(Option<[Mat<c64>; 3]>);

impl Product {
    fn new(field: Field, len: usize) -> Self {
        let order = field.order(len);
        Self((field == Field::Complex).then(|| [(); 3].map(|()| Mat::zeros(order, order))))
    }

    /// out = ab, or abᴴ.
    fn multiply(&mut self, a: &[f64], b: &[f64], is_adjoint: bool, out: &mut [f64]) {
        let Some([left, right, product]) = &mut self.0 else {
            let n = a.len().isqrt();
            let [a, b] = [a, b].map(|flat| MatRef::from_row_major_slice(flat, n, n));
            let out = MatMut::from_row_major_slice_mut(out, n, n);
            return matmul(out, Accum::Replace, a, if is_adjoint { b.transpose() } else { b }, 1.0, Par::Seq);
        };
        let n = left.nrows();
        let places = || (0..n).flat_map(|i| (0..n).map(move |j| (i, j)));
        for ((i, j), (a, b)) in places().zip(a.chunks_exact(2).zip(b.chunks_exact(2))) {
            left[(i, j)] = c64::new(a[0], a[1]);
            right[if is_adjoint { (j, i) } else { (i, j) }] = c64::new(b[0], if is_adjoint { -b[1] } else { b[1] });
        }
        matmul(product.as_mut(), Accum::Replace, &*left, &*right, c64::new(1.0, 0.0), Par::Seq);
        places()
            .zip(out.chunks_exact_mut(2))
            .for_each(|(at, out)| out.copy_from_slice(&[product[at].re, product[at].im]));
    }
}
