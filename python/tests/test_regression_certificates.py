"""Random and degenerate regressions: every success, gap and verdict of separation is checked by other means."""

import os
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from regression_cases import KINDS
from scipy.special import expit, log_softmax

import cycloid

SEEDS = int(os.environ.get("CYCLOID_SEEDS", "250"))
pytestmark = pytest.mark.filterwarnings("ignore")


class Case(NamedTuple):
    kind: str
    X: np.ndarray
    y: np.ndarray
    terms: dict


def draw(kind, rng):
    rows, columns = rng.choice([3, 12, 60, 300, 2500]), rng.choice([1, 2, 5, 15, 40])
    if rng.random() < 0.15:
        rows, columns = rng.choice([10, 60]), 400
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 3]) * rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < rng.choice([0.05, 0.3, 1, 1])
    z = X @ rng.normal(size=(columns, 3)) * rng.choice([0, 1, 4]) / max(X.std() * np.sqrt(columns), 1e-9)
    y = {
        "linear": (z[:, 0] + rng.choice([0, 1]) * rng.normal(size=rows)) * 10 ** rng.uniform(-8, 8),
        "logistic": 1 * (z[:, 0] > rng.logistic(size=rows)),
        "poisson": rng.poisson(np.exp(np.minimum(z[:, 0] / 2, 5) + rng.uniform(-2, 5))),
        "softmax": np.argmax(z + rng.gumbel(size=z.shape), axis=1),
    }[kind]
    y[:3] = y[:3] if kind == "linear" else [0, 1, 2 if kind == "softmax" else 1]
    X += rng.choice([0, 0, 100]) * (rng.random(columns) < 0.3)
    for _ in range(rng.integers(3)):
        X[:, rng.integers(columns)] = rng.choice([0, 1]) * X[:, 0] + rng.choice([0, 5])
    X *= 10 ** (rng.choice([0, 1, 4, 8]) * rng.uniform(-1, 1, columns))
    terms = {name: rng.choice([0, 10 ** rng.uniform(-6, 0)]) for name in ("l1", "l2")}
    terms |= {"intercept": rng.random() < 0.8, "positive": rng.random() < 0.2}
    terms["weights"] = (
        np.append([1, 1, 1], rng.choice([0, 1, 1, 20], rows - 3)) if rng.random() < 0.3 else np.ones(rows)
    )
    terms["offset"] = rng.choice([0, 1]) * rng.normal(size=(rows, 3) if kind == "softmax" else rows)
    return Case(kind, X, y, terms)


def loss(case, z):
    """The mean loss of the margins, and its slopes."""
    s, y = case.terms["weights"] / case.terms["weights"].sum(), case.y
    z = np.where(s[:, None] > 0, z + case.terms["offset"].reshape(len(y), -1), 0)
    if case.kind == "softmax":
        logs = log_softmax(z, axis=1)
        return -s @ logs[np.arange(len(y)), y], s[:, None] * (np.exp(logs) - np.eye(3)[y])
    z = z[:, 0]
    values, slopes = {
        "linear": lambda: ((z - y) ** 2 / 2, z - y),
        "logistic": lambda: (np.logaddexp(0, z * (1 - 2 * y)), expit(z) - y),
        "poisson": lambda: (np.exp(z) - y * z, np.exp(z) - y),
    }[case.kind]()
    return s @ values, (s * slopes)[:, None]


def standardised(case):
    centre = case.X.mean(axis=0) * case.terms["intercept"]
    scale = np.sqrt(((case.X - centre) ** 2).mean(axis=0))
    is_constant = scale <= 1e-12 * abs(centre)
    scale = np.where(is_constant, 1, scale)
    return (case.X - centre) / scale * ~is_constant, centre, scale


def improved(case, result):
    """The objective at the result, and the least that L-BFGS-B finds from there on split, standardised variables."""
    (A, centre, scale), terms = standardised(case), case.terms
    w, outputs = np.atleast_2d(result.coef), np.size(result.intercept)

    def objective(v):
        plus, minus = v[outputs:].reshape(2, *w.shape)
        value, slopes = loss(case, A @ (plus - minus).T + v[:outputs])
        coef = (plus - minus) / scale
        value += terms["l1"] * ((plus + minus) / scale).sum() + terms["l2"] / 2 * (coef**2).sum()
        smooth, corner = slopes.T @ A + terms["l2"] * coef / scale, terms["l1"] / scale
        return value, np.concatenate([slopes.sum(axis=0), (corner + smooth).ravel(), (corner - smooth).ravel()])

    start = np.concatenate([result.intercept + w @ centre, *np.maximum([w * scale, -w * scale], 0).reshape(2, -1)])
    bounds = [(None, None) if terms["intercept"] else (0, 0)] * outputs + [(0, None)] * w.size
    bounds += [(0, 0 if terms["positive"] else None)] * w.size
    options = {"ftol": 0, "gtol": 0, "maxfun": 60}
    return objective(start)[0], scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).fun


def is_separable(case):
    """Whether some direction harms no row and helps one, by a linear programme."""
    if case.kind == "linear" or case.terms["l1"] or case.terms["l2"]:
        return False
    kept = case.terms["weights"] > 0
    A, y = np.column_stack([standardised(case)[0], np.ones(len(kept))])[kept], case.y[kept]
    if case.kind == "softmax":
        pairs = [np.kron(np.eye(3)[label] - np.eye(3)[k], a) for a, label in zip(A, y, strict=True) for k in range(3)]
        gains = np.array(pairs)
    else:
        gains = A * (2 * y[:, None] - 1) if case.kind == "logistic" else np.vstack([-A, A[y > 0]])
    free = (0, 1) if case.terms["positive"] else (-1, 1)
    bounds = ([free] * case.X.shape[1] + [(-100, 100) if case.terms["intercept"] else (0, 0)]) * (
        gains.shape[1] // A.shape[1]
    )
    return scipy.optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=bounds).fun < -1e-5


def fit(kind, seed):
    rng = np.random.default_rng(seed)
    case = draw(kind, rng)
    store = [np.array, np.asfortranarray, scipy.sparse.csr_array, scipy.sparse.csc_array][rng.integers(4)]
    return case, cycloid.solve(KINDS[kind](store(case.X), case.y, **case.terms), options={"maxiter": 3000})


def check(case, result):
    """Returns whether the fit came to a conclusion, having checked that conclusion."""
    value, least = improved(case, result)
    rounding = 1e-11 * (abs(result.fun) + abs(result.trace.fun[0]))
    assert result.gap is None or value - least <= result.gap + rounding
    if result.reason in ("converged", "no-minimiser"):
        assert is_separable(case) == (result.reason == "no-minimiser"), result.message
    if result.success:
        assert abs(value - result.fun) <= rounding
        assert value - least <= 1e-8 * max(1, abs(value)) + rounding
        assert not (case.terms["positive"] and (result.coef < 0).any())
    return result.reason in ("converged", "no-minimiser")


@pytest.mark.parametrize("kind", KINDS)
def test_every_conclusion_is_true_and_nearly_every_fit_has_one(kind):
    concluded = 0
    for seed in range(SEEDS):
        print("seed", seed)
        concluded += check(*fit(kind, seed))
    assert concluded >= 0.98 * SEEDS


def test_separation_is_named_among_collinear_positive_coefficients():
    X = np.array([[-3.0, 2, 7], [0, 2, 7], [0, 2, 7]])
    result = cycloid.solve(KINDS["poisson"](X, [0, 2, 3], positive=True, intercept=False))
    assert result.reason == "no-minimiser"
    assert "column 0 singles out" in result.message
