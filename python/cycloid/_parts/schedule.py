"""Schedules as objects: your own α, β and γ, their check, and time dilation."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, floats
from .._native import theory as native

OfTime: TypeAlias = Callable[[float], float]


class Violation(NamedTuple):
    """A condition of ideal scaling that fails: `"beta"` for β̇ ≤ e^α, or `"gamma"` for γ̇ = e^α. `t` is its onset."""

    condition: str
    t: float
    message: str


class Schedule:
    """The functions α, β and γ of the Bregman Lagrangian.

    Give a text form, as in `Schedule("polynomial:p=3")`, or all of `alpha`, `beta` and `gamma`: three Python
    functions of time, or three formulas in t. The functions need not be defined at a singular t = 0.
    """

    def __init__(
        self,
        text: str | None = None,
        *,
        alpha: OfTime | str | None = None,
        beta: OfTime | str | None = None,
        gamma: OfTime | str | None = None,
    ) -> None:
        parts = (alpha, beta, gamma)
        source: Any
        if isinstance(text, str) and parts == (None, None, None):
            source = text
        elif text is None and all(isinstance(part, str) for part in parts):
            source = f"custom:alpha={alpha},beta={beta},gamma={gamma}"
        elif text is None and all(callable(part) for part in parts):
            source = parts
        else:
            raise TypeError(
                "a schedule is text such as 'polynomial:p=3', "
                "or the keywords alpha, beta and gamma as three functions or three formulas"
            )
        self._recipe: tuple[Any, list[Any]] = (source, [])
        self.at([])  # Refuses bad text now, and not in some later flow.

    def at(self, t: ArrayLike) -> tuple[Array, Array, Array]:
        """α, β and γ at a time, or at each of an array of times."""
        times = floats(t, "t")
        values = np.reshape(native.schedule_at(self._recipe, times.ravel().tolist()), (-1, 3))
        alpha, beta, gamma = values.T.reshape(3, *times.shape)
        return alpha, beta, gamma

    def drift(self, start: float, end: float) -> float:
        """∫e^α between two times. Over them x covers the share 1 − e^(−drift) of the way to a fixed z."""
        return native.schedule_integrals(self._recipe, start, end)[0]

    def kick(self, start: float, end: float) -> float:
        """∫e^(α+β) between two times: the multiple of a fixed gradient by which the dual point falls."""
        return native.schedule_integrals(self._recipe, start, end)[1]

    def check(self, start: float, end: float) -> list[Violation]:
        """The conditions of ideal scaling that fail between two times, each with its onset. Empty if both hold."""
        return [Violation(*fields) for fields in native.check_schedule(self._recipe, start, end)]

    def dilate(self, clock: OfTime | str, rate: OfTime | None = None) -> "Schedule":
        """The schedule whose flow at t is this one's at τ(t).

        `clock` is the increasing function τ: a formula in t, or a Python function with its derivative `rate`.
        """
        if not (isinstance(clock, str) and rate is None) and not (callable(clock) and callable(rate)):
            raise TypeError("clock must be a formula such as 't^2', or a function given with its derivative as rate")
        dilated = copy.copy(self)
        dilated._recipe = (self._recipe[0], [*self._recipe[1], clock if rate is None else (clock, rate)])
        dilated.at([])
        return dilated

    def __repr__(self) -> str:
        source, clocks = self._recipe
        inner = repr(source) if isinstance(source, str) else "alpha=..., beta=..., gamma=..."
        return f"Schedule({inner})" + "".join(f".dilate({clock!r})" for clock in clocks)


def schedule_of(given: str | Schedule | None) -> Schedule | None:
    """What `schedule=given` means."""
    return given if given is None or isinstance(given, Schedule) else Schedule(given)


def recipe(given: str | Schedule | None) -> Any:
    """The same, as the native module reads it."""
    return None if (schedule := schedule_of(given)) is None else schedule._recipe
