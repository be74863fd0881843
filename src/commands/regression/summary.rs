//! A fit as text and as JSON.

use cycloid::Solution;
use cycloid::model::Loss;
use cycloid_kit::model_file::class_values;
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::fit::Fit;
use super::path::PenaltyPath;
use crate::error::printable;
use crate::job::Answer;
use crate::output::text::{self, counted, number};

/// A softmax with more classes is shown in part.
const MOST_CLASSES_SHOWN: usize = 10;
/// About this many points of a path are shown.
const PATH_ROWS: usize = 12;
/// No model is true enough for a smaller p-value to mean more.
const LEAST_SHOWN_P: f64 = 1e-16;
/// From here on Student's distribution is the normal one to every digit shown, and slow to invert.
const NORMAL_DEGREES: f64 = 1e5;

pub(super) fn answer(fit: &Fit) -> Answer {
    let path = fit.path.as_ref().map(|path| format!("{}\n", path_table(fit, path))).unwrap_or_default();
    let deviance = fit.inference.as_ref().map(|inference| {
        let (deviance, degrees) = (text::significant(inference.deviance, 9), number(inference.residual_degrees));
        format!("\ndeviance {deviance} on {degrees} degrees of freedom\n")
    });
    let text =
        format!("{path}{}\n\n{}{}", printable(&heading(fit)), coefficient_table(fit), deviance.unwrap_or_default());
    Answer { text, json: fields(fit) }
}

/// What was fitted, in a sentence.
pub(super) fn heading(Fit { fitted, features, .. }: &Fit) -> String {
    let classes = match &fitted.classes[..] {
        [] => String::new(),
        [negative, positive] if !fitted.is_softmax() => format!(" ({positive} against {negative})"),
        classes => format!(" ({} classes)", classes.len()),
    };
    let penalties = [("l1", fitted.l1), ("l2", fitted.l2)].into_iter().filter(|penalty| penalty.1 > 0.0);
    let penalties: String = penalties.map(|(name, value)| format!(", {name} = {}", number(value))).collect();
    let (features, rows) = (counted(features.len(), "feature"), counted(fitted.rows, "row"));
    format!("{} regression of {}{classes} on {features}, {rows}{penalties}", fitted.model, fitted.target)
}

impl Fit {
    /// The size of a feature's largest coefficient.
    pub(super) fn magnitude(&self, feature: usize) -> f64 {
        self.fitted.coef.iter().map(|row| row[feature].abs()).fold(0.0, f64::max)
    }

    /// The features worth showing: in the file's order if they are at most `room`, and otherwise the largest first.
    pub(super) fn shown_features(&self, room: usize) -> Vec<usize> {
        let is_sparse = self.fitted.l1 > 0.0 || self.fitted.positive;
        let mut shown: Vec<usize> =
            (0..self.features.len()).filter(|&at| !is_sparse || self.magnitude(at) > 0.0).collect();
        if shown.len() > room {
            shown.sort_by_cached_key(|&at| std::cmp::Reverse(self.magnitude(at).to_bits()));
        }
        shown
    }

    /// The degrees of freedom of a coefficient's test, where the dispersion is estimated and the test is thus Student's.
    fn degrees(&self) -> Option<f64> {
        let estimated = self.inference.as_ref().filter(|_| self.fitted.model == Loss::Linear.name());
        estimated.map(|inference| inference.residual_degrees)
    }

    fn null_distribution(&self) -> Box<dyn ContinuousCDF<f64, f64>> {
        match self
            .degrees()
            .filter(|&degrees| degrees < NORMAL_DEGREES)
            .map(|degrees| StudentsT::new(0.0, 1.0, degrees))
        {
            Some(Ok(student)) => Box::new(student),
            _ => Box::new(Normal::standard()),
        }
    }

    /// The two-sided p-value of Wald's test that a coefficient is zero.
    fn p_value(&self, value: f64, error: f64) -> f64 {
        let ratio = (value / error).abs();
        if ratio.is_nan() { ratio } else { 2.0 * self.null_distribution().sf(ratio) }
    }

    /// How many standard errors a 95 % interval reaches to each side.
    pub(super) fn interval_reach(&self) -> f64 {
        self.null_distribution().inverse_cdf(0.975)
    }

    /// The coefficients among a solution's variables.
    pub(super) fn coef<'s>(&self, solution: &'s Solution) -> &'s [f64] {
        &solution.x[..self.features.len() * self.fitted.coef.len()]
    }

    fn nonzeros(&self, solution: &Solution) -> usize {
        self.coef(solution).iter().filter(|&&value| value != 0.0).count()
    }

    /// Values laid out like the coefficients: a row for each class of a softmax, and otherwise a flat list.
    fn like_coef(&self, values: &[f64]) -> Value {
        if self.fitted.is_softmax() { values.chunks(self.features.len().max(1)).collect() } else { values.into() }
    }

    fn like_intercept(&self, values: &[f64]) -> Value {
        let padded = (0..self.fitted.coef.len()).map(|output| values.get(output).copied().unwrap_or(0.0));
        if self.fitted.is_softmax() { padded.collect() } else { padded.sum::<f64>().into() }
    }
}

/// The header and the rows of the table of coefficients.
pub(super) fn coefficient_cells(fit: &Fit) -> (Vec<&str>, impl Iterator<Item = Vec<String>>) {
    let (fitted, width) = (&fit.fitted, fit.features.len());
    let errors = fit.inference.as_ref().filter(|_| !fitted.is_softmax()).map(|inference| &inference.standard_errors);
    let mut header = vec!["feature"];
    match errors {
        _ if fitted.is_softmax() => header.extend(fitted.classes.iter().take(MOST_CLASSES_SHOWN).map(String::as_str)),
        Some(_) => {
            header.extend(["coefficient", "standard error", if fit.degrees().is_some() { "t" } else { "z" }, "p"])
        }
        None => header.push("coefficient"),
    }
    let digits = if fitted.is_softmax() { 3 } else { 6 };
    // The intercept is the feature after the last.
    let row = move |at: usize| {
        let value = |output: usize| *fitted.coef[output].get(at).unwrap_or(&fitted.intercept[output]);
        let mut row = vec![fit.features.get(at).map_or("(intercept)", String::as_str).to_owned()];
        row.extend(
            (0..fitted.coef.len().min(MOST_CLASSES_SHOWN)).map(|output| text::significant(value(output), digits)),
        );
        match errors.map(|errors| errors[at]) {
            Some(error) if error.is_nan() => row.push("not identified".into()),
            Some(error) => {
                let p = fit.p_value(value(0), error);
                let p = if p < LEAST_SHOWN_P { format!("< {LEAST_SHOWN_P:e}") } else { text::significant(p, 2) };
                row.extend([number(error), text::significant(value(0) / error, 3), p]);
            }
            None => {}
        }
        row
    };
    (header, fit.has_intercept.then_some(width).into_iter().chain(fit.shown_features(text::MOST_ROWS - 1)).map(row))
}

fn coefficient_table(fit: &Fit) -> String {
    let (header, rows) = coefficient_cells(fit);
    let mut table = text::table(&header, rows);
    let zeros = fit.features.len() - fit.shown_features(usize::MAX).len();
    if zeros > 0 {
        table += &format!("The coefficients of {} are zero.\n", counted(zeros, "other feature"));
    }
    if fit.fitted.coef.len() > MOST_CLASSES_SHOWN {
        table += &format!("These are the first {MOST_CLASSES_SHOWN} classes; --json has them all.\n");
    }
    table
}

fn path_table(fit: &Fit, path: &PenaltyPath) -> String {
    let validation = path.validation.as_ref().map(|(_, verdict)| verdict);
    let mut header = vec!["l1", "l2", "non-zero", "objective"];
    header.extend(validation.map(|_| ["held-out deviance", "standard error", ""]).into_iter().flatten());
    let (last, stride) = (path.points.len() - 1, path.points.len().div_ceil(PATH_ROWS));
    let is_shown = |&at: &usize| at % stride == 0 || at == last || validation.is_some_and(|verdict| verdict.best == at);
    let row = |at: usize| {
        let (penalty, solution) = &path.points[at];
        let mut row =
            vec![number(penalty.l1), number(penalty.l2), fit.nonzeros(solution).to_string(), number(solution.fun)];
        if let Some(verdict) = validation {
            let mark = if verdict.best == at { "← chosen" } else { "" };
            row.extend([number(verdict.mean[at]), text::significant(verdict.standard_error[at], 3), mark.into()]);
        }
        row
    };
    text::table(&header, (0..=last).filter(is_shown).map(row))
}

fn fields(fit: &Fit) -> Value {
    let (fitted, count) = (&fit.fitted, fit.features.len() * fit.fitted.coef.len());
    let mut fields = json!({
        "model": fitted.model,
        "target": fitted.target,
        "rows": fitted.rows,
        "dropped_rows": fit.dropped.json(),
        "l1": fitted.l1,
        "l2": fitted.l2,
        "features": fit.features,
        "coef": fit.like_coef(&fitted.coef.concat()),
        "intercept": fit.like_intercept(&fitted.intercept),
    });
    if let Some(formula) = &fitted.formula {
        fields["formula"] = formula.as_str().into();
    }
    if !fitted.classes.is_empty() {
        fields["classes"] = class_values(&fitted.classes).into();
    }
    if let Some(inference) = &fit.inference {
        fields["standard_errors"] = fit.like_coef(&inference.standard_errors[..count]);
        fields["intercept_standard_error"] = fit.like_intercept(&inference.standard_errors[count..]);
        let estimates = fitted.coef.iter().flatten().chain(&fitted.intercept);
        let p: Vec<f64> = estimates.zip(&inference.standard_errors).map(|(&x, &error)| fit.p_value(x, error)).collect();
        fields["p_values"] = fit.like_coef(&p[..count]);
        fields["intercept_p_value"] = if fit.has_intercept { fit.like_intercept(&p[count..]) } else { Value::Null };
        fields["deviance"] = inference.deviance.into();
        fields["dispersion"] = inference.dispersion.into();
        fields["residual_degrees"] = inference.residual_degrees.into();
    }
    let Some(path) = &fit.path else { return fields };
    let points = path.points.iter().map(|(penalty, solution)| {
        json!({
            "l1": penalty.l1,
            "l2": penalty.l2,
            "success": solution.success(),
            "fun": solution.fun,
            "gap": solution.gap,
            "nonzeros": fit.nonzeros(solution),
            "coef": fit.like_coef(fit.coef(solution)),
            "intercept": fit.like_intercept(&solution.x[count..]),
        })
    });
    fields["path"] = points.collect();
    if let Some((folds, verdict)) = &path.validation {
        fields["cv"] = json!({ "folds": folds, "mean": verdict.mean, "standard_error": verdict.standard_error, "best": verdict.best });
    }
    fields
}
