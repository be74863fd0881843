"""Gamma, Tweedie and negative binomial regression against glum, and the cost of standard errors.

python benches/families.py [ROWS]
"""

import os
import sys
import warnings

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1"))

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from timing import timed

import cycloid
from cycloid import models

ACCURACY = 1e-8
FAMILIES = {
    "gamma": (models.Gamma, {}, "gamma"),
    "tweedie": (models.Tweedie, {"power": 1.5}, "tweedie(1.5)"),
    "negative-binomial": (models.NegativeBinomial, {"alpha": 0.5}, "negative.binomial(0.5)"),
}


def insurance(rows, rng):
    """Policies with five categories of 6 to 300 levels and four numbers, and the logarithm of each one's mean."""
    table, z = pd.DataFrame(), np.zeros(rows)
    for name, levels in {"area": 6, "body": 13, "region": 22, "age": 60, "model": 300}.items():
        shares = 1 / np.arange(3, levels + 3)
        codes = rng.choice(levels, rows, p=shares / shares.sum())
        table[name], z = pd.Categorical(codes), z + rng.normal(0, 0.2, levels)[codes]
    for name, unit in {"value": 1e4, "power": 30, "density": 1e3, "bonus": 15}.items():
        standard = rng.normal(size=rows)
        table[name], z = unit * (standard + 4), z + 0.15 * standard
    return table, z


def dense(rows, rng):
    X = rng.normal(size=(rows // 10, 50)) + rng.normal(size=(rows // 10, 1))
    return X, X @ rng.normal(0, 0.05, 50)


def target(family, z, rng):
    if family == "gamma":
        return rng.gamma(2, 500 * np.exp(z))
    if family == "tweedie":
        return rng.gamma(rng.poisson(0.1 * np.exp(z / 2)), 1000 * np.exp(z / 2))
    return rng.negative_binomial(2, 2 / (2 + 0.3 * np.exp(z)))


def compare(name, X, y, family):
    kind, keywords, theirs = FAMILIES[family]
    ours, result = timed(lambda: cycloid.solve(kind(X, y, **keywords)))
    model = kind(X, y, **keywords)
    for tol in 10.0 ** -np.arange(2, 9):
        peer = GeneralizedLinearRegressor(family=theirs, link="log", alpha=0, drop_first=True, gradient_tol=tol)
        seconds, peer = timed(lambda peer=peer: peer.fit(X, y))
        if model.value_and_grad(np.r_[peer.coef_, peer.intercept_])[0] - result.fun <= ACCURACY * max(
            1, abs(result.fun)
        ):
            break
    assert result.success
    print(f"| {name} | {family} | {ours:.2f} | {seconds:.2f} | {tol:.0e} | {seconds / ours:.1f} |", flush=True)


def main(rows):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1500))
    model = models.Linear(X, rng.normal(size=3000))
    result, gram = cycloid.solve(model), X.T @ X
    ours, theirs = timed(lambda: model.inference(result))[0], timed(lambda: np.linalg.inv(gram))[0]
    print(f"Standard errors of 3000 × 1500 take {ours:.2f} s, {ours / theirs:.1f} times NumPy's inverse.\n")
    print("| Data | Family | cycloid, s | glum, s | Its tolerance | Ratio |\n|---|---|---|---|---|---|")
    for make in dense, insurance:
        X, z = make(rows, rng)
        for family in FAMILIES:
            compare(f"{make.__name__}, {len(z):,} rows", X, target(family, z, rng), family)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
