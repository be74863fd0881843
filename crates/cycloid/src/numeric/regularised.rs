//! The global minimiser of gᵀd + ½dᵀHd + (ν/p)‖d‖ᵖ, for any symmetric H.
//!
//! It solves (H + σI)d = −g with σ = ν‖d‖^(p−2) and H + σI ⪰ 0 (Nesterov and Polyak, 2006), which in the
//! eigenvectors of H is one equation in σ.

use crate::Field;
use crate::linalg::Eigen;
use crate::vector::{add_scaled, dot, max_abs, norm};

/// Bisection alone resolves the logarithm of any double in this many rounds.
const MOST_ROUNDS: usize = 70;
/// The least excess of σ over −λ_min that is tried, as a share of the greatest. Below it lies the hard case.
const LEAST_EXCESS: f64 = 1e-140;

/// A symmetric matrix, diagonalised once for any number of gradients and weights.
pub struct Spectrum {
    eigen: Eigen,
    /// The gradient and the step in the eigenvectors.
    slope: Vec<f64>,
    step: Vec<f64>,
}

impl Spectrum {
    pub fn new(capacity: usize) -> Self {
        let buffer = || Vec::with_capacity(capacity);
        Self { eigen: Eigen::new(capacity, Field::Real), slope: buffer(), step: buffer() }
    }

    /// False if the matrix is not finite.
    #[must_use]
    pub fn decompose(&mut self, matrix: &[f64]) -> bool {
        self.eigen.decompose(matrix)
    }

    /// The eigenvalues, ascending.
    pub fn values(&self) -> &[f64] {
        self.eigen.values()
    }

    pub fn lowest_vector(&self) -> &[f64] {
        self.eigen.vector(0)
    }

    /// ½gᵀ|H|⁻¹g, where eigenvalues at the level of rounding count as that level.
    pub fn newton_decrease(&self, grad: &[f64]) -> f64 {
        let floor = (f64::EPSILON * max_abs(self.values())).max(f64::MIN_POSITIVE);
        let term = |(j, value): (usize, &f64)| dot(self.eigen.vector(j), grad).powi(2) / value.abs().max(floor);
        0.5 * self.values().iter().enumerate().map(term).sum::<f64>()
    }

    /// −|H|⁻¹g, in the same way.
    pub fn newton_step(&self, grad: &[f64]) -> Vec<f64> {
        let floor = (f64::EPSILON * max_abs(self.values())).max(f64::MIN_POSITIVE);
        let mut step = vec![0.0; grad.len()];
        for (j, value) in self.values().iter().enumerate() {
            add_scaled(&mut step, -dot(self.eigen.vector(j), grad) / value.abs().max(floor), self.eigen.vector(j));
        }
        step
    }

    /// Writes the minimiser for the order `p` > 2 to `d`, and returns σ.
    pub fn minimise(&mut self, grad: &[f64], nu: f64, p: i32, d: &mut [f64]) -> f64 {
        let Self { eigen, slope, step } = self;
        slope.clear();
        slope.extend((0..grad.len()).map(|j| dot(eigen.vector(j), grad)));
        step.clear();
        step.resize(grad.len(), 0.0);
        let sigma = solve_secular(eigen.values(), slope, nu, f64::from(p - 2), step);
        d.fill(0.0);
        step.iter().enumerate().for_each(|(j, &step)| add_scaled(d, step, eigen.vector(j)));
        sigma
    }
}

/// Finds σ = shift + eᵘ by Newton's method on φ(u) = log σ − log ν − power·log‖d‖, which increases.
fn solve_secular(values: &[f64], slope: &[f64], nu: f64, power: f64, step: &mut [f64]) -> f64 {
    let shift = (-values[0]).max(0.0);
    let residual = |u: f64, step: &mut [f64]| {
        let excess = u.exp().max(f64::MIN_POSITIVE);
        // The shift is added first, so that the lowest denominator is exactly the excess.
        let denominator = |j: usize| (values[j] + shift) + excess;
        (0..step.len()).for_each(|j| step[j] = -slope[j] / denominator(j));
        let length = norm(step);
        let stiffness: f64 = (0..step.len()).map(|j| (step[j] / length).powi(2) * excess / denominator(j)).sum();
        ((shift + excess).ln() - nu.ln() - power * length.ln(), excess / (shift + excess) + power * stiffness)
    };
    let mut high = (nu.ln() + power * norm(slope).ln()) / (power + 1.0);
    let mut low = high + LEAST_EXCESS.ln();
    if residual(low, step).0 >= 0.0 {
        // The hard case: the gradient misses the lowest eigenvector, which must make up the length.
        let (radius, length) = ((shift / nu).powf(power.recip()), norm(step));
        step[0] = step[0].hypot(((radius - length) * (radius + length)).max(0.0).sqrt()).copysign(-slope[0]);
        return shift;
    }
    let (mut u, mut last) = (high, f64::INFINITY);
    for _ in 0..MOST_ROUNDS {
        let (phi, rate) = residual(u, step);
        if phi.abs() <= 4.0 * f64::EPSILON * u.abs().max(nu.ln().abs()).max(1.0) {
            break;
        }
        *(if phi > 0.0 { &mut high } else { &mut low }) = u;
        let newton = u - phi / rate;
        u = if newton > low && newton < high && phi.abs() <= 0.5 * last { newton } else { f64::midpoint(low, high) };
        last = phi.abs();
    }
    shift + u.exp()
}
