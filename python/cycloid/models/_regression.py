"""Regression models."""

import copy
import os
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from .. import _native
from .._arrays import Array
from .._result import Result
from .._settings import non_negative
from ._model import Model
from ._observations import Formula, Observations
from ._saved import Fit, SavedModel

__all__ = ["Inference", "Linear", "Logistic", "Poisson", "Regression", "Softmax"]

Family = TypeVar("Family", bound="Regression")


class Terms(NamedTuple):
    """What is fitted to the rows."""

    loss: str
    l1: float
    l2: float
    intercept: bool
    positive: bool
    features: list[str] | None


@dataclass(frozen=True, eq=False)
class Inference:
    """The classical statistics of a fit without a penalty. A row of weight s counts as s observations.

    Attributes
    ----------
    coef_errors, intercept_errors
        Standard errors, in the shapes of `coef` and `intercept`. NaN where the data do not determine the value.
    deviance
        Twice the log-likelihood's distance from that of a perfect fit; for `Linear`, the sum of squared residuals.
    dispersion
        For `Linear`, the deviance over `residual_degrees`; otherwise 1.
    residual_degrees
        The observations less the independent variables.
    """

    coef_errors: Array
    intercept_errors: Any
    deviance: float
    dispersion: float
    residual_degrees: float


class Regression(Model):
    """Σ sᵢ loss(xᵢ·w + b + offsetᵢ, yᵢ) / Σ sᵢ + l1·‖w‖₁ + (l2/2)·‖w‖², in which x is w and then b.

    Results also have `coef`, `intercept`, `features` and `dropped_rows`, and those of classifiers have `classes`.

    Parameters
    ----------
    X
        One row for each observation: an array (memory-mapped too), a SciPy sparse matrix, a pandas, polars or Arrow
        frame, or a Dask array or frame. It needs no scaling. A text or categorical column of a frame becomes
        indicators: one for each level under a penalty, and for all but the first without one.
    y
        The target of each row. This, `weights`, `offset` and `exposure` may also name a column of X, which is then
        no feature. Rows are paired by their places, and pandas indexes that differ are refused.
    l1, l2
        The penalties, which leave out the intercept.
    intercept
        Whether to fit b.
    positive
        Whether to keep w ≥ 0.
    weights
        The sᵢ. A row of weight 0 is absent.
    offset
        A known part of each margin.
    exposure
        The time or size over which a count was taken. Its logarithm is an offset.
    missing
        With "drop", a row with a missing value is left out, and is no error.
    """

    _loss: ClassVar[str]
    _classifies: ClassVar[bool] = False

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept: bool = True,
        positive: bool = False,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        missing: str = "error",
    ) -> None:
        l1, l2 = non_negative(l1, "l1"), non_negative(l2, "l2")
        self._observations = data = Observations(
            X,
            {"y": y, "weights": weights, "offset": offset, "exposure": exposure},
            loss=self._loss,
            classifies=self._classifies,
            intercept=bool(intercept),
            missing=missing,
            penalised=l1 > 0 or l2 > 0,
        )
        self._terms = Terms(self._loss, l1, l2, data.intercept, bool(positive), None)
        self._encode(l1 > 0 or l2 > 0)

    @classmethod
    def from_formula(cls: type[Family], formula: str, data: Any, **keywords: Any) -> Family:
        """The model of a formula such as "claims ~ area * sex + bs(age, df=4) + log(km)" on the columns of a frame.

        The keywords are those of the class. `predict` and a saved model then need only the raw columns.
        """
        if not isinstance(formula, str):
            raise TypeError(f"the formula must be text, not {type(formula).__name__}")
        return cls(data, Formula(formula), **keywords)

    def _encode(self, penalised: bool) -> None:
        """Make the features, with an indicator for every level if they are to be `penalised`."""
        data, self._penalised = self._observations, penalised
        self._terms = self._terms._replace(features=data.features(penalised))
        if data.is_remote:
            view = _native.partition.regression_rows
            self._partitions = data.partitions(penalised, view, self._terms, self._codes)
        Model.__init__(self)

    def _for_any_penalty(self: Family) -> Family:
        """The same model with the features that it would have under a penalty."""
        if self._penalised or self._observations.features(True) == self._terms.features:
            return self
        other = copy.copy(self)
        other._encode(True)
        return other

    @property
    def _codes(self) -> list[float]:
        """The classes as the engine knows them."""
        return [float(code) for code in range(len(self._observations.classes))]

    def _build(self) -> _native.Model:
        if (rows := self._partitions) is not None:
            return _native.partition.regression(self._terms, self._codes, rows.summaries, rows.round)
        return _native.regression.build(self._terms, self._observations.rows(self._penalised))

    def _describe(self, result: Result) -> None:
        data = self._observations
        result.update(features=self._terms.features, dropped_rows=data.dropped_rows)
        result["warnings"] = [*data.warnings, *result["warnings"]]
        if self._classifies:
            result["classes"] = data.classes.copy()

    def inference(self, result: Result) -> Inference:
        """The standard errors and the deviance of a fit without a penalty."""
        if not result.success:
            raise ValueError(f"standard errors belong to an optimum, but this fit ended as {result.reason}")
        errors, *statistics = _native.regression.inference(self._engine, result.x)
        coef, intercept = np.split(np.array(errors), [result.coef.size])
        shape = np.shape(result.intercept)
        intercept = intercept.reshape(shape) if self._terms.intercept else np.zeros(shape)
        return Inference(coef.reshape(result.coef.shape), intercept[()], *statistics)

    def predict(
        self,
        result: Result,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        missing: str | None = None,
        unseen: str = "error",
    ) -> Any:
        """The mean of each row of `X` under a fit, or its probability of the positive class or of each class.

        Without `X`, those of the rows that the model was given, with NaN for the incomplete ones. The arguments are
        those of `SavedModel.predict`, and `missing` is by default the model's own.
        """
        data, vectors = self._observations, {"offset": offset, "exposure": exposure}
        if X is None:
            own = {name: data.given.get(name) if value is None else value for name, value in vectors.items()}
            return self._saved(result)._predict(data.given["X"], own, ("drop", "missing"), warns=False)
        for name, value in vectors.items():
            if value is None and name in data.given:
                raise ValueError(f"the model was fitted with an {name}, so new rows need theirs; pass {name}")
        return self._saved(result)._predict(X, vectors, (missing or data.recipe.missing, unseen), warns=True)

    def save(self, result: Result, path: str | os.PathLike[str]) -> None:
        """Write a fit as the model file that `cycloid.load` and `cycloid predict` read."""
        self._saved(result).save(path)

    def _saved(self, result: Result) -> SavedModel:
        data, terms = self._observations, self._terms
        if result.get("model") != self._word():
            raise ValueError(f"the result does not belong to this {self._word()} model")
        # A fit from a path has every level.
        penalised = self._penalised or result.features != terms.features
        if penalised != self._penalised and result.features != data.features(True):
            raise ValueError("the result does not belong to this model: its features differ")
        # Values that were given apart are looked for in new rows under the argument's own name.
        offset, exposure = (
            name if name in data.given else data.recipe.named.get(name) for name in ("offset", "exposure")
        )
        fit = Fit(
            loss=self._loss,
            target=data.target,
            learned=data.learned,
            penalised=penalised,
            is_matrix=data.recipe.is_matrix,
            names=data.names,
            coef=np.ravel(result.coef).astype(np.float64),
            intercept=np.ravel(result.intercept).tolist(),
            offset=offset,
            exposure=exposure,
            l1=result.get("l1", terms.l1),
            l2=result.get("l2", terms.l2),
            positive=terms.positive,
            reason=result.reason,
            settings="{}",
        )
        return SavedModel(_native.table.fitted(fit))


class Linear(Regression):
    """Least squares, ridge, lasso and elastic net: the loss is ½(y − z)². See `Regression` for the arguments."""

    _loss = "linear"


class Logistic(Regression):
    """Two classes, of which the last in order is the positive one. See `Regression` for the arguments."""

    _loss = "logistic"
    _classifies = True


class Softmax(Regression):
    """Any number of classes, with a row of `coef` for each. See `Regression` for the arguments."""

    _loss = "softmax"
    _classifies = True


class Poisson(Regression):
    """Counts with a logarithmic link: the loss is eᶻ − yz. See `Regression` for the arguments."""

    _loss = "poisson"
