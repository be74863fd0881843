//! Accelerated mirror descent for a noisy gradient (AC-SA; Lan, 2012), in any geometry: Tseng's form with
//! θ = 2/(k + 1) and the kick c·k/2. If E‖noise‖² ≤ σ² and c ≤ 1/(2L), after K steps
//! E f − f* ≤ 4D(x*, x₀)/(c·K(K + 1)) + c·σ²(2K + 1)/6.
//!
//! Without a step, c/2 = r/√Σ k²‖gₖ − gₖ₋₁‖² in the norm of h. The differences measure noise and curvature alike (Kavis, Levy, Bach and
//! Cevher, 2019), and r is the furthest that x has come from the start (Ivgi, Hinder and Carmon, 2023).

use serde::{Deserialize, Serialize};

use super::parts::step_size::with_step;
use super::{AnyMethod, Choice, Spelling, erased, resumable};
use crate::spec::Entry;
use crate::vector::{add_scaled, between, combine, norm};
use crate::{Halt, Iterate, Method, Mirrored, Problem};

pub(super) const SPELLING: Spelling = Entry {
    name: "stochastic",
    keys: &["step"],
    build: |spec| Ok(Choice::Stochastic { step: spec.positive("step")? }),
};

/// The first guess at r, as a share of the size of x. It errs low because r can only grow.
const FIRST_RADIUS: f64 = 1e-4;
const MOST_HALVINGS: i32 = 60;

/// Variance reduction over the rows of a data model, or else the method for a noisy gradient.
pub(super) fn choose(problem: &mut Problem, step: Option<f64>) -> AnyMethod<'static> {
    crate::glm::solver::over_rows(problem, step).unwrap_or_else(|| erased(Noisy { step }))
}

struct Noisy {
    step: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct State {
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
}

impl Method for Noisy {
    type State = State;

    fn name(&self) -> String {
        with_step("stochastic", self.step)
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn is_noisy(&self) -> bool {
        true
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let z = problem.mirror(&now.x)?;
        let size = Some(norm(&now.x)).filter(|&size| size > 0.0).unwrap_or(1.0);
        let (y, next, last_grad) = (now.clone(), now.clone(), now.grad.clone());
        let mut solved = now.grad.clone();
        let variation = problem.dual_norm(&now.x, &now.grad, &mut solved)?.max(f64::MIN_POSITIVE);
        let radius =
            FIRST_RADIUS * size * Some(variation / norm(&solved)).filter(|unit| unit.is_normal()).unwrap_or(1.0);
        Ok(State { k: 0, origin: z.clone(), next_z: z.clone(), z, y, next, last_grad, solved, radius, variation })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let State { k, origin, z, next_z, y, next, last_grad, solved, radius, variation } = state;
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
            if y.has_grad && problem.mirror_step(z, &y.grad, kick * 0.5_f64.powi(halvings), next_z)? {
                combine(&mut next.x, &now.x, next_z.primal(), |x, z| between(x, z, theta));
                next.evaluate(problem)?;
                if next.fun.is_finite() {
                    std::mem::swap(z, next_z);
                    now.take_point(next);
                    *radius = radius.max((2.0 * problem.divergence(&now.x, origin)?).sqrt());
                    return Ok(());
                }
            }
        }
        Err(Halt::diverged("a step left the region where f is finite"))
    }

    resumable!();
}
