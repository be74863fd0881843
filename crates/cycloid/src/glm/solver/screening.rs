//! Which columns a working set needs, and the proof that the others may stay at zero.
//!
//! That proof takes the gradient in every column, which on wide data is most of a path's work. Dense columns are
//! therefore first read in a [rounded](Rounded) copy, and exactly only where its error leaves a doubt.

use std::ops::RangeInclusive;

use super::restricted::{DualPoint, ROUGH, Restricted};
use crate::glm::{Data, Profile, Regulariser, Repair};
use crate::operator::Rounded;
use crate::vector::{add_scaled, sum};
use crate::{Iterate, Threads};

/// The set may always take in this many columns, and otherwise as many as are in use.
const LEAST_ROOM: usize = 100;
/// The share of the worst violation that is left when the set seems complete, away from a path.
const FINE: f64 = 1e-3;
/// A rounded copy pays from this many fits and entries on. Past a gibibyte, the table may not be in memory itself.
const FEWEST_FITS: usize = 8;
const ENTRIES: RangeInclusive<usize> = 1 << 18..=1 << 30;

/// The columns that are wanted at a point.
pub(super) struct Screening {
    pub wanted: Vec<usize>,
    /// The worst violations, in standard deviations, among the columns in use and among the others.
    inside: f64,
    outside: f64,
    /// Whether there was room for all the candidates.
    is_complete: bool,
}

impl Screening {
    /// `grad` is the gradient that is expected at the answer. A column is a candidate within `near` of its l1.
    pub fn new(profile: &Profile, penalty: &Regulariser, x: &[f64], grad: &[f64], near: f64) -> Self {
        let (mut wanted, mut candidates, mut inside, mut outside) = (Vec::new(), Vec::new(), 0.0_f64, 0.0_f64);
        for j in penalty.contenders(profile, x, grad, near, |_| 0.0) {
            let (term, mut is_used, mut worst) = (penalty.term(j), false, f64::NEG_INFINITY);
            for k in 0..profile.outputs {
                let (at, intercept) = (k * profile.columns + j, grad.get(profile.coefficients() + k));
                is_used |= x[at] != 0.0;
                worst = worst.max(term.violation(x[at], grad[at] - profile.centre[j] * intercept.unwrap_or(&0.0)));
            }
            let priority = worst / profile.deviation[j];
            if is_used {
                wanted.push(j);
                inside = inside.max(priority);
            } else if profile.spread[j] > 0.0 && worst > (near - 1.0) * term.l1 {
                candidates.push((priority, j));
                outside = outside.max(priority);
            }
        }
        let room = wanted.len().max(LEAST_ROOM);
        let mut is_complete = true;
        if candidates.len() > room {
            is_complete = candidates.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0)).1.0 <= 0.0;
            candidates.truncate(room);
        }
        wanted.extend(candidates.iter().map(|candidate| candidate.1));
        wanted.sort();
        Self { wanted, inside, outside, is_complete }
    }

    pub fn worst(&self) -> f64 {
        self.inside.max(self.outside)
    }

    /// The share of the violation that is worth leaving, since the set may change again.
    pub fn reduction(&self, is_warm: bool) -> f64 {
        if (is_warm && self.is_complete) || self.worst() <= 0.0 {
            return 0.0;
        }
        f64::max(ROUGH * self.outside, FINE * self.inside) / self.worst()
    }
}

/// The gradient of the mean loss of a single output, from the slopes of a working set's rows: half of a pass, or less.
#[derive(Default)]
pub(super) struct Gradient {
    rounded: Option<Rounded>,
    /// Whether the copy has left so many doubts that it does not pay. A weaker penalty would leave more.
    is_too_rough: bool,
    /// The most by which each entry of the last gradient may be off; empty if it was exact.
    errors: Vec<f64>,
}

/// The rows, and the working set's point.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    pub data: &'a Data<'a>,
    pub threads: &'a Threads,
    pub profile: &'a Profile,
    pub penalty: &'a Regulariser,
    pub restricted: &'a Restricted,
    pub x: &'a [f64],
}

impl Gradient {
    pub fn is_exact(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn exact(&mut self, Point { data, threads, profile, restricted, x, .. }: Point) -> Vec<f64> {
        let (slopes, mut gradient) = (restricted.mean_slopes(), vec![0.0; x.len()]);
        let (coef, intercept) = gradient.split_at_mut(profile.columns);
        data.matrix.multiply_transposed(&slopes, coef, threads);
        intercept.fill(sum(&slopes));
        self.errors.clear();
        gradient
    }

    /// A gradient that is exact in every column that might keep this dual point from being one, if that saves work.
    pub fn estimate(&mut self, point: Point, dual: &DualPoint, fits: usize) -> Option<Vec<f64>> {
        let Point { data: Data { matrix, .. }, threads, profile, penalty, restricted, x } = point;
        let is_large = fits >= FEWEST_FITS && !matrix.is_sparse() && ENTRIES.contains(&matrix.entries());
        if !is_large || self.is_too_rough || 3 * restricted.chosen.len() > 2 * profile.columns {
            return None;
        }
        let rounded = self.rounded.get_or_insert_with(|| Rounded::new(matrix, &profile.centre, threads));
        let (slopes, mut gradient, errors) = (restricted.mean_slopes(), vec![0.0; x.len()], &mut self.errors);
        let ((coef, intercept), total) = (gradient.split_at_mut(profile.columns), sum(&slopes));
        errors.resize(profile.columns, 0.0);
        rounded.dots(&slopes, coef, errors, threads);
        add_scaled(coef, total, &profile.centre);
        intercept.fill(total);
        for (&j, product) in restricted.chosen.iter().zip(restricted.products(&slopes)) {
            (gradient[j], errors[j]) = (product + profile.shift[j] * total, 0.0);
        }
        let width = |j: usize| errors[j] + dual.deviation.size * profile.deviation[j];
        let mut doubtful = penalty.contenders(profile, x, &gradient, 1.0, width);
        doubtful.retain(|&j| errors[j] > 0.0);
        self.is_too_rough = !matrix.gains_from_choosing(doubtful.len());
        if self.is_too_rough {
            self.rounded = None;
            return None;
        }
        for (&j, product) in doubtful.iter().zip(matrix.column_dots(&doubtful, &profile.shift, &slopes)) {
            (gradient[j], errors[j]) = (product + profile.shift[j] * total, 0.0);
        }
        Some(gradient)
    }

    /// The products of a dual point with all columns. Outside the set they are within reach of the last gradient, by
    /// Cauchy and Schwarz, and the worse end of that interval stands for them.
    pub fn repair(&self, profile: &Profile, penalty: &Regulariser, now: &Iterate, dual: &DualPoint) -> Repair {
        let (of_intercept, size) = (now.grad.get(profile.columns).copied().unwrap_or(0.0), dual.deviation.size);
        let worse = |(j, ((grad, centre), deviation)): (usize, ((&f64, &f64), &f64))| {
            let (slope, width) = (grad - centre * of_intercept, size * deviation + self.errors.get(j).unwrap_or(&0.0));
            if !penalty.is_bounded() {
                return slope + width.copysign(slope);
            }
            let [above, below] = [slope + width, slope - width].map(|end| penalty.term(j).violation(0.0, end));
            if above > below { slope + width } else { slope - width }
        };
        let columns = now.grad.iter().zip(&profile.centre).zip(&profile.deviation);
        let mut slope: Vec<f64> = columns.enumerate().map(worse).collect();
        dual.products.iter().for_each(|&(j, v)| slope[j] = v);
        Repair { slope, slack: dual.deviation.balancing, chi_squared: dual.deviation.chi_squared, ..Repair::default() }
    }
}
