"""What a constrained run claims: success, infeasibility and the point that it returns, in any units and at any size."""

import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeWarning, rosen, rosen_der

import cycloid

INF = np.inf
BUDGET = {"maxfev": 5000}
EXACT = pytest.mark.parametrize("exact", [True, False], ids=["derivatives", "differences"])


def complex_step(f):
    return lambda x: np.transpose([np.imag(f(x + step)) / 1e-60 for step in 1e-60j * np.eye(x.size)])


def solve(f, c, lower, upper, x0, exact=True, keep_feasible=False, **keywords):
    rule = NonlinearConstraint(c, lower, upper, complex_step(c) if exact else "2-point", keep_feasible=keep_feasible)
    keywords.setdefault("options", BUDGET)
    return cycloid.minimize(f, x0, jac=complex_step(f) if exact else None, constraints=rule, **keywords)


def planted(seed, units, offset=0.0, from_zero=False):
    """A convex problem in these decades of units, whose KKT conditions hold at `best` by construction."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 7), rng.integers(1, 6)
    best, A, bends = rng.normal(size=n), rng.normal(size=(m, n)), rng.uniform(0, 1, m)
    A[:, 0] = abs(A[:, 0])
    is_active = np.arange(m) < rng.integers(1, n + 1)
    slope, weights = -A.T @ (is_active * rng.uniform(0.2, 2, m)), rng.uniform(0.5, 5, n)
    of_x, of_f, of_c = (10 ** rng.uniform(-units, units, size) for size in (n, None, m))

    def error(x):
        return x / of_x - offset - best

    def f(x):
        return of_f * (error(x) @ (slope + weights * error(x)) + np.sum(error(x) ** 4))

    def c(x):
        return of_c * (A @ error(x) + bends * (error(x) @ error(x)) - ~is_active)

    return f, c, np.zeros(n) if from_zero else of_x * (offset + 2 * rng.normal(size=n)), error


@EXACT
@pytest.mark.parametrize(
    "kind",
    [{"units": 0}, {"units": 6}, {"units": 0, "offset": 1e5}, *({"units": k, "from_zero": True} for k in (3, 6, 12))],
    ids=str,
)
def test_planted_optima_are_found_in_any_units(kind, exact):
    failures = []
    for seed in range(25):
        f, c, x0, error = planted(seed, **kind)
        result = solve(f, c, -INF, 0, x0, exact)
        if not (result.success and abs(error(result.x)).max() < 1e-3):
            failures.append((seed, result.reason, abs(error(result.x)).max(), result.nfev))
    assert not failures


@EXACT
def test_a_result_passes_again_as_the_start(exact):
    for seed in range(10):
        f, c, x0, _ = planted(seed, 0)
        again = solve(f, c, -INF, 0, solve(f, c, -INF, 0, x0, exact).x, exact)
        assert again.success, seed
        assert again.nit <= 8, seed


@EXACT
@pytest.mark.parametrize(
    ("f", "c", "sides", "x0", "bounds", "least"),
    [
        # Each start is stationary, or is led by symmetry to a point that is.
        (lambda x: x[0], lambda x: x @ x, (1, 1), [1, 0], None, -1),
        (lambda x: x @ (x * [1, 2, 3]), lambda x: x @ x, (1, 1), [0, 1, 1], None, 1),
        (lambda x: x[0] * x[1], lambda x: x @ x, (-INF, 2), [0, 0], None, -1),
        (lambda x: x[0] ** 3, lambda x: x @ x, (-INF, 1), [0.5, 0], None, -1),
        (lambda x: x @ x, lambda x: x[1] + x[0] ** 2, (2, INF), [0, 3], (0, None), 1.75),
        (lambda x: -x @ x, np.sum, (1, 1), np.full(30, 1 / 30), (0, None), -1),
        # The violation is stationary at each start, without being least.
        (lambda x: x @ x, np.prod, (8, 8), [0, 0, 0], None, 12),
        (np.sum, np.prod, (16, INF), [0, 0, 0, 0], (0, None), 8),
        (lambda x: x @ x, lambda x: x[0] ** 2 - x[1] ** 2, (1, INF), [0, 1], None, 1),
    ],
)
def test_no_verdict_at_a_saddle(f, c, sides, x0, bounds, least, exact):
    result = solve(f, c, *sides, np.array(x0, float), exact, bounds=bounds)
    assert result.success, result.message
    assert result.fun == pytest.approx(least, abs=1e-6)


@EXACT
def test_a_feasible_start_is_never_called_infeasible(exact):
    """The box of least surface that holds a volume of 1000, from boxes that are far too large."""
    for start in 10 ** np.random.default_rng(0).uniform(1, 4, (10, 3)):
        result = solve(lambda x: x @ np.roll(x, 1), np.prod, 1000, INF, start, exact, bounds=(0, None))
        assert result.success, (start, result.message)
        assert result.fun == pytest.approx(300, rel=1e-6)


@EXACT
def test_infeasible_is_said_where_the_violation_is_least(exact):
    def discs(x):
        return np.array([x @ x, (x[0] - 4) ** 2 + x[1] ** 2])

    result = solve(lambda x: x[1], discs, -INF, 1, np.array([5.0, 3]), exact)
    assert result.reason == "infeasible"
    assert 1 - 1e-3 < result.x[0] < 3 + 1e-3
    assert abs(result.x[1]) < 1e-2


def test_unbounded_needs_the_constraints_to_hold():
    assert solve(lambda x: -x[0], lambda x: x[0] - x[1], 0, 0, np.ones(2)).reason == "unbounded"
    result = solve(lambda x: -np.sum(x**4), lambda x: x @ x, -INF, 1, np.array([30.0, 20]))
    assert (result.reason, result.fun) == ("converged", pytest.approx(-1))


def test_constraints_that_only_touch_are_named():
    with pytest.warns(OptimizeWarning, match="degenerate"):
        result = solve(
            lambda x: x[1], lambda x: np.array([x[1] ** 2 + (x[0] - 1) ** 2, x[0]]), -INF, [1, 0], np.ones(2)
        )
    assert result.success
    assert_allclose(result.x, 0, atol=1e-3)


@pytest.mark.parametrize("wrong", ["gradient", "Jacobian"])
def test_a_wrong_derivative_is_named(wrong):
    signs = np.array([1, -1])
    rule = NonlinearConstraint(lambda x: x @ x, 1, 1, lambda x: 2 * x * (signs if wrong == "Jacobian" else 1))
    jac = (lambda x: -rosen_der(x)) if wrong == "gradient" else rosen_der
    result = cycloid.minimize(rosen, [0.3, 2], jac=jac, constraints=rule, options=BUDGET)
    assert result.reason == "stalled"
    assert wrong in result.message


def test_single_precision_is_no_obstacle():
    def f(x):
        return float(np.float32(3 + rosen(x)))

    result = solve(f, lambda x: x @ x, -INF, 1, np.zeros(2), exact=False)
    assert result.success, result.message
    assert_allclose(result.x, [0.78642, 0.61770], atol=2e-3)


@EXACT
@pytest.mark.parametrize("x0", [[0.1, 0.2], [0, 0], [3, -4]], ids=["inside", "corner", "outside"])
@pytest.mark.parametrize("target", [[2, 1], [-1, 0.2], [0.2, 0.3]], ids=["arc", "corner", "inside"])
def test_keep_feasible_keeps_every_call_inside(target, x0, exact):
    wedge, seen = np.array([[1.0, 2], [2, -1]]), []

    def f(x):
        seen.append(min(*(wedge @ x), 1 - x @ x))
        return (x - target) @ (x - target)

    def run(keep):
        disc = NonlinearConstraint(
            lambda x: x @ x, -INF, 1, (lambda x: 2 * x) if exact else "2-point", keep_feasible=keep
        )
        rules, jac = [LinearConstraint(wedge, 0, INF, keep), disc], (lambda x: 2 * (x - target)) if exact else None
        return cycloid.minimize(f, x0, jac=jac, constraints=rules, options=BUDGET)

    kept = run(True)
    assert kept.success, kept.message
    assert min(seen) >= 0
    assert_allclose(kept.x, run(False).x, atol=1e-5)


def test_linear_constraints_stay_satisfied_once_met():
    rng = np.random.default_rng(1)
    A, seen = rng.normal(size=(3, 8)), []

    def f(x):
        seen.append(max(abs(A[0] @ x - 1), *(A[1:] @ x - 1)))
        return rosen(x), rosen_der(x)

    rules = [LinearConstraint(A, [1, -INF, -INF], 1), NonlinearConstraint(lambda x: x @ x, 3, 3, lambda x: 2 * x)]
    assert cycloid.minimize(f, 2 * rng.normal(size=8), jac=True, constraints=rules).success
    assert max(itertools.dropwhile(lambda violation: violation > 1e-10, seen)) < 1e-10


def test_dependent_rows_and_more_rows_than_variables():
    """Transport between 6 and 7 places, whose balances are dependent, and a polygon of 2000 sides."""
    rng = np.random.default_rng(0)
    A = np.vstack([np.kron(np.eye(6), np.ones(7)), np.kron(np.ones(6), np.eye(7))])
    costs, b = rng.uniform(size=42), A @ rng.uniform(size=42)
    result = cycloid.minimize(
        lambda x: (costs @ x, costs), np.zeros(42), jac=True, bounds=(0, None), constraints=LinearConstraint(A, b, b)
    )
    assert result.success
    assert result.fun == pytest.approx(scipy.optimize.linprog(costs, A_eq=A, b_eq=b).fun)
    angles = np.arange(2000) * np.pi / 1000
    polygon = LinearConstraint(np.c_[np.cos(angles), np.sin(angles)], -INF, 1)
    assert_allclose(cycloid.minimize(lambda x: (x - 3) @ (x - 3), [0, 9], constraints=polygon).x, 0.5**0.5, atol=1e-6)


@pytest.mark.parametrize(("links", "hessians"), [(10, True), (100, True), (1000, True), (10, False), (100, False)])
def test_a_hanging_chain_takes_few_calls(links, hessians):
    """Links of a fixed length hang as a catenary, whose sag is known."""
    steps = scipy.sparse.diags([-1.0, 1.0], [0, 1], (links, links + 1), format="csr")
    t, length = np.linspace(-1, 1, links + 1), 2 * np.sinh(1) / links
    x0, weights = np.r_[t, 0.6 * (t**2 - 1)], np.r_[0 * t, np.full(t.size, 1 / links)]
    is_end = np.tile(abs(t) == 1, 2)
    rule = NonlinearConstraint(
        lambda z: sum((steps @ part) ** 2 for part in z.reshape(2, -1)),
        length**2,
        length**2,
        lambda z: scipy.sparse.hstack([scipy.sparse.diags(2 * steps @ part) @ steps for part in z.reshape(2, -1)]),
        (lambda z, v: scipy.sparse.block_diag([2 * steps.T @ scipy.sparse.diags(v) @ steps] * 2)) if hessians else None,
    )
    result = cycloid.minimize(
        lambda z: (weights @ z, weights),
        x0,
        jac=True,
        hess=(lambda z: scipy.sparse.csr_array((z.size, z.size))) if hessians else None,
        bounds=Bounds(np.where(is_end, x0, -INF), np.where(is_end, x0, INF)),
        constraints=rule,
        options={"maxfev": 20 if hessians else 150},
    )
    assert result.success, result.message
    assert result.x[links + 1 :].min() == pytest.approx(1 - np.cosh(1), abs=1 / links**2 + 1e-4)


@pytest.mark.parametrize("n", [499, 501, 5000])
def test_a_sparse_quadratic_programme_costs_the_same_at_any_size(n):
    seen = np.sqrt(np.arange(n) / n) + np.random.default_rng(n).normal(size=n)
    rising = LinearConstraint(scipy.sparse.eye(n - 1, n, 1) - scipy.sparse.eye(n - 1, n), 0)
    result = cycloid.minimize(
        lambda x: ((x - seen) @ (x - seen), 2 * (x - seen)), 0 * seen, jac=True, constraints=rising
    )
    assert result.success
    assert result.nfev <= 20
    assert_allclose(result.x, scipy.optimize.isotonic_regression(seen).x, atol=1e-7)


@EXACT
def test_a_resumed_run_equals_an_unbroken_one(exact, tmp_path):
    def run(radius=2, **options):
        return solve(rosen, lambda x: x @ x, radius, radius, np.linspace(-1, 2, 5), exact, options=options)

    whole, path = run(), tmp_path / "run"
    assert run(checkpoint=path, maxiter=5).reason == "max-iterations"
    resumed = run(checkpoint=path)
    assert (resumed.success, resumed.nit) == (True, whole.nit)
    assert_array_equal(resumed.trace.fun, whole.trace.fun)
    assert_array_equal(resumed.multipliers, whole.multipliers)


def test_a_spent_budget_returns_the_best_feasible_point():
    for calls in range(1, 12):
        result = solve(rosen, lambda x: x @ x, -INF, 1, np.array([-0.5, 0.5]), options={"maxfev": calls})
        assert result.violation == pytest.approx(max(result.x @ result.x - 1, 0), abs=1e-15)
        assert result.violation <= 1e-6
        assert result.fun == rosen(result.x) <= result.trace.fun[0]


CENTRE = np.array([0.9, 0.5, -0.05])


@EXACT
@pytest.mark.parametrize(
    ("keywords", "answer", "multiplier"),
    [
        ({"l1": 0.2}, [0.4, 0.4, 0], -0.8),
        ({"domain": "simplex"}, [0.4, 0.575, 0.025], -1.15),
        ({"domain": "simplex", "geometry": "entropy"}, [0.4, 0.575, 0.025], -1.15),
        ({"method": "nesterov"}, [0.4, 0.5, -0.05], -1),
    ],
    ids=str,
)
def test_constraints_go_with_l1_other_domains_and_named_methods(keywords, answer, multiplier, exact):
    x0 = np.full(3, 1 / 3)
    result = solve(lambda x: (x - CENTRE) @ (x - CENTRE), lambda x: x[0], -INF, 0.4, x0, exact, **keywords)
    assert result.success, result.message
    assert_allclose(result.x, answer, atol=1e-4)
    assert_allclose(result.multipliers, [multiplier], atol=1e-3)


def test_the_nearest_correlation_matrix():
    """Higham's example of 2002."""
    given = np.array([[1.0, 1, 0], [1, 1, 1], [0, 1, 1]])
    result = cycloid.minimize(
        lambda X: (np.sum((X - given) ** 2), 2 * (X - given)),
        np.eye(3),
        jac=True,
        domain="psd",
        constraints=NonlinearConstraint(np.diag, 1, 1),
    )
    assert result.success, result.message
    assert_allclose(result.x[0], [1, 0.7607, 0.1573], atol=2e-4)


@EXACT
@pytest.mark.parametrize("unit", [1e-9, 1e5, 1e10])
def test_a_start_of_zero_hides_no_variable_in_other_units(unit, exact):
    units = np.array([unit, 1, 1 / unit])
    gradient = (lambda x: 2 * (x / units - 1) / units) if exact else None
    budget = LinearConstraint(1 / units, ub=1)
    result = cycloid.minimize(lambda x: np.sum((x / units - 1) ** 2), np.zeros(3), jac=gradient, constraints=budget)
    assert result.success
    assert_allclose(result.x / units, 1 / 3, atol=1e-4)


@EXACT
@pytest.mark.parametrize("radius", [1e-4, 1e-9])
def test_a_small_disc_is_met_in_its_own_units(radius, exact):
    result = solve(lambda x: np.sum(x) / radius, lambda x: x @ x, -INF, radius**2, np.zeros(2), exact)
    assert result.success
    assert_allclose(result.fun, -np.sqrt(2), rtol=1e-5)


def test_a_named_method_leaves_a_constrained_saddle():
    result = solve(lambda x: x @ ([3, 1, 2] * x), lambda x: x @ x, 1, 1, np.array([0.0, 0, 1]), method="nesterov")
    assert result.success
    assert_allclose(result.fun, 1, rtol=1e-6)


@EXACT
@pytest.mark.parametrize("units", [(1e-9, 1, 1e9), (1e9, 1, 1e-9), (1e8, 1e6, 1e8), (1, 1, 1e-9), (1e11, 1e8, 1e3)])
@pytest.mark.parametrize("row", [np.sum, lambda z: z @ z], ids=["plane", "ball"])
def test_an_idle_constraint_changes_no_answer_in_any_units(units, row, exact):
    def f(x):
        z = x / units
        return np.sum(100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2)

    result = solve(f, lambda x: row(x / units), -INF, 100, np.zeros(3), exact)
    assert result.success, result.message
    assert_allclose(result.x / units, 1, atol=1e-3)


@EXACT
@pytest.mark.parametrize("method", [None, "nesterov"])
@pytest.mark.parametrize(
    ("domain", "f", "level", "x0", "least"),
    [
        ("sphere", lambda x: x[1], 0, [0, 1, 0], -1),
        ("sphere", lambda x: x[1], 0.6, [0.6, 0.8, 0], -0.8),
        ("sphere", lambda x: x @ (x * [1, 2, 3, 4]), 0, [0, 0, 0, 1], 2),
        ("simplex", lambda x: -x @ x, 0.1, [0.1, 0.3, 0.3, 0.3], -0.82),
    ],
)
def test_a_constrained_maximum_is_left_on_any_domain(domain, f, level, x0, least, method, exact):
    x0 = np.array(x0, float)
    result = solve(f, lambda x: x[0], level, level, x0, exact, domain=domain, method=method, options={})
    assert result.success, result.message
    assert result.fun == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("method", ["nesterov", "quasi-newton"])
@pytest.mark.parametrize(
    ("f", "c", "sides", "x0", "bounds", "least"),
    [
        (lambda x: x @ x, np.prod, (8, 8), [0, 0, 0], None, 12),
        (np.sum, np.prod, (16, INF), [0, 0, 0, 0], (0, None), 8),
        (lambda x: x @ x, lambda x: x[0] ** 2 - x[1] ** 2, (1, INF), [0, 1], None, 1),
    ],
)
def test_a_named_method_leaves_a_saddle_of_the_violation(f, c, sides, x0, bounds, least, method):
    result = solve(f, c, *sides, np.array(x0, float), bounds=bounds, method=method, options={})
    assert result.success, result.message
    assert result.fun == pytest.approx(least, abs=1e-6)


def test_a_named_method_finds_constraints_infeasible():
    result = solve(lambda x: x[1], lambda x: x @ x, -INF, -1, np.array([5.0, 3]), method="nesterov")
    assert (result.reason, result.violation) == ("infeasible", pytest.approx(1))


@EXACT
def test_variables_that_only_the_constraints_see_are_found_in_any_units(exact):
    """The least t above two paraboloids, which cross at their common lowest point."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        units, best, tilt = 10 ** rng.uniform(-10, 10, 4), rng.normal(size=4), rng.normal(size=3)

        def c(x, units=units, best=best, tilt=tilt):
            error = x / units - best
            return error[1:] @ error[1:] + np.array([1, -1]) * (tilt @ error[1:]) - error[0]

        result = solve(lambda x, unit=units[0]: x[0] / unit, c, -INF, 0, np.zeros(4), exact)
        assert result.success, (seed, result.message)
        assert_allclose(result.x / units, best, atol=2e-3)


@pytest.mark.parametrize("least", [1e-14, 1e-12, 1e-10])
def test_an_objective_that_is_small_by_chance_shrinks_no_variable(least):
    """Two phases mix. Each starts pure, where the entropy is next to 0 and its slope is steep."""

    def mixing(a, b):
        return a * np.log(a) + b * np.log(b) - (a + b) * np.log(a + b)

    balance = {"type": "eq", "fun": lambda x: x[:2] + x[2:] - 0.5}
    x0, bounds = [0.5, least, least, 0.5], [(least, 0.5)] * 4
    result = cycloid.minimize(lambda x: mixing(*x[:2]) + mixing(*x[2:]), x0, bounds=bounds, constraints=balance)
    assert (result.success, result.fun) == (True, pytest.approx(-np.log(2)))


def test_a_trajectory_that_dies_away_is_not_taken_for_small_units():
    n = 300
    decay = LinearConstraint(scipy.sparse.eye(n) - 0.9 * scipy.sparse.eye(n, k=-1), np.eye(n)[0], np.eye(n)[0])
    for x0 in np.zeros(n), 0.91 ** np.arange(n):
        result = cycloid.minimize(lambda x: (x @ x, 2 * x), x0, jac=True, constraints=decay, options={"maxfev": 20})
        assert (result.success, result.fun) == (True, pytest.approx(1 / 0.19))


def test_a_named_method_weighs_the_rows_in_measured_units():
    for seed in range(10):
        f, c, x0, error = planted(seed, 9, from_zero=True)
        result = solve(f, c, -INF, 0, x0, method="quasi-newton")
        assert result.success, (seed, result.message)
        assert abs(error(result.x)).max() < 1e-3


def test_a_fine_mesh_is_not_taken_for_small_units():
    """A string on an obstacle, which is next to 0 in places."""
    n = 5000
    stiffness = n * scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (n, n), format="csr")
    obstacle = LinearConstraint(scipy.sparse.eye(n), np.sin(np.linspace(1e-5, 3.3, n)) ** 3)
    result = cycloid.minimize(
        lambda x: (x @ stiffness @ x / 2 - x.mean(), stiffness @ x - 1 / n),
        np.zeros(n),
        jac=True,
        hess=lambda _: stiffness,
        constraints=obstacle,
        options={"maxfev": 20},
    )
    assert result.success, result.message
