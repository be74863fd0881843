//! The Lagrangian, its action, its Legendre transform, and the Lyapunov function.
//!
//! A flow of mass m belongs to the Bregman Lagrangian with (α − log m, β + log m, γ + (1/m − 1)∫e^α), so everything
//! here holds for any mass above 0.

use super::equation::Phase;
use super::integrator::Stages;
use super::{Dynamics, Flow, System, Trajectory, check_times};
use crate::error::{require, require_length};
use crate::schedule::{Scaling, alpha_rate};
use crate::vector::{add_scaled, all_finite, between, combine, dot_difference, max_abs};
use crate::{Error, Halt};

/// Below this mass the lag term of the Lyapunov function, which is O(m), is smaller than its own rounding error.
const NEGLIGIBLE_MASS: f64 = 1e-8;
/// An integral along a flow is taken over ever more times, until it changes by this share of its size.
const SETTLED: f64 = 1e-6;
/// Each round multiplies the times by this much, from the first number of them until they hold the second of numbers.
const REFINEMENT: usize = 4;
const FEWEST_TIMES: usize = 64;
const MOST_NUMBERS: usize = 1 << 24;

/// The two parts of the extended Hamiltonian along a trajectory. On the exact flow their sum is 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Energies {
    /// H(x, r, t).
    pub hamiltonian: Vec<f64>,
    /// The energy that is conjugate to time, −H(t₀) − ∫∂H/∂t dt.
    pub conjugate: Vec<f64>,
}

/// ∫ from the first time to each, of the piecewise cubic through the values.
fn running_integral(times: &[f64], values: &[f64]) -> Vec<f64> {
    let piece = |i: usize| {
        let first = i.saturating_sub(1).min(times.len().saturating_sub(4));
        let nodes = first..times.len().min(first + 4);
        let basis = |j: usize, t: f64| {
            nodes.clone().filter(|&k| k != j).map(|k| (t - times[k]) / (times[j] - times[k])).product::<f64>()
        };
        let cubic = |t: f64| nodes.clone().map(|j| values[j] * basis(j, t)).sum::<f64>();
        let (middle, radius) = (0.5 * (times[i] + times[i + 1]), 0.5 * (times[i + 1] - times[i]));
        radius * (cubic(middle - radius / 3_f64.sqrt()) + cubic(middle + radius / 3_f64.sqrt()))
    };
    let mut totals = vec![0.0; times.len()];
    (1..times.len()).for_each(|i| totals[i] = totals[i - 1] + piece(i - 1));
    totals
}

struct Hamiltonian {
    kinetic: f64,
    potential: f64,
}

impl System<'_, '_> {
    /// The schedule with the mass taken into it. Under ideal scaling γ becomes γ/m.
    fn scaling(&self, t: f64) -> Result<Scaling, Halt> {
        let (schedule, mass) = (self.equation.schedule, self.equation.mass);
        require!(mass > 0.0, "a flow without mass has no Lagrangian and no Hamiltonian");
        let mut at = schedule.at(t)?;
        require!(at.is_finite(), "the schedule {} is not finite at t = {t}", schedule.name());
        if mass != 1.0 {
            let origin = if schedule.is_singular(0.0)? { 1.0 } else { 0.0 };
            let pulled =
                if at.leak() == 0.0 { at.gamma } else { schedule.at(origin)?.gamma + schedule.drift(origin, t)? };
            at.gamma += (mass.recip() - 1.0) * pulled;
            at.gamma_rate += (mass.recip() - 1.0) * at.alpha.exp();
            (at.alpha, at.beta) = (at.alpha - mass.ln(), at.beta + mass.ln());
        }
        Ok(at)
    }

    /// Rest at a point inside the domain, with f there. `paired` is a velocity or a momentum to go with it.
    fn phase(&mut self, x: &[f64], paired: &[f64], t: f64) -> Result<Phase, Halt> {
        require!(
            paired.len() == x.len() && all_finite(paired),
            "x has {} entries, and needs as many finite ones beside it",
            x.len()
        );
        require!(
            self.problem.contains(x)?,
            "at t = {t} the point is outside the domain {}",
            self.problem.domain().name()
        );
        let mut phase = Phase::at_rest(self.problem, x, t)?;
        phase.fun = self.problem.value(x)?;
        Ok(phase)
    }

    /// The state with the velocity v: z = x + e^(−α)v. Its anchor is ∇h(x).
    fn moving(&mut self, x: &[f64], v: &[f64], t: f64) -> Result<(Phase, Scaling), Halt> {
        let (mut phase, at) = (self.phase(x, v, t)?, self.scaling(t)?);
        add_scaled(&mut phase.z.primal, (-at.alpha).exp(), v);
        require!(
            self.problem.contains(&phase.z.primal)?,
            "at t = {t} the point x + exp(-alpha) v is outside the domain"
        );
        self.problem.geometry().to_dual(&phase.z.primal, &mut phase.w)?;
        Ok((phase, at))
    }

    /// The state with the momentum r: w = ∇h(x) + e^(−γ)r.
    fn carrying(&mut self, x: &[f64], r: &[f64], t: f64) -> Result<(Phase, Scaling), Halt> {
        let (mut phase, at) = (self.phase(x, r, t)?, self.scaling(t)?);
        add_scaled(&mut phase.w, (-at.gamma).exp(), r);
        phase.settle(self.problem).map_err(|stop| stop.at(t, "take a smaller momentum"))?;
        Ok((phase, at))
    }

    /// Moves `phase` to the i-th time of a trajectory.
    fn load(&mut self, path: &Trajectory, i: usize, phase: &mut Phase) -> Result<(), Halt> {
        let at = i * phase.x.len()..(i + 1) * phase.x.len();
        (phase.t, phase.fun) = (path.t[i], path.fun[i]);
        phase.x.copy_from_slice(&path.x[at.clone()]);
        phase.w.copy_from_slice(&path.w[at]);
        phase.settle(self.problem).map_err(|stop| stop.at(path.t[i], "is this a trajectory of the same flow?"))
    }

    /// h(y) − h(z) − ⟨w, y − z⟩, which is D(y, z) unless a projection has stopped z at the boundary.
    fn divergence(&mut self, y: &[f64], phase: &Phase) -> Result<f64, Halt> {
        let normal: Vec<f64> = phase.w.iter().zip(&phase.z.dual).map(|(w, dual)| w - dual).collect();
        Ok(self.problem.divergence(y, &phase.z)? - dot_difference(&normal, y, &phase.z.primal))
    }

    fn lagrangian(&mut self, x: &[f64], v: &[f64], t: f64) -> Result<f64, Halt> {
        let (phase, at) = self.moving(x, v, t)?;
        let kinetic = self.problem.geometry().divergence(&phase.z.primal, x, &phase.anchor)?;
        Ok((at.alpha + at.gamma).exp() * kinetic - (at.alpha + at.beta + at.gamma).exp() * phase.fun)
    }

    /// The kinetic part of H is e^(α+γ) D*(w, ∇h(x)), and D*(w, ∇h(x)) = D(x, z).
    fn hamiltonian(&mut self, phase: &Phase, at: Scaling) -> Result<Hamiltonian, Halt> {
        let kinetic = self.divergence(&phase.x, phase)?;
        Ok(Hamiltonian {
            kinetic: (at.alpha + at.gamma).exp() * kinetic,
            potential: (at.alpha + at.beta + at.gamma).exp() * phase.fun,
        })
    }

    fn is_singular_start(&self, i: usize, t: f64) -> Result<bool, Halt> {
        Ok(i == 0 && self.equation.schedule.is_singular(t)?)
    }

    /// e^β, which at a singular start is its limit.
    fn weight_of_objective(&self, path: &Trajectory, i: usize) -> Result<f64, Halt> {
        /// Shares of the first interval, so small that a regular β has not changed between them.
        const EARLY: [f64; 2] = [1e-10, 1e-9];
        /// A β that rises by more than this between them falls to −∞ at the start.
        const SINGULAR_RISE: f64 = 1e-3;
        let (schedule, t) = (self.equation.schedule, path.t[i]);
        if self.dynamics == Dynamics::Accelerated && self.is_singular_start(i, t)? {
            let beta =
                |share: f64| schedule.at(t + share * path.t.get(1).map_or(1.0, |next| next - t)).map(|at| at.beta);
            let (first, second) = (beta(EARLY[0])?, beta(EARLY[1])?);
            return Ok(if second - first > SINGULAR_RISE { 0.0 } else { first.exp() });
        }
        Ok(if self.dynamics == Dynamics::Accelerated { schedule.at(t)?.beta.exp() } else { t - path.t[0] })
    }
}

fn first_point(path: &Trajectory) -> Result<&[f64], Error> {
    let is_whole = path.x.len() == path.dimension() * path.t.len()
        && path.w.len() == path.x.len()
        && path.fun.len() == path.t.len();
    path.points()
        .next()
        .filter(|_| is_whole)
        .ok_or_else(|| Error::Input("the trajectory is empty or incomplete".into()))
}

impl Flow<'_> {
    /// The Bregman Lagrangian, e^(α+γ) (D(x + e^(−α)v, x) − e^β f(x)).
    pub fn lagrangian(&mut self, x: &[f64], v: &[f64], t: f64) -> Result<f64, Error> {
        self.with_system(x, |system| system.lagrangian(x, v, t))
    }

    /// The integral of the Lagrangian along any path, given by its position and velocity at each of the `times`,
    /// one point after another. The quadrature is cubic, and a singular start counts as 0.
    pub fn action(&mut self, times: &[f64], x: &[f64], v: &[f64]) -> Result<f64, Error> {
        let values = self.lagrangians(times, x, v)?;
        Ok(running_integral(times, &values)[times.len() - 1])
    }

    /// The action of a trajectory of this flow. Under the adaptive solver it does not depend on how many times that has.
    pub fn action_of(&mut self, path: &Trajectory) -> Result<f64, Error> {
        Ok(self.integral(path, |flow, path| flow.lagrangians(&path.t, &path.x, &path.v))?[path.t.len() - 1])
    }

    /// The integral from the first time of a trajectory to each. A flow with fixed steps or noise is known only at its
    /// own times. Any other is followed again between them.
    fn integral(
        &mut self,
        path: &Trajectory,
        integrand: fn(&mut Self, &Trajectory) -> Result<Vec<f64>, Error>,
    ) -> Result<Vec<f64>, Error> {
        let (start, mut totals) = (first_point(path)?, running_integral(&path.t, &integrand(self, path)?));
        if self.parsed_integrator()?.is_some() || self.temperature > 0.0 || path.t.len() == 1 {
            return Ok(totals);
        }
        let is_singular = self.with_system(start, |system| system.is_singular_start(0, path.t[0]))?;
        let v0 = path.v.get(..start.len()).filter(|_| !is_singular).map(<[f64]>::to_vec);
        let mut parts = REFINEMENT.max(FEWEST_TIMES / path.t.len());
        while parts * path.x.len() <= MOST_NUMBERS {
            let cuts = path
                .t
                .array_windows()
                .flat_map(|&[a, b]| (0..parts).map(move |k| between(a, b, k as f64 / parts as f64)));
            let times: Vec<f64> = cuts.chain(path.t.last().copied()).collect();
            let own = std::mem::replace(&mut self.v0, v0.clone());
            let dense = self.run(start, &times);
            self.v0 = own;
            let dense = dense?;
            require!(dense.success(), "the flow could not be followed between its times: {}", dense.message);
            let all = running_integral(&times, &integrand(self, &dense)?);
            let finer: Vec<f64> = all.iter().step_by(parts).copied().collect();
            let slack = SETTLED * max_abs(&all);
            let is_settled = finer.iter().zip(&totals).all(|(new, old)| (new - old).abs() <= slack);
            (totals, parts) = (finer, parts * REFINEMENT);
            if is_settled || !all_finite(&totals) {
                break;
            }
        }
        Ok(totals)
    }

    fn lagrangians(&mut self, times: &[f64], x: &[f64], v: &[f64]) -> Result<Vec<f64>, Error> {
        check_times(times)?;
        let n = x.len() / times.len();
        require!(
            n > 0 && x.len() == n * times.len() && v.len() == x.len(),
            "x and v must each have a point for every time"
        );
        self.with_system(&x[..n], |system| {
            let mut values = Vec::with_capacity(times.len());
            for (i, ((x, v), &t)) in x.chunks_exact(n).zip(v.chunks_exact(n)).zip(times).enumerate() {
                values.push(if system.is_singular_start(i, t)? { 0.0 } else { system.lagrangian(x, v, t)? });
            }
            Ok(values)
        })
    }

    /// The Legendre transform: the momentum r = e^γ (∇h(x + e^(−α)v) − ∇h(x)) that belongs to a velocity.
    pub fn momentum_of(&mut self, x: &[f64], v: &[f64], t: f64) -> Result<Vec<f64>, Error> {
        self.with_system(x, |system| {
            let (phase, at) = system.moving(x, v, t)?;
            Ok(phase.w.iter().zip(&phase.anchor).map(|(w, anchor)| at.gamma.exp() * (w - anchor)).collect())
        })
    }

    /// The inverse of [`momentum_of`](Self::momentum_of), which is ∂H/∂r.
    pub fn velocity_of(&mut self, x: &[f64], r: &[f64], t: f64) -> Result<Vec<f64>, Error> {
        self.with_system(x, |system| {
            let (mut phase, at) = system.carrying(x, r, t)?;
            combine(&mut phase.anchor, &phase.z.primal, x, |z, x| at.alpha.exp() * (z - x));
            Ok(phase.anchor)
        })
    }

    /// The Bregman Hamiltonian, e^(α+γ) (D*(∇h(x) + e^(−γ)r, ∇h(x)) + e^β f(x)).
    pub fn hamiltonian(&mut self, x: &[f64], r: &[f64], t: f64) -> Result<f64, Error> {
        self.with_system(x, |system| {
            let (phase, at) = system.carrying(x, r, t)?;
            let Hamiltonian { kinetic, potential } = system.hamiltonian(&phase, at)?;
            Ok(kinetic + potential)
        })
    }

    /// The Hamiltonian and the energy conjugate to time, along a trajectory of this flow.
    pub fn energies(&mut self, path: &Trajectory) -> Result<Energies, Error> {
        let (hamiltonian, _) = self.hamiltonians(path)?;
        let gains = self.integral(path, |flow, path| Ok(flow.hamiltonians(path)?.1))?;
        Ok(Energies { conjugate: gains.iter().map(|gained| -hamiltonian[0] - gained).collect(), hamiltonian })
    }

    /// H and ∂H/∂t at each time.
    fn hamiltonians(&mut self, path: &Trajectory) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let start = first_point(path)?;
        self.with_system(start, |system| {
            let (mut hamiltonian, mut change) = (vec![0.0; path.t.len()], vec![0.0; path.t.len()]);
            let mut phase = Phase::at_rest(system.problem, start, 0.0)?;
            for (i, &t) in path.t.iter().enumerate().skip(usize::from(system.is_singular_start(0, path.t[0])?)) {
                system.load(path, i, &mut phase)?;
                system.problem.geometry().to_dual(&phase.x, &mut phase.anchor)?;
                let at = system.scaling(t)?;
                let Hamiltonian { kinetic, potential } = system.hamiltonian(&phase, at)?;
                let along = |dual: &[f64]| dot_difference(dual, &phase.z.primal, &phase.x);
                let momentum_times_velocity = (at.alpha + at.gamma).exp() * (along(&phase.w) - along(&phase.anchor));
                hamiltonian[i] = kinetic + potential;
                change[i] = (alpha_rate(system.equation.schedule, t)? + at.gamma_rate) * hamiltonian[i]
                    + at.beta_rate * potential
                    - at.gamma_rate * momentum_times_velocity;
            }
            Ok((hamiltonian, change))
        })
    }

    /// E = D(x*, z) + ((1 − m)/m) D(x, z) + e^β (f(x) − f(x*)) along a trajectory of this flow. For a convex f, ideal
    /// scaling and a mass of at most 1 it never rises. `strongly-convex` multiplies it by μe^(√μ t). The gradient
    /// and mirror flows have t − t₀ for e^β, and the rescaled flow has E = f(x) − f(x*).
    pub fn lyapunov(&mut self, path: &Trajectory, x_star: &[f64]) -> Result<Vec<f64>, Error> {
        let start = first_point(path)?;
        require_length!(x_star.len(), start.len(), "x_star has {} entries, but x has {}", x_star.len(), start.len());
        self.with_system(start, |system| {
            system.problem.stay_interior = false;
            let (f_star, mass) = (system.problem.value(x_star)?, system.equation.mass);
            require!(f_star.is_finite(), "x_star must be a point of the domain where the objective is finite");
            let mut phase = Phase::at_rest(system.problem, start, 0.0)?;
            let energy = |i: usize| {
                system.load(path, i, &mut phase)?;
                if system.equation.rescaling != 0.0 {
                    return Ok(phase.fun - f_star);
                }
                let mut energy =
                    system.divergence(x_star, &phase)? + system.weight_of_objective(path, i)? * (phase.fun - f_star);
                if mass >= NEGLIGIBLE_MASS && mass != 1.0 {
                    energy += (1.0 - mass) / mass * system.divergence(&phase.x, &phase)?;
                }
                Ok(energy * system.equation.schedule.lyapunov_weight(phase.t)?.map_or(1.0, f64::exp))
            };
            (0..path.t.len()).map(energy).collect()
        })
    }

    /// One step of the [`integrator`](Self::integrator), forwards or backwards, from the position x and the dual point
    /// w at the time `from`. Returns both at the time `to`. For `symplectic` the map is canonical in (e^γ x, w).
    pub fn advance(&mut self, x: &[f64], w: &[f64], from: f64, to: f64) -> Result<(Vec<f64>, Vec<f64>), Error> {
        require!(all_finite(&[from, to]) && from != to, "a step needs two different finite times, not {from} and {to}");
        self.with_system(x, |system| {
            let unnamed = || Error::Input("a single step needs the integrator euler, runge-kutta or symplectic".into());
            let (scheme, mut phase) = (system.integrator.ok_or_else(unnamed)?.scheme, system.phase(x, w, from)?);
            phase.w.copy_from_slice(w);
            let System { problem, equation, .. } = system;
            let outcome = equation.differentiate(problem, &mut phase);
            let outcome =
                outcome.and_then(|()| scheme.advance(equation, problem, &mut phase, &mut Stages::new(x.len()), to));
            outcome.map_err(|stop| stop.at(to, "shorten the step"))?;
            Ok((phase.x, phase.w))
        })
    }
}
