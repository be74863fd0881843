"""Nonlinear least squares, with SciPy's conventions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult
from scipy.sparse.linalg import aslinearoperator

from .._core.arrays import Array, floats
from .._core.callback import Observer, observer_of
from .._native import least_squares as native
from .._objective.function import Box, Call
from .._objective.workers import Applied
from .residuals import Squares, check_start, residual_vector, settings_of, sides_of, start_of

__all__ = ["least_squares"]

# SciPy's: positive for a success. Any other reason is -3.
STATUS = {"converged": 1, "max-evaluations": 0, "max-iterations": 0, "stopped": -2}


def least_squares(
    fun: Call,
    x0: ArrayLike,
    jac: Call | str | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    x_scale: ArrayLike | str | None = None,
    loss: Call | str = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Call | None = None,
    workers: Any = None,
) -> OptimizeResult:
    """Minimise ½ Σ ρ(rᵢ(x)²), as `scipy.optimize.least_squares` does.

    Parameters
    ----------
    fun
        `fun(x, *args, **kwargs)` gives the residuals. It is never called outside the bounds.
    x0
        The start, a vector within the bounds.
    jac
        A function that gives the Jacobian as an array, a sparse matrix or a `LinearOperator`; None, `"2-point"` or
        `"3-point"` for finite differences; `"cs"` for the complex step; `"jax"` or `"torch"` if `fun` is written with
        that library.
    bounds
        The pair (lower, upper), or `scipy.optimize.Bounds`. Equal bounds fix a variable.
    ftol, xtol, gtol
        The loosest of those given is the one tolerance, 1e-8 by default. Success means that no more than that share of
        the cost is left to gain, and that each variable is right to ten times that share of its value or its error.
    loss, f_scale
        `"linear"`, `"huber"`, `"soft_l1"`, `"cauchy"`, `"arctan"` or a function as in SciPy, and the size of residual
        from which it gives less weight.
    diff_step
        The relative step of finite differences. By default each variable's is learned.
    jac_sparsity
        A matrix that is zero where the Jacobian always is. Columns that share no row are then found in one call.
    max_nfev
        The budget of trial points, by default 200·(n + 10).
    verbose
        1 prints a summary, and 2 also a line for each iteration.
    callback
        `callback(x)` or `callback(intermediate_result)`, after each iteration. Raise `StopIteration` to stop.
    workers
        A number of processes, or a function like `map`, that evaluates the points of finite differences.
    method, x_scale, tr_solver, tr_options
        Accepted, and without effect: there is one method, which learns the scales and chooses its linear algebra.

    Returns
    -------
    OptimizeResult
        With SciPy's `x`, `cost`, `fun`, `jac`, `grad`, `optimality`, `active_mask`, `nfev`, `njev`, `status`,
        `message` and `success`. As there, `nfev` leaves out the calls for Jacobians; `calls` counts them all. `reason`
        names the ending, and `nit` counts the iterations.
    """
    start = start_of(x0, "x0")
    limits = sides_of(bounds, start.size)
    check_start(start, limits, "x0")
    check_tuning(x_scale, tr_solver, verbose)
    residuals = Applied(fun, args, kwargs or {}) if len(args) or kwargs else fun
    squares = Squares(residuals, start)
    squares.configure(loss, f_scale, jac_sparsity, diff_step)
    squares.differentiate(Applied(jac, args, kwargs or {}) if callable(jac) else jac)
    chosen = settings_of(start.size, method, max_nfev, (ftol, xtol, gtol))
    chosen.observer = _observer(callback, squares.fun, verbose)
    fields = squares.run(native.solve, workers, chosen, limits)
    fields["jac"] = _jacobian(fields, fields.pop("curvatures"), squares)
    fields["active_mask"], fields["optimality"] = _activity(fields["x"], fields["grad"], limits)
    result = OptimizeResult(fields, status=STATUS.get(fields["reason"], -3), success=fields["reason"] == "converged")
    if verbose:
        print(f"{result.reason}: {result.message}")
        print(f"cost = {result.cost:.12g} after {result.nit} iterations and {result.calls} calls")
    return result


def check_tuning(x_scale: Any = None, tr_solver: Any = None, verbose: Any = 0) -> None:
    """Refuse the values that SciPy refuses."""
    if x_scale is not None and not (isinstance(x_scale, str) and x_scale == "jac"):
        scales = np.asarray(x_scale)
        if scales.dtype.kind not in "iuf" or not np.all(scales > 0):
            raise ValueError(f"x_scale must be 'jac' or positive numbers, not {x_scale!r:.60}")
    if tr_solver not in (None, "exact", "lsmr"):
        raise ValueError(f"tr_solver must be None, 'exact' or 'lsmr', not {tr_solver!r:.60}")
    if verbose not in (0, 1, 2):
        raise ValueError(f"verbose must be 0, 1 or 2, not {verbose!r:.60}")


def _observer(callback: Call | None, residuals: Call, verbose: int) -> Observer | None:
    def describe(state: OptimizeResult) -> None:
        state["cost"], state["fun"] = state.fun, residual_vector(residuals(state.x.copy()))

    then = None if callback is None else observer_of(callback, describe=describe)

    def announce(x: Array, cost: float, gap: float | None, nit: int, violation: float | None) -> bool:
        print(f"iteration {nit:<7} cost {cost:.12g}")
        return then is not None and then(x, cost, gap, nit, violation)

    return announce if verbose == 2 else then


def _jacobian(fields: dict[str, Any], curvatures: Array, squares: Squares) -> Any:
    """As in SciPy, its rows are scaled so that JᵀJ is the Gauss–Newton Hessian under the loss."""
    entries, shape = fields["jac"], (fields["fun"].size, fields["x"].size)
    roots = np.sqrt(np.maximum(curvatures, np.finfo(float).eps))
    if isinstance(entries, np.ndarray):
        dense = entries.reshape(shape, order="F")
        return dense * roots[:, None] if roots.size else dense
    if entries is None:
        assert squares.jac is not None
        operator = squares.jac(fields["x"].copy())
        return aslinearoperator(scipy.sparse.diags(roots)) @ operator if roots.size else operator
    values, indices, offsets = entries
    scaled = values * np.repeat(roots, np.diff(offsets)) if roots.size else values
    return scipy.sparse.csr_array((scaled, indices, offsets), shape=shape)


def _activity(x: Array, grad: Array, limits: Box | None) -> tuple[Array, float]:
    """The bound on which each variable lies, as -1, 0 or 1, and the largest slope that no bound holds."""
    if limits is None:
        return np.zeros(x.size, dtype=int), float(abs(grad).max())
    at_lower, at_upper = x <= limits[0], x >= limits[1]
    free = floats(np.where((at_lower & (grad > 0)) | (at_upper & (grad < 0)), 0, grad), "the gradient")
    return at_upper.astype(int) - at_lower, float(abs(free).max())
