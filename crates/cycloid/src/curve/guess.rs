//! Random values for a parameter whose meaning is not known, on the scales that the data suggests.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::Curve;
use crate::vector::max_abs;

/// The share of guesses that are negative.
const NEGATIVE: f64 = 0.2;

/// What a parameter might be.
#[derive(Clone, Copy)]
enum Role {
    /// A place among the values of a column, such as the centre of a peak.
    Place,
    /// A width, a half-life or a period.
    Length,
    /// A rate or a frequency.
    Rate,
    /// The coefficient of a square or a cube.
    HigherRate,
    /// An exponent or a ratio.
    Number,
    /// A height, or its reciprocal.
    Height,
    Anything,
}

/// Each as often as it is drawn.
const ROLES: [Role; 12] = {
    use Role::*;
    [Place, Place, Length, Length, Rate, Rate, Rate, HigherRate, Number, Number, Height, Anything]
};

struct Extent {
    low: f64,
    span: f64,
    size: f64,
}

pub(super) struct Guesses<'c> {
    curve: &'c Curve,
    extents: Vec<Extent>,
    height: f64,
    pub rng: Xoshiro256PlusPlus,
}

impl<'c> Guesses<'c> {
    pub fn new(curve: &'c Curve, rng: Xoshiro256PlusPlus) -> Self {
        let extent = |column: &Vec<f64>| {
            let low = column.iter().copied().fold(f64::INFINITY, f64::min);
            Extent { low, span: column.iter().fold(0.0, |span, x| (x - low).max(span)), size: max_abs(column) }
        };
        Self { curve, extents: curve.columns.iter().map(extent).collect(), height: max_abs(&curve.y), rng }
    }

    /// A value for parameter j, within its bounds.
    pub fn draw(&mut self, j: usize) -> f64 {
        let (lower, upper) = self.curve.domain.bounds(j);
        let value = self.unbounded();
        if let Some(inside) = [value, -value].into_iter().find(|x| x.is_finite() && (lower..=upper).contains(x)) {
            return inside;
        }
        let distance = if value.is_finite() { value.abs() } else { 1.0 };
        match (lower.is_finite(), upper.is_finite()) {
            (true, true) => crate::vector::between(lower, upper, self.rng.random()),
            (true, false) => lower + distance,
            (false, true) => upper - distance,
            (false, false) => 1.0,
        }
    }

    fn unbounded(&mut self) -> f64 {
        let rng = &mut self.rng;
        let (role, column) = (ROLES[rng.random_range(0..ROLES.len())], rng.random_range(0..self.extents.len().max(1)));
        let Extent { low, span, size } =
            *self.extents.get(column).unwrap_or(&Extent { low: 0.0, span: 1.0, size: 1.0 });
        let (reach, is_inverted) = (if rng.random() { span } else { size }, rng.random::<bool>());
        let (sign, share) = (if rng.random_bool(NEGATIVE) { -1.0 } else { 1.0 }, rng.random::<f64>());
        let decades = |from: f64, to: f64| 10_f64.powf(from + share * (to - from));
        // Nothing shorter than the distance between two points can be seen.
        let finest = (self.curve.y.len() as f64).log10() + 0.5;
        sign * match role {
            Role::Place => low + span * share,
            Role::Length => reach * decades(-finest, 2.0),
            Role::Rate => decades(-1.0, finest) / reach,
            Role::HigherRate => decades(-1.0, 3.0) / size.powi(if is_inverted { 2 } else { 3 }),
            Role::Number => decades(-1.0, 1.3),
            Role::Height => decades(-1.0, 0.5) * self.height.powi(if is_inverted { -1 } else { 1 }),
            Role::Anything => decades(-6.0, 6.0),
        }
    }
}
