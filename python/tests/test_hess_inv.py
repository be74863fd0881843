"""`hess_inv` is the inverse of the true Hessian, in any units and at bounds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning, rosen, rosen_der, rosen_hess

import cycloid

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::scipy.optimize.OptimizeWarning")

DRAWS = np.random.default_rng(0).normal(size=200)


def assert_same_covariance(found, exact, tolerance):
    sizes = np.sqrt(np.diag(exact))
    assert_allclose(np.asarray(found) / np.outer(sizes, sizes), exact / np.outer(sizes, sizes), atol=tolerance)


@pytest.mark.parametrize("given", [{}, {"jac": rosen_der}, {"jac": "cs"}, {"jac": rosen_der, "hess": rosen_hess}])
def test_it_inverts_the_exact_hessian(given):
    result = cycloid.minimize(rosen, [0.5, 0.8, 1.4], **given)
    assert "hess_inv" not in result.keys()  # noqa: SIM118 - it is in the result, but not yet among its keys
    assert_same_covariance(result.hess_inv, np.linalg.inv(rosen_hess(result.x)), 1e-6)
    assert_allclose(result["hess_inv"].todense(), result.get("hess_inv"))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("centre", "unit", "offset"), [(0, 1, 0), (0, 1e-12, 0), (0, 1e12, 0), (2.46e6, 0.01, 1e6)])
def test_a_normal_likelihood_in_any_units(centre, unit, offset, exact):
    data = centre + unit * (DRAWS - DRAWS.mean())

    def likelihood(p):
        z = (data - p[0]) / p[1]
        value = offset + data.size * np.log(p[1]) + 0.5 * z @ z
        return (value, np.array([-z.sum(), data.size - z @ z]) / p[1]) if exact else value

    result = cycloid.minimize(likelihood, [data.mean(), data.std()], jac=exact, bounds=[(None, None), (0, None)])
    assert_same_covariance(result.hess_inv, np.diag([1, 0.5]) * data.var() / data.size, 1e-4)


def test_correlated_variables():
    X = np.vander(1000 + np.linspace(0, 1, 30), 2)
    best = np.linalg.lstsq(X, DRAWS[:30], rcond=None)[0]
    result = cycloid.minimize(lambda p: 0.5 * np.sum((X @ p - DRAWS[:30]) ** 2), best)
    assert_same_covariance(result.hess_inv, np.linalg.pinv(X) @ np.linalg.pinv(X).T, 1e-4)


@pytest.mark.parametrize("jac", [None, rosen_der])
@pytest.mark.parametrize("upper", [0.5, 1 + 1e-7])
def test_a_bound_holds_its_variable_and_is_never_crossed(jac, upper):
    def fun(x):
        assert x[0] <= upper
        return rosen(x)

    result = cycloid.minimize(fun, [min(upper, 1), 1, 1], jac=jac, bounds=[(None, upper), (None, None), (None, None)])
    free = slice(int(result.x[0] == upper), 3)
    expected = np.zeros((3, 3))
    expected[free, free] = np.linalg.inv(rosen_hess(result.x)[free, free])
    assert_allclose(result.hess_inv, expected, rtol=1e-3)


def test_shares_on_the_simplex_have_the_multinomial_covariance():
    counts = np.array([20.0, 30, 50])
    result = cycloid.minimize(
        lambda p: -counts @ np.log(p), np.ones(3) / 3, jac=lambda p: -counts / p, domain="simplex"
    )
    assert_same_covariance(result.hess_inv, (np.diag(counts) - np.outer(counts, counts) / 100) / 100**2, 1e-3)


def test_a_singular_hessian_is_named():
    result = cycloid.minimize(lambda x: (x[0] + x[1] - 1) ** 2 + (x[2] - 2) ** 2, np.zeros(3))
    with pytest.warns(OptimizeWarning, match=r"entries \[0, 1\]"):
        assert_allclose(np.diag(result.hess_inv), [np.inf, np.inf, 0.5])


def test_it_survives_pickling_and_notices_a_changed_function():
    result = pickle.loads(pickle.dumps(cycloid.minimize(rosen, [0.5, 0.8])))
    assert_same_covariance(result.hess_inv, np.linalg.inv(rosen_hess(result.x)), 1e-6)
    data = np.ones(2)
    result = cycloid.minimize(lambda x: np.sum((x - data) ** 2), [0.0, 0.0])
    assert pickle.loads(pickle.dumps(result)).success
    data += 1
    with pytest.raises(RuntimeError, match="before its data changes"):
        result.hess_inv  # noqa: B018
