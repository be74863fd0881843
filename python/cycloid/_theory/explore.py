"""How flows show themselves: under a slider, in a notebook and on Matplotlib's axes."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array, numbers
from .._core.display import FilePath, axes, entries, is_plane, label, quick, scalar
from .._native.reports import Page
from .._optimize.minimize import minimize

# The budget of the search for the minimiser about which energies are taken.
SEARCH_ITERATIONS = 2000


class Motion(NamedTuple):
    """One flow, as the native module draws it."""

    name: str
    failure: str | None
    t: Array
    x: Array
    fun: Array
    energy: ArrayLike


class Explorable:
    """The methods of a trajectory that draw and save it."""

    def save(self: Any, path: FilePath, *others: Any, x_star: ArrayLike | None = None) -> None:
        """Write a self-contained HTML page whose slider moves this flow, and `others` of the same function, together.

        Their energies are taken about `x_star`, by default the minimiser that a solve finds from each flow's lowest
        point. That solve and the contours call the function again.
        """
        flows = [self, *others]
        if not all(isinstance(flow, Explorable) for flow in others):
            raise TypeError("after the path come other results of flow, as in save('flows.html', second, third)")
        if len({flow.x.shape[1:] for flow in flows}) > 1:
            raise ValueError("flows that are shown together must have the same variables")
        stars = [_minimiser(flow) if x_star is None else numbers(x_star, "x_star") for flow in flows]
        energies: list[Any] = [
            [] if star is None else flow.lyapunov(star) for flow, star in zip(flows, stars, strict=True)
        ]

        def value(x: Array) -> Any:
            return self.mechanics.fun(x, *_arguments(self))

        lowest = min((scalar(value(star.reshape(self.x[0].shape))) for star in stars if star is not None), default=None)
        contours = quick(value, self.x[0]) if all(is_plane(flow.x) for flow in flows) else None
        _page(flows, energies, lowest, contours).save(path)

    def plot(self: Any, ax: Any = None) -> Any:
        """Draw the objective against time. Returns the Matplotlib axes, to which other flows can be added."""
        ax = axes(ax)
        ax.plot(self.t, self.fun, label=f"{self.schedule}, mass {self.mechanics.mass:g}, {self.geometry}")
        return label(ax, xlabel="time t", ylabel="objective")

    def _repr_html_(self: Any) -> str:
        return _page([self], [[]], None, None).fragment()


def _arguments(flow: Any) -> tuple[Any, ...]:
    args = flow.mechanics.args
    return args if isinstance(args, tuple) else (args,)


def _minimiser(flow: Any) -> Array | None:
    problem = {name: getattr(flow.mechanics, name) for name in ("args", "jac", "domain", "bounds", "geometry")}
    x = flow.x[np.nanargmin(flow.fun)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OptimizeWarning)
        found = minimize(flow.mechanics.fun, x, options={"maxiter": SEARCH_ITERATIONS}, **problem)
        if not found.success:
            return None
        # The energy multiplies the error in f* by e^β, so the solve goes on until it stalls.
        return minimize(flow.mechanics.fun, found.x, tol=0, options={"maxiter": SEARCH_ITERATIONS}, **problem).x


def _names(flows: Sequence[Any]) -> list[str]:
    """What sets each flow apart from the others."""
    traits = [
        (flow.mechanics.dynamics, flow.schedule, f"mass {flow.mechanics.mass:g}", flow.geometry, flow.integrator)
        for flow in flows
    ]
    varied = [column for column in zip(*traits, strict=True) if len(set(column)) > 1]
    return [", ".join(column[k] for column in varied) or f"flow {k + 1}" for k in range(len(flows))]


def _page(flows: Sequence[Any], energies: Sequence[ArrayLike], lowest: float | None, contours: Any) -> Page:
    page = Page("The flow of a function", list(dict.fromkeys(text for flow in flows for text in flow.warnings)))
    motions = [
        Motion(name, None if flow.success else flow.message, flow.t, flow.x.real, flow.fun, energy)
        for name, flow, energy in zip(_names(flows), flows, energies, strict=True)
    ]
    page.explorer(entries(flows[0].x.shape[1:]), motions, lowest, all(is_plane(flow.x) for flow in flows), contours)
    return page
