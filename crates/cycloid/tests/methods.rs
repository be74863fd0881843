//! The named methods against their theorems, and without any key given.

mod support;

use cycloid::objective::from_fn;
use cycloid::{Domain, Field, Objective, Reason, Solution, minimize};
use support::{LOG_COSH, Offer, QUARTIC, Ridge, SQUARE, distance, dot, noise, rosenbrock};

fn trace(objective: impl Objective, x0: &[f64], method: &str, steps: usize) -> Solution {
    minimize(objective, x0).method(method).tol(0.0).max_iterations(steps).keep_iterates().run().unwrap()
}

/// The quadratic with the Hessian tridiag(−1, 2, −1)/4, on which no first-order method beats 1/k².
fn worst_case(n: usize) -> Ridge {
    let row = |i: usize| (0..n).map(|j| 0.5 * (f64::from(j == i) - f64::from(j + 1 == i))).collect();
    Ridge::new(SQUARE, (0..=n).map(row).collect(), (1..=n).map(|i| 1.0 - i as f64 / (n + 1) as f64).collect())
}

#[test]
fn nesterov_keeps_its_bound_where_gradient_descent_is_slower() {
    for (f, x0, smoothness) in [(worst_case(201), vec![0.0; 201], 1.0), (Ridge::log_cosh(), vec![4.0, 3.0], 1.6083)] {
        let run = trace(f.clone(), &x0, &format!("nesterov:step={}", 1.0 / smoothness), 300);
        let bound = |k: usize| 2.0 * smoothness * (distance(&x0, &f.centre) / (k + 1) as f64).powi(2);
        assert!(run.trace.fun.iter().enumerate().all(|(k, &fun)| fun <= bound(k)));
    }
    let after_100 = |method| trace(worst_case(201), &[0.0; 201], method, 100).trace.fun[100];
    assert!((after_100("nesterov:step=1") / 2.006e-3 - 1.0).abs() < 1e-3);
    assert!((after_100("gradient:step=1") / 9.324e-3 - 1.0).abs() < 1e-3);
}

#[test]
fn proximal_nesterov_keeps_its_bound_and_finds_exact_zeros() {
    // A separable quadratic, whose minimiser under l1 and bounds is a clipped soft threshold.
    let (curvatures, centre, l1) = ([1.0, 0.1, 0.01, 0.5], [2.0, -3.0, 4.0, -0.05], 0.05);
    let f = |x: &[f64], grad: &mut [f64]| {
        (0..4).for_each(|i| grad[i] = curvatures[i] * (x[i] - centre[i]));
        (0..4).map(|i| 0.5 * grad[i] * (x[i] - centre[i])).sum()
    };
    let (x0, boxed) = ([0.5; 4], Domain::Box { lower: vec![-1.0; 4], upper: vec![1.5; 4] });
    for (domain, best) in [(Domain::Reals, [1.95, -2.5, 0.0, 0.0]), (boxed, [1.5, -1.0, 0.0, 0.0])] {
        let least = f(&best, &mut [0.0; 4]) + l1 * best.iter().map(|x: &f64| x.abs()).sum::<f64>();
        let solver = || minimize(from_fn(f), &x0).domain(domain.clone()).l1(l1);
        let run = solver().method("nesterov:step=1").tol(0.0).max_iterations(200).run().unwrap();
        let bound = |k: usize| 2.0 * (distance(&x0, &best) / (k + 1) as f64).powi(2) + 1e-15;
        assert!(run.trace.fun.iter().enumerate().skip(1).all(|(k, fun)| fun - least <= bound(k)));
        for method in ["auto", "gradient", "nesterov"] {
            let run = solver().method(method).run().unwrap();
            assert!(run.success() && run.fun - least < 1e-8 && run.x[2..] == [0.0, 0.0], "{method}: {run:?}");
        }
    }
}

#[test]
fn rate_matching_keeps_its_bound_for_every_order() {
    let separable = |profile| Ridge::new(profile, vec![vec![1.0, 0.0], vec![0.0, 0.5]], vec![1.0, -1.0]);
    // The Lipschitz constants of the first three derivatives; 0 leaves ε free, and infinity rules the order out.
    let cases = [
        (Ridge::log_cosh(), [1.6083, 1.2381, 3.2165]),
        (separable(LOG_COSH), [1.0, 0.77, 2.0]),
        (separable(SQUARE), [1.0, 1e-3, 1e-3]),
        (separable(QUARTIC), [f64::INFINITY, f64::INFINITY, 6.0]),
    ];
    for (f, lipschitz) in cases {
        for (p, factorial, c) in [(2, 1.0, 0.25), (3, 2.0, 0.004009), (4, 6.0, 7.9119e-5)] {
            let (x0, epsilon) = ([4.0, 3.0], factorial / lipschitz[p - 2]);
            if epsilon == 0.0 {
                continue;
            }
            let divergence = f64::from(1 << (p - 2)) * distance(&x0, &f.centre).powi(p as i32) / p as f64;
            let run =
                trace(f.clone().offering(Offer::Hessian), &x0, &format!("rate-matching:p={p},step={epsilon}"), 200);
            assert!(run.nit == 200 && run.warnings.is_empty(), "{}", run.message);
            for (k, fun) in run.trace.fun.iter().enumerate().skip(1) {
                let rising: f64 = (k..k + p).map(|factor| factor as f64).product();
                assert!(*fun <= divergence / (c * epsilon * rising), "p = {p}, k = {k}");
            }
        }
    }
}

#[test]
fn restarts_make_rate_matching_linear_on_a_uniformly_convex_function() {
    // x⁴/4 is uniformly convex of order 4 with σ = ⅓, so each round of 20 steps divides x⁴ by e or more.
    let f = Ridge::new(QUARTIC, vec![vec![1.0]], vec![0.0]).offering(Offer::Hessian);
    let period = (4.0 * 1_f64.exp() * 3.0 / 7.9119e-5).powf(0.25).ceil() as usize;
    let run = trace(f, &[1.0], "rate-matching:p=4,step=1,sigma=0.33333333", 10 * period);
    assert!((1..=10).all(|round| run.trace.fun[round * period] <= 0.25 * (-(round as f64)).exp()));
}

#[test]
fn taylor_steps_agree_however_the_hessian_is_given() {
    let f = Ridge { profile: LOG_COSH, ..Ridge::quadratic(40, 100.0, 1) };
    for method in ["taylor:p=3,step=1", "taylor:p=4,step=1", "rate-matching:p=3,step=1"] {
        let iterates = |offer| trace(f.clone().offering(offer), &[2.0; 40], method, 4).trace.x;
        let exact = iterates(Offer::Hessian);
        assert!(distance(&exact, &iterates(Offer::Products)) < 1e-6, "{method}");
        assert!(distance(&exact, &iterates(Offer::Gradient)) < 1e-5, "{method}");
    }
}

#[test]
fn the_cubic_step_is_the_global_minimiser_in_the_hard_case() {
    // f = x₂²/2 − x₁²/2 + Σ xᵢ²: from x₂ = 1 with ν = 1, σ = 1 gives d₂ = −½ and d₁ = ±√¾.
    for n in [2, 60] {
        let curvature = |i: usize| [-1.0, 1.0].get(i).copied().unwrap_or(2.0 + i as f64 / 60.0);
        let f = |x: &[f64], grad: &mut [f64]| {
            (0..n).for_each(|i| grad[i] = curvature(i) * x[i]);
            0.5 * dot(x, grad)
        };
        let x0: Vec<f64> = (0..n).map(|i| f64::from(i == 1)).collect();
        let x = trace(from_fn(f), &x0, "taylor:p=3,step=2", 1).trace.x.split_off(n);
        assert!((x[0].abs() - 0.75_f64.sqrt()).abs() < 1e-6 && (x[1] - 0.5).abs() < 1e-6, "{:?}", &x[..2]);
    }
}

/// log Σ exp(±⟨aᵢ, x⟩) + offset, whose minimum is at 0; and the same rows as a logistic loss with both labels.
fn symmetric(is_logistic: bool, n: usize, scale: f64) -> impl Objective {
    let mut draw = noise(3);
    let rows: Vec<Vec<f64>> = (0..2 * n).map(|_| (0..n).map(|j| draw() / (1.0 + j as f64 / 4.0)).collect()).collect();
    from_fn(move |x, grad| {
        let margins: Vec<f64> = rows.iter().map(|row| dot(row, x)).collect();
        let top = margins.iter().fold(0.0, |top: f64, m| top.max(m.abs()));
        let total: f64 = margins.iter().map(|m| (m - top).exp() + (-m - top).exp()).sum();
        grad.fill(0.0);
        for (row, m) in rows.iter().zip(&margins) {
            let slope = if is_logistic { (m / 2.0).tanh() } else { ((m - top).exp() - (-m - top).exp()) / total };
            grad.iter_mut().zip(row).for_each(|(grad, a)| *grad += scale * slope * a);
        }
        let logistic = margins.iter().map(|m| m.abs() + 2.0 * (-m.abs()).exp().ln_1p()).sum();
        scale * if is_logistic { logistic } else { top + total.ln() }
    })
}

#[test]
fn without_keys_every_method_solves_at_every_scale() {
    let methods = [
        "auto",
        "nesterov",
        "taylor:p=3",
        "taylor:p=4",
        "rate-matching:p=2",
        "rate-matching:p=3",
        "rate-matching:p=4",
        "high-resolution",
        "relativistic",
        "perturbed",
    ];
    for (method, scale, kind) in methods
        .iter()
        .flat_map(|m| [1e-6, 1.0, 1e6].map(|s| (m, s)))
        .flat_map(|(m, s)| [0, 1, 2].map(|kind| (m, s, kind)))
    {
        let n = 20;
        let quadratic = Ridge { scale, centre: vec![0.0; n], ..Ridge::quadratic(n, 1e4, 2) };
        let mut f: Box<dyn Objective> =
            if kind == 0 { Box::new(quadratic) } else { Box::new(symmetric(kind == 2, n, scale)) };
        let least = f.eval(&vec![0.0; n], None).unwrap();
        let run = minimize(f, &vec![3.0; n]).method(method).run().unwrap();
        let case = format!("{method}, scale {scale}, problem {kind}: {} after {:?}", run.message, run.counts);
        assert!(run.success() && run.fun - least <= 1e-8 * (run.trace.fun[0] - least), "{case}");
    }
}

#[test]
fn without_keys_every_method_follows_a_curved_valley() {
    for method in
        ["nesterov", "taylor:p=3", "taylor:p=4", "rate-matching:p=3", "high-resolution", "relativistic", "perturbed"]
    {
        let run = minimize(from_fn(rosenbrock), &[-1.2, 1.0]).method(method).run().unwrap();
        assert!(run.success() && distance(&run.x, &[1.0, 1.0]) < 1e-5, "{method}: {}", run.message);
    }
}

fn gradients_to(share: f64, run: &Solution) -> usize {
    let k = run.trace.fun.iter().position(|&fun| fun <= share * run.trace.fun[0]).expect("the accuracy is reached");
    run.trace.counts[k].njev
}

#[test]
fn nesterov_needs_a_tenth_of_the_gradients_of_gradient_descent() {
    let count = |method| gradients_to(1e-8, &trace(Ridge::quadratic(20, 1e4, 5), &[1.0; 20], method, 100_000));
    let (fast, slow) = (count("nesterov"), count("gradient:step=1"));
    assert!(10 * fast <= slow, "{fast} against {slow}");
}

#[test]
fn first_order_methods_certify_optima_inside_and_on_the_edge_of_the_simplex() {
    for (method, geometry) in
        ["gradient", "nesterov"].into_iter().flat_map(|m| ["entropy", "euclidean"].map(|h| (m, h)))
    {
        for (centre, best) in [([0.2, 0.3, 0.5], [0.2, 0.3, 0.5]), ([0.9, 0.5, -0.4], [0.7, 0.3, 0.0])] {
            for (scale, convex) in [(1e-6, true), (1.0, false), (1e6, true)] {
                let rows = (0..3).map(|i| (0..3).map(|j| f64::from(i == j)).collect()).collect();
                let f = Ridge { scale, ..Ridge::new(SQUARE, rows, centre.to_vec()) };
                let least = f.clone().eval(&best, None).unwrap();
                let solver = minimize(f, &[0.0, 0.0, 1.0]).domain(Domain::Simplex).geometry(geometry).convex(convex);
                let run = solver.method(method).run().unwrap();
                assert!(
                    run.success() && run.fun - least <= 1e-8 * (run.trace.fun[0] - least),
                    "{method}, {geometry}, {centre:?}, {scale}: {}",
                    run.message
                );
                assert!(run.trace.fun.iter().zip(&run.trace.gap).all(|(fun, gap)| !convex || fun - least <= *gap));
                assert_eq!(run.gap.is_some(), convex);
            }
        }
    }
}

#[test]
fn finite_differences_find_the_gradient_on_every_domain() {
    let (real, complex) = (Field::Real, Field::Complex);
    let cases = [
        (Domain::Simplex, vec![1.0, 0.0, 0.0], vec![0.2, 0.3, 0.5]),
        (Domain::Orthant, vec![1.0, 1.0], vec![0.2, 3.0]),
        (Domain::Spectraplex(real), vec![0.5, 0.0, 0.0, 0.5], vec![0.7, 0.2, 0.2, 0.3]),
        (Domain::Psd(real), vec![1.0, 0.0, 0.0, 1.0], vec![2.0, -0.5, -0.5, 0.7]),
        (
            Domain::Spectraplex(complex),
            vec![0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.0],
            vec![0.7, 0.0, 0.1, 0.2, 0.1, -0.2, 0.3, 0.0],
        ),
    ];
    for ((domain, x0, best), method) in cases.iter().flat_map(|case| [(case, "auto"), (case, "nesterov")]) {
        let f = cycloid::objective::from_values(|x| {
            assert!(!matches!(domain, Domain::Simplex | Domain::Orthant) || x.iter().all(|&x| x >= 0.0));
            assert!(*domain != Domain::Simplex || (x.iter().sum::<f64>() - 1.0).abs() < 1e-12);
            1.0 + distance(x, best).powi(2)
        });
        let run = minimize(f, x0).domain(domain.clone()).method(method).run().unwrap();
        assert!(run.success() && distance(&run.x, best) < 1e-4, "{domain:?}, {method}: {}", run.message);
    }
}

/// x₁⁴/4 − 0.005x₁² + ½Σxᵢ², with the minimum −2.5e-5.
fn quartic_saddle(x: &[f64], grad: &mut [f64]) -> f64 {
    grad.copy_from_slice(x);
    grad[0] = x[0].powi(3) - 0.01 * x[0];
    x[0].powi(4) / 4.0 - 0.005 * x[0] * x[0] + 0.5 * dot(&x[1..], &x[1..])
}

/// ¼‖UUᵀ − diag(3, 2, 0, …)‖² for U with two columns, with the minimum 0.
fn factorisation(u: &[f64], grad: &mut [f64]) -> f64 {
    grad.fill(0.0);
    let mut fun = 0.0;
    for (i, j) in (0..u.len() / 2).flat_map(|i| (0..u.len() / 2).map(move |j| (i, j))) {
        let error = dot(&u[2 * i..][..2], &u[2 * j..][..2]) - if i == j && i < 2 { 3.0 - i as f64 } else { 0.0 };
        (0..2).for_each(|c| grad[2 * i + c] += error * u[2 * j + c]);
        fun += error * error / 4.0;
    }
    fun
}

#[test]
fn saddles_are_left_by_the_methods_that_promise_it() {
    type Function = fn(&[f64], &mut [f64]) -> f64;
    for (f, n, least) in [(quartic_saddle as Function, 100, -2.5e-5), (factorisation, 20, 0.0)] {
        assert_eq!(minimize(from_fn(f), &vec![0.0; n]).method("gradient").run().unwrap().x, vec![0.0; n]);
        for (method, seed) in
            ["auto", "perturbed", "taylor:p=3"].into_iter().flat_map(|m| (0..10).map(move |seed| (m, seed)))
        {
            let run = minimize(from_fn(f), &vec![0.0; n]).method(method).seed(seed).run().unwrap();
            assert!(run.success() && run.fun - least < 1e-11, "{method}, {seed}: {} at {}", run.message, run.fun);
            assert!(run.curvature.unwrap() > -1e-5);
        }
    }
    let corner = Domain::Box { lower: vec![0.0; 3], upper: vec![1.0; 3] };
    assert!(minimize(from_fn(quartic_saddle), &[0.0; 3]).domain(corner).run().unwrap().fun < -2.4999e-5);
}

#[test]
fn perturbed_needs_a_third_of_the_gradients_of_perturbed_gradient_descent() {
    let x0: Vec<f64> = (0..100).map(|i| f64::from(i > 0)).collect();
    let (mut x, mut grad, mut draw) = (x0.clone(), x0.clone(), noise(0));
    let (mut slow, mut is_perturbed) = (0, false);
    while quartic_saddle(&x, &mut grad) > -0.99 * 2.5e-5 {
        let kick = if is_perturbed || dot(&grad, &grad) > 1e-12 { 0.0 } else { 1e-6 };
        is_perturbed |= kick > 0.0;
        x.iter_mut().zip(&grad).for_each(|(x, grad)| *x += kick * draw() - grad / 4.0);
        slow += 1;
    }
    for method in ["perturbed", "perturbed:step=0.125,rho=9,epsilon=1e-6"] {
        let run = minimize(from_fn(quartic_saddle), &x0).method(method).run().unwrap();
        assert!(
            run.success() && run.fun < -0.99 * 2.5e-5 && 3 * run.counts.njev <= slow,
            "{method}: {:?} against {slow}",
            run.counts
        );
    }
}

#[test]
fn with_a_noisy_gradient_stochastic_improves_where_nesterov_gets_worse() {
    let mean_at = |method: &str, domain: Domain| {
        let runs = (0..10).map(|seed| {
            let (mut f, mut draw) = (Ridge { centre: vec![0.05; 20], ..Ridge::quadratic(20, 1e4, 7) }, noise(seed));
            let noisy = from_fn(move |x, grad| {
                let fun = f.eval(x, Some(grad)).unwrap();
                grad.iter_mut().for_each(|grad| *grad += 0.04 * draw());
                fun
            });
            let x0: Vec<f64> =
                (1..=20).map(|i| if domain == Domain::Simplex { 0.5_f64.powi(i.min(19)) } else { 1.0 }).collect();
            let run = minimize(noisy, &x0)
                .domain(domain.clone())
                .method(method)
                .tol(0.0)
                .max_iterations(10_000)
                .run()
                .unwrap();
            [100, 1000, 10_000].map(|k| run.trace.fun[k] / 10.0)
        });
        runs.fold([0.0; 3], |mean, run| [0, 1, 2].map(|i| mean[i] + run[i]))
    };
    let [early, middle, late] = mean_at("nesterov:step=0.5", Domain::Reals);
    assert!(early < middle && middle < late);
    for domain in [Domain::Reals, Domain::Simplex] {
        let [first, second, third] = mean_at("stochastic", domain);
        assert!(third < 0.7 * second && second < 0.7 * first && third < 0.01 * late);
    }
}

#[test]
fn a_step_that_is_too_long_diverges_and_keeps_the_best_point() {
    for method in
        ["gradient", "nesterov", "high-resolution", "perturbed", "stochastic", "taylor:p=2", "rate-matching:p=2"]
    {
        let method = format!("{method}{}step=5", if method.contains(':') { ',' } else { ':' });
        let run = minimize(Ridge::quadratic(4, 10.0, 0), &[1.0; 4]).method(&method).run().unwrap();
        assert!(run.reason == Reason::Diverged && run.fun <= run.trace.fun[0], "{method}: {}", run.message);
    }
}

#[test]
fn a_method_that_lacks_something_says_so_before_its_first_step() {
    let refusal = |method: &str, geometry: &str| {
        let solver = minimize(support::values_of(rosenbrock), &[0.5, 0.5]).method(method).geometry(geometry);
        solver.callback(|_| panic!("{method} took a step")).run().unwrap_err().to_string()
    };
    assert!(refusal("taylor:p=5", "euclidean").contains("2, 3 or 4"));
    assert!(refusal("taylor:p=3", "euclidean").contains("needs the gradient"));
    assert!(refusal("rate-matching:p=2", "power:p=3").contains("uniformly convex"));
    assert!(refusal("relativistic", "quartic").contains("euclidean"));
    assert!(refusal("high-resolution", "entropy").contains("reals"));
    assert!(refusal("newton", "euclidean").contains("rate-matching"));
    assert!(refusal("nesterov:size=1", "euclidean").contains("step, restart"));
    assert!(refusal("nesterov:step=-1", "euclidean").contains("positive"));
    assert!(refusal("nesterov:step=[1", "euclidean").contains("brackets"));
}
