//! Curves that swing between neighbouring points. On evenly spaced points they fit as well as the slow wave of which
//! they are aliases, so the fit alone cannot tell them apart.

use super::Curve;
use crate::vector::sum;

/// The share of the way to the next point at which the curve is looked at. No multiple of it is whole.
const BETWEEN: f64 = 0.381_966_011_250_105;
/// A curve swings if it leaves its chords by this share of its variance. A sine of 4 points to the period leaves 0.08.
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
        let points: Vec<f64> = order.windows(2).map(|pair| on_chord(column, pair)).collect();
        Some(Self { curve: Curve { y: points.clone(), columns: vec![points], ..curve.clone() }, order })
    }

    pub fn swings(&self, curve: &Curve, parameters: &[f64]) -> bool {
        let (at, between) = (curve.fitted(parameters), self.curve.fitted(parameters));
        let mean = sum(&at) / at.len() as f64;
        let off_chords = self.order.windows(2).zip(between).map(|(pair, value)| (value - on_chord(&at, pair)).powi(2));
        off_chords.sum::<f64>() > SWING * at.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
    }
}

fn on_chord(values: &[f64], pair: &[usize]) -> f64 {
    values[pair[0]] + BETWEEN * (values[pair[1]] - values[pair[0]])
}
