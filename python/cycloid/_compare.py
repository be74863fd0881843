"""Several methods on one problem, from one start."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from . import _scipy_run
from ._display import FilePath, Text, axes, draw_paths, draw_point, label
from ._function import Call, function
from ._minimize import minimize
from ._native import reports
from ._result import Result
from ._settings import Options
from ._solve import solve
from .models import Model

# Up to this many variables the iterates are kept, so that a report can draw their paths.
MOST_DRAWN_VARIABLES = 3
COSTS = {"iterations": "iteration k", "evaluations": "values or gradients, whichever were more", "time": "seconds"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The runs of `compare`. Errors are measured from the lowest value known.

    Attributes
    ----------
    results
        The `Result` of each method, SciPy's too, by the name under which it was given.
    reference
        The value that `auto` reaches, if it had to be found because none of cycloid's methods converged.
    """

    results: dict[str, Result]
    reference: float | None
    _fun: Call | None = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The figures of the table and more, with a dict for each method; `pandas.DataFrame` reads it."""
        rows: list[dict[str, Any]] = json.loads(self._native().json())
        return rows

    def table(self) -> Text:
        """The outcome, error, work, theoretical rate and observed rate of each method, as aligned text."""
        return Text(self._native().text())

    def plot(self, ax: Any = None, *, against: str = "iterations") -> Any:
        """Draw the errors against `"iterations"`, `"evaluations"` or `"time"`. Returns the Matplotlib axes."""
        native = self._native()
        curves, ax = native.curves(against), axes(ax)
        dashes = iter(["--", ":", "-."] * len(curves))
        for name, costs, errors, is_guide in curves:
            ax.plot(costs, errors, label=name, **({"color": "0.45", "linestyle": next(dashes)} if is_guide else {}))
        label(ax, xlabel=COSTS[against], ylabel="error in the objective", xscale="log", yscale="log")
        if limits := native.range():
            ax.set_ylim(limits)
        return ax

    def save(self, path: FilePath) -> None:
        """Write a self-contained HTML report with the table, the three plots, and the paths or the best answer."""
        page = self._page()
        if not draw_paths(page, list(self.results.items()), self._fun):
            own = [
                result for result in self.results.values() if result.success and not result.method.startswith("SciPy")
            ]
            if own:
                draw_point(page, min(own, key=lambda result: result.fun))
        page.save(path)

    def _native(self) -> reports.Comparison:
        return reports.Comparison(list(self.results.items()), self.reference)

    def _page(self) -> reports.Page:
        warnings = dict.fromkeys(warning for result in self.results.values() for warning in result.warnings)
        page = reports.Page("A comparison of methods", list(warnings))
        page.comparison(self._native())
        return page

    def _repr_html_(self) -> str:
        return self._page().fragment()

    def __repr__(self) -> str:
        return f"{self._native().verdict()}\n{self.table()}"

    def __reduce__(self) -> tuple[Any, ...]:
        # The objective is needed only for contours, and is often a lambda.
        return Comparison, (self.results, self.reference)


def compare(
    problem: Call | Model,
    methods: Iterable[str],
    x0: ArrayLike | None = None,
    *,
    tol: float | None = None,
    options: Options = None,
    **keywords: Any,
) -> Comparison:
    """Run each method on the same problem, from the same start.

    Parameters
    ----------
    problem
        A function, as for `minimize`, or one of `cycloid.models`.
    methods
        cycloid's methods, such as `"nesterov:step=0.1"`, and SciPy's, such as `"L-BFGS-B"` or `"scipy:BFGS"`.
    x0
        The start. A model has its own.
    tol, options
        For every method. SciPy's read `tol` in their own way, and of the options only `maxiter` and `maxtime`.
    **keywords
        The other arguments of `minimize` or `solve`, such as `jac`, `bounds` or `domain`.
    """
    names = [methods] if isinstance(methods, str) else list(methods)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("methods must be a list of text, such as ['auto', 'nesterov', 'BFGS']; x0 comes after it")
    if not names or len(set(names)) < len(names):
        raise ValueError("methods must name at least one method, and each only once")
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    options = dict(options or {})
    if options.get("checkpoint") is not None:
        raise ValueError("a checkpoint holds one run, so it cannot go with a comparison")

    own: Call
    if isinstance(problem, Model):
        own, task = partial(solve, problem, x0, **keywords), _scipy_run.Task.of_model(problem, x0)
    elif x0 is None:
        raise TypeError("compare needs the start x0 of a function")
    else:
        own = partial(minimize, problem, x0, **keywords)
        target = function(problem, x0, *(keywords.get(name, absent) for name, absent in _scipy_run.DERIVATIVES.items()))
        task = _scipy_run.Task.of_function(target, keywords)
    options.setdefault("keep_iterates", task.target.x0.size <= MOST_DRAWN_VARIABLES)

    # A method that cannot take part is refused before any has run.
    peers = {name: task.method(name) for name in names}
    results = {
        name: task.run(peer, tol, options) if peer else own(method=name, tol=tol, options=options)
        for name, peer in peers.items()
    }
    reference = None
    if not any(results[name].success for name, peer in peers.items() if not peer):
        spent = sum(result.trace.time[-1] for result in results.values())
        best = own(options={"maxtime": max(1.0, spent), "threads": options.get("threads")})
        reference = best.fun if best.success else None
    return Comparison(results, reference, task.value if options["keep_iterates"] else None)
