//! The reals, a box and the orthant: an interval for each entry.

use super::Domain;
use super::set::{Kind, Set, Violation};
use crate::Error;
use crate::error::require;
use crate::vector::sum;

pub const REALS: Kind = Kind {
    name: "reals",
    keys: &[],
    parse: |_| Ok(Domain::Reals),
    is_curved: false,
    validate: |_, _| Ok(()),
    set: |domain, _| Box::new(Rectangle(domain.clone())),
};

pub const ORTHANT: Kind = Kind { name: "orthant", parse: |_| Ok(Domain::Orthant), ..REALS };

pub const BOX: Kind = Kind {
    name: "box",
    parse: |_| Err(Error::Input("the domain box needs bounds".into())),
    validate: validate_box,
    ..REALS
};

fn validate_box(domain: &Domain, n: usize) -> Result<(), Error> {
    let Domain::Box { lower, upper } = domain else { unreachable!("a kind is given its own variant") };
    require!(lower.len() == n && upper.len() == n, "there are {} bounds for {n} variables", lower.len());
    for (i, (&low, &high)) in lower.iter().zip(upper).enumerate() {
        let has_room = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
        require!(has_room, "the bounds of variable {i} are ({low}, {high}), which no number satisfies");
    }
    Ok(())
}

struct Rectangle(Domain);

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
