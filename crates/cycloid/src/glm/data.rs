//! The rows of a regression, checked once.

use std::borrow::Cow;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::require;
use crate::operator::{Matrix, Weights};

/// More classes than this are a column of measurements or identifiers rather than of labels.
const MOST_CLASSES: usize = 1000;
/// The squares of numbers within this size, and sums of them, cannot overflow.
pub(super) const LARGEST: f64 = 1e140;

/// What a regression predicts, and so how it scores a margin z against a target y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Loss {
    /// A number: ½(y − z)².
    Linear,
    /// One of two labels, the larger being y = 1 and the smaller y = −1: log(1 + e^(−yz)).
    Logistic,
    /// One of several labels, each with its own margin: the cross-entropy.
    Softmax,
    /// A count or a rate: eᶻ − yz.
    Poisson,
}

impl Loss {
    /// The name that all three interfaces use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Logistic => "logistic",
            Self::Softmax => "softmax",
            Self::Poisson => "poisson",
        }
    }

    /// Whether the targets are labels.
    pub fn is_classifier(self) -> bool {
        matches!(self, Self::Logistic | Self::Softmax)
    }

    /// The margins of each row.
    pub(crate) fn outputs(self, classes: usize) -> usize {
        if self == Self::Softmax { classes } else { 1 }
    }

    /// The sorted labels among the rows of positive weight; none unless this is a classifier.
    pub(crate) fn classes(self, target: &[f64], weights: Option<&[f64]>) -> Result<Vec<f64>, Error> {
        let mut classes: Vec<f64> = Vec::new();
        let is_absent = |i: usize| weights.and_then(|weights| weights.get(i)) == Some(&0.0);
        for (i, &y) in target.iter().enumerate().take(if self.is_classifier() { usize::MAX } else { 0 }) {
            let is_known = classes.iter().fold(false, |any, &class| any | (class == y));
            if !is_known && y.is_finite() && !is_absent(i) {
                classes.insert(classes.partition_point(|&class| class < y), y);
                require!(
                    classes.len() <= MOST_CLASSES,
                    "the target has more than {MOST_CLASSES} different values; use linear or poisson for numbers"
                );
            }
        }
        Ok(classes)
    }
}

impl FromStr for Loss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let all = [Self::Linear, Self::Logistic, Self::Softmax, Self::Poisson];
        all.into_iter().find(|loss| loss.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            Error::Input(format!("unknown model '{text}'; choose one of: {}", all.map(Self::name).join(", ")))
        })
    }
}

/// Features, targets, weights and offsets. The features are checked when they are summarised.
pub struct Data<'a> {
    pub loss: Loss,
    pub outputs: usize,
    pub matrix: Matrix<'a>,
    /// For a classifier, the place of the label among the classes.
    pub target: Cow<'a, [f64]>,
    pub weights: Option<Cow<'a, [f64]>>,
    /// Rows × outputs.
    pub offset: Option<Cow<'a, [f64]>>,
}

impl<'a> Data<'a> {
    /// Accepts any rows that may be part of a regression, even none.
    pub fn new(
        (loss, classes): (Loss, &[f64]),
        matrix: Matrix<'a>,
        mut target: Cow<'a, [f64]>,
        weights: Option<Cow<'a, [f64]>>,
        offset: Option<Cow<'a, [f64]>>,
    ) -> Result<Self, Error> {
        let outputs = loss.outputs(classes.len()).max(1);
        require_rows("the target", &target, matrix.rows(), 1)?;
        weights.iter().try_for_each(|weights| require_rows("the weights", weights, matrix.rows(), 1))?;
        offset.iter().try_for_each(|offset| require_rows("the offset", offset, matrix.rows(), outputs))?;
        let negative = |values: &[f64]| values.iter().copied().enumerate().find(|(_, value)| *value < 0.0);
        if let Some((row, weight)) = weights.as_deref().and_then(negative) {
            return Err(Error::Input(format!("the weight of row {row} is {weight}; weights cannot be negative")));
        }
        if let Some((row, y)) = negative(&target).filter(|_| loss == Loss::Poisson) {
            return Err(Error::Input(format!("the target of row {row} is {y}; poisson needs counts of 0 or more")));
        }
        if loss.is_classifier() {
            let weights = Weights(weights.as_deref());
            for (row, y) in target.to_mut().iter_mut().enumerate() {
                let place = classes.partition_point(|class| *class < *y);
                let is_known = classes.get(place) == Some(y);
                require!(is_known || weights.of(row) == 0.0, "the label {y} of row {row} is not one of the classes");
                *y = if is_known { place as f64 } else { 0.0 };
            }
        }
        Ok(Self { loss, outputs, matrix, target, weights, offset })
    }

    /// The same observations with other features.
    pub fn with_matrix<'s>(&'s self, matrix: Matrix<'s>) -> Data<'s> {
        let (weights, offset) = (self.weights.as_deref().map(Cow::from), self.offset.as_deref().map(Cow::from));
        Data { loss: self.loss, outputs: self.outputs, matrix, target: Cow::from(&*self.target), weights, offset }
    }

    pub fn weights(&self) -> Weights<'_> {
        Weights(self.weights.as_deref())
    }
}

/// Refuses anything but `width` finite numbers for each row.
pub fn require_rows(name: &str, values: &[f64], rows: usize, width: usize) -> Result<(), Error> {
    require!(
        values.len() == rows * width,
        "there are {} values in {name}, but the features have {rows} rows{}",
        values.len(),
        if width > 1 { format!(", and each needs one for each of the {width} classes") } else { String::new() }
    );
    values.iter().position(|value| value.is_nan() || value.abs() > LARGEST).map_or(Ok(()), |at| {
        let (value, row) = (values[at], at / width);
        let remedy = if value.is_finite() { "that is too large, so rescale it" } else { "remove or replace it" };
        Err(Error::Input(format!("row {row} of {name} is {value:e}; {remedy}")))
    })
}
