"""The method, the tolerance, the callback and the options of a solve, checked and in the native module's form."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from scipy.optimize import OptimizeWarning

from ._core.arrays import Array, point
from ._core.callback import Observer, ProgressLine, observer_of
from ._core.checks import budget, count, non_negative
from ._parts.method import Method, Runner
from ._parts.schedule import Schedule, schedule_of

Options: TypeAlias = Mapping[str, Any] | None


@dataclass(slots=True)
class Settings:
    """None stands for the engine's default."""

    method: str | Runner
    geometry: Any
    schedule: Schedule | None = None
    tol: float | None = None
    gtol: float | None = None
    central_differences: bool = False
    difference_steps: list[float] | None = None
    # Told the points at which finite differences are about to call the function.
    expect: Callable[[list[Array]], None] | None = None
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


def _flag(value: Any, _name: str) -> bool:
    return bool(value)


# The field that each option sets, and its check. The second group are SciPy's spellings.
OPTIONS: dict[str, tuple[str, Callable[[Any, str], Any]]] = {
    "maxiter": ("maxiter", budget),
    "maxfev": ("maxfev", budget),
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
    "tol": ("tol", non_negative),
    "maxfun": ("maxfev", budget),
    "disp": ("disp", _flag),
    "return_all": ("keep_iterates", _flag),
}
# These tune the insides of SciPy's own methods.
IGNORED_OPTIONS = frozenset(
    """
    accuracy adaptive barrier_tol c1 c2 catol direc eta f_target factorization_method fatol feasibility_tol
    final_tr_radius hess_inv0 inexact initial_barrier_parameter initial_barrier_tolerance initial_constr_penalty
    initial_simplex initial_tr_radius initial_trust_radius iprint maxCGit max_trust_radius maxcor maxls mesg_num minfev
    norm offset rescale rhobeg scale sparse_jacobian stepmx subproblem_maxiter verbose xatol xrtol xtol
    """.split()  # noqa: SIM905 - a list would take a line for each
)
# These steer the finite differences of `minimize`, which reads them itself.
DIFFERENCE_OPTIONS = ("eps", "finite_diff_rel_step", "workers")
# A program written for SciPy may name one of its methods, and gets `auto`; the result says what ran.
SCIPY_METHODS = frozenset({"bfgs", "cg", "dogleg", "l-bfgs-b", "newton-cg", "slsqp", "tnc"}) | {
    *("trust-constr", "trust-exact", "trust-krylov", "trust-ncg", "nelder-mead", "powell", "cobyla", "cobyqa")
}


def scipy_name(method: Any) -> str | None:
    """The name in lower case, if the method is one of SciPy's."""
    return name if isinstance(method, str) and (name := method.strip().lower()) in SCIPY_METHODS else None


def settings(
    method: Any, geometry: Any, tol: Any, callback: Callable[..., Any] | None, options: Options, schedule: Any = None
) -> Settings:
    """Check the arguments that `minimize` and `solve` share."""
    if not isinstance(method, (str, Method)) and method is not None:
        kinds = "text such as 'nesterov:step=0.1', or an instance of a subclass of cycloid.Method"
        raise TypeError(f"method must be {kinds}, not {method!r:.60}")
    in_scipy = scipy_name(method)
    is_named = isinstance(method, str) and in_scipy is None
    chosen = Settings(str(method) if is_named else "auto", geometry, schedule_of(schedule))
    if tol is not None:
        chosen.tol = non_negative(tol, "tol")
    if options is not None:
        _apply(options, chosen, is_strict=in_scipy is None)
    if isinstance(method, Method):
        chosen.method = Runner(method, chosen.schedule, chosen.seed)
    if callback is not None:
        chosen.observer = observer_of(callback, offers_state=in_scipy == "trust-constr")
    if chosen.progress:
        chosen.observer = ProgressLine(chosen.observer)
    return chosen


def _apply(options: Mapping[str, Any], chosen: Settings, is_strict: bool) -> None:
    """SciPy only warns of an unknown option, and so a program that names one of its methods gets no more."""
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    for name, value in options.items():
        if name in IGNORED_OPTIONS or name in DIFFERENCE_OPTIONS:
            warnings.warn(f"SciPy's option {name!r} has no effect on cycloid", OptimizeWarning, stacklevel=4)
        elif name not in OPTIONS:
            message = f"unknown option {name!r}; choose from: {', '.join(OPTIONS)}"
            if is_strict:
                raise ValueError(message)
            warnings.warn(f"Unknown solver options: {message}", OptimizeWarning, stacklevel=4)
        elif value is not None:
            field, check = OPTIONS[name]
            setattr(chosen, field, check(value, name))
