//! A fit row by row, and the sums over it that statistics need.

use super::precise::{self, Sum};
use super::request::BINS;
use super::{Data, Link, Reach, WeightKind};
use crate::Threads;
use crate::kernel::loss::Observed;
use crate::operator::{MOST_BLOCK_ROWS, blocks, scaled};
use crate::vector::add_scaled;

/// Each row's part in a fit, as rows × outputs.
pub struct Fitted {
    /// z; or z − y under the identity link, where that has digits that z lacks.
    pub margins: Vec<f64>,
    /// s·ℓ′.
    pub slopes: Vec<f64>,
    /// As the family writes it.
    pub curvature: Vec<f64>,
    /// Σ s·ℓ and Σ s·ℓ′².
    pub sums: [f64; 2],
}

/// Sums over the observations of a fit.
#[derive(Default)]
pub struct Tally {
    pub observations: f64,
    pub deviance: f64,
    pub pearson: f64,
    /// Σ ℓ″.
    pub curvature: f64,
    /// For a variance that is too large by a constant factor, and by one that grows with the mean.
    pub excess: [Excess; 2],
}

/// A score for overdispersion (Dean and Lawless, 1989): a weighted sum of squared Pearson residuals less 1, from which
/// the part that the residuals themselves predict is taken.
#[derive(Clone, Copy, Default)]
pub struct Excess {
    pub score: f64,
    /// The score's variance under the model, and the sum of its weights.
    pub variance: f64,
    pub weight: f64,
}

impl Tally {
    pub const LEN: usize = 10;

    pub fn write(&self, out: &mut [f64]) {
        let excess = self.excess.iter().flat_map(|excess| [excess.score, excess.variance, excess.weight]);
        let all = [self.observations, self.deviance, self.pearson, self.curvature].into_iter().chain(excess);
        out.iter_mut().zip(all).for_each(|(to, sum)| *to = sum);
    }

    pub fn read(sums: &[f64]) -> Self {
        let excess = [4, 7].map(|at| Excess { score: sums[at], variance: sums[at + 1], weight: sums[at + 2] });
        Self { observations: sums[0], deviance: sums[1], pearson: sums[2], curvature: sums[3], excess }
    }
}

impl Data<'_> {
    pub fn fitted(&self, x: &[f64], is_precise: bool, threads: &Threads) -> Fitted {
        let (rows, columns, is_residual) =
            (self.matrix.rows(), self.matrix.columns(), self.loss.link() == Link::Identity);
        let (offset, mut margins) = (self.offset.as_deref().unwrap_or_default(), vec![0.0; rows * self.outputs]);
        let target = if is_residual { &*self.target } else { &[] };
        if is_precise {
            let intercept = |k: usize| x.get(self.outputs * columns + k).copied().unwrap_or(0.0);
            let class = |k: usize| x[k * columns..][..columns].iter().copied().chain([intercept(k)]);
            let v: Vec<Sum> = (0..self.outputs).flat_map(class).map(Sum::from).collect();
            let mut z = precise::multiply(&self.matrix, &[], &v);
            z.iter_mut().zip(offset).for_each(|(z, &offset)| z.add(offset));
            z.iter_mut().zip(target).for_each(|(z, &y)| z.add(-y));
            margins.iter_mut().zip(z).for_each(|(to, z)| *to = z.value());
        } else {
            self.matrix.multiply(x, &mut margins, threads);
            add_scaled(&mut margins, 1.0, offset);
            add_scaled(&mut margins, -1.0, target);
        }
        let (mut slopes, mut curvature, mut sums) = (margins.clone(), vec![0.0; margins.len()], [Sum::default(); 2]);
        for block in blocks(0..rows, MOST_BLOCK_ROWS) {
            let y = if is_residual { &[0.0; MOST_BLOCK_ROWS][..block.len()] } else { &self.target[block.clone()] };
            let (observed, span) = (Observed { y, s: self.weights().block(&block) }, scaled(&block, self.outputs));
            let terms = self.family.differentiate(observed, &mut slopes[span.clone()], &mut curvature[span]);
            sums.iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
        }
        Fitted { margins, slopes, curvature, sums: sums.map(Sum::value) }
    }

    /// The observations that row i stands for. The rest of its weight is their precision.
    pub fn frequency(&self, i: usize, kind: WeightKind) -> f64 {
        match kind {
            WeightKind::Frequency => self.weights().of(i) / self.trials.as_ref().map_or(1.0, |trials| trials[i]),
            WeightKind::Precision | WeightKind::Sampling => 1.0,
        }
    }

    /// s·ℓ″ of a single margin.
    pub fn exact_curvature(&self, fitted: &Fitted, i: usize) -> f64 {
        match self.family.reach() {
            Reach::Slope(limit) if fitted.margins[i].abs() > limit => 0.0,
            _ => fitted.curvature[i],
        }
    }

    /// The expectation of that.
    pub fn information(&self, fitted: &Fitted, i: usize) -> f64 {
        self.family
            .information(fitted.margins[i])
            .map_or(fitted.curvature[i], |expected| self.weights().of(i) * expected)
    }

    pub fn tally(&self, fitted: &Fitted, kind: WeightKind) -> Tally {
        let mut tally = Tally { deviance: 2.0 * (fitted.sums[0] - self.least_loss()), ..Tally::default() };
        for (i, s) in self.present() {
            let count = self.frequency(i, kind);
            tally.observations += count;
            let information = if self.outputs == 1 { self.information(fitted, i) } else { 0.0 };
            if information == 0.0 {
                continue;
            }
            let (pearson, precision) = (fitted.slopes[i] * (fitted.slopes[i] / information), s / count);
            tally.pearson += pearson;
            tally.curvature += self.exact_curvature(fitted, i) / precision;
            let Some(c) = self.family.variance_curvature() else { continue };
            let z = fitted.margins[i];
            let (mean, variance) = if self.loss.link() == Link::Logit {
                ((1.0 + (-z).exp()).recip(), information / s)
            } else {
                let mean = z.exp();
                (mean, mean + c * mean * mean)
            };
            // This form has no terms that cancel where the mean is next to a target of 0 or 1.
            let y = self.target[i];
            let rest = (precision - 1.0) * (y - mean).powi(2) + y * (y - 1.0) + (1.0 + c) * mean * (mean - 2.0 * y);
            for (sums, weight) in tally.excess.iter_mut().zip([1.0, information / count]) {
                sums.score += count * weight * rest / variance;
                sums.variance += count * weight * weight * 2.0 * (1.0 + c / precision).max(0.0);
                sums.weight += count * weight;
            }
        }
        tally
    }

    /// Answers [`Request::Peak`](super::Request::Peak).
    pub fn peak(&self, kind: WeightKind, dispersion: f64) -> f64 {
        let row = |(i, s): (usize, f64)| {
            let count = self.frequency(i, kind);
            count * self.family.peak(self.target[i], s / count / dispersion)
        };
        self.present().map(row).sum()
    }

    /// Answers [`Request::Derivatives`](super::Request::Derivatives).
    pub fn derivatives(&self, fitted: &Fitted, setting: f64, threads: &Threads) -> [f64; 2] {
        let family = (self.loss.traits().make)(setting);
        let mut tasks: Vec<_> =
            blocks(0..self.matrix.rows(), 16 * MOST_BLOCK_ROWS).map(|rows| (rows, [0.0; 2])).collect();
        threads.for_each(&mut tasks, |_, (rows, sums)| {
            for i in rows.clone().filter(|&i| self.weights().of(i) > 0.0) {
                add_scaled(sums, self.weights().of(i), &family.setting_derivatives(fitted.margins[i], self.target[i]));
            }
        });
        [0, 1].map(|which| tasks.iter().map(|(_, sums)| sums[which]).sum())
    }

    /// Answers [`Request::Sizes`](super::Request::Sizes).
    pub fn sizes(&self, fitted: &Fitted, first: u64, width: u64, out: &mut [f64]) {
        out.fill(0.0);
        for (i, s) in self.present() {
            let size = fitted.margins[i].abs();
            let bin = size.to_bits().checked_sub(first).map(|bits| bits >> width.ilog2());
            if let Some(bin) = bin.filter(|&bin| bin < BINS as u64) {
                add_scaled(&mut out[2 * bin as usize..], s, &[1.0, size]);
            }
        }
    }
}
