"""The exact law of the Langevin diffusions on a Gaussian target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, floats
from .._core.checks import non_negative
from .._native import reports
from .._objective.function import for_each_entry


@dataclass(frozen=True, eq=False)
class Law:
    """The Gaussian law of x at some times. The leading axes of each field are those of `t`.

    Attributes
    ----------
    t, mean, covariance
        The times, and the moments at each.
    kl
        The Kullback-Leibler divergence from the target. Underdamped, it may rise for a while.
    joint_kl
        The same for position and velocity together, which never rises. Overdamped, it is `kl`.
    """

    t: Array
    mean: Array
    covariance: Array
    kl: Array
    joint_kl: Array


class FokkerPlanck:
    """The solution of the Fokker-Planck equation for the target exp(−½(x − mean)ᵀ precision (x − mean)).

    A `friction` of None stands for the overdamped diffusion, dx = −∇f dt + √2 dB. A number Γ stands for the
    underdamped one, dx = v dt, dv = −∇f dt − Γv dt + √(2Γ) dB, whose velocities start standard normal.
    """

    def __init__(self, precision: ArrayLike, mean: ArrayLike = 0.0) -> None:
        matrix = np.atleast_2d(floats(precision, "precision"))
        if matrix.shape != (len(matrix),) * 2:
            raise ValueError(f"precision must be a square matrix, but its shape is {np.shape(precision)}")
        self._mean = for_each_entry(mean, "mean", np.zeros(len(matrix)))
        self._native = reports.FokkerPlanck(matrix, self._mean)

    @property
    def best_friction(self) -> float:
        """The friction under which the law relaxes fastest: 2√μ, for the least eigenvalue μ of the precision."""
        return self._native.best_friction()

    def rate(self, *, friction: float | None = None) -> float:
        """The exponential rate at which the slowest mode of the mean relaxes. The divergence falls twice as fast."""
        return self._native.rate(None if friction is None else non_negative(friction, "friction"))

    def evolve(
        self, t: ArrayLike, mean: ArrayLike, covariance: ArrayLike = 0.0, *, friction: float | None = None
    ) -> Law:
        """The law at the times `t`, from a Gaussian start.

        `covariance` is a matrix, the variance of each variable or one for all; 0 is a start at one point.
        """
        times, n = floats(t, "t"), len(self._mean)
        start, spread = for_each_entry(mean, "mean", self._mean), floats(covariance, "covariance")
        if spread.ndim < 2:
            spread = np.diag(for_each_entry(spread, "covariance", self._mean))
        laws = [self._native.evolve(friction, start, spread, time) for time in times.flat]
        shapes = [(n,), (n, n), (), ()]
        return Law(
            times, *(np.reshape([law[i] for law in laws], times.shape + shape) for i, shape in enumerate(shapes))
        )
