//! For a sparse answer among many columns: each pass over the data picks the columns that matter, and the problem
//! is then solved on those alone. Along a path the set, its margins and its Gram matrix pass from fit to fit.

use std::sync::Arc;

use super::restricted::{DualPoint, NEAR, ROUGH, Restricted, Task};
use super::{MOST_IDLE, composite, give_up, local, simplify};
use crate::descent::{Stall, noise};
use crate::glm::{Continuation, Evaluation, Prediction, Profile, Regulariser, Repair};
use crate::vector::{scale, sum};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// The set may always take in this many columns, and otherwise as many as are in use.
const LEAST_ROOM: usize = 100;
/// Along a path a dense column is a candidate once the trend of its slope reaches this share of l1.
const NEAR_BY_TREND: f64 = 0.97;
/// The share of the worst violation that is left when the set seems complete, away from a path.
const FINE: f64 = 1e-3;

pub(super) struct WorkingSet;

pub(super) struct State {
    continuation: Arc<Continuation>,
    stall: Stall,
}

/// What passes from step to step, and from fit to fit.
#[derive(Default)]
struct Workspace {
    restricted: Option<Restricted>,
    /// The gradient at the start of the last fit.
    earlier_grad: Vec<f64>,
}

impl Workspace {
    /// The gradient at the start of this fit, carried on as the prediction carries x.
    fn trend(&mut self, grad: &[f64], prediction: Option<&Prediction>) -> Option<Vec<f64>> {
        let mut trend = std::mem::replace(&mut self.earlier_grad, grad.to_vec());
        let stride = prediction.filter(|_| trend.len() == grad.len())?.stride;
        trend.iter_mut().zip(grad).for_each(|(earlier, last)| *earlier = last + stride * (last - *earlier));
        Some(trend)
    }
}

/// The columns that are wanted at a point.
struct Screening {
    wanted: Vec<usize>,
    /// The worst violations, in standard deviations, among the columns in use and among the others.
    inside: f64,
    outside: f64,
    /// Whether there was room for all the candidates.
    is_complete: bool,
}

impl Screening {
    /// `trend` is the gradient that is expected at the answer. A column is a candidate within `near` of its l1.
    fn new(profile: &Profile, penalty: &Regulariser, now: &Iterate, trend: Option<&[f64]>, near: f64) -> Self {
        let (mut wanted, mut candidates, mut inside, mut outside) = (Vec::new(), Vec::new(), 0.0_f64, 0.0_f64);
        for j in (0..profile.columns).filter(|&j| profile.spread[j] > 0.0 || now.x[j] != 0.0) {
            let (term, mut is_used, mut worst) = (penalty.term(j), false, f64::NEG_INFINITY);
            for k in 0..profile.outputs {
                let (at, intercept) = (k * profile.columns + j, now.grad.get(profile.coefficients() + k));
                let slope = trend.unwrap_or(&now.grad)[at] - profile.centre[j] * intercept.unwrap_or(&0.0);
                is_used |= now.x[at] != 0.0;
                worst = worst.max(term.violation(now.x[at], slope));
            }
            if is_used {
                wanted.push(j);
                inside = inside.max(worst / profile.spread[j].sqrt());
            } else if worst > (near - 1.0) * term.l1 {
                let priority = worst / profile.spread[j].sqrt();
                candidates.push((priority, j));
                outside = outside.max(priority);
            }
        }
        let room = wanted.len().max(LEAST_ROOM);
        let mut is_complete = true;
        if candidates.len() > room {
            is_complete = candidates.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0)).1.0 <= 0.0;
            candidates.truncate(room);
        }
        wanted.extend(candidates.iter().map(|candidate| candidate.1));
        wanted.sort_unstable();
        Self { wanted, inside, outside, is_complete }
    }

    fn worst(&self) -> f64 {
        self.inside.max(self.outside)
    }

    /// The share of the violation that is worth leaving, since the set may change again.
    fn reduction(&self, is_warm: bool) -> f64 {
        if (is_warm && self.is_complete) || self.worst() <= 0.0 {
            return 0.0;
        }
        f64::max(ROUGH * self.outside, FINE * self.inside) / self.worst()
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
        let trend = (now.k == 0 && self.continuation.is_path())
            .then(|| workspace.trend(&now.grad, prediction.as_ref()))
            .flatten();
        let is_warm = self.continuation.is_path() && workspace.restricted.is_some();
        let near = if is_warm && !profile.summary.is_sparse { NEAR_BY_TREND } else { NEAR };
        let screening = Screening::new(&profile, &penalty, now, trend.as_deref(), near);
        if trend.is_none() && self.stall.has_ceased(now.fun, noise(problem, now), screening.worst()) {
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
        if is_plain {
            self.continuation.remember(evaluation(problem, restricted, &now.x));
        }
        now.differentiate(problem)?;
        // Under a penalty the bound is cheap beside a step, and so is always worth taking.
        now.outlook = Outlook::Expects(if penalty.has_unpenalised() { (before - now.fun).abs() } else { 0.0 });
        if let Some(dual) = dual.filter(|_| is_plain && !penalty.has_unpenalised()) {
            let repair = repair(&profile, &penalty, now, &restricted.chosen, &dual);
            if let Some(bound) = composite(problem).bound_from(&now.x, now.fun, &repair) {
                problem.raise_bound(bound);
            }
            // The bound from the slopes alone would cost another pass, and is no better.
            if self.continuation.is_path() && now.k == 0 {
                now.outlook = Outlook::Unfinished;
            }
        }
        Ok(())
    }
}

/// The whole loss of a single output at x, from the slopes of its rows: half of a pass.
fn evaluation(problem: &mut Problem, restricted: &Restricted, x: &[f64]) -> Evaluation {
    let (weight, margins) = (composite(problem).profile().weight, &restricted.margins);
    let ((data, threads), mut gradient) = (local(problem), vec![0.0; x.len()]);
    let (coef, intercept) = gradient.split_at_mut(data.matrix.columns());
    data.matrix.multiply_transposed(&margins.slopes, coef, threads);
    intercept.fill(sum(&margins.slopes));
    scale(&mut gradient, weight.recip());
    Evaluation { x: x.to_vec(), loss: margins.loss, mean_square_slope: margins.mean_square_slope, gradient }
}

/// The products of a dual point with all columns. Outside the set they are within reach of the gradient, by Cauchy and
/// Schwarz, and the worse end of that interval stands for them.
fn repair(profile: &Profile, penalty: &Regulariser, now: &Iterate, chosen: &[usize], dual: &DualPoint) -> Repair {
    let of_intercept = now.grad.get(profile.columns).copied().unwrap_or(0.0);
    let worse = |j: usize| {
        let (term, slope) = (penalty.term(j), now.grad[j] - profile.centre[j] * of_intercept);
        let width = dual.deviation.size * profile.spread[j].sqrt();
        if term.violation(0.0, slope + width) > term.violation(0.0, slope - width) {
            slope + width
        } else {
            slope - width
        }
    };
    let mut slope: Vec<f64> = (0..profile.columns).map(worse).collect();
    chosen.iter().zip(&dual.products).for_each(|(&j, &v)| slope[j] = v);
    Repair { slope, slack: dual.deviation.balancing, chi_squared: dual.deviation.chi_squared, ..Repair::default() }
}
