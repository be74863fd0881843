//! The function's own Hessian as the metric, in whichever form it is given.
//!
//! - A small matrix: the direction minimises gᵀd + ½dᵀ∇²f·d + (ν/3)‖d‖³ on the free variables (Nesterov and Polyak,
//!   2006), and the line search corrects ν.
//! - A large or sparse matrix: it is [shifted](super::shifted) until it has a factor.
//! - Products, and any form in a chart: conjugate gradients, preconditioned by the pairs (Morales and Nocedal, 2000).

use serde::{Deserialize, Serialize};

use super::Diagonal;
use super::shifted::Shifted;
use crate::descent::chart::Chart;
use crate::descent::{Aim, Descent};
use crate::numeric::regularised::Spectrum;
use crate::sparse::SparseMatrix;
use crate::vector::{add_scaled, dot, max_abs, norm};
use crate::{Halt, Iterate, Outlook, Problem};

/// A Hessian is dear, so the search gets more out of each.
const FLATNESS: f64 = 0.25;
/// Above this many variables an eigendecomposition costs more than the iterations that it saves; or, if the matrix is
/// sparse, above the second.
const MOST_DIAGONALISED: usize = 1000;
const MOST_DIAGONALISED_SPARSE: usize = 200;
/// Above this many variables a dense matrix is used through its products.
const MOST_DENSE: usize = 3000;
/// The first ν is this share of the one at which the cubic term alone would allow a step as large as x.
const FIRST_WEIGHT: f64 = 0.01;
/// Conjugate gradients cut the residual by at least this factor, and by more as the gradient falls.
const LOOSEST_SOLVE: f64 = 0.1;
const MOST_PRODUCTS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Newton {
    form: Option<Form>,
    nu: Option<f64>,
    /// |gᵀd|/‖d‖³ of the last cubic step.
    steepness: f64,
    shifted: Shifted,
    /// The size of the first gradient that conjugate gradients saw.
    first_residual: Option<f64>,
    #[serde(skip)]
    scratch: Scratch,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Form {
    Small,
    Dense,
    Sparse,
    Products,
}

#[derive(Default)]
struct Scratch {
    hessian: Vec<f64>,
    spectrum: Option<Spectrum>,
    free: Vec<usize>,
    vectors: [Vec<f64>; 4],
}

impl Newton {
    /// What has run, in words.
    pub fn describe(&self) -> Option<&'static str> {
        self.form.map(|form| match form {
            Form::Small => "cubic Newton in the geometry of the Hessian",
            Form::Dense | Form::Sparse => "Newton in the geometry of the Hessian",
            Form::Products => "truncated Newton in the geometry of the Hessian",
        })
    }

    /// Forgets what depends on the diagonal's weights.
    pub fn clear(&mut self) {
        (self.nu, self.first_residual) = (None, None);
    }

    /// Writes Newton's direction. `None` if the Hessian is not finite or not offered, or no variable is free.
    pub fn aim(
        &mut self,
        problem: &mut Problem,
        descent: &mut Descent,
        diagonal: &Diagonal,
        now: &Iterate,
    ) -> Result<Option<Aim>, Halt> {
        if descent.frame.squared_slope() == 0.0 {
            return Ok(None);
        }
        let (n, is_matrix) = (now.x.len(), problem.has_hessian() && descent.frame.is_cartesian(problem));
        let may_be_sparse =
            is_matrix && n > MOST_DIAGONALISED_SPARSE && self.form.is_none_or(|form| form == Form::Sparse);
        let mut matrix = if may_be_sparse { problem.sparse_hessian(&now.x)? } else { None };
        let form = match self.form {
            _ if matrix.is_some() => Form::Sparse,
            _ if !is_matrix || n > MOST_DENSE => Form::Products,
            Some(Form::Products) if n > MOST_DIAGONALISED_SPARSE => Form::Products,
            _ if n <= MOST_DIAGONALISED => Form::Small,
            _ => Form::Dense,
        };
        if matches!(form, Form::Small | Form::Dense) {
            self.scratch.hessian.resize(n * n, 0.0);
            problem.hessian(&now.x, &mut self.scratch.hessian)?;
            matrix = (form == Form::Dense).then(|| SparseMatrix::from_dense(n, &self.scratch.hessian));
        }
        let decrease = match matrix {
            Some(matrix) if self.shifted.can_factor(&matrix) => {
                self.shifted.aim(problem, descent, &diagonal.weights)?
            }
            None if form == Form::Small => self.aim_cubic(problem, descent, diagonal, now),
            _ => {
                let decrease = self.aim_by_products(problem, descent, diagonal, now)?;
                self.form = decrease.map(|_| Form::Products).or(self.form);
                return Ok(decrease.map(|decrease| Self::finish(problem, descent, decrease)));
            }
        };
        self.form = Some(form);
        Ok(decrease.map(|decrease| Self::finish(problem, descent, decrease)))
    }

    fn finish(problem: &Problem, descent: &mut Descent, decrease: f64) -> Aim {
        Aim { slope: descent.trim(problem), outlook: Outlook::Expects(decrease), flatness: FLATNESS }
    }

    /// Returns the decrease that the Hessian predicts. The variables are scaled by the diagonal's weights.
    fn aim_cubic(
        &mut self,
        problem: &Problem,
        descent: &mut Descent,
        diagonal: &Diagonal,
        now: &Iterate,
    ) -> Option<f64> {
        let (n, frame) = (now.x.len(), &descent.frame);
        let Scratch { hessian, spectrum, free, vectors: [slope, step, units, _] } = &mut self.scratch;
        let spectrum = spectrum.get_or_insert_with(|| Spectrum::new(n));
        free.clear();
        free.extend((0..n).filter(|&i| frame.free().is_none_or(|free| free[i] > 0.0)));
        units.clear();
        units.extend(diagonal.weights.iter().map(|weight| weight.sqrt()));
        slope.clear();
        slope.extend(free.iter().map(|&i| frame.slope[i] * units[i]));
        // The free block is packed in place: no entry moves backwards.
        for (to, (&i, &j)) in free.iter().flat_map(|i| free.iter().map(move |j| (i, j))).enumerate() {
            hessian[to] = hessian[i * n + j] * units[i] * units[j];
        }
        if free.is_empty() || !spectrum.decompose(&hessian[..free.len().pow(2)]) {
            return None;
        }
        let squared_size = match diagonal.is_measured() {
            true => problem.levels(now.fun).height.max(dot(slope, slope)),
            false => dot(&now.x, &now.x).max(1.0),
        };
        let nu = *self.nu.get_or_insert_with(|| FIRST_WEIGHT * norm(slope) / squared_size);
        step.resize(free.len(), 0.0);
        spectrum.minimise(slope, nu, 3, step);
        descent.direction.fill(0.0);
        free.iter().zip(&*step).for_each(|(&i, &step)| descent.direction[i] = step * units[i]);
        self.steepness = dot(slope, step).abs() / norm(step).powi(3);
        Some(spectrum.newton_decrease(slope).max(-0.5 * dot(slope, step)))
    }

    /// Conjugate gradients from 0, which stop at the first sign of negative curvature (Dembo and Steihaug, 1983).
    fn aim_by_products(
        &mut self,
        problem: &mut Problem,
        descent: &mut Descent,
        diagonal: &Diagonal,
        now: &Iterate,
    ) -> Result<Option<f64>, Halt> {
        let (Descent { frame, memory, direction, .. }, n) = (descent, now.x.len());
        self.scratch.vectors.iter_mut().for_each(|vector| vector.resize(n, 0.0));
        let [residual, solved, search, image] = &mut self.scratch.vectors;
        residual.iter_mut().zip(frame.slope.iter()).for_each(|(r, g)| *r = -g);
        let size = frame.squared_slope().sqrt();
        let accuracy = LOOSEST_SOLVE.min((size / *self.first_residual.get_or_insert(size)).sqrt());
        let (mut previous, mut first, mut products) = (f64::INFINITY, 0.0, 0);
        direction.fill(0.0);
        search.fill(0.0);
        while products < MOST_PRODUCTS.min(2 * n) {
            solved.copy_from_slice(residual);
            memory.solve(solved, frame.free(), |v| diagonal.apply(v));
            let (atlas, z) = frame.atlas(problem);
            atlas.restrict(z, solved);
            let squared = dot(residual, solved);
            first = if products == 0 { squared } else { first };
            if !(squared > accuracy * accuracy * first && squared.is_finite()) {
                break;
            }
            search.iter_mut().zip(&*solved).for_each(|(p, solved)| *p = solved + squared / previous * *p);
            let step = f64::EPSILON.sqrt() * max_abs(&frame.z) / max_abs(search);
            let curvature =
                if frame.hessian_product(problem, now, search, step, image)? { dot(search, image) } else { 0.0 };
            if !(curvature > 0.0 && (squared / curvature).is_finite()) {
                break;
            }
            add_scaled(direction, squared / curvature, search);
            add_scaled(residual, -squared / curvature, image);
            (previous, products) = (squared, products + 1);
        }
        Ok((products > 0).then(|| -0.5 * dot(&frame.slope, direction)))
    }

    /// Sets the regularisation to what would have proposed the multiple `t` of the direction that the search took.
    pub fn adapt(&mut self, t: f64) {
        /// A full step divides ν by this, and a cut one raises it to this share of what would have made the cut.
        const CAUTION: f64 = 10.0;
        let cut = self.steepness * (1.0 - t) / (CAUTION * t * t);
        let adapted = |nu: f64| if t >= 1.0 { nu / (CAUTION * t * t) } else { cut.max(nu / t) };
        self.nu = self.nu.map(|nu| adapted(nu).clamp(1e-300, 1e300));
        self.shifted.adapt(t);
    }
}
