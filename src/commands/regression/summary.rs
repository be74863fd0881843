//! A fit as text and as JSON.

use cycloid::Solution;
use cycloid::model::Inference;
use cycloid_kit::model_file::class_values;
use serde_json::{Value, json};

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
/// With more variables than this, the covariance would be most of the JSON.
const MOST_COVARIATES: usize = 500;

pub(super) fn answer(fit: &Fit) -> Answer {
    let path = fit.path.as_ref().map(|path| format!("{}\n", path_table(fit, path))).unwrap_or_default();
    let quality = fit.inference.as_ref().map(quality).unwrap_or_default();
    let text = format!("{path}{}\n\n{}{quality}", printable(&heading(fit)), coefficient_table(fit));
    Answer { text, json: fields(fit) }
}

/// How well the model fits, and which errors the table has.
fn quality(inference: &Inference) -> String {
    let (deviance, degrees) = (text::significant(inference.deviance, 9), number(inference.residual_degrees));
    let mut line = format!("deviance {deviance} on {degrees} degrees of freedom");
    if inference.dispersion != 1.0 && inference.dispersion.is_finite() {
        line += &format!(", dispersion {}", number(inference.dispersion));
    }
    if inference.aic.is_finite() {
        line += &format!(", AIC {}", text::significant(inference.aic, 9));
    }
    format!("\nThese are {}.\n{line}\n", inference.description)
}

/// What was fitted, in a sentence.
pub(super) fn heading(Fit { fitted, features, .. }: &Fit) -> String {
    let classes = match &fitted.classes[..] {
        [] => String::new(),
        [negative, positive] if !fitted.is_softmax() => format!(" ({positive} against {negative})"),
        classes => format!(" ({} classes)", classes.len()),
    };
    let penalties = [("l1", fitted.l1), ("l2", fitted.l2)].into_iter().filter(|penalty| penalty.1 > 0.0);
    let settings = fitted.settings.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?)));
    let mut penalties: String =
        settings.chain(penalties).map(|(name, value)| format!(", {name} = {}", number(value))).collect();
    if fitted.settings.contains_key("standardize") && fitted.l1 + fitted.l2 > 0.0 {
        penalties += " on standardised columns";
    }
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

    /// The coefficients among a solution's variables.
    pub(super) fn coef<'s>(&self, solution: &'s Solution) -> &'s [f64] {
        &solution.x[..self.features.len() * self.fitted.coef.len()]
    }

    fn nonzeros(&self, solution: &Solution) -> usize {
        self.coef(solution).iter().filter(|&&value| value != 0.0).count()
    }

    /// Values laid out like the coefficients: a row for each class of a softmax, and otherwise a flat list.
    fn like_coef<T: serde::Serialize>(&self, values: &[T]) -> Value {
        if self.fitted.is_softmax() {
            json!(values.chunks(self.features.len().max(1)).collect::<Vec<_>>())
        } else {
            json!(values)
        }
    }

    /// The part of x's entries that belongs to the intercepts; null if there are none.
    fn of_intercepts<T: serde::Serialize>(&self, values: &[T]) -> Value {
        match &values[self.features.len() * self.fitted.coef.len()..] {
            [] => Value::Null,
            [one] => json!(one),
            several => json!(several),
        }
    }

    fn like_intercept(&self, values: &[f64]) -> Value {
        let padded = (0..self.fitted.coef.len()).map(|output| values.get(output).copied().unwrap_or(0.0));
        if self.fitted.is_softmax() { padded.collect() } else { padded.sum::<f64>().into() }
    }
}

/// The header and the rows of the table of coefficients.
pub(super) fn coefficient_cells(fit: &Fit) -> (Vec<String>, impl Iterator<Item = Vec<String>>) {
    let (fitted, width) = (&fit.fitted, fit.features.len());
    let inference = fit.inference.as_ref().filter(|_| !fitted.is_softmax());
    let mut header = vec!["feature".to_owned()];
    if fitted.is_softmax() {
        header.extend(fitted.classes.iter().take(MOST_CLASSES_SHOWN).cloned());
    } else {
        header.push("coefficient".into());
    }
    header.extend(
        inference
            .iter()
            .flat_map(|inference| ["standard error", if inference.degrees.is_finite() { "t" } else { "z" }, "p"])
            .map(String::from),
    );
    let has_ratio_column = fit.shows_ratios && !fitted.is_softmax();
    header.extend(has_ratio_column.then(|| "ratio".into()));
    if let Some(Inference { level, .. }) = inference {
        header.extend([50.0 - 50.0 * level, 50.0 + 50.0 * level].map(|end| format!("{} %", number(end))));
    }
    let shown = move |value: f64| if fit.shows_ratios { value.exp() } else { value };
    // The intercept is the feature after the last.
    let row = move |at: usize| {
        let value = |output: usize| *fitted.coef[output].get(at).unwrap_or(&fitted.intercept[output]);
        let mut row = vec![fit.features.get(at).map_or("(intercept)", String::as_str).to_owned()];
        if fitted.is_softmax() {
            row.extend(
                (0..fitted.coef.len().min(MOST_CLASSES_SHOWN)).map(|output| text::significant(shown(value(output)), 3)),
            );
            return row;
        }
        row.push(text::significant(value(0), 6));
        let ratio = has_ratio_column.then(|| text::significant(value(0).exp(), 4));
        match inference
            .map(|inference| (inference.standard_errors[at], inference.p_values[at], inference.intervals[at]))
        {
            Some((error, ..)) if error.is_nan() => row.push("not identified".into()),
            Some((error, p, (lower, upper))) => {
                let p = if p < LEAST_SHOWN_P { format!("< {LEAST_SHOWN_P:e}") } else { text::significant(p, 2) };
                row.extend([number(error), text::significant(value(0) / error, 3), p]);
                row.extend(ratio.into_iter().chain([lower, upper].map(|end| text::significant(shown(end), 4))));
            }
            None => row.extend(ratio),
        }
        row
    };
    (header, fit.has_intercept.then_some(width).into_iter().chain(fit.shown_features(text::MOST_ROWS - 1)).map(row))
}

fn coefficient_table(fit: &Fit) -> String {
    let (header, rows) = coefficient_cells(fit);
    let mut table = text::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows);
    let zeros = fit.features.len() - fit.shown_features(usize::MAX).len();
    if zeros > 0 {
        table += &format!("The coefficients of {} are zero.\n", counted(zeros, "other feature"));
    }
    if fit.shows_ratios && fit.fitted.is_softmax() {
        table += "These are ratios, e^coefficient.\n";
    }
    if let Some(inference) = fit.inference.as_ref().filter(|_| fit.fitted.is_softmax()) {
        table += &format!("\n{}", class_error_table(fit, inference));
    }
    if fit.fitted.coef.len() > MOST_CLASSES_SHOWN {
        table += &format!("These are the first {MOST_CLASSES_SHOWN} classes; --json has them all.\n");
    }
    table
}

/// The standard errors of a softmax, laid out like its coefficients.
fn class_error_table(fit: &Fit, inference: &Inference) -> String {
    let (classes, width) = (&fit.fitted.classes, fit.features.len());
    let shown = &classes[..classes.len().min(MOST_CLASSES_SHOWN)];
    let header: Vec<&str> = ["standard error"].into_iter().chain(shown.iter().map(String::as_str)).collect();
    let row = |at: usize| {
        let place = |class: usize| if at < width { class * width + at } else { classes.len() * width + class };
        let errors = (0..shown.len()).map(|class| match inference.standard_errors[place(class)] {
            error if error.is_nan() => "not identified".into(),
            error => text::significant(error, 3),
        });
        let name = fit.features.get(at).map_or("(intercept)", String::as_str).to_owned();
        [name].into_iter().chain(errors).collect::<Vec<_>>()
    };
    let features = fit.has_intercept.then_some(width).into_iter().chain(fit.shown_features(text::MOST_ROWS - 1));
    text::table(&header, features.map(row))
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
    let table = text::table(&header, (0..=last).filter(is_shown).map(row));
    if stride == 1 { table } else { format!("{table}These are some of the {} penalties; --json has all.\n", last + 1) }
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
    fitted.settings.iter().for_each(|(name, value)| fields[name] = value.clone());
    if fit.shows_ratios {
        fields["ratios"] = fit.like_coef(&fitted.coef.iter().flatten().map(|value| value.exp()).collect::<Vec<_>>());
    }
    if let Some(formula) = &fitted.formula {
        fields["formula"] = formula.as_str().into();
    }
    if !fitted.classes.is_empty() {
        fields["classes"] = class_values(&fitted.classes).into();
    }
    if let Some(inference) = &fit.inference {
        fields["standard_errors"] = fit.like_coef(&inference.standard_errors[..count]);
        fields["intercept_standard_error"] = fit.like_intercept(&inference.standard_errors[count..]);
        fields["p_values"] = fit.like_coef(&inference.p_values[..count]);
        fields["intercept_p_value"] = fit.of_intercepts(&inference.p_values);
        fields["intervals"] = fit.like_coef(&inference.intervals[..count]);
        fields["intercept_interval"] = fit.of_intercepts(&inference.intervals);
        if fit.shows_ratios {
            let ends = inference.intervals[..count].iter().map(|(lower, upper)| [lower.exp(), upper.exp()]);
            fields["ratio_intervals"] = fit.like_coef(&ends.collect::<Vec<_>>());
        }
        fields["level"] = inference.level.into();
        fields["errors"] = inference.errors.name().into();
        fields["weight_kind"] = inference.weight_kind.map(|kind| kind.name()).into();
        fields["errors_description"] = inference.description.as_str().into();
        let variables = inference.standard_errors.len();
        let covariance = inference.covariance.as_ref().filter(|_| variables <= MOST_COVARIATES);
        fields["covariance"] = covariance.map(|entries| entries.chunks(variables).collect::<Value>()).into();
        fields["log_likelihood"] = inference.log_likelihood.into();
        fields["aic"] = inference.aic.into();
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
        fields["cv"] = json!({ "folds": folds, "mean": verdict.mean, "standard_error": verdict.standard_error, "best": verdict.best, "least": verdict.least });
    }
    fields
}
