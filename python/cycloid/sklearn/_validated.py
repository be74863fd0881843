"""Least squares with a cross-validated penalty. As in scikit-learn, it acts on the columns in their own units."""

import numbers
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GridSearchCV, check_cv

from .. import models
from .._core.arrays import Array
from .._core.checks import count, non_negative
from .._fitting.path import path
from ._base import MAX_ITER, TOL, Estimator, Fitted, fraction, gathered, require_memory, row_by_row
from ._least_squares import ElasticNet, Ridge

# The tolerance of the fits that are only scored.
FOLD_TOL = 1e-10


class _Validated(RegressorMixin, Estimator):
    score = gathered(RegressorMixin.score)

    @row_by_row
    def predict(self, X: Any) -> Any:
        """The fitted value of each row."""
        return self._margins(X)


class _ValidatedNet(_Validated):
    """Follows a path for each ratio, and fits all the rows at the least mean squared error."""

    def _ratios(self) -> list[float]:
        raise NotImplementedError

    def _alphas(self, model: models.Linear, y: Array, weights: Any, ratio: float) -> Array:
        if np.ndim(self.alphas) > 0:
            return np.sort([non_negative(alpha, "alpha") for alpha in np.ravel(self.alphas)])[::-1]
        if ratio == 0:
            raise ValueError("no grid can be chosen for l1_ratio=0; give alphas")
        start = np.append(np.zeros(self.n_features_in_), [np.average(y, weights=weights)] if self.fit_intercept else [])
        pulls = -model.value_and_grad(start)[1][: self.n_features_in_]
        first = (pulls if self.positive else abs(pulls)).max() / ratio
        length = count(next(n for n in (self.alphas, self.n_alphas, 100) if isinstance(n, numbers.Real)), "alphas")
        least = np.finfo(np.float64).resolution
        return np.geomspace(first, first * self.eps, length) if first > least else np.full(length, least)

    def fit(self: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
        """Fit to `y`. The folds are consecutive unless `cv` says otherwise."""
        require_memory(X, self)
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        model = models.Linear(X, y, intercept=self.fit_intercept, positive=self.positive, weights=weights)
        ratios, folds = self._ratios(), list(check_cv(self.cv).split(X, y))
        alphas, errors = np.array([self._alphas(model, y, weights, ratio) for ratio in ratios]), []
        for ratio, grid in zip(ratios, alphas, strict=True):
            penalties = {"l1": grid * ratio, "l2": grid * (1 - ratio)}
            traced = path(model, cv=folds, tol=max(self.tol, FOLD_TOL), options=self._options(), **penalties)
            errors.append(np.transpose(np.asarray(traced.fold_deviance)))
        best = np.unravel_index(np.mean(errors, axis=2).argmin(), alphas.shape)
        self.alpha_, self.mse_path_ = alphas[best], np.squeeze(errors)
        self.alphas_ = alphas if len(ratios) > 1 and np.ndim(self.alphas) == 0 else alphas[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best[0]]
        shared = {name: getattr(self, name) for name in ("fit_intercept", "positive", "max_iter", "tol", "n_jobs")}
        fitted = ElasticNet(self.alpha_, l1_ratio=ratios[best[0]], **shared).fit(X, y, weights)
        self.coef_, self.intercept_ = fitted.coef_, fitted.intercept_
        self.dual_gap_, self.n_iter_ = fitted.dual_gap_, fitted.n_iter_
        return self


class LassoCV(_ValidatedNet):
    """`Lasso` with the alpha that predicts held-out rows best. `alphas` may be their number."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_alphas: Any = 100,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.n_alphas = n_alphas

    def _ratios(self) -> list[float]:
        return [1.0]


class ElasticNetCV(LassoCV):
    """`ElasticNet` with the alpha, and the l1_ratio if there are several, that predict held-out rows best."""

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_alphas: Any = 100,
    ) -> None:
        super().__init__(
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            n_alphas=n_alphas,
        )
        self.l1_ratio = l1_ratio

    def _ratios(self) -> list[float]:
        return [fraction(ratio, "l1_ratio") for ratio in np.ravel(self.l1_ratio)]


class RidgeCV(MultiOutputMixin, _Validated):
    """`Ridge` with the alpha that scores best on held-out rows.

    Without `cv` each row is left out in turn. Those scores have a closed form, which is scikit-learn's to compute.
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(self: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
        """Fit to `y`, which may have a column for each of several targets."""
        require_memory(X, self)
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        ridge = Ridge(fit_intercept=self.fit_intercept)
        if self.cv is None:
            search = linear_model.RidgeCV(**self.get_params(deep=False)).fit(X, y, weights)
            self.alpha_ = search.alpha_
            if self.store_cv_results:
                self.cv_results_ = search.cv_results_
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None")
        else:
            search = GridSearchCV(
                ridge, {"alpha": np.ravel(self.alphas)}, cv=self.cv, scoring=self.scoring, refit=False
            )
            self.alpha_ = search.fit(X, y, **({} if weights is None else {"sample_weight": weights})).best_params_[
                "alpha"
            ]
        ridge.set_params(alpha=self.alpha_).fit(X, y, weights)
        self.coef_, self.intercept_, self.best_score_ = ridge.coef_, ridge.intercept_, search.best_score_
        return self
