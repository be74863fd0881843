"""What a program that names one of SciPy's methods expects of the result."""

import numpy as np
from scipy.optimize import approx_fprime

from .._core.arrays import Array
from .._objective.function import Box, Function
from .._result import Result, Trace
from .constraints import Constraint
from .scipy_run import STATUS

RELATIVE_STEP = float(np.sqrt(np.finfo(float).eps))


def undefined_start(objective: Function, limits: Box | None) -> Result | None:
    """The failure that SciPy returns if f is not finite at the start. A loop over many starts relies on it."""
    x = objective.x0 if limits is None else np.clip(objective.x0.ravel(), *limits).reshape(objective.x0.shape)
    returned = objective.fun(x.copy(), *objective.args)
    value = np.ravel(returned[0] if objective.jac is True else returned)
    if value.size != 1 or value.dtype.kind != "f" or np.isfinite(value[0]):
        return None
    one, zero = np.ones(1), np.zeros(1)
    return Result(
        success=False,
        status=STATUS["diverged"],
        reason="diverged",
        message="the objective is not finite at the start; start where it is defined",
        x=x.copy(),
        fun=float(value[0]),
        jac=None,
        gap=None,
        nit=0,
        nfev=2,
        njev=0,
        nhev=0,
        method="auto",
        warnings=[],
        trace=Trace(value, one * np.nan, one, zero, zero, zero, None, one),
    )


def add_scipy_fields(
    result: Result, method: str | None, wants_iterates: bool, limits: Box | None, constraints: list[Constraint]
) -> None:
    """The fields that only some of SciPy's methods and options give."""
    if wants_iterates and result.trace.x is not None:
        result["allvecs"] = list(result.trace.x)
    if method in ("cobyla", "cobyqa"):
        result["maxcv"] = result.get("violation", 0.0)
    if method == "trust-constr":
        result.update(niter=result.nit, grad=result.jac, execution_time=float(result.trace.time[-1]))
        result.setdefault("constr_violation", 0.0)
        result.setdefault("v", [])
        result["optimality"] = _optimality(result, limits or (np.array(-np.inf), np.array(np.inf)), constraints)


def _optimality(result: Result, limits: Box, constraints: list[Constraint]) -> float:
    """The largest slope of the Lagrangian that no bound holds."""
    if result.jac is None or result.x.dtype.kind == "c":
        return np.nan
    x, slopes = result.x.ravel(), result.jac.ravel()
    for one, weights in zip(constraints, result["v"], strict=True):
        slopes = slopes + _weighted_gradient(one, weights, result.x, limits)
    return float(abs(np.clip(slopes, x - limits[1], x - limits[0])).max())


def _weighted_gradient(one: Constraint, weights: Array, x: Array, limits: Box) -> Array:
    """The gradient of weights·c(x)."""
    if one.matrix is not None or one.jac is not None:
        rows = one.jac(x.copy()) if one.matrix is None else one.matrix
        rows = rows if getattr(rows, "shape", None) == (weights.size, x.size) else np.reshape(rows, (-1, x.size))
        return np.ravel(rows.T @ weights)
    steps = RELATIVE_STEP * np.maximum(abs(x.ravel()), 1)
    steps = np.where(x.ravel() + steps > limits[1], -steps, steps)
    return np.ravel(
        approx_fprime(x.ravel(), lambda y: weights @ one.values(np.clip(y, *limits).reshape(x.shape)), steps)
    )
