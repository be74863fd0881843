"""Seeded random problems for the six models on the simplex, the orthant and the spectraplex.

Each case has its own objective and certificate in NumPy, which bracket the optimum independently of the engine.
CYCLOID_SEEDS=2000 runs more of them.
"""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
from scipy.special import xlogy

import cycloid
from cycloid import models

SEEDS = int(os.environ.get("CYCLOID_SEEDS", "200"))
MODES = {"reflect": "reflect", "periodic": "wrap", "zero": "constant"}


@dataclass
class Case:
    model: Any
    assess: Any
    """x -> (f(x), a bound on f(x) − f*)."""
    rounding: float
    """What rounding may do to `assess`."""


def degenerate(rng, matrix):
    """The matrix with some duplicate, nearly duplicate and empty columns, and duplicate rows."""
    rows, columns = matrix.shape
    for _ in range(rng.integers(4)):
        j, k = rng.integers(columns, size=2)
        matrix[:, j] = matrix[:, k] * rng.choice([0, 1, 1 + 1e-9, 1e-6])
    for _ in range(rng.integers(3)):
        matrix[rng.integers(rows)] = matrix[rng.integers(rows)]
    return matrix


def non_negative(rng, most_rows=120, most_columns=60):
    """A dense, sparse or smooth matrix with no empty row."""
    rows, columns = rng.integers(1, most_rows), rng.integers(1, most_columns)
    match rng.integers(3):
        case 0:
            matrix = rng.exponential(size=(rows, columns)) ** rng.uniform(0.1, 6)
        case 1:
            matrix = rng.random((rows, columns)) * (rng.random((rows, columns)) < rng.uniform(0.02, 0.4))
        case _:
            distances = rng.normal(size=(rows, 1)) - np.linspace(-3, 3, columns)
            matrix = np.exp(-((distances / rng.uniform(0.05, 3)) ** 2))
    matrix = degenerate(rng, matrix)
    empty = np.flatnonzero(matrix.max(axis=1) < 1e-30)
    matrix[empty, rng.integers(columns, size=len(empty))] = 1
    return matrix


def stored(rng, matrix):
    return [np.asarray, np.asfortranarray, scipy.sparse.csr_array, scipy.sparse.csc_array][rng.integers(4)](matrix)


def likelihood(matrix, shares):
    matrix, shares = matrix[shares > 0].astype(np.longdouble), shares[shares > 0] / shares.sum()
    return lambda x: (-shares @ np.log(matrix @ x), np.log((shares / (matrix @ x) @ matrix).max()))


def mixture(rng):
    matrix = non_negative(rng)
    matrix *= 10 ** rng.uniform(-8, 8, (rng.choice([1, len(matrix)]), 1))
    weights = 10 ** rng.uniform(0, rng.choice([0, 6]), len(matrix)) * 10 ** rng.uniform(-8, 8)
    absent = np.flatnonzero(rng.random(len(matrix) - 1) < rng.choice([0, 0.3]))
    weights[absent], matrix[absent[:2]] = 0, 0
    with np.errstate(divide="ignore"):
        log = rng.random() < 0.3
        model = models.Mixture(np.log(matrix) if log else stored(rng, matrix), weights=weights, log=log)
    return Case(model, likelihood(matrix, weights), 1e-14)


def portfolio(rng):
    shape = rng.integers(1, 200), rng.integers(1, 40)
    relatives = degenerate(rng, np.exp(10 ** rng.uniform(-8, 0) * rng.normal(size=shape)))
    relatives[relatives.max(axis=1) == 0, 0] = 1
    return Case(models.Portfolio(stored(rng, relatives)), likelihood(relatives, np.ones(shape[0])), 1e-15)


def design(rng):
    d = rng.integers(1, 9)
    rows = d + rng.choice([0, 1, 10, 150])
    plain = rng.normal(size=(rows, d)) if rng.random() < 0.5 else np.vander(np.linspace(-1, 1, rows), d)
    plain = np.vstack([plain, plain[: rng.integers(3)], np.zeros((rng.integers(3), d))])
    units = 10 ** rng.uniform(-8, 8, d)
    basis, triangle = np.linalg.qr(plain)
    offset = -2 * np.log(abs(np.diag(triangle) * units)).sum()

    def assess(x):
        information = basis.T @ (x[:, None] * basis)
        variances = np.einsum("ij,ji->i", basis, np.linalg.solve(information, basis.T))
        return offset - np.linalg.slogdet(information)[1], d * np.log(variances.max() / d)

    return Case(models.Design(stored(rng, plain * units)), assess, 1e-14 * (np.linalg.cond(plain) + 20 * d))


def photon_counts(rng, operator):
    """Counts of a sparse or a smooth object, and their background."""
    truth = rng.exponential(size=operator.shape[1]) * (rng.random(operator.shape[1]) < rng.choice([0.1, 1]))
    means = operator @ truth
    background = rng.choice([0, 0.5, 5])
    counts = rng.poisson(means * 10 ** rng.uniform(0, 4) / max(means.max(), 1e-300) + background).astype(float)
    counts[1:][rng.random(len(counts) - 1) < rng.choice([0, 0, 0.1])] = np.nan
    gain = 10 ** rng.uniform(-8, 8)
    return gain * counts, gain * background


def poisson(model, operator, counts, background, precision=1e-14):
    operator, counts = operator[~np.isnan(counts)], counts[~np.isnan(counts)]
    sums = operator.sum(axis=0)

    def assess(x):
        means = operator @ x.ravel() + background
        ratios = np.divide(counts, means, out=np.zeros_like(means), where=counts > 0)
        slopes = (1 - ratios) @ operator
        steepest = max(0, (-slopes[sums > 0] / sums[sums > 0]).max())
        return (means - counts + xlogy(counts, ratios)).sum(), slopes @ x.ravel() + counts.sum() * steepest

    return Case(model, assess, precision * (counts.sum() + background * len(counts)))


def poisson_inverse(rng):
    operator = non_negative(rng, 60, 30)
    operator *= 10 ** rng.uniform(-8, 8) * 10 ** rng.uniform(0, rng.choice([0, 6]), operator.shape[1])
    operator[operator < 1e-60 * operator.max()] = 0
    counts, background = photon_counts(rng, operator)
    model = models.PoissonInverse(stored(rng, operator), counts, background=background)
    return poisson(model, operator, counts, background)


def deconvolution(rng):
    dimensions, boundary = rng.integers(1, 4), rng.choice(list(MODES))
    shape = rng.integers(1, [40, 9, 5][dimensions - 1], dimensions)
    psf = rng.random(rng.integers(1, 6, dimensions)) ** 3 * 10 ** rng.uniform(-8, 8)
    psf[tuple(np.array(psf.shape) // 2)] = psf.max() * rng.uniform(1, 5)
    impulses = np.eye(shape.prod()).reshape(-1, *shape)
    operator = (
        scipy.ndimage.convolve(impulses, psf[None] / psf.sum(), mode=MODES[boundary]).reshape(len(impulses), -1).T
    )
    counts, background = photon_counts(rng, operator)
    model = models.Deconvolution(counts.reshape(shape), psf, background=background, boundary=boundary)
    # Under the rounding of the Fourier transform, each mean is held above 1e-12 of the mean count.
    return poisson(model, operator, counts, background, precision=2e-12)


def tomography(rng):
    levels, outcomes, field = rng.integers(1, 7), rng.integers(1, 80), [1, rng.choice([0, 1j])]
    roots = rng.normal(size=(outcomes, levels, rng.integers(1, 3), 2)) @ np.real_if_close(field)
    roots[rng.integers(outcomes)] = roots[0]
    roots[:, 1:][:, rng.random(levels - 1) < 0.1] = 0
    effects = roots @ roots.conj().transpose(0, 2, 1)
    counts = rng.poisson(effects[:, 0, 0].real * 10 ** rng.uniform(0, 5)) + np.eye(outcomes)[0]
    effects *= 10 ** (rng.uniform(-8, 8) + rng.uniform(-1, 1, (outcomes, 1, 1)))
    counts *= 10 ** rng.uniform(-8, 8)
    effects, counts = np.concatenate([effects, effects[:1]]), np.append(counts, 0)
    seen, shares = effects[counts > 0], counts[counts > 0] / counts.sum()
    total = effects.sum(axis=0)
    total *= levels / total.trace().real
    values, vectors = np.linalg.eigh(total)
    whitener = (vectors / np.sqrt(values.clip(1e-300)))[:, values > 1e-12]

    def assess(state):
        assert np.linalg.eigvalsh(state)[0] > -1e-12
        chances = np.einsum("kij,ji->k", seen, state).real / np.trace(total @ state).real
        ratios = whitener.conj().T @ np.tensordot(shares / chances, seen, 1) @ whitener
        return -shares @ np.log(chances), np.log(np.linalg.eigvalsh(ratios)[-1])

    return Case(models.Tomography(effects, counts), assess, 1e-15 * (100 + np.linalg.norm(whitener) ** 2))


MAKERS = [mixture, portfolio, design, poisson_inverse, deconvolution, tomography]


def check_gaps(case, result, best):
    """`fun` is the value at `x`, and no gap of the run is below the distance to a value that is known to be reached."""
    assert abs(result.fun - case.assess(result.x)[0]) <= case.rounding + 1e-13 * abs(result.fun)
    assert result.gap >= result.fun - best - case.rounding
    assert not (result.trace.gap < result.trace.fun - best - case.rounding).any()


@pytest.mark.filterwarnings("ignore:.*(NaN|PSF|starting value|determine the state)")
@pytest.mark.parametrize("make", MAKERS)
def test_auto_succeeds_only_at_the_optimum_and_no_gap_is_too_small(make):
    for seed in range(SEEDS):
        print("seed", seed)
        case = make(np.random.default_rng(seed))
        tol = 1e-6 if make in (poisson_inverse, deconvolution) else 1e-8
        result = cycloid.solve(case.model, tol=tol)
        assert result.success, result.message
        best, slack = case.assess(cycloid.solve(case.model, tol=1e-14, options={"maxiter": 3000}).x)
        check_gaps(case, result, best)
        slack = min(result.fun - best + slack, case.assess(result.x)[1], result.fun if tol > 1e-8 else np.inf)
        assert slack <= 10 * tol * max(1, abs(result.fun)) + 100 * case.rounding


@pytest.mark.filterwarnings("ignore:.*(NaN|PSF|starting value|determine the state)")
@pytest.mark.parametrize("method", ["gradient", "nesterov", "euler", "runge-kutta", "symplectic", "stochastic"])
@pytest.mark.parametrize("make", MAKERS)
def test_named_methods_descend_with_true_gaps(make, method):
    for seed in range(SEEDS // 40):
        print("seed", seed)
        case = make(np.random.default_rng(seed))
        best, _ = case.assess(cycloid.solve(case.model, tol=1e-14, options={"maxiter": 3000}).x)
        result = cycloid.solve(case.model, method=method, options={"maxiter": 300})
        check_gaps(case, result, best)
        assert result.fun - best <= 0.1 * (result.trace.fun[0] - best) + case.rounding
