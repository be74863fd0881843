//! The report of a fitted curve.

use super::summary::{Cells, Summary};
use crate::output::text::number;
use crate::report::{Figure, Page, Table};

/// The points at which the curve is drawn.
const GRID: usize = 400;
/// A column whose positive values span this ratio, with half of them in the first twentieth, gets a logarithmic axis.
const WIDE_RATIO: f64 = 1e3;
const CROWDED: f64 = 0.05;

pub(super) fn illustrate(page: &mut Page, summary: &Summary) {
    let table = |(header, rows): Cells| Table::new(&header, rows);
    for (name, value) in summary.facts() {
        page.fact(name, value);
    }
    page.table(table(summary.parameters()));
    let (target, y) = (summary.equation.target_name(), summary.curve.target());
    let inputs: Vec<_> = summary.equation.inputs().zip(summary.curve.columns()).collect();
    let residuals: Vec<f64> = summary.residuals().collect();
    let label = if summary.sigma.is_some() { "(data − curve) / sigma" } else { "data − curve" };
    let against = |title: &str, name: &str, x: &[f64]| {
        let axis = Axis::of(x);
        axis.apply(Figure::new(title, name, label).points("", x, &residuals).guide(
            "",
            &[axis.low, axis.high],
            &[0.0; 2],
        ))
    };
    if let [(name, x)] = inputs[..] {
        page.figures([curve(summary, name, x), against("The residuals", name, x)]);
    } else {
        let (fitted, ends) = (&summary.fitted, Axis::of(&summary.fitted));
        let figure = Figure::new("The data against the fit", "fitted", &target).points("", fitted, y);
        page.figure(&figure.guide("", &[ends.low, ends.high], &[ends.low, ends.high]));
        page.figures(inputs.iter().map(|(name, x)| against(&format!("The residuals along {name}"), name, x)));
    }
    if let Some(correlations) = summary.correlation_table() {
        page.table(table(correlations));
    }
}

fn curve(summary: &Summary, name: &str, x: &[f64]) -> Figure {
    let (axis, y) = (Axis::of(x), summary.curve.target());
    let grid: Vec<f64> = (0..GRID).map(|k| axis.at(k as f64 / (GRID - 1) as f64)).collect();
    let covariance = summary.covariance.as_ref().map(|covariance| covariance.matrix.as_slice());
    let covariance = covariance.filter(|matrix| matrix.iter().all(|entry| entry.is_finite()));
    let point = |&x: &f64| summary.curve.value_and_error(&[x], summary.x, covariance.unwrap_or_default());
    let (values, errors): (Vec<f64>, Vec<f64>) = grid.iter().map(point).unzip();
    let mut figure = Figure::new("The data and the curve", name, &summary.equation.target_name());
    figure = figure.points("data", x, y);
    if covariance.is_some() {
        let side =
            |width: f64| values.iter().zip(&errors).map(|(value, error)| value + width * error).collect::<Vec<_>>();
        let (quantile, name) = (summary.quantile(), format!("{}% band", number(100.0 * summary.level)));
        figure =
            figure.band(&name, &grid, &side(-quantile), &side(quantile)).line("curve", &grid, &values).same_colour();
        figure = figure.caption("The band is the uncertainty of the curve at each point, not the scatter of new data.");
    } else {
        figure = figure.line("curve", &grid, &values);
    }
    axis.apply(figure)
}

struct Axis {
    low: f64,
    high: f64,
    is_log: bool,
}

impl Axis {
    fn of(x: &[f64]) -> Self {
        let (low, high) = (x.iter().copied().fold(f64::INFINITY, f64::min), x.iter().copied().fold(f64::MIN, f64::max));
        let crowd = x.iter().filter(|&&x| x < CROWDED * high).count();
        Self { low, high, is_log: low > 0.0 && high >= WIDE_RATIO * low && 2 * crowd >= x.len() }
    }

    fn at(&self, share: f64) -> f64 {
        if self.is_log {
            self.low * (self.high / self.low).powf(share)
        } else {
            self.low + share * (self.high - self.low)
        }
    }

    fn apply(&self, figure: Figure) -> Figure {
        if self.is_log { figure.log_x() } else { figure }
    }
}
