//! The bias that a step without Metropolis's test leaves in the draws.
//!
//! Under the density e^(−W), integration by parts gives E[φ ∂W/∂w] = E[φ′] for each coordinate w and any smooth φ
//! (Stein, 1972). The gradients that moved the chains thus test their law, with no further call.

use super::diagnostics::effective_size;
use super::ensemble::Ensemble;
use crate::vector::sum;

/// A bias counts if it is this share of a variance or of a standard deviation, and this many of its standard errors.
const LARGE: f64 = 0.1;
const SURE: f64 = 4.5;

/// φ and φ′ of a standardised coordinate. On a Gaussian the first finds the shift of the mean, and the others the
/// relative error of the variance. The last looks only at the middle of the density, and so sees a wrong shape.
const TESTS: [fn(f64) -> (f64, f64); 3] = [|_| (1.0, 0.0), |u| (u, 1.0), bump];

fn bump(u: f64) -> (f64, f64) {
    // By this factor φ′ has the mean 1 on a Gaussian.
    let height = 8.0_f64.sqrt() * (-0.5 * u * u).exp();
    (height * u, height * (1.0 - u * u))
}

fn mean(values: &[f64]) -> f64 {
    sum(values) / values.len() as f64
}

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let centre = mean(values);
    (centre, mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>()).sqrt())
}

/// The relative error that the first `length` draws of each chain show in coordinate i, if it counts.
pub fn bias(ensemble: &Ensemble, length: usize, i: usize) -> Option<f64> {
    let (n, members) = (ensemble.dynamics.chart.len(), &ensemble.members);
    let scores = members.iter().flat_map(|member| member.scores.iter().skip(i).step_by(n).take(length));
    let (places, slopes): (Vec<f64>, Vec<f64>) = scores.copied().unzip();
    let (centre, width) = mean_and_deviation(&places);
    let discrepancy = |test: &fn(f64) -> (f64, f64)| {
        let term = |(w, slope): (&f64, &f64)| {
            let (phi, derivative) = test((w - centre) / width);
            phi * slope * width - derivative
        };
        let terms: Vec<f64> = places.iter().zip(&slopes).map(term).collect();
        let (found, deviation) = mean_and_deviation(&terms);
        let error = deviation / effective_size(&terms, members.len()).sqrt();
        (found.abs() > LARGE && found.abs() > SURE * error).then_some(found.abs())
    };
    TESTS.iter().filter_map(discrepancy).reduce(f64::max)
}
