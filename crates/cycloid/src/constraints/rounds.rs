//! A constrained solve as a series of runs of the driver, which share one budget, one trace and one callback.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Duration;

use super::gauss_newton::{self, GaussNewton, Learned};
use super::lagrangian::{Lagrangian, Point};
use super::{Constraints, course};
use crate::driver::{Callback, DEFAULT_MAX_ITERATIONS};
use crate::error::require;
use crate::geometry::Euclidean;
use crate::method::{Choice, erased};
use crate::solver::Setting;
use crate::{Error, Halt, Interrupted, Objective, Options, Problem, Progress, Reason, Solution, Trace, UserError};

/// A round in the Jacobian's geometry that takes this many steps, and five for each variable, needs new multipliers.
const PATIENCE: usize = 100;

pub struct Rounds<'r, 'a, 'c> {
    pub setting: Setting<'r>,
    pub lagrangian: &'r RefCell<Lagrangian<'a>>,
    /// Present while the rounds use the Jacobian's geometry.
    pub learned: Option<&'r RefCell<Learned>>,
    pub options: &'r Options,
    callback: Option<&'r mut Callback<'c>>,
    /// Where the last round ended.
    pub point: Point,
    /// How much f changes over a move as large as x.
    pub unit: f64,
    nit: usize,
    trace: Trace,
    method: String,
}

pub(crate) fn solve(
    mut setting: Setting,
    (objective, constraints): (&mut dyn Objective, &mut dyn Constraints),
    x0: Vec<f64>,
    options: &Options,
    callback: Option<&mut Callback>,
) -> Result<Solution, Error> {
    require!(options.checkpoint.is_none(), "a checkpoint cannot be combined with general constraints");
    let x0 = setting.admit(objective, x0)?;
    let mut geometry = Euclidean::on(setting.domain().clone(), x0.len())?;
    let mut f = Problem::new(objective, &mut geometry, x0.clone())?;
    f.budget.max_evaluations = options.max_evaluations;
    f.budget.max_time = options.max_time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    if options.central_differences {
        f.use_central_differences();
    }
    let mut lagrangian = Lagrangian::new(f, constraints, setting.l1.clone())?;
    // No budget refuses the first call, so only Ctrl-C can end the run here.
    lagrangian.visit(&x0).map_err(|halt| match halt {
        Halt::Failed(error) => error,
        Halt::Ended(..) => Error::User(Interrupted.into()),
    })?;
    let point = lagrangian.last.clone();
    if let Some(i) = point.values.iter().position(|value| !value.is_finite()) {
        return Err(Error::Input(format!("constraint {i} is not finite at the start; start where it is defined")));
    }
    require!(
        point.fun.is_finite(),
        "the objective or its gradient is not finite at the start; start where it is defined"
    );
    lagrangian.start = point.clone();
    lagrangian.holds_jacobian = setting.is_plain_auto()
        && setting.domain().is_rectangular()
        && x0.len() <= gauss_newton::MOST_VARIABLES
        && lagrangian.can_hold_jacobian();
    let learned = lagrangian.holds_jacobian.then(|| RefCell::new(Learned::new(&lagrangian, vec![1.0; x0.len()])));
    let (lagrangian, learned) = (&RefCell::new(lagrangian), learned.as_ref());
    let (trace, method) = (Trace::default(), "no round".into());
    let mut rounds =
        Rounds { setting, lagrangian, learned, options, callback, point, unit: 1.0, nit: 0, trace, method };
    rounds.record_start();
    let (reason, message) = match course::follow(&mut rounds) {
        Ok(message) => (Reason::Converged, message),
        Err(Halt::Ended(reason, message)) => (reason, message),
        Err(Halt::Failed(error)) => return Err(error),
    };
    let (Rounds { point, nit, trace, method, .. }, lagrangian) = (rounds, lagrangian.borrow());
    Ok(Solution {
        fun: lagrangian.objective(&point),
        violation: Some(lagrangian.penalty.violation(&point.values)),
        multipliers: lagrangian.penalty.multipliers.iter().map(|lambda| 0.0 - lambda).collect(),
        x: point.x,
        grad: Some(point.grad).filter(|grad| !grad.is_empty()),
        reason,
        message,
        nit,
        counts: lagrangian.f.total_counts(),
        gap: None,
        curvature: None,
        rate: None,
        method: format!("augmented Lagrangian over {method}"),
        warnings: Vec::new(),
        trace,
    })
}

impl Rounds<'_, '_, '_> {
    fn record_start(&mut self) {
        let (x, lagrangian) = (&self.point.x, self.lagrangian.borrow());
        let (fun, counts) = (lagrangian.objective(&self.point), lagrangian.f.counts);
        self.trace.record(&Progress { nit: 0, x, fun, gap: None, counts }, 0.0, self.options.keep_iterates);
    }

    /// One round, which moves the point. It is an error if the whole solve ends with it.
    pub fn minimise(&mut self, tol: f64) -> Result<Solution, Halt> {
        let Self { setting, lagrangian, learned, options, callback, point, nit, trace, .. } = self;
        let (mut objective, budget) = (*lagrangian, options.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS));
        let patience = if learned.is_some() { PATIENCE + 5 * point.x.len() } else { usize::MAX };
        let max_iterations = Some(budget.saturating_sub(*nit).min(patience));
        let round = Options { tol: Some(tol), max_iterations, seed: options.seed, ..Options::default() };
        let mut relay = |inner: &Progress| -> Result<ControlFlow<()>, UserError> {
            let (mut lagrangian, mut values) = (lagrangian.borrow_mut(), Vec::new());
            let fun = if lagrangian.last.x == inner.x {
                lagrangian.objective(&lagrangian.last)
            } else {
                lagrangian.constraints_at(inner.x, &mut values)?;
                inner.fun - lagrangian.penalty.value(&values)
            };
            *nit += 1;
            let progress = Progress { nit: *nit, x: inner.x, fun, gap: None, counts: lagrangian.f.counts };
            trace.record(&progress, lagrangian.f.budget.started.elapsed().as_secs_f64(), options.keep_iterates);
            callback.as_mut().map_or(Ok(ControlFlow::Continue(())), |callback| callback(&progress))
        };
        lagrangian.borrow_mut().best = (point.clone(), f64::INFINITY);
        let start = Some(lagrangian.borrow().start.x.clone());
        let own = learned.map(|learned| Choice::Named(erased(GaussNewton { lagrangian, learned })));
        let usual = own.map(|own| std::mem::replace(&mut setting.choice, own));
        let outcome = setting.run(&mut objective, point.x.clone(), start, &round, Some(&mut relay));
        usual.into_iter().for_each(|usual| setting.choice = usual);

        let mut lagrangian = lagrangian.borrow_mut();
        point.clone_from(&lagrangian.best.0);
        lagrangian.halt.take().map_or(Ok(()), Err)?;
        let round = outcome?;
        self.method.clone_from(&round.method);
        match round.reason {
            Reason::Converged => {
                lagrangian.visit(&round.x)?;
                point.clone_from(&lagrangian.last);
            }
            Reason::MaxIterations if *nit >= budget => {
                let message = format!("the budget of {budget} iterations is spent; raise it, or start again from x");
                return Err(Halt::Ended(round.reason, message));
            }
            Reason::MaxIterations | Reason::Stalled | Reason::Unbounded => {}
            reason => return Err(Halt::Ended(reason, round.message)),
        }
        Ok(round)
    }
}
