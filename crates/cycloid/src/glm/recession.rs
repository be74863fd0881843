//! What a direction does to each row's loss in the limit.
//!
//! A row gains if its margin moves towards a target that no finite margin reaches: a label, or a 0 under the log link.
//! Each move is judged against the sizes of its own row's terms, so that one huge value cannot hide the other rows.

use super::precise::{self, Sum};
use super::{Data, Direction, Link};
use crate::Threads;
use crate::vector::{dot, max_abs};

/// As shares of a row's terms: a move the wrong way that is put down to the direction's error, a gain that is clear of
/// that, and one that is clear of rounding.
const HARMLESS: f64 = 1e-10;
const CLEAR: f64 = 1e-7;
const SURE: f64 = 4.0 * f64::EPSILON;
/// A move the wrong way by this share of the largest move needs no closer look.
const GROSS: f64 = 1e-3;
/// An offset that makes a class's probability exactly 0.
const EXCLUDED: f64 = -1e4;

impl Direction {
    /// In the layout of x, with intercepts.
    pub fn unshifted(&self) -> Vec<f64> {
        let classes = self.values.chunks_exact(self.shift.len() + 1);
        let intercepts =
            classes.clone().map(|class| class[self.shift.len()] - dot(&class[..self.shift.len()], &self.shift));
        classes.flat_map(|class| &class[..self.shift.len()]).copied().chain(intercepts).collect()
    }
}

impl Data<'_> {
    /// The way in which the single margin of a row can go on gaining, or 0.
    pub fn open_side(&self, i: usize) -> f64 {
        match self.loss.link() {
            Link::Logit if self.target[i] == 1.0 => 1.0,
            Link::Logit | Link::Log if self.target[i] == 0.0 => -1.0,
            _ => 0.0,
        }
    }

    /// The gain of row i over the alternative k, when the margins move by u.
    fn gain(&self, u: &[f64], i: usize, k: usize) -> f64 {
        if self.outputs > 1 {
            return u[i * self.outputs + self.target[i] as usize] - u[i * self.outputs + k];
        }
        let side = self.open_side(i);
        if side == 0.0 { -u[i].abs() } else { side * u[i] }
    }

    /// Each gain as a share of its terms, as rows × outputs.
    fn relative_gains(&self, direction: &Direction) -> Vec<f64> {
        let (Direction { values, shift }, outputs) = (direction, self.outputs);
        let exact: Vec<Sum> = values.iter().map(|&value| value.into()).collect();
        let u: Vec<f64> = precise::multiply(&self.matrix, shift, &exact).into_iter().map(Sum::value).collect();
        let classes = || values.chunks_exact(shift.len() + 1);
        let sizes: Vec<f64> = (0..=shift.len()).map(|j| classes().map(|class| class[j].abs()).sum()).collect();
        let mut terms = vec![sizes[shift.len()]; self.matrix.rows()];
        self.matrix.for_each_entry(|i, j, a| terms[i] += (a - shift[j]).abs() * sizes[j]);
        let share = |at: usize| self.gain(&u, at / outputs, at % outputs) / terms[at / outputs].max(f64::MIN_POSITIVE);
        (0..u.len()).map(share).collect()
    }

    /// Answers [`Request::Recession`](super::Request::Recession).
    pub fn recession(&self, direction: &Direction, threads: &Threads, unsure: &mut f64) -> [f64; 2] {
        let alternatives = |(i, _)| {
            let is_other = move |&k: &usize| self.outputs == 1 || k != self.target[i] as usize;
            (0..self.outputs).filter(is_other).map(move |k| (i, k))
        };
        let (mut u, pairs) = (vec![0.0; self.matrix.rows() * self.outputs], self.present().flat_map(alternatives));
        self.matrix.multiply(&direction.unshifted(), &mut u, threads);
        let gross =
            -GROSS * max_abs(&u) - SURE * max_abs(&direction.unshifted()[self.outputs * direction.shift.len()..]);
        if pairs.clone().any(|(i, k)| self.gain(&u, i, k) < gross) {
            *unsure = 1.0;
            return [1.0, 0.0];
        }
        let gains = self.relative_gains(direction);
        let count =
            |test: fn(f64) -> bool| pairs.clone().filter(|(i, k)| test(gains[i * self.outputs + k])).count() as f64;
        *unsure = count(|gain| gain <= SURE || gain.is_nan());
        [count(|gain| gain < -HARMLESS || gain.is_nan()), count(|gain| gain > CLEAR)]
    }

    /// Answers [`Request::Certain`](super::Request::Certain).
    pub fn certain(&self, curvature: &[f64], threshold: f64) -> f64 {
        let count = |(i, s): (usize, f64)| {
            let least = if self.outputs == 1 { threshold * s } else { threshold };
            curvature[i * self.outputs..][..self.outputs].iter().filter(|&&h| h < least).count()
        };
        self.present().map(count).sum::<usize>() as f64
    }

    /// The weights of [`Weighting::Pinned`](super::Weighting::Pinned), in the form of a curvature.
    pub fn pinned(&self, curvature: &[f64], threshold: f64, refuted: &[Direction]) -> Vec<f64> {
        let gains: Vec<Vec<f64>> = refuted.iter().map(|direction| self.relative_gains(direction)).collect();
        let is_harmed = |at: usize| gains.iter().any(|gains| gains[at] < -HARMLESS);
        let mut pinned = vec![0.0; curvature.len()];
        for (i, s) in self.present() {
            if self.outputs == 1 {
                pinned[i] = f64::from(self.open_side(i) == 0.0 || curvature[i] > threshold * s || is_harmed(i));
                continue;
            }
            // Equal probabilities for some classes tie their margins to each other.
            let (places, label) =
                (i * self.outputs..(i + 1) * self.outputs, i * self.outputs + self.target[i] as usize);
            let tied = places.filter(|&at| at == label || curvature[at] > threshold || is_harmed(at));
            let share = (tied.clone().count() as f64).recip();
            tied.for_each(|at| pinned[at] = share);
        }
        pinned
    }

    /// Leaves out what the direction predicts perfectly in the limit: rows, or for softmax a row's rival classes.
    pub fn pass_to_limit(&mut self, direction: &Direction) {
        let gains = self.relative_gains(direction);
        if self.outputs == 1 {
            let weight = |(i, &gain): (usize, &f64)| if gain > CLEAR { 0.0 } else { self.weights().of(i) };
            self.weights = Some(gains.iter().enumerate().map(weight).collect());
            return;
        }
        let own = |at: usize| self.offset.as_ref().map_or(0.0, |offset| offset[at]);
        let offset = |(at, &gain): (usize, &f64)| own(at) + if gain > CLEAR { EXCLUDED } else { 0.0 };
        self.offset = Some(gains.iter().enumerate().map(offset).collect());
    }
}
