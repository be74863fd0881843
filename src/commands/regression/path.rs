//! `fit --path` and `fit --cv`: the fits along a decreasing penalty, and the choice among them.

use std::cell::Cell;

use cycloid::Solution;
use cycloid::model::{CrossValidation, Penalty, Regression};

use crate::error::Result;
use crate::job::{Job, SolveFlags};
use crate::output::text::counted;
use crate::signals;

/// More penalties or folds than this are a typing error.
const MOST: i64 = 10_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing the penalty")]
pub(super) struct PathFlags {
    /// Also fit along a falling penalty, in the proportion of --l1 to --l2 (l1 alone if neither is given)
    #[arg(long)]
    path: bool,
    /// Choose the penalty on that path by K-fold cross-validation
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..=MOST))]
    cv: Option<u16>,
    /// How many penalties the path has
    #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u16).range(2..=MOST))]
    path_length: u16,
}

impl PathFlags {
    pub(super) fn is_wanted(&self) -> bool {
        self.path || self.cv.is_some()
    }
}

pub(super) struct PenaltyPath {
    /// Each penalty with its fit. There is at least one.
    pub points: Vec<(Penalty, Solution)>,
    /// The number of folds and their verdict.
    pub validation: Option<(usize, CrossValidation)>,
}

impl PenaltyPath {
    /// Follows the path if the flags ask for it. An interruption keeps the part that is done.
    pub(super) fn trace(
        model: &Regression,
        flags: &PathFlags,
        solve: &SolveFlags,
        job: &mut Job,
    ) -> Result<Option<Self>> {
        if !flags.is_wanted() {
            return Ok(None);
        }
        let folds = flags.cv.map(usize::from);
        let penalties = model.penalties(flags.path_length.into(), &job.threads())?;
        let (meter, done, total) = (job.meter("path"), Cell::new(0), penalties.len() * (1 + folds.unwrap_or(0)));
        let fit = |model: &Regression, start: &[f64]| {
            meter.show(|| (done.get() as f64 / total as f64, format!("fit {} of {total}", done.get() + 1)));
            done.set(done.get() + 1);
            job.run_aside(solve, cycloid::solve(model).start(start))
        };
        let solutions = model.path(&penalties, fit)?;
        let validation = match folds {
            Some(folds) if !signals::interrupted() => {
                Some(model.cross_validate(&penalties, (folds, job.seed()), &job.threads(), fit))
            }
            _ => None,
        };
        drop(meter);
        let validation = folds.zip(validation.filter(|_| !signals::interrupted()).transpose()?);
        let failures = solutions.iter().filter(|solution| !solution.success()).count()
            + validation.as_ref().map_or(0, |(_, verdict)| verdict.unconverged);
        if failures > 0 && !signals::interrupted() {
            job.warn(format!("{} along the path did not converge", counted(failures, "fit")));
        }
        if validation.as_ref().is_some_and(|(_, verdict)| verdict.best + 1 == penalties.len()) {
            job.warn("the weakest penalty of the path predicts best, so a weaker one or none may do better still");
        }
        Ok(Some(Self { points: penalties.into_iter().zip(solutions).collect(), validation }))
    }

    /// The point to report: the one that cross-validation chose, none if the user asked for a penalty of their own,
    /// and otherwise the last.
    pub(super) fn choice(&self, has_own_penalty: bool) -> Option<(Penalty, &Solution)> {
        let point = match &self.validation {
            Some((_, verdict)) => self.points.get(verdict.best),
            None if has_own_penalty && !signals::interrupted() => None,
            None => self.points.last(),
        };
        point.map(|(penalty, solution)| (*penalty, solution))
    }
}
