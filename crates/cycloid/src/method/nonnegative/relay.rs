//! Two quasi-Newton methods in the geometry of entropy, which take turns.
//!
//! One runs in root coordinates and never touches the boundary, so it copes with x log x but is slow to empty a
//! weight. The other is projected, in the metric diag(1/(x + mean x)): it makes exact zeros and can leave them. Each
//! runs for as long as it keeps halving the gap.

use std::sync::Arc;

use rand::RngExt;

use super::chart::{Chart, Leg, Ray, sum_triples};
use crate::descent::line_search::{LineSearch, ROUNDING, Sample};
use crate::descent::memory::{Aligned, Memory, aligned_zeros};
use crate::descent::saddle;
use crate::vector::{add_scaled, combine, dot, max_abs, scale, sum, sum_pairs};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// The evaluations within which a leg must halve the gap. They double at every change.
const PATIENCE: usize = 50;
/// The gap of a Poisson model says little at first, while root coordinates give the better image.
const PATIENCE_WITH_INTENSITIES: usize = 150;
/// The most that is added to every weight, as a share of the mean, so that it can grow again in root coordinates.
const MOST_LIFT: f64 = 0.01;
/// A coordinate is sent to zero if a gradient step would cover its distance this many times over.
const BINDING_REACH: f64 = 1e3;
/// Iterations of the projected leg that may meet a value which is not finite.
const MOST_WALLS: usize = 3;
/// Searches that may fail without the gap halving in between.
const MOST_FAILURES: usize = 4;
/// The relative size of the push that tells a minimum from a saddle, and the iterations that follow it.
const PUSH: f64 = 1e-2;
const PUSHED_STEPS: usize = 30;

pub struct Relay {
    first: Leg,
    pairs: usize,
    patience: usize,
    ease: Arc<[f64]>,
}

impl Relay {
    pub fn new(first: Leg, n: usize) -> Self {
        Self { first, pairs: (400_000 / n).clamp(10, 40), patience: PATIENCE, ease: Arc::default() }
    }

    pub fn for_intensities(ease: Arc<[f64]>, pairs: usize) -> Self {
        Self { first: Leg::Root, pairs, patience: PATIENCE_WITH_INTENSITIES, ease }
    }
}

pub struct State {
    chart: Chart,
    memory: Memory,
    z: Vec<f64>,
    /// The gradient in z.
    slope: Aligned,
    direction: Aligned,
    /// The inverse metric under the pairs is γ times the ease, and on the projected leg also times z + mean z.
    gamma: f64,
    ease: Arc<[f64]>,
    /// 1 for the coordinates that the projected leg lets move. It is made when that leg first runs.
    free: Vec<f64>,
    first_gap: f64,
    /// The gap when it last halved, and the evaluations made by then.
    milestone: (f64, usize),
    patience: usize,
    walls: usize,
    failures: usize,
    /// The iterations of each leg.
    steps: [usize; 2],
}

/// The proven gap, or else the measure of stationarity that would be one for a convex f.
fn shortfall(problem: &mut Problem, now: &Iterate) -> f64 {
    problem.gap(now.fun).unwrap_or_else(|| problem.linear_gain(&now.x, &now.grad))
}

impl State {
    /// Starts a leg afresh, from x + lift·mean x.
    fn enter(&mut self, leg: Leg, lift: f64, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.chart.leg = leg;
        self.chart.locate(&now.x, lift, &mut self.z);
        if lift > 0.0 {
            self.stand(problem, now)?;
        }
        self.memory.clear();
        (self.walls, self.milestone.1) = (0, problem.counts.njev);
        self.aim(now);
        Ok(())
    }

    /// Puts `now` at z.
    fn stand(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.chart.place(Ray { z: &self.z, direction: &self.z, t: 0.0 }, &mut now.x);
        now.differentiate(problem)
    }

    /// Sets the direction in which to leave `now`, and the decrease expected from it.
    fn aim(&mut self, now: &mut Iterate) {
        let Self { chart, memory, z, slope, direction, gamma, ease, free, .. } = self;
        chart.pull_back(z, now, slope, |_, new| new);
        let (is_projected, ease_of) = (chart.leg == Leg::Projected, |j| ease.get(j).copied().unwrap_or(1.0));
        if memory.is_empty() {
            // No coordinate changes by more than about half.
            let steepest =
                (0..z.len()).map(|j| slope[j].abs() * ease_of(j) / if is_projected { 1.0 } else { z[j].abs() });
            let steepest = if chart.is_matrix() { max_abs(slope) / max_abs(z) } else { steepest.fold(0.0, f64::max) };
            *gamma = 0.5 / steepest.max(f64::MIN_POSITIVE);
        }
        let (gamma, floor) = (*gamma, if is_projected { mean_size(z) } else { 0.0 });
        combine(direction, slope, slope, |g, _| -g);
        if is_projected {
            let metric = |j: usize| gamma * (z[j] + floor) * ease_of(j);
            free.clear();
            free.extend((0..z.len()).map(|j| f64::from(BINDING_REACH * z[j] > metric(j) * slope[j])));
            memory.solve(direction, Some(free), |v| v.iter_mut().enumerate().for_each(|(j, v)| *v *= metric(j)));
            for ((d, &z), &free) in direction.iter_mut().zip(&*z).zip(&*free) {
                *d = if free == 0.0 || (z == 0.0 && *d < 0.0) { -z } else { *d };
            }
        } else if ease.is_empty() {
            memory.solve(direction, None, |v| scale(v, gamma));
        } else {
            memory.solve(direction, None, |v| v.iter_mut().zip(&**ease).for_each(|(v, ease)| *v *= gamma * ease));
        }
        let expected = -0.5 * dot(slope, direction);
        now.outlook = if memory.is_empty() && expected != 0.0 { Outlook::Unknown } else { Outlook::Expects(expected) };
    }

    /// One iteration. False, with `now` where it was, if no step along the direction lowers f.
    fn advance(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let Self { chart, z, slope, direction, .. } = self;
        let first_slope = if let Outlook::Expects(gain) = now.outlook { -2.0 * gain } else { dot(slope, direction) };
        if !(first_slope < 0.0 && first_slope.is_finite()) {
            return Ok(false);
        }
        let noise = problem.noise().max(ROUNDING * (now.fun.abs() + chart.sensitivity(now)));
        let mut met_wall = false;
        let found = LineSearch { noise, ..LineSearch::new(now.fun, first_slope) }.run(|t| {
            if z.iter().zip(direction.iter()).all(|(&z, d)| z + t * d == z) {
                return Ok(None);
            }
            let ray = Ray { z, direction, t };
            chart.place(ray, &mut now.x);
            now.differentiate(problem)?;
            met_wall |= !now.has_grad;
            let linear = match chart.leg {
                Leg::Root => t * first_slope,
                Leg::Projected => sum_triples(slope, z, direction, |g, z, d| g * (t * d).max(-z)).min(0.0),
            };
            Ok(Some(Sample { fun: now.fun, slope: chart.slope(ray, now), linear }))
        })?;
        self.walls += usize::from(met_wall && self.chart.leg == Leg::Projected);
        match found {
            Some(t) => self.learn(t, now),
            None => self.stand(problem, now)?,
        }
        self.aim(now);
        Ok(found.is_some())
    }

    /// Moves z by the step that was accepted, and stores it with the change of gradient.
    fn learn(&mut self, t: f64, now: &Iterate) {
        let Self { chart, memory, z, slope: y, direction: s, ease, free, .. } = self;
        match chart.leg {
            Leg::Projected => s.iter_mut().zip(&*z).for_each(|(s, z)| *s = (t * *s).max(-z)),
            Leg::Root if t != 1.0 => scale(s, t),
            Leg::Root => {}
        }
        add_scaled(z, 1.0, s);
        chart.pull_back(z, now, y, |old, new| new - old);
        let length = match chart.leg {
            Leg::Root if ease.is_empty() => dot(y, y),
            Leg::Root => sum_pairs(y, ease, |y, ease| y * y * ease),
            Leg::Projected => {
                let floor = mean_size(z);
                (0..z.len()).map(|j| free[j] * y[j] * y[j] * (z[j] + floor) * ease.get(j).unwrap_or(&1.0)).sum()
            }
        };
        let curvature = dot(s, y);
        if curvature > 0.0 && (curvature / length).is_normal() {
            self.gamma = curvature / length;
            memory.push(s, y, curvature);
        }
        self.steps[chart.leg as usize] += 1;
    }

    fn change_legs(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        self.patience *= 2;
        if self.chart.leg == Leg::Root && !self.chart.is_matrix() {
            return self.enter(Leg::Projected, 0.0, problem, now);
        }
        let lift = MOST_LIFT.min(self.milestone.0 / self.first_gap);
        self.enter(Leg::Root, lift, problem, now)
    }

    pub fn step(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        let is_slow = problem.counts.njev > self.milestone.1 + self.patience;
        if is_slow || self.walls >= MOST_WALLS {
            self.change_legs(problem, now)?;
        }
        while !self.advance(problem, now)? {
            self.failures += 1;
            let is_done = matches!(now.outlook, Outlook::Expects(gain) if gain <= problem.accuracy);
            if self.failures >= MOST_FAILURES || (is_done && problem.bound.is_none() && self.failures == 1) {
                return Err(Halt::stalled("no step along the descent direction lowers the objective"));
            }
            self.change_legs(problem, now)?;
        }
        let gap = shortfall(problem, now);
        if gap <= 0.5 * self.milestone.0 {
            (self.milestone, self.failures) = ((gap, problem.counts.njev), 0);
        }
        Ok(())
    }

    /// Pushes a matrix at random and descends again. True, with `now` moved, if that ends lower, as it does at a saddle.
    fn escapes(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        let (mut pushed, steps) = (now.clone(), self.steps);
        self.chart.locate(&now.x, PUSH * PUSH, &mut self.z);
        let size = PUSH * max_abs(&self.z);
        self.z.iter_mut().for_each(|z| *z += size * problem.rng.random_range(-1.0..1.0));
        self.stand(problem, &mut pushed)?;
        let (is_lower, excess) = (|fun: f64, accuracy: f64| fun < now.fun - accuracy, pushed.fun - now.fun);
        if pushed.has_grad {
            self.enter(Leg::Root, 0.0, problem, &mut pushed)?;
            // Falling back most of the way to the old value is the mark of a minimum.
            let is_undecided = |fun: f64| fun - now.fun > PUSH * PUSH * excess;
            for _ in 0..PUSHED_STEPS {
                if !(is_undecided(pushed.fun) && self.advance(problem, &mut pushed)?) {
                    break;
                }
            }
            if !is_lower(pushed.fun, problem.accuracy) {
                self.advance(problem, &mut pushed)?;
            }
        }
        self.steps = steps;
        let has_escaped = is_lower(pushed.fun, problem.accuracy);
        if has_escaped {
            now.take_point(&mut pushed);
        }
        Ok(has_escaped)
    }

    /// The legs that have run, in words.
    pub fn describe(&self) -> String {
        let [projected, root] = self.steps;
        match (projected > 0, root > 0) {
            (true, true) => format!("quasi-Newton ({projected} projected steps, {root} in root coordinates)"),
            _ if root > 0 || self.chart.leg == Leg::Root => "quasi-Newton in root coordinates".into(),
            _ => "projected quasi-Newton".into(),
        }
    }
}

/// The mean of z ≥ 0, or 1 at the origin, which has no scale of its own.
fn mean_size(z: &[f64]) -> f64 {
    Some(sum(z) / z.len() as f64).filter(|&mean| mean > 0.0).unwrap_or(1.0)
}

impl Method for Relay {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let geometry = if state.chart.is_matrix() { "von-neumann" } else { "entropy" };
        Some(format!("auto: {} in the geometry {geometry}", state.describe()))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let (n, gap) = (problem.dimension(), shortfall(problem, now));
        let mut state = State {
            chart: Chart::new(problem.domain(), n, self.first),
            memory: Memory::new(n, self.pairs),
            z: vec![0.0; n],
            slope: aligned_zeros(n),
            direction: aligned_zeros(n),
            gamma: 0.0,
            ease: self.ease.clone(),
            free: Vec::new(),
            first_gap: gap,
            milestone: (gap, 0),
            patience: self.patience,
            walls: 0,
            failures: 0,
            steps: [0; 2],
        };
        state.enter(self.first, 0.0, problem, now)?;
        Ok(state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        state.step(problem, now)
    }

    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        let (leg, is_sharper) = (state.chart.leg, problem.sharpen_gradient(&now.x)?);
        if is_sharper {
            now.differentiate(problem)?;
        } else if problem.is_convex() {
            return Ok(true);
        } else if state.chart.is_matrix() {
            if !state.escapes(problem, now)? {
                return Ok(true);
            }
        } else if !saddle::escape(problem, now, saddle::FEW_PRODUCTS)? {
            return Ok(true);
        }
        (state.milestone.0, state.failures) = (f64::INFINITY, 0);
        state.enter(leg, 0.0, problem, now).map(|()| false)
    }
}
