//! f(x) = Σ sᵢ ℓᵢ(zᵢ) / Σ sᵢ + (l2/2)‖w‖² with the margins z = Aw + b, opened up as sums over the rows.

use std::sync::Arc;

use super::{Costs, Data, Loss, Metric, Penalty, Profile, Reduce, Request, Sampling, Selection, Shape};
use crate::objective::{Bound, Certificate, Curvature, Review, Verdict};
use crate::vector::{add_scaled, dot, scale};
use crate::{Counts, Objective, Threads, UserError};

/// A sampled Gram matrix may miss a rare column, so its diagonal gains this share of its usual size.
const SAMPLE_FLOOR: f64 = 1e-8;

/// An objective that is a sum over rows.
pub trait Composite {
    fn profile(&self) -> &Arc<Profile>;

    fn penalty(&self) -> Penalty;

    fn costs(&self) -> Costs;

    /// The rows, if they are in this process.
    fn local(&self) -> Option<(&Data<'_>, &Threads)>;

    /// The Hessian at x, from a sample of the rows if that saves much.
    fn metric(&mut self, x: &[f64], shape: Shape) -> Result<Metric, UserError>;

    /// A lower bound from the Newton step, which is far tighter than the usual one if the penalty is weak. The step of
    /// a sample proves one too, which is looser by the sample's share.
    fn newton_bound(&mut self, at: (&[f64], f64, &[f64]), is_sampled: bool) -> Result<Option<Bound>, UserError>;

    /// The Hessian of the last such bound, if it was taken at x.
    fn exact_at(&mut self, x: &[f64]) -> Option<&mut Metric>;
}

/// The smooth part of a regression.
pub struct Evaluator<'a> {
    pub(super) profile: Arc<Profile>,
    pub(super) penalty: Penalty,
    pub(super) costs: Costs,
    rows: Box<dyn Reduce + 'a>,
    /// The mean of ℓ′² at the last point, which sets the rounding of the gradient.
    pub(super) mean_square_slope: f64,
    /// The Hessian of the last Newton bound, and whether its step stayed where the quadratic model holds.
    pub(super) exact: Option<Metric>,
    pub(super) is_settled: Option<bool>,
    pub(super) work: Counts,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(profile: Arc<Profile>, penalty: Penalty, rows: Box<dyn Reduce + 'a>) -> Self {
        let (costs, work) = (Costs::of(&profile, rows.local().is_some()), Counts::default());
        Self { profile, penalty, costs, rows, mean_square_slope: 0.0, exact: None, is_settled: None, work }
    }

    /// The answer to a request as means over the rows, but for the two numbers, which stay sums.
    pub(super) fn ask(&mut self, x: &[f64], request: &Request) -> Result<(Vec<f64>, [f64; 2]), UserError> {
        let mut answer = vec![0.0; request.answer_len(x, self.profile.outputs)];
        let sums = self.rows.reduce(x, request, &mut answer)?;
        scale(&mut answer, self.profile.weight.recip());
        Ok((answer, sums))
    }

    pub(super) fn build(
        &mut self,
        x: &[f64],
        shape: Shape,
        selection: Selection,
        floor: f64,
    ) -> Result<Metric, UserError> {
        let profile = self.profile.clone();
        let (blocks, _) = self.ask(x, &Request::Hessian { shape, shift: (&profile.shift).into(), selection })?;
        self.work.nhev += 1;
        Ok(Metric::new((profile, self.penalty), (shape, blocks), x, floor))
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
        let class = |&bend: &f64| squares().chain([1.0]).chain(means()).map(move |entry| bend * entry);
        let blocks = intercepts.iter().step_by(profile.outputs + 1).flat_map(class).collect();
        Ok(Metric::new((profile, self.penalty), (Shape::Diagonal, blocks), x, 0.0))
    }

    /// The whole Hessian, from all the rows.
    pub(crate) fn exact_metric(&mut self, x: &[f64]) -> Result<Metric, UserError> {
        match self.exact.take().filter(|exact| self.profile.loss == Loss::Linear || exact.origin == x) {
            Some(exact) => Ok(exact),
            None => self.build(x, Shape::Coupled, Selection::All, 0.0),
        }
    }
}

impl Objective for Evaluator<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let (request, grad) = (Request::Value { gradient: grad.is_some() }, grad.unwrap_or_default());
        let [loss, squares] = self.rows.reduce(x, &request, grad)?.map(|sum| sum / self.profile.weight);
        let w = &x[..self.profile.coefficients()];
        self.mean_square_slope = squares;
        scale(grad, self.profile.weight.recip());
        add_scaled(grad, self.penalty.l2, w);
        Ok(loss + 0.5 * self.penalty.l2 * dot(w, w))
    }

    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        Some(self)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        if self.penalty.is_zero() && !self.costs.fits(Shape::Coupled) { Certificate::None } else { Certificate::Costly }
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        if self.penalty.is_zero() {
            self.newton_bound((x, fun, grad), false)
        } else {
            self.intercept_bound(x, fun, grad)
        }
    }

    fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        if self.penalty.is_zero() { self.diagnose(run) } else { Ok(None) }
    }

    fn extra_work(&self) -> Counts {
        self.work
    }

    fn composite(&mut self) -> Option<&mut dyn Composite> {
        Some(self)
    }
}

impl Curvature for Evaluator<'_> {
    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.rows.reduce(x, &Request::Product { direction: v.into(), sampling: None }, out)?;
        scale(out, self.profile.weight.recip());
        add_scaled(out, self.penalty.l2, &v[..self.profile.coefficients()]);
        Ok(true)
    }
}

impl Composite for Evaluator<'_> {
    fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    fn penalty(&self) -> Penalty {
        self.penalty
    }

    fn costs(&self) -> Costs {
        self.costs
    }

    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        self.rows.local()
    }

    fn metric(&mut self, x: &[f64], shape: Shape) -> Result<Metric, UserError> {
        if shape == Shape::Diagonal && x[..self.profile.coefficients()].iter().all(|&w| w == 0.0) {
            return self.plain_diagonal(x);
        }
        if let Some(sampling) = self.sampling(shape) {
            return self.build(x, shape, Selection::Sample(sampling), SAMPLE_FLOOR);
        }
        let metric = self.build(x, shape, Selection::All, 0.0)?;
        if self.profile.loss == Loss::Linear && shape == Shape::Coupled {
            self.exact = Some(metric.duplicate());
        }
        Ok(metric)
    }

    fn newton_bound(&mut self, at: (&[f64], f64, &[f64]), is_sampled: bool) -> Result<Option<Bound>, UserError> {
        let sampling = self.sampling(Shape::Coupled).filter(|_| is_sampled);
        if self.costs.fits(Shape::Coupled) { self.bound_from_step(at, sampling) } else { Ok(None) }
    }

    fn exact_at(&mut self, x: &[f64]) -> Option<&mut Metric> {
        self.exact.as_mut().filter(|exact| exact.origin == x)
    }
}
