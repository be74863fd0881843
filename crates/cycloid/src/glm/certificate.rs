//! The duality gap of a regression.
//!
//! A dual point is a slope θᵢ for each row, with Σ sᵢθᵢ = 0 if there is an intercept. The slopes ℓ′ at x nearly are
//! one, and are repaired as θ = c·(ℓ′ + ℓ″·u), where u is what a Newton step does to the margins. The gap is then a
//! sum of Fenchel-Young gaps, none of which is negative, so no digits cancel:
//!
//! - Each row's is a Bregman divergence between two predictions. At c = 1 it is at most ℓ″u² if |u| ≤ ½ (Kullback-
//!   Leibler is below χ²), at c = 0 it is the row's excess over a perfect fit, and it is convex in c.
//! - Each coefficient's is r(w) + r*(−cv) + cvw, where r is the penalty and v = Aᵀ(s·(ℓ′ + ℓ″·u)).

use super::{Evaluator, Loss, Penalty, Request, Sampling, Selection, Shape};
use crate::UserError;
use crate::linalg::Cholesky;
use crate::objective::Bound;
use crate::vector::{add_scaled, all_finite, dot, max_abs, scale, soft_threshold};

/// An entry of the gradient is known to this share of the sizes of its terms.
const GRADIENT_ROUNDING: f64 = 32.0 * f64::EPSILON;

/// The repaired slopes.
struct Repair {
    /// v, in the layout of x, before the last move of the intercepts.
    slope: Vec<f64>,
    /// That move changes vⱼ by at most this many standard deviations of column j.
    slack: f64,
    /// The mean of ℓ″u².
    chi_squared: f64,
}

impl Evaluator<'_> {
    /// The gradient of the mean loss alone.
    fn loss_gradient(&self, x: &[f64], grad: &[f64]) -> Vec<f64> {
        let mut slope = grad.to_vec();
        add_scaled(&mut slope, -self.penalty.l2, &x[..self.profile.coefficients()]);
        slope
    }

    /// The bound from a Newton step in the intercepts alone, which reads no features.
    pub(super) fn intercept_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let mut repair = Repair { slope: self.loss_gradient(x, grad), slack: 0.0, chi_squared: 0.0 };
        let mut step = grad[self.profile.coefficients()..].to_vec();
        if !step.is_empty() {
            let (mut hessian, [squares, _]) = self.ask(x, &Request::Intercepts)?;
            let is_softmax = self.profile.loss == Loss::Softmax;
            if is_softmax {
                // The gradient has no part along the vector of ones, so any curvature will do there.
                let usual = max_abs(&hessian) / step.len() as f64;
                hessian.iter_mut().for_each(|entry| *entry += usual);
            }
            let mut cholesky = Cholesky::new(step.len());
            if !cholesky.factor(&hessian) {
                return Ok(None);
            }
            cholesky.solve(&mut step);
            if !(all_finite(&step) && (max_abs(&step) <= 0.25 || self.profile.loss == Loss::Linear)) {
                return Ok(None);
            }
            repair.chi_squared = dot(&step, &grad[self.profile.coefficients()..]).abs();
            let mean_square =
                if is_softmax { repair.chi_squared } else { step[0] * step[0] * squares / self.profile.weight };
            repair.slack = mean_square.sqrt();
        }
        Ok(Some(self.bound(x, fun, &repair)))
    }

    /// The bound from a Newton step that all the rows take, or a sample of them.
    pub(super) fn bound_from_step(
        &mut self,
        (x, fun, grad): (&[f64], f64, &[f64]),
        sampling: Option<Sampling>,
    ) -> Result<Option<Bound>, UserError> {
        let mut metric = match sampling.clone() {
            Some(sampling) => self.build(x, Shape::Coupled, Selection::Sample(sampling), 0.0)?,
            None => self.exact_metric(x)?,
        };
        let (mut step, mut residual) = (vec![0.0; x.len()], grad.to_vec());
        let is_smooth = self.penalty.l1 == 0.0 && !self.profile.positive;
        // A perfect fit proves itself, but only for least squares does it also prove that the least value is attained.
        let mut bound = (self.profile.loss == Loss::Linear).then(|| self.trivial_bound(x, fun));
        let mut is_settled = false;
        // A second step removes what rounding and the ridge left of the first, if the columns are nearly collinear.
        for _ in 0..3 {
            if is_smooth {
                metric.solve(&mut residual);
                scale(&mut residual, -1.0);
            } else {
                let mut point = x.to_vec();
                add_scaled(&mut point, 1.0, &step);
                let _unpolled = metric.constrained_step((&point, &residual.clone()), &mut residual, &mut || Ok(()));
            }
            add_scaled(&mut step, 1.0, &residual);
            let (product, [bend, far]) =
                self.ask(x, &Request::Product { direction: (&step).into(), sampling: sampling.clone() })?;
            self.work.nhev += 1;
            if (far > 0.0 && self.profile.loss != Loss::Linear) || !all_finite(&product) {
                break;
            }
            let mut slope = self.loss_gradient(x, grad);
            add_scaled(&mut slope, 1.0, &product);
            let repair = Repair { slope, slack: 0.0, chi_squared: bend / self.profile.weight };
            is_settled = self.is_balanced(&repair.slope) && (!self.penalty.is_zero() || self.scaling(&repair) == 1.0);
            if is_settled {
                bound = Some(self.bound(x, fun, &repair));
                break;
            }
            residual.copy_from_slice(grad);
            add_scaled(&mut residual, 1.0, &product);
            add_scaled(&mut residual, self.penalty.l2, &step[..self.profile.coefficients()]);
        }
        if sampling.is_none() {
            (self.exact, self.is_settled) = (Some(metric), Some(is_settled));
        }
        Ok(bound)
    }

    /// The rounding of an entry of the gradient, for a column of unit size.
    fn noise(&self) -> f64 {
        GRADIENT_ROUNDING * self.mean_square_slope.sqrt()
    }

    /// Whether the slopes of the intercepts are zero.
    fn is_balanced(&self, slope: &[f64]) -> bool {
        max_abs(&slope[self.profile.coefficients()..]) <= self.noise()
    }

    /// For each coefficient its column, the middle of the interval in which v lies, and its half-width.
    fn intervals<'s>(&'s self, repair: &'s Repair) -> impl Iterator<Item = (usize, f64, f64)> + 's {
        let profile = &*self.profile;
        (0..profile.outputs).flat_map(move |k| {
            let intercept = repair.slope.get(profile.coefficients() + k).copied().unwrap_or(0.0);
            let slopes = repair.slope[k * profile.columns..][..profile.columns].iter().enumerate();
            slopes.map(move |(j, v)| (j, v - profile.centre[j] * intercept, repair.slack * profile.spread[j].sqrt()))
        })
    }

    /// The greatest c ≤ 1 with every |c·v| within l1, as far as rounding lets one tell.
    fn scaling(&self, repair: &Repair) -> f64 {
        let (noise, l1) = (self.noise(), self.penalty.l1);
        let steepest = self.intervals(repair).fold(l1, |steepest, (j, v, slack)| {
            let pull = if self.profile.positive { -v } else { v.abs() } + slack;
            if pull > steepest { steepest.max(pull - noise * self.profile.size(j)) } else { steepest }
        });
        if steepest > l1 { l1 / steepest } else { 1.0 }
    }

    fn bound(&self, x: &[f64], fun: f64, repair: &Repair) -> Bound {
        let (Penalty { l1, l2 }, trivial) = (self.penalty, self.trivial_bound(x, fun));
        let w = &x[..self.profile.coefficients()];
        // As f = loss + r(w), the gap at c = 0 is f less the trivial bound, and at the greatest c it is this.
        let (c, penalty) = (self.scaling(repair), w.iter().map(|w| l1 * w.abs() + 0.5 * l2 * w * w).sum::<f64>());
        let pairing: f64 = self.intervals(repair).zip(w).map(|((_, v, slack), w)| v * w + slack * w.abs()).sum();
        let mut gap = c * (repair.chi_squared + (penalty + pairing).max(0.0)) + (1.0 - c) * (fun - trivial.value);
        if l2 > 0.0 {
            let young = |w: f64, v: f64| {
                let best = Some(soft_threshold(-v, l1) / l2).filter(|&best| best > 0.0 || !self.profile.positive);
                let best = best.unwrap_or(0.0);
                let rest = if best == 0.0 { v } else { -l1.copysign(best) };
                0.5 * l2 * (w - best).powi(2) + (l1 * w.abs() + rest * w)
            };
            let worst = |((_, v, slack), &w)| f64::max(young(w, v - slack), young(w, v + slack));
            gap = gap.min(repair.chi_squared + self.intervals(repair).zip(w).map(worst).sum::<f64>());
        }
        Bound { value: fun - gap, ..trivial }
    }

    /// The bound from θ = 0: no fit is better than a perfect one.
    fn trivial_bound(&self, x: &[f64], fun: f64) -> Bound {
        let profile = &*self.profile;
        let terms = x[..profile.coefficients()].iter().enumerate().filter(|(_, w)| **w != 0.0);
        let squares: f64 = terms.map(|(at, w)| (w * profile.size(at % profile.columns)).powi(2)).sum();
        // The rounding of the margins reaches f through the slopes, and averages out over the rows.
        let margins = (squares + dot(&x[profile.coefficients()..], &x[profile.coefficients()..])).sqrt();
        let through_slopes = margins * (self.mean_square_slope / profile.summary.rows as f64).sqrt();
        let squared = f64::EPSILON * margins * margins;
        let magnitude = fun.abs() + through_slopes + if profile.loss == Loss::Linear { squared } else { 0.0 };
        Bound::new(profile.summary.saturated, magnitude)
    }
}
