"""Gradients from JAX and PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning, rosen_der, rosen_hess_prod

import cycloid
from cycloid._objective.function import function

START = np.array([-1.2, 1.0, 0.7])


@pytest.fixture(params=["jax", "torch"])
def library(request):
    pytest.importorskip(request.param)
    return request.param


def rosenbrock(x, steepness=100):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_optional_libraries_load_only_when_asked_for():
    program = (
        "import sys, cycloid; assert 'scipy' not in sys.modules; cycloid.minimize(lambda x: x @ x, [1.0]);"
        "assert not {'jax', 'torch', 'dask', 'sklearn', 'pandas', 'matplotlib', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_derivatives_are_exact_in_double_precision(library):
    made, v = function(rosenbrock, START, (100,), jac=library), np.array([1.0, -2.0, 0.5])
    assert_allclose(made.fun(START.copy(), 100)[1], rosen_der(START), rtol=1e-14)
    assert_allclose(made.hessp(START.copy(), v, 100), rosen_hess_prod(START, v), rtol=1e-14)


@pytest.mark.filterwarnings("error::scipy.optimize.OptimizeWarning")
def test_the_minimum_is_found(library):
    result = cycloid.minimize(rosenbrock, START, args=(10,), jac=library, tol=1e-14)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-8)


def test_python_may_branch_on_x(library):
    result = cycloid.minimize(lambda x: (x[0] - 2) ** 2 if x[0] > 0 else 4 - 4 * x[0], [-3.0], jac=library)
    assert_allclose(result.x, 2, atol=1e-6)


def test_a_complex_gradient_points_uphill(library):
    result = cycloid.minimize(lambda z: (abs(z - (1 + 2j)) ** 2).sum(), [5j], jac=library)
    assert_allclose(result.x, 1 + 2j, atol=1e-6)


def test_single_precision_is_announced(library):
    single = (lambda x: x.astype("float32")) if library == "jax" else (lambda x: x.float())
    with pytest.warns(OptimizeWarning, match="not in double precision"):
        cycloid.minimize(lambda x: rosenbrock(single(x)), START, jac=library)


def test_jax_keeps_its_setting_and_names_single_precision_data():
    jnp = pytest.importorskip("jax.numpy")
    data = jnp.array([0.1, 0.2, 0.3])
    with pytest.warns(OptimizeWarning, match="jax_enable_x64"):
        cycloid.minimize(lambda x: jnp.sum((x - data) ** 2), START, jac="jax")
    assert jnp.ones(1).dtype == np.float32


@pytest.fixture
def xp(library):
    return pytest.importorskip("jax.numpy" if library == "jax" else "torch")


def test_a_dict_comes_back_as_a_dict(library, xp):
    seen = []
    result = cycloid.minimize(
        lambda p: (
            ((p["layer"]["w"] - 3) ** 2).sum()
            + ((p["b"] - 2) ** 2).sum()
            + (p["pair"][1] + 1) ** 2
            + p["pair"][0] @ p["pair"][0]
        ),
        {"layer": {"w": xp.zeros((2, 3))}, "b": xp.zeros(2), "pair": (xp.ones(2), 0.5)},
        jac=library,
        bounds={"layer": (None, 1)},
        callback=seen.append,
    )
    assert result.success
    assert seen[-1].keys() == result.jac.keys() == {"layer", "b", "pair"}
    assert_allclose(result.x["layer"]["w"], np.ones((2, 3)))
    assert_allclose([*result.x["b"], result.x["pair"][1]], [2, 2, -1], atol=1e-6)
    assert_allclose(np.trace(result.hess_inv), 2.5)
    with pytest.raises(ValueError, match="bias"):
        cycloid.minimize(lambda p: p["b"].sum(), {"b": xp.zeros(2)}, jac=library, bounds={"bias": (0, 1)})


def test_residuals_are_differentiated(library, xp):
    t = np.linspace(0, 3, 20)
    y = 2 * np.exp(-1.5 * t) + 0.01 * np.sin(40 * t)
    exact = cycloid.curve_fit(lambda t, a, b: a * np.exp(-b * t), t, y, sigma=1 + t, jac="cs")
    found = cycloid.curve_fit(lambda t, a, b: a * xp.exp(-b * t), t, y, sigma=1 + t, jac=library)
    assert_allclose(found[0], exact[0], rtol=1e-10)
    assert_allclose(found[1], exact[1], rtol=1e-10)
    result = cycloid.least_squares(lambda x: xp.exp(x) - 2, np.zeros(50), library, jac_sparsity=np.eye(50))
    assert_allclose(result.jac.diagonal(), 2)


def test_a_function_with_no_second_derivative_solves(library):
    if library == "jax":
        import jax

        def outside(f, x, shape):
            return jax.pure_callback(lambda x: np.asarray(f(np.asarray(x))), jax.ShapeDtypeStruct(shape, x.dtype), x)

        f = jax.custom_vjp(lambda x: outside(rosenbrock, x, ()))
        f.defvjp(lambda x: (f(x), x), lambda x, weight: (weight * outside(rosen_der, x, x.shape),))
    else:
        import torch

        class Outside(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.x = x.numpy(force=True)
                return rosenbrock(x)

            @staticmethod
            def backward(context, weight):
                return weight * torch.from_numpy(rosen_der(context.x))

        f = Outside.apply
    result = cycloid.minimize(lambda x: f(x) + ((x - 1) ** 2).sum(), START + 1, jac=library)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("calls_backward", [False, True])
def test_a_module_is_fitted_in_place(precision, calls_backward):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    kind = getattr(torch, precision)
    X, module = torch.randn(50, 3, dtype=kind), torch.nn.Linear(3, 1, dtype=kind)
    y = X @ torch.tensor([1.0, -2.0, 0.5], dtype=kind) + 3 + 0.1 * torch.randn(50, dtype=kind)

    def closure():
        loss = ((module(X)[:, 0] - y) ** 2).sum() / 2
        if calls_backward:
            loss.backward()
        return loss

    result = cycloid.torch.minimize(module, closure, bounds={"bias": (None, 2.9)})
    assert result.success, result.message
    assert_allclose(result.hess_inv[:3, :3], np.linalg.inv((X.T @ X).numpy()), atol=1e-5)
    assert (module.weight.dtype, module.weight.grad) == (kind, None)
    assert 2.8999 < module.bias.item() <= 2.9
    assert_allclose(module.weight.detach()[0], np.linalg.lstsq(X, y - 2.9, rcond=None)[0], atol=2e-3)
