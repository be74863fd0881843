"""Empirical Bayes, judged against the effects that made the data."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import cycloid
from cycloid.models import NormalMeans

COLUMNS = ["posterior_mean", "posterior_sd", "false_sign_rate", "local_fdr", "s_value", "lower", "upper"]
SHAPES = {
    "normal": lambda rng, n: rng.normal(0, 2, n),
    "heavy": lambda rng, n: 1.5 * rng.standard_t(2, n),
    "shifted": lambda rng, n: rng.normal(2.5, 0.5, n),
    "weak": lambda rng, n: rng.normal(1, 0.3, n),
    "bimodal": lambda rng, n: rng.choice([-2.5, 2.5], n),
}


def shrink(*data, **settings):
    result = cycloid.solve(NormalMeans(*data, **settings))
    assert result.success
    return result


def effects(rng, shape, null_share, n=1000):
    return np.where(rng.random(n) < null_share, 0, SHAPES[shape](rng, n))


def calls(result, truth):
    """How many signs are called, and how many of them are wrong."""
    sure = result.false_sign_rate < 0.05
    return np.array([sure.sum(), (np.sign(result.posterior_mean) != np.sign(truth))[sure].sum()])


def squared_error(result, truth):
    return np.mean((result.posterior_mean[: len(truth)] - truth) ** 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_is_calibrated_and_as_accurate_as_either_grid(shape):
    for null_share in 0, 0.4, 0.9:
        counts, errors, covered = np.zeros(2), np.zeros(3), 0
        for seed in range(4):
            rng = np.random.default_rng(seed)
            truth, stderr = effects(rng, shape, null_share), rng.lognormal(0, 0.4 * (seed % 2), 1000)
            estimates = rng.normal(truth, stderr)
            results = [shrink(estimates, stderr, grid=grid) for grid in ("auto", "scales", "locations:count=60")]
            counts += calls(results[0], truth)
            errors += [squared_error(result, truth) for result in results]
            covered += np.mean((results[0].lower <= truth) & (truth <= results[0].upper)) / 4
        assert counts[1] <= 0.05 * counts[0]
        assert counts[0] > 0 or (shape, null_share) == ("weak", 0.9)
        assert errors[0] <= 1.15 * errors[1:].min()
        assert covered > 0.9


@pytest.mark.parametrize("n", [1, 10, 100, 3000])
def test_noise_has_no_sure_signs(n):
    rng = np.random.default_rng(n)
    assert sum(calls(shrink(rng.normal(size=n)), np.zeros(n))[0] for _ in range(20)) <= 1


@pytest.mark.parametrize("spread", [0, 0.5])
def test_three_samples_a_group_are_calibrated(spread):
    counts = {"moderated": np.zeros(2), "normal": np.zeros(2)}
    for seed, null_share in enumerate([0.5, 0.9, 0.9, 1]):
        rng = np.random.default_rng(seed)
        truth = effects(rng, "normal", null_share)
        groups = rng.lognormal(0, spread, 1000) * rng.normal(size=(2, 3, 1000))
        estimates = truth + groups[0].mean(axis=0) - groups[1].mean(axis=0)
        stderr = np.sqrt(groups.var(axis=1, ddof=1).sum(axis=0) / 3)
        result = shrink(estimates, stderr, df=4)
        assert np.log(result.moderated_stderr).std() < 0.9 * np.log(stderr).std()
        counts["moderated"] += calls(result, truth)
        counts["normal"] += calls(shrink(estimates, stderr), truth)
    assert counts["moderated"][1] <= 0.05 * counts["moderated"][0]
    assert counts["moderated"][0] > 80
    assert counts["normal"][1] > 0.1 * counts["normal"][0]


@pytest.mark.parametrize("spread", [0, 0.4])
def test_known_scales_of_heavy_tailed_errors_are_not_moderated(spread):
    rng = np.random.default_rng(0)
    truth, scales = 4 * effects(rng, "normal", 0.85, 2000), rng.lognormal(0, spread, 2000)
    result = shrink(truth + scales * rng.standard_t(4, 2000), scales, df=4)
    called, wrong = calls(result, truth)
    assert result.moderated_stderr is None
    assert called > 80
    assert wrong <= 0.05 * called


@pytest.mark.parametrize("df", [None, 6])
@pytest.mark.parametrize(("estimate", "error"), [(900.0, 700.0), (1e9, 1.0), (-1e60, 1e50), (0.7, 1e-30)])
def test_odd_rows_leave_the_others_alone(estimate, error, df):
    rng = np.random.default_rng(1)
    truth = effects(rng, "shifted", 0.7, 500)
    estimates, stderr = rng.normal(truth), np.sqrt(rng.chisquare(6, 500) / 6) if df else np.ones(500)
    alone = shrink(estimates, stderr, df=df)
    together = shrink(np.r_[estimates, estimate, -estimate], np.r_[stderr, error, error], df=df)
    assert squared_error(together, truth) < 1.03 * squared_error(alone, truth)
    assert all(np.isfinite(together[name]).all() for name in COLUMNS)
    assert together.posterior_mean[-2] == pytest.approx(estimate, abs=3 * max(error, 1))
    assert error != 700 or together.false_sign_rate[-1] > 0.2


@pytest.mark.parametrize("unit", [1e-30, -3.0, 1e30])
def test_units_do_not_matter(unit):
    rng = np.random.default_rng(2)
    estimates, stderr = rng.normal(effects(rng, "shifted", 0.5, 300)), np.sqrt(rng.chisquare(8, 300) / 8)
    plain, scaled = shrink(estimates, stderr, df=8), shrink(unit * estimates, abs(unit) * stderr, df=8)
    assert_allclose(scaled.posterior_mean / unit, plain.posterior_mean, atol=1e-3)
    assert_allclose(scaled.false_sign_rate, plain.false_sign_rate, atol=1e-3)


@pytest.mark.parametrize("df", [None, 1, 3.5, 40])
@pytest.mark.parametrize("grid", ["auto", "locations:count=41,from=-8,to=8", "scales"])
def test_posteriors_agree_with_quadrature(grid, df):
    rng = np.random.default_rng(0)
    estimates, error = rng.normal(effects(rng, "shifted", 0.6, 300), 0.7), 0.7
    result = shrink(estimates, error, df=df, grid=grid, level=0.9)
    points, normals = result.grid_sd == 0, (result.grid_sd > 0) & (result.x > 0)
    line, step = np.linspace(-30, 30, 30_000, retstep=True)
    density = scipy.stats.norm.pdf(line[:, None], result.grid_mean[normals], result.grid_sd[normals])
    theta, prior = np.r_[result.grid_mean[points], line], np.r_[result.x[points], step * density @ result.x[normals]]
    theta, prior = np.sort(theta), prior[np.argsort(theta)]
    chances = prior * scipy.stats.t.pdf((estimates[:12, None] - theta) / error, df or np.inf)
    chances /= chances.sum(axis=1, keepdims=True)
    mean, below = chances @ theta, chances.cumsum(axis=1)
    expected = {
        "posterior_mean": mean,
        "posterior_sd": np.sqrt(chances @ theta**2 - mean**2),
        "false_sign_rate": np.minimum(chances @ (theta >= 0), chances @ (theta <= 0)),
        "local_fdr": chances @ (theta == 0),
    }
    for name, values in expected.items():
        assert_allclose(result[name][:12], values, atol=5e-4 if df else 1e-6, err_msg=name)
    lower, upper = (theta[(below < share).sum(axis=1)] for share in (0.05, 0.95))
    widening = np.r_[lower - result.lower[:12], result.upper[:12] - upper]
    assert widening.min() > -2 * step
    assert widening.max() < 2 * step or grid == "auto"
    rates = result.false_sign_rate
    assert_allclose(result.s_value, [rates[rates <= rate].mean() for rate in rates])


@pytest.mark.parametrize("settings", [{}, {"df": 5, "level": 0.8}, {"df": "n"}, {"grid": "locations"}])
def test_the_command_writes_the_same_posterior_beside_each_row(command, root, tmp_path, settings):
    given = pd.read_csv(root / "examples/effects.csv").assign(n=lambda table: 3 + table.index % 5)
    given.to_csv(tmp_path / "in.csv", index=False)
    flags = [f"--{name}={value}" for name, value in settings.items()]
    line = "mixture", tmp_path / "in.csv", "--estimate=estimate", "--stderr=stderr", *flags
    answer = json.loads(command(*line, "--json", "--out", tmp_path / "out.csv").stdout)
    written = pd.read_csv(tmp_path / "out.csv")
    result = shrink(given.estimate, given.stderr, **{name: given.get(value, value) for name, value in settings.items()})
    assert written[given.columns].equals(given)
    for name in COLUMNS:
        assert_allclose([written[name], answer[name]], [result[name]] * 2, atol=1e-6)


def test_incomplete_rows_come_out_blank(command, tmp_path):
    (tmp_path / "in.csv").write_text("b,s\n9,1\n,1\n-9,NA\n-9,1\n")
    line = "mixture", tmp_path / "in.csv", "--estimate=b", "--stderr=s"
    assert "--missing drop" in command(*line, status=2).stderr
    answer = json.loads(command(*line, "--missing=drop", "--json", "--out", tmp_path / "out.csv").stdout)
    for means in np.array(answer["posterior_mean"], float), pd.read_csv(tmp_path / "out.csv").posterior_mean:
        assert_allclose(means, [9, np.nan, np.nan, -9], atol=0.3)
