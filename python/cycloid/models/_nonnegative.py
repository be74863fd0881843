"""Mixtures and quantum states."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._core.arrays import Array, Matrix, floats, matrix, point, vector
from .._core.blocks import aligned, is_dask
from .._core.checks import non_negative
from .._result import Result
from ._model import Model
from ._partitions import Partition, Partitions
from ._table import require_one_index

__all__ = ["Mixture", "NormalMeans", "Tomography"]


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
            require_one_index(likelihoods=likelihoods, weights=weights)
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
        require_one_index(estimates=estimates, stderr=stderr, df=df)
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
