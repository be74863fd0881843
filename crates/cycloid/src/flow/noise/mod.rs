//! The flow at a temperature T, whose stationary law is e^(−f/T) in every geometry and under every schedule.
//!
//! The momentum u = w − ∇h(x) receives as much noise as the friction takes away, which holds it at the normal law of
//! covariance T·e^β·∇²h(x). Without mass the same balance gives mirror Langevin, dw = −∇f dA + √(2T∇²h(x)) dB(A).
//!
//! Unless h is quadratic, the flow's kinetic energy is a divergence and not that law's quadratic form, and the noise
//! alone would leave x with a different law. So once the flow has lost its first energy, every step must pass
//! Metropolis's test, which removes the step's own error too. Until then the test would only refuse the transient.

mod moves;

use rand::RngExt;

use super::integration::Integration;
use super::metric::Coordinates;
use crate::schedule::{Polynomial, Scaling};
use crate::vector::{combine, dot_difference};
use crate::{Error, Halt, Schedule, UserError};
use moves::{Bath, Particle};

/// The angle ωδ of a step, and its greatest ∫e^α; without mass, its kick times the curvature is the square.
const ANGLE: f64 = 0.2;
/// The first step, as a share of the first interval. Each is at most twice the last, until the curvature is known.
const FIRST_STEP: f64 = 1e-4;
const FIRST_STEPS: usize = 20;
/// During the transient the estimate of the curvature falls by at most this factor in a step.
const DECAY: f64 = 0.9;
/// An energy is thermal up to T times the number of coordinates plus this.
const THERMAL: f64 = 10.0;
/// Where f is flat its gradient does not tell the energy that is left, so this many slow steps end the transient too.
const CALM_STEPS: usize = 300;
/// A step of the transient is too long if f gains this many times the energy that there was to give.
const RUNAWAY: f64 = 10.0;
const MOST_HALVINGS: usize = 40;
/// The steps shorten until the test refuses no more than this share.
const REFUSALS: f64 = 0.05;
/// After k tested steps, one more has the weight 2/(k + `INERTIA`) in the tuning, which so fades and biases nothing.
const INERTIA: f64 = 40.0;

/// The default schedule, held from the time at which its bound e^(−β) has fallen to the temperature. Its friction
/// would otherwise fade, and the flow would never forget its start.
pub(super) struct Held {
    since: f64,
}

impl Held {
    pub fn at_temperature(temperature: f64) -> Self {
        Self { since: 2.0 / temperature.sqrt() }
    }

    /// The part of an interval before the hold, and the length of the rest.
    fn split(&self, a: f64, b: f64) -> (f64, f64, f64) {
        (a.min(self.since), b.min(self.since), b.max(self.since) - a.max(self.since))
    }
}

impl Schedule for Held {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let at = Polynomial::NESTEROV.at(t.min(self.since))?;
        if t <= self.since {
            return Ok(at);
        }
        // The friction on x is γ̇ + β̇/2, all of which is now γ̇.
        let friction = at.gamma_rate + 0.5 * at.beta_rate;
        Ok(Scaling::new([at.alpha, at.beta, at.gamma + friction * (t - self.since)], [0.0, friction]))
    }

    fn name(&self) -> String {
        format!("{}, held from t = {}", Polynomial::NESTEROV.name(), self.since as f32)
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        let (a, b, held) = self.split(a, b);
        Ok(Polynomial::NESTEROV.drift(a, b)? + held * self.at(self.since)?.alpha.exp())
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        let ((a, b, held), last) = (self.split(a, b), self.at(self.since)?);
        Ok(Polynomial::NESTEROV.kick(a, b)? + held * (last.alpha + last.beta).exp())
    }
}

/// The choice of steps, and whether they are tested.
struct Tuning {
    /// The user's step, which is never exceeded.
    given: Option<f64>,
    /// The curvature of f relative to h.
    curvature: f64,
    /// The longest next step of the transient.
    longest: f64,
    /// The factor by which refusals have shortened the steps.
    caution: f64,
    is_tested: bool,
    /// The steps since the start, or since the test began.
    steps: usize,
    calm_steps: usize,
}

impl Tuning {
    /// The end of the next step: an even share of the way to the time that is `due`.
    fn next_time(&self, bath: &Bath, t: f64, due: f64, interval: f64) -> Result<f64, UserError> {
        let mut step = self.given.unwrap_or(interval).min(self.longest);
        // A step that the user gave is shortened only just after a singular time.
        let (curvature, caution) = if self.given.is_some() { (0.0, 1.0) } else { (self.curvature, self.caution) };
        let most = if self.given.is_some() && self.is_tested { 1.0 } else { ANGLE };
        for _ in 0..MOST_HALVINGS {
            let angle = bath.angle(t, t + step, curvature)?;
            if angle <= most {
                break;
            }
            step *= (0.95 * most / angle).max(0.1);
        }
        let steps = ((due - t) * caution / step).ceil();
        Ok(if steps <= 1.0 { due } else { t + (due - t) / steps })
    }

    fn learn(&mut self, seen: Option<f64>, refusal: f64) {
        self.steps += 1;
        if !self.is_tested {
            self.curvature = seen.map_or(self.curvature, |seen| seen.max(DECAY * self.curvature));
            return;
        }
        let weight = 2.0 / (self.steps as f64 + INERTIA);
        if let Some(seen) = seen.filter(|_| refusal < 1.0) {
            // Near a wall the curvature has heavy tails, which a few refusals pay for.
            let seen = if self.curvature > 0.0 { seen.min(3.0 * self.curvature) } else { seen };
            self.curvature += weight * (seen - self.curvature);
        }
        self.caution = (self.caution * (weight * (refusal / REFUSALS - 1.0)).exp()).max(1.0);
    }

    fn begin_testing(&mut self) {
        (self.is_tested, self.steps, self.longest) = (true, 0, f64::INFINITY);
    }

    /// Ends the transient if the kinetic energy, and the potential energy that the gradient shows, are thermal.
    fn watch_transient(&mut self, now: &Particle, kinetic: f64, thermal: f64) {
        self.calm_steps = if kinetic <= thermal { self.calm_steps + 1 } else { 0 };
        let is_low = now.metric.square(&now.force) <= 2.0 * self.curvature * thermal;
        if self.calm_steps >= CALM_STEPS || (self.calm_steps > 0 && is_low && self.steps >= FIRST_STEPS) {
            self.begin_testing();
        }
    }
}

/// ‖Δ∇f‖/‖Δx‖ in the norms of h.
fn curvature_between(now: &Particle, next: &Particle) -> Option<f64> {
    let mut change = now.force.clone();
    combine(&mut change, &next.force, &now.force, |next, now| next - now);
    let along = |dual: &[f64]| dot_difference(dual, &next.x.primal, &now.x.primal);
    let length = along(&next.x.dual) - along(&now.x.dual);
    Some((now.metric.square(&change) / length).sqrt()).filter(|seen| seen.is_finite())
}

/// Follows the noisy flow from the state of `integration` to its last time.
pub(super) fn solve(integration: &mut Integration, temperature: f64, step: Option<f64>) -> Result<(), Halt> {
    let basis = Coordinates::of(integration.problem.domain(), integration.phase.x.len())?;
    let bath = Bath { equation: integration.equation, temperature, basis };
    let Some(mut now) = bath.start(integration.problem, &integration.phase)? else {
        let name = integration.problem.geometry().name();
        return Err(
            Error::Input(format!("the geometry {name} has a singular Hessian at the start; start elsewhere")).into()
        );
    };
    let thermal = temperature * (bath.basis.len() as f64 + THERMAL);
    let mut tuning = Tuning {
        given: step,
        curvature: 0.0,
        longest: FIRST_STEP * (integration.times[1] - integration.times[0]),
        caution: 1.0,
        is_tested: false,
        steps: 0,
        calm_steps: 0,
    };
    let (mut t, mut halvings) = (integration.phase.t, 0);
    while let Some(due) = integration.due(integration.end()) {
        let interval = due - integration.times[integration.path.t.len() - 1];
        let to = tuning.next_time(&bath, t, due, interval)?;
        if to <= t {
            return Err(integration.breakdown(t, &now.x.primal, None));
        }
        let (middle, before) = (0.5 * (t + to), now.momentum.clone());
        bath.thermalise(integration.problem, &mut now, t, middle)?;
        let (kinetic, proposal) =
            (bath.kinetic(&now, t, to)?, bath.propose(integration.problem, &now, t, to, tuning.is_tested)?);
        let seen = proposal.as_ref().and_then(|proposal| curvature_between(&now, &proposal.end));
        if tuning.is_tested {
            let chance = proposal.as_ref().map_or(0.0, |proposal| proposal.chance);
            match proposal {
                Some(proposal) if integration.problem.rng.random::<f64>() < chance => now = proposal.end,
                _ => now.direction = -now.direction,
            }
            tuning.learn(seen, 1.0 - chance);
        } else if let Some(proposal) = proposal.filter(|it| it.end.fun - now.fun <= RUNAWAY * (kinetic + thermal)) {
            (now, halvings, tuning.longest) = (proposal.end, 0, 2.0 * (to - t));
            tuning.learn(seen, 0.0);
            tuning.watch_transient(&now, kinetic, thermal);
        } else {
            (now.momentum, halvings, tuning.longest) = (before, halvings + 1, 0.5 * (to - t));
            // A wall that no step gets past is one that the noise has pushed it against.
            if halvings > MOST_HALVINGS / 4 {
                tuning.begin_testing();
            }
            continue;
        }
        bath.thermalise(integration.problem, &mut now, middle, to)?;
        t = to;
        if t == due {
            let velocity = bath.describe(integration.problem, &now, t, tuning.is_tested, &mut integration.phase)?;
            integration.path.push(t, &integration.phase, &velocity);
        }
        integration.watch(t, &now.x.primal)?;
    }
    Ok(())
}
