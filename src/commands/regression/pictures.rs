//! The pictures in the reports of `fit` and `predict`.

use cycloid::Threads;

use super::fit::Fit;
use super::observations::Observations;
use super::path::PenaltyPath;
use super::predict::{Predictions, likeliest};
use super::summary;
use crate::error::Result;
use crate::output::text::{number, significant};
use crate::report::{Figure, Page, Table};

/// The lines of a path that are drawn, and how many of them the legend names.
const MOST_LINES: usize = 60;
const MOST_NAMED_LINES: usize = 6;
/// The groups of equal size in which predictions are held against what was observed.
const GROUPS: usize = 20;
/// More digits than these of a fit's quality would be sampling noise.
const QUALITY_DIGITS: usize = 3;

pub(super) fn draw_fit(page: &mut Page, fit: &Fit, data: &Observations, threads: &Threads) -> Result<()> {
    let predicted = fit.fitted.coefficients()?.predict(data.features.matrix()?, data.offset.as_deref(), threads)?;
    let rows = outcomes(fit, data, &predicted);
    quality(page.subject(&summary::heading(fit)), fit, &rows);
    page.figure(&coefficients(fit)).figure(&calibration(fit, rows));
    if let Some(path) = &fit.path {
        page.figure(&path_lines(fit, path)).figures(validation(path));
    }
    let (header, rows) = summary::coefficient_cells(fit);
    page.table(Table::new(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows));
    Ok(())
}

fn coefficients(fit: &Fit) -> Figure {
    let shown = fit.shown_features(usize::MAX);
    let names: Vec<&str> = shown.iter().map(|&at| fit.features[at].as_str()).collect();
    let pick = |value: &dyn Fn(usize) -> f64| shown.iter().map(|&at| value(at)).collect::<Vec<_>>();
    let (title, units) = ("Coefficients", "Each is per unit of its own feature, so size is not importance.");
    match (&fit.fitted.coef[..], &fit.inference) {
        ([coef], Some(inference)) => {
            let reach = pick(&|at| inference.intervals[at].1 - coef[at]);
            Figure::bars_with_errors(
                title,
                &format!("coefficient, with its {} % interval", number(100.0 * inference.level)),
                &names,
                &pick(&|at| coef[at]),
                &reach,
            )
        }
        ([coef], None) => Figure::bars(title, "coefficient", &names, &pick(&|at| coef[at])),
        _ => Figure::bars(title, "largest size over the classes", &names, &pick(&|at| fit.magnitude(at))),
    }
    .caption(
        &fit.inference
            .as_ref()
            .map_or(units.into(), |inference| format!("{units} These are {}.", inference.description)),
    )
}

/// A fitted row. For a classifier, both numbers are chances: of the last class, or for softmax of the likeliest.
struct Outcome {
    predicted: f64,
    observed: f64,
    weight: f64,
}

fn outcomes(fit: &Fit, data: &Observations, predicted: &[f64]) -> Vec<Outcome> {
    let outcome = |(row, values): (usize, &[f64])| {
        let (weight, class) = (data.weights.as_ref().map_or(1.0, |weights| weights[row]), likeliest(values));
        let total = if values.len() > 1 { f64::from(data.target[row] == class as f64) } else { data.target[row] };
        let trials = data.trials().map_or(1.0, |trials| trials[row]);
        let weight = weight * trials;
        (weight > 0.0).then_some(Outcome { predicted: values[class], observed: total / trials, weight })
    };
    predicted.chunks(fit.fitted.coef.len()).enumerate().filter_map(outcome).collect()
}

fn mean(rows: &[Outcome], value: impl Fn(&Outcome) -> f64) -> f64 {
    rows.iter().map(|row| row.weight * value(row)).sum::<f64>() / rows.iter().map(|row| row.weight).sum::<f64>()
}

/// How well the model predicts the rows that it was fitted to, and those held out if there were any.
fn quality(page: &mut Page, fit: &Fit, rows: &[Outcome]) {
    if fit.fitted.classes.is_empty() {
        let (centre, error) =
            (mean(rows, |row| row.observed), mean(rows, |row| (row.observed - row.predicted).powi(2)));
        let explained = 1.0 - error / mean(rows, |row| (row.observed - centre).powi(2));
        if explained.is_finite() {
            page.fact("R², fitted rows", significant(explained, QUALITY_DIGITS));
        }
        page.fact("root mean square error", significant(error.sqrt(), QUALITY_DIGITS));
    } else {
        let is_softmax = fit.fitted.is_softmax();
        let right = mean(rows, |row| if is_softmax || row.predicted > 0.5 { row.observed } else { 1.0 - row.observed });
        page.fact("accuracy, fitted rows", format!("{} %", significant(100.0 * right, QUALITY_DIGITS)));
    }
    if let Some(inference) = fit.inference.as_ref().filter(|inference| inference.aic.is_finite()) {
        page.fact("AIC", number(inference.aic));
    }
    if let Some((_, validation)) = fit.path.as_ref().and_then(|path| path.validation.as_ref()) {
        page.fact("held-out deviance", significant(validation.mean[validation.best], QUALITY_DIGITS));
    }
}

/// The mean outcome against the mean prediction, in groups of rows with like predictions.
fn calibration(fit: &Fit, mut rows: Vec<Outcome>) -> Figure {
    rows.sort_unstable_by(|a, b| a.predicted.total_cmp(&b.predicted));
    let means = |value: fn(&Outcome) -> f64| -> Vec<f64> {
        rows.chunks(rows.len().div_ceil(GROUPS)).map(|group| mean(group, value)).collect()
    };
    let (across, up) = match &fit.fitted.classes[..] {
        [] => ("predicted".into(), format!("observed {}", fit.fitted.target)),
        _ if fit.fitted.is_softmax() => ("probability of the predicted class".into(), "share that is right".into()),
        [.., class] => (format!("probability of {class}"), format!("share that is {class}")),
    };
    let predictions = means(|row| row.predicted);
    Figure::new("Predicted and observed", &across, &up)
        .points("", &predictions, &means(|row| row.observed))
        .guide("", &predictions, &predictions)
        .caption("Means over groups of the fitted rows, sorted by prediction. A model that fits follows the diagonal.")
}

/// The name and the values of the penalty that a path is drawn against.
fn penalty_axis(path: &PenaltyPath) -> (&'static str, Vec<f64>) {
    let has_l1 = path.points.iter().any(|(penalty, _)| penalty.l1 > 0.0);
    let values = path.points.iter().map(|(penalty, _)| if has_l1 { penalty.l1 } else { penalty.l2 });
    (if has_l1 { "l1" } else { "l2" }, values.collect())
}

fn path_lines(fit: &Fit, path: &PenaltyPath) -> Figure {
    let (axis, penalties) = penalty_axis(path);
    let line = |at: usize| path.points.iter().map(|(_, solution)| solution.x[at]).collect::<Vec<_>>();
    let reach = |at: usize| path.points.iter().map(|(_, solution)| solution.x[at].abs()).fold(0.0, f64::max);
    let width = fit.features.len();
    let mut order: Vec<usize> = (0..width * fit.fitted.coef.len()).filter(|&at| reach(at) > 0.0).collect();
    order.sort_by_cached_key(|&at| std::cmp::Reverse(reach(at).to_bits()));
    let name = |at: usize| match fit.fitted.classes.get(at / width).filter(|_| fit.fitted.is_softmax()) {
        Some(class) => format!("{} for {class}", fit.features[at % width]),
        None => fit.features[at].clone(),
    };
    let add = |figure: Figure, (rank, &at): (usize, &usize)| match rank {
        0..MOST_NAMED_LINES => figure.line(&name(at), &penalties, &line(at)),
        _ => figure.thin_line("", &penalties, &line(at)),
    };
    order.iter().take(MOST_LINES).enumerate().fold(Figure::new("The path", axis, "coefficient").log_x(), add)
}

fn validation(path: &PenaltyPath) -> Option<Figure> {
    let ((folds, verdict), (axis, penalties)) = (path.validation.as_ref()?, penalty_axis(path));
    let edge = |sign: f64| -> Vec<f64> {
        verdict.mean.iter().zip(&verdict.standard_error).map(|(mean, error)| mean + sign * error).collect()
    };
    let figure = Figure::new("Cross-validation", axis, "held-out deviance")
        .log_x()
        .band("", &penalties, &edge(-1.0), &edge(1.0))
        .line("", &penalties, &verdict.mean)
        .same_colour()
        .points("chosen", &[penalties[verdict.best]], &[verdict.mean[verdict.best]]);
    Some(figure.caption(&format!("The mean over {folds} folds, with one standard error to each side.")))
}

pub(super) fn draw_predictions(page: &mut Page, predictions: &Predictions) -> Result<()> {
    let (saved, rows) = (predictions.saved, predictions.rows().flatten());
    let greatest: Vec<f64> = rows.clone().map(|row| row[likeliest(row)]).collect();
    page.subject(&format!("{} model of {}", saved.model(), saved.target())).fact("rows", greatest.len());
    if saved.classes().is_empty() {
        page.figure(&Figure::histogram("Predictions", saved.target(), &greatest));
        return Ok(());
    }
    let mut counts = vec![0.0; saved.classes().len()];
    rows.for_each(|row| counts[likeliest(row)] += 1.0);
    page.figure(&Figure::bars("Predicted classes", "rows", saved.classes(), &counts));
    page.figure(&Figure::histogram("Confidence", "probability of the predicted class", &greatest));
    Ok(())
}
