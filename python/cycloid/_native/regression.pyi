from typing import Any

from .._core.arrays import Array
from .._settings import Settings
from ..models._observations import Rows
from ..models._terms import Terms
from . import Model

__all__ = ["build", "fit_targets", "inference", "least_norm", "path", "setting"]

def build(terms: Terms, rows: Rows) -> Model: ...
def fit_targets(model: Model, targets: Array, l2: list[float]) -> Array | None: ...
def setting(model: Model) -> float | None: ...
def least_norm(model: Model, x: Array) -> tuple[list[float], int]: ...
def inference(
    model: Model, x: Array, errors: str, clusters: list[int] | None, level: float, weight_kind: str | None
) -> dict[str, Any]: ...
def path(
    model: Model,
    penalties: int | list[tuple[float, float]],
    folds: int | list[int] | list[tuple[list[int], list[int]]] | None,
    rule: str,
    settings: Settings,
) -> tuple[list[dict[str, Any]], dict[str, Any], BaseException | None]: ...
