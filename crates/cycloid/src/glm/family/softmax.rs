//! One of several labels, with the probabilities pₖ ∝ exp zₖ: ℓ = −log p_y.
//!
//! A move u of the slopes turns pₖ into pₖ(1 + uₖ − p·u). The gap is the Kullback-Leibler divergence between the two,
//! Σ pₖ((1 + tₖ) log(1 + tₖ) − tₖ) with tₖ = uₖ − p·u, which is below 0.62·Σ pₖtₖ² while every |tₖ| ≤ ½.

use std::sync::Arc;

use super::{Family, Link, Reach, Targets, Traits};
use crate::kernel::loss::{Observed, softmax};

pub const TRAITS: Traits = Traits {
    name: "softmax",
    link: Link::Softmax,
    targets: Targets::Labels,
    setting: None,
    make: |_| Arc::new(Softmax),
};

struct Softmax;

impl Family for Softmax {
    fn differentiate(&self, observed: Observed, z: &mut [f64], probabilities: &mut [f64]) -> [f64; 2] {
        softmax(observed, z, probabilities)
    }

    fn reach(&self) -> Reach {
        Reach::Within(0.5)
    }

    fn least_loss(&self, _: f64) -> f64 {
        0.0
    }

    fn peak(&self, _: f64, _: f64) -> f64 {
        0.0
    }
}
