//! Nesterov's accelerated method in any geometry (Tseng 2008, Algorithm 1). If h is 1-strongly convex and ∇f is
//! (1/step)-Lipschitz in the same norm, f(xₖ) − f* ≤ 4 D(x*, x₀) / (step·(k + 1)²).
//!
//! Where h is quadratic, x takes its own proximal step from y, so that it has exact zeros and meets bounds exactly:
//! this is FISTA on the reals (Beck and Teboulle, 2009), and the form of Lan, Lu and Monteiro (2011) elsewhere, which
//! keeps y feasible. Restarts follow O'Donoghue and Candès (2015).
//!
//! If also f − μh is convex, θ is the constant √(μ·step), and z is pulled towards y by that share (Nesterov 2004, §2.2):
//! f(xₖ) − f* ≤ (1 − θ)ᵏ (f(x₀) − f* + μD(x*, x₀)).

use serde::{Deserialize, Serialize};

use super::manifold::{OnManifold, Riemannian};
use super::parts::slowing::Slowing;
use super::parts::step_size::{StepSize, Tangent};
use super::settings::{settings, validate};
use super::{Choice, named, resumable};
use crate::error::require;
use crate::vector::{between, combine, dot_difference};
use crate::{Domain, Error, Halt, Iterate, Method, Mirrored, Problem, Rate};

settings! {
    /// Nesterov's accelerated method, in any geometry.
    ///
    /// ```
    /// use cycloid::method::Nesterov;
    ///
    /// let f = cycloid::formula::Formula::parse("x^2/2 + y^2/200")?;
    /// let solution = cycloid::minimize(f, &[1.0, 1.0]).with_method(Nesterov::new().step(1.0).mu(0.01)).run()?;
    /// assert_eq!(solution.rate, Some(cycloid::Rate::Geometric(0.9)));
    /// # Ok::<(), cycloid::Error>(())
    /// ```
    Nesterov = "nesterov" {
        /// A fixed step, in place of backtracking. The bounds hold up to 1/L.
        "step" step: f64 = positive,
        /// Whether the momentum is dropped when it points uphill. It is, unless there is a step or `mu`.
        "restart" restart: bool = flag,
        /// The strong convexity of f relative to h, which makes the momentum constant and the rate linear.
        "mu" mu: f64 = positive,
    }
}

impl Nesterov {
    fn checked(self) -> Result<Choice<'static>, Error> {
        let product = self.mu.zip(self.step).map_or(0.0, |(mu, step)| mu * step);
        require!(product <= 1.0, "nesterov: mu·step is {product}, but it cannot exceed 1, as mu ≤ L ≤ 1/step");
        named(self)
    }

    fn restarts(&self) -> bool {
        self.restart.unwrap_or(self.step.is_none() && self.mu.is_none())
    }

    /// Notes z and E = D(x*, z) + A(f − f*), which with μ is (1 + μA)(D(x*, z) + (f − f*)/μ).
    fn note(&self, problem: &mut Problem, momentum: &mut Momentum, fun: f64) -> Result<(), Halt> {
        if !problem.keeps_notes() {
            return Ok(());
        }
        let Momentum { z, k, weight, .. } = momentum;
        if *problem.domain() == Domain::Reals && problem.geometry().is_quadratic() {
            problem.geometry().to_dual(&z.primal, &mut z.dual)?;
        }
        match (self.mu, self.step) {
            (Some(mu), _) => problem.note_state(z, fun, mu.recip(), 1.0 + mu * *weight),
            (None, Some(step)) if *k > 0 => problem.note_state(z, fun, step * (*k as f64 + 1.0).powi(2) / 4.0, 1.0),
            _ => problem.note_state(z, fun, *weight, 1.0),
        }
    }
}

/// The sequence z of the method, which can also be advanced from points that another method has lowered.
#[derive(Serialize, Deserialize)]
pub struct Momentum {
    z: Mirrored,
    next_z: Mirrored,
    y: Mirrored,
    grad: Vec<f64>,
    /// The end of the proximal step from y, where h is quadratic.
    proximal: Mirrored,
    pub(crate) next: Iterate,
    size: StepSize,
    /// The steps since the last restart, and the sum A of their kicks, for which f − f* ≤ D(x*, z₀)/A.
    k: usize,
    weight: f64,
    slowing: Slowing,
    /// With μ, the gradient plus the pull of y on z.
    #[serde(skip)]
    pulled: Vec<f64>,
}

impl Momentum {
    pub(crate) fn new(problem: &mut Problem, now: &Iterate, step: Option<f64>) -> Result<Self, Halt> {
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
            pulled: Vec::new(),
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
    pub(crate) fn advance(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        self.advance_with(problem, now, None).map(drop)
    }

    /// The same for an f whose strong convexity may be known. Returns the step that was taken.
    fn advance_with(&mut self, problem: &mut Problem, now: &Iterate, mu: Option<f64>) -> Result<f64, Halt> {
        loop {
            self.size.step = mu.map_or(self.size.step, |mu| self.size.step.min(mu.recip()));
            let step = self.size.step;
            let theta = mu.map_or_else(|| self.theta(), |mu| (mu * step).sqrt());
            let share = if mu.is_some() { theta / (1.0 + theta) } else { theta };
            // Both y and the next x are averages of feasible points, so f is never called outside the domain.
            combine(&mut self.y.primal, &now.x, &self.z.primal, |x, z| between(x, z, share));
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
            let Some(allowed) = (if fun.is_finite() { self.propose(problem, &now.x, theta, mu)? } else { None }) else {
                self.size.refuse()?;
                continue;
            };
            self.size.evaluate(problem, &mut self.next)?;
            if self.size.accepts(
                problem,
                &Tangent { x: &self.y.primal, fun, grad: &self.grad },
                &mut self.next,
                allowed,
            )? {
                std::mem::swap(&mut self.z, &mut self.next_z);
                // With μ it is 1/μ + A that grows, by the factor 1/(1 − θ).
                let kick = mu.map_or(step / theta, |mu| (mu.recip() + self.weight) * theta / (1.0 - theta));
                (self.k, self.weight) = (self.k + 1, self.weight + kick);
                return Ok(step);
            }
        }
    }

    /// Sets the next z and x from the gradient at y. Returns the last term of the descent lemma, if the step exists.
    fn propose(&mut self, problem: &mut Problem, x: &[f64], theta: f64, mu: Option<f64>) -> Result<Option<f64>, Halt> {
        let Self { z, next_z, y, grad, proximal, next, size, pulled, .. } = self;
        let is_quadratic = problem.geometry().is_quadratic();
        if is_quadratic || mu.is_some() {
            problem.geometry().to_dual(&y.primal, &mut y.dual)?;
        }
        if let Some(mu) = mu {
            pulled.clear();
            pulled.extend(grad.iter().zip(&z.dual).zip(&y.dual).map(|((grad, z), y)| grad + mu * (z - y)));
        }
        let force = if mu.is_some() { &*pulled } else { &*grad };
        if !is_quadratic {
            if !problem.mirror_step(z, force, size.step / theta, next_z)? {
                return Ok(None);
            }
            combine(&mut next.x, x, &next_z.primal, |x, z| between(x, z, theta));
            let mut divergence = problem.divergence(&next_z.primal, z)?;
            if mu.is_some() {
                divergence = between(divergence, problem.divergence(&next_z.primal, y)?, theta);
            }
            return Ok(Some(theta * theta * divergence / size.step));
        }
        if !problem.mirror_step(y, grad, size.step, proximal)? {
            return Ok(None);
        }
        if *problem.domain() == Domain::Reals {
            combine(&mut next_z.primal, x, &proximal.primal, |x, next| x + (next - x) / theta);
        } else if !problem.mirror_step(z, force, size.step / theta, next_z)? {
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
        self.to_string()
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    /// With restarts the bound holds from each to the next.
    fn rate(&self, problem: &mut Problem) -> Option<Rate> {
        let geometry = problem.geometry();
        let is_strongly_convex = geometry.is_quadratic() || geometry.uniform_convexity(2.0).is_some();
        match (self.mu, self.step) {
            (None, _) => Some(Rate::Power(2.0)),
            (Some(mu), Some(step)) if !self.restarts() => Some(Rate::Geometric(1.0 - (mu * step).sqrt())),
            _ => None,
        }
        .filter(|_| is_strongly_convex)
    }

    fn on_manifold(&self) -> Option<OnManifold> {
        let (name, Self { step, mu, .. }) = (self.name(), *self);
        let curved = Riemannian { name, step, is_accelerated: true, mu, restarts: self.restarts() };
        validate(self).is_ok().then(|| OnManifold::new(curved))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Momentum, Halt> {
        validate(self)?;
        let mut momentum = Momentum::new(problem, now, self.step)?;
        self.note(problem, &mut momentum, now.fun).map(|()| momentum)
    }

    fn step(&self, problem: &mut Problem, momentum: &mut Momentum, now: &mut Iterate) -> Result<(), Halt> {
        let step = momentum.advance_with(problem, now, self.mu)?;
        // Unless h is quadratic, x is an average, which nears a face no faster than 1/k² until it is started afresh.
        let has_slowed = !problem.geometry().is_quadratic() && momentum.slowing.has_slowed(momentum.next.fun);
        let must_restart = self.restarts() && (has_slowed || momentum.has_overshot(problem, &now.x));
        if momentum.next.x == now.x && momentum.z.primal == momentum.next_z.primal {
            momentum.size.note_standstill()?;
        }
        now.take_point(&mut momentum.next);
        if must_restart {
            momentum.restart(problem, now)?;
        }
        problem.note_step(step);
        self.note(problem, momentum, now.fun)
    }

    resumable!();
}
