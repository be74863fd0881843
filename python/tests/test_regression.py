"""Regressions against known optima, statsmodels, and the cases on which other solvers go wrong."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from regression_cases import KINDS, arguments, simulated
from scipy.optimize import OptimizeWarning
from sklearn.linear_model import lasso_path

import cycloid
from cycloid import models

pytestmark = pytest.mark.filterwarnings("ignore:.*constant")


@pytest.fixture(scope="module")
def wdbc(root):
    table = pd.read_csv(root / "examples" / "wdbc.csv")
    return table.drop(columns="diagnosis"), table.diagnosis


def test_the_shared_optima_are_reached_in_few_passes(shared, reference):
    problems = [problem for problem in reference("optima")["problems"] if problem["model"] in KINDS]
    assert len(problems) > 20
    for problem in problems:
        X, y, keywords = arguments(shared, problem)
        result = cycloid.solve(KINDS[problem["model"]](X, y, **keywords))
        unit = max(1, abs(problem["fun"]))
        assert result.success, problem["file"]
        assert -1e-14 * unit <= result.fun - problem["fun"] <= result.gap + 1e-15 * unit <= 1.1e-8 * unit
        assert result.njev <= (80 if problem["model"] == "softmax" else 20)
        if "nonzeros" in problem:
            assert np.count_nonzero(result.coef) == problem["nonzeros"]


def test_a_poisson_slope_in_large_units():
    x, counts = np.array([[200.0], [900], [1700], [2600], [3800], [5200]]), [21, 30, 52, 88, 170, 410]
    result = cycloid.solve(models.Poisson(x, counts))
    assert result.success
    assert_allclose([result.coef[0], result.intercept], [5.9753e-4, 2.9012101], rtol=1e-5)
    assert result.fun == pytest.approx(-555.6578974527953, rel=1e-12)


def test_columns_in_very_different_units():
    k = np.arange(200)
    X, y = (
        np.column_stack([5e4 * np.sin(k), 1e-3 * np.cos(2 * k)]),
        np.sin(k) + 2 * np.cos(2 * k) + 2 * np.sin(k**2) > 0,
    )
    result = cycloid.solve(models.Logistic(X, y))
    assert_allclose(result.x, [2.62948e-5, 1924.202, -0.0508886], rtol=1e-5)
    assert result.fun == pytest.approx(0.4933860981417009, rel=1e-12)


@pytest.mark.parametrize("terms", [{"l2": 1e-7}, {"l1": 1e-4}, {"l1": 1e-4, "positive": True}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_a_gap_from_a_sample_of_the_rows_covers_the_error(kind, terms):
    X, y = simulated(kind, rows=40_000, columns=60)
    X[:, 0] = np.arange(len(y)) % 1000 == 0
    model = KINDS[kind](X, y, **terms)
    result, best = cycloid.solve(model), cycloid.solve(model, tol=1e-14)
    assert result.success
    assert result.njev <= 20
    assert not (result.trace.gap < result.trace.fun - best.fun).any()


@pytest.mark.parametrize("kind", ["logistic", "softmax", "poisson"])
def test_a_column_that_separates_some_rows_is_named(kind):
    X, y = simulated(kind)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(rare=1.0 * (np.arange(len(y)) < 40) * (y == 0))
    result = cycloid.solve(KINDS[kind](frame, y))
    assert (result.success, result.reason) == (False, "no-minimiser")
    assert "column 'rare'" in result.message
    assert "l2" in result.message
    assert cycloid.solve(KINDS[kind](frame, y, l2=1e-6)).success


def test_separation_in_seven_rows_and_in_real_data(wdbc):
    for X, y in [(np.array([[0.0, 0, 0, 0, 1, 1, 1]]).T, [0, 0, 0, 1, 1, 1, 1]), wdbc]:
        result = cycloid.solve(models.Logistic(X, y))
        assert result.reason == "no-minimiser"
        assert "separated" in result.message
        assert result.nit < 100


def test_partial_separation_among_collinear_indicators(shared):
    X, y, _ = arguments(shared, {"file": "a9a.svm", "options": {}})
    result = cycloid.solve(models.Logistic(X, y))
    assert result.reason == "no-minimiser"


@pytest.mark.parametrize("kind", KINDS)
def test_collinear_and_constant_columns_are_named_and_change_nothing(kind):
    X, y = simulated(kind)
    frame = pd.DataFrame(X, columns=list("abcde"))
    plain = cycloid.solve(KINDS[kind](frame, y))
    model = KINDS[kind](frame.assign(total=frame.b + frame.c / 10, same=7.0), y)
    with pytest.warns(OptimizeWarning):
        result = cycloid.solve(model)
    assert result.success
    assert result.fun == pytest.approx(plain.fun, rel=1e-12)
    assert any("'b', 'c' and 'total' are collinear" in warning for warning in result.warnings)
    assert any("'same' is constant" in warning for warning in result.warnings)
    inference, expected = model.inference(result), KINDS[kind](frame, y).inference(plain)
    errors = np.atleast_2d(inference.coef_errors)
    assert np.isnan(errors[:, [1, 2, 5, 6]]).all()
    assert_allclose(errors[:, [0, 3, 4]], np.atleast_2d(expected.coef_errors)[:, [0, 3, 4]], rtol=1e-6)
    assert inference.residual_degrees == expected.residual_degrees


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["linear", "logistic", "poisson"])
def test_inference_is_that_of_statsmodels(kind, intercept):
    X, y = simulated(kind)
    weights, offset = np.arange(len(y)) % 3, np.cos(np.arange(len(y))) / 5
    family = {"linear": sm.families.Gaussian, "logistic": sm.families.Binomial, "poisson": sm.families.Poisson}[kind]
    design = np.column_stack([X, np.ones(len(y))]) if intercept else X
    peer = sm.GLM(y, design, family(), offset=offset, freq_weights=weights).fit(tol=1e-13)
    model = KINDS[kind](X, y, weights=weights, offset=offset, intercept=intercept)
    result = cycloid.solve(model)
    ours = model.inference(result)
    assert_allclose(result.x, peer.params, rtol=1e-6)
    assert_allclose(np.append(ours.coef_errors, ours.intercept_errors)[: design.shape[1]], peer.bse, rtol=1e-6)
    assert_allclose([ours.deviance, ours.dispersion, ours.residual_degrees], [peer.deviance, peer.scale, peer.df_resid])


def test_the_errors_of_softmax_are_those_of_centred_contrasts():
    X, y = simulated("softmax")
    peer = sm.MNLogit(y, np.column_stack([X, np.ones(len(y))])).fit(method="newton", tol=1e-12, disp=False)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(6))
    expected = np.sqrt(np.diag(centring @ peer.cov_params() @ centring.T)).reshape(3, 6)
    model = models.Softmax(X, y)
    ours = model.inference(cycloid.solve(model))
    assert_allclose(np.column_stack([ours.coef_errors, ours.intercept_errors]), expected, rtol=1e-6)


def test_inference_refuses_a_penalty_and_a_failed_fit(wdbc):
    for model, words in [(models.Logistic(*wdbc, l2=1), "penalty"), (models.Logistic(*wdbc), "no-minimiser")]:
        with pytest.raises(ValueError, match=words):
            model.inference(cycloid.solve(model))


@pytest.mark.parametrize("shape", [(300, 20), (60, 3000)])
def test_the_lasso_path_is_that_of_scikit_learn(shape):
    rng = np.random.default_rng(1)
    X = rng.normal(size=shape)
    y = X[:, :4] @ [3, -2, 1, 1] + rng.normal(size=len(X))
    path = cycloid.path(models.Linear(X, y, standardize=False), length=12, tol=1e-13)
    assert not path.coef[0].any()
    assert cycloid.solve(models.Linear(X, y, l1=0.999 * path.l1[0])).coef.any()
    _, expected, _ = lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=path.l1, tol=1e-12, max_iter=10**6)
    assert_allclose(path.coef, expected.T, atol=1e-6)


def test_cross_validation_finds_the_columns_that_matter():
    rng = np.random.default_rng(2)
    X = scipy.sparse.random_array((600, 2000), density=0.2, format="csr", rng=rng)
    y = X[:, :3] @ [8.0, -8, 8] - 0.8 > rng.logistic(size=600)
    path = cycloid.path(models.Logistic(X, y), length=15, cv=3)
    assert 0 < path.best < 14
    assert path.deviance[path.best] + 2 * path.standard_error[path.best] < min(path.deviance[[0, -1]])
    assert set(np.argsort(-abs(path.coef[path.best]))[:3]) == {0, 1, 2}


def test_a_path_of_ones_own_and_bad_paths(wdbc):
    model = models.Logistic(*wdbc, l2=0.5)
    path = cycloid.path(model, l1=[1, 0.1])
    assert (path.l1.tolist(), path.l2.tolist()) == ([1, 0.1], [0.5, 0.5])
    assert path.results[1].fun == pytest.approx(cycloid.solve(models.Logistic(*wdbc, l1=0.1, l2=0.5)).fun)
    for keywords, words in [
        ({"length": 1}, "at least 2"),
        ({"cv": 1}, "folds"),
        ({"l1": [-1]}, "l1"),
        ({"l1": []}, "no"),
    ]:
        with pytest.raises(ValueError, match=words):
            cycloid.path(model, **keywords)


@pytest.mark.parametrize("terms", [{"l2": 1e-3}, {"l1": 1e-3}, {"l1": 1e-3, "l2": 1e-3, "positive": True}], ids=str)
@pytest.mark.parametrize("method", ["gradient", "nesterov", "stochastic"])
@pytest.mark.parametrize("kind", KINDS)
def test_named_methods_need_no_scaling(kind, method, terms):
    # Only the penalty shares out a softmax coefficient among the classes, and in larger units it is too faint to do so.
    X, y = simulated(kind, widest=10 if kind == "softmax" and "l1" in terms else 1e3)
    best = cycloid.solve(KINDS[kind](X, y, **terms), tol=1e-13)
    for stored in (np.asfortranarray(X), scipy.sparse.csc_array(X)):
        result = cycloid.solve(KINDS[kind](stored, y, **terms), method=method)
        assert result.success, result.message
        assert result.njev < 3000
        assert result.fun - best.fun <= result.gap


@pytest.mark.parametrize("terms", [{"l2": 1e-4}, {"l1": 1e-3}], ids=str)
def test_threads_change_no_digit(terms):
    X, y = simulated("logistic", rows=30_000, columns=40)
    model = models.Logistic(X, y, **terms)
    one, many = (cycloid.solve(model, options={"threads": threads}) for threads in (1, 3))
    assert one.success
    assert one.x.tolist() == many.x.tolist()


@pytest.mark.parametrize("order", ["C", "F"])
def test_softmax_with_many_classes_has_the_gradient_of_its_formula(order):
    rng = np.random.default_rng(0)
    X, y = np.asarray(rng.normal(size=(300, 7)), order=order), np.arange(300) % 20
    coef, intercept = rng.normal(size=(20, 7)), rng.normal(size=20)
    odds = np.exp(X @ coef.T + intercept)
    slopes = (odds / odds.sum(axis=1, keepdims=True) - np.eye(20)[y]) / 300
    gradient = models.Softmax(X, y).value_and_grad(np.r_[coef.ravel(), intercept])[1]
    np.testing.assert_allclose(gradient, np.r_[(slopes.T @ X).ravel(), slopes.sum(axis=0)], atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_large_table_read_in_stripes_has_the_loss_and_gradient_of_its_formula(dtype):
    rng = np.random.default_rng(0)
    X, x = rng.random((70_001, 35), dtype), rng.normal(0, 0.1, 36)
    y, weights, offset = rng.poisson(2, len(X)), rng.integers(0, 3, len(X)), rng.normal(0, 0.3, len(X))
    fun, grad = models.Poisson(X, y, weights=weights, offset=offset).value_and_grad(x)
    z, shares = X @ x[:-1] + x[-1] + offset, weights / weights.sum()
    assert fun == pytest.approx(shares @ (np.exp(z) - y * z), rel=1e-12)
    np.testing.assert_allclose(grad, shares * (np.exp(z) - y) @ np.c_[X, np.ones(len(X))], atol=1e-12)
