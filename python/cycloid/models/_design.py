"""D-optimal experimental designs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._core.arrays import Array, matrix, vector
from .._core.checks import count
from .._result import Result
from ._model import Model
from ._table import Frame, is_frame

__all__ = ["Design", "Runs"]


@dataclass(frozen=True, eq=False)
class Runs:
    """An exact design.

    Attributes
    ----------
    counts
        How often to run each candidate.
    fun
        The objective at the shares that these counts make.
    efficiency
        A proven lower bound on the D-efficiency against the best shares, and so against any design of as many runs.
    seed
        What fixes the order of `rows`.
    """

    counts: Array
    fun: float
    efficiency: float
    seed: int = 0

    @property
    def rows(self) -> Array:
        """The candidate of each run, in a random order, so that a drift over time cannot pass for an effect."""
        return _native.nonnegative.run_order(self.counts.tolist(), self.seed)


class Design(Model):
    """The D-optimal shares of an experiment's runs: −log det Σ xᵢvᵢvᵢᵀ on the simplex.

    Results have `efficiency`, a proven lower bound on the D-efficiency of `x`, and for a frame its `terms`.

    Parameters
    ----------
    candidates
        A row for each possible run. An array holds the regressors vᵢ as they are, with a 1 for an intercept if there is
        one. A frame holds the factors, and the model has an intercept unless they span a constant, as a blend does.
    terms
        For a frame: `"linear"`, `"interactions"`, `"quadratic"`, or `"given"` for the columns with no intercept.
    formula
        In place of `terms`, any model in Wilkinson's notation with no left side, such as `"~ a*b + I(a^2)"`.
    missing
        `"drop"` gives no runs to the incomplete rows of a frame.
    """

    def __init__(
        self, candidates: Any, *, terms: str | None = None, formula: str | None = None, missing: str = "error"
    ) -> None:
        self._terms: list[str] = []
        self._warnings: list[str] = []
        if is_frame(candidates):
            frame = Frame(candidates, "candidates")
            table = frame.table(range(len(frame.names)))
            candidates, self._terms, self._warnings = _native.nonnegative.regressors(table, terms, formula, missing)
        elif (terms, formula, missing) != (None, None, "error"):
            raise ValueError("terms, formula and missing need a data frame; an array is taken as the regressors")
        self._matrix = matrix(candidates, "candidates")
        super().__init__()

    def _build(self) -> _native.Model:
        return _native.nonnegative.design(self._matrix, self._terms)

    def _describe(self, result: Result) -> None:
        result["terms"], result["warnings"] = self._terms or None, self._warnings + result["warnings"]

    def round(self, x: ArrayLike, runs: int, *, seed: int = 0) -> Runs:
        """Round the shares `x` to whole runs, and exchange runs for other candidates while that helps."""
        counts, fun, efficiency = _native.nonnegative.round_design(self._matrix, vector(x, "x"), count(runs, "runs"))
        return Runs(np.array(counts), fun, efficiency, count(seed, "seed"))
