"""Each family against statsmodels, in its fit and in every kind of standard error."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import cycloid
from cycloid import models

LOG = sm.families.links.Log()
FAMILIES = {
    "linear": (models.Linear, {}, sm.families.Gaussian()),
    "poisson": (models.Poisson, {}, sm.families.Poisson()),
    "gamma": (models.Gamma, {}, sm.families.Gamma(LOG)),
    "tweedie": (models.Tweedie, {"power": 1.3}, sm.families.Tweedie(LOG, 1.3)),
    "negative-binomial": (models.NegativeBinomial, {"alpha": 0.7}, sm.families.NegativeBinomial(LOG, 0.7)),
}
TABLES = ["randhie", "star98", "cpunish"]


@functools.cache
def real(name):
    """Columns and counts of a table that comes with statsmodels."""
    data = getattr(sm.datasets, name).load_pandas()
    X, y = data.exog.to_numpy(float)[:: 9 if name == "randhie" else 1, :6], data.endog.to_numpy(float)
    y = y[::9] if name == "randhie" else y.reshape(len(X), -1)[:, 0]
    return (X[:, :2] if name == "cpunish" else X), y


def fit(model, **keywords):
    result = cycloid.solve(model)
    assert result.success, result.message
    assert result.gap < 1e-7 * max(1, abs(result.fun)), result.message
    return result, model.inference(result, **keywords)


def ones(X):
    return np.c_[X, np.ones(len(X))]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("family", FAMILIES)
def test_fits_and_errors_are_those_of_statsmodels(family, table):
    (kind, keywords, theirs), (X, y) = FAMILIES[family], real(table)
    y, groups = y + (family == "gamma"), np.arange(len(y)) % 7
    model = kind(X, y, **keywords)
    result, own = fit(model, errors="model")
    peer = functools.partial(sm.GLM(y, ones(X), theirs).fit, tol=1e-13, maxiter=500)
    right = peer()
    assert_allclose(result.x, right.params, rtol=0, atol=1e-5 * right.bse.max())
    assert_allclose([own.deviance, own.aic], [right.deviance, right.aic], rtol=1e-6)
    assert_allclose(own.covariance, right.cov_params(), rtol=1e-4)
    assert_allclose(model.predict(result), right.fittedvalues, rtol=1e-5, atol=1e-5)
    for asked, options in [
        ({"errors": "quasi"}, {"scale": "X2"}),
        ({"errors": "robust"}, {"cov_type": "HC0"}),
        ({"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
    ]:
        assert_allclose(model.inference(result, **asked).standard_errors, peer(**options).bse, rtol=1e-4)


@pytest.mark.parametrize("table", TABLES)
def test_estimated_settings_are_those_of_statsmodels(table):
    X, y = real(table)
    result, own = fit(models.Huber(X, y))
    right = sm.RLM(y, ones(X)).fit(tol=1e-12, conv="coefs", maxiter=500)
    assert_allclose([result.delta, *result.x], [1.345 * right.scale, *right.params], rtol=1e-4)
    assert_allclose(own.standard_errors, right.bse, rtol=1e-4)

    result, own = fit(models.NegativeBinomial(X, y))
    peer, ours = sm.NegativeBinomial(y, ones(X)), np.r_[result.x, result.alpha]
    peer._transparams = False
    assert own.log_likelihood == pytest.approx(peer.loglike(ours))
    step = np.linalg.solve(peer.hessian(ours), peer.score(ours))
    assert abs(step[-1]) < 1e-4 * result.alpha


def test_successes_in_trials_proportions_and_single_rows_agree():
    data = sm.datasets.star98.load_pandas()
    X, (won, lost) = data.exog.to_numpy()[:, :4], data.endog.to_numpy().T
    peer = functools.partial(sm.GLM(np.c_[won, lost], ones(X), sm.families.Binomial()).fit, tol=1e-13)
    counted = models.Logistic(X, won, trials=won + lost)
    for model in counted, models.Logistic(X, won / (won + lost), weights=won + lost):
        result, own = fit(model, errors="model")
        assert_allclose([*result.x, own.deviance, own.aic], [*peer().params, peer().deviance, peer().aic], rtol=1e-6)
        assert_allclose(own.standard_errors, peer().bse, rtol=1e-5)
        chosen = model.inference(result)
        assert chosen.errors == "robust"
        assert "overdispersed" in chosen.description
        assert_allclose(chosen.standard_errors, peer(cov_type="HC0").bse, rtol=1e-5)
    with pytest.raises(ValueError, match="successes in 1 trials"):
        models.Logistic(X, won, trials=np.ones(len(won)))


@pytest.mark.parametrize("kind", [models.Gamma, models.Tweedie, models.NegativeBinomial, models.Huber])
def test_every_storage_gives_one_fit_and_it_has_a_path_and_a_posterior(kind):
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 10, 100] + 5
    y = 1.0 + rng.negative_binomial(4, 4 / (4 + 9 * np.exp(0.3 * X[:, 0])))
    result, own = fit(kind(X, y), errors="robust")
    for stored in scipy.sparse.csc_array(X), da.from_array(X, chunks=(160, 3)):
        other, its = fit(kind(stored, y), errors="robust")
        assert_allclose([*other.x, *its.standard_errors], [*result.x, *own.standard_errors], rtol=1e-4)
    path = cycloid.path(kind(X, y), length=12, cv=3)
    assert abs(path.coef[0]).max() < 1e-4 * abs(path.coef[1]).max()
    assert_allclose(path.coef[-1], result.coef, atol=0.1 * own.coef_errors.max())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        draws = cycloid.sample(kind(X, y), draws=300, chains=2)
    expected = kind(X, y).inference(result, "model").standard_errors
    assert_allclose(np.reshape(draws.draws, (-1, 4)).std(axis=0), expected, rtol=0.35)


def test_default_intervals_cover_under_overdispersion_and_precisions():
    rng, covered = np.random.default_rng(0), {"counts": [], "precisions": []}
    for _ in range(150):
        X, sigma = rng.normal(size=(400, 10)), rng.uniform(1, 6, 30)
        counts = models.Poisson(X, rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + 0.2 * X[:, 0]))))
        measured = models.Linear(X[:30], 0.2 * X[:30, 0] + rng.normal(0, sigma), weights=sigma**-2)
        for name, model in ("counts", counts), ("precisions", measured):
            (lower, upper), truth = fit(model)[1].intervals[:10].T, 0.2 * np.eye(10)[0]
            covered[name].append((lower < truth) & (truth < upper))
    shares = {name: np.mean(hits) for name, hits in covered.items()}
    print(shares)
    assert all(0.93 < share < 0.97 for share in shares.values())


def test_the_kinds_of_weights():
    (X, y), weights = real("star98"), np.arange(303) % 4 + 1
    model = models.Linear(X, y, weights=weights)
    result, counted = fit(model)
    repeated = sm.OLS(np.repeat(y, weights), ones(np.repeat(X, weights, axis=0)))
    assert counted.weight_kind == "frequency"
    assert_allclose(counted.standard_errors, repeated.fit().bse)
    assert_allclose(model.inference(result, "robust").standard_errors, repeated.fit(cov_type="HC0").bse)
    precise, right = model.inference(result, level=0.9, weight_kind="precision"), sm.WLS(y, ones(X), weights).fit()
    assert_allclose(precise.table()[["lower", "upper"]], right.conf_int(0.1), rtol=1e-6)
    assert_allclose([*precise.p_values, precise.aic], [*right.pvalues, right.aic], rtol=1e-6)
    sampled = model.inference(result, weight_kind="sampling")
    assert sampled.errors == "robust"
    assert "sampling" in repr(sampled)
    assert_allclose(sampled.standard_errors, right.HC0_se)


@pytest.mark.parametrize("asked", [{}, {"errors": "robust"}, {"cluster": np.arange(12_600) % 50}], ids=str)
def test_errors_beside_thousands_of_levels_are_those_of_the_demeaned_columns(asked):
    rng, level = np.random.default_rng(0), np.arange(12_600) // 3
    x, y = rng.normal(size=(2, 12_600))
    _, own = fit(models.Linear(pd.DataFrame({"x": x, "level": pd.Categorical(level)}), y), **asked)
    within = [(v.reshape(-1, 3) - v.reshape(-1, 3).mean(axis=1, keepdims=True)).ravel() for v in (x, y)]
    small = fit(models.Linear(within[0][:, None], within[1], intercept=False), **asked)[1]
    degrees = 1 if asked.get("errors") else np.sqrt(small.residual_degrees / own.residual_degrees)
    assert own.covariance is None
    assert own.coef_errors[0] == pytest.approx(degrees * small.coef_errors[0])


def test_under_separation_the_other_coefficients_keep_their_errors():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=200), "town": np.repeat(["a", "b", "c"], [100, 96, 4])})
    y = rng.poisson(np.exp(table.x / 2)) * (table.town != "c")
    model = models.Poisson(table, y)
    result = cycloid.solve(model)
    own, right = model.inference(result, "model"), fit(models.Poisson(table[:196], y[:196]), errors="model")[1]
    assert result.reason == "no-minimiser"
    assert "town=c" in result.message
    assert np.isnan(own.standard_errors[2])
    assert_allclose(np.delete(own.standard_errors, 2), right.standard_errors, rtol=1e-5)
    assert_allclose(np.delete(own.p_values, 2), 2 * stats.norm.sf(abs(right.estimates / right.standard_errors)), 1e-3)


def test_penalties_by_column_are_those_of_rescaled_columns():
    (X, y), factors = real("star98"), np.array([1.0, 3, 0.5, 2, 1, 4])
    plain = cycloid.solve(models.Gamma(X / factors, y + 1, l1=0.1), tol=1e-13).coef / factors
    assert_allclose(cycloid.solve(models.Gamma(X, y + 1, l1=0.1 * factors), tol=1e-13).coef, plain, atol=1e-8)
    scaled = cycloid.solve(models.Linear(X / X.std(axis=0), y, l1=9, l2=1), tol=1e-13).coef / X.std(axis=0)
    assert_allclose(cycloid.solve(models.Linear(X, y, l1=9, l2=1, standardize=True), tol=1e-13).coef, scaled, atol=1e-6)


def test_names_choose_what_is_unpenalised_and_bounded():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=90), "z": rng.normal(size=90), "k": rng.choice(list("abc"), 90)})
    y = table.x - table.z + (table.k == "b") + rng.normal(size=90)
    result = cycloid.solve(models.Linear(table, y, l1=100, unpenalised="k", bounds={"z": (0.5, None)}))
    assert result.features == ["x", "z", "k=b", "k=c"]
    assert not result.warnings
    assert_allclose(result.x, np.r_[0, 0.5, cycloid.solve(models.Linear(table[["k"]], y - table.z / 2)).x], atol=1e-7)
    for wrong in {"unpenalised": ["w"]}, {"bounds": {"x": (1, 0)}}, {"l1": [1, 2]}, {"positive": [False]}:
        with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
            models.Linear(table, y, **wrong)


def test_a_chosen_penalty_ignores_units_and_takes_any_folds():
    from sklearn.model_selection import PredefinedSplit

    (X, y), labels, units = real("star98"), np.arange(303) % 4, 10.0 ** np.arange(-3, 3)
    path = cycloid.path(models.Linear(X, y), cv=labels, length=20)
    other = cycloid.path(models.Linear(X * units, y), cv=PredefinedSplit(labels), cv_rule="1se", length=20)
    assert_allclose(other.deviance, path.deviance, rtol=1e-4)
    assert other.best == np.argmax(path.deviance <= path.deviance.min() + path.standard_error[path.best])
    alone = cycloid.solve(models.Linear(X[labels > 0], y[labels > 0], l1=path.l1[7], standardize=True))
    error = np.mean((ones(X)[labels == 0] @ alone.x - y[labels == 0]) ** 2)
    assert path.fold_deviance[0, 7] == pytest.approx(error, rel=1e-4)


def test_a_sparse_matrix_that_was_compacted_is_refused():
    X = scipy.sparse.csr_array(np.eye(4) + 1)
    X.data[0] = 0
    model = models.Linear(X, np.arange(4.0), l2=1)
    X.eliminate_zeros()
    with pytest.raises(ValueError, match="build it again"):
        cycloid.solve(model)
