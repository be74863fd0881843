//! What a solve returns.

use serde::{Deserialize, Serialize};

use crate::Rate;

/// The trace stops growing at this many iterations (480 MB), and its iterates at this many numbers (1 GiB).
const LONGEST_TRACE: usize = 10_000_000;
const MOST_STORED_NUMBERS: usize = 1 << 27;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// The stopping test passed.
    Converged,
    /// An inverse problem stopped on purpose, at the least estimated error: what is left to fit is mostly white noise.
    Whitened,
    /// An inverse problem ran the number of iterations that was set for it.
    Completed,
    /// The budget of iterations is spent.
    MaxIterations,
    /// The budget of function calls is spent.
    MaxEvaluations,
    /// The budget of time is spent.
    MaxTime,
    /// No more progress is possible, and the stopping test does not pass.
    Stalled,
    /// The iterates blew up.
    Diverged,
    /// The objective falls without bound.
    Unbounded,
    /// The infimum is not attained, as with separated classes.
    NoMinimiser,
    /// The constraints cannot all be met.
    Infeasible,
    /// The callback asked to stop.
    Stopped,
    /// The interruption hook fired.
    Interrupted,
    /// A method of the user's own raised an error or returned no usable point.
    Failed,
}

impl Reason {
    /// The name that all three interfaces use, such as `max-iterations`.
    pub fn name(self) -> &'static str {
        self.entry().1
    }

    /// The integer status, which is 0 on success.
    pub fn status(self) -> i32 {
        self.entry().0
    }

    fn entry(self) -> (i32, &'static str) {
        match self {
            Self::Converged => (0, "converged"),
            Self::Whitened => (0, "whitened"),
            Self::Completed => (0, "completed"),
            Self::MaxIterations => (1, "max-iterations"),
            Self::MaxEvaluations => (2, "max-evaluations"),
            Self::MaxTime => (3, "max-time"),
            Self::Stalled => (4, "stalled"),
            Self::Diverged => (5, "diverged"),
            Self::Unbounded => (6, "unbounded"),
            Self::NoMinimiser => (7, "no-minimiser"),
            Self::Infeasible => (8, "infeasible"),
            Self::Stopped => (9, "stopped"),
            Self::Interrupted => (10, "interrupted"),
            Self::Failed => (11, "failed"),
        }
    }
}

/// Calls of the objective, line searches and finite differences included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Values.
    pub nfev: usize,
    /// Gradients; for a model, gradient passes over the data.
    pub njev: usize,
    /// Hessians and products with them.
    pub nhev: usize,
}

impl Counts {
    /// Values or gradients, whichever were more.
    pub fn evaluations(self) -> usize {
        self.nfev.max(self.njev)
    }
}

impl std::ops::Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { nfev: self.nfev - earlier.nfev, njev: self.njev - earlier.njev, nhev: self.nhev - earlier.nhev }
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nfev: self.nfev + other.nfev, njev: self.njev + other.njev, nhev: self.nhev + other.nhev }
    }
}

/// One entry for each iteration; index 0 is the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trace {
    /// The objective.
    #[serde(with = "crate::non_finite")]
    pub fun: Vec<f64>,
    /// The proven bound on `fun` − f* at that time, or NaN where there was none.
    #[serde(with = "crate::non_finite")]
    pub gap: Vec<f64>,
    /// The calls made so far.
    pub counts: Vec<Counts>,
    /// Seconds since the start.
    #[serde(with = "crate::non_finite")]
    pub time: Vec<f64>,
    /// The iterates, one after another. Empty unless they were asked for.
    #[serde(with = "crate::non_finite")]
    pub x: Vec<f64>,
    /// The step that led to each iterate. This and the next two are empty unless they were asked for and the method
    /// has them, and are NaN at an iterate where it has not.
    #[serde(with = "crate::non_finite")]
    pub step: Vec<f64>,
    /// The dual points ∇h(z), one after another.
    #[serde(with = "crate::non_finite")]
    pub dual: Vec<f64>,
    /// The method's Lyapunov function about [`Options::x_star`](crate::Options::x_star).
    #[serde(with = "crate::non_finite")]
    pub lyapunov: Vec<f64>,
    /// The evaluations so far that the method did not need to reach each iterate. Empty if there were none.
    pub(crate) uncharged: Vec<usize>,
}

impl Trace {
    /// The evaluations that the method needed to reach each iterate: values or gradients, whichever were more. With a
    /// fixed step that leaves out what was computed only for the trace and the stopping test.
    pub fn cost(&self) -> Vec<usize> {
        let uncharged = self.uncharged.iter().chain(std::iter::repeat(&0));
        self.counts.iter().zip(uncharged).map(|(all, uncharged)| all.evaluations().saturating_sub(*uncharged)).collect()
    }

    /// Adds the method's state to the last entry, for `n` variables.
    pub(crate) fn record_state(&mut self, step: Option<f64>, dual: &[f64], lyapunov: Option<f64>, n: usize) {
        let entries = self.fun.len();
        let append = |series: &mut Vec<f64>, values: &[f64], width: usize| {
            let is_kept = !(series.is_empty() && values.is_empty());
            if is_kept && entries * width <= MOST_STORED_NUMBERS {
                series.resize((entries - 1) * width, f64::NAN);
                series.extend_from_slice(values);
                series.resize(entries * width, f64::NAN);
            }
        };
        append(&mut self.step, step.as_slice(), 1);
        append(&mut self.dual, dual, n);
        append(&mut self.lyapunov, lyapunov.as_slice(), 1);
    }

    pub(crate) fn record(&mut self, now: &Progress, seconds: f64, keep_iterates: bool) {
        if self.fun.len() <= LONGEST_TRACE {
            // Iterates are kept only as an unbroken run from the start.
            if keep_iterates
                && self.x.len() == self.fun.len() * now.x.len()
                && self.x.len() + now.x.len() <= MOST_STORED_NUMBERS
            {
                self.x.extend_from_slice(now.x);
            }
            self.fun.push(now.fun);
            self.gap.push(now.gap.unwrap_or(f64::NAN));
            self.counts.push(now.counts);
            self.time.push(seconds);
        }
    }
}

/// The outcome of a solve. In JSON and other text formats, NaN and ±∞ are the strings `"NaN"`, `"inf"` and `"-inf"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Solution {
    /// The point that passed the stopping test, or else the best one seen.
    #[serde(with = "crate::non_finite")]
    pub x: Vec<f64>,
    /// The objective at `x`, penalties included.
    #[serde(with = "crate::non_finite")]
    pub fun: f64,
    /// The gradient of the smooth part at `x`, where the run computed it.
    #[serde(with = "crate::non_finite")]
    pub grad: Option<Vec<f64>>,
    /// Why the run ended.
    pub reason: Reason,
    /// The cause in words, with the remedy if one is needed.
    pub message: String,
    /// Iterations.
    pub nit: usize,
    /// Calls of the objective.
    pub counts: Counts,
    /// A proven upper bound on `fun` − f*, where the problem offers one. Never an estimate.
    #[serde(with = "crate::non_finite")]
    pub gap: Option<f64>,
    /// The least curvature that was found at `x`, where the method looked for it.
    #[serde(with = "crate::non_finite")]
    pub curvature: Option<f64>,
    /// Under general constraints, the largest distance of any from its bounds at `x`.
    #[serde(with = "crate::non_finite")]
    pub violation: Option<f64>,
    /// Under general constraints, the λ for which f − Σ λᵢcᵢ is stationary: the rate at which `fun` grows with each bound.
    #[serde(with = "crate::non_finite")]
    pub multipliers: Vec<f64>,
    /// What really ran.
    pub method: String,
    /// The rate that a theorem gives this method in this geometry, if f is convex and the step is short enough.
    pub rate: Option<Rate>,
    /// Things that the user should know, whether or not the run succeeded.
    pub warnings: Vec<String>,
    /// The history of the run.
    pub trace: Trace,
}

impl Solution {
    /// Whether the stated test passed.
    pub fn success(&self) -> bool {
        self.reason.status() == 0
    }
}

/// What a callback sees after an iteration.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The iterations so far.
    pub nit: usize,
    /// The current point.
    pub x: &'a [f64],
    /// The objective there.
    pub fun: f64,
    /// The proven bound on `fun` − f*, if there is one yet.
    pub gap: Option<f64>,
    /// Under general constraints, the largest distance of any from its bounds.
    pub violation: Option<f64>,
    /// The calls so far.
    pub counts: Counts,
}
