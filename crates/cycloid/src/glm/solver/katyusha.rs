//! Accelerated variance reduction over the rows (Katyusha; Allen-Zhu, 2017), in the geometry of the centred and scaled
//! columns. An iteration is an epoch: the gradient at the snapshot x̃, and 2n sampled rows in batches of b, each with
//!
//! ```text
//! x = τ₁z + τ₂x̃ + (1 − τ₁ − τ₂)y,    ĝ = ∇F(x̃) + ∇fᵢ(x) − ∇fᵢ(x̃),    z = prox(z − ĝ/(3τ₁L)),    y = prox(x − ĝ/(3L)),
//! ```
//!
//! where τ₂ = 1/(2b) and τ₁ = 4τ₂/(e + 4) in epoch e. Without a step, L follows the curvature that the last epoch met,
//! and the epochs start again when one raises f.

use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;

use super::composite;
use crate::descent::line_search::ROUNDING;
use crate::glm::{Data, Profile, Term};
use crate::kernel::loss::Observed;
use crate::method::parts::step_size::with_step;
use crate::operator::{MOST_BLOCK_ROWS, Matrix};
use crate::vector::{add_scaled, dot, sum};
use crate::{Halt, Iterate, Method, Problem};

/// The least batch, which fills the lanes of the loss.
const LEAST_BATCH: usize = 8;
const MOST_CAUTION: f64 = 1e30;

pub(super) struct Katyusha {
    /// 1/(3L), if the user gave it.
    pub step: Option<f64>,
}

/// Its vectors hold, class by class, the coefficients and then the margin at the centre of the columns.
pub(super) struct State {
    /// The rows of a CSC matrix.
    by_rows: Option<Matrix<'static>>,
    /// Rows are drawn in proportion to s·(1 + ‖standardised row‖²), whose mean is `mean_norm`.
    lottery: WeightedAliasIndex<f64>,
    norms: Vec<f64>,
    mean_norm: f64,
    /// The inverse of the metric's diagonal.
    reach: Vec<f64>,
    batch: Batch,
    epoch: f64,
    /// The curvature of the loss, and the factor by which failed epochs have raised it.
    loss_curvature: f64,
    caution: f64,
    y: Vec<f64>,
    z: Vec<f64>,
    next: Iterate,
}

struct Batch {
    rows: Vec<usize>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    /// The slopes at x and at the snapshot.
    slopes: [Vec<f64>; 2],
    curvature: Vec<f64>,
}

/// A proximal step of one variable.
#[derive(Clone, Copy)]
struct Prox {
    length: f64,
    threshold: f64,
    shrink: f64,
    lower: f64,
    upper: f64,
}

impl Prox {
    fn new(Term { l1, l2, lower, upper }: Term, length: f64) -> Self {
        Self { length, threshold: length * l1, shrink: (1.0 + length * l2).recip(), lower, upper }
    }

    fn apply(self, from: f64, slope: f64) -> f64 {
        let moved = from - self.length * slope;
        ((moved - moved.max(-self.threshold).min(self.threshold)) * self.shrink).max(self.lower).min(self.upper)
    }
}

/// x in the variables of the state.
fn centred(profile: &Profile, x: &[f64]) -> Vec<f64> {
    let class = |k: usize| {
        let w = &x[k * profile.columns..][..profile.columns];
        w.iter().copied().chain([x.get(profile.coefficients() + k).map_or(0.0, |b| b + dot(w, &profile.centre))])
    };
    (0..profile.outputs).flat_map(class).collect()
}

impl Batch {
    /// Adds the batch's estimate of ∇F(x) − ∇F(x̃) to `grad`, and returns Σ ℓ″ and Σ ℓ″² at x.
    fn correct(
        &mut self,
        profile: &Profile,
        (data, matrix): (&Data, &Matrix),
        points: [&[f64]; 2],
        grad: &mut [f64],
    ) -> [f64; 2] {
        let (columns, outputs) = (profile.columns, profile.outputs);
        self.targets.iter_mut().zip(&self.rows).for_each(|(y, &i)| *y = data.target[i]);
        for (point, slopes) in points.into_iter().zip(&mut self.slopes).rev() {
            for (k, class) in point.chunks_exact(columns + 1).enumerate() {
                let intercept = class[columns] - dot(&class[..columns], &profile.centre);
                for (z, &i) in slopes.iter_mut().skip(k).step_by(outputs).zip(&self.rows) {
                    let offset = data.offset.as_ref().map_or(0.0, |offset| offset[i * outputs + k]);
                    *z = matrix.row_dot(i, &class[..columns]) + intercept + offset;
                }
            }
            data.family.differentiate(Observed { y: &self.targets, s: &self.weights }, slopes, &mut self.curvature);
        }
        let [own, snapshot] = &mut self.slopes;
        add_scaled(own, -1.0, snapshot);
        for (k, grad) in grad.chunks_exact_mut(columns + 1).enumerate() {
            let changes = own.iter().skip(k).step_by(outputs);
            changes.clone().zip(&self.rows).for_each(|(&c, &i)| matrix.add_row(i, c, &mut grad[..columns]));
            let total: f64 = changes.sum();
            add_scaled(grad, -total, &profile.centre);
            grad[columns] += total;
        }
        let loss_curvature = |(h, s): (&[f64], &f64)| match h {
            [h] => h / s,
            _ => h.iter().map(|p| 2.0 * p * (1.0 - p)).fold(0.0, f64::max),
        };
        let curvatures = self.curvature.chunks_exact(outputs).zip(&self.weights).map(loss_curvature);
        curvatures.fold([0.0; 2], |[first, second], h| [first + h, second + h * h])
    }
}

impl Katyusha {
    /// Leaves the next snapshot in `state.next`, and returns the curvature that the epoch met.
    fn epoch(&self, problem: &mut Problem, state: &mut State, now: &Iterate) -> Result<f64, Halt> {
        let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
        let State { by_rows, lottery, norms, mean_norm, reach, batch, y, z, .. } = state;
        let (size, steps) = (batch.rows.len(), (2 * profile.summary.rows).div_ceil(batch.rows.len()));
        let anchor = 0.5 / size as f64;
        let (momentum, usual) =
            (4.0 * anchor / (state.epoch + 4.0), 3.0 * state.caution * state.loss_curvature * *mean_norm);
        let step = self.step.unwrap_or(usual.recip());

        // The gradient of the loss at the snapshot, and what each step's proximal map does to each variable.
        let (snapshot, mut base) = (centred(&profile, &now.x), vec![0.0; y.len()]);
        for (at, place) in profile.places().enumerate() {
            let (k, j) = (at / profile.block_size(), at % profile.block_size());
            let intercept = now.grad.get(profile.coefficients() + k).unwrap_or(&0.0);
            let own = |i: usize| {
                now.grad[i] - profile.centre.get(j).map_or(0.0, |c| c * intercept + penalty.term(j).l2 * now.x[i])
            };
            base[at] = place.map_or(0.0, own);
        }
        let term = |j: usize| if j < profile.columns { penalty.term(j) } else { Term::FREE };
        let prox = |step: f64| -> Vec<Prox> {
            reach
                .iter()
                .enumerate()
                .map(|(at, reach)| Prox::new(term(at % profile.block_size()), step * reach))
                .collect()
        };
        let (short, long) = (prox(step), prox(step / momentum));

        let (mut x, mut grad, mut total, mut curvatures) = (y.clone(), y.clone(), vec![0.0; y.len()], [0.0; 2]);
        for taken in 0..steps {
            if taken.is_multiple_of(64) {
                problem.poll()?;
            }
            for (row, weight) in batch.rows.iter_mut().zip(&mut batch.weights) {
                *row = lottery.sample(&mut problem.rng);
                *weight = *mean_norm / (norms[*row] * size as f64);
            }
            for (x, ((z, snapshot), y)) in x.iter_mut().zip(z.iter().zip(&snapshot).zip(&*y)) {
                *x = momentum * z + anchor * snapshot + (1.0 - momentum - anchor) * y;
            }
            grad.copy_from_slice(&base);
            let data = super::local(problem).0;
            let met =
                batch.correct(&profile, (data, by_rows.as_ref().unwrap_or(&data.matrix)), [&x, &snapshot], &mut grad);
            add_scaled(&mut curvatures, 1.0, &met);
            z.iter_mut().zip(&grad).zip(&long).for_each(|((z, &g), &map)| *z = map.apply(*z, g));
            y.iter_mut().zip(&x).zip(&grad).zip(&short).for_each(|(((y, &x), &g), &map)| *y = map.apply(x, g));
            add_scaled(&mut total, 1.0 / steps as f64, y);
        }
        problem.counts.njev += 2;
        for (k, class) in total.chunks_exact(profile.block_size()).enumerate() {
            let (w, next) = (&class[..profile.columns], &mut state.next.x);
            let entries = next[k * profile.columns..].iter_mut().zip(w).zip(penalty.terms());
            entries.for_each(|((to, w), term)| *to = w.clamp(term.lower, term.upper));
            next.get_mut(profile.coefficients() + k)
                .into_iter()
                .for_each(|b| *b = class[w.len()] - dot(w, &profile.centre));
        }
        Ok(curvatures[1] / curvatures[0])
    }
}

impl Method for Katyusha {
    type State = State;

    fn name(&self) -> String {
        with_step("stochastic", self.step)
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let profile = composite(problem).profile().clone();
        let (data, threads) = super::local(problem);
        let inverse: Vec<f64> = profile.spread.iter().map(|&s| if s > 0.0 { s.recip() } else { 0.0 }).collect();
        // A sparse row is measured from 0, and its distance from the centre is at most that plus the centre's own.
        let unshifted =
            profile.centre.iter().zip(&profile.shift).zip(&inverse).map(|((c, s), inverse)| (c - s).powi(2) * inverse);
        let (rest, mut norms) =
            (1.0 + unshifted.sum::<f64>(), data.matrix.row_norms(&profile.shift, &inverse, threads));
        norms.iter_mut().for_each(|norm| *norm += rest);
        let chances: Vec<f64> = norms.iter().enumerate().map(|(i, norm)| norm * data.weights().of(i)).collect();
        let mean_norm = sum(&chances) / profile.weight;
        let lottery =
            WeightedAliasIndex::new(chances).map_err(|error| Halt::stalled(format!("no row can be drawn: {error}")))?;
        // A batch has as many entries as there are columns, so that the dense vectors do not outweigh sparse rows.
        let size = profile.columns * data.matrix.rows() / data.matrix.entries().max(1);
        let size = (4 * size).clamp(LEAST_BATCH, MOST_BLOCK_ROWS).min(profile.summary.rows.isqrt());
        let (line, table) = (vec![0.0; size], vec![0.0; size * profile.outputs]);
        let (slopes, point) = ([table.clone(), table.clone()], centred(&profile, &now.x));
        Ok(State {
            by_rows: (!data.matrix.has_row_blocks()).then(|| data.matrix.with_row_blocks()),
            lottery,
            norms,
            mean_norm,
            reach: inverse.iter().copied().chain([f64::from(profile.intercept)]).cycle().take(point.len()).collect(),
            batch: Batch { rows: vec![0; size], targets: line.clone(), weights: line, slopes, curvature: table },
            epoch: 0.0,
            loss_curvature: profile.usual_curvature(),
            caution: 1.0,
            y: point.clone(),
            z: point,
            next: now.clone(),
        })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let loss_curvature = self.epoch(problem, state, now)?;
        state.next.differentiate(problem)?;
        if self.is_textbook() || state.next.fun <= now.fun + ROUNDING * now.fun.abs() {
            now.take_point(&mut state.next);
            (state.epoch, state.loss_curvature) =
                (state.epoch + 1.0, if loss_curvature.is_normal() { loss_curvature } else { state.loss_curvature });
            state.caution = (0.9 * state.caution).max(1.0);
            return Ok(());
        }
        // Without momentum to blame, the steps were too long.
        if state.epoch == 0.0 {
            state.caution = (4.0 * state.caution).min(MOST_CAUTION);
        }
        state.y = centred(composite(problem).profile(), &now.x);
        (state.z, state.epoch) = (state.y.clone(), 0.0);
        Ok(())
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(format!("{}: Katyusha in the geometry of the centred and scaled columns", self.name()))
    }
}
