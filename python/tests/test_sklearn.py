"""The estimators stand in for scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cycloid.sklearn as ours

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 6)) * (rng.random((200, 6)) < 0.8)
MARGIN = X @ [1.0, -0.7, 0.4, 0.0, 0.0, 0.1] + 0.3
WEIGHTS = rng.random(200) + 0.2
REAL = MARGIN + rng.normal(size=200)
TWO = np.where(rng.logistic(size=200) < MARGIN, "yes", "no")
THREE = np.digitize(MARGIN + rng.logistic(size=200), [-1, 1])
COUNTS = rng.poisson(np.exp(MARGIN / 2))
NEWTON, SAGA = {"solver": "newton-cholesky"}, {"solver": "saga", "random_state": 0}


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_the_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "y", "parameters", "their_solver"),
    [
        ("LogisticRegression", TWO, {"C": 0.5}, NEWTON),
        ("LogisticRegression", TWO, {"C": np.inf, "fit_intercept": False}, NEWTON),
        ("LogisticRegression", TWO, {"class_weight": "balanced"}, NEWTON),
        ("LogisticRegression", TWO, {"C": 0.2, "l1_ratio": 1.0}, SAGA),
        ("LogisticRegression", THREE, {"class_weight": {0: 3.0}}, NEWTON),
        ("LogisticRegression", THREE, {"C": np.inf}, NEWTON),
        ("LogisticRegression", THREE, {"C": 0.2, "l1_ratio": 0.5}, SAGA),
        ("Lasso", REAL, {"alpha": 0.05}, {}),
        ("Lasso", REAL[:, None], {"alpha": 0.05, "positive": True, "fit_intercept": False}, {}),
        ("ElasticNet", np.column_stack([REAL, COUNTS]), {"alpha": 0.1, "l1_ratio": 0.3}, {}),
        ("Ridge", REAL, {"alpha": 10.0}, {}),
        ("Ridge", np.column_stack([REAL, COUNTS]), {"alpha": np.array([1.0, 30.0])}, {}),
        ("PoissonRegressor", COUNTS, {"alpha": 0.1}, NEWTON),
        ("GammaRegressor", np.exp(REAL / 2), {"alpha": 0.1}, NEWTON),
        ("TweedieRegressor", COUNTS, {"alpha": 0.1, "power": 1.4}, NEWTON),
        ("TweedieRegressor", REAL, {"alpha": 0.1}, NEWTON),
    ],
)
def test_agreement_with_scikit_learn(name, y, parameters, their_solver, weights):
    theirs = getattr(linear_model, name)(tol=1e-13, max_iter=100_000, **parameters, **their_solver).fit(X, y, weights)
    for data, accuracy in [(X, 1e-6), (scipy.sparse.csr_array(X), 1e-6), (X.astype(np.float32), 1e-5)]:
        fitted = getattr(ours, name)(**parameters).fit(data, y, weights)
        assert fitted.coef_.shape == theirs.coef_.shape
        assert_allclose(fitted.coef_, theirs.coef_, atol=accuracy, rtol=0)
        assert_allclose(fitted.intercept_, theirs.intercept_, atol=accuracy, rtol=0)
        assert fitted.score(data, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
        assert np.all(fitted.dual_gap_ < 1e-11)
    if name == "LogisticRegression":
        assert_allclose(fitted.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_unscaled_real_data_needs_no_setting(load):
    X, y = load(return_X_y=True)
    theirs = linear_model.LogisticRegression(tol=1e-12, **NEWTON).fit(X, y)
    assert_allclose(ours.LogisticRegression().fit(X, y).coef_, theirs.coef_, atol=1e-5, rtol=0)


def test_the_older_spelling_of_the_penalty():
    for penalty, same in [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})]:
        assert_array_equal(*(ours.LogisticRegression(**p).fit(X, TWO).coef_ for p in ({"penalty": penalty}, same)))


def test_a_grid_search_over_a_pipeline_in_two_processes():
    def search(module, **settings):
        pipeline = make_pipeline(StandardScaler(), module.LogisticRegression(**settings))
        grid = {"logisticregression__C": [0.01, 1, 100]}
        return GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=2).fit(X, THREE).cv_results_

    theirs = search(linear_model, tol=1e-12, **NEWTON)
    assert_allclose(search(ours)["mean_test_score"], theirs["mean_test_score"], atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(ours.LogisticRegression(), THREE), (ours.PoissonRegressor(), COUNTS), (ours.Lasso(0.01), REAL)],
)
def test_a_warm_start_resumes_from_a_pickled_fit(estimator, y):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    cold = estimator.fit(frame, y)
    warm = pickle.loads(pickle.dumps(cold)).set_params(warm_start=True, max_iter=0, tol=1e-6).fit(frame, y)
    assert list(warm.feature_names_in_) == list("abcdef")
    assert_allclose(warm.coef_, cold.coef_, atol=1e-12)


def test_failure_is_a_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="max-iterations"):
        ours.LogisticRegression(max_iter=1).fit(X, TWO)
    with pytest.warns(ConvergenceWarning, match="no-minimiser"):
        ours.LogisticRegression(C=np.inf).fit(X, MARGIN > 0)


@pytest.mark.parametrize(
    "estimator",
    [ours.LogisticRegression(C=0), ours.LogisticRegression("l3"), ours.ElasticNet(l1_ratio=2), ours.Ridge([1, 2])],
)
def test_bad_parameters_are_refused_at_fit(estimator):
    with pytest.raises(ValueError, match=r"^(C|penalty|l1_ratio|alpha) "):
        estimator.fit(X, THREE)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "y", "parameters", "their_own", "attributes"),
    [
        ("LassoCV", REAL, {"alphas": 20}, {"tol": 1e-12}, "alpha_ alphas_ mse_path_"),
        (
            "ElasticNetCV",
            REAL,
            {"l1_ratio": [0.2, 0.9], "alphas": 9, "cv": 3},
            {"tol": 1e-12},
            "l1_ratio_ alphas_ mse_path_",
        ),
        ("RidgeCV", REAL, {"alphas": [0.1, 5, 500]}, {}, "alpha_ best_score_"),
        ("RidgeCV", REAL, {"alphas": [0.1, 5, 500], "cv": 4}, {}, "alpha_ best_score_"),
        ("LogisticRegressionCV", TWO, {"Cs": 5}, NEWTON | {"tol": 1e-12}, "C_ Cs_"),
        ("LogisticRegressionCV", THREE, {"Cs": 4, "scoring": "neg_log_loss"}, NEWTON | {"tol": 1e-12}, "C_"),
    ],
)
def test_cross_validation_chooses_as_scikit_learn_does(name, y, parameters, their_own, attributes, weights):
    theirs = getattr(linear_model, name)(**parameters, **their_own).fit(X, y, weights)
    fitted = getattr(ours, name)(**parameters).fit(X, y, weights)
    for attribute in ["coef_", "intercept_", *attributes.split()]:
        assert np.shape(getattr(fitted, attribute)) == np.shape(getattr(theirs, attribute)), attribute
        assert_allclose(getattr(fitted, attribute), getattr(theirs, attribute), rtol=1e-4, atol=1e-5, err_msg=attribute)


@pytest.mark.parametrize("shape", [(40, 5), (8, 30), (6, 4200)])
def test_least_squares_without_a_single_answer_takes_the_shortest(shape):
    wide = np.random.default_rng(1).normal(size=shape) * np.linspace(1, 9, shape[1]) + 2
    wide[:, 1] = 4 * wide[:, 0]
    fitted, theirs = (kind.LinearRegression().fit(wide, REAL[: len(wide)]) for kind in (ours, linear_model))
    assert_allclose(fitted.coef_, theirs.coef_, atol=1e-8)
    assert fitted.intercept_ == pytest.approx(theirs.intercept_, abs=1e-7)


@pytest.mark.parametrize("name", ours.__all__)
def test_every_parameter_of_scikit_learn_carries_over(name):
    y = TWO if "Logistic" in name else COUNTS + 1.0
    assert getattr(ours, name)(**getattr(linear_model, name)().get_params()).fit(X, y).coef_.size == X.shape[1]


def test_a_class_without_weight_keeps_its_column():
    fitted = ours.LogisticRegression(class_weight={0: 0}).fit(X, THREE)
    theirs = linear_model.LogisticRegression(class_weight={0: 0}, tol=1e-10, max_iter=2000).fit(X, THREE)
    assert_allclose(fitted.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
