//! Several methods on one problem, from one start.

use cycloid::{Rate, Reason};
use serde_json::{Value, json};

use super::axis::extent;
use super::{Figure, Page, Run, Table};
use crate::text::{self, significant};

/// The share of the first error at which the methods' costs are compared.
const TARGET: f64 = 1e-6;
/// A run that reports success with more than this share of the first error left is pointed out.
const SHORTFALL: f64 = 1e-4;
/// A diverging run leaves the plot at this multiple of the first error.
const HEADROOM: f64 = 1e3;
/// Errors smaller than this share of the first are cut off, so that an exact zero's neighbours do not squeeze the plot.
const DEPTH: f64 = 1e-24;

/// Up to this many variables a report can draw the paths, so a run keeps its iterates.
pub const MOST_DRAWN_VARIABLES: usize = 3;

/// What progress is plotted against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// Iterations.
    Iterations,
    /// The values or gradients that the method needed, whichever were more.
    Evaluations,
    /// Seconds.
    Time,
}

impl Cost {
    /// What its axis is called.
    pub fn label(self) -> &'static str {
        match self {
            Self::Iterations => "iteration k",
            Self::Evaluations => "evaluations that the method needs",
            Self::Time => "seconds",
        }
    }
}

/// One curve of a comparison.
pub struct Curve {
    /// Its name in the legend.
    pub name: String,
    /// The cost so far.
    pub x: Vec<f64>,
    /// The error in the objective.
    pub y: Vec<f64>,
    /// Whether it is a theoretical slope rather than a run.
    pub is_guide: bool,
}

/// Runs measured against the lowest value known.
pub struct Comparison<'r> {
    runs: &'r [Run],
    optimum: f64,
}

impl<'r> Comparison<'r> {
    /// `reference` is the optimal value, or that of a longer run, if there is one.
    pub fn new(runs: &'r [Run], reference: Option<f64>) -> Self {
        // A run that fell without bound, blew up or left the feasible set must not spoil the scale of the rest.
        let is_sound =
            |run: &&Run| !matches!(run.reason, Some(Reason::Diverged | Reason::Unbounded | Reason::Infeasible));
        let sound = extent(runs.iter().filter(is_sound).map(|run| run.fun).chain(reference));
        let any = || extent(runs.iter().flat_map(|run| &run.funs).copied());
        Self { runs, optimum: sound.or_else(any).map_or(0.0, |(low, _)| low) }
    }

    /// If no run of a comparison found the optimum, the seconds that `auto` may spend on finding a `reference`.
    pub fn reference_time(runs: &[Run]) -> Option<f64> {
        let spent: f64 = runs.iter().filter_map(|run| run.times.last()).sum();
        (!runs.iter().any(|run| run.success)).then_some(spent.max(1.0))
    }

    fn errors(&self, run: &Run) -> Vec<f64> {
        run.funs.iter().map(|fun| fun - self.optimum).collect()
    }

    fn observed(&self, run: &Run) -> Option<Rate> {
        (!run.has_diverged()).then(|| Rate::fit(&self.errors(run), self.optimum)).flatten()
    }

    /// The evaluations after which the error first fell to [`TARGET`] times the first.
    fn cost(&self, run: &Run) -> Option<f64> {
        let errors = self.errors(run);
        let reached = errors.iter().position(|error| (0.0..=TARGET * errors[0]).contains(error))?;
        run.evaluations.get(reached).copied()
    }

    /// The outcome in a sentence, and whether any method converged.
    pub fn verdict(&self) -> (bool, String) {
        let solved = self.runs.iter().filter(|run| run.success).count();
        let mut sentence = format!("{solved} of {} converged", text::counted(self.runs.len(), "method"));
        let diverged: Vec<&str> = self.runs.iter().filter(|run| run.has_diverged()).map(|run| &*run.label).collect();
        if !diverged.is_empty() {
            sentence += &format!(", and {} diverged", diverged.join(" and "));
        }
        let costs = self.runs.iter().filter_map(|run| Some((self.cost(run)?, run)));
        if let Some((cost, run)) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(cost, _)| *cost > 1.0) {
            sentence += &format!("; {} was first to cut the error a millionfold, in {cost} evaluations", run.label);
        }
        let is_short =
            |run: &&Run| run.success && self.first() > 0.0 && run.fun - self.optimum > SHORTFALL * self.first();
        for run in self.runs.iter().filter(is_short) {
            let excess = significant(run.fun - self.optimum, 2);
            sentence += &format!("; {} stopped {excess} above the lowest value", run.label);
        }
        (solved > 0, sentence + ".")
    }

    /// The header and the rows of the table.
    pub fn cells(&self) -> (Vec<&'static str>, Vec<Vec<String>>) {
        let has_hessians = self.runs.iter().any(|run| run.nhev > 0);
        let or_dash = |cell: Option<String>| Some(cell.unwrap_or_else(|| "-".into()));
        let row = |run: &Run| {
            [
                ("method", Some(run.label.clone())),
                ("outcome", Some(run.reason_name().into())),
                ("error", Some(significant(run.fun - self.optimum, 2))),
                ("iterations", Some(run.nit.to_string())),
                ("values", Some(run.nfev.to_string())),
                ("gradients", Some(run.njev.to_string())),
                ("Hessians", has_hessians.then(|| run.nhev.to_string())),
                ("to 1e-6", or_dash(self.cost(run).map(|cost| cost.to_string()))),
                ("seconds", or_dash(run.times.last().map(|&seconds| significant(seconds, 2)))),
                ("theory", or_dash(theory(run).and_then(rate_text))),
                ("observed", or_dash(self.observed(run).and_then(rate_text))),
            ]
        };
        let header = row(&Run::default()).into_iter().filter_map(|(name, cell)| cell.map(|_| name)).collect();
        (header, self.runs.iter().map(|run| row(run).into_iter().filter_map(|(_, cell)| cell).collect()).collect())
    }

    /// The table, for a terminal.
    pub fn text(&self) -> String {
        let (header, rows) = self.cells();
        text::table(&header, rows)
    }

    /// One object for each run.
    pub fn json(&self) -> Value {
        let object = |run: &Run| {
            let observed = self.observed(run);
            json!({
                "label": run.label,
                "method": run.method,
                "success": run.success,
                "reason": run.reason_name(),
                "message": run.message,
                "fun": run.fun,
                "gap": run.gap,
                "error": run.fun - self.optimum,
                "nit": run.nit,
                "nfev": run.nfev,
                "njev": run.njev,
                "nhev": run.nhev,
                "time": run.times.last(),
                "evaluations_to_target": self.cost(run),
                "theoretical_slope": theory(run).and_then(Rate::slope),
                "theoretical_factor": theory(run).and_then(Rate::factor),
                "observed_slope": observed.and_then(Rate::slope),
                "observed_factor": observed.and_then(Rate::factor),
            })
        };
        self.runs.iter().map(object).collect()
    }

    /// Each run's error against a cost, for log axes; against iterations, also the theoretical slopes.
    pub fn curves(&self, cost: Cost) -> Vec<Curve> {
        let curve = |run: &Run| {
            let costs = match cost {
                Cost::Iterations => (0..run.funs.len()).map(|k| k as f64).collect(),
                Cost::Evaluations => run.evaluations.clone(),
                Cost::Time => run.times.clone(),
            };
            let is_drawn = |(cost, error): &(f64, f64)| *cost > 0.0 && *error > 0.0 && error.is_finite();
            let (x, y) = costs.into_iter().zip(self.errors(run)).filter(is_drawn).unzip();
            let name = if run.success { run.label.clone() } else { format!("{} ({})", run.label, run.reason_name()) };
            Curve { name, x, y, is_guide: false }
        };
        let mut curves: Vec<Curve> = self.runs.iter().map(curve).collect();
        let mut powers: Vec<f64> = self.runs.iter().filter_map(|run| Some(-theory(run)?.slope()?)).collect();
        powers.sort_by(f64::total_cmp);
        powers.dedup();
        let last = self.runs.iter().map(|run| run.funs.len()).max().unwrap_or(0) as f64;
        for power in powers.into_iter().filter(|_| cost == Cost::Iterations) {
            let (name, y) = (format!("slope −{power}"), [1.0, last.powf(-power)].map(|y| y * self.first()));
            curves.push(Curve { name, x: vec![1.0, last], y: y.into(), is_guide: true });
        }
        curves
    }

    /// The error at the start.
    fn first(&self) -> f64 {
        self.runs.iter().find_map(|run| run.funs.first()).map_or(f64::NAN, |fun| fun - self.optimum)
    }

    /// The errors that a plot should span, if the runs made any progress.
    pub fn range(&self) -> Option<(f64, f64)> {
        let errors = self.runs.iter().flat_map(|run| self.errors(run)).filter(|error| *error > 0.0);
        let (low, high) = extent(errors).filter(|_| self.first() > 0.0)?;
        Some((low.max(DEPTH * self.first()) / 3.0, 3.0 * high.min(HEADROOM * self.first())))
    }

    /// The plot against one cost.
    pub fn figure(&self, cost: Cost) -> Figure {
        let title = match cost {
            Cost::Iterations => "By iterations",
            Cost::Evaluations => "By evaluations",
            Cost::Time => "By time",
        };
        let mut figure = Figure::new(title, cost.label(), "error in the objective").log_x().log_y();
        if let Some((low, high)) = self.range() {
            figure = figure.y_range(low, high);
        }
        for Curve { name, x, y, is_guide } in self.curves(cost) {
            figure = if is_guide { figure.guide(&name, &x, &y) } else { figure.line(&name, &x, &y) };
        }
        figure
    }
}

/// The rate of the method's theorem. A run that diverged has shown that its conditions do not hold.
fn theory(run: &Run) -> Option<Rate> {
    run.rate.filter(|_| !run.has_diverged())
}

fn rate_text(rate: Rate) -> Option<String> {
    match rate {
        Rate::Power(power) => Some(format!("k^{}", significant(-power, 3))),
        // Two digits of the distance from 1, which is what tells slow rates apart.
        Rate::Geometric(factor) => {
            Some(format!("{}^k", significant(factor, 2 + (-(1.0 - factor).log10()).clamp(0.0, 12.0) as usize)))
        }
        _ => None,
    }
}

impl Page {
    /// The verdict, the table and the three plots of a comparison.
    pub fn comparison(&mut self, comparison: &Comparison) -> &mut Self {
        let ((is_good, verdict), (header, rows)) = (comparison.verdict(), comparison.cells());
        self.verdict(is_good, &verdict).table(Table::new(&header, rows)).note(&format!(
            "The error is measured from {}, the lowest value known. “To 1e-6” counts the evaluations that cut it a \
             millionfold, without those that served only the trace. “Theory” is the rate that a theorem gives the \
             method, if the function is convex and the step short enough.",
            significant(comparison.optimum, 12)
        ));
        self.figures([Cost::Iterations, Cost::Evaluations, Cost::Time].map(|cost| comparison.figure(cost)))
    }
}
