//! Among the equally good fits of collinear columns, the one with the shortest coefficients.

use super::{Regression, Weighting};
use crate::error::require;
use crate::linalg::Cholesky;
use crate::vector::{add_scaled, dot};
use crate::{Error, Threads};

impl Regression<'_> {
    /// The fit with the same margins as x whose coefficients have the least norm, and the rank of the centred columns.
    /// It needs a single margin, no penalty and at most 4096 variables.
    pub fn least_norm(&self, x: &[f64], threads: &Threads) -> Result<(Vec<f64>, usize), Error> {
        self.require_point(x)?;
        require!(!self.is_restricted() && self.outputs() == 1, "only a fit with one margin and no penalty has equals");
        let (profile, mut evaluator) = (&*self.profile, self.evaluator(threads));
        let (is_active, every_row) =
            (evaluator.unpenalised(), Weighting::Pinned { threshold: -1.0, refuted: Vec::new() });
        let too_many = || Error::Input(format!("{} variables are too many to find the fit of least norm", x.len()));
        let layout = evaluator.split(&is_active, false).ok_or_else(too_many)?;
        let factor = evaluator.factor(x, &is_active, &layout, &every_row)?.ok_or_else(too_many)?;
        let rank = factor.is_determined.iter().filter(|&&is| is).count() - usize::from(profile.intercept);
        if factor.null.is_none() {
            return Ok((x.to_vec(), rank));
        }
        // Each dependent column less its regression on the others is a null direction.
        let (gram, mut nulls) = (evaluator.gram(x, &layout, &every_row)?, Vec::new());
        for (&place, row) in gram.dense.iter().zip(gram.matrix.chunks_exact(gram.dense.len())) {
            if factor.units[place] > 0.0 && !factor.is_determined[place] {
                let (mut column, mut null) = (vec![0.0; is_active.len()], x.to_vec());
                gram.dense.iter().zip(row).for_each(|(&other, &entry)| column[other] = entry);
                let mut shifted = factor.solve(&column);
                shifted[place] = -1.0;
                profile.unshift_point(&shifted, &mut null);
                nulls.push(null);
            }
        }
        let inner = |a: &[f64], b: &[f64]| dot(&a[..profile.columns], &b[..profile.columns]);
        let products: Vec<f64> = nulls.iter().flat_map(|a| nulls.iter().map(|b| inner(a, b))).collect();
        let (mut cholesky, mut shortest) = (Cholesky::new(nulls.len()), x.to_vec());
        if cholesky.factor(&products) {
            let mut parts: Vec<f64> = nulls.iter().map(|null| inner(null, x)).collect();
            cholesky.solve(&mut parts);
            nulls.iter().zip(parts).for_each(|(null, part)| add_scaled(&mut shortest, -part, null));
        }
        Ok((shortest, rank))
    }
}
