"""The method, the tolerance, the callback and the options of a solve, checked and in the native module's form."""

import inspect
import math
import numbers
import os
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from scipy.optimize import OptimizeResult, OptimizeWarning

from ._arrays import Array, point
from ._method import Method, Runner
from ._schedule import Schedule, schedule_of

Options: TypeAlias = Mapping[str, Any] | None
# Called after each iteration with x, fun, gap and the iteration's number. True stops the run.
Observer: TypeAlias = Callable[[Array, float, float | None, int], bool]

PROGRESS_INTERVAL = 0.2  # seconds
LARGEST_COUNT = 2**63 - 1


@dataclass(slots=True)
class Settings:
    """None stands for the engine's default."""

    method: str | Runner
    geometry: Any
    schedule: Schedule | None = None
    tol: float | None = None
    gtol: float | None = None
    central_differences: bool = False
    l1: float = 0.0
    convex: bool = False
    observer: Observer | None = None
    maxiter: int | None = None
    maxfev: int | None = None
    maxtime: float | None = None
    threads: int | None = None
    seed: int | None = None
    checkpoint: str | None = None
    keep_iterates: bool = False
    keep_states: bool = False
    x_star: Array | None = None
    progress: bool = False
    disp: bool = False

    def finish(self) -> None:
        """End the line of progress, if there is one."""
        if isinstance(self.observer, ProgressLine) and self.observer.line:
            print(self.observer.line, file=sys.stderr)


def non_negative(value: Any, name: str) -> float:
    """A real number that is zero or more."""
    if not isinstance(value, (float, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if not float(value) >= 0:
        raise ValueError(f"{name} must be zero or more, not {value}")
    return float(value)


def count(value: Any, name: str) -> int:
    """A whole number that is zero or more. It may be written as 1e4, or as infinity for no limit."""
    number = non_negative(value, name)
    if math.isfinite(number) and not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(min(value, LARGEST_COUNT))


def _flag(value: Any, _name: str) -> bool:
    return bool(value)


# The field that each option sets, and its check. The second group are SciPy's spellings.
OPTIONS: dict[str, tuple[str, Callable[[Any, str], Any]]] = {
    "maxiter": ("maxiter", count),
    "maxfev": ("maxfev", count),
    "maxtime": ("maxtime", non_negative),
    "threads": ("threads", count),
    "seed": ("seed", count),
    "progress": ("progress", _flag),
    "keep_iterates": ("keep_iterates", _flag),
    "keep_states": ("keep_states", _flag),
    "x_star": ("x_star", point),
    "checkpoint": ("checkpoint", lambda path, _: os.fsdecode(path)),
    "gtol": ("gtol", non_negative),
    "ftol": ("tol", non_negative),
    "maxfun": ("maxfev", count),
    "disp": ("disp", _flag),
    "return_all": ("keep_iterates", _flag),
}
# These tune the insides of SciPy's own methods.
IGNORED_OPTIONS = frozenset({"c1", "c2", "eps", "finite_diff_rel_step", "hess_inv0", "iprint", "maxcor", "maxls"}) | {
    *("norm", "verbose", "workers", "xatol", "fatol", "xrtol", "xtol", "barrier_tol", "maxCGit")
}
# A program written for SciPy may name one of its methods, and gets `auto`; the result says what ran.
SCIPY_METHODS = frozenset({"bfgs", "cg", "dogleg", "l-bfgs-b", "newton-cg", "slsqp", "tnc"}) | {
    *("trust-constr", "trust-exact", "trust-krylov", "trust-ncg")
}


def settings(
    method: Any, geometry: Any, tol: Any, callback: Callable[..., Any] | None, options: Options, schedule: Any = None
) -> Settings:
    """Check the arguments that `minimize` and `solve` share."""
    if not isinstance(method, (str, Method)) and method is not None:
        kinds = "text such as 'nesterov:step=0.1', or an instance of a subclass of cycloid.Method"
        raise TypeError(f"method must be {kinds}, not {method!r:.60}")
    is_named = isinstance(method, str) and method.lower() not in SCIPY_METHODS
    chosen = Settings(str(method) if is_named else "auto", geometry, schedule_of(schedule))
    if tol is not None:
        chosen.tol = non_negative(tol, "tol")
    if options is not None:
        _apply(options, chosen)
    if isinstance(method, Method):
        chosen.method = Runner(method, chosen.schedule, chosen.seed)
    if callback is not None:
        chosen.observer = _observer(callback)
    if chosen.progress:
        chosen.observer = ProgressLine(chosen.observer)
    return chosen


def _apply(options: Mapping[str, Any], chosen: Settings) -> None:
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    for name, value in options.items():
        if name in IGNORED_OPTIONS:
            warnings.warn(f"SciPy's option {name!r} has no effect on cycloid", OptimizeWarning, stacklevel=4)
        elif name not in OPTIONS:
            raise ValueError(f"unknown option {name!r}; choose from: {', '.join(OPTIONS)}")
        elif value is not None:
            field, check = OPTIONS[name]
            setattr(chosen, field, check(value, name))


def _observer(callback: Callable[..., Any]) -> Observer:
    """SciPy's three forms: `callback(x)`, `callback(intermediate_result)` and trust-constr's `callback(x, state)`."""
    if not callable(callback):
        raise TypeError(f"callback must be a function or None, not {callback!r:.60}")
    try:
        parameters = inspect.signature(callback).parameters
    except ValueError:  # Some built-in functions have no signature.
        parameters = inspect.Signature().parameters
    takes_result = set(parameters) == {"intermediate_result"}
    takes_state = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values()) == 2

    def observe(x: Array, fun: float, gap: float | None, nit: int) -> bool:
        try:
            if takes_state:
                return bool(callback(x, OptimizeResult(x=x, fun=fun, gap=gap, nit=nit)))
            if takes_result:
                callback(intermediate_result=OptimizeResult(x=x, fun=fun, gap=gap, nit=nit))
            else:
                callback(x)
        except StopIteration:
            return True
        return False

    return observe


class ProgressLine:
    """An observer that keeps one line on standard error up to date, and then calls the next observer."""

    def __init__(self, then: Observer | None) -> None:
        self.then = then
        self.shown = -math.inf
        self.line = ""

    def __call__(self, x: Array, fun: float, gap: float | None, nit: int) -> bool:
        self.line = f"\riteration {nit:<7} fun {fun:<20.12g}" + ("" if gap is None else f" gap {gap:<9.2e}")
        if time.monotonic() - self.shown >= PROGRESS_INTERVAL:
            self.shown = time.monotonic()
            print(self.line, end="", file=sys.stderr, flush=True)
        return self.then is not None and self.then(x, fun, gap, nit)
