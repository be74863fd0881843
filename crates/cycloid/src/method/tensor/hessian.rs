//! The Hessian at a point, dense or matrix-free, as the one subproblem needs it.

use crate::descent::subspace::Subspace;
use crate::linalg::multiply;
use crate::numeric::regularised::Spectrum;
use crate::vector::{add_scaled, norm};
use crate::{Halt, Iterate, Problem};

/// The largest dense Hessian. With its eigenvectors it takes 360 MB; beyond it, products take its place.
const LARGEST_DENSE: usize = 3000;
const LARGEST_SUBSPACE: usize = 200;
/// Lanczos steps from a random vector, which reveal negative curvature that the gradient does not touch.
const EXPLORING_STEPS: usize = 20;

pub enum Hessian {
    Dense { matrix: Vec<f64>, spectrum: Spectrum },
    Krylov(Krylov),
}

pub struct Krylov {
    subspace: Subspace,
    is_explored: bool,
    /// The residual, relative to the gradient, at which the subspace is large enough.
    tolerance: f64,
    reduced_grad: Vec<f64>,
    reduced_step: Vec<f64>,
}

fn not_finite() -> Halt {
    Halt::stalled("the Hessian is not finite")
}

/// The term (ν/p)‖d‖ᵖ of a Taylor model.
#[derive(Clone, Copy)]
pub struct Regulariser {
    pub nu: f64,
    pub p: i32,
}

impl Hessian {
    pub fn new(problem: &mut Problem, tolerance: f64) -> Self {
        let n = problem.dimension();
        if n <= LARGEST_DENSE && problem.has_hessian() {
            return Self::Dense { matrix: vec![0.0; n * n], spectrum: Spectrum::new(n) };
        }
        let (subspace, buffer) = (Subspace::new(n, LARGEST_SUBSPACE), || Vec::with_capacity(LARGEST_SUBSPACE));
        Self::Krylov(Krylov { subspace, is_explored: false, tolerance, reduced_grad: buffer(), reduced_step: buffer() })
    }

    /// Moves to the point `at`.
    pub fn update(&mut self, problem: &mut Problem, at: &Iterate) -> Result<(), Halt> {
        match self {
            Self::Dense { matrix, spectrum } => {
                problem.hessian(&at.x, matrix)?;
                spectrum.decompose(matrix).then_some(()).ok_or_else(not_finite)
            }
            Self::Krylov(krylov) => {
                krylov.subspace.clear();
                krylov.is_explored = problem.is_convex();
                Ok(())
            }
        }
    }

    /// The least curvature seen, once a subproblem has been solved.
    pub fn least_curvature(&self) -> f64 {
        match self {
            Self::Dense { spectrum, .. } => spectrum.values()[0],
            Self::Krylov(Krylov { subspace, .. }) => subspace.spectrum.values()[0],
        }
    }

    /// Hd, for a step d that stays in the domain.
    pub fn times(&self, problem: &mut Problem, at: &Iterate, d: &[f64], image: &mut [f64]) -> Result<(), Halt> {
        if let Self::Dense { matrix, .. } = self {
            multiply(matrix, d, image);
        } else if norm(d) == 0.0 || !problem.hessian_product(&at.x, &at.grad, d, image)? {
            // A difference leaves the domain on both sides only where d is too short for its curvature to matter.
            image.fill(0.0);
        }
        Ok(())
    }

    /// d = argmin ⟨grad, d⟩ + ½dᵀHd + (ν/p)‖d‖ᵖ, with `image` = Hd. Returns σ = ν‖d‖^(p−2).
    pub fn minimise(
        &mut self,
        problem: &mut Problem,
        at: &Iterate,
        grad: &[f64],
        Regulariser { nu, p }: Regulariser,
        d: &mut [f64],
        image: &mut [f64],
    ) -> Result<f64, Halt> {
        let Krylov { subspace, is_explored, tolerance, reduced_grad, reduced_step } = match self {
            Self::Dense { matrix, spectrum } => {
                let sigma = spectrum.minimise(grad, nu, p, d);
                multiply(matrix, d, image);
                return Ok(sigma);
            }
            Self::Krylov(krylov) => krylov,
        };
        let mut sigma = 0.0;
        d.fill(0.0);
        image.fill(0.0);
        loop {
            if subspace.dimension() > 0 {
                subspace.reduce(grad, reduced_grad);
                reduced_step.resize(reduced_grad.len(), 0.0);
                sigma = subspace.spectrum.minimise(reduced_grad, nu, p, reduced_step);
                subspace.expand(reduced_step, d, image);
            }
            subspace.seed.copy_from_slice(grad);
            add_scaled(&mut subspace.seed, 1.0, image);
            add_scaled(&mut subspace.seed, sigma, d);
            let is_solved = norm(&subspace.seed) <= *tolerance * norm(grad).max(sigma * norm(d));
            // Growing by a quarter at a time keeps the eigendecompositions few.
            if !is_solved && subspace.grow(problem, at, 2 + subspace.dimension() / 4, |_| ())? {
                continue;
            }
            subspace.seed_randomly(problem);
            if std::mem::replace(is_explored, true) && subspace.dimension() > 0
                || !subspace.grow(problem, at, EXPLORING_STEPS, |_| ())?
            {
                return if subspace.dimension() > 0 { Ok(sigma) } else { Err(not_finite()) };
            }
        }
    }
}
