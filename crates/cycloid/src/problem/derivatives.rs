//! Second and third derivatives: the objective's own where it has them, and otherwise differences of gradients.

use super::Problem;
use crate::Halt;
use crate::linalg::symmetrise;
use crate::sparse::SparseMatrix;
use crate::vector::{combine, norm};

/// The most variables for which a dense Hessian is made to take products with, in about 2 GB.
const MOST_KEPT: usize = 10_000;

impl Problem<'_> {
    /// Whether the objective gives its whole Hessian.
    pub fn has_hessian(&mut self) -> bool {
        self.objective.curvature().is_some_and(|curvature| curvature.has_hessian())
    }

    /// ∇²f(x), where [`has_hessian`](Self::has_hessian).
    pub fn hessian(&mut self, x: &[f64], hessian: &mut [f64]) -> Result<(), Halt> {
        self.poll()?;
        if let Some(curvature) = self.objective.curvature() {
            self.counts.nhev += 1;
            curvature.hessian(x, hessian)?;
        }
        symmetrise(hessian, x.len());
        Ok(())
    }

    /// ∇²f(x), if the objective has it as a sparse matrix.
    pub(crate) fn sparse_hessian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, Halt> {
        self.poll()?;
        let hessian = self.objective.curvature().map(|curvature| curvature.sparse_hessian(x)).transpose()?.flatten();
        self.counts.nhev += usize::from(hessian.is_some());
        Ok(hessian)
    }

    /// ∇²f(x)·v from the objective's own products, or from its matrix. False if it has neither.
    pub(crate) fn given_product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, Halt> {
        self.poll()?;
        let Some(curvature) = self.objective.curvature() else { return Ok(false) };
        if curvature.product(x, v, out)? {
            self.counts.nhev += 1;
            return Ok(true);
        }
        if !self.has_hessian() {
            return Ok(false);
        }
        if self.kept_hessian.as_ref().is_none_or(|(at, _)| at != x) {
            let hessian = match self.sparse_hessian(x)? {
                Some(hessian) => hessian,
                None if x.len() > MOST_KEPT => return Ok(false),
                None => {
                    let mut entries = vec![0.0; x.len() * x.len()];
                    self.hessian(x, &mut entries)?;
                    SparseMatrix::from_dense(x.len(), &entries)
                }
            };
            self.kept_hessian = Some((x.to_vec(), hessian));
        }
        self.kept_hessian.iter().for_each(|(_, hessian)| hessian.multiply(v, out));
        Ok(true)
    }

    /// ∇²f(x)·v, given the gradient at x. False if f is not finite on either side of x.
    pub fn hessian_product(&mut self, x: &[f64], grad: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, Halt> {
        if self.given_product(x, v, out)? {
            return Ok(crate::vector::all_finite(out));
        }
        let length = self.gradient_precision().sqrt() * self.reach(x, v);
        for step in [length, -length] {
            if self.gradient_along(x, step, v, out)? {
                out.iter_mut().zip(grad).for_each(|(out, grad)| *out = (*out - grad) / step);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// ∇³f(x)[v, v], given the gradient at x. False if f is not finite near x.
    pub fn third_derivative(
        &mut self,
        x: &[f64],
        grad: &[f64],
        v: &[f64],
        out: &mut [f64],
        scratch: &mut [f64],
    ) -> Result<bool, Halt> {
        if let Some(curvature) = self.objective.curvature()
            && curvature.third(x, v, out)?
        {
            self.counts.nhev += 1;
            return Ok(true);
        }
        let step = self.gradient_precision().powf(0.25) * self.reach(x, v);
        let is_finite = self.gradient_along(x, step, v, out)? && self.gradient_along(x, -step, v, scratch)?;
        for ((out, behind), grad) in out.iter_mut().zip(&*scratch).zip(grad) {
            *out = ((*out - grad) + (behind - grad)) / (step * step);
        }
        Ok(is_finite)
    }

    /// The multiple of v that is as large as the entries of x which it moves.
    pub(crate) fn reach(&self, x: &[f64], v: &[f64]) -> f64 {
        let length = norm(v);
        let size: f64 = x.iter().zip(v).enumerate().map(|(i, (x, v))| self.size(i, *x) * (v / length).abs()).sum();
        size / length
    }

    fn gradient_along(&mut self, x: &[f64], step: f64, v: &[f64], grad: &mut [f64]) -> Result<bool, Halt> {
        let mut probe = std::mem::take(&mut self.probe);
        probe.resize(x.len(), 0.0);
        combine(&mut probe, x, v, |x, v| x + step * v);
        let fun = self.value_and_gradient(&probe, grad);
        self.probe = probe;
        Ok(fun?.is_finite())
    }
}
