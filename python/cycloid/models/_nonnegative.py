"""Models over weights, intensities and states."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, Matrix, floats, matrix, point, vector
from .._blocks import aligned, is_dask
from .._result import Result
from .._settings import count, non_negative
from ._model import Model
from ._partitions import Partition, Partitions
from ._table import is_pandas_frame

__all__ = ["Design", "Mixture", "NormalMeans", "Portfolio", "Runs", "Tomography"]


def _column_names(table: Any) -> list[str] | None:
    return [str(name) for name in table.columns] if is_pandas_frame(table) else None


class Mixture(Model):
    """The weights of a mixture with known components: −Σ sᵢ log (Ax)ᵢ / Σ sᵢ on the simplex.

    Parameters
    ----------
    likelihoods
        Aᵢⱼ, the likelihood of observation i under component j. Dense, sparse, or a Dask array or frame.
    weights
        The sᵢ. A row of weight 0 is absent.
    log
        Whether the matrix holds log-likelihoods, which may be far too small to exponentiate, or −∞.
    """

    def __init__(self, likelihoods: Any, *, weights: ArrayLike | None = None, log: bool = False) -> None:
        if is_dask(likelihoods):
            make = functools.partial(_mixture_partition, bool(log))
            self._partitions = Partitions(make, *aligned(likelihoods=likelihoods, weights=weights))
        else:
            self._rows = _mixture_rows(bool(log), likelihoods, weights)
        super().__init__()

    def _build(self) -> _native.Model:
        if self._partitions is not None:
            return _native.partition.mixture(self._partitions.summaries, self._partitions.round)
        return _native.nonnegative.mixture(*self._rows)


def _mixture_rows(log: bool, likelihoods: Any, weights: Any) -> tuple[Matrix, Array | None, bool]:
    return matrix(likelihoods, "likelihoods"), None if weights is None else vector(weights, "weights"), log


def _mixture_partition(log: bool, likelihoods: Any, weights: Any) -> Partition:
    return Partition(_native.partition.mixture_rows, *_mixture_rows(log, likelihoods, weights))


class NormalMeans(Model):
    """The prior of effects that were measured with errors, as a mixture on a grid (empirical Bayes).

    Results have, for each row, the `posterior_mean`, `posterior_sd`, `false_sign_rate`, `local_fdr`, `s_value`, and
    the interval from `lower` to `upper`. The prior has the weights `x` on normals with the means `grid_mean` and the
    deviations `grid_sd`, of which `null_share` is at exactly 0.

    Parameters
    ----------
    estimates, stderr
        The measured effects, and their standard errors or one for all.
    df
        The degrees of freedom of the standard errors, or one for all: 4 for two groups of three. The errors then follow
        Student's law. If the standard errors were estimated, they are drawn towards their common value, and the result
        has them as `moderated_stderr`.
    level
        The probability that each interval holds.
    grid
        `"auto"` fits a prior of any shape, with calibrated false sign rates. `"locations"` is 300 point masses over the
        range of the estimates, and `"scales"` is centred normals. These two take keys, as in
        `"locations:count=100,from=-3,to=3"`.
    points
        Your own locations, or with `grid="scales"` your own scales.
    """

    def __init__(
        self,
        estimates: ArrayLike,
        stderr: ArrayLike = 1.0,
        *,
        df: ArrayLike | None = None,
        level: float = 0.95,
        grid: str = "auto",
        points: ArrayLike | None = None,
    ) -> None:
        if not isinstance(grid, str):
            raise TypeError("grid must be text such as 'scales' or 'locations:count=100'; pass numbers as points")
        if points is not None and grid not in ("auto", "locations", "scales"):
            raise ValueError(f"with points, grid must be 'locations' or 'scales', not {grid!r}")
        self._estimates = vector(estimates, "estimates")
        self._errors = (
            np.full_like(self._estimates, floats(stderr, "stderr"))
            if np.ndim(stderr) == 0
            else vector(stderr, "stderr")
        )
        self._df = floats(np.inf if df is None else df, "df").reshape(-1)
        self._level = non_negative(level, "level")
        self._grid, self._points = grid, None if points is None else vector(points, "points")
        super().__init__()

    def _build(self) -> _native.Model:
        return _native.nonnegative.normal_means(
            self._estimates, self._errors, self._df, self._grid, self._points, self._level
        )

    def _describe(self, result: Result) -> None:
        result["estimates"] = self._estimates


class Portfolio(Model):
    """The weights that, restored after every period, grow wealth fastest: −mean log (Ax)ᵢ on the simplex.

    `relatives` has a row for each period and a column for each asset: its price over the one before.

    Results have `assets` (the columns of a frame), `growth` (the mean log-return of a period), `wealth` (what 1 grew
    to) and `log_wealth` (at the start and after each period). The last three also come with the prefixes `equal_`,
    for equal weights, and `best_asset_`, for the column `best_asset` alone.
    """

    def __init__(self, relatives: Any) -> None:
        self._take(relatives, are_prices=False)

    @classmethod
    def from_prices(cls, prices: Any) -> "Portfolio":
        """The portfolio of positive prices, oldest first. A frame is put in order by its dates, if it has them."""
        portfolio = cls.__new__(cls)
        portfolio._take(prices, are_prices=True)
        return portfolio

    def _take(self, table: Any, are_prices: bool) -> None:
        if is_pandas_frame(table):
            table = _by_date(table, are_prices)
        self._assets, self._are_prices = _column_names(table), are_prices
        self._matrix = matrix(table, "prices" if are_prices else "relatives")
        Model.__init__(self)

    def _build(self) -> _native.Model:
        return _native.nonnegative.portfolio(self._matrix, self._are_prices)

    def _describe(self, result: Result) -> None:
        result["assets"] = self._assets
        for prefix in ("", "best_asset_", "equal_"):
            path = result[f"{prefix}log_wealth"]
            with np.errstate(over="ignore"):
                result[f"{prefix}growth"], result[f"{prefix}wealth"] = (
                    float(path[-1] / (len(path) - 1)),
                    float(np.exp(path[-1])),
                )


def _by_date(frame: Any, are_prices: bool) -> Any:
    """The assets of a frame, oldest row first. Prices are checked here, where they still have names and dates."""
    import pandas as pd

    dated = frame.select_dtypes(["datetime", "datetimetz"]).columns
    if len(dated) == 1:
        frame = frame.set_index(dated[0])
    if len(text := frame.select_dtypes(exclude=["number", "bool"]).columns):
        raise TypeError(
            f"the column {text[0]!r} does not hold numbers; if it holds dates, use pandas.to_datetime on it"
        )
    if not are_prices:
        return frame.astype(float)
    if pd.api.types.infer_dtype(frame.index) == "string":
        raise TypeError("the index is text, so the order of the rows is unknown; use pandas.to_datetime on it")
    if pd.api.types.infer_dtype(frame.index) in ("datetime64", "datetime", "date", "period"):
        if (faulty := frame.index.duplicated() | frame.index.isna()).any():
            raise ValueError(f"the date {frame.index[faulty][0]} is repeated or missing; give one row for each date")
        frame = frame.sort_index()
    frame = frame.astype(float)
    for row, column in np.argwhere(~(frame.to_numpy() > 0))[:1]:
        place = f"{frame.columns[column]!r} at {frame.index[row]}"
        raise ValueError(f"the price of {place} is {frame.iloc[row, column]}; prices must be present and positive")
    return frame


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
    """

    counts: Array
    fun: float
    efficiency: float

    @property
    def rows(self) -> Array:
        """The candidate of each run."""
        return np.repeat(np.arange(len(self.counts)), self.counts)


class Design(Model):
    """The D-optimal shares of an experiment's runs: −log det Σ xᵢvᵢvᵢᵀ on the simplex.

    Row vᵢ of `candidates` holds the regressors of one possible run, with a 1 for an intercept if there is one.
    Results have `efficiency`, a proven lower bound on the D-efficiency of `x`.
    """

    def __init__(self, candidates: Any) -> None:
        self._matrix, self._names = matrix(candidates, "candidates"), _column_names(candidates) or []
        super().__init__()

    def _build(self) -> _native.Model:
        return _native.nonnegative.design(self._matrix, self._names)

    def round(self, x: ArrayLike, runs: int) -> Runs:
        """Round the shares `x` to whole runs, and exchange runs for other candidates while that helps."""
        counts, fun, efficiency = _native.nonnegative.round_design(self._matrix, vector(x, "x"), count(runs, "runs"))
        return Runs(np.array(counts), fun, efficiency)


class Tomography(Model):
    """The most likely quantum state ρ: −Σ nᵢ log(tr(Eᵢρ) / tr(Gρ)) / Σ nᵢ over density matrices, with G ∝ Σ Eᵢ.

    `effects` is a stack of positive semidefinite Hermitian matrices Eᵢ, one for each outcome, and `counts` says how
    often each was seen, 0 included. The result's `x` is ρ, which is complex if the effects are. A warning says if the
    effects do not determine it.
    """

    def __init__(self, effects: ArrayLike, counts: ArrayLike) -> None:
        self._effects, self._counts = point(effects, "effects"), vector(counts, "counts")
        shape = self._effects.shape
        if len(shape) != 3 or shape[1] != shape[2]:
            raise ValueError(f"effects must be a stack of square matrices, but its shape is {shape}")
        if shape[0] != len(self._counts):
            raise ValueError(f"there are {len(self._counts)} counts for {shape[0]} effects")
        super().__init__()

    def _build(self) -> _native.Model:
        is_complex = self._effects.dtype.kind == "c"
        return _native.nonnegative.tomography(self._effects.view(np.float64), is_complex, self._counts)
