//! `fit --path` and `fit --cv`: the fits along a decreasing penalty, and the choice among them.

use std::sync::Mutex;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid::Solution;
use cycloid::model::{CrossValidation, CvRule, Folds, PathPlan, Penalties, Penalty, Regression};

use crate::error::{Result, require};
use crate::job::{Job, SolveFlags};
use crate::output::text::counted;
use crate::signals;

/// More penalties or folds than this are a typing error.
const MOST: i64 = 10_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing the penalty")]
pub(super) struct PathFlags {
    /// Fit along a falling penalty, in the proportion of --l1 to --l2 (l1 alone, and the model is the last fit, if neither is given)
    #[arg(long)]
    path: bool,
    /// Choose the penalty on that path by K-fold cross-validation
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..=MOST))]
    cv: Option<u16>,
    /// The same with your own folds: the values of this column
    #[arg(long, value_name = "COLUMN")]
    pub folds: Option<String>,
    /// The penalty with the least held-out deviance, or the strongest within one standard error of it [default: min]
    #[arg(long, value_name = "RULE", value_parser = rules())]
    cv_rule: Option<CvRule>,
    /// How many penalties the path has
    #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u16).range(2..=MOST))]
    path_length: u16,
}

fn rules() -> impl TypedValueParser<Value = CvRule> {
    PossibleValuesParser::new(["min", "1se"]).try_map(|name| name.parse())
}

impl PathFlags {
    pub(super) fn is_wanted(&self) -> bool {
        self.path || self.cv.is_some() || self.folds.is_some()
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.cv_rule.is_none() || self.cv.is_some() || self.folds.is_some(),
            "--cv-rule needs --cv or --folds"
        );
        Ok(())
    }

    /// `labels` are those of --folds.
    fn plan(&self, labels: Option<Vec<usize>>, seed: u64) -> Result<PathPlan> {
        let mut plan = PathPlan::new(Penalties::Chosen(self.path_length.into()));
        let count = labels.as_ref().map(|labels| labels.iter().max().map_or(0, |last| last + 1));
        if let (Some(asked), Some(count)) = (self.cv, count) {
            require!(usize::from(asked) == count, "--folds has {count} folds, not {asked}; leave out --cv");
        }
        require!(count.is_none_or(|count| count <= MOST as usize), "--folds is past the limit of {MOST} folds");
        plan.folds = labels.map(Folds::Labels).or(self.cv.map(|count| Folds::Random { count: count.into(), seed }));
        plan.rule = self.cv_rule.unwrap_or(plan.rule);
        Ok(plan)
    }
}

pub(super) struct PenaltyPath {
    /// Each penalty with its fit. There is at least one.
    pub points: Vec<(Penalty, Solution)>,
    /// The number of folds and their verdict.
    pub validation: Option<(usize, CrossValidation)>,
}

impl PenaltyPath {
    /// Follows the path, and gives the model as it was fitted there. An interruption keeps the part that is done.
    pub(super) fn trace<'a>(
        model: &Regression<'a>,
        flags: &PathFlags,
        labels: Option<Vec<usize>>,
        solve: &SolveFlags,
        job: &mut Job,
    ) -> Result<(Self, Regression<'a>)> {
        let plan = flags.plan(labels, job.seed())?;
        let folds = match &plan.folds {
            Some(Folds::Labels(labels)) => labels.iter().max().map_or(0, |last| last + 1),
            _ => flags.cv.map_or(0, usize::from),
        };
        let (progress, total) = (Mutex::new((job.meter("path"), 0)), usize::from(flags.path_length) * (1 + folds));
        let fit = |model: &Regression, start: &[f64]| {
            if let Ok((meter, begun)) = progress.lock().as_deref_mut() {
                *begun = total.min(*begun + 1);
                meter.show(|| ((*begun - 1) as f64 / total as f64, format!("fit {begun} of {total}")));
            }
            job.run_aside(solve, cycloid::solve(model).start(start))
        };
        let path = model.trace(&plan, &job.threads(), fit)?;
        drop(progress);
        let (penalties, solutions) = (path.penalties, path.fits);
        let validation = path.validation.map(|verdict| (verdict.scores.len(), verdict));
        let failures = solutions.iter().filter(|solution| !solution.success()).count()
            + validation.as_ref().map_or(0, |(_, verdict)| verdict.unconverged);
        if failures > 0 && !signals::interrupted() {
            job.warn(format!("{} along the path did not converge", counted(failures, "fit")));
        }
        if validation.as_ref().is_some_and(|(_, verdict)| verdict.best + 1 == penalties.len()) {
            job.warn("the weakest penalty of the path predicts best, so a weaker one or none may do better still");
        }
        Ok((Self { points: penalties.into_iter().zip(solutions).collect(), validation }, path.model))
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
