//! The search for negative curvature along the constraints, which tells a constrained minimum from a saddle.

use rand::RngExt;

use super::lagrangian::Lagrangian;
use crate::descent::saddle::FEW_PRODUCTS;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, combine, dot, max_abs, norm, scale};
use crate::{Field, Halt};

/// The length of a difference of gradients, and of the move off a saddle, in sizes of the variables.
const PROBE: f64 = 1e-4;
const NUDGE: f64 = 0.02;
/// Curvature counts as negative beyond this share of the greatest, or of the slope of f.
const NEGATIVE: f64 = 1e-3;

/// Adds to an orthonormal basis the part of v that it lacks. False if there is none.
fn extend(basis: &mut Vec<Vec<f64>>, mut v: Vec<f64>) -> bool {
    let length = norm(&v);
    for row in basis.iter().chain(&*basis) {
        let overlap = dot(&v, row);
        add_scaled(&mut v, -overlap, row);
    }
    let rest = norm(&v);
    scale(&mut v, rest.recip());
    let is_new = rest > 1e-6 * length;
    basis.extend(is_new.then_some(v));
    is_new
}

/// Visits a point beside the stationary x, if f + Σ λᵢcᵢ bends down there in a direction that no constraint or bound holds.
pub fn step_down(lagrangian: &mut Lagrangian, x: &[f64], sizes: &[f64]) -> Result<bool, Halt> {
    let (n, multipliers) = (x.len(), lagrangian.penalty.multipliers.clone());
    lagrangian.holds_jacobian = true;
    lagrangian.visit(x)?;
    if !lagrangian.differentiate()? {
        return Ok(false);
    }
    let (here, domain) = (lagrangian.last.clone(), lagrangian.f.domain());
    let room = |j: usize| (x[j] - domain.bounds(j).0).min(domain.bounds(j).1 - x[j]);
    let sizes: Vec<f64> = (0..n).map(|j| if room(j) > PROBE * sizes[j] { sizes[j] } else { 0.0 }).collect();
    let scaled = |v: &[f64]| -> Vec<f64> { v.iter().zip(&sizes).map(|(v, size)| v * size).collect() };
    let mut basis = Vec::new();
    for i in (0..multipliers.len()).filter(|&i| multipliers[i] != 0.0) {
        extend(&mut basis, scaled(here.row(i)));
    }
    let (held, mut slope, mut point) = (basis.len(), here.grad.clone(), x.to_vec());
    here.add_rows(&multipliers, &mut slope);

    let mut products: Vec<Vec<f64>> = Vec::new();
    let mut next = sizes.iter().map(|&size| f64::from(size > 0.0) * lagrangian.f.rng.random_range(-1.0..1.0)).collect();
    while products.len() < FEW_PRODUCTS && extend(&mut basis, next) {
        combine(&mut point, x, &scaled(&basis[basis.len() - 1]), |x, v| x + PROBE * v);
        if !(lagrangian.visit(&point)?.is_finite() && lagrangian.differentiate()?) {
            return Ok(false);
        }
        let mut change = lagrangian.last.grad.clone();
        lagrangian.last.add_rows(&multipliers, &mut change);
        add_scaled(&mut change, -1.0, &slope);
        next = scaled(&change);
        products.push(next.clone());
    }
    let (k, directions) = (products.len(), &basis[held..]);
    let mut reduced: Vec<f64> =
        directions.iter().flat_map(|v| products.iter().map(|bent| dot(v, bent) / PROBE)).collect();
    symmetrise(&mut reduced, k);
    let mut eigen = Eigen::new(k.max(1), Field::Real);
    if k == 0 || !eigen.decompose(&reduced) {
        return Ok(false);
    }
    if eigen.values()[0] >= -NEGATIVE * max_abs(eigen.values()).max(norm(&scaled(&here.grad))) {
        return Ok(false);
    }
    point.copy_from_slice(x);
    directions.iter().zip(eigen.vector(0)).for_each(|(v, share)| add_scaled(&mut point, NUDGE * share, &scaled(v)));
    Ok(lagrangian.f.region.project(&mut point) && lagrangian.visit(&point)?.is_finite())
}
