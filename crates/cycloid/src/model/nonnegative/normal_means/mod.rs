//! Empirical Bayes for noisy estimates: bᵢ = θᵢ + sᵢeᵢ, with normal or Student errors eᵢ, and the θᵢ drawn from a prior
//! that is itself fitted, as a mixture on a grid (Kiefer and Wolfowitz, 1956; Stephens, 2017).
//!
//! The data cannot tell effects of 0 from very small ones, yet the false sign rates depend on which they are. Among
//! priors that fit alike, the default therefore takes the most cautious: it adds invented rows that favour the point
//! mass at 0, then centred normals, then wide ones. Their number grows as √n, as does the noise in the likelihood's
//! gradient, so they settle what the data leave open and vanish beside what the data show.

mod errors;
mod grid;
mod moderation;
mod posterior;

use std::borrow::Cow;

use errors::{Components, Measurements};
pub use grid::Grid;
pub use moderation::Moderation;
pub use posterior::Posterior;

use super::Mixture;
use super::likelihood::Likelihoods;
use crate::error::{require, require_length};
use crate::{Domain, Error, Model, Objective, Threads};

/// The most likelihoods that are held (8 GB).
const MOST_ENTRIES: usize = 1 << 30;
/// There are this many invented rows, and this many more for each √n.
const INVENTED_ROWS: (f64, f64) = (5.0, 0.5);
/// An invented row has the likelihood 1 under the point mass, and these under a normal on and off the centre.
const CENTRED_LIKELIHOOD: f64 = 0.6;
const SHIFTED_LIKELIHOOD: f64 = 0.5;
/// The latter falls by this much for each halving of the normal's width below twice the typical error, up to 4 times.
const NARROWNESS: (f64, f64) = (0.02, 4.0);
/// A model is preferred to the usual one if its log-likelihood is higher by this much, which chance seldom gives.
const CLEAR_GAIN: f64 = 3.5;
/// The log-likelihoods that are compared are accurate to this.
const GAIN_ACCURACY: f64 = 0.1;
/// The data cannot show a spread of the effects whose variance is below about this many squared errors over √n.
const UNSEEN_VARIANCE: f64 = 6.0;
/// This many rows decide whether moderated errors describe the estimates.
const TRIAL_ROWS: usize = 2000;

/// The [`Mixture`] whose weights are the prior of true effects that were measured with errors.
///
/// ```
/// use cycloid::model::{Grid, NormalMeans};
///
/// let (estimates, errors) = ([-0.4, 0.1, 0.3, -0.2, 6.0], [1.0; 5]);
/// let model = NormalMeans::new(&estimates[..], &errors[..], Grid::parse("auto", &estimates, &errors)?)?;
/// let posterior = model.posterior(&cycloid::solve(&model).run()?.x)?;
/// assert!(posterior[0].mean.abs() < 0.1 && posterior[4].mean > 5.0 && posterior[4].false_sign_rate < 1e-3);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct NormalMeans<'a> {
    rows: Measurements<'a>,
    moderation: Option<Moderation>,
    grid: Grid,
    mixture: Mixture<'static>,
    level: f64,
}

impl<'a> NormalMeans<'a> {
    /// From estimates, the standard errors of their normal errors, and the components of the prior.
    pub fn new(
        estimates: impl Into<Cow<'a, [f64]>>,
        errors: impl Into<Cow<'a, [f64]>>,
        grid: Grid,
    ) -> Result<Self, Error> {
        Self::student(estimates, errors, &[f64::INFINITY], grid)
    }

    /// For errors that follow Student's law, with one number of degrees of freedom `df` or one for each row.
    /// Standard errors that behave as estimates from so few samples are [moderated](Self::moderation).
    pub fn student(
        estimates: impl Into<Cow<'a, [f64]>>,
        errors: impl Into<Cow<'a, [f64]>>,
        df: &[f64],
        mut grid: Grid,
    ) -> Result<Self, Error> {
        let (mut rows, mut moderation) = (Measurements::new(estimates.into(), errors.into(), df)?, None);
        grid.validate()?;
        if let Some(common) = Moderation::fit(&rows) {
            let moderated = common.apply(&rows);
            if !is_better_described(&rows, &moderated)? {
                (rows, moderation) = (moderated, Some(common));
            }
        }
        let mut mixture = mixture(&rows, &grid)?;
        // Normals off the centre would follow chance asymmetries of the sample, so they must earn their place.
        if let Some(centred) = grid.centred() {
            let simpler = self::mixture(&rows, &centred)?;
            if log_likelihood(&mixture)? < log_likelihood(&simpler)? + CLEAR_GAIN {
                (mixture, grid) = (simpler, centred);
            }
        }
        Ok(Self { rows, moderation, grid, mixture, level: 0.95 })
    }

    /// Sets the probability that each interval holds, by default 0.95.
    pub fn level(self, level: f64) -> Result<Self, Error> {
        require!(level > 0.0 && level < 1.0, "level must lie between 0 and 1, as 0.95 does, not {level}");
        Ok(Self { level, ..self })
    }

    /// The components of the prior. `auto` keeps those off the centre only if the estimates call for them.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// What the standard errors were drawn towards, if they were.
    pub fn moderation(&self) -> Option<Moderation> {
        self.moderation
    }

    /// The standard errors in use, after any moderation.
    pub fn errors(&self) -> &[f64] {
        &self.rows.errors
    }

    /// The posterior of each row under the prior with the weights x.
    pub fn posterior(&self, x: &[f64]) -> Result<Vec<Posterior>, Error> {
        let all = self.grid.components();
        require_length!(x.len(), all.means.len(), "there are {} weights for a grid of {}", x.len(), all.means.len());
        let is_prior = x.iter().all(|x| (0.0..f64::INFINITY).contains(x)) && x.iter().any(|&x| x > 0.0);
        require!(is_prior, "the weights of a prior must be finite, and not negative or all zero");
        let kept = |values: &[f64]| {
            values.iter().zip(x).filter(|(_, x)| **x > 0.0).map(|(&value, _)| value).collect::<Vec<_>>()
        };
        let support = Components { means: kept(&all.means), variances: kept(&all.variances), ..all };
        let unseen = UNSEEN_VARIANCE * self.rows.typical_error().powi(2) / (self.rows.len() as f64).sqrt();
        let doubt = if matches!(self.grid, Grid::Auto { .. }) { unseen } else { 0.0 };
        Ok(posterior::posteriors(&self.rows, &support, &kept(x), self.level, doubt))
    }
}

fn mixture(rows: &Measurements, grid: &Grid) -> Result<Mixture<'static>, Error> {
    let (components, mut logs) = (grid.components(), Vec::new());
    let (n, k) = (rows.len(), components.means.len());
    let has_room = n.saturating_mul(k) <= MOST_ENTRIES && logs.try_reserve_exact((n + 1) * k).is_ok();
    require!(
        has_room,
        "{n} rows on a grid of {k} do not fit in memory (the limit is {MOST_ENTRIES} pairs); use a coarser grid"
    );
    logs.resize(n * k, 0.0);
    rows.for_each(|i, row| row.log_densities(&components, &mut logs[i * k..][..k]));
    let mut weights = None;
    if let Grid::Auto { means, deviations } = grid {
        let typical = rows.typical_error();
        logs.extend(
            means.iter().zip(deviations).map(|(&mean, deviation)| invented_likelihood(mean, deviation / typical).ln()),
        );
        weights.insert(vec![1.0; n]).push(INVENTED_ROWS.0 + INVENTED_ROWS.1 * (n as f64).sqrt());
    }
    Mixture::of(Likelihoods::exponentiate(logs, k, weights)?)
}

/// For a component whose deviation is `width` typical errors.
fn invented_likelihood(mean: f64, width: f64) -> f64 {
    match (mean == 0.0, width == 0.0) {
        (true, true) => 1.0,
        (true, false) => CENTRED_LIKELIHOOD,
        (false, _) => SHIFTED_LIKELIHOOD - NARROWNESS.0 * (2.0 / width).log2().clamp(0.0, NARROWNESS.1),
    }
}

/// The greatest log-likelihood of all the rows together.
fn log_likelihood(mixture: &Mixture) -> Result<f64, Error> {
    let (total, options) = (mixture.total_weight(), crate::Options { threads: Some(1), ..Default::default() });
    Ok(-total * crate::solve(mixture).options(options).tol(GAIN_ACCURACY / total).run()?.fun)
}

/// Whether the estimates clearly follow the `given` errors and not the `moderated` ones. So they do if the errors
/// are known scales of a heavy-tailed law, which no look at the errors alone can tell from estimated ones.
fn is_better_described(given: &Measurements, moderated: &Measurements) -> Result<bool, Error> {
    let (given, moderated) = (given.thinned(TRIAL_ROWS), moderated.thinned(TRIAL_ROWS));
    let grid = Grid::parse("auto", &moderated.estimates, &moderated.errors)?;
    Ok(log_likelihood(&mixture(&given, &grid)?)? > log_likelihood(&mixture(&moderated, &grid)?)? + CLEAR_GAIN)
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

    fn total_weight(&self) -> f64 {
        self.mixture.total_weight()
    }

    fn warnings(&self) -> Vec<String> {
        /// A row that is this many deviations from every component is not described by any.
        const FAR: f64 = 5.0;
        if matches!(self.grid, Grid::Auto { .. }) {
            return Vec::new();
        }
        let Components { means, variances, .. } = self.grid.components();
        let mut components: Vec<(f64, f64)> = means.into_iter().zip(variances).collect();
        components.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut far = Vec::new();
        self.rows.for_each(|_, row| {
            let (above, last) =
                (components.partition_point(|component| component.0 < row.estimate), components.len() - 1);
            let nearest = [above.saturating_sub(1), above.min(last), last].map(|j| components[j]);
            let misses = |(mean, variance): &(f64, f64)| {
                (row.estimate - mean).powi(2) > FAR * FAR * (variance + row.widest_noise())
            };
            far.extend(nearest.iter().all(misses).then_some(row.estimate));
        });
        let warning = far.first().map(|&first| {
            format!(
                "estimates lie over {FAR} standard errors from every point of the grid ({} of them, the first being {first}), \
                 so their posteriors are not to be trusted; use the default grid, or widen this one or raise its count",
                far.len()
            )
        });
        warning.into_iter().collect()
    }
}
