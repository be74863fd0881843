"""Comparisons of methods, and how results show themselves."""

import json
import pickle

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import rosen, rosen_der

import cycloid

START = [-1.2, 1.0]


def by_label(rows):
    return {row["label"]: row for row in rows}


@pytest.fixture(scope="module")
def race():
    return cycloid.compare(rosen, ["auto", "gradient:step=1", "BFGS", "Nelder-Mead"], START, jac=rosen_der)


def test_each_run_is_the_one_that_the_method_makes_alone(race):
    own, peer = cycloid.minimize(rosen, START, jac=rosen_der), scipy.optimize.minimize(rosen, START, jac=rosen_der)
    for name, alone in [("auto", own), ("BFGS", peer)]:
        result = race.results[name]
        assert (result.fun, result.nit, result.nfev, result.njev) == (alone.fun, alone.nit, alone.nfev, alone.njev)
    assert {result.trace.fun[0] for result in race.results.values()} == {rosen(START)}


def test_a_method_that_diverges_does_not_spoil_the_rest(race):
    rows = by_label(race.rows)
    assert [row["reason"] for row in rows.values()] == ["converged", "diverged", "converged", "converged"]
    assert max(rows["auto"]["error"], rows["BFGS"]["error"]) < 1e-9
    assert rows["gradient:step=1"]["theoretical_slope"] is None
    assert "gradient:step=1 diverged" in repr(pickle.loads(pickle.dumps(race)))


def test_plots_are_matplotlib_axes(race):
    pytest.importorskip("matplotlib").use("agg")
    for against in ("iterations", "evaluations", "time"):
        ax = race.plot(against=against)
        assert {"auto", "BFGS", "gradient:step=1 (diverged)"} <= {line.get_label() for line in ax.lines}
        assert ax.get_ylim()[1] < 1e4 * rosen(START)
    assert len(race.results["auto"].plot().lines) == 1
    assert len(cycloid.flow(rosen, START, [0, 0.1, 0.2], jac=rosen_der).plot().lines) == 1


def test_a_notebook_gets_no_script_and_no_style_sheet(race):
    flow = cycloid.flow(rosen, START, [0, 0.1, 0.2], jac=rosen_der)
    for shown in (race, race.results["auto"], flow):
        html = shown._repr_html_()
        assert "<img" in html
        assert "<script" not in html
        assert "<style" not in html


def test_observed_rates_are_those_of_the_closed_forms(command):
    def runs(formula, *methods):
        line = ["compare", formula, "--start=x=1", "--tol=0", "--max-iter=3000", "--json"]
        done = command(*line, *(f"--method={method}" for method in methods), status=None)
        return json.loads(done.stdout)["runs"]

    # On x⁴/4 gradient descent falls as k⁻², and on x²/2 each step multiplies f by (1 − step)².
    quartic = runs("x^4/4", "gradient:step=0.3", "nesterov:step=0.3")
    assert quartic[0]["observed_slope"] == pytest.approx(-2, abs=0.05)
    assert [run["theoretical_slope"] for run in quartic] == [-1, -2]
    assert runs("x^2/2", "gradient:step=0.01", "auto")[0]["observed_factor"] == pytest.approx(0.99**2, abs=1e-6)


def test_a_model_is_compared_behind_both_doors(command, tmp_path):
    X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
    y = X @ [1, -1, 0] + np.cos(np.arange(40)) > 0
    rows = cycloid.compare(cycloid.models.Logistic(X, y, l2=0.1), ["auto", "nesterov", "L-BFGS-B"]).rows
    assert all(row["success"] and row["error"] < 1e-7 for row in rows)
    np.savetxt(tmp_path / "table.csv", np.c_[X, y], delimiter=",", header="a,b,c,y", comments="")
    line = ["fit", "logistic", tmp_path / "table.csv", "--target=y", "--l2=0.1", "--method=auto", "--method=nesterov"]
    runs = json.loads(command(*line, "--json").stdout)["runs"]
    assert [run["fun"] for run in runs] == pytest.approx([row["fun"] for row in rows[:2]], abs=1e-8)


def test_scipy_keeps_to_the_domain():
    def squares(x):
        return ((x - [0.9, 0.5, -1]) ** 2).sum()

    race = cycloid.compare(squares, ["auto", "SLSQP"], [1 / 3] * 3, domain="simplex")
    np.testing.assert_allclose([result.x for result in race.results.values()], [[0.7, 0.3, 0]] * 2, atol=1e-4)
    with pytest.raises(ValueError, match="would ignore"):
        cycloid.compare(squares, ["auto", "BFGS"], [1 / 3] * 3, domain="simplex")


@pytest.mark.parametrize("methods", [[], ["auto", "auto"], ["auto", "nestrov"], ["auto", "scipy:newton"]])
def test_bad_methods_are_refused_before_any_run(methods):
    with pytest.raises(ValueError, match="method"):
        cycloid.compare(lambda x: pytest.fail("it ran"), methods, START)
