//! The settings that apply to every method, and their setters.

use std::path::PathBuf;

use super::Solver;
use crate::Error;
use crate::error::require;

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
    fn over(self, earlier: Self) -> Self {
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

    pub(super) fn validate(&self) -> Result<(), Error> {
        let (tol, seconds) = (self.tol.unwrap_or(0.0), self.max_time.unwrap_or(0.0));
        require!(tol >= 0.0 && tol.is_finite(), "tol must be zero or a positive number, not {tol}");
        require!(seconds >= 0.0, "the time limit must be zero or a positive number of seconds, not {seconds}");
        require!(self.gtol.is_none_or(|gtol| gtol >= 0.0), "gtol must be zero or a positive number");
        require!(self.max_evaluations != Some(0), "the budget of evaluations must be at least 1");
        require!(self.threads != Some(0), "threads must be at least 1");
        Ok(())
    }
}

impl Solver<'_> {
    /// Sets several options at once. Those that it leaves at their defaults keep what they were set to before.
    pub fn options(self, options: Options) -> Self {
        Self { options: options.over(self.options), ..self }
    }

    /// Sets [`Options::tol`].
    pub fn tol(mut self, tol: f64) -> Self {
        self.options.tol = Some(tol);
        self
    }

    /// Sets [`Options::gtol`].
    pub fn gtol(mut self, gtol: f64) -> Self {
        self.options.gtol = Some(gtol);
        self
    }

    /// Sets [`Options::central_differences`].
    pub fn central_differences(mut self) -> Self {
        self.options.central_differences = true;
        self
    }

    /// Sets [`Options::difference_steps`].
    pub fn difference_steps(mut self, steps: &[f64]) -> Self {
        self.options.difference_steps = steps.to_vec();
        self
    }

    /// Sets [`Options::max_iterations`].
    pub fn max_iterations(mut self, iterations: usize) -> Self {
        self.options.max_iterations = Some(iterations);
        self
    }

    /// Sets [`Options::max_evaluations`].
    pub fn max_evaluations(mut self, evaluations: usize) -> Self {
        self.options.max_evaluations = Some(evaluations);
        self
    }

    /// Sets [`Options::max_time`].
    pub fn max_time(mut self, seconds: f64) -> Self {
        self.options.max_time = Some(seconds);
        self
    }

    /// Sets [`Options::threads`].
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = Some(threads);
        self
    }

    /// Sets [`Options::seed`].
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Sets [`Options::keep_iterates`].
    pub fn keep_iterates(mut self) -> Self {
        self.options.keep_iterates = true;
        self
    }

    /// Sets [`Options::keep_states`].
    pub fn keep_states(mut self) -> Self {
        self.options.keep_states = true;
        self
    }

    /// Sets [`Options::x_star`].
    pub fn x_star(mut self, x_star: &[f64]) -> Self {
        self.options.x_star = Some(x_star.to_vec());
        self
    }

    /// Sets [`Options::checkpoint`].
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.checkpoint = Some(path.into());
        self
    }
}
