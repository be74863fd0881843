from typing import Any

from .._arrays import Array
from .._settings import Settings
from ..models._observations import Rows
from ..models._regression import Terms
from . import Model

__all__ = ["build", "inference", "path", "penalties"]

def build(terms: Terms, rows: Rows) -> Model: ...
def inference(model: Model, x: Array) -> tuple[list[float], float, float, float]: ...
def penalties(model: Model, count: int, threads: int | None) -> list[tuple[float, float]]: ...
def path(
    model: Model, penalties: list[tuple[float, float]], folds: int | None, settings: Settings
) -> tuple[list[dict[str, Any]], tuple[list[float], list[float], int, int] | None]: ...
