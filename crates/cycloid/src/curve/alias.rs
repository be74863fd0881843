//! Curves that swing between neighbouring points. On evenly spaced points they fit as well as the slow wave of which
//! they are aliases, so the fit alone cannot tell them apart.

use super::Curve;
use crate::vector::{between, sum};

/// Its multiples set where each chord is looked at. At one fixed place, some aliases would pass for the slow wave.
const GOLDEN: f64 = 0.381_966_011_250_105;
/// A curve swings if it leaves its chords by this share of its variance. An alias leaves more than all of it.
const SWING: f64 = 0.3;

/// The formula between the neighbouring points of its only column.
pub(super) struct Between {
    curve: Curve,
    /// The rows, in the order of the column.
    order: Vec<usize>,
}

impl Between {
    pub fn new(curve: &Curve) -> Option<Self> {
        let [column] = &curve.columns[..] else { return None };
        let mut order = Vec::from_iter(0..column.len());
        order.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
        let points: Vec<f64> = on_chords(column, &order).collect();
        Some(Self { curve: Curve { y: points.clone(), columns: vec![points], ..curve.clone() }, order })
    }

    pub fn swings(&self, curve: &Curve, parameters: &[f64]) -> bool {
        let (at, between) = (curve.fitted(parameters), self.curve.fitted(parameters));
        let mean = sum(&at) / at.len() as f64;
        let off_chords = on_chords(&at, &self.order).zip(between).map(|(chord, value)| (value - chord).powi(2));
        off_chords.sum::<f64>() > SWING * at.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
    }
}

fn on_chords(values: &[f64], order: &[usize]) -> impl Iterator<Item = f64> {
    let on_chord =
        |(k, pair): (usize, &[usize])| between(values[pair[0]], values[pair[1]], (GOLDEN * k as f64).fract());
    order.windows(2).enumerate().map(on_chord)
}
