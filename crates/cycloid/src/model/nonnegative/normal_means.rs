//! Empirical Bayes for noisy estimates: bᵢ ~ N(θᵢ, sᵢ²), with the θᵢ drawn from a prior that is itself fitted, as a
//! mixture on a grid (Kiefer and Wolfowitz, 1956; Stephens, 2017).

use std::borrow::Cow;
use std::f64::consts::{SQRT_2, TAU};

use fearless_simd::prelude::*;

use super::Mixture;
use super::likelihood::Likelihoods;
use crate::error::require;
use crate::kernel::{LANES, Lanes, ln, load, store, vectorized};
use crate::spec::{self, Entry, Spec};
use crate::{Domain, Error, Model, Objective, Threads};

const LOCATIONS: usize = 300;
/// Unless told otherwise, scales start at this share of the least standard error and rise by factors of √2.
const LEAST_SCALE: f64 = 0.1;
const MOST_COMPONENTS: usize = 100_000;
/// The most likelihoods that are held (8 GB).
const MOST_ENTRIES: usize = 1 << 30;
/// Estimates and errors within this factor of 1 have squared ratios that do not overflow.
const WIDEST_SCALE: f64 = 1e70;

/// The components of a prior.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Grid {
    /// Point masses at these places, which can make a prior of any shape.
    Locations(Vec<f64>),
    /// Centred normals with these standard deviations, which make a prior that is symmetric and peaks at 0. A
    /// deviation of 0 is the point mass there.
    Scales(Vec<f64>),
}

type Build = fn(&Spec, &[f64], &[f64]) -> Result<Grid, Error>;

const KEYS: &[&str] = &["count", "from", "to"];
const GRIDS: &[Entry<Build>] =
    &[Entry { name: "locations", keys: KEYS, build: locations }, Entry { name: "scales", keys: KEYS, build: scales }];

fn locations(spec: &Spec, estimates: &[f64], _: &[f64]) -> Result<Grid, Error> {
    let from = spec.number("from")?.unwrap_or_else(|| estimates.iter().copied().fold(f64::INFINITY, f64::min));
    let to = spec.number("to")?.unwrap_or_else(|| estimates.iter().copied().fold(f64::NEG_INFINITY, f64::max));
    let places = shares(from, to, spec.integer("count")?.unwrap_or(LOCATIONS))?
        .map(|share| crate::vector::between(from, to, share));
    // A grid that is meant to pass through 0 must do so exactly, since that point has neither sign.
    Ok(Grid::Locations(places.map(|at| if at.abs() < 4.0 * f64::EPSILON * (to - from) { 0.0 } else { at }).collect()))
}

fn scales(spec: &Spec, estimates: &[f64], errors: &[f64]) -> Result<Grid, Error> {
    let from =
        spec.positive("from")?.unwrap_or_else(|| LEAST_SCALE * errors.iter().copied().fold(f64::INFINITY, f64::min));
    let excess = estimates.iter().zip(errors).map(|(b, s)| b * b - s * s).fold(0.0, f64::max);
    let to = spec.positive("to")?.unwrap_or((2.0 * excess.sqrt()).max(8.0 * from));
    let count = spec.integer("count")?.unwrap_or(((2.0 * (to / from).log2() - 1e-9).ceil() as usize).saturating_add(1));
    let positive = shares(from, to, count)?.map(|share| from * (to / from).powf(share));
    Ok(Grid::Scales(std::iter::once(0.0).chain(positive).collect()))
}

/// Evenly spaced shares of the way between the ends of a grid.
fn shares(from: f64, to: f64, count: usize) -> Result<impl Iterator<Item = f64>, Error> {
    require!(from <= to, "the grid runs from {from} to {to}; its start must not be above its end");
    require!((1..=MOST_COMPONENTS).contains(&count), "a grid has from 1 to {MOST_COMPONENTS} points, not {count}");
    let count = if from == to { 1 } else { count };
    Ok((0..count).map(move |k| k as f64 / (count - 1).max(1) as f64))
}

impl Grid {
    /// The grid that `text` spells for this data.
    ///
    /// - `locations:count=300,from=A,to=B` is evenly spaced, by default over the range of the estimates.
    /// - `scales:count=N,from=A,to=B` is 0 and then a geometric series. By default it rises in steps of at most √2
    ///   from a tenth of the least standard error to twice the largest √(b² − s²).
    pub fn parse(text: &str, estimates: &[f64], errors: &[f64]) -> Result<Self, Error> {
        let (build, spec) = spec::lookup("grid", GRIDS, text)?;
        check(estimates, errors)?;
        build(&spec, estimates, errors)
    }

    /// `locations` or `scales`.
    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Locations(_)) { "locations" } else { "scales" }
    }

    /// The locations or the scales.
    pub fn points(&self) -> &[f64] {
        let (Self::Locations(points) | Self::Scales(points)) = self;
        points
    }

    /// The mean and variance of component j.
    fn component(&self, j: usize) -> (f64, f64) {
        match self {
            Self::Locations(places) => (places[j], 0.0),
            Self::Scales(scales) => (0.0, scales[j] * scales[j]),
        }
    }

    /// The log-density of one estimate under each component.
    fn log_densities(&self, estimate: f64, error: f64, logs: &mut [f64]) {
        let constant = -0.5 * (TAU * error * error).ln();
        vectorized!(simd => for at in (0..logs.len()).step_by(LANES) {
            let points = load(simd, self.points(), at);
            let log = if matches!(self, Self::Locations(_)) {
                let z = (points - estimate) * error.recip();
                z * z * -0.5 + constant
            } else {
                let variance = points * points + error * error;
                (ln(variance * TAU) + Lanes::splat(simd, estimate * estimate) / variance) * -0.5
            };
            store(log, logs, at);
        });
    }
}

fn check(estimates: &[f64], errors: &[f64]) -> Result<(), Error> {
    require!(!estimates.is_empty(), "there are no estimates");
    require!(
        errors.len() == estimates.len(),
        "there are {} standard errors for {} estimates",
        errors.len(),
        estimates.len()
    );
    for (i, (estimate, error)) in estimates.iter().zip(errors).enumerate() {
        require!(
            estimate.abs() <= WIDEST_SCALE,
            "the estimate in row {i} is {estimate:e}; it must be finite and below 1e70"
        );
        let is_usable = (WIDEST_SCALE.recip()..=WIDEST_SCALE).contains(error);
        require!(is_usable, "the standard error in row {i} is {error}; it must be positive, from 1e-70 to 1e70");
    }
    Ok(())
}

/// The [`Mixture`] whose weights are the prior of true effects that were measured with normal errors.
///
/// ```
/// use cycloid::model::{Grid, NormalMeans};
///
/// let (estimates, errors) = ([-0.4, 0.1, 0.3, -0.2, 6.0], [1.0; 5]);
/// let model = NormalMeans::new(&estimates[..], &errors[..], Grid::parse("scales", &estimates, &errors)?)?;
/// let posterior = model.posterior(&cycloid::solve(&model).run()?.x)?;
/// assert!(posterior[0].mean.abs() < 0.1 && posterior[4].mean > 5.0 && posterior[4].false_sign_rate < 1e-3);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct NormalMeans<'a> {
    estimates: Cow<'a, [f64]>,
    errors: Cow<'a, [f64]>,
    grid: Grid,
    mixture: Mixture<'static>,
}

/// What the data and a prior say of one true effect θ.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Posterior {
    /// The mean of θ.
    pub mean: f64,
    /// Its standard deviation.
    pub deviation: f64,
    /// min(P(θ ≥ 0), P(θ ≤ 0)): the chance that the better guess at its sign is wrong.
    pub false_sign_rate: f64,
}

impl<'a> NormalMeans<'a> {
    /// From estimates, their standard errors and the components of the prior.
    pub fn new(
        estimates: impl Into<Cow<'a, [f64]>>,
        errors: impl Into<Cow<'a, [f64]>>,
        grid: Grid,
    ) -> Result<Self, Error> {
        let (estimates, errors) = (estimates.into(), errors.into());
        check(&estimates, &errors)?;
        let (n, k) = (estimates.len(), grid.points().len());
        let least = if matches!(grid, Grid::Scales(_)) { 0.0 } else { -10.0 * WIDEST_SCALE };
        require!(k > 0, "the grid is empty");
        if let Some(point) = grid.points().iter().find(|point| !(least..=10.0 * WIDEST_SCALE).contains(point)) {
            return Err(Error::Input(format!("{point:e} cannot be one of the grid's {}", grid.name())));
        }
        let mut logs = Vec::new();
        let has_room = n.saturating_mul(k) <= MOST_ENTRIES && logs.try_reserve_exact(n * k).is_ok();
        require!(
            has_room,
            "{n} rows on a grid of {k} do not fit in memory (the limit is {MOST_ENTRIES} pairs); use a coarser grid"
        );
        logs.resize(n * k, 0.0);
        for ((row, &estimate), &error) in logs.chunks_exact_mut(k).zip(&*estimates).zip(&*errors) {
            grid.log_densities(estimate, error, row);
        }
        Ok(Self { mixture: Mixture::of(Likelihoods::exponentiate(logs, k, None)?)?, estimates, errors, grid })
    }

    /// The components of the prior.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// The posterior of each row under the prior with the weights x.
    pub fn posterior(&self, x: &[f64]) -> Result<Vec<Posterior>, Error> {
        let points = self.grid.points();
        require!(x.len() == points.len(), "there are {} weights for a grid of {}", x.len(), points.len());
        let is_prior = x.iter().all(|x| (0.0..f64::INFINITY).contains(x)) && x.iter().any(|&x| x > 0.0);
        require!(is_prior, "the weights of a prior must be finite, and not negative or all zero");
        let (kept, log_weights): (_, Vec<f64>) =
            points.iter().zip(x).filter(|(_, x)| **x > 0.0).map(|(at, x)| (at, x.ln())).unzip();
        let support = if matches!(self.grid, Grid::Scales(_)) { Grid::Scales(kept) } else { Grid::Locations(kept) };
        let mut odds = log_weights.clone();
        let rows = self.estimates.iter().zip(&*self.errors).map(|(&estimate, &error)| {
            support.log_densities(estimate, error, &mut odds);
            crate::vector::add_scaled(&mut odds, 1.0, &log_weights);
            let peak = odds.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            odds.iter_mut().for_each(|odds| *odds = (*odds - peak).exp());
            summarise(&support, &odds, estimate, error * error)
        });
        Ok(rows.collect())
    }
}

/// Each component gives a normal posterior, or a point mass; `odds` are their unnormalised probabilities.
fn summarise(support: &Grid, odds: &[f64], estimate: f64, noise: f64) -> Posterior {
    let total = crate::vector::sum(odds);
    let parts = odds.iter().enumerate().map(|(j, odds)| {
        let (mean, variance) = support.component(j);
        let trust = variance / (variance + noise);
        (odds / total, mean + trust * (estimate - mean), trust * noise)
    });
    let mean: f64 = parts.clone().map(|(share, mean, _)| share * mean).sum();
    let (mut spread, mut signs) = (0.0, [0.0; 2]);
    for (share, own, variance) in parts {
        spread += share * (variance + (own - mean).powi(2));
        for (chance, own) in signs.iter_mut().zip([own, -own]) {
            *chance += share
                * if variance > 0.0 { 0.5 * libm::erfc(own / variance.sqrt() / SQRT_2) } else { f64::from(own <= 0.0) };
        }
    }
    Posterior { mean, deviation: spread.sqrt(), false_sign_rate: signs[0].min(signs[1]).min(1.0) }
}

impl Model for NormalMeans<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        self.mixture.objective(threads)
    }

    fn start(&self) -> Vec<f64> {
        self.mixture.start()
    }

    fn domain(&self) -> Domain {
        Domain::Simplex
    }

    fn warnings(&self) -> Vec<String> {
        /// A row that is this many deviations from every component is not described by any.
        const FAR: f64 = 5.0;
        let mut components: Vec<_> = (0..self.grid.points().len()).map(|j| self.grid.component(j)).collect();
        components.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let is_far = |&i: &usize| {
            let (estimate, noise) = (self.estimates[i], self.errors[i].powi(2));
            let (above, last) = (components.partition_point(|component| component.0 < estimate), components.len() - 1);
            let nearest = [above.saturating_sub(1), above.min(last), last].map(|j| components[j]);
            nearest.iter().all(|(mean, variance)| (estimate - mean).powi(2) > FAR * FAR * (variance + noise))
        };
        let far: Vec<usize> = (0..self.estimates.len()).filter(is_far).collect();
        let warning = far.first().map(|&first| {
            format!(
                "estimates lie over {FAR} standard errors from every point of the grid ({} of them, the first being {}), \
                 so their posteriors are not to be trusted; widen the grid or raise its count",
                far.len(),
                self.estimates[first]
            )
        });
        warning.into_iter().collect()
    }
}
