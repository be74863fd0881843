"""Regression models."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, floats, matrix, vector
from .._blocks import Blocks, aligned, is_dask
from .._result import Result
from .._settings import non_negative
from ._model import Model
from ._partitions import Partition, Partitions, levels, tally
from ._table import Encoding, codes, is_frame, labels, text_classes

__all__ = ["Inference", "Linear", "Logistic", "Poisson", "Regression", "Softmax"]


class Rows(NamedTuple):
    """The data of a regression, or of one partition of it."""

    X: Any
    y: Any
    weights: Any
    offset: Any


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

    Results also have `coef`, `intercept` and `features`, and those of classifiers have `classes`.

    Parameters
    ----------
    X
        One row for each observation: an array (memory-mapped too), a SciPy sparse matrix, a pandas frame, or a Dask
        array or frame. It needs no scaling. A text or categorical column of a frame becomes indicators: one for
        each level under a penalty, and for all but the first without one.
    y
        The target of each row.
    l1, l2
        The penalties, which leave out the intercept.
    intercept
        Whether to fit b.
    positive
        Whether to keep w ≥ 0.
    weights
        The sᵢ. A row of weight 0 is absent.
    offset
        A known part of each margin, such as the logarithm of an exposure.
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
    ) -> None:
        l1, l2 = non_negative(l1, "l1"), non_negative(l2, "l2")
        self._encoding: Encoding | None = None
        self._text_classes: list[Any] | None = None
        if is_dask(X):
            self._rows = Rows(*aligned(X=X, y=y, weights=weights, offset=offset))
            self._survey_partitions(l1 > 0 or l2 > 0)
        else:
            self._rows = self._read(Rows(X, y, weights, offset), l1 > 0 or l2 > 0)
        features = None if self._encoding is None else self._encoding.names()
        self._terms = Terms(self._loss, l1, l2, bool(intercept), bool(positive), features)
        if is_dask(X):
            make = functools.partial(_partition, self._terms, self._classes, self._encoding, self._text_classes)
            self._partitions = Partitions(make, *self._rows)
        super().__init__()

    def _read(self, rows: Rows, penalised: bool) -> Rows:
        """Find the levels and the labels of rows in memory, and convert them."""
        X, y = rows.X, rows.y
        weights = None if rows.weights is None else vector(rows.weights, "weights")
        if is_frame(X):
            if weights is not None and len(weights) != len(X):
                raise ValueError(f"there are {len(weights)} weights for the {len(X)} rows of X")
            counted = slice(None) if weights is None else weights != 0
            self._encoding = Encoding.of(X, lambda column: X[column].iloc[counted].unique(), penalised)
        if self._classifies:
            y = labels(y)
            self._label_type, self._text_classes = y.dtype, text_classes(y)
        return prepare(Rows(X, y, weights, rows.offset), self._encoding, self._text_classes)

    def _survey_partitions(self, penalised: bool) -> None:
        """Find the levels and the labels of rows on Dask's workers."""
        X, y, weights, _ = self._rows
        if is_frame(X.meta):
            self._encoding = Encoding.of(X.meta, levels(X, weights).__getitem__, penalised)
        self._classes: list[float] = []
        if self._classifies:
            names, totals = tally(y, weights)
            self._label_type, self._text_classes = names.dtype, text_classes(names)
            self._classes = codes(names, self._text_classes)[totals > 0].tolist()

    def _build(self) -> _native.Model:
        if (rows := self._partitions) is not None:
            return _native.partition.regression(self._terms, self._classes, rows.summaries, rows.round)
        return _native.regression.build(self._terms, self._rows)

    def _describe(self, result: Result) -> None:
        result["features"] = self._terms.features
        if self._classifies:
            present = np.array(result["classes"])
            names = present if self._text_classes is None else [self._text_classes[int(code)] for code in present]
            result["classes"] = np.array(names, dtype=self._label_type)

    def inference(self, result: Result) -> Inference:
        """The standard errors and the deviance of a fit without a penalty."""
        if not result.success:
            raise ValueError(f"standard errors belong to an optimum, but this fit ended as {result.reason}")
        errors, *statistics = _native.regression.inference(self._engine, result.x)
        coef, intercept = np.split(np.array(errors), [result.coef.size])
        shape = np.shape(result.intercept)
        intercept = intercept.reshape(shape) if self._terms.intercept else np.zeros(shape)
        return Inference(coef.reshape(result.coef.shape), intercept[()], *statistics)

    def predict(self, result: Result, X: Any = None, *, offset: ArrayLike | None = None) -> Any:
        """The mean of each row of `X` under a fit, or its probability of the positive class or of each class.

        Without `X`, those of the model's own rows. The columns of a frame are matched by name. The rows of a Dask
        collection give a Dask array.
        """
        if X is None:
            X, offset = self._rows.X, self._rows.offset if offset is None else offset
        elif offset is None and self._rows.offset is not None:
            raise ValueError("the model was fitted with an offset, so new rows need theirs; pass offset")
        means = functools.partial(_means, self._loss, result.coef, result.intercept, self._encoding)
        if not is_dask(X):
            return means(X, offset)
        blocks: list[Blocks] = aligned(X=X, offset=offset)
        return blocks[0].map(means, blocks[1], meta=np.empty((0, *np.shape(result.intercept)))).to_array()


def _means(loss: str, coef: Array, intercept: Any, encoding: Encoding | None, X: Any, offset: Any) -> Array:
    rows = matrix(encoding.apply(X) if encoding and is_frame(X) else X, "X")
    shift = None if offset is None else floats(offset, "offset")
    return _native.regression.predict(loss, np.ravel(coef), np.ravel(intercept), rows, shift)


def _partition(
    terms: Terms, classes: list[float], encoding: Encoding | None, text: list[Any] | None, *blocks: Any
) -> Partition:
    return Partition(_native.partition.regression_rows, terms, classes, prepare(Rows(*blocks), encoding, text))


def prepare(rows: Rows, encoding: Encoding | None, classes: list[Any] | None) -> Rows:
    """The rows as arrays that the engine can borrow."""
    weights = None if rows.weights is None else vector(rows.weights, "weights")
    X = matrix(rows.X if encoding is None else encoding.apply(rows.X, weights), "X")
    offset = None if rows.offset is None else floats(rows.offset, "offset")
    if offset is not None and offset.shape[:1] != X.shape[:1]:
        raise ValueError(f"offset has the shape {offset.shape}, but X has {X.shape[0]} rows")
    return Rows(X, codes(rows.y if classes is None else labels(rows.y), classes), weights, offset)


class Linear(Regression):
    """Least squares, ridge, lasso and elastic net: the loss is ½(y − z)². See `Regression` for the arguments."""

    _loss = "linear"


class Logistic(Regression):
    """Two classes, of which the label that sorts last is the positive one. See `Regression` for the arguments."""

    _loss = "logistic"
    _classifies = True


class Softmax(Regression):
    """Any number of classes, with a row of `coef` for each. See `Regression` for the arguments."""

    _loss = "softmax"
    _classifies = True


class Poisson(Regression):
    """Counts with a logarithmic link: the loss is eᶻ − yz. See `Regression` for the arguments."""

    _loss = "poisson"
