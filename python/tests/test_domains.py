"""`auto` for the user's own function on the simplex, the orthant and the spectraplex, and quantum states."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import cycloid
from cycloid.models import Tomography

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
PROJECTORS = np.array([(np.eye(2) + sign * axis) / 2 for axis in PAULI for sign in (1, -1)])


def hermitian(rng, order, field):
    root = rng.normal(size=(order, order, 2)) @ field
    return (root + root.conj().T) / 2


def check(result, optimum):
    assert result.success
    assert result.fun == pytest.approx(optimum, rel=1e-7, abs=1e-9)
    assert (result.trace.gap >= result.trace.fun - optimum - 1e-14).all()


@pytest.mark.parametrize("temperature", [1, 0.05])
def test_entropy_on_the_simplex(temperature):
    costs = np.random.default_rng(0).normal(size=300)

    def free_energy(x):
        return costs @ x + temperature * x @ np.log(x), costs + temperature * (np.log(x) + 1)

    with np.errstate(divide="ignore", invalid="ignore"):
        result = cycloid.minimize(free_energy, np.full(300, 1 / 300), jac=True, domain="simplex", convex=True)
    check(result, -temperature * logsumexp(-costs / temperature))
    assert_allclose(result.x, softmax(-costs / temperature), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("start", [np.full(50, 0.02), np.eye(50)[0]])
def test_projection_on_the_simplex_has_exact_zeros(start, unit):
    target = np.random.default_rng(0).normal(size=50) / 4
    level = scipy.optimize.brentq(lambda level: (target - level).clip(0).sum() - 1, -9, 9, xtol=1e-16)
    nearest = (target - level).clip(0)

    def distance(x):
        return unit * np.sum((x - target) ** 2), 2 * unit * (x - target)

    result = cycloid.minimize(distance, start, jac=True, domain="simplex", convex=True)
    assert result.success
    assert result.gap >= result.fun - distance(nearest)[0]
    assert result.njev < 60
    assert_allclose(result.x, nearest, atol=1e-6)
    assert (result.x[nearest == 0] == 0).all()
    plain = cycloid.minimize(lambda x: distance(x)[0], start, domain="simplex")
    assert plain.success
    assert plain.gap is None
    assert_allclose(plain.x, nearest, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_least_squares_on_the_orthant(start, unit):
    rng = np.random.default_rng(0)
    matrix, target = rng.random((80, 40)) / unit, rng.random(80)

    def squares(x):
        assert (x >= 0).all()
        return np.sum((matrix @ x - target) ** 2), 2 * (matrix @ x - target) @ matrix

    result = cycloid.minimize(squares, np.full(40, start), jac=True, domain="orthant")
    assert result.success
    assert result.fun == pytest.approx(scipy.optimize.nnls(matrix, target)[1] ** 2, rel=1e-7)


@pytest.mark.parametrize("jac", [lambda x: 40 - 1 / x, None])
def test_a_function_that_is_infinite_on_the_boundary(jac):
    with np.errstate(divide="ignore"):
        result = cycloid.minimize(lambda x: np.sum(40 * x - np.log(x)), [0.5], jac=jac, domain="orthant")
    assert result.success
    assert result.fun == pytest.approx(4.688879454113936, rel=1e-8)


def test_a_function_that_falls_for_ever_is_reported():
    result = cycloid.minimize(lambda x: x[0] - x[1], [1, 1], jac=lambda x: np.array([1.0, -1]), domain="orthant")
    assert result.reason == "unbounded"


@pytest.mark.parametrize("field", [[1, 0], [1, 1j]])
def test_ground_and_gibbs_states(field):
    energy, start = hermitian(np.random.default_rng(0), 8, field), np.eye(8) / 8 * np.sum(field) ** 0
    levels = np.linalg.eigvalsh(energy)
    ground = cycloid.minimize(
        lambda x: (np.vdot(energy, x).real, energy), start, jac=True, domain="spectraplex", convex=True
    )
    check(ground, levels[0])

    def free_energy(x):
        values, vectors = np.linalg.eigh(x)
        slope = energy + (vectors * np.log(values)) @ vectors.conj().T
        return np.vdot(slope, x).real, slope

    gibbs = cycloid.minimize(free_energy, start, jac=True, domain="spectraplex", convex=True)
    check(gibbs, -logsumexp(-levels))
    assert_allclose(gibbs.x, scipy.linalg.expm(-energy) / np.exp(-levels).sum(), atol=1e-5)


@pytest.mark.parametrize(("domain", "start"), [("simplex", np.full(4, 0.25)), ("spectraplex", np.eye(4) / 4)])
def test_a_stationary_centre_is_not_taken_for_a_minimum(domain, start):
    result = cycloid.minimize(lambda x: (-np.vdot(x, x), -2 * x), start, jac=True, domain=domain)
    assert result.success
    assert result.gap is None
    assert result.fun == pytest.approx(-1, abs=1e-6)


def test_a_saddle_on_the_orthant_is_left():
    def saddle(x):
        a, b = x - 2
        return a**2 + (b**2 - 1) ** 2, np.array([2 * a, 4 * b * (b**2 - 1)])

    result = cycloid.minimize(saddle, [3, 2], jac=True, domain="orthant")
    assert result.success
    assert result.fun < 1e-10


def test_a_qubit_inside_the_bloch_sphere_has_the_observed_frequencies():
    result = cycloid.solve(Tomography(PROJECTORS, [70, 30, 25, 75, 60, 40]))
    assert_allclose(result.x, (np.eye(2) + np.tensordot([0.4, -0.5, 0.2], PAULI, 1)) / 2, atol=1e-6)


def test_impossible_frequencies_give_a_pure_state():
    result = cycloid.solve(Tomography(PROJECTORS, [100, 0, 100, 0, 100, 0]))
    check(result, -np.log((1 + 3**-0.5) / 2))
    assert_allclose(result.x, (np.eye(2) + PAULI.sum(axis=0) / 3**0.5) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("effects", "counts", "message"),
    [
        (PROJECTORS[:2], [1, -1], "count 1 is -1"),
        (PROJECTORS[:2], [0, 0], "positive, finite sum"),
        (PROJECTORS[:2], [1], "1 counts for 2 effects"),
        (PAULI, [1, 1, 1], "effect 0 has a negative eigenvalue"),
        ([np.eye(2), [[1, 1], [0, 1]]], [1, 1], "effect 1 is not Hermitian"),
        ([np.eye(2), np.zeros((2, 2))], [1, 1], "effect 1 is zero"),
        (np.eye(2), [1, 1], "stack of square matrices"),
    ],
)
def test_bad_measurements_are_named(effects, counts, message):
    with pytest.raises(ValueError, match=message):
        Tomography(effects, counts)


@pytest.mark.parametrize("exact", [True, False], ids=["gradient", "differences"])
@pytest.mark.parametrize("columns", [[0, 1, 3], [1, 2, 3], [1, 0, 2], [4, 3, 2]], ids=str)
def test_a_frame_of_other_eigenvectors_is_no_minimum(columns, exact):
    weights = np.outer([1, 2, 3, 4, 5], [3, 2, 1])
    jac = (lambda X: 2 * weights * X) if exact else None
    result = cycloid.minimize(lambda X: np.sum(weights * X**2), np.eye(5)[:, columns], jac=jac, domain="stiefel:p=3")
    assert result.success, result.message
    assert result.fun == pytest.approx(10)


@pytest.mark.parametrize(
    ("domain", "x0", "f", "least"),
    [
        ("stiefel:p=2", np.eye(4)[:, :2], lambda X: X[2, 0] * X[3, 1], -1),
        ("sphere", np.eye(3)[0], lambda x: x[1] * x[2], -0.5),
        (None, np.zeros(2), lambda x: x[0] * x[1] + (x[0] * x[1]) ** 2, -0.25),
    ],
)
def test_differences_leave_a_saddle_that_is_flat_along_every_variable(domain, x0, f, least):
    result = cycloid.minimize(f, x0, domain=domain)
    assert (result.success, result.fun) == (True, pytest.approx(least))
