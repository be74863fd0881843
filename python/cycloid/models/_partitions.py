"""The rows of a model on Dask's workers. The engine runs here, and asks them for sums over their rows."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._arrays import Array
from .._blocks import Blocks, compute, later, persist
from ._table import codes, in_order, is_frame, labels, text_classes

# No process receives more answers than this in a round, so they are summed along a tree.
FAN_IN = 16
# The engine's limit, checked before the labels of a column of measurements could travel.
MOST_CLASSES = 1000


def _bytes_in(value: Any) -> int:
    return sum(map(_bytes_in, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


class Partition:
    """The arrays of some rows, and the engine's view of them. Dask may move it, spill it or make it again."""

    def __init__(self, view: Callable[..., _native.partition.Partition], *arguments: Any) -> None:
        self.view, self.arguments = view, arguments
        self.engine = view(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.view, *self.arguments)

    def __sizeof__(self) -> int:
        return _bytes_in(self.arguments)


def _received(view: Callable[..., _native.partition.Partition], *arguments: Any) -> Partition:
    return Partition(view, *map(_aligned, arguments))


def _aligned(value: Any) -> Any:
    """An array that came off the network may start at any byte of its message."""
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_aligned, value))
    return np.require(value, requirements="A") if isinstance(value, np.ndarray) else value


def _in_partition(index: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """A message counts rows from the start of the partition, so it must say which that is."""
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"partition {index}: {error}") from None


def _for_each(function: Callable[..., Any], first: Blocks, *beside: Blocks | None) -> list[Any]:
    places = Blocks(list(range(len(first.tasks))), first.lengths, None)
    return places.each(lambda index, *blocks: _in_partition(index, function, *blocks), first, *beside)


def _answer(partition: Partition, request: bytes) -> Array:
    return partition.engine.reduce(request)


def _add(*answers: Array) -> Array:
    return functools.reduce(np.add, answers)


class Partitions:
    """`make` turns the blocks of the same rows into a `Partition`, once."""

    def __init__(self, make: Callable[..., Partition], first: Blocks, *beside: Blocks | None) -> None:
        self.kept = Blocks(persist(_for_each(make, first, *beside)), first.lengths, None)
        self.summaries: list[bytes] = compute(_for_each(lambda partition: partition.engine.summary(), self.kept))
        self._rounds: dict[int, int] = {}

    def round(self, request: bytes) -> Array:
        """The sum of all answers to a request, in an order that does not depend on the workers."""
        self._rounds[threading.get_ident()] = self.rounds + 1
        answers = [later(_answer, partition, request) for partition in self.kept.tasks]
        while len(answers) > FAN_IN:
            answers = [later(_add, *answers[start : start + FAN_IN]) for start in range(0, len(answers), FAN_IN)]
        return _add(*compute(answers))

    @property
    def rounds(self) -> int:
        """Those that this thread has made."""
        return self._rounds.get(threading.get_ident(), 0)


def _tally(y: Any, weights: Any) -> tuple[np.dtype[Any], dict[Any, float]]:
    y = labels(y)
    text = text_classes(y)
    if text is None and not np.isfinite(y).all():
        raise ValueError(f"y has no label in row {np.isfinite(y).argmin()}; fill it in or drop the row")
    distinct = np.unique(y).tolist() if text is None else text
    if len(distinct) > MOST_CLASSES:
        raise ValueError(f"y has more than {MOST_CLASSES} different values; use linear or poisson for numbers")
    places = np.searchsorted(distinct, y) if text is None else codes(y, text).astype(np.intp)
    totals = np.bincount(places, None if weights is None else np.ravel(weights).astype(np.float64), len(distinct))
    return y.dtype, dict(zip(distinct, totals.tolist(), strict=True))


class Tally(NamedTuple):
    """The labels in order, and the weight of the rows that have each."""

    labels: Array
    totals: Array


def tally(y: Blocks, weights: Blocks | None) -> Tally:
    """In one round."""
    types, parts = zip(*compute(_for_each(_tally, y, weights)), strict=True)
    names = in_order(label for part in parts for label in part)
    totals = [sum(part.get(label, 0.0) for part in parts) for label in names]
    return Tally(np.array(names, dtype=np.result_type(*types)), np.array(totals, dtype=np.float64))


def levels(frame: Blocks, weights: Blocks | None) -> dict[Any, list[Any]]:
    """The values that each column of text takes in the rows that count, in one round if there is such a column."""
    assert is_frame(frame.meta)
    columns = [column for column, dtype in frame.meta.dtypes.items() if dtype.kind in "OSU"]

    def distinct(block: Any, weights: Any) -> list[list[Any]]:
        counted = slice(None) if weights is None else np.ravel(weights) != 0
        return [list(block[column].iloc[counted].unique()) for column in columns]

    parts = compute(frame.each(distinct, weights)) if columns and frame.meta.columns.is_unique else []
    return {column: [value for part in parts for value in part[at]] for at, column in enumerate(columns)}
