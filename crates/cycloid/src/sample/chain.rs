//! One chain, and its moves. All but textbook mirror Langevin are made of three exact flows in z = A⁻¹w:
//! the kick B, v −= τ∇W; the drift A, z += τv; and the friction O, v = e^(−Γτ)v + √(1 − e^(−2Γτ))ξ.

use std::cell::RefCell;
use std::mem::swap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::chart::{Chart, Point};
use super::dual::Dual;
use super::metric::Metric;
use super::scheme::{Kind, Scheme};
use super::tails;
use crate::vector::{add_scaled, dot, scale};
use crate::{Error, Halt, Objective, Reason};

/// An error in the energy beyond this means that the integrator has blown up.
const DIVERGENCE: f64 = 1000.0;
/// A trajectory's length and its step vary by these shares, so that no frequency resonates with them.
const LENGTH_JITTER: f64 = 0.35;
const STEP_JITTER: f64 = 0.15;
/// This share of the trajectories take steps down to `SHORTEST_STEP` times the usual, to get out of stiff corners.
const CAUTIOUS_SHARE: f64 = 0.06;
const SHORTEST_STEP: f64 = 0.05;
/// The same share of single steps, which need many more tries to cross such a corner.
const CAUTIOUS_SINGLES: f64 = 0.3;
/// How fast the level of Metropolis's test drifts in the adjusted underdamped sampler.
const LEVEL_DRIFT: f64 = 0.02;
/// Chains start up to this far from the start in each coordinate of z, so that their agreement means something.
const DISPERSION: f64 = 2.0;
/// The most that dispersion may raise the energy, for each variable.
const DISPERSION_ENERGY: f64 = 100.0;
/// Enough halvings or doublings to reach from 1 to either end of the useful range of floating point.
const MOST_HALVINGS: usize = 400;

/// What the chains share, which stays fixed while they run.
pub struct Dynamics<'c> {
    pub chart: &'c Chart,
    pub scheme: Scheme,
    pub metric: Metric,
    pub friction: f64,
    /// The mean duration of a trajectory of `auto`.
    pub duration: f64,
    pub most_steps: usize,
}

/// A chain's access to the potential, and the test for interruption that precedes each call.
pub struct Oracle<'o> {
    pub objective: &'o mut dyn Objective,
    pub interrupted: &'o mut dyn FnMut() -> bool,
    /// The user's geometry, if the potential is that of its dual point.
    pub dual: Option<&'o RefCell<Dual>>,
}

/// A point with its position and gradient in z. Only differences of z matter.
#[derive(Clone, Default)]
pub struct State {
    pub point: Point,
    pub z: Vec<f64>,
    pub force: Vec<f64>,
}

/// How a move went.
#[derive(Clone, Copy, Default)]
pub struct Move {
    /// The probability of acceptance that the integrator's error allows, by which the step is tuned.
    pub accuracy: f64,
    pub is_accepted: bool,
    pub has_diverged: bool,
}

pub struct Chain {
    pub now: State,
    trial: State,
    v: Vec<f64>,
    last_v: Vec<f64>,
    shift: Vec<f64>,
    /// The leapfrog's step.
    pub step: f64,
    /// In [−1, 1]; its size is the uniform number of Metropolis's test.
    level: f64,
    rng: Xoshiro256PlusPlus,
    pub nfev: usize,
    pub njev: usize,
}

impl Chain {
    pub fn new(n: usize, step: f64, seeds: &mut Xoshiro256PlusPlus) -> Self {
        let mut rng = Xoshiro256PlusPlus::from_rng(seeds);
        let zeros = vec![0.0; n];
        let now = State { point: Point::at(&zeros), z: zeros.clone(), force: zeros.clone() };
        let level = rng.random_range(-1.0..1.0);
        Self {
            trial: now.clone(),
            now,
            v: zeros.clone(),
            last_v: zeros.clone(),
            shift: zeros,
            step,
            level,
            rng,
            nfev: 0,
            njev: 0,
        }
    }

    /// Starts at `w0`, or if the step is to be tuned, at a random point around it.
    pub fn start(&mut self, dynamics: &Dynamics, oracle: &mut Oracle, w0: &[f64]) -> Result<(), Halt> {
        self.trial.point.w.copy_from_slice(w0);
        self.evaluate(dynamics, oracle)?;
        swap(&mut self.now, &mut self.trial);
        if !self.now.point.energy.is_finite() {
            let f = self.now.point.f;
            let fault =
                if f.is_finite() { "the gradient is not finite".into() } else { format!("the potential is {f}") };
            return Err(Error::Input(format!("{fault} at the start; start where the density is positive")).into());
        }
        self.refresh(f64::INFINITY);
        if dynamics.scheme.step.is_some() {
            return Ok(());
        }
        let offset: Vec<f64> = w0.iter().map(|_| self.rng.random_range(-DISPERSION..DISPERSION)).collect();
        dynamics.metric.apply(&offset, &mut self.shift);
        for halvings in 0..MOST_HALVINGS as i32 {
            self.trial.point.w.copy_from_slice(w0);
            add_scaled(&mut self.trial.point.w, 0.5_f64.powi(halvings), &self.shift);
            self.evaluate(dynamics, oracle)?;
            if self.trial.point.energy <= self.now.point.energy + DISPERSION_ENERGY * w0.len() as f64 {
                swap(&mut self.now, &mut self.trial);
                break;
            }
        }
        Ok(())
    }

    /// Takes up a new metric.
    pub fn reframe(&mut self, dynamics: &Dynamics) {
        self.now.z.fill(0.0);
        dynamics.metric.apply_transposed(&self.now.point.grad, &mut self.now.force);
    }

    /// Doubles or halves the step until a single one just keeps the energy to within 1.
    pub fn find_step(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<(), Halt> {
        let mut was_short = None;
        for _ in 0..MOST_HALVINGS {
            self.refresh(f64::INFINITY);
            self.rewind();
            let is_short = self.leapfrog(dynamics, oracle, self.step)?.abs() < 1.0;
            // With no curvature every step is exact, and the metric is what must grow.
            if was_short == Some(!is_short) || (is_short && self.step > dynamics.duration) {
                self.step *= if is_short { 1.0 } else { 0.5 };
                break;
            }
            self.step *= if is_short { 2.0 } else { 0.5 };
            was_short = Some(is_short);
        }
        // The last trial may have left any velocity at all.
        self.refresh(f64::INFINITY);
        Ok(())
    }

    pub fn advance(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<Move, Halt> {
        self.rewind();
        let outcome = match (dynamics.scheme.kind, dynamics.scheme.is_adjusted) {
            (Kind::Auto, _) => self.trajectory(dynamics, oracle)?,
            (Kind::Underdamped, true) => self.adjusted_underdamped(dynamics, oracle)?,
            (Kind::Underdamped, false) => self.baoab(dynamics, oracle)?,
            (Kind::Mirror, false) => self.mirror(dynamics, oracle)?,
            // From a fresh v, a leapfrog step of h is the overdamped step of h²/2, with the same test.
            (Kind::Overdamped | Kind::Mirror, is_adjusted) => {
                self.refresh(f64::INFINITY);
                let step = self.single_step(dynamics);
                let error = self.leapfrog(dynamics, oracle, step)?;
                if is_adjusted { self.metropolis(error) } else { self.unadjusted() }
            }
        };
        if outcome.is_accepted {
            swap(&mut self.now, &mut self.trial);
        }
        Ok(outcome)
    }

    /// The step of a move that takes only one. A tuned step is now and then shortened, as a trajectory's is.
    fn single_step(&mut self, dynamics: &Dynamics) -> f64 {
        let is_cautious = dynamics.scheme.step.is_none() && self.rng.random_bool(CAUTIOUS_SINGLES);
        self.step * if is_cautious { SHORTEST_STEP.powf(self.rng.random()) } else { 1.0 }
    }

    /// From a fresh v, steps O B A B, and one test of the energy that B A B lost or gained (Riou-Durand and Vogrinc, 2022).
    fn trajectory(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<Move, Halt> {
        let duration = dynamics.duration * (1.0 + self.rng.random_range(-LENGTH_JITTER..LENGTH_JITTER));
        let steps = ((duration / self.step + self.rng.random::<f64>()) as usize).clamp(1, dynamics.most_steps);
        let step = self.step
            * if self.rng.random_bool(CAUTIOUS_SHARE) {
                SHORTEST_STEP.powf(self.rng.random())
            } else {
                1.0 + self.rng.random_range(-STEP_JITTER..STEP_JITTER)
            };
        let mut error = 0.0;
        for taken in 0..steps {
            self.refresh(if taken == 0 { f64::INFINITY } else { dynamics.friction * step });
            let change = self.leapfrog(dynamics, oracle, step)?;
            // An edge of the support that is reached accurately is no fault of the step.
            if self.trial.point.energy.is_infinite() && f64::abs(error) < 1.0 && taken > 0 {
                return Ok(Move { accuracy: (-error).exp().min(1.0), ..Move::default() });
            }
            error += change;
            // Stopping early is safe: a path whose error passes this and comes back is too rare to matter.
            if error > DIVERGENCE {
                break;
            }
        }
        // A single step that overshoots is an ordinary rejection; only a trajectory can be said to diverge.
        let has_diverged = error > DIVERGENCE && self.trial.point.energy.is_finite();
        Ok(Move { has_diverged, ..self.metropolis(error) })
    }

    /// O, then B A B with a test; a rejection reverses v. The test's level drifts instead of being redrawn, which
    /// gathers the rejections together and leaves long runs without a reversal (Neal, 2020).
    fn adjusted_underdamped(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<Move, Halt> {
        self.refresh(dynamics.friction * self.step);
        self.level = (self.level + LEVEL_DRIFT + 1.0).rem_euclid(2.0) - 1.0;
        self.last_v.copy_from_slice(&self.v);
        let step = self.single_step(dynamics);
        let error = self.leapfrog(dynamics, oracle, step)?;
        let is_accepted = self.level.abs() < (-error).exp();
        if is_accepted {
            self.level *= error.exp();
        } else {
            swap(&mut self.v, &mut self.last_v);
            scale(&mut self.v, -1.0);
        }
        Ok(Self::tested(error, is_accepted))
    }

    /// B A O A B (Leimkuhler and Matthews, 2013), whose x is exact on a Gaussian for any stable step.
    fn baoab(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<Move, Halt> {
        let half = 0.5 * self.step;
        add_scaled(&mut self.v, -half, &self.trial.force);
        self.drift(dynamics, half);
        self.refresh(dynamics.friction * self.step);
        self.drift(dynamics, half);
        self.evaluate(dynamics, oracle)?;
        if self.trial.point.energy.is_finite() {
            add_scaled(&mut self.v, -half, &self.trial.force);
        } else {
            self.refresh(f64::INFINITY);
        }
        Ok(self.unadjusted())
    }

    /// w += −δ∇f(x) + √(2δ)[∇²h(x)]^½ ξ.
    fn mirror(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<Move, Halt> {
        let (chart, delta) = (dynamics.chart, dynamics.scheme.own_step(self.step));
        self.refresh(f64::INFINITY);
        let Point { x, slope, .. } = &self.now.point;
        if let Some(dual) = oracle.dual {
            dual.borrow_mut().mirror_step(&mut self.trial.point.w, slope, delta, &self.v)?;
        } else {
            for (i, w) in self.trial.point.w.iter_mut().enumerate().filter(|(i, _)| chart.is_free(*i)) {
                *w += (2.0 * delta * chart.curvature(i, x[i])).sqrt() * self.v[i]
                    - delta * chart.orientation(i) * slope[i];
            }
            chart.recentre(&mut self.trial.point.w);
        }
        self.trial.z.copy_from_slice(&self.trial.point.w);
        self.evaluate(dynamics, oracle)?;
        Ok(self.unadjusted())
    }

    fn metropolis(&mut self, error: f64) -> Move {
        let is_accepted = self.rng.random::<f64>() < (-error).exp();
        Self::tested(error, is_accepted)
    }

    fn tested(error: f64, is_accepted: bool) -> Move {
        Move { accuracy: (-error).exp().min(1.0), is_accepted, has_diverged: false }
    }

    /// Any point at which the density is defined is taken.
    fn unadjusted(&self) -> Move {
        let is_accepted = self.trial.point.energy.is_finite();
        Move { accuracy: f64::from(is_accepted), is_accepted, has_diverged: !is_accepted }
    }

    /// B A B on the trial. Returns the change in W + ‖v‖²/2, which is infinite where that is undefined.
    fn leapfrog(&mut self, dynamics: &Dynamics, oracle: &mut Oracle, step: f64) -> Result<f64, Halt> {
        let (potential, kinetic) = (self.trial.point.energy, 0.5 * dot(&self.v, &self.v));
        add_scaled(&mut self.v, -0.5 * step, &self.trial.force);
        self.drift(dynamics, step);
        self.evaluate(dynamics, oracle)?;
        add_scaled(&mut self.v, -0.5 * step, &self.trial.force);
        let change = (self.trial.point.energy - potential) + (0.5 * dot(&self.v, &self.v) - kinetic);
        Ok(if change.is_nan() { f64::INFINITY } else { change })
    }

    fn drift(&mut self, dynamics: &Dynamics, time: f64) {
        dynamics.metric.apply(&self.v, &mut self.shift);
        add_scaled(&mut self.trial.point.w, time, &self.shift);
        add_scaled(&mut self.trial.z, time, &self.v);
    }

    /// O, for Γτ = `decay`.
    fn refresh(&mut self, decay: f64) {
        let (kept, fresh) = ((-decay).exp(), (-(-2.0 * decay).exp_m1()).sqrt());
        for v in &mut self.v {
            // A rejected v may be NaN, which a factor of zero would not clear.
            *v = if kept > 0.0 { kept * *v } else { 0.0 } + fresh * self.rng.sample::<f64, _>(StandardNormal);
        }
    }

    /// Puts the trial at the present point.
    fn rewind(&mut self) {
        self.trial.point.w.copy_from_slice(&self.now.point.w);
        self.trial.point.energy = self.now.point.energy;
        self.trial.z.copy_from_slice(&self.now.z);
        self.trial.force.copy_from_slice(&self.now.force);
    }

    fn evaluate(&mut self, dynamics: &Dynamics, oracle: &mut Oracle) -> Result<(), Halt> {
        if (oracle.interrupted)() {
            return Err(Halt::Ended(Reason::Interrupted, String::new()));
        }
        // A textbook step has no test that would bring it back from far beyond floating point.
        let evaluate = if dynamics.scheme.is_adjusted { tails::evaluate } else { Chart::evaluate };
        let calls = evaluate(dynamics.chart, oracle.objective, &mut self.trial.point)?;
        self.nfev += calls;
        self.njev += calls.min(1);
        dynamics.metric.apply_transposed(&self.trial.point.grad, &mut self.trial.force);
        Ok(())
    }
}
