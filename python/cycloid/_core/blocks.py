"""Dask arrays and frames as lists of row blocks, which stay where they are. Dask is imported only once one is met."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Array


def is_dask(value: Any) -> bool:
    """Whether this is a Dask array, frame or series, or its blocks."""
    return isinstance(value, Blocks) or hasattr(type(value), "to_delayed")


def _is_table(value: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return hasattr(type(value), "divisions")


def later(function: Callable[..., Any], *arguments: Any) -> Any:
    """The task `function(*arguments)`, in which other tasks stand for their results."""
    import dask

    return dask.delayed(function, pure=False)(*arguments)


def compute(tasks: list[Any]) -> list[Any]:
    """Their results, from the default client or else from Dask's local scheduler."""
    import dask

    return list(dask.compute(*tasks, optimize_graph=False))


def persist(tasks: list[Any]) -> list[Any]:
    """The same tasks, whose results are kept where they are computed. A cluster recomputes any that it loses."""
    import dask

    return list(dask.persist(*tasks, optimize_graph=False))


@dataclass(frozen=True)
class Blocks:
    """The task of each block, its number of rows if that is known, and a block without rows."""

    tasks: list[Any]
    lengths: tuple[int, ...] | None
    meta: Any

    @classmethod
    def of(cls, value: Any, name: str) -> "Blocks":
        """From a Dask collection."""
        if isinstance(value, Blocks):
            return value
        if _is_table(value):
            return cls(value.to_delayed(optimize_graph=False), None, value._meta)
        if value.ndim not in (1, 2) or np.isnan(value.shape[1:]).any():
            raise ValueError(f"{name} must have rows and a known number of columns, but its shape is {value.shape}")
        whole_rows = value if value.numblocks[1:] in ((), (1,)) else value.rechunk({1: -1})
        lengths = None if np.isnan(value.shape[0]) else value.chunks[0]
        # Unoptimised, an X and a y that come from one source share the tasks that read it.
        tasks = list(whole_rows.to_delayed(optimize_graph=False).flat)
        return cls(tasks, lengths, np.empty((0, *value.shape[1:]), value.dtype))

    @property
    def shape(self) -> tuple[Any, ...]:
        """As for a Dask array."""
        return (np.nan if self.lengths is None else sum(self.lengths), *self.meta.shape[1:])

    def each(self, function: Callable[..., Any], *beside: "Blocks | None") -> list[Any]:
        """For each block, the task of `function` of it and of the same rows of the others."""
        columns = [[None] * len(self.tasks) if blocks is None else blocks.tasks for blocks in (self, *beside)]
        return [later(function, *blocks) for blocks in zip(*columns, strict=True)]

    def map(self, function: Callable[..., Array], *beside: "Blocks | None", meta: Array) -> "Blocks":
        """`each`, for a function that gives an array like `meta` with a row for each row."""
        return Blocks(self.each(function, *beside), self.lengths, meta[:0])

    def to_array(self) -> Any:
        """The Dask array of blocks that are NumPy arrays."""
        import dask.array as da

        lengths, rest = self.lengths or [np.nan] * len(self.tasks), self.meta.shape[1:]
        pairs = zip(self.tasks, lengths, strict=True)
        return da.concatenate([da.from_delayed(task, (length, *rest), meta=self.meta) for task, length in pairs])


def _length(block: Any) -> int:
    return int(block.shape[0])


def aligned(**values: Any) -> list[Any]:
    """The kept `Blocks` of each value, cut at the same rows as those of the first. None stays None.

    Rows are matched by their place, as in memory. The later values may also be arrays in this process.
    """
    import dask

    # Tables are computed together: after a shuffle, two computations may give the same rows in different orders.
    tables = {name: value for name, value in values.items() if _is_table(value)}
    values |= zip(tables, dask.persist(*tables.values()), strict=True)
    blocks = {name: Blocks.of(value, name) for name, value in values.items() if is_dask(value)}
    kept = iter(persist([task for one in blocks.values() for task in one.tasks]))
    blocks = {name: replace(one, tasks=[next(kept) for _ in one.tasks]) for name, one in blocks.items()}
    if unknown := {name: one for name, one in blocks.items() if one.lengths is None}:
        found = iter(compute([task for one in unknown.values() for task in one.each(_length)]))
        blocks |= {name: replace(one, lengths=tuple(next(found) for _ in one.tasks)) for name, one in unknown.items()}
    first = next(iter(values))
    # The partitions of a file each count their rows from 0, which says nothing against a series that counts on.
    is_placed = first not in tables or values[first].known_divisions
    kept_values = {name: blocks.get(name, value if is_placed else _unnumbered(value)) for name, value in values.items()}
    return [None if value is None else _cut(value, name, blocks[first], first) for name, value in kept_values.items()]


def _unnumbered(value: Any) -> Any:
    """A pandas series without its index, if that only counts the rows."""
    is_counted = hasattr(value, "iloc") and value.ndim == 1 and value.index.equals(value.reset_index(drop=True).index)
    return value.array if is_counted else value


def _cut(value: Any, name: str, like: Blocks, other: str) -> Blocks:
    import dask

    assert like.lengths is not None
    value = value if hasattr(value, "shape") else np.asarray(value)
    if value.shape[:1] != like.shape[:1]:
        raise ValueError(f"{name} has the shape {value.shape}, but {other} has {like.shape[0]} rows")
    edges = list(itertools.pairwise(np.cumsum([0, *like.lengths]).tolist()))
    if not isinstance(value, Blocks):
        pieces = [dask.delayed(_rows_of(value, start, end), traverse=False) for start, end in edges]
        return Blocks(pieces, like.lengths, _rows_of(value, 0, 0))
    if value.lengths == like.lengths:
        return value
    assert value.lengths is not None
    own = list(zip(value.tasks, itertools.pairwise(np.cumsum([0, *value.lengths]).tolist()), strict=True))

    def gathered(start: int, end: int) -> Any:
        overlapping = [(task, first) for task, (first, last) in own if first < end and start < last] or [
            (own[0][0], end)
        ]
        return later(
            _joined, *(later(_rows_of, task, max(start - first, 0), end - first) for task, first in overlapping)
        )

    return Blocks([gathered(start, end) for start, end in edges], like.lengths, value.meta)


def _rows_of(value: Any, start: int, end: int) -> Any:
    """Some rows, with the index and the type that they had."""
    return getattr(value, "iloc", value)[start:end]


def _joined(*pieces: Any) -> Any:
    if not hasattr(pieces[0], "iloc"):
        return np.concatenate(pieces)
    import pandas as pd

    # The indexes of partitions that were cut differently cannot be compared.
    joined = pd.concat(pieces)
    return joined.array if joined.ndim == 1 else joined.to_numpy()
