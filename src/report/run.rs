//! How one solve went: its verdict, its counts and its convergence.

use cycloid::Solution;

use super::axis::extent;
use super::{Figure, Page, rounded};

/// From this many iterations on, a linear axis would squeeze the early ones out of sight.
const LONG_RUN: usize = 2000;

/// The record of a solve, by this engine or by another.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// What ran.
    pub method: String,
    /// Whether its stopping test passed.
    pub success: bool,
    /// The name of the reason for which it ended.
    pub reason: String,
    /// That reason in words.
    pub message: String,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// The objective at the answer.
    pub fun: f64,
    /// The proven bound on `fun` − f*.
    pub gap: Option<f64>,
    /// Iterations.
    pub nit: usize,
    /// Values computed.
    pub nfev: usize,
    /// Gradients computed.
    pub njev: usize,
    /// Hessians, or products with them, computed.
    pub nhev: usize,
    /// The objective at each iteration, from the start.
    pub funs: Vec<f64>,
    /// The proven gap at each iteration; NaN or absent where there was none.
    pub gaps: Vec<f64>,
    /// The evaluations made up to each iteration: of values or of gradients, whichever were more.
    pub evaluations: Vec<f64>,
    /// The seconds spent up to each iteration.
    pub times: Vec<f64>,
}

impl From<&Solution> for Run {
    fn from(solution: &Solution) -> Self {
        let Solution { counts, trace, .. } = solution;
        Self {
            method: solution.method.clone(),
            success: solution.success(),
            reason: solution.reason.name().into(),
            message: solution.message.clone(),
            warnings: solution.warnings.clone(),
            fun: solution.fun,
            gap: solution.gap,
            nit: solution.nit,
            nfev: counts.nfev,
            njev: counts.njev,
            nhev: counts.nhev,
            funs: trace.fun.clone(),
            gaps: trace.gap.clone(),
            evaluations: trace.counts.iter().map(|counts| counts.nfev.max(counts.njev) as f64).collect(),
            times: trace.time.clone(),
        }
    }
}

impl Run {
    /// The outcome in a sentence.
    pub fn verdict(&self) -> String {
        let iterations = format!("{} iteration{}", self.nit, if self.nit == 1 { "" } else { "s" });
        let outcome = if self.success { "Solved in" } else { "Not solved after" };
        format!("{outcome} {iterations}: {}.", self.message.trim_end_matches('.'))
    }

    /// The distance to the lowest value, and the proven gap if there is one, on a log axis.
    pub fn convergence(&self) -> Figure {
        let lowest = extent(self.funs.iter().copied().chain([self.fun])).map_or(0.0, |(low, _)| low);
        let is_long = self.funs.len() > LONG_RUN;
        let positive = |values: &mut dyn Iterator<Item = f64>| -> (Vec<f64>, Vec<f64>) {
            let numbered = values.enumerate().skip(usize::from(is_long));
            numbered.filter(|(_, value)| *value > 0.0 && value.is_finite()).map(|(k, value)| (k as f64, value)).unzip()
        };
        let (excess, gaps) =
            (positive(&mut self.funs.iter().map(|f| f - lowest)), positive(&mut self.gaps.iter().copied()));
        let mut figure = Figure::new("Convergence", "iteration", "error in the objective").log_y();
        figure = figure.line("above the lowest value found", &excess.0, &excess.1);
        if gaps.0.is_empty() {
            figure =
                figure.caption("This problem offers no proven gap, so the curve is measured from the run's own best.");
        } else {
            figure = figure.line("certified gap", &gaps.0, &gaps.1);
            figure = figure.caption("The certified gap is a proven bound on the distance to the optimal value.");
        }
        if !is_long && self.funs.len() < 6 {
            figure = figure.x_names(&["0", "1", "2", "3", "4", "5"]);
        }
        if is_long { figure.log_x() } else { figure }
    }
}

impl Page {
    /// The opening of a solve's report: verdict, warnings, counts and convergence. Add the job's own pictures to it.
    /// `subject` is the formula or the file, if there is one.
    pub fn of_run(title: &str, subject: &str, run: impl Into<Run>) -> Self {
        let run: Run = run.into();
        let page = if subject.is_empty() { Self::new(title) } else { Self::new(title).code(subject) };
        let mut page = page
            .verdict(run.success, &run.verdict())
            .warnings(&run.warnings)
            .fact("objective", rounded(run.fun, 12))
            .fact("certified gap", run.gap.map_or("none".into(), |gap| rounded(gap, 2)))
            .fact("reason", &run.reason)
            .fact("values", run.nfev)
            .fact("gradients", run.njev);
        if run.nhev > 0 {
            page = page.fact("Hessians", run.nhev);
        }
        if let Some(&seconds) = run.times.last() {
            page = page.fact("seconds", rounded(seconds, 2));
        }
        page.fact("method", &run.method).figure(&run.convergence())
    }
}
