//! The cheapest way to the minimiser of a working set's Newton model: coordinate descent, or its Gram matrix.
//!
//! With one output the Gram matrix is kept while the curvature and l2 drift away from it, and renewed once the extra
//! steps have cost as much as that does. Prices are rough nanoseconds and depend on sizes alone, so runs repeat exactly.

use std::sync::Arc;

use super::coordinates::{CoordinateDescent, Model, reset};
use super::gram_model::GramModel;
use super::local;
use crate::glm::{Costs, Evaluator, Profile, Rows, Shape};
use crate::operator::Matrix;
use crate::vector::sum_pairs;
use crate::{Halt, Problem};

/// The most columns of a Gram matrix.
const MOST_COLUMNS: usize = 4096;
/// What coordinate descent is taken to need for a tenth of the violation, until it has been measured.
const FIRST_PASSES_PER_DIGIT: f64 = 3.0;
/// The evidence against coordinate descent fades by this factor in each exact step of a softmax, so it is tried again.
const FADING: f64 = 0.97;
/// The passes that such a step spends on the statistics and the rows of the chosen columns, and the digits it gains.
const SETTING_UP: f64 = 15.0;
const DIGITS_OF_A_STEP: f64 = 2.0;
/// Coordinate descent gets as many passes for one model as the exact minimiser is worth, within these limits.
const PASSES: (f64, f64) = (20.0, 400.0);
/// Along a path: the fits that share the cost of a column's products, and those that share one curvature.
const FITS_PER_COLUMN: f64 = 10.0;
const FITS_PER_CURVATURE: f64 = 6.0;
/// The Newton steps of one fit, unless the loss is quadratic.
const NEWTON_STEPS: f64 = 3.0;
/// The factor by which a kept Gram matrix is scaled to the present curvature stays within these limits.
const GAMMA: (f64, f64) = (0.2, 5.0);
/// A factor that grows column by column does so at the speed of memory, and costs this many blocked ones.
const GROWTH: f64 = 4.0;

/// What is asked of one model.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// The worst violation now, the one that this step should leave, and the one at which the fit is done.
    pub worst: f64,
    pub target: f64,
    pub goal: f64,
    /// The Newton steps that the fit has taken.
    pub steps: usize,
    pub is_on_path: bool,
}

struct Prices {
    pass: f64,
    /// The products of all columns and of those that the Gram matrix lacks.
    gram: f64,
    border: f64,
    factor: f64,
    solve: f64,
}

impl Prices {
    fn of(model: &Model, known: usize) -> Self {
        let (count, entries) = (model.columns.count() as f64, model.columns.entries() as f64);
        let (per_entry, per_product) = if model.columns.is_sparse() { (1.8, 0.06) } else { (0.3, 0.025) };
        let new_share = 1.0 - (known as f64 / count).powi(2);
        let (gram, factor) = (per_product * count * entries, count * count * (2.0 + 0.007 * count));
        Self {
            pass: per_entry * entries + 30.0 * count + 2.0 * model.curvature.len() as f64,
            gram,
            border: new_share * (gram + GROWTH * factor),
            factor,
            // Each column that enters or leaves costs a solve of its own, and more do so in a larger set.
            solve: (0.4 + count / 700.0) * count * count,
        }
    }
}

pub(super) struct NewtonModel {
    descent: CoordinateDescent,
    passes_per_digit: f64,
    gram: GramModel,
    /// The rows' shares of the curvature in the Gram matrix, and the factor that scales it to the present one.
    weights: Vec<f64>,
    gamma: f64,
    /// What the steps beyond the usual ones have cost since the curvature, and since l2, was renewed.
    curvature_debt: f64,
    ridge_debt: f64,
    /// Whether the last step came from the kept Gram matrix.
    used_gram: bool,
    /// For softmax: the profile of the chosen columns, and their rows if they are sparse.
    prepared: Option<(Arc<Profile>, Option<Matrix<'static>>)>,
}

impl NewtonModel {
    pub fn new() -> Self {
        Self {
            descent: CoordinateDescent::default(),
            passes_per_digit: FIRST_PASSES_PER_DIGIT,
            gram: GramModel::default(),
            weights: Vec::new(),
            gamma: 1.0,
            curvature_debt: 0.0,
            ridge_debt: 0.0,
            used_gram: false,
            prepared: None,
        }
    }

    /// To be called when columns join the set or leave it.
    pub fn columns_change(&mut self, some_leave: bool) {
        self.prepared = None;
        if some_leave {
            self.gram.clear();
        }
    }

    /// To be called when a step was too long.
    pub fn distrust(&mut self) {
        self.curvature_debt = f64::INFINITY;
    }

    /// The passes of coordinate descent that the exact minimiser is worth, for each digit that it gains.
    fn exact_passes(&self, model: &Model, demand: Demand) -> (f64, f64) {
        let (profile, count) = (model.profile, model.columns.count());
        if profile.outputs > 1 {
            let passes = Costs::of_copy(profile, count, model.columns.entries()).metric(Shape::Coupled) + SETTING_UP;
            return (passes, DIGITS_OF_A_STEP);
        }
        let digits = (demand.worst / demand.goal).log10().clamp(1.0, 7.0);
        if count > MOST_COLUMNS {
            return (f64::INFINITY, digits);
        }
        let prices = Prices::of(model, self.gram.columns());
        let (per_column, per_curvature) =
            if demand.is_on_path { (FITS_PER_COLUMN, FITS_PER_CURVATURE) } else { (1.0, 1.0) };
        let steps = if profile.is_quadratic() {
            prices.solve
        } else {
            NEWTON_STEPS * prices.solve + (prices.gram + prices.factor) / per_curvature
        };
        ((prices.border / per_column + steps) / prices.pass, digits)
    }

    pub fn prefers_descent(&self, model: &Model, demand: Demand) -> bool {
        let (passes, digits) = self.exact_passes(model, demand);
        model.columns.count() > 0 && digits * self.passes_per_digit < passes
    }

    /// Writes the step, in which only the coefficients in `moving` need move.
    pub fn minimise(
        &mut self,
        problem: &mut Problem,
        model: &Model,
        moving: &[usize],
        demand: Demand,
        step: &mut [f64],
    ) -> Result<(), Halt> {
        let is_coupled = model.profile.outputs > 1;
        let by_descent = self.prefers_descent(model, demand) || (is_coupled && model.columns.count() == 0);
        self.used_gram = !by_descent && !is_coupled;
        if self.used_gram {
            self.update_gram(model, demand);
            return self.gram.minimise(model.at, self.gamma, step, &mut || problem.poll());
        }
        if !by_descent {
            self.passes_per_digit *= FADING;
            return self.coupled_step(problem, model, step);
        }
        let (most_passes, mut rng) =
            (self.exact_passes(model, demand).0.clamp(PASSES.0, PASSES.1), problem.rng.clone());
        self.descent.prepare(model, local(problem).0, moving);
        let effort = self
            .descent
            .minimise(model, demand.target, most_passes as usize, step, &mut rng, &mut || problem.poll())?;
        problem.rng = rng;
        let digits = (demand.worst / effort.worst.max(demand.target)).log10();
        if digits >= 1.0 || effort.worst > demand.target {
            self.passes_per_digit = 0.5 * (self.passes_per_digit + effort.passes / digits.max(0.1));
        }
        Ok(())
    }

    fn update_gram(&mut self, model: &Model, demand: Demand) {
        let (profile, penalty, prices) = (model.profile, model.at.penalty, Prices::of(model, self.gram.columns()));
        let (one_step, is_quadratic) = (prices.solve + prices.pass, profile.is_quadratic());
        if demand.steps >= if is_quadratic { 1 } else { 2 } {
            self.curvature_debt += one_step;
            self.ridge_debt += one_step;
        }
        let is_due = !is_quadratic && self.curvature_debt + one_step >= prices.gram + prices.factor;
        if is_due || self.gram.columns() == 0 {
            self.gram.clear();
            reset(&mut self.weights, model.curvature.iter().map(|h| h / profile.weight));
            (self.gamma, self.curvature_debt, self.ridge_debt) = (1.0, 0.0, 0.0);
        } else if self.ridge_debt + one_step >= prices.factor {
            self.gram.set_ridge(penalty);
            self.ridge_debt = 0.0;
        }
        self.gram.extend(model.columns, &self.weights, penalty, profile.intercept);
    }

    /// Adds to each row's s·ℓ′ what the last model says that this change of its margin does to it.
    pub fn respond(&self, profile: &Profile, curvature: &[f64], change: &[f64], slopes: &mut [f64]) {
        let (weights, factor) =
            if self.used_gram { (&self.weights[..], self.gamma * profile.weight) } else { (curvature, 1.0) };
        slopes.iter_mut().zip(weights).zip(change).for_each(|((slope, h), u)| *slope += factor * h * u);
    }

    /// Writes what the last model says that the step does to the loss's gradient, if that needs no pass over the rows.
    pub fn respond_in_gram(&self, step: &[f64], out: &mut [f64]) -> bool {
        if self.used_gram {
            self.gram.multiply(step, out);
            crate::vector::scale(out, self.gamma);
        }
        self.used_gram
    }

    /// Scales the Gram matrix so that it has the present curvature along this change of the margins.
    pub fn calibrate(&mut self, profile: &Profile, curvature: &[f64], change: &[f64]) {
        if !self.used_gram || profile.is_quadratic() {
            return;
        }
        let along = |h: &[f64]| sum_pairs(h, change, |h, u| h * u * u);
        let ratio = along(curvature) / (profile.weight * along(&self.weights));
        if ratio.is_normal() {
            self.gamma = ratio.clamp(GAMMA.0, GAMMA.1);
        }
    }

    /// The step of a softmax, from a Hessian that is built for it.
    fn coupled_step(&mut self, problem: &mut Problem, model: &Model, step: &mut [f64]) -> Result<(), Halt> {
        let (all, threads) = local(problem);
        let matrix = model.columns.matrix(all.matrix.rows());
        let (profile, by_rows) = match &mut self.prepared {
            Some(prepared) => prepared,
            unprepared => {
                let profile = model.profile.for_rows(&all.with_matrix(matrix.view()), threads)?;
                unprepared.insert((Arc::new(profile), matrix.is_sparse().then(|| matrix.with_row_blocks())))
            }
        };
        let data = all.with_matrix(by_rows.as_ref().map_or(matrix, Matrix::view));
        let rows = Box::new(Rows::new(&data, threads));
        let mut evaluator = Evaluator::new(profile.clone(), model.at.penalty.clone(), rows);
        // Drawing a sample of sparse rows costs as much as it saves.
        let mut metric = match by_rows {
            Some(_) => evaluator.exact_metric(model.at.x)?,
            None => crate::glm::Composite::metric(&mut evaluator, model.at.x, Shape::Coupled)?,
        };
        drop(evaluator);
        metric.constrained_step((model.at.x, model.at.grad), step, &mut || problem.poll())
    }
}
