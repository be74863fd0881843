//! G(x) = x + argmin T(d) + (ν/p)‖d‖ᵖ, where T is the Taylor polynomial of degree p − 1 at x and ν = N/ε.

use super::confined::Confined;
use super::hessian::{Hessian, Regulariser};
use crate::error::require;
use crate::vector::{combine, dot, norm, squared_distance};
use crate::{Domain, Error, Halt, Iterate, Problem};

/// The rounds of the third-order subproblem, which converges linearly: 34 sufficed for 1e-13 with N = 6.
const MOST_ROUNDS: usize = 100;
/// The relative accuracy of a subproblem: the theorem's step is exact, while an adaptive one is vetted afterwards.
const EXACT: f64 = 1e-12;
const INEXACT: f64 = 1e-4;
/// More failures in a row than this have taken ε through every useful scale.
pub const MOST_FAILURES: usize = 100;
pub const USUAL_ORDER: usize = 3;

/// The settings that the two methods share.
#[derive(Clone, Copy)]
pub struct Order {
    pub p: i32,
    /// The theorem's ε ≤ (p − 1)!/L, if the user gave it.
    pub epsilon: Option<f64>,
    /// How many times the regulariser outweighs the Taylor remainder.
    pub n: f64,
}

impl Order {
    pub fn new(method: &str, p: Option<usize>, epsilon: Option<f64>, n: Option<f64>) -> Result<Self, Error> {
        let p = p.unwrap_or(USUAL_ORDER);
        let usual = [(2, 1.0), (3, 2.0), (4, 6.0)].into_iter().find(|&(order, _)| order == p);
        let Some((_, usual)) = usual else {
            return Err(Error::Input(format!("{method}: p must be 2, 3 or 4, not {p}")));
        };
        let n = n.unwrap_or(usual);
        require!(p < 4 || n > 3.0, "{method}: N must exceed 3 for p = 4, or the step's subproblem is not convex");
        Ok(Self { p: p as i32, epsilon, n })
    }

    /// The user's ε, or else one for which the regulariser alone would allow a step as long as x, or 1.
    pub fn first_epsilon(&self, now: &Iterate) -> f64 {
        let guess = self.n * norm(&now.x).max(1.0).powi(self.p - 1) / norm(&now.grad);
        self.epsilon.unwrap_or(if guess.is_normal() { guess } else { 1.0 })
    }
}

pub struct TaylorStep {
    order: Order,
    hessian: Option<Hessian>,
    /// `None` on the reals.
    pub confined: Option<Confined>,
    tolerance: f64,
    d: Vec<f64>,
    /// Hd and ∇³f[d, d].
    image: Vec<f64>,
    third: Vec<f64>,
    right_side: Vec<f64>,
    last_d: Vec<f64>,
}

/// What the model says of a step.
pub struct Forecast {
    /// T(0) − T(d).
    pub decrease: f64,
    /// Whether the regulariser was too weak to matter, so that the step was as long as Newton's.
    pub is_newton: bool,
}

impl TaylorStep {
    pub fn new(problem: &mut Problem, order: Order, method: &str) -> Result<Self, Error> {
        require!(
            order.p == 2 || problem.has_exact_gradient() || problem.has_hessian(),
            "{method}:p={} needs the gradient (jac) or the Hessian: second derivatives cannot be had from values alone",
            order.p
        );
        let confined = (*problem.domain() != Domain::Reals).then(|| Confined::new(problem)).transpose()?;
        require!(
            order.p < 4 || confined.is_none(),
            "{method}:p=4 needs the domain reals, not {}; use p=2 or p=3",
            problem.domain().name()
        );
        let tolerance = if order.epsilon.is_some() { EXACT } else { INEXACT };
        let (hessian, zeros) =
            ((order.p > 2).then(|| Hessian::new(problem, tolerance)), vec![0.0; problem.dimension()]);
        Ok(Self {
            order,
            hessian,
            confined,
            tolerance,
            d: zeros.clone(),
            image: zeros.clone(),
            third: zeros.clone(),
            right_side: zeros.clone(),
            last_d: zeros,
        })
    }

    /// Expands f at `at`, which has its gradient.
    pub fn expand(&mut self, problem: &mut Problem, at: &Iterate) -> Result<(), Halt> {
        self.hessian.iter_mut().try_for_each(|hessian| hessian.update(problem, at))
    }

    /// Sets `end` to G(`at`) over the domain, and `slope` to its gradient plus the domain's normal there.
    pub fn take_within(
        &mut self,
        problem: &mut Problem,
        at: &Iterate,
        epsilon: f64,
        end: &mut Iterate,
        slope: &mut [f64],
    ) -> Result<(), Halt> {
        let Some(confined) = &mut self.confined else {
            self.take(problem, at, epsilon, end)?;
            slope.copy_from_slice(&end.grad);
            return Ok(());
        };
        let nu = self.order.n / epsilon;
        match &self.hessian {
            None => confined.gradient_step(&at.x, &at.grad, nu, &mut end.x)?,
            Some(hessian) => confined.cubic_step(problem, hessian, at, nu, self.tolerance.sqrt(), &mut end.x)?,
        }
        end.differentiate(problem)?;
        combine(slope, &end.grad, &confined.normal, |grad, normal| grad + normal);
        Ok(())
    }

    /// Sets `end` to G(`at`) on the reals, with its value and gradient.
    pub fn take(
        &mut self,
        problem: &mut Problem,
        at: &Iterate,
        epsilon: f64,
        end: &mut Iterate,
    ) -> Result<Forecast, Halt> {
        let nu = self.order.n / epsilon;
        self.third.fill(0.0);
        let sigma = match &mut self.hessian {
            None => {
                self.d.iter_mut().zip(&at.grad).for_each(|(d, grad)| *d = -grad / nu);
                nu
            }
            Some(hessian) if self.order.p == 3 => {
                hessian.minimise(problem, at, &at.grad, Regulariser { nu, p: 3 }, &mut self.d, &mut self.image)?
            }
            Some(_) => self.third_order(problem, at, nu)?,
        };
        combine(&mut end.x, &at.x, &self.d, |x, d| x + d);
        end.differentiate(problem)?;
        let change = dot(&at.grad, &self.d) + dot(&self.image, &self.d) / 2.0 + dot(&self.third, &self.d) / 6.0;
        Ok(Forecast {
            decrease: -change,
            is_newton: self.hessian.as_ref().is_some_and(|hessian| sigma <= hessian.least_curvature()),
        })
    }

    /// Mirror descent on the subproblem Ω in the geometry ρ(d) = ½dᵀHd + (ν/4)‖d‖⁴, relative to which it is well
    /// conditioned (Nesterov, 2021). Its fixed points are the stationary points of Ω, also for an indefinite H.
    fn third_order(&mut self, problem: &mut Problem, at: &Iterate, nu: f64) -> Result<f64, Halt> {
        let Self { hessian: Some(hessian), d, image, third, right_side, last_d, .. } = self else { return Ok(nu) };
        let smoothness = 1.0 + (3.0 / self.order.n).sqrt();
        let (mut sigma, mut last_move) = (0.0, f64::INFINITY);
        d.fill(0.0);
        image.fill(0.0);
        for round in 0..MOST_ROUNDS {
            for i in 0..d.len() {
                let mirrored = image[i] + sigma * d[i];
                right_side[i] = (at.grad[i] + mirrored + 0.5 * third[i]) / smoothness - mirrored;
            }
            last_d.copy_from_slice(d);
            sigma = hessian.minimise(problem, at, right_side, Regulariser { nu, p: 4 }, d, image)?;
            let moved = squared_distance(d, last_d).sqrt();
            // Differences put a floor under the moves, which then stop shrinking.
            let is_done = moved <= self.tolerance * norm(d) || (round > 10 && moved >= last_move);
            if is_done || !problem.third_derivative(&at.x, &at.grad, d, third, right_side)? {
                break;
            }
            last_move = moved;
        }
        Ok(sigma)
    }
}
