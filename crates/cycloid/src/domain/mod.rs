//! Where x lives, and what a gradient says about optimality there.
//!
//! Each kind of domain is one file, with a [`Kind`] and a [`Set`](set::Set). Finite differences, the stopping test and descent on
//! a manifold need nothing else.

mod rectangle;
mod region;
mod semidefinite;
mod set;
mod simplex;
mod sphere;
mod stiefel;

use std::ops::Range;
use std::str::FromStr;

pub(crate) use region::Region;
use set::{Kind, Parse};

use crate::error::require;
use crate::spec::{self, Entry};
use crate::vector::all_finite;
use crate::{Error, Field};

/// Defines [`Domain`], and ties each variant to its [`Kind`].
macro_rules! domains {
    ($($(#[$about:meta])* $Variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})? => $kind:path,)*) => {
        /// A closed convex set or a manifold. A matrix is all its entries, row after row.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub enum Domain {
            $($(#[$about])* $Variant $(($($tuple)*))? $({$($fields)*})?,)*
            /// A domain for each block of x. The ranges follow each other and cover x.
            Product(Vec<(Range<usize>, Domain)>),
        }

        const DOMAINS: &[Entry<Parse>] = &[$(Entry { name: $kind.name, keys: $kind.keys, build: $kind.parse }),*];

        impl Domain {
            fn kind(&self) -> &'static Kind {
                match self {
                    $(Self::$Variant { .. } => &$kind,)*
                    Self::Product(_) => unreachable!("a product is taken block by block"),
                }
            }
        }
    };
}

domains! {
    /// No constraint.
    #[default]
    Reals => rectangle::REALS,
    /// Bounds on each coordinate, which may be infinite or equal.
    Box {
        /// The least value of each coordinate.
        lower: Vec<f64>,
        /// The greatest value of each coordinate.
        upper: Vec<f64>,
    } => rectangle::BOX,
    /// x ≥ 0.
    Orthant => rectangle::ORTHANT,
    /// x ≥ 0 with Σx = 1.
    Simplex => simplex::SIMPLEX,
    /// Positive semidefinite matrices of trace 1.
    Spectraplex(Field) => semidefinite::SPECTRAPLEX,
    /// Positive semidefinite matrices.
    Psd(Field) => semidefinite::PSD,
    /// ‖x‖ = 1.
    Sphere => sphere::SPHERE,
    /// Real matrices with orthonormal columns: XᵀX = I.
    Stiefel {
        /// The number of columns.
        columns: usize,
    } => stiefel::STIEFEL,
}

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
        if matches!(self, Self::Product(_)) { "product" } else { self.kind().name }
    }

    /// Whether it, or a block of it, is a curved manifold rather than a convex set.
    pub fn is_curved(&self) -> bool {
        match self {
            Self::Product(blocks) => blocks.iter().any(|(_, block)| block.is_curved()),
            _ => self.kind().is_curved,
        }
    }

    /// Checks that this is a non-empty set of points with `n` coordinates.
    pub(crate) fn validate(&self, n: usize) -> Result<(), Error> {
        let Self::Product(blocks) = self else { return (self.kind().validate)(self, n) };
        let mut next = 0;
        for (range, block) in blocks {
            require!(range.start == next && range.end > next, "a product's block {range:?} must start at {next}");
            block.validate(range.len())?;
            next = range.end;
        }
        require!(next == n, "the product covers {next} variables, but x has {n}");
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
