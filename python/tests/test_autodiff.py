"""Gradients from JAX and PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning, rosen_der, rosen_hess_prod

import cycloid
from cycloid._function import function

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
