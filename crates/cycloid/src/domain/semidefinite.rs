//! Positive semidefinite matrices: the cone, and the spectraplex of those with trace 1.

use super::Domain;
use super::set::{Kind, SLACK, Set, Violation};
use super::simplex::project_on_simplex;
use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{combine, dot, scale};
use crate::{Error, Field};

/// How far below zero rounding may leave an eigenvalue, relative to the largest.
const EIGENVALUE_SLACK: f64 = 1e-13;

pub const PSD: Kind = Kind {
    name: "psd",
    keys: &[],
    parse: |_| Ok(Domain::Psd(Field::Real)),
    is_curved: false,
    validate,
    set: |domain, n| Box::new(Semidefinite::cone(field(domain), n)),
};

pub const SPECTRAPLEX: Kind = Kind {
    name: "spectraplex",
    parse: |_| Ok(Domain::Spectraplex(Field::Real)),
    set: |domain, n| Box::new(Semidefinite::of_unit_trace(field(domain), n)),
    ..PSD
};

fn field(domain: &Domain) -> Field {
    let (Domain::Psd(field) | Domain::Spectraplex(field)) = *domain else {
        unreachable!("a kind is given its own variant")
    };
    field
}

fn validate(domain: &Domain, n: usize) -> Result<(), Error> {
    let field = field(domain);
    let is_square = field.order(n).pow(2) * field.width() == n;
    require!(is_square, "the domain {} needs a square matrix, but x has {n} entries", domain.name());
    Ok(())
}

struct Semidefinite {
    field: Field,
    len: usize,
    has_unit_trace: bool,
    eigen: Eigen,
    sorted: Vec<f64>,
}

impl Semidefinite {
    fn cone(field: Field, len: usize) -> Self {
        Self { field, len, has_unit_trace: false, eigen: field.eigen(len), sorted: Vec::new() }
    }

    fn of_unit_trace(field: Field, len: usize) -> Self {
        Self { has_unit_trace: true, ..Self::cone(field, len) }
    }

    /// NaN if the matrix is not finite.
    fn least_eigenvalue(&mut self, matrix: &[f64]) -> f64 {
        if self.eigen.decompose(matrix) { self.eigen.values()[0] } else { f64::NAN }
    }

    /// The trace, or that of the identity for the zero matrix.
    fn size(&self, x: &[f64]) -> f64 {
        Some(self.field.trace(x)).filter(|&trace| trace > 0.0).unwrap_or(self.field.order(self.len) as f64)
    }
}

impl Set for Semidefinite {
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        let (least, trace) = (self.least_eigenvalue(x), self.field.trace(x));
        if least.is_nan() || least < -EIGENVALUE_SLACK * trace {
            return Some(Violation::Measure { name: "least eigenvalue", found: least, wanted: "0 or more" });
        }
        let is_off = self.has_unit_trace && (trace - 1.0).abs() > SLACK;
        is_off.then_some(Violation::Measure { name: "trace", found: trace, wanted: "1" })
    }

    fn tidy(&mut self, x: &mut [f64]) {
        if self.has_unit_trace {
            scale(x, 1.0 / self.field.trace(x));
        }
    }

    fn project(&mut self, x: &mut [f64]) -> bool {
        if !self.eigen.decompose(x) {
            return false;
        }
        if self.has_unit_trace {
            project_on_simplex(self.eigen.values_mut(), &mut self.sorted);
        } else {
            self.eigen.values_mut().iter_mut().for_each(|value| *value = value.max(0.0));
        }
        self.eigen.compose(x);
        true
    }

    fn symmetrise(&self, v: &mut [f64]) {
        symmetrise(v, self.field.order(self.len));
    }

    fn centre_near(&self, x: &[f64], centre: &mut [f64]) {
        let mean = self.size(x) / self.field.order(self.len) as f64;
        centre.fill(0.0);
        self.field.diagonal(self.len).for_each(|at| centre[at] = mean);
    }

    fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64 {
        let least = self.least_eigenvalue(g);
        if self.has_unit_trace {
            return dot(g, x) - least;
        }
        dot(g, x).abs() + (-least).max(0.0) * self.field.trace(x).max(self.field.trace(x0))
    }

    fn has_curve(&self, at: usize) -> bool {
        let (i, j, part) = entry(self.field, self.len, at);
        i > j || (i == j && part == 0)
    }

    fn curve_length(&self, x: &[f64]) -> f64 {
        self.size(x)
    }

    /// Towards a pure state.
    fn follow_curve(&mut self, x: &[f64], at: usize, t: f64, end: &mut [f64]) -> bool {
        let kept = if self.has_unit_trace { 1.0 - t } else { 1.0 };
        combine(end, x, x, |x, _| kept * x);
        add_pure_state(end, self.field, at, t);
        true
    }

    fn assemble_gradient(&self, slopes: &mut [f64]) {
        assemble_matrix(slopes, self.field);
    }
}

/// The row, the column and the part (0 real, 1 imaginary) of a number in a matrix of `len` numbers.
fn entry(field: Field, len: usize, at: usize) -> (usize, usize, usize) {
    let (order, index) = (field.order(len), at / field.width());
    (index / order, index % order, at % field.width())
}

/// Adds t·vvᴴ, for the unit vector v on rows i and j whose (i, j) entry lies in the part `at`.
fn add_pure_state(matrix: &mut [f64], field: Field, at: usize, t: f64) {
    let ((i, j, part), order) = (entry(field, matrix.len(), at), field.order(matrix.len()));
    let mut add =
        |i: usize, j: usize, part: usize, amount: f64| matrix[(i * order + j) * field.width() + part] += amount;
    add(i, i, 0, 0.5 * t);
    add(j, j, 0, 0.5 * t);
    if i != j {
        add(i, j, part, 0.5 * t);
        add(j, i, part, if part == 0 { 0.5 * t } else { -0.5 * t });
    }
}

/// Turns the slopes towards pure states, which lie in the lower triangle, into the gradient.
fn assemble_matrix(slopes: &mut [f64], field: Field) {
    let (order, width) = (field.order(slopes.len()), field.width());
    for at in 0..slopes.len() {
        let (i, j, part) = entry(field, slopes.len(), at);
        if i > j {
            slopes[at] -= 0.5 * (slopes[i * (order + 1) * width] + slopes[j * (order + 1) * width]);
            slopes[(j * order + i) * width + part] = if part == 0 { slopes[at] } else { -slopes[at] };
        }
    }
}
