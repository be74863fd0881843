//! A family's setting from the data: fits at a fixed setting take turns with the best setting for their margins.

use super::family::Residuals;
use super::request::BINS;
use super::{Evaluator, Regression, Request};
use crate::vector::{dot, sum};
use crate::{Error, Model, Objective, Reason, Solution, Threads, UserError};

/// The turns end when the setting moves by less than this share of itself.
const SETTLED: f64 = 1e-6;
const MOST_TURNS: usize = 60;
/// The turns are extrapolated if each leaves less than this share of the last one's move.
const MOST_RATE: f64 = 0.9;
/// Residuals below this share of the fitted values' spread, or this share of their size, are the fit's own error.
const OF_SPREAD: f64 = 1e-9;
const OF_SIZE: f64 = 1e-13;
/// The widths, in bits, of the bins of the rounds that find a median: whole powers of 2, and then ever finer.
const WIDTHS: [u32; 3] = [52, 41, 30];

struct Fit<'e> {
    evaluator: Evaluator<'e>,
    x: &'e [f64],
    /// The share of the rows that the unpenalised columns could fit exactly.
    exact_share: f64,
}

impl Fit<'_> {
    /// The least size up to which the rows have this weight, and whether they have exactly that.
    fn quantile(&mut self, mut weight: f64) -> Result<(f64, bool), UserError> {
        let (mut first, mut found) = (0, (0.0, false));
        for width in WIDTHS.map(|bits| 1_u64 << bits) {
            let (bins, _) = self.evaluator.ask_sums(self.x, &Request::Sizes { first, width })?;
            let last = (0..BINS).rfind(|bin| bins[2 * bin] > 0.0).unwrap_or(0);
            let mut bin = 0;
            while bin < last && bins[2 * bin] < weight {
                (weight, bin) = (weight - bins[2 * bin], bin + 1);
            }
            (first, found) = (first + width * bin as u64, (bins[2 * bin + 1] / bins[2 * bin], bins[2 * bin] == weight));
        }
        Ok(found)
    }
}

impl Residuals for Fit<'_> {
    fn mean_target(&self) -> f64 {
        self.evaluator.profile.summary.target[0]
    }

    fn resolution(&self) -> f64 {
        let profile = &*self.evaluator.profile;
        let squares: Vec<f64> = self.x[..profile.coefficients()].iter().map(|w| w * w).collect();
        let (spread, scale) = (dot(&squares, &profile.spread).sqrt(), profile.margin_scale());
        let least = OF_SPREAD * spread + OF_SIZE * (profile.term_size(self.x) + scale);
        if least > 0.0 { least } else { 1.0 }
    }

    fn median_size(&mut self) -> Result<f64, UserError> {
        // If half of the rows can be fitted exactly the median falls to 0, so it is then that of the other rows.
        let left_out = if self.exact_share >= 0.5 { self.exact_share } else { 0.0 };
        let half = 0.5 * (1.0 + left_out) * self.evaluator.profile.weight;
        let (lower, is_tie) = self.quantile(half)?;
        Ok(if is_tie { sum(&[lower, self.quantile(half.next_up())?.0]) / 2.0 } else { lower })
    }

    fn derivatives(&mut self, setting: f64) -> Result<[f64; 2], UserError> {
        Ok(self.evaluator.ask_sums(self.x, &Request::Derivatives { setting })?.1)
    }
}

impl Regression<'_> {
    fn best_setting(&self, x: &[f64], exact_share: f64, threads: &Threads) -> Result<f64, Error> {
        let mut fit = Fit { evaluator: self.evaluator(threads), x, exact_share };
        fit.evaluator.eval(x, None)?;
        Ok(self.profile.family.estimate(&mut fit)?.unwrap_or(self.profile.setting))
    }

    /// The same model with the setting that its own fit asks for.
    pub(super) fn with_estimated_setting(
        self,
        threads: &Threads,
        mut fit: impl FnMut(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Self, Error> {
        // Unpenalised columns that can fit every row leave no residuals to learn from, so they are then left out.
        let unpenalised = self.evaluator(threads).unpenalised().into_iter().filter(|&is| is).count();
        let is_saturated = unpenalised >= self.rows();
        let mut model = if is_saturated { self.without_columns()? } else { self.clone() };
        let exact_share = if is_saturated { 0.0 } else { unpenalised as f64 / self.rows() as f64 };
        let mut x = model.start();
        let (mut setting, mut last) = (model.best_setting(&x, exact_share, threads)?, None::<(f64, f64)>);
        let mut is_settled = false;
        for _ in 0..MOST_TURNS {
            model = model.with_setting(setting, threads)?;
            let solution = fit(&model, &x)?;
            if solution.reason == Reason::Interrupted {
                return Err(Error::User(crate::Interrupted.into()));
            }
            x = solution.x;
            let (now, next) = (setting.ln(), model.best_setting(&x, exact_share, threads)?.ln());
            is_settled = (next - now).abs() <= SETTLED;
            if is_settled || !matches!(solution.reason, Reason::Converged | Reason::NoMinimiser | Reason::Stalled) {
                break;
            }
            let rate = last.map_or(0.0, |(before, after)| (next - after) / (now - before));
            setting = if rate.abs() < MOST_RATE { now + (next - now) / (1.0 - rate) } else { next }.exp();
            last = Some((now, next));
        }
        let mut model = self.with_setting(model.profile.setting, threads)?;
        model.estimate = Some(Estimate { x: (!is_saturated).then(|| x.into()), is_settled });
        Ok(model)
    }
}

/// How a setting was estimated.
#[derive(Clone)]
pub(super) struct Estimate {
    /// The last fit, if it was one of the whole model.
    pub x: Option<std::sync::Arc<[f64]>>,
    pub is_settled: bool,
}
