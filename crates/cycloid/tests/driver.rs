//! The default method on black boxes, and what the driver promises for every method.

mod support;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use cycloid::objective::{from_fn, from_values};
use cycloid::{Constraints, Domain, Error, Objective, Options, Reason, Solution, UserError, minimize};
use support::{Offer, Ridge, distance, dot, noise, rosenbrock, values_of};

const METHODS: [&str; 7] =
    ["auto", "gradient", "nesterov", "symplectic", "high-resolution", "relativistic", "perturbed"];

fn options(set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    set(&mut options);
    options
}

/// The function with its gradient, and by its values alone.
fn both_ways(f: impl Fn(&[f64], &mut [f64]) -> f64 + Copy + 'static) -> [Box<dyn Objective>; 2] {
    [Box::new(from_fn(f)), Box::new(values_of(f))]
}

#[track_caller]
fn assert_solved(run: &Solution, best: &[f64], tolerance: f64) {
    assert!(
        run.success() && distance(&run.x, best) <= tolerance,
        "{:?} after {:?}: {}",
        run.x,
        run.counts,
        run.message
    );
}

#[test]
fn the_units_of_f_and_of_x_do_not_matter() {
    for (scale, unit, offset) in
        [(1.0, 1.0, 0.0), (1e-8, 1.0, 0.0), (1e8, 1.0, 0.0), (1.0, 1e-6, 0.0), (1.0, 1e6, 0.0), (1.0, 1.0, 100.0)]
    {
        let f = move |x: &[f64], grad: &mut [f64]| {
            let fun = rosenbrock(&[x[0] / unit, x[1]], grad);
            (grad[0], grad[1]) = (scale * grad[0] / unit, scale * grad[1]);
            scale * fun + offset
        };
        for (objective, x0) in [[-1.2 * unit, 1.0], [0.0, 0.0]].into_iter().flat_map(|x0| both_ways(f).map(|f| (f, x0)))
        {
            let mut run = minimize(objective, &x0).run().unwrap();
            run.x[0] /= unit;
            assert_solved(&run, &[1.0, 1.0], 1e-3);
        }
    }
}

#[test]
fn a_solution_is_recognised_when_given_as_the_start() {
    for offset in [0.0, 1.0] {
        let f = move |x: &[f64], grad: &mut [f64]| rosenbrock(x, grad) + offset;
        let solved = minimize(from_fn(f), &[-1.2, 1.0]).run().unwrap().x;
        for (objective, x0) in [&solved[..], &[1.0, 1.0]].into_iter().flat_map(|x0| both_ways(f).map(|f| (f, x0))) {
            assert_solved(&minimize(objective, x0).run().unwrap(), &[1.0, 1.0], 1e-4);
        }
    }
}

#[test]
fn single_precision_does_not_hide_the_slope() {
    for offset in [0.0, 10.0] {
        let f = from_values(|x| f64::from((x[0] as f32 - 3.0).powi(2) + (x[1] as f32 + 2.0).powi(2) + offset));
        assert_solved(&minimize(f, &[1.0, 1.0]).run().unwrap(), &[3.0, -2.0], 1e-3);
    }
    let flat = minimize(from_values(|_| 1.0), &[1.0, 1.0]).run().unwrap();
    assert!(flat.reason == Reason::Stalled && flat.message.contains("precision"), "{}", flat.message);
}

#[test]
fn an_infinite_value_only_means_that_the_step_was_too_long() {
    let f = |x: &[f64], grad: &mut [f64]| {
        grad[0] = 40.0 - 1.0 / x[0];
        40.0 * x[0] - x[0].ln()
    };
    for method in METHODS {
        for domain in [Domain::Reals, Domain::Box { lower: vec![0.0], upper: vec![f64::INFINITY] }] {
            for objective in
                both_ways(f).into_iter().filter(|_| domain == Domain::Reals || METHODS[..3].contains(&method))
            {
                assert_solved(
                    &minimize(objective, &[0.5]).domain(domain.clone()).method(method).run().unwrap(),
                    &[0.025],
                    1e-5,
                );
            }
        }
    }
}

#[test]
fn no_method_takes_a_hidden_slow_direction_for_convergence() {
    // The second variable has a hundred-millionth of the curvature, and most of the decrease.
    let f = |x: &[f64], grad: &mut [f64]| {
        (grad[0], grad[1]) = (x[0] - 1.0, 1e-12 * (x[1] - 1e6));
        1.0 + 0.5 * (x[0] - 1.0).powi(2) + 0.5e-12 * (x[1] - 1e6).powi(2)
    };
    for method in METHODS {
        let run = minimize(from_fn(f), &[0.0, 0.0]).method(method).max_iterations(2000).run().unwrap();
        assert!(if run.success() { run.fun < 1.0 + 1e-7 } else { method != "auto" }, "{method}: {}", run.fun);
    }
}

#[test]
fn however_a_run_ends_it_returns_the_best_point_within_budget() {
    let kinked = |x: &[f64], grad: &mut [f64]| {
        (grad[0], grad[1]) = ((x[0] - 2.0).signum(), 3.0 * (x[1] + 1.0).signum());
        (x[0] - 2.0).abs() + 3.0 * (x[1] + 1.0).abs()
    };
    type Function = fn(&[f64], &mut [f64]) -> f64;
    for (f, x0, exact) in [(kinked as Function, vec![0.3, 0.4], true), (rosenbrock, vec![0.0; 20], false)] {
        for (method, budget) in METHODS.into_iter().flat_map(|method| [1, 2, 25, 60].map(|budget| (method, budget))) {
            let mut seen = Vec::new();
            let watched = |x: &[f64], grad: &mut [f64]| *seen.push_mut(f(x, grad));
            let objective: Box<dyn Objective> =
                if exact { Box::new(from_fn(watched)) } else { Box::new(values_of(watched)) };
            let run = minimize(objective, &x0)
                .method(method)
                .options(options(|o| o.max_evaluations = Some(budget)))
                .run()
                .unwrap();
            assert!(
                run.counts.nfev == seen.len() && seen.len() <= budget && run.trace.fun.len() == run.nit + 1,
                "{method}"
            );
            assert_eq!(run.fun, seen.iter().copied().fold(f64::INFINITY, f64::min), "{method}");
            assert_eq!(run.fun, f(&run.x, &mut x0.clone()));
        }
    }
}

#[test]
fn each_ending_has_its_own_reason() {
    let solver = || minimize(from_fn(rosenbrock), &[-1.2, 1.0]);
    let reason = |solver: cycloid::Solver| solver.run().unwrap().reason;
    assert_eq!(reason(solver().max_iterations(3)), Reason::MaxIterations);
    assert_eq!(reason(solver().options(options(|o| o.max_time = Some(0.0)))), Reason::MaxTime);
    assert_eq!(reason(solver().interrupt(|| true)), Reason::Interrupted);
    assert_eq!(reason(solver().callback(|_| Ok(ControlFlow::Break(())))), Reason::Stopped);
    assert_eq!(reason(solver().tol(0.0)), Reason::Stalled);
    assert!(
        matches!(solver().callback(|_| Err("mine".into())).run(), Err(Error::User(error)) if error.to_string() == "mine")
    );
    type Function = fn(&[f64], &mut [f64]) -> f64;
    let falling: [Function; 3] = [
        |x, grad| (grad[0] = -1e-6, -1e-6 * x[0]).1,
        |x, grad| (grad[0] = -x[0].exp(), -x[0].exp()).1,
        |x, grad| (grad[0] = -1.0 / x[0], -x[0].ln()).1,
    ];
    for objective in falling.into_iter().flat_map(both_ways) {
        assert_eq!(reason(minimize(objective, &[1.0])), Reason::Unbounded);
    }
}

#[test]
fn a_wrong_gradient_is_named_and_never_a_success() {
    let faults: [fn(&mut [f64]); 3] = [|g| g.iter_mut().for_each(|g| *g = -*g), |g| g[1] += 5.0, |g| g.swap(0, 2)];
    for fault in faults {
        let f = from_fn(|x, grad| (rosenbrock(x, grad), fault(grad)).0);
        let run = minimize(f, &[-1.2, 1.0, 0.5]).run().unwrap();
        assert!(!run.success() && run.message.contains("gradient is probably wrong"), "{}", run.message);
    }
}

#[test]
fn random_boxes_and_penalties_end_where_the_optimality_conditions_hold() {
    for seed in 0..60 {
        let (mut draw, n) = (noise(seed), 2 + seed as usize % 13);
        let mut f =
            Ridge::quadratic(n, 1e3, seed).offering(if seed % 2 == 0 { Offer::Hessian } else { Offer::Gradient });
        let lower: Vec<f64> = (0..n).map(|_| draw() - 0.7).collect();
        let upper: Vec<f64> = lower.iter().map(|lower| lower + (2.0 * draw() + 1.5).max(0.0)).collect();
        let (l1, domain) = (0.02 * draw().max(0.0), Domain::Box { lower: lower.clone(), upper: upper.clone() });
        let run = minimize(&mut f, &vec![0.0; n]).domain(domain).l1(l1).run().unwrap();
        let mut grad = vec![0.0; n];
        f.eval(&run.x, Some(&mut grad)).unwrap();
        let proximal = |i: usize| {
            let moved = run.x[i] - grad[i];
            ((moved.abs() - l1).max(0.0) * moved.signum()).clamp(lower[i], upper[i])
        };
        assert_solved(&run, &(0..n).map(proximal).collect::<Vec<_>>(), 1e-4);
    }
}

#[test]
fn the_default_method_stays_frugal() {
    let calls = |objective: Box<dyn Objective>, x0: &[f64]| minimize(objective, x0).run().unwrap().counts;
    assert!(calls(Box::new(from_fn(rosenbrock)), &[-1.2, 1.0]).nfev <= 60);
    assert!(calls(Box::new(values_of(rosenbrock)), &[-1.2, 1.0]).nfev <= 260);
    assert!(calls(Box::new(Ridge::log_cosh().offering(Offer::Hessian)), &[4.0, 3.0]).nhev <= 10);
}

fn scratch(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = std::fs::remove_file(&path);
    path
}

fn checkpointed(objective: impl Objective, method: &str, steps: usize, path: Option<&Path>) -> Result<Solution, Error> {
    let options = options(|o| o.checkpoint = path.map(Into::into));
    minimize(objective, &[-1.2, 1.0]).method(method).options(options).max_iterations(steps).run()
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() {
    for method in
        ["gradient", "nesterov", "nesterov:step=0.001", "high-resolution", "relativistic", "perturbed", "stochastic"]
    {
        let path = scratch("resumed");
        checkpointed(from_fn(rosenbrock), method, 15, Some(&path)).unwrap();
        let resumed = checkpointed(from_fn(rosenbrock), method, 40, Some(&path)).unwrap();
        assert_eq!(
            resumed.trace.fun,
            checkpointed(from_fn(rosenbrock), method, 40, None).unwrap().trace.fun,
            "{method}"
        );
    }
}

#[test]
fn a_checkpoint_of_version_1_resumes_and_no_unfit_file_is_touched() {
    let stored = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/checkpoint-v1")).unwrap();
    let path = scratch("stored");
    let attempt = |bytes: &[u8], objective: Box<dyn Objective>| {
        std::fs::write(&path, bytes).unwrap();
        checkpointed(objective, "auto", 1000, Some(&path))
            .inspect_err(|_| assert_eq!(std::fs::read(&path).unwrap(), bytes))
    };
    let run = attempt(&stored, Box::new(from_fn(rosenbrock))).unwrap();
    assert_solved(&run, &[1.0, 1.0], 1e-5);
    // The file holds 15 steps of gradient descent, which the default method would not have taken.
    assert_eq!(
        run.trace.fun[..16],
        checkpointed(from_fn(rosenbrock), "gradient:step=0.001", 15, None).unwrap().trace.fun
    );

    let refusal = |bytes: &[u8]| attempt(bytes, Box::new(from_fn(rosenbrock))).unwrap_err().to_string();
    let changed =
        |at: usize| stored.iter().enumerate().map(|(i, byte)| byte ^ (2 * u8::from(i == at))).collect::<Vec<_>>();
    assert!(refusal(&changed(19)).contains("newer"));
    assert!((23..stored.len()).step_by(7).all(|at| refusal(&changed(at)).contains("damaged")));
    assert!((1..stored.len()).step_by(11).all(|cut| refusal(&stored[..cut]).contains("damaged")));
    // This objective agrees with the stored one at the start, in value and in gradient.
    let other = from_fn(|x, grad| (rosenbrock(x, grad) + (x[1] - 1.0).powi(2), grad[1] += 2.0 * (x[1] - 1.0)).0);
    assert!(attempt(&stored, Box::new(other)).unwrap_err().to_string().contains("another problem"));
}

/// lower ≤ (‖x‖², x₁ + x₂) ≤ upper, in the given unit.
struct DiscAndLine {
    bounds: [(f64, f64); 2],
    unit: f64,
    has_jacobian: bool,
}

impl Constraints for DiscAndLine {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.iter().map(|(lower, upper)| (lower * self.unit, upper * self.unit)).unzip()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        values.copy_from_slice(&[self.unit * dot(x, x), self.unit * (x[0] + x[1])]);
        Ok(())
    }

    fn add_gradient(&mut self, x: &[f64], multipliers: &[f64], grad: &mut [f64]) -> Result<bool, UserError> {
        (0..2)
            .filter(|_| self.has_jacobian)
            .for_each(|i| grad[i] += self.unit * (2.0 * multipliers[0] * x[i] + multipliers[1]));
        Ok(self.has_jacobian)
    }
}

#[test]
fn constraints_give_the_kkt_point_or_are_called_infeasible() {
    let (infinity, f) =
        (f64::INFINITY, |x: &[f64], grad: &mut [f64]| (grad.copy_from_slice(&[-3.0, -4.0]), dot(x, grad)).1);
    for (unit, has_jacobian) in [(1.0, true), (1.0, false), (1e-4, true), (1e4, false)] {
        for objective in [0, 1] {
            let run = |bounds| {
                let objective = both_ways(f).into_iter().nth(objective).unwrap();
                minimize(objective, &[0.0, 0.0]).constraints(DiscAndLine { bounds, unit, has_jacobian }).run().unwrap()
            };
            let on_the_circle = run([(-infinity, 25.0), (-infinity, 9.0)]);
            assert_solved(&on_the_circle, &[3.0, 4.0], 1e-6);
            assert!(distance(&on_the_circle.multipliers, &[-0.5 / unit, 0.0]) < 1e-4 / unit);
            assert!(on_the_circle.violation.unwrap() <= 1e-8 && (on_the_circle.fun + 25.0).abs() < 1e-7);
            assert_solved(&run([(-infinity, 25.0), (1.0, 1.0)]), &[-3.0, 4.0], 1e-6);
            assert_eq!(run([(-infinity, 25.0), (8.0, infinity)]).reason, Reason::Infeasible);
        }
    }
}
