//! The rate at which an error falls: what theory promises, and what a run shows.

/// Fewer iterations than this show no rate.
const FEWEST_POINTS: usize = 5;
/// The points fitted, spaced evenly.
const SAMPLES: usize = 64;
/// Errors within this many roundings of the optimal value are noise.
const ROUNDINGS: f64 = 1e3;

/// How an error falls with the iteration k.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rate {
    /// The error falls as k to minus this power.
    Power(f64),
    /// Each iteration multiplies the error by this factor.
    Geometric(f64),
}

impl Rate {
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

    /// For a convex function and a stable step, the bound of the method with this text form, or of the flow that it
    /// follows.
    pub fn theoretical(method: &str) -> Option<Self> {
        power_of_bound(method).map(Self::Power)
    }
}

/// The slope of the least-squares line, and the sum of squares that it explains.
fn line(points: &[(f64, f64)]) -> (f64, f64) {
    let mean = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let spread: f64 = points.iter().map(|(x, _)| (x - mean).powi(2)).sum();
    let slope = points.iter().map(|(x, y)| (x - mean) * y).sum::<f64>() / spread;
    (slope, slope * slope * spread)
}

fn power_of_bound(method: &str) -> Option<f64> {
    let method = method.to_ascii_lowercase().replace(' ', "");
    let mut words = method.split([':', ',', '[', ']']);
    let name = words.next()?;
    let p =
        |default: f64| words.clone().find_map(|word| word.strip_prefix("p=")).map_or(Some(default), |p| p.parse().ok());
    match name {
        _ if ["exponential", "strongly-convex", "friction", "mu="].iter().any(|other| method.contains(other)) => None,
        "gradient" => Some(1.0),
        "nesterov" | "high-resolution" => Some(2.0),
        "euler" | "runge-kutta" | "symplectic" => p(2.0),
        "rate-matching" => p(3.0),
        "taylor" => p(3.0).map(|p| p - 1.0),
        _ => None,
    }
}
