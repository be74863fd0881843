"""Minimisation of a model."""

from typing import Any

from numpy.typing import ArrayLike

from .._objective.function import Call
from .._parts.method import Method
from .._parts.schedule import Schedule
from .._result import Result, deliver, result_of
from .._settings import Options, Settings, settings
from ..models import Model

__all__ = ["solve"]


def solve(
    model: Model,
    x0: ArrayLike | None = None,
    *,
    method: str | Method = "auto",
    geometry: Any = None,
    schedule: str | Schedule | None = None,
    tol: float | None = None,
    callback: Call | None = None,
    options: Options = None,
) -> Result:
    """Minimise one of `cycloid.models`. Other Python threads run meanwhile.

    `x0` is a warm start, such as the `x` of an earlier result. The other arguments are those of `minimize`.
    Where the model has a certificate, success means that `gap` has fallen below `tol`, relative to `fun`.
    If the data is a Dask collection, the result also has `rounds`: how often the solve asked the workers.
    """
    if not isinstance(model, Model):
        raise TypeError(f"solve takes one of cycloid.models, not {type(model).__name__}; a function goes to minimize")
    chosen = settings(method, geometry, tol, callback, options, schedule)
    return deliver(*run(model, x0, chosen), chosen)


def run(model: Model, x0: ArrayLike | None, chosen: Settings) -> tuple[Result, BaseException | None]:
    """The result and the exception that interrupted the run, neither of them yet reported."""
    earlier = model._partitions.rounds if model._partitions else 0
    fields, interruption = model._engine.solve(x0, chosen)
    result = completed(model, fields)
    if model._partitions:
        result["rounds"] = model._partitions.rounds - earlier
    return result, interruption


def completed(model: Model, fields: dict[str, Any]) -> Result:
    """The result with the native module's fields and the model's own."""
    result = result_of(fields)
    result["model"] = model._word()
    model._describe(result)
    return result
