//! Where x lives, and what a gradient says about optimality there.
//!
//! Each kind of domain is one file that implements [`Set`]. Finite differences, the stopping test and descent on a
//! manifold need nothing else.

mod rectangle;
mod region;
mod semidefinite;
mod set;
mod simplex;
mod sphere;
mod stiefel;

use std::ops::Range;
use std::str::FromStr;

use rectangle::Rectangle;
pub(crate) use region::Region;
use semidefinite::Semidefinite;
pub(crate) use set::Set;
use simplex::Simplex;

use crate::error::require;
use crate::spec::{self, Entry, Spec};
use crate::vector::all_finite;
use crate::{Error, Field};

/// A closed convex set or a manifold. A matrix is all its entries, row after row.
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
    /// ‖x‖ = 1.
    Sphere,
    /// Real matrices with orthonormal columns: XᵀX = I.
    Stiefel {
        /// The number of columns.
        columns: usize,
    },
    /// A domain for each block of x. The ranges follow each other and cover x.
    Product(Vec<(Range<usize>, Domain)>),
}

type Build = fn(&Spec) -> Result<Domain, Error>;

const DOMAINS: &[Entry<Build>] = &[
    Entry { name: "reals", keys: &[], build: |_| Ok(Domain::Reals) },
    Entry { name: "box", keys: &[], build: |_| Err(Error::Input("the domain box needs bounds".into())) },
    Entry { name: "orthant", keys: &[], build: |_| Ok(Domain::Orthant) },
    Entry { name: "simplex", keys: &[], build: |_| Ok(Domain::Simplex) },
    Entry { name: "spectraplex", keys: &[], build: |_| Ok(Domain::Spectraplex(Field::Real)) },
    Entry { name: "psd", keys: &[], build: |_| Ok(Domain::Psd(Field::Real)) },
    Entry { name: "sphere", keys: &[], build: |_| Ok(Domain::Sphere) },
    Entry { name: "stiefel", keys: &["p"], build: stiefel::spelled },
];

impl FromStr for Domain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (build, spec) = spec::lookup("domain", DOMAINS, text)?;
        build(&spec)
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
            Self::Sphere => "sphere",
            Self::Stiefel { .. } => "stiefel",
            Self::Product(_) => "product",
        }
    }

    /// The operations on a block of `n` numbers that lies in this domain, which is no product.
    fn set(&self, n: usize) -> Box<dyn Set> {
        match *self {
            Self::Reals | Self::Box { .. } | Self::Orthant => Box::new(Rectangle(self.clone())),
            Self::Simplex => Box::new(Simplex::default()),
            Self::Spectraplex(field) => Box::new(Semidefinite::of_unit_trace(field, n)),
            Self::Psd(field) => Box::new(Semidefinite::cone(field, n)),
            Self::Sphere => Box::new(sphere::Sphere),
            Self::Stiefel { columns } => Box::new(stiefel::Stiefel::new(columns)),
            Self::Product(_) => unreachable!("a product is taken block by block"),
        }
    }

    /// Whether it, or a block of it, is a curved manifold rather than a convex set.
    pub fn is_curved(&self) -> bool {
        match self {
            Self::Product(blocks) => blocks.iter().any(|(_, block)| block.is_curved()),
            _ => matches!(self, Self::Sphere | Self::Stiefel { .. }),
        }
    }

    /// Checks that this is a non-empty set of points with `n` coordinates.
    pub(crate) fn validate(&self, n: usize) -> Result<(), Error> {
        match self {
            Self::Reals | Self::Orthant | Self::Simplex | Self::Sphere => {}
            Self::Stiefel { columns } => stiefel::validate(*columns, n)?,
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

    /// Whether it is convex and bounded, so that a linear function has a least value on it which bounds a convex f.
    pub(crate) fn is_bounded(&self) -> bool {
        match self {
            Self::Box { lower, upper } => all_finite(lower) && all_finite(upper),
            Self::Simplex | Self::Spectraplex(_) => true,
            Self::Product(blocks) => blocks.iter().all(|(_, block)| block.is_bounded()),
            _ => false,
        }
    }
}
