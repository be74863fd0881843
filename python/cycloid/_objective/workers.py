"""SciPy's `workers`: the points of a finite difference, evaluated side by side."""

import multiprocessing
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._core.arrays import Array


@dataclass
class Applied:
    """A function with all its arguments but x. Unlike a closure, it can be sent to another process."""

    fun: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, x: Any) -> Any:
        return self.fun(x, *self.args, **self.kwargs)


class Prefetched:
    """A function that is told its next points, and has `mapper` evaluate them all at once."""

    def __init__(self, fun: Callable[[Array], Any], mapper: Callable[..., Any]) -> None:
        self.fun, self.mapper = fun, mapper
        self.ready: dict[bytes, Any] = {}

    def expect(self, points: list[Array]) -> None:
        keys = [point.tobytes() for point in points]
        self.ready = dict(zip(keys, self.mapper(self.fun, points), strict=True))

    def __call__(self, x: Array) -> Any:
        key = x.tobytes()
        return self.ready.pop(key) if key in self.ready else self.fun(x)


@contextmanager
def mapper_of(workers: Any) -> Iterator[Callable[..., Any] | None]:
    """The map that `workers` names: itself, or that of a pool of so many processes. None for no parallel work."""
    if workers is None or callable(workers):
        yield workers
    elif not isinstance(workers, numbers.Integral) or not (int(workers) >= 1 or workers == -1):
        raise ValueError(f"workers must be a number of processes, -1 for all cores, or a map; not {workers!r:.60}")
    elif workers == 1:
        yield None
    else:
        with multiprocessing.Pool(None if workers == -1 else int(workers)) as pool:
            yield pool.map
