"""Fitting the parameters of a PyTorch module in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.optimize import Bounds

from ._core.arrays import Array
from ._optimize import minimize as _minimize
from ._optimize.tree import Tree, array_of
from ._result import Result

__all__ = ["minimize"]

# The default tolerance is at least this many roundings of the loss, which in single precision is more than the usual.
ROUNDINGS = 100


def minimize(module: Any, closure: Callable[[], Any], bounds: Any = None, **keywords: Any) -> Result:
    """Minimise `closure()` over the parameters of `module` that require a gradient, and leave them at the answer.

    Parameters
    ----------
    module
        A `torch.nn.Module`, or a dict or list of tensors. They keep their type and their device.
    closure
        Returns the loss, and must give the same one for the same parameters: no dropout, and no random batches. It may
        call `backward`, as for `torch.optim.LBFGS`, but need not.
    bounds
        One pair (lower, upper) for all, or a dict of pairs by the names of `named_parameters`.
    **keywords
        `method`, `tol`, `callback`, `options` and `l1`, as for `cycloid.minimize`.

    Returns
    -------
    Result
        Its `x` and `jac` are dicts of tensors by name. `hess_inv` has a row for each entry, in their order.
    """
    loss = _Loss(_parameters(module), closure)
    tree = Tree(loss.parameters)
    if keywords.get("tol") is None and (rounding := loss.rounding()) > np.finfo(float).eps:
        keywords["tol"] = ROUNDINGS * rounding
    limits = None if bounds is None else loss.representable(tree, tree.bounds(bounds))
    try:
        result = _minimize.minimize(loss, loss.parameters, jac=True, bounds=limits, **keywords)
    except KeyboardInterrupt as interruption:
        if (partial := getattr(interruption, "result", None)) is not None:
            loss.assign(partial.x)
        raise
    loss.assign(result["x"])
    return result


def _parameters(module: Any) -> dict[Any, Any]:
    if isinstance(module, torch.nn.Module):
        named = dict(module.named_parameters())
    else:
        named = (
            dict(module)
            if hasattr(module, "keys")
            else dict(enumerate([module] if torch.is_tensor(module) else module))
        )
    if not all(map(torch.is_tensor, named.values())):
        raise TypeError("minimize takes a torch.nn.Module, or a dict or list of tensors")
    if not (free := {name: tensor for name, tensor in named.items() if tensor.requires_grad}):
        raise ValueError("no parameter requires a gradient, so there is nothing to fit")
    return free


class _Loss:
    """The closure as a function of the parameters' values. Each call leaves the module as it found it."""

    def __init__(self, parameters: dict[Any, Any], closure: Callable[[], Any]) -> None:
        self.parameters, self.closure = parameters, closure

    def rounding(self) -> float:
        return float(max(torch.finfo(tensor.dtype).eps for tensor in self.parameters.values()))

    def representable(self, tree: Tree, bounds: Bounds) -> Bounds:
        """The bounds moved inwards to numbers of each parameter's own type, so that rounding cannot cross them."""

        def side(limits: Array, inwards: float) -> Array:
            parts = []
            for part, tensor in zip(tree.parts(limits), self.parameters.values(), strict=True):
                exact = torch.tensor(part)
                near = exact.to(tensor.dtype)
                moved = torch.nextafter(near, torch.full_like(near, inwards))
                parts.append(array_of(torch.where((exact - near) * inwards > 0, moved, near), "bounds").ravel())
            return np.concatenate(parts)

        lower, upper = (np.broadcast_to(limits, tree.start.shape).astype(float) for limits in (bounds.lb, bounds.ub))
        is_fixed = lower == upper
        return Bounds(np.where(is_fixed, lower, side(lower, np.inf)), np.where(is_fixed, upper, side(upper, -np.inf)))

    def assign(self, values: dict[Any, Any]) -> None:
        with torch.no_grad():
            for name, tensor in self.parameters.items():
                tensor.copy_(values[name])

    def __call__(self, values: dict[Any, Any]) -> tuple[float, dict[Any, Any]]:
        before = {name: tensor.detach().clone() for name, tensor in self.parameters.items()}
        gradients = [tensor.grad for tensor in self.parameters.values()]
        try:
            self.assign(values)
            return self._differentiate()
        finally:
            self.assign(before)
            for tensor, gradient in zip(self.parameters.values(), gradients, strict=True):
                tensor.grad = gradient

    def _differentiate(self) -> tuple[float, dict[Any, Any]]:
        tensors = list(self.parameters.values())
        for tensor in tensors:
            tensor.grad = None
        with torch.enable_grad():
            value = self.closure()
            if all(tensor.grad is None for tensor in tensors):
                if not torch.is_tensor(value) or value.numel() != 1 or not value.requires_grad:
                    raise TypeError(f"closure must return the loss as a tensor that has a gradient, not {value!r:.60}")
                value.backward(inputs=tensors)
        gradients = [torch.zeros_like(tensor) if tensor.grad is None else tensor.grad.to_dense() for tensor in tensors]
        number = value.item() if torch.is_tensor(value) else float(value)
        return number, dict(zip(self.parameters, gradients, strict=True))
