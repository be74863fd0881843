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
