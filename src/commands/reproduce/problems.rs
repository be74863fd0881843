//! The test problems, whose least value is 0, and the two ways in which they are run.

use cycloid::flow::{Flow, Trajectory};
use cycloid::formula::Formula;
use cycloid::{Domain, Objective, Solver, objective};

use crate::error::{Result, require};

pub(super) const GLOSSARY: &str = "L and μ are the largest and least curvature of f, and D is the Bregman divergence \
    of the geometry h. Three problems recur, each with the least value 0. The valley is (x² + 0.04y²)/2, from (1, 1). \
    The bowl is a quadratic on the simplex of three weights, in the geometry of entropy. The chain is xᵀΣ⁻¹x in 50 \
    variables, where Σ has the entries 0.9^|i−j|, so that L = 37.96 and μ = 0.1255.";

pub(super) const VALLEY_CURVATURES: [f64; 2] = [1.0, 0.04];
pub(super) const VALLEY_START: [f64; 2] = [1.0, 1.0];
pub(super) const BOWL_START: [f64; 3] = [0.6, 0.3, 0.1];
pub(super) const BOWL_CENTRE: [f64; 3] = [0.2, 0.3, 0.5];
pub(super) const CHAIN_LENGTH: usize = 50;
/// The largest curvature of the chain, rounded up.
pub(super) const CHAIN_L: f64 = 37.963;
/// Its least curvature, rounded down.
pub(super) const CHAIN_MU: f64 = 0.1255;

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// ½Σ λᵢxᵢ².
pub(super) fn diagonal(curvatures: &[f64]) -> impl Objective + use<> {
    let curvatures = curvatures.to_vec();
    objective::from_fn(move |x, grad| {
        (0..x.len()).for_each(|i| grad[i] = curvatures[i] * x[i]);
        0.5 * dot(x, grad)
    })
}

pub(super) fn valley() -> impl Objective {
    diagonal(&VALLEY_CURVATURES)
}

fn bowl_formula() -> Result<Formula> {
    let text = "(a-0.2)^2 + 0.5*(b-0.3)^2 + 1.5*(c-0.5)^2 + 0.5*(a-0.2)*(b-0.3) + 0.2*(b-0.3)*(c-0.5)";
    Ok(Formula::new(text, &["a", "b", "c"])?)
}

/// The flow on the bowl, in the geometry of entropy.
pub(super) fn bowl() -> Result<Flow<'static>> {
    Ok(Flow::new(bowl_formula()?).domain(Domain::Simplex))
}

/// f as a picture of its contours needs it.
pub(super) fn height(mut f: impl Objective) -> impl FnMut(&[f64]) -> f64 {
    move |x| f.eval(x, None).unwrap_or(f64::NAN)
}

/// The sum of the entries beside the i-th.
pub(super) fn neighbours(x: &[f64], i: usize) -> f64 {
    x.get(i + 1).unwrap_or(&0.0) + x.get(i.wrapping_sub(1)).unwrap_or(&0.0)
}

/// xᵀΣ⁻¹x for Σᵢⱼ = ρ^|i−j|, whose inverse is tridiagonal.
pub(super) fn chain() -> impl Objective {
    const RHO: f64 = 0.9;
    objective::from_fn(|x, grad| {
        for (i, grad) in grad.iter_mut().enumerate() {
            let own = if i == 0 || i + 1 == x.len() { 1.0 } else { 1.0 + RHO * RHO };
            *grad = 2.0 * (own * x[i] - RHO * neighbours(x, i)) / (1.0 - RHO * RHO);
        }
        0.5 * dot(x, grad)
    })
}

/// A run of so many steps with no stopping test.
pub(super) fn for_steps<'a>(solver: Solver<'a>, method: &str, steps: usize) -> Solver<'a> {
    solver.method(method).tol(0.0).max_iterations(steps)
}

/// f at the start and after each step. A run that diverges has fewer entries.
pub(super) fn values(f: impl Objective, x0: &[f64], method: &str, steps: usize) -> Result<Vec<f64>> {
    Ok(for_steps(cycloid::minimize(f, x0), method, steps).run()?.trace.fun)
}

/// The flow at all of the times.
pub(super) fn follow(flow: &mut Flow, x0: &[f64], times: &[f64]) -> Result<Trajectory> {
    let path = flow.run(x0, times)?;
    require!(path.success(), "{}", path.message);
    Ok(path)
}

/// The i-th of `n` coordinates of each point.
pub(super) fn coordinate(points: &[f64], i: usize, n: usize) -> Vec<f64> {
    points.iter().skip(i).step_by(n).copied().collect()
}
