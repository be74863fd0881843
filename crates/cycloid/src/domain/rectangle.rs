//! The reals, a box and the orthant: an interval for each entry.

use super::Domain;
use super::set::{Set, Violation};
use crate::vector::sum;

pub struct Rectangle(pub Domain);

impl Set for Rectangle {
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        if self.0 == Domain::Reals {
            return None;
        }
        (0..x.len()).find(|&i| x[i] < self.0.bounds(i).0 || x[i] > self.0.bounds(i).1).map(Violation::Entry)
    }

    fn project(&mut self, x: &mut [f64]) -> bool {
        if self.0 != Domain::Reals {
            for (i, x) in x.iter_mut().enumerate() {
                let (lower, upper) = self.0.bounds(i);
                *x = x.clamp(lower, upper);
            }
        }
        true
    }

    fn centre_near(&self, x: &[f64], centre: &mut [f64]) {
        let or_one = |size: f64| if size > 0.0 { size } else { 1.0 };
        if self.0 == Domain::Orthant {
            return centre.fill(or_one(sum(x) / x.len() as f64));
        }
        for (i, (centre, x)) in centre.iter_mut().zip(x).enumerate() {
            let ((lower, upper), reach) = (self.0.bounds(i), 2.0 * or_one(x.abs()));
            *centre = f64::midpoint(lower.max(x - reach), upper.min(x + reach));
        }
    }

    fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64 {
        let gain = |i: usize| {
            let (lower, upper) = self.0.bounds(i);
            let room = if g[i] > 0.0 { x[i] - lower } else { upper - x[i] };
            g[i].abs() * if room.is_finite() { room } else { x[i].abs().max(x0[i].abs()) }
        };
        (0..x.len()).map(gain).sum()
    }

    fn has_curve(&self, at: usize) -> bool {
        self.0.bounds(at).0 < self.0.bounds(at).1
    }
}
