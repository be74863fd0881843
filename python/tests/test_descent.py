"""The one descent: in named geometries, with Hessians, on manifolds and across checkpoints."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.optimize import OptimizeWarning, rosen, rosen_der

import cycloid

METHODS = ["auto", "gradient", "nesterov", "symplectic"]


class Cosh(cycloid.Geometry):
    def value(self, x):
        return np.cosh(x).sum()

    def gradient(self, x):
        return np.sinh(x)

    def mirror(self, w):
        return np.arcsinh(w)


def bowl(centre, condition):
    """A rotated quadratic that is 1 at the centre."""
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(centre.size,) * 2))[0]
    matrix = turn * np.geomspace(1, condition, centre.size) @ turn.T

    def fun(x):
        slope = matrix @ (x - centre).ravel()
        return 1 + (x - centre).ravel() @ slope / 2, slope.reshape(x.shape)

    return fun


def solved(fun, x0, least=1.0, **keywords):
    result = cycloid.minimize(fun, x0, jac=True, **keywords)
    assert result.success, result.message
    assert result.fun == pytest.approx(least, abs=1e-6)
    return result


def symmetric(order):
    matrix = np.random.default_rng(2).normal(size=(order, order))
    return matrix + matrix.T


WEIGHTS = np.random.default_rng(0).dirichlet(np.ones(12))
STATE = np.outer([1, 2, 2], [1, 2, 2]) / 9


@pytest.mark.parametrize(
    ("domain", "geometry", "centre", "x0"),
    [
        ("simplex", "entropy", WEIGHTS, np.full(12, 1 / 12)),
        ("orthant", "entropy", WEIGHTS, np.ones(12)),
        ("spectraplex", "von-neumann", STATE, np.eye(3) / 3),
        ("psd", "log-det", STATE, np.eye(3)),
    ],
)
def test_naming_the_domains_own_geometry_costs_little(domain, geometry, centre, x0):
    plain, named = (solved(bowl(centre, 1e3), x0, domain=domain, geometry=h) for h in (None, geometry))
    assert named.nfev <= 2 * plain.nfev <= 400


def test_a_geometry_of_the_users_needs_a_third_of_nesterovs_calls():
    fun = bowl(np.linspace(-1, 1, 12), 1e4)
    ours, theirs = (solved(fun, np.zeros(12), geometry=Cosh(), method=m) for m in ("quasi-newton", "nesterov"))
    assert 3 * ours.nfev <= theirs.nfev


@pytest.mark.parametrize(("geometry", "best"), [("quartic", [2, 0, -1]), ("entropy", [2, 0, 0]), ("burg", [2, 0, 0])])
def test_l1_in_a_named_geometry(geometry, best):
    target = np.array([3, 0.5, -2])
    least = np.sum((best - target) ** 2) / 2 + np.abs(best).sum()
    solved(lambda x: (np.sum((x - target) ** 2) / 2, x - target), np.ones(3), least, l1=1, geometry=geometry)


def test_a_product_of_domains():
    weights = cycloid.NamedGeometry("entropy", domain="simplex")
    frame = cycloid.NamedGeometry("euclidean", domain="sphere")
    geometry = cycloid.Product([(2, "euclidean"), (3, weights), ((2, 2), "log-det"), (2, frame)])
    centre, x0 = np.r_[5, -3, 0.6, 0.4, 0, 1, 2, 2, 4, 0.6, 0.8], np.r_[0, 0, np.full(3, 1 / 3), 1, 0, 0, 1, 1, 0]
    assert solved(bowl(centre, 100), x0, geometry=geometry).nfev < 400


@pytest.mark.parametrize("form", ["dense", "sparse", "products"])
def test_a_large_hessian_is_used(form):
    n = 1100
    matrix = scipy.sparse.diags_array([-1, 2.0001, -1], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
    centre = np.random.default_rng(0).normal(size=n)
    given = {
        "dense": {"hess": lambda _: matrix.toarray()},
        "sparse": {"hess": lambda _: matrix},
        "products": {"hessp": lambda _, v: matrix @ v},
    }[form]

    def fun(x):
        return 1 + (x - centre) @ (matrix @ (x - centre)) / 2, matrix @ (x - centre)

    assert solved(fun, np.zeros(n), convex=True, **given).nit <= 10


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("domain", "columns"), [("sphere", 1), ("stiefel", 2)])
def test_eigenvectors_are_found_without_leaving_the_manifold(domain, columns, method, exact):
    matrix, weights = symmetric(5), np.array([2.0, 1])[-columns:]

    def fun(x):
        assert_allclose(x.T @ x, np.eye(columns), atol=1e-13)
        return np.sum(x * (matrix @ x) * weights)

    jac = (lambda x: 2 * matrix @ x * weights) if exact else None
    result = cycloid.minimize(fun, np.eye(5)[:, :columns], jac=jac, domain=domain, method=method)
    assert result.success, result.message
    assert result.fun == pytest.approx(np.linalg.eigvalsh(matrix)[:columns] @ weights, rel=1e-7)


def test_another_eigenvector_is_a_saddle():
    levels = np.arange(1.0, 7)
    solved(lambda x: (x @ (levels * x), 2 * levels * x), np.eye(6)[2], domain="sphere", convex=True)


def test_rattle_follows_the_flow_on_the_sphere_to_second_order():
    pull, x0 = np.array([0.3, -1, 0.5]), np.array([1.0, 0, 0])

    def motion(t, state):
        x, v = state[:3], state[3:]
        return np.r_[v, -3 / t * v - (pull - (pull @ x) * x) - (v @ v) * x]

    truth = solve_ivp(motion, (1, 4), np.r_[x0, 0, 0, 0], rtol=1e-12, atol=1e-12).y[:3, -1]

    def error(steps):
        method, options = f"symplectic:step={3 / steps},t0=1,p=2,C=0.25", {"maxiter": steps, "keep_iterates": True}
        run = cycloid.minimize(
            lambda x: (pull @ x, pull), x0, jac=True, domain="sphere", method=method, options=options
        )
        return np.linalg.norm(run.trace.x[-1] - truth)

    assert error(40) / error(80) == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"x0": [1.0, 1]}, "length"),
        ({"x0": np.ones((3, 2)), "domain": "stiefel"}, "XᵀX"),
        ({"x0": np.eye(3)[:2], "domain": "stiefel"}, "no more columns than rows"),
        ({"method": "euler"}, "symplectic"),
        ({"l1": 1}, "l1"),
    ],
)
def test_what_a_manifold_cannot_take_is_named(keywords, words):
    with pytest.raises(ValueError, match=words):
        cycloid.minimize(**{"fun": np.sum, "x0": [1.0, 0], "domain": "sphere", **keywords})


def test_the_command_takes_a_frame():
    line = ["minimize", "a+2*d", "--start", "a=0,b=1,c=1,d=0,e=0,f=0", "--domain"]
    done = subprocess.run(
        [sys.executable, "-m", "cycloid", *line, "stiefel:p=2", "--json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["fun"] == pytest.approx(-3)


@pytest.mark.parametrize(
    "keywords",
    [
        {"fun": rosen, "x0": np.zeros(5)},
        {"fun": rosen, "x0": np.zeros(5), "jac": rosen_der, "bounds": [(-1, 0.9)] * 5, "l1": 0.1},
        {"fun": rosen, "x0": np.zeros(5), "jac": rosen_der, "geometry": "quartic"},
        {"fun": bowl(WEIGHTS, 1e4), "x0": np.full(12, 1 / 12), "jac": True, "domain": "simplex"},
        {"fun": bowl(STATE, 1e3), "x0": np.eye(3), "jac": True, "domain": "psd"},
        {"fun": bowl(WEIGHTS, 1e3), "x0": np.eye(12)[0], "jac": True, "domain": "sphere"},
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(keywords, tmp_path):
    whole = cycloid.minimize(**keywords)
    for budget in range(4, whole.nit + 8, 4):
        result = cycloid.minimize(**keywords, options={"checkpoint": tmp_path / "run", "maxiter": budget})
        if result.success:
            break
    assert_array_equal(result.trace.fun, whole.trace.fun)


def test_a_checkpoint_that_cannot_be_written_is_a_warning(tmp_path):
    folder = tmp_path / "saves"
    options = {"checkpoint": folder / "run"}
    with pytest.raises((OSError, ValueError), match="cannot write"):
        cycloid.minimize(rosen, [-1.2, 1], jac=rosen_der, options=options)
    folder.mkdir()

    def remove(_):
        shutil.rmtree(folder, ignore_errors=True)

    with pytest.warns(OptimizeWarning):
        result = cycloid.minimize(rosen, [-1.2, 1], jac=rosen_der, callback=remove, options=options)
    assert result.success
    assert "cannot write the checkpoint" in result.warnings[0]
