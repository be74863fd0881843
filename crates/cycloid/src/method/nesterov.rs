//! Nesterov's accelerated method in any geometry (Tseng 2008, Algorithm 1). If h is 1-strongly convex and ∇f is
//! (1/step)-Lipschitz in the same norm, f(xₖ) − f* ≤ 4 D(x*, x₀) / (step·(k + 1)²).
//!
//! Where h is quadratic, x takes its own proximal step from y, so that it has exact zeros and meets bounds exactly:
//! this is FISTA on the reals (Beck and Teboulle, 2009), and the form of Lan, Lu and Monteiro (2011) elsewhere, which
//! keeps y feasible. Restarts follow O'Donoghue and Candès (2015).

use serde::{Deserialize, Serialize};

use super::parts::slowing::Slowing;
use super::parts::step_size::{StepSize, Tangent, with_step};
use super::{Spelling, named, resumable};
use crate::spec::Entry;
use crate::vector::{between, combine, dot_difference};
use crate::{Domain, Halt, Iterate, Method, Mirrored, Problem};

pub(super) const SPELLING: Spelling = Entry {
    name: "nesterov",
    keys: &["step", "restart"],
    build: |spec| {
        let step = spec.positive("step")?;
        named(Nesterov { step, restart: spec.flag("restart")?.unwrap_or(step.is_none()) })
    },
};

pub(super) struct Nesterov {
    step: Option<f64>,
    restart: bool,
}

impl Nesterov {
    pub const ADAPTIVE: Self = Self { step: None, restart: true };
}

/// The sequence z of the method, which can also be advanced from points that another method has lowered.
#[derive(Serialize, Deserialize)]
pub(super) struct Momentum {
    z: Mirrored,
    next_z: Mirrored,
    y: Mirrored,
    grad: Vec<f64>,
    /// The end of the proximal step from y, where h is quadratic.
    proximal: Mirrored,
    pub next: Iterate,
    size: StepSize,
    /// The steps since the last restart, and the sum A of their kicks, for which f − f* ≤ D(x*, z₀)/A.
    k: usize,
    weight: f64,
    slowing: Slowing,
}

impl Momentum {
    pub fn new(problem: &mut Problem, now: &Iterate, step: Option<f64>) -> Result<Self, Halt> {
        let z = problem.mirror(&now.x)?;
        let (grad, size) = (now.grad.clone(), StepSize::new(step, &now.grad));
        Ok(Self {
            next_z: z.clone(),
            y: z.clone(),
            proximal: z.clone(),
            z,
            grad,
            next: now.clone(),
            size,
            k: 0,
            weight: 0.0,
            slowing: Slowing::from(now.fun),
        })
    }

    /// The weight of z in y: the textbook's, or else the one that solves (1 − θ)·step/θ² = A.
    fn theta(&self) -> f64 {
        if self.size.is_fixed() {
            2.0 / (self.k as f64 + 2.0)
        } else {
            2.0 / (1.0 + (1.0 + 4.0 * self.weight / self.size.step).sqrt())
        }
    }

    /// Takes one step from `now`, and leaves its end in `next`.
    pub fn advance(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        loop {
            let (theta, step) = (self.theta(), self.size.step);
            // Both y and the next x are averages of feasible points, so f is never called outside the domain.
            combine(&mut self.y.primal, &now.x, &self.z.primal, |x, z| between(x, z, theta));
            let fun = if now.has_grad && self.y.primal == now.x {
                self.grad.copy_from_slice(&now.grad);
                now.fun
            } else {
                problem.value_and_gradient(&self.y.primal, &mut self.grad)?
            };
            if !fun.is_finite() && !self.size.is_fixed() && self.k > 0 {
                self.restart(problem, now)?;
                continue;
            }
            let Some(allowed) = (if fun.is_finite() { self.propose(problem, &now.x, theta)? } else { None }) else {
                self.size.refuse()?;
                continue;
            };
            self.next.evaluate(problem)?;
            if self.size.accepts(
                problem,
                &Tangent { x: &self.y.primal, fun, grad: &self.grad },
                &mut self.next,
                allowed,
            )? {
                std::mem::swap(&mut self.z, &mut self.next_z);
                (self.k, self.weight) = (self.k + 1, self.weight + step / theta);
                return Ok(());
            }
        }
    }

    /// Sets the next z and x from the gradient at y. Returns the last term of the descent lemma, if the step exists.
    fn propose(&mut self, problem: &mut Problem, x: &[f64], theta: f64) -> Result<Option<f64>, Halt> {
        let Self { z, next_z, y, grad, proximal, next, size, .. } = self;
        if !problem.geometry().is_quadratic() {
            if !problem.mirror_step(z, grad, size.step / theta, next_z)? {
                return Ok(None);
            }
            combine(&mut next.x, x, &next_z.primal, |x, z| between(x, z, theta));
            return Ok(Some(theta * theta * problem.divergence(&next_z.primal, z)? / size.step));
        }
        problem.geometry().to_dual(&y.primal, &mut y.dual)?;
        if !problem.mirror_step(y, grad, size.step, proximal)? {
            return Ok(None);
        }
        if *problem.domain() == Domain::Reals {
            combine(&mut next_z.primal, x, &proximal.primal, |x, next| x + (next - x) / theta);
        } else if !problem.mirror_step(z, grad, size.step / theta, next_z)? {
            return Ok(None);
        }
        next.x.copy_from_slice(&proximal.primal);
        Ok(Some(problem.divergence(&next.x, y)? / size.step))
    }

    /// Whether the last move, from x, went uphill.
    fn has_overshot(&self, problem: &mut Problem, x: &[f64]) -> bool {
        let next = &self.next.x;
        if problem.geometry().is_quadratic() {
            let mapping = self.y.dual.iter().zip(&self.proximal.dual).map(|(y, next)| y - next);
            mapping.zip(next.iter().zip(x)).map(|(slope, (next, x))| slope * (next - x)).sum::<f64>() > 0.0
        } else {
            dot_difference(&self.grad, next, x) + problem.penalty(next) - problem.penalty(x) > 0.0
        }
    }

    fn restart(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        (self.k, self.weight, self.slowing) = (0, 0.0, Slowing::from(now.fun));
        problem.reset_mirror(&mut self.z, &now.x)
    }
}

impl Method for Nesterov {
    type State = Momentum;

    fn name(&self) -> String {
        let is_usual = self.restart == self.step.is_none();
        with_step(&if is_usual { "nesterov".into() } else { format!("nesterov:restart={}", self.restart) }, self.step)
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Momentum, Halt> {
        Momentum::new(problem, now, self.step)
    }

    fn step(&self, problem: &mut Problem, momentum: &mut Momentum, now: &mut Iterate) -> Result<(), Halt> {
        momentum.advance(problem, now)?;
        // Unless h is quadratic, x is an average, which nears a face no faster than 1/k² until it is started afresh.
        let has_slowed = !problem.geometry().is_quadratic() && momentum.slowing.has_slowed(momentum.next.fun);
        let must_restart = self.restart && (has_slowed || momentum.has_overshot(problem, &now.x));
        if momentum.next.x == now.x && momentum.z.primal == momentum.next_z.primal {
            momentum.size.note_standstill()?;
        }
        now.take_point(&mut momentum.next);
        if must_restart { momentum.restart(problem, now) } else { Ok(()) }
    }

    resumable!();
}
