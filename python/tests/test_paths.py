"""A path is one computation, and each of its points must still be the optimum that its certificate says."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from scipy.special import expit

import cycloid
import cycloid.sklearn
from cycloid import models

SHAPES = {"tall": (300, 12), "square": (90, 90), "wide": (40, 400), "sparse": (400, 900)}
FAMILIES = {
    "linear": (models.Linear, lambda z, rng: z + rng.normal(size=z.size)),
    "logistic": (models.Logistic, lambda z, rng: 1.0 * (rng.random(z.size) < expit(z))),
    "poisson": (models.Poisson, lambda z, rng: 1.0 * rng.poisson(np.exp(z / 2))),
}


def table(shape, rng):
    """Correlated columns in units from 0.01 to 100, some far from 0, with a copy of one and a constant."""
    rows, columns = SHAPES[shape]
    if shape == "sparse":
        X = scipy.sparse.random(rows, columns, 0.02, "csr" if rng.random() < 0.5 else "csc", random_state=rng)
        z = X @ (rng.normal(size=columns) * (rng.random(columns) < 0.1))
        return X, 1.5 * z / z.std()
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    z = X[:, :5] @ rng.normal(size=5)
    X[:, 5], X[:, 6] = X[:, 0], 1.0
    X = (X + rng.choice([0, 30], columns)) * 10 ** rng.uniform(-2, 2, columns)
    return np.asarray(X, order=rng.choice(["C", "F"])), 1.5 * z / z.std()


@pytest.mark.parametrize("mix", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_point_is_within_its_gap_of_a_cold_solve(shape, family, mix):
    rng = np.random.default_rng([list(SHAPES).index(shape), list(FAMILIES).index(family), int(2 * mix)])
    (X, z), (kind, draw) = table(shape, rng), FAMILIES[family]
    y = draw(z, rng)
    terms = {"weights": rng.uniform(0, 2, y.size) * (rng.random(y.size) < 0.9)} if rng.random() < 0.5 else {}
    terms |= {"positive": bool(mix and rng.random() < 0.25), "intercept": bool(rng.random() < 0.8)}
    strengths = abs(X.T @ (y - y.mean())).max() / y.size * np.geomspace(1, 1e-3, 20)
    path = cycloid.path(kind(X, y, **terms), l1=mix * strengths, l2=(1 - mix) * strengths)
    assert [result.message for result in path.results if not result.success] == []
    for at in (0, 3, 11, 19):
        model, result = kind(X, y, l1=path.l1[at], l2=path.l2[at], **terms), path.results[at]
        fun, best = model.value_and_grad(result.x)[0], cycloid.solve(model, tol=1e-13).fun
        fun += path.l1[at] * abs(result.coef).sum()
        assert result.fun == pytest.approx(fun, rel=1e-9)
        assert fun - best <= result.gap + 1e-14 * abs(best)
        assert result.gap <= 1.1e-8 * max(1, abs(best))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("kind", ["plain", "positive", "outliers", "weighted", "no intercept"])
@pytest.mark.parametrize("family", [models.Linear, models.Logistic])
def test_columns_that_a_rounded_copy_screens_out_belong_at_zero(family, kind, order):
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5 if kind == "outliers" else 30, (90, 3000)) + rng.normal(0, 3, 3000)
    z = (X[:, :5] - X[:, :5].mean(axis=0)).sum(axis=1) + rng.normal(size=90)
    y, weights = z if family is models.Linear else 1.0 * (z > 0), rng.integers(0, 3, 90) if kind == "weighted" else None
    X = np.asarray(X * 10 ** rng.uniform(-3, 3, 3000), order=order)
    terms = {"positive": kind == "positive", "intercept": kind != "no intercept", "weights": weights}
    path = cycloid.path(family(X, y, l1=1, l2=0.1 * (order == "C"), **terms), length=12)
    assert any(result.jac is None for result in path.results)
    for result in path.results:
        model = family(X, y, l1=result.l1, l2=result.l2, standardize=True, **terms)
        assert result.success
        assert result.fun - cycloid.solve(model, tol=1e-12).fun <= result.gap + 1e-13
        if result.jac is not None:
            np.testing.assert_allclose(result.jac, model.value_and_grad(result.x)[1], atol=1e-9)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_a_lasso_keeps_its_gap_beside_a_year_and_a_column_in_two_units(family):
    rng, (kind, draw) = np.random.default_rng(0), FAMILIES[family]
    X = rng.normal(size=(300, 30))
    y = draw(X[:, 0] - X[:, 1], rng)
    X[:, 5], X[:, 0] = 2.54 * X[:, 1], X[:, 0] + 2000
    results = [*cycloid.path(kind(X, y)).results, cycloid.solve(kind(X, y, l1=3e-4, standardize=True))]
    assert [result.message for result in results if not result.success or result.gap is None] == []


def test_a_lasso_path_on_orthogonal_columns_is_soft_thresholding():
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(200), rng.normal(size=(200, 30))])[0][:, 1:] * np.sqrt(200)
    y = X @ rng.normal(size=30) + rng.normal(size=200)
    path = cycloid.path(models.Linear(X, y), l1=np.geomspace(3, 1e-3, 30))
    slopes = X.T @ y / 200
    np.testing.assert_allclose(path.coef, np.sign(slopes) * np.maximum(abs(slopes) - path.l1[:, None], 0), atol=1e-10)


@pytest.mark.parametrize("shape", [(200, 15), (30, 300)])
def test_a_ridge_path_equals_its_closed_form(shape):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=shape) + 3, rng.normal(size=shape[0])
    path = cycloid.path(models.Linear(X, y), l2=np.geomspace(10, 1e-4, 25))
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = values / (values**2 + shape[0] * path.l2[:, None]) * (left.T @ (y - y.mean())) @ right
    np.testing.assert_allclose(path.coef, expected, atol=1e-8)


def test_tall_least_squares_builds_one_gram_matrix_for_the_whole_path():
    rng = np.random.default_rng(2)
    X, z = table("tall", rng)
    path = cycloid.path(models.Linear(X, z + rng.normal(size=z.size)))
    assert sum(result.nhev for result in path.results) == 1


def test_a_nearly_perfect_fit_keeps_the_digits_of_its_objective():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(100, 5))
    y = X @ np.arange(1.0, 6.0) + 1e-7 * rng.normal(size=100)
    path = cycloid.path(models.Linear(X, y), l1=np.geomspace(1, 1e-13, 20))
    last = path.results[-1]
    fun = 0.5 * np.mean((X @ last.coef + last.intercept - y) ** 2) + 1e-13 * abs(last.coef).sum()
    assert last.success
    assert last.fun == pytest.approx(fun, rel=1e-6)


@pytest.mark.parametrize("shape", ["tall", "sparse"])
def test_threads_do_not_change_a_cross_validation(shape):
    rng = np.random.default_rng(4)
    X, z = table(shape, rng)
    model = models.Logistic(X, FAMILIES["logistic"][1](z, rng))
    one, three = (cycloid.path(model, length=8, cv=4, options={"threads": threads}) for threads in (1, 3))
    np.testing.assert_array_equal(one.deviance, three.deviance)


@pytest.mark.parametrize("shape", [(80, 9), (20, 70)])
@pytest.mark.parametrize("alpha", [0.7, np.geomspace(0.01, 100, 20)], ids=["one", "each"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridges_of_many_targets_share_a_decomposition_and_equal_scikit_learns(shape, alpha, fit_intercept, monkeypatch):
    rng = np.random.default_rng(5)
    X, y, weights = rng.normal(size=shape) + 2, rng.normal(size=(shape[0], 20)), rng.uniform(0, 2, shape[0])
    monkeypatch.setattr(cycloid.sklearn.Ridge, "_solve", None)
    ours, theirs = (
        kind(alpha=alpha, fit_intercept=fit_intercept).fit(X, y, sample_weight=weights)
        for kind in (cycloid.sklearn.Ridge, sklearn.linear_model.Ridge)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)
