//! The report of `cycloid flow`: a slider moves the flows along their paths together, beside their energies.

use cycloid::formula::Formula;

use super::flow::Followed;
use super::minimize::landscape;
use super::space::Space;
use crate::report::{Motion, Page, Path};

pub(super) fn illustrate(page: &mut Page, formula: &Formula, space: &Space, flows: &[Followed]) {
    let motions: Vec<Motion> = flows.iter().map(motion).collect();
    let paths: Vec<Path> = motions.iter().map(Motion::path).collect();
    let mut objective = formula.clone();
    let lowest = flows.iter().filter_map(|flow| Some(objective.value(flow.x_star.as_ref()?))).reduce(f64::min);
    page.subject(formula.text());
    page.explorer(&motions, &space.names, lowest, landscape("The paths", formula, space, &paths));
}

fn motion(Followed { label, path, lyapunov, .. }: &Followed) -> Motion<'_> {
    Motion {
        name: label,
        failure: (!path.success()).then_some(&path.message),
        t: &path.t,
        x: &path.x,
        fun: &path.fun,
        energy: lyapunov.as_deref().unwrap_or_default(),
    }
}
