//! D-optimal experimental design.
//!
//! With M = Σ xᵢvᵢvᵢᵀ in d dimensions, the inequality of the means on the eigenvalues of M⁻¹M* gives the certificate
//! f(x) − f* ≤ d·log(maxᵢ vᵢᵀM⁻¹vᵢ / d) (Kiefer and Wolfowitz, 1960).

mod information;
mod runs;

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatMut, Par};

use information::Information;
pub use runs::Runs;

use crate::error::{require, require_length};
use crate::objective::Bound;
use crate::operator::Matrix;
use crate::vector::{norm, sum};
use crate::{Domain, Error, Model, Objective, Threads};

/// A column of unit length that is this close to the span of those before it differs from it only by rounding.
const DEPENDENT: f64 = 1e-11;
/// The candidates are held as a dense matrix of at most this many entries (8 GB).
const MOST_ENTRIES: usize = 1 << 30;

/// The shares x of an experiment's runs that minimise −log det Σ xᵢvᵢvᵢᵀ, where row vᵢ of the candidates holds the
/// regressors of one possible run. They minimise the volume of the confidence region of a linear model's parameters.
///
/// ```
/// use cycloid::model::Design;
/// use cycloid::operator::{Matrix, Order};
///
/// // A parabola on five points is best measured at both ends and in the middle.
/// let rows: Vec<f64> = [-1.0, -0.5, 0.0, 0.5, 1.0].into_iter().flat_map(|t| [1.0, t, t * t]).collect();
/// let design = Design::new(&Matrix::dense(rows, 5, 3, Order::RowMajor)?)?;
/// let solution = cycloid::solve(&design).run()?;
/// assert_eq!(design.round(&solution.x, 6)?.counts, [2, 0, 2, 0, 2]);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct Design {
    /// The candidates, one after another, in a basis in which their columns are orthonormal. The weights depend only
    /// on the span, so this removes the effect of units and of collinearity.
    basis: Vec<f64>,
    parameters: usize,
    /// What the change of basis takes off the objective.
    offset: f64,
    /// The factor by which that change amplifies rounding.
    conditioning: f64,
    /// The columns of the candidates that are parameters.
    columns: Vec<usize>,
}

impl Design {
    /// Fails unless the columns are independent, since otherwise no design can estimate all parameters.
    pub fn new<'a>(candidates: impl Into<Matrix<'a>>) -> Result<Self, Error> {
        Self::with_names(candidates, &[])
    }

    /// The same, with the names of the columns for use in messages.
    pub fn with_names<'a>(candidates: impl Into<Matrix<'a>>, names: &[String]) -> Result<Self, Error> {
        Self::with_optional(candidates, names, &[])
    }

    /// The same, but an `optional` column is left out if those before it imply it, as the shares of a blend imply the
    /// intercept.
    pub fn with_optional<'a>(
        candidates: impl Into<Matrix<'a>>,
        names: &[String],
        optional: &[usize],
    ) -> Result<Self, Error> {
        let candidates = &candidates.into();
        let (n, given) = (candidates.rows(), candidates.columns());
        let name = |j: usize| names.get(j).map_or_else(|| format!("column {j}"), |name| format!("the column '{name}'"));
        require!(
            n.saturating_mul(given) <= MOST_ENTRIES,
            "{n} × {given} candidates are past the limit of {MOST_ENTRIES} entries"
        );
        let too_few = |d: usize| {
            format!("{n} candidates cannot determine {d} parameters; give a row for each candidate, at least {d}")
        };
        require!(n + optional.len() >= given, "{}", too_few(given - optional.len()));
        candidates.require_finite("candidates")?;
        let mut columns = Mat::<f64>::zeros(n, given);
        candidates.for_each_entry(|i, j, value| columns[(i, j)] += value);
        let lengths: Vec<f64> = (0..given).map(|j| norm(columns.col_as_slice(j))).collect();
        for (j, length) in lengths.iter().enumerate() {
            let is_usable = length.is_normal() || (*length == 0.0 && optional.contains(&j));
            require!(is_usable, "the candidates are rank-deficient: {} is all zero; leave it out", name(j));
            columns.col_as_slice_mut(j).iter_mut().for_each(|value| *value /= length.max(f64::MIN_POSITIVE));
        }
        let mut kept: Vec<usize> = (0..given).collect();
        let factors = loop {
            require!(!kept.is_empty(), "the candidates have no columns");
            let factors = columns.qr();
            let is_implied = |&at: &usize| at >= n || factors.thin_R()[(at, at)].abs() <= DEPENDENT;
            let Some(at) = (0..kept.len()).find(is_implied) else { break factors };
            require!(at < n || optional.contains(&kept[at]), "{}", too_few(kept.len()));
            require!(
                optional.contains(&kept[at]),
                "the candidates are rank-deficient: {} is a combination of the columns before it, so no design can \
                 estimate all the parameters; leave it out, or add candidates in which it differs",
                name(kept[at])
            );
            kept.remove(at);
            columns = Mat::from_fn(n, kept.len(), |i, j| columns[(i, j + usize::from(j >= at))]);
        };
        let (d, distances) = (kept.len(), || (0..kept.len()).map(|j| factors.thin_R()[(j, j)].abs()));
        let offset = -2.0 * distances().zip(&kept).map(|(distance, &j)| distance.ln() + lengths[j].ln()).sum::<f64>();
        let conditioning = distances().map(f64::recip).sum();
        let mut basis = vec![0.0; n * d];
        let mut transposed = MatMut::from_column_major_slice_mut(&mut basis, d, n);
        transposed.copy_from(columns.transpose());
        solve_lower_triangular_in_place(factors.thin_R().transpose(), transposed, Par::Seq);
        Ok(Self { basis, parameters: d, offset, conditioning, columns: kept })
    }

    /// The columns of the candidates that are parameters: all but the optional ones that were left out.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The number of columns, d.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// A proven lower bound on the D-efficiency of the shares x, (det M(x) / det M*)^(1/d).
    pub fn efficiency(&self, x: &[f64]) -> Result<f64, Error> {
        let (fun, bound) = self.assess(&self.shares(x)?);
        Ok(if fun.is_finite() { self.efficiency_within(bound.gap(fun)) } else { 0.0 })
    }

    fn efficiency_within(&self, gap: f64) -> f64 {
        (-gap / self.parameters as f64).exp()
    }

    /// x, checked and scaled to sum 1.
    fn shares(&self, x: &[f64]) -> Result<Vec<f64>, Error> {
        let total = sum(x);
        require_length!(x.len(), self.len(), "there are {} shares for {} candidates", x.len(), self.len());
        require!(
            x.iter().all(|&x| x >= 0.0) && total.is_normal(),
            "shares must be finite, and not negative or all zero"
        );
        Ok(x.iter().map(|x| x / total).collect())
    }

    /// The objective at some shares, and the bound that they give.
    fn assess(&self, shares: &[f64]) -> (f64, Bound) {
        let (mut information, mut grad) = (Information::new(self, &Threads::new(Some(1))), vec![0.0; self.len()]);
        let fun = information.factor(shares);
        information.gradient(&mut grad);
        (fun, information.bound(fun, &grad))
    }

    fn len(&self) -> usize {
        self.basis.len() / self.parameters
    }

    fn candidate(&self, i: usize) -> &[f64] {
        &self.basis[i * self.parameters..][..self.parameters]
    }
}

impl Model for Design {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        Box::new(Information::new(self, threads))
    }

    fn start(&self) -> Vec<f64> {
        vec![(self.len() as f64).recip(); self.len()]
    }

    fn domain(&self) -> Domain {
        Domain::Simplex
    }
}
