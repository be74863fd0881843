//! A weak Wolfe search along any path t ↦ x(t), which steps back from NaN and from walls, and goes by the slope
//! where differences of f are only rounding (Hager and Zhang, 2005).

use crate::{Halt, Reason};

const MOST_TRIALS: usize = 30;
/// Once a minimum is bracketed and this many trials are spent, any sufficient decrease will do.
const PATIENT_TRIALS: usize = 8;
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// The usual [`LineSearch::flatness`].
pub const FLATNESS: f64 = 0.9;
/// The relative change in f that rounding alone may cause.
pub const ROUNDING: f64 = 1e-13;

/// What the objective is like at x(t).
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub fun: f64,
    /// The derivative along the path.
    pub slope: f64,
    /// ⟨∇f(x(0)), x(t) − x(0)⟩, which is t times the first slope if the path is straight.
    pub linear: f64,
}

impl Sample {
    /// Where the path or the objective does not exist.
    pub const UNDEFINED: Self = Self { fun: f64::INFINITY, slope: f64::NAN, linear: 0.0 };
}

#[derive(Clone, Copy)]
struct End {
    t: f64,
    fun: f64,
    slope: f64,
}

pub struct LineSearch {
    /// f at t = 0.
    pub fun: f64,
    /// The slope at t = 0, which is negative.
    pub slope: f64,
    /// A step is long enough once its slope has risen to this share of the first.
    pub flatness: f64,
    /// Differences of f up to this size mean nothing.
    pub noise: f64,
}

impl LineSearch {
    /// The accepted t, which is the last that `sample` was given, or `None` if no step lowers f.
    /// It tries t = 1 first. `sample` returns `None`, unevaluated, where x(t) rounds to x(0).
    pub fn run(&self, mut sample: impl FnMut(f64) -> Result<Option<Sample>, Halt>) -> Result<Option<f64>, Halt> {
        let mut good = End { t: 0.0, fun: self.fun, slope: self.slope };
        let mut far: Option<End> = None;
        let (mut t, mut shrink) = (1.0, 1.0);
        for trial in 0..MOST_TRIALS {
            let Some(Sample { fun, slope, linear }) = sample(t)? else {
                if far.is_some() {
                    break;
                }
                t *= 100.0;
                continue;
            };
            if fun == f64::NEG_INFINITY {
                return Err(Halt::Ended(Reason::Unbounded, "the objective reached −∞; add bounds or a penalty".into()));
            }
            let (here, previous) = (End { t, fun, slope }, good);
            if !(fun.is_finite() && slope.is_finite()) {
                far = Some(End { t, fun: f64::NAN, slope: f64::NAN });
                shrink *= 0.1;
                t = if good.t == 0.0 { t * shrink } else { good.t + 0.3 * (t - good.t) };
                continue;
            }
            let is_good = if (fun - self.fun).abs() <= self.noise {
                slope <= -FLATNESS * self.slope
            } else {
                fun <= good.fun.min(self.fun + SUFFICIENT_DECREASE * linear)
            };
            if !is_good {
                far = Some(here);
            } else if slope >= self.flatness * self.slope || (far.is_some() && trial >= PATIENT_TRIALS) {
                return Ok(Some(t));
            } else {
                good = here;
            }
            t = far.map_or_else(|| self.extrapolate(previous, good), |far| self.interpolate(good, far));
        }
        Ok(if good.t > 0.0 { sample(good.t)?.map(|_| good.t) } else { None })
    }

    fn extrapolate(&self, a: End, b: End) -> f64 {
        let ahead = self.minimiser(a, b);
        if ahead > b.t { ahead.clamp(1.5 * b.t, 10.0 * b.t) } else { 10.0 * b.t }
    }

    fn interpolate(&self, a: End, b: End) -> f64 {
        let width = b.t - a.t;
        // Fit a + slope·t + excess·(t/width)ᵖ. Above degree 3 this is a wall, before which a cubic stops too late.
        let excess = b.fun - a.fun - a.slope * width;
        let degree = (b.slope - a.slope) * width / excess;
        let share = if b.fun - a.fun > self.noise && degree > 3.0 {
            (-a.slope * width / (degree * excess)).powf((degree - 1.0).recip())
        } else {
            (self.minimiser(a, b) - a.t) / width
        };
        let least = if a.t == 0.0 { 0.001 } else { 0.1 };
        a.t + width * if share.is_nan() { 0.3 } else { share.clamp(least, 0.66) }
    }

    /// The local minimiser of the Hermite cubic, or the secant's root where the values are only rounding. NaN if none.
    fn minimiser(&self, a: End, b: End) -> f64 {
        let width = b.t - a.t;
        if (b.fun - a.fun).abs() <= self.noise {
            return a.t + width * a.slope / (a.slope - b.slope);
        }
        let excess = a.slope + b.slope - 3.0 * (b.fun - a.fun) / width;
        let size = excess.abs().max(a.slope.abs()).max(b.slope.abs());
        let root = size * ((excess / size).powi(2) - (a.slope / size) * (b.slope / size)).sqrt();
        b.t - width * (b.slope + root - excess) / (b.slope - a.slope + 2.0 * root)
    }
}
