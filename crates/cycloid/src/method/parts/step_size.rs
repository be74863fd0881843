//! The step of a first-order method: the user's, or else the longest for which the descent lemma holds,
//! f(x) ≤ f(y) + ⟨∇f(y), x − y⟩ + D/step.

use serde::{Deserialize, Serialize};

use crate::descent::line_search::ROUNDING;
use crate::vector::{dot_difference, max_abs};
use crate::{Halt, Iterate, Problem};

/// The growth of the step in each iteration, before and after the first step that was too long.
const FIRST_GROWTH: f64 = 4.0;
const LATER_GROWTH: f64 = 1.1;
/// A move that is mostly momentum hides the stiff directions from the lemma until they have become unstable.
const GROWTH_UNDER_MOMENTUM: f64 = 1.002;
/// More failures in a row than this have taken the step through every scale of a double.
const MOST_FAILURES: usize = 100;
/// A step that keeps growing stops here, short of overflow.
pub const LONGEST_STEP: f64 = 1e300;
/// The factors by which a failure cuts the step: within these if it suggests one, and else blindly.
const DEEPEST_CUT: f64 = 1e-3;
const MILDEST_CUT: f64 = 0.5;
const BLIND_CUT: f64 = 0.1;

#[derive(Serialize, Deserialize)]
pub struct StepSize {
    pub step: f64,
    is_fixed: bool,
    growth: f64,
    failures: usize,
}

/// A point with the value of the objective and the gradient of its smooth part.
pub struct Tangent<'a> {
    pub x: &'a [f64],
    pub fun: f64,
    pub grad: &'a [f64],
}

impl<'a> Tangent<'a> {
    pub fn at(point: &'a Iterate) -> Self {
        Self { x: &point.x, fun: point.fun, grad: &point.grad }
    }
}

impl StepSize {
    /// The `fixed` step, or else a first guess that moves no dual coordinate by more than 1.
    pub fn new(fixed: Option<f64>, grad: &[f64]) -> Self {
        let guess = Some(max_abs(grad).recip()).filter(|step| step.is_normal()).unwrap_or(1.0);
        Self { step: fixed.unwrap_or(guess), is_fixed: fixed.is_some(), growth: FIRST_GROWTH, failures: 0 }
    }

    pub fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    /// Sets the value at the end of a step. A fixed step is not tested, so that value serves only the trace.
    pub fn evaluate(&self, problem: &mut Problem, next: &mut Iterate) -> Result<(), Halt> {
        if self.is_fixed { next.observe(problem) } else { next.evaluate(problem) }
    }

    /// Whether the step from `y` to the evaluated point `next` stands, and adapts the step either way.
    /// `allowed` is the lemma's last term.
    pub fn accepts(
        &mut self,
        problem: &mut Problem,
        y: &Tangent,
        next: &mut Iterate,
        allowed: f64,
    ) -> Result<bool, Halt> {
        if self.is_fixed {
            return Ok(true);
        }
        let linear = dot_difference(y.grad, &next.x, y.x) + problem.penalty(&next.x) - problem.penalty(y.x);
        let mut excess = next.fun - y.fun - linear;
        if next.fun.is_finite() && excess.abs().max(allowed) <= ROUNDING * y.fun.abs() {
            // Values no longer resolve the curvature, but gradients still do.
            if !next.has_grad {
                next.differentiate(problem)?;
            }
            let changes = next.grad.iter().zip(y.grad).zip(next.x.iter().zip(y.x));
            excess = 0.5 * changes.map(|((g, g_y), (x, y))| (g - g_y) * (x - y)).sum::<f64>();
        }
        self.judge(if next.fun.is_finite() { excess } else { f64::INFINITY }, allowed)
    }

    /// Whether a step stands over which f has passed its tangent by `excess`, and adapts the step either way.
    pub fn judge(&mut self, excess: f64, allowed: f64) -> Result<bool, Halt> {
        if excess <= allowed.max(0.0) {
            self.step = (self.step * self.growth).min(f64::MAX);
            self.failures = 0;
            return Ok(true);
        }
        self.shorten(allowed / excess).map(|()| false)
    }

    /// Takes back most of the last growth, after a step that was tested along the momentum and not the gradient.
    pub fn restrain(&mut self) {
        if !self.is_fixed && self.growth == LATER_GROWTH {
            self.step *= GROWTH_UNDER_MOMENTUM / LATER_GROWTH;
        }
    }

    /// After a step that left the domain of f or of the mirror map.
    pub fn refuse(&mut self) -> Result<(), Halt> {
        if self.is_fixed {
            return Err(Halt::diverged("a step left the domain; shorten the step, or leave it out"));
        }
        self.shorten(0.0)
    }

    fn shorten(&mut self, suggested: f64) -> Result<(), Halt> {
        self.step *= if suggested > 0.0 { suggested.clamp(DEEPEST_CUT, MILDEST_CUT) } else { BLIND_CUT };
        self.growth = LATER_GROWTH;
        self.failures += 1;
        if self.failures > MOST_FAILURES || !self.step.is_normal() {
            return Err(Halt::stalled("no step is short enough to lower the objective"));
        }
        Ok(())
    }

    /// After a step that rounded to no move: a stall, unless the step is still finding its scale.
    pub fn note_standstill(&self) -> Result<(), Halt> {
        let is_searching = self.growth == FIRST_GROWTH && self.step < LONGEST_STEP;
        if self.is_fixed || is_searching {
            Ok(())
        } else {
            Err(Halt::stalled("the steps have become too short to move x"))
        }
    }
}

/// `name`, with `step` if there is one.
pub fn with_step(name: &str, step: Option<f64>) -> String {
    let separator = if name.contains(':') { ',' } else { ':' };
    step.map_or_else(|| name.into(), |step| format!("{name}{separator}step={step}"))
}
