//! A regression on a few of its columns, solved by proximal Newton steps on cached margins.
//!
//! Its variables are laid out as x is, but for the columns less their shift. Each Newton model is minimised by
//! coordinate descent until that has cost as much as the exact minimiser would, and exactly from then on.

use std::sync::Arc;

use super::coordinates::{Descent, Model};
use super::local;
use super::working_set::NEAR;
use crate::descent::line_search::ROUNDING;
use crate::glm::{Composite, Costs, Data, Evaluator, Profile, Regulariser, Rows, Shape};
use crate::operator::{Columns, MOST_BLOCK_ROWS, Matrix, blocks, scaled};
use crate::vector::{add_scaled, combine, dot, sum};
use crate::{Halt, Problem};

const MOST_NEWTON_STEPS: usize = 30;
const MOST_HALVINGS: i32 = 50;
/// The passes that an exact step spends on the statistics and the rows of the chosen columns.
const SETTING_UP: f64 = 15.0;

pub(super) struct Restricted {
    profile: Arc<Profile>,
    /// That of all the columns, and that of the chosen ones.
    whole_penalty: Regulariser,
    penalty: Regulariser,
    chosen: Vec<usize>,
    columns: Columns,
    /// The profile of the chosen columns, and their rows if they are sparse, once an exact step has needed them.
    prepared: Option<(Arc<Profile>, Option<Matrix<'static>>)>,
    x: Vec<f64>,
    grad: Vec<f64>,
    step: Vec<f64>,
    /// Rows × outputs: the margins, their change over `step`, s·ℓ′ and the curvature.
    margins: Vec<f64>,
    change: Vec<f64>,
    slopes: Vec<f64>,
    curvature: Vec<f64>,
    /// One output of one of those.
    line: Vec<f64>,
    descent: Descent,
    /// The passes over the chosen columns that coordinate descent has needed for a tenth of the violation.
    passes_per_digit: f64,
}

impl Restricted {
    pub fn new(model: &dyn Composite) -> Self {
        let (profile, rows) = (model.profile().clone(), model.local().map_or(0, |(data, _)| data.matrix.rows()));
        let table = vec![0.0; rows * profile.outputs];
        Self {
            whole_penalty: model.penalty().clone(),
            penalty: model.penalty().select(&[]),
            chosen: Vec::new(),
            columns: Columns::default(),
            prepared: None,
            x: Vec::new(),
            grad: Vec::new(),
            step: Vec::new(),
            margins: table.clone(),
            change: table.clone(),
            slopes: table.clone(),
            curvature: table,
            line: vec![0.0; rows],
            descent: Descent::default(),
            passes_per_digit: 0.0,
            profile,
        }
    }

    fn coefficients(&self) -> usize {
        self.profile.outputs * self.chosen.len()
    }

    /// Takes up the point x, which must be zero but in the chosen columns. They are in ascending order.
    pub fn load(&mut self, data: &Data, chosen: &[usize], x: &[f64]) {
        let profile = &*self.profile;
        let is_wanted = |j: &usize| chosen.binary_search(j).is_ok();
        if chosen.len() != self.chosen.len() || !self.chosen.iter().all(is_wanted) {
            self.prepared = None;
        }
        self.columns.retain(|place| is_wanted(&self.chosen[place]));
        self.chosen.retain(is_wanted);
        let mut kept = self.chosen.clone();
        kept.sort_unstable();
        self.chosen.extend(chosen.iter().filter(|j| kept.binary_search(j).is_err()));
        data.matrix.copy_columns(&self.chosen[kept.len()..], &profile.shift, &mut self.columns);
        self.penalty = self.whole_penalty.select(&self.chosen);
        let chosen = &self.chosen;
        let class = |k: usize| chosen.iter().map(move |&j| (x[k * profile.columns + j], profile.shift[j]));
        self.x.clear();
        self.x.extend((0..profile.outputs).flat_map(class).map(|(w, _)| w));
        let intercepts = x[profile.coefficients()..].iter().enumerate();
        self.x.extend(intercepts.map(|(k, b)| b + class(k).map(|(w, shift)| w * shift).sum::<f64>()));
        self.grad.clone_from(&self.x);
        self.step.clone_from(&self.x);
        self.multiply();
        self.margins.copy_from_slice(&self.change);
    }

    pub fn store(&self, x: &mut [f64]) {
        let (profile, size) = (&*self.profile, self.chosen.len());
        for k in 0..profile.outputs {
            let mut absorbed = 0.0;
            for (&j, &w) in self.chosen.iter().zip(&self.x[k * size..]) {
                let term = self.whole_penalty.term(j);
                x[k * profile.columns + j] = w.clamp(term.lower, term.upper);
                absorbed += w * profile.shift[j];
            }
            if profile.intercept {
                x[profile.coefficients() + k] = self.x[self.coefficients() + k] - absorbed;
            }
        }
        profile.remove_common_part(x, false);
    }

    /// `change` = A·`step`.
    fn multiply(&mut self) {
        let (outputs, size) = (self.profile.outputs, self.chosen.len());
        for k in 0..outputs {
            self.line.fill(self.step.get(outputs * size + k).copied().unwrap_or(0.0));
            let moves = self.step[k * size..][..size].iter().enumerate().filter(|(_, d)| **d != 0.0);
            moves.for_each(|(j, &d)| self.columns.add_to(j, d, &mut self.line));
            self.change.iter_mut().skip(k).step_by(outputs).zip(&self.line).for_each(|(to, u)| *to = *u);
        }
    }

    /// The objective at x + t·`step`. Leaves the slopes and curvatures of that point.
    fn evaluate(&mut self, data: &Data, t: f64) -> f64 {
        combine(&mut self.slopes, &self.margins, &self.change, |z, u| z + t * u);
        let block = |rows| {
            let span = scaled(&rows, data.outputs);
            data.differentiate(rows, &mut self.slopes[span.clone()], &mut self.curvature[span])[0]
        };
        let loss: f64 = blocks(0..self.line.len(), MOST_BLOCK_ROWS).map(block).sum();
        let coefficients = self.x.iter().zip(&self.step).take(self.coefficients()).map(|(w, d)| w + t * d);
        loss / self.profile.weight + coefficients.zip(self.penalty.terms()).map(|(w, term)| term.value(w)).sum::<f64>()
    }

    /// Sets `grad` from the slopes, lists the coefficients that may move, and returns the worst violation.
    fn differentiate(&mut self, moving: &mut Vec<usize>) -> f64 {
        let (profile, size) = (&*self.profile, self.chosen.len());
        let mut worst = 0.0_f64;
        moving.clear();
        for k in 0..profile.outputs {
            let slopes = self.slopes.iter().skip(k).step_by(profile.outputs);
            self.line.iter_mut().zip(slopes).for_each(|(to, slope)| *to = slope / profile.weight);
            for (j, at) in (k * size..(k + 1) * size).enumerate() {
                let term = self.penalty.term(j);
                self.grad[at] = self.columns.dot(j, &self.line) + term.l2 * self.x[at];
                let violation = term.violation(self.x[at], self.grad[at]);
                moving.extend((violation > (NEAR - 1.0) * term.l1 || self.x[at] != 0.0).then_some(at));
                worst = worst.max(violation);
            }
            self.grad.get_mut(profile.outputs * size + k).into_iter().for_each(|g| *g = sum(&self.line));
        }
        worst
    }

    /// Steps until no violation is above `goal`.
    pub fn solve(&mut self, problem: &mut Problem, goal: f64) -> Result<(), Halt> {
        let (mut fun, mut moving) = (self.evaluate(local(problem).0, 0.0), Vec::new());
        let (mut last, mut passes): (Option<f64>, f64) = (None, 0.0);
        let exact_cost =
            Costs::of_copy(&self.profile, self.chosen.len(), self.columns.entries()).metric(Shape::Coupled);
        for _ in 0..MOST_NEWTON_STEPS {
            let worst = self.differentiate(&mut moving);
            if let Some(last) = last {
                if passes > 0.0 {
                    let measured = passes / (last / worst).log10().clamp(0.05, 3.0);
                    self.passes_per_digit = 0.5 * (self.passes_per_digit + measured);
                }
                if worst <= goal || (passes == 0.0 && worst >= last && worst < 1e3 * goal) {
                    break;
                }
            }
            last = Some(worst);
            // An exact step gains about two digits. The evidence against coordinate descent fades, so it is tried again.
            if exact_cost + SETTING_UP < 2.0 * self.passes_per_digit {
                self.exact_step(problem)?;
                (passes, self.passes_per_digit) = (0.0, 0.97 * self.passes_per_digit);
            } else {
                let mut rng = problem.rng.clone();
                let (profile, columns, x, grad, curvature) =
                    (&self.profile, &self.columns, &self.x, &self.grad, &self.curvature);
                let model = Model { profile, penalty: &self.penalty, columns, x, grad, curvature, goal };
                self.descent.prepare(&model, local(problem).0, &moving);
                passes = self.descent.minimise(&model, &mut self.step, &mut rng, &mut || problem.poll())?;
                problem.rng = rng;
            }
            let Some(lower) = self.search(local(problem).0, fun) else { break };
            fun = lower;
        }
        Ok(())
    }

    /// Moves along `step` by backtracking, and returns the new value.
    fn search(&mut self, data: &Data, fun: f64) -> Option<f64> {
        self.multiply();
        let moves = self.x.iter().zip(&self.step).take(self.coefficients());
        let corners = moves.zip(self.penalty.terms()).map(|((w, d), term)| term.l1 * ((w + d).abs() - w.abs()));
        let slope = dot(&self.grad, &self.step) + corners.sum::<f64>();
        let (t, lower) = (0..MOST_HALVINGS).map(|halvings| 0.5_f64.powi(halvings)).find_map(|t| {
            let value = self.evaluate(data, t);
            (value <= fun + 1e-4 * t * slope + ROUNDING * fun.abs()).then_some((t, value))
        })?;
        add_scaled(&mut self.x, t, &self.step);
        let coefficients = self.coefficients();
        self.x[..coefficients]
            .iter_mut()
            .zip(self.penalty.terms())
            .for_each(|(w, term)| *w = w.clamp(term.lower, term.upper));
        add_scaled(&mut self.margins, t, &self.change);
        self.step.iter().any(|&d| d != 0.0).then_some(lower)
    }

    /// The minimiser of the Newton model, from the Gram matrix of the chosen columns.
    fn exact_step(&mut self, problem: &mut Problem) -> Result<(), Halt> {
        let ((all, threads), matrix) = (local(problem), self.columns.matrix(self.line.len()));
        let (profile, by_rows) = match &mut self.prepared {
            Some(prepared) => prepared,
            unprepared => {
                let profile = self.profile.for_rows(&all.with_matrix(matrix.view()), threads)?;
                unprepared.insert((Arc::new(profile), matrix.is_sparse().then(|| matrix.with_row_blocks())))
            }
        };
        let data = all.with_matrix(by_rows.as_ref().map_or(matrix, Matrix::view));
        let mut evaluator = Evaluator::new(profile.clone(), self.penalty.clone(), Box::new(Rows::new(&data, threads)));
        // Drawing a sample of sparse rows costs as much as it saves.
        let mut metric = match by_rows {
            Some(_) => evaluator.exact_metric(&self.x)?,
            None => evaluator.metric(&self.x, Shape::Coupled)?,
        };
        drop(evaluator);
        metric.constrained_step((&self.x, &self.grad), &mut self.step, &mut || problem.poll())
    }
}
