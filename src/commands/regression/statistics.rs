//! The standard errors of `fit`: their flags, and the decision whether there are any.

use std::time::{Duration, Instant};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid::model::{Errors, Inference, InferenceOptions, Loss, Regression};
use cycloid::{Error, Interrupted, Reason, Solution};

use crate::error::{Result, require};
use crate::job::Job;
use crate::signals;

#[derive(clap::Args)]
#[command(next_help_heading = "Standard errors")]
pub(super) struct StatisticsFlags {
    /// Their kind; auto takes robust ones where the model's cannot be trusted [default: auto]
    #[arg(long, value_name = "KIND", value_parser = kinds())]
    errors: Option<Errors>,
    /// Allow for any correlation among rows that share a value of this column
    #[arg(long, value_name = "COLUMN")]
    pub cluster: Option<String>,
    /// The confidence of the intervals [default: 0.95]
    #[arg(long, value_name = "P")]
    level: Option<f64>,
    /// Show e^coefficient: ratios of odds, rates or means
    #[arg(long)]
    pub exp: bool,
}

fn kinds() -> impl TypedValueParser<Value = Errors> {
    PossibleValuesParser::new(["auto", "model", "quasi", "robust", "cluster"]).try_map(|name| name.parse())
}

impl StatisticsFlags {
    /// Refuses what cannot be had, before the work starts.
    pub(super) fn check(&self, loss: Loss, is_restricted: bool) -> Result<()> {
        let is_asked = self.errors.is_some() || self.cluster.is_some() || self.level.is_some();
        require!(
            !(is_asked && is_restricted),
            "--errors, --cluster and --level need a fit without a penalty or bounds, which has standard errors"
        );
        require!(
            !(self.exp && loss.has_identity_link()),
            "the coefficients of {} are no logarithms; leave out --exp",
            loss.name()
        );
        let clusters = self.cluster.as_ref().map(|_| &[][..]);
        Ok(self.options(clusters).validate(loss)?)
    }

    fn options<'a>(&self, clusters: Option<&'a [usize]>) -> InferenceOptions<'a> {
        let mut options = InferenceOptions::default();
        options.errors = self.errors.unwrap_or(options.errors);
        options.level = self.level.unwrap_or(options.level);
        options.clusters = clusters;
        options
    }

    /// The statistics of a fit that has any, if they are done by the deadline.
    pub(super) fn infer(
        &self,
        model: &Regression,
        solution: &Solution,
        clusters: Option<&[usize]>,
        deadline: Option<Instant>,
        job: &mut Job,
    ) -> Option<Inference> {
        if model.is_restricted() || !matches!(solution.reason, Reason::Converged | Reason::NoMinimiser) {
            return None;
        }
        let is_over = || signals::interrupted() || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let mut options = self.options(clusters);
        options.interrupt = Some(&is_over);
        match model.inference_with(&solution.x, &options, &job.threads()) {
            Ok(inference) => return Some(inference),
            Err(Error::User(cause)) if cause.is::<Interrupted>() && !signals::interrupted() => {
                job.warn("no standard errors: --max-time ran out before they were done");
            }
            Err(cause) if solution.success() => job.warn(format!("no standard errors: {cause}")),
            Err(_) => {}
        }
        None
    }
}

/// When this many seconds from now are over.
pub(super) fn deadline(seconds: Option<f64>) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds?).ok()?)
}
