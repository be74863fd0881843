//! What a method offers to those who study it: which of its calls it really needs, and its state for the trace.

use super::{Iterate, Mirrored, Problem};
use crate::error::{require, require_length};
use crate::{Counts, Halt, Schedule, Trace};

/// What the method has noted of its present iterate.
#[derive(Default)]
pub(crate) struct Notes {
    /// The minimiser that the user gave, with the objective there.
    optimum: Option<(Vec<f64>, f64)>,
    step: Option<f64>,
    dual: Vec<f64>,
    lyapunov: Option<f64>,
}

impl<'a> Problem<'a> {
    /// The schedule that the user gave, for a method that [follows one](crate::Method::follows_schedule).
    pub fn schedule(&self) -> Option<&'a dyn Schedule> {
        self.schedule
    }

    /// The generator of all random choices, which has the user's seed and is kept in checkpoints.
    pub fn rng(&mut self) -> &mut impl rand::Rng {
        &mut self.rng
    }

    /// Adds a warning to the result.
    pub fn warn(&mut self, message: String) {
        self.warnings.push(message);
    }

    /// Does work that the method itself does not need, such as taking a value for the trace. Its calls count in
    /// the result and against the budget, but not in [`Trace::cost`].
    pub fn uncharged<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (before, earlier) = (self.total_counts(), self.uncharged);
        let outcome = work(self);
        self.uncharged = earlier + (self.total_counts() - before);
        outcome
    }

    /// Whether the user asked for the method's state. If not, the functions that note it do nothing.
    pub fn keeps_notes(&self) -> bool {
        self.notes.is_some()
    }

    /// The minimiser x* that the user gave for the Lyapunov function, and f*.
    pub fn optimum(&self) -> Option<(&[f64], f64)> {
        self.notes.as_ref()?.optimum.as_ref().map(|(x, fun)| (&x[..], *fun))
    }

    /// Notes, for the trace, the step that led to the present iterate.
    pub fn note_step(&mut self, step: f64) {
        if let Some(notes) = &mut self.notes {
            notes.step = Some(step);
        }
    }

    /// Notes the dual point ∇h(z) that goes with the present iterate.
    pub fn note_dual(&mut self, dual: &[f64]) {
        if let Some(notes) = &mut self.notes {
            dual.clone_into(&mut notes.dual);
        }
    }

    /// Notes the value of the method's Lyapunov function about [`optimum`](Self::optimum).
    pub fn note_lyapunov(&mut self, value: f64) {
        if let Some(notes) = &mut self.notes {
            notes.lyapunov = Some(value);
        }
    }

    /// Notes the dual of z and the usual Lyapunov function, `scale`·(D(x*, z) + `weight`·(`fun` − f*)).
    pub fn note_state(&mut self, z: &Mirrored, fun: f64, weight: f64, scale: f64) -> Result<(), Halt> {
        self.note_dual(&z.dual);
        if let Some(Notes { optimum: Some((x_star, f_star)), lyapunov, .. }) = self.notes.as_deref_mut() {
            let divergence = self.geometry.divergence(x_star, &z.primal, &z.dual)?;
            *lyapunov = Some(scale * (divergence + weight * (fun - *f_star)));
        }
        Ok(())
    }

    /// Begins to keep notes, with a Lyapunov function if `x_star` is given.
    pub(crate) fn keep_notes(&mut self, x_star: Option<&[f64]>) -> Result<(), Halt> {
        let optimum = x_star.map(|x| self.value_at_optimum(x).map(|fun| (x.to_vec(), fun))).transpose()?;
        self.notes = Some(Box::new(Notes { optimum, ..Notes::default() }));
        Ok(())
    }

    /// f(x*), which must neither become the run's best point nor be refused for lying on the boundary.
    fn value_at_optimum(&mut self, x: &[f64]) -> Result<f64, Halt> {
        let n = self.dimension();
        require_length!(x.len(), n, "x_star has {} entries, but x has {n}", x.len());
        require!(self.region.contains(x), "x_star is outside the domain {}", self.domain().name());
        let fun = self.uncharged(|problem| {
            problem.counts.nfev += 1;
            problem.objective.eval(x, None)
        })?;
        require!(fun.is_finite(), "the objective is not finite at x_star");
        Ok(fun + self.penalty(x))
    }

    /// Completes the last entry of the trace, which is that of `now`.
    pub(crate) fn annotate(&mut self, trace: &mut Trace, now: &Iterate, is_textbook: bool) {
        if trace.fun.len() != now.k + 1 {
            return;
        }
        if is_textbook || self.uncharged != Counts::default() {
            // A fixed step is not tested, so the gradient at its end serves only the next one.
            let (total, ahead) = (self.total_counts(), usize::from(is_textbook && now.has_grad));
            let cost = (total - self.uncharged).evaluations().saturating_sub(ahead);
            trace.uncharged.resize(now.k, 0);
            trace.uncharged.push(total.evaluations() - cost);
        }
        if let Some(notes) = &mut self.notes {
            let lyapunov = notes.lyapunov.take().filter(|_| notes.optimum.is_some());
            trace.record_state(notes.step.take(), &notes.dual, lyapunov, now.x.len());
            notes.dual.clear();
        }
    }
}
