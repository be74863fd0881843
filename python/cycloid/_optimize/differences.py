"""What SciPy lets a program say about finite differences: their kind, their step, and who evaluates their points."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._objective.autodiff import complex_step
from .._objective.function import Function, for_each_entry
from .._objective.workers import Applied, Prefetched, mapper_of
from .._settings import DIFFERENCE_OPTIONS, Options, Settings


@dataclass
class Differences:
    """`kind` is the name given as `jac`. The next three are SciPy's options."""

    kind: str | None
    eps: Any = None
    finite_diff_rel_step: Any = None
    workers: Any = None
    # Calls of f that the engine took for one call of its gradient.
    extra_calls: int = 0

    @classmethod
    def split(cls, options: Options, jac: Any) -> tuple["Differences", Options]:
        """These options, and the others."""
        kind = jac if isinstance(jac, str) else None
        if not isinstance(options, Mapping):
            return cls(kind), options
        own = {name: options[name] for name in DIFFERENCE_OPTIONS if name in options}
        return cls(kind, **own), {name: value for name, value in options.items() if name not in own}

    def applied(self, objective: Function, chosen: Settings) -> AbstractContextManager[Function]:
        """The function to solve with, for the length of a `with`. As in SciPy, a gradient makes all this moot."""
        if objective.jac is not None:
            return nullcontext(objective)
        chosen.central_differences = self.kind == "3-point"
        chosen.difference_steps = self._steps(objective.x0)
        return (
            nullcontext(objective) if self.workers is None and self.kind != "cs" else self._running(objective, chosen)
        )

    def _steps(self, x0: Array) -> list[float] | None:
        if self.finite_diff_rel_step is not None and (self.kind is not None or self.eps is None):
            name, sizes = "finite_diff_rel_step", np.where(x0 == 0, 1, abs(x0)).ravel()
        elif self.eps is not None:
            name, sizes = "eps", np.ones(x0.size)
        else:
            return None
        steps = abs(for_each_entry(getattr(self, name), name, x0)) * sizes
        if not np.isfinite(steps).all():
            raise ValueError(f"{name} must be finite")
        return list(np.repeat(steps, 2 if x0.dtype.kind == "c" else 1))

    @contextmanager
    def _running(self, objective: Function, chosen: Settings) -> Iterator[Function]:
        with mapper_of(self.workers) as mapper:
            fun = Applied(objective.fun, objective.args)
            if self.kind == "cs":
                yield objective._replace(jac=self._complex_gradient(fun, objective.x0, mapper or map))
            elif mapper is None:
                yield objective
            else:
                prefetched = Prefetched(fun, mapper)
                chosen.expect = prefetched.expect
                yield objective._replace(fun=lambda x, *_: prefetched(x))

    def _complex_gradient(self, fun: Applied, x0: Array, mapper: Callable[..., Any]) -> Callable[..., Array]:
        if x0.dtype.kind == "c":
            raise TypeError("jac='cs' needs a real x0")

        def gradient(x: Array, *_: Any) -> Array:
            self.extra_calls += x.size
            return np.array(list(mapper(_Partial(fun, x), range(x.size)))).reshape(x.shape)

        return gradient


@dataclass
class _Partial:
    """The derivative in one entry of x, as something that can be sent to another process."""

    fun: Applied
    x: Array

    def __call__(self, index: int) -> float:
        direction = np.zeros(self.x.shape)
        direction.flat[index] = 1
        return float(complex_step(self.fun)(self.x, direction).item())
