"""Gradients and Hessian products from JAX and PyTorch, which are imported only when asked for."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import OptimizeWarning

from ._arrays import Array

# f with its gradient, and the product of the Hessian with a vector; both take the user's `args` last.
Derivatives: TypeAlias = tuple[Callable[..., tuple[Any, Any]], Callable[..., Any]]


def _warn_of_precision(what: str, remedy: str) -> None:
    message = f"{what}, so the objective is not in double precision and the answer may be less accurate; {remedy}"
    warnings.warn(message, OptimizeWarning, stacklevel=5)


def _from_jax(fun: Callable[..., Any], x0: Array, args: tuple[Any, ...]) -> Derivatives:
    import jax
    import jax.numpy as jnp

    # Double precision is switched on around each call, so the rest of the user's program keeps its own setting.
    doubles = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64

    def scalar(x: Any) -> Any:
        return jnp.reshape(fun(x, *args), ())

    def value_and_grad(x: Any) -> tuple[Any, Any]:
        value, grad = jax.value_and_grad(scalar)(x)
        return value, jnp.conj(grad)  # JAX's complex gradient is the conjugate of the direction of ascent.

    def product(x: Any, v: Any) -> Any:
        return jax.grad(lambda y: jnp.vdot(v, value_and_grad(y)[1]).real)(x).conj()

    with doubles(True):
        try:
            traced = jax.make_jaxpr(scalar)(x0)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            # Python branches on the values of x, which can be differentiated but not compiled.
            types, compiles = [scalar(jnp.asarray(x0)).dtype], False
        else:
            types, compiles = [value.dtype for value in (*traced.out_avals, *traced.consts)], True
    if any(jnp.issubdtype(dtype, jnp.inexact) and jnp.finfo(dtype).bits < 64 for dtype in types):
        remedy = "call jax.config.update('jax_enable_x64', True) before making its arrays, or keep them in NumPy"
        _warn_of_precision("the function uses or returns single-precision arrays", remedy)

    def in_doubles(f: Callable[..., Any], arrays: int) -> Callable[..., Any]:
        compiled = jax.jit(f) if compiles else f

        def call(*given: Any) -> Any:
            with doubles(True):
                return jax.tree.map(np.asarray, compiled(*given[:arrays]))

        return call

    return in_doubles(value_and_grad, 1), in_doubles(product, 2)


def _from_torch(fun: Callable[..., Any], x0: Array, args: tuple[Any, ...]) -> Derivatives:
    import torch

    warned = False

    def differentiate(x: Array, create_graph: bool) -> tuple[Any, Any, Any]:
        nonlocal warned
        leaf = torch.from_numpy(x).requires_grad_()
        value = fun(leaf, *args)
        if not torch.is_tensor(value) or value.numel() != 1:
            raise TypeError(f"with jac='torch' the function must return a tensor of one element, not {value!r:.60}")
        if not value.requires_grad:
            if torch.isfinite(value):
                raise ValueError("the value does not depend on x through torch; look for detach, item or numpy")
            return leaf, value, torch.zeros_like(leaf)
        if value.dtype != torch.float64 and not warned:
            warned = True
            _warn_of_precision(f"the function returns {value.dtype}", "convert its tensors and modules with .double()")
        return leaf, value, torch.autograd.grad(value, leaf, create_graph=create_graph)[0]

    def value_and_grad(x: Array, *_: Any) -> tuple[float, Any]:
        with torch.enable_grad():
            _leaf, value, grad = differentiate(x, create_graph=False)
        return value.item(), grad.numpy(force=True)

    def product(x: Array, v: Array, *_: Any) -> Any:
        with torch.enable_grad():
            leaf, _value, grad = differentiate(x, create_graph=True)
            if not grad.requires_grad:
                return np.zeros_like(v)
            (result,) = torch.autograd.grad(grad, leaf, torch.from_numpy(v), materialize_grads=True)
        return result.numpy(force=True)

    return value_and_grad, product


LIBRARIES = {"jax": _from_jax, "torch": _from_torch}
