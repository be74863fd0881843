"""`minimize` keeps SciPy's conventions, and its results are honest."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning, rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator

import cycloid

START = [-1.2, 1.0]


class Counted:
    def __init__(self, function):
        self.function, self.points, self.values = function, [], []

    def __call__(self, x, *args):
        self.points.append(x.copy())
        self.values.append(self.function(x, *args))
        return self.values[-1]


def through_scipy(fun, x0, **keywords):
    return scipy.optimize.minimize(fun, x0, method=cycloid.scipy_method, **keywords)


@pytest.fixture(params=[cycloid.minimize, through_scipy], ids=["direct", "scipy"])
def minimize(request):
    return request.param


def test_the_result_has_every_field(minimize):
    result = minimize(rosen, START, jac=rosen_der)
    assert isinstance(result, OptimizeResult)
    assert (result.success, result.status, result.reason, result.gap) == (True, 0, "converged", None)
    assert_allclose(result.x, 1, atol=1e-5)
    assert result.fun == rosen(result.x)
    assert_array_equal(result.jac, rosen_der(result.x))
    assert len(result.trace.fun) == result.nit + 1
    assert result.trace.fun[0] == rosen(START)
    assert result.trace.x is None
    assert result.method in repr(result)
    assert_array_equal(pickle.loads(pickle.dumps(result)).trace.fun, result.trace.fun)


@pytest.mark.parametrize("jac", [None, False, "2-point", "3-point", "cs"])
def test_differences_are_counted(minimize, jac):
    fun = Counted(rosen)
    result = minimize(fun, START, jac=jac)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)
    assert result.nfev == len(fun.points)


def test_value_and_gradient_from_one_call(minimize):
    fun = Counted(lambda x: (rosen(x), rosen_der(x)))
    result = minimize(fun, START, jac=True)
    assert result.success
    assert result.nfev == len(fun.points)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, scipy.sparse.csr_array, aslinearoperator])
def test_hessians_of_every_form(minimize, form):
    fun, jac, hess = Counted(rosen), Counted(rosen_der), Counted(lambda x: form(rosen_hess(x)))
    result = minimize(fun, np.zeros(6), jac=jac, hess=hess)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-5)
    assert (result.nfev, result.njev, result.nhev) == (len(fun.points), len(jac.points), len(hess.points))
    assert result.nhev > 0


def test_a_large_sparse_hessian_is_never_made_dense():
    n = 200_000
    curvature = np.linspace(1, 2, n)
    hess = Counted(lambda _: scipy.sparse.diags_array(curvature))
    result = cycloid.minimize(lambda x: (curvature @ x**2 / 2, curvature * x), np.ones(n), jac=True, hess=hess)
    assert result.success
    assert result.nhev == len(hess.points)


@pytest.mark.parametrize("hess", [{"hessp": rosen_hess_prod}, {"hess": "2-point"}, {"hess": scipy.optimize.SR1()}])
def test_other_spellings_of_curvature(minimize, hess):
    assert_allclose(minimize(rosen, START, jac=rosen_der, **hess).x, 1, atol=1e-5)


@pytest.mark.parametrize("args", [(3.0,), 3.0])
def test_args_reach_every_function(minimize, args):
    derivatives = {"jac": lambda x, a: 2 * (x - a), "hess": lambda x, a: 2 * np.eye(2)}
    assert_allclose(minimize(lambda x, a: np.sum((x - a) ** 2), START, args=args, **derivatives).x, 3)


@pytest.mark.parametrize("jac", [rosen_der, None])
@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5), (None, None)],
        np.array([[-np.inf, 0.5], [-5, 5]]),
        Bounds(-np.inf, [0.5, np.inf]),
        Bounds(ub=0.5),
        [(None, 0.5)],
        (None, 0.5),
        [(0.5, 0.5), (None, None)],
    ],
)
def test_bounds_hold_at_every_call(minimize, bounds, jac):
    fun = Counted(rosen)
    result = minimize(fun, [2.0, -1.0], jac=jac, bounds=bounds)
    assert result.success
    assert_allclose(result.x, [0.5, 0.25], atol=1e-5)
    assert max(x[0] for x in fun.points) <= 0.5


def test_all_variables_fixed(minimize):
    result = minimize(rosen, START, bounds=[(2, 2), (3, 3)])
    assert result.success
    assert_array_equal(result.x, [2, 3])


@pytest.mark.parametrize("x0", [np.zeros((2, 3)), np.zeros((3, 2), int).T, np.zeros((2, 1, 3), np.float32)])
def test_any_shape_comes_back(x0):
    target = np.arange(6.0).reshape(x0.shape)
    result = cycloid.minimize(
        lambda x: np.sum((x - target) ** 2),
        x0,
        jac=lambda x: np.asfortranarray(2 * (x - target)),
        bounds=Bounds(ub=np.full(x0.shape, 4.0)),
        options={"keep_iterates": True},
    )
    assert_allclose(result.x, np.minimum(target, 4), atol=1e-6)
    assert result.trace.x.shape == (result.nit + 1, *x0.shape)


@pytest.mark.parametrize("x0", [0, [0], pd.Series([0.0])])
def test_one_variable_may_return_an_array(x0):
    assert_allclose(cycloid.minimize(lambda x: (x - 2) ** 2, x0, jac=lambda x: 2 * (x[0] - 2)).x, [2])


def test_l1_gives_exact_zeros():
    target = np.array([3.0, 0.5, -2.0])
    result = cycloid.minimize(lambda x: (np.sum((x - target) ** 2) / 2, x - target), np.ones(3), jac=True, l1=1)
    assert_allclose(result.x, [2, 0, -1], rtol=1e-7)
    assert result.fun == pytest.approx(4.125)


def test_a_convex_function_on_the_simplex_has_a_gap():
    target = np.array([0.9, 0.5, -1.0])
    fun = lambda x: (np.sum((x - target) ** 2), 2 * (x - target))  # noqa: E731
    result = cycloid.minimize(fun, np.full(3, 1 / 3), jac=True, domain="simplex", convex=True)
    assert result.success
    assert result.fun - 1.08 <= result.gap < 1e-7


def test_the_nearest_complex_density_matrix():
    target = np.array([[0.7, 0.1 + 0.2j], [0.1 - 0.2j, 0.3]])
    fun = lambda x: (np.sum(abs(x - target) ** 2), 2 * (x - target))  # noqa: E731
    result = cycloid.minimize(fun, np.eye(2, dtype=complex) / 2, jac=True, domain="spectraplex")
    assert_allclose(result.x, target, atol=1e-4)


def test_each_form_of_callback_sees_every_iteration(minimize):
    points, results, states = [], [], []
    nit = minimize(rosen, START, jac=rosen_der, callback=points.append).nit
    minimize(rosen, START, jac=rosen_der, callback=lambda intermediate_result: results.append(intermediate_result))
    minimize(rosen, START, jac=rosen_der, callback=lambda x, state: states.append(state.nit))
    assert states == list(range(1, nit + 1))
    assert_array_equal(points, [result.x for result in results])
    assert [result.fun for result in results] == [rosen(x) for x in points]


def stop(_):
    raise StopIteration


@pytest.mark.parametrize("callback", [stop, lambda x, state: True])
def test_a_callback_can_stop_the_run(minimize, callback):
    result = minimize(rosen, START, jac=rosen_der, callback=callback)
    assert (result.success, result.reason, result.nit) == (False, "stopped", 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"maxiter": 3}, "max-iterations"), ({"maxfun": 1e1}, "max-evaluations"), ({"maxtime": 0}, "max-time")],
)
def test_budgets(minimize, options, reason):
    result = minimize(rosen, START, jac=rosen_der, options=options)
    assert (result.success, result.reason) == (False, reason)


def test_ftol_and_tol_trade_accuracy_for_calls(minimize):
    quartic = {"fun": lambda x: (np.sum(x**4), 4 * x**3), "x0": [1.0, 2.0], "jac": True}
    loose, tight = minimize(**quartic, options={"ftol": 1e-2}), minimize(**quartic, tol=1e-12)
    assert loose.success
    assert loose.nfev < tight.nfev
    assert tight.fun < 1e-12


@pytest.mark.parametrize("gtol", [1e-3, 1e-12])
def test_gtol_bounds_the_gradient(minimize, gtol):
    result = minimize(lambda x: (np.sum(x**4), 4 * x**3), [1.0, 2.0], jac=True, options={"gtol": gtol})
    assert result.success
    assert np.abs(result.jac).max() <= gtol


def test_a_program_for_scipy_runs_unchanged(capsys):
    with pytest.warns(OptimizeWarning, match="maxcor"):
        result = cycloid.minimize(rosen, START, method="L-BFGS-B", jac=rosen_der, options={"disp": True, "maxcor": 5})
    assert result.method.startswith("auto")
    assert result.message in capsys.readouterr().out


def test_progress_goes_to_standard_error(capsys):
    result = cycloid.minimize(rosen, START, jac=rosen_der, options={"progress": True})
    printed = capsys.readouterr()
    assert printed.out == ""
    assert f"iteration {result.nit} " in printed.err


def test_scipy_passes_on_our_keywords():
    result = through_scipy(rosen, START, jac=rosen_der, options={"method": "gradient:step=1e-4", "maxiter": 1})
    assert_allclose(result.x, START - 1e-4 * rosen_der(START))


def test_inside_basinhopping():
    fun = lambda x: np.cos(14.5 * x[0] - 0.3) + (x[0] + 0.2) * x[0]  # noqa: E731
    np.random.seed(0)  # noqa: NPY002 - the keyword for the seed differs between SciPy's versions
    result = scipy.optimize.basinhopping(fun, [1.0], niter=60, minimizer_kwargs={"method": cycloid.scipy_method})
    assert result.x[0] == pytest.approx(-0.1951, abs=1e-4)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"fun": 3}, TypeError, "must be a function"),
        ({"x0": []}, ValueError, "empty"),
        ({"x0": [1, np.nan]}, ValueError, "entry 1"),
        ({"x0": ["a", "b"]}, TypeError, "x0 must hold numbers"),
        ({"x0": [[1], [1, 2]]}, ValueError, "x0"),
        ({"jac": "exact"}, ValueError, "2-point"),
        ({"hess": np.eye(2)}, TypeError, "hess"),
        ({"method": "newton"}, ValueError, "nesterov"),
        ({"method": "nesterov:rate=1"}, ValueError, "step"),
        ({"bounds": [(1, 0), (0, 1)]}, ValueError, "variable 0"),
        ({"bounds": [(0, 1)] * 3}, ValueError, "bounds"),
        ({"bounds": [0, 1, 2]}, ValueError, "pairs"),
        ({"bounds": 3}, ValueError, "pairs"),
        ({"domain": "ball"}, ValueError, "simplex"),
        ({"domain": "simplex"}, ValueError, "outside the domain"),
        ({"geometry": "flat"}, ValueError, "euclidean"),
        ({"tol": -1}, ValueError, "tol"),
        ({"l1": np.nan}, ValueError, "l1"),
        ({"callback": 1}, TypeError, "callback"),
        ({"options": {"max_iter": 1}}, ValueError, "maxiter"),
        ({"options": {"threads": 2.5}}, ValueError, "whole number"),
        ({"options": {"maxiter": -1}}, ValueError, "maxiter"),
        ({"options": {"threads": "all"}}, TypeError, "threads"),
    ],
)
def test_bad_input_names_its_cause(keywords, error, words):
    with pytest.raises(error, match=words):
        cycloid.minimize(**{"fun": rosen, "x0": START, **keywords})


@pytest.mark.parametrize("kind", [np.float32, float])
def test_a_single_precision_objective_does_not_hide_the_slope(kind):
    def fun(x):
        x = x.astype(np.float32)
        return kind((x[0] - 3) ** 2 + (x[1] + 2) ** 2)

    assert_allclose(cycloid.minimize(fun, [1, 1]).x, [3, -2], atol=1e-3)


@pytest.mark.parametrize("bounds", [[(0, None)], None])
@pytest.mark.parametrize("exact", [True, False])
def test_an_infinite_value_only_shortens_the_step(bounds, exact):
    def slope(x):
        assert x[0] > 0, "the gradient is not asked for where f is undefined"
        return 40 - 1 / x

    jac = Counted(slope)
    with np.errstate(all="ignore"):
        result = cycloid.minimize(lambda x: 40 * x - np.log(x), [0.5], jac=jac if exact else None, bounds=bounds)
    assert result.success
    assert result.fun == pytest.approx(1 + np.log(40), abs=1e-7)
    assert result.njev == len(jac.points)


@pytest.mark.parametrize("method", ["auto", "gradient", "nesterov", "nesterov:step=0.3"])
def test_a_kinked_function_keeps_its_best_point(method):
    fun = Counted(lambda x: abs(x[0] - 2) + 3 * abs(x[1] + 1))
    jac = lambda x: np.sign(x - [2, -1]) * [1, 3]  # noqa: E731
    result = cycloid.minimize(fun, [0.3, 0.4], jac=jac, method=method, options={"maxiter": 200})
    assert result.fun == fun.function(result.x)
    assert result.fun <= min(fun.values) + (1e-8 if result.success else 0)


def test_the_budget_holds_within_a_difference_gradient():
    fun = Counted(rosen)
    result = cycloid.minimize(fun, np.zeros(20), options={"maxfev": 25})
    assert result.nfev == len(fun.points) <= 25
    assert result.fun == min(fun.values) == rosen(result.x)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_units_of_f_do_not_matter(scale):
    result = cycloid.minimize(lambda x: (scale * rosen(x), scale * rosen_der(x)), START, jac=True)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)
