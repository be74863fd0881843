"""A run of one of SciPy's methods, recorded as cycloid records its own."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
from numpy.typing import ArrayLike

from .._core.arrays import Array, floats
from .._native import reports
from .._objective.function import Call, Function, box
from .._result import Result, Trace
from ..models import Model

# The arguments of `minimize` that describe the function, with their defaults.
DERIVATIVES: dict[str, Any] = {"args": (), "jac": None, "hess": None, "hessp": None}
# What each method can use: a Gradient, a Hessian, Bounds, general Constraints.
ABILITIES = {
    "Nelder-Mead": "B",
    "Powell": "B",
    "CG": "G",
    "BFGS": "G",
    "Newton-CG": "GH",
    "L-BFGS-B": "GB",
    "TNC": "GB",
    "COBYLA": "BC",
    "COBYQA": "BC",
    "SLSQP": "GBC",
    "trust-constr": "GHBC",
    "dogleg": "GH",
    "trust-ncg": "GH",
    "trust-exact": "GH",
    "trust-krylov": "GH",
}
# An answer further than this outside the constraints is not compared with feasible ones.
SLACK = 1e-6
STATUS = {"converged": 0, "max-iterations": 1, "max-time": 3, "stalled": 4, "diverged": 5, "infeasible": 8}


class PeerResult(Result):
    """A run of SciPy's, which has none of the fields that a model adds."""


class OutOfTimeError(Exception):
    """Leaves SciPy's loop, which has no limit on time."""


@dataclass
class Task:
    """A problem in SciPy's terms: flat points, bounds and constraints in place of a domain, and l1 as part of f."""

    target: Function
    domain: str
    limits: tuple[ArrayLike, ArrayLike] | None
    constraints: list[Any]
    l1: Array

    @classmethod
    def of_model(cls, model: Model, x0: ArrayLike | None) -> "Task":
        start, domain, limits, l1 = reports.outline(model._engine)
        start = start if x0 is None else np.reshape(x0, start.shape).astype(start.dtype)
        return cls(Function(model.value_and_grad, start, (), True, None, None), domain, limits, [], np.array(l1 or 0.0))

    @classmethod
    def of_function(cls, target: Function, keywords: Mapping[str, Any]) -> "Task":
        given = keywords.get("constraints") or []
        constraints = list(given) if isinstance(given, (list, tuple)) else [given]
        limits, l1 = box(keywords.get("bounds"), target.x0), floats(keywords.get("l1", 0.0), "l1")
        return cls(target, keywords.get("domain") or "reals", limits, constraints, l1)

    def __post_init__(self) -> None:
        n = self.target.x0.size
        if self.domain in ("orthant", "simplex"):
            self.limits = (np.zeros(n), np.full(n, np.inf))
        if self.domain == "simplex":
            self.constraints.append(scipy.optimize.LinearConstraint(np.ones((1, n)), 1, 1))

    def method(self, name: str) -> str | None:
        """SciPy's spelling of a method that can solve this problem; None for one of cycloid's."""
        plain = name.strip().lower().removeprefix("scipy:")
        method = next((known for known in ABILITIES if known.lower() == plain), None)
        if method is None:
            if plain != name.strip().lower():
                raise ValueError(f"unknown SciPy method {plain!r}; choose from: {', '.join(ABILITIES)}")
            reports.check_method(name)
            return None
        if self.domain in ("spectraplex", "psd", "sphere", "stiefel") or self.target.x0.dtype.kind == "c":
            raise ValueError(f"SciPy's {method} cannot handle complex variables, manifolds or the domain of matrices")
        needed = {"B"} if self.limits else set()
        needed |= {"C"} if self.constraints else set()
        if not needed <= set(ABILITIES[method]):
            able = ", ".join(known for known, abilities in ABILITIES.items() if needed <= set(abilities))
            raise ValueError(f"SciPy's {method} would ignore this problem's bounds or constraints; choose from: {able}")
        return method

    def call(self, callee: Call, *points: Array) -> Any:
        """One of the user's functions, at fresh points of the user's shape."""
        return callee(*(point.reshape(self.target.x0.shape).copy() for point in points), *self.target.args)

    def penalised(self, x: Array, smooth: Any) -> float:
        """The whole objective, given its smooth part."""
        return float(np.asarray(smooth).item() + (np.sum(self.l1 * abs(x.ravel())) if self.l1.any() else 0))

    def value(self, x: Array) -> float:
        """The whole objective, or NaN outside the bounds."""
        if self.limits and ((x.ravel() < self.limits[0]) | (x.ravel() > self.limits[1])).any():
            return np.nan
        returned = self.call(self.target.fun, x)
        return self.penalised(x, returned[0] if self.target.jac is True else returned)

    def run(self, method: str, tol: float | None, options: Mapping[str, Any]) -> Result:
        """Run a method. A failure of its arithmetic is a run that diverged; the user's own exception passes."""
        x0 = np.clip(self.target.x0.ravel(), *(self.limits or (-np.inf, np.inf)))
        record, abilities = Record(self, x0, options), ABILITIES[method]
        arguments: dict[str, Any] = {"bounds": self.limits and scipy.optimize.Bounds(*self.limits), "tol": tol}
        if "G" in abilities and self.target.jac is not None:
            arguments["jac"] = record.gradient
        for name in ("hess", "hessp"):
            if "H" in abilities and (callee := getattr(self.target, name)):
                arguments[name] = record.counted(callee)
                break
        if (maxiter := options.get("maxiter")) is not None:
            arguments["options"] = {"maxfun" if method == "TNC" else "maxiter": int(maxiter)}
        try:
            with np.errstate(all="ignore"):
                found = scipy.optimize.minimize(
                    record.value, x0, method=method, constraints=self.constraints, callback=record.step, **arguments
                )
        except OutOfTimeError:
            return record.result(method, record.x, "max-time", "the time limit was reached")
        except (ValueError, ArithmeticError) as error:
            if record.is_finite or error is record.users_error:
                raise
            return record.result(method, record.x, "diverged", f"SciPy raised: {error}")
        message = str(found.message)
        if not np.isfinite(found.fun):
            reason = "diverged"
        elif self.violation(found.x) > SLACK:
            reason = "infeasible"
        elif found.success:
            reason = "converged"
        else:
            # Each of SciPy's methods numbers its statuses in its own way, and the numbers change between releases.
            reason = "max-iterations" if "limit" in message.lower() or "max" in message.lower() else "stalled"
        return record.result(method, found.x, reason, message)

    def violation(self, x: Array) -> float:
        """The largest distance of a general constraint from its bounds."""
        excesses = [0.0]
        for rule in self.constraints:
            if isinstance(rule, dict):
                value = rule["fun"](x, *rule.get("args", ()))
                lower, upper = 0.0, 0.0 if rule["type"] == "eq" else np.inf
            else:
                value, lower, upper = rule.A @ x if hasattr(rule, "A") else rule.fun(x), rule.lb, rule.ub
            excesses.append(np.max(np.maximum(lower - np.asarray(value), np.asarray(value) - upper)))
        return max(excesses)


class Record:
    """The calls that SciPy makes. What is computed only for the trace is neither counted nor timed."""

    def __init__(self, task: Task, x0: Array, options: Mapping[str, Any]) -> None:
        self.task, self.x = task, x0
        self.maxtime = np.inf if options.get("maxtime") is None else options["maxtime"]
        self.nfev = self.njev = self.nhev = 0
        self.is_finite = True
        self.users_error: Exception | None = None
        self.last: tuple[Array, float, Any] | None = None
        self.rows: list[tuple[float, int, int, int, float]] = []
        self.iterates: list[Array] | None = [] if options.get("keep_iterates") else None
        self.began = time.perf_counter()
        self.step(x0)

    def call(self, callee: Call, *points: Array) -> Any:
        if time.perf_counter() - self.began > self.maxtime:
            raise OutOfTimeError
        try:
            return self.task.call(callee, *points)
        except Exception as error:
            self.users_error = error
            raise

    def value(self, x: Array) -> float:
        returned, is_pair = self.call(self.task.target.fun, x), self.task.target.jac is True
        value, gradient = returned if is_pair else (returned, None)
        self.nfev, self.njev = self.nfev + 1, self.njev + is_pair
        self.last = (x.copy(), self.task.penalised(x, value), gradient)
        self.is_finite &= bool(np.isfinite(self.last[1]))
        return self.last[1]

    def gradient(self, x: Array) -> Array:
        if callable(jac := self.task.target.jac):
            self.njev += 1
            smooth = self.call(jac, x)
        else:
            if self.last is None or not np.array_equal(self.last[0], x):
                self.value(x)
            smooth = self.last and self.last[2]
        gradient = floats(smooth, "the gradient").flatten()
        return gradient + self.task.l1 * np.sign(x) if self.task.l1.any() else gradient

    def counted(self, callee: Call) -> Call:
        def hessian(*points: Array) -> Any:
            self.nhev += 1
            returned = self.call(callee, *points)
            return np.ravel(returned) if len(points) == 2 else returned

        return hessian

    def known(self, x: Array) -> float:
        return self.last[1] if self.last and np.array_equal(self.last[0], x) else self.task.value(x)

    def step(self, x: Array, *_state: Any) -> None:
        paused = time.perf_counter()
        self.x = np.array(x)
        self.rows.append((self.known(self.x), self.nfev, self.njev, self.nhev, paused - self.began))
        if self.iterates is not None:
            self.iterates.append(self.x)
        self.began += time.perf_counter() - paused

    def result(self, method: str, x: Array, reason: str, message: str) -> Result:
        if not np.array_equal(x, self.x):
            self.step(x)
        shape = self.task.target.x0.shape
        fun, nfev, njev, nhev, seconds = map(np.array, zip(*self.rows, strict=True))
        iterates = None if self.iterates is None else np.reshape(self.iterates, (-1, *shape))
        return PeerResult(
            success=reason == "converged",
            status=STATUS[reason],
            reason=reason,
            message=message,
            x=self.x.reshape(shape),
            fun=float(fun[-1]),
            jac=None,
            gap=None,
            nit=len(fun) - 1,
            nfev=self.nfev,
            njev=self.njev,
            nhev=self.nhev,
            method=f"SciPy's {method}",
            warnings=[],
            trace=Trace(fun, np.full(len(fun), np.nan), nfev, njev, nhev, seconds, iterates, np.maximum(nfev, njev)),
        )
