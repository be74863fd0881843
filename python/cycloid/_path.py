"""Regressions along a falling penalty."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from . import _native
from ._arrays import Array, vector
from ._result import Result
from ._settings import Options, count, settings
from ._solve import completed
from .models import Regression

__all__ = ["Path", "path"]

LONGEST = 10_000


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The fits along a path, in the order of their penalties.

    Attributes
    ----------
    l1, l2
        The penalties.
    results
        The result of each fit.
    deviance, standard_error
        With `cv`: the held-out deviance per row (for `Linear`, the mean squared error), and its standard error.
    best
        With `cv`: the place of the least of those.
    """

    l1: Array
    l2: Array
    results: list[Result]
    deviance: Array | None = None
    standard_error: Array | None = None
    best: int | None = None

    @property
    def coef(self) -> Array:
        """The coefficients of all fits, with the penalty as the first axis."""
        return np.array([result.coef for result in self.results])

    @property
    def intercept(self) -> Array:
        """Their intercepts."""
        return np.array([result.intercept for result in self.results])

    def __repr__(self) -> str:
        choice = "" if self.best is None else f", best at l1={self.l1[self.best]:.3g}, l2={self.l2[self.best]:.3g}"
        return f"Path({len(self.results)} fits{choice})"


def path(
    model: Regression,
    *,
    length: int = 50,
    l1: ArrayLike | None = None,
    l2: ArrayLike | None = None,
    cv: int | None = None,
    method: str = "auto",
    tol: float | None = None,
    options: Options = None,
) -> Path:
    """Fit a regression for many penalties, each fit starting from the one before.

    Parameters
    ----------
    model
        Its own l1 and l2 set the proportion of the two along the path, which is l1 alone if it has neither.
    length
        The number of penalties, from one that leaves no coefficient to one that hardly matters.
    l1, l2
        Your own penalties in place of those, strongest first. If only one is given, the model's other stays.
    cv
        The number of folds of a cross-validation. The option `seed` draws them.
    method, tol, options
        As for `solve`, for each fit.
    """
    if not isinstance(model, Regression):
        raise TypeError(f"a path needs a Linear, Logistic, Softmax or Poisson model, not {type(model).__name__}")
    chosen = settings(method, None, tol, None, options)
    if chosen.checkpoint is not None:
        raise ValueError("a checkpoint holds one fit, and so cannot serve a path")
    model = model._for_any_penalty()
    if l1 is None and l2 is None:
        if count(length, "length") > LONGEST:
            raise ValueError(f"a path may have at most {LONGEST} penalties, not {length}")
        penalties = _native.regression.penalties(model._engine, count(length, "length"), chosen.threads)
    else:
        first = vector(np.atleast_1d(model._terms.l1 if l1 is None else l1), "l1")
        second = vector(np.atleast_1d(model._terms.l2 if l2 is None else l2), "l2")
        if len(first) != len(second) and 1 not in (len(first), len(second)):
            raise ValueError(f"l1 has {len(first)} entries and l2 has {len(second)}")
        penalties = list(zip(*np.broadcast_arrays(first, second), strict=True))
    if not penalties:
        raise ValueError("there are no penalties to fit")
    folds = None if cv is None else count(cv, "cv")
    fits, verdict = _native.regression.path(model._engine, penalties, folds, chosen)
    chosen.finish()
    results = [completed(model, fit | {"l1": a, "l2": b}) for fit, (a, b) in zip(fits, penalties, strict=False)]
    failures = sum(not result.success for result in results) + (verdict[3] if verdict else 0)
    if failures:
        warnings.warn(f"{failures} of the fits along the path did not converge", OptimizeWarning, stacklevel=2)
    weights = np.array(penalties).T
    if verdict is None:
        return Path(weights[0], weights[1], results)
    return Path(weights[0], weights[1], results, np.array(verdict[0]), np.array(verdict[1]), verdict[2])
