//! The pictures of fitted models that the command and the Python package share.

use super::Figure;
use super::axis::extent;

impl Figure {
    /// What 1 grew to, from named curves of its logarithm. `dates` labels their points, or is empty.
    pub fn wealth(dates: &[String], curves: &[(&str, &[f64])]) -> Self {
        let figure = Self::new("Wealth", if dates.is_empty() { "period" } else { "" }, "what 1 grew to");
        curves.iter().fold(figure.log_y().x_names(dates), |figure, (name, logarithms)| {
            let (periods, wealth): (Vec<f64>, Vec<f64>) =
                logarithms.iter().enumerate().map(|(k, log)| (k as f64, log.exp())).unzip();
            figure.line(name, &periods, &wealth)
        })
    }

    /// The weights of a prior on a grid of locations, or of the scales of centred normals.
    pub fn prior(points: &[f64], are_scales: bool, weights: &[f64]) -> Self {
        let label = if are_scales { "standard deviation of the effect" } else { "effect" };
        Self::new("The prior", label, "weight").stems("", points, weights)
    }

    /// Each row's posterior mean against its estimate.
    pub fn shrinkage(estimates: &[f64], posterior_means: &[f64]) -> Self {
        let ends: [f64; 2] = extent(estimates.iter().copied()).unwrap_or_default().into();
        Self::new("Shrinkage", "estimate", "posterior mean").points("", estimates, posterior_means).guide(
            "no shrinkage",
            &ends,
            &ends,
        )
    }
}
