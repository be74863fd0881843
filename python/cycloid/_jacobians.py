"""Constraints that are written with JAX or PyTorch: their values in double precision, and their Jacobians."""

from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array
from ._function import Call

# A constraint's function, its Jacobian and its weighted Hessian, all from and to NumPy's arrays.
Derivatives: TypeAlias = tuple[Call, Call | None, Call | None]


def _from_jax(fun: Call, jac: Call | None, hess: Call | None, x0: Array) -> Derivatives:
    import jax
    import jax.numpy as jnp

    doubles = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64

    def in_doubles(f: Call) -> Call:
        def call(*given: Array) -> Any:
            with doubles(True):
                return f(*given)

        return call

    def flat(x: Any) -> Any:
        return jnp.ravel(jnp.asarray(fun(x), dtype=float))

    if jac is None:
        with doubles(True):
            rows = np.size(fun(jnp.asarray(x0)))
            derivative = (jax.jacrev if rows <= x0.size else jax.jacfwd)(flat)
            # Python branches on x can be differentiated but not compiled, and NumPy's functions can be neither.
            for candidate in (jax.jit(derivative), derivative):
                try:
                    candidate(x0)
                except (TypeError, IndexError, ValueError):
                    continue
                return in_doubles(lambda x: fun(jnp.asarray(x))), in_doubles(candidate), hess and in_doubles(hess)
    return in_doubles(fun), jac and in_doubles(jac), hess and in_doubles(hess)


def _from_torch(fun: Call, jac: Call | None, hess: Call | None, x0: Array) -> Derivatives:
    import torch

    def flat(x: Any) -> Any:
        found = fun(x)
        return (
            torch.cat([part.reshape(-1) for part in found]) if isinstance(found, (list, tuple)) else found.reshape(-1)
        )

    def values(x: Array) -> Any:
        return flat(torch.from_numpy(x)).numpy(force=True)

    def jacobian(x: Array) -> Any:
        return torch.autograd.functional.jacobian(flat, torch.from_numpy(x)).numpy(force=True)

    if jac is not None:
        return fun, jac, hess
    try:
        is_differentiable = flat(torch.from_numpy(x0.copy()).requires_grad_()).requires_grad
    except (AttributeError, RuntimeError, TypeError):
        # It is written with NumPy. Any other fault shows again when it is called with an array.
        is_differentiable = False
    return (values, jacobian, hess) if is_differentiable else (fun, None, hess)


LIBRARIES = {"jax": _from_jax, "torch": _from_torch}
