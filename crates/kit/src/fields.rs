//! The fields of a result, under the names that the command's JSON and Python's `Result` share.

use cycloid::{Rate, Solution};
use serde::Serialize;

/// In JSON, which has no NaN or infinity, those become `null`.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Field<'s> {
    Truth(bool),
    Count(usize),
    Number(Option<f64>),
    Text(&'s str),
    Numbers(&'s [f64]),
}

/// All but the point, the gradient, the warnings and the trace, to which each interface gives its own form.
pub fn of(solution: &Solution) -> Vec<(&'static str, Field<'_>)> {
    let number = |value| Field::Number(Some(value));
    let mut fields = vec![
        ("success", Field::Truth(solution.success())),
        ("status", Field::Count(solution.reason.status() as usize)),
        ("reason", Field::Text(solution.reason.name())),
        ("message", Field::Text(&solution.message)),
        ("fun", number(solution.fun)),
        ("gap", Field::Number(solution.gap)),
        ("method", Field::Text(&solution.method)),
        ("nit", Field::Count(solution.nit)),
        ("nfev", Field::Count(solution.counts.nfev)),
        ("njev", Field::Count(solution.counts.njev)),
        ("nhev", Field::Count(solution.counts.nhev)),
    ];
    if let Some(violation) = solution.violation {
        fields.extend([("violation", number(violation)), ("multipliers", Field::Numbers(&solution.multipliers))]);
    }
    fields.extend(solution.curvature.map(|least| ("curvature", number(least))));
    match solution.rate {
        Some(Rate::Power(power)) => fields.push(("theoretical_slope", number(-power))),
        Some(Rate::Geometric(factor)) => fields.push(("theoretical_factor", number(factor))),
        _ => {}
    }
    fields
}
