"""SciPy's constraint objects as functions with bounds, lower ≤ c(x) ≤ upper, and their multipliers in the result."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse.linalg import LinearOperator

from .. import _native
from .._core.arrays import Array, floats
from .._objective.autodiff import LIBRARIES, jax_doubles
from .._objective.function import Box, Call, Function
from .._settings import Settings

# A Hessian that is only an operator is multiplied out up to this many variables. Beyond, it is learned from the steps.
MOST_MULTIPLIED_OUT = 2000


@dataclass
class Constraint:
    """lower ≤ fun(x) ≤ upper, where fun(x) is `matrix @ x` if it is linear. Without `jac`, differences are taken."""

    name: str
    fun: Call
    lower: Any
    upper: Any
    jac: Any = None
    hess: Call | None = None
    matrix: Any = None
    keep_feasible: Any = False

    def values(self, x: Array) -> Array:
        values = floats(self.fun(x), f"the value of {self.name}").reshape(-1)
        if values.size != self.lower.size:
            raise ValueError(f"{self.name} returned {values.size} values, but {self.lower.size} at the start")
        return values

    def broadcast(self, size: int) -> None:
        """Give each of the values its own bounds."""
        lower, upper = (floats(side, f"the bounds of {self.name}").reshape(-1) for side in (self.lower, self.upper))
        if any(side.size not in (1, size) for side in (lower, upper)):
            raise ValueError(f"{self.name} has {size} values, but {lower.size} lower and {upper.size} upper bounds")
        kept = np.ravel(self.keep_feasible).astype(bool)
        if kept.size not in (1, size):
            raise ValueError(f"{self.name} has {size} values, but keep_feasible has {kept.size}")
        self.lower, self.upper, self.keep_feasible = (np.resize(part, size) for part in (lower, upper, kept))


def _matrix_or_none(hess: Call) -> Call:
    def hessian(x: Array, weights: Array) -> Any:
        found = hess(x, weights)
        return None if isinstance(found, LinearOperator) and x.size > MOST_MULTIPLIED_OUT else found

    return hessian


def _read(given: Any, name: str, x0: Array) -> Constraint:
    if isinstance(given, LinearConstraint):
        A = given.A if scipy.sparse.issparse(given.A) else np.atleast_2d(floats(given.A, f"the matrix of {name}"))
        if A.shape[1] != x0.size:
            raise ValueError(f"the matrix of {name} has {A.shape[1]} columns, but x0 has {x0.size} entries")
        return Constraint(name, lambda x: A @ x.ravel(), given.lb, given.ub, None, None, A, given.keep_feasible)
    if isinstance(given, NonlinearConstraint):
        hess = _matrix_or_none(given.hess) if callable(given.hess) else None
        return Constraint(name, given.fun, given.lb, given.ub, given.jac, hess, None, given.keep_feasible)
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a LinearConstraint, a NonlinearConstraint or a dict, not {given!r:.60}")
    kind, fun, jac, args = str(given.get("type")).lower(), given.get("fun"), given.get("jac"), given.get("args", ())
    if kind not in ("eq", "ineq") or not callable(fun):
        raise ValueError(f"{name} needs a 'type', which is 'eq' or 'ineq', and a function 'fun'")
    with_args = (lambda x: jac(x, *args)) if callable(jac) else jac
    return Constraint(name, lambda x: fun(x, *args), 0.0, 0.0 if kind == "eq" else np.inf, with_args)


def _in_doubles(function: Call) -> Call:
    def call(*given: Array) -> Any:
        with jax_doubles():
            return function(*given)

    return call


def _differentiate(one: Constraint, library: str, x0: Array) -> None:
    """Have the library supply the Jacobian, unless there is one or the function is written with NumPy."""
    if one.jac is None:
        # Any other fault of the function shows again when it is called with an array.
        with contextlib.suppress(AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            values, jacobian, _ = LIBRARIES[library].residuals(one.fun, x0)
            jacobian(x0.copy())
            one.fun, one.jac = values, jacobian
    if library == "jax":
        one.fun, one.jac, one.hess = (
            _in_doubles(one.fun),
            one.jac and _in_doubles(one.jac),
            one.hess and _in_doubles(one.hess),
        )


def constraints_of(given: Any, x0: Array, limits: Box | None, jac: Any = None) -> list[Constraint]:
    """Each constraint, with its size found by a call at the start. A library that `jac` names differentiates them."""
    several = isinstance(given, (tuple, list)) or (not isinstance(given, Mapping) and np.iterable(given))
    constraints = [_read(one, f"constraint {index}", x0) for index, one in enumerate(given if several else [given])]
    if constraints and x0.dtype.kind == "c":
        raise TypeError("constraints need a real x0")
    for one in constraints:
        start = x0.copy() if limits is None else np.clip(x0.ravel(), *limits).reshape(x0.shape)
        library = next((named for named in (one.jac, jac) if isinstance(named, str) and named in LIBRARIES), None)
        one.jac = one.jac if callable(one.jac) else None
        if library and one.matrix is None:
            _differentiate(one, library, start)
        one.broadcast(floats(one.fun(start), f"the value of {one.name}").size)
    return constraints if any(constraint.lower.size for constraint in constraints) else []


def _simplex_slope(constraints: list[Constraint], domain: str | None, limits: Box | None) -> float | None:
    """k, if the bounds are x ≥ 0 and the one constraint is the linear k·Σx = k."""
    if limits is None:
        is_orthant = domain == "orthant"
    else:
        is_orthant = domain in (None, "box") and bool(np.all(limits[0] == 0) and np.all(limits[1] >= 1))
    first = constraints[0]
    if not is_orthant or len(constraints) > 1 or first.matrix is None or first.lower.size != 1:
        return None
    slope = float(first.lower[0])
    is_sum = first.upper[0] == slope != 0 and first.matrix.min() == first.matrix.max() == slope
    return slope if is_sum else None


def _in_order_of_slsqp(constraints: list[Constraint], parts: list[Array]) -> Array:
    """Equations first, and then each side of an inequality as c(x) ≥ 0. Those beside equations come last of all."""
    equations: list[Array] = []
    inequalities: list[Array] = []
    mixed: list[Array] = []
    for one, part in zip(constraints, parts, strict=True):
        is_equation = one.lower == one.upper
        below, above = (part[~is_equation & np.isfinite(side)] for side in (one.lower, one.upper))
        equations.append(part[is_equation])
        sides = mixed if is_equation.any() else inequalities
        sides += [np.maximum(below, 0), np.maximum(-above, 0)]
    return np.concatenate(equations + inequalities + mixed)


def minimize_constrained(
    objective: Function,
    chosen: Settings,
    domain: str | None,
    limits: Box | None,
    constraints: list[Constraint],
    method: Any,
) -> tuple[dict[str, Any], BaseException | None]:
    """The fields of the result, and what interrupted the run. `method` is as the user named it."""
    # The simplex offers what general constraints cannot: a proven gap, and its own geometries and methods.
    wants_simplex = (chosen.convex and objective.jac) or chosen.geometry is not None or chosen.method != "auto"
    slope = _simplex_slope(constraints, domain, limits) if wants_simplex else None
    if slope is None:
        fields, interruption = _native.minimize(objective, chosen, domain, limits, constraints)
    else:
        start = np.clip(objective.x0, 0, None)
        start = start / start.sum() if start.any() else np.full(start.shape, 1 / start.size)
        fields, interruption = _native.minimize(objective._replace(x0=start), chosen, "simplex", None, None)
        x, grad = fields["x"], fields["jac"]
        fields["violation"] = abs(slope * (float(x.sum()) - 1))
        # Differences within the simplex say nothing of the slope across it.
        across = np.nan if grad is None or objective.jac is None else np.vdot(x, grad) + chosen.l1
        fields["multipliers"] = np.array([across / slope])
    parts = np.split(fields["multipliers"], np.cumsum([one.lower.size for one in constraints[:-1]], dtype=int))
    # As trust-constr spells them, with its sign.
    fields["constr_violation"], fields["v"] = fields["violation"], [-part for part in parts]
    if isinstance(method, str) and method.strip().lower() == "slsqp":
        fields["multipliers"] = _in_order_of_slsqp(constraints, parts)
    return fields, interruption
