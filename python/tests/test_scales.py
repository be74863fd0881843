"""Success means the optimum, in any units and at any precision of f."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der
from scipy.spatial.distance import pdist, squareform

import cycloid

sys.path.append(str(Path(__file__).resolve().parents[2] / "benches"))
from units_cases import Case


def test_problems_in_awkward_units_end_in_true_successes():
    failures = []
    for seed in range(5000, 5150):
        case = Case(seed)
        result = case.solve(cycloid.minimize, options={"maxfev": 20_000})
        assert case.is_solved(result.x) or not result.success, seed
        failures += [] if result.success else [seed]
    assert len(failures) <= 3


@pytest.mark.parametrize("exact", [True, False])
def test_a_lifetime_in_seconds_beside_a_date(exact):
    hours = np.linspace(-3, 3, 40)
    truth, unit = np.array([4e-8, 2460310.25]), np.array([1e-8, 1 / 24])

    def fun(p):
        height, shift = p[0] / unit[0], (p[1] - truth[1]) / unit[1]
        bump = np.exp(-((hours - shift) ** 2))
        miss = height * bump - 4 * np.exp(-(hours**2))
        gradient = 2 * np.array([miss @ bump, miss @ (2 * height * (hours - shift) * bump)]) / unit
        return (0.1 + miss @ miss, gradient) if exact else 0.1 + miss @ miss

    result = cycloid.minimize(fun, truth + [-1.5, 0.6] * unit, jac=exact)
    assert result.success
    assert_allclose((result.x - truth) / unit, 0, atol=1e-4)


@pytest.mark.parametrize("jac", [None, rosen_der])
@pytest.mark.parametrize("form", ["{:.4f}", "{:.6g}"])
def test_printed_values_reach_the_optimum_and_blame_no_gradient(form, jac):
    result = cycloid.minimize(lambda x: float(form.format(rosen(x) + 7)), [-1.2, 1], jac=jac)
    assert result.success
    assert rosen(result.x) < 2e-4


def test_noisy_values_are_differenced_above_their_noise():
    rng = np.random.default_rng(0)
    result = cycloid.minimize(lambda x: np.sum((x - [3, -2]) ** 2) + 1e-5 * rng.normal(), [0.0, 0.0])
    assert_allclose(result.x, [3, -2], atol=2e-2)


def test_a_variable_that_never_changes_f_is_named():
    result = cycloid.minimize(lambda x: (x[0] - 1) ** 2, [0.0, 0.0])
    assert not result.success
    assert "variable 1" in result.message
    assert result.x[0] == pytest.approx(1)
    assert cycloid.minimize(lambda x: (x[0] - 1) ** 2, [0.0, 0.0], bounds=[(None, None), (0, 0)]).success


def test_a_variable_that_is_idle_at_first_is_not_thrown_far():
    def fun(p):
        return sum((p[0] * math.exp(-p[1] * t) - 2 * math.exp(-t)) ** 2 for t in (0, 0.5, 1))

    assert_allclose(cycloid.minimize(fun, [0.0, 0.0]).x, [2, 1], atol=1e-4)


def test_overlapping_atoms_stay_one_cluster():
    def energy(x):
        atoms = x.reshape(-1, 3)
        squares = pdist(atoms, "sqeuclidean")
        pull = squareform(12 * (squares**-4 - squares**-7))
        return np.sum(squares**-6 - 2 * squares**-3), (pull.sum(axis=1)[:, None] * atoms - pull @ atoms).ravel()

    starts = np.random.default_rng(0).uniform(0, 2, (15, 21))
    energies = [cycloid.minimize(energy, start, jac=True).fun for start in starts]
    # Seven atoms have four minima, from −16.505 to −15.533. Six alone have −12.712 at best.
    assert sum(energy < -15.5 for energy in energies) >= 12
