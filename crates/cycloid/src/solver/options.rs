//! The builder's setters of [`Options`].

use std::path::PathBuf;

use super::Solver;
use crate::Options;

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
