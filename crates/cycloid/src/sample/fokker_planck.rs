//! The exact law of a Langevin diffusion whose target and start are Gaussian.
//!
//! The law stays Gaussian. Along an eigenvector of the precision, with eigenvalue λ, the mean's distance from the
//! target's shrinks by a factor a(t), and the covariance's by aᵢaⱼ. Overdamped, a = e^(−λt). Underdamped, with
//! velocities that start standard normal, ä + Γȧ + λa = 0 from a = 1 at rest.

use super::metric::product;
use crate::error::require;
use crate::formula::Formula;
use crate::linalg::{Eigen, multiply};
use crate::objective::Curvature;
use crate::vector::{all_finite, dot, max_abs};
use crate::{Error, Field, Objective};

/// How far a matrix may be from symmetric or from semidefinite by rounding, relative to its largest entry.
const SLACK: f64 = 1e-9;

/// A diffusion that leaves e^(−f) unchanged.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Diffusion {
    /// dx = −∇f dt + √2 dB.
    Overdamped,
    /// dx = v dt, dv = −∇f dt − Γv dt + √(2Γ) dB.
    Underdamped {
        /// Γ.
        friction: f64,
    },
}

/// The law of x at one time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Law {
    /// The mean.
    pub mean: Vec<f64>,
    /// The covariance, as its n × n entries.
    pub covariance: Vec<f64>,
    /// The Kullback-Leibler divergence of this law from the target. Underdamped, it may rise for a while.
    pub kl: f64,
    /// The same for x and v together, which never rises. Overdamped, it is `kl`.
    pub joint_kl: f64,
}

/// The solution of the Fokker-Planck equation for the target f = ½(x − m)ᵀH(x − m).
///
/// ```
/// use cycloid::sample::{Diffusion, FokkerPlanck};
///
/// let target = FokkerPlanck::new(&[0.01, 0.0, 0.0, 1.0], &[0.0, 0.0])?;
/// let best = Diffusion::Underdamped { friction: target.best_friction() };
/// assert!((target.rate(best) / target.rate(Diffusion::Overdamped) - 10.0).abs() < 1e-6);
/// # Ok::<(), cycloid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FokkerPlanck {
    mean: Vec<f64>,
    /// The eigenvalues of H, ascending.
    curvatures: Vec<f64>,
    /// The maps from x − m to the modes, in which the target is standard normal, and back.
    whiten: Vec<f64>,
    colour: Vec<f64>,
}

impl FokkerPlanck {
    /// The Gaussian target with this precision H, as its n × n entries, and this mean.
    pub fn new(precision: &[f64], mean: &[f64]) -> Result<Self, Error> {
        let n = mean.len();
        require!(n > 0 && all_finite(mean), "the target's mean must be finite and not empty");
        let eigen = decompose(precision, n, "the precision")?;
        let curvatures = eigen.values().to_vec();
        let (least, rounding) = (curvatures[0], n as f64 * f64::EPSILON * curvatures[n - 1]);
        require!(least > rounding, "the precision must be positive definite, but has the eigenvalue {least:e}");
        let whiten = (0..n * n).map(|at| eigen.vector(at / n)[at % n] * curvatures[at / n].sqrt()).collect();
        let colour = (0..n * n).map(|at| eigen.vector(at % n)[at / n] / curvatures[at % n].sqrt()).collect();
        Ok(Self { mean: mean.to_vec(), curvatures, whiten, colour })
    }

    /// The target whose potential is a quadratic formula.
    pub fn of_formula(formula: &Formula) -> Result<Self, Error> {
        require!(
            formula.is_quadratic(),
            "the exact law is known only for a quadratic potential; others can be sampled"
        );
        let (mut formula, n) = (formula.clone(), formula.variables().len());
        let (origin, mut slope, mut precision) = (vec![0.0; n], vec![0.0; n], vec![0.0; n * n]);
        formula.eval(&origin, Some(&mut slope))?;
        formula.hessian(&origin, &mut precision)?;
        let centred = Self::new(&precision, &origin)?;
        let mean =
            product(&centred.colour, &transpose(&centred.colour)).chunks(n).map(|row| -dot(row, &slope)).collect();
        Ok(Self { mean, ..centred })
    }

    /// The friction under which the law relaxes fastest: 2√μ, for the least eigenvalue μ of the precision.
    pub fn best_friction(&self) -> f64 {
        2.0 * self.curvatures[0].sqrt()
    }

    /// The exponential rate at which the slowest mode of the mean relaxes. The divergence falls twice as fast.
    pub fn rate(&self, diffusion: Diffusion) -> f64 {
        let least = self.curvatures[0];
        match diffusion {
            Diffusion::Overdamped => least,
            Diffusion::Underdamped { friction } if friction <= self.best_friction() => 0.5 * friction,
            Diffusion::Underdamped { friction } => {
                least / (0.5 * friction + (0.25 * friction * friction - least).sqrt())
            }
        }
    }

    /// The law at time `t`, from a Gaussian start. A covariance of zeros is a start at one point.
    pub fn evolve(&self, diffusion: Diffusion, mean: &[f64], covariance: &[f64], t: f64) -> Result<Law, Error> {
        let n = self.mean.len();
        require!(mean.len() == n && all_finite(mean), "the first mean must be {n} finite numbers");
        require!(t >= 0.0 && t.is_finite(), "the time must be zero or a positive number, not {t}");
        if let Diffusion::Underdamped { friction } = diffusion {
            require!(
                friction >= 0.0 && friction.is_finite(),
                "friction must be zero or a positive number, not {friction}"
            );
        }
        let mut eigen = decompose(covariance, n, "the first covariance")?;
        let least = eigen.values()[0];
        require!(least >= -SLACK * max_abs(covariance), "the first covariance has the negative eigenvalue {least}");

        let mut offset = vec![0.0; n];
        multiply(&self.whiten, &mean.iter().zip(&self.mean).map(|(x, m)| x - m).collect::<Vec<_>>(), &mut offset);
        let mut excess = congruence(&self.whiten, covariance);
        excess.iter_mut().step_by(n + 1).for_each(|entry| *entry -= 1.0);
        let shrunk = |factors: &[f64]| -> (Vec<f64>, Vec<f64>) {
            let entry = |(at, excess): (usize, &f64)| factors[at / n] * factors[at % n] * excess;
            (offset.iter().zip(factors).map(|(x, a)| a * x).collect(), excess.iter().enumerate().map(entry).collect())
        };
        let mut divergence = |(offset, excess): &(Vec<f64>, Vec<f64>)| {
            let term = |&e: &f64| e - e.max(-1.0).ln_1p();
            let spread = if eigen.decompose(excess) { eigen.values().iter().map(term).sum() } else { f64::INFINITY };
            0.5 * (dot(offset, offset) + spread)
        };

        let (factors, amplitudes): (Vec<f64>, Vec<f64>) =
            self.curvatures.iter().map(|&c| response(diffusion, c, t)).unzip();
        let now = shrunk(&factors);
        let (kl, joint_kl) = (divergence(&now), divergence(&shrunk(&amplitudes)));
        let (offset, mut spread) = now;
        spread.iter_mut().step_by(n + 1).for_each(|entry| *entry += 1.0);
        let mean = self.colour.chunks(n).zip(&self.mean).map(|(row, m)| m + dot(row, &offset)).collect();
        Ok(Law { mean, covariance: congruence(&self.colour, &spread), kl, joint_kl })
    }
}

/// a(t) for a mode of that curvature, and the amplitude √(a² + ȧ²/λ) of position and velocity together.
fn response(diffusion: Diffusion, curvature: f64, t: f64) -> (f64, f64) {
    let Diffusion::Underdamped { friction } = diffusion else { return [(-curvature * t).exp(); 2].into() };
    let half = 0.5 * friction;
    let gap = (half * half - curvature).abs().sqrt();
    // e^(−Γt/2) times cos ωt and sin(ωt)/ω, or their hyperbolic twins in a form that cannot overflow.
    let (even, odd) = if half * half > curvature {
        let (slow, lag) = ((-curvature / (half + gap) * t).exp(), (-2.0 * gap * t).exp_m1());
        (slow * (1.0 + 0.5 * lag), -slow * lag / (2.0 * gap))
    } else {
        let decay = (-half * t).exp();
        (decay * (gap * t).cos(), decay * if gap > 0.0 { (gap * t).sin() / gap } else { t })
    };
    let factor = even + half * odd;
    (factor, factor.hypot(curvature.sqrt() * odd))
}

fn decompose(matrix: &[f64], n: usize, name: &str) -> Result<Eigen, Error> {
    require!(matrix.len() == n * n, "{name} must be {n} × {n}, but has {} entries", matrix.len());
    let slack = SLACK * max_abs(matrix);
    let is_symmetric = matrix.iter().zip(transpose(matrix)).all(|(a, b)| (a - b).abs() <= slack);
    let mut eigen = Eigen::new(n, Field::Real);
    require!(is_symmetric && eigen.decompose(matrix), "{name} must be finite and symmetric");
    Ok(eigen)
}

fn transpose(matrix: &[f64]) -> Vec<f64> {
    let n = matrix.len().isqrt();
    (0..n * n).map(|at| matrix[at % n * n + at / n]).collect()
}

/// ABAᵀ.
fn congruence(a: &[f64], b: &[f64]) -> Vec<f64> {
    product(&product(a, b), &transpose(a))
}
