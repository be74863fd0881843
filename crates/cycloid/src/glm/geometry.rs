//! The geometry that a regression's data suggests, for the methods that do not learn their own.

use std::sync::Arc;

use super::{Composite, Profile, Regression, Regulariser, Shape};
use crate::geometry::{Mahalanobis, MirrorError};
use crate::vector::{combine, dot, soft_threshold};
use crate::{Domain, Error, Geometry, Model, Threads, UserError};

/// With more variables than this, a solve with the Gram matrix would outweigh a pass over most data.
const MOST_DENSE: usize = 500;

/// h = ½Σⱼ (spreadⱼ + ridge)·wⱼ² + ½(b + centre·w)² for each class: the Euclidean h of standardised columns.
struct Standardised {
    profile: Arc<Profile>,
    penalty: Regulariser,
    domain: Domain,
    diagonal: Vec<f64>,
    difference: Vec<f64>,
}

impl Regression<'_> {
    pub(super) fn geometry(&self, threads: &Threads) -> Result<Box<dyn Geometry>, Error> {
        let profile = self.profile.clone();
        if self.penalty.is_smooth() && profile.dimension() <= MOST_DENSE {
            let gram = self.evaluator(threads).metric(&self.start(), Shape::Blocks)?.unshifted();
            if let Ok(geometry) = Mahalanobis::new(gram) {
                return Ok(Box::new(geometry));
            }
        }
        let (penalty, curvature) = (self.penalty.clone(), profile.usual_curvature());
        let entries = profile.spread.iter().zip(penalty.terms()).map(|(spread, term)| spread + term.l2 / curvature);
        let diagonal = entries.map(|entry| if entry > 0.0 { entry } else { 1.0 }).collect();
        Ok(Box::new(Standardised { domain: self.domain(), diagonal, difference: self.start(), profile, penalty }))
    }
}

impl Standardised {
    /// Calls `visit(coefficients, intercept)` for each class, with an intercept of 0 if there is none.
    fn for_each_class(&self, v: &mut [f64], mut visit: impl FnMut(&mut [f64], &mut f64)) {
        let (coef, intercepts) = v.split_at_mut(self.profile.coefficients());
        for k in 0..self.profile.outputs {
            visit(
                &mut coef[k * self.profile.columns..][..self.profile.columns],
                intercepts.get_mut(k).unwrap_or(&mut 0.0),
            );
        }
    }

    fn half_square(&mut self) -> f64 {
        let (mut v, mut total) = (std::mem::take(&mut self.difference), 0.0);
        self.for_each_class(&mut v, |w, b| {
            let squares = w.iter().zip(&self.diagonal).map(|(w, d)| d * w * w);
            total += squares.sum::<f64>() + (*b + dot(w, &self.profile.centre)).powi(2);
        });
        self.difference = v;
        0.5 * total
    }

    /// v ← ∇h*(v), within the bounds or without them.
    fn invert(&self, v: &mut [f64], is_bounded: bool) {
        self.for_each_class(v, |w, b| {
            let columns = self.profile.centre.iter().zip(&self.diagonal);
            w.iter_mut().zip(columns).for_each(|(w, (centre, d))| *w = (*w - centre * *b) / d);
            if is_bounded {
                w.iter_mut().zip(self.penalty.terms()).for_each(|(w, term)| *w = w.clamp(term.lower, term.upper));
            }
            *b -= dot(w, &self.profile.centre);
        });
    }
}

impl Geometry for Standardised {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        self.difference.copy_from_slice(x);
        Ok(self.half_square())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        dual.copy_from_slice(x);
        self.for_each_class(dual, |w, b| {
            *b += dot(w, &self.profile.centre);
            let columns = self.profile.centre.iter().zip(&self.diagonal);
            w.iter_mut().zip(columns).for_each(|(w, (centre, d))| *w = d * *w + centre * *b);
        });
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        x.copy_from_slice(dual);
        self.invert(x, self.penalty.is_bounded());
        Ok(self.to_dual(x, dual)?)
    }

    fn name(&self) -> String {
        "of the centred and scaled columns".into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], _dual: &[f64]) -> Result<f64, UserError> {
        combine(&mut self.difference, y, x, |y, x| y - x);
        Ok(self.half_square())
    }

    fn hessian_solve(&mut self, _x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        out.copy_from_slice(g);
        self.invert(out, false);
        Ok(())
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn supports_l1(&self) -> bool {
        true
    }

    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        self.for_each_class(dual, |w, b| {
            for ((w, centre), l1) in w.iter_mut().zip(&self.profile.centre).zip(l1) {
                *w = soft_threshold(*w - centre * *b, step * l1) + centre * *b;
            }
        });
    }
}
