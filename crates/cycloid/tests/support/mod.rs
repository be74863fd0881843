//! Test problems with known minima and exact derivatives.
#![allow(dead_code, reason = "each test binary uses a part")]

mod rosenbrock;

use cycloid::objective::Curvature;
use cycloid::{Objective, UserError};
#[allow(unused_imports, reason = "each test binary uses a part")]
pub use rosenbrock::rosenbrock;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// Reproducible numbers in [−1, 1).
pub fn noise(seed: u64) -> impl FnMut() -> f64 {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed);
    move || rng.random_range(-1.0..1.0)
}

/// A function of one variable and its first three derivatives.
pub type Profile = fn(f64) -> [f64; 4];

pub const SQUARE: Profile = |u| [0.5 * u * u, u, 1.0, 0.0];
pub const QUARTIC: Profile = |u| [0.25 * u.powi(4), u.powi(3), 3.0 * u * u, 6.0 * u];
pub const LOG_COSH: Profile = |u| {
    let (tanh, value) = (
        u.tanh(),
        if u.abs() < 1.0 {
            (2.0 * (u / 2.0).sinh().powi(2)).ln_1p()
        } else {
            u.abs() + (-2.0 * u.abs()).exp().ln_1p() - 2_f64.ln()
        },
    );
    [value, tanh, 1.0 - tanh * tanh, -2.0 * tanh * (1.0 - tanh * tanh)]
};

/// Which derivatives beyond the gradient an objective admits to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Offer {
    Gradient,
    Products,
    Hessian,
}

/// scale·Σ φ(⟨rowᵢ, x − centre⟩), whose minimum is 0 at the centre.
#[derive(Clone)]
pub struct Ridge {
    pub profile: Profile,
    pub rows: Vec<Vec<f64>>,
    pub centre: Vec<f64>,
    pub scale: f64,
    pub offer: Offer,
}

impl Ridge {
    pub fn new(profile: Profile, rows: Vec<Vec<f64>>, centre: Vec<f64>) -> Self {
        Self { profile, rows, centre, scale: 1.0, offer: Offer::Gradient }
    }

    /// The logcosh problem, whose first three derivatives have the Lipschitz constants 1.6083, 1.2381 and 3.2165.
    pub fn log_cosh() -> Self {
        Self::new(LOG_COSH, vec![vec![1.0, 0.0], vec![0.6, 0.8], vec![0.0, 0.2]], vec![1.0, -1.0])
    }

    /// A quadratic with curvatures spread geometrically over [1/condition, 1], rotated by a reflection.
    pub fn quadratic(n: usize, condition: f64, seed: u64) -> Self {
        let mut draw = noise(seed);
        let normal: Vec<f64> = (0..n).map(|_| draw()).collect();
        let entry = |i: usize, j: usize| f64::from(i == j) - 2.0 * normal[i] * normal[j] / dot(&normal, &normal);
        let row = |i| (0..n).map(|j| entry(i, j) * condition.powf(-0.5 * i as f64 / (n - 1) as f64)).collect();
        Self::new(SQUARE, (0..n).map(row).collect(), (0..n).map(|_| draw()).collect())
    }

    pub fn offering(self, offer: Offer) -> Self {
        Self { offer, ..self }
    }

    fn derivative(&self, order: usize, row: &[f64], x: &[f64]) -> f64 {
        self.scale * (self.profile)(row.iter().zip(x).zip(&self.centre).map(|((a, x), c)| a * (x - c)).sum())[order]
    }

    /// The derivative of the given order, applied to v all but once.
    fn contract(&self, order: usize, x: &[f64], v: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        for row in &self.rows {
            let weight = self.derivative(order, row, x) * dot(row, v).powi(order as i32 - 1);
            out.iter_mut().zip(row).for_each(|(out, a)| *out += weight * a);
        }
    }
}

impl Objective for Ridge {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        grad.into_iter().for_each(|grad| self.contract(1, x, x, grad));
        Ok(self.rows.iter().map(|row| self.derivative(0, row, x)).sum())
    }

    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        (self.offer != Offer::Gradient).then_some(self)
    }
}

impl Curvature for Ridge {
    fn has_hessian(&self) -> bool {
        self.offer == Offer::Hessian
    }

    fn hessian(&mut self, x: &[f64], hessian: &mut [f64]) -> Result<bool, UserError> {
        hessian.fill(0.0);
        for row in &self.rows {
            let weight = self.derivative(2, row, x);
            hessian
                .iter_mut()
                .enumerate()
                .for_each(|(at, entry)| *entry += weight * row[at / x.len()] * row[at % x.len()]);
        }
        Ok(true)
    }

    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.contract(2, x, v, out);
        Ok(true)
    }

    fn third(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.contract(3, x, v, out);
        Ok(self.offer == Offer::Hessian)
    }
}

/// The values of a function that also writes its gradient.
pub fn values_of(mut f: impl FnMut(&[f64], &mut [f64]) -> f64) -> impl Objective {
    cycloid::objective::from_values(move |x| f(x, &mut vec![0.0; x.len()]))
}
