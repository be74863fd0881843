"""Regression models."""

import copy
import functools
import json
import numbers
import os
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import _native
from .._result import Result
from ._inference import Inference
from ._model import Model
from ._observations import ModelFormula, Observations
from ._saved import Fit, SavedModel
from ._terms import Terms, bounds_of, columns, strength, switch

__all__ = ["Regression"]

Family = TypeVar("Family", bound="Regression")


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
        The penalties, which leave out the intercept. Either may be a vector with an entry for each feature.
    unpenalised
        Columns or features, by name or number, that the penalties leave out. Such a category keeps its baseline.
    standardize
        Whether the penalties act on each coefficient times its feature's standard deviation. By default they do if
        `path` chooses them, and otherwise not. Coefficients are always in the features' own units.
    bounds
        A mapping from columns or features to their coefficients' (lower, upper), with None for no bound.
    intercept
        Whether to fit b.
    positive
        Whether to keep w ≥ 0.
    weights
        The sᵢ. A row of weight 0 is absent.
    weight_kind
        What they mean for `inference` and sampling: "frequency", "precision" or "sampling". By default whole numbers
        are frequencies, and others precisions.
    offset
        A known part of each margin.
    exposure
        The time or size over which a count or an amount was taken. Its logarithm is an offset.
    missing
        With "drop", a row with a missing value is left out, and is no error.
    """

    _loss: ClassVar[str]
    _classifies: ClassVar[bool] = False
    # Whether the coefficients are logarithms of ratios.
    _has_ratios: ClassVar[bool] = True
    # What only some families take: the name and the value of their own setting, and trials.
    _setting_name: str | None = None
    _given_setting: float | None = None
    _trials: Any = None

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        l1: Any = 0.0,
        l2: Any = 0.0,
        intercept: bool = True,
        positive: bool = False,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        missing: str = "error",
        unpenalised: Any = None,
        standardize: bool | None = None,
        bounds: Any = None,
        weight_kind: str | None = None,
    ) -> None:
        (l1, l1_factors), (l2, l2_factors) = strength(l1, "l1"), strength(l2, "l2")
        self._unpenalised, self._bounds = columns(unpenalised, "unpenalised"), bounds
        self._observations = data = Observations(
            X,
            {"y": y, "weights": weights, "offset": offset, "exposure": exposure, "trials": self._trials},
            loss=self._loss,
            classifies=self._classifies and self._trials is None,
            intercept=switch(intercept, "intercept"),
            missing=missing,
            penalised=l1 > 0 or l2 > 0,
        )
        data.keep_baselines([name for name in self._unpenalised if isinstance(name, str)])
        self._terms = Terms(
            loss=self._loss,
            setting=self._given_setting,
            l1=l1,
            l2=l2,
            l1_factors=l1_factors,
            l2_factors=l2_factors,
            unpenalised=[],
            standardize=None if standardize is None else switch(standardize, "standardize"),
            bounds=[],
            positive=switch(positive, "positive"),
            intercept=data.intercept,
            weight_kind=weight_kind,
            features=None,
        )
        self._encode(l1 > 0 or l2 > 0)

    @classmethod
    def from_formula(cls: type[Family], formula: str, data: Any, **keywords: Any) -> Family:
        """The model of a formula such as "claims ~ area * sex + bs(age, df=4) + log(km)" on the columns of a frame.

        The keywords are those of the class. `predict` and a saved model then need only the raw columns.
        """
        if not isinstance(formula, str):
            raise TypeError(f"the formula must be text, not {type(formula).__name__}")
        return cls(data, ModelFormula(formula), **keywords)

    def _give(self, name: str, setting: float | None) -> None:
        """Take the family's own number, or None if it is to be estimated."""
        if setting is not None and not isinstance(setting, numbers.Real):
            raise TypeError(f"{name} must be a number, not {setting!r:.60}")
        self._setting_name, self._given_setting = name, None if setting is None else float(setting)

    @property
    def _setting(self) -> float:
        return _native.regression.setting(self._engine) or np.nan

    def _encode(self, penalised: bool) -> None:
        """Make the features, with an indicator for every level if they are to be `penalised`."""
        data, self._penalised = self._observations, penalised
        lookup = functools.partial(data.features_of, penalised)
        self._terms = self._terms._replace(
            features=data.features(penalised),
            unpenalised=[place for name in self._unpenalised for place in lookup("unpenalised", name)],
            bounds=[] if self._bounds is None else bounds_of(self._bounds, data.width(penalised), lookup),
        )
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

    def inference(
        self,
        result: Result,
        errors: str = "auto",
        cluster: Any = None,
        level: float = 0.95,
        *,
        weight_kind: str | None = None,
    ) -> Inference:
        """The standard errors, intervals, p-values and likelihood of a fit without a penalty.

        Parameters
        ----------
        result
            A success, or a fit that ended as `no-minimiser`: the coefficients that are still determined have errors.
        errors
            "model", "quasi" (with Pearson's dispersion) or "robust" (HC0). "auto" takes the model's, unless counts are
            clearly overdispersed or the weights are sampling weights.
        cluster
            A label for each row, or the name of a column of X. Rows with the same label may be correlated.
        level
            The confidence of the intervals.
        weight_kind
            In place of the model's.
        """
        if result.reason not in ("converged", "no-minimiser"):
            raise ValueError(f"standard errors belong to an optimum, but this fit ended as {result.reason}")
        if result.get("l1") or result.get("l2"):
            raise ValueError("standard errors need a fit without a penalty, and this one is from a path")
        if result.get("model") != self._word():
            raise ValueError(f"the result does not belong to this {self._word()} model")
        clusters = None if cluster is None else self._observations.codes(self._penalised, "cluster", cluster)
        fields = _native.regression.inference(self._engine, result.x, errors, clusters, level, weight_kind)
        coef, intercept = np.split(fields["standard_errors"], [result.coef.size])
        shape = np.shape(result.intercept)
        intercept = intercept.reshape(shape) if self._terms.intercept else np.zeros(shape)
        names = self._terms.features or [str(place) for place in range(result.coef.shape[-1])]
        classes = [f" for {label}" for label in result.classes] if shape else [""]
        names = [name + label for label in classes for name in names] + ["(intercept)" + label for label in classes]
        return Inference(
            coef_errors=coef.reshape(result.coef.shape),
            intercept_errors=intercept[()],
            names=names[: result.x.size],
            estimates=result.x.copy(),
            _has_ratios=self._has_ratios,
            **fields,
        )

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
            settings=json.dumps(self._settings(result)),
        )
        return SavedModel(_native.table.fitted(fit))

    def _settings(self, result: Result) -> dict[str, Any]:
        """What a model file tells of the fit, beyond what it needs to predict."""
        terms = self._terms
        settings = {
            "standardize": result.get("standardize", terms.standardize),
            "l1_factors": terms.l1_factors,
            "l2_factors": terms.l2_factors,
            "unpenalised": [str(name) for name in self._unpenalised],
            "bounds": [[end if np.isfinite(end) else None for end in pair] for pair in terms.bounds],
        }
        own = {} if self._setting_name is None else {self._setting_name: result[self._setting_name]}
        return own | {name: value for name, value in settings.items() if value}
