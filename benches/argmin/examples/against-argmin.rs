//! The default method against argmin's L-BFGS: the time until f ≤ 1e-10·f₀, on functions whose minimum is 0.

#[path = "../../../crates/cycloid/tests/support/rosenbrock.rs"]
mod rosenbrock;

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::time::Instant;

use argmin::core::{CostFunction, Error, Executor, Gradient};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use rosenbrock::rosenbrock;

type Function = fn(&[f64], &mut [f64]) -> f64;

/// A chain of stiffening springs on a soft bed, with a condition number of 4,000.
fn springs(x: &[f64], grad: &mut [f64]) -> f64 {
    grad.iter_mut().zip(x).for_each(|(grad, x)| *grad = 1e-3 * x);
    let bed: f64 = x.iter().map(|x| 5e-4 * x * x).sum();
    let term = |i: usize| {
        let stretch = x[i + 1] - x[i];
        grad[i] -= stretch + stretch.powi(3);
        grad[i + 1] += stretch + stretch.powi(3);
        0.5 * stretch.powi(2) + 0.25 * stretch.powi(4)
    };
    bed + (0..x.len() - 1).map(term).sum::<f64>()
}

/// argmin asks for the value and the gradient apart, so the last point is remembered and costs one call.
struct Cached<'a> {
    f: Function,
    calls: &'a Cell<usize>,
    last: RefCell<(Vec<f64>, f64, Vec<f64>)>,
}

impl Cached<'_> {
    fn visit(&self, x: &Vec<f64>) {
        let (at, fun, grad) = &mut *self.last.borrow_mut();
        if at != x {
            at.clone_from(x);
            *fun = (self.f)(x, grad);
            self.calls.set(self.calls.get() + 1);
        }
    }
}

impl CostFunction for Cached<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, x: &Vec<f64>) -> Result<f64, Error> {
        self.visit(x);
        Ok(self.last.borrow().1)
    }
}

impl Gradient for Cached<'_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>, Error> {
        self.visit(x);
        Ok(self.last.borrow().2.clone())
    }
}

fn with_argmin(f: Function, x0: &[f64], target: f64, pairs: usize) -> Option<usize> {
    let calls = Cell::new(0);
    let problem = Cached { f, calls: &calls, last: RefCell::new((Vec::new(), 0.0, x0.to_vec())) };
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), pairs).with_tolerance_cost(0.0).ok()?;
    let executor = Executor::new(problem, solver.with_tolerance_grad(0.0).ok()?);
    let run = executor.configure(|state| state.param(x0.to_vec()).target_cost(target).max_iters(100_000)).run().ok()?;
    (run.state.best_cost <= target).then(|| calls.get())
}

fn with_cycloid(f: Function, x0: &[f64], target: f64) -> Option<usize> {
    let solver = cycloid::minimize(cycloid::objective::from_fn(f), x0).tol(0.0);
    let watch = |fun| Ok(if fun <= target { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
    let run = solver.callback(|now| watch(now.fun)).run().ok()?;
    (run.fun <= target).then_some(run.counts.nfev)
}

/// The least time in a second of repeats, and the calls; an infinite time if the target is missed.
fn timed(run: impl Fn() -> Option<usize>) -> (f64, usize) {
    let (began, mut least) = (Instant::now(), f64::INFINITY);
    loop {
        let start = Instant::now();
        let Some(calls) = run() else { return (f64::INFINITY, 0) };
        least = least.min(start.elapsed().as_secs_f64());
        if began.elapsed().as_secs() >= 1 {
            return (least, calls);
        }
    }
}

fn main() {
    println!("| Function | n | `auto`: ms (calls) | argmin, best of 5, 10, 20 pairs | Ratio |\n|---|---|---|---|---|");
    let valleys = [2, 100, 1000].map(|n| ("Rosenbrock", rosenbrock as Function, vec![0.0; n]));
    let uneven = |n: usize| (0..n).map(|i| 1.0 + ((i * i) as f64).sin()).collect();
    let chains = [10, 1000, 100_000].map(|n| ("springs", springs as Function, uneven(n)));
    for (name, f, x0) in valleys.into_iter().chain(chains) {
        let target = 1e-10 * f(&x0, &mut x0.clone());
        // Taking turns exposes both to the same spells of a busy machine.
        let (mut our_runs, mut their_runs) = (Vec::new(), Vec::new());
        for pairs in [5, 10, 20].repeat(3) {
            our_runs.push(timed(|| with_cycloid(f, &x0, target)));
            their_runs.push(timed(|| with_argmin(f, &x0, target, pairs)));
        }
        let fastest = |runs: Vec<(f64, usize)>| runs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("nine runs");
        let ((ours, calls), (theirs, their_calls)) = (fastest(our_runs), fastest(their_runs));
        let (n, ratio) = (x0.len(), ours / theirs);
        println!("| {name} | {n} | {:.3} ({calls}) | {:.3} ({their_calls}) | {ratio:.2} |", 1e3 * ours, 1e3 * theirs);
    }
}
