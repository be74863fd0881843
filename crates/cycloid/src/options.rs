//! The settings of a run that do not depend on its method.

use std::path::PathBuf;

use crate::Error;
use crate::error::require;

/// The relative accuracy that counts as success, unless the user or the model asks for another.
pub(crate) const DEFAULT_TOL: f64 = 1e-8;

/// Settings that apply to every method. `None` is the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The relative accuracy that counts as success, usually 1e-8. With 0 a run ends on a budget or a stall.
    pub tol: Option<f64>,
    /// In place of the usual test, success once no entry of the projected gradient exceeds this. It depends on the units
    /// of f and x, and has no effect where there is a `gap`.
    pub gtol: Option<f64>,
    /// Whether finite differences are central from the start, rather than only near the end.
    pub central_differences: bool,
    /// The step of each variable's finite differences, until the run can go no further with them. Empty to learn them.
    pub difference_steps: Vec<f64>,
    /// The budget of iterations, by default 100,000.
    pub max_iterations: Option<usize>,
    /// The budget of calls of f.
    pub max_evaluations: Option<usize>,
    /// The budget of time, in seconds.
    pub max_time: Option<f64>,
    /// Threads for a model's kernels, by default `RAYON_NUM_THREADS` or one for each core.
    pub threads: Option<usize>,
    /// The seed of all random choices, by default 0.
    pub seed: Option<u64>,
    /// Whether the trace holds every iterate.
    pub keep_iterates: bool,
    /// Whether the trace holds the method's step and dual point at every iterate.
    pub keep_states: bool,
    /// A minimiser. With it the trace holds the method's states and its Lyapunov function.
    pub x_star: Option<Vec<f64>>,
    /// A file to which the run is saved at intervals, and from which it resumes if the file exists.
    pub checkpoint: Option<PathBuf>,
}

impl Options {
    /// These, with the `earlier` ones wherever these are at their defaults.
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self {
            tol: self.tol.or(earlier.tol),
            gtol: self.gtol.or(earlier.gtol),
            central_differences: self.central_differences || earlier.central_differences,
            difference_steps: if self.difference_steps.is_empty() {
                earlier.difference_steps
            } else {
                self.difference_steps
            },
            max_iterations: self.max_iterations.or(earlier.max_iterations),
            max_evaluations: self.max_evaluations.or(earlier.max_evaluations),
            max_time: self.max_time.or(earlier.max_time),
            threads: self.threads.or(earlier.threads),
            seed: self.seed.or(earlier.seed),
            keep_iterates: self.keep_iterates || earlier.keep_iterates,
            keep_states: self.keep_states || earlier.keep_states,
            x_star: self.x_star.or(earlier.x_star),
            checkpoint: self.checkpoint.or(earlier.checkpoint),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let (tol, seconds) = (self.tol.unwrap_or(0.0), self.max_time.unwrap_or(0.0));
        require!(tol >= 0.0 && tol.is_finite(), "tol must be zero or a positive number, not {tol}");
        require!(seconds >= 0.0, "the time limit must be zero or a positive number of seconds, not {seconds}");
        require!(self.gtol.is_none_or(|gtol| gtol >= 0.0), "gtol must be zero or a positive number");
        require!(self.max_evaluations != Some(0), "the budget of evaluations must be at least 1");
        require!(self.threads != Some(0), "threads must be at least 1");
        Ok(())
    }
}
