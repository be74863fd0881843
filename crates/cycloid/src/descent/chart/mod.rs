//! Coordinates z for each block of x, in which the domain is at most a box.
//!
//! | Domain | Projected | Root |
//! |---|---|---|
//! | reals, box | x = z | |
//! | orthant | x = z ≥ 0 | x = z² |
//! | simplex | x = z/Σz, z ≥ 0 | x = z²/‖z‖² |
//! | psd | | X = ZZᴴ (Burer and Monteiro, 2003) |
//! | spectraplex | | X = ZZᴴ/‖Z‖² |
//! | a manifold | x = the point nearest to z | |
//!
//! A Euclidean step in root coordinates is, to first order, a mirror step in the geometry of entropy.

mod factored;
mod plain;
mod weights;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::Region;
use crate::{Domain, Problem};
use factored::Factored;
use plain::{Plain, Retraction};
use weights::Weights;

/// Which chart each block uses, where it has a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coordinates {
    /// x itself, with bounds and the l1 term left to the metric.
    Free,
    /// Steps are cut off at the walls, so that they make exact zeros and can leave them.
    Projected,
    /// Weights are squares, and never touch the boundary.
    Root,
    /// x itself, moved by mirror steps.
    Mirror,
}

/// A point in both coordinates, with the gradient in x.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub z: &'a [f64],
    pub x: &'a [f64],
    pub grad: &'a [f64],
}

/// A map from coordinates z to a block of x. It holds only scratch, so that z is all of its state.
pub trait Chart {
    /// The coordinates of x. Where the boundary would hold it fast, x first gains `lift` times its mean.
    fn locate(&mut self, x: &[f64], _lift: f64, z: &mut [f64]) {
        z.copy_from_slice(x);
    }

    /// The point with the coordinates z, which may themselves be moved to stand for it. False if there is none.
    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool;

    /// ∂f/∂z.
    fn pull_back(&mut self, at: Point, slope: &mut [f64]);

    /// Keeps the part of a direction that z can follow.
    fn restrict(&mut self, _z: &[f64], _direction: &mut [f64]) {}

    /// The multiple of a direction to try when nothing is known of f.
    fn first_step(&self, z: &[f64], direction: &[f64]) -> f64;

    /// Multiplies `weights` by the diagonal of the inverse Hessian of the domain's geometry in z, unless that is even.
    fn weigh(&self, _z: &[f64], _weights: &mut [f64]) {}
}

/// The charts of all blocks.
pub struct Atlas(Vec<(Range<usize>, Box<dyn Chart>)>);

impl Atlas {
    pub fn new(problem: &Problem, coordinates: Coordinates) -> Self {
        let is_interior = !problem.reaches_boundary();
        let chart = |domain: &Domain, len: usize| -> Box<dyn Chart> {
            let weights =
                |is_normalised| Weights { is_root: coordinates == Coordinates::Root, is_normalised, is_interior };
            match *domain {
                _ if matches!(coordinates, Coordinates::Free | Coordinates::Mirror) => Box::new(Plain),
                Domain::Orthant if problem.l1().is_empty() => Box::new(weights(false)),
                Domain::Simplex => Box::new(weights(true)),
                Domain::Psd(field) => Box::new(Factored::new(field, len, false, is_interior)),
                Domain::Spectraplex(field) => Box::new(Factored::new(field, len, true, is_interior)),
                _ if domain.is_rectangular() => Box::new(Plain),
                _ => Box::new(Retraction(Region::new(domain, len))),
            }
        };
        Self(problem.region.blocks().map(|(range, domain)| (range.clone(), chart(domain, range.len()))).collect())
    }

    fn charts(&mut self) -> impl Iterator<Item = (Range<usize>, &mut Box<dyn Chart>)> {
        self.0.iter_mut().map(|(range, chart)| (range.clone(), chart))
    }
}

impl Chart for Atlas {
    fn locate(&mut self, x: &[f64], lift: f64, z: &mut [f64]) {
        self.charts().for_each(|(at, chart)| chart.locate(&x[at.clone()], lift, &mut z[at]));
    }

    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool {
        self.charts().all(|(at, chart)| chart.place(&mut z[at.clone()], &mut x[at]))
    }

    fn pull_back(&mut self, Point { z, x, grad }: Point, slope: &mut [f64]) {
        for (at, chart) in self.charts() {
            chart.pull_back(Point { z: &z[at.clone()], x: &x[at.clone()], grad: &grad[at.clone()] }, &mut slope[at]);
        }
    }

    fn restrict(&mut self, z: &[f64], direction: &mut [f64]) {
        self.charts().for_each(|(at, chart)| chart.restrict(&z[at.clone()], &mut direction[at]));
    }

    fn first_step(&self, z: &[f64], direction: &[f64]) -> f64 {
        let steps = self.0.iter().map(|(at, chart)| chart.first_step(&z[at.clone()], &direction[at.clone()]));
        steps.fold(f64::MAX, f64::min)
    }

    fn weigh(&self, z: &[f64], weights: &mut [f64]) {
        self.0.iter().for_each(|(at, chart)| chart.weigh(&z[at.clone()], &mut weights[at.clone()]));
    }
}

/// Whether some block is a simplex or an orthant, which have two charts.
pub fn has_weights(problem: &Problem) -> bool {
    let is_smooth = problem.l1().is_empty();
    problem.region.blocks().any(|(_, block)| *block == Domain::Simplex || (*block == Domain::Orthant && is_smooth))
}

/// Whether some block is a positive semidefinite matrix.
pub fn has_factors(problem: &Problem) -> bool {
    problem.region.blocks().any(|(_, block)| matches!(block, Domain::Psd(_) | Domain::Spectraplex(_)))
}
