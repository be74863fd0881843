"""The shared regressions with known optima, as arguments of `cycloid.models`."""

import functools

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from cycloid import models

KINDS = {"linear": models.Linear, "logistic": models.Logistic, "softmax": models.Softmax, "poisson": models.Poisson}


@functools.cache
def _read(path):
    return load_svmlight_file(path) if path.suffix == ".svm" else pd.read_csv(path)


def arguments(shared, problem):
    """X, y and the keywords of one entry of reference/optima.json."""
    content, keywords = _read(shared / "data" / problem["file"]), dict(problem["options"])
    if isinstance(content, tuple):
        return *content, keywords
    X, y = content.drop(columns=problem["input"]["target"]), content[problem["input"]["target"]]
    if "offset" in problem["input"]:
        keywords["offset"] = np.log(X.pop("exposure").to_numpy())
    return X, y, keywords


def simulated(kind, rows=400, columns=5, seed=0, widest=1e3):
    """Correlated columns in units from 1e-3 to `widest`, away from zero."""
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    z = plain @ rng.normal(size=(columns, 3)) / columns
    y = {
        "linear": z[:, 0] + rng.normal(size=rows),
        "logistic": 1.0 * (z[:, 0] > rng.logistic(size=rows)),
        "poisson": rng.poisson(np.exp(z[:, 0])),
        "softmax": np.argmax(z + rng.gumbel(size=z.shape), axis=1),
    }[kind]
    return (plain + 3) * np.geomspace(1e-3, widest, columns), y
