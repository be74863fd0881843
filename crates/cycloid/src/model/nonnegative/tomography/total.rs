//! The sum G of all the effects, where it is no multiple of the identity.
//!
//! The chance that an event is outcome i is then tr(Eᵢρ)/tr(Gρ). The likelihood is that of the effects G^(−½)EᵢG^(−½)
//! in the state G^½ρG^½/tr(Gρ), where it is concave, so every stationary point is a maximum and Jensen's bound applies.

use faer::{Mat, c64};

use crate::Field;
use crate::vector::{max_abs, scale};

/// Entries of G, or eigenvalues beside its greatest, that are this small are rounding.
const ROUNDING: f64 = 1e-12;

pub struct Total {
    /// G, scaled to a mean eigenvalue of 1.
    pub matrix: Vec<f64>,
    /// What it was divided by.
    pub size: f64,
    /// Its greatest eigenvalue, and the ratio of that to the least positive one.
    pub greatest: f64,
    pub condition: f64,
    /// G^(−½) on the range of G.
    whitener: Mat<c64>,
    field: Field,
}

pub fn complex_matrix(flat: &[f64], field: Field) -> Mat<c64> {
    let (d, width) = (field.order(flat.len()), field.width());
    Mat::from_fn(d, d, |i, j| {
        let entry = &flat[width * (i * d + j)..][..width];
        c64::new(entry[0], entry.get(1).copied().unwrap_or(0.0))
    })
}

impl Total {
    pub fn new(mut matrix: Vec<f64>, field: Field) -> Option<Self> {
        let size = field.trace(&matrix) / field.order(matrix.len()) as f64;
        scale(&mut matrix, size.recip());
        let (mut scratch, mut eigen) = (matrix.clone(), field.eigen(matrix.len()));
        field.diagonal(matrix.len()).for_each(|at| scratch[at] -= 1.0);
        if max_abs(&scratch) <= ROUNDING || !eigen.decompose(&matrix) {
            return None;
        }
        let greatest = max_abs(eigen.values());
        eigen
            .values_mut()
            .iter_mut()
            .for_each(|value| *value = if *value > ROUNDING * greatest { value.sqrt().recip() } else { 0.0 });
        let condition = greatest * max_abs(eigen.values()).powi(2);
        eigen.compose(&mut scratch);
        Some(Self { whitener: complex_matrix(&scratch, field), matrix, size, greatest, condition, field })
    }

    /// G^(−½) A G^(−½).
    pub fn whiten(&self, flat: &[f64]) -> Vec<f64> {
        let product = &self.whitener * complex_matrix(flat, self.field) * &self.whitener;
        let entries = product.row_iter().flat_map(|row| row.iter());
        entries.flat_map(|entry| [entry.re, entry.im].into_iter().take(self.field.width())).collect()
    }
}
