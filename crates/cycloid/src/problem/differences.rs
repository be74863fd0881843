//! Gradients from values alone, by differences that stay inside the domain.
//!
//! Differences are one-sided until a method needs more, and then central. Each coordinate has its own step, which
//! narrows where f bends sharply and widens where the change is lost in rounding or noise: a difference of zero
//! proves nothing.

use std::ops::Range;

use rand::RngExt;

use super::Problem;
use super::derivatives::magnitude;
use crate::domain::Region;
use crate::{Domain, Field, Halt};

/// A difference is resolved if it is this many times the noise.
const RESOLVED: f64 = 1e4;
/// A second difference above this share of f means that the step is too wide for its formula.
const SHARP_BEND: f64 = 1e-7;
/// The widest central step, in sizes of the variable, where f changes a little and where it does not change at all.
const WIDEST: f64 = 0.05;
const WIDEST_BLIND: f64 = 100.0;
/// The narrowest step, relative to the variable's value.
const NARROWEST: f64 = 1e-11;
const MOST_ATTEMPTS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The first gradient is central, to fit the steps.
    Unfitted,
    Forward,
    Central,
    NoiseMeasured,
}

pub(super) struct Differences {
    blocks: Vec<(Range<usize>, Domain)>,
    stage: Stage,
    /// The central step of each coordinate, in units of its size.
    steps: Vec<f64>,
    /// The measured noise of f, and |f| at the start.
    noise: f64,
    first_size: f64,
    /// Whether f was the same at every point of the last gradient.
    is_blind: bool,
    probe: Vec<f64>,
}

/// A line through x along which a small move stays in the domain.
struct Line<'a> {
    x: &'a [f64],
    block: usize,
    /// The coordinate whose derivative the line reveals.
    at: usize,
}

/// The slope from three values, their second difference, and their largest distance from the middle one.
struct Stencil {
    slope: f64,
    bend: f64,
    change: f64,
}

impl Differences {
    pub(super) fn new(x0: &[f64], region: &Region) -> Self {
        let blocks = region.blocks().map(|(range, domain)| (range, domain.clone())).collect();
        let steps = vec![f64::EPSILON.cbrt(); x0.len()];
        Self { blocks, stage: Stage::Unfitted, steps, noise: 0.0, first_size: 0.0, is_blind: false, probe: x0.to_vec() }
    }

    /// The relative error of a gradient.
    pub(super) fn precision(&self) -> f64 {
        let of_values = (self.noise / self.first_size).clamp(f64::EPSILON, 1e-4).max(f64::EPSILON);
        of_values.powf(if self.stage == Stage::Forward { 0.5 } else { 2.0 / 3.0 })
    }

    /// The gradient at x, where the smooth part is `fun`. On a simplex or spectraplex it lacks the normal component.
    pub(super) fn gradient(
        &mut self,
        problem: &mut Problem,
        x: &[f64],
        fun: f64,
        grad: &mut [f64],
    ) -> Result<(), Halt> {
        if self.first_size == 0.0 {
            self.first_size = fun.abs();
        }
        self.probe.copy_from_slice(x);
        let is_free = |block: usize| self.blocks[block].0.clone().any(|at| self.is_needed(block, at));
        self.is_blind = (0..self.blocks.len()).any(is_free);
        for block in 0..self.blocks.len() {
            let range = self.blocks[block].0.clone();
            for at in range.clone() {
                grad[at] =
                    if self.is_needed(block, at) { self.slope(problem, &Line { x, block, at }, fun)? } else { 0.0 };
            }
            self.probe[range.clone()].copy_from_slice(&x[range.clone()]);
            if let Domain::Spectraplex(field) | Domain::Psd(field) = self.blocks[block].1 {
                assemble_matrix(&mut grad[range], field);
            }
        }
        if self.stage == Stage::Unfitted {
            self.stage = Stage::Forward;
        }
        Ok(())
    }

    /// False for a fixed variable, and for an entry of a matrix that symmetry determines.
    fn is_needed(&self, block: usize, at: usize) -> bool {
        let (range, domain) = &self.blocks[block];
        match domain {
            Domain::Spectraplex(field) | Domain::Psd(field) => {
                let (i, j, part) = entry(*field, range.len(), at - range.start);
                i > j || (i == j && part == 0)
            }
            _ => domain.bounds(at - range.start).0 < domain.bounds(at - range.start).1,
        }
    }

    /// f at distance t along the line; +∞ outside the domain.
    fn value(&mut self, problem: &mut Problem, line: &Line, t: f64) -> Result<f64, Halt> {
        let (range, domain) = &self.blocks[line.block];
        let (probe, x, at) = (&mut self.probe[range.clone()], &line.x[range.clone()], line.at - range.start);
        if !domain.is_rectangular() {
            let kept = if matches!(domain, Domain::Psd(_)) { 1.0 } else { 1.0 - t };
            probe.iter_mut().zip(x).for_each(|(probe, x)| *probe = kept * x);
        }
        match domain {
            Domain::Spectraplex(field) | Domain::Psd(field) => add_pure_state(probe, *field, at, t),
            _ => probe[at] += t,
        }
        let value = problem.smooth(&self.probe, None);
        self.probe[line.at] = line.x[line.at];
        Ok(Some(value?).filter(|value| value.is_finite()).unwrap_or(f64::INFINITY))
    }

    fn slope(&mut self, problem: &mut Problem, line: &Line, fun: f64) -> Result<f64, Halt> {
        let x = line.x[line.at];
        let size = match &self.blocks[line.block] {
            (_, domain) if domain.is_rectangular() => magnitude(x, problem.x0[line.at]),
            (range, Domain::Psd(field)) => magnitude(field.trace(&line.x[range.clone()]), f64::MIN_POSITIVE),
            _ => 0.1,
        };
        // The step is rounded so that x + h is exact.
        let width = |step: f64| (x + (step * size).max(NARROWEST * x.abs())) - x;
        let noise = self.noise.max(f64::EPSILON * fun.abs());
        let mut step = self.steps[line.at];
        if self.stage == Stage::Forward {
            let h = width(step * f64::EPSILON.powf(1.0 / 6.0));
            let change = self.value(problem, line, h)? - fun;
            if change.is_finite() && change.abs() > RESOLVED.sqrt() * noise {
                self.is_blind = false;
                return Ok(change / h);
            }
        }
        let (mut slope, mut last_factor) = (f64::NAN, 1.0);
        // A small f may be a difference of large terms, until its noise has been measured.
        let size_of_terms = if self.noise > 0.0 { fun.abs() } else { fun.abs().max(self.first_size) };
        let sharp = (SHARP_BEND * size_of_terms).max(RESOLVED * RESOLVED * noise);
        for _ in 0..MOST_ATTEMPTS {
            let stencil = self.stencil(problem, line, fun, width(step))?;
            let factor = match &stencil {
                None => 0.01,
                Some(found) if found.change == 0.0 => (WIDEST_BLIND / step).min(100.0),
                Some(found) if found.change < RESOLVED * noise => {
                    (4.0 * RESOLVED * noise / found.change).sqrt().min(WIDEST / step).max(1.0)
                }
                Some(found) if found.bend.abs() > sharp && width(0.5 * step) < width(step) => {
                    (0.01 * sharp / found.bend.abs()).sqrt().max(1e-3)
                }
                Some(_) => 1.0,
            };
            if let Some(found) = stencil {
                slope = found.slope;
                if found.change > 0.0 {
                    (self.steps[line.at], self.is_blind) = (step.min(WIDEST), false);
                }
            }
            let has_turned = (factor - 1.0) * (last_factor - 1.0) < 0.0;
            if (0.9..1.1).contains(&factor) || (has_turned && !slope.is_nan()) {
                break;
            }
            (step, last_factor) = (step * factor, factor);
        }
        Ok(slope)
    }

    /// A formula of second order: central if both sides are defined, and otherwise one-sided.
    fn stencil(&mut self, problem: &mut Problem, line: &Line, fun: f64, h: f64) -> Result<Option<Stencil>, Halt> {
        let (ahead, behind) = (self.value(problem, line, h)? - fun, self.value(problem, line, -h)? - fun);
        if ahead.is_finite() && behind.is_finite() {
            // At the edge of a flat floor, the rising side is no reason to move.
            let slope = if ahead.min(behind) == 0.0 { 0.0 } else { (ahead - behind) / (2.0 * h) };
            return Ok(Some(Stencil { slope, bend: ahead + behind, change: ahead.abs().max(behind.abs()) }));
        }
        let (near, h) = if ahead.is_finite() { (ahead, h) } else { (behind, -h) };
        let far = if near.is_finite() { self.value(problem, line, 2.0 * h)? - fun } else { near };
        let stencil = Stencil { slope: (4.0 * near - far) / (2.0 * h), bend: far - 2.0 * near, change: far.abs() };
        Ok(far.is_finite().then_some(stencil))
    }

    /// The noise of f near x, from the fourth differences of nine values along a line (Moré and Wild, 2011).
    fn measure_noise(&mut self, problem: &mut Problem, x: &[f64]) -> Result<f64, Halt> {
        /// The variance of a fourth difference of independent unit errors.
        const VARIANCE: f64 = 70.0;
        let centre = problem.region.centre_near(x);
        let mut direction = vec![0.0; x.len()];
        for (range, domain) in &self.blocks {
            for i in range.clone() {
                let is_inside = |(lower, upper)| lower < x[i] && x[i] < upper;
                direction[i] = if domain.is_rectangular() && is_inside(domain.bounds(i - range.start)) {
                    self.steps[i] * magnitude(x[i], problem.x0[i]) * problem.rng.random_range(-1.0..1.0)
                } else {
                    f64::EPSILON.cbrt() * (centre[i] - x[i])
                };
            }
        }
        let mut values = [0.0; 9];
        for (t, value) in (0..).zip(&mut values) {
            crate::vector::combine(&mut self.probe, x, &direction, |x, d| x + f64::from(t) * d);
            *value = problem.smooth(&self.probe, None)?;
        }
        let fourth = |v: &[f64]| (v[0] - v[2]) - 4.0 * (v[1] - v[2]) - 4.0 * (v[3] - v[2]) + (v[4] - v[2]);
        let noise = (values.windows(5).map(|v| fourth(v).powi(2)).sum::<f64>() / (5.0 * VARIANCE)).sqrt();
        // Values that fit single precision were rounded to it, even if they are all the same.
        let is_single = values.iter().all(|&value| f64::from(value as f32) == value && value.fract() != 0.0);
        let rounding = if is_single { f64::from(f32::EPSILON) * values[0].abs() / 4.0 } else { 0.0 };
        let is_rounding = noise <= 10.0 * f64::EPSILON * values[0].abs();
        Ok(rounding.max(if noise.is_finite() && !is_rounding { noise } else { 0.0 }))
    }
}

/// The row, the column and the part (0 real, 1 imaginary) of a number in a matrix of `len` numbers.
fn entry(field: Field, len: usize, at: usize) -> (usize, usize, usize) {
    let (order, index) = (field.order(len), at / field.width());
    (index / order, index % order, at % field.width())
}

/// Adds t·vvᴴ, for the unit vector v on rows i and j whose (i, j) entry lies in the part `at`.
fn add_pure_state(matrix: &mut [f64], field: Field, at: usize, t: f64) {
    let ((i, j, part), order) = (entry(field, matrix.len(), at), field.order(matrix.len()));
    let mut add =
        |i: usize, j: usize, part: usize, amount: f64| matrix[(i * order + j) * field.width() + part] += amount;
    add(i, i, 0, 0.5 * t);
    add(j, j, 0, 0.5 * t);
    if i != j {
        add(i, j, part, 0.5 * t);
        add(j, i, part, if part == 0 { 0.5 * t } else { -0.5 * t });
    }
}

/// Turns the slopes towards pure states, which lie in the lower triangle, into the gradient.
fn assemble_matrix(slopes: &mut [f64], field: Field) {
    let (order, width) = (field.order(slopes.len()), field.width());
    for at in 0..slopes.len() {
        let (i, j, part) = entry(field, slopes.len(), at);
        if i > j {
            slopes[at] -= 0.5 * (slopes[i * (order + 1) * width] + slopes[j * (order + 1) * width]);
            slopes[(j * order + i) * width + part] = if part == 0 { slopes[at] } else { -slopes[at] };
        }
    }
}

impl Problem<'_> {
    /// Makes finite differences more accurate, if they can be. The method must then take its gradient again.
    pub(crate) fn sharpen_gradient(&mut self, x: &[f64]) -> Result<bool, Halt> {
        let sharpen = |differences: &mut Differences, problem: &mut Self| match differences.stage {
            Stage::Unfitted | Stage::Forward => {
                differences.stage = Stage::Central;
                Ok(true)
            }
            Stage::Central => {
                differences.stage = Stage::NoiseMeasured;
                differences.noise = differences.measure_noise(problem, x)?;
                Ok(differences.noise > 0.0)
            }
            Stage::NoiseMeasured => Ok(false),
        };
        Ok(self.with_differences(sharpen)?.unwrap_or(false))
    }

    pub(crate) fn use_central_differences(&mut self) {
        self.differences.iter_mut().for_each(|differences| differences.stage = Stage::Central);
    }

    /// Whether finite differences are still one-sided.
    pub(crate) fn gradient_is_rough(&self) -> bool {
        self.differences.as_ref().is_some_and(|differences| differences.stage == Stage::Forward)
    }

    /// Whether the last gradient came from differences that were all exactly zero.
    pub(crate) fn gradient_is_blind(&self) -> bool {
        self.differences.as_ref().is_some_and(|differences| differences.is_blind)
    }

    /// The noise that has been measured in f; 0 if none has.
    pub(crate) fn noise(&self) -> f64 {
        self.differences.as_ref().map_or(0.0, |differences| differences.noise)
    }

    pub(super) fn with_differences<T>(
        &mut self,
        work: impl FnOnce(&mut Differences, &mut Self) -> Result<T, Halt>,
    ) -> Result<Option<T>, Halt> {
        let Some(mut differences) = self.differences.take() else { return Ok(None) };
        let outcome = work(&mut differences, self);
        self.differences = Some(differences);
        outcome.map(Some)
    }
}
