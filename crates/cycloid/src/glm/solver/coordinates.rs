//! Shuffled coordinate descent on the Newton model of a regression, class by class.
//!
//! Each move of a coefficient carries along the move that keeps its intercept optimal, which is as good as centring
//! the column and leaves it sparse.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::Halt;
use crate::glm::{Data, Profile, Regulariser};
use crate::operator::Columns;
use crate::vector::sum;

/// The sweeps end when the worst violation that one meets is this share of the first one's.
const REDUCTION: f64 = 0.1;
const MOST_SWEEPS: usize = 100;
/// The least share of a column's curvature that centring may leave, below which it is rounding.
const LEAST_SHARE: f64 = 1e-12;

/// The quadratic model around `x`, with the penalty.
pub(super) struct Model<'a> {
    pub profile: &'a Profile,
    /// That of these columns.
    pub penalty: &'a Regulariser,
    pub columns: &'a Columns,
    pub x: &'a [f64],
    pub grad: &'a [f64],
    /// As the loss leaves it, rows × outputs.
    pub curvature: &'a [f64],
    /// A violation that is small enough.
    pub goal: f64,
}

struct Coordinate {
    column: usize,
    /// Σ h·a, and the curvature along the move.
    overlap: f64,
    bend: f64,
}

#[derive(Default)]
struct Class {
    coordinates: Vec<Coordinate>,
    /// Each row's share h of the curvature in its own margin, and their sum.
    bends: Vec<f64>,
    total: f64,
    /// For softmax: each row's probability, and the move of its margin.
    probabilities: Vec<f64>,
    moved: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Descent {
    classes: Vec<Class>,
    /// The change of each row's slope in the present class, but for the part of the intercept's last move.
    response: Vec<f64>,
    /// For softmax: each row's share of the weight, the mean move of its margins, and this sweep's move of one.
    shares: Vec<f64>,
    mean_move: Vec<f64>,
    fresh: Vec<f64>,
}

fn reset(vector: &mut Vec<f64>, values: impl Iterator<Item = f64>) {
    vector.clear();
    vector.extend(values);
}

impl Descent {
    /// Gathers the curvatures for these coefficients, which are in ascending order.
    pub fn prepare(&mut self, model: &Model, data: &Data, moving: &[usize]) {
        let (profile, rows) = (model.profile, data.matrix.rows());
        let (size, share) = (model.x.len() / profile.outputs - usize::from(profile.intercept), profile.weight.recip());
        let coupled = 0..if profile.outputs > 1 { rows } else { 0 };
        self.classes.resize_with(profile.outputs, Class::default);
        reset(&mut self.response, (0..rows).map(|_| 0.0));
        reset(&mut self.shares, coupled.clone().map(|i| share * data.weights().of(i)));
        reset(&mut self.mean_move, coupled.clone().map(|_| 0.0));
        for (k, class) in self.classes.iter_mut().enumerate() {
            reset(&mut class.bends, (0..rows).map(|i| share * data.hessian_entry(model.curvature, i, (k, k))));
            reset(&mut class.probabilities, coupled.clone().map(|i| model.curvature[i * profile.outputs + k]));
            reset(&mut class.moved, coupled.clone().map(|_| 0.0));
            class.total = if profile.intercept { sum(&class.bends).max(f64::MIN_POSITIVE) } else { f64::INFINITY };
            class.coordinates.clear();
            for column in moving.iter().filter(|&&at| at / size == k).map(|at| at % size) {
                let [overlap, square] = model.columns.moments(column, &class.bends);
                let bend = (square - overlap * overlap / class.total).max(LEAST_SHARE * square)
                    + model.penalty.term(column).l2;
                class.coordinates.push(Coordinate { column, overlap, bend: bend.max(f64::MIN_POSITIVE) });
            }
        }
    }

    /// Writes the step, and returns the passes over the columns that it took.
    pub fn minimise(
        &mut self,
        model: &Model,
        step: &mut [f64],
        rng: &mut Xoshiro256PlusPlus,
        poll: &mut dyn FnMut() -> Result<(), Halt>,
    ) -> Result<f64, Halt> {
        step.fill(0.0);
        let (mut goal, mut sweeps) = (0.0, 0);
        while sweeps < MOST_SWEEPS {
            poll()?;
            self.classes.iter_mut().for_each(|class| class.coordinates.shuffle(rng));
            let worst = (0..self.classes.len()).map(|k| self.sweep(model, k, step)).fold(0.0, f64::max);
            if sweeps == 0 {
                goal = f64::max(REDUCTION * worst, 0.5 * model.goal);
            }
            sweeps += 1;
            if worst <= goal {
                break;
            }
        }
        let moving: usize = self.classes.iter().map(|class| class.coordinates.len()).sum();
        Ok(3.0 + (sweeps * moving) as f64 / model.x.len() as f64)
    }

    /// One visit to each coordinate of a class. Returns the worst violation that it met.
    fn sweep(&mut self, model: &Model, k: usize, step: &mut [f64]) -> f64 {
        let (profile, class) = (model.profile, &mut self.classes[k]);
        let (size, is_coupled) =
            (model.x.len() / profile.outputs - usize::from(profile.intercept), profile.outputs > 1);
        if is_coupled {
            let relative = class.moved.iter().zip(&self.mean_move).map(|(own, mean)| own - mean);
            let weights = self.shares.iter().zip(&class.probabilities).map(|(s, p)| s * p);
            reset(&mut self.response, weights.zip(relative).map(|(q, u)| q * u));
            reset(&mut self.fresh, self.shares.iter().map(|_| 0.0));
        }
        let place = profile.outputs * size + k;
        let mut intercept = model.grad.get(place).map_or(0.0, |g| -(g + sum(&self.response)) / class.total);
        let mut worst = 0.0_f64;
        for &Coordinate { column, overlap, bend } in &class.coordinates {
            let (at, term) = (k * size + column, model.penalty.term(column));
            let slope =
                model.grad[at] + term.l2 * step[at] + model.columns.dot(column, &self.response) + overlap * intercept;
            let w = model.x[at] + step[at];
            let best = term.shrink(w - slope / bend, bend.recip());
            if best != w && best.is_finite() {
                step[at] = best - model.x[at];
                intercept -= (best - w) * overlap / class.total;
                worst = worst.max((best - w).abs() * bend);
                model.columns.add_weighted_to(column, best - w, &class.bends, &mut self.response);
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
        step.get_mut(place).into_iter().for_each(|b| *b = intercept + if is_coupled { *b } else { 0.0 });
        worst
    }
}
