//! The charts whose coordinates are x itself.

use super::{Chart, Point};
use crate::domain::Region;
use crate::vector::norm;

/// The reals or a box.
pub struct Plain;

impl Chart for Plain {
    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool {
        x.copy_from_slice(z);
        true
    }

    fn pull_back(&mut self, at: Point, slope: &mut [f64]) {
        slope.copy_from_slice(at.grad);
    }

    fn first_step(&self, _z: &[f64], direction: &[f64]) -> f64 {
        norm(direction).recip()
    }
}

/// A manifold. A step goes along the tangent and then to the nearest point (Absil and Malick, 2012). Old pairs are
/// not transported: what they hold normal to the manifold is of second order, and is projected off the direction.
pub struct Retraction(pub Region);

impl Chart for Retraction {
    fn place(&mut self, z: &mut [f64], x: &mut [f64]) -> bool {
        let exists = self.0.project(z);
        x.copy_from_slice(z);
        exists
    }

    fn pull_back(&mut self, at: Point, slope: &mut [f64]) {
        slope.copy_from_slice(at.grad);
        self.0.tangent(at.x, slope);
    }

    fn restrict(&mut self, z: &[f64], direction: &mut [f64]) {
        self.0.tangent(z, direction);
    }

    fn first_step(&self, z: &[f64], direction: &[f64]) -> f64 {
        0.5 * norm(z) / norm(direction)
    }
}
