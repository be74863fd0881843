//! The certificate's repair by a Newton step in many variables.
//!
//! On the variables that take the step, the penalty is replaced by a smooth function below it that touches it at x. The
//! exact step makes their slopes what that function asks for. The computed step misses by a residual, and rounding
//! hides a little more; a second step, which is never taken, would remove both, and the gap is charged for its length.

use super::certificate::{GRADIENT_ROUNDING, Repair};
use super::factor::{Factor, Nullity, generic};
use super::{Evaluator, Link, Reach, Request, Sampling, Weighting};
use crate::objective::Bound;
use crate::vector::{add_scaled, all_finite, dot, scale};
use crate::{Objective, UserError};

/// How often variables that the step has made tight may join it.
const MOST_FACES: usize = 3;
/// A slope within this many times its rounding of what the penalty asks for is as good as there.
const NEAR: f64 = 1e3;
/// The second step stays within the rows' reach, which is twice what the first may use, if it is this share of the first.
const MOST_MISS: f64 = 0.1;
/// A least-squares fit is refined in twice the precision if it has at most this many entries, and otherwise as it is
/// computed if its Gram matrix has an eigenvalue below this.
const FEW_ENTRIES: f64 = 2e4;
const ILL_CONDITIONED: f64 = 1e-4;
const MOST_REFINEMENTS: usize = 5;

/// The variables that may take the step, besides the intercepts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Those without a penalty, which no other repair can serve.
    Unpenalised,
    /// All that do not rest safely in a corner of their penalty.
    Tight,
    /// The same, and dependent columns are told apart even where an l1 term nearly covers them.
    Examined,
}

/// What a Newton bound may cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Thoroughness {
    /// The step of a sample of the rows, whose bound is looser by the sample's share.
    Sample,
    AllRows,
    /// Passes in twice the precision too, as a last resort.
    Utmost,
}

/// A Newton step, and what it showed.
pub(super) struct Newton {
    pub origin: Vec<f64>,
    /// The places that took part.
    pub is_active: Vec<bool>,
    pub factor: Factor,
    pub step: Vec<f64>,
    /// Whether it is the step of a smooth problem in all its variables, and whether a method has taken it.
    pub is_whole: bool,
    pub is_taken: bool,
    /// Whether it left the rows' reach or some slope unbalanced, and no one has yet looked for the cause.
    pub is_in_doubt: bool,
    /// The rounding of f.
    rounding: f64,
}

impl Evaluator<'_> {
    /// Activates the places that the slopes make tight, and says whether any is new.
    fn tighten(&self, x: &[f64], slope: &[f64], scope: Scope, is_active: &mut [bool]) -> bool {
        let (profile, mut has_grown) = (&*self.profile, false);
        let near = NEAR * GRADIENT_ROUNDING * self.mean_square_slope.sqrt();
        for (place, at) in profile.places().enumerate().filter_map(|(place, at)| Some((place, at?))) {
            let (k, j) = (place / profile.block_size(), place % profile.block_size());
            let is_tight = j == profile.columns || {
                let (term, intercept) = (self.penalty.term(j), slope.get(profile.coefficients() + k));
                let violation = term.violation(x[at], slope[at] - profile.centre[j] * intercept.unwrap_or(&0.0));
                profile.spread[j] > 0.0
                    && (scope != Scope::Unpenalised || term.is_zero())
                    && violation >= -near * profile.size[j]
            };
            has_grown |= is_tight && !is_active[place];
            is_active[place] |= is_tight;
        }
        has_grown
    }

    /// The bound from a Newton step that all the rows take, or a sample of them.
    pub(super) fn bound_from_step(
        &mut self,
        (x, mut fun, grad): (&[f64], f64, &[f64]),
        scope: Scope,
        sampling: Option<Sampling>,
    ) -> Result<Option<Bound>, UserError> {
        let (profile, weighting) = (self.profile.clone(), sampling.clone().map_or(Weighting::Exact, Weighting::Sample));
        let (mut is_active, mut grad) = (vec![false; profile.outputs * profile.block_size()], grad.to_vec());
        let (mut slope, mut bound) = (grad.clone(), None);
        for face in 0..MOST_FACES {
            if !self.tighten(x, &slope, scope, &mut is_active) && face > 0 {
                break;
            }
            let Some(mut factor) = self.factor_on(x, &is_active, &weighting)? else { break };
            // An l1 term covers the places that are left out, unless it is as weak as their rounding.
            let is_covered = self.penalty.least().l1 > 0.0 && scope != Scope::Examined;
            let mut found = None;
            while (is_covered || sampling.is_some()) && factor.weak.is_empty() {
                let (step, repair) = self.repair(x, &grad, &is_active, &factor, &sampling)?;
                let is_blurred = repair.as_ref().is_some_and(|repair| self.is_lost_in_rounding(x, fun, repair));
                found = (sampling.is_some() || !(is_blurred && factor.is_unexamined())).then_some((step, repair));
                if found.is_some() || self.is_precise_at(x) {
                    break;
                }
                // A sharper gradient may let it cover them after all, which proves more than examining them can.
                fun = self.sharpen(x, &mut grad)?;
            }
            if found.is_none() && factor.is_unexamined() {
                self.resolve(x, &mut factor, &weighting)?;
            }
            if found.is_none() && !factor.weak.is_empty() {
                fun = self.sharpen(x, &mut grad)?;
            }
            let (step, repair) = found.map_or_else(|| self.repair(x, &grad, &is_active, &factor, &sampling), Ok)?;
            bound = repair.as_ref().and_then(|repair| self.bound(x, fun, repair));
            let is_in_doubt = bound.is_none();
            bound = match factor.nullity {
                Nullity::Exact => bound,
                Nullity::Rounded => bound.map(|bound| Bound { is_proven: false, ..bound }),
                Nullity::Unresolved => None,
            };
            if sampling.is_none() {
                let is_whole = self.penalty.is_smooth()
                    && (scope != Scope::Unpenalised || self.penalty.is_zero())
                    && all_finite(&step);
                let (origin, is_active, rounding) =
                    (x.to_vec(), is_active.clone(), self.trivial_bound(x, fun).rounding);
                self.newton =
                    Some(Newton { origin, is_active, factor, step, is_whole, is_taken: false, is_in_doubt, rounding });
            }
            let Some(repair) = repair else { break };
            slope = repair.slope;
            self.penalty.add_ridge(&mut slope, 1.0, &x[..profile.coefficients()]);
        }
        // A perfect fit proves itself, but only where every target can be reached does it prove that a best fit exists.
        let trivial = (profile.loss.link() == Link::Identity).then(|| self.trivial_bound(x, fun));
        let is_better = |trivial: &Bound| {
            bound
                .is_none_or(|bound| bound.value - bound.rounding < trivial.value + trivial.rounding && !bound.is_proven)
        };
        Ok(trivial.filter(is_better).or(bound))
    }

    /// Reads the rows in twice the precision from now on. Returns the objective at x, and writes its gradient.
    fn sharpen(&mut self, x: &[f64], grad: &mut [f64]) -> Result<f64, UserError> {
        let w = &x[..self.profile.coefficients()];
        self.is_always_precise = true;
        self.work.njev += 1;
        Ok(self.eval(x, Some(grad))? + self.penalty.value(w) - self.penalty.ridge(w))
    }

    /// The factor on these places, which for a quadratic loss is the last one if that had the same.
    fn factor_on(&mut self, x: &[f64], is_active: &[bool], weighting: &Weighting) -> Result<Option<Factor>, UserError> {
        let is_same = |newton: &mut Newton| {
            (newton.origin == x || self.profile.is_quadratic())
                && newton.is_active == is_active
                && newton.factor.nullity == Nullity::Exact
        };
        if *weighting == Weighting::Exact
            && let Some(newton) = self.newton.take_if(is_same)
        {
            return Ok(Some(newton.factor));
        }
        let Some(layout) = self.split(is_active, true) else { return Ok(None) };
        self.strong_factor(x, is_active, &layout, weighting)
    }

    /// A gradient on the active places of a metric.
    fn on_face(&self, grad: &[f64], is_active: &[bool]) -> Vec<f64> {
        let mut shifted = vec![0.0; is_active.len()];
        self.profile.shift_gradient(grad, &mut shifted);
        shifted.iter_mut().zip(is_active).filter(|(_, is)| !**is).for_each(|(entry, _)| *entry = 0.0);
        shifted
    }

    /// The step that cancels a gradient on the factor's places, and its squared length in the Hessian.
    pub(super) fn newton_step(&self, grad: &[f64], is_active: &[bool], factor: &Factor) -> (Vec<f64>, f64) {
        let (shifted, mut step) = (self.on_face(grad, is_active), grad.to_vec());
        let solved = factor.solve(&shifted);
        self.profile.unshift_point(&solved, &mut step);
        scale(&mut step, -1.0);
        (step, dot(&shifted, &solved).abs())
    }

    /// The step, and the repair that it makes unless it goes too far.
    fn repair(
        &mut self,
        x: &[f64],
        grad: &[f64],
        is_active: &[bool],
        factor: &Factor,
        sampling: &Option<Sampling>,
    ) -> Result<(Vec<f64>, Option<Repair>), UserError> {
        let (profile, mut residual) = (self.profile.clone(), grad.to_vec());
        let (coefficients, size) = (profile.coefficients(), profile.block_size());
        let intercept = |at: usize| grad.get(coefficients + at / profile.columns).unwrap_or(&0.0);
        for (at, term) in self.penalty.terms().enumerate().take(coefficients) {
            residual[at] += term.subgradient(x[at], grad[at] - profile.shift[at % profile.columns] * intercept(at));
        }
        let (step, mut square) = self.newton_step(&residual, is_active, factor);
        let (mut slope, mut overshoot) = (self.loss_gradient(x, grad), 0.0);
        let is_all = is_active
            .iter()
            .enumerate()
            .all(|(place, &is)| is || profile.spread.get(place % size).is_none_or(|&s| s == 0.0));
        if profile.is_quadratic() && is_all && factor.is_regular() && sampling.is_none() && !self.is_precise_at(x) {
            // Nothing can go too far, and the factor is good to more digits than the gap's spare third needs.
            residual.fill(0.0);
            slope[coefficients..].fill(0.0);
        } else {
            let request = Request::Product { direction: (&step).into(), sampling: sampling.clone() };
            let (product, [moved, beyond]) = self.ask(x, &request)?;
            self.work.nhev += 1;
            overshoot = beyond;
            if !all_finite(&product) || (beyond > 0.0 && !matches!(profile.family.reach(), Reach::Slope(_))) {
                return Ok((step, None));
            }
            add_scaled(&mut slope, 1.0, &product);
            add_scaled(&mut residual, 1.0, &product);
            self.penalty.add_ridge(&mut residual, 1.0, &step[..coefficients]);
            square = moved / profile.weight + 2.0 * self.penalty.ridge(&step[..coefficients]);
        }

        let (residual, noise) = (self.on_face(&residual, is_active), self.noise(x, square) / factor.curvature.sqrt());
        let hidden = |place: usize| {
            let (k, j) = (place / size, place % size);
            let entry = if j < profile.columns { grad[k * profile.columns + j].abs() } else { 0.0 };
            let terms = if factor.units[place] > 0.0 { noise * self.given_unit(factor, place) } else { 0.0 };
            generic(place) * (terms + GRADIENT_ROUNDING * entry)
        };
        let hidden = factor.dual_norm(&(0..is_active.len()).map(hidden).collect::<Vec<_>>());
        let miss = factor.dual_norm(&residual);
        if !(miss <= MOST_MISS * square.sqrt() + NEAR * hidden || profile.is_quadratic() && miss.is_finite()) {
            return Ok((step, None));
        }
        // The equation of an undetermined place follows from the others, unless it cannot hold.
        let near = NEAR * GRADIENT_ROUNDING * self.mean_square_slope.sqrt();
        let (mut is_settled, is_unexamined) = (vec![false; coefficients], factor.is_unexamined());
        for (place, at) in profile.places().enumerate().filter(|&(place, _)| is_active[place]) {
            let column = if place % size < profile.columns { profile.size[place % size] } else { 1.0 };
            let is_open = is_unexamined && factor.units[place] > 0.0 && place % size < profile.columns;
            let holds = factor.is_determined[place] || (!is_open && residual[place].abs() <= near * column);
            match at.and_then(|at| is_settled.get_mut(at)) {
                Some(is_settled) => *is_settled = holds,
                None if holds => {}
                None => return Ok((step, None)),
            }
        }
        let (slack, chi_squared) = ((miss + hidden) * factor.curvature.sqrt(), (square.sqrt() + miss + hidden).powi(2));
        Ok((step, Some(Repair { slope, slack, chi_squared, is_settled, overshoot })))
    }

    /// See [`Composite::polished`](super::Composite::polished).
    pub(super) fn polish(&mut self, x: &[f64]) -> Result<Option<(Vec<f64>, f64)>, UserError> {
        let Some(newton) = self.newton.take_if(|newton| newton.origin == x && newton.is_whole) else { return Ok(None) };
        let (mut point, mut step, profile) = (x.to_vec(), newton.step.clone(), self.profile.clone());
        profile.remove_common_part(&mut step, true);
        add_scaled(&mut point, 1.0, &step);
        let is_small = profile.summary.entries <= FEW_ENTRIES && self.rows.local().is_some();
        let is_delicate = newton.factor.least < ILL_CONDITIONED || !newton.factor.weak.is_empty();
        if profile.is_quadratic() && (is_small || is_delicate) {
            self.is_always_precise |= is_small;
            let (mut grad, mut last) = (point.clone(), f64::INFINITY);
            for _ in 0..MOST_REFINEMENTS {
                self.eval(&point, Some(&mut grad))?;
                self.work.njev += 1;
                let (step, square) = self.newton_step(&grad, &newton.is_active, &newton.factor);
                if square.is_nan() || square >= MOST_MISS * last {
                    break;
                }
                add_scaled(&mut point, 1.0, &step);
                last = square;
                // The next step would be shorter by the factor's own error, and so below the spacing of x.
                if !is_delicate {
                    break;
                }
            }
        }
        let rounding = newton.rounding;
        self.newton = Some(newton);
        Ok(Some((point, rounding)))
    }
}
