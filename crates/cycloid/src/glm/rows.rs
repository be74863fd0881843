//! The sums over rows that are in this process's memory.

use std::ops::Range;
use std::sync::OnceLock;

use super::precise::{self, Sum};
use super::tally::Fitted;
use super::{Data, Direction, Reach, Reading, Reduce, Request, Sampling, Shape, Weighting};
use crate::operator::{Maps, Matrix, Order, Pass, Weights};
use crate::vector::{add_scaled, dot, sum};
use crate::{Threads, UserError};

pub struct Rows<'a> {
    data: Data<'a>,
    threads: Threads,
    pass: Pass,
    is_precise: bool,
    /// s·ℓ″, or the probabilities of softmax, and the point to which they belong.
    curvature: Vec<f64>,
    evaluated: Vec<f64>,
    /// More about that point, once a request has needed it.
    fitted: Option<Fitted>,
    weighted: Option<(Weighting, Vec<f64>)>,
    /// The squared lengths of the standardised rows, once a sample has needed them.
    norms: Vec<f64>,
    /// The rows of a CSC matrix, once a Gram matrix has needed them.
    copy: OnceLock<Matrix<'static>>,
}

/// The features in a form whose rows can be read.
fn by_rows<'m>(data: &'m Data, copy: &'m OnceLock<Matrix<'static>>) -> &'m Matrix<'m> {
    if data.matrix.has_row_blocks() { &data.matrix } else { copy.get_or_init(|| data.matrix.with_row_blocks()) }
}

/// The share by which a slope lies beyond its limit.
fn beyond(slope: f64, limit: f64) -> f64 {
    (slope.abs() / limit - 1.0).max(0.0)
}

impl<'a> Rows<'a> {
    pub fn new(data: &'a Data<'a>, threads: &Threads) -> Self {
        Self {
            data: data.view(),
            threads: threads.clone(),
            pass: Pass::new(&data.matrix, data.outputs, threads),
            is_precise: false,
            curvature: vec![0.0; data.matrix.rows() * data.outputs],
            evaluated: Vec::new(),
            fitted: None,
            weighted: None,
            norms: Vec::new(),
            copy: OnceLock::new(),
        }
    }

    pub fn read_as(data: &'a Data<'a>, reading: &Reading, threads: &Threads) -> Self {
        let mut rows = Self { is_precise: reading.is_precise, ..Self::new(data, threads) };
        rows.data.family = (data.loss.traits().make)(reading.setting);
        reading.limit.iter().for_each(|direction| rows.data.pass_to_limit(direction));
        rows
    }

    fn value(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> [f64; 2] {
        x.clone_into(&mut self.evaluated);
        (self.fitted, self.weighted) = (None, None);
        let data = &self.data;
        if !self.is_precise {
            let maps = Maps {
                adjacent: &|rows, z, h| data.differentiate(rows, z, h),
                scattered: Some(&|rows, z, h| data.differentiate_scattered(rows, z, h)),
            };
            return self.pass.run_in_any_order(&data.matrix, Some(x), grad, &mut self.curvature, maps);
        }
        let fitted = self.fitted.insert(data.fitted(x, true, &self.threads));
        self.curvature.copy_from_slice(&fitted.curvature);
        if let Some(grad) = grad {
            let columns = data.matrix.columns();
            let sums = precise::multiply_transposed(&data.matrix, &[], &fitted.slopes, data.outputs);
            let classes = sums.chunks_exact(columns + 1);
            let entries =
                classes.clone().flat_map(|class| &class[..columns]).chain(classes.map(|class| &class[columns]));
            grad.iter_mut().zip(entries).for_each(|(to, entry)| *to = *entry);
        }
        fitted.sums
    }

    /// The rows, and the present point row by row.
    fn fitted(&mut self) -> (&Data<'a>, &Fitted) {
        let (data, is_precise) = (&self.data, self.is_precise);
        (data, self.fitted.get_or_insert_with(|| data.fitted(&self.evaluated, is_precise, &self.threads)))
    }

    /// Leaves the weights in `weighted`, in the form of a curvature, or nothing if they are the curvature itself.
    fn weigh(&mut self, weighting: &Weighting) {
        if self.weighted.as_ref().is_some_and(|(known, _)| known == weighting) {
            return;
        }
        let family = self.data.family.clone();
        let mut each = |weight: &dyn Fn(&Data, &Fitted, usize) -> f64| {
            let (data, fitted) = self.fitted();
            let mut weights = vec![0.0; fitted.margins.len()];
            data.present().for_each(|(i, _)| weights[i] = weight(data, fitted, i));
            Some(weights)
        };
        let weights = match weighting {
            Weighting::Exact if matches!(family.reach(), Reach::Slope(_)) => {
                each(&|data, fitted, i| data.exact_curvature(fitted, i))
            }
            Weighting::Information if family.information(0.0).is_some() => {
                each(&|data, fitted, i| data.information(fitted, i))
            }
            Weighting::Scores(kind) => each(&|data, fitted, i| fitted.slopes[i].powi(2) / data.frequency(i, *kind)),
            Weighting::Pinned { threshold, refuted } => Some(self.data.pinned(&self.curvature, *threshold, refuted)),
            Weighting::Curvature | Weighting::Sample(_) | Weighting::Exact | Weighting::Information => None,
        };
        self.weighted = weights.map(|weights| (weighting.clone(), weights));
    }

    /// The rows of the sample at the present point.
    fn sample(&mut self, Sampling { share, shift, scale }: &Sampling) -> Vec<(usize, f64)> {
        if self.norms.is_empty() {
            self.norms = self.data.matrix.row_norms(shift, scale, &self.threads);
        }
        self.data.sample(&self.curvature, &self.norms, *share)
    }

    /// Calls `block(rows, out)` for each pair of classes, with the rows that count and their weights.
    fn for_each_block(
        &mut self,
        weighting: &Weighting,
        blocks: impl Iterator<Item = (usize, usize)>,
        mut block: impl FnMut(&Self, &[(usize, f64)]),
    ) {
        self.weigh(weighting);
        let sample = if let Weighting::Sample(sampling) = weighting { Some(self.sample(sampling)) } else { None };
        let (data, curvature) = (&self.data, self.weighted.as_ref().map_or(&self.curvature, |weighted| &weighted.1));
        for classes in blocks {
            let rows = match &sample {
                Some(sample) => data.curved(curvature, classes, sample.iter().copied()),
                None => data.curved(curvature, classes, (0..data.matrix.rows()).map(|i| (i, 1.0))),
            };
            block(self, &rows);
        }
    }

    fn hessian(&mut self, shape: Shape, shift: &[f64], weighting: &Weighting, out: &mut [f64]) {
        let (pairs, mut outs) =
            (shape.pairs(self.data.outputs), out.chunks_exact_mut(shape.block_len(shift.len() + 1)));
        if shape != Shape::Diagonal {
            return self.for_each_block(weighting, pairs, |all, rows| {
                let out = outs.next().unwrap_or_default();
                by_rows(&all.data, &all.copy).gram(rows, shift, out, &all.threads);
            });
        }
        self.weigh(weighting);
        let (data, curvature) = (&self.data, self.weighted.as_ref().map_or(&self.curvature, |weighted| &weighted.1));
        for (classes, out) in pairs.zip(outs) {
            let weights: Vec<f64> =
                (0..data.matrix.rows()).map(|i| data.hessian_entry(curvature, i, classes)).collect();
            let [first, second] = data.matrix.moments(Weights(Some(&weights)), shift, &self.threads);
            out.iter_mut().zip(second.into_iter().chain([sum(&weights)]).chain(first)).for_each(|(to, h)| *to = h);
        }
    }

    fn gram(&mut self, dense: &[usize], disjoint: &[usize], shift: &[f64], weighting: &Weighting, out: &mut [f64]) {
        if dense.len() == shift.len() {
            return self.hessian(Shape::Coupled, shift, weighting, out);
        }
        let (size, count) = (dense.len() + 1, self.data.matrix.rows());
        let chosen = self.data.matrix.select_columns(dense, shift);
        let (blocks, borders) = out.split_at_mut(out.len() - disjoint.len() * (size + 1));
        let (mut outs, mut weights) = (blocks.chunks_exact_mut(size * size), vec![0.0; count]);
        self.for_each_block(weighting, Shape::Coupled.pairs(self.data.outputs), |all, rows| {
            chosen.gram(rows, &vec![0.0; dense.len()], outs.next().unwrap_or_default(), &all.threads);
            rows.iter().for_each(|&(i, h)| weights[i] = h);
        });
        if disjoint.is_empty() {
            return;
        }
        borders.fill(0.0);
        let (mut starts, mut owners) = (vec![None; shift.len()], vec![(0, 0.0); count]);
        disjoint.iter().enumerate().for_each(|(place, &j)| starts[j] = Some(place * (size + 1)));
        self.data.matrix.for_each_entry(|i, j, a| {
            if let Some(start) = starts[j].filter(|_| a != 0.0) {
                owners[i] = (start, weights[i] * a);
                add_scaled(&mut borders[start + size - 1..], weights[i] * a, &[1.0, a]);
            }
        });
        chosen.for_each_entry(|i, j, a| borders[owners[i].0 + j] += owners[i].1 * a);
    }

    fn intercepts(&mut self, out: &mut [f64]) -> [f64; 2] {
        self.weigh(&Weighting::Exact);
        let curvature = self.weighted.as_ref().map_or(&self.curvature, |weighted| &weighted.1);
        let (classes, weights) = (self.data.outputs, self.data.weights());
        if classes == 1 {
            out[0] = sum(curvature);
            let squares = curvature.iter().enumerate().filter(|(_, h)| **h > 0.0);
            return [squares.map(|(i, h)| h * (h / weights.of(i))).sum(), 0.0];
        }
        let probabilities = Matrix::dense(curvature, self.data.matrix.rows(), classes, Order::RowMajor);
        let probabilities = probabilities.expect("each row has a probability for each class");
        let mut products = vec![0.0; (classes + 1) * (classes + 1)];
        probabilities.gram(&Vec::from_iter(self.data.present()), &vec![0.0; classes], &mut products, &self.threads);
        // Each row sums to zero, which gives the diagonal without cancellation.
        for (k, (row, products)) in out.chunks_exact_mut(classes).zip(products.chunks_exact(classes + 1)).enumerate() {
            row.iter_mut().zip(products).for_each(|(entry, product)| *entry = -product);
            row[k] = 0.0;
            row[k] = -sum(row);
        }
        [0.0; 2]
    }

    fn product(&mut self, direction: &[f64], weighting: &Weighting, out: &mut [f64]) -> [f64; 2] {
        self.weigh(weighting);
        let (data, reach) = (&self.data, self.data.family.reach());
        let residuals = self.fitted.as_ref().map_or(&[][..], |fitted| &fitted.margins);
        let longest = if let Reach::Within(longest) = reach { longest } else { f64::INFINITY };
        let map = |rows: Range<usize>, u: &mut [f64], curvature: &mut [f64]| {
            let mut sums = [0.0; 2];
            if let Reach::Slope(limit) = reach {
                let moved = residuals.iter().skip(rows.start).zip(&*u).zip(&*curvature);
                sums[1] = moved.filter(|(_, h)| **h > 0.0).map(|((r, u), _)| beyond(r + u, limit)).sum();
            }
            let rows = rows.zip(u.chunks_exact_mut(data.outputs).zip(curvature.chunks_exact(data.outputs)));
            rows.map(|(i, (u, h))| data.respond(i, h, longest, u)).fold(sums, |[a, b], [c, d]| [a + c, b + d])
        };
        let curvature = self.weighted.as_mut().map_or(&mut self.curvature, |weighted| &mut weighted.1);
        self.pass.run(&data.matrix, Some(direction), Some(out), curvature, &map)
    }

    /// The same over a sample, in which a row stands for many by moving as many times further.
    fn sampled_product(&mut self, direction: &[f64], sampling: &Sampling, out: &mut [f64]) -> [f64; 2] {
        let (sample, data) = (self.sample(sampling), &self.data);
        let (matrix, outputs, columns) = (by_rows(data, &self.copy), data.outputs, data.matrix.columns());
        let longest = if let Reach::Within(longest) = data.family.reach() { longest } else { f64::INFINITY };
        let (mut u, mut sums) = (vec![0.0; outputs], [0.0; 2]);
        out.fill(0.0);
        for (i, factor) in sample {
            for (k, u) in u.iter_mut().enumerate() {
                let intercept = direction.get(outputs * columns + k).unwrap_or(&0.0);
                *u = factor * (matrix.row_dot(i, &direction[k * columns..][..columns]) + intercept);
            }
            add_scaled(&mut sums, 1.0, &data.respond(i, &self.curvature[i * outputs..], longest, &mut u));
            u.iter().enumerate().for_each(|(k, &c)| matrix.add_row(i, c, &mut out[k * columns..][..columns]));
            add_scaled(&mut out[outputs * columns..], 1.0, &u);
        }
        sums
    }

    fn overshoot(&mut self, step: f64) -> f64 {
        let Reach::Slope(limit) = self.data.family.reach() else { return 0.0 };
        let (data, fitted) = self.fitted();
        let inner = data.present().map(|(i, _)| fitted.margins[i]).filter(|r| r.abs() <= limit);
        inner.map(|r| beyond(r + step, limit)).sum()
    }

    fn rough_combination(&mut self, direction: &Direction, weighting: &Weighting, out: &mut [f64]) -> [f64; 2] {
        let (mut product, columns) = (out.to_vec(), direction.shift.len());
        let [square, _] = self.product(&direction.unshifted(), weighting, &mut product);
        for (k, class) in out.chunks_exact_mut(columns + 1).enumerate() {
            let intercept = product[self.data.outputs * columns + k];
            class[..columns].copy_from_slice(&product[k * columns..][..columns]);
            add_scaled(class, -intercept, &direction.shift);
            class[columns] = intercept;
        }
        [square, 0.0]
    }

    fn combination(&mut self, direction: &Direction, low: &[f64], weighting: &Weighting, out: &mut [f64]) -> [f64; 2] {
        let v: Vec<Sum> = direction.values.iter().zip(low).map(|(&high, &low)| Sum::new(high, low)).collect();
        let mut u: Vec<f64> =
            precise::multiply(&self.data.matrix, &direction.shift, &v).into_iter().map(Sum::value).collect();
        let slope = dot(&u, &self.fitted().1.slopes);
        self.weigh(weighting);
        let (data, curvature) = (&self.data, self.weighted.as_ref().map_or(&self.curvature, |weighted| &weighted.1));
        let rows = u.chunks_exact_mut(data.outputs).zip(curvature.chunks_exact(data.outputs)).enumerate();
        let square = rows.map(|(i, (u, h))| data.respond(i, h, f64::INFINITY, u)[0]).sum();
        out.copy_from_slice(&precise::multiply_transposed(&data.matrix, &direction.shift, &u, data.outputs));
        [square, slope]
    }
}

impl Reduce for Rows<'_> {
    fn reduce(&mut self, x: &[f64], request: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError> {
        let needs_no_point = matches!(request, Request::Recession(_) | Request::Peak { .. } | Request::LeastLoss);
        if !needs_no_point && !matches!(request, Request::Value { .. }) && self.evaluated != x {
            self.value(x, None);
        }
        let mut sums = [0.0; 2];
        match request {
            Request::Value { gradient } => sums = self.value(x, gradient.then_some(out)),
            Request::Hessian { shape, shift, weighting } => self.hessian(*shape, shift, weighting, out),
            Request::Gram { dense, disjoint, shift, weighting } => self.gram(dense, disjoint, shift, weighting, out),
            Request::Intercepts => sums = self.intercepts(out),
            Request::Product { direction, sampling: None } => sums = self.product(direction, &Weighting::Exact, out),
            Request::Product { direction, sampling: Some(sampling) } => {
                sums = self.sampled_product(direction, sampling, out)
            }
            Request::Overshoot { step } => sums[1] = self.overshoot(*step),
            Request::Combination { direction, low: None, weighting } => {
                sums = self.rough_combination(direction, weighting, out)
            }
            Request::Combination { direction, low: Some(low), weighting } => {
                sums = self.combination(direction, low, weighting, out)
            }
            Request::Recession(direction) => sums = self.data.recession(direction, &self.threads, &mut out[0]),
            Request::Certain { threshold } => sums[0] = self.data.certain(&self.curvature, *threshold),
            Request::Tally(kind) => {
                let (data, fitted) = self.fitted();
                data.tally(fitted, *kind).write(out);
            }
            Request::Peak { kind, dispersion } => sums[0] = self.data.peak(*kind, *dispersion),
            Request::LeastLoss => sums[0] = self.data.least_loss(),
            Request::Derivatives { setting } => {
                let threads = self.threads.clone();
                let (data, fitted) = self.fitted();
                sums = data.derivatives(fitted, *setting, &threads);
            }
            Request::Sizes { first, width } => {
                let (data, fitted) = self.fitted();
                data.sizes(fitted, *first, *width, out);
            }
        }
        Ok(sums)
    }

    fn set_precise(&mut self, is_precise: bool) {
        if std::mem::replace(&mut self.is_precise, is_precise) != is_precise {
            self.evaluated.clear();
        }
    }

    fn local(&self) -> Option<(&Data<'_>, &Threads)> {
        Some((&self.data, &self.threads))
    }
}
