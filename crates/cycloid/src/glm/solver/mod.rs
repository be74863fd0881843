//! Schemes for f(x) = loss(Ax).

mod coordinates;
mod dual_ridge;
mod face;
mod gram_model;
mod katyusha;
mod margins;
mod newton;
mod newton_model;
mod normal_equations;
mod restricted;
mod screening;
mod working_set;

use crate::glm::newton_bound::Thoroughness;
use crate::glm::ridge::Ridge;
use crate::glm::{Composite, Data, Shape};
use crate::method::{AnyMethod, erased};
use crate::{Halt, Iterate, Problem, Threads};

/// A metric that costs this many passes over the data is built at once.
const AFFORDABLE: f64 = 12.0;
/// The passes that each fit of a path would take without a Gram matrix.
const PASSES_PER_FIT: f64 = 6.0;
/// The rows for each column from which a lasso's path forms the whole Gram matrix at once.
const TALL: usize = 2;
/// A single wide ridge is solved in the space of its rows if they are this few: their products then cost about 25 passes.
const FEW_ROWS: usize = 256;
/// Steps that bring neither a lower value nor a much smaller residual, after which rounding has the last word.
const MOST_IDLE: usize = 6;

/// The scheme that `auto` runs, if the objective offers the structure for one.
pub(crate) fn choose(problem: &mut Problem) -> Option<AnyMethod<'static>> {
    let composite = problem.objective().composite()?;
    if let Some(scheme) = for_least_squares(composite) {
        return Some(scheme);
    }
    let (is_local, cost) = (composite.local().is_some(), composite.costs().metric(Shape::Coupled));
    if composite.penalty().is_smooth() {
        Some(erased(newton::Newton { is_smooth: true }))
    } else if is_local && composite.continuation().is_path() && composite.profile().outputs == 1 {
        problem.starts_without_gradient = composite.continuation().has_estimate();
        Some(erased(working_set::WorkingSet))
    } else if cost <= AFFORDABLE || (!is_local && cost.is_finite()) {
        Some(erased(newton::Newton { is_smooth: false }))
    } else {
        is_local.then(|| erased(working_set::WorkingSet))
    }
}

/// The schemes that decompose the features once, where that pays.
fn for_least_squares(composite: &dyn Composite) -> Option<AnyMethod<'static>> {
    let (profile, penalty, fits) = (composite.profile(), composite.penalty(), composite.continuation().fits);
    if !profile.is_quadratic() || penalty.is_zero() {
        return None;
    }
    let local = composite.local().map(|(data, _)| data);
    if let Some(data) = local.filter(|data| data.matrix.rows() < profile.columns) {
        let pays = fits > 1 || data.matrix.rows() <= FEW_ROWS;
        return (pays && Ridge::suits(data, profile, penalty)).then(|| erased(dual_ridge::DualRidge));
    }
    // Until the columns are few beside the rows, most of a lasso's path needs only a part of their products.
    let is_tall = !penalty.has_l1() || local.is_none() || profile.summary.rows >= TALL * profile.columns;
    let pays = fits > 1 && is_tall && composite.costs().newton_bound() <= PASSES_PER_FIT * fits as f64;
    pays.then(|| erased(normal_equations::NormalEquations))
}

/// Variance reduction over the rows, if they are at hand and the user has named no geometry.
pub(crate) fn over_rows(problem: &mut Problem, step: Option<f64>) -> Option<AnyMethod<'static>> {
    let is_offered = !problem.geometry_is_chosen() && problem.objective().composite()?.local().is_some();
    is_offered.then(|| erased(katyusha::Katyusha { step }))
}

fn local<'p>(problem: &'p mut Problem) -> (&'p Data<'p>, &'p Threads) {
    composite(problem).local().expect("this scheme is chosen for local rows alone")
}

fn composite<'p>(problem: &'p mut Problem) -> &'p mut dyn Composite {
    problem.objective().composite().expect("these schemes are chosen for regressions alone")
}

/// Removes from a start what changes no prediction, and what the schemes therefore never move.
fn simplify(problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
    let (profile, penalty) = (composite(problem).profile().clone(), composite(problem).penalty().clone());
    let constant = || profile.constant.iter().copied();
    if profile.outputs == 1 && constant().all(|j| now.x[j] == 0.0) {
        return Ok(());
    }
    let mut x = now.x.clone();
    for (j, k) in constant().flat_map(|j| (0..profile.outputs).map(move |k| (j, k))) {
        let rest = penalty.term(j).rest();
        let absorbed = (std::mem::replace(&mut x[k * profile.columns + j], rest) - rest) * profile.centre[j];
        if let Some(intercept) = x.get_mut(profile.coefficients() + k) {
            *intercept += absorbed;
        }
    }
    profile.remove_common_part(&mut x, penalty.is_smooth());
    if x.iter().zip(&now.x).any(|(new, old)| (new - old).abs() > 1e-12 * (new.abs() + old.abs())) {
        now.x = x;
        now.differentiate(problem)?;
    }
    Ok(())
}

/// Takes the bound from the Newton step, and says whether it has closed the gap.
fn closes_gap(problem: &mut Problem, now: &Iterate, effort: Thoroughness) -> Result<bool, Halt> {
    let bound = composite(problem).newton_bound((&now.x, now.fun, &now.grad), effort)?;
    bound.into_iter().for_each(|bound| problem.raise_bound(bound));
    Ok(problem.bound.is_some_and(|bound| now.fun - bound.value <= problem.accuracy + bound.rounding))
}

/// Ends a scheme that can do no more, after a last attempt to prove that it need not.
fn give_up(problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
    if !composite(problem).penalty().is_zero() {
        closes_gap(problem, now, Thoroughness::Utmost)?;
    }
    Err(Halt::stalled("rounding hides any further decrease"))
}
