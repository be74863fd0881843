//! Where x lives, and what a gradient says about optimality there.

use std::ops::Range;
use std::str::FromStr;

use crate::Error;
use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{all_finite, dot, max_abs, scale, sum};

/// How far a sum, a trace or a symmetry may be off by rounding, single precision included.
const SLACK: f64 = 1e-6;
/// How far below zero rounding may leave an eigenvalue, relative to the largest.
const EIGENVALUE_SLACK: f64 = 1e-13;

/// The scalars of a matrix. A complex entry is stored as a (re, im) pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Symmetric matrices.
    Real,
    /// Hermitian matrices.
    Complex,
}

impl Field {
    /// The numbers that make one entry.
    pub(crate) fn width(self) -> usize {
        if self == Self::Real { 1 } else { 2 }
    }

    /// The order of the square matrix that is stored in `len` numbers.
    pub(crate) fn order(self, len: usize) -> usize {
        (len / self.width()).isqrt()
    }

    /// The positions of the real parts of the diagonal.
    pub(crate) fn diagonal(self, len: usize) -> impl Iterator<Item = usize> {
        (0..len).step_by(self.width() * (self.order(len) + 1))
    }

    pub(crate) fn trace(self, matrix: &[f64]) -> f64 {
        self.diagonal(matrix.len()).map(|at| matrix[at]).sum()
    }

    pub(crate) fn eigen(self, len: usize) -> Eigen {
        Eigen::new(self.order(len), self)
    }
}

/// A closed convex set. A matrix is its full n × n entries, row after row.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Domain {
    /// No constraint.
    #[default]
    Reals,
    /// Bounds on each coordinate, which may be infinite or equal.
    Box {
        /// The least value of each coordinate.
        lower: Vec<f64>,
        /// The greatest value of each coordinate.
        upper: Vec<f64>,
    },
    /// x ≥ 0.
    Orthant,
    /// x ≥ 0 with Σx = 1.
    Simplex,
    /// Positive semidefinite matrices of trace 1.
    Spectraplex(Field),
    /// Positive semidefinite matrices.
    Psd(Field),
    /// A domain for each block of x. The ranges follow each other and cover x.
    Product(Vec<(Range<usize>, Domain)>),
}

impl FromStr for Domain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "reals" => Ok(Self::Reals),
            "orthant" => Ok(Self::Orthant),
            "simplex" => Ok(Self::Simplex),
            "spectraplex" => Ok(Self::Spectraplex(Field::Real)),
            "psd" => Ok(Self::Psd(Field::Real)),
            "box" => Err(Error::Input("the domain box needs bounds".into())),
            _ => Err(Error::Input(format!(
                "unknown domain '{text}'; choose one of: reals, box, orthant, simplex, spectraplex, psd"
            ))),
        }
    }
}

impl Domain {
    /// The name that all three interfaces use.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reals => "reals",
            Self::Box { .. } => "box",
            Self::Orthant => "orthant",
            Self::Simplex => "simplex",
            Self::Spectraplex(_) => "spectraplex",
            Self::Psd(_) => "psd",
            Self::Product(_) => "product",
        }
    }

    /// Checks that this is a non-empty set of points with `n` coordinates.
    pub(crate) fn validate(&self, n: usize) -> Result<(), Error> {
        match self {
            Self::Reals | Self::Orthant | Self::Simplex => {}
            Self::Box { lower, upper } => {
                require!(lower.len() == n && upper.len() == n, "there are {} bounds for {n} variables", lower.len());
                for (i, (&low, &high)) in lower.iter().zip(upper).enumerate() {
                    let has_room = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
                    require!(has_room, "the bounds of variable {i} are ({low}, {high}), which no number satisfies");
                }
            }
            Self::Spectraplex(field) | Self::Psd(field) => {
                let is_square = field.order(n).pow(2) * field.width() == n;
                require!(is_square, "the domain {} needs a square matrix, but x has {n} entries", self.name());
            }
            Self::Product(blocks) => {
                let mut next = 0;
                for (range, block) in blocks {
                    require!(
                        range.start == next && range.end > next,
                        "a product's block {range:?} must start at {next}"
                    );
                    block.validate(range.len())?;
                    next = range.end;
                }
                require!(next == n, "the product covers {next} variables, but x has {n}");
            }
        }
        Ok(())
    }

    /// The bounds of coordinate `i`.
    #[inline]
    pub(crate) fn bounds(&self, i: usize) -> (f64, f64) {
        match self {
            Self::Box { lower, upper } => (lower[i], upper[i]),
            Self::Orthant | Self::Simplex => (0.0, f64::INFINITY),
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// Whether the set is described by [`bounds`](Self::bounds) alone.
    pub(crate) fn is_rectangular(&self) -> bool {
        matches!(self, Self::Reals | Self::Box { .. } | Self::Orthant)
    }

    pub(crate) fn is_bounded(&self) -> bool {
        match self {
            Self::Box { lower, upper } => all_finite(lower) && all_finite(upper),
            Self::Simplex | Self::Spectraplex(_) => true,
            Self::Product(blocks) => blocks.iter().all(|(_, block)| block.is_bounded()),
            Self::Reals | Self::Orthant | Self::Psd(_) => false,
        }
    }
}

/// A domain with the scratch that its matrix blocks need.
pub(crate) struct Region {
    blocks: Vec<Block>,
    sorted: Vec<f64>,
}

struct Block {
    range: Range<usize>,
    domain: Domain,
    eigen: Option<Eigen>,
}

impl Block {
    /// The eigenvalues of a matrix block, ascending; `None` if it is not finite.
    fn spectrum(&mut self, matrix: &[f64]) -> Option<&[f64]> {
        let eigen = self.eigen.as_mut()?;
        eigen.decompose(matrix).then(|| eigen.values())
    }

    fn least_eigenvalue(&mut self, matrix: &[f64]) -> f64 {
        self.spectrum(matrix).map_or(f64::NAN, |values| values[0])
    }

    /// What is wrong with x, if anything.
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        let total = match self.domain {
            Domain::Spectraplex(field) | Domain::Psd(field) => {
                let least = self.least_eigenvalue(x);
                if least.is_nan() || least < -EIGENVALUE_SLACK * field.trace(x) {
                    return Some(Violation::Eigenvalue(least));
                }
                matches!(self.domain, Domain::Spectraplex(_)).then(|| field.trace(x))
            }
            Domain::Reals => None,
            _ => {
                let is_outside = |&i: &usize| x[i] < self.domain.bounds(i).0 || x[i] > self.domain.bounds(i).1;
                if let Some(i) = (0..x.len()).find(is_outside) {
                    return Some(Violation::Entry(self.range.start + i));
                }
                (self.domain == Domain::Simplex).then(|| sum(x))
            }
        };
        total.filter(|total| (total - 1.0).abs() > SLACK).map(Violation::Total)
    }

    /// sup ⟨g, x − u⟩ over the u in the block. An unbounded direction is followed as far as x or x₀ is large.
    fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64 {
        match self.domain {
            Domain::Simplex => {
                let least = g.iter().copied().fold(f64::INFINITY, f64::min);
                x.iter().zip(g).map(|(x, g)| x * (g - least)).sum()
            }
            Domain::Spectraplex(_) => dot(g, x) - self.least_eigenvalue(g),
            Domain::Psd(field) => {
                dot(g, x).abs() + (-self.least_eigenvalue(g)).max(0.0) * field.trace(x).max(field.trace(x0))
            }
            _ => (0..x.len())
                .map(|i| {
                    let (lower, upper) = self.domain.bounds(i);
                    let room = if g[i] > 0.0 { x[i] - lower } else { upper - x[i] };
                    g[i].abs() * if room.is_finite() { room } else { x[i].abs().max(x0[i].abs()) }
                })
                .sum(),
        }
    }
}

enum Violation {
    Entry(usize),
    Total(f64),
    Eigenvalue(f64),
}

impl Region {
    /// `domain` must have passed [`Domain::validate`].
    pub(crate) fn new(domain: &Domain, n: usize) -> Self {
        let mut region = Self { blocks: Vec::new(), sorted: Vec::new() };
        region.append(domain, 0..n);
        region
    }

    fn append(&mut self, domain: &Domain, range: Range<usize>) {
        let eigen = match domain {
            Domain::Product(blocks) => {
                let shifted = |part: &Range<usize>| range.start + part.start..range.start + part.end;
                return blocks.iter().for_each(|(part, block)| self.append(block, shifted(part)));
            }
            Domain::Spectraplex(field) | Domain::Psd(field) => Some(field.eigen(range.len())),
            _ => None,
        };
        self.blocks.push(Block { range, domain: domain.clone(), eigen });
    }

    /// The blocks, none of which is a product.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (Range<usize>, &Domain)> {
        self.blocks.iter().map(|block| (block.range.clone(), &block.domain))
    }

    pub(crate) fn contains(&mut self, x: &[f64]) -> bool {
        all_finite(x) && self.blocks.iter_mut().all(|block| block.violation(&x[block.range.clone()]).is_none())
    }

    /// Checks a user's start, and removes the rounding from its sums and symmetry.
    pub(crate) fn admit(&mut self, x: &mut [f64]) -> Result<(), Error> {
        if let Some(i) = x.iter().position(|x| !x.is_finite()) {
            return Err(Error::Input(format!("the start must be finite, but entry {i} is {}", x[i])));
        }
        let given = x.to_vec();
        self.symmetrise(x);
        let is_symmetric = given.iter().zip(&*x).all(|(given, x)| (given - x).abs() <= SLACK * max_abs(&[*given, 1.0]));
        require!(is_symmetric, "the start must be a symmetric (or Hermitian) matrix");
        for block in &mut self.blocks {
            let (name, part) = (block.domain.name(), &mut x[block.range.clone()]);
            let cause = match (block.violation(part), &block.domain) {
                (Some(Violation::Entry(i)), _) => format!("entry {i} is {}", given[i]),
                (Some(Violation::Total(total)), Domain::Simplex) => format!("it sums to {total}, not 1"),
                (Some(Violation::Total(total)), _) => format!("its trace is {total}, not 1"),
                (Some(Violation::Eigenvalue(least)), _) => format!("it has the eigenvalue {least}"),
                (None, domain) => {
                    match domain {
                        Domain::Simplex => scale(part, 1.0 / sum(part)),
                        Domain::Spectraplex(field) => scale(part, 1.0 / field.trace(part)),
                        _ => {}
                    }
                    continue;
                }
            };
            return Err(Error::Input(format!("the start is outside the domain {name}: {cause}")));
        }
        Ok(())
    }

    /// A point well inside the domain, of about the size of x.
    pub(crate) fn centre_near(&self, x: &[f64]) -> Vec<f64> {
        let mut centre = vec![0.0; x.len()];
        let or_one = |size: f64| if size > 0.0 { size } else { 1.0 };
        for Block { range, domain, .. } in &self.blocks {
            let (x, centre) = (&x[range.clone()], &mut centre[range.clone()]);
            match domain {
                Domain::Simplex | Domain::Orthant => centre.fill(or_one(sum(x) / x.len() as f64)),
                Domain::Spectraplex(field) | Domain::Psd(field) => {
                    let mean = or_one(field.trace(x) / field.order(x.len()) as f64);
                    field.diagonal(x.len()).for_each(|at| centre[at] = mean);
                }
                _ => centre.iter_mut().zip(x).enumerate().for_each(|(i, (centre, x))| {
                    let ((lower, upper), reach) = (domain.bounds(i), 2.0 * or_one(x.abs()));
                    *centre = f64::midpoint(lower.max(x - reach), upper.min(x + reach));
                }),
            }
        }
        centre
    }

    /// Keeps the self-adjoint part of each matrix block, which is all that acts on the domain.
    pub(crate) fn symmetrise(&self, v: &mut [f64]) {
        for block in &self.blocks {
            if let Domain::Spectraplex(field) | Domain::Psd(field) = block.domain {
                symmetrise(&mut v[block.range.clone()], field.order(block.range.len()));
            }
        }
    }

    /// The Frank-Wolfe gap: the most that the linearised objective can fall. On a bounded domain and for a
    /// convex f it bounds f(x) − f*; elsewhere it measures stationarity in the units of f.
    pub(crate) fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64 {
        let gain = |block: &mut Block| {
            let range = block.range.clone();
            block.linear_gain(&x[range.clone()], &x0[range.clone()], &g[range])
        };
        self.blocks.iter_mut().map(gain).sum()
    }

    /// Moves x to the nearest point of the domain. False if a matrix block is not finite.
    #[must_use]
    pub(crate) fn project(&mut self, x: &mut [f64]) -> bool {
        for Block { range, domain, eigen } in &mut self.blocks {
            let x = &mut x[range.clone()];
            match (&*domain, eigen) {
                (Domain::Reals, _) => {}
                (Domain::Simplex, _) => project_on_simplex(x, &mut self.sorted),
                (_, None) => x.iter_mut().enumerate().for_each(|(i, x)| {
                    let (lower, upper) = domain.bounds(i);
                    *x = x.clamp(lower, upper);
                }),
                (_, Some(eigen)) => {
                    if !eigen.decompose(x) {
                        return false;
                    }
                    match domain {
                        Domain::Spectraplex(_) => project_on_simplex(eigen.values_mut(), &mut self.sorted),
                        _ => eigen.values_mut().iter_mut().for_each(|value| *value = value.max(0.0)),
                    }
                    eigen.compose(x);
                }
            }
        }
        true
    }
}

/// x ← max(x − τ, 0), with the τ that makes the sum 1 (Held, Wolfe and Crowder, 1974).
fn project_on_simplex(x: &mut [f64], sorted: &mut Vec<f64>) {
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
