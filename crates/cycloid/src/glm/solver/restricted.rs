//! A regression on a few of its columns, solved by proximal Newton steps on cached margins.
//!
//! Its variables are laid out as x is, but for the columns less their shift. The slopes that a step's model predicts
//! for the rows meet the optimality conditions of these columns, and so are a dual point whose gap is of second order.

use std::sync::Arc;

use super::coordinates::{Model, reset};
use super::gram_model::Linearisation;
use super::local;
use super::margins::{Deviation, Margins};
use super::newton_model::{Demand, NewtonModel};
use crate::descent::line_search::ROUNDING;
use crate::glm::{Data, Profile, Regulariser};
use crate::operator::Columns;
use crate::vector::{add_scaled, dot, sum};
use crate::{Halt, Iterate, Problem};

const MOST_NEWTON_STEPS: usize = 30;
const MOST_HALVINGS: i32 = 50;
const ARMIJO: f64 = 1e-4;
/// A coefficient at rest may move in a step once its slope has reached this share of l1.
pub(super) const NEAR: f64 = 0.9;
/// Every solve cuts the violation at least to this share, and so does a step of a softmax.
pub(super) const ROUGH: f64 = 0.1;
/// The share of the violation that a step leaves, unless it is expected to be the last.
const FORCING: f64 = 0.03;
/// It is, if the step before left the rows a gap within this multiple of the accuracy: their gap falls as its fourth power.
const LAST_STEP_WITHIN: f64 = 1e5;
/// The shares of the accuracy that go to the gaps of the rows and of the coefficients.
const OF_ROWS: f64 = 0.5;
const OF_COEFFICIENTS: f64 = 0.4;
/// Columns that are no longer wanted stay until they are half of the set, and at least this many.
const MOST_SPARE: usize = 100;

pub(super) struct Restricted {
    profile: Arc<Profile>,
    /// That of the chosen columns.
    penalty: Regulariser,
    pub chosen: Vec<usize>,
    columns: Columns,
    x: Vec<f64>,
    /// The intercepts of x as they were stored, by which the same point is known again.
    stored_intercepts: Option<Vec<f64>>,
    grad: Vec<f64>,
    step: Vec<f64>,
    pub margins: Margins,
    /// The slopes s·θ that the last model predicted for the rows.
    predicted: Vec<f64>,
    /// The violation of each column at which its gap is small enough.
    tolerances: Vec<f64>,
    moving: Vec<usize>,
    newton: NewtonModel,
}

/// A dual point: each chosen column with its product, once it is centred, and how far it is from the loss's slopes.
pub(super) struct DualPoint {
    pub products: Vec<(usize, f64)>,
    pub deviation: Deviation,
}

/// What a solve is to reach, and what helps it there.
pub(super) struct Task<'a> {
    /// The share of the violation that may be left even if the gap stays open.
    pub reduction: f64,
    /// A guess at the answer, in the layout of the whole x.
    pub guess: Option<&'a [f64]>,
    pub is_on_path: bool,
}

impl Restricted {
    pub fn new(profile: Arc<Profile>, penalty: &Regulariser, rows: usize) -> Self {
        Self {
            penalty: penalty.select(&[]),
            chosen: Vec::new(),
            columns: Columns::default(),
            x: Vec::new(),
            stored_intercepts: None,
            grad: Vec::new(),
            step: Vec::new(),
            margins: Margins::new(rows, profile.outputs),
            predicted: Vec::new(),
            tolerances: Vec::new(),
            moving: Vec::new(),
            newton: NewtonModel::new(),
            profile,
        }
    }

    fn coefficients(&self) -> usize {
        self.profile.outputs * self.chosen.len()
    }

    /// Takes up a point, which must be zero but in the wanted columns. They are in ascending order.
    pub fn load(&mut self, data: &Data, penalty: &Regulariser, wanted: &[usize], now: &Iterate) {
        let intercepts = &now.x[self.profile.coefficients()..];
        let is_known = self.stored_intercepts.take().as_deref() == Some(intercepts)
            && self.chosen.iter().zip(&self.x).all(|(&j, &w)| now.x[j] == w);
        let added = self.choose(data, wanted);
        let is_known = is_known && self.chosen[self.chosen.len() - added..].iter().all(|&j| now.x[j] == 0.0);
        self.penalty = penalty.select(&self.chosen);
        let (kept_intercept, mut x) = (self.x.last().copied(), self.restrict(&now.x));
        if !is_known {
            self.margins.set(data, &self.profile, &self.columns, &x);
        } else if let Some((intercept, kept)) = x.get_mut(self.chosen.len()).zip(kept_intercept) {
            *intercept = kept;
        }
        self.x = x;
        self.step.resize(self.x.len(), 0.0);
        self.grad.resize(self.x.len(), 0.0);
        if !is_known {
            return self.differentiate();
        }
        let of_intercept = now.grad.get(self.profile.columns).copied();
        let shifted = self.chosen.iter().map(|&j| now.grad[j] - self.profile.shift[j] * of_intercept.unwrap_or(0.0));
        reset(&mut self.grad, shifted.chain(of_intercept));
        // An estimate of the gradient is exact only in the columns that were in the set.
        for place in (self.chosen.len() - added..self.chosen.len()).filter(|_| !now.has_grad) {
            self.grad[place] = self.columns.dot(place, &self.margins.slopes) / self.profile.weight;
        }
    }

    /// Each row's part of the slope of the mean loss, for a single output.
    pub fn mean_slopes(&self) -> Vec<f64> {
        let share = self.profile.weight.recip();
        self.margins.slopes.iter().map(|slope| slope * share).collect()
    }

    /// The products of the chosen columns, less their shift, with a number for each row.
    pub fn products(&self, v: &[f64]) -> Vec<f64> {
        let mut products = vec![0.0; self.chosen.len()];
        self.columns.dots(v, &mut products);
        products
    }

    /// Returns how many columns have joined the set, at its end.
    fn choose(&mut self, data: &Data, wanted: &[usize]) -> usize {
        let mut present = self.chosen.clone();
        present.sort_unstable();
        let new: Vec<usize> = wanted.iter().copied().filter(|j| present.binary_search(j).is_err()).collect();
        let spare = self.chosen.len() + new.len() - wanted.len();
        // Only a Gram matrix, which a softmax does not keep, gains from columns that stay.
        let some_leave = spare > if self.profile.outputs > 1 { 0 } else { MOST_SPARE.max(wanted.len()) };
        if some_leave {
            let is_wanted = |j: &usize| wanted.binary_search(j).is_ok();
            self.columns.retain(|place| is_wanted(&self.chosen[place]));
            self.chosen.retain(is_wanted);
        }
        if some_leave || !new.is_empty() {
            self.newton.columns_change(some_leave);
        }
        data.matrix.copy_columns(&new, &self.profile.shift, &mut self.columns);
        self.chosen.extend(&new);
        new.len()
    }

    /// A point of the whole regression in these variables.
    fn restrict(&self, x: &[f64]) -> Vec<f64> {
        let profile = &*self.profile;
        let class = |k: usize| self.chosen.iter().map(move |&j| (x[k * profile.columns + j], profile.shift[j]));
        let intercept = |(k, b): (usize, &f64)| b + class(k).map(|(w, shift)| w * shift).sum::<f64>();
        let coefficients = (0..profile.outputs).flat_map(class).map(|(w, _)| w);
        coefficients.chain(x[profile.coefficients()..].iter().enumerate().map(intercept)).collect()
    }

    pub fn store(&mut self, x: &mut [f64]) {
        let (profile, size) = (&*self.profile, self.chosen.len());
        for k in 0..profile.outputs {
            let mut absorbed = 0.0;
            for (&j, &w) in self.chosen.iter().zip(&self.x[k * size..]) {
                x[k * profile.columns + j] = w;
                absorbed += w * profile.shift[j];
            }
            if profile.intercept {
                x[profile.coefficients() + k] = self.x[self.coefficients() + k] - absorbed;
            }
        }
        profile.remove_common_part(x, false);
        self.stored_intercepts = (profile.outputs == 1).then(|| x[profile.coefficients()..].to_vec());
    }

    fn differentiate(&mut self) {
        let coefficients = self.coefficients();
        self.margins.gradient(&self.profile, &self.columns, &mut self.grad);
        self.penalty.add_ridge(&mut self.grad, 1.0, &self.x[..coefficients]);
    }

    /// Under l1 alone a violation forces the whole dual point to be scaled down; under l2 it costs only its square.
    fn set_tolerances(&mut self, accuracy: f64) {
        let penalty = self.penalty.value(&self.x[..self.coefficients()]);
        let excess = (self.margins.loss - self.profile.summary.saturated).max(0.0);
        let scaled = if self.profile.is_quadratic() {
            2.0 * penalty + (accuracy * excess).sqrt()
        } else {
            excess + 2.0 * penalty
        };
        let (share, count) = (OF_COEFFICIENTS * accuracy, self.coefficients() as f64);
        let tolerance = |(place, &j): (usize, &usize)| {
            let term = self.penalty.term(place);
            let curvature = if term.is_zero() { ROUGH * ROUGH * self.profile.spread[j] } else { term.l2 };
            let tolerance = f64::max(term.l1 * (share / scaled).min(ROUGH), (2.0 * share * curvature / count).sqrt());
            tolerance.max(f64::MIN_POSITIVE.sqrt())
        };
        self.tolerances = self.chosen.iter().enumerate().map(tolerance).collect();
    }

    /// Lists the coefficients that may move, and returns the worst violation, in tolerances.
    fn survey(&mut self) -> f64 {
        let (mut worst, coefficients) = (0.0_f64, self.coefficients());
        self.moving.clear();
        for (at, (term, tolerance)) in
            self.penalty.terms().zip(self.tolerances.iter().cycle()).take(coefficients).enumerate()
        {
            let violation = term.violation(self.x[at], self.grad[at]);
            if violation > (NEAR - 1.0) * term.l1 || self.x[at] != 0.0 {
                self.moving.push(at);
            }
            worst = worst.max(violation / tolerance);
        }
        worst
    }

    /// Steps until the task is done. Returns a dual point if the last step has shown that it is.
    pub fn solve(&mut self, problem: &mut Problem, task: &Task) -> Result<Option<DualPoint>, Halt> {
        let accuracy = problem.accuracy.max(ROUNDING * self.margins.loss.abs());
        self.set_tolerances(accuracy);
        let worst = self.survey();
        let goal = (task.reduction * worst).max((ROUGH * worst).min(1.0));
        let mut demand = Demand { worst, target: goal, goal, steps: 0, is_on_path: task.is_on_path };
        let model = Model {
            profile: &self.profile,
            columns: &self.columns,
            at: self.linearisation(),
            curvature: &self.margins.curvature,
            tolerances: &self.tolerances,
        };
        if let Some(guess) = task.guess.filter(|_| self.newton.prefers_descent(&model, demand)) {
            self.try_guess(local(problem).0, guess);
            demand.worst = self.survey();
        }
        let mut is_last = self.profile.is_quadratic();
        while demand.steps < MOST_NEWTON_STEPS {
            let forcing = if self.profile.outputs > 1 { ROUGH } else { FORCING };
            demand.target = (0.5 * goal).max(if is_last { 0.0 } else { forcing * demand.worst });
            let Some(t) = self.newton_step(problem, demand)? else { break };
            let deviation = (t == 1.0 && self.profile.outputs == 1)
                .then(|| self.margins.deviation(local(problem).0, &self.profile, &self.predicted))
                .flatten();
            is_last |= deviation.as_ref().is_some_and(|deviation| deviation.chi_squared <= LAST_STEP_WITHIN * accuracy);
            let is_close = |deviation: &Deviation| deviation.chi_squared <= OF_ROWS * accuracy;
            if let Some(dual) = deviation.filter(is_close).and_then(|deviation| self.dual_point(deviation, goal)) {
                return Ok(Some(dual));
            }
            if t < 1.0 {
                self.newton.distrust();
            } else if demand.steps == 0 {
                self.newton.calibrate(&self.profile, &self.margins.curvature, &self.margins.change);
            }
            self.differentiate();
            let (last, worst) = (demand.worst, self.survey());
            // So near the goal, a step that gains nothing has met rounding.
            if worst <= goal || (worst >= last && worst < 1e3 * goal) {
                break;
            }
            (demand.worst, demand.steps) = (worst, demand.steps + 1);
        }
        Ok(None)
    }

    fn linearisation(&self) -> Linearisation<'_> {
        Linearisation { x: &self.x, grad: &self.grad, penalty: &self.penalty }
    }

    /// Moves to the guess if it is lower.
    fn try_guess(&mut self, data: &Data, guess: &[f64]) {
        let mut guess = self.restrict(guess);
        for (w, term) in guess[..self.coefficients()].iter_mut().zip(self.penalty.terms()) {
            *w = w.clamp(term.lower, term.upper);
        }
        crate::vector::combine(&mut self.step, &guess, &self.x, |guess, x| guess - x);
        self.margins.multiply(&self.columns, &self.step);
        let fun = self.fun(self.margins.loss, 0.0);
        let loss = self.margins.evaluate(data, &self.profile, 1.0);
        if self.fun(loss, 1.0) < fun {
            self.advance(1.0);
            self.differentiate();
        } else {
            self.margins.evaluate(data, &self.profile, 0.0);
        }
    }

    /// The objective at x + t·`step`, given the loss there.
    fn fun(&self, loss: f64, t: f64) -> f64 {
        let coefficients = self.x.iter().zip(&self.step).take(self.coefficients()).map(|(w, d)| w + t * d);
        loss + coefficients.zip(self.penalty.terms()).map(|(w, term)| term.value(w)).sum::<f64>()
    }

    fn advance(&mut self, t: f64) {
        let coefficients = self.coefficients();
        add_scaled(&mut self.x, t, &self.step);
        for (w, term) in self.x[..coefficients].iter_mut().zip(self.penalty.terms()) {
            *w = w.clamp(term.lower, term.upper);
        }
        self.margins.advance(t);
    }

    /// Moves towards the minimiser of the Newton model by backtracking. Returns the share of the way, if it has moved.
    fn newton_step(&mut self, problem: &mut Problem, demand: Demand) -> Result<Option<f64>, Halt> {
        let at = Linearisation { x: &self.x, grad: &self.grad, penalty: &self.penalty };
        let (profile, columns, tolerances) = (&*self.profile, &self.columns, &self.tolerances);
        let model = Model { profile, columns, at, curvature: &self.margins.curvature, tolerances };
        self.newton.minimise(problem, &model, &self.moving, demand, &mut self.step)?;
        if self.step.iter().all(|&d| d == 0.0) {
            return Ok(None);
        }
        self.margins.multiply(columns, &self.step);
        if profile.outputs == 1 {
            self.predicted.clone_from(&self.margins.slopes);
            self.newton.respond(profile, &self.margins.curvature, &self.margins.change, &mut self.predicted);
        }
        let moves = self.x.iter().zip(&self.step).take(self.coefficients());
        let corners = moves.zip(self.penalty.terms()).map(|((w, d), term)| term.l1 * ((w + d).abs() - w.abs()));
        let (fun, slope) = (self.fun(self.margins.loss, 0.0), dot(&self.grad, &self.step) + corners.sum::<f64>());
        let data = local(problem).0;
        for t in (0..MOST_HALVINGS).map(|halvings| 0.5_f64.powi(halvings)) {
            let loss = self.margins.evaluate(data, &self.profile, t);
            if self.fun(loss, t) <= fun + ARMIJO * t * slope + ROUNDING * fun.abs() {
                self.advance(t);
                return Ok(Some(t));
            }
        }
        self.margins.evaluate(data, &self.profile, 0.0);
        Ok(None)
    }

    /// The predicted slopes of a whole step as a dual point, if they leave no violation above the goal.
    fn dual_point(&self, deviation: Deviation, goal: f64) -> Option<DualPoint> {
        let (profile, size) = (&*self.profile, self.chosen.len());
        let mut products = vec![0.0; self.x.len()];
        if self.newton.respond_in_gram(&self.step, &mut products) {
            let before: Vec<f64> = self.x.iter().zip(&self.step).take(size).map(|(w, d)| w - d).collect();
            add_scaled(&mut products, 1.0, &self.grad);
            self.penalty.add_ridge(&mut products, -1.0, &before);
        } else {
            self.columns.dots(&self.predicted, &mut products);
            products[size..].fill(sum(&self.predicted));
            crate::vector::scale(&mut products, profile.weight.recip());
        }
        let of_intercept = products.drain(size..).next().unwrap_or(0.0);
        let mut worst = 0.0_f64;
        for (place, (v, &j)) in products.iter_mut().zip(&self.chosen).enumerate() {
            let (term, w) = (self.penalty.term(place), self.x[place]);
            *v -= (profile.centre[j] - profile.shift[j]) * of_intercept;
            worst = worst.max(term.violation(w, *v + term.l2 * w) / self.tolerances[place]);
        }
        (worst <= goal).then(|| DualPoint { products: self.chosen.iter().copied().zip(products).collect(), deviation })
    }
}
