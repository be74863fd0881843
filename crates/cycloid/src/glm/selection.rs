//! The rows that enter a Gram matrix, with their weights.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::Data;
use crate::vector::{dot, sum};

/// A smaller weight is dropped: its products would be subnormal, which is slow.
const LEAST_WEIGHT: f64 = 1e-200;

impl Data<'_> {
    /// The rows with any curvature between two classes, out of some that are given with a factor on their weight.
    pub(super) fn curved(
        &self,
        curvature: &[f64],
        classes: (usize, usize),
        rows: impl Iterator<Item = (usize, f64)>,
    ) -> Vec<(usize, f64)> {
        let mut curved = Vec::with_capacity(rows.size_hint().0);
        curved.extend(rows.map(|(i, factor)| (i, factor * self.hessian_entry(curvature, i, classes))));
        curved.retain(|row| row.1 > LEAST_WEIGHT);
        curved
    }

    /// About this share of the rows, drawn in proportion to curvature × (1 + norm), each with 1 over its chance.
    /// The draw depends on its arguments alone.
    pub(super) fn sample(&self, curvature: &[f64], norms: &[f64], share: f64) -> Vec<(usize, f64)> {
        let trace = |i: usize| (0..self.outputs).map(|k| self.hessian_entry(curvature, i, (k, k))).sum();
        let traces: Vec<f64> = if self.outputs == 1 { Vec::new() } else { (0..norms.len()).map(trace).collect() };
        let traces = if self.outputs == 1 { curvature } else { &traces };
        let rate = share * norms.len() as f64 / (sum(traces) + dot(traces, norms));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let chances = traces.iter().zip(norms).map(|(trace, norm)| rate * trace * (1.0 + norm)).enumerate();
        chances
            .filter(|&(_, chance)| rng.random::<f64>() < chance)
            .map(|(i, chance)| (i, chance.recip().max(1.0)))
            .collect()
    }
}
