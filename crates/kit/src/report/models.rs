//! The pictures of fitted models that the command and the Python package share.

use super::axis::extent;
use super::{Figure, Page};
use crate::text::significant;

impl Page {
    /// How well a blurred result explains the counts, from the objective of a deconvolution without a penalty.
    pub fn deviance_per_pixel(&mut self, objective: f64, observed: &[f64]) -> &mut Self {
        let pixels = observed.iter().filter(|count| !count.is_nan()).count();
        self.fact(
            "deviance per pixel (photon noise alone gives about 1)",
            significant(2.0 * objective / pixels as f64, 3),
        )
    }
}

impl Figure {
    /// What 1 grew to, from named curves of its logarithm. `dates` labels their points, or is empty.
    pub fn wealth(dates: &[String], curves: &[(&str, &[f64])]) -> Self {
        let figure = Self::new("What 1 grew to", if dates.is_empty() { "period" } else { "" }, "wealth");
        curves.iter().fold(figure.log_y().x_names(dates), |figure, (name, logarithms)| {
            let (periods, wealth): (Vec<f64>, Vec<f64>) =
                logarithms.iter().enumerate().map(|(k, log)| (k as f64, log.exp())).unzip();
            figure.line(name, &periods, &wealth)
        })
    }

    /// A prior of normals and point masses with these means, standard deviations and weights.
    pub fn prior(means: &[f64], deviations: &[f64], weights: &[f64]) -> Self {
        const POINTS: usize = 400;
        /// Normals of less weight do not widen the view.
        const VISIBLE: f64 = 0.005;
        let components = means.iter().zip(deviations).zip(weights).map(|((&mean, &sd), &weight)| (mean, sd, weight));
        let normals: Vec<_> = components.filter(|&(_, sd, weight)| sd > 0.0 && weight > 0.0).collect();
        let visible = normals.iter().filter(|normal| normal.2 >= VISIBLE);
        let Some((from, to)) = extent(visible.flat_map(|(mean, sd, _)| [mean - 3.0 * sd, mean + 3.0 * sd])) else {
            let points = means.iter().zip(deviations).zip(weights).filter(|((_, sd), _)| **sd == 0.0);
            let (places, weights): (Vec<f64>, Vec<f64>) = points.map(|((&mean, _), &weight)| (mean, weight)).unzip();
            return Self::new("The fitted prior", "effect", "weight").stems("", &places, &weights);
        };
        let density = |at: f64| -> f64 {
            let term = |&(mean, sd, weight): &(f64, f64, f64)| weight * (-0.5 * ((at - mean) / sd).powi(2)).exp() / sd;
            normals.iter().map(term).sum::<f64>() / std::f64::consts::TAU.sqrt()
        };
        let effects: Vec<f64> = (0..=POINTS).map(|k| from + (to - from) * k as f64 / POINTS as f64).collect();
        let densities: Vec<f64> = effects.iter().map(|&at| density(at)).collect();
        let null = 100.0 * (1.0 - normals.iter().map(|normal| normal.2).sum::<f64>()).max(0.0);
        Self::new("The fitted prior", "effect", "density")
            .line("", &effects, &densities)
            .caption(&format!("Besides these, up to {null:.1} % of the effects are exactly 0."))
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
