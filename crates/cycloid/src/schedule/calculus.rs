//! Integrals and derivatives of a user's functions of time, which may behave like a power of t near 0.

use super::Schedule;
use crate::UserError;

type Function<'f> = &'f dyn Fn(f64) -> Result<f64, UserError>;

/// The nodes on [−1, 1] and the weights of Gauss and Legendre's rule of order 12, one of each symmetric pair.
const GAUSS: [(f64, f64); 3] = [
    (0.238_619_186_083_196_9, 0.467_913_934_572_691),
    (0.661_209_386_466_264_5, 0.360_761_573_048_138_6),
    (0.932_469_514_203_152, 0.171_324_492_379_170_4),
];
/// The times that a panel is halved on the way to 0, after which the integrand is taken to be a power of t.
const HALVINGS: usize = 30;
/// A ratio this close to 1 would cancel in the sum of a geometric series.
const NEARLY_ONE: f64 = 1e-9;

fn panel(f: Function, a: f64, b: f64) -> Result<f64, UserError> {
    let (middle, radius) = (0.5 * (a + b), 0.5 * (b - a));
    GAUSS
        .iter()
        .map(|(node, weight)| Ok(radius * weight * (f(middle - radius * node)? + f(middle + radius * node)?)))
        .sum()
}

/// ∫f from a to b, for a positive f, on panels that are no longer than their distance from 0.
pub(super) fn integral(f: Function, a: f64, b: f64) -> Result<f64, UserError> {
    if b <= a {
        return if a == b { Ok(0.0) } else { Ok(-integral(f, b, a)?) };
    }
    let (mut total, mut end, mut last) = (0.0, b, [0.0; 2]);
    for _ in 0..HALVINGS {
        if a < 0.0 || 0.5 * end <= a {
            return Ok(total + panel(f, a, end)?);
        }
        last = [last[1], panel(f, 0.5 * end, end)?];
        (total, end) = (total + last[1], 0.5 * end);
        if last[1] <= f64::EPSILON * total {
            return Ok(total);
        }
    }
    // The remaining panels form a geometric series.
    let (ratio, halvings) = (last[1] / last[0], (end / a).log2());
    let terms =
        if (ratio - 1.0).abs() < NEARLY_ONE { halvings } else { ratio * (1.0 - ratio.powf(halvings)) / (1.0 - ratio) };
    Ok(total + last[1] * terms)
}

/// The derivatives of f at t, where it is `here`, by differences of order 4 that look only forward in time.
pub(super) fn rates<const N: usize>(
    f: impl Fn(f64) -> Result<[f64; N], UserError>,
    t: f64,
    here: [f64; N],
    alpha: f64,
) -> Result<[f64; N], UserError> {
    /// The step, as a share of the time over which the schedule changes.
    const SHARE: f64 = 1e-3;
    const WEIGHTS: [f64; 4] = [4.0, -3.0, 4.0 / 3.0, -0.25];
    let step = (t + SHARE * (-alpha).exp().min(t.abs().max(1.0))) - t;
    let mut rates = [0.0; N];
    for (k, weight) in (1..).zip(WEIGHTS) {
        let there = f(t + f64::from(k) * step)?;
        (0..N).for_each(|i| rates[i] += weight * (there[i] - here[i]) / step);
    }
    Ok(rates)
}

/// dα/dt, which only the Hamiltonian's own rate of change needs.
pub(crate) fn alpha_rate(schedule: &dyn Schedule, t: f64) -> Result<f64, UserError> {
    let alpha = schedule.at(t)?.alpha;
    Ok(rates(|t| Ok([schedule.at(t)?.alpha]), t, [alpha], alpha)?[0])
}
