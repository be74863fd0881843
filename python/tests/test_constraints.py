"""SciPy's constraints, on problems and optima from Hock and Schittkowski's collection (1981)."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy import log, sin, sqrt
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import cycloid

INF = np.inf
# number: (f, equations, inequalities ≥ 0, bounds, start, optimum), with the variables as separate arguments.
HOCK_SCHITTKOWSKI = {
    6: (lambda a, b: (1 - a) ** 2, lambda a, b: [10 * (b - a**2)], None, None, [-1.2, 1], 0),
    7: (lambda a, b: log(1 + a**2) - b, lambda a, b: [(1 + a**2) ** 2 + b**2 - 4], None, None, [2, 2], -sqrt(3)),
    10: (lambda a, b: a - b, None, lambda a, b: [-3 * a**2 + 2 * a * b - b**2 + 1], None, [-10, 10], -1),
    14: (
        lambda a, b: (a - 2) ** 2 + (b - 1) ** 2,
        lambda a, b: [a - 2 * b + 1],
        lambda a, b: [1 - a**2 / 4 - b**2],
        None,
        [2, 2],
        9 - 2.875 * sqrt(7),
    ),
    21: (lambda a, b: a**2 / 100 + b**2 - 100, None, lambda a, b: [10 * a - b - 10], ([2, -50], 50), [-1, -1], -99.96),
    26: (
        lambda a, b, c: (a - b) ** 2 + (b - c) ** 4,
        lambda a, b, c: [(1 + b**2) * a + c**4 - 3],
        None,
        None,
        [-2.6, 2, 2],
        0,
    ),
    35: (
        lambda a, b, c: 9 - 8 * a - 6 * b - 4 * c + 2 * a**2 + 2 * b**2 + c**2 + 2 * a * b + 2 * a * c,
        None,
        lambda a, b, c: [3 - a - b - 2 * c],
        (0, INF),
        [0.5] * 3,
        1 / 9,
    ),
    39: (lambda a, b, c, d: -a, lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2], None, None, [2] * 4, -1),
    40: (
        lambda a, b, c, d: -a * b * c * d,
        lambda a, b, c, d: [a**3 + b**2 - 1, a**2 * d - c, d**2 - b],
        None,
        None,
        [0.8] * 4,
        -0.25,
    ),
    43: (
        lambda a, b, c, d: a**2 + b**2 + 2 * c**2 + d**2 - 5 * a - 5 * b - 21 * c + 7 * d,
        None,
        lambda a, b, c, d: [
            8 - a**2 - b**2 - c**2 - d**2 - a + b - c + d,
            10 - a**2 - 2 * b**2 - c**2 - 2 * d**2 + a + d,
            5 - 2 * a**2 - b**2 - c**2 - 2 * a + b + d,
        ],
        None,
        [0] * 4,
        -44,
    ),
    63: (
        lambda a, b, c: 1000 - a**2 - 2 * b**2 - c**2 - a * b - a * c,
        lambda a, b, c: [8 * a + 14 * b + 7 * c - 56, a**2 + b**2 + c**2 - 25],
        None,
        (0, INF),
        [2] * 3,
        961.7151721,
    ),
    65: (
        lambda a, b, c: (a - b) ** 2 + (a + b - 10) ** 2 / 9 + (c - 5) ** 2,
        None,
        lambda a, b, c: [48 - a**2 - b**2 - c**2],
        ([-4.5, -4.5, -5], [4.5, 4.5, 5]),
        [-5, 5, 0],
        0.9535288567,
    ),
    71: (
        lambda a, b, c, d: a * d * (a + b + c) + c,
        lambda a, b, c, d: [a**2 + b**2 + c**2 + d**2 - 40],
        lambda a, b, c, d: [a * b * c * d - 25],
        (1, 5),
        [1, 5, 5, 1],
        17.0140173,
    ),
    77: (
        lambda a, b, c, d, e: (a - 1) ** 2 + (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 2 * sqrt(2), b + c**4 * d**2 - 8 - sqrt(2)],
        None,
        None,
        [2] * 5,
        0.24150513,
    ),
    100: (
        lambda a, b, c, d, e, f, g: sum(
            [(a - 10) ** 2, 5 * (b - 12) ** 2, c**4, 3 * (d - 11) ** 2, 10 * e**6, 7 * f**2, g**4],
            -4 * f * g - 10 * f - 8 * g,
        ),
        None,
        lambda a, b, c, d, e, f, g: [
            127 - 2 * a**2 - 3 * b**4 - c - 4 * d**2 - 5 * e,
            282 - 7 * a - 3 * b - 10 * c**2 - d + e,
            196 - 23 * a - b**2 - 6 * f**2 + 8 * g,
            -4 * a**2 - b**2 + 3 * a * b - 2 * c**2 - 5 * f + 11 * g,
        ],
        None,
        [1, 2, 0, 4, 0, 1, 1],
        680.6300573,
    ),
}


def derivative(f):
    """Exact, by the complex step."""
    return lambda x: np.transpose([np.imag(f(*(x + step))) / 1e-30 for step in 1e-30j * np.eye(x.size)])


@pytest.mark.parametrize("exact", [True, False], ids=["derivatives", "differences"])
@pytest.mark.parametrize("number", HOCK_SCHITTKOWSKI)
def test_published_optima(number, exact):
    f, equations, inequalities, bounds, start, optimum = HOCK_SCHITTKOWSKI[number]
    constraints = [
        {"type": kind, "fun": lambda x, c=c: c(*x), "jac": derivative(c) if exact else None}
        for kind, c in [("eq", equations), ("ineq", inequalities)]
        if c
    ]
    jac, bounds = derivative(f) if exact else None, bounds and Bounds(*bounds)
    result = cycloid.minimize(lambda x: f(*x), start, jac=jac, bounds=bounds, constraints=constraints)
    assert result.success, result.message
    assert result.fun == f(*result.x) == pytest.approx(optimum, abs=1e-6)
    assert result.violation < 1e-6


def squared(x):
    return np.sum(x**2), 2 * x


@pytest.mark.parametrize(
    "constraint",
    [
        LinearConstraint([1, 2], 5, INF),
        LinearConstraint(scipy.sparse.csr_array([[1, 2]]), 5, 7),
        NonlinearConstraint(lambda x: x @ [1, 2], 5, 5),
        NonlinearConstraint(lambda x: x @ [1, 2], 5, INF, jac=lambda x: scipy.sparse.csr_array([[1, 2]])),
        {"type": "ineq", "fun": lambda x, b: x @ [1, 2] - b, "jac": lambda x, b: [1, 2], "args": (5,)},
    ],
)
def test_every_form_gives_the_point_and_its_multiplier(constraint):
    direct = cycloid.minimize(squared, [0, 0], jac=True, constraints=constraint)
    inactive = LinearConstraint(np.eye(2), ub=9)
    wrapped = scipy.optimize.minimize(
        squared, [0, 0], jac=True, constraints=[constraint, inactive], method=cycloid.scipy_method
    )
    assert_allclose([direct.x, wrapped.x], [[1, 2], [1, 2]], atol=1e-6)
    assert_allclose(direct.multipliers, [2], atol=1e-5)
    assert_allclose(wrapped.multipliers, [2, 0, 0], atol=1e-5)
    assert [list(part) for part in wrapped.v] == [[-wrapped.multipliers[0]], [0, 0]]


@pytest.mark.parametrize(
    ("constraint", "slope"),
    [
        (LinearConstraint(np.ones(3), 1, 1), 1),
        (LinearConstraint(np.full(3, 2), 2, 2), 2),
        (LinearConstraint(-np.ones(3), -1, -1), -1),
    ],
)
@pytest.mark.parametrize("region", [{"bounds": [(0, 1)] * 3}, {"bounds": (0, None)}, {"domain": "orthant"}])
def test_the_simplex_is_recognised(constraint, slope, region):
    def fun(x):
        assert x.sum() == pytest.approx(1, abs=1e-12)
        return squared(x - [0.9, 0.5, -1])

    result = cycloid.minimize(fun, [0, 0, 3], jac=True, constraints=constraint, convex=True, **region)
    assert result.gap < 1e-7
    assert_allclose(result.x, [0.7, 0.3, 0], atol=1e-4)
    assert_allclose(result.multipliers, [-0.4 / slope], atol=1e-4)


@pytest.mark.parametrize(
    ("constraint", "upper", "answer"),
    [
        (LinearConstraint([1, 1], 1, 1), [0.3, 1], [0.3, 0.7]),
        (LinearConstraint([1, 1], 2, 2), INF, [1, 1]),
        (LinearConstraint([1, 1], ub=1), INF, [0, 0]),
        (LinearConstraint([1, 2], 1, 1), INF, [0.2, 0.4]),
        (NonlinearConstraint(lambda x: x @ (x * [1, 4]), 1, 1), INF, [0, 0.5]),
    ],
)
def test_look_alikes_of_the_simplex(constraint, upper, answer):
    result = cycloid.minimize(squared, [0.2, 0.6], jac=True, bounds=Bounds(0, upper), constraints=constraint)
    assert_allclose(result.x, answer, atol=1e-4)


@pytest.mark.parametrize(
    "keywords",
    [
        {"constraints": [LinearConstraint([1, 1], ub=1), LinearConstraint([1, 1], lb=2)]},
        {"constraints": {"type": "eq", "fun": lambda x: x @ x + 1}},
        {"constraints": LinearConstraint([1, 1], lb=3), "bounds": (0, 1)},
    ],
)
def test_infeasible_constraints_are_reported(keywords):
    result = cycloid.minimize(squared, [1, 0], jac=True, **keywords)
    assert (result.success, result.reason) == (False, "infeasible")
    assert result.violation >= 0.49


def test_ctrl_c_inside_a_constraint_keeps_a_point():
    calls = iter(range(12))

    def constraint(x):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return x @ x - 1

    with pytest.raises(KeyboardInterrupt) as caught:
        cycloid.minimize(squared, [3, 1], jac=True, constraints={"type": "eq", "fun": constraint})
    assert caught.value.result.reason == "interrupted"


@pytest.mark.parametrize(
    ("constraint", "error", "words"),
    [
        (np.sum, TypeError, "constraint 0 must be"),
        ({"type": "le", "fun": np.sum}, ValueError, "'eq' or 'ineq'"),
        (LinearConstraint([1, 1, 1], 0, 1), ValueError, "3 columns"),
        (LinearConstraint([1, 1], 2, 1), ValueError, "constraint 0"),
        (NonlinearConstraint(np.sum, [0, 0], 1), ValueError, "1 values, but 2 lower"),
        (NonlinearConstraint(np.sum, 5, 5, jac=lambda x: np.ones(3)), ValueError, "Jacobian of constraint 0"),
    ],
)
def test_bad_constraints_are_named(constraint, error, words):
    with pytest.raises(error, match=words):
        cycloid.minimize(squared, [1, 0], jac=True, constraints=constraint)


def test_multipliers_follow_slsqp_when_it_is_named():
    rules = [
        NonlinearConstraint(lambda x: x[:2], [1, -INF], [1, -2]),
        LinearConstraint(np.eye(5)[2:4], [3, -9], [9, -4]),
        {"type": "eq", "fun": lambda x: x[4] - 5},
    ]
    with pytest.warns(scipy.optimize.OptimizeWarning, match="Equality and inequality"):
        theirs = scipy.optimize.minimize(squared, np.zeros(5), jac=True, constraints=rules, method="SLSQP")
    ours = cycloid.minimize(squared, np.zeros(5), jac=True, constraints=rules, method="SLSQP")
    assert_allclose(ours.multipliers, theirs.multipliers, atol=1e-5)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_a_library_differentiates_constraints_in_double_precision(library):
    pytest.importorskip(library)
    plain = []

    def in_numpy(x):
        plain.append(np.asarray(x))
        return 10 - plain[-1][0]

    rules = [{"type": "ineq", "fun": lambda x: 2 - (x * x).sum()}, {"type": "ineq", "fun": in_numpy}]
    result = cycloid.minimize(lambda x: -x[0] - 7 * x[1], [0.0, 0.0], jac=library, constraints=rules)
    assert_allclose(result.x, [0.2, 1.4], atol=1e-6)
    assert result.violation < 1e-9
    assert {x.dtype for x in plain} == {np.dtype(float)}


def test_a_function_is_called_only_where_the_run_goes():
    """It would pass for a plain sum at any point of the unit box."""
    rule = {"type": "eq", "fun": lambda x: x[0] + x[1] - 1 - 0.9 * max(x[0] - 1, 0) ** 2}
    result = cycloid.minimize(lambda x: (x[0] - 3) ** 2, [3.0, 0.0], bounds=(0, None), constraints=rule)
    assert_allclose(result.x, [3, 1.6], atol=1e-5)


def test_products_with_the_hessian_save_calls():
    curvatures = np.geomspace(1, 1e3, 20)
    keywords = {"jac": lambda x: curvatures * x, "constraints": LinearConstraint(np.ones(20), 1, 1), "convex": True}
    plain, helped = (
        cycloid.minimize(lambda x: curvatures @ x**2 / 2, np.ones(20), hessp=hessp, **keywords)
        for hessp in (None, lambda x, v: curvatures * v)
    )
    assert_allclose(helped.x, 1 / curvatures / np.sum(1 / curvatures), atol=1e-5)
    assert helped.nfev < 0.75 * plain.nfev
