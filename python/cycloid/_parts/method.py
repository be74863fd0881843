"""Methods of your own, and the problem as they see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._native import theory as native
from .geometry import Geometry
from .schedule import Schedule


class RunningGeometry(Geometry):
    """The geometry of a run, on its domain, whether it was named, written by the user or chosen by default."""

    def __init__(self, oracle: native.Oracle) -> None:
        self._oracle = oracle
        self.domain, self.name = oracle.names()

    def _apply(self, name: str, first: ArrayLike, second: ArrayLike | None = None) -> Any:
        return self._oracle.geometry(name, first, first if second is None else second)

    def uniform_convexity(self, order: float) -> float | None:
        """The σ for which D(y, x) ≥ σ‖y − x‖ᵏ/k with k = `order`, or None if none is known."""
        return self._oracle.uniform_convexity(order)

    def __repr__(self) -> str:
        return f"<the geometry {self.name} on the domain {self.domain}>"


class Problem:
    """The objective as a `Method` sees it. Every call is counted, and ends the run if a budget is spent.

    Attributes
    ----------
    geometry
        The `Geometry` of the run: the one that was given, or the one that suits the domain.
    schedule
        The `Schedule` that was given, or `polynomial:p=2,C=0.25`.
    rng
        A NumPy generator with the run's `seed`.
    optimum
        The pair (x*, f*) if the option `x_star` was given, and otherwise None.
    """

    def __init__(self, oracle: native.Oracle, schedule: Schedule | None, seed: int | None) -> None:
        self._oracle = oracle
        self.geometry: Geometry = RunningGeometry(oracle)
        self.schedule = schedule or Schedule("polynomial")
        self.rng = np.random.default_rng(seed or 0)
        self.optimum = oracle.optimum()

    def value(self, x: ArrayLike) -> float:
        """The objective, with its l1 term. It is infinite outside the domain, where f is not called."""
        return self._oracle.value(x)

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient of the smooth part, at a point of the domain."""
        return self._oracle.value_and_gradient(x)[1]

    def value_and_gradient(self, x: ArrayLike) -> tuple[float, Array]:
        """Both, for one call."""
        return self._oracle.value_and_gradient(x)

    def hessp(self, x: ArrayLike, v: ArrayLike) -> Array:
        """∇²f(x)·v: from `hessp` or `hess` if one was given, and otherwise by a difference of gradients."""
        return self._oracle.hessp(x, v)

    def prox(self, x: ArrayLike, g: ArrayLike, step: float) -> Array:
        """The proximal step from x: the point u of the domain that minimises step·(⟨g, u⟩ + penalty(u)) + D(u, x)."""
        return self._oracle.prox(x, g, step)

    def penalty(self, x: ArrayLike) -> float:
        """The l1 term."""
        return self._oracle.penalty(x)

    def note(self, *, step: float | None = None, dual: ArrayLike | None = None, lyapunov: float | None = None) -> None:
        """Put these in the trace beside the point that is returned, if `keep_states` or `x_star` was set."""
        self._oracle.note(step, dual, lyapunov)


class Method:
    """An algorithm of your own. Write a subclass with `step`, and pass an instance as `method`.

    It only steps. The budgets, the stopping test, the counts, the trace and the best point are those of every method.
    If it raises, or returns a point of the wrong shape or outside the domain, the exception reaches the caller with
    the run so far in its attribute `result`.

    Attributes
    ----------
    name
        What results and comparisons call it. By default the name of the class.
    theoretical_slope, theoretical_factor
        The rate that you have proved, for `compare` to show: −2 for an error of O(1/k²), or 0.9 for O(0.9ᵏ).
    """

    name: str | None = None
    theoretical_slope: float | None = None
    theoretical_factor: float | None = None

    def start(self, problem: Problem, x: Array) -> Any:
        """The state before the first step, which may be any object. By default None."""

    def step(self, problem: Problem, state: Any, x: Array, k: int) -> tuple[ArrayLike, Any]:
        """The next point and the next state, from those after k steps."""
        raise NotImplementedError


@dataclass(slots=True)
class Memory:
    """What one run of a method keeps between steps."""

    problem: Problem
    state: Any


class Runner:
    """A checked `Method`, as the native module calls it."""

    def __init__(self, method: Method, schedule: Schedule | None, seed: int | None) -> None:
        self.method, self.name, self.schedule, self.seed = method, name_of(method), schedule, seed
        if not callable(method.step):
            raise TypeError(f"{self.name} has an attribute named step, which hides its method step; rename it")
        if getattr(method.step, "__func__", None) is Method.step:
            raise TypeError(f"{self.name} needs a method step(self, problem, state, x, k)")
        self.slope, self.factor = method.theoretical_slope, method.theoretical_factor
        if not (self.slope is None or self.slope < 0) or not (self.factor is None or 0 < self.factor < 1):
            raise ValueError(f"{self.name}: theoretical_slope must be negative, and theoretical_factor between 0 and 1")

    def start(self, oracle: native.Oracle, x: Array) -> Memory:
        problem = Problem(oracle, self.schedule, self.seed)
        return Memory(problem, self.method.start(problem, x))

    def step(self, memory: Memory, x: Array, k: int) -> ArrayLike:
        returned = self.method.step(memory.problem, memory.state, x, k)
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise TypeError(f"{self.name}.step must return the pair (next x, next state), not {returned!r:.60}")
        following, memory.state = returned
        return following


def name_of(method: Method) -> str:
    """What results and comparisons call a method."""
    return str(method.name or type(method).__name__)
