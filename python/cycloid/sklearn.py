"""scikit-learn estimators that run on cycloid, with scikit-learn's parameters, penalties and attributes.

Features need no scaling. Parameters that only steer scikit-learn's own solvers are accepted and have no effect.
`tol` is cycloid's relative duality gap, and its default is tight enough to settle the coefficients too.
`dual_gap_` is a proven bound on the distance from the optimum, in the objective whose loss is a mean; it is NaN where
there is none. `n_jobs` is the number of threads, by default one for each core. X and y may be Dask collections, and
predictions from those are Dask arrays.
"""

import functools
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from scipy.special import log_softmax, softmax

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("cycloid.sklearn needs scikit-learn: pip install 'cycloid[sklearn]'") from error
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import models
from ._arrays import Array, vector
from ._blocks import Blocks, aligned, compute, is_dask
from ._result import Result
from ._settings import non_negative, settings
from ._solve import run
from .models._partitions import tally
from .models._table import is_frame, require_one_index

__all__ = ["ElasticNet", "Lasso", "LogisticRegression", "PoissonRegressor", "Ridge"]

# The gap bounds the square of the error in the coefficients, so they need it near rounding.
TOL = 1e-14
MAX_ITER = 10_000
ARRAYS = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}

Fitted = TypeVar("Fitted", bound="_Estimator")


def _fraction(value: Any, name: str) -> float:
    if non_negative(value, name) > 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def _row_by_row(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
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


def _gathered(score: Callable[..., Any]) -> Callable[..., Any]:
    """Let a score take Dask collections. Their predictions, targets and weights come to this process; X does not."""

    @functools.wraps(score)
    def on_any(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if not is_dask(X):
            return score(self, X, y, sample_weight)
        X, *vectors = aligned(X=X, y=y, sample_weight=sample_weight)
        y, weights = (one and np.concatenate(compute(one.each(np.asarray))) for one in vectors)
        return score(SimpleNamespace(**vars(self), predict=lambda _: self.predict(X).compute()), X, y, weights)

    return on_any


def _as_numbers(block: Any, y: Any, weights: Any) -> Any:
    """To scikit-learn every column of a frame is a number, even one of a categorical type."""
    # Dask sorts a frame by its index, so its rows may not be in the places where the user left them.
    require_one_index(X=block, y=y, sample_weight=weights)
    return block.to_numpy(np.float32 if set(block.dtypes) == {np.dtype(np.float32)} else np.float64)


def _places(classes: Array, y: Any) -> Array:
    return np.searchsorted(classes, np.ravel(y))


def _one_row(blocks: Blocks) -> Any:
    """A row of zeros with the same columns, from which scikit-learn learns their number and names."""
    meta = blocks.meta
    return (
        meta.astype(np.float64).reindex([0], fill_value=0)
        if hasattr(meta, "reindex")
        else np.zeros((1, *meta.shape[1:]))
    )


class _Estimator(BaseEstimator):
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

    def _solve(self, model: models.Regression, start: Array | None) -> Result:
        if start is not None:
            start = np.append(start[..., :-1], start[..., -1] if self.fit_intercept else [])
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        options = {"maxiter": self.max_iter, "threads": threads, "progress": getattr(self, "verbose", 0)}
        chosen = settings("auto", None, self.tol, None, options)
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


def _gap(result: Result) -> float:
    return np.nan if result.gap is None else result.gap


def _total(weights: Any, y: Any) -> float:
    if isinstance(weights, Blocks):
        return float(sum(compute(weights.each(np.sum))))
    return float(y.shape[0] if weights is None else weights.sum())


def _class_weights(factors: Array, y: Any, weights: Any) -> Any:
    """The weight of each row, times the factor of its class."""
    if isinstance(y, Blocks):
        return y.map(functools.partial(_class_weights, factors), weights, meta=factors)
    return factors[y] if weights is None else factors[y] * np.ravel(weights)


def _column(y: Any, column: int) -> Any:
    if isinstance(y, Blocks):
        return y.map(functools.partial(_column, column=column), meta=np.empty(0))
    return np.asarray(y)[:, column]


class LogisticRegression(ClassifierMixin, _Estimator):
    """Minimises C·Σ sᵢ lossᵢ + l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖², multinomial for more than two classes.

    `penalty` is the older spelling: "l1" and "l2" override `l1_ratio`, and None removes the penalty, as `C=inf` does.
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = TOL,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _penalties(self, total_weight: float) -> dict[str, Any]:
        ratios = {"elasticnet": self.l1_ratio or 0.0, "l1": 1.0, "l2": 0.0, None: 0.0}
        if self.penalty not in ratios:
            raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {self.penalty!r}")
        if non_negative(self.C, "C") == 0:
            raise ValueError("C must be positive, not 0")
        strength = 1 / (self.C * total_weight) if self.penalty and total_weight > 0 else 0.0
        ratio = _fraction(ratios[self.penalty], "l1_ratio")
        return {"l1": strength * ratio, "l2": strength * (1 - ratio)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegression":
        """Fit to the labels `y`. A class whose rows all have weight 0 is absent."""
        X, y, weights = self._training_data(X, y, sample_weight)
        if is_dask(X):
            classes, totals = tally(y, weights)
            y = y.map(functools.partial(_places, classes), meta=np.empty(0, np.intp))
        else:
            check_classification_targets(y)
            classes, y = np.unique(y, return_inverse=True)
            totals = np.bincount(y, weights)
        present = totals != 0
        if self.class_weight is not None:
            factors = np.zeros(len(classes))
            factors[present] = compute_class_weight(
                self.class_weight, classes=classes[present], y=classes[present], sample_weight=totals[present]
            )
            weights = _class_weights(factors, y, weights)
            totals = totals * factors
        classes = classes[totals != 0]
        if len(classes) < 2:
            raise ValueError(f"at least two classes are needed, but the data has {len(classes)} class: {classes}")
        kind, outputs = (models.Logistic, 1) if len(classes) == 2 else (models.Softmax, len(classes))
        model = kind(X, y, intercept=self.fit_intercept, weights=weights, **self._penalties(totals.sum()))
        result = self._solve(model, self._warm_start(outputs))
        self.classes_ = classes
        self.coef_, self.intercept_ = np.atleast_2d(result.coef), np.atleast_1d(result.intercept)
        if outputs > 1:
            # A common shift changes no probability; scikit-learn's intercepts sum to zero.
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_, self.dual_gap_ = np.array([max(result.nit, 1)]), _gap(result)
        return self

    score = _gathered(ClassifierMixin.score)

    @_row_by_row
    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second class, or a score for each of more than two."""
        margins = self._margins(X)
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def _class_scores(self, X: Any) -> Any:
        margins = self._margins(X)
        return margins * np.array([0.0, 1.0]) if len(self.classes_) == 2 else margins

    @_row_by_row
    def predict(self, X: Any) -> Any:
        """The most probable class of each row."""
        places = self._class_scores(X).argmax(axis=1)
        return self.classes_[places]

    @_row_by_row
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return softmax(self._class_scores(X), axis=1)

    @_row_by_row
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, without its underflow."""
        return log_softmax(self._class_scores(X), axis=1)


class _LeastSquares(MultiOutputMixin, RegressorMixin, _Estimator):
    """One fit for each column of y."""

    def _penalties(self, target: int, targets: int, total_weight: float) -> dict[str, Any]:
        raise NotImplementedError

    def fit(self: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
        """Fit to `y`, which may have a column for each of several targets."""
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        y = y.toarray() if scipy.sparse.issparse(y) else y
        is_flat = len(y.shape) == 1
        targets = [y] if is_flat else [_column(y, column) for column in range(y.shape[1])]
        starts, total, results = self._warm_start(len(targets)), _total(weights, y), []
        for index, target in enumerate(targets):
            terms = self._penalties(index, len(targets), total)
            model = models.Linear(
                X, target, intercept=self.fit_intercept, positive=self.positive, weights=weights, **terms
            )
            results.append(self._solve(model, None if starts is None else starts[index]))

        def each(values: list[Any]) -> Any:
            return values[0] if len(targets) == 1 else np.array(values)

        self.coef_ = each([result.coef for result in results])
        self.intercept_ = results[0].intercept if is_flat else np.array([result.intercept for result in results])
        self.n_iter_ = each([max(result.nit, 1) for result in results])
        self.dual_gap_ = each([_gap(result) for result in results])
        return self

    score = _gathered(RegressorMixin.score)

    @_row_by_row
    def predict(self, X: Any) -> Any:
        """The fitted value of each row."""
        return self._margins(X)


class ElasticNet(_LeastSquares):
    """Minimises mean(½(y − Xw − b)²) + alpha·l1_ratio·‖w‖₁ + alpha·(1 − l1_ratio)/2·‖w‖²."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = MAX_ITER,
        copy_X: bool = True,
        tol: float = TOL,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.n_jobs = n_jobs

    def _penalties(self, target: int, targets: int, total_weight: float) -> dict[str, Any]:
        alpha, ratio = non_negative(self.alpha, "alpha"), _fraction(self.l1_ratio, "l1_ratio")
        return {"l1": alpha * ratio, "l2": alpha * (1 - ratio)}

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return scipy.sparse.csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises mean(½(y − Xw − b)²) + alpha·‖w‖₁."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            n_jobs=n_jobs,
        )


class Ridge(_LeastSquares):
    """Minimises Σ sᵢ(yᵢ − xᵢ·w − b)² + alpha·‖w‖². `alpha` may have an entry for each target."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = TOL,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _penalties(self, target: int, targets: int, total_weight: float) -> dict[str, Any]:
        alphas = np.ravel(self.alpha)
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} entries, but there are {targets} targets")
        return {"l2": non_negative(alphas[target % len(alphas)], "alpha") / total_weight}


class PoissonRegressor(RegressorMixin, _Estimator):
    """Minimises half the mean Poisson deviance + alpha/2·‖w‖², with a logarithmic link."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "PoissonRegressor":
        """Fit to the counts or rates `y`."""
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        model = models.Poisson(
            X, y, l2=non_negative(self.alpha, "alpha"), intercept=self.fit_intercept, weights=weights
        )
        result = self._solve(model, self._warm_start(1))
        self.coef_, self.intercept_ = result.coef, result.intercept
        self.n_iter_, self.dual_gap_ = max(result.nit, 1), _gap(result)
        return self

    @_row_by_row
    def predict(self, X: Any) -> Any:
        """The mean of each row."""
        return np.exp(self._margins(X))

    @_gathered
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the Poisson deviance that the model explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))
