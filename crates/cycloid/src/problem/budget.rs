//! Limits on calls and time, and the hook through which a user interrupts.

use std::time::{Duration, Instant};

use crate::{Halt, Interrupted, Reason};

pub(crate) struct Budget<'a> {
    pub started: Instant,
    pub max_evaluations: Option<usize>,
    pub max_time: Option<Duration>,
    pub interrupt: Option<&'a mut dyn FnMut() -> bool>,
}

impl Budget<'_> {
    pub fn unlimited() -> Self {
        Self { started: Instant::now(), max_evaluations: None, max_time: None, interrupt: None }
    }

    /// Allows one more call of f after `nfev`, or ends the run. The first is always allowed, so a result has a value.
    pub fn admit(&mut self, nfev: usize) -> Result<(), Halt> {
        match self.max_evaluations {
            _ if nfev == 0 => Ok(()),
            Some(limit) if nfev >= limit => Err(Halt::Ended(
                Reason::MaxEvaluations,
                format!("the budget of {limit} evaluations is spent; raise it, or start again from x"),
            )),
            _ => self.poll(),
        }
    }

    pub fn poll(&mut self) -> Result<(), Halt> {
        if self.interrupt.as_mut().is_some_and(|interrupted| interrupted()) {
            return Err(Halt::Ended(Reason::Interrupted, Interrupted.to_string()));
        }
        match self.max_time {
            Some(limit) if self.started.elapsed() >= limit => Err(Halt::Ended(
                Reason::MaxTime,
                format!("the budget of {} s is spent; raise it, or start again from x", limit.as_secs_f64()),
            )),
            _ => Ok(()),
        }
    }
}
