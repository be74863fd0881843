"""`cycloid curve` fits a formula to a file, quotes its errors, and saves a model."""

import json
import re

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import cycloid

T = np.linspace(0, 4, 40)
SIGMA = 0.02 + 0.02 * T
Y = 2.5 * np.exp(-1.3 * T) + 0.5 + SIGMA * np.random.default_rng(0).normal(size=T.size)
DECAY = "y ~ a*exp(-b*t) + c"


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        path = tmp_path / "points.csv"
        rows = np.column_stack(list(columns.values()))
        np.savetxt(path, rows, fmt="%.17g", delimiter=",", header=",".join(columns), comments="")
        return path

    return write


@pytest.fixture
def curve(command):
    return lambda *arguments, **keywords: json.loads(command("curve", *arguments, "--json", **keywords).stdout)


def test_nist_is_certified_with_a_start_and_without(nist, curve, table):
    for case in nist:
        path, formula = table(**case.columns), f"{case.target} ~ {case.text}"
        for start in case.starts:
            fit = curve(formula, path, "--start", ",".join(f"b{j + 1}={value}" for j, value in enumerate(start)))
            assert_allclose(fit["x"], case.values, rtol=1e-6, err_msg=case.name)
            if case.name != "Lanczos1":
                assert_allclose(fit["standard_errors"], case.errors, rtol=1e-4, err_msg=case.name)
        # The benchmark searches for all of them.
        if case.name in ("BoxBOD", "Eckerle4", "MGH10", "MGH17", "Nelson", "Rat43"):
            assert case.is_solved(curve(formula, path)["rss"]), case.name


@pytest.mark.parametrize("flags", [[], ["--sigma", "s"], ["--sigma", "s", "--absolute-sigma"]])
def test_errors_are_those_of_curve_fit(curve, table, flags):
    fit = curve(DECAY, table(t=T, y=Y, s=SIGMA), *flags)
    sigma = SIGMA if flags else np.ones(T.size)
    best, covariance = scipy.optimize.curve_fit(decay, T, Y, None, sigma, len(flags) == 3, ftol=1e-15, xtol=1e-15)
    assert (fit["parameters"], fit["residual_degrees"]) == (["a", "b", "c"], 37)
    assert_allclose(fit["x"], best, rtol=1e-6)
    assert_allclose(fit["covariance"], covariance, rtol=1e-4)
    assert_allclose(fit["rss"], np.sum(((decay(T, *best) - Y) / sigma) ** 2))


@pytest.mark.parametrize(
    ("formula", "f", "truth", "t"),
    [
        ("a*sin(w*t + p) + c", lambda t, a, w, p, c: a * np.sin(w * t + p) + c, [2, 31, 1, 3], np.linspace(0, 5, 300)),
        ("a*exp(-t/tau)", lambda t, a, tau: a * np.exp(-t / tau), [4e-19, 3e-9], np.linspace(0, 1e-8, 50)),
        ("v*t^n/(k^n + t^n)", lambda t, v, n, k: v * t**n / (k**n + t**n), [90, 2.5, 2e-6], np.linspace(0, 1e-5, 30)),
        (
            "a*e^(-(t - m)²/(2*s^2)) + c",
            lambda t, a, m, s, c: a * np.exp(-((t - m) ** 2) / (2 * s**2)) + c,
            [-0.01, 2460000.62, 0.02, 1],
            2460000 + np.linspace(0, 1, 1200),
        ),
        ("a + b*t + c*t^2 + d*t^3 + e*t^4", lambda t, *p: np.polyval(p[::-1], t), [1, 2, 3, 4, 5], T - 2),
    ],
)
def test_the_search_needs_no_start(curve, table, formula, f, truth, t):
    exact = f(t, *truth)
    y = exact + 0.03 * exact.std() * np.random.default_rng(1).normal(size=t.size)
    fit = curve(f"y = {formula}", table(t=t, y=y))
    assert fit["rss"] <= np.sum((y - exact) ** 2)
    assert np.all(abs(f(t, *fit["x"]) - exact) < 0.1 * exact.std())
    assert "sin" in formula or np.all(abs(np.subtract(fit["x"], truth)) < 4 * np.array(fit["standard_errors"]))


def test_a_robust_loss_finds_its_scale(curve, table):
    fit = curve(DECAY, table(t=T, y=Y + 5 * (np.arange(T.size) % 9 == 4)), "--loss", "huber")
    assert_allclose(fit["x"], [2.5, 1.3, 0.5], rtol=0.1)
    assert 0.03 < fit["f_scale"] < 0.2


def test_what_the_data_cannot_determine_is_named(curve, table):
    fit = curve("y ~ a*k*exp(-b*t) + c", table(t=T, y=Y))
    assert fit["undetermined"] == ["a", "k"]
    assert fit["standard_errors"][:2] == [None, None]
    assert_allclose(fit["standard_errors"][2:], curve(DECAY, table(t=T, y=Y))["standard_errors"][1:], rtol=1e-4)
    assert "cannot determine 'a'" in fit["warnings"][0]


def test_bounds_and_a_partial_start(curve, table):
    fit = curve(DECAY, table(t=T, y=Y), "--start", "b=2", "--bounds", "c=0.6:")
    assert (fit["parameters"], fit["x"][2]) == (["b", "a", "c"], 0.6)
    assert "c lies on its bound" in fit["warnings"][0]


def test_the_model_predicts(command, curve, table, tmp_path):
    model, report = tmp_path / "model.json", tmp_path / "report.html"
    fit = curve(DECAY, table(t=T, y=Y), "--out", model, "--report", report)
    assert "95% band" in report.read_text(encoding="utf-8")
    lines = command("predict", model, table(t=[0.5, 9.0])).stdout.splitlines()[1:]
    expected = decay(np.array([0.5, 9.0]), *fit["x"])
    assert_allclose([float(line.split(",")[-1]) for line in lines], expected)
    frame = pytest.importorskip("pandas").DataFrame({"t": [0.5, 9.0]})
    assert_allclose(np.ravel(cycloid.load(model).predict(frame)), expected)


def test_threads_do_not_change_the_result(curve, table):
    t = np.linspace(0, 4, 40_001)
    path = table(t=t, y=decay(t, 2, 1, 3) + np.sin(t * 1e4))
    one, three = (curve(DECAY, path, "--start", "a=1,b=2,c=0", "--threads", count) for count in (1, 3))
    assert (one["x"], one["covariance"]) == (three["x"], three["covariance"])


@pytest.mark.parametrize(
    ("columns", "arguments", "words"),
    [
        ({"t": T, "y": np.where(T == 0, np.nan, Y)}, [DECAY], "missing.*--missing drop"),
        ({"t": T[:2], "y": Y[:2]}, [DECAY], "fewer points"),
        ({"t": T, "y": Y}, [DECAY, "--sigma", "t"], "sigma is 0"),
        ({"t": T, "y": Y}, ["y ~ a*exp(-b*x)"], "uses no column"),
        ({"t": T, "y": Y}, ["z ~ a*t"], "no column 'z'"),
        ({"t": T, "y": Y}, ["a*t"], "one ~"),
        ({"t": T, "y": Y}, ["y ~ 2*t"], "no parameters"),
        ({"t": T, "y": Y}, [DECAY, "--start", "d=1"], "'d' is not in the formula"),
        ({"t": T, "y": Y}, ["y ~ a*log(t - b)", "--start", "a=1,b=1"], "at the start, where t = 0"),
    ],
)
def test_bad_input_is_named(command, table, columns, arguments, words):
    assert re.search(words, command("curve", arguments[0], table(**columns), *arguments[1:], status=2).stderr)


def test_a_peak_that_starts_far_from_the_data_is_found(curve, table):
    path = table(t=T + 650, y=7 * np.exp(-((T - 2.5) ** 2) / 0.18) + 2)
    fit = curve("y ~ a*exp(-(t - m)^2/(2*s^2)) + c", path, "--start", "a=1,m=1,s=1,c=0")
    assert_allclose(fit["x"], [7, 652.5, 0.3, 2], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("span", "period"), [(365, 29.5), (10, 0.86)])
def test_the_search_finds_the_period_and_not_its_alias(command, tmp_path, span, period, seed):
    t = np.linspace(0, span, 80)
    y = 2 * np.sin(2 * np.pi * t / period + 1) + 0.2 * np.random.default_rng(seed).normal(size=t.size)
    np.savetxt(tmp_path / "wave.csv", np.c_[t, y], delimiter=",", header="t,y", comments="")
    fit = json.loads(command("curve", "y ~ a*sin(2*pi*t/P + p)", tmp_path / "wave.csv", "--json").stdout)
    assert abs(fit["x"][1]) == pytest.approx(period, rel=0.01)
