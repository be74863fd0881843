"""How results show themselves: as a page, in a notebook and on Matplotlib's axes."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._native.reports import Page
from .arrays import Array

FilePath: TypeAlias = str | os.PathLike[str]

# Contours take about 20,000 values, and are left out if one takes longer than this many seconds.
SLOWEST_VALUE = 2.5e-4
# More entries of x than this are drawn as a curve or an image, not as named bars.
MOST_BARS = 30
# Up to this many entries of x are also written out above the pictures.
MOST_FACTS = 3


class Text(str):
    """A table, which a prompt or a notebook shows as it is printed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class Display:
    """The methods of a result that draw and save it."""

    def save(self: Any, path: FilePath, *, fun: Callable[[Array], Any] | None = None) -> None:
        """Write a self-contained HTML report: the picture that suits the problem, then how it was solved.

        With the option `keep_iterates`, it shows the path of two variables or of three weights. Pass the objective
        as `fun` to have its contours under the path.
        """
        _page(self, fun).save(path)

    def plot(self: Any, ax: Any = None) -> Any:
        """Draw the distance to the lowest value found, and the certified gap. Returns the Matplotlib axes."""
        ax = axes(ax)
        lowest = np.min(self.trace.fun, initial=self.fun, where=np.isfinite(self.trace.fun))
        for name, errors in [
            ("above the lowest value found", self.trace.fun - lowest),
            ("certified gap", self.trace.gap),
        ]:
            if (shown := np.flatnonzero(np.isfinite(errors) & (errors > 0))).size:
                ax.plot(shown, errors[shown], label=name)
        return label(ax, xlabel="iteration", ylabel="error in the objective", yscale="log")

    def _repr_html_(self: Any) -> str | None:
        # A callback's partial result has no history, and is shown as plain text.
        return _page(self, None).fragment() if "trace" in self else None


def axes(ax: Any) -> Any:
    """The axes given, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot needs Matplotlib: pip install 'cycloid[plot]'. save needs nothing more") from error
    return pyplot.subplots(layout="constrained")[1]


def label(ax: Any, **properties: str) -> Any:
    """Set the labels and scales, and add a legend in which names stay text."""
    ax.set(**properties)
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def entries(shape: tuple[int, ...]) -> list[str]:
    """The names of the entries of x."""
    return [f"x{list(index)}" for index in np.ndindex(shape)]


def is_plane(points: Array) -> bool:
    """Whether these points, stacked along the first axis, have two coordinates or are three weights."""
    if points.dtype.kind == "c" or points[0].size != 3:
        return bool(points.dtype.kind != "c" and points[0].size == 2)
    return bool(points.min() >= 0 and np.allclose(points.reshape(-1, 3).sum(axis=1), 1))


def scalar(returned: Any) -> float:
    """The value that an objective returned, with or without its gradient."""
    return float(np.asarray(returned[0] if isinstance(returned, (tuple, list)) else returned).item())


def quick(fun: Callable[[Array], Any] | None, x: Array) -> Callable[[Array], Any] | None:
    """`fun` on flat points and without NumPy's warnings, unless it is too slow for contours."""
    if fun is None:
        return None

    def value(flat: Array) -> Any:
        with np.errstate(all="ignore"):
            return scalar(fun(flat.reshape(x.shape)))

    for _ in range(3):
        began = time.perf_counter()
        value(x.flatten())
        if time.perf_counter() - began < SLOWEST_VALUE:
            return value
    return None


def draw_paths(page: Page, results: Sequence[tuple[str, Any]], fun: Callable[[Array], Any] | None) -> bool:
    """Draw the iterates of those results that kept them, if they lie in a plane."""
    paths = [(name, result.trace.x) for name, result in results if result.trace.x is not None]
    paths = [(name, points) for name, points in paths if is_plane(points)]
    if paths:
        start = paths[0][1][0]
        page.paths(entries(start.shape), paths, quick(fun, start))
    return bool(paths)


def _page(result: Any, fun: Callable[[Array], Any] | None) -> Page:
    model = result.get("model")
    page = Page(f"A {model} model" if model else "The minimum of a function", result.warnings)
    page.run(result)
    _quality(page, result)
    draw_paths(page, [("", result)], fun)
    draw_point(page, result)
    return page


def _quality(page: Page, result: Any) -> None:
    """The few numbers that say how good the answer is."""
    if "log_wealth" in result:
        for prefix, name in [("", "the portfolio"), ("best_asset_", "the best asset"), ("equal_", "equal weights")]:
            page.fact(f"{name}: 1 grew to", f"{result[f'{prefix}wealth']:.6g}")
    elif "observed" in result and result.reason in ("whitened", "completed"):
        page.deviance_per_pixel(result.fun, result.observed)
    elif "efficiency" in result:
        page.fact("D-efficiency", f"{100 * result.efficiency:.6g} %")
    elif "coef" in result:
        page.fact("mean loss, with any penalty", f"{result.fun:.6g}")
        page.fact("nonzero coefficients", f"{np.count_nonzero(result.coef)} of {result.coef.size}")
    else:
        page.fact("objective" if result.get("model") else "value", f"{result.fun:.10g}")
        if result.x.size <= MOST_FACTS:
            for name, value in zip(entries(result.x.shape), result.x.flat, strict=True):
                page.fact(name, f"{value:.8g}")


def draw_point(page: Page, result: Any) -> None:
    """The picture of a result's x that suits its model."""
    x = result.x
    if "coef" in result:
        coef = np.atleast_2d(result.coef)
        names = result.get("features") or [f"column {j}" for j in range(coef.shape[1])]
        if len(coef) == 1:
            page.bars("Coefficients", "coefficient", names, coef)
        else:
            page.bars("Coefficients", "largest size over the classes", names, abs(coef).max(axis=0))
    elif "log_wealth" in result:
        assets = result.assets or [f"asset {j}" for j in range(x.size)]
        page.bars("Weights", "share of wealth", assets, x)
        rivals = [
            (f"{assets[result.best_asset]} alone", result.best_asset_log_wealth),
            ("equal weights", result.equal_log_wealth),
        ]
        page.wealth([("the portfolio", result.log_wealth), *rivals])
    elif "posterior_mean" in result:
        page.prior(result.grid_mean, result.grid_sd, x)
        page.shrinkage(result.estimates, result.posterior_mean)
    elif "observed" in result:
        pair = [("Result", x), ("Blurred", result.observed)]
        page.images(x.shape, pair) if x.ndim > 1 else page.lines("The signal", "position", pair[::-1])
    elif result.get("model") in ("mixture", "design"):
        page.bars("Weights", "weight", entries(x.shape), x)
    elif x.size <= MOST_BARS and x.dtype.kind != "c":
        page.bars("The point", "value", entries(x.shape), x)
    elif x.ndim > 1:
        page.images(x.shape, [("The size of each entry of x", abs(x))])
    else:
        page.lines(
            "The point",
            "index",
            [("real part", x.real), ("imaginary part", x.imag)] if x.dtype.kind == "c" else [("", x)],
        )
