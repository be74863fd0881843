//! The curvature of f along each coordinate, from a few gradients whatever their number.
//!
//! All coordinates move at once, each with a random sign, and each step sᵢ is then scaled so that |sᵢyᵢ| would be the
//! same for all. That is right at once if f is separable, and otherwise halves the logarithm of the error in every
//! round (compare Ruiz, 2001, and Bradley and Murray, 2011).

use rand::RngExt;

use super::frame::{Frame, Landing};
use crate::problem::magnitude;
use crate::vector::{max_abs, scale};
use crate::{Halt, Iterate, Problem};

const MOST_ROUNDS: usize = 10;
/// The steps have settled when none changes by more than this factor, beside the others.
const SETTLED: f64 = 4.0;
/// The most that a step grows in a round. A first wish to grow may be a chance cancellation, and gets less.
const GROWTH: f64 = 1e4;
const DOUBTFUL_GROWTH: f64 = 3.0;
/// What all steps are multiplied by when they lead to where f is undefined.
const RETREAT: f64 = 1e-3;
/// The least step, relative to the coordinate, that rounding does not distort.
const NARROWEST: f64 = 1e3 * f64::EPSILON;
/// Curvatures within this factor of their median are too roughly known to be told apart.
const ALIKE: f64 = 100.0;
/// Slopes that differ by this factor suggest different units.
const SUSPECT_SPREAD: f64 = 1e7;
/// A first step of length 1 suits f if that is within this factor of the step that changes f by its own size.
const SUSPECT_LENGTH: f64 = 1e6;
/// A start within this factor of 1 suggests units of about 1, and a smaller one that matters to f a smaller unit.
const ORDINARY: f64 = 1e3;

/// Whether the slopes at the start cast doubt on a first step of length 1 along the gradient.
pub fn suspects_units(problem: &Problem, frame: &Frame, now: &Iterate) -> bool {
    let steepest = max_abs(&frame.slope);
    let gentlest = frame.slope.iter().map(|g| g.abs()).filter(|&g| g > 0.0).fold(steepest, f64::min);
    let is_spread = steepest > SUSPECT_SPREAD * gentlest;
    if steepest == 0.0 || !frame.is_cartesian(problem) {
        return is_spread;
    }
    if frame.z.iter().all(|z| (ORDINARY.recip()..ORDINARY).contains(&z.abs())) {
        return false;
    }
    let height = problem.levels(now.fun).height;
    let is_small = |(z, g): (&f64, &f64)| ORDINARY * z.abs() < 1.0 && ORDINARY * (z * g).abs() > height;
    let is_odd_length = !(SUSPECT_LENGTH.recip()..SUSPECT_LENGTH).contains(&(height / steepest));
    is_spread || is_odd_length || frame.z.iter().zip(frame.slope.iter()).any(is_small)
}

/// The curvature along each coordinate at `now`; 0 where f has not answered.
pub fn measure(problem: &mut Problem, frame: &mut Frame, now: &Iterate) -> Result<Vec<f64>, Halt> {
    let is_cartesian = frame.is_cartesian(problem);
    if is_cartesian && !problem.has_exact_gradient() {
        return Ok(problem.scales.curvature.clone());
    }
    let (levels, n) = (problem.levels(now.fun), now.x.len());
    let (share, typical) = ((levels.signal / levels.height).sqrt(), max_abs(&frame.z));
    let first_step = |i: usize| match problem.curvature_along(i).filter(|_| is_cartesian) {
        Some(curvature) => levels.step(curvature),
        None => {
            let size = if is_cartesian { magnitude(frame.z[i], problem.x0()[i]) } else { typical };
            share * size.min(levels.height / frame.slope[i].abs())
        }
    };
    let mut steps: Vec<f64> = (0..n).map(first_step).collect();
    let (mut curvature, mut direction, mut is_growing) = (vec![0.0; n], vec![0.0; n], vec![true; n]);
    for _ in 0..MOST_ROUNDS {
        for (i, (d, step)) in direction.iter_mut().zip(&mut steps).enumerate() {
            let z = frame.z[i];
            *step = step.max(NARROWEST * z.abs());
            let (below, above) = frame.face.as_ref().map_or((*step, *step), |f| (z - f.lower[i], f.upper[i] - z));
            let is_ahead = if below.min(above) >= *step { problem.rng.random_bool(0.5) } else { above > below };
            *d = if is_ahead { step.min(0.5 * above).max(step.min(below)) } else { -step.min(below) };
        }
        match frame.travel(problem, &direction, 1.0)? {
            Landing::Unmoved => break,
            Landing::Moved if frame.differentiate_trial(problem)? => {}
            _ => {
                scale(&mut steps, RETREAT);
                continue;
            }
        }
        let (mut least, mut greatest) = (f64::INFINITY, 0.0_f64);
        for i in (0..n).filter(|&i| direction[i] != 0.0) {
            let step = direction[i].abs();
            let found = levels.effective_curvature((frame.trial_slope[i] - frame.slope[i]) / step, frame.slope[i]);
            if !found.is_normal() {
                continue;
            }
            let wanted = levels.step(found) / step;
            let factor = wanted.min(if is_growing[i] { GROWTH } else { DOUBTFUL_GROWTH });
            // A wall or the last place of z may keep a step from following.
            let is_stuck = if factor > 1.0 { step < steps[i] } else { step <= NARROWEST * frame.z[i].abs() };
            is_growing[i] = wanted > DOUBTFUL_GROWTH;
            (steps[i], curvature[i]) =
                (step * factor, if is_stuck { found } else { found * (wanted / factor).powi(2) });
            if !is_stuck {
                (least, greatest) = (least.min(factor), greatest.max(factor));
            }
        }
        if greatest <= SETTLED * SETTLED * least && greatest < GROWTH && least > GROWTH.recip().sqrt() {
            break;
        }
    }
    if is_cartesian {
        problem.scales.curvature.clone_from(&curvature);
    }
    Ok(curvature)
}

/// Turns curvatures into their reciprocals, with the median in place of those that are like it or unknown. Returns
/// whether any differ from it, or `None` if all are unknown.
pub fn invert(curvature: &mut [f64]) -> Option<bool> {
    let mut known: Vec<f64> = curvature.iter().copied().filter(|&c| c > 0.0).collect();
    let middle = known.len().checked_sub(1)? / 2;
    let median = *known.select_nth_unstable_by(middle, f64::total_cmp).1;
    let is_distinct = |c: f64| c > 0.0 && !(median / ALIKE..median * ALIKE).contains(&c);
    curvature.iter_mut().for_each(|c| *c = if is_distinct(*c) { c.recip() } else { median.recip() });
    Some(known.into_iter().any(is_distinct))
}
