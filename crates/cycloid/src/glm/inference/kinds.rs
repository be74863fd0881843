//! What the weights mean, which standard errors are wanted, and the choice of both by default.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::glm::tally::Tally;
use crate::glm::{Reach, Regression, choose};

/// Overdispersion is clear if its score is this many standard deviations, which chance gives about once in 160 fits,
/// and if it adds this share to the variance, below which the model's intervals still cover 94.4 %.
const CLEAR_SCORE: f64 = 2.5;
const CLEAR_EXCESS: f64 = 0.05;

/// What a row's weight says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WeightKind {
    /// It stands for this many observations.
    Frequency,
    /// It is one observation, whose variance is the usual one over its weight. The trials of a proportion are such.
    Precision,
    /// It is one observation, drawn with a chance of 1 over its weight.
    Sampling,
}

impl WeightKind {
    /// The name that all three interfaces use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Frequency => "frequency",
            Self::Precision => "precision",
            Self::Sampling => "sampling",
        }
    }
}

impl FromStr for WeightKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose("kind of weights", text, &[Self::Frequency, Self::Precision, Self::Sampling], Self::name)
    }
}

/// The kinds of standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Errors {
    /// Clustered if there are clusters, robust where the model's cannot be trusted, and otherwise the model's.
    Auto,
    /// From the inverse of the expected information, times the dispersion of a family that has one.
    Model,
    /// The same with Pearson's dispersion in every family.
    Quasi,
    /// The sandwich HC0, which holds whatever the variances are.
    Robust,
    /// The sandwich over clusters, times G/(G − 1)·(n − 1)/(n − k), which holds whatever the correlations within them are.
    Cluster,
}

impl Errors {
    /// The name that all three interfaces use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Model => "model",
            Self::Quasi => "quasi",
            Self::Robust => "robust",
            Self::Cluster => "cluster",
        }
    }
}

impl FromStr for Errors {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose("kind of errors", text, &[Self::Auto, Self::Model, Self::Quasi, Self::Robust, Self::Cluster], Self::name)
    }
}

impl Regression<'_> {
    pub(in crate::glm) fn default_weight_kind(&self) -> WeightKind {
        let summary = &self.profile.summary;
        let are_trials = summary.has_shares && summary.is_weighted && !summary.has_trials;
        let usual =
            if summary.has_whole_weights && !are_trials { WeightKind::Frequency } else { WeightKind::Precision };
        self.weight_kind.unwrap_or(usual)
    }

    /// Why the model's own errors cannot be trusted, if they cannot.
    pub(super) fn distrust(&self, kind: WeightKind, tally: &Tally) -> Option<String> {
        let summary = &self.profile.summary;
        if kind == WeightKind::Sampling {
            return Some("the weights are sampling weights".into());
        }
        if kind == WeightKind::Precision && matches!(self.profile.family.reach(), Reach::Slope(_)) {
            return Some("the weights do not scale the threshold for outliers".into());
        }
        if summary.has_shares && !summary.is_weighted {
            return Some("the target holds proportions of unknown trials".into());
        }
        let is_clear = |excess: &&crate::glm::tally::Excess| {
            excess.score > CLEAR_SCORE * excess.variance.sqrt() && excess.score > CLEAR_EXCESS * excess.weight
        };
        let excess = tally.excess.iter().find(is_clear)?;
        let ratio = 1.0 + excess.score / excess.weight;
        Some(format!("the target is overdispersed, with {ratio:.2} times the variance that the model allows"))
    }
}
