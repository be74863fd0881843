"""Textbook methods against their published bounds, what they cost, and what they claim."""

import numpy as np
import pytest

import cycloid

CURVATURES = np.geomspace(1e-2, 1, 12)
MU, ONES, ZEROS = CURVATURES[0], np.ones(12), np.zeros(12)
POINT, NEAREST = np.array([0.7, 0.4, 0.2, -0.3]), np.array([0.6, 0.3, 0.1, 0])


def quadratic(x):
    return x @ (CURVATURES * x) / 2, CURVATURES * x


def huber(x):
    """Convex with L = 1, and nearly the worst case of the accelerated methods."""
    slope = np.clip(x, -0.01, 0.01)
    return np.sum(slope * (x - slope / 2)), slope


def distance(x):
    return (x - POINT) @ (x - POINT) / 2, x - POINT


def run(fun, x0, method, steps, x_star=None, **keywords):
    options = {"maxiter": steps, "keep_iterates": True, "x_star": x_star}
    return cycloid.minimize(fun, x0, jac=True, method=method, tol=0, options=options, **keywords)


@pytest.mark.parametrize("fun", [quadratic, huber])
def test_ogm_keeps_half_of_nesterovs_bound(fun):
    theta = [1.0]
    for _ in range(199):
        theta.append((1 + np.sqrt(1 + 4 * theta[-1] ** 2)) / 2)
    share = run(fun, ONES, "ogm:step=1", 200).trace.fun[1:] / (12 / (4 * np.square(theta)))
    assert share.max() <= 1
    assert fun is quadratic or share.max() > 0.95


def test_heavy_ball_keeps_polyaks_bound_on_a_quadratic():
    step, root = 4 / (1 + MU**0.5) ** 2, (1 - MU**0.5) / (1 + MU**0.5)
    path = run(quadratic, ONES, f"heavy-ball:step={step},momentum={root**2}", 150).trace.x
    k = np.arange(151)
    assert (np.linalg.norm(path, axis=1) <= (1 + (1 + root) * k) * root**k * 12**0.5 * (1 + 1e-9)).all()
    np.testing.assert_allclose(run(quadratic, ONES, f"heavy-ball:step={step},mu={MU}", 150).trace.x, path, atol=1e-12)


def test_nesterov_with_mu_is_the_scheme_of_constant_momentum():
    result, q = run(quadratic, ONES, f"nesterov:step=1,mu={MU}", 200), MU**0.5
    x = y = ONES
    for reported in result.trace.x[1:]:
        x, last = y - CURVATURES * y, x
        y = x + (1 - q) / (1 + q) * (x - last)
        np.testing.assert_allclose(reported, x, atol=1e-13)
    assert (result.trace.fun <= (1 - q) ** np.arange(201) * (quadratic(ONES)[0] + MU * 12 / 2)).all()
    assert result.theoretical_factor == pytest.approx(1 - q)


def test_nesterov_with_mu_is_linear_in_the_entropy():
    # f is 0.01 times the divergence from the target plus a quadratic, and no step nears the boundary.
    target = np.array([0.2, 0.3, 0.5])

    def fun(x):
        return 0.01 * x @ np.log(x / target) + (x - target) @ (x - target) / 2, 0.01 * np.log(x / target) + x - target

    trace = run(fun, [0.6, 0.3, 0.1], "nesterov:step=0.8,mu=0.01", 100, target, domain="simplex").trace
    assert (np.diff(trace.lyapunov) <= 1e-9).all()
    assert (trace.fun <= (1 - 0.008**0.5) ** np.arange(101) * 0.01 * trace.lyapunov[0]).all()


@pytest.mark.parametrize(
    "method",
    [
        "gradient",
        "gradient:step=1",
        "nesterov:step=1",
        "nesterov:restart=false",
        "nesterov:step=1,mu=0.01",
        "ogm:step=1",
        "nesterov:mu=0.01",
        "rate-matching:p=2,step=1",
        "rate-matching:p=3,step=10",
    ],
)
def test_the_discrete_lyapunov_function_never_rises(method):
    trace = run(quadratic, ONES, method, 60, ZEROS).trace
    assert trace.dual.shape == (61, 12)
    assert np.isnan(trace.step[0])
    assert (trace.step[1:] > 0).all()
    assert trace.lyapunov[0] >= 6
    assert (np.diff(trace.lyapunov) <= 1e-9).all()
    assert trace.lyapunov[-1] < 0.9 * trace.lyapunov[0]


@pytest.mark.parametrize("method", ["heavy-ball", "heavy-ball:momentum=0.8", "ogm", "nesterov:mu=0.01"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_without_a_step_they_need_no_tuning_and_are_accelerated(method, scale):
    def fun(x):
        return tuple(scale * part for part in quadratic(x))

    result = cycloid.minimize(fun, ONES, jac=True, method=method.replace("0.01", str(0.01 * scale)))
    assert result.success
    assert result.fun < 1e-8 * scale
    assert 2 * result.njev < cycloid.minimize(fun, ONES, jac=True, method="gradient").njev


@pytest.mark.parametrize(
    ("place", "geometry", "answer"),
    [
        ({"domain": "simplex"}, None, NEAREST),
        ({"domain": "simplex"}, "entropy", NEAREST),
        ({"bounds": (0, 0.5)}, None, np.clip(POINT, 0, 0.5)),
        ({"bounds": (0, 0.5)}, "fermi-dirac", np.clip(POINT, 0, 0.5)),
    ],
)
def test_rate_matching_keeps_its_bound_on_a_domain(place, geometry, answer):
    x0, least, k = np.full(4, 0.25), distance(answer)[0], np.arange(1, 81)
    orders = [(2, 0.25, k * (k + 1))] + [(3, 0.004009, k * (k + 1) * (k + 2))] * (geometry is None)
    for p, c, rising in orders:
        trace = run(distance, x0, f"rate-matching:p={p},step=0.05", 80, answer, geometry=geometry, **place).trace
        assert (trace.fun[1:] - least <= trace.lyapunov[0] / (c * 0.05 * rising)).all()
        assert (np.diff(trace.lyapunov) <= 1e-7).all()
        result = cycloid.minimize(distance, x0, jac=True, method=f"rate-matching:p={p}", geometry=geometry, **place)
        assert result.success
        np.testing.assert_allclose(result.x, answer, atol=1e-4)


@pytest.mark.parametrize("budget", [{"maxiter": 2000}, {"maxfev": 4000}])
def test_stochastic_returns_its_average_and_a_fair_value(budget):
    rng = np.random.default_rng(1)

    def sampled(x):
        miss = x - 1 - rng.normal(size=5)
        return miss @ miss / 2, miss

    result = cycloid.minimize(sampled, np.zeros(5), jac=True, method="stochastic", options=budget)
    assert abs(result.x - 1).max() < 0.1
    assert result.fun == pytest.approx(2.5, rel=0.2)


def test_a_textbook_method_costs_what_the_textbook_says():
    costs = {"gradient": 1, "nesterov": 1, "ogm": 1, "heavy-ball": 1, "symplectic": 1, "euler": 1, "runge-kutta": 4}
    for name, cost in (costs | {"high-resolution": 1, "relativistic": 1, "stochastic": 1}).items():
        calls = []
        counted = lambda x, calls=calls: calls.append(x) or quadratic(x)  # noqa: E731
        result = cycloid.minimize(counted, ONES, jac=True, method=f"{name}:step=0.1", options={"maxiter": 30})
        assert list(result.trace.cost) == [cost * k for k in range(31)], name
        assert result.nfev == len(calls)


def test_a_rate_is_claimed_only_where_a_theorem_gives_it():
    def slope(method, **keywords):
        return run(distance, np.full(4, 0.25), method, 2, **keywords).get("theoretical_slope")

    assert [slope("nesterov", domain=domain) for domain in ("reals", "simplex", "orthant")] == [-2, -2, None]
    assert [slope(method, geometry="burg") for method in ("gradient", "nesterov")] == [-1, None]
    assert [slope(method) for method in ("taylor:p=4", "rate-matching:p=4", "ogm:step=1")] == [-3, -4, -2]
    for method in ("symplectic:p=4,step=0.1", "euler", "heavy-ball:step=1", "high-resolution:step=0.1,r=2"):
        assert slope(method) is None
    with pytest.warns(UserWarning, match="proven only"):
        assert slope("rate-matching:step=1,C=0.25") is None
