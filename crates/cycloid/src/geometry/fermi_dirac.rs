//! The entropy of the distances a = x − lower and b = upper − x to the walls of a box.

use super::entropy::{relative_entropy, x_log_x};
use super::{FLOOR, Geometry, MirrorError, misfit};
use crate::vector::{all_finite, soft_threshold};
use crate::{Domain, Error, UserError};

/// h(x) = Σ a log a + b log b in a box. A variable with one bound has a log a − a, and a free one ½x².
#[derive(Clone, Debug)]
pub struct FermiDirac {
    domain: Domain,
    intervals: Vec<Interval>,
}

#[derive(Clone, Copy, Debug)]
enum Interval {
    Free,
    Fixed(f64),
    /// The side of `wall` on which `sign`·(x − `wall`) is positive.
    Ray {
        wall: f64,
        sign: f64,
    },
    Between {
        lower: f64,
        upper: f64,
    },
}

impl FermiDirac {
    /// The geometry in a [`Domain::Box`].
    pub fn on(domain: Domain) -> Result<Self, Error> {
        let Domain::Box { lower, upper } = &domain else {
            return Err(misfit("fermi-dirac", "box (give bounds)", &domain));
        };
        domain.validate(lower.len())?;
        let intervals = lower.iter().zip(upper).map(|(&lower, &upper)| Interval::new(lower, upper)).collect();
        Ok(Self { domain, intervals })
    }
}

/// The number nearest to a wall on the side `sign` of it.
fn beside(wall: f64, sign: f64) -> f64 {
    sign * (sign * wall).next_up().max(sign * wall + FLOOR)
}

/// log(1/(1 + e^(−w))).
fn log_sigmoid(w: f64) -> f64 {
    w.min(0.0) - (-w.abs()).exp().ln_1p()
}

/// The middle of an interval and half its width, neither of which overflows.
fn middle_and_radius(lower: f64, upper: f64) -> (f64, f64) {
    (0.5 * lower + 0.5 * upper, 0.5 * upper - 0.5 * lower)
}

impl Interval {
    fn new(lower: f64, upper: f64) -> Self {
        match (lower.is_finite(), upper.is_finite()) {
            (false, false) => Self::Free,
            (true, false) => Self::Ray { wall: lower, sign: 1.0 },
            (false, true) => Self::Ray { wall: upper, sign: -1.0 },
            _ if beside(lower, 1.0) > beside(upper, -1.0) => Self::Fixed(lower),
            _ => Self::Between { lower, upper },
        }
    }

    fn value(self, x: f64) -> f64 {
        match self {
            Self::Free => 0.5 * x * x,
            Self::Fixed(_) => 0.0,
            Self::Ray { wall, sign } => x_log_x(sign * (x - wall)) - sign * (x - wall),
            Self::Between { lower, upper } => x_log_x(x - lower) + x_log_x(upper - x),
        }
    }

    fn dual(self, x: f64) -> f64 {
        let log = |distance: f64| distance.max(FLOOR).ln();
        match self {
            Self::Free => x,
            Self::Fixed(_) => 0.0,
            Self::Ray { wall, sign } => sign * log(sign * (x - wall)),
            Self::Between { lower, upper } => {
                // Measured from the middle where that is nearer, so that distant walls cost no digits.
                let (middle, radius) = middle_and_radius(lower, upper);
                let offset = (x - middle) / radius;
                if offset.abs() < 0.5 { 2.0 * offset.atanh() } else { log(x - lower) - log(upper - x) }
            }
        }
    }

    fn primal(self, w: f64) -> f64 {
        match self {
            Self::Free => w,
            Self::Fixed(x) => x,
            Self::Ray { wall, sign } => sign * (sign * wall + (sign * w).exp()).max(sign * beside(wall, sign)),
            Self::Between { lower, upper } => {
                let (middle, radius) = middle_and_radius(lower, upper);
                let x = if w.abs() < 1.0 {
                    middle + radius * (0.5 * w).tanh()
                } else {
                    let distance = radius * (2.0 / (1.0 + w.abs().exp()));
                    if w < 0.0 { lower + distance } else { upper - distance }
                };
                x.clamp(beside(lower, 1.0), beside(upper, -1.0))
            }
        }
    }

    fn contains(self, x: f64) -> bool {
        match self {
            Self::Free | Self::Fixed(_) => true,
            Self::Ray { wall, sign } => sign * (x - wall) > 0.0,
            Self::Between { lower, upper } => lower < x && x < upper,
        }
    }

    fn divergence(self, y: f64, x: f64, w: f64) -> f64 {
        match self {
            Self::Free => 0.5 * (y - x) * (y - x),
            Self::Fixed(_) => 0.0,
            Self::Ray { wall, sign } => relative_entropy(sign * (y - wall), sign * (x - y), sign * w),
            Self::Between { lower, upper } => {
                let log_width = (upper - lower).ln();
                relative_entropy(y - lower, x - y, log_width + log_sigmoid(w))
                    + relative_entropy(upper - y, y - x, log_width + log_sigmoid(-w))
            }
        }
    }

    /// 1/h″(x).
    fn compliance(self, x: f64) -> f64 {
        match self {
            Self::Free => 1.0,
            Self::Fixed(_) => 0.0,
            Self::Ray { wall, sign } => sign * (x - wall),
            Self::Between { lower, upper } => (x - lower) * ((upper - x) / (upper - lower)),
        }
    }
}

impl Geometry for FermiDirac {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(self.intervals.iter().zip(x).map(|(interval, &x)| interval.value(x)).sum())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        self.intervals.iter().zip(x).zip(dual).for_each(|((interval, &x), dual)| *dual = interval.dual(x));
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        for ((interval, dual), x) in self.intervals.iter().zip(dual).zip(&mut *x) {
            *x = interval.primal(*dual);
            if matches!(interval, Interval::Fixed(_)) {
                *dual = 0.0;
            }
        }
        if all_finite(x) { Ok(()) } else { Err(MirrorError::NoMinimiser) }
    }

    fn name(&self) -> String {
        "fermi-dirac".into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(self.intervals.iter().zip(x).all(|(interval, &x)| interval.contains(x)))
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        Ok(self.intervals.iter().enumerate().map(|(i, interval)| interval.divergence(y[i], x[i], dual[i])).sum())
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        self.intervals.iter().enumerate().for_each(|(i, interval)| out[i] = interval.compliance(x[i]) * g[i]);
        Ok(())
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        let least_curvature = |interval: &Interval| match interval {
            Interval::Free => 1.0,
            Interval::Fixed(_) => f64::MAX,
            Interval::Ray { .. } => 0.0,
            Interval::Between { lower, upper } => 4.0 / (upper - lower),
        };
        self.intervals.iter().map(least_curvature).reduce(f64::min).filter(|&sigma| order == 2.0 && sigma > 0.0)
    }

    fn supports_l1(&self) -> bool {
        true
    }

    fn shrink(&mut self, dual: &mut [f64], step: f64, l1: &[f64]) {
        for (i, (interval, dual)) in self.intervals.iter().zip(dual).enumerate() {
            *dual = match self.domain.bounds(i) {
                (lower, _) if lower >= 0.0 => *dual - step * l1[i],
                (_, upper) if upper <= 0.0 => *dual + step * l1[i],
                _ => interval.dual(0.0) + soft_threshold(*dual - interval.dual(0.0), step * l1[i]),
            };
        }
    }
}
