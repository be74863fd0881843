//! A whole problem that is built from data.

use super::Objective;
use crate::options::DEFAULT_TOL;
use crate::{Domain, Error, Geometry, Threads};

/// What a model knows of the noise in its data.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Noise {
    /// The objective and [`Model::dispersion`] say it all.
    Known,
    /// It is normal with an unknown standard deviation σ, and the loss is half the squared residual.
    Normal {
        /// How many residuals there are.
        observations: f64,
        /// The weight of xᵢ²/2 in the objective, for each coordinate; empty if there is no such term.
        l2: Vec<f64>,
    },
}

/// A whole problem: an objective, a domain and a start.
pub trait Model: Sync {
    /// A fresh evaluator of the smooth part, with its own scratch: one for each solve or chain.
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_>;

    /// The plain start, from whose value progress is measured.
    fn start(&self) -> Vec<f64>;

    /// A better start, if building the model has already found one.
    fn warm_start(&self) -> Option<Vec<f64>> {
        None
    }

    /// Where x lives.
    fn domain(&self) -> Domain {
        Domain::Reals
    }

    /// The weight of |xᵢ| in the objective, for each coordinate; empty if there is no such term.
    fn l1(&self) -> Vec<f64> {
        Vec::new()
    }

    /// The geometry for methods that find their own step, if the data suggests a better one than the domain does.
    fn fitted_geometry(&self, _threads: &Threads) -> Result<Option<Box<dyn Geometry + '_>>, Error> {
        Ok(None)
    }

    /// The tolerance that applies unless the user sets one.
    fn default_tol(&self) -> f64 {
        DEFAULT_TOL
    }

    /// The size of the objective below which the tolerance is absolute, and no longer relative.
    fn unit(&self) -> f64 {
        1.0
    }

    /// Σsᵢ if the objective is a mean over rows, so that this many times the objective is the posterior's potential.
    fn total_weight(&self) -> f64 {
        1.0
    }

    /// What a sampler should assume of the noise, unless it is given a temperature.
    fn noise(&self) -> Noise {
        Noise::Known
    }

    /// The temperature at which the posterior around the fit x has the right spread, if the noise is not sampled.
    fn dispersion(&self, _x: &[f64], _threads: &Threads) -> Result<f64, Error> {
        Ok(1.0)
    }

    /// Groups of variables that can be shifted together with no change in the objective. Sampling holds the last of
    /// each at zero, since the posterior would otherwise be improper.
    fn redundant(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    /// What the user should know about the data, such as constant columns or bad pixels.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
