//! The sums over rows that are in this process's memory.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::request::{Reduce, Request, Selection, Shape};
use super::{Data, Loss};
use crate::kernel::loss::{self, Observed};
use crate::operator::{Matrix, Pass, Weights, scaled};
use crate::vector::{add_scaled, dot, sum};
use crate::{Threads, UserError};

/// A smaller weight in a Gram matrix is dropped: its products would be subnormal, which is slow.
const LEAST_WEIGHT: f64 = 1e-200;
/// Along a direction of recession, a margin may move the wrong way by this much through rounding.
const HARMLESS: f64 = 1e-7;

pub struct Rows<'a> {
    data: &'a Data<'a>,
    threads: Threads,
    pass: Pass,
    /// s·ℓ″, or the probabilities of softmax, and the point to which they belong.
    curvature: Vec<f64>,
    evaluated: Vec<f64>,
    /// The squared lengths of the standardised rows, once a sample has needed them.
    norms: Vec<f64>,
    /// The rows of a CSC matrix, once a Gram matrix has needed them.
    by_rows: Option<Matrix<'static>>,
}

impl Loss {
    pub(crate) fn differentiate(self, observed: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        match self {
            Self::Linear => loss::pointwise::<loss::Square>(observed, z, curvature),
            Self::Logistic => loss::pointwise::<loss::Logistic>(observed, z, curvature),
            Self::Poisson => loss::pointwise::<loss::Poisson>(observed, z, curvature),
            Self::Softmax => loss::softmax(observed, z, curvature),
        }
    }
}

impl Data<'_> {
    /// Replaces the margins of some rows by s·ℓ′, and writes their curvature. Returns Σ s·ℓ and Σ s·ℓ′².
    pub fn differentiate(&self, rows: Range<usize>, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        self.offset.iter().for_each(|offset| add_scaled(z, 1.0, &offset[scaled(&rows, self.outputs)]));
        self.loss.differentiate(Observed { s: self.weights().block(&rows), y: &self.target[rows] }, z, curvature)
    }

    /// The size of entry (k, l) of row i's weighted Hessian, which is negative if k ≠ l.
    #[inline(always)]
    pub fn bend(&self, curvature: &[f64], i: usize, (k, l): (usize, usize)) -> f64 {
        if self.loss != Loss::Softmax {
            return curvature[i];
        }
        let p = &curvature[i * self.outputs..];
        self.weights().of(i) * p[k] * if k == l { 1.0 - p[k] } else { p[l] }
    }
}

impl<'a> Rows<'a> {
    pub fn new(data: &'a Data<'a>, threads: &Threads) -> Self {
        let (pass, threads) = (Pass::new(&data.matrix, data.outputs, threads), threads.clone());
        let curvature = vec![0.0; data.matrix.rows() * data.outputs];
        Self { data, threads, pass, curvature, evaluated: Vec::new(), norms: Vec::new(), by_rows: None }
    }

    fn value(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> [f64; 2] {
        let data = self.data;
        x.clone_into(&mut self.evaluated);
        self.pass.run(&data.matrix, Some(x), grad, &mut self.curvature, &|rows, z, h| data.differentiate(rows, z, h))
    }

    fn hessian(&mut self, shape: Shape, shift: &[f64], selection: &Selection, out: &mut [f64]) {
        let (data, size) = (self.data, self.data.matrix.columns() + 1);
        if let (Selection::Sample { scale, .. }, true) = (selection, self.norms.is_empty()) {
            self.norms = data.matrix.row_norms(shift, scale, &self.threads);
        }
        if shape != Shape::Diagonal && !data.matrix.has_row_blocks() && self.by_rows.is_none() {
            self.by_rows = Some(data.matrix.with_row_blocks());
        }
        let mut weights = vec![0.0; data.matrix.rows()];
        for (classes, out) in shape.pairs(data.outputs).zip(out.chunks_exact_mut(shape.block_len(size))) {
            weights.iter_mut().enumerate().for_each(|(i, h)| *h = data.bend(&self.curvature, i, classes));
            if shape == Shape::Diagonal {
                let [first, second] = data.matrix.moments(Weights(Some(&weights)), shift, &self.threads);
                out.iter_mut().zip(second.into_iter().chain([sum(&weights)]).chain(first)).for_each(|(to, h)| *to = h);
            } else {
                let rows = self.select(&weights, classes, selection);
                self.by_rows.as_ref().unwrap_or(&data.matrix).gram(&rows, shift, out, &self.threads);
            }
        }
    }

    /// The rows of a Gram matrix, with their weights.
    fn select(&self, weights: &[f64], (k, l): (usize, usize), selection: &Selection) -> Vec<(usize, f64)> {
        let rows = weights.iter().copied().enumerate().filter(|&(_, h)| h > LEAST_WEIGHT);
        match selection {
            Selection::All => rows.collect(),
            &Selection::Unsaturated { threshold } => {
                let count = |i: usize| {
                    let (h, y) = (&self.curvature[i * self.data.outputs..], self.data.target[i]);
                    let is_open = |class: usize| h[class] > threshold || class == y as usize;
                    match self.data.loss {
                        Loss::Softmax if !is_open(k) => 0,
                        Loss::Softmax if k == l => (0..self.data.outputs).filter(|&class| is_open(class)).count() - 1,
                        Loss::Softmax => usize::from(is_open(l)),
                        Loss::Poisson if y > 0.0 => 1,
                        _ => usize::from(h[0] > threshold * self.data.weights().of(i)),
                    }
                };
                let present = (0..weights.len()).filter(|&i| self.data.weights().of(i) > 0.0);
                present.map(|i| (i, count(i) as f64)).filter(|row| row.1 > 0.0).collect()
            }
            Selection::Sample { share, .. } => {
                let importance = |i: usize, h: f64| h * (1.0 + self.norms[i]);
                let rate = share * weights.len() as f64 / (sum(weights) + dot(weights, &self.norms));
                let mut rng = Xoshiro256PlusPlus::seed_from_u64(k as u64);
                let draw = |(i, h)| {
                    let chance = (rate * importance(i, h)).min(1.0);
                    (rng.random::<f64>() < chance).then(|| (i, h / chance))
                };
                rows.filter_map(draw).collect()
            }
        }
    }

    fn intercepts(&self, out: &mut [f64]) -> [f64; 2] {
        let (classes, weights) = (self.data.outputs, self.data.weights());
        if self.data.loss != Loss::Softmax {
            out[0] = sum(&self.curvature);
            let squares = self.curvature.iter().enumerate().filter(|(_, h)| **h > 0.0);
            return [squares.map(|(i, h)| h * (h / weights.of(i))).sum(), 0.0];
        }
        out.fill(0.0);
        for (i, p) in self.curvature.chunks_exact(classes).enumerate() {
            out.chunks_exact_mut(classes).zip(p).for_each(|(row, own)| add_scaled(row, -weights.of(i) * own, p));
        }
        // Each row sums to zero, which gives the diagonal without cancellation.
        for (k, row) in out.chunks_exact_mut(classes).enumerate() {
            row[k] = 0.0;
            row[k] = -sum(row);
        }
        [0.0; 2]
    }

    fn product(&mut self, direction: &[f64], out: &mut [f64]) -> [f64; 2] {
        let data = self.data;
        let map = |rows: Range<usize>, u: &mut [f64], curvature: &mut [f64]| {
            let (mut far, mut bend) = (0.0, 0.0);
            for (i, (u, h)) in rows.zip(u.chunks_exact_mut(data.outputs).zip(curvature.chunks_exact(data.outputs))) {
                let is_softmax = data.loss == Loss::Softmax;
                let (mean, s) = if is_softmax { (dot(h, u), data.weights().of(i)) } else { (0.0, 1.0) };
                for (u, &h) in u.iter_mut().zip(h) {
                    let moved = *u - mean;
                    far += f64::from(h > 0.0 && moved.abs() > 0.5);
                    *u = s * h * moved;
                    bend += *u * moved;
                }
            }
            [bend, far]
        };
        self.pass.run(&data.matrix, Some(direction), Some(out), &mut self.curvature, &map)
    }

    fn recession(&mut self, direction: &[f64]) -> [f64; 2] {
        let data = self.data;
        let map = |rows: Range<usize>, u: &mut [f64], _: &mut [f64]| {
            let (mut harmed, mut helped) = (0.0, 0.0);
            for (i, u) in rows.zip(u.chunks_exact(data.outputs)).filter(|&(i, _)| data.weights().of(i) > 0.0) {
                let y = data.target[i];
                // The least and the greatest gain of the observation over an alternative.
                let (least, greatest) = match data.loss {
                    Loss::Softmax => {
                        let gains = u.iter().map(|other| u[y as usize] - other);
                        gains.fold((0.0, 0.0), |(least, greatest), gain| (gain.min(least), gain.max(greatest)))
                    }
                    Loss::Logistic if y == 1.0 => (u[0], u[0]),
                    Loss::Logistic | Loss::Poisson if y == 0.0 => (-u[0], -u[0]),
                    _ => (-u[0].abs(), 0.0),
                };
                harmed += f64::from(least < -HARMLESS);
                helped += f64::from(greatest > 1.0);
            }
            [harmed, helped]
        };
        self.pass.run(&data.matrix, Some(direction), None, &mut [], &map)
    }
}

impl Reduce for Rows<'_> {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError> {
        let needs_curvature = !matches!(request, Request::Value { .. } | Request::Recession);
        if needs_curvature && self.evaluated != x {
            self.value(x, None);
        }
        Ok(match request {
            Request::Value { gradient } => self.value(x, gradient.then_some(out)),
            Request::Hessian { shape, shift, selection } => {
                self.hessian(*shape, shift, selection, out);
                [0.0; 2]
            }
            Request::Intercepts => self.intercepts(out),
            Request::Product { direction } => self.product(direction, out),
            Request::Recession => self.recession(x),
        })
    }

    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        Some((self.data, &self.threads))
    }
}
