//! The inverse of the true Hessian at a point, which for a negative log-likelihood is the covariance of its minimiser.
//!
//! Without second derivatives of its own, f is differenced along each direction with the step that suits it, and the
//! differences are extrapolated (Richardson). Inversion magnifies their errors where variables are correlated, so the
//! Hessian is then taken again along its own eigenvectors, on which it is nearly diagonal.

use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::numeric::step_search::{Limits, StepSearch, USELESS};
use crate::vector::{add_scaled, all_finite, combine, dot, max_abs, scale};
use crate::{Domain, Error, Field, Objective};

/// Its 200 MB take minutes to decompose.
const MOST_VARIABLES: usize = 5000;
/// The ratio of two steps. It is irrational so that rounded values do not agree by chance.
const RATIO: f64 = 0.618_033_988_749_895;
/// The first step, relative to x, and the search from there.
const FIRST_STEP: f64 = 1e-3;
const SEARCH: Limits = Limits { stride: 4.0, patience: 3, good: 1e-7, narrowest: 0.0, widest_blind: 1e20 };
const MOST_ATTEMPTS: usize = 80;
/// Eigenvalues on a unit diagonal: below the first it is worth a second pass, and below the second there is none.
const CORRELATED: f64 = 1e-2;
const SINGULAR: f64 = 1e-13;
/// A variable with this share in a direction without curvature is not determined.
const INVOLVED: f64 = 1e-4;
/// Iterates on the simplex only tend to its faces, so a weight below this counts as on one.
const ON_FACE: f64 = 1e-9;

/// What [`inverse_hessian`] returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InverseHessian {
    /// Row after row. A variable on a bound is held there, and its entries are 0. Those of one that is not determined
    /// are infinite.
    pub matrix: Vec<f64>,
    /// The variables that take part in a direction along which f has no curvature.
    pub undetermined: Vec<usize>,
    /// False if f has negative curvature at the point, so that the matrix is no covariance.
    pub is_minimum: bool,
}

/// The inverse of ∇²f(x) on the reals, in a box or on the simplex. f is called only inside the domain.
pub fn inverse_hessian(objective: &mut dyn Objective, x: &[f64], domain: &Domain) -> Result<InverseHessian, Error> {
    let n = x.len();
    domain.validate(n)?;
    require!(domain.is_rectangular() || *domain == Domain::Simplex, "there is no inverse Hessian on this domain");
    require!(
        n <= MOST_VARIABLES,
        "the inverse Hessian is dense, and is offered up to {MOST_VARIABLES} variables, not {n}"
    );
    let mut grad = vec![0.0; n];
    let has_gradient = objective.has_gradient();
    let fun = objective.eval(x, has_gradient.then_some(&mut grad))?;
    require!(fun.is_finite() && all_finite(&grad), "the function or its gradient is not finite at this point");
    let mut probe = Probe { objective, x, domain, fun, grad };
    let mut basis = free_directions(x, domain);
    let (mut hessian, is_exact) = match probe.exact_hessian(&basis)? {
        Some(hessian) => (hessian, true),
        None => (probe.differenced_hessian(&basis)?.unwrap_or_default(), false),
    };
    require!(all_finite(&hessian) && hessian.len() == basis.len().pow(2), "the Hessian is not finite at this point");
    let mut curvatures = diagonalise(&mut hessian, &mut basis)?;
    let reach: Vec<f64> = (0..n).map(|j| basis.iter().map(|v| v[j] * v[j]).sum::<f64>().sqrt()).collect();
    let is_correlated = curvatures.iter().any(|curvature| curvature.abs() < CORRELATED);
    if !is_exact
        && is_correlated
        && let Some(mut again) = probe.differenced_hessian(&basis)?.filter(|h| all_finite(h))
    {
        let k = basis.len();
        for i in 0..k {
            if again[i * k + i].abs() < SINGULAR {
                (0..k).for_each(|j| (again[i * k + j], again[j * k + i]) = (0.0, 0.0));
            }
        }
        curvatures = diagonalise(&mut again, &mut basis)?;
    }
    Ok(invert(&basis, &curvatures, &reach))
}

fn free_directions(x: &[f64], domain: &Domain) -> Vec<Vec<f64>> {
    let unit = |j: usize| (0..x.len()).map(|k| f64::from(j == k)).collect::<Vec<_>>();
    if domain.is_rectangular() {
        return (0..x.len()).filter(|&j| domain.bounds(j).0 < x[j] && x[j] < domain.bounds(j).1).map(unit).collect();
    }
    let largest = (0..x.len()).max_by(|&a, &b| x[a].total_cmp(&x[b])).unwrap_or(0);
    let exchange = |j: usize| {
        let mut direction = unit(j);
        direction[largest] = -1.0;
        direction
    };
    (0..x.len()).filter(|&j| j != largest && x[j] > ON_FACE).map(exchange).collect()
}

/// Replaces the basis by one in which the Hessian is diagonal, and returns that diagonal. It is of the order of 1.
fn diagonalise(hessian: &mut [f64], basis: &mut Vec<Vec<f64>>) -> Result<Vec<f64>, Error> {
    let k = basis.len();
    if k == 0 {
        return Ok(Vec::new());
    }
    let unit = |i: usize| Some(hessian[i * k + i].abs().sqrt().recip()).filter(|unit| unit.is_finite()).unwrap_or(1.0);
    let units: Vec<f64> = (0..k).map(unit).collect();
    hessian.iter_mut().enumerate().for_each(|(at, entry)| *entry = *entry * units[at / k] * units[at % k]);
    let mut eigen = Eigen::new(k, Field::Real);
    require!(eigen.decompose(hessian), "the Hessian is not finite at this point");
    let rotated = |i: usize| {
        let mut direction = vec![0.0; basis[0].len()];
        (0..k).for_each(|j| add_scaled(&mut direction, eigen.vector(i)[j] * units[j], &basis[j]));
        direction
    };
    *basis = (0..k).map(rotated).collect();
    Ok(eigen.values().to_vec())
}

/// Σ vvᵀ/curvature. `reach` is how far each variable moves in a unit of the first basis.
fn invert(basis: &[Vec<f64>], curvatures: &[f64], reach: &[f64]) -> InverseHessian {
    let (n, least) = (reach.len(), SINGULAR * max_abs(curvatures));
    let (mut matrix, mut is_undetermined) = (vec![0.0; n * n], vec![false; n]);
    for (v, &curvature) in basis.iter().zip(curvatures) {
        if curvature.abs() > least {
            matrix.chunks_exact_mut(n).zip(v).for_each(|(row, entry)| add_scaled(row, entry / curvature, v));
        } else {
            (0..n).filter(|&j| v[j].abs() > INVOLVED * reach[j]).for_each(|j| is_undetermined[j] = true);
        }
    }
    symmetrise(&mut matrix, n);
    for (at, entry) in matrix.iter_mut().enumerate() {
        if is_undetermined[at / n] || is_undetermined[at % n] {
            *entry = f64::INFINITY;
        }
    }
    let undetermined = (0..n).filter(|&j| is_undetermined[j]).collect();
    InverseHessian { matrix, undetermined, is_minimum: curvatures.iter().all(|&curvature| curvature >= -least) }
}

struct Probe<'a> {
    objective: &'a mut dyn Objective,
    x: &'a [f64],
    domain: &'a Domain,
    fun: f64,
    grad: Vec<f64>,
}

/// A second derivative along a direction v.
#[derive(Clone, Default)]
struct Second {
    /// vᵀHv.
    curvature: f64,
    /// Hv, if f has a gradient.
    product: Vec<f64>,
}

/// A direction with the step that suits it, which is negative where only that side has room.
#[derive(Default)]
struct Fitted {
    step: f64,
    second: Second,
}

impl Probe<'_> {
    fn exact_hessian(&mut self, basis: &[Vec<f64>]) -> Result<Option<Vec<f64>>, Error> {
        let (n, Some(curvature)) = (self.x.len(), self.objective.curvature()) else { return Ok(None) };
        let mut whole = vec![0.0; if curvature.has_hessian() { n * n } else { 0 }];
        if curvature.has_hessian() && !curvature.hessian(self.x, &mut whole)? {
            return Ok(None);
        }
        let (mut hessian, mut product) = (Vec::new(), vec![0.0; n]);
        for v in basis {
            if !whole.is_empty() {
                crate::linalg::multiply(&whole, v, &mut product);
            } else if !curvature.product(self.x, v, &mut product)? {
                return Ok(None);
            }
            hessian.extend(basis.iter().map(|w| dot(w, &product)));
        }
        symmetrise(&mut hessian, basis.len());
        Ok(Some(hessian))
    }

    /// `None` if some direction has no room on either side.
    fn differenced_hessian(&mut self, basis: &[Vec<f64>]) -> Result<Option<Vec<f64>>, Error> {
        let mut fitted = Vec::new();
        for v in basis {
            let Some(one) = self.fit(v)? else { return Ok(None) };
            fitted.push(one);
        }
        let k = basis.len();
        let (mut hessian, mut between) = (vec![0.0; k * k], self.x.to_vec());
        for (i, j) in (0..k).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let (a, b) = (&fitted[i], &fitted[j]);
            let entry = if i == j || a.second.curvature == 0.0 || b.second.curvature == 0.0 {
                if i == j { a.second.curvature } else { 0.0 }
            } else if self.objective.has_gradient() {
                f64::midpoint(dot(&basis[i], &b.second.product), dot(&basis[j], &a.second.product))
            } else {
                // Each step is to change f as much as the other, or the larger one's error would hide their product.
                let change = |one: &Fitted| one.step.abs() * one.second.curvature.abs().sqrt();
                let [s, t] = [a, b].map(|one| one.step * (change(a).min(change(b)) / change(one)));
                // The domain is convex, so there is room between two steps that have it.
                combine(&mut between, &basis[i], &basis[j], |v, w| f64::midpoint(s * v, t * w));
                let is_central = self.has_room(&between, -1.0);
                let [wide, narrow] =
                    [self.difference(&between, 1.0, is_central)?, self.difference(&between, RATIO, is_central)?];
                let own = s * s * a.second.curvature + t * t * b.second.curvature;
                (4.0 * extrapolate(&wide, &narrow, is_central).curvature - own) / (2.0 * s * t)
            };
            (hessian[i * k + j], hessian[j * k + i]) = (entry, entry);
        }
        Ok(Some(hessian))
    }

    /// The second derivative at the step where three differences agree best. It is 0 if they agree nowhere.
    fn fit(&mut self, v: &[f64]) -> Result<Option<Fitted>, Error> {
        let size =
            dot(&v.iter().map(|v| v.abs()).collect::<Vec<_>>(), &self.x.iter().map(|x| x.abs()).collect::<Vec<_>>())
                / dot(v, v);
        let first = FIRST_STEP * if size > 0.0 { size } else { 1.0 };
        let mut search =
            StepSearch::new(first, true, Limits { narrowest: f64::EPSILON * first / FIRST_STEP, ..SEARCH });
        let (mut best, mut has_looked) = (Fitted::default(), false);
        for _ in 0..MOST_ATTEMPTS {
            let (ahead, behind) = (self.has_room(v, search.step), self.has_room(v, -search.step));
            let (step, is_central) = (if ahead { search.step } else { -search.step }, ahead && behind);
            let (mut error, mut found) = (f64::NAN, f64::NAN);
            if ahead || behind {
                let mut at = |share: f64| self.difference(v, share * step, is_central);
                let [wide, middle, narrow] = [at(1.0)?, at(RATIO)?, at(RATIO * RATIO)?];
                let (second, check) =
                    (extrapolate(&wide, &middle, is_central), extrapolate(&middle, &narrow, is_central));
                let rounding =
                    if self.objective.has_gradient() { 0.0 } else { f64::EPSILON * self.fun.abs() / (step * step) };
                found = second.curvature;
                error = ((found - check.curvature).abs() + rounding) / found.abs();
                has_looked |= found.is_finite();
                if search.improves(error) && error < 0.1 * USELESS {
                    best = Fitted { step, second };
                }
            }
            if !search.advance(error, found) {
                break;
            }
        }
        Ok(has_looked.then_some(best))
    }

    fn has_room(&self, v: &[f64], t: f64) -> bool {
        self.x.iter().zip(v).enumerate().all(|(j, (x, v))| {
            let (lower, upper) = self.domain.bounds(j);
            (lower..=upper).contains(&(x + t * v))
        })
    }

    /// From the points x ± hv, or else from x + hv and the point half way to it.
    fn difference(&mut self, v: &[f64], h: f64, is_central: bool) -> Result<Second, Error> {
        let other = if is_central { -h } else { 0.5 * h };
        if self.objective.has_gradient() {
            let mut product = self.visit(v, h)?.1;
            add_scaled(&mut product, -1.0, &if is_central { self.visit(v, other)?.1 } else { self.grad.clone() });
            scale(&mut product, 1.0 / if is_central { 2.0 * h } else { h });
            return Ok(Second { curvature: dot(v, &product), product });
        }
        let slopes = [(self.visit(v, h)?.0 - self.fun) / h, (self.visit(v, other)?.0 - self.fun) / other];
        Ok(Second { curvature: 2.0 * (slopes[0] - slopes[1]) / (h - other), product: Vec::new() })
    }

    /// f at x + tv, and its gradient if it has one.
    fn visit(&mut self, v: &[f64], t: f64) -> Result<(f64, Vec<f64>), Error> {
        let inside =
            |(j, (x, v)): (usize, (&f64, &f64))| (x + t * v).clamp(self.domain.bounds(j).0, self.domain.bounds(j).1);
        let point: Vec<f64> = self.x.iter().zip(v).enumerate().map(inside).collect();
        let (mut grad, has_gradient) = (self.grad.clone(), self.objective.has_gradient());
        let fun = self.objective.eval(&point, has_gradient.then_some(&mut grad))?;
        if !fun.is_finite() {
            grad.fill(f64::NAN);
        }
        Ok((fun, grad))
    }
}

/// Removes the leading error from two differences, which is of second order in the step if they are central.
fn extrapolate(wide: &Second, narrow: &Second, is_central: bool) -> Second {
    let share = if is_central { RATIO * RATIO } else { RATIO };
    let limit = |wide: f64, narrow: f64| (narrow - share * wide) / (1.0 - share);
    let product = wide.product.iter().zip(&narrow.product).map(|(&wide, &narrow)| limit(wide, narrow)).collect();
    Second { curvature: limit(wide.curvature, narrow.curvature), product }
}
