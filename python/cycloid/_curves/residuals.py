"""The arguments that `least_squares` and `curve_fit` share, checked and in the native module's form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from .._core.arrays import Array, floats, numbers
from .._core.checks import budget, non_negative
from .._objective.autodiff import LIBRARIES, complex_step
from .._objective.function import DIFFERENCES, Box, Call, for_each_entry
from .._objective.workers import Prefetched, mapper_of
from .._settings import Settings

METHODS = ("trf", "dogbox", "lm", "auto", None)
# Trial points for each variable, and a few variables more. Hard fits need some hundreds; a run beyond that is adrift.
BUDGET = 200
SPARE_VARIABLES = 10


def residual_vector(value: Any) -> Array:
    """What a function returned, as a flat array of doubles. The native module calls this."""
    array = floats(value, "the residuals")
    if array.ndim > 1:
        raise ValueError(f"the residuals must have at most one dimension, but their shape is {array.shape}; ravel them")
    return array.reshape(-1)


class Curve(NamedTuple):
    """The residuals (f(xdata, *parameters) − y)·weights."""

    f: Call
    xdata: Any
    y: Array
    weights: Array | None

    def values(self, returned: Any) -> Array:
        """What f returned, with an entry for each of y."""
        array = numbers(returned, "the values of f")
        if array.size == self.y.size and array.squeeze().shape in (self.y.squeeze().shape, (array.size,)):
            return array.ravel()
        try:
            return np.broadcast_to(array, self.y.shape if self.y.size > 1 else array.shape).ravel()
        except ValueError:
            needed = f"one value for each entry of ydata, whose shape is {self.y.shape}"
            raise ValueError(f"f returned an array of the shape {array.shape}; it must return {needed}") from None

    def model(self, parameters: Any) -> Any:
        return self.f(self.xdata, *parameters)

    def residuals(self, parameters: Array) -> Array:
        residuals: Array = self.values(self.model(parameters)) - self.y.ravel()
        return residuals if self.weights is None else residuals * self.weights


@dataclass(slots=True)
class Squares:
    """`fun(x)` gives the residuals, or `curve` does if it is set. Their derivatives come from `jac(x)`, or else from
    `derivative(x, v)`, or else from differences, whose points `expect` is told."""

    fun: Call
    x0: Array
    curve: Curve | None = None
    jac: Call | None = None
    derivative: Call | None = None
    expect: Call | None = None
    central: bool = False
    steps: list[float] | None = None
    sparsity: Any = None
    loss: str | Call = "linear"
    f_scale: float = 1.0

    def differentiate(self, jac: Any) -> None:
        """Take up the argument `jac`, after `sparsity`. A function must take x alone."""
        if jac is None or callable(jac):
            self.jac = jac
        elif not isinstance(jac, str) or (jac not in DIFFERENCES and jac not in LIBRARIES):
            choices = ", ".join(map(repr, [*DIFFERENCES, *LIBRARIES]))
            raise ValueError(f"jac must be a function, None or one of {choices}; not {jac!r:.60}")
        elif jac in LIBRARIES:
            self.fun, whole, self.derivative = LIBRARIES[jac].residuals(self.fun, self.x0)
            self.jac = whole if self.sparsity is None else None
        elif jac == "cs":
            self.derivative = complex_step(self.fun)
        else:
            self.central = jac == "3-point"

    def configure(
        self, loss: Any = "linear", f_scale: Any = 1.0, jac_sparsity: Any = None, diff_step: Any = None
    ) -> None:
        """Take up these arguments of `least_squares`."""
        if not callable(loss) and not isinstance(loss, str):
            raise ValueError(f"loss must be a name or a function, not {loss!r:.60}")
        self.loss, self.f_scale = loss, float(f_scale)
        if jac_sparsity is not None:
            if not scipy.sparse.issparse(jac_sparsity):
                jac_sparsity = np.atleast_2d(numbers(jac_sparsity, "jac_sparsity"))
            self.sparsity = scipy.sparse.csr_array(jac_sparsity != 0, dtype=np.float64)
        if diff_step is not None:
            self.steps = for_each_entry(diff_step, "diff_step", self.x0).tolist()

    def run(self, solve: Callable[..., Any], workers: Any, *arguments: Any) -> dict[str, Any]:
        """The fields that a native solve returns."""
        if workers is None:
            fields, interruption = solve(self, *arguments)
        else:
            with mapper_of(workers) as mapper:
                if mapper is not None:
                    self.fun = prefetched = Prefetched(self.fun, mapper)
                    self.curve, self.expect = None, prefetched.expect
                fields, interruption = solve(self, *arguments)
        if interruption is not None:
            interruption.result = OptimizeResult(fields, success=False)
            raise interruption
        return dict(fields)


def start_of(x0: ArrayLike, name: str) -> Array:
    """The start as a flat array of doubles."""
    start = numbers(x0, name)
    if start.dtype.kind == "c":
        raise ValueError(f"{name} must be real; fit the real and imaginary parts as separate variables")
    if start.ndim > 1:
        raise ValueError(f"{name} must have at most one dimension, but its shape is {start.shape}")
    return start.astype(np.float64).reshape(-1)


def sides_of(bounds: Any, n: int) -> Box | None:
    """The lower and upper bound of each variable, from `Bounds` or the pair (lower, upper). None if there are none."""
    if bounds is None:
        return None
    if isinstance(bounds, Bounds):
        bounds = (bounds.lb.squeeze(), bounds.ub.squeeze())
    if len(bounds) != 2:
        raise ValueError("bounds must be the pair (lower, upper), each a number or one for each variable")
    if isinstance(bounds[0], float) and isinstance(bounds[1], float) and tuple(bounds) == (-np.inf, np.inf):
        return None
    lower, upper = (floats(side, "bounds") for side in bounds)
    if not {lower.shape, upper.shape} <= {(), (n,)}:
        shapes = f"{lower.shape} and {upper.shape}"
        raise ValueError(f"the bounds have the shapes {shapes}; each must be a number or have {n} entries")
    return np.full(n, lower), np.full(n, upper)


def check_start(x0: Array, limits: Box | None, name: str) -> None:
    """As SciPy does, refuse a start outside the bounds: they are then usually given in the wrong form."""
    if limits is not None and (outside := np.flatnonzero((x0 < limits[0]) | (x0 > limits[1]))).size:
        j = outside[0]
        raise ValueError(
            f"Initial guess is outside of provided bounds: {name}[{j}] = {x0[j]} is outside {limits[0][j]} to "
            f"{limits[1][j]}; bounds are the pair (all lower, all upper)"
        )


def settings_of(n: int, method: Any = None, max_nfev: Any = None, tolerances: tuple[Any, ...] = ()) -> Settings:
    """SciPy stops at the first of its three tests to pass, so the loosest tolerance that was given counts."""
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; 'trf', 'dogbox' and 'lm' all run the same one")
    chosen = Settings("auto", None)
    chosen.maxfev = BUDGET * (n + SPARE_VARIABLES) if max_nfev is None else budget(max_nfev, "max_nfev")
    if given := [non_negative(tol, "a tolerance") for tol in tolerances if tol is not None]:
        chosen.tol = max(*given, float(np.finfo(float).eps))
    return chosen
