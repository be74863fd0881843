//! The dual coordinates w = ∇h(x) in which chains move, so that no draw can leave the domain.
//!
//! h is the entropy of the distances to the walls. The density e^(−f) in x is e^(−W) in w, with
//! W = f(∇h*(w)) − log det ∇²h*(w). Where w has more freedom than x, as in log Σe^w on a simplex or in a fixed
//! variable, the spare coordinate is an independent standard normal.

use std::ops::Range;

use crate::domain::Region;
use crate::error::require;
use crate::vector::{all_finite, dot};
use crate::{Domain, Error, Objective, UserError};

/// How far inside a start on a wall is moved, as a share of the room or of the unit.
const INWARD: f64 = 0.01;
/// The cube root of the precision, for central differences.
const DIFFERENCE: f64 = 6e-6;
/// A point can be told from a wall if it is this many roundings away, and from a wall at zero if it is this far.
const ROUNDINGS: f64 = 64.0;
const LEAST_DISTANCE: f64 = 1e-200;

#[derive(Clone, Copy)]
enum Map {
    Free,
    Fixed(f64),
    /// x = wall + sign·e^w.
    Half {
        wall: f64,
        sign: f64,
    },
    /// x = lower + (upper − lower)·sigmoid(w).
    Between {
        lower: f64,
        upper: f64,
    },
    /// x = softmax(w), over a block.
    Weight,
}

impl Map {
    fn limits(self) -> (f64, f64) {
        let nearest = |wall: f64| (ROUNDINGS * (wall.abs().next_up() - wall.abs())).max(LEAST_DISTANCE);
        match self {
            Self::Half { wall, .. } => (nearest(wall).ln(), f64::INFINITY),
            Self::Between { lower, upper } if upper - lower > ROUNDINGS * nearest(lower).max(nearest(upper)) => {
                let log_odds = |wall: f64| nearest(wall).ln() - (upper - lower - nearest(wall)).ln();
                (log_odds(lower), -log_odds(upper))
            }
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }
}

pub struct Chart {
    maps: Vec<Map>,
    simplices: Vec<Range<usize>>,
    /// The least and greatest w of each variable at which x can be told from its walls.
    limits: Vec<(f64, f64)>,
    /// The size that x is expected to vary by.
    unit: f64,
}

/// A place in both coordinates.
#[derive(Clone, Default)]
pub struct Point {
    pub w: Vec<f64>,
    pub x: Vec<f64>,
    /// The user's potential.
    pub f: f64,
    /// W.
    pub energy: f64,
    /// ∇f.
    pub slope: Vec<f64>,
    /// ∇W.
    pub grad: Vec<f64>,
    /// A variable that lies at a wall where the density has no finite integral.
    pub improper: Option<usize>,
}

impl Point {
    pub fn at(w: &[f64]) -> Self {
        Self {
            w: w.to_vec(),
            x: w.to_vec(),
            f: f64::NAN,
            energy: f64::NAN,
            slope: w.to_vec(),
            grad: w.to_vec(),
            improper: None,
        }
    }
}

impl Chart {
    pub fn check(domain: &Domain) -> Result<(), Error> {
        if let Domain::Product(blocks) = domain {
            return blocks.iter().try_for_each(|(_, block)| Self::check(block));
        }
        let is_charted = domain.is_rectangular() || *domain == Domain::Simplex;
        require!(is_charted, "the domain {} cannot be sampled; reals, box, orthant and simplex can", domain.name());
        Ok(())
    }

    /// The chart in which the last of each `redundant` group stays at zero, and the dual point of the start.
    pub fn new(
        domain: &Domain,
        mut x: Vec<f64>,
        redundant: &[Vec<usize>],
        unit: f64,
    ) -> Result<(Self, Vec<f64>), Error> {
        require!(!x.is_empty(), "the start is empty; there must be at least one variable");
        Self::check(domain)?;
        domain.validate(x.len())?;
        let mut region = Region::new(domain, x.len());
        region.admit(&mut x)?;
        let mut chart = Self { maps: Vec::new(), simplices: Vec::new(), limits: Vec::new(), unit };
        for (range, block) in region.blocks() {
            chart.maps.extend((0..range.len()).map(|i| match block.bounds(i) {
                _ if *block == Domain::Simplex => Map::Weight,
                (f64::NEG_INFINITY, f64::INFINITY) => Map::Free,
                (wall, f64::INFINITY) => Map::Half { wall, sign: 1.0 },
                (f64::NEG_INFINITY, wall) => Map::Half { wall, sign: -1.0 },
                (lower, upper) if lower == upper => Map::Fixed(lower),
                (lower, upper) => Map::Between { lower, upper },
            }));
            chart.simplices.extend((*block == Domain::Simplex).then_some(range));
        }
        for (group, &last) in redundant.iter().filter_map(|group| Some((group, group.last()?))) {
            let shift = x[last];
            group.iter().for_each(|&i| x[i] -= shift);
            chart.maps[last] = Map::Fixed(0.0);
        }
        chart.limits = chart.maps.iter().map(|map| map.limits()).collect();
        let log = |distance: f64, room: f64| if distance > 0.0 { distance.ln() } else { (INWARD * room).ln() };
        let dual = |(map, &x): (&Map, &f64)| match *map {
            Map::Free => x,
            Map::Fixed(_) => 0.0,
            Map::Half { wall, sign } => log(sign * (x - wall), wall.abs().max(unit)),
            Map::Between { lower, upper } => log(x - lower, upper - lower) - log(upper - x, upper - lower),
            Map::Weight => log(x, 1.0 / chart.maps.len() as f64),
        };
        let w = chart.maps.iter().zip(&x).map(dual).collect();
        Ok((chart, w))
    }

    pub fn len(&self) -> usize {
        self.maps.len()
    }

    /// Whether this variable can move at all.
    pub fn is_free(&self, i: usize) -> bool {
        !matches!(self.maps[i], Map::Fixed(_)) && !self.simplices.contains(&(i..i + 1))
    }

    /// A first guess at the target's width in each coordinate of w.
    pub fn widths(&self) -> Vec<f64> {
        self.maps.iter().map(|map| if matches!(map, Map::Free) { self.unit } else { 1.0 }).collect()
    }

    /// The distance of x from the nearest wall of variable `i`.
    fn clearance(&self, i: usize, x: f64) -> f64 {
        match self.maps[i] {
            Map::Free | Map::Fixed(_) => f64::INFINITY,
            Map::Half { wall, sign } => sign * (x - wall),
            Map::Between { lower, upper } => (x - lower).min(upper - x),
            Map::Weight => x,
        }
    }

    /// Moves w back to where x can be told from the walls. Returns the coordinates that moved, with their old values.
    pub fn hold_off_walls(&self, w: &mut [f64]) -> Vec<(usize, f64)> {
        let mut held = Vec::new();
        let mut hold = |w: &mut [f64], i: usize, (least, most): (f64, f64)| {
            if w[i] < least || w[i] > most {
                held.push((i, w[i]));
                w[i] = w[i].clamp(least, most);
            }
        };
        self.limits.iter().enumerate().for_each(|(i, &limits)| hold(w, i, limits));
        for range in &self.simplices {
            let least = log_sum_exp(&w[range.clone()]) + LEAST_DISTANCE.ln();
            range.clone().for_each(|i| hold(w, i, (least, f64::INFINITY)));
        }
        held
    }

    /// A function of xᵢ alone that moves as wᵢ does: wᵢ itself, or the log odds of a weight.
    pub fn marginal(&self, i: usize, Point { w, x, .. }: &Point) -> f64 {
        if matches!(self.maps[i], Map::Weight) { x[i].ln() - (-x[i]).ln_1p() } else { w[i] }
    }

    /// The diagonal of ∇²h.
    pub fn curvature(&self, i: usize, x: f64) -> f64 {
        match self.maps[i] {
            Map::Free => 1.0,
            Map::Fixed(_) => 0.0,
            Map::Half { .. } | Map::Weight => 1.0 / self.clearance(i, x),
            Map::Between { lower, upper } => 1.0 / (x - lower) + 1.0 / (upper - x),
        }
    }

    /// The sign of dx/dw.
    pub fn orientation(&self, i: usize) -> f64 {
        if let Map::Half { sign, .. } = self.maps[i] { sign } else { 1.0 }
    }

    /// Sets x = ∇h*(w) and returns W − f, which is infinite if x has rounded onto a wall.
    fn to_primal(&self, w: &[f64], x: &mut [f64]) -> f64 {
        let mut correction = 0.0;
        for ((map, &w), x) in self.maps.iter().zip(w).zip(&mut *x) {
            let term;
            (*x, term) = match *map {
                Map::Free | Map::Weight => (w, 0.0),
                Map::Fixed(value) => (value, 0.5 * w * w),
                Map::Half { wall, sign } => (wall + sign * w.exp(), -w),
                Map::Between { lower, upper } => {
                    let odds = (-w.abs()).exp();
                    let distance = (upper - lower) * odds / (1.0 + odds);
                    (if w < 0.0 { lower + distance } else { upper - distance }, w.abs() + 2.0 * odds.ln_1p())
                }
            };
            correction += term;
        }
        for range in &self.simplices {
            let total = log_sum_exp(&w[range.clone()]);
            range.clone().for_each(|i| x[i] = (w[i] - total).exp());
            correction += 0.5 * total * total - w[range.clone()].iter().map(|w| w - total).sum::<f64>();
        }
        let is_inside = all_finite(x) && x.iter().enumerate().all(|(i, &x)| self.clearance(i, x) > 0.0);
        if is_inside { correction } else { f64::INFINITY }
    }

    /// Fills in the point from its `w`, and returns the number of calls made. Where f or its gradient is
    /// undefined, the energy is infinite.
    pub fn evaluate(&self, objective: &mut dyn Objective, point: &mut Point) -> Result<usize, UserError> {
        let mut calls = 0;
        if objective.has_gradient() {
            calls += self.value(objective, point, true)?;
            self.pull_back(point);
        } else {
            // Differences in w never leave the domain, and Metropolis's test makes up for their error.
            for i in 0..self.len() {
                let (w, step) = (point.w[i], DIFFERENCE * point.w[i].abs().max(1.0));
                let mut ends = [w + step, w - step];
                for end in &mut ends {
                    point.w[i] = *end;
                    calls += self.value(objective, point, false)?;
                    *end = point.energy;
                }
                (point.w[i], point.grad[i]) = (w, (ends[0] - ends[1]) / (2.0 * step));
            }
            calls += self.value(objective, point, false)?;
        }
        if !point.energy.is_finite() || !all_finite(&point.grad) {
            point.energy = f64::INFINITY;
        }
        Ok(calls)
    }

    /// Fills in all but ∇W, and ∇f only if asked.
    pub fn value(
        &self,
        objective: &mut dyn Objective,
        point: &mut Point,
        with_slope: bool,
    ) -> Result<usize, UserError> {
        point.energy = self.to_primal(&point.w, &mut point.x);
        if !point.energy.is_finite() {
            return Ok(0);
        }
        point.f = objective.eval(&point.x, with_slope.then_some(&mut point.slope))?;
        point.energy += point.f;
        Ok(1)
    }

    /// From ∇f to ∇W.
    fn pull_back(&self, Point { w, x, slope, grad, .. }: &mut Point) {
        for (i, map) in self.maps.iter().enumerate() {
            grad[i] = match *map {
                Map::Free | Map::Weight => slope[i],
                Map::Fixed(_) => w[i],
                Map::Half { sign, .. } => sign * w[i].exp() * slope[i] - 1.0,
                Map::Between { lower, upper } => {
                    (x[i] - lower) / (upper - lower) * (upper - x[i]) * slope[i] + (0.5 * w[i]).tanh()
                }
            };
        }
        for range in &self.simplices {
            let mean = dot(&x[range.clone()], &slope[range.clone()]);
            let pull = range.len() as f64 + log_sum_exp(&w[range.clone()]) - mean;
            range.clone().for_each(|i| grad[i] = x[i] * (slope[i] + pull) - 1.0);
        }
    }

    /// Removes a simplex's spare coordinate, which textbook mirror steps do not control.
    pub fn recentre(&self, w: &mut [f64]) {
        for range in &self.simplices {
            let total = log_sum_exp(&w[range.clone()]);
            w[range.clone()].iter_mut().for_each(|w| *w -= total);
        }
    }
}

fn log_sum_exp(w: &[f64]) -> f64 {
    let largest = w.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    largest + w.iter().map(|w| (w - largest).exp()).sum::<f64>().ln()
}
