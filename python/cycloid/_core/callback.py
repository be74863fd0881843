"""SciPy's forms of a callback, as the one that the native module calls."""

import inspect
import math
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from scipy.optimize import OptimizeResult

from .arrays import Array

# Called after each iteration with x, fun, gap, the iteration's number and the constraints' violation. True stops.
Observer: TypeAlias = Callable[[Array, float, float | None, int, float | None], bool]

PROGRESS_INTERVAL = 0.2  # seconds


def observer_of(
    callback: Callable[..., Any], offers_state: bool = False, describe: Callable[[OptimizeResult], None] | None = None
) -> Observer:
    """`callback(x)`, `callback(intermediate_result)` or trust-constr's `callback(x, state)`.

    With `offers_state`, a callback that can take a state is given one even if it does not need it. `describe` may add
    to the state.
    """
    if not callable(callback):
        raise TypeError(f"callback must be a function or None, not {callback!r:.60}")
    try:
        parameters = inspect.signature(callback).parameters
    except ValueError:  # Some built-in functions have no signature.
        parameters = inspect.Signature().parameters
    takes_result = set(parameters) == {"intermediate_result"}
    positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    has_room = len(positional) > 1 or any(p.kind == p.VAR_POSITIONAL for p in parameters.values())
    takes_state = sum(p.default is p.empty for p in positional) == 2 or (offers_state and has_room)

    def observe(x: Array, fun: float, gap: float | None, nit: int, violation: float | None) -> bool:
        try:
            if not takes_state and not takes_result:
                callback(x)
                return False
            state = OptimizeResult(x=x, fun=fun, gap=gap, nit=nit, niter=nit, constr_violation=violation or 0.0)
            if describe is not None:
                describe(state)
            if takes_state:
                return bool(callback(x, state))
            answer = callback(intermediate_result=state)
        except StopIteration:
            return True
        return (offers_state or describe is not None) and answer is True

    return observe


class ProgressLine:
    """An observer that keeps one line on standard error up to date, and then calls the next observer."""

    def __init__(self, then: Observer | None) -> None:
        self.then = then
        self.shown = -math.inf
        self.line = ""

    def __call__(self, x: Array, fun: float, gap: float | None, nit: int, violation: float | None) -> bool:
        self.line = f"\riteration {nit:<7} fun {fun:<20.12g}" + ("" if gap is None else f" gap {gap:<9.2e}")
        if time.monotonic() - self.shown >= PROGRESS_INTERVAL:
            self.shown = time.monotonic()
            print(self.line, end="", file=sys.stderr, flush=True)
        return self.then is not None and self.then(x, fun, gap, nit, violation)
