//! Second and third derivatives: the objective's own where it has them, and otherwise differences of gradients.

use super::Problem;
use crate::Halt;
use crate::linalg::symmetrise;
use crate::vector::{combine, norm};

impl Problem<'_> {
    pub(crate) fn has_hessian(&mut self) -> bool {
        self.objective.curvature().is_some_and(|curvature| curvature.has_hessian())
    }

    /// ∇²f(x), where [`has_hessian`](Self::has_hessian).
    pub(crate) fn hessian(&mut self, x: &[f64], hessian: &mut [f64]) -> Result<(), Halt> {
        self.poll()?;
        if let Some(curvature) = self.objective.curvature() {
            self.counts.nhev += 1;
            curvature.hessian(x, hessian)?;
        }
        symmetrise(hessian, x.len());
        Ok(())
    }

    /// ∇²f(x)·v, given the gradient at x. False if f is not finite on either side of x.
    pub fn hessian_product(&mut self, x: &[f64], grad: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, Halt> {
        self.poll()?;
        if let Some(curvature) = self.objective.curvature()
            && curvature.product(x, v, out)?
        {
            self.counts.nhev += 1;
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
    pub(crate) fn third_derivative(
        &mut self,
        (x, grad): (&[f64], &[f64]),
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
        let size: f64 = x.iter().zip(&self.x0).zip(v).map(|((x, x0), v)| magnitude(*x, *x0) * (v / length).abs()).sum();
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

    /// The relative error of a gradient.
    pub(crate) fn gradient_precision(&self) -> f64 {
        self.differences.as_ref().map_or(f64::EPSILON, |differences| differences.precision())
    }
}

/// The size of a variable: its value, but no less than its start suggests, or than 1 if that was larger or zero.
pub(crate) fn magnitude(x: f64, x0: f64) -> f64 {
    x.abs().max(if x0 == 0.0 { 1.0 } else { x0.abs().min(1.0) })
}
