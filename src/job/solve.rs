//! The one path by which a command runs a solve and reports it.

use std::ops::ControlFlow;

use cycloid::{Progress, Reason, Solution, Solver};
use serde_json::{Value, json};

use super::{Answer, Job, SolveFlags, Status};
use crate::error::{Result, require};
use crate::output::{OutputFile, text};
use crate::report::{Comparison, MOST_DRAWN_VARIABLES, Page, Run};
use crate::signals;

/// The accuracy by which the progress bar is scaled unless the user sets one.
const USUAL_TOL: f64 = 1e-8;

/// The runs of the methods that were asked for. There is at least one.
pub(crate) struct Solved {
    runs: Vec<Run>,
    solutions: Vec<Solution>,
    /// The value that `auto` reaches, where no method of a comparison found the optimum.
    reference: Option<f64>,
}

impl Solved {
    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The solution that the command goes on with: the lowest of those that succeeded, or else the lowest.
    pub(crate) fn best(&self) -> &Solution {
        let rank = |solution: &Solution| (!solution.success(), solution.fun.is_nan(), solution.fun);
        self.solutions
            .iter()
            .fold(&self.solutions[0], |best, other| if rank(other) < rank(best) { other } else { best })
    }

    fn status(&self) -> Status {
        if self.solutions.iter().any(|solution| solution.reason == Reason::Interrupted) {
            Status::Interrupted
        } else if self.best().success() {
            Status::Succeeded
        } else {
            Status::FellShort
        }
    }
}

impl Job<'_> {
    /// Checks the methods and the checkpoint. A solve does so itself; call it sooner if long work comes first.
    pub(crate) fn check_solve(&mut self, flags: &SolveFlags) -> Result<()> {
        let methods = flags.methods();
        methods.iter().try_for_each(|method| cycloid::method::check(method))?;
        require!(
            flags.schedule.is_none() || methods.iter().any(|method| flags.schedule_for(method).is_some()),
            "--schedule needs a method that follows one: symplectic, euler or runge-kutta, without its own p, C or schedule"
        );
        flags.schedule.iter().try_for_each(|text| cycloid::schedule::parse(text).map(drop))?;
        require!(methods.len() == 1 || flags.checkpoint.is_none(), "--checkpoint holds one run; give --method once");
        if let Some(path) = flags.checkpoint.as_deref().filter(|_| !self.has_checkpoint) {
            let file = OutputFile::check(path)?;
            require!(!file.is_standard_output(), "--checkpoint needs a file, not standard output");
            self.claim(&file)?;
            self.has_checkpoint = true;
        }
        Ok(())
    }

    /// Runs the solve that `problem` sets up, once for each `--method`. Its options, method and hooks are set here.
    pub(crate) fn solve<'a>(&mut self, flags: &SolveFlags, problem: impl FnMut() -> Solver<'a>) -> Result<Solved> {
        self.solve_drawn(flags, usize::MAX, problem)
    }

    /// As [`solve`](Self::solve), but keeps the iterates if there is a report and the variables are few enough to draw.
    pub(crate) fn solve_drawn<'a>(
        &mut self,
        flags: &SolveFlags,
        variables: usize,
        mut problem: impl FnMut() -> Solver<'a>,
    ) -> Result<Solved> {
        self.check_solve(flags)?;
        let (mut runs, mut solutions) = (Vec::new(), Vec::new());
        for method in flags.methods() {
            let mut solver =
                flags.choose(problem(), method).options(flags.options(self.flags)).interrupt(signals::interrupted);
            if self.wants_report() && variables <= MOST_DRAWN_VARIABLES {
                solver = solver.keep_iterates();
            }
            let solution = self.metered(flags, method, solver).run()?;
            solution.warnings.iter().for_each(|warning| self.warn(warning));
            runs.push(Run::new(method, &solution));
            solutions.push(solution);
            if signals::interrupted() {
                break;
            }
        }
        let reference = Comparison::reference_time(&runs)
            .filter(|_| runs.len() > 1 && !signals::interrupted())
            .and_then(|seconds| {
                let mut options = flags.options(self.flags);
                (options.tol, options.max_iterations, options.max_time) = (None, None, Some(seconds));
                let solution = problem().options(options).interrupt(signals::interrupted).run().ok()?;
                solution.success().then_some(solution.fun)
            });
        Ok(Solved { runs, solutions, reference })
    }

    /// Runs a solve that prepares the one to be reported: with the user's options and first method, but no checkpoint.
    pub(crate) fn run_aside(&self, flags: &SolveFlags, solver: Solver) -> Result<Solution, cycloid::Error> {
        let mut options = flags.options(self.flags);
        options.checkpoint = None;
        flags.choose(solver, flags.methods()[0]).options(options).interrupt(signals::interrupted).run()
    }

    fn metered<'a>(&self, flags: &SolveFlags, method: &str, solver: Solver<'a>) -> Solver<'a> {
        let meter = self.meter(method);
        let (digits, budget) = (-flags.tol.unwrap_or(USUAL_TOL).ln(), flags.max_iter);
        let mut first_gap = None;
        solver.callback(move |now: &Progress| {
            first_gap = first_gap.or(now.gap);
            meter.show(|| {
                let certified = first_gap.zip(now.gap).map_or(0.0, |(first, gap)| (first / gap).ln() / digits);
                let spent = budget.map_or(0.0, |budget| now.nit as f64 / budget as f64);
                let gap = now.gap.map(|gap| format!(", gap {}", text::significant(gap, 2))).unwrap_or_default();
                (certified.max(spent), format!("iteration {}, objective {}{gap}", now.nit, text::number(now.fun)))
            });
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Delivers a solve: the command's own answer, then the verdict, and the comparison if several methods ran.
    /// The fields of `answer.json` are added to the result's, and replace those of the same name.
    pub(crate) fn finish_solve(
        self,
        solved: &Solved,
        answer: Answer,
        illustrate: impl FnOnce(&mut Page) -> Result<()>,
    ) -> Result<Status> {
        let best = solved.best();
        let mut text = format!("{}\n{}", answer.text, verdict(best));
        let mut json = if self.flags.json { fields(best, answer.json) } else { json!({}) };
        let comparison = Comparison::new(&solved.runs, solved.reference);
        if solved.runs.len() > 1 {
            text = format!("{text}\n{}", comparison.text());
            json["runs"] = comparison.json();
        }
        self.finish(solved.status(), Answer { text, json }, |page| {
            illustrate(if let [run] = solved.runs() { page.run(run) } else { page.comparison(&comparison) })
        })
    }
}

fn verdict(solution: &Solution) -> String {
    let counts = solution.counts;
    let work =
        [(solution.nit, "iteration"), (counts.nfev, "value"), (counts.njev, "gradient"), (counts.nhev, "Hessian")];
    let work: Vec<String> = work.iter().filter(|item| item.0 > 0).map(|&(n, noun)| text::counted(n, noun)).collect();
    let seconds = solution.trace.time.last().copied().unwrap_or(0.0);
    let facts = [
        Some(("status", format!("{}: {}", solution.reason.name(), solution.message))),
        Some(("objective", text::significant(solution.fun, 12))),
        solution.gap.map(|gap| ("gap", format!("{} (proven bound on the error)", text::significant(gap, 2)))),
        solution.violation.map(|most| ("violation", format!("{} (the largest)", text::significant(most, 2)))),
        solution.curvature.map(|least| ("curvature", format!("{} (the least found)", text::number(least)))),
        Some(("method", solution.method.clone())),
        Some(("work", format!("{}; {} s", work.join(", "), text::significant(seconds, 2)))),
    ];
    text::facts(facts.into_iter().flatten())
}

/// The result's fields. JSON has no NaN or infinity, so those become `null`.
fn fields(solution: &Solution, own: Value) -> Value {
    let Value::Object(own) = own else { return own };
    let trace = &solution.trace;
    let counts = |count: fn(&cycloid::Counts) -> usize| trace.counts.iter().map(count).collect::<Vec<_>>();
    let mut fields: Value =
        cycloid_kit::fields::of(solution).iter().map(|(name, field)| (*name, json!(field))).collect();
    if !own.contains_key("x") {
        fields["x"] = solution.x.as_slice().into();
    }
    own.into_iter().for_each(|(name, value)| fields[name] = value);
    fields["trace"] = json!({
        "fun": trace.fun,
        "gap": trace.gap,
        "nfev": counts(|counts| counts.nfev),
        "njev": counts(|counts| counts.njev),
        "nhev": counts(|counts| counts.nhev),
        "time": trace.time,
    });
    fields
}
