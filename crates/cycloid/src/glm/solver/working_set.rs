//! For a sparse answer among many columns: each pass over the data picks the columns that matter, and the problem
//! is then solved on those alone. Along a path the set, its margins and its Gram matrix pass from fit to fit.

use std::sync::Arc;

use super::restricted::{NEAR, Restricted, Task};
use super::screening::{Gradient, Point, Screening};
use super::{MOST_IDLE, composite, give_up, local, simplify};
use crate::descent::{Stall, noise};
use crate::glm::{Continuation, Evaluation, Prediction};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// Along a path a dense column is a candidate once the trend of its slope reaches this share of l1.
const NEAR_BY_TREND: f64 = 0.97;

pub(super) struct WorkingSet;

pub(super) struct State {
    continuation: Arc<Continuation>,
    stall: Stall,
}

/// What passes from step to step, and from fit to fit.
#[derive(Default)]
struct Workspace {
    restricted: Option<Restricted>,
    gradient: Gradient,
    /// The gradient at the start of the last fit, and the one that is expected at the answer of this.
    earlier_grad: Vec<f64>,
    trend: Vec<f64>,
}

impl Workspace {
    /// Carries the gradient at the start of this fit on as the prediction carries x. False if it cannot yet.
    fn extrapolate(&mut self, grad: &[f64], prediction: Option<&Prediction>) -> bool {
        std::mem::swap(&mut self.trend, &mut self.earlier_grad);
        grad.clone_into(&mut self.earlier_grad);
        let Some(Prediction { stride, .. }) = prediction.filter(|_| self.trend.len() == grad.len()) else {
            return false;
        };
        self.trend.iter_mut().zip(grad).for_each(|(earlier, last)| *earlier = last + stride * (last - *earlier));
        true
    }
}

impl Method for WorkingSet {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        let continuation = composite(problem).continuation();
        if !now.has_grad {
            recall_gradient(problem, &continuation, now)?;
        }
        let is_unfinished = continuation.is_path() || composite(problem).penalty().has_unpenalised();
        now.outlook = if is_unfinished { Outlook::Unfinished } else { Outlook::Expects(0.0) };
        Ok(State { continuation, stall: Stall::after(MOST_IDLE) })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        state.continuation.clone().with_workspace(|workspace| state.step(problem, workspace, now))
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: proximal Newton steps on a working set of columns".into())
    }
}

impl State {
    fn step(&mut self, problem: &mut Problem, workspace: &mut Workspace, now: &mut Iterate) -> Result<(), Halt> {
        let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
        let (before, prediction) = (now.fun, self.continuation.take_prediction());
        let is_first = now.k == 0 && self.continuation.is_path();
        let has_trend = is_first && workspace.extrapolate(&now.grad, prediction.as_ref());
        let is_warm = self.continuation.is_path() && workspace.restricted.is_some();
        let near = if is_warm && !profile.summary.is_sparse { NEAR_BY_TREND } else { NEAR };
        let expected = if has_trend { &workspace.trend } else { &now.grad };
        let screening = Screening::new(&profile, &penalty, &now.x, expected, near);
        if !has_trend && self.stall.has_ceased(now.fun, noise(problem, now), screening.worst()) {
            if !now.has_grad {
                now.differentiate(problem)?;
            }
            return give_up(problem, now);
        }
        let (data, _) = local(problem);
        let fresh = || Restricted::new(profile.clone(), &penalty, data.matrix.rows());
        let restricted = workspace.restricted.get_or_insert_with(fresh);
        restricted.load(data, &penalty, &screening.wanted, now);
        let task = Task {
            reduction: screening.reduction(is_warm),
            guess: prediction.as_ref().map(|prediction| &prediction.x[..]),
            is_on_path: self.continuation.is_path(),
        };
        let dual = restricted.solve(problem, &task)?;
        restricted.store(&mut now.x);
        let is_plain = profile.outputs == 1 && !composite(problem).needs_precision(&now.x);
        let (dual, gradient) = (dual.filter(|_| is_plain && !penalty.has_unpenalised()), &mut workspace.gradient);
        if is_plain {
            let ((data, threads), fits) = (local(problem), self.continuation.fits);
            let point = Point { data, threads, profile: &profile, penalty: &penalty, restricted, x: &now.x };
            let estimate = dual.as_ref().and_then(|dual| gradient.estimate(point, dual, fits));
            self.continuation.remember(Evaluation {
                x: now.x.clone(),
                loss: restricted.margins.loss,
                mean_square_slope: restricted.margins.mean_square_slope,
                is_exact: estimate.is_none(),
                gradient: estimate.unwrap_or_else(|| gradient.exact(point)),
            });
        }
        if is_plain && !gradient.is_exact() {
            now.evaluate(problem)?;
            recall_gradient(problem, &self.continuation, now)?;
        } else {
            now.differentiate(problem)?;
        }
        // Under a penalty the bound is cheap beside a step, and so is always worth taking.
        now.outlook = Outlook::Expects(if penalty.has_unpenalised() { (before - now.fun).abs() } else { 0.0 });
        if let Some(dual) = dual {
            let repair = gradient.repair(&profile, &penalty, now, &dual);
            if let Some(bound) = composite(problem).bound_from(&now.x, now.fun, &repair) {
                problem.raise_bound(bound);
            }
            // The bound from the slopes alone would cost another pass, and is no better.
            if is_first {
                now.outlook = Outlook::Unfinished;
            }
        }
        Ok(())
    }
}

/// Fills in the gradient of a point that has only its value. An estimate will do for screening, and then `has_grad`
/// stays false, so that nothing else takes it for the gradient.
fn recall_gradient(problem: &mut Problem, continuation: &Continuation, now: &mut Iterate) -> Result<(), Halt> {
    if !continuation.recall_estimate(&now.x, &mut now.grad) {
        return now.differentiate(problem);
    }
    let model = composite(problem);
    model.penalty().add_ridge(&mut now.grad, 1.0, &now.x[..model.profile().coefficients()]);
    Ok(())
}
