//! Shuffled coordinate descent on the Newton model of a regression, class by class.
//!
//! Each move of a coefficient carries along the move that keeps its intercept optimal, which is as good as centring
//! the column and leaves it sparse. Once the sweeps of a single class slow down, they only pick the face, and
//! [conjugate gradients](super::face) minimise on it.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::face::Face;
use super::gram_model::Linearisation;
use crate::Halt;
use crate::glm::{Data, Profile, Term};
use crate::operator::Columns;
use crate::vector::sum;

/// The sweeps are slow once one leaves this share of the violation that the last one met.
const SLOW: f64 = 0.35;
/// The least share of a column's curvature that centring may leave, below which it is rounding.
const LEAST_SHARE: f64 = 1e-12;

/// The quadratic model around a point, with the penalty.
pub(super) struct Model<'a> {
    pub profile: &'a Profile,
    pub columns: &'a Columns,
    pub at: Linearisation<'a>,
    /// As the loss leaves it, rows × outputs.
    pub curvature: &'a [f64],
    /// The unit in which each column's violation is measured.
    pub tolerances: &'a [f64],
}

/// The passes over the columns that a model took, and the worst violation that the last one met.
pub(super) struct Effort {
    pub passes: f64,
    pub worst: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Coordinate {
    pub column: usize,
    pub term: Term,
    /// Σ h·a, and the curvature along the move.
    pub overlap: f64,
    pub curvature: f64,
}

#[derive(Default)]
pub(super) struct Class {
    pub coordinates: Vec<Coordinate>,
    /// Each row's share h of the curvature in its own margin, and their sum, which is infinite without an intercept.
    pub weights: Vec<f64>,
    pub total: f64,
    /// For softmax: each row's probability, and the move of its margin.
    probabilities: Vec<f64>,
    moved: Vec<f64>,
}

#[derive(Default)]
pub(super) struct CoordinateDescent {
    classes: Vec<Class>,
    /// The change of each row's slope in the present class, but for the part of the intercept's last move.
    response: Vec<f64>,
    /// For softmax: each row's share of the weight, the mean move of its margins, and this sweep's move of one.
    shares: Vec<f64>,
    mean_move: Vec<f64>,
    fresh: Vec<f64>,
    face: Face,
}

pub(super) fn reset<T>(vector: &mut Vec<T>, values: impl IntoIterator<Item = T>) {
    vector.clear();
    vector.extend(values);
}

impl CoordinateDescent {
    /// Gathers the curvatures for these coefficients, which are in ascending order.
    pub fn prepare(&mut self, model: &Model, data: &Data, moving: &[usize]) {
        let (profile, rows, size) = (model.profile, data.matrix.rows(), model.columns.count());
        let (coupled, share) = (0..if profile.outputs > 1 { rows } else { 0 }, profile.weight.recip());
        self.classes.resize_with(profile.outputs, Class::default);
        reset(&mut self.response, (0..rows).map(|_| 0.0));
        reset(&mut self.shares, coupled.clone().map(|i| share * data.weights().of(i)));
        reset(&mut self.mean_move, coupled.clone().map(|_| 0.0));
        let mut rest = moving;
        for (k, class) in self.classes.iter_mut().enumerate() {
            reset(&mut class.weights, (0..rows).map(|i| share * data.hessian_entry(model.curvature, i, (k, k))));
            reset(&mut class.probabilities, coupled.clone().map(|i| model.curvature[i * profile.outputs + k]));
            reset(&mut class.moved, coupled.clone().map(|_| 0.0));
            class.total = if profile.intercept { sum(&class.weights).max(f64::MIN_POSITIVE) } else { f64::INFINITY };
            class.coordinates.clear();
            let own = rest.split_off(..rest.partition_point(|&at| at < (k + 1) * size)).unwrap_or_default();
            for column in own.iter().map(|at| at - k * size) {
                let ([overlap, square], term) =
                    (model.columns.moments(column, &class.weights), model.at.penalty.term(column));
                let centred = (square - overlap * overlap / class.total).max(LEAST_SHARE * square);
                let curvature = (centred + term.l2).max(f64::MIN_POSITIVE);
                class.coordinates.push(Coordinate { column, term, overlap, curvature });
            }
        }
    }

    /// Writes a step that leaves no violation above `goal`, unless that takes more than `most_passes` over the columns.
    pub fn minimise(
        &mut self,
        model: &Model,
        goal: f64,
        most_passes: usize,
        step: &mut [f64],
        rng: &mut Xoshiro256PlusPlus,
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<Effort, Halt> {
        step.fill(0.0);
        let (mut passes, mut last) = (0, f64::INFINITY);
        let worst = loop {
            poll()?;
            self.classes.iter_mut().for_each(|class| class.coordinates.shuffle(rng));
            let worst = (0..self.classes.len()).map(|k| self.sweep(model, k, step)).fold(0.0, f64::max);
            passes += 1;
            if worst <= goal || passes >= most_passes {
                break worst;
            }
            if let [class] = &self.classes[..]
                && worst > SLOW * last
            {
                passes += self.face.minimise(model, class, goal, step, &mut self.response);
                // Sweeps that have been slow stay slow.
                last = 0.0;
            } else {
                last = worst;
            }
        };
        let moving: usize = self.classes.iter().map(|class| class.coordinates.len()).sum();
        Ok(Effort { passes: 1.0 + (passes * moving) as f64 / step.len() as f64, worst })
    }

    /// One visit to each coordinate of a class. Returns the worst violation that it met.
    fn sweep(&mut self, model: &Model, k: usize, step: &mut [f64]) -> f64 {
        let (profile, class, Linearisation { x, grad, .. }) = (model.profile, &mut self.classes[k], model.at);
        let (size, is_coupled) = (model.columns.count(), profile.outputs > 1);
        if is_coupled {
            let relative = class.moved.iter().zip(&self.mean_move).map(|(own, mean)| own - mean);
            let weights = self.shares.iter().zip(&class.probabilities).map(|(s, p)| s * p);
            reset(&mut self.response, weights.zip(relative).map(|(q, u)| q * u));
            reset(&mut self.fresh, self.shares.iter().map(|_| 0.0));
        }
        let place = profile.outputs * size + k;
        let mut intercept = grad.get(place).map_or(0.0, |g| -(g + sum(&self.response)) / class.total);
        let mut worst = 0.0_f64;
        for &Coordinate { column, term, overlap, curvature } in &class.coordinates {
            let at = k * size + column;
            let slope = grad[at] + term.l2 * step[at] + model.columns.dot(column, &self.response) + overlap * intercept;
            let w = x[at] + step[at];
            let best = term.shrink(w - slope / curvature, curvature.recip());
            if best != w && best.is_finite() {
                step[at] = best - x[at];
                intercept -= (best - w) * overlap / class.total;
                worst = worst.max((best - w).abs() * curvature / model.tolerances[column]);
                model.columns.add_weighted_to(column, best - w, &class.weights, &mut self.response);
                if is_coupled {
                    model.columns.add_to(column, best - w, &mut self.fresh);
                }
            }
        }
        if is_coupled {
            let rows = class.moved.iter_mut().zip(&mut self.mean_move).zip(self.fresh.iter().zip(&class.probabilities));
            for ((own, mean), (fresh, p)) in rows {
                (*own, *mean) = (*own + (fresh + intercept), *mean + p * (fresh + intercept));
            }
        }
        if let Some(b) = step.get_mut(place) {
            *b = intercept + if is_coupled { *b } else { 0.0 };
        }
        worst
    }
}
