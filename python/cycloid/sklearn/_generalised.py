"""Counts and amounts, by half the mean deviance + alpha/2·‖w‖²."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score

from .. import models
from .._core.checks import non_negative
from ._base import MAX_ITER, TOL, Estimator, Fitted, gap_of, gathered, row_by_row


class _Generalised(RegressorMixin, Estimator):
    """A variance in proportion to a power of the mean."""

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

    def _power(self) -> float:
        raise NotImplementedError

    def _model(self, X: Any, y: Any, **terms: Any) -> models.Regression:
        power, link = self._power(), getattr(self, "link", "auto")
        if not ((power == 0 and link in ("auto", "identity")) or (1 <= power <= 2 and link in ("auto", "log"))):
            raise ValueError(
                f"power={power} with link={link!r} is not a convex problem; "
                "choose 0 with the identity link, or a power from 1 to 2 with the log link"
            )
        kinds: dict[float, type[models.Regression]] = {0: models.Linear, 1: models.Poisson, 2: models.Gamma}
        return kinds[power](X, y, **terms) if power in kinds else models.Tweedie(X, y, power=power, **terms)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._power() != 0
        return tags

    def fit(self: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
        """Fit to the counts, rates or amounts `y`."""
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        model = self._model(X, y, l2=non_negative(self.alpha, "alpha"), intercept=self.fit_intercept, weights=weights)
        result = self._solve(model, self._warm_start(1))
        self.coef_, self.intercept_ = result.coef, result.intercept
        self.n_iter_, self.dual_gap_ = max(result.nit, 1), gap_of(result)
        return self

    @row_by_row
    def predict(self, X: Any) -> Any:
        """The mean of each row."""
        margins = self._margins(X)
        return margins if self._power() == 0 else np.exp(margins)

    @gathered
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that the model explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self._power()))


class PoissonRegressor(_Generalised):
    """Minimises half the mean Poisson deviance + alpha/2·‖w‖², with a logarithmic link."""

    def _power(self) -> float:
        return 1


class GammaRegressor(_Generalised):
    """Minimises half the mean gamma deviance + alpha/2·‖w‖², with a logarithmic link."""

    def _power(self) -> float:
        return 2


class TweedieRegressor(_Generalised):
    """Minimises half the mean Tweedie deviance + alpha/2·‖w‖².

    The power is 0, with the identity link, or from 1 to 2, with the logarithm. Any other choice is not convex.
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
            n_jobs=n_jobs,
        )
        self.power = power
        self.link = link

    def _power(self) -> float:
        return self.power
