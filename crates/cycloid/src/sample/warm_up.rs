//! Tuning, in windows. Each chain finds its own step; the metric, the duration and the friction are learned from
//! all chains together, between windows.

use super::chain::{Chain, Dynamics, Move, Oracle};
use super::metric::{MOST_DENSE, Scatter};
use super::scheme::{Kind, Learning};
use crate::Halt;

/// What is learned at the end of a window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lesson {
    Metric,
    Duration,
    Step,
}

/// Each window's share of 600 iterations, its longest trajectory, and its lesson. Early windows are short and cheap,
/// since the metric that they run in is poor.
const WINDOWS: [(usize, usize, Lesson); 14] = [
    (8, 8, Lesson::Metric),
    (8, 8, Lesson::Metric),
    (8, 16, Lesson::Metric),
    (12, 16, Lesson::Metric),
    (14, 32, Lesson::Metric),
    (20, 32, Lesson::Metric),
    (25, 64, Lesson::Metric),
    (35, 128, Lesson::Metric),
    (50, 256, Lesson::Metric),
    (70, 256, Lesson::Metric),
    (130, MOST_STEPS, Lesson::Metric),
    (50, MOST_STEPS, Lesson::Duration),
    (50, MOST_STEPS, Lesson::Duration),
    (120, MOST_STEPS, Lesson::Step),
];
pub const MOST_STEPS: usize = 1024;
/// A window of fewer iterations teaches nothing, and is merged with the next.
const SHORTEST_WINDOW: usize = 6;
/// A trajectory's duration in standard deviations. A quarter period, π/2, would give independent draws; a little
/// more makes up for the rejections without hurting the variances.
pub const DURATION: f64 = 1.8;
/// Friction × duration. Fresh velocities damp the slowest mode already, so this only has to calm the faster ones.
pub const DAMPING: f64 = 0.3;
/// Trajectories are lengthened until every coordinate has lost this share of its correlation after an accepted one.
const DECORRELATION: f64 = 0.6;
/// The most that a window may lengthen them.
const MOST_STRETCH: f64 = 3.0;
/// A window with a divergence cuts the aimed-for rejections to this share, until the acceptance is the highest.
const REJECTION_CUT: f64 = 0.35;
const HIGHEST_ACCEPTANCE: f64 = 0.99;
/// Robbins and Monro's gain for the logarithm of the step falls with this power of the iteration.
const GAIN_DECAY: f64 = 0.6;

pub struct Window {
    pub length: usize,
    pub most_steps: usize,
    pub lesson: Lesson,
}

pub fn windows(iterations: usize) -> Vec<Window> {
    let whole: usize = WINDOWS.iter().map(|window| window.0).sum();
    let (mut windows, mut passed, mut start) = (Vec::new(), 0, 0);
    for (share, most_steps, lesson) in WINDOWS {
        passed += share;
        let end = (iterations as u128 * passed as u128 / whole as u128) as usize;
        if end - start >= SHORTEST_WINDOW || (passed == whole && end > start) {
            windows.push(Window { length: end - start, most_steps, lesson });
            start = end;
        }
    }
    windows
}

/// What one chain saw in one window.
#[derive(Default)]
pub struct Notes {
    positions: Scatter,
    gradients: Scatter,
    /// The scatter of w, by which a target that never stops widening is recognised.
    pub spread: Scatter,
    /// The sum of the squared moves of each coordinate of z.
    jumps: Vec<f64>,
    accepted: usize,
    diverged: usize,
}

impl Notes {
    /// Runs a chain through a window, tuning its step if that is not given. `tick` is called after each iteration.
    pub fn take(
        chain: &mut Chain,
        dynamics: &Dynamics,
        oracle: &mut Oracle,
        window: &Window,
        tick: &dyn Fn(),
    ) -> Result<Self, Halt> {
        let (n, scheme) = (dynamics.chart.len(), dynamics.scheme);
        let learns_pairs = scheme.metric == Learning::Dense && window.lesson == Lesson::Metric && n <= MOST_DENSE;
        let seeks_widest = scheme.kind == Kind::Underdamped && scheme.friction.is_none() && n <= MOST_DENSE;
        let mut notes = Self {
            positions: Scatter::new(n, learns_pairs || seeks_widest),
            gradients: Scatter::new(n, learns_pairs),
            spread: Scatter::new(n, false),
            jumps: vec![0.0; n],
            accepted: 0,
            diverged: 0,
        };
        chain.reframe(dynamics);
        if scheme.step.is_none() && window.lesson != Lesson::Step {
            chain.find_step(dynamics, oracle)?;
        }
        let (mut last, mut log_steps) = (chain.now.z.clone(), 0.0);
        // The step that is kept is the mean over all but the first quarter of the window.
        let settled = window.length / 4;
        for k in 0..window.length {
            let Move { accuracy, is_accepted, has_diverged } = chain.advance(dynamics, oracle)?;
            if scheme.step.is_none() {
                let gain = ((k + 2) as f64).powf(-GAIN_DECAY) / (4.0 * (1.0 - scheme.acceptance)).sqrt();
                chain.step = (chain.step * (gain * (accuracy - scheme.acceptance)).exp()).min(dynamics.duration);
                log_steps += if k >= settled { chain.step.ln() } else { 0.0 };
            }
            notes.positions.add(&chain.now.z);
            notes.gradients.add(&chain.now.force);
            notes.spread.add(&chain.now.point.w);
            for ((jump, last), &z) in notes.jumps.iter_mut().zip(&mut last).zip(&chain.now.z) {
                (*jump, *last) = (*jump + (z - *last).powi(2), z);
            }
            notes.diverged += usize::from(has_diverged && k >= settled);
            notes.accepted += usize::from(is_accepted);
            tick();
        }
        if scheme.step.is_none() {
            chain.step = (log_steps / (window.length - settled) as f64).exp();
        }
        Ok(notes)
    }
}

/// Updates what the chains share from their notes on a window.
pub fn learn(dynamics: &mut Dynamics, window: &Window, notes: &[&Notes]) {
    let scheme = dynamics.scheme;
    let positions = Scatter::pooled(notes.iter().map(|notes| &notes.positions));
    // Once the metric is good, a divergence shows a stiff corner that the mean acceptance hides.
    if window.most_steps == MOST_STEPS && scheme.may_slow_down && notes.iter().any(|notes| notes.diverged > 0) {
        dynamics.scheme.acceptance = (1.0 - REJECTION_CUT * (1.0 - scheme.acceptance)).min(HIGHEST_ACCEPTANCE);
    }
    let duration = match window.lesson {
        Lesson::Step => return,
        Lesson::Metric if scheme.metric != Learning::Identity => {
            let gradients = Scatter::pooled(notes.iter().map(|notes| &notes.gradients));
            DURATION * dynamics.metric.learn(&positions, &gradients, scheme.metric == Learning::Dense).max(1.0)
        }
        Lesson::Duration if scheme.kind == Kind::Auto => dynamics.duration * stretch(&positions, window, notes),
        // A short window sees only part of a slow mode, so it may raise the estimate but hardly lower it.
        Lesson::Metric | Lesson::Duration => (DURATION * positions.widest()).max(dynamics.duration / MOST_STRETCH),
    };
    if duration.is_normal() {
        dynamics.duration = duration;
    }
    // On its own, Γ = √μ gives the least autocorrelation of the variance, and half the best rate of relaxation.
    let damping = if scheme.kind == Kind::Auto { DAMPING } else { DURATION };
    dynamics.friction = scheme.friction.unwrap_or(damping / dynamics.duration);
}

/// The factor by which trajectories should be longer.
fn stretch(positions: &Scatter, window: &Window, notes: &[&Notes]) -> f64 {
    let accepted =
        notes.iter().map(|notes| notes.accepted).sum::<usize>() as f64 / (notes.len() * window.length) as f64;
    // Most trajectories are leaving the support.
    if accepted < 0.5 {
        return 0.5;
    }
    let jumps = |i: usize| notes.iter().map(|notes| notes.jumps[i]).sum::<f64>();
    let losses = positions.squares.iter().enumerate().map(|(i, squares)| jumps(i) / (2.0 * squares * accepted));
    // A short trajectory loses correlation as the square of its duration.
    (DECORRELATION / losses.fold(1.0, f64::min)).sqrt().clamp(1.0, MOST_STRETCH)
}
