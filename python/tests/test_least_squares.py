"""`least_squares` and `curve_fit` find the right parameters and the right errors, or say why not."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning
from scipy.sparse.linalg import aslinearoperator

import cycloid

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::scipy.optimize.OptimizeWarning")

T = np.linspace(0, 4, 40)
TRUTH = np.array([2.5, 1.3, 0.5])
NOISE = np.random.default_rng(0).normal(size=T.size)


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


def decay_jacobian(t, a, b, c):
    return np.column_stack([np.exp(-b * t), -a * t * np.exp(-b * t), np.ones_like(t)])


def peak(t, height, centre, width, floor):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + floor


Y = decay(T, *TRUTH) + 0.05 * NOISE
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
BEST, COVARIANCE = scipy.optimize.curve_fit(decay, T, Y, TRUTH, jac=decay_jacobian, **TIGHT)


def residuals(p):
    return decay(T, *p) - Y


@pytest.mark.parametrize(("exact", "most_calls"), [(True, 24), (False, 70)])
def test_nist_is_certified_from_both_starts(nist, exact, most_calls):
    calls, failed = [], []
    for case in nist:
        for start in case.starts:
            result = cycloid.least_squares(case.residuals, start, case.jacobian if exact else None)
            calls.append(result.calls + exact * result.njev)
            if not result.success:
                failed.append(case.name)
                continue
            f = lambda _, *b, case=case: case.residuals(np.array(b))  # noqa: E731
            jac = (lambda _, *b, case=case: case.jacobian(np.array(b))) if exact else None
            found, covariance = cycloid.curve_fit(f, None, 0 * case.y, start, jac=jac)
            assert_allclose(found, case.values, rtol=1e-6, err_msg=case.name)
            if case.name != "Lanczos1":
                assert_allclose(np.sqrt(np.diag(covariance)), case.errors, rtol=1e-4, err_msg=case.name)
    assert len(failed) <= (0 if exact else 1), failed
    assert scipy.stats.gmean(calls) < most_calls


def test_no_success_away_from_a_local_minimum(nist):
    rng = np.random.default_rng(1)
    for case in nist:
        for jac in (case.jacobian, None):
            result = cycloid.least_squares(case.residuals, case.values * 3 ** rng.uniform(-1, 1, case.values.size), jac)
            if result.success:
                again = scipy.optimize.least_squares(case.residuals, result.x, case.jacobian, x_scale="jac", **TIGHT)
                assert again.cost > result.cost * (1 - 1e-6) - 1e-20, case.name


@pytest.mark.parametrize("jac", [None, "3-point", "cs", decay_jacobian])
def test_a_fit_agrees_with_scipy(jac):
    found, covariance = cycloid.curve_fit(decay, T, Y, jac=jac)
    assert_allclose(found, BEST, rtol=1e-6)
    assert_allclose(covariance, COVARIANCE, rtol=1e-5)
    assert_allclose(cycloid.curve_fit(decay, T, Y, found, jac=jac)[0], found, rtol=1e-6)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("sigma", [0.05, 0.02 + 0.02 * T, 0.05**2 * 0.6 ** abs(np.subtract.outer(T, T) * 10)])
@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_sigma_weighs_as_in_scipy(sigma, absolute, jac):
    sigma = np.full(T.size, sigma) if np.ndim(sigma) == 0 else sigma
    ours = cycloid.curve_fit(decay, T, Y, None, sigma, absolute, jac=jac)
    theirs = scipy.optimize.curve_fit(decay, T, Y, None, sigma, absolute, jac=decay_jacobian, **TIGHT)
    assert_allclose(ours[0], theirs[0], rtol=1e-6)
    assert_allclose(ours[1], theirs[1], rtol=1e-4)


@pytest.mark.parametrize("kind", ["plain", "sigma", "huber"])
def test_errors_cover_at_their_stated_rate(kind):
    rng, sigma, runs = np.random.default_rng(2), 0.02 + 0.02 * T, 1000
    options = {"sigma": {"sigma": sigma, "absolute_sigma": True}, "huber": {"loss": "huber", "f_scale": 0.06}}
    quantile, covered = 1.96 if kind == "sigma" else scipy.stats.t.ppf(0.975, T.size - 3), 0
    for _ in range(runs):
        noise = rng.standard_t(3, T.size) if kind == "huber" else rng.normal(size=T.size)
        y = decay(T, *TRUTH) + noise * (sigma if kind == "sigma" else 0.05)
        found, covariance = cycloid.curve_fit(decay, T, y, **options.get(kind, {}))
        covered += abs(found - TRUTH) < quantile * np.sqrt(np.diag(covariance))
    assert_allclose(covered / runs, 0.95, atol=0.025)


def test_units_do_not_matter():
    rng = np.random.default_rng(3)
    for _ in range(60):
        units, size = 10 ** rng.uniform(-15, 15, 3), 10 ** rng.uniform(-15, 15)
        start = rng.choice([0, 1e-9, 1], 3) * units
        f = lambda t, *p, units=units, size=size: size * decay(t, *(p / units))  # noqa: E731
        found, covariance = cycloid.curve_fit(f, T, size * Y, np.where([0, 1, 0], units, start))
        assert_allclose(found / units, BEST, rtol=1e-5)
        assert_allclose(covariance / np.outer(units, units), COVARIANCE, rtol=1e-3)


@pytest.mark.parametrize("size", [1e-19, 1e23])
def test_the_default_start_reaches_data_of_any_size(size):
    assert_allclose(cycloid.curve_fit(decay, T, size * Y)[0], BEST * [size, 1, size], rtol=1e-5)


def test_a_narrow_peak_far_from_the_origin():
    y = peak(T, 3, 2.2, 0.4, 1) + 0.05 * NOISE
    best, covariance = scipy.optimize.curve_fit(peak, T, y, [2, 2, 0.5, 0.8], **TIGHT)
    found, moved = cycloid.curve_fit(peak, 2460000 + T / 100, y, [2, 2460000.02, 0.005, 0.8])
    units = np.array([1, 0.01, 0.01, 1])
    assert_allclose((found - [0, 2460000, 0, 0]) / units, best, rtol=1e-5)
    assert_allclose(np.diag(moved) / units**2, np.diag(covariance), rtol=1e-3)


@pytest.mark.parametrize(
    "blur", [lambda y: y.astype(np.float32), lambda y: y.round(5), lambda y: y + 1e-6 * np.sin(1e12 * y)]
)
def test_a_model_of_low_precision(blur):
    found, covariance = cycloid.curve_fit(lambda t, a, b, c: blur(decay(t, a, b, c)), T, Y)
    assert np.all(abs(found - BEST) < 0.05 * np.sqrt(np.diag(COVARIANCE)))
    assert_allclose(np.diag(covariance), np.diag(COVARIANCE), rtol=0.02)


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (lambda t, a, k, b, c: decay(t, a * k, b, c), None),
        (lambda t, a, k, b, c: decay(t, a + 3 * k, b, c), None),
        (lambda t, a, k, b, c: decay(t - k, a, b, c), [2, 0.1, 1, 0]),
    ],
)
@pytest.mark.parametrize("jac", [None, "cs"])
def test_parameters_that_the_data_cannot_determine_are_named(f, start, jac):
    with pytest.warns(OptimizeWarning, match="cannot determine a, k;"):
        found, covariance = cycloid.curve_fit(f, T, Y, start, jac=jac)
    assert np.isinf(np.diag(covariance)[:2]).all()
    assert abs(found).max() < 100
    assert_allclose(covariance[2:, 2:], COVARIANCE[1:, 1:], rtol=1e-3)


def test_equal_starts_of_equal_terms_are_no_answer():
    def two(t, a, b, c, d):
        return a * np.exp(-b * t) + c * np.exp(-d * t)

    found, _ = cycloid.curve_fit(two, T, two(T, 3, 4, 1, 0.3))
    assert_allclose(sorted(found[1::2]), [0.3, 4], rtol=1e-6)


def test_a_maximum_and_a_flat_start_are_no_answer():
    result = cycloid.least_squares(lambda x: x**2 - 4, 0.0, lambda x: 2 * x)
    assert result.success
    assert_allclose(abs(result.x), 2)
    assert not cycloid.least_squares(lambda x: np.exp(-((x - 1e9) ** 2)) - 1, 1.0).success


def test_a_parameter_that_runs_off_is_no_success():
    result = cycloid.least_squares(lambda p: p[0] * (1 - np.exp(-p[1] * T[1:])) - (1 + 0.1 / T[1:]), [1, 1])
    assert (result.success, result.reason) == (False, "no-minimiser")
    assert "x[1]" in result.message


def test_a_valley_that_leads_to_infinity_is_named():
    with pytest.warns(OptimizeWarning, match="could not be estimated"):
        found, _ = cycloid.curve_fit(lambda t, a, b, c: a * np.log(1 + b**2 + t) + c, T, T + 0.02 * T**2 + 0.01 * NOISE)
    assert found[1] ** 2 > 100


@pytest.mark.parametrize(
    ("fun", "start", "cost"),
    [
        (lambda x: (x - 1e-12) ** 2, [1.1e-12], 0),
        (lambda x: x**2 + 5, [2.0], 12.5),
        (lambda x: x**2, [1.0, -3.0], 0),
        (lambda x: [x[0] + 10 * x[1], x[2] - x[3], (x[1] - 2 * x[2]) ** 2, (x[0] - x[3]) ** 2], [3, -1, 0, 1], 0),
        (lambda x: [x[0] + x[1] - 1], [0, 0], 0),
        (lambda x: np.sqrt(1 - x) - 0.5, [1.0], 0),
    ],
)
def test_singular_problems(fun, start, cost):
    result = cycloid.least_squares(fun, start)
    assert result.success, result.message
    assert_allclose(result.cost, cost, atol=1e-20)


def test_a_wrong_jacobian_is_blamed():
    result = cycloid.least_squares(residuals, [1, 1, 1], lambda p: decay_jacobian(T, *p) * [1, -1, 1])
    assert not result.success
    assert "wrong" in result.message


def test_bounds_agree_with_the_exact_linear_solution():
    rng = np.random.default_rng(4)
    for trial in range(40):
        A, b = rng.normal(size=(12, 8)) + rng.normal(size=(12, 1)) * 3, 3 * rng.normal(size=12)
        lower, upper = -rng.uniform(0, 1, 8), rng.uniform(0, 1, 8)

        def fun(x, A=A, b=b, lower=lower, upper=upper):
            assert np.all((lower <= x) & (x <= upper))
            return A @ x - b

        jac = [None, lambda _, A=A: A, lambda _, A=A: scipy.sparse.csr_array(A)][trial % 3]
        result = cycloid.least_squares(fun, [lower, 0 * lower][trial % 2], jac, (lower, upper))
        exact = scipy.optimize.lsq_linear(A, b, (lower, upper), method="bvls", tol=1e-14)
        assert result.success, result.message
        assert_allclose(result.x, exact.x, atol=1e-6)
        assert_allclose(result.active_mask, exact.active_mask)
        assert result.optimality < 1e-4


def test_equal_bounds_fix_a_parameter():
    found, covariance = cycloid.curve_fit(decay, T, Y, bounds=([0, 0, 0.5], [9, 9, 0.5]))
    best, reduced = scipy.optimize.curve_fit(lambda t, a, b: decay(t, a, b, 0.5), T, Y, **TIGHT)
    assert_allclose(found, [*best, 0.5], rtol=1e-6)
    assert_allclose(covariance, np.pad(reduced, (0, 1)), rtol=1e-4)


@pytest.mark.parametrize(
    "loss", ["huber", "soft_l1", "cauchy", "arctan", lambda z: [np.log1p(z), 1 / (1 + z), -((1 + z) ** -2)]]
)
@pytest.mark.parametrize("scale", [0.1, 0.02])
def test_robust_losses_agree_with_scipy(loss, scale):
    fun = lambda p: residuals(p) + 3 * (np.arange(T.size) % 9 == 4)  # noqa: E731
    ours = cycloid.least_squares(fun, TRUTH, loss=loss, f_scale=scale)
    as_array = (lambda z: np.array(loss(z))) if callable(loss) else loss
    theirs = scipy.optimize.least_squares(fun, ours.x, "cs", loss=as_array, f_scale=scale, **TIGHT)
    assert ours.success
    assert_allclose(ours.x, TRUTH, rtol=0.15)
    for field in ("x", "cost", "fun", "jac"):
        assert_allclose(ours[field], theirs[field], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("form", ["pattern", "cs", "matrix", "operator"])
@pytest.mark.parametrize("stiffness", [1, 300])
def test_sparse_jacobians(form, stiffness):
    n = 60 if form == "operator" else 1500
    data = np.sin(np.linspace(0, 9, n)) + 0.1 * np.random.default_rng(5).normal(size=n)
    second = stiffness * scipy.sparse.diags([1.0, -2.0, 1.0], [0, 1, 2], shape=(n - 2, n))

    def jacobian(x):
        return scipy.sparse.vstack([scipy.sparse.diags(np.cosh(x)), second], format="csr")

    arguments = {
        "pattern": {"jac_sparsity": jacobian(data)},
        "cs": {"jac_sparsity": jacobian(data), "jac": "cs"},
        "matrix": {"jac": jacobian},
        "operator": {"jac": lambda x: aslinearoperator(jacobian(x))},
    }
    result = cycloid.least_squares(lambda x: np.r_[np.sinh(x) - data, second @ x], np.zeros(n), **arguments[form])
    J = jacobian(result.x)
    assert result.success, result.message
    assert abs(scipy.sparse.linalg.spsolve((J.T @ J).tocsc(), J.T @ result.fun)).max() < 1e-6
    assert_allclose(result.jac @ data, J @ data, atol=1e-4)
    assert result.calls < 200


def test_a_dense_row_does_not_fill_the_factor():
    n = 20_000
    J = scipy.sparse.vstack([100 * scipy.sparse.diags([1.0, -1.0], [0, 1], shape=(n - 1, n)), np.ones((1, n))], "csr")
    truth = np.sin(np.linspace(0, 3, n))
    result = cycloid.least_squares(lambda x: J @ (x - truth), np.zeros(n), lambda _: J)
    assert result.success
    assert_allclose(result.x, truth, atol=1e-7)


def test_budgets_callbacks_and_workers():
    assert cycloid.least_squares(residuals, [1, 1, 1], max_nfev=2).status == 0
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        cycloid.curve_fit(decay, T, Y, maxfev=2)

    def stop(intermediate_result):
        assert_allclose(intermediate_result.cost, 0.5 * np.sum(intermediate_result.fun**2))
        raise StopIteration

    stopped = cycloid.least_squares(residuals, [1, 1, 1], callback=stop)
    assert (stopped.status, stopped.nit) == (-2, 1)
    batches = []
    shared = cycloid.least_squares(residuals, [1, 1, 1], workers=lambda f, xs: map(f, batches.append(len(xs)) or xs))
    assert_allclose(shared.x, cycloid.least_squares(residuals, [1, 1, 1]).x, rtol=0)
    assert batches[:2] == [3, 3]


def test_nan_can_be_left_out():
    y = np.where(np.arange(T.size) == 7, np.nan, Y)
    found, _ = cycloid.curve_fit(decay, T, y, sigma=1 + T, nan_policy="omit")
    assert_allclose(found, cycloid.curve_fit(decay, *np.delete([T, Y], 7, axis=1), sigma=np.delete(1 + T, 7))[0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cycloid.curve_fit(decay, T, np.where(T > 3.95, np.nan, Y)), r"ydata .* nan at \[39\]"),
        (lambda: cycloid.curve_fit(decay, np.where(T > 3.95, np.inf, T), Y), r"xdata .* inf at \[39\]"),
        (lambda: cycloid.curve_fit(decay, T, Y, sigma=T), "sigma must be positive, but it is 0.0 at index 0"),
        (lambda: cycloid.curve_fit(decay, T[:2], Y[:2]), r"fewer points \(2\) than parameters"),
        (lambda: cycloid.curve_fit(decay, T, Y[1:]), "one value for each entry of ydata"),
        (lambda: cycloid.curve_fit(lambda t, *p: t, T, Y), "give p0"),
        (lambda: cycloid.least_squares(lambda x: [x[0], np.nan], 1.0), "NaN in the data"),
        (lambda: cycloid.least_squares(lambda x: np.full(2 + (x[0] < 0.9), x[0]), 1.0), "changed from 2 to 3"),
        (lambda: cycloid.least_squares(lambda x: [], 1.0), "no residuals"),
        (lambda: cycloid.least_squares(residuals, TRUTH, lambda p: decay_jacobian(T, *p).T), r"\(40, 3\) is needed"),
        (lambda: cycloid.least_squares(residuals, TRUTH, jac_sparsity=np.eye(3)), r"\(40, 3\) is needed"),
        (lambda: cycloid.least_squares(residuals, TRUTH, bounds=(0, 1)), r"x0\[0\] = 2.5 is outside"),
        (lambda: cycloid.least_squares(residuals, TRUTH, loss="hinge"), "soft_l1"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize(("origin", "span"), [(1.7e9, 600), (1.7e9, 36000), (2.46e6, 1), (2.46e6, 10)])
def test_a_line_through_timestamps_is_fitted(origin, span):
    t = np.linspace(0, span, 60)
    y = 20 * t / span + np.random.default_rng(0).normal(size=t.size)
    line, covariance = np.polyfit(t, y, 1, cov=True)
    popt, pcov = cycloid.curve_fit(lambda t, a, b: a * t + b, origin + t, y)
    assert_allclose(popt[0], line[0], rtol=1e-4)
    assert_allclose(pcov[0, 0], covariance[0, 0], rtol=1e-2)
