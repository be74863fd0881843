//! Σ (ρᵢ/2)·dist(cᵢ + λᵢ/ρᵢ, [lowerᵢ, upperᵢ])² − λᵢ²/(2ρᵢ), with ρᵢ fitted to the units of f and of cᵢ.

use crate::Error;
use crate::error::require;

pub struct Penalty {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// How much each cᵢ changes over a move as large as x.
    pub units: Vec<f64>,
    /// ρᵢ·unitᵢ², which is in the units of f.
    pub weight: f64,
    /// The λ of f + Σ λᵢcᵢ.
    pub multipliers: Vec<f64>,
}

impl Penalty {
    pub fn new((lower, upper): (Vec<f64>, Vec<f64>)) -> Result<Self, Error> {
        let m = lower.len();
        require!(m == upper.len(), "the constraints have {m} lower and {} upper bounds", upper.len());
        for (i, (&low, &high)) in lower.iter().zip(&upper).enumerate() {
            require!(
                low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY,
                "the bounds of constraint {i} are ({low}, {high}), which no number satisfies"
            );
        }
        Ok(Self { lower, upper, units: vec![1.0; m], weight: 1.0, multipliers: vec![0.0; m] })
    }

    pub fn rho(&self, i: usize) -> f64 {
        self.weight / self.units[i] / self.units[i]
    }

    /// The distance of cᵢ from the bound that holds it, or `None` if the penalty is flat there.
    fn excess(&self, i: usize, c: f64) -> Option<f64> {
        let shift = self.multipliers[i] / self.rho(i);
        let is_flat = c - self.lower[i] > -shift && c - self.upper[i] < -shift;
        (!is_flat).then(|| c - if c - self.lower[i] > -shift { self.upper[i] } else { self.lower[i] })
    }

    pub fn value(&self, values: &[f64]) -> f64 {
        let term = |(i, &c): (usize, &f64)| {
            let (rho, lambda) = (self.rho(i), self.multipliers[i]);
            self.excess(i, c).map_or(-0.5 * lambda * lambda / rho, |excess| excess * (lambda + 0.5 * rho * excess))
        };
        values.iter().enumerate().map(term).sum()
    }

    /// The derivative with respect to each cᵢ, which is the next estimate of its multiplier.
    pub fn slopes(&self, values: &[f64], slopes: &mut [f64]) {
        for (i, (slope, &c)) in slopes.iter_mut().zip(values).enumerate() {
            *slope = self.excess(i, c).map_or(0.0, |excess| self.multipliers[i] + self.rho(i) * excess);
        }
    }

    /// How far cᵢ lies above its upper bound, or below its lower one if negative.
    pub fn overshoot(&self, i: usize, c: f64) -> f64 {
        c - c.clamp(self.lower[i], self.upper[i])
    }

    pub fn violation(&self, values: &[f64]) -> f64 {
        values.iter().enumerate().map(|(i, &c)| self.overshoot(i, c).abs()).fold(0.0, f64::max)
    }

    /// The constraint that is violated by the most units, and by how many.
    pub fn worst(&self, values: &[f64]) -> (usize, f64) {
        let violations = values.iter().enumerate().map(|(i, &c)| (i, self.overshoot(i, c).abs() / self.units[i]));
        violations.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, 0.0))
    }

    /// The largest failure of feasibility or complementarity, in units, and whether each is within `tol`, both in
    /// units and as it stands.
    pub fn residual(&self, values: &[f64], tol: f64) -> (f64, bool) {
        let (mut largest, mut is_settled) = (0.0, tol > 0.0);
        for (i, (&c, &unit)) in values.iter().zip(&self.units).enumerate() {
            let residual = self.excess(i, c).unwrap_or(0.0).abs().max(self.overshoot(i, c).abs());
            is_settled &= residual <= (tol * unit.min(1.0)).max(100.0 * f64::EPSILON * (unit + c.abs()));
            largest = (residual / unit).max(largest);
        }
        (largest, is_settled)
    }
}
