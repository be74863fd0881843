"""Sampling through Python and the command, against closed forms, quadrature and ArviZ."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.stats
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning

import cycloid

# A Monte Carlo estimate may be this many standard errors from the truth.
ERRORS = 4.5


def gaussian(x):
    return (x * x).sum() / 2, x


def assert_law(draws, mean, covariance):
    """Hold draws, as chains × length × n, against a law. Batch means give an error that owes nothing to cycloid."""
    centred = np.reshape(draws, (40, -1, len(mean))) - mean
    for batches, truth in [
        (centred.mean(axis=1), 0),
        (np.einsum("bki,bkj->bij", centred, centred) / centred.shape[1], covariance),
    ]:
        assert (abs(batches.mean(axis=0) - truth) <= ERRORS * batches.std(axis=0, ddof=1) / 40**0.5).all()


@pytest.fixture(scope="module")
def ridge():
    """A table in awkward units, and its posterior for l2 = 0.1 and a noise variance of 4."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 10, 60), "dose": rng.normal(0, 0.1, 60)})
    table["y"] = 0.3 * table.age + 2 * rng.normal(size=60)
    A = np.column_stack([table.age, table.dose, np.ones(60)])
    covariance = 4 * np.linalg.inv(A.T @ A + 60 * 0.1 * np.diag([1, 1, 0]))
    return table, covariance @ A.T @ table.y / 4, covariance


def test_a_linear_model_has_its_conjugate_posterior(ridge):
    table, mean, covariance = ridge
    model = cycloid.models.Linear(table[["age", "dose"]], table.y, l2=0.1)
    samples = cycloid.sample(model, temperature=4, draws=4000, seed=1)
    assert samples.success
    assert samples.names == ["age", "dose", "(intercept)"]
    assert_law(samples.draws, mean, covariance)


def test_the_command_samples_that_posterior_alike_on_any_threads(ridge, command, tmp_path):
    table, mean, covariance = ridge
    table.to_csv(tmp_path / "table.csv", index=False)
    line = ["sample", "linear", tmp_path / "table.csv", "--target=y", "--l2=0.1", "--temperature=4", "--draws=4000"]
    answer = json.loads(command(*line, "--json", "--threads=1").stdout)
    assert answer["variables"] == ["age", "dose", "(intercept)"]
    assert_law(answer["draws"], mean, covariance)
    command(*line, "--threads=3", "--out", tmp_path / "draws.csv")
    saved = pd.read_csv(tmp_path / "draws.csv", dtype=str).astype(float)
    assert saved[answer["variables"]].to_numpy().reshape(4, 4000, 3).tolist() == answer["draws"]


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_linear_posterior_has_students_intervals_in_any_unit(ridge, unit):
    table = ridge[0][:12]
    A = np.column_stack([table.age, table.dose, np.ones(12)])
    fit, (squares,), *_ = np.linalg.lstsq(A, table.y)
    samples = cycloid.sample(cycloid.models.Linear(table[["age", "dose"]], unit * table.y), draws=4000, seed=1)
    assert samples.success
    assert samples.names == ["age", "dose", "(intercept)", "sigma"]
    draws = samples.draws / unit
    pivots = (draws[..., :3] - fit) / np.sqrt(squares / 9 * np.diag(np.linalg.inv(A.T @ A)))
    levels = np.dstack([scipy.stats.t.cdf(pivots, 9), scipy.stats.chi2.cdf(squares / draws[..., 3] ** 2, 9)])
    assert_allclose(np.mean(abs(levels - 0.5) < 0.45, axis=(0, 1)), 0.9, atol=0.015)
    assert_allclose(levels.mean(axis=(0, 1)), 0.5, atol=0.015)


def test_intervals_of_a_linear_model_cover_the_truth_at_their_rate():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, truth = rng.normal(size=(10, 2)), 10 ** rng.uniform(-9, 9) * np.array([2, -1, 5, 1.5])
        y = X @ truth[:2] + truth[2] + truth[3] * rng.normal(size=10)
        samples = cycloid.sample(cycloid.models.Linear(X, y), chains=2, seed=seed, threads=1)
        low, high = np.quantile(samples.draws, [0.05, 0.95], axis=(0, 1))
        covered.append((low < truth) & (truth < high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.045)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.3), (0.4, 0), (0.4, 0.3), (0.4, 1e-4)])
def test_the_noise_under_a_penalty_matches_quadrature(l1, l2):
    a = np.sin(np.arange(15.0) ** 2)
    y = 1.5 * a + np.cos(np.arange(15.0))
    w, sigma = np.meshgrid(np.linspace(-8, 8, 3201), np.linspace(0.3, 3.5, 321))
    prior = np.exp(-15 * (l1 * abs(w) + l2 * w**2 / 2) / sigma**2)
    squares = y @ y - 2 * w * (a @ y) + w**2 * (a @ a)
    mass = (prior / prior.sum(axis=1, keepdims=True) * sigma**-16 * np.exp(-squares / 2 / sigma**2)).ravel()
    points = np.column_stack([w.ravel(), sigma.ravel()])
    samples = cycloid.sample(cycloid.models.Linear(a[:, None], y, l1=l1, l2=l2, intercept=False), draws=4000, seed=2)
    assert_law(samples.draws, mass @ points / mass.sum(), np.cov(points.T, aweights=mass, ddof=0))


def test_noise_that_the_data_cannot_show_is_refused():
    with pytest.raises(ValueError, match=r"say nothing of the noise.*temperature"):
        cycloid.sample(cycloid.models.Linear([[1.0], [2]], [1, 5]))
    with pytest.raises(ValueError, match=r"fits exactly.*temperature"):
        cycloid.sample(cycloid.models.Linear([[1.0], [2], [4]], [3, 5, 9]))


def test_the_weights_of_a_mixture_have_the_posterior_of_all_its_rows():
    samples = cycloid.sample(cycloid.models.Mixture(np.eye(3), weights=[10, 30, 60]), seed=0)
    law = scipy.stats.dirichlet([11, 31, 61])
    assert_law(samples.draws, law.mean(), law.cov())


@pytest.mark.parametrize(
    "terms", [{"l2": 0.05}, {"l1": 0.1}, {"positive": True}], ids=["normal prior", "Laplace prior", "positive"]
)
def test_a_logistic_posterior_matches_quadrature(terms):
    a = np.sin(np.arange(25.0) ** 2)
    y = a + 1.5 * np.cos(np.arange(25.0)) > 0
    w, b = np.meshgrid(np.linspace(0.005, 12.005, 1201) - 4 * ("positive" not in terms), np.linspace(-4, 4, 161))
    margins = w[..., None] * a + b[..., None]
    penalty = 25 * (terms.get("l2", 0) * w**2 / 2 + terms.get("l1", 0) * abs(w))
    mass = np.exp(-(np.logaddexp(0, margins) - y * margins).sum(axis=-1) - penalty).ravel()
    points = np.column_stack([w.ravel(), b.ravel()])
    samples = cycloid.sample(cycloid.models.Logistic(a[:, None], y, **terms), draws=5000, seed=2)
    assert_law(samples.draws, mass @ points / mass.sum(), np.cov(points.T, aweights=mass, ddof=0))


def test_domains_hold_and_the_counts_are_the_calls():
    calls = []

    def dirichlet(x):
        calls.append(x.min() > 0 and abs(x.sum() - 1) < 1e-14)
        return -np.log(x) @ [-0.5, 1, 4], -np.array([-0.5, 1, 4]) / x

    samples = cycloid.sample(dirichlet, [1 / 3] * 3, jac=True, domain="simplex", seed=3)
    law = scipy.stats.dirichlet([0.5, 2, 5])
    assert_law(samples.draws, law.mean(), law.cov())
    assert all(calls)
    assert samples.njev == len(calls)

    samples, law = cycloid.sample(gaussian, [1.0], jac=True, bounds=[(0.5, 2)], seed=3), scipy.stats.truncnorm(0.5, 2)
    assert_law(samples.draws, [law.mean()], law.var())
    assert 0.5 < samples.draws.min() < samples.draws.max() < 2


def test_the_diagnostics_are_those_of_arviz():
    arviz = pytest.importorskip("arviz")
    samples = cycloid.sample(gaussian, np.zeros((2, 2)), jac=True, method="underdamped:step=0.5", draws=2000, seed=4)
    data = samples.to_arviz()
    assert data.posterior["x"].shape == samples.draws.shape == (4, 2000, 2, 2)
    assert_allclose(samples.rhat, arviz.rhat(data)["x"], rtol=1e-6)
    assert_allclose(samples.ess, arviz.ess(data, method="bulk")["x"], rtol=0.01)
    assert_allclose(samples.ess_tail, arviz.ess(data, method="tail")["x"], rtol=0.01)
    assert_allclose(samples.mcse, arviz.mcse(data)["x"], rtol=0.01)


def test_a_fresh_seed_is_kept_and_gives_the_draws_again():
    with pytest.warns(OptimizeWarning):
        first = cycloid.sample(gaussian, [0.0], jac=True, draws=5, warmup=20)
    with pytest.warns(OptimizeWarning):
        again = cycloid.sample(gaussian, [0.0], jac=True, draws=5, warmup=20, seed=first.seed)
    assert (pickle.loads(pickle.dumps(first)).draws == again.draws).all()


def test_an_improper_target_is_named_behind_both_doors(command, root):
    with pytest.warns(OptimizeWarning, match=r"improper: x\[1\]"):
        samples = cycloid.sample(lambda x: (x[0] ** 2, [2 * x[0], 0]), [0, 0], jac=True, draws=100, seed=0)
    assert not samples.success
    assert "improper: y" in command("sample", "x^2 + y", "--start=x=0,y=0", status=1).stderr
    separated = command("sample", "logistic", root / "examples/wdbc.csv", "--target=diagnosis", status=2)
    assert "improper" in separated.stderr


def test_an_exception_passes_and_an_interruption_keeps_the_draws():
    def raising(exception, after):
        calls = iter(range(after))

        def potential(x):
            if next(calls, None) is None:
                raise exception
            return gaussian(x)

        return potential

    with pytest.raises(ZeroDivisionError):
        cycloid.sample(raising(ZeroDivisionError, 50), [0.0], jac=True)
    with pytest.raises(KeyboardInterrupt) as caught:
        cycloid.sample(raising(KeyboardInterrupt, 2000), [0.0], jac=True, warmup=50, seed=0)
    assert 0 < caught.value.result.draws.shape[1] < 1000


@pytest.mark.parametrize("friction", [None, 0.0, 0.4, 1.0, 7.0])
def test_the_fokker_planck_solution_is_that_of_the_moment_equations(friction):
    rotation = scipy.stats.ortho_group.rvs(3, random_state=0)
    H, centre, t = rotation @ np.diag([0.25, 1, 5]) @ rotation.T, np.array([1.0, -2, 0]), 1.3
    start, spread, one, zero = np.array([3.0, 0, 1]), np.diag([0.1, 2, 9]), np.eye(3), np.zeros((3, 3))
    drift = -H if friction is None else np.block([[zero, one], [-H, -friction * one]])
    flow = scipy.linalg.expm(t * drift)[:3, :3]
    mean, covariance = centre + flow @ (start - centre), np.linalg.inv(H) + flow @ (spread - np.linalg.inv(H)) @ flow.T
    kl = (
        np.trace(H @ covariance) - 3 + (mean - centre) @ H @ (mean - centre) - np.linalg.slogdet(H @ covariance)[1]
    ) / 2

    target = cycloid.FokkerPlanck(H, centre)
    law = target.evolve(t, start, spread, friction=friction)
    assert_allclose(np.r_[law.mean, law.covariance.flat, law.kl], np.r_[mean, covariance.flat, kl], atol=1e-11)
    assert target.rate(friction=friction) == pytest.approx(-np.linalg.eigvals(drift).real.max(), abs=1e-6)
    assert target.best_friction == pytest.approx(1.0)
    assert (np.diff(target.evolve(np.linspace(0, 9, 50), start, spread, friction=friction).joint_kl) < 1e-10).all()


def test_the_command_gives_the_law_and_the_best_friction(command):
    answer = json.loads(command("fokker-planck", "(0.04*x^2 + y^2)/2", "--start=x=20,y=3", "--json").stdout)
    t = np.array(answer["t"])
    assert answer["best_friction"] == pytest.approx(0.4)
    assert_allclose(np.array(answer["overdamped"]["mean"])[:, 0], 20 * np.exp(-0.04 * t))
    assert_allclose(np.array(answer["underdamped"]["mean"])[:, 0], 20 * (1 + 0.2 * t) * np.exp(-0.2 * t))
