//! The moves of a noisy flow: the friction with its noise, and a step that Metropolis's test can judge.

use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::flow::equation::{Equation, Phase};
use crate::flow::metric::{Coordinates, Metric};
use crate::geometry::MirrorError;
use crate::vector::{add_scaled, blend, combine};
use crate::{Halt, Mirrored, Problem, UserError};

/// The most coordinates of a Hessian that is not diagonal. It is factored at every step.
const LARGEST_DENSE: usize = 1000;
/// How far x closes on z in a tested step, as ∫e^α. It distorts the speed by 1 %.
const THERMAL_TURN: f64 = 0.5;

/// A point with all that the moves need of it. The force and the momentum are in the dual coordinates.
pub struct Particle {
    pub x: Mirrored,
    pub fun: f64,
    pub force: Vec<f64>,
    pub metric: Rc<Metric>,
    /// u = w − ∇h(x). Without mass it is unused.
    pub momentum: Vec<f64>,
    /// 1, or −1 while the motion is reversed. A refusal reverses it, since unless h is quadratic, −u would not.
    pub direction: f64,
}

pub struct Proposal {
    pub end: Particle,
    /// The probability with which Metropolis's test accepts it.
    pub chance: f64,
}

/// The equation at a temperature.
pub struct Bath<'s> {
    pub equation: Equation<'s>,
    pub temperature: f64,
    pub basis: Coordinates,
}

/// The schedule at one time, with the mass taken into it.
struct Frozen {
    /// e^α/m.
    pull: f64,
    /// m·e^β.
    weight: f64,
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn chance(log_ratio: f64) -> f64 {
    if log_ratio.is_nan() { 0.0 } else { log_ratio.exp().min(1.0) }
}

impl Bath<'_> {
    fn has_mass(&self) -> bool {
        self.equation.mass > 0.0
    }

    fn frozen(&self, t: f64) -> Result<Frozen, UserError> {
        let (at, mass) = (self.equation.schedule.at(t)?, self.equation.mass);
        Ok(Frozen { pull: at.alpha.exp() / mass, weight: mass * at.beta.exp() })
    }

    /// How far the fastest motion turns between two times, where f has this curvature.
    pub fn angle(&self, from: f64, to: f64, curvature: f64) -> Result<f64, UserError> {
        if !self.has_mass() {
            return Ok((self.equation.schedule.kick(from, to)? * curvature).sqrt());
        }
        let Frozen { pull, weight } = self.frozen(0.5 * (from + to))?;
        Ok((to - from) * pull * (weight * curvature).sqrt().max(1.0))
    }

    /// The kinetic energy during a step. Without mass, half of what the step's drift would gain.
    pub fn kinetic(&self, now: &Particle, from: f64, to: f64) -> Result<f64, UserError> {
        Ok(if self.has_mass() {
            0.5 * now.metric.square(&now.momentum) / self.frozen(0.5 * (from + to))?.weight
        } else {
            0.5 * now.metric.square(&now.force) * self.equation.schedule.kick(from, to)?
        })
    }

    pub fn start(&self, problem: &mut Problem, phase: &Phase) -> Result<Option<Particle>, Halt> {
        let x = problem.mirror(&phase.x)?;
        let momentum = self.basis.of_dual(&difference(&phase.w, &x.dual));
        let metric = Metric::at(problem.geometry(), &self.basis, &x.primal, LARGEST_DENSE)?;
        let (fun, force) = (phase.fun, self.basis.of_dual(&phase.grad));
        Ok(metric.map(|metric| Particle { x, fun, force, metric: Rc::new(metric), momentum, direction: 1.0 }))
    }

    /// `now` moved to x, if f and the Hessian of h are regular there.
    fn arrive(&self, problem: &mut Problem, now: &Particle, x: Mirrored) -> Result<Option<Particle>, Halt> {
        let mut grad = vec![0.0; x.primal.len()];
        let fun = problem.value_and_gradient(&x.primal, &mut grad)?;
        let metric = match problem.geometry() {
            _ if !fun.is_finite() => None,
            h if h.is_quadratic() => Some(now.metric.clone()),
            h => Metric::at(h, &self.basis, &x.primal, LARGEST_DENSE)?.map(Rc::new),
        };
        let (force, momentum) = (self.basis.of_dual(&grad), now.momentum.clone());
        Ok(metric.map(|metric| Particle { x, fun, force, metric, momentum, direction: now.direction }))
    }

    /// A normal draw of covariance `variance`·∇²h(x).
    fn noise(&self, problem: &mut Problem, now: &Particle, variance: f64) -> Vec<f64> {
        let size = variance.sqrt();
        let mut noise: Vec<f64> =
            (0..self.basis.len()).map(|_| size * problem.rng.sample::<f64, _>(StandardNormal)).collect();
        now.metric.colour(&mut noise);
        noise
    }

    /// The friction between two times, and the noise that keeps the momentum at the temperature.
    pub fn thermalise(&self, problem: &mut Problem, now: &mut Particle, from: f64, to: f64) -> Result<(), Halt> {
        let Equation { schedule, mass, .. } = self.equation;
        if !self.has_mass() {
            return Ok(());
        }
        let (early, late) = (schedule.at(from)?, schedule.at(to)?);
        let lag = if mass == 1.0 { 0.0 } else { (mass.recip() - 1.0) * schedule.drift(from, to)? };
        let damping = late.gamma - early.gamma + lag;
        let renewed = (-(early.beta - late.beta - 2.0 * damping).exp_m1()).max(0.0);
        let mut momentum = self.noise(problem, now, renewed * self.temperature * mass * late.beta.exp());
        add_scaled(&mut momentum, (-damping).exp(), &now.momentum);
        now.momentum = momentum;
        Ok(())
    }

    /// ∇h*(∇h(x) + `shift`).
    fn shifted(&self, problem: &mut Problem, x: &Mirrored, shift: &[f64]) -> Result<Option<Mirrored>, Halt> {
        let mut z = x.clone();
        self.basis.add_to_dual(shift, &mut z.dual);
        Ok(problem.settle_mirror(&mut z)?.then_some(z))
    }

    /// The step between two times, if it ends where f is defined.
    pub fn propose(
        &self,
        problem: &mut Problem,
        now: &Particle,
        from: f64,
        to: f64,
        is_thermal: bool,
    ) -> Result<Option<Proposal>, Halt> {
        if !self.has_mass() {
            return self.diffuse(problem, now, self.equation.schedule.kick(from, to)?);
        }
        let Frozen { pull, weight } = self.frozen(0.5 * (from + to))?;
        let turn = pull * (to - from);
        let lead = if is_thermal { (turn / THERMAL_TURN).min(1.0) } else { 1.0 };
        self.leapfrog(problem, now, weight, now.direction * turn, lead)
    }

    /// The leapfrog with no friction and the schedule frozen. It keeps volume in (x, u), and is undone by reversing it.
    ///
    /// With a `lead` below 1, z runs ahead of x by only that share of u, and x follows that much faster. This changes
    /// nothing to first order in u, and brings the divergence closer to the quadratic form that the test expects.
    fn leapfrog(
        &self,
        problem: &mut Problem,
        now: &Particle,
        weight: f64,
        turn: f64,
        lead: f64,
    ) -> Result<Option<Proposal>, Halt> {
        let turn = turn / lead;
        let kick = |u: f64, force: f64| u + (0.5 * turn).exp_m1() * (u - lead * weight * force);
        let mut halfway = now.momentum.clone();
        combine(&mut halfway, &now.momentum, &now.force, |u, force| lead * kick(u, force));
        let Some(mut x) = self.shifted(problem, &now.x, &halfway)? else { return Ok(None) };
        blend(&mut x.primal, &now.x.primal, (-turn).exp());
        self.basis.normalise(&mut x.primal);
        if !problem.contains(&x.primal)? {
            return Ok(None);
        }
        problem.geometry().to_dual(&x.primal, &mut x.dual)?;
        add_scaled(&mut halfway, -1.0, &self.basis.of_dual(&difference(&x.dual, &now.x.dual)));
        let Some(mut end) = self.arrive(problem, now, x)? else { return Ok(None) };
        combine(&mut end.momentum, &halfway, &end.force, |u, force| kick(u / lead, force));
        let energy = |at: &Particle| {
            (at.fun - now.fun + 0.5 * at.metric.square(&at.momentum) / weight) / self.temperature
                - 0.5 * at.metric.log_determinant()
        };
        Ok(Some(Proposal { chance: chance(energy(now) - energy(&end)), end }))
    }

    /// A step of mirror Langevin. In the dual point the density is e^(−f/T)·det M.
    fn diffuse(&self, problem: &mut Problem, now: &Particle, kick: f64) -> Result<Option<Proposal>, Halt> {
        let mut shift = self.noise(problem, now, 2.0 * self.temperature * kick);
        add_scaled(&mut shift, -kick, &now.force);
        let Some(x) = self.shifted(problem, &now.x, &shift)? else { return Ok(None) };
        let mut wanted = self.basis.of_dual(&now.x.dual);
        add_scaled(&mut wanted, 1.0, &shift);
        let is_projected = !self.basis.is_kept(&wanted, &x.dual);
        let Some(end) = self.arrive(problem, now, x)? else { return Ok(None) };
        // Minus the logarithm of the density at a point, times that of the step from it.
        let energy = |at: &Particle, sign: f64| {
            let noise: Vec<f64> = shift.iter().zip(&at.force).map(|(shift, g)| sign * shift + kick * g).collect();
            (at.fun - now.fun + at.metric.square(&noise) / (4.0 * kick)) / self.temperature
                - 1.5 * at.metric.log_determinant()
        };
        let chance = if is_projected { 0.0 } else { chance(energy(now, 1.0) - energy(&end, -1.0)) };
        Ok(Some(Proposal { end, chance }))
    }

    /// Puts the particle in `phase`, and returns its velocity. A thermal momentum may point out of the range of ∇h,
    /// so its velocity is taken to first order. Without mass the velocity is the drift.
    pub fn describe(
        &self,
        problem: &mut Problem,
        now: &Particle,
        t: f64,
        is_thermal: bool,
        phase: &mut Phase,
    ) -> Result<Vec<f64>, Halt> {
        let (x, n, at) = (&now.x.primal, now.x.primal.len(), self.equation.schedule.at(t)?);
        phase.fun = now.fun;
        phase.x.copy_from_slice(x);
        phase.w.copy_from_slice(&now.x.dual);
        let (mut rate, mut along) = (-(at.alpha + at.beta).exp(), &now.force);
        if self.has_mass() {
            (rate, along) = (now.direction * self.frozen(t)?.pull, &now.momentum);
            self.basis.add_to_dual(along, &mut phase.w);
            if !is_thermal && let Some(z) = self.shifted(problem, &now.x, along)? {
                return Ok(z.primal.iter().zip(x).map(|(z, x)| rate * (z - x)).collect());
            }
        }
        let (mut dual, mut velocity) = (vec![0.0; n], vec![f64::NAN; n]);
        self.basis.add_to_dual(&along.iter().map(|entry| rate * entry).collect::<Vec<_>>(), &mut dual);
        match problem.geometry().hessian_solve(x, &dual, &mut velocity) {
            Err(MirrorError::User(error)) => Err(error.into()),
            _ => Ok(velocity),
        }
    }
}
