//! The ridge regressions of several targets on the same features.

use super::model::Source;
use super::ridge::{Ridge, TargetFit};
use super::{Regression, require_rows};
use crate::Error;
use crate::error::require;

impl Regression<'_> {
    /// Fits each target, with its own l2, in place of this model's, from one decomposition of the features.
    ///
    /// `None` unless this is a linear ridge on dense features in memory, without bounds, an offset or unpenalised
    /// columns. A fit whose gap is too large can start an ordinary solve.
    pub fn fit_targets(&self, targets: &[&[f64]], l2: &[f64]) -> Result<Option<Vec<TargetFit>>, Error> {
        let Source::Local(data) = &self.source else { return Ok(None) };
        require!(targets.len() == l2.len(), "there are {} targets for {} penalties", targets.len(), l2.len());
        targets.iter().try_for_each(|target| require_rows("the target", target, data.matrix.rows(), 1))?;
        let is_ridge = l2.iter().all(|&l2| l2 > 0.0 && l2.is_finite());
        if !is_ridge || data.offset.is_some() || !Ridge::suits(data, &self.profile, &self.penalty) {
            return Ok(None);
        }
        let mut order = Vec::from_iter(0..l2.len());
        order.sort_by(|&a, &b| l2[a].total_cmp(&l2[b]));
        let groups: Vec<&[usize]> = order.chunk_by(|&a, &b| l2[a] == l2[b]).collect();
        let Some(ridge) = Ridge::new(data, &self.profile, &self.penalty, groups.len()) else { return Ok(None) };
        let mut fits = vec![None; targets.len()];
        for group in groups {
            let own: Vec<&[f64]> = group.iter().map(|&k| targets[k]).collect();
            for (&k, fit) in group.iter().zip(ridge.fit_targets(&self.profile, l2[group[0]], &own)) {
                fits[k] = Some(fit);
            }
        }
        Ok(fits.into_iter().collect())
    }
}
