//! The sums over rows that can be asked for. None is as long as the rows, so the rows may live elsewhere.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::tally::Tally;
use super::{Data, WeightKind};
use crate::{Threads, UserError};

/// A sum over the rows at a point x. Its answer is a vector and two numbers.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// The gradient if asked for; Σ s·ℓ and Σ s·ℓ′².
    Value { gradient: bool },
    /// A block for each of the shape's pairs of classes, over the columns less `shift` and a column of ones.
    Hessian { shape: Shape, shift: Cow<'a, [f64]>, weighting: Weighting },
    /// The coupled blocks over the `dense` columns alone. Then, for each of some columns of which no two share a row,
    /// its products with those, with the ones and with itself.
    Gram { dense: Vec<usize>, disjoint: Vec<usize>, shift: Cow<'a, [f64]>, weighting: Weighting },
    /// The Hessian in the intercepts alone; Σ s·ℓ″² if there is one output.
    Intercepts,
    /// The product Hv; vᵀHv, and the overshoot: how far v takes the rows' slopes beyond their [reach](super::Reach). It
    /// is a count of rows, or for slopes with a limit the sum of the shares by which they exceed it.
    Product { direction: Cow<'a, [f64]>, sampling: Option<Sampling> },
    /// The overshoot of a move of the intercept alone, for slopes with a limit.
    Overshoot { step: f64 },
    /// Hv in a metric's variables; vᵀHv, and the loss's slope along v. With `low`, which v's entries have beyond their
    /// last digit, it is exact however the terms cancel.
    Combination { direction: Direction, low: Option<Vec<f64>>, weighting: Weighting },
    /// The number of rows whose loss does not surely fall in a direction; the numbers of those whose loss rises without
    /// end, and of those whose loss clearly falls.
    Recession(Direction),
    /// The number of margins whose ℓ″, or for softmax whose probability, is below this.
    Certain { threshold: f64 },
    /// The sums of a [`Tally`](super::tally::Tally).
    Tally(WeightKind),
    /// The log-likelihood of perfect predictions.
    Peak { kind: WeightKind, dispersion: f64 },
    /// Σ s·ℓ for perfect predictions.
    LeastLoss,
    /// The sums of the family's derivatives in its setting, at this one.
    Derivatives { setting: f64 },
    /// The weight and the weighted sum of the sizes |z − y| in each bin. Positive numbers are ordered as their bits are,
    /// and each bin covers `width` of those from `first` on.
    Sizes { first: u64, width: u64 },
}

/// The bins of [`Request::Sizes`].
pub const BINS: usize = 2048;

/// How the rows are to be read, in every request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    /// The family's own number.
    pub setting: f64,
    /// Whether the margins and the gradient are summed in twice the precision.
    pub is_precise: bool,
    /// The rows are taken as in the limit along this direction: what it predicts perfectly is left out.
    pub limit: Option<Direction>,
}

/// A direction in a metric's variables, with the shift of their columns.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    pub values: Vec<f64>,
    pub shift: Vec<f64>,
}

/// How much of the Hessian is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shape {
    /// For each class, the diagonal and then the row of the intercept.
    Diagonal,
    /// For each class, a Gram matrix.
    Blocks,
    /// For each pair of classes, a Gram matrix.
    Coupled,
}

/// The weight of each row in a Gram matrix.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Weighting {
    /// s·ℓ″ as the methods are told it.
    Curvature,
    Sample(Sampling),
    /// s·ℓ″ itself, which differs where the loss is linear.
    Exact,
    /// The expectation of s·ℓ″.
    Information,
    /// The square of each observation's s·ℓ′.
    Scores(WeightKind),
    /// 1 for the rows that a separating direction must leave where they are: those whose curvature is above the
    /// threshold, whose loss has a minimum, or which one of these directions harms.
    Pinned {
        threshold: f64,
        refuted: Vec<Direction>,
    },
}

/// This share of the rows, drawn in proportion to ℓ″·(1 + Σ scaleⱼ(aⱼ − shiftⱼ)²) and weighted so that sums are right
/// in the mean. At one point it is always the same rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub share: f64,
    pub shift: Vec<f64>,
    pub scale: Vec<f64>,
}

impl Shape {
    /// The pairs (k, l ≤ k) of classes that have a block.
    pub fn pairs(self, outputs: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..outputs).flat_map(move |k| (if self == Self::Coupled { 0 } else { k }..=k).map(move |l| (k, l)))
    }

    /// The numbers in a block of order `size`.
    pub fn block_len(self, size: usize) -> usize {
        if self == Self::Diagonal { 2 * size - 1 } else { size * size }
    }
}

impl Request<'_> {
    /// The length of the answer's vector.
    pub fn answer_len(&self, x: &[f64], outputs: usize) -> usize {
        match self {
            Self::Value { gradient: false }
            | Self::Overshoot { .. }
            | Self::Certain { .. }
            | Self::Peak { .. }
            | Self::LeastLoss
            | Self::Derivatives { .. } => 0,
            Self::Gram { dense, disjoint, .. } => {
                Shape::Coupled.pairs(outputs).count() * (dense.len() + 1).pow(2) + disjoint.len() * (dense.len() + 2)
            }
            Self::Combination { direction, .. } => direction.values.len(),
            Self::Recession(_) => 1,
            Self::Tally(_) => Tally::LEN,
            Self::Sizes { .. } => 2 * BINS,
            Self::Value { .. } | Self::Product { .. } => x.len(),
            Self::Hessian { shape, shift, .. } => shape.pairs(outputs).count() * shape.block_len(shift.len() + 1),
            Self::Intercepts => outputs * outputs,
        }
    }
}

/// Rows that answer requests, here or elsewhere.
pub trait Reduce: Send {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError>;

    /// See [`Reading::is_precise`].
    fn set_precise(&mut self, is_precise: bool);

    /// The rows themselves, if they are in this process.
    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        None
    }
}
