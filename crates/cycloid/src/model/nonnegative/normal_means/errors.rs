//! The law of an estimate about its effect: normal, or Student's as a mixture of normals.

use std::borrow::Cow;
use std::f64::consts::TAU;

use fearless_simd::prelude::*;

use crate::Error;
use crate::error::require;
use crate::kernel::{LANES, Lanes, exp, ln, load, store, vectorized};

/// Estimates and errors within this factor of 1 have squared ratios that do not overflow.
pub const WIDEST_SCALE: f64 = 1e70;
/// The trapezoid rule's step, in widths of the integrand. It gives Student's density to about 1 part in 10⁴.
const STEP: f64 = 1.3;
/// Variances that are rarer than e to this power are left out of the rule.
const LEAST_LOG_CHANCE: f64 = -25.0;

/// Estimates, each with the scale of its error and the degrees of freedom, which are infinite if it is normal.
#[derive(Clone)]
pub struct Measurements<'a> {
    pub estimates: Cow<'a, [f64]>,
    pub errors: Cow<'a, [f64]>,
    /// One for each row, or one for all.
    pub degrees: Vec<f64>,
}

/// A grid as the arithmetic needs it.
pub struct Components {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    /// Whether every variance is 0.
    pub are_points: bool,
}

/// The value that this share of the values do not exceed, if there are any.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    let at = (share * values.len().checked_sub(1)? as f64).round() as usize;
    Some(*values.select_nth_unstable_by(at, f64::total_cmp).1)
}

pub fn check(estimates: &[f64], errors: &[f64]) -> Result<(), Error> {
    let (n, given) = (estimates.len(), errors.len());
    require!(n > 0, "there are no estimates");
    require!(given == n, "there are {given} standard errors for {n} estimates");
    for (i, (estimate, error)) in estimates.iter().zip(errors).enumerate() {
        require!(
            estimate.abs() <= WIDEST_SCALE,
            "the estimate in row {i} is {estimate:e}; it must be finite and below 1e70"
        );
        let is_usable = (WIDEST_SCALE.recip()..=WIDEST_SCALE).contains(error);
        require!(is_usable, "the standard error in row {i} is {error:?}; it must be positive, from 1e-70 to 1e70");
    }
    Ok(())
}

impl<'a> Measurements<'a> {
    pub fn new(estimates: Cow<'a, [f64]>, errors: Cow<'a, [f64]>, degrees: &[f64]) -> Result<Self, Error> {
        check(&estimates, &errors)?;
        let (n, given) = (estimates.len(), degrees.len());
        require!(given == 1 || given == n, "df must be one number or one for each of {n} estimates, not {given}");
        for (i, df) in degrees.iter().enumerate() {
            let place = || if given == 1 { String::new() } else { format!(" in row {i}") };
            require!(*df >= 1.0, "df{} is {df}; degrees of freedom must be at least 1", place());
        }
        Ok(Self { estimates, errors, degrees: degrees.to_vec() })
    }

    pub fn len(&self) -> usize {
        self.estimates.len()
    }

    pub fn degrees_of(&self, i: usize) -> f64 {
        self.degrees[i % self.degrees.len()]
    }

    pub fn typical_error(&self) -> f64 {
        quantile(self.errors.iter().copied(), 0.5).unwrap_or(1.0)
    }

    /// At most this many rows, evenly spread.
    pub fn thinned(&self, most: usize) -> Measurements<'static> {
        let thin = |values: &[f64]| values.iter().step_by(self.len().div_ceil(most)).copied().collect::<Vec<_>>();
        Measurements {
            estimates: thin(&self.estimates).into(),
            errors: thin(&self.errors).into(),
            degrees: thin(&self.degrees),
        }
    }

    /// Calls `visit` with each row in turn.
    pub fn for_each(&self, mut visit: impl FnMut(usize, Row)) {
        let (mut degrees, mut nodes) = (f64::NAN, Vec::new());
        for (i, (&estimate, &error)) in self.estimates.iter().zip(&*self.errors).enumerate() {
            if self.degrees_of(i) != degrees {
                degrees = self.degrees_of(i);
                nodes = student_nodes(degrees);
            }
            visit(i, Row { estimate, noise: error * error, nodes: &nodes });
        }
    }
}

/// One of the normals that make Student's law.
#[derive(Clone, Copy)]
pub struct Node {
    /// Its variance, over the square of the error's scale.
    pub variance: f64,
    pub chance: f64,
}

/// The trapezoid rule for the logarithm of ν/χ²(ν), in ascending order.
fn student_nodes(degrees: f64) -> Vec<Node> {
    /// Beyond this many degrees Student's law is normal to the accuracy of the rule.
    const NORMAL: f64 = 1e6;
    if degrees > NORMAL {
        return vec![Node { variance: 1.0, chance: 1.0 }];
    }
    let step = STEP / (0.5 * degrees + 2.0).sqrt();
    let log_chance = |k: i32| -0.5 * degrees * (f64::from(k) * step + (-f64::from(k) * step).exp_m1());
    let is_likely = |k: &i32| log_chance(*k) > LEAST_LOG_CHANCE;
    let first = (0..).map(|k| -k).take_while(is_likely).last().unwrap_or(0);
    let places = (first..).take_while(is_likely);
    let total: f64 = places.clone().map(|k| log_chance(k).exp()).sum();
    places.map(|k| Node { variance: (f64::from(k) * step).exp(), chance: log_chance(k).exp() / total }).collect()
}

#[derive(Clone, Copy)]
pub struct Row<'n> {
    pub estimate: f64,
    /// The square of the error's scale.
    pub noise: f64,
    pub nodes: &'n [Node],
}

impl Row<'_> {
    /// The greatest variance that the error may have.
    pub fn widest_noise(&self) -> f64 {
        self.noise * self.nodes[self.nodes.len() - 1].variance
    }

    /// The log-density of the estimate under each component.
    pub fn log_densities(&self, components: &Components, logs: &mut [f64]) {
        if self.nodes.len() > 1 {
            return self.student_log_densities(components, logs);
        }
        let Self { estimate, noise, .. } = *self;
        let constant = -0.5 * (TAU * noise).ln();
        vectorized!(simd => for at in (0..logs.len()).step_by(LANES) {
            let miss = load(simd, &components.means, at) - estimate;
            let log = if components.are_points {
                miss * miss * (-0.5 / noise) + constant
            } else {
                let variance = load(simd, &components.variances, at) + noise;
                (ln(variance * TAU) + miss * miss / variance) * -0.5
            };
            store(log, logs, at);
        });
    }

    fn student_log_densities(&self, components: &Components, logs: &mut [f64]) {
        let widest = self.widest_noise();
        vectorized!(simd => for at in (0..logs.len()).step_by(LANES) {
            let (miss, own) = (load(simd, &components.means, at) - self.estimate, load(simd, &components.variances, at));
            // The widest node has the greatest exponent, which is taken out so that the sum cannot underflow.
            let half_square = miss * miss * 0.5;
            let (least, mut sum) = (half_square / (own + widest), Lanes::splat(simd, 0.0));
            for node in self.nodes {
                let precision = Lanes::splat(simd, 1.0) / (own + self.noise * node.variance);
                sum += exp((least - half_square * precision).min(Lanes::splat(simd, 0.0))) * precision.sqrt() * node.chance;
            }
            store(ln(sum) - least - 0.5 * TAU.ln(), logs, at);
        });
    }
}
