//! How one solve went: its verdict, its counts and its convergence.

use cycloid::{Rate, Reason, Solution};

use super::axis::extent;
use super::{Figure, Page, Path};
use crate::text::{counted, significant};

/// From this many iterations on, a linear axis would squeeze the early ones out of sight.
const LONG_RUN: usize = 2000;

/// The record of a solve, by this engine or by another.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The method as it was asked for.
    pub label: String,
    /// What really ran.
    pub method: String,
    /// The rate that the method claims.
    pub rate: Option<Rate>,
    /// Whether its stopping test passed.
    pub success: bool,
    /// Why it ended, unless the record is empty.
    pub reason: Option<Reason>,
    /// That reason in words.
    pub message: String,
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
    /// The evaluations that the method needed up to each iteration.
    pub evaluations: Vec<f64>,
    /// The seconds spent up to each iteration.
    pub times: Vec<f64>,
    /// The iterates one after another, if they were kept.
    pub iterates: Vec<f64>,
}

impl Run {
    /// The record of a solve by the method that was asked for as `label`.
    pub fn new(label: &str, solution: &Solution) -> Self {
        let Solution { counts, trace, .. } = solution;
        Self {
            label: label.into(),
            method: solution.method.clone(),
            rate: solution.rate,
            success: solution.success(),
            reason: Some(solution.reason),
            message: solution.message.clone(),
            fun: solution.fun,
            gap: solution.gap,
            nit: solution.nit,
            nfev: counts.nfev,
            njev: counts.njev,
            nhev: counts.nhev,
            funs: trace.fun.clone(),
            gaps: trace.gap.clone(),
            evaluations: trace.cost().into_iter().map(|cost| cost as f64).collect(),
            times: trace.time.clone(),
            iterates: trace.x.clone(),
        }
    }

    pub(super) fn reason_name(&self) -> &'static str {
        self.reason.map_or("", Reason::name)
    }

    pub(super) fn has_diverged(&self) -> bool {
        self.reason == Some(Reason::Diverged)
    }

    /// The iterates, to be drawn over contours.
    pub fn path(&self) -> Path<'_> {
        Path { name: &self.label, x: &self.iterates, times: &[] }
    }

    /// The outcome in a sentence.
    pub fn verdict(&self) -> String {
        let outcome = if self.success { "Solved in" } else { "Not solved after" };
        format!("{outcome} {}: {}.", counted(self.nit, "iteration"), self.message.trim_end_matches('.'))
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
    /// The verdict of a solve, its counts and its convergence. They follow the job's own answer, except that a failure is
    /// told at once.
    pub fn run(&mut self, run: &Run) -> &mut Self {
        if run.success {
            self.appendix(|page| page.verdict(true, &run.verdict()));
        } else {
            self.verdict(false, &run.verdict());
        }
        self.appendix(|page| page.work(run))
    }

    fn work(&mut self, run: &Run) -> &mut Self {
        self.fact("objective", significant(run.fun, 12))
            .fact("certified gap", run.gap.map_or("none".into(), |gap| significant(gap, 2)))
            .fact("reason", run.reason_name())
            .fact("values", run.nfev)
            .fact("gradients", run.njev);
        if run.nhev > 0 {
            self.fact("Hessians", run.nhev);
        }
        if let Some(&seconds) = run.times.last() {
            self.fact("seconds", significant(seconds, 2));
        }
        self.fact("method", &run.method);
        let has_nothing_to_draw = run.nit == 0 && run.gap.is_none();
        if has_nothing_to_draw { self } else { self.figure(&run.convergence()) }
    }
}
