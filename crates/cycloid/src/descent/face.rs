//! Bounds and the l1 term, handled as one: on a box that is cut down to one orthant, the objective is smooth.

use serde::{Deserialize, Serialize};

use super::chart::Coordinates;
use crate::vector::add_scaled;
use crate::{Domain, Problem};

/// A coordinate is sent to its wall if a gradient step would cover the distance this many times over.
const BINDING_REACH: f64 = 1e3;

/// The walls around z, and which of them hold it.
#[derive(Serialize, Deserialize)]
pub struct Face {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// The coordinates with an l1 term.
    kinks: Vec<Kink>,
    /// The slope of the l1 term on this orthant; empty without one.
    tilt: Vec<f64>,
    /// 0 for a coordinate that its slope holds against a wall, and otherwise 1.
    free: Vec<f64>,
    any_held: bool,
}

#[derive(Serialize, Deserialize)]
struct Kink {
    at: usize,
    l1: f64,
    /// The bounds of the domain.
    lower: f64,
    upper: f64,
}

impl Face {
    /// `None` if these coordinates have no walls.
    pub fn new(problem: &Problem, coordinates: Coordinates) -> Option<Self> {
        let has_walls = |block: &Domain| match block {
            _ if coordinates == Coordinates::Free => false,
            Domain::Reals => !problem.l1().is_empty(),
            Domain::Simplex => coordinates == Coordinates::Projected,
            Domain::Orthant => coordinates != Coordinates::Root || !problem.l1().is_empty(),
            _ => block.is_rectangular(),
        };
        problem.region.blocks().find(|(_, block)| has_walls(block))?;
        let n = problem.dimension();
        let (mut lower, mut upper, mut kinks) = (vec![f64::NEG_INFINITY; n], vec![f64::INFINITY; n], Vec::new());
        for (range, block) in problem.region.blocks().filter(|(_, block)| has_walls(block)) {
            for at in range.clone() {
                (lower[at], upper[at]) = block.bounds(at - range.start);
                // On a simplex the term is constant.
                if let Some(&l1) = problem.l1().get(at).filter(|&&l1| l1 > 0.0 && block.is_rectangular()) {
                    kinks.push(Kink { at, l1, lower: lower[at], upper: upper[at] });
                }
            }
        }
        let tilt = vec![0.0; if kinks.is_empty() { 0 } else { n }];
        Some(Self { lower, upper, kinks, tilt, free: vec![1.0; n], any_held: false })
    }

    /// Finds the face on which to leave z, and adds the slope of the l1 term there to that of the smooth part.
    pub fn locate(&mut self, z: &[f64], slope: &mut [f64]) {
        for &Kink { at, l1, lower, upper } in &self.kinks {
            let is_positive = if z[at] == 0.0 { slope[at] < 0.0 } else { z[at] > 0.0 };
            (self.lower[at], self.upper[at], self.tilt[at]) =
                if is_positive { (lower.max(0.0), upper, l1) } else { (lower, upper.min(0.0), -l1) };
        }
        self.add_tilt(slope);
        let walls = self.lower.iter().zip(&self.upper);
        for (((free, z), slope), (lower, upper)) in self.free.iter_mut().zip(z).zip(&*slope).zip(walls) {
            *free = if (z <= lower && *slope >= 0.0) || (z >= upper && *slope <= 0.0) { 0.0 } else { 1.0 };
        }
        self.any_held = self.free.contains(&0.0);
    }

    pub fn add_tilt(&self, slope: &mut [f64]) {
        add_scaled(slope, 1.0, &self.tilt);
    }

    /// Also holds the coordinates that a gradient step, whose entries `step` gives, would take far through their lower
    /// wall (Bertsekas, 1982).
    pub fn bind(&mut self, z: &[f64], step: impl Fn(usize) -> f64) {
        for (j, free) in self.free.iter_mut().enumerate() {
            if BINDING_REACH * (z[j] - self.lower[j]) < -step(j) {
                (*free, self.any_held) = (0.0, true);
            }
        }
    }

    /// The mask of the free coordinates, unless all are.
    pub fn free(&self) -> Option<&[f64]> {
        self.any_held.then_some(&self.free[..])
    }

    /// Drops the entries of a direction that lead from a wall outwards, and sends held coordinates to their wall.
    pub fn trim(&self, z: &[f64], direction: &mut [f64]) {
        let walls = self.lower.iter().zip(&self.upper);
        for (((d, &z), &free), (&lower, &upper)) in direction.iter_mut().zip(z).zip(&self.free).zip(walls) {
            let is_blocked = (z <= lower && *d < 0.0) || (z >= upper && *d > 0.0);
            let to_wall = if z < upper { lower - z } else { 0.0 };
            *d = if free == 0.0 {
                to_wall
            } else if is_blocked {
                0.0
            } else {
                *d
            };
        }
    }

    pub fn clip(&self, z: &mut [f64]) {
        let walls = self.lower.iter().zip(&self.upper);
        z.iter_mut().zip(walls).for_each(|(z, (&lower, &upper))| *z = z.max(lower).min(upper));
    }

    /// Keeps a dual point on this orthant, for a geometry in which ∇h(x)ᵢ has the sign of xᵢ.
    pub fn clip_dual(&self, dual: &mut [f64]) {
        for kink in self.kinks.iter().filter(|kink| kink.lower < 0.0) {
            let dual = &mut dual[kink.at];
            *dual = if self.tilt[kink.at] > 0.0 { dual.max(0.0) } else { dual.min(0.0) };
        }
    }

    /// The slope along a clipped path at its `end`, where the gradient is `slope`.
    pub fn slope_along(&self, direction: &[f64], end: &[f64], slope: &[f64]) -> f64 {
        let is_moving = |i: usize| if direction[i] > 0.0 { end[i] < self.upper[i] } else { end[i] > self.lower[i] };
        (0..direction.len()).map(|i| if is_moving(i) { slope[i] * direction[i] } else { 0.0 }).sum()
    }
}
