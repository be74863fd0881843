"""Data frames as matrices and labels as numbers, by the rules that the command applies to files."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from .._arrays import Array, vector

# Indicators are stored sparse once they make the matrix this many times wider than the frame.
SPARSE_WIDENING = 4


def is_frame(value: Any) -> bool:
    """Whether this is a pandas `DataFrame`. It cannot be one unless pandas is loaded."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Sorted as numbers if all are numbers, and otherwise as text."""
    distinct = set(labels)
    if all(map(_is_number, distinct)):
        return sorted(distinct, key=lambda label: (float(label), str(label)))
    return sorted(distinct, key=str)


def labels(y: Any) -> Array:
    """A flat array of class labels of any type."""
    array = np.asarray(y)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"y must hold one label for each row, but its shape is {array.shape}")
    return array.reshape(-1)


def text_classes(y: Array) -> list[Any] | None:
    """The distinct labels in order, or None if they are numbers, which the engine reads as they are."""
    if y.dtype.kind in "biuf":
        return None
    distinct = set(y.tolist())
    if any(map(_is_missing, distinct)):
        row = next(row for row, label in enumerate(y.tolist()) if _is_missing(label))
        raise ValueError(f"y has no label in row {row}; fill it in or drop the row")
    return in_order(distinct)


def codes(y: Array, classes: list[Any] | None) -> Array:
    """The labels as the engine's numbers: their places among `classes`, if they are text."""
    if classes is None:
        return vector(y, "y")
    places = {label: place for place, label in enumerate(classes)}
    return np.fromiter(map(places.__getitem__, y.tolist()), np.float64, len(y))


@dataclass(frozen=True)
class Encoding:
    """The columns of a frame, with the levels of those that become indicators."""

    columns: list[Any]
    levels: dict[Any, list[Any]]
    # 1 if each column's first level is the baseline, without an indicator, and 0 if every level has one.
    first: int

    @classmethod
    def of(cls, frame: Any, distinct: Callable[[Any], Iterable[Any]], penalised: bool) -> "Encoding":
        """`distinct(column)` gives the values that a column takes in the rows that count."""
        if not frame.columns.is_unique:
            raise ValueError(f"X has two columns named {frame.columns[frame.columns.duplicated()][0]!r}; rename one")
        levels = {}
        for column, dtype in frame.dtypes.items():
            if dtype.kind in "biuf":
                continue
            if dtype.kind not in "OSU":
                raise TypeError(f"column {column!r} of X holds {dtype}; convert it to real numbers or drop it")
            values = in_order(value for value in distinct(column) if not _is_missing(value))
            text = [value for value in values if not _is_number(value)]
            if dtype == "category" or len(text) == len(values):
                levels[column] = values
            elif text:
                remedy = "correct it, or use .astype('category') to make every value a level"
                raise ValueError(f"column {column!r} of X mixes numbers with text such as {text[0]!r}; {remedy}")
        return cls(list(frame.columns), levels, first=0 if penalised else 1)

    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        names: list[str] = []
        for column in self.columns:
            levels = self.levels.get(column)
            names += [str(column)] if levels is None else [f"{column}={level}" for level in levels[self.first :]]
        return names

    def apply(self, frame: Any, weights: Array | None = None) -> Any:
        """The matrix of a frame, whose columns are matched by name. Rows of weight 0 may have any level."""
        if list(frame.columns) != self.columns:
            if absent := [column for column in self.columns if column not in frame.columns]:
                raise ValueError(f"X has no column {absent[0]!r}, which the model uses")
            frame = frame[self.columns]
        if not self.levels:
            return _numbers(frame)
        blocks: list[Any] = [
            self._indicators(frame[column], weights) if column in self.levels else _numbers(frame[[column]])
            for column in self.columns
        ]
        if sum(block.shape[1] for block in blocks) > SPARSE_WIDENING * len(blocks):
            return scipy.sparse.hstack([scipy.sparse.csc_array(block) for block in blocks], format="csc").tocsr()
        return np.hstack([block.toarray() if scipy.sparse.issparse(block) else block for block in blocks])

    def _indicators(self, column: Any, weights: Array | None) -> Any:
        import pandas as pd

        levels = self.levels[column.name]
        places = pd.Index(levels, dtype=object).get_indexer(column)
        unknown = np.flatnonzero((places < 0) & (True if weights is None else weights != 0))
        if unknown.size:
            value = column.iloc[unknown[0]]
            fault = "is empty" if _is_missing(value) else f"has the level {value!r}, which the model has not seen"
            raise ValueError(f"row {unknown[0]}, column {column.name!r} of X {fault}")
        rows = np.flatnonzero(places >= self.first)
        shape = (len(column), max(len(levels) - self.first, 0))
        return scipy.sparse.csc_array((np.ones(rows.size), (rows, places[rows] - self.first)), shape=shape)


def _numbers(frame: Any) -> Array:
    """A frame of one floating type is not copied."""
    types = set(frame.dtypes)
    if types in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return np.asarray(frame.to_numpy())
    return np.asarray(frame.astype(np.float64).to_numpy())
