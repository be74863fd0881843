from collections.abc import Callable
from typing import final

from .._core.arrays import Array, Matrix
from ..models._observations import Rows
from ..models._terms import Terms
from . import Model

__all__ = ["Partition", "mixture", "mixture_rows", "regression", "regression_rows"]

@final
class Partition:
    def summary(self) -> bytes: ...
    def reduce(self, request: bytes) -> Array: ...

def regression_rows(terms: Terms, classes: list[float], rows: Rows) -> Partition: ...
def regression(
    terms: Terms, classes: list[float], summaries: list[bytes], round: Callable[[bytes], Array]
) -> Model: ...
def mixture_rows(matrix: Matrix, weights: Array | None, log: bool) -> Partition: ...
def mixture(summaries: list[bytes], round: Callable[[bytes], Array]) -> Model: ...
