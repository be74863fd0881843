"""SciPy's constraint objects as one function with bounds, lower ≤ c(x) ≤ upper."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeWarning
from scipy.sparse.linalg import LinearOperator

from ._arrays import Array, dense, floats
from ._function import Box, Call

# A function is taken for k·Σx + c if it agrees with that at this many scattered points, to this relative accuracy.
PROBES = 6
PROBE_TOL = 1e-12
# What a result on the simplex may violate the user's own sum by, relative to its slope.
SUM_TOL = 1e-9


@dataclass
class Constraint:
    """lower ≤ fun(x) ≤ upper. Without `jac` the engine takes differences."""

    name: str
    fun: Call
    jac: Call | None
    lower: Array
    upper: Array

    def values(self, x: Array) -> Array:
        values = floats(self.fun(x.copy()), f"the value of {self.name}").reshape(-1)
        if values.size != self.lower.size:
            raise ValueError(f"{self.name} returned {values.size} values, but {self.lower.size} at the start")
        return values

    def jacobian(self, x: Array) -> Any:
        """An array, a sparse matrix or a `LinearOperator`, with a row for each value."""
        assert self.jac is not None
        jacobian, shape = self.jac(x.copy()), (self.lower.size, x.size)
        if not isinstance(jacobian, LinearOperator) and not scipy.sparse.issparse(jacobian):
            jacobian = floats(jacobian, f"the Jacobian of {self.name}")
            if jacobian.size == x.size * shape[0] and (1 in shape or jacobian.shape[0] == shape[0]):
                jacobian = jacobian.reshape(shape)
        if jacobian.shape != shape:
            raise ValueError(f"the Jacobian of {self.name} has the shape {jacobian.shape}, but {shape} is needed")
        return jacobian

    def slope_of_unit_sum(self, like: Array) -> float | None:
        """k, if this constraint is k·(Σx − 1) = 0. It is tried only at points with entries between 0 and 1."""
        if self.lower.size != 1 or self.lower[0] != self.upper[0]:
            return None
        rng = np.random.default_rng(0)
        sums = np.linspace(0.25, min(1.75, like.size / 2), PROBES)
        points = [np.minimum(total * rng.dirichlet(np.ones(like.size)), 1).reshape(like.shape) for total in sums]
        residuals = np.array([self.values(x)[0] - self.lower[0] for x in points])
        excess = np.array([x.sum() - 1 for x in points])
        slope = float(residuals[0] / excess[0])
        is_line = np.all(np.abs(residuals - slope * excess) < PROBE_TOL * abs(slope))
        return slope if is_line else None


def _parts(given: Any, name: str, x0: Array) -> tuple[Call, Any, Any, Any]:
    """The function, its Jacobian and its bounds."""
    if isinstance(given, LinearConstraint):
        A = given.A if scipy.sparse.issparse(given.A) else np.atleast_2d(floats(given.A, f"the matrix of {name}"))
        if A.shape[1] != x0.size:
            raise ValueError(f"the matrix of {name} has {A.shape[1]} columns, but x0 has {x0.size} entries")
        return lambda x: A @ x.ravel(), lambda _: A, given.lb, given.ub
    if isinstance(given, NonlinearConstraint):
        return given.fun, given.jac, given.lb, given.ub
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a LinearConstraint, a NonlinearConstraint or a dict, not {given!r:.60}")
    kind, fun, jac, args = str(given.get("type")).lower(), given.get("fun"), given.get("jac"), given.get("args", ())
    if kind not in ("eq", "ineq") or not callable(fun):
        raise ValueError(f"{name} needs a 'type', which is 'eq' or 'ineq', and a function 'fun'")
    with_args = (lambda x: jac(x, *args)) if callable(jac) else None
    return lambda x: fun(x, *args), with_args, 0.0, 0.0 if kind == "eq" else np.inf


def constraints_of(given: Any, x0: Array, limits: Box | None) -> list[Constraint]:
    """Each constraint, with its size found by a call at the start."""
    several = isinstance(given, (tuple, list)) or (not isinstance(given, Mapping) and np.iterable(given))
    constraints = []
    for index, one in enumerate(given if several else [given]):
        name = f"constraint {index}"
        fun, jac, lower, upper = _parts(one, name, x0)
        if np.any(getattr(one, "keep_feasible", False)):
            message = f"keep_feasible has no effect on {name}: only bounds and the domain hold at every step"
            warnings.warn(message, OptimizeWarning, stacklevel=3)
        if x0.dtype.kind == "c":
            raise TypeError("constraints need a real x0")
        start = x0.copy() if limits is None else np.clip(x0.ravel(), *limits).reshape(x0.shape)
        size = floats(fun(start), f"the value of {name}").size
        sides = [floats(side, f"the bounds of {name}").reshape(-1) for side in (lower, upper)]
        if any(side.size not in (1, size) for side in sides):
            raise ValueError(f"{name} has {size} values, but {sides[0].size} lower and {sides[1].size} upper bounds")
        lower, upper = (np.resize(side, size) for side in sides)
        constraints.append(Constraint(name, fun, jac if callable(jac) else None, lower, upper))
    return constraints if any(constraint.lower.size for constraint in constraints) else []


def simplex_slope(constraints: list[Constraint], x0: Array, domain: str | None, limits: Box | None) -> float | None:
    """k, if the bounds are x ≥ 0 and the one constraint is k·(Σx − 1) = 0."""
    if limits is None:
        is_orthant = domain == "orthant"
    else:
        is_orthant = domain in (None, "box") and bool(np.all(limits[0] == 0) and np.all(limits[1] >= 1))
    return constraints[0].slope_of_unit_sum(x0) if is_orthant and len(constraints) == 1 else None


class Stack:
    """Constraints one after another, as the native module calls them."""

    def __init__(self, constraints: list[Constraint]) -> None:
        self.constraints = constraints
        self.lower = np.concatenate([constraint.lower for constraint in constraints])
        self.upper = np.concatenate([constraint.upper for constraint in constraints])
        self.has_jacobian = all(constraint.jac for constraint in constraints)
        ends = np.cumsum([0] + [constraint.lower.size for constraint in constraints])
        self.parts = [slice(start, end) for start, end in itertools.pairwise(ends)]

    def values(self, x: Array) -> Array:
        return np.concatenate([constraint.values(x) for constraint in self.constraints])

    def jacobian(self, x: Array) -> Array:
        return np.concatenate([dense(constraint.jacobian(x)) for constraint in self.constraints])

    def gradient(self, x: Array, weights: Array) -> Array:
        """Jᵀ·weights, flat."""
        total = np.zeros(x.size)
        for constraint, part in zip(self.constraints, self.parts, strict=True):
            if weights[part].any():
                total += np.ravel(constraint.jacobian(x).T @ weights[part])
        return total
