"""The regressions of the benchmarks: the shared files with known optima, and simulated tall and wide tables."""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.signal
import scipy.sparse
from scipy.special import logsumexp
from sklearn.datasets import load_svmlight_file

import cycloid
from cycloid import models

SHARED = Path(__file__).resolve().parents[2] / "shared"
KINDS = {"linear": models.Linear, "logistic": models.Logistic, "softmax": models.Softmax, "poisson": models.Poisson}


class Case(NamedTuple):
    name: str
    kind: str
    X: Any
    y: np.ndarray
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    offset: np.ndarray | None = None

    def solve(self, threads=1, **keywords):
        terms = {"l1": self.l1, "l2": self.l2, "positive": self.positive, "offset": self.offset}
        return cycloid.solve(KINDS[self.kind](self.X, self.y, **terms), options={"threads": threads}, **keywords)

    def objective(self, coef, intercept):
        """Computed here, so that every solver's answer is scored alike."""
        z = self.X @ np.transpose(coef) + intercept + (0 if self.offset is None else self.offset)
        losses = {
            "linear": lambda: (z - self.y) ** 2 / 2,
            "logistic": lambda: np.logaddexp(0, z) - self.y * z,
            "softmax": lambda: logsumexp(z, axis=1) - z[np.arange(len(z)), self.y],
            "poisson": lambda: np.exp(z) - self.y * z,
        }[self.kind]()
        return losses.mean() + self.l1 * abs(coef).sum() + self.l2 / 2 * (coef**2).sum()


def real():
    for problem in json.loads((SHARED / "reference" / "optima.json").read_text(encoding="utf-8"))["problems"]:
        if problem["model"] not in KINDS:
            continue
        path, terms = SHARED / "data" / problem["file"], dict(problem["options"])
        if path.suffix == ".svm":
            X, y = load_svmlight_file(path)
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        else:
            X = pd.read_csv(path)
            y = X.pop(problem["input"]["target"]).to_numpy()
            offset = np.log(X.pop("exposure").to_numpy()) if "offset" in problem["input"] else None
            X = np.ascontiguousarray(pd.get_dummies(X, drop_first=not terms), dtype=float)
            terms["offset"] = offset
        y = np.unique(y, return_inverse=True)[1] if problem["model"] in ("logistic", "softmax") else y.astype(float)
        yield Case(path.stem, problem["model"], X, y, **terms)


def targets(kind, z, rng):
    """For margins with a column for each of five classes."""
    return {
        "linear": lambda: z[:, 0] + rng.normal(size=len(z)),
        "logistic": lambda: 1 * (z[:, 0] > rng.logistic(size=len(z))),
        "softmax": lambda: np.argmax(z + rng.gumbel(size=z.shape), axis=1),
        "poisson": lambda: 1.0 * rng.poisson(np.exp(np.minimum(z[:, 0] / 3, 5))),
    }[kind]()


@functools.cache
def tall_table(rows=200_000, columns=100):
    """Neighbouring columns have correlation 0.9, their units run from 0.01 to 100, and their means are not zero."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X = X @ np.linalg.cholesky(0.9 ** abs(np.subtract.outer(*2 * [np.arange(columns)]))).T
    z = X @ (rng.normal(size=(columns, 5)) * (rng.random((columns, 5)) < 0.3))
    return (X + rng.normal(size=columns)) * 10 ** rng.uniform(-2, 2, columns), 2 * z / z.std(axis=0)


@functools.cache
def wide_table(rows=50_000, columns=100_000, length=100):
    """Like documents: the frequencies of the columns follow Zipf's law, and each row has length 1."""
    rng = np.random.default_rng(0)
    chances = 1 / (np.arange(columns) + 10)
    places = rng.choice(columns, (rows, length), p=chances / chances.sum()).astype(np.int32)
    rarity = np.log(places + 12.0)
    pointers = np.arange(0, rows * length + 1, length, dtype=np.int32)
    entries = rarity / np.linalg.norm(rarity, axis=1, keepdims=True)
    X = scipy.sparse.csr_matrix((entries.ravel(), rng.permutation(columns).astype(np.int32)[places].ravel(), pointers))
    X.sum_duplicates()
    z = X @ (rng.normal(size=(X.shape[1], 5)) * (rng.random((X.shape[1], 1)) < 0.02))
    return X, 2 * (z - z.mean(axis=0)) / z.std(axis=0)


def simulated(name, table, share):
    """Each loss with l2 = 1/rows, and with this share of the l1 that leaves no coefficient."""
    X, z = table
    for kind in KINDS:
        y = targets(kind, z, np.random.default_rng(1))
        observed = np.eye(5)[y] if kind == "softmax" else y
        yield Case(name, kind, X, y, l2=1 / len(y))
        yield Case(name, kind, X, y, l1=share * abs(X.T @ (observed - observed.mean(axis=0))).max() / len(y))


def other_shapes():
    """Correlated columns in equal units, and the indicators of categories."""
    rng = np.random.default_rng(0)
    for rows, columns in [(5000, 1000), (500, 10_000)]:
        X = scipy.signal.lfilter([0.6], [1, -0.8], rng.normal(size=(rows, columns))) + 0.5 * rng.normal(size=(rows, 1))
        z = X @ (rng.normal(size=(columns, 5)) * (rng.random((columns, 1)) < 20 / columns))
        yield from list(simulated(f"dense {rows:,} × {columns:,}", (X, 2 * z / z.std(axis=0)), 0.02))[:4]
    rows, sizes = 200_000, [2, 5, 12, 30, 50, 200, 700, 1000]
    places = np.column_stack([size * rng.random(rows) ** 3 for size in sizes]).astype(np.int32)
    places += np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    X = scipy.sparse.csr_matrix(
        (np.ones(places.size), places.ravel(), np.arange(rows + 1, dtype=np.int32) * len(sizes))
    )
    z = X @ rng.normal(size=(X.shape[1], 5))
    cases = simulated("indicators 200,000 × 2,000", (X, (z - z.mean(axis=0)) / z.std(axis=0)), 0.002)
    yield from (case for case in cases if case.kind in ("logistic", "poisson"))


def documents():
    """Far more words than documents, at a strong and a weak l1."""
    X, z = wide_table(4000, 131_097, 300)
    y = targets("logistic", z, np.random.default_rng(1))
    silencing = abs(X.T @ (y - y.mean())).max() / len(y)
    return (Case("sparse 4,000 × 131,097", "logistic", X, y, l1=share * silencing) for share in (0.1, 0.01))


GROUPS = {
    "real": real,
    "tall": lambda: simulated("dense 200,000 × 100", tall_table(), 1e-4),
    "other": other_shapes,
    "wide": lambda: simulated("sparse 50,000 × 100,000", wide_table(), 0.02),
    "text": documents,
}
