"""Inverse problems with Poisson counts."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _native
from .._core.arrays import Array, floats, matrix, vector
from .._core.checks import count, non_negative
from .._result import Result
from ._model import Model

__all__ = ["Deconvolution", "PoissonInverse"]


def _spread(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    """One number, or one for each entry of an array of this shape, as a flat array."""
    array = floats(value, name)
    if array.size != 1 and array.shape != shape:
        raise ValueError(f"{name} must be one number or have the shape {shape}, but its shape is {array.shape}")
    return array.reshape(-1)


class Deconvolution(Model):
    """The image x ≥ 0 behind blurred counts b: Σ [m − b + b log(b/m)] + tv·TV(x), with m = psf ∗ x + background.

    Without `tv` the minimiser is amplified noise. So unless `iterations`, `tol` or `maxiter` is given, a solve
    stops at the image whose estimated error is least, with the reason `whitened`. With `tv`, `tol` is 1e-2 by default.

    Parameters
    ----------
    image
        Grey values in one, two or three dimensions. NaN and masked pixels are left out.
    psf
        An array with as many dimensions, or text such as `"gaussian:sigma=2"`. It is scaled to sum 1, and its centre
        is at index `size // 2`, as in `scipy.ndimage.convolve`.
    background
        The mean count of a pixel that the object does not light: a number, or an array like the image. `"auto"`
        takes the level of the image's unlit ground, or 0 if it has none. The result has that as `background`.
    tv
        The weight of the smoothed total variation. A first try is 0.04 / √(mean count).
    boundary
        What lies beyond the edges: `"reflect"`, `"periodic"` or `"zero"`.
    iterations
        Run this many, and end in success with the reason `completed`.
    """

    def __init__(
        self,
        image: ArrayLike,
        psf: ArrayLike,
        *,
        background: ArrayLike = 0.0,
        tv: float = 0.0,
        boundary: str = "reflect",
        iterations: int | None = None,
    ) -> None:
        self._image = floats(image, "image")
        self._psf = psf if isinstance(psf, str) else floats(psf, "psf")
        is_auto = isinstance(background, str) and background == "auto"
        self._background = None if is_auto else _spread(background, "background", self._image.shape)
        self._iterations = None if iterations is None else count(iterations, "iterations")
        self._tv, self._boundary = non_negative(tv, "tv"), boundary
        super().__init__()

    def _build(self) -> _native.Model:
        return _native.nonnegative.deconvolution(
            self._image, self._psf, self._background, self._tv, self._boundary, self._iterations
        )

    def _describe(self, result: Result) -> None:
        result["observed"] = self._image


class PoissonInverse(Model):
    """The intensities x ≥ 0 behind counts b: Σ [m − b + b log(b/m)], with m = Ax + background.

    `A` is dense or sparse, and not negative. NaN counts are left out. `background` is a number, or one for each
    count.

    Wherever `A` blurs, the minimiser is mostly noise. So a solve stops at the x whose estimated error is least, with
    the reason `whitened`, or after `iterations`. Give `tol` for the minimiser itself.
    """

    def __init__(
        self, A: Any, counts: ArrayLike, *, background: ArrayLike = 0.0, iterations: int | None = None
    ) -> None:
        self._matrix, self._counts = matrix(A, "A"), vector(counts, "counts")
        self._background = _spread(background, "background", self._counts.shape)
        self._iterations = None if iterations is None else count(iterations, "iterations")
        super().__init__()

    def _build(self) -> _native.Model:
        return _native.nonnegative.poisson_inverse(self._matrix, self._counts, self._background, self._iterations)
