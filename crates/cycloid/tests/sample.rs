//! The samplers against closed forms, and against the exact law of the diffusions that they simulate.

use cycloid::formula::Formula;
use cycloid::model::{Loss, Regression};
use cycloid::objective::{from_fn, from_values};
use cycloid::operator::{Matrix, Order};
use cycloid::sample::{self, Diffusion, FokkerPlanck, Sampler, Samples, effective_size};
use cycloid::{Domain, Objective};

/// A Monte Carlo estimate may be this many standard errors from the truth.
const ERRORS: f64 = 4.5;
const CORRELATED: &str = "((x-1)^2 - 1.8*(x-1)*(y+2)/10 + (y+2)^2/100) / (2*0.19)";

fn formula(text: &str, x0: &[f64]) -> Sampler<'static> {
    sample::parallel(Formula::new(text, &["x", "y", "z"][..x0.len()]).unwrap(), x0)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Holds the mean of correlated draws against the truth.
fn assert_mean(values: &[f64], chains: usize, truth: f64, what: &str) {
    let estimate = mean(values);
    let variance = mean(&values.iter().map(|x| (x - estimate).powi(2)).collect::<Vec<_>>());
    let size = effective_size(values, chains);
    assert!(size > 200.0, "{what}: only {size} effective draws");
    assert!((estimate - truth).abs() < ERRORS * (variance / size).sqrt(), "{what}: {estimate} for {truth}");
}

fn assert_moments(samples: &Samples, means: &[f64], covariance: impl Fn(usize, usize) -> f64) {
    assert!(samples.success, "{}: {:?}", samples.method, samples.warnings);
    for i in 0..means.len() {
        assert_mean(&samples.variable(i), samples.chains, means[i], &format!("{}, mean {i}", samples.method));
        for j in 0..=i {
            let products: Vec<f64> =
                samples.draws.chunks(means.len()).map(|x| (x[i] - means[i]) * (x[j] - means[j])).collect();
            assert_mean(&products, samples.chains, covariance(i, j), &format!("{}, entry {i}, {j}", samples.method));
        }
    }
}

/// A run of each sampler that tunes itself.
fn every_sampler(target: impl Fn() -> Sampler<'static>) -> impl Iterator<Item = Samples> {
    let methods = ["auto", "overdamped:metric=dense,thin=4", "underdamped:metric=dense,thin=4", "mirror:thin=4"];
    methods.into_iter().map(move |method| target().method(method).draws(10_000).run().unwrap())
}

#[test]
fn a_correlated_gaussian() {
    for samples in every_sampler(|| formula(CORRELATED, &[0.0, 0.0])) {
        assert_moments(&samples, &[1.0, -2.0], |i, j| [[1.0, 9.0], [9.0, 100.0]][i][j]);
    }
}

#[test]
fn a_dirichlet_stays_on_the_simplex() {
    let means = [0.5, 2.0, 5.0].map(|alpha| alpha / 7.5);
    for samples in every_sampler(|| formula("0.5*log(x) - log(y) - 4*log(z)", &[0.0, 0.5, 0.5]).domain(Domain::Simplex))
    {
        assert_moments(&samples, &means, |i, j| means[i] * (f64::from(i == j) - means[j]) / 8.5);
        assert!(samples.draws.chunks(3).all(|x| x.iter().all(|&x| x > 0.0) && (mean(x) * 3.0 - 1.0).abs() < 1e-14));
    }
}

#[test]
fn gammas_stay_positive() {
    for samples in every_sampler(|| formula("2*x - 5*log(x) + y + 0.7*log(y)", &[1.0, 1.0]).domain(Domain::Orthant)) {
        assert_moments(&samples, &[3.0, 0.3], |i, j| if i == j { [1.5, 0.3][i] } else { 0.0 });
        assert!(samples.draws.iter().all(|&x| x > 0.0));
    }
}

#[test]
fn truncated_normals_stay_in_their_box() {
    let (lower, upper) = ([0.5, f64::NEG_INFINITY], [2.0, -1.0]);
    let density = |x: f64| (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
    let moments = [(0.5, 2.0), (-40.0, -1.0)].map(|(a, b): (f64, f64)| {
        let mass = 0.5 * (libm::erf(b / 2_f64.sqrt()) - libm::erf(a / 2_f64.sqrt()));
        let centre = (density(a) - density(b)) / mass;
        (centre, 1.0 + (a * density(a) - b * density(b)) / mass - centre * centre)
    });
    let domain = Domain::Box { lower: lower.into(), upper: upper.into() };
    for samples in every_sampler(move || formula("(x^2 + y^2)/2", &[1.0, -1.0]).domain(domain.clone())) {
        assert_moments(&samples, &moments.map(|moment| moment.0), |i, j| if i == j { moments[i].1 } else { 0.0 });
        assert!(samples.draws.chunks(2).all(|x| (0..2).all(|i| lower[i] < x[i] && x[i] < upper[i])));
    }
}

#[test]
fn a_weighted_ridge_regression_has_its_conjugate_posterior() {
    let a: Vec<f64> = (0..40).map(|k| 1000.0 + 30.0 * f64::from(k * k).sin()).collect();
    let y: Vec<f64> = a.iter().map(|a| 0.01 * a + a.cos()).collect();
    let s: Vec<f64> = (0..40).map(|k| f64::from(k % 3)).collect();
    let total = |term: &dyn Fn(usize) -> f64| (0..40).map(|k| s[k] * term(k)).sum::<f64>();
    let (l2, noise) = (50.0, 0.25);
    let (p, q, r) = (total(&|k| a[k] * a[k] + l2), total(&|k| a[k]), total(&|_| 1.0));
    let inverse = [[r, -q], [-q, p]].map(|row| row.map(|entry| entry / (p * r - q * q)));
    let means = inverse.map(|row| row[0] * total(&|k| a[k] * y[k]) + row[1] * total(&|k| y[k]));

    let features = Matrix::dense(a.clone(), 40, 1, Order::RowMajor).unwrap();
    let model = Regression::builder(Loss::Linear, features, &y).weights(&s).l2(l2).build().unwrap();
    let samples = sample::model(&model).temperature(noise).draws(5000).run().unwrap();
    assert_moments(&samples, &means, |i, j| noise * inverse[i][j]);
}

#[test]
fn a_softmax_posterior_is_proper() {
    let a: Vec<f64> = (0..90).map(|k| f64::from(k * k).sin()).collect();
    let labels: Vec<f64> = (0..90).map(|k| f64::from(k % 3)).collect();
    for l2 in [0.0, 0.1] {
        let features = Matrix::dense(a.clone(), 90, 1, Order::RowMajor).unwrap();
        let model = Regression::builder(Loss::Softmax, features, &labels).l2(l2).build().unwrap();
        let samples = sample::model(&model).run().unwrap();
        assert!(samples.success, "{:?}", samples.warnings);
        assert_eq!((samples.summary[5].sd, samples.summary[2].sd == 0.0), (0.0, l2 == 0.0));
    }
}

#[test]
fn units_and_a_far_start_do_not_matter() {
    let samples =
        formula("((x - 1e9)/1e7)^2/2 + ((y - 3)/1e-7)^2/2 + (z - 1e4)^2/2", &[0.0; 3]).draws(3000).run().unwrap();
    assert_moments(&samples, &[1e9, 3.0, 1e4], |i, j| if i == j { [1e14, 1e-14, 1.0][i] } else { 0.0 });
}

#[test]
fn values_alone_and_an_undeclared_edge_are_enough() {
    let exponential = from_values(|x| if x[0] > 0.0 { x[0] } else { f64::INFINITY });
    assert_moments(&sample::function(exponential, &[1.0]).draws(10_000).run().unwrap(), &[1.0], |_, _| 1.0);
}

/// ½Σλᵢxᵢ², with the λᵢ spaced geometrically from 10⁻⁴ to 1.
fn ill_conditioned() -> impl Objective {
    let curvatures: Vec<f64> = (0..50).map(|i| 1e-4_f64.powf(f64::from(i) / 49.0)).collect();
    from_fn(move |x, grad| {
        grad.iter_mut().zip(x).zip(&curvatures).for_each(|((grad, x), curvature)| *grad = curvature * x);
        0.5 * x.iter().zip(grad).map(|(x, grad)| x * *grad).sum::<f64>()
    })
}

#[test]
fn momentum_gives_ten_times_the_effective_draws_for_a_gradient() {
    let [slow, fast] = ["overdamped:thin=300", "underdamped:thin=20"].map(|method| {
        let samples = sample::function(ill_conditioned(), &[0.0; 50]).method(method).run().unwrap();
        let least = samples.summary.iter().map(|summary| summary.ess).fold(f64::INFINITY, f64::min);
        least / samples.njev as f64
    });
    assert!(fast > 10.0 * slow, "{fast} against {slow}");
}

#[test]
fn simulated_moments_follow_the_fokker_planck_solution() {
    const CHAINS: usize = 4000;
    let (text, start) = ("(x-1)^2 + 0.8*(x-1)*y + y^2/2", [4.0, -2.0]);
    let target = FokkerPlanck::of_formula(&Formula::new(text, &["x", "y"]).unwrap()).unwrap();
    let cases = [
        ("overdamped:step=0.002,thin=125", Diffusion::Overdamped),
        ("underdamped:step=0.025,friction=0.7,thin=10", Diffusion::Underdamped { friction: 0.7 }),
    ];
    for (method, diffusion) in cases {
        let samples = formula(text, &start).method(method).warmup(0).chains(CHAINS).draws(8).run().unwrap();
        for k in 0..8 {
            let law = target.evolve(diffusion, &start, &[0.0; 4], 0.25 * (k + 1) as f64).unwrap();
            let centred = |chain: &[f64], i: usize| chain[2 * k + i] - law.mean[i];
            for (i, j) in [(0, 0), (1, 0), (1, 1)] {
                let over_chains =
                    |term: &dyn Fn(&[f64]) -> f64| mean(&samples.draws.chunks(16).map(term).collect::<Vec<_>>());
                let spread = (law.covariance[3 * i] * law.covariance[3 * j]).sqrt();
                let product = over_chains(&|chain| centred(chain, i) * centred(chain, j));
                assert!((product - law.covariance[2 * i + j]).abs() < ERRORS * spread * (2.0 / CHAINS as f64).sqrt());
                let error = (law.covariance[3 * i] / CHAINS as f64).sqrt();
                assert!(over_chains(&|chain| centred(chain, i)).abs() < ERRORS * error, "{method} at draw {k}");
            }
        }
    }
}

#[test]
fn textbook_steps_have_their_known_bias() {
    let variance = |method: &str| formula("x^2/2", &[0.0]).method(method).draws(20_000).run().unwrap();
    let biased = variance("overdamped:step=0.5").summary[0];
    let (expected, error) = (1.0 / (1.0 - 0.25), (2.0 / biased.ess).sqrt());
    assert!(biased.mean.abs() < ERRORS * biased.mcse && (biased.sd.powi(2) / expected - 1.0).abs() < ERRORS * error);
    assert_moments(&variance("overdamped:step=0.5,adjust=true"), &[0.0], |_, _| 1.0);
    assert_moments(&variance("underdamped:step=1.5,friction=1"), &[0.0], |_, _| 1.0);
    let quartic = formula("x^4/4", &[0.0]).method("underdamped:step=0.9,friction=0.2,adjust=true").draws(50_000);
    assert_moments(&quartic.run().unwrap(), &[0.0], |_, _| 0.675_978_24);
    let gamma = formula("2*x - 5*log(x)", &[3.0]).domain(Domain::Orthant).method("mirror:step=0.002,thin=100");
    assert_moments(&gamma.draws(5000).run().unwrap(), &[3.0], |_, _| 1.5);
}

#[test]
fn a_step_that_biases_the_draws_is_no_success() {
    let cases = [
        ("x^2/2", Domain::Reals, "overdamped:step=1", "overdamped:step=0.05,thin=20"),
        ("x^2/2", Domain::Reals, "overdamped:step=0.5", "underdamped:step=1.5"),
        ("abs(x)", Domain::Reals, "underdamped:step=1.8", "underdamped:step=0.2,thin=10"),
        ("2*x - 5*log(x)", Domain::Orthant, "mirror:step=0.5", "mirror:step=0.02,thin=50"),
    ];
    for (text, domain, coarse, fine) in cases {
        let run = |method| formula(text, &[1.0]).domain(domain.clone()).method(method).draws(4000).run().unwrap();
        let biased = run(coarse);
        assert!(!biased.success && biased.warnings[0].contains("biases"), "{coarse}: {:?}", biased.warnings);
        assert!(run(fine).success, "{fine}");
    }
}

#[test]
fn a_seed_gives_the_same_draws_on_any_number_of_threads() {
    let draws = |sampler: Sampler, seed| sampler.seed(seed).chains(5).draws(50).run().unwrap().draws;
    let alone = draws(sample::function(Formula::new(CORRELATED, &["x", "y"]).unwrap(), &[0.0, 0.0]), 7);
    for threads in [1, 2, 7] {
        assert_eq!(draws(formula(CORRELATED, &[0.0, 0.0]).threads(threads), 7), alone);
    }
    assert_ne!(draws(formula(CORRELATED, &[0.0, 0.0]), 8), alone);
}

#[test]
fn improper_targets_and_disagreeing_chains_are_named() {
    let cases = [
        ("x^2 + 0*y", Domain::Reals, "improper"),
        ("x^2 + y", Domain::Reals, "improper"),
        ("(x - y)^2", Domain::Reals, "improper"),
        ("x^2 - y^2", Domain::Reals, "improper"),
        ("x^2 + softplus(y)", Domain::Reals, "improper"),
        ("x + y + log(y)", Domain::Orthant, "improper"),
        ("40*(x^2 - 1)^2 + y^2", Domain::Reals, "disagree"),
    ];
    for (text, domain, word) in cases {
        for seed in 0..3 {
            let x0 = [f64::from(domain == Domain::Orthant); 2];
            let samples = formula(text, &x0).domain(domain.clone()).chains(8).draws(200).seed(seed).run().unwrap();
            assert!(!samples.success && samples.warnings[0].contains(word), "{text}: {:?}", samples.warnings);
        }
    }
}

#[test]
fn a_density_that_piles_up_at_a_wall_is_proper() {
    let between = |lower: f64| Domain::Box { lower: vec![lower], upper: vec![lower + 1.0] };
    let cases = [
        ("-2*log(x) + 0.75*log(1 - x)", between(0.0), 0.5, 3.0 / 3.25),
        ("-2*log(x) + 0.95*log(1 - x)", between(0.0), 0.5, 3.0 / 3.05),
        ("0.9*log(x - 1000) + 0.8*log(1001 - x)", between(1000.0), 1000.5, 1000.0 + 1.0 / 3.0),
        ("x + 0.995*log(x)", Domain::Orthant, 1.0, 0.005),
    ];
    for (text, domain, x0, truth) in cases {
        let samples = formula(text, &[x0]).domain(domain).draws(4000).run().unwrap();
        assert!(!samples.warnings.concat().contains("improper"), "{text}: {:?}", samples.warnings);
        assert_mean(&samples.draws, 4, truth, text);
    }
    let values = from_values(|x| 0.9 * (1.0 - x[0]).ln());
    let samples = sample::function(values, &[0.5]).domain(between(0.0)).run().unwrap();
    assert!(samples.success, "{:?}", samples.warnings);
    assert_mean(&samples.draws, 4, 1.0 / 1.1, "values alone");

    let improper = formula("log(1 - x)", &[0.5]).domain(between(0.0)).run().unwrap();
    assert!(!improper.success && improper.warnings[0].contains("improper"), "{:?}", improper.warnings);
}

#[test]
fn chains_draw_on_until_the_checks_pass_unless_told_their_length() {
    let slow = || formula("x^2/2 + y^2/50", &[0.0, 0.0]).method("overdamped");
    let (told, free) = (slow().draws(1000).run().unwrap(), slow().run().unwrap());
    assert!(!told.success && told.length == 1000);
    assert!(free.success && free.length > 1000 && free.draws[..2000] == told.draws[..2000], "{:?}", free.warnings);
    assert!(free.summary.iter().all(|summary| summary.rhat <= 1.01 && summary.ess.min(summary.ess_tail) >= 400.0));

    let apart = formula("40*(x^2 - 1)^2", &[0.0]).chains(8).run().unwrap();
    assert!(!apart.success && apart.length == 1000, "more draws cannot join modes");
}

#[test]
fn an_interruption_keeps_the_draws_so_far() {
    let whole = formula("x^2", &[0.0]).threads(1).run().unwrap();
    let part = formula("x^2", &[0.0]).threads(1).interrupt(|share| share > 0.7).run().unwrap();
    assert!(part.interrupted && !part.success && (400..600).contains(&part.length));
    assert_eq!(part.draws[..part.length], whole.draws[..part.length]);
    assert_eq!(formula("x^2", &[0.0]).threads(1).interrupt(|_| true).run().unwrap().length, 0);
}

#[test]
fn bad_settings_are_refused() {
    let plain = || formula("x^2", &[0.0]);
    let cases = [
        (plain().method("nuts"), "choose one of: auto, overdamped, underdamped, mirror"),
        (plain().method("overdamped:adjust=false"), "needs a step"),
        (plain().chains(0), "chains must be"),
        (plain().draws(usize::MAX), "keep fewer draws"),
        (plain().temperature(f64::NAN), "temperature"),
        (plain().warmup(0), "cannot be tuned"),
        (plain().domain("psd".parse().unwrap()), "cannot be sampled"),
        (formula("log(x)", &[-1.0]), "NaN at the start"),
    ];
    for (sampler, cause) in cases {
        let message = sampler.run().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for text in ["x^4", "abs(x)", "1/x", "x^2*x", "-x^2", "x"] {
        assert!(FokkerPlanck::of_formula(&Formula::parse(text).unwrap()).is_err(), "{text}");
    }
}
