//! The regularised Taylor step over a convex domain. Its end y comes with the normal n of the domain for which
//! ∇(model) + n = 0, and ∇f(y) + n then takes the place of ∇f(y) in the theory.

use super::hessian::Hessian;
use crate::geometry::Euclidean;
use crate::vector::{combine, dot_difference, norm, squared_distance};
use crate::{Error, Geometry, Halt, Iterate, Problem};

/// The rounds of the cubic subproblem, which gain about a digit in every √(condition).
const MOST_ROUNDS: usize = 500;
/// The error of a product by differences, below which the subproblem's residual cannot fall.
const PRODUCT_ERROR: f64 = 1e-7;
/// The first guess at the model's curvature, as a share of the regulariser's. It errs low because it can only grow.
const FIRST_CURVATURE: f64 = 1e-3;

pub struct Confined {
    euclidean: Euclidean,
    scratch: Vec<f64>,
    pub normal: Vec<f64>,
}

/// A point of the cubic subproblem: the step d, and Hd.
#[derive(Clone)]
struct Trial {
    d: Vec<f64>,
    image: Vec<f64>,
}

impl Trial {
    /// The gradient of the model.
    fn slope(&self, grad: &[f64], nu: f64, out: &mut [f64]) {
        let sigma = nu * norm(&self.d);
        for (i, out) in out.iter_mut().enumerate() {
            *out = grad[i] + self.image[i] + sigma * self.d[i];
        }
    }
}

impl Confined {
    pub fn new(problem: &Problem) -> Result<Self, Error> {
        let (n, domain) = (problem.dimension(), problem.domain().clone());
        Ok(Self { euclidean: Euclidean::on(domain, n)?, scratch: vec![0.0; n], normal: vec![0.0; n] })
    }

    /// The nearest point of the domain to `from` + `length`·`direction`.
    pub fn project(&mut self, from: &[f64], length: f64, direction: &[f64], to: &mut [f64]) -> Result<(), Halt> {
        combine(&mut self.scratch, from, direction, |from, direction| from + length * direction);
        self.euclidean.to_primal(&mut self.scratch, to).map_err(|_| Halt::diverged("a step is not finite"))
    }

    /// The projected gradient step for the curvature ν.
    pub fn gradient_step(&mut self, from: &[f64], grad: &[f64], nu: f64, to: &mut [f64]) -> Result<(), Halt> {
        self.project(from, -nu.recip(), grad, to)?;
        for (i, normal) in self.normal.iter_mut().enumerate() {
            *normal = nu * (from[i] - to[i]) - grad[i];
        }
        Ok(())
    }

    /// The cubic step, by projected gradient steps with momentum, to within `tolerance` of the regulariser's slope.
    /// H is applied only to steps that stay in the domain, and extrapolated with them.
    pub fn cubic_step(
        &mut self,
        problem: &mut Problem,
        hessian: &Hessian,
        at: &Iterate,
        nu: f64,
        tolerance: f64,
        to: &mut [f64],
    ) -> Result<(), Halt> {
        let zeros = || vec![0.0; at.x.len()];
        let mut last = Trial { d: zeros(), image: zeros() };
        let (mut ahead, mut next) = (last.clone(), last.clone());
        let (mut from, mut slope, mut next_slope) = (zeros(), zeros(), zeros());
        let (mut curvature, mut age) = ((FIRST_CURVATURE * (nu * norm(&at.grad)).sqrt()).max(f64::MIN_POSITIVE), 0.0);
        for _ in 0..MOST_ROUNDS {
            ahead.slope(&at.grad, nu, &mut slope);
            combine(&mut from, &at.x, &ahead.d, |x, d| x + d);
            self.gradient_step(&from, &slope, curvature, to)?;
            combine(&mut next.d, to, &at.x, |to, x| to - x);
            hessian.times(problem, at, &next.d, &mut next.image)?;
            next.slope(&at.grad, nu, &mut next_slope);
            let (length, moved) = (norm(&next.d), squared_distance(&next.d, &ahead.d));
            let residual = next_slope.iter().zip(&self.normal).map(|(slope, normal)| (slope + normal).powi(2));
            let allowed = length * (tolerance * nu * length).max(PRODUCT_ERROR * curvature);
            if moved == 0.0 || residual.sum::<f64>().sqrt() <= allowed {
                break;
            }
            let change = dot_difference(&next_slope, &next.d, &ahead.d) - dot_difference(&slope, &next.d, &ahead.d);
            if change > curvature * moved {
                curvature *= 2.0;
                continue;
            }
            let is_uphill =
                dot_difference(&slope, &next.d, &last.d) + dot_difference(&self.normal, &next.d, &last.d) > 0.0;
            age = if is_uphill { 0.0 } else { age + 1.0 };
            let extrapolate = |next: f64, last: f64| next + age / (age + 3.0) * (next - last);
            combine(&mut ahead.d, &next.d, &last.d, extrapolate);
            combine(&mut ahead.image, &next.image, &last.image, extrapolate);
            std::mem::swap(&mut last, &mut next);
        }
        Ok(())
    }
}
