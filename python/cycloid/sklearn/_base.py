"""What all the estimators share: their input, the solve and the margins."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import models
from .._core.arrays import Array, vector
from .._core.blocks import Blocks, aligned, compute, is_dask
from .._core.checks import non_negative
from .._fitting.solve import run
from .._result import Result
from .._settings import settings
from ..models._table import is_frame, require_one_index

# The gap bounds the square of the error in the coefficients, so they need it near rounding.
TOL = 1e-14
MAX_ITER = 10_000
ARRAYS = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}

Fitted = TypeVar("Fitted", bound="Estimator")


def fraction(value: Any, name: str) -> float:
    if non_negative(value, name) > 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def row_by_row(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Let a method that treats each row alone take a Dask collection, block by block."""

    @functools.wraps(method)
    def on_any(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        blocks = Blocks.of(X, "X")
        meta = method(self, _one_row(blocks))[:0]
        return blocks.map(functools.partial(_unless_empty, getattr(self, method.__name__), meta), meta=meta).to_array()

    return on_any


def _unless_empty(method: Callable[[Any], Any], empty: Array, block: Any) -> Any:
    return method(block) if block.shape[0] else empty


def gathered(score: Callable[..., Any]) -> Callable[..., Any]:
    """Let a score take Dask collections. Their predictions, targets and weights come to this process; X does not."""

    @functools.wraps(score)
    def on_any(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if not is_dask(X):
            return score(self, X, y, sample_weight)
        X, *vectors = aligned(X=X, y=y, sample_weight=sample_weight)
        y, weights = (one and np.concatenate(compute(one.each(np.asarray))) for one in vectors)
        stand_in = copy.copy(self)
        stand_in.predict = lambda _: self.predict(X).compute()
        return score(stand_in, X, y, weights)

    return on_any


def _as_numbers(block: Any, y: Any, weights: Any) -> Any:
    """To scikit-learn every column of a frame is a number, even one of a categorical type."""
    # Dask sorts a frame by its index, so its rows may not be in the places where the user left them.
    require_one_index(X=block, y=y, sample_weight=weights)
    return block.to_numpy(np.float32 if set(block.dtypes) == {np.dtype(np.float32)} else np.float64)


def _one_row(blocks: Blocks) -> Any:
    """A row of zeros with the same columns, from which scikit-learn learns their number and names."""
    meta = blocks.meta
    return (
        meta.astype(np.float64).reindex([0], fill_value=0)
        if hasattr(meta, "reindex")
        else np.zeros((1, *meta.shape[1:]))
    )


class Estimator(BaseEstimator):
    """Input, the solve and the margins, for any linear model."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_data(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> tuple[Any, Any, Any]:
        if is_dask(X):
            X, y, weights = aligned(X=X, y=y, sample_weight=sample_weight)
            validate_data(self, _one_row(X), **ARRAYS)
            if is_frame(X.meta):
                X = X.map(_as_numbers, y, weights, meta=np.empty(X.meta.shape))
            return X, y, weights
        X, y = validate_data(self, X, y, **ARRAYS, **checks)
        if sample_weight is None:
            return X, y, None
        weights = vector(
            np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight"
        )
        if weights.shape != (len(y),):
            raise ValueError(f"sample_weight has {len(weights)} entries, but X has {len(y)} rows")
        if not weights.any():
            raise ValueError("sample_weight is zero in every row; at least one weight must be positive")
        return X, y, weights

    def _warm_start(self, outputs: int) -> Array | None:
        """The last fit's coefficients and then its intercept, in a row for each output, if they still apply."""
        if not (getattr(self, "warm_start", False) and hasattr(self, "coef_")):
            return None
        coef = np.atleast_2d(self.coef_)
        if coef.shape != (outputs, self.n_features_in_):
            return None
        return np.column_stack([coef, np.broadcast_to(self.intercept_, outputs)])

    def _tolerance(self) -> Any:
        return self.tol

    def _options(self) -> dict[str, Any]:
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        return {"maxiter": getattr(self, "max_iter", None), "threads": threads, "progress": getattr(self, "verbose", 0)}

    def _solve(self, model: models.Regression, start: Array | None) -> Result:
        if start is not None:
            start = np.append(start[..., :-1], start[..., -1] if self.fit_intercept else [])
        chosen = settings("auto", None, self._tolerance(), None, self._options())
        result, interruption = run(model, start, chosen)
        chosen.finish()
        if interruption is not None:
            raise interruption
        if not result.success:
            warnings.warn(f"{result.reason}: {result.message}", ConvergenceWarning, stacklevel=3)
        return result

    def _margins(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **ARRAYS) @ self.coef_.T + self.intercept_


def gap_of(result: Result) -> float:
    return np.nan if result.gap is None else result.gap


def total_weight_of(weights: Any, y: Any) -> float:
    if isinstance(weights, Blocks):
        return float(sum(compute(weights.each(np.sum))))
    return float(y.shape[0] if weights is None else weights.sum())


def require_memory(X: Any, estimator: Any) -> None:
    """Cross-validation takes rows apart."""
    if is_dask(X):
        raise TypeError(f"{type(estimator).__name__} needs rows that are in memory, not a Dask collection")
