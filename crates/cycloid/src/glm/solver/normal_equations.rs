//! Least squares along a path, from one reading of the rows.
//!
//! The loss is its own Taylor series around an anchor, so the Gram matrix gives its value and gradient anywhere. Their
//! rounding grows with the distance from the anchor and is charged to the gap. If that keeps the gap open, the rows are
//! read again and the anchor moves to the present point, which is iterative refinement.

use std::sync::Arc;

use super::gram_model::{GramModel, Linearisation};
use super::{MOST_IDLE, composite, give_up, simplify};
use crate::descent::{Stall, noise};
use crate::glm::ridge::RidgeGram;
use crate::glm::{Continuation, Evaluation, Profile, Regulariser, Repair};
use crate::vector::{add_scaled, dot};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// An entry of the Gram matrix is known to this share of the sizes of its two columns.
const GRAM_ROUNDING: f64 = 64.0 * f64::EPSILON;
/// A loss below this share of the terms that it is summed from has lost too many digits, and is read from the rows.
const LEAST_SHARE: f64 = 1e-6;

pub(super) struct NormalEquations;

pub(super) struct State {
    continuation: Arc<Continuation>,
    stall: Stall,
}

/// The loss as a quadratic, in a metric's variables.
struct Quadratic {
    gram: GramModel,
    /// For a path of ridges, whose one decomposition serves every l2.
    spectrum: Option<RidgeGram>,
    anchor: Vec<f64>,
    loss: f64,
    gradient: Vec<f64>,
    /// The root mean square of each variable's column.
    sizes: Vec<f64>,
}

/// The point, and the gradient of the smooth part, in a metric's variables.
fn shifted(profile: &Profile, now: &Iterate) -> [Vec<f64>; 2] {
    let [mut x, mut grad] = [(); 2].map(|()| vec![0.0; profile.block_size()]);
    profile.shift_point(&now.x, &mut x);
    profile.shift_gradient(&now.grad, &mut grad);
    [x, grad]
}

impl Quadratic {
    fn new(problem: &mut Problem, now: &Iterate) -> Result<Self, Halt> {
        let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
        let block = composite(problem).gram(&now.x)?;
        let sizes = block.iter().step_by(profile.block_size() + 1).map(|square| square.sqrt()).collect();
        let spectrum = RidgeGram::new(&block, &profile, &penalty, composite(problem).continuation().fits);
        let gram = GramModel::of_block(&block, profile.intercept);
        let mut quadratic = Self { gram, spectrum, anchor: Vec::new(), loss: 0.0, gradient: Vec::new(), sizes };
        quadratic.move_anchor(&profile, &penalty, now);
        Ok(quadratic)
    }

    /// `now` must have been read from the rows.
    fn move_anchor(&mut self, profile: &Profile, penalty: &Regulariser, now: &Iterate) {
        [self.anchor, self.gradient] = shifted(profile, now);
        let w = &now.x[..profile.columns];
        penalty.add_ridge(&mut self.gradient, -1.0, w);
        self.loss = now.fun - penalty.value(w);
    }

    /// The loss at a point, and a bound on the size of the margins' move from the anchor.
    fn evaluate(&self, profile: &Profile, point: &[f64], x: &[f64]) -> (Evaluation, f64) {
        let (mut moved, mut gradient) = (point.to_vec(), point.to_vec());
        add_scaled(&mut moved, -1.0, &self.anchor);
        self.gram.multiply(&moved, &mut gradient);
        let loss = self.loss + dot(&self.gradient, &moved) + 0.5 * dot(&gradient, &moved);
        add_scaled(&mut gradient, 1.0, &self.gradient);
        let of_intercept = gradient[profile.columns];
        add_scaled(&mut gradient, of_intercept, &profile.shift);
        gradient.truncate(x.len());
        let distance = moved.iter().zip(&self.sizes).map(|(d, size)| d.abs() * size).sum();
        (Evaluation { x: x.to_vec(), loss, mean_square_slope: 2.0 * loss, gradient, is_exact: true }, distance)
    }

    /// The greatest size of a column that varies, in its standard deviations.
    fn largest_size(&self, profile: &Profile) -> f64 {
        let varying = self.sizes.iter().zip(&profile.spread).filter(|(_, spread)| **spread > 0.0);
        varying.map(|(size, spread)| size / spread.sqrt()).fold(1.0, f64::max)
    }
}

impl Method for NormalEquations {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        now.outlook = Outlook::Unfinished;
        Ok(State { continuation: composite(problem).continuation(), stall: Stall::after(MOST_IDLE) })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        state.continuation.clone().with_workspace(|kept: &mut Option<Quadratic>| {
            let quadratic = match kept {
                Some(quadratic) => quadratic,
                none => none.insert(Quadratic::new(problem, now)?),
            };
            state.step(problem, quadratic, now)
        })
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: active-set steps on the normal equations".into())
    }
}

impl State {
    fn step(&mut self, problem: &mut Problem, quadratic: &mut Quadratic, now: &mut Iterate) -> Result<(), Halt> {
        let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
        let (continuation, is_refining) = (&self.continuation, now.k > 0);
        if is_refining {
            continuation.forget();
            now.differentiate(problem)?;
            quadratic.move_anchor(&profile, &penalty, now);
        }
        let [mut point, grad] = shifted(&profile, now);
        let mut step = grad.clone();
        match quadratic.spectrum.as_ref().filter(|_| penalty.is_smooth() && !is_refining) {
            Some(spectrum) => spectrum.newton_step(penalty.strength.l2, &mut step),
            None => {
                quadratic.gram.set_ridge(&penalty);
                let at = Linearisation { x: &point, grad: &grad, penalty: &penalty };
                quadratic.gram.minimise(at, 1.0, &mut step, &mut || problem.poll())?;
            }
        }
        if self.stall.has_ceased(now.fun, noise(problem, now), dot(&step, &grad).abs()) {
            return give_up(problem, now);
        }
        add_scaled(&mut point, 1.0, &step);
        for (w, term) in point[..profile.columns].iter_mut().zip(penalty.terms()) {
            *w = w.clamp(term.lower, term.upper);
        }
        profile.unshift_point(&point, &mut now.x);
        let (evaluation, distance) = quadratic.evaluate(&profile, &point, &now.x);
        let keeps_digits = evaluation.loss > LEAST_SHARE * quadratic.loss.max(distance * distance);
        if !keeps_digits || composite(problem).needs_precision(&now.x) || now.k > 1 {
            now.differentiate(problem)?;
            quadratic.move_anchor(&profile, &penalty, now);
            now.outlook = Outlook::Expects(0.0);
            return Ok(());
        }
        // Centring the slopes, which is the intercept's Newton step, costs the rows the square of its slope.
        let of_intercept = evaluation.gradient.get(profile.columns).copied().unwrap_or(0.0);
        let repair = Repair {
            slope: evaluation.gradient.clone(),
            slack: GRAM_ROUNDING * distance * quadratic.largest_size(&profile),
            chi_squared: of_intercept * of_intercept + GRAM_ROUNDING * distance * distance,
            ..Repair::default()
        };
        continuation.remember(evaluation);
        now.differentiate(problem)?;
        if penalty.has_unpenalised() {
            now.outlook = Outlook::Expects(0.0);
        } else if let Some(bound) = composite(problem).bound_from(&now.x, now.fun, &repair) {
            problem.raise_bound(bound);
        }
        Ok(())
    }
}
