//! Standard errors, intervals and the likelihood of a fit without a penalty.

mod covariance;
mod kinds;

use covariance::{Covariance, Work};
pub use kinds::{Errors, WeightKind};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::factor::{Factor, Nullity};
use super::family::Scatter;
use super::hessian::Layout;
use super::separation::Outcome;
use super::tally::Tally;
use super::{Evaluator, Link, Loss, Regression, Request, Weighting};
use crate::error::require;
use crate::{Error, Objective, Threads};

/// With more degrees of freedom than this, Student's law is the normal one to five digits.
const MANY_DEGREES: f64 = 1e5;
const PERFECT: &str = "every row is predicted perfectly (no-minimiser), so no coefficient has a standard error";

/// What [`Regression::inference_with`] is asked for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct InferenceOptions<'a> {
    /// The kind of standard errors.
    pub errors: Errors,
    /// Each row's cluster, as any number.
    pub clusters: Option<&'a [usize]>,
    /// The confidence of the intervals.
    pub level: f64,
    /// What the weights mean, in place of what the model was told.
    pub weight_kind: Option<WeightKind>,
    /// Is asked now and then. If it says yes, the work ends with [`Interrupted`](crate::Interrupted).
    pub interrupt: Option<&'a dyn Fn() -> bool>,
}

impl Default for InferenceOptions<'_> {
    fn default() -> Self {
        Self { errors: Errors::Auto, clusters: None, level: 0.95, weight_kind: None, interrupt: None }
    }
}

impl InferenceOptions<'_> {
    /// Refuses what no fit of this family can give.
    pub fn validate(&self, loss: Loss) -> Result<(), Error> {
        let Self { errors, clusters, level, .. } = *self;
        require!(level > 0.0 && level < 1.0, "the level must lie between 0 and 1, not {level}");
        require!(errors != Errors::Cluster || clusters.is_some(), "clustered errors need the cluster of each row");
        require!(
            clusters.is_none() || !matches!(errors, Errors::Model | Errors::Quasi),
            "{} errors take no clusters; leave one of the two out",
            errors.name()
        );
        require!(
            errors != Errors::Quasi || loss.link() != Link::Softmax,
            "softmax has no quasi errors; ask for robust ones"
        );
        Ok(())
    }
}

/// The statistics of a maximum-likelihood fit. Under separation they are those of the rows that are not predicted
/// perfectly.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Inference {
    /// For each entry of x; NaN where the data do not determine the entry. Those of softmax belong to coefficients that
    /// sum to zero over the classes.
    #[serde(with = "crate::non_finite")]
    pub standard_errors: Vec<f64>,
    /// Their whole matrix, row after row; `None` beyond 4096 variables.
    #[serde(with = "crate::non_finite")]
    pub covariance: Option<Vec<f64>>,
    /// The two-sided p-value of each entry against 0.
    #[serde(with = "crate::non_finite")]
    pub p_values: Vec<f64>,
    /// The ends of each entry's interval.
    #[serde(with = "crate::non_finite")]
    pub intervals: Vec<(f64, f64)>,
    /// Their confidence.
    #[serde(with = "crate::non_finite")]
    pub level: f64,
    /// The degrees of freedom of Student's law behind both; infinite for the normal law.
    #[serde(with = "crate::non_finite")]
    pub degrees: f64,
    /// The kind of errors that was used, which is never [`Errors::Auto`].
    pub errors: Errors,
    /// What the weights were taken to mean, if there are any.
    pub weight_kind: Option<WeightKind>,
    /// Both in a sentence, with the reasons.
    pub description: String,
    /// Twice the log-likelihood's distance from that of a perfect fit; for `linear`, the sum of squared residuals.
    #[serde(with = "crate::non_finite")]
    pub deviance: f64,
    /// Pearson's estimate for quasi errors and for a family that has a dispersion; otherwise 1.
    #[serde(with = "crate::non_finite")]
    pub dispersion: f64,
    /// The rows, or the sum of their frequencies.
    #[serde(with = "crate::non_finite")]
    pub observations: f64,
    /// The observations less the independent variables.
    #[serde(with = "crate::non_finite")]
    pub residual_degrees: f64,
    /// NaN for a family without a likelihood, and for sampling weights.
    #[serde(with = "crate::non_finite")]
    pub log_likelihood: f64,
    /// Akaike's criterion. It counts an estimated setting as a parameter, but no dispersion.
    #[serde(with = "crate::non_finite")]
    pub aic: f64,
}

/// A fit, read for its statistics.
struct Analysis<'e> {
    evaluator: Evaluator<'e>,
    grad: Vec<f64>,
    tally: Tally,
    errors: Errors,
    reason: Option<String>,
    layout: Layout,
    factor: Factor,
}

impl Evaluator<'_> {
    fn tally(&mut self, x: &[f64], kind: WeightKind) -> Result<Tally, Error> {
        Ok(Tally::read(&self.ask_sums(x, &Request::Tally(kind))?.0))
    }
}

impl Tally {
    fn scatter(&self, rank: f64) -> Scatter {
        Scatter {
            observations: self.observations,
            rank,
            pearson: self.pearson,
            curvature: self.curvature / self.observations,
        }
    }
}

impl Analysis<'_> {
    /// Whether a Newton step, or the factor itself, hints that the fit has no end.
    fn may_be_separated(&mut self, x: &[f64]) -> Result<bool, Error> {
        let Self { evaluator, factor, grad, .. } = self;
        if !evaluator.may_separate() || evaluator.may_hide_separation(x, evaluator.profile.is_plain(factor))? {
            return Ok(evaluator.may_separate());
        }
        let (step, _) = evaluator.newton_step(grad, &evaluator.unpenalised(), factor);
        Ok(evaluator.ask(x, &Request::Product { direction: step.into(), sampling: None })?.1[1] > 0.0)
    }
}

impl Regression<'_> {
    /// The statistics of the fit x, which must be the optimum of a model with no penalty and no bounds, or the end of a
    /// run that found it to have none.
    pub fn inference(&self, x: &[f64], threads: &Threads) -> Result<Inference, Error> {
        self.inference_with(x, &InferenceOptions::default(), threads)
    }

    /// The same with a choice of errors.
    pub fn inference_with(&self, x: &[f64], options: &InferenceOptions, threads: &Threads) -> Result<Inference, Error> {
        self.require_point(x)?;
        require!(!self.is_restricted(), "standard errors need a fit without a penalty, signs or bounds");
        options.validate(self.loss())?;
        let (kind, work) =
            (options.weight_kind.unwrap_or(self.default_weight_kind()), Work { threads, interrupt: options.interrupt });
        let mut evaluator = self.evaluator(threads);
        let whole = evaluator.active_part(x, &evaluator.unpenalised());
        let is_perfect = self.loss().is_classifier() && evaluator.try_direction(x, &whole)? == Outcome::HelpsAll;
        require!(!is_perfect, "{PERFECT}");
        let mut analysis = self.analyse(evaluator, x, options, &work)?;
        if analysis.may_be_separated(x)?
            && let Some(direction) = analysis.evaluator.separating_direction(x)?
        {
            analysis = self.analyse(self.evaluator_in_limit(Some(direction), threads), x, options, &work)?;
        }
        let Analysis { mut evaluator, tally, errors, reason, layout, factor, .. } = analysis;
        require!(tally.observations > 0.0, "{PERFECT}");

        let parameters = factor.is_determined.iter().filter(|&&is| is).count() as f64;
        let scatter = tally.scatter(parameters / (self.outputs() - 1).max(1) as f64);
        let (own, residual_degrees) =
            (self.profile.family.dispersion(&scatter), (scatter.observations - scatter.rank).max(0.0));
        let estimated = own.or((errors == Errors::Quasi).then(|| scatter.pearson_dispersion()));
        let (mut degrees, mut covariance) =
            (estimated.map_or(f64::INFINITY, |_| residual_degrees), Covariance::new(&factor, &work)?);
        let mut description = describe(errors, reason);
        let scale = match (errors, options.clusters) {
            (_, Some(clusters)) => {
                let count = covariance.add_clusters(&evaluator, x, Some(clusters), kind, &work)? as f64;
                require!(count >= 2.0, "clustered errors need at least 2 clusters");
                (degrees, description) = (count - 1.0, format!("{description} in {count} groups"));
                count / (count - 1.0) * (tally.observations - 1.0) / (tally.observations - parameters)
            }
            (Errors::Robust, None) if self.outputs() > 1 => {
                covariance.add_clusters(&evaluator, x, None, kind, &work).map(|_| 1.0)?
            }
            (Errors::Robust, None) => covariance.add_scores(&mut evaluator, x, &layout, kind, &work).map(|()| 1.0)?,
            _ => estimated.unwrap_or(1.0),
        };
        let scale = if residual_degrees > 0.0 || (errors == Errors::Model && own.is_none()) { scale } else { f64::NAN };
        let (variances, covariance) = covariance.finish(&self.profile, scale / self.profile.weight, &work)?;
        let standard_errors: Vec<f64> = variances.iter().map(|variance| variance.abs().sqrt()).collect();

        let (law, mut values) = (Law::new(degrees), x.to_vec());
        self.profile.remove_common_part(&mut values, true);
        let (reach, entries) = (law.quantile(0.5 + 0.5 * options.level), || values.iter().zip(&standard_errors));
        let log_likelihood = if kind == WeightKind::Sampling {
            f64::NAN
        } else {
            self.log_likelihood(&mut evaluator, x, kind, &tally, own)?
        };
        let is_weighted =
            self.profile.summary.is_weighted && !(self.profile.summary.has_trials && kind == WeightKind::Frequency);
        if is_weighted {
            description += self.describe_weights(kind);
        }
        Ok(Inference {
            p_values: entries().map(|(value, error)| law.two_sided(value / error)).collect(),
            intervals: entries().map(|(value, error)| (value - reach * error, value + reach * error)).collect(),
            standard_errors,
            covariance,
            level: options.level,
            degrees,
            errors,
            weight_kind: is_weighted.then_some(kind),
            description,
            deviance: tally.deviance.max(0.0),
            dispersion: estimated.unwrap_or(1.0),
            observations: tally.observations,
            residual_degrees,
            log_likelihood,
            aic: 2.0 * (parameters + f64::from(self.estimate.is_some()) - log_likelihood),
        })
    }

    fn analyse<'e>(
        &self,
        mut evaluator: Evaluator<'e>,
        x: &[f64],
        options: &InferenceOptions,
        work: &Work,
    ) -> Result<Analysis<'e>, Error> {
        work.poll()?;
        let (kind, mut grad) = (options.weight_kind.unwrap_or(self.default_weight_kind()), x.to_vec());
        evaluator.eval(x, Some(&mut grad))?;
        let mut tally = evaluator.tally(x, kind)?;
        let reason =
            self.distrust(kind, &tally).filter(|_| options.errors == Errors::Auto && options.clusters.is_none());
        let errors = match options.errors {
            _ if options.clusters.is_some() => Errors::Cluster,
            Errors::Auto if reason.is_some() => Errors::Robust,
            Errors::Auto => Errors::Model,
            asked => asked,
        };
        // A sandwich holds under any variance only with the curvature that was observed.
        let weighting =
            if matches!(errors, Errors::Model | Errors::Quasi) { Weighting::Information } else { Weighting::Exact };
        let is_active = evaluator.unpenalised();
        let layout = evaluator.split(&is_active, false).or_else(|| evaluator.split(&is_active, true));
        let layout =
            layout.ok_or_else(|| Error::Input(format!("{} variables are too many for standard errors", x.len())))?;
        let factor = evaluator.factor(x, &is_active, &layout, &weighting)?;
        let factor = factor.ok_or_else(|| Error::Input("the curvature at this point is not finite".into()))?;
        require!(factor.nullity != Nullity::Unresolved, "some columns are too nearly collinear for standard errors");
        if !factor.weak.is_empty() {
            evaluator.is_always_precise = true;
            evaluator.eval(x, Some(&mut grad))?;
            tally = evaluator.tally(x, kind)?;
        }
        work.poll()?;
        Ok(Analysis { evaluator, grad, tally, errors, reason, layout, factor })
    }

    fn log_likelihood(
        &self,
        evaluator: &mut Evaluator,
        x: &[f64],
        kind: WeightKind,
        tally: &Tally,
        dispersion: Option<f64>,
    ) -> Result<f64, Error> {
        // Only the normal law has the most likely dispersion in closed form.
        let most_likely = self.profile.is_quadratic().then(|| tally.deviance / tally.observations);
        let dispersion = most_likely.or(dispersion).unwrap_or(1.0);
        let (_, [peak, _]) = evaluator.ask_sums(x, &Request::Peak { kind, dispersion })?;
        Ok(peak - 0.5 * tally.deviance / dispersion)
    }

    fn describe_weights(&self, kind: WeightKind) -> &'static str {
        match kind {
            WeightKind::Frequency => "; the weights count as frequencies",
            WeightKind::Precision if self.profile.summary.has_shares => "; the weights count as trials",
            WeightKind::Precision => "; the weights count as precisions",
            WeightKind::Sampling => "; the weights count as sampling weights",
        }
    }

    /// See [`Model::dispersion`](crate::Model::dispersion).
    pub(super) fn temperature(&self, x: &[f64], threads: &Threads) -> Result<f64, Error> {
        let mut evaluator = self.evaluator(threads);
        evaluator.eval(x, None)?;
        let rank = evaluator.unpenalised().into_iter().filter(|&is| is).count();
        let temperature =
            self.profile.family.temperature(&evaluator.tally(x, self.default_weight_kind())?.scatter(rank as f64));
        require!(
            temperature.is_normal(),
            "the fit leaves no residuals from which to estimate the dispersion; give a temperature"
        );
        Ok(temperature)
    }
}

fn describe(errors: Errors, reason: Option<String>) -> String {
    let kind = match errors {
        Errors::Auto | Errors::Model => "the model's standard errors",
        Errors::Quasi => "quasi-likelihood standard errors",
        Errors::Robust => "robust (HC0) standard errors",
        Errors::Cluster => "standard errors clustered",
    };
    reason.map_or_else(|| kind.into(), |reason| format!("{kind}, because {reason}"))
}

/// The law of an estimate over its standard error.
enum Law {
    Normal,
    Student(StudentsT),
    Unknown,
}

impl Law {
    fn new(degrees: f64) -> Self {
        if degrees > MANY_DEGREES {
            Self::Normal
        } else {
            StudentsT::new(0.0, 1.0, degrees).map_or(Self::Unknown, Self::Student)
        }
    }

    fn two_sided(&self, statistic: f64) -> f64 {
        match self {
            Self::Normal => libm::erfc(statistic.abs() / std::f64::consts::SQRT_2),
            Self::Student(law) if !statistic.is_nan() => 2.0 * law.sf(statistic.abs()),
            Self::Student(_) | Self::Unknown => f64::NAN,
        }
    }

    fn quantile(&self, probability: f64) -> f64 {
        match self {
            Self::Normal => Normal::standard().inverse_cdf(probability),
            Self::Student(law) => law.inverse_cdf(probability),
            Self::Unknown => f64::NAN,
        }
    }
}
