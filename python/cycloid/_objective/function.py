"""A user's function, its derivatives and its bounds, in the form that the native module reads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, HessianUpdateStrategy

from .._core.arrays import Array, floats, point
from .autodiff import LIBRARIES

Call: TypeAlias = Callable[..., Any]
Jac: TypeAlias = Call | bool | Literal["2-point", "3-point", "cs", "jax", "torch"] | None
BoundsLike: TypeAlias = Bounds | Sequence[Sequence[float | None]] | Sequence[float | None] | Array | None
Box: TypeAlias = tuple[Array, Array]

DIFFERENCES = ("2-point", "3-point", "cs")


class Function(NamedTuple):
    """f and its start. `jac` is True if `fun` returns the gradient too, and None for finite differences."""

    fun: Call
    x0: Array
    args: tuple[Any, ...]
    jac: Call | Literal[True] | None
    hess: Call | None
    hessp: Call | None


def function(
    fun: Call, x0: ArrayLike, args: Any = (), jac: Jac = None, hess: Any = None, hessp: Call | None = None
) -> Function:
    """Check these arguments of `minimize`, and settle the ways in which they can be spelled."""
    if not callable(fun):
        raise TypeError(f"the objective must be a function, not {type(fun).__name__}; a model goes to cycloid.solve")
    start = point(x0, "x0")
    args = args if isinstance(args, tuple) else (args,)
    if hess is not None and not callable(hess):
        if not isinstance(hess, HessianUpdateStrategy) and not (isinstance(hess, str) and hess in DIFFERENCES):
            raise TypeError(f"hess must be a function or None, not {hess!r:.60}")
        hess = None  # SciPy's ways to ask for an approximation, which the engine makes anyway.
    if hessp is not None and not callable(hessp):
        raise TypeError(f"hessp must be a function or None, not {hessp!r:.60}")
    if callable(jac) or jac is None or jac is True:
        return Function(fun, start, args, jac, hess, hessp)
    if isinstance(jac, str) and jac in LIBRARIES:
        value_and_grad, product = LIBRARIES[jac].objective(fun, start, args)
        return Function(value_and_grad, start, args, True, hess, hessp or product)
    if jac is False or (isinstance(jac, str) and jac in DIFFERENCES):
        return Function(fun, start, args, None, hess, hessp)
    choices = ", ".join(map(repr, [*DIFFERENCES, *LIBRARIES]))
    kind = ValueError if isinstance(jac, str) else TypeError
    raise kind(f"jac must be a function, True, None or one of {choices}; not {jac!r:.60}")


def box(bounds: BoundsLike, x0: Array) -> Box | None:
    """The lower and upper bound of each entry of x, from `Bounds`, from a pair for each entry or from one for all."""
    if bounds is None:
        return None
    if isinstance(bounds, Bounds):
        lower, upper = bounds.lb, bounds.ub
    else:
        pairs = np.array(list(bounds) if isinstance(bounds, Iterator) else bounds, dtype=object)
        if pairs.shape[-1:] != (2,):
            raise ValueError("bounds must be a scipy.optimize.Bounds, or (lower, upper) pairs with None for no bound")
        lower, upper = pairs[..., 0], pairs[..., 1]
    return _side(lower, -np.inf, x0), _side(upper, np.inf, x0)


def _side(limits: Array, absent: float, x0: Array) -> Array:
    if limits.dtype == object:
        limits = np.array([absent if limit is None else np.asarray(limit).item() for limit in limits.flat]).reshape(
            limits.shape
        )
    side = for_each_entry(limits, "bounds", x0)
    # An array of floats turns None into NaN.
    return np.where(np.isnan(side), absent, side)


def for_each_entry(value: ArrayLike, name: str, x0: Array) -> Array:
    """A flat array with a number for each entry of x, from one that is flat or broadcasts to x."""
    array = floats(value, name)
    if array.shape == (x0.size,):
        return array
    try:
        return np.broadcast_to(array, x0.shape).flatten()
    except ValueError:
        raise ValueError(f"{name} has the shape {array.shape}, which does not fit x0 of shape {x0.shape}") from None
