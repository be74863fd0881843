//! The sums over rows that can be asked for. None is as long as the rows, so the rows may live elsewhere.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Data;
use crate::{Threads, UserError};

/// A sum over the rows at a point x. Its answer is a vector and two numbers.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// The gradient if asked for; Σ s·ℓ and Σ s·ℓ′².
    Value { gradient: bool },
    /// A block for each of the shape's pairs of classes, over the columns less `shift` and a column of ones.
    Hessian { shape: Shape, shift: Cow<'a, [f64]>, selection: Selection },
    /// The Hessian in the intercepts alone; Σ s·ℓ″² if there is one output.
    Intercepts,
    /// The product Hv; vᵀHv, and the number of margins that v moves by more than ½.
    Product { direction: Cow<'a, [f64]>, sampling: Option<Sampling> },
    /// The numbers of rows whose loss rises, and falls, without end in the direction x.
    Recession,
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

/// The rows that enter a Gram matrix.
#[derive(Serialize, Deserialize)]
pub enum Selection {
    All,
    Sample(Sampling),
    /// Those whose prediction is further than this from certainty, each with weight 1.
    Unsaturated {
        threshold: f64,
    },
}

/// This share of the rows, drawn in proportion to ℓ″·(1 + Σ scaleⱼ(aⱼ − shiftⱼ)²) and weighted so that sums are right
/// in the mean. At one point it is always the same rows.
#[derive(Clone, Serialize, Deserialize)]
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
            Self::Value { gradient: false } | Self::Recession => 0,
            Self::Value { .. } | Self::Product { .. } => x.len(),
            Self::Hessian { shape, shift, .. } => shape.pairs(outputs).count() * shape.block_len(shift.len() + 1),
            Self::Intercepts => outputs * outputs,
        }
    }
}

/// Rows that answer requests, here or elsewhere.
pub trait Reduce: Send {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError>;

    /// The rows themselves, if they are in this process.
    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        None
    }
}
