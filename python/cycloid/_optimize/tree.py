"""A start that is a dict of arrays or tensors, or a pytree of JAX, laid end to end as one vector."""

import copy
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint

from .._core.arrays import Array, floats
from .._core.callback import Observer
from .._objective.function import Call

# The keys that lead to each leaf with that leaf, and the function that puts such leaves together again.
Flattened: TypeAlias = tuple[list[tuple[tuple[Any, ...], Any]], Callable[[list[Any]], Any]]


def _walk(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(node, Mapping) or (isinstance(node, (list, tuple)) and not _is_numbers(node)):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _walk(child, (*path, key))
    else:
        yield path, node


def _rebuild(node: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(node, Mapping):
        return {key: _rebuild(child, leaves) for key, child in node.items()}
    if isinstance(node, (list, tuple)) and not _is_numbers(node):
        return getattr(node, "_make", type(node))([_rebuild(child, leaves) for child in node])
    return next(leaves)


def _is_numbers(node: Any) -> bool:
    """Whether this is a number, or plain lists of them."""
    return all(map(_is_numbers, node)) if type(node) in (list, tuple) else isinstance(node, numbers.Number)


def _plain(tree: Any) -> Flattened:
    return list(_walk(tree)), lambda leaves: _rebuild(tree, iter(leaves))


def _of_jax(tree: Any) -> Flattened:
    import jax

    pairs, form = jax.tree_util.tree_flatten_with_path(
        tree, is_leaf=lambda node: bool(_is_numbers(node) and node != ())
    )

    def key(entry: Any) -> Any:
        return next(getattr(entry, name) for name in ("key", "idx", "name") if hasattr(entry, name))

    return [(tuple(map(key, path)), leaf) for path, leaf in pairs], form.unflatten


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_tensor(value))


def array_of(leaf: Any, name: str) -> Array:
    """A leaf as an array of doubles."""
    if _is_tensor(leaf):
        leaf = (leaf.double() if leaf.is_floating_point() else leaf).numpy(force=True)
    return floats(leaf, name)


def _is_array(x0: Any, jac: Any) -> bool:
    """As in SciPy, lists of numbers or of NumPy's rows are one array."""
    if isinstance(x0, Mapping):
        return False
    if not (isinstance(jac, str) and jac in ("jax", "torch")):
        return True
    if type(x0) in (list, tuple):
        is_rows = all(isinstance(row, np.ndarray) and row.shape == np.shape(x0[0]) for row in x0)
        return is_rows or _is_numbers(x0) or all(getattr(entry, "shape", None) == () for entry in x0)
    return isinstance(x0, numbers.Number) or hasattr(x0, "__array__")


class Tree:
    """The form of x0. The user's functions see points of that form, and the engine sees a vector."""

    def __init__(self, x0: Any, library: str | None = None) -> None:
        self.flatten = _of_jax if library == "jax" else _plain
        leaves, self.build = self.flatten(x0)
        if not leaves:
            raise ValueError("x0 is empty; there must be at least one variable")
        self.paths = [path for path, _ in leaves]
        self.are_tensors = [_is_tensor(leaf) for _, leaf in leaves]
        arrays = [array_of(leaf, f"x0{list(path)}") for path, leaf in leaves]
        self.shapes = [array.shape for array in arrays]
        self.ends = np.cumsum([0, *(array.size for array in arrays)]).tolist()
        self.start = np.concatenate([array.ravel() for array in arrays])

    @classmethod
    def of(cls, x0: Any, jac: Any) -> "Tree | None":
        """None if x0 is one array."""
        return None if _is_array(x0, jac) else cls(x0, jac if isinstance(jac, str) else None)

    def parts(self, x: Any) -> list[Any]:
        """The leaves of a vector from any of the libraries."""
        return [x[a:b].reshape(shape) for a, b, shape in zip(self.ends, self.ends[1:], self.shapes, strict=False)]

    def point(self, x: Array) -> Any:
        """One of the engine's vectors, with tensors where x0 has them."""
        parts = zip(self.parts(x), self.are_tensors, strict=True)
        return self.build([sys.modules["torch"].from_numpy(part) if is_tensor else part for part, is_tensor in parts])

    def vector(self, tree: Any) -> Array:
        """A gradient in the form of x0."""
        leaves = dict(self.flatten(tree)[0])
        if leaves.keys() != set(self.paths):
            raise ValueError("the gradient must have the same keys as x0")
        return np.concatenate([array_of(leaves[path], "the gradient").ravel() for path in self.paths])

    def on_vectors(self, fun: Call) -> Call:
        return lambda x, *args: fun(self.point(x) if isinstance(x, np.ndarray) else self.build(self.parts(x)), *args)

    def objective(self, fun: Call, jac: Any) -> Call:
        call = self.on_vectors(fun)

        def with_gradient(*arguments: Any) -> tuple[Any, Array]:
            value, gradient = call(*arguments)
            return value, self.vector(gradient)

        return with_gradient if jac is True else call

    def gradient(self, jac: Any) -> Any:
        return (lambda x, *args: self.vector(jac(self.point(x), *args))) if callable(jac) else jac

    def observer(self, observer: Observer) -> Observer:
        return lambda x, *rest: observer(self.point(x), *rest)

    def constraints(self, given: Any) -> Any:
        """Their functions take the tree. A Jacobian that is given has a column for each entry of the vector."""
        if isinstance(given, (list, tuple)):
            return [self.constraints(one) for one in given]
        if not isinstance(given, (Mapping, NonlinearConstraint)):
            return given
        one = dict(given) if isinstance(given, Mapping) else copy.copy(given)
        fields = one if isinstance(one, dict) else vars(one)
        fields.update({key: self.on_vectors(fields[key]) for key in ("fun", "jac") if callable(fields.get(key))})
        return one

    def bounds(self, given: Any) -> Any:
        """From a pair for all, or from dicts that lead to a pair for some leaves or branches."""
        if given is None or isinstance(given, Bounds):
            return given
        lower, upper = np.full(self.start.size, -np.inf), np.full(self.start.size, np.inf)
        used = set()
        for path, *sides in zip(self.paths, self.parts(lower), self.parts(upper), strict=True):
            pair, depth = given, 0
            while depth < len(path) and _is_branch(pair):
                pair = pair.get(path[depth]) if isinstance(pair, Mapping) else pair[path[depth]]
                depth += 1
            used.add(path[:depth])
            if pair is not None and (_is_branch(pair) or not isinstance(pair, (list, tuple)) or len(pair) != 2):
                raise ValueError(f"the bounds of {list(path)} must be a pair (lower, upper), not {pair!r:.60}")
            for side, limit in zip(sides, pair or (), strict=False):
                if limit is not None:
                    side[...] = array_of(limit, "bounds")
        for path in _named(given):
            if not any(known[: len(path)] == path for known in used):
                raise ValueError(f"bounds are given for {list(path)}, which is not among the variables")
        return Bounds(lower, upper)

    def restore(self, result: Any) -> None:
        """Give a result's points the form of x0."""
        result["x"], result["jac"] = self.point(result.x), None if result.jac is None else self.point(result.jac)
        if "allvecs" in result:
            result["allvecs"] = [self.point(x) for x in result.allvecs]


def _is_branch(bounds: Any) -> bool:
    """A list of pairs or of dicts leads further. A pair has numbers, arrays or None."""
    if isinstance(bounds, (list, tuple)):
        return any(isinstance(entry, (tuple, Mapping)) for entry in bounds)
    return isinstance(bounds, Mapping)


def _named(bounds: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """The keys that lead to each pair."""
    if _is_branch(bounds):
        for key, child in bounds.items() if isinstance(bounds, Mapping) else enumerate(bounds):
            yield from _named(child, (*path, key))
    else:
        yield path
