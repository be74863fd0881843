"""Logistic regression, with a given penalty or a cross-validated one."""

import functools
import numbers
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .. import models
from .._core.arrays import Array
from .._core.blocks import Blocks, is_dask
from .._core.checks import count, non_negative
from ..models._partitions import tally
from ._base import MAX_ITER, TOL, Estimator, fraction, gap_of, gathered, require_memory, row_by_row

# The intercept of a class without weight, whose best value is −∞. Its probability is then 0.
ABSENT = -1e4


def _places(classes: Array, y: Any) -> Array:
    return np.searchsorted(classes, np.ravel(y))


def _class_weights(factors: Array, y: Any, weights: Any) -> Any:
    """The weight of each row, times the factor of its class."""
    if isinstance(y, Blocks):
        return y.map(functools.partial(_class_weights, factors), weights, meta=factors)
    return factors[y] if weights is None else factors[y] * np.ravel(weights)


def _class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        return np.asarray(compute_class_weight(class_weight, classes=classes, y=classes), np.float64)
    factors = np.zeros(len(totals))
    np.divide(totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals != 0)
    return factors


class _Classifier(ClassifierMixin, Estimator):
    """The predictions from `coef_` and `intercept_`."""

    score = gathered(ClassifierMixin.score)

    @row_by_row
    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second class, or a score for each of more than two."""
        margins = self._margins(X)
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def _class_scores(self, X: Any) -> Any:
        margins = self._margins(X)
        return margins * np.array([0.0, 1.0]) if len(self.classes_) == 2 else margins

    @row_by_row
    def predict(self, X: Any) -> Any:
        """The most probable class of each row."""
        places = self._class_scores(X).argmax(axis=1)
        return self.classes_[places]

    @row_by_row
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return softmax(self._class_scores(X), axis=1)

    @row_by_row
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, without its underflow."""
        return log_softmax(self._class_scores(X), axis=1)


class LogisticRegression(_Classifier):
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
        multi_class: str = "auto",
    ) -> None:
        self.multi_class = multi_class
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
        # scikit-learn's default, which leaves it to l1_ratio.
        ratios["deprecated"] = ratios["elasticnet"]
        if self.penalty not in ratios:
            raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {self.penalty!r}")
        if non_negative(self.C, "C") == 0:
            raise ValueError("C must be positive, not 0")
        strength = 1 / (self.C * total_weight) if self.penalty and total_weight > 0 else 0.0
        ratio = fraction(ratios[self.penalty], "l1_ratio")
        return {"l1": strength * ratio, "l2": strength * (1 - ratio)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegression":
        """Fit to the labels `y`. A class whose rows all have weight 0 gets the probability 0."""
        X, y, weights = self._training_data(X, y, sample_weight)
        if is_dask(X):
            classes, totals = tally(y, weights)
            y = y.map(functools.partial(_places, classes), meta=np.empty(0, np.intp))
        else:
            check_classification_targets(y)
            classes, y = np.unique(y, return_inverse=True)
            totals = np.bincount(y, weights)
        if self.multi_class == "ovr" and len(classes) > 2:
            raise ValueError("multi_class='ovr' is not offered; wrap the estimator in OneVsRestClassifier")
        if self.class_weight is not None:
            factors = _class_factors(self.class_weight, classes, totals)
            weights = _class_weights(factors, y, weights)
            totals = totals * factors
        present = totals != 0
        if present.sum() < 2:
            raise ValueError(
                f"at least two classes are needed, but the data has {present.sum()} class: {classes[present]}"
            )
        kind, outputs = (models.Logistic, 1) if len(classes) == 2 else (models.Softmax, len(classes))
        model = kind(X, y, intercept=self.fit_intercept, weights=weights, **self._penalties(totals.sum()))
        start = self._warm_start(outputs)
        result = self._solve(
            model, start if present.all() and start is not None and (start[:, -1] != ABSENT).all() else None
        )
        self.classes_ = classes
        self.coef_, self.intercept_ = np.atleast_2d(result.coef), np.atleast_1d(result.intercept)
        if outputs > 1:
            self.coef_, self.intercept_ = np.zeros((outputs, self.n_features_in_)), np.full(outputs, ABSENT)
            # A common shift changes no probability; scikit-learn's intercepts sum to zero.
            self.coef_[present], self.intercept_[present] = result.coef, result.intercept - result.intercept.mean()
        self.n_iter_, self.dual_gap_ = np.array([max(result.nit, 1)]), gap_of(result)
        return self


class LogisticRegressionCV(_Classifier):
    """`LogisticRegression` with the C, and the l1_ratio, that score best on held-out rows, by default in accuracy."""

    # Their shapes depend on `use_legacy_attributes`.
    C_: Any
    l1_ratio_: Any
    coefs_paths_: Any
    scores_: Any

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "elasticnet",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: Any = True,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegressionCV":
        """Fit to the labels `y`. The folds are stratified unless `cv` says otherwise."""
        require_memory(X, self)
        X, y, weights = self._training_data(X, y, sample_weight)
        check_classification_targets(y)
        classes, places = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"at least two classes are needed, but the data has 1 class: {classes}")
        has_ratios = self.l1_ratios is not None and not isinstance(self.l1_ratios, str)
        ratios = np.ravel(self.l1_ratios).astype(np.float64) if has_ratios else np.zeros(1)
        is_count = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = np.logspace(-4, 4, count(self.Cs, "Cs")) if is_count else np.ravel(self.Cs).astype(np.float64)
        if not (len(self.Cs_) and len(ratios)):
            raise ValueError("Cs and l1_ratios each need at least one value")
        shared = {name: getattr(self, name) for name in ("penalty", "fit_intercept", "tol", "max_iter", "n_jobs")}
        fitted = LogisticRegression(warm_start=True, **shared)
        if self.class_weight is not None:
            factors = _class_factors(self.class_weight, classes, np.bincount(places, weights))
            fitted.class_weight = dict(zip(classes.tolist(), factors, strict=True))

        folds = list(check_cv(self.cv, y, classifier=True).split(X, y))
        paths, scores, steps = self._trace(fitted, (X, y, weights), folds, ratios)
        # As in scikit-learn, a tie goes to the first ratio and then to the first C.
        best = np.unravel_index(scores.sum(axis=0).argmax(), scores.shape[1:])
        own = np.unravel_index(scores.reshape(len(folds), -1).argmax(axis=1), scores.shape[1:])
        ratio, C = (
            float(np.mean(values[at]))
            for values, at in zip((ratios, self.Cs_), best if self.refit else own, strict=True)
        )
        if self.refit:
            fitted.set_params(C=C, l1_ratio=ratio).fit(X, y, weights)
            self.coef_, self.intercept_ = fitted.coef_, fitted.intercept_
        else:
            mean = paths[np.arange(len(folds)), own[0], own[1]].mean(axis=0)
            self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        self.classes_, self.l1_ratios_ = classes, ratios if has_ratios else np.array([None])
        self.C_, self.l1_ratio_, self.scores_, self.n_iter_ = C, ratio, scores, steps
        self.coefs_paths_ = paths if self.fit_intercept else paths[..., :-1]
        if self.use_legacy_attributes:
            self._arrange_by_class(has_ratios)
        return self

    def _trace(
        self, fitted: LogisticRegression, data: tuple[Any, Any, Any], folds: list[Any], ratios: Array
    ) -> tuple[Array, Array, Array]:
        """The coefficients with their intercepts, the scores and the iterations, by fold, ratio and C."""
        X, y, weights = data
        is_default = self.scoring is None or self.scoring == "warn"
        scorer, classes = get_scorer("accuracy" if is_default else self.scoring), np.unique(y)
        shape = (len(folds), len(ratios), len(self.Cs_))
        paths = np.zeros((*shape, 1 if len(classes) == 2 else len(classes), X.shape[1] + 1))
        scores, steps = np.zeros(shape), np.zeros(shape, int)
        for fold, (train, test) in enumerate(folds):
            # A row of weight 0 for each class keeps those that the fold lacks.
            rows = np.concatenate([np.arange(len(y))[train], np.unique(y, return_index=True)[1]])
            shares = np.ones(len(rows)) if weights is None else weights[rows]
            shares[-len(classes) :] = 0
            part, held = X[rows], {} if weights is None else {"sample_weight": weights[test]}
            for at in np.ndindex(shape[1:]):
                fitted.set_params(l1_ratio=ratios[at[0]], C=self.Cs_[at[1]]).fit(part, y[rows], shares)
                paths[fold][at] = np.column_stack([fitted.coef_, fitted.intercept_])
                scores[fold][at], steps[fold][at] = scorer(fitted, X[test], y[test], **held), fitted.n_iter_[0]
        return paths, scores, steps

    def _arrange_by_class(self, has_ratios: bool) -> None:
        """The older shapes: an entry for each class, with C before the ratio, which is left out if there is none."""

        def arranged(values: Array) -> Array:
            return values.swapaxes(1, 2) if has_ratios else values[:, 0]

        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self.coefs_paths_ = {label: arranged(self.coefs_paths_[..., k, :]) for k, label in enumerate(labels)}
        self.scores_, self.n_iter_ = dict.fromkeys(labels, arranged(self.scores_)), arranged(self.n_iter_)[None]
        self.C_, self.l1_ratio_ = np.full(len(labels), self.C_), np.full(len(labels), self.l1_ratio_)
