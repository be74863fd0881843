"""The rows of a model on Dask's workers. The engine runs here, and asks them for sums over their rows."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._core.arrays import Array
from .._core.blocks import Blocks, compute, later, persist
from ._table import MOST_CLASSES, is_missing

# No process receives more answers than this in a round, so they are summed along a tree.
FAN_IN = 16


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


def for_each_numbered(function: Callable[..., Any], first: Blocks, *beside: Blocks | None) -> list[Any]:
    """For each partition, the task of `function` of its number and its blocks."""
    places = Blocks(list(range(len(first.tasks))), first.lengths, None)
    return places.each(lambda index, *blocks: _in_partition(index, function, index, *blocks), first, *beside)


def _for_each(function: Callable[..., Any], first: Blocks, *beside: Blocks | None) -> list[Any]:
    return for_each_numbered(lambda _index, *blocks: function(*blocks), first, *beside)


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


def _tally(y: Any, weights: Any) -> tuple[Array, Array]:
    y = np.ravel(y)
    if y.dtype.kind in "fO" and (gaps := [is_missing(label) for label in y.tolist()]).count(True):
        raise ValueError(f"y has no label in row {gaps.index(True)}; fill it in or drop the row")
    distinct, places = np.unique(y, return_inverse=True)
    if len(distinct) > MOST_CLASSES:
        raise ValueError(f"y has more than {MOST_CLASSES} different values; use linear or poisson for numbers")
    return distinct, np.bincount(places, None if weights is None else np.ravel(weights).astype(float), len(distinct))


class Tally(NamedTuple):
    """The labels in order, and the weight of the rows that have each."""

    labels: Array
    totals: Array


def tally(y: Blocks, weights: Blocks | None) -> Tally:
    """In one round, and in the order of `np.unique`, which scikit-learn assumes."""
    found, totals = zip(*compute(_for_each(_tally, y, weights)), strict=True)
    labels, places = np.unique(np.concatenate(found), return_inverse=True)
    return Tally(labels, np.bincount(places, np.concatenate(totals)))
