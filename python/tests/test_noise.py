"""Noisy flows, and samplers in a chosen geometry, against the moments of known laws."""

import numpy as np
import pytest
from scipy import special

import cycloid

PRECISION, ALPHA = np.array([[2.0, 1.0], [1.0, 1.0]]), np.array([2.0, 3.0, 5.0])
SHARES = ALPHA / 10
# Each law: its potential, its start and domain, and its mean and variance.
LAWS = {
    "gaussian": (lambda x: (x @ PRECISION @ x / 2, PRECISION @ x), [1.0, 1.0], "reals", [0, 0], [1, 2]),
    "flat-topped": (lambda x: (np.sum(x**4) / 4, x**3), [1.0, 1.0], "reals", 0, 2 * special.poch(0.25, 0.5)),
    "gamma": (lambda x: (2 * x[0] - 5 * np.log(x[0]), 2 - 5 / x), [1.0], "orthant", [3], [1.5]),
    "dirichlet": (
        lambda x: ((1 - ALPHA) @ np.log(x), (1 - ALPHA) / x),
        [0.4, 0.3, 0.3],
        "simplex",
        SHARES,
        SHARES * (1 - SHARES) / 11,
    ),
}


class Hyperbolic(cycloid.Geometry):
    def value(self, x):
        return np.cosh(x).sum()

    def gradient(self, x):
        return np.sinh(x)

    def mirror(self, w):
        return np.arcsinh(w)


def assert_moments(draws, mean, variance):
    """Within four standard errors, which come from the means of 30 batches and must be small enough to tell."""
    standard = (draws.reshape(len(draws), -1) - mean) / np.sqrt(variance)
    for moment, truth, most in ((standard, 0, 0.06), (standard**2, 1, 0.1)):
        batches = np.array([batch.mean(axis=0) for batch in np.array_split(moment, 30)])
        error = batches.std(axis=0, ddof=1) / 30**0.5
        assert error.max() < most
        assert (abs(batches.mean(axis=0) - truth) < 4 * error).all()


@pytest.mark.parametrize(
    ("law", "until", "keywords"),
    [
        ("gaussian", 4000, {}),
        ("flat-topped", 3000, {"geometry": "quartic"}),
        ("gaussian", 2000, {"dynamics": "gradient"}),
        ("gaussian", 6000, {"schedule": "strongly-convex:mu=0.4", "integrator": "symplectic", "step": 0.5}),
        ("gamma", 3000, {}),
        ("gamma", 3000, {"geometry": "burg", "mass": 0.5}),
        ("gamma", 1000, {"dynamics": "mirror"}),
        ("dirichlet", 1000, {}),
        ("dirichlet", 120, {"mass": 0, "schedule": "strongly-convex:mu=1"}),
    ],
)
def test_a_noisy_flow_settles_to_the_law(law, until, keywords):
    fun, x0, domain, mean, variance = LAWS[law]
    times = np.linspace(0, until, 3001)
    path = cycloid.flow(fun, x0, times, jac=True, domain=domain, temperature=1, seed=3, **keywords)
    assert_moments(path.x[100:], mean, variance)


def test_the_temperature_scales_the_law_under_a_fading_friction():
    # Under friction:r=3 each run forgets its start only slowly, so the mean is over runs.
    def end(seed):
        flow = cycloid.flow(
            lambda x: (x @ x / 2, x), np.ones(100), [0, 20], jac=True, schedule="friction", temperature=0.25, seed=seed
        )
        return np.c_[flow.x[-1], flow.v[-1]]

    assert_moments(np.concatenate([end(seed) for seed in range(20)]), 0, 0.25)


def test_a_noisy_flow_of_matrices_has_wisharts_mean():
    # The density det X^(3/2)·exp(−tr X) is Wishart's with 6 degrees of freedom and the scale I/2.
    def fun(X):
        return np.trace(X) - 1.5 * np.linalg.slogdet(X)[1], np.eye(2) - 1.5 * np.linalg.inv(X)

    path = cycloid.flow(fun, np.eye(2), np.arange(3000.0), jac=True, domain="psd", temperature=1, seed=0)
    assert_moments(path.x[50:], [3, 0, 0, 3], [3, 1.5, 1.5, 3])


@pytest.mark.parametrize("law", ["gaussian", "gamma", "dirichlet"])
@pytest.mark.parametrize("mass", [1, 0])
def test_a_cold_flow_is_the_flow_without_noise(law, mass):
    fun, x0, domain, *_ = LAWS[law]
    plain, cold = (
        cycloid.flow(fun, x0, np.linspace(0, 6, 13), jac=True, domain=domain, mass=mass, temperature=T, seed=0)
        for T in (0, 1e-14)
    )
    np.testing.assert_allclose(cold.x, plain.x, atol=0.02)


def test_a_seed_repeats_a_noisy_flow():
    def path(seed):
        return cycloid.flow(LAWS["gaussian"][0], [1.0, 1.0], [0, 5], jac=True, temperature=1, seed=seed)

    fresh = path(None)
    assert (path(fresh.seed).x == fresh.x).all()
    assert (path(fresh.seed + 1).x[1] != fresh.x[1]).all()


@pytest.mark.parametrize(
    ("law", "geometry", "method"),
    [
        ("gaussian", cycloid.Mahalanobis(PRECISION), "auto"),
        ("flat-topped", "quartic", "auto"),
        ("flat-topped", Hyperbolic(), "auto"),
        ("gamma", "burg", "auto"),
        ("gamma", "euclidean", "auto"),
        ("gamma", "burg", "mirror:step=0.01,thin=4"),
        ("dirichlet", "euclidean", "auto"),
    ],
)
@pytest.mark.filterwarnings("ignore:the integrator diverged")
def test_a_sampler_takes_a_geometry(law, geometry, method):
    fun, x0, domain, mean, variance = LAWS[law]
    samples = cycloid.sample(fun, x0, jac=True, domain=domain, geometry=geometry, method=method, seed=1)
    assert "in the geometry" in samples.method
    assert_moments(np.concatenate(samples.draws), mean, variance)
    assert samples.potential[0, 0] == pytest.approx(fun(samples.draws[0, 0])[0])


def test_a_geometry_alone_sets_the_domain():
    samples = cycloid.sample(LAWS["gamma"][0], [1.0], jac=True, geometry="entropy", seed=1)
    assert np.log(samples.draws).mean() == pytest.approx(special.digamma(6) - np.log(2), abs=0.04)


def test_a_model_flows_to_its_fit():
    X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
    y = X @ [1, -1, 0] + np.cos(np.arange(40))
    model = cycloid.models.Linear(X, y)
    path = cycloid.flow(model, t=[0, 60], schedule="strongly-convex:mu=0.2")
    assert path.fun[-1] == pytest.approx(cycloid.solve(model).fun, rel=1e-8)
    with pytest.raises(ValueError, match="l1"):
        cycloid.flow(cycloid.models.Linear(X, y, l1=0.1), t=[0, 1])
