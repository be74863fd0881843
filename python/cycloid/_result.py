"""What a solve returns."""

import warnings
from dataclasses import dataclass
from typing import Any

from scipy.optimize import OptimizeResult, OptimizeWarning

from ._core.arrays import Array
from ._core.display import Display
from ._objective.inverse_hessian import InverseHessian
from ._settings import Settings

__all__ = ["Result", "Trace"]


@dataclass(repr=False, eq=False, slots=True)
class Trace:
    """One entry for each iteration; index 0 is the start.

    `gap` is NaN where there was none, the counts are running totals and `time` is in seconds. `x` is None unless
    the option `keep_iterates` was set. `cost` is the evaluations that the method needed to reach the iterate, without
    those made only for the trace. `step` and `dual` need the option `keep_states`, `lyapunov` needs `x_star`, and all
    three need a method that has them.
    """

    fun: Array
    gap: Array
    nfev: Array
    njev: Array
    nhev: Array
    time: Array
    x: Array | None
    cost: Array
    step: Array | None = None
    dual: Array | None = None
    lyapunov: Array | None = None

    def __repr__(self) -> str:
        return f"Trace({len(self.fun)} entries)"


class Result(Display, OptimizeResult):
    """The outcome of a solve: SciPy's `OptimizeResult`, with these fields and those that a model adds.

    Attributes
    ----------
    x, fun
        The point that passed the stopping test, or else the best one seen, and the objective there.
    jac
        The gradient of the smooth part at `x`, or None if the run did not compute it.
    success, status, reason, message
        Whether the test passed; 0 if it did; the name of that status; its cause and remedy in words.
    hess_inv
        From `minimize`: the inverse of the true Hessian at `x`, which for a negative log-likelihood is the covariance.
        It is computed when first read, with further calls of the function. Its row and column are zero for a variable
        on a bound, and infinite for one that the function does not determine.
    gap
        A proven upper bound on `fun` − f*, or None where the problem offers none. Never an estimate.
    nit, nfev, njev, nhev
        Iterations, and all calls for values, gradients and Hessians or their products.
    method
        What really ran.
    warnings
        What the run warned of.
    trace
        The history of the run.
    """

    x: Array
    fun: float
    jac: Array | None
    success: bool
    status: int
    reason: str
    message: str
    gap: float | None
    nit: int
    nfev: int
    njev: int
    nhev: int
    method: str
    warnings: list[str]
    trace: Trace

    def _offer_hess_inv(self, pending: InverseHessian) -> None:
        """Have `hess_inv` computed when it is first read."""
        object.__setattr__(self, "pending", pending)

    def __repr__(self) -> str:
        # SciPy cannot lay out an empty mapping, such as the columns of `dropped_rows`.
        shown = {name: str(value) if isinstance(value, dict) else value for name, value in self.items()}
        return repr(OptimizeResult(shown))

    def __missing__(self, name: str) -> Any:
        if name != "hess_inv" or "pending" not in vars(self):
            raise KeyError(name)
        self[name] = vars(self)["pending"].compute()
        object.__delattr__(self, "pending")
        return self[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (name == "hess_inv" and "pending" in vars(self))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`


def result_of(fields: dict[str, Any]) -> Result:
    """The result that holds the native module's fields."""
    fields["trace"] = Trace(*fields["trace"])
    return Result(fields)


def deliver(result: Result, interruption: BaseException | None, chosen: Settings) -> Result:
    """Give the caller of a public function the warnings and the result, or raise what interrupted the run."""
    chosen.finish()
    if interruption is not None:
        interruption.result = result  # type: ignore[attr-defined]
        raise interruption
    for message in result["warnings"]:
        warnings.warn(message, OptimizeWarning, stacklevel=3)
    if chosen.disp:
        print(f"{result.reason}: {result.message}")
        print(f"fun = {result.fun:.12g} after {result.nit} iterations and {result.nfev} evaluations")
    return result
