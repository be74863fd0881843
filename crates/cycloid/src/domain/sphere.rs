//! Unit vectors: ‖x‖ = 1.

use super::Domain;
use super::set::{Kind, SLACK, Set, Violation};
use crate::vector::{add_scaled, dot, norm, scale, sum_pairs};

pub const SPHERE: Kind = Kind {
    name: "sphere",
    keys: &[],
    parse: |_| Ok(Domain::Sphere),
    is_curved: true,
    validate: |_, _| Ok(()),
    set: |_, _| Box::new(Sphere),
};

struct Sphere;

impl Set for Sphere {
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        let found = norm(x);
        ((found - 1.0).abs() > SLACK).then_some(Violation::Measure { name: "length", found, wanted: "1" })
    }

    fn project(&mut self, x: &mut [f64]) -> bool {
        let length = norm(x);
        scale(x, length.recip());
        length.is_normal()
    }

    fn tangent(&mut self, x: &[f64], v: &mut [f64]) {
        add_scaled(v, -dot(x, v), x);
    }

    fn linear_gain(&mut self, x: &[f64], _x0: &[f64], g: &[f64]) -> f64 {
        let radial = dot(x, g);
        sum_pairs(g, x, |g, x| (g - radial * x).powi(2)).sqrt()
    }
}
