"""A result's `hess_inv`, which waits until it is read."""

import contextlib
import pickle
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array
from .._native import least_squares as native
from .function import Box, Function

# A pickled result carries its function only up to this many bytes, since that may hold all the data.
LARGEST_PICKLE = 2**24
# The relative change in f(x) beyond which it is another function. Sums in single precision may vary by less.
SAME_VALUE = 1e-5


class Matrix(np.ndarray):
    """An array that also has the methods of the operator which SciPy's L-BFGS-B returns."""

    def todense(self) -> Array:
        return np.array(self)

    def matvec(self, v: Array) -> Any:
        return np.asarray(self) @ v

    rmatvec = matmat = matvec

    def __call__(self, v: Array) -> Any:
        return self.matvec(v)


@dataclass
class InverseHessian:
    """All that the inverse is computed from. A function that was pickled is unpickled only then."""

    objective: Function | bytes | None
    domain: str | None
    limits: Box | None
    l1: float
    x: Array
    fun: float

    def __getstate__(self) -> dict[str, Any]:
        """A result can be pickled, and loaded anywhere, whatever its function is."""
        stored = self.objective if isinstance(self.objective, bytes) else None
        if isinstance(self.objective, Function):
            with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, RuntimeError):
                stored = pickle.dumps(self.objective)
        return vars(self) | {"objective": stored if stored and len(stored) <= LARGEST_PICKLE else None}

    def __deepcopy__(self, _memo: Any) -> "InverseHessian":
        return self

    def compute(self) -> Matrix:
        objective = pickle.loads(self.objective) if isinstance(self.objective, bytes) else self.objective
        if objective is None:
            raise AttributeError("hess_inv needs the function, which could not be pickled; read it before pickling")
        returned = objective.fun(self.x.copy(), *objective.args)
        value = np.asarray(returned[0] if objective.jac is True else returned).item() + self.l1 * abs(self.x).sum()
        if not np.isclose(value, self.fun, rtol=SAME_VALUE, atol=np.finfo(float).tiny):
            raise RuntimeError(
                f"the function gives {value} at x, where it gave {self.fun} in the solve; read hess_inv before its "
                "data changes, as a loop's variable does"
            )
        limits = self.limits
        if self.l1 > 0 and self.domain != "simplex":
            # The kink holds a zero as a bound would.
            lower, upper = limits or (0.0 if self.domain == "orthant" else -np.inf, np.inf)
            limits = np.where(self.x.ravel() == 0, 0, lower), np.where(self.x.ravel() == 0, 0, upper)
        domain = self.domain if limits is None else None
        entries, undetermined, is_minimum = native.inverse_hessian(objective._replace(x0=self.x), domain, limits)
        if undetermined:
            message = f"the Hessian is singular: the function does not determine the entries {undetermined} of x"
            warnings.warn(message, OptimizeWarning, stacklevel=4)
        if not is_minimum:
            message = "the Hessian is not positive definite: x is not a minimum, and hess_inv is no covariance"
            warnings.warn(message, OptimizeWarning, stacklevel=4)
        return entries.reshape(self.x.size, self.x.size).view(Matrix)
