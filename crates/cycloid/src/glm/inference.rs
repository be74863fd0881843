//! Standard errors and the deviance of a fit without a penalty.

use super::{Composite, Loss, NullSpace, Regression, Shape};
use crate::error::require;
use crate::vector::dot;
use crate::{Error, Objective, Threads};

/// The classical statistics of a maximum-likelihood fit. A row of weight s counts as s observations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inference {
    /// For each entry of x, from the inverse of the observed information. NaN where the data do not determine the
    /// entry. Those of softmax belong to coefficients that sum to zero over the classes.
    pub standard_errors: Vec<f64>,
    /// Twice the log-likelihood's distance from that of a perfect fit; for `linear`, the sum of squared residuals.
    pub deviance: f64,
    /// For `linear`, the deviance over its degrees of freedom; otherwise 1.
    pub dispersion: f64,
    /// The observations less the independent variables.
    pub residual_degrees: f64,
}

impl Regression<'_> {
    /// The statistics of the fit x, which must be the optimum of a model with no penalty and no signs.
    pub fn inference(&self, x: &[f64], threads: &Threads) -> Result<Inference, Error> {
        self.require_point(x)?;
        let (profile, mut evaluator) = (&*self.profile, self.evaluator(threads));
        require!(self.penalty.is_zero() && !profile.positive, "standard errors need a fit without a penalty or signs");
        require!(evaluator.costs().fits(Shape::Coupled), "{} variables are too many for standard errors", x.len());
        let deviance = (2.0 * profile.weight * (evaluator.eval(x, None)? - profile.summary.saturated)).max(0.0);
        let information = NullSpace::of(evaluator.exact_metric(x)?.matrix());
        let information =
            information.ok_or_else(|| Error::Input("the curvature at this point is not finite".into()))?;

        // Entry i of x is a linear function of the metric's variables, and its variance is that function's square.
        let mut function = vec![0.0; information.units.len()];
        let variance = |i: usize| {
            let mut unit = vec![0.0; x.len()];
            unit[i] = 1.0;
            profile.remove_common_part(&mut unit, true);
            profile.shift_gradient(&unit, &mut function);
            function.iter_mut().zip(&information.units).for_each(|(entry, unit)| *entry /= unit);
            if dot(&function, &function) == 0.0 { f64::NAN } else { information.inverse_square(&function) }
        };
        let variances: Vec<f64> = (0..x.len()).map(variance).collect();
        let idle =
            profile.outputs * (profile.spread.iter().filter(|&&s| s == 0.0).count() + usize::from(!profile.intercept));
        let rank = information.units.len().saturating_sub(idle + information.dimension());
        let equations = if profile.loss == Loss::Softmax { profile.outputs - 1 } else { 1 };
        let residual_degrees = (profile.weight - rank as f64 / equations as f64).max(0.0);
        let dispersion = match profile.loss {
            Loss::Linear if residual_degrees == 0.0 => f64::NAN,
            Loss::Linear => deviance / residual_degrees,
            _ => 1.0,
        };
        let standard_errors =
            variances.iter().map(|variance| (dispersion * variance / profile.weight).sqrt()).collect();
        Ok(Inference { standard_errors, deviance, dispersion, residual_degrees })
    }
}
