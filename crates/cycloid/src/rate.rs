//! The rate at which an error falls: what theory promises, and what a run shows.

/// Fewer iterations than this show no rate.
const FEWEST_POINTS: usize = 5;
/// The points fitted, spaced evenly.
const SAMPLES: usize = 64;
/// Errors within this many roundings of the optimal value are noise.
const ROUNDINGS: f64 = 1e3;

/// How an error falls with the iteration k.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rate {
    /// The error falls as k to minus this power.
    Power(f64),
    /// Each iteration multiplies the error by this factor.
    Geometric(f64),
}

impl Rate {
    /// The rate with this slope on log axes, or else with this factor.
    pub fn of(slope: Option<f64>, factor: Option<f64>) -> Option<Self> {
        slope.map(|slope| Self::Power(-slope)).or(factor.map(Self::Geometric))
    }

    /// The slope of a power law on log axes, such as −2.
    pub fn slope(self) -> Option<f64> {
        if let Self::Power(power) = self { Some(-power) } else { None }
    }

    /// The factor of a geometric law.
    pub fn factor(self) -> Option<f64> {
        if let Self::Geometric(factor) = self { Some(factor) } else { None }
    }

    /// The law that better fits the error's upper envelope, after the first tenth of the run and before its last
    /// tenth, which is bent by any error in `optimum`.
    pub fn fit(errors: &[f64], optimum: f64) -> Option<Self> {
        let mut envelope = errors.to_vec();
        for k in (1..envelope.len()).rev() {
            envelope[k - 1] = envelope[k - 1].max(envelope[k]);
        }
        let noise = ROUNDINGS * f64::EPSILON * optimum.abs();
        let end = envelope.iter().take_while(|error| **error > noise && error.is_finite()).count();
        let span = (end / 10).max(1)..end - end / 10;
        if span.len() < FEWEST_POINTS || envelope[span.end - 1] >= envelope[span.start] {
            return None;
        }
        let samples = || span.clone().step_by(span.len().div_ceil(SAMPLES)).map(|k| (k as f64, envelope[k].ln()));
        let (slope, power_fit) = line(&samples().map(|(k, y)| (k.ln(), y)).collect::<Vec<_>>());
        let (decay, geometric_fit) = line(&samples().collect::<Vec<_>>());
        Some(if power_fit > geometric_fit { Self::Power(-slope) } else { Self::Geometric(decay.exp()) })
    }
}

/// The slope of the least-squares line, and the sum of squares that it explains.
fn line(points: &[(f64, f64)]) -> (f64, f64) {
    let mean = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let spread: f64 = points.iter().map(|(x, _)| (x - mean).powi(2)).sum();
    let slope = points.iter().map(|(x, y)| (x - mean) * y).sum::<f64>() / spread;
    (slope, slope * slope * spread)
}
