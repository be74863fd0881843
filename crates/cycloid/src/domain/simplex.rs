//! Weights: x ≥ 0 with Σx = 1.

use super::Domain;
use super::set::{Kind, SLACK, Set, Violation};
use crate::vector::{combine, scale, sum};

pub const SIMPLEX: Kind = Kind {
    name: "simplex",
    keys: &[],
    parse: |_| Ok(Domain::Simplex),
    is_curved: false,
    validate: |_, _| Ok(()),
    set: |_, _| Box::new(Simplex::default()),
};

#[derive(Default)]
struct Simplex {
    sorted: Vec<f64>,
}

impl Set for Simplex {
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        if let Some(i) = x.iter().position(|&x| x < 0.0) {
            return Some(Violation::Entry(i));
        }
        ((sum(x) - 1.0).abs() > SLACK).then(|| Violation::Measure { name: "sum", found: sum(x), wanted: "1" })
    }

    fn tidy(&mut self, x: &mut [f64]) {
        scale(x, 1.0 / sum(x));
    }

    fn project(&mut self, x: &mut [f64]) -> bool {
        project_on_simplex(x, &mut self.sorted);
        true
    }

    fn centre_near(&self, x: &[f64], centre: &mut [f64]) {
        centre.fill(sum(x) / x.len() as f64);
    }

    fn linear_gain(&mut self, x: &[f64], _x0: &[f64], g: &[f64]) -> f64 {
        let least = g.iter().copied().fold(f64::INFINITY, f64::min);
        x.iter().zip(g).map(|(x, g)| x * (g - least)).sum()
    }

    /// Towards a vertex.
    fn follow_curve(&mut self, x: &[f64], at: usize, t: f64, end: &mut [f64]) -> bool {
        combine(end, x, x, |x, _| (1.0 - t) * x);
        end[at] += t;
        true
    }
}

/// x ← max(x − τ, 0), with the τ that makes the sum 1 (Held, Wolfe and Crowder, 1974).
pub fn project_on_simplex(x: &mut [f64], sorted: &mut Vec<f64>) {
    // Measured from the largest entry, so that huge inputs do not swallow the 1.
    let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    sorted.clear();
    sorted.extend(x.iter().map(|x| x - largest).filter(|&x| x > -1.0));
    sorted.sort_unstable_by(|a, b| b.total_cmp(a));
    let (mut total, mut tau) = (0.0, 0.0);
    for (count, &entry) in (1..).zip(&*sorted) {
        total += entry;
        let level = (total - 1.0) / f64::from(count);
        if entry > level {
            tau = level;
        }
    }
    x.iter_mut().for_each(|x| *x = (*x - largest - tau).max(0.0));
}
