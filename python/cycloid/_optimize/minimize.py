"""Minimisation of the user's own function, with SciPy's conventions."""

import warnings
from typing import Any, cast

import scipy.optimize
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .. import _native
from .._core.checks import non_negative
from .._objective.function import BoundsLike, Call, Jac, box, function
from .._objective.inverse_hessian import InverseHessian
from .._parts.method import Method
from .._parts.schedule import Schedule
from .._result import Result, deliver, result_of
from .._settings import DIFFERENCE_OPTIONS, IGNORED_OPTIONS, OPTIONS, Options, scipy_name, settings
from .constraints import constraints_of, minimize_constrained
from .differences import Differences
from .scipy_fields import add_scipy_fields, undefined_start
from .tree import Tree

__all__ = ["minimize", "scipy_method"]


def minimize(
    fun: Call,
    x0: Any,
    args: Any = (),
    method: str | Method | None = "auto",
    jac: Jac = None,
    hess: Any = None,
    hessp: Call | None = None,
    bounds: BoundsLike = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Call | None = None,
    options: Options = None,
    *,
    domain: str | None = None,
    geometry: Any = None,
    schedule: str | Schedule | None = None,
    l1: float = 0.0,
    convex: bool = False,
) -> Result:
    """Minimise `fun(x, *args)` + l1·‖x‖₁, as `scipy.optimize.minimize` does.

    Parameters
    ----------
    fun
        Returns a number. Infinity or NaN means that the step was too long. It is never called outside the domain.
    x0
        The start, of any shape; `fun` is given, and the result has, arrays of that shape. It is clipped to `bounds`.
        It may be a dict of arrays or tensors, or any pytree of JAX, whose form `x` and `jac` then have too.
    args
        Further arguments of `fun`, `jac`, `hess` and `hessp`.
    method
        `"auto"`, a method with its keys, such as `"nesterov:step=0.1"`, or a `Method` of your own.
    jac
        A function that gives the gradient; True if `fun` returns (value, gradient); None for finite differences;
        `"cs"` for the complex step; `"jax"` or `"torch"` if `fun` is written with that library.
    hess, hessp
        `hess(x, *args)` gives an array, a sparse matrix or a `LinearOperator`; `hessp(x, v, *args)` its product.
    bounds
        `scipy.optimize.Bounds`, or a (lower, upper) pair for each variable with None for no bound. For a dict
        as `x0`, one pair for all or a dict of pairs.
    constraints
        `LinearConstraint`, `NonlinearConstraint` or SciPy's dicts, alone or in a list. The result then has the largest
        `violation`, and the `multipliers` λ for which f − Σ λᵢcᵢ is stationary, as with SLSQP.
    tol
        The relative accuracy of the value, 1e-8 by default. With 0 the run goes on until a budget ends or it stalls.
    callback
        `callback(x)` or `callback(intermediate_result)`, after each iteration. Raise `StopIteration` to stop.
    options
        `maxiter`, `maxfev`, `maxtime`, `threads`, `seed`, `progress`, `keep_iterates`, `keep_states`, `x_star`,
        `checkpoint`, and SciPy's `gtol`, `ftol`, `maxfun`, `disp`, `return_all`, `eps`, `finite_diff_rel_step` and
        `workers`.
    domain
        `"reals"`, `"box"`, `"orthant"`, `"simplex"`, `"spectraplex"`, `"psd"`, `"sphere"`, or `"stiefel"` for
        orthonormal columns. The gradient is always the ordinary one.
    geometry
        The function h, as text such as `"entropy"` or as an object. By default the one that suits the domain.
    schedule
        Text or a `Schedule`, for a method that follows one. With it `auto` runs `symplectic`.
    l1
        The weight of ‖x‖₁.
    convex
        Declares that `fun` is convex and `jac` exact, which on a bounded domain gives a proven `gap`.

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute `result` holds the best point so far.
    """
    if callable(method) and not isinstance(method, (Method, type)):
        given = (fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, callback, options)
        return cast(Result, scipy.optimize.minimize(*given))
    if (tree := Tree.of(x0, jac)) is not None:
        if hess is not None or hessp is not None:
            raise TypeError("hess and hessp need x0 as one array")
        fun, jac, x0 = tree.objective(fun, jac), tree.gradient(jac), tree.start
        bounds, constraints = tree.bounds(bounds), tree.constraints(constraints)
    objective = function(fun, x0, args, jac, hess, hessp)
    differences, options = Differences.split(options, jac)
    chosen = settings(method, geometry, tol, callback, options, schedule)
    chosen.l1, chosen.convex = non_negative(l1, "l1"), bool(convex)
    if tree is not None and chosen.observer is not None:
        chosen.observer = tree.observer(chosen.observer)
    limits = box(bounds, objective.x0)
    listed = [] if constraints is None else constraints_of(constraints, objective.x0, limits, jac)
    try:
        with differences.applied(objective, chosen) as running:
            if listed:
                fields, interruption = minimize_constrained(running, chosen, domain, limits, listed, method)
            else:
                fields, interruption = _native.minimize(running, chosen, domain, limits, None)
    except ValueError:
        failure = undefined_start(objective, limits) if scipy_name(method) and domain is None and tree is None else None
        if failure is None:
            raise
        return failure
    result = result_of(fields)
    result["nfev"] += differences.extra_calls
    if not listed and domain in (None, "reals", "box", "orthant", "simplex") and objective.x0.dtype.kind != "c":
        # A library's own products are not used: gradients are as good, and some functions have no second derivative.
        known = objective._replace(hessp=hessp)
        result._offer_hess_inv(InverseHessian(known, domain, limits, chosen.l1, result.x.copy(), result.fun))
    if options or method != "auto":
        add_scipy_fields(result, scipy_name(method), bool(options and options.get("return_all")), limits, listed)
    if tree is not None:
        tree.restore(result)
    return deliver(result, interruption, chosen)


def scipy_method(fun: Call, x0: ArrayLike, args: Any = (), **keywords: Any) -> Result:
    """A `method` for `scipy.optimize.minimize`, and so for `basinhopping`, `shgo` and the like.

    SciPy's `options` may also hold `method`, `domain`, `geometry`, `l1` and `convex`, as for `minimize`.
    """
    known = {*OPTIONS, *IGNORED_OPTIONS, *DIFFERENCE_OPTIONS}
    options = {name: keywords.pop(name) for name in [*keywords] if name in known}
    # SciPy reserves the right to pass new arguments, so an unknown one must not be an error.
    for name in keywords.keys() - minimize.__annotations__.keys():
        if keywords.pop(name) is not None:
            warnings.warn(f"unknown option {name!r}; choose from: {', '.join(OPTIONS)}", OptimizeWarning, stacklevel=3)
    # For jac=True, SciPy splits the function in two around a cache. The original is quicker and is counted exactly.
    if type(fun).__name__ == "MemoizeJac" and hasattr(fun, "fun"):
        fun, keywords["jac"] = fun.fun, True
    return minimize(fun, x0, args, options=options, **keywords)


# `shgo` looks a method up by `method.lower()`, and under this name passes on its bounds and constraints.
vars(scipy_method)["lower"] = lambda: "_custom"
