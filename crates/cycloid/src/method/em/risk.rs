//! The iterate of least error, by Stein's estimate.
//!
//! A much later iterate y is noisy, but nearly free of bias, so its mean stands in for the truth. With δ the derivative
//! along simulated noise and g the true noise's variance relative to it,
//!
//! ```text
//! ‖x − E y‖² ≈ ‖x − y‖² + g (2⟨δx, δy⟩ − ‖δy‖²).
//! ```
//!
//! This is the risk estimate of Ramani, Blu and Unser (2008), for x itself where theirs is for Ax: the later iterate
//! serves as the inverse of A, and as it is not negative it serves for point sources too.

use serde::{Deserialize, Serialize};

use crate::objective::nonnegative::Unprocessed;

/// Each candidate is this many times as late as the last. The error changes little over such a span.
const SPACING: f64 = 1.19;
/// A choice stands once the run is this many times as long, which is five times as many steps of plain EM.
const LOOK_AHEAD: f64 = 2.3;
const LEAST_LOOK_AHEAD: f64 = 2.0;
/// A later candidate must gain this share of the noise in the latest iterate, or a run at rest would never end.
const LEAST_GAIN: f64 = 1e-4;
/// On the line from the input to the choice, the estimated error must be least this far along. At a half they tie.
const CLEARLY_BETTER: f64 = 0.8;

pub struct Choice {
    pub k: usize,
    pub x: Vec<f64>,
    /// How far x is along the line from the input to that iterate.
    pub share: f64,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    k: usize,
    x: Vec<f64>,
    /// δx over the unit.
    tangent: Vec<f32>,
}

/// The best iterate so far, and those after it that may yet prove better.
#[derive(Serialize, Deserialize)]
pub struct Candidates {
    /// A typical intensity.
    unit: f64,
    kept: Vec<Candidate>,
    next: f64,
    is_settled: bool,
}

impl Candidates {
    pub fn new(unit: f64) -> Self {
        Self { unit: unit.max(f64::MIN_POSITIVE), kept: Vec::new(), next: 0.0, is_settled: false }
    }

    /// Judges the candidates against the iterate of step `k`, if another is due, and adds it to them.
    pub fn observe(&mut self, k: usize, latest: &[f64], tangent: &[f64], noise: f64, is_last: bool) {
        if (k as f64) < self.next && !is_last {
            return;
        }
        self.next = SPACING * k as f64;
        let tangent: Vec<f32> = tangent.iter().map(|change| (change / self.unit) as f32).collect();
        let product =
            |other: &[f32]| -> f64 { other.iter().zip(&tangent).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum() };
        let variance = noise * product(&tangent);
        let risk = |candidate: &Candidate| {
            let distance = crate::vector::sum_pairs(&candidate.x, latest, |x, y| ((x - y) / self.unit).powi(2));
            distance + 2.0 * noise * product(&candidate.tangent) - variance
        };
        let risks: Vec<f64> = self.kept.iter().map(risk).collect();
        let least = risks.iter().copied().fold(variance, f64::min);
        let best = risks.iter().position(|&risk| risk <= least + LEAST_GAIN * variance).unwrap_or(risks.len());
        self.kept.drain(..best);
        self.kept.push(Candidate { k, x: latest.to_vec(), tangent });
        self.is_settled = is_last || k as f64 >= LOOK_AHEAD * self.kept[0].k as f64 + LEAST_LOOK_AHEAD;
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// The best candidate. Under a mild blur and much noise that may be no better than the input itself, and then a
    /// point between the two is better than either.
    pub fn choose(&self, input: Option<Unprocessed>, noise: f64) -> Choice {
        let (best, latest) = (&self.kept[0], &self.kept[self.kept.len() - 1]);
        let Some(input) = input else { return Choice { k: best.k, x: best.x.clone(), share: 1.0 } };
        let (mut slope, mut curvature) = (0.0, 0.0);
        for j in (0..best.x.len()).filter(|&j| !input.x[j].is_nan()) {
            let (step, offset) = ((best.x[j] - input.x[j]) / self.unit, (input.x[j] - latest.x[j]) / self.unit);
            let noise_step = f64::from(best.tangent[j]) - input.dx[j] / self.unit;
            slope += step * offset + noise * noise_step * f64::from(latest.tangent[j]);
            curvature += step * step;
        }
        let share = if -slope < CLEARLY_BETTER * curvature { (-slope / curvature).max(0.0) } else { 1.0 };
        let blend =
            |(&from, &to): (&f64, &f64)| if from.is_nan() || share == 1.0 { to } else { from + share * (to - from) };
        Choice { k: best.k, x: input.x.iter().zip(&best.x).map(blend).collect(), share }
    }
}
