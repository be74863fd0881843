//! The laws that every geometry obeys, as a check for your own.

use super::{Geometry, MirrorError, check_dimension, mirror_derivative};
use crate::Error;
use crate::domain::Region;
use crate::error::require;
use crate::vector::{dot, max_abs, sum_pairs};

/// The relative error allowed in an identity.
const EXACT: f64 = 1e-8;
/// The relative error allowed where one side is a finite difference.
const APPROXIMATE: f64 = 1e-4;
/// The fraction of the way to another point over which h is differenced.
const DIFFERENCE: f64 = 1e-7;

struct Point {
    x: Vec<f64>,
    dual: Vec<f64>,
    value: f64,
}

/// Checks a geometry at two or more points well inside its domain, and names the first law that fails:
///
/// - the mirror map inverts the gradient;
/// - the gradient is the derivative of the value;
/// - the divergence is non-negative, and is the one that the value and the gradient define;
/// - the three-point identity, D(y, x) = D(y, z) + D(z, x) + ⟨∇h(z) − ∇h(x), y − z⟩;
/// - the Hessian solve is the derivative of the mirror map.
pub fn check(geometry: &mut dyn Geometry, points: &[&[f64]]) -> Result<(), Error> {
    require!(points.len() >= 2, "checking a geometry takes at least two points, not {}", points.len());
    let n = points[0].len();
    require!(n > 0 && points.iter().all(|x| x.len() == n), "the points must all have the same number of variables");
    check_dimension(geometry, n)?;
    let points = points.iter().enumerate().map(|(i, x)| inverted(geometry, i, x)).collect::<Result<Vec<_>, _>>()?;
    for (i, x) in points.iter().enumerate() {
        let (y, z) = (&points[(i + 1) % points.len()], &points[(i + 2) % points.len()]);
        check_gradient(geometry, i, x, y)?;
        check_divergence(geometry, i, [x, y, z])?;
        check_hessian_solve(geometry, i, x, &difference(&y.dual, &x.dual))?;
    }
    Ok(())
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The largest entry of a − b, or NaN.
fn distance(a: &[f64], b: &[f64]) -> f64 {
    max_abs(&difference(a, b)) + sum_pairs(a, b, |a, b| 0.0 * (a - b))
}

fn mapped(outcome: Result<(), MirrorError>, what: &str, i: usize) -> Result<(), Error> {
    outcome.map_err(|error| match error {
        MirrorError::NoMinimiser => Error::Input(format!("the geometry's {what} has no value at point {i}")),
        MirrorError::User(error) => Error::User(error),
    })
}

fn inverted(geometry: &mut dyn Geometry, i: usize, x: &[f64]) -> Result<Point, Error> {
    let is_inside = Region::new(geometry.domain(), x.len()).contains(x) && geometry.contains(x)?;
    require!(is_inside, "point {i} is not inside the domain of the geometry {}", geometry.name());
    let (mut dual, mut back) = (vec![0.0; x.len()], vec![0.0; x.len()]);
    geometry.to_dual(x, &mut dual)?;
    mapped(geometry.to_primal(&mut dual.clone(), &mut back), "mirror map", i)?;
    let error = distance(&back, x);
    require!(
        error <= EXACT * max_abs(x).max(EXACT),
        "the mirror map does not invert the gradient: point {i} comes back off by {error:.3e}"
    );
    Ok(Point { x: x.to_vec(), dual, value: geometry.value(x)? })
}

fn check_gradient(geometry: &mut dyn Geometry, i: usize, x: &Point, y: &Point) -> Result<(), Error> {
    let towards = difference(&y.x, &x.x);
    let mut value_at = |s: f64| geometry.value(&x.x.iter().zip(&towards).map(|(x, d)| x + s * d).collect::<Vec<_>>());
    // One-sided and of second order, since only the points towards y are known to be inside.
    let measured = (4.0 * value_at(DIFFERENCE)? - value_at(2.0 * DIFFERENCE)? - 3.0 * x.value) / (2.0 * DIFFERENCE);
    let claimed = dot(&x.dual, &towards);
    let size = sum_pairs(&x.dual, &towards, |w, d| (w * d).abs()) + x.value.abs() + y.value.abs();
    require!(
        (measured - claimed).abs() <= APPROXIMATE * size,
        "the gradient is not the derivative of the value: at point {i} it gives the slope {claimed:.6e}, not {measured:.6e}"
    );
    Ok(())
}

fn check_divergence(geometry: &mut dyn Geometry, i: usize, [x, y, z]: [&Point; 3]) -> Result<(), Error> {
    let mut divergence = |y: &Point, x: &Point| geometry.divergence(&y.x, &x.x, &x.dual);
    let (direct, first, second) = (divergence(y, x)?, divergence(y, z)?, divergence(z, x)?);
    let size: f64 = [x, y, z].iter().map(|point| point.value.abs() + max_abs(&point.dual) * max_abs(&point.x)).sum();
    let slack = EXACT * (size + direct.abs() + first.abs() + second.abs());
    require!(direct >= -slack, "the divergence from point {i} is {direct:.3e}, so the geometry is not convex");
    let defined = y.value - x.value - dot(&x.dual, &difference(&y.x, &x.x));
    require!(
        (direct - defined).abs() <= slack,
        "the divergence from point {i} is {direct:.6e}, but the value and the gradient give {defined:.6e}"
    );
    let error = direct - first - second - dot(&difference(&z.dual, &x.dual), &difference(&y.x, &z.x));
    require!(error.abs() <= slack, "the three-point identity is off by {error:.3e} at point {i}");
    Ok(())
}

fn check_hessian_solve(geometry: &mut dyn Geometry, i: usize, x: &Point, g: &[f64]) -> Result<(), Error> {
    let (mut claimed, mut measured) = (vec![0.0; g.len()], vec![0.0; g.len()]);
    mapped(geometry.hessian_solve(&x.x, g, &mut claimed), "Hessian solve", i)?;
    mapped(mirror_derivative(geometry, &x.dual, g, &mut measured), "mirror map", i)?;
    let error = distance(&claimed, &measured);
    require!(
        error <= APPROXIMATE * (max_abs(&measured) + APPROXIMATE * max_abs(&x.x)),
        "the Hessian solve is not the derivative of the mirror map: at point {i} they differ by {error:.3e}"
    );
    Ok(())
}
