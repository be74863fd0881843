"""Fitting a function to data, with SciPy's conventions."""

import inspect
import math
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array, dense, floats
from .._core.callback import observer_of
from .._native import least_squares as native
from .._objective.autodiff import LIBRARIES
from .._objective.function import Box, Call
from .._settings import Settings
from .least_squares import check_tuning
from .residuals import Curve, Squares, check_start, settings_of, sides_of, start_of

__all__ = ["curve_fit"]

UNBOUNDED = (-np.inf, np.inf)
# These tune the insides of MINPACK and of SciPy's trust regions.
TUNING = ("factor", "diag", "tr_options")


class TooFewPointsError(ValueError, TypeError):
    """A wrong value, for which SciPy raises TypeError."""


def curve_fit(
    f: Call,
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Call | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *parameters)` to `ydata`, as `scipy.optimize.curve_fit` does.

    Parameters
    ----------
    p0
        The start. By default 1 for each argument of `f` after the first, or a point within the bounds.
    sigma
        The standard deviation of each entry of `ydata`, or their covariance matrix.
    absolute_sigma
        Whether `sigma` is in the units of `ydata`. If not, only its ratios count, and the scatter gives its size.
    check_finite, nan_policy
        NaN and infinity in the data are refused, unless `nan_policy="omit"` leaves out the points with NaN.
    bounds, method
        As for `least_squares`.
    jac
        `jac(xdata, *parameters)`, with a row for each point and a column for each parameter, or a name as for
        `least_squares`.
    full_output
        Also return a dict with `nfev` and the weighted residuals `fvec`, a message and a status.
    **kwargs
        Further arguments of `least_squares`, such as `loss` and `f_scale`, and `maxfev`.

    Returns
    -------
    popt, pcov
        The parameters and their covariance, whose diagonal holds the squares of the standard errors. Its entries are
        infinite for a parameter that the data cannot determine, and a warning names it.

    Raises
    ------
    RuntimeError
        If no minimum was reached.
    """
    start = np.ones(_count_parameters(f)) if p0 is None else start_of(p0, "p0")
    limits = None if bounds is UNBOUNDED else sides_of(bounds, start.size)
    if limits is not None:
        start = _inside(limits) if p0 is None else start
        check_start(start, limits, "p0")
    xdata, y, spread = _observations(xdata, ydata, sigma, check_finite, nan_policy)
    free = start.size if limits is None else np.count_nonzero(limits[0] < limits[1])
    if y.size < free and (y.size > 1 or np.size(xdata) == 1):
        raise TooFewPointsError(
            f"The number of func parameters={free} is too large: there are fewer points ({y.size}) than parameters"
        )
    curve, correlated = _weighted(f, xdata, y, spread)
    squares, workers = Squares(curve.residuals, start, curve), kwargs.pop("workers", None)
    if jac is not None or correlated is not None or kwargs:
        chosen = _configure(squares, Whitening(curve, correlated), jac, method, kwargs)
    else:
        chosen = settings_of(start.size, method)
    fields = squares.run(native.fit, workers, chosen, limits, bool(absolute_sigma))
    if "covariance" not in fields:
        raise RuntimeError(f"Optimal parameters not found: {fields['message']}")
    if fields["undetermined"] or fields["reason"] != "converged" or not math.isfinite(fields["covariance"][0, 0]):
        warnings.warn(_doubt(f, fields), OptimizeWarning, stacklevel=2)
    if full_output:
        return fields["x"], fields["covariance"], {"nfev": fields["calls"], "fvec": fields["fun"]}, fields["message"], 1
    return fields["x"], fields["covariance"]


def _names(f: Call) -> list[str]:
    """The names of the positional arguments after the first."""
    if isinstance(f, types.FunctionType) and not f.__dict__:  # Far quicker than a signature.
        return list(f.__code__.co_varnames[1 : f.__code__.co_argcount])
    parameters = inspect.signature(f).parameters.values()
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][1:]


def _count_parameters(f: Call) -> int:
    if names := _names(f):
        return len(names)
    raise ValueError("the signature of f does not show how many parameters it has; give p0")


def _inside(limits: Box) -> Array:
    """SciPy's start: the middle of two bounds, 1 inside a single one, and otherwise 1."""
    lower, upper = limits
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    with np.errstate(invalid="ignore"):
        start: Array = np.select(
            [has_lower & has_upper, has_lower, has_upper], [(lower + upper) / 2, lower + 1, upper - 1], 1.0
        )
    return start


def _refuse_undefined(values: Array, name: str) -> None:
    # The sum of the squares is finite unless they overflow, and is quicker than a look at each.
    if not math.isfinite(np.vdot(values, values)) and (places := np.argwhere(~np.isfinite(values))).size:
        first = places[0].tolist()
        raise ValueError(
            f"{name} must not contain infs or NaNs, but has {len(places)}, and the first is {values[tuple(first)]} at "
            f"{first}; remove those points, or pass nan_policy='omit' for NaN"
        )


def _observations(
    xdata: Any, ydata: ArrayLike, sigma: ArrayLike | None, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Array, Array | None]:
    """x, y and σ, checked and without the points that are to be left out. An x of any other type is passed on."""
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be None, 'raise' or 'omit', not {nan_policy!r:.60}")
    y, spread = floats(ydata, "ydata"), None if sigma is None else floats(sigma, "sigma")
    is_array = isinstance(xdata, (np.ndarray, list, tuple))
    if is_array:
        xdata = floats(xdata, "xdata")
    if nan_policy == "omit" and not check_finite:
        x = floats(xdata, "xdata")
        if y.ndim != 1 or x.shape[-1:] != y.shape:
            raise ValueError(f"nan_policy='omit' needs points along the last axis, not shapes {x.shape} and {y.shape}")
        kept = ~(np.isnan(y) | np.isnan(x).reshape(-1, y.size).any(axis=0))
        if not kept.all():
            if spread is not None and spread.shape in (y.shape, y.shape * 2):
                spread = spread[np.ix_(*[kept] * spread.ndim)]
            xdata, y = x[..., kept], y[kept]
    if is_array and (check_finite is None or check_finite or nan_policy == "raise"):
        _refuse_undefined(xdata, "xdata")
    _refuse_undefined(y, "ydata")
    if y.size == 0:
        raise ValueError("ydata must not be empty")
    return xdata, y, spread


def _weighted(f: Call, xdata: Any, y: Array, spread: Array | None) -> tuple[Curve, Array | None]:
    """The curve with its weights, and the L of a covariance LLᵀ."""
    if spread is None:
        return Curve(f, xdata, y, None), None
    if spread.size == 1 or spread.shape in (y.shape, (y.size,)):
        spread = np.broadcast_to(abs(spread.ravel()), y.size)
        if (wrong := np.flatnonzero(~(spread > 0))).size:
            raise ValueError(f"sigma must be positive, but it is {spread[wrong[0]]} at index {wrong[0]}")
        return Curve(f, xdata, y, 1 / spread), None
    if spread.shape != (y.size, y.size):
        raise ValueError(
            f"sigma has the shape {spread.shape}; it must be {y.shape}, or {(y.size, y.size)} for a covariance"
        )
    _refuse_undefined(spread, "sigma")
    try:
        return Curve(f, xdata, y, None), scipy.linalg.cholesky(spread, lower=True)
    except scipy.linalg.LinAlgError:
        raise ValueError("sigma must be positive definite, since as a matrix it is the covariance of ydata") from None


@dataclass
class Whitening:
    """The map that turns errors of y into independent ones of equal size."""

    curve: Curve
    lower: Array | None

    def apply(self, rows: Any) -> Any:
        if self.lower is not None:
            return scipy.linalg.solve_triangular(self.lower, dense(rows), lower=True, check_finite=False)
        return rows if self.curve.weights is None else (np.asarray(dense(rows)).T * self.curve.weights).T

    def residuals(self, parameters: Array) -> Any:
        return self.apply(self.curve.values(self.curve.model(parameters)) - self.curve.y.ravel())

    def after(self, function: Call) -> Call:
        return lambda *points: self.apply(function(*points))


def _configure(squares: Squares, whitening: Whitening, jac: Any, method: Any, options: dict[str, Any]) -> Settings:
    """Take up `jac` and the keywords that SciPy would pass on to `leastsq` or `least_squares`."""

    def taken(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    curve, by_columns = whitening.curve, options.pop("col_deriv", False)
    if epsfcn := options.pop("epsfcn", None):
        options.setdefault("diff_step", math.sqrt(max(epsfcn, np.finfo(float).eps)))
    squares.configure(**taken("loss", "f_scale", "jac_sparsity", "diff_step"))
    check_tuning(**taken("x_scale", "tr_solver", "verbose"))
    budget = next(filter(None, taken("max_nfev", "maxfev").values()), None)
    chosen = settings_of(squares.x0.size, method, budget, tuple(taken("ftol", "xtol", "gtol").values()))
    if callback := options.pop("callback", None):
        chosen.observer = observer_of(callback)
    taken(*TUNING)
    if options:
        raise (ValueError if "args" in options else TypeError)(f"curve_fit has no argument {next(iter(options))!r}")
    if whitening.lower is not None:
        squares.fun, squares.curve = whitening.residuals, None
    if callable(jac):
        orient: Callable[[Any], Any] = np.transpose if by_columns else lambda rows: rows
        squares.jac = whitening.after(lambda parameters: orient(jac(curve.xdata, *parameters)))
    elif isinstance(jac, str) and jac in LIBRARIES:
        library = LIBRARIES[jac]
        native_curve = curve._replace(xdata=library.array(curve.xdata))
        model, whole, _ = library.residuals(lambda p: native_curve.model(p).reshape(-1), squares.x0)
        squares.fun, squares.curve = whitening.after(lambda p: curve.values(model(p)) - curve.y.ravel()), None
        squares.jac = whitening.after(whole)
    else:
        squares.differentiate(jac)
    return chosen


def _doubt(f: Call, fields: dict[str, Any]) -> str:
    """Why some standard errors are missing. It opens with SciPy's words, which programs filter by."""
    opening = "Covariance of the parameters could not be estimated"
    if fields["reason"] != "converged":
        return f"{opening}: {fields['message']}"
    if not fields["undetermined"]:
        cause = "no degrees of freedom are left" if fields["degrees"] == 0 else "most points are outliers"
        return f"{opening}: {cause}"
    try:
        names = dict(enumerate(_names(f)))
    except ValueError:  # Some built-in functions have no signature.
        names = {}
    listed = ", ".join(names.get(j, f"p[{j}]") for j in fields["undetermined"])
    return f"{opening}: the data cannot determine {listed}; other values fit it as well"
