//! Several features of one number: polynomials and splines, with the constants that the fitted rows gave them.

use serde::{Deserialize, Serialize};

use super::variable::MOST_DEGREE;
use crate::error::{Result, require};
use crate::table::number::exact;

/// A basis as a formula asks for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Centred,
    /// Divided by the root of Σ(x − mean)² / (n − `lost_degrees`).
    Scaled {
        lost_degrees: usize,
    },
    Polynomial {
        degree: usize,
        is_raw: bool,
    },
    Spline {
        degree: usize,
        has_first: bool,
        knots: Knots,
    },
    Natural(Knots),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Knots {
    /// How many inner knots lie at evenly spaced quantiles.
    pub quantiles: usize,
    pub given: Vec<f64>,
    /// The boundaries, if they are not the least and the greatest value.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
}

/// Knots ascend, and the first and the last are the boundaries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Basis {
    /// p₁, p₂, …, where p₀ is `start`.
    Polynomial { start: f64, steps: Vec<Step> },
    /// The B-splines, as a rule without the first, since together they sum to 1.
    Spline { degree: usize, has_first: bool, knots: Vec<f64> },
    /// Cubic splines that vanish at the first knot, and are straight lines beyond both boundaries.
    Natural { knots: Vec<f64> },
}

/// pₖ₊₁ = ((x − shift)·pₖ − back·pₖ₋₁) / scale.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    shift: f64,
    back: f64,
    scale: f64,
}

impl Shape {
    /// The basis for these values, of which there is at least one.
    pub(crate) fn fit(&self, mut values: Vec<f64>) -> Result<Basis> {
        values.sort_unstable_by(f64::total_cmp);
        let (count, distinct) = (values.len() as f64, values.chunk_by(|a, b| a == b).count());
        let mean = values.iter().sum::<f64>() / count;
        let line = |scale| Basis::Polynomial { start: 1.0, steps: vec![Step { shift: mean, back: 0.0, scale }] };
        let basis = match *self {
            Self::Centred => line(1.0),
            Self::Scaled { lost_degrees } => {
                require!(distinct > 1, "the values are all the same");
                line((values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - lost_degrees as f64)).sqrt())
            }
            Self::Polynomial { degree, is_raw: true } => {
                Basis::Polynomial { start: 1.0, steps: vec![Step { shift: 0.0, back: 0.0, scale: 1.0 }; degree] }
            }
            Self::Polynomial { degree, is_raw: false } => {
                require!(distinct > degree, "the degree must be less than the {distinct} different values");
                orthonormal(&values, degree)
            }
            Self::Spline { degree, has_first, ref knots } => {
                Basis::Spline { degree, has_first, knots: knots.place(&values)? }
            }
            Self::Natural(ref knots) => Basis::Natural { knots: knots.place(&values)? },
        };
        require!(basis.is_sound(), "the values are too large or too close together");
        Ok(basis)
    }
}

/// Stieltjes' recurrence, which gives the polynomials of R's `poly`.
fn orthonormal(values: &[f64], degree: usize) -> Basis {
    let start = (values.len() as f64).sqrt().recip();
    let (mut before, mut present) = (vec![0.0; values.len()], vec![start; values.len()]);
    let mut steps: Vec<Step> = Vec::new();
    for _ in 0..degree {
        let shift = values.iter().zip(&present).map(|(x, p)| x * p * p).sum::<f64>();
        let back = steps.last().map_or(0.0, |step| step.scale);
        before.iter_mut().zip(&present).zip(values).for_each(|((next, p), x)| *next = (x - shift) * p - back * *next);
        let scale = before.iter().map(|p| p * p).sum::<f64>().sqrt();
        before.iter_mut().for_each(|p| *p /= scale);
        std::mem::swap(&mut before, &mut present);
        steps.push(Step { shift, back, scale });
    }
    Basis::Polynomial { start, steps }
}

impl Knots {
    fn place(&self, sorted: &[f64]) -> Result<Vec<f64>> {
        let (lower, upper) = (self.lower.unwrap_or(sorted[0]), self.upper.unwrap_or(sorted[sorted.len() - 1]));
        let inside = &sorted[sorted.partition_point(|&x| x < lower)..];
        let inside = &inside[..inside.partition_point(|&x| x <= upper)];
        let range = format!("{} to {}", exact(lower), exact(upper));
        require!(lower < upper && !inside.is_empty(), "a spline needs values that vary, but its range is {range}");
        require!(
            self.given.iter().all(|knot| (lower..=upper).contains(knot)),
            "a knot lies outside the range, {range}"
        );
        let quantile = |k: usize| {
            let place = (inside.len() - 1) as f64 * k as f64 / (self.quantiles + 1) as f64;
            let (below, above) = (inside[place.floor() as usize], inside[place.ceil() as usize]);
            below + place.fract() * (above - below)
        };
        // A knot on a boundary would add a feature that is zero throughout.
        let inner = (1..=self.quantiles).map(quantile).chain(self.given.iter().copied());
        let mut knots: Vec<f64> = inner.filter(|&knot| lower < knot && knot < upper).chain([lower, upper]).collect();
        knots.sort_unstable_by(f64::total_cmp);
        Ok(knots)
    }
}

impl Basis {
    /// Whether it can be evaluated, which one from a file may not be.
    pub(super) fn is_sound(&self) -> bool {
        let rise = |knots: &[f64]| {
            matches!((knots, knots), ([a, b, ..], [.., y, z]) if a < b && y < z && (z - a).is_finite())
                && knots.is_sorted()
        };
        match self {
            Self::Polynomial { steps, .. } => {
                !steps.is_empty() && steps.iter().all(|step| step.shift.is_finite() && step.scale.is_normal())
            }
            Self::Spline { degree, knots, .. } => (1..=MOST_DEGREE).contains(degree) && rise(knots),
            Self::Natural { knots } => rise(knots),
        }
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Polynomial { steps, .. } => steps.len(),
            Self::Spline { degree, has_first, knots } => knots.len() + degree + usize::from(*has_first) - 2,
            Self::Natural { knots } => knots.len() - 1,
        }
    }

    /// The most features that are not zero at one value.
    pub(super) fn entries(&self) -> usize {
        match self {
            Self::Polynomial { steps, .. } => steps.len(),
            Self::Spline { degree, .. } => self.width().min(degree + 1),
            Self::Natural { .. } => self.width().min(4),
        }
    }

    /// The range beyond which its end pieces run on as polynomials, which the data never tested.
    pub(super) fn boundaries(&self) -> Option<(f64, f64)> {
        if let Self::Spline { knots, .. } = self { Some((knots[0], knots[knots.len() - 1])) } else { None }
    }

    /// Replaces `out` by the features of x.
    pub(super) fn evaluate(&self, x: f64, out: &mut Vec<f64>) {
        out.clear();
        match self {
            Self::Polynomial { start, steps } => {
                let (mut before, mut present) = (0.0, *start);
                for step in steps {
                    (before, present) = (present, ((x - step.shift) * present - step.back * before) / step.scale);
                    out.push(present);
                }
            }
            Self::Spline { degree, has_first, knots } => {
                Clamped { knots, degree: *degree }.b_splines(x, out);
                out.drain(..usize::from(!has_first));
            }
            Self::Natural { knots } => Clamped { knots, degree: 3 }.natural(x, out),
        }
    }
}

/// Knots whose boundaries are repeated `degree` more times.
struct Clamped<'k> {
    knots: &'k [f64],
    degree: usize,
}

impl Clamped<'_> {
    fn knot(&self, i: usize) -> f64 {
        self.knots[i.saturating_sub(self.degree).min(self.knots.len() - 1)]
    }

    /// All B-splines at x, by the recurrence of Cox and de Boor.
    fn b_splines(&self, x: f64, out: &mut Vec<f64>) {
        out.resize(self.knots.len() + self.degree - 1, 0.0);
        let piece = self.knots[1..self.knots.len() - 1].partition_point(|&knot| knot <= x);
        let (values, span) = (&mut out[piece..=piece + self.degree], piece + self.degree);
        values[0] = 1.0;
        for order in 1..=self.degree {
            let mut carried = 0.0;
            for (r, value) in values[..order].iter_mut().enumerate() {
                let (left, right) = (self.knot(span + 1 + r - order), self.knot(span + 1 + r));
                let share = *value / (right - left);
                *value = carried + (right - x) * share;
                carried = (x - left) * share;
            }
            values[order] = carried;
        }
    }

    /// A cubic spline has no curvature at a boundary if its three control points there lie on a line. That and
    /// c₀ = 0 fix the coefficients of the first two B-splines and of the last, which are folded into the others.
    fn natural(&self, x: f64, out: &mut Vec<f64>) {
        let last = self.knots.len() + 1;
        let greville = |i: usize| (self.knot(i + 1) + self.knot(i + 2) + self.knot(i + 3)) / 3.0;
        let along = |x: f64, i: usize, j: usize| (x - greville(i)) / (greville(j) - greville(i));
        if (self.knots[0]..=self.knots[last - 2]).contains(&x) {
            self.b_splines(x, out);
        } else {
            out.resize(last + 1, 0.0);
            let i = if x < self.knots[0] { 0 } else { last - 1 };
            let share = along(x, i, i + 1);
            (out[i], out[i + 1]) = (1.0 - share, share);
        }
        let share = along(greville(last), last - 2, last - 1);
        out[last - 1] += share * out[last];
        out[last - 2] += (1.0 - share) * out[last];
        out[2] += along(greville(1), 0, 2) * out[1];
        out.truncate(last);
        out.drain(..2);
    }
}
