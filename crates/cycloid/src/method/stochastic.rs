//! Accelerated mirror descent for a noisy gradient (AC-SA; Lan, 2012), in any geometry: Tseng's form with
//! θ = 2/(k + 1) and the kick c·k/2. If E‖noise‖² ≤ σ² and c ≤ 1/(2L), after K steps
//! E f − f* ≤ 4D(x*, x₀)/(c·K(K + 1)) + c·σ²(2K + 1)/6.
//!
//! Without a step, c/2 = r/√Σ k²‖gₖ − gₖ₋₁‖² in the norm of h. The differences measure noise and curvature alike (Kavis, Levy, Bach and
//! Cevher, 2019), and r is the furthest that x has come from the start (Ivgi, Hinder and Carmon, 2023).
//!
//! Where f is noisy, the lowest value is only the luckiest, and the momentum swings x about the minimiser. The answer
//! is then the mean of the points x, weighted by k³. By convexity that at most doubles the bound.

use serde::{Deserialize, Serialize};

use super::settings::{settings, validate};
use super::{Choice, resumable};
use crate::vector::{add_scaled, between, blend, combine, norm, sum};
use crate::{Error, Halt, Iterate, Method, Mirrored, Problem};

settings! {
    /// The method for a noisy gradient, in any geometry. The text form runs variance reduction on a regression instead.
    Stochastic = "stochastic" {
        /// The constant c of the kick c·k/2, in place of one that adapts to the noise.
        "step" step: f64 = positive,
    }
}

/// The first guess at r, as a share of the size of x. It errs low because r can only grow.
const FIRST_RADIUS: f64 = 1e-4;
const MOST_HALVINGS: i32 = 60;
/// The share of a new x in the mean is `AVERAGING`/(k + `AVERAGING` − 1), which weighs it by about k³.
const AVERAGING: f64 = 4.0;
/// The running estimate of f rests on about the last 1/`RECENT` of the run.
const RECENT: f64 = 10.0;
/// The calls that estimate f at the answer, which cut the noise of one call eightfold.
const FINAL_CALLS: usize = 64;

impl Stochastic {
    pub(super) fn with_optional_step(step: Option<f64>) -> Self {
        Self { step }
    }

    fn checked(self) -> Result<Choice<'static>, Error> {
        Ok(Choice::Stochastic { step: self.step })
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    k: usize,
    origin: Mirrored,
    z: Mirrored,
    next_z: Mirrored,
    y: Iterate,
    next: Iterate,
    last_grad: Vec<f64>,
    solved: Vec<f64>,
    radius: f64,
    /// √Σ k²‖gₖ − gₖ₋₁‖².
    variation: f64,
    /// Whether two calls at the start differed.
    has_noise: bool,
    mean: Vec<f64>,
    /// The mean of the recent values.
    level: f64,
}

impl Method for Stochastic {
    type State = State;

    fn name(&self) -> String {
        self.to_string()
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn is_noisy(&self) -> bool {
        true
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        let z = problem.mirror(&now.x)?;
        problem.note_dual(z.dual());
        let size = Some(norm(&now.x)).filter(|&size| size > 0.0).unwrap_or(1.0);
        let (y, mut next, last_grad) = (now.clone(), now.clone(), now.grad.clone());
        problem.uncharged(|problem| next.differentiate(problem))?;
        let (has_noise, level) = (next.fun != now.fun || next.grad != now.grad, now.fun);
        let mut solved = now.grad.clone();
        let variation = problem.dual_norm(&now.x, &now.grad, &mut solved)?.max(f64::MIN_POSITIVE);
        let radius =
            FIRST_RADIUS * size * Some(variation / norm(&solved)).filter(|unit| unit.is_normal()).unwrap_or(1.0);
        Ok(State {
            k: 0,
            origin: z.clone(),
            next_z: z.clone(),
            z,
            y,
            next,
            last_grad,
            solved,
            radius,
            variation,
            has_noise,
            mean: now.x.clone(),
            level,
        })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { k, origin, z, next_z, y, next, last_grad, solved, radius, variation, mean, level, .. } = state;
        *k += 1;
        let (k, theta) = (*k as f64, 2.0 / (*k as f64 + 1.0));
        if k > 1.0 {
            std::mem::swap(last_grad, &mut y.grad);
            combine(&mut y.x, &now.x, z.primal(), |x, z| between(x, z, theta));
            y.differentiate(problem)?;
            if !y.has_grad && !self.is_textbook() {
                problem.reset_mirror(z, &now.x)?;
                y.x.copy_from_slice(&now.x);
                y.differentiate(problem)?;
            }
            add_scaled(last_grad, -1.0, &y.grad);
            *variation = variation.hypot(k * problem.dual_norm(&y.x, last_grad, solved)?);
        }
        let kick = k * self.step.map_or(*radius / *variation, |c| c / 2.0);
        let attempts = if self.is_textbook() { 1 } else { MOST_HALVINGS };
        for halvings in 0..attempts {
            let kick = kick * 0.5_f64.powi(halvings);
            if y.has_grad && problem.mirror_step(z, &y.grad, kick, next_z)? {
                combine(&mut next.x, &now.x, next_z.primal(), |x, z| between(x, z, theta));
                if self.is_textbook() { next.observe(problem) } else { next.evaluate(problem) }?;
                if next.fun.is_finite() {
                    std::mem::swap(z, next_z);
                    now.take_point(next);
                    *radius = radius.max((2.0 * problem.divergence(&now.x, origin)?).sqrt());
                    blend(mean, &now.x, AVERAGING / (k + AVERAGING - 1.0));
                    *level = between(*level, now.fun, RECENT / (k + RECENT - 1.0));
                    problem.note_step(kick);
                    problem.note_dual(z.dual());
                    return Ok(());
                }
            }
        }
        Err(Halt::diverged("a step left the region where f is finite"))
    }

    /// The averaged point. Its value is the mean of fresh calls, or where the budget allows none, of the recent ones.
    fn answer(&self, problem: &mut Problem, state: &State, now: &mut Iterate) -> Result<bool, Halt> {
        if !state.has_noise {
            return Ok(false);
        }
        now.x.copy_from_slice(&state.mean);
        let mut values = Vec::with_capacity(FINAL_CALLS);
        // If only the gradient is noisy, two calls agree.
        while values.len() < FINAL_CALLS && !matches!(values[..], [first, second] if first == second) {
            match problem.uncharged(|problem| problem.value(&now.x)) {
                Err(Halt::Ended(..)) => {
                    (now.fun, now.has_grad) = (state.level, false);
                    return Ok(true);
                }
                value => values.push(value?),
            }
        }
        (now.fun, now.has_grad) = (sum(&values) / values.len() as f64, false);
        Ok(now.fun.is_finite())
    }

    resumable!();
}
