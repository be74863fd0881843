"""Regressions at the edge of the arithmetic, against rational arithmetic or the same columns in a kinder basis."""

import os
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse

import cycloid
from cycloid import models

SEEDS = int(os.environ.get("CYCLOID_SEEDS", "250")) // 8
pytestmark = pytest.mark.filterwarnings("ignore")
rational = np.vectorize(Fraction, otypes=[object])
KINDS = {
    models.Linear: ({}, lambda rng, z: z + rng.choice([0.01, 1]) * rng.normal(size=len(z))),
    models.Logistic: ({}, lambda rng, z: z > rng.logistic(size=len(z))),
    models.Softmax: ({}, lambda rng, z: np.digitize(z + rng.logistic(size=len(z)), [-0.5, 0.5])),
    models.Poisson: ({}, lambda rng, z: rng.poisson(np.exp(z))),
    models.Gamma: ({}, lambda rng, z: rng.gamma(2, np.exp(z))),
    models.Tweedie: ({}, lambda rng, z: rng.gamma(rng.poisson(np.exp(z / 2)), np.exp(z / 2))),
    models.NegativeBinomial: ({"alpha": 0.5}, lambda rng, z: rng.negative_binomial(2, 2 / (2 + np.exp(z)))),
    models.Huber: ({"delta": 0.5}, lambda rng, z: z + rng.standard_t(2, len(z))),
}


def exact_fit(X, y):
    A = rational(np.c_[X, np.ones(len(y))])
    system = np.c_[A.T @ A, A.T @ rational(y)]
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system = system - np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


def polynomial(name):
    """Problems in the manner of NIST's linear sets: Wampler's quintics, a fine quadratic, and a tenth degree."""
    rng = np.random.default_rng(0)
    t, degree, noise = {
        "exact quintic": (np.arange(21.0), 5, 0),
        "noisy quintic": (np.arange(21.0), 5, 2e7),
        "quadratic": (np.tile(1.5e5 * np.arange(1, 21), 2), 2, 1e5),
        "tenth degree": (rng.uniform(-8.8, -3.1, 82), 10, 3e-3),
    }[name]
    X = t[:, None] ** np.arange(1, degree + 1)
    return X, (np.tanh(t + 6) / 10 + 0.85 if degree == 10 else 1 + X.sum(axis=1)) + noise * rng.normal(size=len(t))


@pytest.mark.parametrize("name", ["exact quintic", "noisy quintic", "quadratic", "tenth degree"])
def test_least_squares_has_the_digits_of_qr(name):
    X, y = polynomial(name)
    result, right, (q, r) = cycloid.solve(models.Linear(X, y)), exact_fit(X, y), np.linalg.qr(np.c_[X, np.ones(len(y))])
    ours, theirs = (abs(x / right - 1).max() for x in (result.x, scipy.linalg.solve_triangular(r, q.T @ y)))
    print(name, ours, theirs)
    assert result.success
    assert ours <= max(theirs, 1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_far_and_nearly_collinear_columns_earn_no_false_verdict(kind):
    """The columns are K·T + offset exactly, for kind columns K. The fit to K has the same least value."""
    (keywords, target), successes = KINDS[kind], 0
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        a, b, c = rng.normal(size=(3, 200))
        offset, distance = rng.choice([0, 10 ** rng.uniform(3, 15)]), rng.choice([1, 10 ** rng.uniform(-15, -4)])
        X = np.c_[a, a + distance * b, c + offset]
        K = np.c_[a, (rational(X[:, 1]) - rational(a)).astype(float) / distance, X[:, 2] - offset]
        y = target(rng, K @ [0.5, rng.choice([0, 0.7]), -0.4])
        penalty = rng.choice([{}, {}, {"l1": 0.01}, {"l2": 0.01}, {"bounds": {2: (-0.1, 1)}}])
        terms = keywords | penalty | {"unpenalised": [0, 1]}
        result = cycloid.solve(kind(X, y, **terms), options={"maxiter": 300})
        kinder = kind(K, y, **terms)
        least = cycloid.solve(kinder, tol=1e-13)
        error, context = result.fun - least.fun, (seed, offset, distance, penalty, result.message)
        assert least.success, context
        assert result.reason != "no-minimiser", context
        assert result.gap is None or result.gap >= error - 1e-13, context
        assert not result.success or (error < 2e-8 * max(1, abs(least.fun)) and (result.gap or 0) < 1e-7), context
        is_easy = offset < 1e10 and distance > 1e-9 and not ({"l1", "bounds"} & set(penalty) and distance < 1e-5)
        assert result.success or not is_easy, context
        successes += result.success
    print(kind, successes, "of", SEEDS)


@pytest.mark.parametrize("kind", KINDS)
def test_any_penalty_by_column_meets_its_optimality_conditions(kind):
    keywords, target = KINDS[kind]
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        width = rng.choice([4, 12, 150])
        X = rng.normal(size=(120, width)) * (rng.random((120, width)) < 0.7) * 10 ** rng.uniform(-1, 1, width)
        y, free = target(rng, X[:, :3] @ (0.4 / X[:, :3].std(axis=0))), np.arange(width) < rng.integers(3)
        l1, l2 = (
            weight * rng.uniform(0.5, 2, width) * ~free for weight in rng.choice([[0.03, 0], [0, 0.1], [0.01, 0.1]])
        )
        ends = [(-np.inf, np.inf)] * 6 + [(0, np.inf), (-0.02, 0.02), (-np.inf, -0.01), (0.01, 0.01)]
        bounds = np.array(ends)[rng.integers(rng.choice([1, 10]), size=width)]
        model = kind(scipy.sparse.csr_array(X) if seed % 2 else X, y, l1=l1, l2=l2, bounds=bounds, **keywords)
        result, rough = cycloid.solve(model, tol=1e-12), cycloid.solve(model, options={"maxiter": 2})
        slope = model.value_and_grad(result.x)[1][: result.coef.size].reshape(result.coef.shape)
        moved = np.sign(result.coef - slope) * np.maximum(abs(result.coef - slope) - l1, 0)
        assert result.success, (seed, result.message)
        assert abs(np.clip(moved, *bounds.T) - result.coef).max() < 1e-4, (seed, result.message)
        assert ((bounds[:, 0] <= result.coef) & (result.coef <= bounds[:, 1])).all()
        assert rough.gap is None or rough.gap >= rough.fun - result.fun, seed


@pytest.mark.parametrize("pure", [None, 0, 7], ids=["none", "baseline", "another"])
@pytest.mark.parametrize(("kind", "levels"), [(models.Logistic, 20_000), (models.Tweedie, 700)])
def test_one_level_among_many_is_separated_or_the_gap_is_proven(kind, levels, pure):
    level = np.arange(4 * levels) // 4
    y = np.tile([0, 1, 1, 0], levels) * (level != pure)
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(y)), "k": pd.Categorical(level)})
    result = cycloid.solve(kind(table, y))
    assert result.reason == ("converged" if pure is None else "no-minimiser"), result.message
    assert result.gap < 1e-8 if pure is None else pure == 0 or "column 'k=7' " in result.message


@pytest.mark.parametrize("is_separated", [False, True])
def test_separation_is_judged_without_a_hessian_too(is_separated):
    rng, first = np.random.default_rng(0), np.repeat(np.arange(4300), 4)
    first, second = np.tile(first, 2), np.tile(rng.permutation(first), 2)
    y = np.repeat([0, 1], len(first) // 2) * ~(is_separated & (second == 11))
    result = cycloid.solve(models.Logistic(pd.DataFrame({"a": first, "b": second}).astype("category"), y))
    assert result.reason == ("no-minimiser" if is_separated else "converged"), result.message


def test_one_huge_value_is_no_separation_and_a_leak_is_named():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(300, 9))).add_prefix("c")
    y = table.c0 > rng.logistic(size=300)
    leaked = cycloid.solve(models.Logistic(table, table.c8 > 0))
    assert leaked.reason == "no-minimiser"
    assert "column 'c8'" in leaked.message
    table.loc[y.argmax(), "c0"] = 1e12
    result, rest = (cycloid.solve(models.Logistic(table[kept], y[kept])) for kept in (y | ~y, table.c0 < 1e3))
    assert result.success
    assert abs(result.x - rest.x).max() < 1e-4


def test_columns_that_agree_but_for_rounding_give_a_fit_without_a_gap():
    a, b, y = np.random.default_rng(0).normal(size=(3, 100))
    exact, rounded = (cycloid.solve(models.Linear(np.c_[a, b, third], y)) for third in (2 * a, 0.1 * a + b))
    assert exact.success
    assert exact.gap < 1e-12
    assert "columns 0 and 2 are collinear" in exact.warnings[0]
    assert rounded.success
    assert rounded.gap is None
    assert rounded.fun == pytest.approx(exact.fun)


@pytest.mark.parametrize("kind", [models.Huber, models.Logistic, models.Gamma, models.NegativeBinomial])
def test_the_first_point_has_no_trace_of_a_column(kind):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 8)) + rng.normal(size=(150, 1))
        amounts = rng.gamma(2, np.exp(X[:, 0] / 2))
        y = {models.Logistic: amounts > 2, models.NegativeBinomial: rng.poisson(amounts)}.get(kind, amounts)
        path = cycloid.path(kind(X, y, offset=rng.normal(size=150) / 3), length=3)
        assert path.results[0].success
        assert path.coef.any(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("columns", [45, 60, 76])
def test_delta_keeps_the_scale_of_the_noise_when_most_rows_can_be_fitted_exactly(columns):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(80, columns))
    assert 0.3 < models.Huber(X, 3 * X[:, 0] + rng.normal(size=80)).delta < 4


def test_a_fit_that_dropped_no_rows_can_be_printed():
    result = cycloid.solve(models.Linear([[1.0], [2.0], [4.0]], [1.0, 3.0, 4.0]))
    assert "dropped_rows: {'total': 0, 'columns': {}}" in str(result)
