//! The rows of a regression, checked once.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Family, Link, Loss};
use crate::Error;
use crate::error::{require, require_length};
use crate::kernel::loss::Observed;
use crate::operator::{MOST_SCATTERED, Matrix, Weights, gather, scaled};
use crate::vector::{add_scaled, dot, extremes, sum_pairs};

/// More classes than this are a column of measurements or identifiers rather than of labels.
const MOST_CLASSES: usize = 1000;
/// The squares of numbers within this size, and sums of them, cannot overflow.
pub(super) const LARGEST: f64 = 1e140;

/// The rows as the user gave them.
pub struct Given<'a> {
    pub matrix: Matrix<'a>,
    pub target: Cow<'a, [f64]>,
    pub weights: Option<Cow<'a, [f64]>>,
    pub offset: Option<Cow<'a, [f64]>>,
    pub trials: Option<Cow<'a, [f64]>>,
}

impl Given<'_> {
    /// The sorted labels among the rows of positive weight: 0 and 1 for proportions, and none for numbers.
    pub fn classes(&self, loss: Loss) -> Result<Vec<f64>, Error> {
        if !loss.is_classifier() {
            return Ok(Vec::new());
        }
        let is_present = |i: usize| self.weights.as_ref().and_then(|weights| weights.get(i)) != Some(&0.0);
        let labels = || self.target.iter().enumerate().filter(|&(i, y)| y.is_finite() && is_present(i));
        let may_be_shares = || loss.link() == Link::Logit && labels().all(|(_, y)| (0.0..=1.0).contains(y));
        let mut classes: Vec<f64> = Vec::new();
        for (_, &y) in labels().filter(|_| self.trials.is_none()) {
            if classes.iter().fold(false, |any, &class| any | (class == y)) {
                continue;
            }
            classes.insert(classes.partition_point(|&class| class < y), y);
            // Two labels may be any numbers, unless weights say of how many trials they are the shares.
            if (classes.len() > 2 || (self.weights.is_some() && y.fract() != 0.0)) && may_be_shares() {
                return Ok(vec![0.0, 1.0]);
            }
            require!(
                classes.len() <= MOST_CLASSES,
                "the target has more than {MOST_CLASSES} different values; use linear or poisson for numbers"
            );
        }
        Ok(if self.trials.is_some() { vec![0.0, 1.0] } else { classes })
    }
}

/// Features, targets, weights and offsets. The features are checked when they are summarised.
pub struct Data<'a> {
    pub loss: Loss,
    pub family: Arc<dyn Family>,
    pub outputs: usize,
    pub matrix: Matrix<'a>,
    /// For a classifier, the place of the label among the classes, or a proportion.
    pub target: Cow<'a, [f64]>,
    /// With the trials multiplied in.
    pub weights: Option<Cow<'a, [f64]>>,
    /// Rows × outputs.
    pub offset: Option<Cow<'a, [f64]>>,
    pub trials: Option<Cow<'a, [f64]>>,
    /// Whether the user's weights are all whole numbers.
    pub has_whole_weights: bool,
}

impl<'a> Data<'a> {
    /// Accepts any rows that may be part of a regression, even none.
    pub fn new(loss: Loss, setting: f64, classes: &[f64], given: Given<'a>) -> Result<Self, Error> {
        let Given { matrix, mut target, mut weights, offset, trials } = given;
        let (outputs, rows) = (loss.outputs(classes.len()).max(1), matrix.rows());
        require_rows("the target", &target, rows, 1)?;
        weights.iter().try_for_each(|weights| require_rows("the weights", weights, rows, 1))?;
        offset.iter().try_for_each(|offset| require_rows("the offset", offset, rows, outputs))?;
        for (row, weight) in weights.as_deref().unwrap_or_default().iter().enumerate() {
            require!(*weight >= 0.0, "the weight of row {row} is {weight}; weights cannot be negative");
        }
        let has_whole_weights = weights.iter().all(|weights| weights.iter().all(|weight| weight.fract() == 0.0));
        let has_refusal = loss.refusal(extremes(&target)[0]).is_some();
        for (row, &y) in target.iter().enumerate().take_while(|_| has_refusal) {
            if let Some(refusal) = loss.refusal(y) {
                return Err(Error::Input(format!("the target of row {row} is {y}; {refusal}")));
            }
        }
        if let Some(trials) = &trials {
            require!(loss.link() == Link::Logit, "trials are for logistic, not for {}", loss.name());
            require_rows("the trials", trials, rows, 1)?;
            for (row, (y, &count)) in target.to_mut().iter_mut().zip(trials.iter()).enumerate() {
                require!((0.0..=count).contains(y), "row {row} has {y} successes in {count} trials");
                *y = if count > 0.0 { *y / count } else { 0.0 };
            }
            let own = Weights(weights.as_deref());
            weights = Some(trials.iter().enumerate().map(|(i, count)| count * own.of(i)).collect());
        } else if loss.is_classifier() {
            let (weights, takes_shares) =
                (Weights(weights.as_deref()), loss.link() == Link::Logit && classes == [0.0, 1.0]);
            for (row, y) in target.to_mut().iter_mut().enumerate() {
                if takes_shares && (0.0..=1.0).contains(y) {
                    continue;
                }
                let place = classes.partition_point(|class| *class < *y);
                let is_known = classes.get(place) == Some(y);
                require!(is_known || weights.of(row) == 0.0, "the label {y} of row {row} is not one of the classes");
                *y = if is_known { place as f64 } else { 0.0 };
            }
        }
        let family = (loss.traits().make)(setting);
        Ok(Self { loss, family, outputs, matrix, target, weights, offset, trials, has_whole_weights })
    }

    /// The same observations with other features.
    pub fn with_matrix<'s>(&'s self, matrix: Matrix<'s>) -> Data<'s> {
        let borrow = |column: &'s Option<Cow<'a, [f64]>>| column.as_deref().map(Cow::from);
        Data {
            loss: self.loss,
            family: self.family.clone(),
            outputs: self.outputs,
            matrix,
            target: Cow::from(&*self.target),
            weights: borrow(&self.weights),
            offset: borrow(&self.offset),
            trials: borrow(&self.trials),
            has_whole_weights: self.has_whole_weights,
        }
    }

    pub fn view(&self) -> Data<'_> {
        self.with_matrix(self.matrix.view())
    }

    pub fn weights(&self) -> Weights<'_> {
        Weights(self.weights.as_deref())
    }

    /// Σ sᵢ·term(valuesᵢ) over the rows of positive weight.
    #[inline(always)]
    pub fn weighted_sum(&self, values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
        match &self.weights {
            Some(weights) => sum_pairs(values, weights, |value, s| if s > 0.0 { s * term(value) } else { 0.0 }),
            None => sum_pairs(values, values, |value, _| term(value)),
        }
    }

    /// The rows of positive weight, with their weights.
    pub fn present(&self) -> impl Iterator<Item = (usize, f64)> + Clone + '_ {
        (0..self.matrix.rows()).map(|i| (i, self.weights().of(i))).filter(|(_, s)| *s > 0.0)
    }

    /// Replaces the margins of some rows by s·ℓ′, and writes their curvature. Returns Σ s·ℓ and Σ s·ℓ′².
    pub fn differentiate(&self, rows: Range<usize>, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        self.offset.iter().for_each(|offset| add_scaled(z, 1.0, &offset[scaled(&rows, self.outputs)]));
        self.family.differentiate(Observed { s: self.weights().block(&rows), y: &self.target[rows] }, z, curvature)
    }

    /// The same for a few rows from anywhere, with a single output.
    pub fn differentiate_scattered(&self, rows: &[usize], z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        let (mut y, mut s) = ([0.0; MOST_SCATTERED], [1.0; MOST_SCATTERED]);
        gather(&self.target, rows, &mut y);
        self.weights.iter().for_each(|weights| gather(weights, rows, &mut s));
        if let Some(all) = &self.offset {
            let mut offset = [0.0; MOST_SCATTERED];
            gather(all, rows, &mut offset);
            add_scaled(z, 1.0, &offset);
        }
        self.family.differentiate(Observed { y: &y[..rows.len()], s: &s[..rows.len()] }, z, curvature)
    }

    /// The size of entry (k, l) of row i's weighted Hessian, which is negative if k ≠ l.
    #[inline(always)]
    pub fn hessian_entry(&self, curvature: &[f64], i: usize, (k, l): (usize, usize)) -> f64 {
        if self.outputs == 1 {
            return curvature[i];
        }
        let p = &curvature[i * self.outputs..];
        self.weights().of(i) * p[k] * if k == l { 1.0 - p[k] } else { p[l] }
    }

    /// Replaces a move u of row i's margins by the change Hu of its slopes. Returns uᵀHu, and how many margins with any
    /// curvature moved beyond `reach`.
    #[inline(always)]
    pub fn respond(&self, i: usize, curvature: &[f64], reach: f64, u: &mut [f64]) -> [f64; 2] {
        let (mean, s) =
            if self.outputs > 1 { (dot(&curvature[..u.len()], u), self.weights().of(i)) } else { (0.0, 1.0) };
        let (mut square, mut far) = (0.0, 0.0);
        for (u, &h) in u.iter_mut().zip(curvature) {
            let moved = *u - mean;
            far += f64::from(h > 0.0 && moved.abs() > reach);
            *u = s * h * moved;
            square += *u * moved;
        }
        [square, far]
    }
}

/// Refuses anything but `width` finite numbers for each row.
pub fn require_rows(name: &str, values: &[f64], rows: usize, width: usize) -> Result<(), Error> {
    require_length!(
        values.len(),
        rows * width,
        "there are {} values in {name}, but the features have {rows} rows{}",
        values.len(),
        if width > 1 { format!(", and each needs one for each of the {width} classes") } else { String::new() }
    );
    values.iter().position(|value| value.is_nan() || value.abs() > LARGEST).map_or(Ok(()), |at| {
        let (value, row) = (values[at], at / width);
        let remedy = if value.is_finite() { "that is too large, so rescale it" } else { "remove or replace it" };
        let message = format!("row {row} of {name} is {value:e}; {remedy}");
        Err(Error::entry(row, (width > 1).then_some(at % width), value, message))
    })
}
