"""Several methods on one problem, from one start."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .._core.display import FilePath, Text, axes, draw_paths, draw_point, label
from .._fitting.solve import solve
from .._native import reports, theory
from .._objective.function import Call, function
from .._optimize import scipy_run
from .._optimize.minimize import minimize
from .._parts.method import Method, Runner, name_of
from .._parts.schedule import schedule_of
from .._result import Result
from .._settings import Options
from ..models import Model

# A method as text or as an object, or a dict that also varies the geometry or the schedule.
Entrant: TypeAlias = str | Method | Mapping[str, Any]
VARIED = ("method", "geometry", "schedule")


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
        (cost, curves), ax = native.curves(against), axes(ax)
        dashes = iter(["--", ":", "-."] * len(curves))
        for name, costs, errors, is_guide in curves:
            ax.plot(costs, errors, label=name, **({"color": "0.45", "linestyle": next(dashes)} if is_guide else {}))
        label(ax, xlabel=cost, ylabel="error in the objective", xscale="log", yscale="log")
        if limits := native.range():
            ax.set_ylim(limits)
        return ax

    def save(self, path: FilePath) -> None:
        """Write a self-contained HTML report with the table, the three plots, and the paths or the best answer."""
        page = self._page()
        if not draw_paths(page, list(self.results.items()), self._fun):
            solved = [result for result in self.results.values() if result.success]
            if own := [result for result in solved if not isinstance(result, scipy_run.PeerResult)]:
                draw_point(page, min(own, key=lambda result: result.fun))
        page.save(path)

    def _native(self) -> reports.Comparison:
        return reports.Comparison(list(self.results.items()), self.reference)

    def _page(self) -> reports.Page:
        messages = dict.fromkeys(warning for result in self.results.values() for warning in result.warnings)
        page = reports.Page("A comparison of methods", list(messages))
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
    methods: Iterable[Entrant] | Mapping[str, Entrant],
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
        cycloid's methods, such as `"nesterov:step=0.1"`, and SciPy's, such as `"L-BFGS-B"` or `"scipy:BFGS"`; a
        `Method` of your own; or a dict with any of `method`, `geometry` and `schedule`. Give them as a list, or as a
        dict from the names that they are to be shown under. If a `Method` of your own raises, its run ends with a
        warning and the reason `failed`, and the others go on.
    x0
        The start. A model has its own.
    tol, options
        For every method. SciPy's read `tol` in their own way, and of the options only `maxiter` and `maxtime`.
    **keywords
        The other arguments of `minimize` or `solve`, such as `jac`, `bounds` or `domain`. A `schedule` goes to the
        methods that follow one.
    """
    entrants = _entrants(methods)
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    options = dict(options or {})
    if options.get("checkpoint") is not None:
        raise ValueError("a checkpoint holds one run, so it cannot go with a comparison")

    own: Call
    schedule = schedule_of(keywords.pop("schedule", None))
    if isinstance(problem, Model):
        own, task = partial(solve, problem, x0, **keywords), scipy_run.Task.of_model(problem, x0)
    elif x0 is None:
        raise TypeError("compare needs the start x0 of a function")
    else:
        own = partial(minimize, problem, x0, **keywords)
        target = function(problem, x0, *(keywords.get(name, absent) for name, absent in scipy_run.DERIVATIVES.items()))
        task = scipy_run.Task.of_function(target, keywords)
    options.setdefault("keep_iterates", reports.Comparison.draws(task.target.x0.size))

    # A method that cannot take part is refused before any has run.
    peers = {name: _peer(name, entrant, task) for name, entrant in entrants.items()}
    ours = {name: entrant for name, entrant in entrants.items() if not peers[name]}
    if schedule is not None:
        _share(schedule, list(ours.values()))
    results: dict[str, Result] = {}
    for name, peer in peers.items():
        results[name] = task.run(peer, tol, options) if peer else _attempt(own, ours[name], tol=tol, options=options)
    reference = None
    if seconds := reports.Comparison([(name, results[name]) for name in ours], None).reference_time():
        # Where nothing else states the domain, a geometry does.
        is_placed = isinstance(problem, Model) or task.limits is not None or "domain" in keywords
        geometry = next((entrant["geometry"] for entrant in ours.values() if "geometry" in entrant), None)
        placed = {} if is_placed or geometry is None else {"geometry": geometry}
        best = own(**placed, options={"maxtime": seconds, "threads": options.get("threads")})
        reference = best.fun if best.success else None
    return Comparison(results, reference, task.value if options["keep_iterates"] else None)


def _attempt(run: Call, entrant: Mapping[str, Any], **shared: Any) -> Result:
    """The entrant's run. A method of the user's own that fails does not take the other runs with it."""
    result: Result
    try:
        result = run(**entrant, **shared)
    except Exception as error:
        kept = getattr(error, "result", None)
        if not (isinstance(entrant["method"], Method) and isinstance(kept, Result) and kept.reason == "failed"):
            raise
        result = kept
        result.warnings.append(result.message)
        warnings.warn(result.message, OptimizeWarning, stacklevel=3)
    return result


def _entrants(methods: Iterable[Entrant] | Mapping[str, Entrant]) -> dict[str, dict[str, Any]]:
    """The arguments that each run has of its own, by its name."""
    if isinstance(methods, Mapping):
        named = [(str(name), _arguments(given)) for name, given in methods.items()]
    else:
        listed = [methods] if isinstance(methods, (str, Method)) else methods
        named = [(_name(entrant), entrant) for entrant in map(_arguments, listed)]
    entrants = dict(named)
    if not entrants or len(entrants) < len(named):
        raise ValueError("methods must name at least one method, and each only once; a dict can give them other names")
    return entrants


def _arguments(given: Entrant) -> dict[str, Any]:
    entrant = {"method": "auto", **given} if isinstance(given, Mapping) else {"method": given}
    if not isinstance(entrant["method"], (str, Method)):
        raise TypeError(
            f"a method is text such as 'nesterov', an instance of a subclass of cycloid.Method, or a dict; "
            f"not {entrant['method']!r:.60}. x0 comes after the methods"
        )
    if unknown := entrant.keys() - VARIED:
        raise ValueError(f"a comparison varies only {', '.join(VARIED)}, not {', '.join(sorted(map(str, unknown)))}")
    return {name: value for name, value in entrant.items() if value is not None}


def _name(entrant: Mapping[str, Any]) -> str:
    def word(given: Any) -> str:
        return (
            given if isinstance(given, str) else name_of(given) if isinstance(given, Method) else type(given).__name__
        )

    return ", ".join(word(entrant[key]) for key in VARIED if key in entrant)


def _peer(name: str, entrant: Mapping[str, Any], task: scipy_run.Task) -> str | None:
    """SciPy's spelling of the entrant's method, or None for one of cycloid's, which is then checked."""
    method, schedule = entrant["method"], schedule_of(entrant.get("schedule"))
    if isinstance(method, Method):
        Runner(method, schedule, None)
        return None
    peer = task.method(method)
    if peer and len(entrant) > 1:
        raise ValueError(f"{name}: SciPy's method {peer} has neither a geometry nor a schedule")
    if schedule is not None and not theory.takes_schedule(method):
        raise ValueError(f"{name}: the method {method} takes no schedule")
    return peer


def _share(schedule: Any, entrants: list[dict[str, Any]]) -> None:
    """Give the schedule to each method that follows one and has none of its own."""
    methods = ((entrant, entrant["method"]) for entrant in entrants)
    following = [entrant for entrant, method in methods if isinstance(method, Method) or theory.takes_schedule(method)]
    if not following:
        raise ValueError("none of these methods takes a schedule; symplectic, euler and runge-kutta do")
    for entrant in following:
        entrant.setdefault("schedule", schedule)
