//! The smooth part of a regression as an objective, opened up as sums over the rows.

use std::cell::OnceCell;
use std::sync::Arc;

use super::newton_bound::{Newton, Scope, Thoroughness};
use super::{
    Continuation, Costs, Data, Evaluation, Metric, Profile, Reach, Reduce, Regulariser, Repair, Request, Sampling,
    Shape, Weighting,
};
use crate::objective::{Bound, Certificate, Curvature, Review, Structure, Verdict};
use crate::vector::scale;
use crate::{Counts, Objective, Threads, UserError};

/// A sampled Gram matrix may miss a rare column, so its diagonal gains this share of its usual size.
const SAMPLE_FLOOR: f64 = 1e-8;
/// The rows are read in twice the precision once a margin's terms are this many times larger than what matters in it.
pub(super) const MOST_CANCELLATION: f64 = 1e5;
/// And from the start, if a column's mean is this many standard deviations from 0.
const FAR_COLUMN: f64 = 1e6;

/// An objective that is a sum over rows.
pub trait Composite {
    fn profile(&self) -> &Arc<Profile>;

    fn penalty(&self) -> &Regulariser;

    fn costs(&self) -> Costs;

    /// The rows, if they are in this process.
    fn local(&self) -> Option<(&Data<'_>, &Threads)>;

    /// What the last fit of a path has left, if there was one.
    fn continuation(&self) -> Arc<Continuation>;

    /// Whether the margins at x cancel so much that the rows are read in twice the precision.
    fn needs_precision(&self, x: &[f64]) -> bool;

    /// The mean loss's Hessian at x in a metric's variables, for a single output.
    fn gram(&mut self, x: &[f64]) -> Result<Vec<f64>, UserError>;

    /// The bound that a method's own dual point proves at x, which must be the point last evaluated.
    fn bound_from(&self, x: &[f64], fun: f64, repair: &Repair) -> Option<Bound>;

    /// The Hessian at x, from a sample of the rows if that saves much.
    fn metric(&mut self, x: &[f64], shape: Shape) -> Result<Metric, UserError>;

    /// A lower bound from the Newton step, which is far tighter than the usual one if the penalty is weak.
    fn newton_bound(&mut self, at: (&[f64], f64, &[f64]), effort: Thoroughness) -> Result<Option<Bound>, UserError>;

    /// The exact Newton step of a smooth problem, if a bound at x has found it and it has not been taken yet. Unlike a
    /// metric's step, it is right however nearly collinear the columns are.
    fn take_newton_step(&mut self, x: &[f64]) -> Option<Vec<f64>>;

    /// The end of that step, refined as far as is cheap, and the rounding of f there.
    fn polished(&mut self, x: &[f64]) -> Result<Option<(Vec<f64>, f64)>, UserError>;
}

/// The smooth part of a regression.
pub struct Evaluator<'a> {
    pub(super) profile: Arc<Profile>,
    pub(super) penalty: Regulariser,
    pub(super) costs: Costs,
    pub(super) rows: Box<dyn Reduce + 'a>,
    /// The mean of ℓ′² at the last point, which sets the rounding of the gradient.
    pub(super) mean_square_slope: f64,
    pub(super) is_always_precise: bool,
    /// The coupled blocks of a quadratic loss, once a metric has built them.
    pub(super) blocks: Option<Vec<f64>>,
    /// Whether each column is one of a set of which no two share a row; empty if that does not pay.
    pub(super) disjoint: OnceCell<Vec<bool>>,
    /// What the last Newton bound found.
    pub(super) newton: Option<Newton>,
    pub(super) work: Counts,
    pub(super) continuation: Arc<Continuation>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(profile: Arc<Profile>, penalty: Regulariser, rows: Box<dyn Reduce + 'a>) -> Self {
        let is_always_precise = profile.farthest > FAR_COLUMN;
        let mut evaluator = Self {
            costs: Costs::of(&profile, rows.local().is_some()),
            continuation: Continuation::new(profile.clone(), 1),
            profile,
            penalty,
            rows,
            mean_square_slope: 0.0,
            is_always_precise,
            blocks: None,
            disjoint: OnceCell::new(),
            newton: None,
            work: Counts::default(),
        };
        evaluator.rows.set_precise(is_always_precise);
        evaluator
    }

    /// The answer to a request.
    pub(super) fn ask_sums(&mut self, x: &[f64], request: &Request) -> Result<(Vec<f64>, [f64; 2]), UserError> {
        let mut answer = vec![0.0; request.answer_len(x, self.profile.outputs)];
        let sums = self.rows.reduce(x, request, &mut answer)?;
        Ok((answer, sums))
    }

    /// The same with the vector as means over the rows. The two numbers stay sums.
    pub(super) fn ask(&mut self, x: &[f64], request: &Request) -> Result<(Vec<f64>, [f64; 2]), UserError> {
        let (mut answer, sums) = self.ask_sums(x, request)?;
        scale(&mut answer, self.profile.weight.recip());
        Ok((answer, sums))
    }

    /// Whether the rows are read in twice the precision at x.
    pub(super) fn is_precise_at(&self, x: &[f64]) -> bool {
        self.is_always_precise || self.profile.term_size(x) > MOST_CANCELLATION * self.profile.margin_scale()
    }

    fn build(&mut self, x: &[f64], shape: Shape, weighting: Weighting, floor: f64) -> Result<Metric, UserError> {
        let (profile, is_whole) = (self.profile.clone(), shape == Shape::Coupled && weighting == Weighting::Curvature);
        let (blocks, _) = self.ask(x, &Request::Hessian { shape, shift: (&profile.shift).into(), weighting })?;
        self.work.nhev += 1;
        if is_whole && profile.is_quadratic() {
            self.blocks = Some(blocks.clone());
        }
        Ok(Metric::new(profile, self.penalty.clone(), shape, blocks, x, floor))
    }

    /// How the rows are sampled for a metric, if they are.
    fn sampling(&self, shape: Shape) -> Option<Sampling> {
        let (share, profile) = (self.costs.sample_share(shape), &*self.profile);
        let scale = profile.spread.iter().map(|&spread| if spread > 0.0 { spread.recip() } else { 0.0 });
        (share < 1.0).then(|| Sampling { share, shift: profile.shift.clone(), scale: scale.collect() })
    }

    /// The diagonal if every row had the mean curvature, as it has without coefficients. This reads no features.
    fn plain_diagonal(&mut self, x: &[f64]) -> Result<Metric, UserError> {
        let ((intercepts, _), profile) = (self.ask(x, &Request::Intercepts)?, self.profile.clone());
        let means = || profile.summary.mean.iter().zip(&profile.shift).map(|(mean, shift)| mean - shift);
        let squares = || means().zip(&profile.summary.variance).map(|(mean, variance)| variance + mean * mean);
        let class = |&curvature: &f64| squares().chain([1.0]).chain(means()).map(move |entry| curvature * entry);
        let blocks = intercepts.iter().step_by(profile.outputs + 1).flat_map(class).collect();
        Ok(Metric::new(profile, self.penalty.clone(), Shape::Diagonal, blocks, x, 0.0))
    }

    /// The whole Hessian, from all the rows.
    pub(crate) fn exact_metric(&mut self, x: &[f64]) -> Result<Metric, UserError> {
        self.build(x, Shape::Coupled, Weighting::Curvature, 0.0)
    }

    /// The means of ℓ and ℓ′², and the gradient of the first unless `gradient` is empty.
    fn read_rows(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<[f64; 2], UserError> {
        let sums = self.rows.reduce(x, &Request::Value { gradient: !gradient.is_empty() }, gradient)?;
        let [loss, mean_square_slope] = sums.map(|sum| sum / self.profile.weight);
        scale(gradient, self.profile.weight.recip());
        if self.continuation.is_path() {
            let gradient = gradient.to_vec();
            self.continuation.remember(Evaluation { x: x.to_vec(), loss, mean_square_slope, gradient, is_exact: true });
        }
        Ok([loss, mean_square_slope])
    }

    fn has_linear_rows(&self) -> bool {
        matches!(self.profile.family.reach(), Reach::Slope(_))
    }
}

impl Objective for Evaluator<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.rows.set_precise(self.is_precise_at(x));
        let grad = grad.unwrap_or_default();
        let [loss, squares] = match self.continuation.recall(x, grad) {
            Some(known) => known,
            None => self.read_rows(x, grad)?,
        };
        let w = &x[..self.profile.coefficients()];
        self.mean_square_slope = squares;
        self.penalty.add_ridge(grad, 1.0, w);
        Ok(loss + self.penalty.ridge(w))
    }

    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        Some(self)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        let fits = !self.penalty.has_unpenalised() || self.split(&self.unpenalised(), true).is_some();
        if fits { Certificate::Costly } else { Certificate::None }
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        if self.penalty.has_unpenalised() {
            self.bound_from_step((x, fun, grad), Scope::Unpenalised, None)
        } else {
            self.intercept_bound(x, fun, grad)
        }
    }

    fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        self.diagnose(run)
    }

    fn extra_work(&self) -> Counts {
        self.work
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::composite(self))
    }
}

impl Curvature for Evaluator<'_> {
    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.rows.reduce(x, &Request::Product { direction: v.into(), sampling: None }, out)?;
        scale(out, self.profile.weight.recip());
        self.penalty.add_ridge(out, 1.0, &v[..self.profile.coefficients()]);
        Ok(true)
    }
}

impl Composite for Evaluator<'_> {
    fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    fn penalty(&self) -> &Regulariser {
        &self.penalty
    }

    fn costs(&self) -> Costs {
        self.costs
    }

    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        self.rows.local()
    }

    fn continuation(&self) -> Arc<Continuation> {
        self.continuation.clone()
    }

    fn needs_precision(&self, x: &[f64]) -> bool {
        self.is_precise_at(x)
    }

    fn gram(&mut self, x: &[f64]) -> Result<Vec<f64>, UserError> {
        let (profile, weighting) = (self.profile.clone(), Weighting::Curvature);
        self.work.nhev += 1;
        Ok(self.ask(x, &Request::Hessian { shape: Shape::Coupled, shift: (&profile.shift).into(), weighting })?.0)
    }

    fn bound_from(&self, x: &[f64], fun: f64, repair: &Repair) -> Option<Bound> {
        self.bound(x, fun, repair)
    }

    fn metric(&mut self, x: &[f64], shape: Shape) -> Result<Metric, UserError> {
        let is_plain = || x[..self.profile.coefficients()].iter().all(|&w| w == 0.0) && !self.has_linear_rows();
        if shape == Shape::Diagonal && is_plain() {
            return self.plain_diagonal(x);
        }
        match self.sampling(shape) {
            Some(sampling) => self.build(x, shape, Weighting::Sample(sampling), SAMPLE_FLOOR),
            None => self.build(x, shape, Weighting::Curvature, 0.0),
        }
    }

    fn newton_bound(&mut self, at: (&[f64], f64, &[f64]), effort: Thoroughness) -> Result<Option<Bound>, UserError> {
        let may_sample = effort == Thoroughness::Sample && !self.has_linear_rows() && !self.penalty.has_unpenalised();
        let sampling = self.sampling(Shape::Coupled).filter(|_| may_sample);
        self.bound_from_step(at, if effort == Thoroughness::Utmost { Scope::Examined } else { Scope::Tight }, sampling)
    }

    fn take_newton_step(&mut self, x: &[f64]) -> Option<Vec<f64>> {
        let newton = self.newton.as_mut().filter(|newton| newton.origin == x && newton.is_whole)?;
        (!std::mem::replace(&mut newton.is_taken, true)).then(|| newton.step.clone())
    }

    fn polished(&mut self, x: &[f64]) -> Result<Option<(Vec<f64>, f64)>, UserError> {
        self.polish(x)
    }
}
