//! Each model by itself, on data whose answer is known in closed form.

use cycloid::model::{
    Boundary, Deconvolution, Design, Grid, Image, Loss, Mixture, NormalMeans, PoissonInverse, Portfolio, Regression,
    Tomography,
};
use cycloid::{Field, Model, Threads};

/// Two groups of three rows, told apart by one column.
const GROUPS: [[f64; 1]; 6] = [[0.0], [0.0], [0.0], [1.0], [1.0], [1.0]];

/// An objective within 1e-10 of its least value leaves x within about 1e-5.
const TOL: f64 = 1e-10;
const ACCURACY: f64 = 1e-4;

#[track_caller]
fn optimum(model: &dyn Model) -> Vec<f64> {
    let solution = cycloid::solve(model).tol(TOL).threads(1).run().unwrap();
    assert!(solution.success(), "{}", solution.message);
    solution.x
}

#[track_caller]
fn assert_close(found: &[f64], truth: &[f64]) {
    let is_close = |(found, truth): (&f64, &f64)| (found - truth).abs() <= ACCURACY * truth.abs().max(1.0);
    assert!(found.len() == truth.len() && found.iter().zip(truth).all(is_close), "{found:?} is not {truth:?}");
}

/// What a fit predicts for each of the two groups.
fn predictions(model: &Regression) -> Vec<f64> {
    model.coefficients(&optimum(model)).unwrap().predict(&[[0.0], [1.0]], None, &Threads::default()).unwrap()
}

#[test]
fn every_family_predicts_the_means_of_groups() {
    let amounts = [1.0, 2.0, 6.0, 4.0, 5.0, 12.0];
    let families = [
        (Loss::Linear, None),
        (Loss::Poisson, None),
        (Loss::Gamma, None),
        (Loss::Tweedie, Some(1.3)),
        (Loss::NegativeBinomial, Some(0.5)),
    ];
    for (loss, setting) in families {
        let mut builder = Regression::builder(loss, &GROUPS, &amounts);
        if let Some(setting) = setting {
            builder = builder.setting(setting);
        }
        assert_close(&predictions(&builder.build().unwrap()), &[3.0, 7.0]);
    }
}

#[test]
fn classifiers_predict_the_shares_of_groups() {
    let logistic = Regression::builder(Loss::Logistic, &GROUPS, &[0.0, 0.0, 1.0, 0.0, 1.0, 1.0]);
    assert_close(&predictions(&logistic.build().unwrap()), &[1.0 / 3.0, 2.0 / 3.0]);
    let softmax = Regression::builder(Loss::Softmax, &GROUPS, &[0.0, 1.0, 2.0, 0.0, 1.0, 2.0])
        .weights(&[1.0, 2.0, 7.0, 5.0, 3.0, 2.0]);
    assert_close(&predictions(&softmax.build().unwrap()), &[0.1, 0.2, 0.7, 0.5, 0.3, 0.2]);
}

#[test]
fn an_outlier_pulls_on_huber_with_delta_alone() {
    // The two ordinary rows of each group balance a pull of 1 from half a unit away.
    let model = Regression::builder(Loss::Huber, &GROUPS, &[2.0, 2.0, 90.0, 5.0, 5.0, -70.0]).setting(1.0);
    assert_close(&predictions(&model.build().unwrap()), &[2.5, 4.5]);
}

#[test]
fn the_elastic_net_shrinks_orthonormal_columns_one_by_one() {
    let columns = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
    let target = columns.map(|[a, b]| 3.0 * a + 0.5 * b + 10.0);
    let model = Regression::builder(Loss::Linear, &columns, &target).l1(1.0).l2(0.25).build().unwrap();
    let x = optimum(&model);
    assert_close(&x, &[(3.0 - 1.0) / 1.25, 0.0, 10.0]);
    assert_eq!(x[1], 0.0);
}

#[test]
fn the_errors_of_two_groups_are_those_of_the_t_test() {
    let model = Regression::builder(Loss::Linear, &GROUPS, &[1.0, 2.0, 3.0, 5.0, 7.0, 9.0]).build().unwrap();
    let inference = model.inference(&optimum(&model), &Threads::default()).unwrap();
    let variance: f64 = (2.0 + 8.0) / 4.0;
    assert_close(&inference.standard_errors, &[(variance * 2.0 / 3.0).sqrt(), (variance / 3.0).sqrt()]);
}

#[test]
fn a_mixture_of_disjoint_components_has_their_shares() {
    let likelihoods = [[2.0, 0.0, 0.0], [0.0, 0.1, 0.0], [0.0, 0.0, 5.0]];
    let model = Mixture::new(&likelihoods, Some(&[2.0, 3.0, 5.0])).unwrap();
    assert_close(&optimum(&model), &[0.2, 0.3, 0.5]);
}

#[test]
fn distant_normal_means_are_assigned_to_their_locations() {
    let estimates = [-20.5, 19.0, 20.0, 21.0];
    let model = NormalMeans::new(&estimates, &[1.0; 4], Grid::Locations(vec![-20.0, 20.0])).unwrap();
    let weights = optimum(&model);
    assert_close(&weights, &[0.25, 0.75]);
    let means: Vec<f64> = model.posterior(&weights).unwrap().iter().map(|row| row.mean).collect();
    assert_close(&means, &[-20.0, 20.0, 20.0, 20.0]);
}

#[test]
fn a_portfolio_bets_as_kelly_does() {
    // A bet at odds of b to 1 that wins with the chance p gets the share p − (1 − p)/b.
    let (wins, loses) = ([1.0, 3.0], [1.0, 0.0]);
    assert_close(&optimum(&Portfolio::new(&[wins, loses]).unwrap()), &[0.75, 0.25]);
}

#[test]
fn the_design_for_a_parabola_uses_the_ends_and_the_middle() {
    let candidates = [-1.0, -0.5, 0.0, 0.5, 1.0].map(|t| [1.0, t, t * t]);
    let model = Design::new(&candidates).unwrap();
    let shares = optimum(&model);
    assert_close(&shares, &[1.0 / 3.0, 0.0, 1.0 / 3.0, 0.0, 1.0 / 3.0]);
    assert_eq!(model.round(&shares, 6).unwrap().counts, [2, 0, 2, 0, 2]);
}

#[test]
fn tomography_finds_the_state_with_the_observed_frequencies() {
    let effects = [[1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0], [0.5, 0.5, 0.5, 0.5], [0.5, -0.5, -0.5, 0.5]];
    let model = Tomography::new(effects.as_flattened(), Field::Real, &[70.0, 30.0, 60.0, 40.0]).unwrap();
    assert_close(&optimum(&model), &[0.7, 0.1, 0.1, 0.3]);
}

#[test]
fn counts_without_noise_give_back_their_source() {
    let operator = [[2.0, 1.0], [1.0, 3.0], [1.0, 0.0]];
    let counts = operator.map(|[a, b]| 10.0 * a + 40.0 * b + 5.0);
    assert_close(&optimum(&PoissonInverse::new(&operator, &counts, &[5.0]).unwrap()), &[10.0, 40.0]);
}

#[test]
fn a_blur_without_noise_is_undone() {
    let (sharp, psf) = ([20.0, 20.0, 90.0, 20.0, 20.0, 50.0, 50.0, 20.0], [0.1, 0.8, 0.1]);
    let blurred: Vec<f64> = (0..8).map(|i| (0..3).map(|k| psf[k] * sharp[(i + k + 7) % 8]).sum()).collect();
    let builder = Deconvolution::builder(Image::new(blurred, &[8]).unwrap(), Image::new(&psf, &[3]).unwrap());
    assert_close(&optimum(&builder.boundary(Boundary::Periodic).build().unwrap()), &sharp);
}
