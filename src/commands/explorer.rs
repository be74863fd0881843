//! The report of `cycloid flow`: a slider moves the flows along their paths together, beside their energies.

use cycloid::formula::Formula;

use super::flow::Followed;
use super::minimize::landscape;
use super::space::Space;
use crate::report::{Figure, Page, Path};

pub(super) fn illustrate(page: &mut Page, formula: &Formula, space: &Space, flows: &[Followed]) {
    page.subject(formula.text());
    match flows.iter().find(|flow| !flow.path.success()) {
        Some(flow) => page.verdict(false, &format!("Ended early: {}.", flow.path.message)),
        None => page.verdict(true, "Every flow reached its last time."),
    };
    let paths: Vec<Path> =
        flows.iter().map(|flow| Path { name: &flow.label, x: &flow.path.x, times: &flow.path.t }).collect();
    page.figures(landscape("The paths", formula, space, &paths));
    let (mut values, mut energies) =
        (Figure::new("The objective", "t", "f"), Figure::new("The Lyapunov function", "t", "E"));
    for Followed { label, path, lyapunov, .. } in flows {
        values = values.line(label, &path.t, &path.fun).timed(&path.t);
        energies = energies.line(label, &path.t, lyapunov.as_deref().unwrap_or_default()).timed(&path.t);
    }
    page.figure(&values).figure(&energies.log_y());
}
