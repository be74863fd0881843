//! The one loop. It owns stopping, divergence, the best point, the trace, the callback and the checkpoint.

mod checkpoint;
mod diagnosis;
mod stopping;

use std::any::Any;
use std::ops::ControlFlow;

use checkpoint::Checkpoint;
use stopping::Stopping;

use crate::error::require;
use crate::objective::{Review, Verdict};
use crate::{Error, Halt, Iterate, Method, Options, Outlook, Problem, Progress, Reason, Solution, Trace, UserError};

pub(crate) const DEFAULT_MAX_ITERATIONS: usize = 100_000;

impl<'a> Progress<'a> {
    fn of(problem: &Problem, now: &'a Iterate) -> Self {
        Self {
            nit: now.k,
            x: &now.x,
            fun: now.fun,
            gap: problem.gap(now.fun),
            violation: problem.violation(),
            counts: problem.total_counts(),
        }
    }
}

pub(crate) type Callback<'a> = dyn FnMut(&Progress) -> Result<ControlFlow<()>, UserError> + 'a;
type AnyState = Box<dyn Any>;

/// What the driver needs besides the problem, the method and the start.
pub(crate) struct Plan<'a> {
    pub tol: f64,
    /// The size of f below which `tol` is absolute.
    pub unit: f64,
    pub options: &'a Options,
    /// The point from which progress is measured, if it is not the start.
    pub plain_start: Option<Vec<f64>>,
    pub is_model: bool,
    pub callback: Option<&'a mut Callback<'a>>,
}

struct Run<'r, 'p, 'a> {
    problem: &'r mut Problem<'p>,
    method: &'r dyn Method<State = AnyState>,
    plan: Plan<'a>,
    state: Option<AnyState>,
    now: Iterate,
    stopping: Stopping,
    /// Whether the stopping test has seen `now`, as it may have before a checkpoint.
    is_tested: bool,
    trace: Trace,
    checkpoint: Option<Checkpoint>,
    /// Seconds spent before the checkpoint from which this run resumed.
    earlier_seconds: f64,
}

pub(crate) fn run(
    problem: &mut Problem,
    method: &dyn Method<State = AnyState>,
    start: Vec<f64>,
    plan: Plan,
) -> Result<Solution, Error> {
    problem.tol = plan.tol;
    if problem.objective().squares().is_some() {
        let domain = problem.domain().clone();
        if let Some(squares) = problem.objective().squares() {
            squares.confine(&domain);
        }
    }
    let (now, stopping) = (
        Iterate::at(start),
        Stopping::new(plan.tol, plan.unit, plan.options.gtol.filter(|_| !problem.is_constrained())),
    );
    let mut run = Run {
        problem,
        method,
        plan,
        state: None,
        now,
        stopping,
        is_tested: false,
        trace: Trace::default(),
        checkpoint: None,
        earlier_seconds: 0.0,
    };
    let verdict = match run.begin().and_then(|()| run.iterate()) {
        Ok(verdict) => verdict,
        Err(Halt::Ended(reason, message)) => Verdict::new(reason, message),
        Err(Halt::Failed(error)) => return Err(error),
    };
    run.conclude(verdict)
}

/// The value of work that the run can do without, or `None` if a budget cut it short.
fn optional<T>(outcome: Result<T, Halt>) -> Result<Option<T>, Error> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Halt::Ended(..)) => Ok(None),
        Err(Halt::Failed(error)) => Err(error),
    }
}

impl Run<'_, '_, '_> {
    fn begin(&mut self) -> Result<(), Halt> {
        let (problem, now) = (&mut *self.problem, &mut self.now);
        problem.begin_at(now)?;
        require!(
            now.fun.is_finite(),
            "the {} is not finite at the start; start where it is defined",
            if problem.best.fun.is_finite() { "gradient" } else { "objective" }
        );
        let plain = self.plan.plain_start.take().map(|plain| problem.value(&plain)).transpose()?;
        self.stopping.begin(plain.filter(|plain| plain.is_finite()).unwrap_or(now.fun), now.fun);
        self.record();
        if let Some(path) = &self.plan.options.checkpoint {
            let checkpoint = Checkpoint::new(path, self.problem, &self.now);
            self.resume(&checkpoint)?;
            self.checkpoint = Some(checkpoint);
        }
        let Options { keep_states, x_star, .. } = self.plan.options;
        if *keep_states || x_star.is_some() {
            self.problem.keep_notes(x_star.as_deref())?;
        }
        if self.state.is_none() {
            self.state = Some(self.method.start(self.problem, &mut self.now)?);
        }
        self.problem.annotate(&mut self.trace, &self.now, self.method.is_textbook());
        Ok(())
    }

    fn iterate(&mut self) -> Result<Verdict, Halt> {
        let max_iterations = self.plan.options.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS);
        loop {
            if let Some(message) = self.test()?
                && self.method_confirms()?
            {
                // The method's last word may have narrowed the gap.
                let message = self.stopping.gap_test(self.problem, &self.now).unwrap_or(message);
                return Ok(Verdict::new(Reason::Converged, message));
            }
            if let Some(verdict) = self.review(None)? {
                return Ok(verdict);
            }
            self.save_when_due(self.now.k >= max_iterations)?;
            if self.now.k >= max_iterations {
                let message =
                    format!("the budget of {max_iterations} iterations is spent; raise it, or start again from x");
                return Ok(Verdict::new(Reason::MaxIterations, message));
            }
            self.problem.poll()?;
            match self.step() {
                // The tests and remedies after a stall know nothing of constraints, whose methods have their own.
                Err(Halt::Ended(Reason::Stalled, cause)) if !self.problem.is_constrained() => {
                    if let Some(verdict) = self.judge_stall(cause)? {
                        return Ok(verdict);
                    }
                    self.is_tested = false;
                }
                outcome => outcome?,
            }
        }
    }

    /// The stopping test. A textbook method is not charged for its calls.
    fn test(&mut self) -> Result<Option<String>, Halt> {
        if std::mem::replace(&mut self.is_tested, true) {
            return Ok(None);
        }
        let mut test = |problem: &mut Problem| self.stopping.test(problem, &mut self.now);
        if self.method.is_textbook() { self.problem.uncharged(test) } else { test(self.problem) }
    }

    fn step(&mut self) -> Result<(), Halt> {
        let state = self.state.as_mut().expect("`begin` made the state");
        self.method.step(self.problem, state, &mut self.now)?;
        let (found, n) = (self.now.x.len(), self.problem.dimension());
        if found != n {
            self.now = Iterate { k: self.now.k, ..Iterate::at(self.problem.best.x.clone()) };
            let message = format!("{} left x with {found} entries, but there are {n} variables", self.method.name());
            return Err(Halt::Ended(Reason::Failed, message));
        }
        self.is_tested = false;
        let counted = self.count_iteration();
        counted.and(self.stopping.watch(self.problem, &self.now, self.method))
    }

    fn count_iteration(&mut self) -> Result<(), Halt> {
        self.now.k += 1;
        self.problem.best.offer(&self.now.x, self.now.fun);
        self.record();
        self.problem.annotate(&mut self.trace, &self.now, self.method.is_textbook());
        if let Some(callback) = &mut self.plan.callback
            && callback(&Progress::of(self.problem, &self.now))?.is_break()
        {
            return Err(Halt::Ended(Reason::Stopped, "stopped by the callback".into()));
        }
        Ok(())
    }

    /// Whether the method accepts a point that has passed the test. If not, its move counts as an iteration.
    fn method_confirms(&mut self) -> Result<bool, Halt> {
        let state = self.state.as_mut().expect("`begin` made the state");
        let before = self.now.fun;
        let confirmed = self.method.confirm(self.problem, state, &mut self.now)?;
        if self.now.fun < before && self.now.k < self.plan.options.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS) {
            self.count_iteration()?;
        }
        if confirmed && !self.plan.is_model && self.now.outlook != Outlook::Settled {
            diagnosis::audit_differences(self.problem)?;
            diagnosis::audit_gradient(self.problem, &self.now)?;
        }
        Ok(confirmed)
    }

    /// A stall is a success if the point passes the test, and no ending at all if the method can go on after all.
    fn judge_stall(&mut self, cause: String) -> Result<Option<Verdict>, Halt> {
        let before = self.now.fun;
        if !self.problem.has_exact_gradient() && self.problem.sharpen_gradient(&self.now.x)? {
            self.now.differentiate(self.problem)?;
            self.state = Some(self.method.start(self.problem, &mut self.now)?);
            return Ok(None);
        }
        let mut success = self.stopping.final_test(self.problem, &mut self.now)?;
        // With an exact gradient, the noise of f is worth measuring only if it may be what is in the way.
        if success.is_none() && self.problem.has_exact_gradient() && self.problem.sharpen_gradient(&self.now.x)? {
            success = self.stopping.final_test(self.problem, &mut self.now)?;
        }
        if let Some(message) = success {
            if self.method_confirms()? {
                return Ok(Some(Verdict::new(Reason::Converged, message)));
            }
            if self.now.fun < before {
                return Ok(None);
            }
        }
        let advice = optional(diagnosis::explain_stall(self.problem, &mut self.now, &self.plan))?;
        Ok(Some(Verdict::new(
            Reason::Stalled,
            [Some(cause), advice].into_iter().flatten().collect::<Vec<_>>().join("; "),
        )))
    }

    fn review(&mut self, ending: Option<Reason>) -> Result<Option<Verdict>, UserError> {
        let default_stopping = self.problem.default_stopping;
        let Iterate { k, ref x, fun, .. } = self.now;
        self.problem.objective().review(&Review { k, x, fun, default_stopping, ending })
    }

    fn record(&mut self) {
        let seconds = self.earlier_seconds + self.problem.budget.started.elapsed().as_secs_f64();
        self.trace.record(&Progress::of(self.problem, &self.now), seconds, self.plan.options.keep_iterates);
    }

    /// Settles on the point to return, and gives the objective and the certificate their last word on it.
    fn conclude(mut self, mut verdict: Verdict) -> Result<Solution, Error> {
        if self.trace.fun.is_empty() {
            // A budget or Ctrl-C ended the run inside its first gradient.
            if verdict.reason == Reason::Interrupted && !self.problem.best.fun.is_finite() {
                return Err(Error::User(crate::Interrupted.into()));
            }
            require!(self.problem.best.fun.is_finite(), "the objective is not finite at the start");
            self.now.fun = self.problem.best.fun;
            self.record();
        }
        // The state belongs to the point if the run ended between steps, or if the method sees to that.
        let is_cut_short = matches!(verdict.reason, Reason::MaxEvaluations | Reason::MaxTime | Reason::Interrupted);
        let is_whole = verdict.reason == Reason::Stopped || (is_cut_short && self.method.is_always_resumable());
        let is_saved_here = (is_whole && self.state.is_some()) || (is_cut_short && self.problem.is_constrained());
        if is_saved_here {
            self.save(is_whole, false)?;
        }
        let is_saved = is_saved_here || verdict.reason == Reason::MaxIterations;
        if verdict.reason.status() != 0 && !self.method_answers(verdict.reason)? {
            self.return_to_best();
        }
        if matches!(verdict.reason, Reason::MaxIterations | Reason::MaxEvaluations | Reason::MaxTime | Reason::Stopped)
        {
            optional(self.stopping.certify(self.problem, &mut self.now))?;
        }
        if !is_saved {
            self.save(false, false)?;
        }
        if verdict.choice.is_none() {
            verdict = match self.review(Some(verdict.reason))? {
                Some(own) if own.message.is_empty() => Verdict { warning: own.warning, ..verdict },
                own => own.unwrap_or(verdict),
            };
        }
        if let Some((x, fun)) = verdict.choice {
            (self.now.x, self.now.fun, self.now.has_grad) = (x, fun, false);
        }
        let Self { problem, method, state, now, mut trace, plan, checkpoint, .. } = self;
        let unsaved = checkpoint.and_then(|checkpoint| checkpoint.failure);
        let gap = problem.gap(now.fun);
        if trace.fun.len() == now.k + 1 {
            trace.gap[now.k] = problem.gap(trace.fun[now.k]).unwrap_or(f64::NAN);
        }
        let kept = if plan.options.keep_iterates { trace.x.len() / now.x.len() } else { trace.fun.len() };
        let cut = (kept <= now.k).then(|| format!("the trace reached its limit and is whole for {kept} entries only"));
        let in_geometry = || format!("{} in the geometry {}", method.name(), problem.geometry().name());
        Ok(Solution {
            method: state.and_then(|state| method.describe(&state)).unwrap_or_else(in_geometry),
            rate: method.rate(problem),
            fun: now.fun,
            grad: now.has_grad.then_some(now.grad),
            x: now.x,
            reason: verdict.reason,
            message: verdict.message,
            nit: now.k,
            counts: problem.total_counts(),
            gap,
            curvature: problem.least_curvature,
            violation: problem.violation(),
            multipliers: problem.multipliers(),
            warnings: problem.warnings.drain(..).chain(verdict.warning).chain(cut).chain(unsaved).collect(),
            trace,
        })
    }

    /// Whether the method's own last point is the answer of a run that has not converged.
    fn method_answers(&mut self, reason: Reason) -> Result<bool, Error> {
        let Some(state) = self.state.as_ref().filter(|_| reason != Reason::Diverged) else { return Ok(false) };
        Ok(optional(self.method.answer(self.problem, state, &mut self.now))? == Some(true))
    }

    /// A step that was cut short may have left `now` half moved, so the best point is taken even on a tie.
    fn return_to_best(&mut self) {
        let (best, now) = (&self.problem.best, &mut self.now);
        now.has_grad &= now.x == best.x;
        now.x.copy_from_slice(&best.x);
        now.fun = best.fun;
        self.problem.standing = best.standing.clone();
    }
}
