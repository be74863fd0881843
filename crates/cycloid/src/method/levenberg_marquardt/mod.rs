//! Steps in the geometry of JᵀJ, for a sum of squares on the reals or in a box.
//!
//! This is the method of Levenberg and Marquardt with a trust region (Moré, 1978) and two additions. Where a step
//! gains less than it promised, the residuals at its end show how the model's surface bends, and the step is bent to
//! follow it: the geodesic acceleration of Transtrum and Sethna (2012), at no cost when the step was good. And where
//! f has stopped falling fast, a secant estimate supplies the curvature that JᵀJ lacks.

mod quadratic;
mod secant;
mod verdict;

use std::sync::Arc;

use quadratic::{Quadratic, Step};

use crate::least_squares::{Linearisation, Point, Residuals, SumOfSquares};
use crate::vector::{all_finite, combine, dot};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// Ratios of the decrease found to the decrease promised: for a step to be taken, to be poor and to be good.
const TAKEN: f64 = 1e-4;
const POOR: f64 = 0.25;
const GOOD: f64 = 0.75;
/// The factors by which the radius changes after a poor step and after a good one.
const SHRINKAGE: f64 = 0.4;
const GROWTH: (f64, f64) = (2.0, 10.0);
/// The length of a correction, relative to its step, at which the radius aims and beyond which it is not tried.
const IDEAL_CORRECTION: f64 = 0.25;
const GREATEST_CORRECTION: f64 = 0.75;
const MOST_CORRECTIONS: usize = 3;
/// A correction is tried if it explains this share of what the step fell short by.
const EXPLAINED: f64 = 0.3;
/// A change in f can be measured if it is this many times the noise.
const MEASURABLE: f64 = 10.0;
/// Steps too small to measure, which bring the decrement no lower, before the method has stalled.
const MOST_IDLE: usize = 2;
/// f falls fast while it loses this share in a step (Fletcher and Xu, 1987).
const FAST: f64 = 0.2;
/// The share of a variable's scale that it keeps when its column shrinks, so that it is not thrown onto a plateau.
const SCALE_MEMORY: f64 = 0.5;
/// Under a robust loss the weights start as those of reweighted least squares, which never overshoot. Each good step
/// moves them towards the true curvatures by this factor, down to the least.
const REWEIGHTING: (f64, f64) = (0.25, 1e-4);
/// A start is too small if its variable would move by this many times its size, and the residuals are linear in it if
/// that move gains what it promises to within this share.
const SMALL_START: f64 = 1e3;
const LINEAR: f64 = 0.01;
/// Changes of the radius in one step: enough to span the range of floating point.
const MOST_TRIALS: usize = 1000;

pub(super) struct LevenbergMarquardt;

pub(super) struct State {
    model: Quadratic,
    radius: f64,
    /// The largest magnitude that each variable has had.
    sizes: Vec<f64>,
    /// The least weight of a row, as a share of its weight in reweighted least squares.
    reweighting: f64,
    step: Step,
    /// The best end of the present step.
    candidate: Point,
    idle: usize,
    history: verdict::History,
}

fn squares<'p>(problem: &'p mut Problem) -> &'p mut SumOfSquares<dyn Residuals + 'p> {
    problem.objective().squares().expect("the method is chosen for sums of squares only")
}

fn linearisation(problem: &mut Problem) -> Arc<Linearisation> {
    Arc::clone(&squares(problem).linear)
}

impl LevenbergMarquardt {
    pub fn suits(problem: &mut Problem) -> bool {
        problem.domain().is_rectangular() && problem.l1().is_empty() && problem.objective().squares().is_some()
    }
}

impl Method for LevenbergMarquardt {
    type State = State;

    fn name(&self) -> String {
        "levenberg-marquardt".into()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("Levenberg–Marquardt steps in the geometry of JᵀJ".into())
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        squares(problem).linearise(&now.x)?;
        let mut state = State {
            model: Quadratic::new(problem.domain().clone(), now.x.len()),
            radius: 0.0,
            sizes: vec![0.0; now.x.len()],
            reweighting: 1.0,
            step: Step::default(),
            candidate: Point::default(),
            idle: 0,
            history: verdict::History::new(now.fun),
        };
        state.restart(problem, now)?;
        Ok(state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        // The driver may have asked for a gradient elsewhere.
        squares(problem).linearise(&now.x)?;
        state.watch_drift(problem, now)?;
        state.watch_aliases(problem, now)?;
        while state.idle >= MOST_IDLE || !state.advance(problem, now)? {
            if !squares(problem).refit_differences()? {
                return Err(state.judge_stall(problem, now)?);
            }
            state.restart(problem, now)?;
        }
        Ok(())
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        squares(problem).linearise(&now.x)?;
        state.confirm(problem, now)
    }
}

impl State {
    /// Begins at the point that was last linearised, with no memory of steps. The first may change x by its own size.
    fn restart(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.idle = 0;
        self.model.secant.clear();
        self.model.scales.fill(0.0);
        let needed = self.resize_linear_variables(problem)?;
        self.arrive(problem, now)?;
        let radius = self.model.length(&now.x).max(needed);
        self.radius = if radius > 0.0 { radius } else { (2.0 * now.fun.abs()).sqrt() };
        Ok(())
    }

    /// A variable may have little effect only because it starts far too small, as an amplitude of 1 does for data of
    /// 10⁹. One call tells: if r is linear in it as far as it would go alone, that distance is its size. Returns the
    /// radius that such moves need.
    fn resize_linear_variables(&mut self, problem: &mut Problem) -> Result<f64, Halt> {
        let linear = linearisation(problem);
        let (x, mut needed) = (&linear.point.x, 0.0_f64);
        let alone = |j: usize| -linear.grad[j] / linear.norms[j] / linear.norms[j];
        let is_small = |&j: &usize| {
            x[j] != 0.0 && alone(j).is_finite() && alone(j).abs() > SMALL_START * x[j].abs().max(self.sizes[j])
        };
        for j in (0..x.len()).filter(is_small).take(verdict::MOST_PROBES).collect::<Vec<_>>() {
            let (mut point, (lower, upper)) = (x.clone(), self.model.domain.bounds(j));
            point[j] = (x[j] + alone(j)).clamp(lower, upper);
            let change = point[j] - x[j];
            let promised = -change * (linear.grad[j] + 0.5 * (linear.norms[j] * change) * linear.norms[j]);
            if promised > 0.0 && (linear.point.value - problem.value(&point)? - promised).abs() < LINEAR * promised {
                (self.sizes[j], needed) = (self.sizes[j].max(change.abs()), linear.length());
            }
        }
        Ok(needed)
    }

    /// Takes up the point that was last linearised.
    fn arrive(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        let linear = linearisation(problem);
        now.x.copy_from_slice(&linear.point.x);
        now.grad.copy_from_slice(&linear.grad);
        (now.fun, now.has_grad, now.outlook) = (linear.point.value, true, Outlook::Unfinished);
        for (j, (scale, size)) in self.model.scales.iter_mut().zip(&mut self.sizes).enumerate() {
            *size = size.max(now.x[j].abs());
            // A variable with little effect here may have much more elsewhere, so it too moves by about its size.
            let least = Some(linear.length() / *size).filter(|least| least.is_finite()).unwrap_or(0.0);
            *scale = (SCALE_MEMORY * *scale).max(linear.norms[j]).max(least);
        }
        self.model.metric.prepare(&linear, self.reweighting, &mut || problem.poll())?;
        self.model.centre(&linear, &mut || problem.poll())?;
        if self.is_settled(&linear, problem.tol) {
            now.outlook = Outlook::Settled;
        }
        Ok(())
    }

    /// Takes a step. False if none that the model proposes lowers f.
    fn advance(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let mut has_shrunk = false;
        for _ in 0..MOST_TRIALS {
            let linear = linearisation(problem);
            self.model.propose(&linear, self.radius, &mut self.step, &mut || problem.poll())?;
            let (noise, is_damped) = (MEASURABLE * linear.value_noise(), self.model.damping > 0.0);
            let Step { promised, length, .. } = self.step;
            let is_measurable = promised > noise;
            if promised < -noise {
                // Stopping variables at their bounds has spoilt the step.
                (self.radius, has_shrunk) = (SHRINKAGE * length.min(self.radius), true);
                continue;
            }
            if !is_measurable && is_damped && !has_shrunk {
                self.radius *= GROWTH.1;
                continue;
            }
            if (!is_measurable && is_damped) || self.step.target == now.x || !all_finite(&self.step.target) {
                return Ok(false);
            }
            self.candidate.value = f64::INFINITY;
            try_point(problem, &self.step.target, &mut self.candidate)?;
            let relative_correction = if is_measurable { self.correct(problem, &linear)? } else { 0.0 };
            let gain = now.fun - self.candidate.value;
            let ratio = if is_measurable || gain < -noise { gain / promised.abs() } else { 1.0 };
            drop(linear);
            let decrement = self.model.decrement;
            self.adapt(ratio, relative_correction);
            if ratio > TAKEN && self.accept(problem, now)? {
                let is_idle = !is_measurable && self.model.decrement > 0.5 * decrement;
                self.idle = if is_measurable { 0 } else { self.idle + usize::from(is_idle) };
                return Ok(true);
            }
            (self.radius, has_shrunk) = (self.radius.min(SHRINKAGE * length), true);
        }
        Ok(false)
    }

    fn adapt(&mut self, ratio: f64, relative_correction: f64) {
        if ratio > GOOD {
            self.radius =
                self.radius.max(self.step.length * (IDEAL_CORRECTION / relative_correction).clamp(GROWTH.0, GROWTH.1));
            self.reweighting = (self.reweighting * REWEIGHTING.0).max(REWEIGHTING.1);
        } else if ratio < POOR || ratio.is_nan() {
            self.radius = SHRINKAGE * self.step.length;
            self.reweighting = (self.reweighting / REWEIGHTING.0).min(1.0);
        }
    }

    /// Bends a step that fell short, so that its residuals come nearer to the r + Jδ that it aimed at. Returns the
    /// length of the first correction, relative to the step.
    fn correct(&mut self, problem: &mut Problem, linear: &Linearisation) -> Result<f64, Halt> {
        let (step, n) = (&self.step, self.step.target.len());
        let shortfall = |value: f64| value - (linear.point.value - step.promised);
        let is_good = |value: f64| shortfall(value) < (1.0 - GOOD) * step.promised;
        if !self.candidate.value.is_finite() || (is_good(self.candidate.value) && self.model.damping == 0.0) {
            return Ok(IDEAL_CORRECTION / GROWTH.0);
        }
        let (mut miss, mut slope, mut correction) = (step.image.clone(), vec![0.0; n], vec![0.0; n]);
        let (mut relative_correction, mut longest) = (None, GREATEST_CORRECTION * step.length);
        for _ in 0..MOST_CORRECTIONS {
            for (i, miss) in miss.iter_mut().enumerate() {
                *miss = self.candidate.residuals[i] - linear.point.residuals[i] - step.image[i];
            }
            self.model.metric.weigh(&mut miss);
            linear.jacobian.transposed_product(&miss, &mut slope)?;
            for (j, (slope, d)) in slope.iter_mut().zip(&self.model.scales).enumerate() {
                *slope += self.model.damping * d * (d * (self.candidate.x[j] - step.target[j]));
            }
            self.model.descend(linear, &slope, &mut correction, &mut || problem.poll())?;
            let (length, explained) = (self.model.length(&correction), -0.5 * dot(&slope, &correction));
            relative_correction.get_or_insert(length / step.length);
            let value = self.candidate.value;
            if is_good(value) || !(length <= longest && explained >= EXPLAINED * shortfall(value)) {
                break;
            }
            for (j, (x, from)) in correction.iter_mut().zip(&self.candidate.x).enumerate() {
                let (lower, upper) = self.model.domain.bounds(j);
                *x = (from + *x).clamp(lower, upper);
            }
            if !try_point(problem, &correction, &mut self.candidate)? {
                break;
            }
            // Corrections that do not shrink are not converging.
            longest = 0.5 * length;
        }
        Ok(relative_correction.filter(|relative_correction| relative_correction.is_finite()).unwrap_or(1.0))
    }

    /// Moves to the candidate. False if the Jacobian is not finite there.
    fn accept(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let (mut step, mut image) = (now.x.clone(), now.x.clone());
        combine(&mut step, &self.candidate.x, &now.x, |to, from| to - from);
        let is_slow = now.fun - self.candidate.value < FAST * now.fun;
        if is_slow {
            squares(problem).gradient_with(&self.candidate.residuals, &mut image)?;
        }
        if !self.linearise_candidate(problem, now)? {
            return Ok(false);
        }
        if is_slow {
            image.iter_mut().zip(&squares(problem).linear.grad).for_each(|(image, grad)| *image = grad - *image);
            // Over a very short step the Jacobians differ only by their errors, which would pass for a huge curvature.
            let linear = linearisation(problem);
            let typical = linear.length() / (linear.residuals().len() as f64).sqrt();
            let is_real = |j: usize| image[j].abs() > MEASURABLE * linear.precision[j] * linear.norms[j] * typical;
            if (0..image.len()).any(is_real) {
                self.model.secant.learn(step, image, &self.model.scales, self.model.damping > 0.0);
            } else {
                self.model.secant.clear();
            }
        } else {
            self.model.secant.clear();
        }
        self.model.accept(&mut self.step);
        self.arrive(problem, now)?;
        Ok(true)
    }

    /// False if the Jacobian is not finite at the candidate, and then it is taken again at `now`.
    fn linearise_candidate(&mut self, problem: &mut Problem, now: &Iterate) -> Result<bool, Halt> {
        problem.counts.njev += 1;
        let (squares, x) = (squares(problem), self.candidate.x.clone());
        std::mem::swap(&mut squares.last, &mut self.candidate);
        squares.linearise(&x)?;
        let is_finite = all_finite(&squares.linear.grad);
        if !is_finite {
            squares.linearise(&now.x)?;
        }
        Ok(is_finite)
    }
}

/// Evaluates f at x, which becomes the best point if it is lower.
fn try_point(problem: &mut Problem, x: &[f64], best: &mut Point) -> Result<bool, Halt> {
    let is_lower = problem.value(x)? < best.value;
    if is_lower {
        let last = &mut squares(problem).last;
        std::mem::swap(last, best);
        // What came in exchange has lost its value.
        last.x.clear();
    }
    Ok(is_lower)
}
