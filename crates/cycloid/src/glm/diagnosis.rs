//! What is wrong with a regression that has unpenalised columns, in words: separation, collinearity or rounding.

use super::factor::{Factor, Nullity};
use super::separation::Outcome;
use super::{Composite, Direction, Evaluator, Link, Profile, Request, Weighting};
use crate::objective::{Review, Verdict};
use crate::vector::{add_scaled, max_abs};
use crate::{Objective, Reason, UserError};

/// A column takes part in a direction if its term is this share of the largest, and leads it at the second share.
const PART: f64 = 1e-6;
const LEADING: f64 = 0.2;
/// Above this mean loss it is not worth asking whether every row is classified rightly, and below it every few steps.
const SMALL_LOSS: f64 = 0.05;
const STEPS_BETWEEN: usize = 4;
/// A row with less than this share of the usual curvature may be lost in the rounding of a Newton step.
const FAINT: f64 = 1e-7;
/// Columns that differ by less than this share give coefficients that few users want.
const NEARLY_COLLINEAR: f64 = 1e-7;
/// A column this many standard deviations from 0 leaves the intercept too few digits.
const TOO_FAR: f64 = 1e10;

impl Profile {
    /// The columns whose terms in a direction are more than this share of the largest, from the largest down.
    fn columns_in(&self, direction: &[f64], share: f64) -> Vec<usize> {
        let term = |j: usize| {
            let entries = direction.iter().skip(j).step_by(self.block_size());
            let (least, greatest) = entries.fold((f64::MAX, f64::MIN), |(a, b), &entry| (a.min(entry), b.max(entry)));
            self.spread[j].sqrt() * if self.outputs > 1 { greatest - least } else { least.abs() }
        };
        let terms: Vec<f64> = (0..self.columns).map(term).collect();
        let least = share * max_abs(&terms);
        let mut columns: Vec<usize> = (0..self.columns).filter(|&j| terms[j] > least).collect();
        columns.sort_by(|&a, &b| terms[b].total_cmp(&terms[a]));
        columns
    }

    /// Whether a factor told all columns apart, and none of them has only faint rows.
    pub(super) fn is_plain(&self, factor: &Factor) -> bool {
        let is_faint = |(place, &unit): (usize, &f64)| {
            let spread = self.spread.get(place % self.block_size()).unwrap_or(&1.0);
            unit > 0.0 && unit * unit < FAINT * self.usual_curvature() * spread
        };
        factor.is_regular() && !factor.units.iter().enumerate().any(is_faint)
    }

    /// The columns of a direction in the order of the table, and in words.
    fn named_in(&self, direction: &[f64]) -> Option<String> {
        let mut columns = self.columns_in(direction, PART);
        columns.sort_unstable();
        (!columns.is_empty())
            .then(|| format!("{} {}", self.list(&columns), if columns.len() == 1 { "is" } else { "are" }))
    }
}

impl Evaluator<'_> {
    pub(super) fn diagnose(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        let is_final = matches!(run.ending, Some(Reason::Converged | Reason::Stalled));
        if run.ending.is_some() && !is_final {
            return Ok(None);
        }
        if self.may_separate()
            && let Some(verdict) = self.separation(run, is_final)?
        {
            return Ok(Some(verdict));
        }
        Ok(run.ending.and_then(|reason| self.explain(reason)))
    }

    /// Whether some row is so certain that a Newton step with a factor that is not plain might not show its separation.
    pub(super) fn may_hide_separation(&mut self, x: &[f64], is_plain: bool) -> Result<bool, UserError> {
        let threshold = FAINT * self.profile.usual_curvature();
        Ok(!is_plain && self.ask_sums(x, &Request::Certain { threshold })?.1[0] > 0.0)
    }

    fn separation(&mut self, run: &Review, is_final: bool) -> Result<Option<Verdict>, UserError> {
        let may_be_perfect = self.profile.loss.is_classifier() && run.fun < SMALL_LOSS;
        if may_be_perfect && (is_final || run.k.is_multiple_of(STEPS_BETWEEN)) {
            let mut is_active = self.unpenalised();
            self.hold_bounded(&self.active_part(run.x, &is_active).values, &mut is_active);
            let direction = self.active_part(run.x, &is_active);
            if self.try_direction(run.x, &direction)? == Outcome::HelpsAll {
                return Ok(Some(self.separated(&direction.values, true)));
            }
        }
        let is_in_doubt = self.newton.as_mut().is_some_and(|newton| std::mem::take(&mut newton.is_in_doubt));
        let proof = self.newton.as_ref().filter(|_| run.ending == Some(Reason::Converged));
        let is_suspect = match proof.map(|newton| self.profile.is_plain(&newton.factor)) {
            Some(is_plain) => self.may_hide_separation(run.x, is_plain)?,
            None => is_final,
        };
        if !(is_in_doubt || is_suspect) {
            return Ok(None);
        }
        let Some(direction) = self.separating_direction(run.x)? else { return Ok(None) };
        let is_complete = self.try_direction(run.x, &direction)? == Outcome::HelpsAll;
        let plainest = self.without_idle_part(run.x, direction)?;
        let mut verdict = self.separated(&plainest, is_complete);
        // The coefficients that the data do determine gain their last digits from the Newton step.
        if let Some((point, _)) = self.polished(run.x)? {
            let fun = self.eval(&point, None)?;
            verdict.choice = (fun <= run.fun).then_some((point, fun));
        }
        Ok(Some(verdict))
    }

    /// Collinear columns would be named too, though they move no row at all.
    fn without_idle_part(&mut self, x: &[f64], direction: Direction) -> Result<Vec<f64>, UserError> {
        let count = |evaluator: &Self, values: &[f64]| evaluator.profile.columns_in(values, PART).len();
        if count(self, &direction.values) <= 1 {
            return Ok(direction.values);
        }
        let (mut idle, mut rest) = (direction.clone(), direction.values.clone());
        self.project(x, &self.unpenalised(), &Weighting::Pinned { threshold: -1.0, refuted: Vec::new() }, &mut idle)?;
        add_scaled(&mut rest, -1.0, &idle.values);
        Ok(if (1..count(self, &direction.values)).contains(&count(self, &rest)) { rest } else { direction.values })
    }

    fn separated(&self, direction: &[f64], is_complete: bool) -> Verdict {
        let (profile, all) = (&*self.profile, self.profile.columns_in(direction, PART));
        let columns = if is_complete { profile.columns_in(direction, LEADING) } else { all.clone() };
        let (mut list, ending) = (profile.list(&columns), if columns.len() == 1 { "s" } else { "" });
        if columns.len() < all.len() {
            list += ", with small parts for other columns,";
        }
        let cause = if profile.loss.link() == Link::Log {
            format!("{list} single{ending} out rows whose targets are all 0")
        } else {
            let extent = if is_complete { "all" } else { "some" };
            format!("the classes are separated: {list} predict{ending} {extent} of the rows perfectly")
        };
        let message =
            format!("{cause}, so the coefficients grow without end and no best fit exists; add a penalty such as l2");
        Verdict { reason: Reason::NoMinimiser, message, choice: None, warning: None }
    }

    /// What the last Newton bound found out about the columns.
    fn explain(&self, reason: Reason) -> Option<Verdict> {
        let profile = &*self.profile;
        let verdict = |message: String, warning| Some(Verdict { reason, message, choice: None, warning });
        if reason == Reason::Stalled
            && let Some(far) = (0..profile.columns).find(|&j| profile.distance(j) > TOO_FAR)
        {
            let cause =
                "is so far from 0, beside its spread, that the intercept has too few digits; subtract a constant";
            return verdict(format!("{} {cause}", profile.list(&[far])), None);
        }
        let factor = &self.newton.as_ref()?.factor;
        let Some(columns) = factor.null.as_ref().and_then(|null| profile.named_in(null)) else {
            let size = |direction: &[f64]| {
                direction.iter().zip(&factor.units).map(|(n, unit)| (n * unit).powi(2)).sum::<f64>()
            };
            let faint = factor.weak.iter().find(|weak| weak.square < NEARLY_COLLINEAR.powi(2) * size(&weak.direction));
            let columns = profile.named_in(&faint.filter(|_| self.penalty.is_zero())?.direction)?;
            return verdict(
                String::new(),
                Some(format!("{columns} nearly collinear, so the coefficients are ill determined")),
            );
        };
        let remedy = "drop one of them, or add l2";
        let warning = format!("{columns} collinear, so other coefficients fit equally well; {remedy}");
        match (factor.nullity, reason) {
            (Nullity::Unresolved, Reason::Stalled) => {
                verdict(format!("{columns} collinear but for the last digits, too few to compute with; {remedy}"), None)
            }
            (Nullity::Rounded, Reason::Converged) => {
                let message = "the fit is optimal if columns that agree but for rounding count as collinear";
                verdict(message.into(), Some(warning))
            }
            _ => verdict(String::new(), self.penalty.has_unpenalised().then_some(warning)),
        }
    }
}
