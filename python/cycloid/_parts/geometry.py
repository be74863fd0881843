"""Geometries as objects: the built-in ones, Mahalanobis, products and your own."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, dense, floats, point
from .._native import theory as native
from .._objective.function import BoundsLike, Call, box

REQUIRED = ("value", "gradient", "mirror")
OPTIONAL = ("contains", "divergence", "hessian_solve")
# The orders of uniform convexity that a method may ask about.
ORDERS = (2, 3, 4)


class Geometry:
    """A strictly convex function h, whose Bregman divergence measures distance.

    For your own, write a subclass with `value`, `gradient` and `mirror`, test it with `check`, and pass it as
    `geometry=` to `minimize`, `solve` or `flow`. The other methods then work by themselves, and may be replaced by
    exact or quicker ones. Set `domain` or `bounds` if h does not live on the reals; `mirror` must land there.
    """

    domain: str | None = None
    bounds: BoundsLike = None

    def _apply(self, name: str, first: ArrayLike, second: ArrayLike | None = None) -> Any:
        first = point(first, "the point")
        return native.apply_geometry(self, name, first, first if second is None else second)

    def value(self, x: ArrayLike) -> float:
        """h(x)."""
        return float(self._apply("value", x))

    def gradient(self, x: ArrayLike) -> Array:
        """∇h(x), the dual point of x."""
        return np.asarray(self._apply("gradient", x))

    def mirror(self, w: ArrayLike) -> Array | None:
        """∇h*(w), the minimiser of h − ⟨w, ·⟩ over the domain, or None if there is none."""
        x: Array | None = self._apply("mirror", w)
        return x

    def contains(self, x: ArrayLike) -> bool:
        """Whether h is differentiable at a point of its domain. The objective is never called where it is not."""
        return bool(self._apply("contains", x))

    def divergence(self, y: ArrayLike, x: ArrayLike) -> float:
        """D(y, x) = h(y) − h(x) − ⟨∇h(x), y − x⟩."""
        return float(self._apply("divergence", y, x))

    def hessian_solve(self, x: ArrayLike, g: ArrayLike) -> Array | None:
        """[∇²h(x)]⁻¹g, which is tangent to a simplex or a spectraplex, or None where the Hessian is singular."""
        solved: Array | None = self._apply("hessian_solve", x, g)
        return solved

    def uniform_convexity(self, order: float) -> float | None:
        """Replace this to declare the σ for which D(y, x) ≥ σ‖y − x‖ᵏ/k on the whole domain, with k = `order`.

        None declares nothing. `rate-matching:p=k` needs it, and `nesterov` claims its rate only with the order 2.
        """
        return None

    def check(self, points: Iterable[ArrayLike]) -> None:
        """Test the laws of a geometry at two or more points well inside its domain.

        Raises `ValueError` with the first law that fails: the mirror map inverts the gradient, which is the derivative
        of the value; the divergence is non-negative and obeys the three-point identity; the Hessian solve is the
        derivative of the mirror map.
        """
        native.check_geometry(self, [point(x, "a point") for x in points])


class NamedGeometry(Geometry):
    """A built-in geometry from its text form, such as `"entropy"` or `"power:p=3"`, on a domain that it fits."""

    def __init__(self, text: str, *, domain: str | None = None, bounds: BoundsLike = None) -> None:
        self.text, self.domain, self.bounds = text, domain, bounds

    def __repr__(self) -> str:
        return f"NamedGeometry({self.text!r}, domain={'box' if self.bounds is not None else self.domain!r})"


class Mahalanobis(Geometry):
    """h(x) = ½xᵀMx on the reals, for a symmetric positive definite matrix. A vector stands for a diagonal one."""

    def __init__(self, matrix: ArrayLike) -> None:
        given = floats(dense(matrix), "the matrix")
        self.matrix = np.diag(given) if given.ndim == 1 else given.copy()
        if self.matrix.ndim != 2 or self.matrix.shape[0] != self.matrix.shape[1]:
            raise ValueError(f"a Mahalanobis matrix must be square, but its shape is {given.shape}")
        self.value(np.zeros(len(self.matrix)))  # Refuses a bad matrix now, and not in some later solve.

    def __repr__(self) -> str:
        return f"Mahalanobis({len(self.matrix)} variables)"


class Product(Geometry):
    """A geometry for each consecutive block of a flat x, from pairs of the block's size and its geometry.

    A matrix block has its shape for a size. For example,
    `Product([(2, "euclidean"), (3, NamedGeometry("entropy", domain="simplex")), ((2, 2), "log-det")])`.
    """

    def __init__(self, blocks: Iterable[tuple[int | Sequence[int], str | Geometry]]) -> None:
        self.blocks = list(blocks)
        for block in self.blocks:
            if not isinstance(block, Sequence) or len(block) != 2 or np.asarray(block[0]).dtype.kind not in "iu":
                raise TypeError(f"each block of a product is a pair (size, geometry), not {block!r:.60}")

    def __repr__(self) -> str:
        return f"Product({self.blocks!r})"


class Maps(NamedTuple):
    """The functions of a user's geometry. None stands for the engine's default."""

    name: str
    moduli: list[tuple[float, float]]
    value: Call
    gradient: Call
    mirror: Call
    contains: Call | None
    divergence: Call | None
    hessian_solve: Call | None


class Recipe(NamedTuple):
    """A geometry as the native module reads it. Exactly one of the last four fields is set."""

    domain: str | None = None
    bounds: tuple[Array, Array] | None = None
    text: str | None = None
    matrix: Array | None = None
    blocks: list[tuple[Array, Any]] | None = None
    own: Maps | None = None


def recipe(given: Any, shape: Sequence[int]) -> Recipe:
    """What `geometry=given` means for points of this shape."""
    if isinstance(given, str):
        return Recipe(text=given)
    if isinstance(given, Mahalanobis):
        return Recipe(matrix=given.matrix)
    if isinstance(given, Product):
        total = sum(math.prod(np.atleast_1d(size).tolist()) for size, _ in given.blocks)
        if total != math.prod(shape):
            raise ValueError(f"the product covers {total} variables, but x has {math.prod(shape)}")
        return Recipe(blocks=[(np.empty(size), block) for size, block in given.blocks])
    place = Recipe(getattr(given, "domain", None), box(getattr(given, "bounds", None), np.empty(shape)))
    if isinstance(given, NamedGeometry):
        return place._replace(text=given.text)
    maps: list[Any] = [_own_method(given, name) for name in (*REQUIRED, *OPTIONAL)]
    if isinstance(given, type) or None in maps[: len(REQUIRED)]:
        raise TypeError(
            f"geometry must be text such as 'entropy', or an object with value, gradient and mirror; not {given!r:.60}"
        )
    return place._replace(own=Maps(type(given).__name__, _moduli(given), *maps))


def _moduli(given: Any) -> list[tuple[float, float]]:
    """The orders of uniform convexity that a user's geometry declares, each with its modulus."""
    declare = getattr(given, "uniform_convexity", lambda _: None)
    if not callable(declare):
        raise TypeError("a geometry's uniform_convexity must be a method that takes the order and returns the modulus")
    moduli = [(float(order), float(modulus)) for order in ORDERS if (modulus := declare(order)) is not None]
    if not all(0 < modulus < math.inf for _, modulus in moduli):
        raise ValueError("a geometry's uniform_convexity must return a positive number or None")
    return moduli


def _own_method(given: Any, name: str) -> Call | None:
    """The method, unless it is the one inherited from `Geometry`, which would only call the engine again."""
    method = getattr(given, name, None)
    return method if callable(method) and getattr(method, "__func__", None) is not getattr(Geometry, name) else None
