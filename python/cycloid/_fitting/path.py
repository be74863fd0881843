"""Regressions along a falling penalty."""

import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .. import _native
from .._core.arrays import Array, vector
from .._core.checks import count
from .._result import Result
from .._settings import Options, settings
from ..models import Regression
from .solve import completed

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
        With `cv`: the place of the penalty that `cv_rule` chose.
    fold_deviance
        With `cv`: each fold's own deviances, with the fold as the first axis.
    standardize
        Whether the penalties weigh the features by their standard deviations.
    """

    l1: Array
    l2: Array
    results: list[Result]
    deviance: Array | None = None
    standard_error: Array | None = None
    best: int | None = None
    fold_deviance: Array | None = None
    standardize: bool = False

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
    cv: Any = None,
    cv_rule: str = "min",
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
        The number of penalties, from one that leaves no coefficient to one that hardly matters. Unless the
        model has `standardize=False` they weigh the features by their standard deviations, so units do not matter.
    l1, l2
        Your own penalties in place of those, strongest first. If only one is given, the model's other stays.
        They multiply a vector that the model was given.
    cv
        The folds of a cross-validation: their number, for the option `seed` to draw them; a label for each row; or a
        scikit-learn splitter, or the pairs of rows that one gives.
    cv_rule
        "min" chooses the least held-out deviance, and "1se" the strongest penalty within a standard error of it.
    method, tol, options
        As for `solve`, for each fit. As there, the `KeyboardInterrupt` of Ctrl-C has a `result`: the path so far.
    """
    if not isinstance(model, Regression):
        raise TypeError(f"a path needs a regression such as Linear or Logistic, not {type(model).__name__}")
    chosen = settings(method, None, tol, None, options)
    if chosen.checkpoint is not None:
        raise ValueError("a checkpoint holds one fit, and so cannot serve a path")
    model = model._for_any_penalty()
    penalties: int | list[tuple[float, float]]
    if l1 is None and l2 is None:
        if count(length, "length") > LONGEST:
            raise ValueError(f"a path may have at most {LONGEST} penalties, not {length}")
        penalties = count(length, "length")
    else:
        first = vector(np.atleast_1d(model._terms.l1 if l1 is None else l1), "l1")
        second = vector(np.atleast_1d(model._terms.l2 if l2 is None else l2), "l2")
        if len(first) != len(second) and 1 not in (len(first), len(second)):
            raise ValueError(f"l1 has {len(first)} entries and l2 has {len(second)}")
        penalties = list(zip(*np.broadcast_arrays(first, second), strict=True))
    fits, verdict, interruption = _native.regression.path(model._engine, penalties, _folds(model, cv), cv_rule, chosen)
    chosen.finish()
    results = [completed(model, fit) for fit in fits]
    failures = sum(not result.success for result in results) + verdict.pop("unconverged", 0)
    scores: dict[str, Any] = {name: value if name == "best" else np.array(value) for name, value in verdict.items()}
    traced = Path(
        np.array([result.l1 for result in results]),
        np.array([result.l2 for result in results]),
        results,
        standardize=any(result.standardize for result in results),
        **scores,
    )
    if interruption is not None:
        interruption.result = traced  # type: ignore[attr-defined]
        raise interruption
    if failures:
        warnings.warn(f"{failures} of the fits along the path did not converge", OptimizeWarning, stacklevel=2)
    return traced


def _folds(model: Regression, cv: Any) -> int | list[int] | list[tuple[list[int], list[int]]] | None:
    """The folds, over the rows that the engine has."""
    if cv is None or isinstance(cv, numbers.Real):
        return None if cv is None else count(cv, "cv")
    data, penalised = model._observations, model._penalised
    kept = data.kept(penalised, "cross-validation")
    if hasattr(cv, "get_n_splits"):
        # The splitter sees the rows that count, so its numbers are the engine's.
        target = data.rows(penalised).y
        return [(train.tolist(), test.tolist()) for train, test in cv.split(np.empty((len(kept), 1)), target)]
    if not isinstance(cv, Iterable):
        raise TypeError(f"cv must be a number, a label for each row or a splitter, not {cv!r:.60}")
    if not isinstance(cv, str) and not hasattr(cv, "shape"):
        cv = list(cv)
        if cv and isinstance(cv[0], (tuple, list)):
            given = np.shape(data.given["X"])[0]
            return [(_among(kept, train, given), _among(kept, test, given)) for train, test in cv]
    return data.codes(penalised, "cv", cv)


def _among(kept: Array, rows: ArrayLike, given: int) -> list[int]:
    """The places of some of the given rows among those that were kept."""
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= given)).any():
        raise ValueError(f"each split in cv must be a pair of lists of row numbers below {given}")
    return list(np.searchsorted(kept, rows[np.isin(rows, kept)]).tolist())
