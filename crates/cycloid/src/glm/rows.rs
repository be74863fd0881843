//! The sums over rows that are in this process's memory.

use std::ops::Range;
use std::sync::OnceLock;

use super::request::{Reduce, Request, Sampling, Selection, Shape};
use super::{Data, Loss};
use crate::kernel::loss::{self, Observed};
use crate::operator::{Matrix, Pass, Weights, scaled};
use crate::vector::{add_scaled, dot, sum};
use crate::{Threads, UserError};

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
    copy: OnceLock<Matrix<'static>>,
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

    /// Replaces a move u of row i's margins by the change Hu of its slopes. Returns uᵀHu, and how many moved far.
    #[inline(always)]
    fn respond(&self, i: usize, curvature: &[f64], u: &mut [f64]) -> [f64; 2] {
        let is_softmax = self.loss == Loss::Softmax;
        let (mean, s) = if is_softmax { (dot(&curvature[..u.len()], u), self.weights().of(i)) } else { (0.0, 1.0) };
        let (mut bend, mut far) = (0.0, 0.0);
        for (u, &h) in u.iter_mut().zip(curvature) {
            let moved = *u - mean;
            far += f64::from(h > 0.0 && moved.abs() > 0.5);
            *u = s * h * moved;
            bend += *u * moved;
        }
        [bend, far]
    }
}

/// The features in a form whose rows can be read.
fn by_rows<'m>(data: &'m Data, copy: &'m OnceLock<Matrix<'static>>) -> &'m Matrix<'m> {
    if data.matrix.has_row_blocks() { &data.matrix } else { copy.get_or_init(|| data.matrix.with_row_blocks()) }
}

impl<'a> Rows<'a> {
    pub fn new(data: &'a Data<'a>, threads: &Threads) -> Self {
        let (pass, threads) = (Pass::new(&data.matrix, data.outputs, threads), threads.clone());
        let curvature = vec![0.0; data.matrix.rows() * data.outputs];
        Self { data, threads, pass, curvature, evaluated: Vec::new(), norms: Vec::new(), copy: OnceLock::new() }
    }

    fn value(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> [f64; 2] {
        let data = self.data;
        x.clone_into(&mut self.evaluated);
        self.pass.run(&data.matrix, Some(x), grad, &mut self.curvature, &|rows, z, h| data.differentiate(rows, z, h))
    }

    /// The rows of the sample at the present point.
    fn sample(&mut self, Sampling { share, shift, scale }: &Sampling) -> Vec<(usize, f64)> {
        if self.norms.is_empty() {
            self.norms = self.data.matrix.row_norms(shift, scale, &self.threads);
        }
        self.data.sample(&self.curvature, &self.norms, *share)
    }

    fn hessian(&mut self, shape: Shape, shift: &[f64], selection: &Selection, out: &mut [f64]) {
        let (data, size, rows) = (self.data, self.data.matrix.columns() + 1, 0..self.data.matrix.rows());
        let sample = if let Selection::Sample(sampling) = selection { self.sample(sampling) } else { Vec::new() };
        for (classes, out) in shape.pairs(data.outputs).zip(out.chunks_exact_mut(shape.block_len(size))) {
            if shape == Shape::Diagonal {
                let weights: Vec<f64> = rows.clone().map(|i| data.bend(&self.curvature, i, classes)).collect();
                let [first, second] = data.matrix.moments(Weights(Some(&weights)), shift, &self.threads);
                out.iter_mut().zip(second.into_iter().chain([sum(&weights)]).chain(first)).for_each(|(to, h)| *to = h);
                continue;
            }
            let rows = match *selection {
                Selection::All => data.curved(&self.curvature, classes, rows.clone().map(|i| (i, 1.0))),
                Selection::Sample(_) => data.curved(&self.curvature, classes, sample.iter().copied()),
                Selection::Unsaturated { threshold } => data.unsaturated(&self.curvature, classes, threshold),
            };
            by_rows(data, &self.copy).gram(&rows, shift, out, &self.threads);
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
            let rows = rows.zip(u.chunks_exact_mut(data.outputs).zip(curvature.chunks_exact(data.outputs)));
            rows.map(|(i, (u, h))| data.respond(i, h, u)).fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d])
        };
        self.pass.run(&data.matrix, Some(direction), Some(out), &mut self.curvature, &map)
    }

    /// The same over a sample, in which a row stands for many by moving as many times further.
    fn sampled_product(&mut self, direction: &[f64], sampling: &Sampling, out: &mut [f64]) -> [f64; 2] {
        let (sample, data) = (self.sample(sampling), self.data);
        let (matrix, outputs, columns) = (by_rows(data, &self.copy), data.outputs, data.matrix.columns());
        let (mut u, mut sums) = (vec![0.0; outputs], [0.0; 2]);
        out.fill(0.0);
        for (i, factor) in sample {
            for (k, u) in u.iter_mut().enumerate() {
                let intercept = direction.get(outputs * columns + k).unwrap_or(&0.0);
                *u = factor * (matrix.row_dot(i, &direction[k * columns..][..columns]) + intercept);
            }
            add_scaled(&mut sums, 1.0, &data.respond(i, &self.curvature[i * outputs..], &mut u));
            u.iter().enumerate().for_each(|(k, &c)| matrix.add_row(i, c, &mut out[k * columns..][..columns]));
            add_scaled(&mut out[outputs * columns..], 1.0, &u);
        }
        sums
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
            Request::Product { direction, sampling: None } => self.product(direction, out),
            Request::Product { direction, sampling: Some(sampling) } => self.sampled_product(direction, sampling, out),
            Request::Recession => self.recession(x),
        })
    }

    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        Some((self.data, &self.threads))
    }
}
