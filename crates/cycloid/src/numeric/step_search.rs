//! The search for the step at which a finite difference errs least.
//!
//! Its error falls with the step until noise takes over, so it has one valley. The search goes one way while the error
//! falls or is too large to tell, and then the other way unless the first led somewhere.

/// A relative error that says nothing of where the valley lies.
pub const USELESS: f64 = 0.3;
/// The factor by which the step grows while the function does not change at all.
const BLIND_STRIDE: f64 = 1e3;

/// What a search may do.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The factor between one step and the next.
    pub stride: f64,
    /// The steps in a row that may bring no improvement, since noise can make one look better than it is.
    pub patience: usize,
    /// The relative error at which the search ends.
    pub good: f64,
    pub narrowest: f64,
    /// The widest step to try while no useful one has been found.
    pub widest_blind: f64,
}

pub struct StepSearch {
    /// The step to try next.
    pub step: f64,
    best_step: f64,
    best_error: f64,
    /// The steps since the best one.
    misses: usize,
    first: f64,
    is_widening: bool,
    has_turned: bool,
    has_seen_change: bool,
    limits: Limits,
}

impl StepSearch {
    pub fn new(first: f64, is_widening: bool, limits: Limits) -> Self {
        let best_error = f64::INFINITY;
        Self {
            step: first,
            best_step: first,
            best_error,
            misses: 0,
            first,
            is_widening,
            has_turned: false,
            has_seen_change: false,
            limits,
        }
    }

    /// Whether this error is the least so far.
    pub fn improves(&self, error: f64) -> bool {
        error < self.best_error
    }

    /// Takes the relative error and the size of the derivative that `step` gave. False if the search is over.
    pub fn advance(&mut self, error: f64, size: f64) -> bool {
        let (is_best, Limits { stride, patience, good, narrowest, widest_blind }) = (self.improves(error), self.limits);
        if is_best {
            (self.best_step, self.best_error) = (self.step, error);
        }
        self.misses = if is_best { 0 } else { self.misses + 1 };
        self.has_seen_change |= size != 0.0;
        if self.best_error <= good {
            return false;
        }
        let is_lost = self.best_error > USELESS;
        let goes_on = match self.is_widening {
            true if is_lost => size.is_finite() && self.step < widest_blind,
            true => self.misses <= patience,
            false => (is_lost || self.misses <= patience) && size != 0.0 && self.step > narrowest,
        };
        if !goes_on {
            if self.has_turned || !self.has_seen_change || !(is_lost || self.best_step == self.first) {
                return false;
            }
            (self.has_turned, self.is_widening, self.step) = (true, !self.is_widening, self.first);
            self.misses = 0;
        }
        self.step = match self.is_widening {
            true if is_lost => (self.step * if size == 0.0 { BLIND_STRIDE } else { stride }).min(widest_blind),
            true => self.step * stride,
            false => (self.step / stride).max(narrowest),
        };
        true
    }
}
