//! The flow for a small mass, by exponential collocation (Hochbruck and Ostermann, 2010).
//!
//! On the clock σ = ∫e^α the only stiff part is m dx/dσ = z − x, which is linear and scalar. Within a step z and
//! dw/dσ are polynomials in σ, for which x and w are known exactly; their values at the nodes are found by
//! iteration. No Jacobian is needed, and the cost does not grow as m tends to 0.

use std::f64::consts::PI;

use super::equation::{Rates, Stop, refusal};
use super::integration::Integration;
use crate::Halt;
use crate::vector::{add_scaled, scale};

/// Chebyshev and Lobatto's points, both ends included.
const NODES: usize = 9;
/// The size on [0, 1] of the last Chebyshev term of a polynomial whose leading coefficient is 1.
const LAST_TERM: f64 = 2.0 / (1 << (2 * (NODES - 1))) as f64;
/// An iteration that needs more sweeps than this is cheaper with a shorter step.
const MAX_SWEEPS: usize = 12;

/// A vector for each node, or for each power of the share u of the step.
type Table = [Vec<f64>; NODES];

struct Collocation {
    t: f64,
    x: Vec<f64>,
    w: Vec<f64>,
    /// ∫e^α over the step, and the share of it at each node.
    length: f64,
    shares: [f64; NODES],
    /// The coefficients of z and of dw/dσ.
    z: Table,
    force: Table,
    /// w at the nodes.
    duals: Table,
    velocity: Vec<f64>,
}

/// Turns values at the nodes into the coefficients of the powers of u (Björck and Pereyra, 1970).
fn interpolate(shares: &[f64; NODES], table: &mut Table) {
    for k in 1..NODES {
        for j in (k..NODES).rev() {
            let (before, after) = table.split_at_mut(j);
            add_scaled(&mut after[0], -1.0, &before[j - 1]);
            scale(&mut after[0], (shares[j] - shares[j - k]).recip());
        }
    }
    for k in (0..NODES - 1).rev() {
        for j in k..NODES - 1 {
            let (before, after) = table.split_at_mut(j + 1);
            add_scaled(&mut before[j], -shares[k], &after[0]);
        }
    }
}

/// ψₖ = s∫₀¹ e^(−s(1−r)) rᵏ dr: how much of a rise as uᵏ in z has reached x after s relaxation times.
fn responses(s: f64) -> [f64; NODES] {
    /// Above this the recurrence ψₖ = 1 − kψₖ₋₁/s is stable upwards, and below it the series is short.
    const CROSSOVER: f64 = NODES as f64;
    const SERIES_TERMS: u32 = 50;
    let mut psi = [-(-s).exp_m1(); NODES];
    for k in 1..NODES {
        psi[k] = if s > CROSSOVER {
            1.0 - k as f64 * psi[k - 1] / s
        } else {
            let terms = (0..SERIES_TERMS).map(f64::from).scan(1.0, |power, j| {
                let term = *power / (k as f64 + j + 1.0);
                *power *= s / (j + 1.0);
                Some(term)
            });
            s * (-s).exp() * terms.sum::<f64>()
        };
    }
    psi
}

/// What holds at the start of a step, which every attempt at it shares.
struct Opening {
    z: Vec<f64>,
    /// dw/dσ.
    force: Vec<f64>,
}

impl Collocation {
    fn dual_at(&self, u: f64, out: &mut [f64]) {
        out.copy_from_slice(&self.w);
        (1..).zip(&self.force).for_each(|(k, force)| add_scaled(out, self.length * u.powi(k) / f64::from(k), force));
    }

    /// Sets x, and dx/dσ in a form that does not divide a rounded z − x by the mass.
    fn position_at(&mut self, u: f64, mass: f64, out: &mut [f64]) {
        let (sigma, s) = (self.length * u, self.length * u / mass);
        let (psi, remaining) = (responses(s), (-s).exp());
        for (i, (out, velocity)) in out.iter_mut().zip(&mut self.velocity).enumerate() {
            let lag = remaining * (self.z[0][i] - self.x[i]);
            (*out, *velocity) = (self.z[0][i] - lag, lag / mass);
        }
        for k in 1..NODES {
            let power = u.powi(k as i32);
            add_scaled(out, power * psi[k], &self.z[k]);
            add_scaled(&mut self.velocity, power * k as f64 * psi[k - 1] / sigma, &self.z[k]);
        }
    }

    /// Solves the step that ends at `to`, and returns its error in units of the tolerance.
    fn attempt(&mut self, integration: &mut Integration, to: f64, opening: &Opening) -> Result<f64, Stop> {
        let (equation, tolerance, absolute) =
            (integration.equation, integration.tolerance, integration.absolute_tolerances());
        let mut rates = [Rates::default(); NODES];
        self.length = equation.schedule.drift(self.t, to)?;
        for (j, rates) in rates.iter_mut().enumerate().skip(1) {
            let t = self.t + (to - self.t) * 0.5 * (1.0 - (PI * j as f64 / (NODES - 1) as f64).cos());
            (*rates, self.shares[j]) = (equation.rates(t)?, equation.schedule.drift(self.t, t)? / self.length);
        }
        // The first guess freezes the gradient.
        let opening_weight = equation.rates(self.t).map(|rates| rates.push / rates.pull)?;
        for (j, force) in self.force.iter_mut().enumerate() {
            force.copy_from_slice(&opening.force);
            scale(force, if j == 0 { 1.0 } else { rates[j].push / rates[j].pull / opening_weight });
        }
        let relative = |absolute: f64, error: f64, value: f64| error.abs() / (absolute + tolerance * value.abs());
        for sweep in 0..MAX_SWEEPS {
            interpolate(&self.shares, &mut self.force);
            self.z[0].copy_from_slice(&opening.z);
            let mut change: f64 = 0.0;
            for j in 1..NODES {
                self.dual_at(self.shares[j], &mut integration.phase.w);
                let changes = integration.phase.w.iter().zip(&self.duals[j]).zip(&self.w);
                change = changes.fold(change, |most, ((new, old), w)| {
                    most.max(relative(absolute.w, new - old, w.abs().max(new.abs())))
                });
                self.duals[j].copy_from_slice(&integration.phase.w);
                integration.phase.settle(integration.problem)?;
                self.z[j].copy_from_slice(&integration.phase.z.primal);
            }
            interpolate(&self.shares, &mut self.z);
            if sweep > 0 && change <= 1.0 {
                let (last, reach) = (NODES - 1, (self.length / equation.mass).min(1.0));
                let error = |i: usize| {
                    let (x, w) = (
                        self.x[i].abs().max(integration.phase.z.primal[i].abs()),
                        self.w[i].abs().max(self.duals[last][i].abs()),
                    );
                    relative(absolute.x, reach * self.z[last][i], x).max(relative(
                        absolute.w,
                        self.length * self.force[last][i] / NODES as f64,
                        w,
                    ))
                };
                return Ok(LAST_TERM * (0..self.x.len()).map(error).fold(0.0, f64::max));
            }
            self.force[0].copy_from_slice(&opening.force);
            for (j, &rates) in rates.iter().enumerate().skip(1) {
                self.position_at(self.shares[j], equation.mass, &mut integration.phase.x);
                integration.phase.w.copy_from_slice(&self.duals[j]);
                integration.force(rates, &mut self.force[j])?;
                scale(&mut self.force[j], rates.pull.recip());
            }
        }
        Ok(f64::INFINITY)
    }

    /// Puts the state at a time within the solved step into the phase of `integration`.
    fn load(&mut self, integration: &mut Integration, t: f64) -> Result<(), Stop> {
        let u = integration.equation.schedule.drift(self.t, t)? / self.length;
        (integration.phase.t, integration.phase.fun) = (t, f64::NAN);
        self.dual_at(u, &mut integration.phase.w);
        self.position_at(u, integration.equation.mass, &mut integration.phase.x);
        scale(&mut self.velocity, integration.equation.rates(t)?.pull);
        Ok(())
    }

    /// Takes the state of `integration` as the start of a step, with z and dw/dσ there.
    fn open(&mut self, integration: &mut Integration, Opening { z, force }: &mut Opening) -> Result<(), Stop> {
        self.t = integration.phase.t;
        self.x.copy_from_slice(&integration.phase.x);
        self.w.copy_from_slice(&integration.phase.w);
        integration.derivative(&mut self.velocity, force)?;
        scale(force, integration.equation.rates(self.t)?.pull.recip());
        z.copy_from_slice(&integration.phase.z.primal);
        Ok(())
    }

    fn accept(&mut self, integration: &mut Integration, to: f64, opening: &mut Opening) -> Result<(), Stop> {
        while let Some(due) = integration.due(to) {
            self.load(integration, due)?;
            integration.record(Some(&self.velocity))?;
        }
        self.load(integration, to)?;
        self.open(integration, opening)?;
        integration.learn_sizes(&self.x, &self.w);
        Ok(integration.watch(to, &self.x)?)
    }
}

/// Continues from the state of `integration` to its last time.
pub(super) fn solve(integration: &mut Integration, mut step: f64) -> Result<(), Halt> {
    /// The next step is this share of the one that would just meet the tolerance, and within this factor of the last.
    const SAFETY: f64 = 0.8;
    const MOST_GROWTH: f64 = 2.0;
    /// After a failure, the allowed growth recovers by this factor in each step.
    const RECOVERY: f64 = 1.05;
    /// A step is stretched by up to this factor to reach the end.
    const STRETCH: f64 = 1.01;
    /// The shortest step, relative to t, that rounding leaves meaningful.
    const SHORTEST_STEP: f64 = 100.0 * f64::EPSILON;
    let zeros = || vec![0.0; integration.problem.dimension()];
    let table = || std::array::from_fn(|_| zeros());
    let (x, w, velocity, mut opening) = (zeros(), zeros(), zeros(), Opening { z: zeros(), force: zeros() });
    let (z, force, duals) = (table(), table(), table());
    let mut solver = Collocation { t: 0.0, x, w, length: 0.0, shares: [0.0; NODES], z, force, duals, velocity };
    let (start, end) = (integration.times[0], integration.end());
    solver.open(integration, &mut opening).map_err(|stop| stop.at(start, "start elsewhere"))?;
    // Growth is slow just after a failure, since the iteration fails abruptly where the error gives no warning.
    let mut greatest_growth = MOST_GROWTH;
    while solver.t < end {
        let (to, mut error) = (if solver.t + STRETCH * step >= end { end } else { solver.t + step }, f64::INFINITY);
        let refused = refusal(solver.attempt(integration, to, &opening).map(|measured| error = measured))?;
        let ideal_growth = SAFETY * error.powf(-1.0 / (NODES - 1) as f64);
        step = (to - solver.t) * ideal_growth.max(MOST_GROWTH.recip()).min(greatest_growth);
        if error <= 1.0 {
            solver.accept(integration, to, &mut opening).map_err(|stop| stop.at(to, "lower rtol"))?;
            greatest_growth = (RECOVERY * greatest_growth).min(MOST_GROWTH);
        } else if step <= SHORTEST_STEP * solver.t.abs() || !step.is_normal() {
            return Err(integration.breakdown(solver.t, &solver.x, refused));
        } else {
            greatest_growth = 1.0;
        }
    }
    Ok(())
}
