//! The Poisson likelihood of counts b with means m = Ax + background, Σ [m − b + b log(b/m)], and its certificate.
//!
//! At the optimum ⟨∇f(x*), x*⟩ = 0, which gives ⟨Aᵀ1, x*⟩ ≤ Σb, with or without total variation. So by convexity
//!
//! ```text
//! f(x) − f* ≤ ⟨g, x⟩ + Σb · max(0, maxⱼ −gⱼ/(Aᵀ1)ⱼ),   g = ∇f(x).
//! ```

use std::borrow::Cow;
use std::sync::Arc;

use fearless_simd::prelude::*;

use crate::Error;
use crate::error::require;
use crate::kernel::{LANES, Lanes, ln, load, store, vectorized};
use crate::objective::Bound;
use crate::objective::nonnegative::{Acquisition, Energy};
use crate::vector::{dot, sum};

/// Sensitivities that differ by less than this share are equal but for rounding.
const EVEN: f64 = 1e-14;
/// An objective below this share of the mean count is an exact fit.
const NEGLIGIBLE: f64 = 1e-3;
/// Counts and intensities beyond this factor from 1 would overflow when squared.
pub const WIDEST_SCALE: f64 = 1e100;

/// The counts, of which NaN are left out, and their background.
pub struct Photons<'a> {
    pub counts: Cow<'a, [f64]>,
    /// One value for all counts, or one for each.
    background: Cow<'a, [f64]>,
    /// The number of counts that are not NaN, and their sum.
    pub observed: usize,
    pub total: f64,
    /// The least value of Ax that the operator can tell from zero.
    pub floor: f64,
}

impl<'a> Photons<'a> {
    /// `place` turns an index into words.
    pub fn new(
        counts: Cow<'a, [f64]>,
        background: Cow<'a, [f64]>,
        place: &dyn Fn(usize) -> String,
    ) -> Result<Self, Error> {
        if let Some(at) = counts.iter().position(|count| !((0.0..=WIDEST_SCALE).contains(count) || count.is_nan())) {
            let remedy = match counts[at] < 0.0 {
                true => {
                    "counts cannot be negative beyond their noise: set bad ones to NaN or mask them, and if a background \
                     was subtracted, add it back and pass it as the background"
                }
                false => "counts must be finite and below 1e100",
            };
            return Err(Error::Input(format!("{} is {}, but {remedy}", place(at), counts[at])));
        }
        let (given, n) = (background.len(), counts.len());
        require!(
            given == 1 || given == n,
            "the background has {given} values; give one, or one for each of the {n} counts"
        );
        if let Some(at) = background.iter().position(|level| !(0.0..=WIDEST_SCALE).contains(level)) {
            let place = if given == 1 { String::new() } else { format!(" of {}", place(at)) };
            return Err(Error::Input(format!(
                "the background{place} must be zero or positive, not {}",
                background[at]
            )));
        }
        let observed = counts.iter().filter(|count| !count.is_nan()).count();
        require!(observed > 0, "there are no counts, or all are NaN");
        let total = crate::vector::sum_pairs(&counts, &counts, |count, _| count.max(0.0));
        require!(total == 0.0 || total > WIDEST_SCALE.recip(), "the counts sum to {total:e}; rescale them");
        Ok(Self { counts, background, observed, total, floor: 0.0 })
    }

    pub fn background(&self, at: usize) -> f64 {
        self.background[if self.background.len() == 1 { 0 } else { at }]
    }

    pub fn mean(&self) -> f64 {
        self.total / self.observed as f64
    }

    /// The objective scales with the counts, so what is negligible must shrink with them.
    pub fn unit(&self) -> f64 {
        (NEGLIGIBLE * self.mean()).min(1.0)
    }

    /// Turns Ax, from index `first` on, into the means m. Returns what the floor has added to them.
    pub fn means(&self, first: usize, values: &mut [f64]) -> f64 {
        let mut added = 0.0;
        match *self.background {
            [level] => values.iter_mut().for_each(|value| *value += level),
            _ => values.iter_mut().zip(&self.background[first..]).for_each(|(value, level)| *value += level),
        }
        if values.iter().fold(false, |any, &mean| any | (mean < self.floor)) {
            for mean in values.iter_mut().filter(|mean| **mean < self.floor) {
                added += self.floor - std::mem::replace(mean, self.floor);
            }
        }
        added
    }

    /// The likelihood's terms from index `first` on, summed. Each mean is replaced by the derivative in it.
    pub fn deviance(&self, first: usize, means: &mut [f64]) -> f64 {
        let counts = &self.counts[first..][..means.len()];
        vectorized!(simd => {
            let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
            let mut total = zero;
            for at in (0..means.len()).step_by(LANES) {
                let (count, mean) = (load(simd, counts, at), load(simd, means, at));
                let ratio = count.simd_gt(0.0).select(count / mean, count.simd_eq(0.0).select(zero, one));
                let (log, slope) = (ln(ratio.simd_eq(0.0).select(one, ratio)), one - ratio);
                // In this form the rounding of the ratio costs ε|b − m|, and not ε·b.
                total = ratio.mul_add(log, slope).mul_add(mean, total);
                store(slope, means, at);
            }
            sum(&total.to_array())
        })
    }

    /// Turns δm, from index `first` on, into the change of the derivative in m, as b changes by √(b · mean b) · probe.
    /// The means are in units of the mean count.
    pub fn respond(&self, first: usize, means: &[f32], probe: &[f32], changes: &mut [f64], energies: &mut [Energy]) {
        let scale = self.mean().max(f64::MIN_POSITIVE).recip();
        let inputs = self.counts[first..].iter().zip(means).zip(&probe[first..]);
        for (((count, &mean), &probe), (change, energy)) in inputs.zip(changes.iter_mut().zip(energies)) {
            let (count, mean, mean_change) = (count * scale, f64::from(mean), *change * scale);
            let (weight, count_change) = (mean.recip(), count.sqrt() * f64::from(probe));
            let is_seen = !count.is_nan() && mean > 0.0;
            let [real, simulated] =
                [count - mean, count_change - mean_change].map(|r| if is_seen { (r * r * weight) as f32 } else { 0.0 });
            *energy = Energy { real, simulated };
            *change = if is_seen { (count * weight * mean_change - count_change) * weight } else { 0.0 };
        }
    }

    /// Stores means in units of the mean count, where single precision holds them.
    pub fn keep(&self, means: &[f64], kept: &mut [f32]) {
        let scale = self.mean().max(f64::MIN_POSITIVE).recip();
        kept.iter_mut().zip(means).for_each(|(kept, mean)| *kept = (mean * scale) as f32);
    }
}

/// Aᵀ1 over the counts that are observed, as mean/preconditioner.
pub struct Sensitivity {
    mean: f64,
    /// Empty if it is 1 throughout.
    pub preconditioner: Arc<[f64]>,
    /// The variables that the counts hardly see, in ascending order. Their preconditioner is 1.
    pub hidden: Vec<usize>,
    /// The level of the flat start, which explains the counts that the background does not.
    pub level: f64,
}

impl Sensitivity {
    /// A variable is hidden if its sensitivity is at most `least` times the mean.
    pub fn new(photons: &Photons, sums: &[f64], least: f64) -> Self {
        let (total, n) = (sum(sums), sums.len());
        let mean = total / n as f64;
        let is_hidden = |sum: f64| sum <= least * mean || sum < mean / WIDEST_SCALE;
        let is_even = sums.iter().all(|sum| (sum - mean).abs() <= EVEN * mean);
        let preconditioner = sums.iter().map(|&sum| if is_hidden(sum) { 1.0 } else { mean / sum });
        let observed = photons.counts.iter().enumerate().filter(|(_, count)| !count.is_nan());
        let background: f64 = observed.map(|(at, _)| photons.background(at)).sum();
        Self {
            mean,
            preconditioner: if is_even { Arc::default() } else { preconditioner.collect() },
            hidden: (0..n).filter(|&j| is_hidden(sums[j])).collect(),
            level: (photons.total - background).max(0.1 * photons.total) / total,
        }
    }

    pub fn acquisition(&self, iterations: Option<usize>) -> Acquisition {
        Acquisition {
            sensitivity: self.mean,
            preconditioner: self.preconditioner.clone(),
            level: self.level,
            iterations,
        }
    }

    /// The bound of this module. No hidden variable is above `ceiling` at the optimum, and the floor added `floored`.
    pub fn bound(&self, photons: &Photons, x: &[f64], fun: f64, grad: &[f64], ceiling: f64, floored: f64) -> Bound {
        let starts = std::iter::once(0).chain(self.hidden.iter().map(|j| j + 1));
        let runs = starts.zip(self.hidden.iter().copied().chain([x.len()]));
        let steepest = runs
            .map(|(start, end)| steepest(&grad[start..end], self.preconditioner.get(start..end)))
            .fold(0.0, f64::max);
        let hidden: f64 = self.hidden.iter().map(|&j| (-grad[j]).max(0.0)).sum();
        let gap = dot(grad, x) + photons.total * steepest / self.mean + ceiling * hidden;
        let mut bound = Bound::new(fun - gap, fun.abs() + gap.abs() + 2.0 * photons.total);
        bound.rounding += floored;
        // No term of the objective is negative.
        bound.value = bound.value.max(0.0);
        bound
    }
}

/// max(0, maxⱼ −gⱼ·preconditionerⱼ).
fn steepest(grad: &[f64], preconditioner: Option<&[f64]>) -> f64 {
    vectorized!(simd => {
        let mut least = Lanes::splat(simd, 0.0);
        for at in (0..grad.len()).step_by(LANES) {
            let slope = load(simd, grad, at);
            least = least.min(if let Some(preconditioner) = preconditioner { slope * load(simd, preconditioner, at) } else { slope });
        }
        -least.to_array().into_iter().fold(0.0, f64::min)
    })
}
