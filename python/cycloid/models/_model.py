"""What every model has in common."""

import re
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

from numpy.typing import ArrayLike

from .. import _native
from .._core.arrays import Array
from .._result import Result
from ._partitions import Partitions

__all__ = ["Model"]


class Model(ABC):
    """A whole problem: an objective, a domain and a start.

    A model borrows its arrays where their layout allows, so do not change them while it is in use.
    """

    # Present if the rows are on Dask's workers.
    _partitions: Partitions | None = None

    def __init__(self) -> None:
        # Building checks the data, so that a fault is reported where it was made.
        _ = self._engine

    @abstractmethod
    def _build(self) -> _native.Model:
        """The engine's model of the arrays that this object keeps."""

    @cached_property
    def _engine(self) -> _native.Model:
        return self._build()

    @classmethod
    @cache
    def _word(cls) -> str:
        """The name that all three interfaces use, such as `poisson-inverse`."""
        own = next(base for base in cls.__mro__ if base.__module__.startswith("cycloid."))
        return re.sub("(?<=.)(?=[A-Z])", "-", own.__name__).lower()

    def _describe(self, result: Result) -> None:  # noqa: B027
        """Add this model's own fields to a result."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def value_and_grad(self, x: ArrayLike, *, threads: int | None = None) -> tuple[float, Array]:
        """The smooth part of the objective at `x`, and its gradient, from one pass over the data."""
        return self._engine.value_and_grad(x, threads)
