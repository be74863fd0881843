//! General constraints, by the method of multipliers (Hestenes, 1969; Powell, 1969; Rockafellar, 1973).
//!
//! Each round minimises the augmented Lagrangian over the domain with the engine, then moves the multipliers, and
//! raises the penalty if the violation has not fallen enough.

mod lagrangian;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Instant;

use lagrangian::{Lagrangian, Penalty};

use crate::driver::{Callback, DEFAULT_MAX_ITERATIONS};
use crate::error::require;
use crate::solver::{DEFAULT_TOL, Setting};
use crate::{Counts, Error, Objective, Options, Progress, Reason, Solution, Trace, UserError};

const MOST_ROUNDS: usize = 100;
/// A round must cut the violation to this share, or else the penalty grows by the factor.
const ENOUGH_PROGRESS: f64 = 0.1;
const PENALTY_GROWTH: f64 = 10.0;
/// If the penalty has grown this often without halving the violation, the constraints cannot be met from here.
const HOPELESS_ROUNDS: usize = 8;

/// Smooth constraints lower ≤ c(x) ≤ upper. Equal bounds make an equation.
pub trait Constraints {
    /// `lower` and `upper`, which may be infinite.
    fn bounds(&self) -> (Vec<f64>, Vec<f64>);

    /// c(x).
    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError>;

    /// Adds Σ multipliersᵢ·∇cᵢ(x) to `grad`. `Ok(false)` leaves it to finite differences.
    fn add_gradient(&mut self, _x: &[f64], _multipliers: &[f64], _grad: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }
}

/// The work and the history of the rounds so far.
struct Ledger {
    started: Instant,
    nit: usize,
    counts: Counts,
    trace: Trace,
}

impl Ledger {
    /// The options of the next round: what is left of each budget.
    fn remaining(&self, options: &Options, tol: f64) -> Options {
        let iterations = options.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS);
        Options {
            tol: Some(tol),
            max_iterations: Some(iterations.saturating_sub(self.nit)),
            max_evaluations: options.max_evaluations.map(|limit| limit.saturating_sub(self.counts.nfev)),
            max_time: options.max_time.map(|limit| (limit - self.started.elapsed().as_secs_f64()).max(0.0)),
            keep_iterates: false,
            ..options.clone()
        }
    }

    fn record(&mut self, progress: &Progress, keep_iterates: bool) {
        let seconds = self.started.elapsed().as_secs_f64();
        self.trace.record(progress, seconds, keep_iterates);
    }
}

pub(crate) fn solve(
    setting: &mut Setting,
    (objective, constraints): (&mut dyn Objective, &mut dyn Constraints),
    x0: Vec<f64>,
    options: &Options,
    mut callback: Option<&mut Callback>,
) -> Result<Solution, Error> {
    require!(options.checkpoint.is_none(), "a checkpoint cannot be combined with general constraints");
    let tol = options.tol.unwrap_or(DEFAULT_TOL);
    let mut ledger = Ledger { started: Instant::now(), nit: 0, counts: Counts::default(), trace: Trace::default() };
    let mut x = setting.admit(objective, x0)?;
    let penalty = RefCell::new(Penalty::new(constraints, setting.domain().clone(), &x)?);
    // A first round of no iterations measures f, to which the penalty is then scaled.
    let survey = Options { max_iterations: Some(0), tol: Some(0.0), ..ledger.remaining(options, tol) };
    let mut last = setting.run(objective, x.clone(), None, &survey, None)?;
    penalty.borrow_mut().scale_to(&last)?;
    ledger.counts = last.counts;
    let first = last.trace.fun[0];
    ledger.record(&Progress { nit: 0, x: &x, fun: first, gap: None, counts: ledger.counts }, options.keep_iterates);
    let start = x.clone();
    let mut fun = first;

    // The multipliers are only as good as the square root of each round's error in f.
    let mut round_tol = tol * tol;
    let (mut previous, mut hope, mut futile) = (f64::INFINITY, f64::INFINITY, 0);
    let mut ending = (Reason::Stalled, format!("the multipliers did not settle in {MOST_ROUNDS} rounds"));
    for _ in 0..MOST_ROUNDS {
        let round = ledger.remaining(options, round_tol);
        if round.max_evaluations == Some(0) {
            ending = (Reason::MaxEvaluations, "the budget of evaluations is spent; raise it".into());
            break;
        }
        let mut relay = |inner: &Progress| -> Result<ControlFlow<()>, UserError> {
            ledger.nit += 1;
            let fun = inner.fun - penalty.borrow_mut().value(inner.x)?;
            let progress =
                Progress { nit: ledger.nit, x: inner.x, fun, gap: None, counts: ledger.counts + inner.counts };
            ledger.record(&progress, options.keep_iterates);
            callback.as_mut().map_or(Ok(ControlFlow::Continue(())), |callback| callback(&progress))
        };
        let mut lagrangian = Lagrangian { objective: &mut *objective, penalty: &penalty };
        let plain_start = Some(start.clone()).filter(|start| *start != x);
        last = setting.run(&mut lagrangian, x.clone(), plain_start, &round, Some(&mut relay))?;
        ledger.counts = ledger.counts + last.counts;
        let mut penalty = penalty.borrow_mut();
        if last.reason == Reason::Unbounded && futile < HOPELESS_ROUNDS && !penalty.is_nearly_feasible(&last.x)? {
            // Too weak a penalty lets a non-convex f escape. The round is made again.
            penalty.weight *= PENALTY_GROWTH.powi(2);
            futile += 1;
            continue;
        }
        x.clone_from(&last.x);
        fun = last.fun - penalty.value(&x)?;
        if !matches!(last.reason, Reason::Converged | Reason::Stalled) {
            ending = (last.reason, last.message.clone());
            break;
        }
        let (residual, is_settled) = penalty.residual(&x, tol)?;
        if is_settled && !last.success() && round_tol < tol {
            round_tol = tol;
            continue;
        }
        penalty.move_multipliers();
        if is_settled {
            let message = format!("the constraints hold to {:.1e}, and {}", penalty.violation(), last.message);
            ending = (last.reason, message);
            break;
        }
        (hope, futile) = if residual < 0.5 * hope { (residual, 0) } else { (hope, futile + 1) };
        if futile >= HOPELESS_ROUNDS {
            ending = penalty.explain_failure(&x)?;
            break;
        }
        if residual > ENOUGH_PROGRESS * previous {
            penalty.weight *= PENALTY_GROWTH;
        }
        previous = residual;
    }

    let mut penalty = penalty.into_inner();
    penalty.value(&x)?;
    if options.max_evaluations.is_none_or(|limit| ledger.counts.nfev < limit) && ending.0 != Reason::Interrupted {
        // Taking a large penalty off the Lagrangian loses digits of f.
        fun = objective.eval(&x, None)? + setting.penalty(&x);
        ledger.counts.nfev += 1;
    }
    Ok(Solution {
        x,
        fun,
        grad: None,
        reason: ending.0,
        message: ending.1,
        nit: ledger.nit,
        counts: ledger.counts,
        gap: None,
        curvature: None,
        violation: Some(penalty.violation()),
        multipliers: penalty.multipliers,
        method: format!("augmented Lagrangian over {}", last.method),
        trace: ledger.trace,
        ..last
    })
}
