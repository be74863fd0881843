//! The function h, whose Bregman divergence D(y, x) = h(y) − h(x) − ⟨∇h(x), y − x⟩ measures distance.

mod burg;
mod entropy;
mod euclidean;
mod fermi_dirac;
mod laws;
mod mahalanobis;
mod product;
mod radial;
mod spectral;

pub use burg::Burg;
pub use entropy::Entropy;
pub use euclidean::Euclidean;
pub use fermi_dirac::FermiDirac;
pub use laws::check;
pub use mahalanobis::Mahalanobis;
pub use product::Product;
pub use radial::{Power, Quartic};
pub use spectral::Spectral;

use crate::error::require;
use crate::spec::{self, Entry, Spec};
use crate::vector::{combine, dot_difference, max_abs, soft_threshold};
use crate::{Domain, Error, Field, UserError};

/// The least distance from a wall at which a mirror map puts a point. The dual point keeps the true distance.
const FLOOR: f64 = f64::MIN_POSITIVE;

/// Why a dual point has no primal point.
#[derive(Debug)]
#[non_exhaustive]
pub enum MirrorError {
    /// h − ⟨dual, ·⟩ has no minimiser, so the step that led here must be shortened.
    NoMinimiser,
    /// The user's own code failed.
    User(UserError),
}

impl From<UserError> for MirrorError {
    fn from(error: UserError) -> Self {
        Self::User(error)
    }
}

/// A strictly convex function h on a domain. The first three functions are required; [`check`] tests them all.
pub trait Geometry {
    /// h(x).
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError>;

    /// ∇h(x).
    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError>;

    /// x = argmin h − ⟨dual, ·⟩ over the domain, with `dual` reset to ∇h(x).
    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError>;

    /// The name that results show.
    fn name(&self) -> String {
        "custom".into()
    }

    /// The set over which [`to_primal`](Self::to_primal) minimises.
    fn domain(&self) -> &Domain {
        &Domain::Reals
    }

    /// The number of variables, if h is defined for only one.
    fn dimension(&self) -> Option<usize> {
        None
    }

    /// Whether h is differentiable at a point of its domain. The objective is never called where it is not.
    fn contains(&mut self, _x: &[f64]) -> Result<bool, UserError> {
        Ok(true)
    }

    /// D(y, x), given `dual` = ∇h(x), which is still exact where x has underflowed.
    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        /// Below this share of h, the definition has lost half its digits.
        const CANCELLED: f64 = 1e-8;
        let (ahead, here) = (self.value(y)?, self.value(x)?);
        let divergence = ahead - here - dot_difference(dual, y, x);
        if divergence.abs() >= CANCELLED * here.abs() {
            return Ok(divergence);
        }
        // So close together, D(y, x) and D(x, y) agree, and their sum needs no values.
        let (mut change, mut slope) = (vec![0.0; y.len()], vec![0.0; y.len()]);
        self.to_dual(y, &mut change)?;
        self.to_dual(x, &mut slope)?;
        change.iter_mut().zip(slope).for_each(|(change, slope)| *change -= slope);
        Ok(Some(0.5 * dot_difference(&change, y, x)).filter(|half| half.is_finite()).unwrap_or(divergence))
    }

    /// \[∇²h(x)\]⁻¹g, the derivative of the mirror map, which is tangent to a simplex or a spectraplex.
    /// The default takes differences of that map.
    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let mut dual = vec![0.0; x.len()];
        self.to_dual(x, &mut dual)?;
        mirror_derivative(self, &dual, g, out)
    }

    /// Whether h is quadratic, so that a mirror step may start from any point and end on the boundary.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// Whether h is ½‖x‖². The methods and flows that are defined only for that h refuse any other.
    fn is_euclidean(&self) -> bool {
        false
    }

    /// Whether this is the built-in geometry of its domain. `auto` then moves in coordinates that were made for that
    /// domain, and otherwise by mirror steps.
    fn is_native(&self) -> bool {
        false
    }

    /// (k, σ) such that D(y, x) ≥ (σ/k)‖y − x‖ᵏ on the whole domain, with k = `order`: returns σ.
    fn uniform_convexity(&self, _order: f64) -> Option<f64> {
        None
    }

    /// Whether [`shrink`](Self::shrink) is right for this h.
    fn supports_l1(&self) -> bool {
        false
    }

    /// Moves `dual` so that [`to_primal`](Self::to_primal) minimises h − ⟨dual, ·⟩ + step·Σ l1ᵢ|xᵢ|.
    /// The default is right if ∇h(x)ᵢ has the sign of xᵢ.
    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        dual.iter_mut().zip(l1).for_each(|(dual, l1)| *dual = soft_threshold(*dual, step * l1));
    }
}

/// The derivative of the mirror map at `dual` along g, by a central difference that moves x only a little.
pub(crate) fn mirror_derivative<G: Geometry + ?Sized>(
    geometry: &mut G,
    dual: &[f64],
    g: &[f64],
    out: &mut [f64],
) -> Result<(), MirrorError> {
    /// The cube root of the precision, which balances truncation and rounding.
    const RELATIVE_STEP: f64 = 6e-6;
    /// Each attempt is ten times shorter than the last.
    const ATTEMPTS: i32 = 40;
    if max_abs(g) == 0.0 {
        out.fill(0.0);
        return Ok(());
    }
    let (mut probe, mut ahead, mut behind) = (dual.to_vec(), dual.to_vec(), dual.to_vec());
    for attempt in 0..ATTEMPTS {
        let step = RELATIVE_STEP * max_abs(dual).max(1.0) / max_abs(g) * 0.1_f64.powi(attempt);
        let mut map = |step: f64, x: &mut [f64]| {
            combine(&mut probe, dual, g, |dual, g| dual + step * g);
            geometry.to_primal(&mut probe, x)
        };
        match map(step, &mut ahead).and_then(|()| map(-step, &mut behind)) {
            Err(MirrorError::NoMinimiser) => continue,
            outcome => outcome?,
        }
        combine(out, &ahead, &behind, |ahead, behind| (ahead - behind) / (2.0 * step));
        if step * max_abs(out) <= 10.0 * RELATIVE_STEP * max_abs(&ahead) || attempt + 1 == ATTEMPTS {
            return Ok(());
        }
    }
    Err(MirrorError::NoMinimiser)
}

/// Checks that a geometry and its domain are made for `n` variables.
pub(crate) fn check_dimension(geometry: &dyn Geometry, n: usize) -> Result<(), Error> {
    let own = geometry.dimension().unwrap_or(n);
    require!(own == n, "the geometry {} is made for {own} variables, but there are {n}", geometry.name());
    geometry.domain().validate(n)
}

fn misfit(name: &str, fitting: &str, domain: &Domain) -> Error {
    let given = domain.name();
    Error::Input(format!("the geometry {name} does not fit the domain {given}; it needs the domain {fitting}"))
}

/// Tells the simplex from the orthant, which may be spelled as bounds, and refuses any other domain.
fn is_simplex(name: &str, domain: &Domain) -> Result<bool, Error> {
    match domain {
        Domain::Simplex => Ok(true),
        Domain::Orthant => Ok(false),
        Domain::Box { lower, upper } if lower.iter().zip(upper).all(|(&l, &u)| l == 0.0 && u == f64::INFINITY) => {
            Ok(false)
        }
        _ => Err(misfit(name, "orthant or simplex", domain)),
    }
}

fn on_reals(geometry: impl Geometry + Send + 'static, domain: Option<&Domain>) -> Built {
    match domain {
        None | Some(Domain::Reals) => Ok(Box::new(geometry)),
        Some(domain) => Err(misfit(&geometry.name(), "reals", domain)),
    }
}

type Built = Result<Box<dyn Geometry + Send>, Error>;
type Build = fn(&Spec, Option<&Domain>, usize) -> Built;

fn given_or(domain: Option<&Domain>, usual: Domain) -> Domain {
    domain.cloned().unwrap_or(usual)
}

const GEOMETRIES: &[Entry<Build>] = &[
    Entry {
        name: "euclidean",
        keys: &[],
        build: |_, on, n| Ok(Box::new(Euclidean::on(given_or(on, Domain::Reals), n)?)),
    },
    Entry { name: "entropy", keys: &[], build: |_, on, _| Ok(Box::new(Entropy::on(given_or(on, Domain::Orthant))?)) },
    Entry { name: "burg", keys: &[], build: |_, on, _| Ok(Box::new(Burg::on(given_or(on, Domain::Orthant))?)) },
    Entry {
        name: "fermi-dirac",
        keys: &[],
        build: |_, on, _| Ok(Box::new(FermiDirac::on(given_or(on, Domain::Reals))?)),
    },
    Entry {
        name: "power",
        keys: &["p"],
        build: |spec, on, _| on_reals(Power::new(spec.number("p")?.unwrap_or(3.0))?, on),
    },
    Entry { name: "quartic", keys: &[], build: |_, on, _| on_reals(Quartic, on) },
    Entry {
        name: "von-neumann",
        keys: &[],
        build: |_, on, n| Ok(Box::new(Spectral::von_neumann(given_or(on, Domain::Spectraplex(Field::Real)), n)?)),
    },
    Entry {
        name: "log-det",
        keys: &[],
        build: |_, on, n| Ok(Box::new(Spectral::log_det(given_or(on, Domain::Psd(Field::Real)), n)?)),
    },
];

/// The names of the geometries that have a text form.
pub fn names() -> Vec<&'static str> {
    spec::names(GEOMETRIES)
}

/// The geometry that `text` spells, for `n` variables. Without a `domain` it takes the one that suits it.
pub fn parse(text: &str, domain: Option<&Domain>, n: usize) -> Result<Box<dyn Geometry + Send>, Error> {
    let (build, spec) = spec::lookup("geometry", GEOMETRIES, text)?;
    match domain {
        Some(domain) => block_by_block(domain, n, &|block, n| build(&spec, Some(block), n)),
        None => build(&spec, None, n),
    }
}

/// The geometry that minimisation uses on a domain unless told otherwise.
pub(crate) fn default_on(domain: &Domain, n: usize) -> Built {
    block_by_block(domain, n, &|block, n| parse(suited_name(block, "euclidean"), Some(block), n))
}

/// The geometry that a flow uses unless told otherwise. Its mirror map is smooth, in a box too.
pub(crate) fn smooth_on(domain: &Domain, n: usize) -> Built {
    block_by_block(domain, n, &|block, n| parse(suited_name(block, "fermi-dirac"), Some(block), n))
}

fn suited_name(domain: &Domain, in_a_box: &'static str) -> &'static str {
    match domain {
        Domain::Box { .. } => in_a_box,
        Domain::Orthant | Domain::Simplex => "entropy",
        Domain::Spectraplex(_) => "von-neumann",
        Domain::Psd(_) => "log-det",
        _ => "euclidean",
    }
}

fn block_by_block(domain: &Domain, n: usize, build: &dyn Fn(&Domain, usize) -> Built) -> Built {
    domain.validate(n)?;
    let Domain::Product(blocks) = domain else { return build(domain, n) };
    let parts = blocks.iter().map(|(range, block)| Ok((range.len(), block_by_block(block, range.len(), build)?)));
    Ok(Box::new(Product::new(parts.collect::<Result<Vec<_>, Error>>()?)?))
}
