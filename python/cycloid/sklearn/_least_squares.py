"""Least squares, with no penalty or a given one."""

import functools
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from .. import _native, models
from .._core.arrays import Array
from .._core.blocks import Blocks
from .._core.checks import non_negative
from .._result import Result
from ._base import MAX_ITER, TOL, Estimator, Fitted, fraction, gap_of, gathered, row_by_row, total_weight_of

# The engine's limit for a whole Hessian.
MOST_VARIABLES = 4096


def _column(y: Any, column: int) -> Any:
    if isinstance(y, Blocks):
        return y.map(functools.partial(_column, column=column), meta=np.empty(0))
    return np.asarray(y)[:, column]


class _LeastSquares(MultiOutputMixin, RegressorMixin, Estimator):
    """One fit for each column of y."""

    def _penalties(self, target: int, targets: int, total_weight: float) -> dict[str, Any]:
        raise NotImplementedError

    def fit(self: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
        """Fit to `y`, which may have a column for each of several targets."""
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        y = y.toarray() if scipy.sparse.issparse(y) else y
        is_flat = len(y.shape) == 1
        targets = [y] if is_flat else [_column(y, column) for column in range(y.shape[1])]
        starts, total, results = self._warm_start(len(targets)), total_weight_of(weights, y), []
        penalties = [self._penalties(index, len(targets), total) for index in range(len(targets))]
        together = self._ridges(X, targets, weights, penalties)
        for index, (target, terms) in enumerate(zip(targets, penalties, strict=True)):
            if index in together:
                results.append(together[index])
                continue
            model = models.Linear(
                X, target, intercept=self.fit_intercept, positive=self.positive, weights=weights, **terms
            )
            results.append(self._solve(model, None if starts is None else starts[index]))
            if not (any(terms.values()) or self.positive):
                self._shorten(model, results[-1], X, weights)

        def each(values: list[Any]) -> Any:
            return values[0] if len(targets) == 1 else np.array(values)

        self.coef_ = each([result.coef for result in results])
        self.intercept_ = results[0].intercept if is_flat else np.array([result.intercept for result in results])
        self.n_iter_ = each([max(result.nit, 1) for result in results])
        self.dual_gap_ = each([gap_of(result) for result in results])
        return self

    def _ridges(self, X: Any, targets: list[Any], weights: Any, penalties: list[dict[str, Any]]) -> dict[int, Result]:
        """The fits that one decomposition of X gives and proves, by target."""
        l2 = [0.0 if terms.get("l1") else terms.get("l2", 0.0) for terms in penalties]
        if len(targets) < 2 or not isinstance(X, np.ndarray) or self.positive or not all(l2):
            return {}
        model = models.Linear(X, targets[0], intercept=self.fit_intercept, weights=weights, l2=l2[0])
        rows = _native.regression.fit_targets(model._engine, np.concatenate(targets, dtype=float), l2)
        width, tol, fits = X.shape[1], self._tolerance(), {}
        for index, row in enumerate([] if rows is None else rows):
            fun, null, gap = row[-3:]
            if gap <= tol * min(max(1, fun), null - fun):
                fits[index] = Result(coef=row[:width], intercept=row[width] * self.fit_intercept, nit=1, gap=gap)
        return fits

    def _shorten(self, model: models.Linear, result: Result, X: Any, weights: Any) -> None:
        """Make a fit without a penalty the one of least norm."""
        width = self.n_features_in_
        if width < MOST_VARIABLES // (2 if isinstance(X, Blocks) else 1):
            self.rank_ = width
            if result.warnings or not result.success:
                x, self.rank_ = _native.regression.least_norm(model._engine, result.x)
                result.update(coef=np.array(x[:width]), intercept=x[width] if self.fit_intercept else 0.0)
        elif isinstance(X, np.ndarray) and len(X) < MOST_VARIABLES:
            # The shortest coefficients lie in the span of the rows, so they are the fit of the present ones to those.
            rows: Array = X if weights is None else X[weights > 0]
            span = (rows[1:] - rows[0] if self.fit_intercept else rows).T
            projection = models.Linear(span, result.coef, intercept=False)
            shortest = span @ self._solve(projection, None).coef
            result.update(
                coef=shortest, intercept=result.intercept + self.fit_intercept * rows[0] @ (result.coef - shortest)
            )

    score = gathered(RegressorMixin.score)

    @row_by_row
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
        alpha, ratio = non_negative(self.alpha, "alpha"), fraction(self.l1_ratio, "l1_ratio")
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


class LinearRegression(_LeastSquares):
    """Minimises Σ sᵢ(yᵢ − xᵢ·w − b)². Among equally good fits it takes the one with the shortest `coef_`."""

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _tolerance(self) -> float:
        return TOL

    def _penalties(self, target: int, targets: int, total_weight: float) -> dict[str, Any]:
        return {}
