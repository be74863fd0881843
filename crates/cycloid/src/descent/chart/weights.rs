//! The two charts of the orthant and of the simplex.

use super::{Chart, Point};
use crate::vector::{combine, dot, scale, sum, sum_pairs};

/// The distance kept from a boundary on which f may not be called.
const LEAST_ENTRY: f64 = 1e-150;

pub struct Weights {
    pub is_root: bool,
    /// Whether x is scaled to the sum 1.
    pub is_normalised: bool,
    /// Whether even projected steps must stay off the boundary.
    pub is_interior: bool,
}

/// The mean of z ≥ 0, or 1 at the origin, which has no scale of its own.
fn mean_size(z: &[f64]) -> f64 {
    Some(sum(z) / z.len() as f64).filter(|&mean| mean > 0.0).unwrap_or(1.0)
}

impl Chart for Weights {
    fn locate(&mut self, x: &[f64], lift: f64, z: &mut [f64]) {
        if self.is_root {
            let lift = lift * sum(x) / x.len() as f64;
            combine(z, x, x, |x, _| (x + lift).sqrt());
        } else {
            combine(z, x, x, |x, _| if self.is_interior && x <= 2.0 * LEAST_ENTRY { 0.0 } else { x });
        }
    }

    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool {
        if self.is_root {
            combine(x, z, z, |z, _| z * z + LEAST_ENTRY);
        } else {
            let floor = if self.is_interior { LEAST_ENTRY } else { 0.0 };
            combine(x, z, z, |z, _| z + floor);
        }
        if self.is_normalised {
            scale(x, sum(x).recip());
        }
        true
    }

    fn pull_back(&mut self, Point { z, x, grad }: Point, slope: &mut [f64]) {
        // Normalising takes the multiplier of Σx = 1 off the gradient.
        let (level, total) = match self.is_normalised {
            true => (dot(grad, x), if self.is_root { sum_pairs(z, z, |z, _| z * z) } else { sum(z) }),
            false => (0.0, 1.0),
        };
        let unit = total.recip();
        if self.is_root {
            combine(slope, grad, z, |g, z| 2.0 * unit * (g - level) * z);
        } else {
            combine(slope, grad, grad, |g, _| (g - level) * unit);
        }
    }

    /// No coordinate changes by more than about half.
    fn first_step(&self, z: &[f64], direction: &[f64]) -> f64 {
        let floor = if self.is_root { 0.0 } else { mean_size(z) };
        0.5 / z.iter().zip(direction).map(|(z, d)| d.abs() / (z.abs() + floor)).fold(0.0, f64::max)
    }

    /// Entropy's x, with a floor so that a zero can grow.
    fn weigh(&self, z: &[f64], weights: &mut [f64]) {
        if !self.is_root {
            let floor = mean_size(z);
            weights.iter_mut().zip(z).for_each(|(weight, z)| *weight *= z + floor);
        }
    }
}
