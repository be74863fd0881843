//! The Hessian of h at a point, factored, as noise in a geometry needs it.
//!
//! A dual vector matters only up to the normals of the domain, such as a constant on the simplex, so it is described
//! by fewer *coordinates* than it has entries. In them M = [∇²h(x)]⁻¹, the derivative of the mirror map, is regular.

use std::ops::Range;

use crate::error::require;
use crate::geometry::MirrorError;
use crate::linalg::{Cholesky, multiply};
use crate::vector::{all_finite, dot, max_abs, scale};
use crate::{Domain, Error, Field, Geometry, UserError};

/// M is taken to be diagonal if two probes agree this well, which allows for a Hessian by differences.
const AGREEMENT: f64 = 1e-6;
/// The share of a dual point by which the mirror map may move it through rounding alone.
const PROJECTED: f64 = 1e-9;

/// One coordinate of a dual vector u: u[`index`] − u[`pivot`].
#[derive(Clone, Copy)]
struct Coordinate {
    index: usize,
    /// The entry across the diagonal of a matrix, with the sign that it has.
    twin: Option<(usize, f64)>,
    /// The entry that is held at 0, where a constant may be added to all.
    pivot: Option<usize>,
}

/// The coordinates of the dual vectors of a domain.
#[derive(Default)]
pub(crate) struct Coordinates {
    list: Vec<Coordinate>,
    /// The blocks with a sum or a trace of 1, each with the entries that count towards it.
    totals: Vec<(Range<usize>, Vec<usize>)>,
}

impl Coordinates {
    pub fn of(domain: &Domain, n: usize) -> Result<Self, Error> {
        let mut coordinates = Self::default();
        coordinates.add(domain, 0..n).map(|()| coordinates)
    }

    fn add(&mut self, domain: &Domain, range: Range<usize>) -> Result<(), Error> {
        let (start, plain) = (range.start, |index| Coordinate { index, twin: None, pivot: None });
        match domain {
            Domain::Product(blocks) => {
                return blocks
                    .iter()
                    .try_for_each(|(part, block)| self.add(block, start + part.start..start + part.end));
            }
            Domain::Simplex => self.add_total(range.clone(), range.collect()),
            Domain::Spectraplex(field) | Domain::Psd(field) => {
                let diagonal = field.diagonal(range.len()).map(|at| start + at);
                if matches!(domain, Domain::Psd(_)) {
                    self.list.extend(diagonal.map(plain));
                } else {
                    self.add_total(range.clone(), diagonal.collect());
                }
                self.add_triangle(*field, range);
            }
            _ => {
                require!(domain.is_rectangular(), "noise needs a convex domain, which {} is not", domain.name());
                let is_free = |i: &usize| domain.bounds(i - start).0 < domain.bounds(i - start).1;
                self.list.extend(range.filter(is_free).map(plain));
            }
        }
        Ok(())
    }

    fn add_total(&mut self, block: Range<usize>, entries: Vec<usize>) {
        if let Some((&last, others)) = entries.split_last() {
            self.list.extend(others.iter().map(|&index| Coordinate { index, twin: None, pivot: Some(last) }));
        }
        self.totals.push((block, entries));
    }

    fn add_triangle(&mut self, field: Field, block: Range<usize>) {
        let (order, width) = (field.order(block.len()), field.width());
        let at = |row: usize, column: usize| block.start + width * (row * order + column);
        for (row, column) in (0..order).flat_map(|row| (0..row).map(move |column| (row, column))) {
            for (part, sign) in [(0, 1.0), (1, -1.0)].into_iter().take(width) {
                let twin = Some((at(column, row) + part, sign));
                self.list.push(Coordinate { index: at(row, column) + part, twin, pivot: None });
            }
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The entry of a vector that each coordinate is read from.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.list.iter().map(|coordinate| coordinate.index)
    }

    /// The coordinates of a dual vector, such as a gradient.
    pub fn of_dual(&self, dual: &[f64]) -> Vec<f64> {
        self.list.iter().map(|c| dual[c.index] - c.pivot.map_or(0.0, |pivot| dual[pivot])).collect()
    }

    /// Adds the dual vector that has these coordinates.
    pub fn add_to_dual(&self, coordinates: &[f64], dual: &mut [f64]) {
        for (c, value) in self.list.iter().zip(coordinates) {
            dual[c.index] += value;
            if let Some((twin, sign)) = c.twin {
                dual[twin] += sign * value;
            }
        }
    }

    /// Whether the mirror map has kept a dual point that had these coordinates. If not, the point was outside the range
    /// of ∇h and has been projected.
    pub fn is_kept(&self, coordinates: &[f64], settled: &[f64]) -> bool {
        let rounding = PROJECTED * max_abs(coordinates).max(max_abs(settled));
        self.of_dual(settled).iter().zip(coordinates).all(|(after, before)| (after - before).abs() <= rounding)
    }

    /// Restores the sums and traces of x, which rounding has moved.
    pub fn normalise(&self, x: &mut [f64]) {
        for (block, entries) in &self.totals {
            let total: f64 = entries.iter().map(|&at| x[at]).sum();
            scale(&mut x[block.clone()], total.recip());
        }
    }

    /// M times these coordinates, if it exists.
    fn solve(&self, h: &mut dyn Geometry, x: &[f64], coordinates: &[f64]) -> Result<Option<Vec<f64>>, UserError> {
        let (mut dual, mut solved) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        self.add_to_dual(coordinates, &mut dual);
        let paired =
            |solved: &[f64], c: &Coordinate| solved[c.index] + c.twin.map_or(0.0, |(at, sign)| sign * solved[at]);
        match h.hessian_solve(x, &dual, &mut solved) {
            Ok(()) => Ok(all_finite(&solved).then(|| self.list.iter().map(|c| paired(&solved, c)).collect())),
            Err(MirrorError::User(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }
}

/// M at one point.
pub(crate) enum Metric {
    Diagonal(Vec<f64>),
    Dense { matrix: Vec<f64>, factor: Cholesky },
}

impl Metric {
    /// `None` where M is not positive definite. Unless it is diagonal, it may have at most `largest` coordinates.
    pub fn at(h: &mut dyn Geometry, basis: &Coordinates, x: &[f64], largest: usize) -> Result<Option<Self>, Error> {
        let m = basis.len();
        // Uneven entries, for which a matrix that is not diagonal cannot act like the sums of its rows.
        let uneven: Vec<f64> = (0..m).map(|i| 1.5 + ((i + 1) as f64).powi(2).sin()).collect();
        let Some((sums, probed)) = basis.solve(h, x, &vec![1.0; m])?.zip(basis.solve(h, x, &uneven)?) else {
            return Ok(None);
        };
        if (0..m).all(|i| (probed[i] - sums[i] * uneven[i]).abs() <= AGREEMENT * probed[i].abs()) {
            return Ok(sums.iter().all(|&entry| entry > 0.0).then_some(Self::Diagonal(sums)));
        }
        require!(
            m <= largest,
            "the Hessian of the geometry {} is not diagonal, so its noise is limited to {largest} free variables, not {m}",
            h.name()
        );
        let mut matrix = Vec::with_capacity(m * m);
        for j in 0..m {
            let unit: Vec<f64> = (0..m).map(|i| f64::from(i == j)).collect();
            let Some(column) = basis.solve(h, x, &unit)? else { return Ok(None) };
            matrix.extend(column);
        }
        let mut factor = Cholesky::new(m);
        Ok(factor.factor(&matrix).then_some(Self::Dense { matrix, factor }))
    }

    pub fn log_determinant(&self) -> f64 {
        match self {
            Self::Diagonal(entries) => entries.iter().map(|entry| entry.ln()).sum(),
            Self::Dense { factor, .. } => factor.log_determinant(),
        }
    }

    /// Mc.
    pub fn times(&self, c: &[f64]) -> Vec<f64> {
        match self {
            Self::Diagonal(entries) => entries.iter().zip(c).map(|(entry, c)| entry * c).collect(),
            Self::Dense { matrix, .. } => {
                let mut product = vec![0.0; c.len()];
                multiply(matrix, c, &mut product);
                product
            }
        }
    }

    /// c ← M⁻¹c.
    pub fn solve(&self, c: &mut [f64]) {
        match self {
            Self::Diagonal(entries) => c.iter_mut().zip(entries).for_each(|(c, entry)| *c /= entry),
            Self::Dense { factor, .. } => factor.solve(c),
        }
    }

    /// cᵀMc.
    pub fn square(&self, c: &[f64]) -> f64 {
        dot(c, &self.times(c))
    }

    /// Gives standard normal numbers the covariance M⁻¹ = ∇²h(x).
    pub fn colour(&self, noise: &mut [f64]) {
        match self {
            Self::Diagonal(entries) => noise.iter_mut().zip(entries).for_each(|(noise, entry)| *noise /= entry.sqrt()),
            Self::Dense { factor, .. } => factor.backward(noise),
        }
    }
}
