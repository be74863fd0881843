//! The potential whose density e^(−f) is sampled, from an objective and what its model knows of the noise.
//!
//! With S = Σs·(objective + l1 term) and a known temperature T, f = S/T. For a linear model T = σ² is unknown, and is
//! one more variable with the prior 1/σ. The likelihood of n observations is then σ^(−n) e^(−S/σ²), and each penalised
//! coefficient has the prior e^(−penalty/σ²)/Z(σ), so that at any σ the mode is the fit. Without a penalty the
//! posterior intervals are exactly Student's.

use std::f64::consts::PI;

use crate::error::require;
use crate::model::Noise;
use crate::vector::weighted_l1;
use crate::{Error, Model, Objective, Threads, UserError};

/// Squared residuals below this share of those at the start are what the solver left of an exact fit.
const EXACT_FIT: f64 = 1e-18;
/// From here on e^(t²)·erfc(t) is taken from its asymptotic series, since erfc soon underflows.
const ASYMPTOTIC: f64 = 25.0;

/// How an objective becomes a potential.
pub struct Scaling {
    /// Σs/T, or Σs if the noise is sampled.
    weight: f64,
    l1: Vec<f64>,
    noise: Option<NoiseLaw>,
}

/// The part of the potential that depends on σ alone: power·log σ + Σ log erfcx(kink/σ).
struct NoiseLaw {
    power: f64,
    /// l1·√(Σs/(2·l2)) for each coefficient that has both penalties.
    kinks: Vec<f64>,
    /// The σ that suits the start.
    estimate: f64,
}

impl Scaling {
    pub fn of_function(temperature: Option<f64>) -> Self {
        Self { weight: temperature.unwrap_or(1.0).recip(), l1: Vec::new(), noise: None }
    }

    /// For chains that start around `x0`.
    pub fn of_model(model: &dyn Model, x0: &[f64], temperature: Option<f64>, threads: &Threads) -> Result<Self, Error> {
        let (total, l1) = (model.total_weight(), model.l1());
        let (observations, l2) = match (temperature, model.noise()) {
            (Some(temperature), _) => return Ok(Self { weight: total / temperature, l1, noise: None }),
            (None, Noise::Known) => {
                return Ok(Self { weight: total / model.dispersion(x0, threads)?, l1, noise: None });
            }
            (None, Noise::Normal { observations, l2 }) => (observations, l2),
        };
        let (mut power, mut kinks, mut unpenalised) = (observations + 1.0, Vec::new(), 0.0);
        for i in 0..x0.len() {
            let [l1, l2] = [&l1, &l2].map(|weights| weights.get(i).copied().unwrap_or(0.0));
            match (l1 > 0.0, l2 > 0.0) {
                (false, false) => unpenalised += 1.0,
                (true, false) => power += 2.0,
                (has_kink, true) => {
                    power += 1.0;
                    kinks.extend(has_kink.then(|| l1 * (0.5 * total / l2).sqrt()));
                }
            }
        }
        let remedy = "give its variance as the temperature";
        require!(
            observations > unpenalised,
            "{observations} observations and {unpenalised} free coefficients say nothing of the noise; {remedy}, or add a penalty"
        );
        let mut objective = model.objective(threads);
        let mut misfit = |x: &[f64]| objective.eval(x, None).map(|value| total * (value + weighted_l1(&l1, x)));
        let (left, at_first) = (misfit(x0)?, misfit(&model.start())?);
        require!(left > EXACT_FIT * at_first, "the model fits exactly, so the noise cannot be sampled; {remedy}");
        let estimate = (2.0 * left / (observations - unpenalised)).sqrt();
        Ok(Self { weight: total, l1, noise: Some(NoiseLaw { power, kinks, estimate }) })
    }

    /// Where σ starts, if it is a variable. It is also the unit in which the other variables are measured.
    pub fn sigma(&self) -> Option<f64> {
        self.noise.as_ref().map(|noise| noise.estimate)
    }

    pub fn apply<O: Objective>(&self, objective: O) -> Potential<'_, O> {
        Potential { scaling: self, objective }
    }
}

impl NoiseLaw {
    /// The value, and the derivative in log σ.
    fn at(&self, sigma: f64) -> (f64, f64) {
        self.kinks.iter().fold((self.power * sigma.ln(), self.power), |(value, slope), kink| {
            let t = kink / sigma;
            if t < ASYMPTOTIC {
                let scaled = (t * t).exp() * libm::erfc(t);
                return (value + scaled.ln(), slope + 2.0 * t * (1.0 / (PI.sqrt() * scaled) - t));
            }
            let u = 0.5 / (t * t);
            (value - (PI.sqrt() * t).ln() - u + 2.5 * u * u, slope + 1.0 - 2.0 * u + 10.0 * u * u)
        })
    }
}

pub struct Potential<'s, O> {
    scaling: &'s Scaling,
    objective: O,
}

impl<O: Objective> Objective for Potential<'_, O> {
    fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let Scaling { weight, l1, noise } = self.scaling;
        let n = x.len() - usize::from(noise.is_some());
        let weight = weight / x.get(n).map_or(1.0, |sigma| sigma * sigma);
        let smooth = self.objective.eval(&x[..n], grad.as_deref_mut().map(|grad| &mut grad[..n]))?;
        let misfit = weight * (smooth + weighted_l1(l1, x));
        let (value, slope) = noise.as_ref().map_or((0.0, 0.0), |noise| noise.at(x[n]));
        if let Some(grad) = grad {
            for (i, entry) in grad[..n].iter_mut().enumerate() {
                *entry = weight * (*entry + l1.get(i).map_or(0.0, |l1| l1 * x[i].signum()));
            }
            if noise.is_some() {
                grad[n] = (slope - 2.0 * misfit) / x[n];
            }
        }
        Ok(misfit + value)
    }

    fn has_gradient(&self) -> bool {
        self.objective.has_gradient()
    }
}
