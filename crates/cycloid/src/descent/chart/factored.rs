//! Positive semidefinite matrices as ZZᴴ, with a square Z.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, c64};

use super::{Chart, Point};
use crate::Field;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, dot, max_abs, scale};

/// The share of the trace that is added to every eigenvalue, which rounding blurs at about this level.
const LEAST_EIGENVALUE: f64 = 1e-15;

pub struct Factored {
    field: Field,
    /// Whether X is scaled to the trace 1.
    is_normalised: bool,
    /// The least eigenvalue, as a share of the trace.
    floor: f64,
    eigen: Eigen,
    product: Product,
}

impl Factored {
    /// With `is_interior`, X is positive definite even as an eigensolver sees it.
    pub fn new(field: Field, len: usize, is_normalised: bool, is_interior: bool) -> Self {
        let floor = LEAST_EIGENVALUE * if is_interior { field.order(len) as f64 } else { 1.0 };
        Self { field, is_normalised, floor, eigen: field.eigen(len), product: Product::new(field, len) }
    }
}

impl Chart for Factored {
    fn locate(&mut self, x: &[f64], lift: f64, z: &mut [f64]) {
        if self.eigen.decompose(x) {
            let lift = lift * self.field.trace(x) / self.field.order(x.len()) as f64;
            self.eigen.values_mut().iter_mut().for_each(|value| *value = (value.max(0.0) + lift).sqrt());
            self.eigen.compose(z);
        }
    }

    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool {
        self.product.multiply(z, z, true, x);
        symmetrise(x, self.field.order(x.len()));
        let floor = self.floor * self.field.trace(x);
        self.field.diagonal(x.len()).for_each(|at| x[at] += floor);
        if self.is_normalised {
            scale(x, self.field.trace(x).recip());
        }
        true
    }

    fn pull_back(&mut self, Point { z, x, grad }: Point, slope: &mut [f64]) {
        self.product.multiply(grad, z, false, slope);
        if self.is_normalised {
            add_scaled(slope, -dot(grad, x), z);
        }
        scale(slope, if self.is_normalised { 2.0 / dot(z, z) } else { 2.0 });
    }

    fn first_step(&self, z: &[f64], direction: &[f64]) -> f64 {
        0.5 * max_abs(z) / max_abs(direction)
    }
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
