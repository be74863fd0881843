//! The laws of every geometry, at random points and at the edges of floating point, and the theorem of its flow.

use cycloid::flow::Flow;
use cycloid::geometry::{self, Geometry, Mahalanobis, MirrorError, Product};
use cycloid::{Domain, Field, UserError, objective, schedule};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Boxed = Box<dyn Geometry + Send>;

fn named(text: &str, domain: Domain, n: usize) -> (usize, Boxed) {
    (n, geometry::parse(text, Some(&domain), n).unwrap())
}

fn every_geometry() -> Vec<(usize, Boxed)> {
    let infinity = f64::INFINITY;
    let bounds = Domain::Box {
        lower: vec![0.0, -3.0, -infinity, -infinity, 2.0],
        upper: vec![1.0, infinity, 4.0, infinity, 2.0],
    };
    let mahalanobis = || (2, Box::new(Mahalanobis::new(vec![2.0, 0.5, 0.5, 1.0]).unwrap()) as Boxed);
    let product = Product::new([mahalanobis(), named("entropy", Domain::Simplex, 3)]).unwrap();
    let mut all = vec![mahalanobis(), (5, Box::new(product) as Boxed), named("fermi-dirac", bounds, 5)];
    all.extend(
        ["euclidean", "power:p=1.5", "power:p=3", "power:p=4", "quartic"].map(|text| named(text, Domain::Reals, 3)),
    );
    for text in ["entropy", "burg"] {
        all.extend([named(text, Domain::Orthant, 4), named(text, Domain::Simplex, 4)]);
    }
    for (field, n) in [(Field::Real, 9), (Field::Complex, 18)] {
        for text in ["von-neumann", "log-det"] {
            all.extend([named(text, Domain::Spectraplex(field), n), named(text, Domain::Psd(field), n)]);
        }
    }
    all
}

/// A dual point of the geometry, made from arbitrary numbers.
fn dual_from(geometry: &dyn Geometry, raw: &[f64]) -> Vec<f64> {
    let (Domain::Spectraplex(field) | Domain::Psd(field)) = geometry.domain() else {
        return raw.iter().map(|&w| if geometry.name() == "burg" { -0.1 - w.abs() } else { w }).collect();
    };
    let width = if *field == Field::Real { 1 } else { 2 };
    let size = raw.iter().fold(0.1, |size, w| w.abs().max(size));
    let entry = |at: usize| {
        let (i, j, part) = (at / width / 3, at / width % 3, at % width);
        let mirrored = raw[(3 * j + i) * width + part];
        if part == 1 {
            0.25 * (raw[at] - mirrored)
        } else {
            0.25 * (raw[at] + mirrored) - if i == j { 2.5 * size } else { 0.0 }
        }
    };
    (0..raw.len()).map(entry).collect()
}

fn point_from(geometry: &mut dyn Geometry, raw: &[f64]) -> Result<(Vec<f64>, Vec<f64>), MirrorError> {
    let (mut dual, mut x) = (dual_from(geometry, raw), vec![0.0; raw.len()]);
    geometry.to_primal(&mut dual, &mut x)?;
    Ok((x, dual))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_geometry_obeys_the_laws(raw in prop::collection::vec(-2.0..2.0_f64, 54)) {
        for (n, mut h) in every_geometry() {
            let points: Vec<_> = raw.chunks(18).map(|raw| point_from(&mut *h, &raw[..n]).unwrap().0).collect();
            let outcome = geometry::check(&mut *h, &[&points[0], &points[1], &points[2]]);
            prop_assert!(outcome.is_ok(), "{} on {}: {outcome:?}", h.name(), h.domain().name());
        }
    }

    #[test]
    fn stated_convexity_holds_for_near_and_far_points(raw in prop::collection::vec(-2.0..2.0_f64, 36), digits in 0..10) {
        for (n, mut h) in every_geometry() {
            let near: Vec<_> = (0..n).map(|i| raw[i] + raw[18 + i] * 0.1_f64.powi(digits)).collect();
            let ((x, dual), (y, _)) = (point_from(&mut *h, &raw[..n]).unwrap(), point_from(&mut *h, &near).unwrap());
            let distance = x.iter().zip(&y).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt();
            let divergence = h.divergence(&y, &x, &dual).unwrap();
            prop_assert!(divergence > 0.0, "{}: {divergence}", h.name());
            for order in [2.0, 3.0, 4.0] {
                let least = h.uniform_convexity(order).unwrap_or(0.0) / order * distance.powf(order);
                prop_assert!(divergence >= least * (1.0 - 1e-9), "{}, order {order}", h.name());
            }
        }
    }

    #[test]
    fn huge_dual_points_map_inside_or_are_refused(raw in prop::collection::vec(-1.0..1.0_f64, 18), power in 1..40) {
        for (n, mut h) in every_geometry() {
            let huge: Vec<_> = raw[..n].iter().map(|w| w * 10_f64.powi(power)).collect();
            let Ok((x, dual)) = point_from(&mut *h, &huge) else {
                prop_assert!(h.name() == "fermi-dirac" || *h.domain() == Domain::Orthant, "{}", h.name());
                continue;
            };
            prop_assert!(x.iter().chain(&dual).all(|entry| entry.is_finite()) && h.contains(&x).unwrap(), "{}", h.name());
            if *h.domain() == Domain::Simplex {
                prop_assert!((x.iter().sum::<f64>() - 1.0).abs() < 1e-14);
            }
        }
    }
}

#[test]
fn the_lyapunov_function_never_rises_and_bounds_the_objective() {
    let times: Vec<f64> = (0..=40).map(|k| 0.1 * f64::from(k)).collect();
    for (n, mut h) in every_geometry() {
        let [x0, x_star] = [1.0, 2.0].map(|rate: f64| {
            point_from(&mut *h, &(1..=n).map(|i| (rate * i as f64).sin()).collect::<Vec<_>>()).unwrap().0
        });
        let name = format!("{} on {}", h.name(), h.domain().name());
        let distance = objective::from_fn(|x, grad| {
            grad.iter_mut().zip(x).zip(&x_star).for_each(|((grad, x), x_star)| *grad = x - x_star);
            let length = grad.iter().fold(1.0_f64, |length, grad| length.hypot(*grad));
            grad.iter_mut().for_each(|grad| *grad /= length);
            length - 1.0
        });
        let mut flow = Flow::new(distance).with_geometry(h);
        for text in ["polynomial", "polynomial:p=3", "exponential:c=1", "friction:r=5"] {
            let weight = |t| schedule::parse(text).unwrap().at(t).unwrap().beta.exp();
            for mass in [1.0, 0.3, 1e-3, 0.0] {
                flow = flow.schedule(text).mass(mass);
                let (path, case) = (flow.run(&x0, &times).unwrap(), format!("{name}, {text}, mass {mass}"));
                assert!(path.success() && path.warnings.is_empty(), "{case}: {}", path.message);
                let energy = flow.lyapunov(&path, &x_star).unwrap();
                assert!(energy.is_sorted_by(|a, b| *b <= a + 1e-9 * energy[0]), "{case}: {energy:?}");
                assert!(energy[40] < energy[0], "{case}");
                assert!(times.iter().zip(&path.fun).all(|(&t, fun)| weight(t) * fun <= energy[0]), "{case}");
            }
        }
    }
}

#[test]
fn the_dual_point_keeps_the_divergence_exact_after_underflow() {
    let (_, mut entropy) = named("entropy", Domain::Simplex, 2);
    let (x, dual) = point_from(&mut *entropy, &[0.0, -5000.0]).unwrap();
    assert!((entropy.divergence(&[0.0, 1.0], &x, &dual).unwrap() - 5000.0).abs() < 1e-9);
}

#[test]
fn distant_walls_cost_no_digits() {
    let (_, mut h) = named("fermi-dirac", Domain::Box { lower: vec![-1e20], upper: vec![1e20] }, 1);
    let (mut dual, mut x) = ([0.0], [0.0]);
    h.to_dual(&[0.3], &mut dual).unwrap();
    h.to_primal(&mut dual, &mut x).unwrap();
    assert!((x[0] - 0.3).abs() < 1e-15);
}

#[test]
fn the_check_names_a_broken_law() {
    struct Cosh {
        value_factor: f64,
        inverse: fn(f64) -> f64,
    }
    impl Geometry for Cosh {
        fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
            Ok(self.value_factor * x[0].cosh())
        }
        fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
            dual[0] = x[0].sinh();
            Ok(())
        }
        fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
            x[0] = (self.inverse)(dual[0]);
            Ok(())
        }
    }
    let check =
        |value_factor, inverse| geometry::check(&mut Cosh { value_factor, inverse }, &[&[0.5], &[-1.0], &[2.0]]);
    check(1.0, f64::asinh).unwrap();
    assert!(check(1.0, f64::atan).unwrap_err().to_string().contains("does not invert"));
    assert!(check(2.0, f64::asinh).unwrap_err().to_string().contains("not the derivative of the value"));
}

#[test]
fn misfits_are_refused_by_name() {
    for (text, domain) in [("entropy", Domain::Reals), ("quartic", Domain::Simplex), ("log-det", Domain::Orthant)] {
        let message = geometry::parse(text, Some(&domain), 4).err().unwrap().to_string();
        assert!(message.contains(text) && message.contains(domain.name()), "{message}");
    }
    assert!(geometry::parse("von-neumann", None, 3).is_err() && geometry::parse("power:p=1", None, 3).is_err());
    for matrix in [vec![1.0, 2.0, 2.0, 1.0], vec![1.0, 0.5, 0.0, 1.0], vec![1.0, 0.0], vec![f64::NAN]] {
        assert!(Mahalanobis::new(matrix).is_err());
    }
}
