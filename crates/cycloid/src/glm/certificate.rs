//! The duality gap of a regression.
//!
//! A dual point is a slope θᵢ for each row, with Σ sᵢθᵢ = 0 if there is an intercept. The slopes ℓ′ at x nearly are
//! one, and are repaired as θ = c·(ℓ′ + ℓ″·u), where u is what a Newton step does to the margins. The gap is then a
//! sum of Fenchel-Young gaps, none of which is negative, so no digits cancel:
//!
//! - Each row's is at most ℓ″u² at c = 1, if u is within the family's [reach](Reach). At c = 0 it is the row's excess
//!   over a perfect fit, and it is convex in c.
//! - Each coefficient's is r(w) + r*(−cv) + cvw, where r is the penalty and v = Aᵀ(s·(ℓ′ + ℓ″·u)).
//!
//! Each v is known only to rounding. The gap is the worst over that interval, and the part of it that rounding alone
//! causes is an allowance, which is capped.

use super::evaluator::MOST_CANCELLATION;
use super::newton_bound::Scope;
use super::{Evaluator, Link, Reach, Request, Term};
use crate::UserError;
use crate::linalg::Cholesky;
use crate::objective::Bound;
use crate::vector::{all_finite, dot, max_abs};

/// An entry of the gradient is known to this share of the sizes of its terms.
pub(super) const GRADIENT_ROUNDING: f64 = 16.0 * f64::EPSILON;
/// The most that is put down to the rounding of the gradient, as a share of the objective's excess over a perfect fit.
const MOST_ALLOWANCE: f64 = 1e-9;
/// The most that is put down to the spacing of the numbers in x, as a share of the margins' scale.
const MOST_SPACING: f64 = 2e-6;

/// The repaired slopes.
#[derive(Clone, Default)]
pub struct Repair {
    /// v, in the layout of x, before a last move that the slack covers.
    pub slope: Vec<f64>,
    /// That move changes vⱼ by at most this many standard deviations of column j.
    pub slack: f64,
    /// The mean of ℓ″u², with the gaps of the settled coefficients.
    pub chi_squared: f64,
    /// The coefficients whose v the repair has made exactly what their penalty asks for; empty if there are none.
    pub is_settled: Vec<bool>,
    /// The share by which the slopes may exceed their limit, if they have one.
    pub overshoot: f64,
}

/// A coefficient that may add to the gap.
struct Open {
    term: Term,
    w: f64,
    /// The middle of the interval in which v lies, its half-width, and the rounding beyond that.
    v: f64,
    slack: f64,
    noise: f64,
}

impl Evaluator<'_> {
    /// The gradient of the mean loss alone.
    pub(super) fn loss_gradient(&self, x: &[f64], grad: &[f64]) -> Vec<f64> {
        let mut slope = grad.to_vec();
        self.penalty.add_ridge(&mut slope, -1.0, &x[..self.profile.coefficients()]);
        slope
    }

    /// The bound from a Newton step in the intercepts alone, which reads no features.
    pub(super) fn intercept_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let mut repair = Repair { slope: self.loss_gradient(x, grad), ..Repair::default() };
        let mut step = grad[self.profile.coefficients()..].to_vec();
        if step.iter().all(|&slope| slope == 0.0) {
            return self.bound_or_sharper(x, fun, grad, &repair);
        }
        let ((mut hessian, [squares, _]), is_softmax) = (self.ask(x, &Request::Intercepts)?, step.len() > 1);
        if is_softmax {
            // The gradient has no part along the vector of ones, so any curvature will do there.
            let usual = max_abs(&hessian) / step.len() as f64;
            hessian.iter_mut().for_each(|entry| *entry += usual);
        }
        let mut cholesky = Cholesky::new(step.len());
        if !cholesky.factor(&hessian) {
            let is_balanced = max_abs(&step) <= GRADIENT_ROUNDING * self.mean_square_slope.sqrt();
            return Ok(self.bound(x, fun, &repair).filter(|_| is_balanced));
        }
        cholesky.solve(&mut step);
        match self.profile.family.reach() {
            _ if !all_finite(&step) => return Ok(None),
            // Against their mean, the margins of a softmax move up to twice as far.
            Reach::Within(longest) if 2.0 * max_abs(&step) > longest => return Ok(None),
            Reach::Within(_) | Reach::Unlimited => {}
            Reach::Slope(_) => repair.overshoot = self.ask(x, &Request::Overshoot { step: -step[0] })?.1[1],
        }
        repair.chi_squared = dot(&step, &grad[self.profile.coefficients()..]).abs();
        let mean_square =
            if is_softmax { repair.chi_squared } else { step[0] * step[0] * squares / self.profile.weight };
        repair.slack = mean_square.sqrt();
        self.bound_or_sharper(x, fun, grad, &repair)
    }

    /// The bound of a repair; or if rounding is most of its gap, as beside a weak l1, that of a whole Newton step.
    fn bound_or_sharper(
        &mut self,
        x: &[f64],
        fun: f64,
        grad: &[f64],
        repair: &Repair,
    ) -> Result<Option<Bound>, UserError> {
        let (bound, is_blurred) = self.bound_and_blur(x, fun, repair);
        let sharper = if is_blurred { self.bound_from_step((x, fun, grad), Scope::Tight, None)? } else { None };
        let is_better = |sharper: &Bound| sharper.is_proven && bound.is_none_or(|bound| sharper.value > bound.value);
        Ok(sharper.filter(is_better).or(bound))
    }

    /// The rounding of a repaired slope, for a column of unit size.
    pub(super) fn noise(&self, x: &[f64], chi_squared: f64) -> f64 {
        let is_exact = self.rows.local().is_some() && self.is_precise_at(x);
        let of_gradient = if is_exact { 0.0 } else { self.mean_square_slope.sqrt() };
        GRADIENT_ROUNDING * (of_gradient + (chi_squared * self.profile.usual_curvature()).sqrt())
    }

    /// The coefficients that are neither settled nor safely at zero.
    fn open_coefficients(&self, x: &[f64], repair: &Repair) -> Vec<Open> {
        let (profile, noise, mut open) = (&*self.profile, self.noise(x, repair.chi_squared), Vec::new());
        let width = |j: usize| repair.slack * profile.deviation[j] + 2.0 * noise * profile.size[j];
        let columns = self.penalty.contenders(profile, x, &repair.slope, 1.0 - 2.0 * GRADIENT_ROUNDING, width);
        let coefficients =
            (0..profile.outputs).flat_map(|k| columns.iter().map(move |&j| (k * profile.columns + j, k, j)));
        for (at, k, j) in coefficients.filter(|&(at, ..)| repair.is_settled.get(at) != Some(&true)) {
            let (term, w, intercept) = (self.penalty.term(j), x[at], repair.slope.get(profile.coefficients() + k));
            let (v, slack, noise) = match profile.deviation[j] {
                0.0 => (0.0, 0.0, 0.0),
                deviation => {
                    let v = repair.slope[at] - profile.centre[j] * intercept.unwrap_or(&0.0);
                    let terms = noise * (deviation + profile.centre[j].abs());
                    (v, repair.slack * deviation, terms + GRADIENT_ROUNDING * (v.abs() + term.l2 * w.abs()))
                }
            };
            if w != 0.0 || v.abs() + slack + noise > term.l1 {
                open.push(Open { term, w, v, slack, noise });
            }
        }
        open
    }

    /// The bound that the repaired slopes prove, if any.
    pub(super) fn bound(&self, x: &[f64], fun: f64, repair: &Repair) -> Option<Bound> {
        self.bound_and_blur(x, fun, repair).0
    }

    /// The same, and whether most of the gap is rounding beyond the allowance.
    pub(super) fn bound_and_blur(&self, x: &[f64], fun: f64, repair: &Repair) -> (Option<Bound>, bool) {
        let (trivial, mut open) = (self.trivial_bound(x, fun), self.open_coefficients(x, repair));
        let excess = (fun - trivial.value).max(0.0);
        let proven = self.least_gap(&open, repair, excess, |open| open.slack + open.noise);
        // If rounding had been kind, each v would lie as near as it can to what its penalty asks for.
        for Open { term, w, v, noise, .. } in &mut open {
            let slope = *v + term.l2 * *w;
            *v -= (slope + term.subgradient(*w, slope)).max(-*noise).min(*noise);
        }
        let kind = self.least_gap(&open, repair, excess, |open| open.slack).min(proven);
        let allowance = (proven - kind).min(MOST_ALLOWANCE * excess.min(fun.abs().max(1.0)));
        let bound = Bound { value: fun - (proven - allowance), rounding: trivial.rounding + allowance, ..trivial };
        (proven.is_finite().then_some(bound), proven - allowance > 2.0 * kind + trivial.rounding)
    }

    /// Whether rounding is most of the gap of a Newton step's repair, whose slack is rounding too.
    pub(super) fn is_lost_in_rounding(&self, x: &[f64], fun: f64, repair: &Repair) -> bool {
        let gap = |bound: Option<Bound>| bound.map_or(f64::INFINITY, |bound| fun - bound.value);
        let (bound, is_blurred) = self.bound_and_blur(x, fun, repair);
        let matters = gap(bound) > MOST_ALLOWANCE * (fun - self.profile.summary.saturated).min(fun.abs().max(1.0));
        is_blurred || (matters && gap(bound) > 2.0 * gap(self.bound(x, fun, &Repair { slack: 0.0, ..repair.clone() })))
    }

    /// The bound from θ = 0: no fit is better than a perfect one.
    pub(super) fn trivial_bound(&self, x: &[f64], fun: f64) -> Bound {
        let (profile, scale) = (&*self.profile, self.profile.margin_scale());
        let (terms, curvature) = (profile.term_size(x), profile.usual_curvature());
        // The rounding of the margins reaches f through the slopes, and averages out over the rows.
        let slopes = (self.mean_square_slope / profile.summary.rows as f64).sqrt();
        let through_slopes = terms.min(MOST_CANCELLATION * scale) * slopes;
        let spacing = curvature * (f64::EPSILON * terms).min(MOST_SPACING * scale).powi(2) / f64::EPSILON;
        // Under the log link the terms of a loss may cancel.
        let cancelled = if profile.loss.link() == Link::Log { curvature } else { 0.0 };
        Bound::new(profile.summary.saturated, fun.abs() + through_slopes + spacing + cancelled)
    }

    /// The lesser of the gaps at two values of c: the greatest, and the greatest that keeps every |cv| within its l1.
    fn least_gap(&self, open: &[Open], repair: &Repair, excess: f64, width: impl Fn(&Open) -> f64) -> f64 {
        let longest = (1.0 + repair.overshoot).recip();
        let limit = |open: &Open| {
            let (least, greatest) = open.term.subgradients(open.w);
            let steepest = open.v.abs() + width(open);
            let is_held = if open.v > 0.0 { least.is_infinite() } else { greatest.is_infinite() };
            let is_limited = open.term.l1 > 0.0 && steepest > open.term.l1 && !is_held;
            if is_limited { (1.0 - 4.0 * f64::EPSILON) * open.term.l1 / steepest } else { 1.0 }
        };
        let rest = (excess - open.iter().map(|open| open.term.value(open.w)).sum::<f64>()).max(0.0);
        // The rows' gap is convex in c, and for a quadratic loss it is the square of a norm.
        let rows = |c: f64| match self.profile.is_quadratic() {
            true => (c * repair.chi_squared.sqrt() + (1.0 - c) * rest.sqrt()).powi(2),
            false => c * repair.chi_squared + (1.0 - c) * rest,
        };
        let gap = |c: f64| {
            let worst = |open: &Open| [-1.0, 1.0].map(|side| open.term.gap(open.w, c * (open.v + side * width(open))));
            rows(c) + open.iter().map(worst).map(|[a, b]| a.max(b)).sum::<f64>()
        };
        let shortest = open.iter().map(limit).fold(longest, f64::min);
        if shortest < longest { gap(longest).min(gap(shortest)) } else { gap(longest) }
    }
}
