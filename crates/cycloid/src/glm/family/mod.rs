//! The families: how a margin z is scored against a target y. Each is one file, and one row of the table below.

mod gamma;
mod huber;
mod linear;
mod logistic;
mod negative_binomial;
mod poisson;
mod softmax;
mod tweedie;

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::kernel::loss::Observed;
use crate::{Error, UserError};

macro_rules! families {
    ($($(#[$doc:meta])* $variant:ident => $file:ident,)+) => {
        /// What a regression predicts, and so how it scores a margin z against a target y.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Loss {
            $($(#[$doc])* $variant,)+
        }

        impl Loss {
            /// Every family.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub(crate) fn traits(self) -> &'static Traits {
                match self {
                    $(Self::$variant => &$file::TRAITS,)+
                }
            }
        }
    };
}

families! {
    /// A number: ½(y − z)².
    Linear => linear,
    /// One of two labels, of which the larger is y = 1, or a proportion y of some trials: log(1 + eᶻ) − yz.
    Logistic => logistic,
    /// One of several labels, each with its own margin: the cross-entropy.
    Softmax => softmax,
    /// A count or a rate: eᶻ − yz.
    Poisson => poisson,
    /// A positive amount whose spread grows as its mean eᶻ: ye⁻ᶻ + z.
    Gamma => gamma,
    /// An amount that may be exactly 0, with the mean μ = eᶻ and a variance in proportion to μᵖ. The setting is p.
    Tweedie => tweedie,
    /// A count with the mean μ = eᶻ and the variance μ + αμ². The setting is α.
    NegativeBinomial => negative_binomial,
    /// A number with outliers: ½(y − z)² while |y − z| ≤ δ, and linear beyond. The setting is δ.
    Huber => huber,
}

/// What is known of a family before its setting is.
pub struct Traits {
    pub name: &'static str,
    pub link: Link,
    pub targets: Targets,
    pub setting: Option<Setting>,
    /// From the setting, which a family without one ignores.
    pub make: fn(f64) -> Arc<dyn Family>,
}

/// How the margin follows from the mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The loss is then a function of z − y alone.
    Identity,
    Log,
    Logit,
    Softmax,
}

/// The targets that a family accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Targets {
    Any,
    /// With the word for them, such as "counts".
    NonNegative(&'static str),
    Positive,
    Labels,
}

/// A family's own number.
pub struct Setting {
    pub name: &'static str,
    /// It lies strictly between these.
    pub range: (f64, f64),
    /// Its value unless one is given; `None` if it is then [estimated](Family::estimate).
    pub default: Option<f64>,
}

/// For which u a row's slope may be moved from ℓ′ to ℓ′ + ℓ″u at a Fenchel-Young gap of at most ⅔·ℓ″u².
///
/// If |ℓ‴| ≤ ℓ″, then ℓ″ changes by no more than ℓ′ does. The gap is then at most ∫₀ᵘ ℓ″(u − t)/(1 − t) dt, which is
/// below 0.62·ℓ″u² for |u| ≤ ½, and the new slope is one that the loss really takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Any u: the loss is quadratic.
    Unlimited,
    /// |u| up to this.
    Within(f64),
    /// The loss is ½(z − y)² while |z − y| is within this, and linear beyond. Any u that keeps the slope within it.
    Slope(f64),
}

impl Reach {
    /// That of a loss with |ℓ‴| ≤ ℓ″.
    pub const SELF_CONCORDANT: Self = Self::Within(0.5);
}

/// Sums over the rows of a fit, from which the dispersion follows.
pub struct Scatter {
    pub observations: f64,
    /// The variables that the data determine.
    pub rank: f64,
    /// Σ s·ℓ′²/information: Pearson's statistic.
    pub pearson: f64,
    /// The mean of ℓ″.
    pub curvature: f64,
}

impl Scatter {
    pub fn pearson_dispersion(&self) -> f64 {
        if self.observations > self.rank { self.pearson / (self.observations - self.rank) } else { f64::NAN }
    }
}

/// The rows of a fit, as a family sees them when it estimates its setting.
pub trait Residuals {
    fn mean_target(&self) -> f64;

    /// A size below which z − y is lost in the fit's own error.
    fn resolution(&self) -> f64;

    /// The weighted median of |z − y|.
    fn median_size(&mut self) -> Result<f64, UserError>;

    /// The weighted sums of [`Family::setting_derivatives`] at this setting.
    fn derivatives(&mut self, setting: f64) -> Result<[f64; 2], UserError>;
}

/// A convex loss ℓ(z, y). It is minus the log-likelihood, up to the dispersion and terms without z.
pub trait Family: Send + Sync {
    /// Replaces a block's margins by s·ℓ′, and writes s·ℓ″ (or the probabilities of softmax). Returns Σ s·ℓ and Σ s·ℓ′².
    fn differentiate(&self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2];

    /// What the certificate may do to a row. Every family must prove its own.
    fn reach(&self) -> Reach;

    /// The loss of a perfect prediction.
    fn least_loss(&self, y: f64) -> f64;

    /// The expectation of ℓ″ over the targets, if ℓ″ depends on the target.
    fn information(&self, _z: f64) -> Option<f64> {
        None
    }

    /// The log-density of y when it is predicted perfectly, for a weight over the dispersion; NaN if there is none.
    fn peak(&self, y: f64, precision: f64) -> f64;

    /// The factor on the inverse information that gives the covariance, if it is not known to be 1.
    fn dispersion(&self, _scatter: &Scatter) -> Option<f64> {
        None
    }

    /// The temperature at which the loss gives a posterior with that covariance.
    fn temperature(&self, scatter: &Scatter) -> f64 {
        self.dispersion(scatter).unwrap_or(1.0)
    }

    /// The c of a variance μ + cμ² that the mean fixes, so that the data may be more dispersed than the model.
    fn variance_curvature(&self) -> Option<f64> {
        None
    }

    /// The best setting for a fit's margins, if the family estimates it.
    fn estimate(&self, _residuals: &mut dyn Residuals) -> Result<Option<f64>, UserError> {
        Ok(None)
    }

    /// The first two derivatives of a row's log-likelihood in the logarithm of the setting.
    fn setting_derivatives(&self, _z: f64, _y: f64) -> [f64; 2] {
        [0.0; 2]
    }
}

impl Loss {
    /// The name that all three interfaces use.
    pub fn name(self) -> &'static str {
        self.traits().name
    }

    /// Whether the targets are labels.
    pub fn is_classifier(self) -> bool {
        self.traits().targets == Targets::Labels
    }

    /// Whether the margin is the logarithm of the mean, so that an exposure is an offset and e^coefficient a ratio.
    pub fn has_log_link(self) -> bool {
        self.link() == Link::Log
    }

    /// Whether the margin is the mean itself.
    pub fn has_identity_link(self) -> bool {
        self.link() == Link::Identity
    }

    /// What a target must be, if this number is not one.
    pub fn refusal(self, y: f64) -> Option<String> {
        match self.traits().targets {
            Targets::NonNegative(word) if y < 0.0 => Some(format!("{} needs {word} of 0 or more", self.name())),
            Targets::Positive if y <= 0.0 => {
                Some(format!("{} needs amounts above 0 (tweedie allows 0 too)", self.name()))
            }
            _ => None,
        }
    }

    /// The name of the family's own [setting](crate::model::RegressionBuilder::setting), if it has one.
    pub fn setting_name(self) -> Option<&'static str> {
        self.traits().setting.as_ref().map(|setting| setting.name)
    }

    pub(crate) fn link(self) -> Link {
        self.traits().link
    }

    /// The margins of each row.
    pub(crate) fn outputs(self, classes: usize) -> usize {
        if self.link() == Link::Softmax { classes } else { 1 }
    }

    /// The setting that is given or usual; `None` if it is to be estimated.
    pub(crate) fn known_setting(self, given: Option<f64>) -> Result<Option<f64>, Error> {
        let Some(Setting { name, range: (lower, upper), default }) = self.traits().setting else {
            require!(given.is_none(), "{} has no setting of its own", self.name());
            return Ok(Some(0.0));
        };
        if let Some(value) = given {
            let range =
                if upper.is_finite() { format!("between {lower} and {upper}") } else { format!("above {lower}") };
            require!(lower < value && value < upper, "{name} must be a number {range}, not {value}");
        }
        Ok(given.or(default))
    }
}

impl FromStr for Loss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::glm::choose("model", text, Self::ALL, Self::name)
    }
}

/// y log y, which is 0 at 0.
fn y_log_y(y: f64) -> f64 {
    if y == 0.0 || y == 1.0 { 0.0 } else { y * y.ln() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// ℓ, ℓ′ and ℓ″.
    fn at(family: &dyn Family, z: f64, y: f64) -> [f64; 3] {
        let (mut slope, mut curvature) = ([z], [0.0]);
        let [value, _] = family.differentiate(Observed { y: &[y], s: &[1.0] }, &mut slope, &mut curvature);
        [value, slope[0], curvature[0]]
    }

    /// The Fenchel-Young gap of the slope θ at z is ℓ(z) − ℓ(z′) − θ(z − z′), where ℓ′(z′) = θ.
    #[test]
    fn every_smooth_family_keeps_the_promise_of_its_reach() {
        let single = Loss::ALL.iter().filter(|loss| loss.link() != Link::Softmax);
        for (loss, setting) in single.flat_map(|loss| [1.01, 1.5, 1.99].map(|setting| (loss, setting))) {
            let family = (loss.traits().make)(setting);
            let Reach::Within(reach) = family.reach() else { continue };
            let targets = [0.0, 0.3, 1.0, 7.0].into_iter().filter(|&y| loss.refusal(y).is_none());
            for y in targets.filter(|&y| y <= 1.0 || !loss.is_classifier()) {
                for (z, u) in (-6..6).flat_map(|z| [-reach, 0.1, reach].map(|u| (f64::from(z), u))) {
                    let [value, slope, curvature] = at(&*family, z, y);
                    let (moved, mut low, mut high) = (slope + curvature * u, z - 1.0, z + 1.0);
                    for _ in 0..60 {
                        let middle = 0.5 * (low + high);
                        (low, high) = if at(&*family, middle, y)[1] < moved { (middle, high) } else { (low, middle) };
                    }
                    let share = (value - at(&*family, low, y)[0] - moved * (z - low)) / (curvature * u * u);
                    assert!((0.4..0.62).contains(&share), "{} at {z}, {y}, {u}: {share}", loss.name());
                    assert!(value >= family.least_loss(y) - 1e-12);
                }
            }
        }
    }
}
