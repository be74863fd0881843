//! Steps that need no tuning.
//!
//! With θ the share of the drift and ΔA the whole kick, a mode of curvature λ is stable while θ·ΔA·λ < 4 − 2θ. Each
//! step is as long as keeps the estimated largest curvature at a fixed share of that limit, under any schedule. The
//! estimate, ‖Δg‖²/⟨Δg, Δx⟩ in the geometry's norm, notices a growing mode while it still holds little energy.
//! A step that raises f is taken back and the flow restarted, so f never rises and resonance cannot build up.

use serde::{Deserialize, Serialize};

use super::{Dynamics, State};
use crate::flow::equation::{Equation, Phase, refusal};
use crate::flow::integrator::Scheme;
use crate::geometry::MirrorError;
use crate::method::parts::slowing::Slowing;
use crate::vector::{combine, dot, dot_difference, max_abs, norm};
use crate::{Halt, Problem, UserError};

/// The share of the stability limit at which the estimated curvature is held.
const LOAD: f64 = 0.5;
/// The estimate falls by this factor in a step that shows less, and by the second until a step has first confirmed it.
const DECAY: (f64, f64) = (0.9, 0.1);
/// It rises by at most this factor in a step, since the quotient can be spurious where f is not convex.
const GROWTH: f64 = 4.0;
/// The first step moves x by about this share of its size.
const FIRST_MOVE: f64 = 1e-3;
/// The rise in f, in units in the last place, that rounding explains.
const ROUNDING: f64 = 8.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Pacing {
    /// The estimate of the largest curvature of f relative to h.
    curvature: f64,
    is_confirmed: bool,
    step: f64,
    slowing: Slowing,
    change: Vec<f64>,
    solved: Vec<f64>,
}

impl Pacing {
    pub fn new(problem: &mut Problem, phase: &mut Phase) -> Result<Self, Halt> {
        let (n, size) = (phase.x.len(), max_abs(&phase.w));
        let curvature = norm(&phase.grad)
            / (FIRST_MOVE * if size > 0.0 && problem.geometry().is_quadratic() { size } else { size.max(1.0) });
        Ok(Self {
            curvature: if curvature.is_normal() { curvature } else { 1.0 },
            is_confirmed: false,
            step: 1.0,
            slowing: Slowing::from(phase.fun),
            change: vec![0.0; n],
            solved: vec![0.0; n],
        })
    }

    pub fn restart(&mut self, fun: f64) {
        self.slowing = Slowing::from(fun);
    }

    /// The length of the step from t, by the secant method on logarithms, in which the load is nearly linear.
    fn length(&mut self, equation: &Equation, t: f64) -> Result<f64, UserError> {
        const ROUNDS: usize = 60;
        const ACCURACY: f64 = 0.02;
        const LONGEST_MOVE: f64 = 10.0;
        let (mut slope, mut last) = (2.0, None::<(f64, f64)>);
        for _ in 0..ROUNDS {
            let (theta, kick) = (equation.drift_share(t, t + self.step)?, equation.schedule.kick(t, t + self.step)?);
            let excess = (theta * kick * self.curvature / (LOAD * (4.0 - 2.0 * theta))).ln();
            if excess.abs() < ACCURACY {
                break;
            }
            let secant = last.map(|(step, before)| (excess - before) / (self.step / step).ln());
            slope = secant.filter(|secant| secant.is_normal() && *secant > 0.0).unwrap_or(slope);
            last = Some((self.step, excess));
            self.step *=
                (-if excess.is_nan() { LONGEST_MOVE } else { excess / slope }.clamp(-LONGEST_MOVE, LONGEST_MOVE)).exp();
        }
        Ok(self.step)
    }

    /// Learns from the change of the gradient over an accepted step.
    fn measure(&mut self, problem: &mut Problem, before: &Phase, after: &Phase) -> Result<(), Halt> {
        combine(&mut self.change, &after.grad, &before.grad, |after, before| after - before);
        let is_solved = match problem.geometry().hessian_solve(&after.z.primal, &self.change, &mut self.solved) {
            Err(MirrorError::User(error)) => return Err(error.into()),
            outcome => outcome.is_ok(),
        };
        let secant = dot_difference(&self.change, &after.x, &before.x);
        let seen = if is_solved && secant > 0.0 { dot(&self.change, &self.solved) / secant } else { 0.0 };
        let least = self.curvature * if self.is_confirmed { DECAY.0 } else { DECAY.1 };
        self.is_confirmed |= seen > least;
        self.curvature = seen.max(least).min(GROWTH * self.curvature).max(f64::MIN_POSITIVE);
        Ok(())
    }
}

/// Takes one step that does not raise f. True if a restart would now do better.
pub(super) fn step(method: &Dynamics, problem: &mut Problem, state: &mut State) -> Result<bool, Halt> {
    let (equation, State { phase, before, stages, t0, pacing }) = (method.equation(problem), state);
    loop {
        let step = pacing.length(&equation, phase.t)?;
        let to = phase.t + step;
        if to == phase.t && pacing.slowing.age == 0 || !pacing.curvature.is_finite() {
            return Err(Halt::stalled("no step lowers the objective"));
        }
        // Just after a singular time only the leapfrog is sound.
        let is_early = equation.mass > 0.0 && equation.schedule.drift(phase.t, to)? > 0.5 * equation.mass;
        let scheme = if is_early { Scheme::Leapfrog } else { method.integrator.scheme };
        let is_taken = to > phase.t && refusal(scheme.advance(&equation, problem, phase, stages, to))?.is_none();
        if is_taken && phase.fun <= before.fun + ROUNDING * f64::EPSILON * before.fun.abs() {
            pacing.measure(problem, before, phase)?;
            return Ok(pacing.slowing.has_slowed(phase.fun));
        }
        if pacing.slowing.age == 0 {
            (pacing.curvature, pacing.is_confirmed) = (GROWTH * pacing.curvature, true);
        } else if is_taken {
            pacing.measure(problem, before, phase)?;
        }
        before.stop(problem)?;
        before.t = *t0;
        phase.copy_from(before);
        pacing.restart(phase.fun);
    }
}
