"""The statistics of a regression's fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.arrays import Array

__all__ = ["Inference"]

MOST_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """The statistics of a fit without a penalty. Printing it shows the table.

    Flat arrays follow the result's `x`: the coefficients, and then the intercepts. They have NaN where the data do not
    determine the value. Under separation all belongs to the rows that are not predicted perfectly.

    Attributes
    ----------
    coef_errors, intercept_errors
        Standard errors, in the shapes of `coef` and `intercept`.
    names, estimates, standard_errors, p_values, intervals
        For each variable. The intervals have the confidence `level`.
    covariance
        Of all variables; None beyond 4096 of them.
    errors, weight_kind, description
        The kind of errors that was used, what the weights were taken to mean, and both in a sentence with the reasons.
    degrees
        Those of Student's law behind the p-values and the intervals; infinite for the normal law.
    deviance
        Twice the log-likelihood's distance from that of a perfect fit; for `Linear`, the sum of squared residuals.
    dispersion
        Pearson's estimate for quasi errors and for a family that has a dispersion; otherwise 1.
    observations, residual_degrees
        The rows or the sum of their frequencies, and that less the independent variables.
    log_likelihood, aic
        NaN for `Huber` and for sampling weights. The AIC counts an estimated `alpha`, but no dispersion.
    """

    coef_errors: Array
    intercept_errors: Any
    deviance: float
    dispersion: float
    residual_degrees: float
    names: list[str]
    estimates: Array
    standard_errors: Array
    covariance: Array | None
    p_values: Array
    intervals: Array
    level: float
    degrees: float
    errors: str
    weight_kind: str | None
    description: str
    observations: float
    log_likelihood: float
    aic: float
    _has_ratios: bool = field(default=True)

    def _columns(self, exp: bool) -> dict[str, Array]:
        if exp and not self._has_ratios:
            raise ValueError("these coefficients are no logarithms, and so give no ratios")
        with np.errstate(all="ignore"):
            statistic = self.estimates / self.standard_errors
            ratio, (lower, upper) = np.exp(self.estimates), (np.exp(self.intervals) if exp else self.intervals).T
        test = {"coef": self.estimates, "standard_error": self.standard_errors, "statistic": statistic}
        return test | {"p_value": self.p_values} | ({"ratio": ratio} if exp else {}) | {"lower": lower, "upper": upper}

    def table(self, exp: bool = False) -> Any:
        """A pandas frame with a row for each variable. `exp` adds e^coef as `ratio`, and makes the interval its own."""
        try:
            import pandas as pd
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("the table needs pandas; printing this object does not") from error
        table = pd.DataFrame(self._columns(exp), index=pd.Index(self.names, name="feature"))
        table.attrs["description"] = self.description
        return table

    def __repr__(self) -> str:
        columns, names = self._columns(False), self.names[:MOST_SHOWN]
        width = max(map(len, names))
        lines = [" " * width + "".join(f"{name:>16}" for name in columns)]
        for place, name in enumerate(names):
            lines.append(f"{name:<{width}}" + "".join(f"{values[place]:>16.6g}" for values in columns.values()))
        if len(names) < len(self.names):
            lines.append(f"and {len(self.names) - len(names)} more")
        lines.append(f"These are {self.description}, with {100 * self.level:g} % intervals.")
        criterion = f", AIC {self.aic:.9g}" if np.isfinite(self.aic) else ""
        lines.append(f"deviance {self.deviance:.9g} on {self.residual_degrees:g} degrees of freedom{criterion}")
        return "\n".join(lines)
