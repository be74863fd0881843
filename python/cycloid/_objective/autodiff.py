"""Derivatives from JAX and PyTorch, which are imported only when asked for, and from the complex step."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array

Call: TypeAlias = Callable[..., Any]
# f with its gradient, and the product of the Hessian with a vector if there is one; both take the user's `args` last.
Derivatives: TypeAlias = tuple[Callable[..., tuple[Any, Any]], Call | None]
# The residuals r(x), their Jacobian J(x) and its product with a vector, all from and to NumPy's arrays.
Linearised: TypeAlias = tuple[Call, Call, Call]

# Far below the rounding of a variable in any unit, while its square is still a normal number.
COMPLEX_STEP = 1e-100


def complex_step(fun: Call) -> Call:
    """The derivative of an analytic function along v, exact to rounding (Squire and Trapp, 1998)."""

    def derivative(x: Array, v: Array) -> Any:
        values = np.asarray(fun(x + 1j * COMPLEX_STEP * v))
        if values.dtype.kind != "c" and np.isfinite(values).all():
            raise ValueError("with jac='cs' the function must stay complex for a complex x; look for abs or float")
        return values.imag / COMPLEX_STEP

    return derivative


def _warn_of_precision(what: str, remedy: str) -> None:
    message = f"{what}, so the objective is not in double precision and the answer may be less accurate; {remedy}"
    warnings.warn(message, OptimizeWarning, stacklevel=5)


def jax_doubles() -> Any:
    """Double precision for the length of a `with`, so that the rest of the user's program keeps its own setting."""
    import jax

    return (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True)


class _Traced:
    """Runs a function of x alone, and what is derived from it, in double precision and compiled if it can be."""

    def __init__(self, fun: Call, x0: Array) -> None:
        import jax
        import jax.numpy as jnp

        with jax_doubles():
            try:
                traced = jax.make_jaxpr(fun)(x0)
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
                # Python branches on the values of x, which can be differentiated but not compiled.
                values, self.compiles = [fun(jnp.asarray(x0))], False
            else:
                values, self.compiles = [*traced.out_avals, *traced.consts], True
        self.outputs = int(np.prod(values[0].shape))
        if any(jnp.issubdtype(value.dtype, jnp.inexact) and jnp.finfo(value.dtype).bits < 64 for value in values):
            remedy = "call jax.config.update('jax_enable_x64', True) before making its arrays, or keep them in NumPy"
            _warn_of_precision("the function uses or returns single-precision arrays", remedy)

    def runner(self, derived: Call, arrays: int) -> Call:
        import jax

        compiled = jax.jit(derived) if self.compiles else lambda *given: derived(*map(jax.numpy.asarray, given))

        def call(*given: Any) -> Any:
            with jax_doubles():
                return jax.tree.map(np.asarray, compiled(*given[:arrays]))

        return call

    def allows(self, derived: Call, *points: Array) -> bool:
        """False if a part of the function lacks the rule that this derivative needs, as callbacks do."""
        import jax

        try:
            with jax_doubles():
                jax.eval_shape(derived, *points) if self.compiles else derived(*map(jax.numpy.asarray, points))
        except (TypeError, ValueError, NotImplementedError):
            return False
        return True


def _jax_objective(fun: Call, x0: Array, args: tuple[Any, ...]) -> Derivatives:
    import jax
    import jax.numpy as jnp

    def scalar(x: Any) -> Any:
        return jnp.reshape(fun(x, *args), ())

    def value_and_grad(x: Any) -> tuple[Any, Any]:
        value, grad = jax.value_and_grad(scalar)(x)
        return value, jnp.conj(grad)  # JAX's complex gradient is the conjugate of the direction of ascent.

    def product(x: Any, v: Any) -> Any:
        return jax.grad(lambda y: jnp.vdot(v, value_and_grad(y)[1]).real)(x).conj()

    traced = _Traced(scalar, x0)
    return traced.runner(value_and_grad, 1), traced.runner(product, 2) if traced.allows(product, x0, x0) else None


def _jax_residuals(fun: Call, x0: Array) -> Linearised:
    import jax
    import jax.numpy as jnp

    def vector(x: Any) -> Any:
        return jnp.atleast_1d(jnp.asarray(fun(x)))

    def forward(x: Any, v: Any) -> Any:
        return jax.jvp(vector, (x,), (v,))[1]

    traced = _Traced(vector, x0)
    has_forward = traced.allows(forward, x0, x0)
    whole = (jax.jacfwd if has_forward and traced.outputs >= x0.size else jax.jacrev)(vector)
    derivative = forward if has_forward else lambda x, v: whole(x) @ v
    return traced.runner(vector, 1), traced.runner(whole, 1), traced.runner(derivative, 2)


def _has_own_backward(value: Any) -> bool:
    """Whether a user's `autograd.Function` took part. Its backward pass may leave out its curvature without a word."""
    import torch

    pending, seen = [value.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                return True
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return False


def _torch_objective(fun: Call, x0: Array, args: tuple[Any, ...]) -> Derivatives:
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
        """None where some operation has no second derivative."""
        with torch.enable_grad():
            try:
                leaf, value, grad = differentiate(x, create_graph=True)
                if not grad.requires_grad or _has_own_backward(value):
                    return None
                (result,) = torch.autograd.grad(grad, leaf, torch.from_numpy(v), materialize_grads=True)
            except RuntimeError:  # Any fault of f itself shows again in its gradient.
                return None
        return result.numpy(force=True)

    return value_and_grad, product


def _torch_residuals(fun: Call, x0: Array) -> Linearised:
    import torch

    def vector(x: Any) -> Any:
        found = fun(x)
        return torch.atleast_1d(torch.hstack(list(found)) if isinstance(found, (list, tuple)) else found)

    def values(x: Array) -> Any:
        with torch.no_grad():
            return vector(torch.from_numpy(x)).numpy(force=True)

    def derivative(x: Array, v: Array) -> Any:
        _, along = torch.autograd.functional.jvp(vector, torch.from_numpy(x), torch.from_numpy(v), strict=True)
        return along.numpy(force=True)

    def whole(x: Array) -> Any:
        try:
            return torch.func.jacfwd(vector)(torch.from_numpy(x)).numpy(force=True)
        except RuntimeError:  # Some operation has no forward rule, so it is a pass backwards for each residual.
            return torch.autograd.functional.jacobian(vector, torch.from_numpy(x)).numpy(force=True)

    return values, whole, derivative


def _tensor(value: Any) -> Any:
    import torch

    return torch.tensor(value) if isinstance(value, np.ndarray) else value


class Library(NamedTuple):
    """What a library makes of an objective, of residuals, and of data in NumPy's arrays."""

    objective: Callable[[Call, Array, tuple[Any, ...]], Derivatives]
    residuals: Callable[[Call, Array], Linearised]
    array: Call


LIBRARIES = {
    "jax": Library(_jax_objective, _jax_residuals, lambda value: value),
    "torch": Library(_torch_objective, _torch_residuals, _tensor),
}
