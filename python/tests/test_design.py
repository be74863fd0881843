"""Designs from tables, factors and blends, judged by the runs that the user gets."""

import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cycloid
from cycloid.models import Design

CUBE = pd.DataFrame(itertools.product([40, 60, 80], [1, 2, 3], [0.1, 0.15, 0.2]), columns=["heat", "hours", "salt"])
SIXTHS = pd.DataFrame([(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)], columns=["a", "b", "c"]) / 6


@pytest.fixture
def design(command):
    def run(table, *flags, **keywords):
        if table is None:
            return command("design", *flags, **keywords)
        return command("design", "-", *flags, input=table.to_csv(index=False), **keywords)

    return run


@pytest.fixture
def runs(design):
    return lambda table, *flags: pd.read_csv(io.StringIO(design(table, *flags, "--out=-").stdout))


@pytest.fixture
def answer(design):
    return lambda table, *flags: json.loads(design(table, *flags, "--json").stdout)


def test_the_runs_of_many_factors_are_printed_with_their_levels(design):
    lines = design(None, *(f"--factor={name}=-1,1" for name in "abcdefghijk"), "--runs=12").stdout.splitlines()
    levels = np.loadtxt(lines[3:15])[:, 2:]
    assert_allclose(levels.T @ levels, 12 * np.eye(11))


def test_the_default_model_has_an_intercept_and_so_orthogonal_factors(runs):
    assert_allclose(runs(CUBE, "--runs=8")[CUBE.columns].corr(), np.eye(3), atol=1e-12)
    model = Design(CUBE)
    result = cycloid.solve(model)
    assert result.terms == ["intercept", *CUBE]
    assert_allclose(CUBE.iloc[model.round(result.x, 8).rows].corr(), np.eye(3), atol=1e-12)


def test_row_numbers_are_no_factor(answer):
    assert answer(CUBE.assign(ID=CUBE.index + 1))["terms"] == ["intercept", *CUBE]


def test_an_array_and_given_terms_get_no_intercept(answer):
    assert answer(CUBE, "--terms=given")["fun"] == pytest.approx(cycloid.solve(Design(CUBE.to_numpy())).fun)
    assert answer(CUBE.assign(one=1))["terms"] == [*CUBE, "one"]


def test_every_order_of_the_runs_is_as_likely_as_any(runs):
    model = Design(np.eye(3))
    orders = pd.Series([tuple(model.round([2, 1, 1], 4, seed=seed).rows) for seed in range(600)]).value_counts()
    assert len(orders) == 12
    assert 25 < orders.min() <= orders.max() < 80
    first, again, other = (runs(CUBE, "--runs=12", f"--seed={seed}") for seed in (1, 1, 2))
    assert first.run.tolist() == list(range(1, 13))
    assert first.candidate.tolist() == again.candidate.tolist() != other.candidate.tolist()
    assert sorted(first.candidate) == sorted(other.candidate)


def test_factors_make_the_candidates(runs, answer):
    chosen = runs(None, "--factor=t=-0.1:0.5", "--factor=metal=iron, tin", "--formula=~ metal*poly(t, 2)", "--runs=6")
    assert set(zip(chosen.t, chosen.metal, strict=True)) == set(itertools.product([-0.1, 0.2, 0.5], ["iron", "tin"]))
    flags = "--factor=heat=40:80", "--factor=hours=1,2,3", "--factor=salt=0.1:0.2:0.05", "--terms=quadratic"
    assert answer(None, *flags)["fun"] == pytest.approx(answer(CUBE, "--terms=quadratic")["fun"], abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--factor=t"], "NAME=LOW:HIGH"),
        (["--factor=t=5:1"], "from a lower number"),
        (["--factor=t=0:1:0"], "the step must fit"),
        (["--factor=t=0,5:1,5"], "decimals with a point"),
        (["--factor=t=a,,b"], "empty"),
        (["--factor=t=0:1", "--factor=t=0:2"], "two columns named"),
        ([f"--factor=f{k}=0:1" for k in range(40)], "past the limit"),
        (["--blend=a"], "at least two"),
        (["--factor=t=0:1", "--formula=y ~ t"], "no left side"),
    ],
)
def test_bad_factors_are_named(design, flags, words):
    assert words in design(None, *flags, status=2).stderr


@pytest.mark.parametrize("table", [None, SIXTHS, SIXTHS.round(2), (100 * SIXTHS).round(1)])
def test_a_blend_gets_scheffes_design(runs, answer, table):
    source = ["--blend=a,b,c"] if table is None else []
    assert answer(table, *source)["terms"] == ["a", "b", "c"]
    assert answer(table, *source, "--terms=quadratic")["terms"] == ["a", "b", "c", "a:b", "a:c", "b:c"]
    shares = runs(table, *source, "--terms=quadratic", "--runs=6")[["a", "b", "c"]].to_numpy()
    halves = {tuple(row) for row in 2 * shares / shares.max()}
    assert halves == set(itertools.permutations([2, 0, 0])) | set(itertools.permutations([1, 1, 0]))


def test_a_blend_beside_other_factors():
    table = SIXTHS.round(3).merge(pd.DataFrame({"heat": [1000, 1001, 1002]}), how="cross")[["a", "heat", "b", "c"]]
    table = table.merge(pd.DataFrame({"oven": ["gas", "wood"]}), how="cross")
    # A full quadratic in two shares and the heat, and the oven times a linear one.
    assert len(cycloid.solve(Design(table, terms="quadratic")).terms) == 10 + 4
    assert cycloid.solve(Design(table[["heat"]])).terms == ["intercept", "heat"]


def test_a_formula_gives_the_design_of_its_matrix_behind_both_doors(answer):
    formula = "~ heat*hours + log(salt) + I(heat^2)"
    matrix = np.column_stack(
        [CUBE.heat**0, CUBE.heat, CUBE.hours, CUBE.heat * CUBE.hours, np.log(CUBE.salt), CUBE.heat**2]
    )
    values = answer(CUBE, "--formula", formula)["fun"], cycloid.solve(Design(CUBE, formula=formula)).fun
    assert_allclose(values, cycloid.solve(Design(matrix)).fun, atol=1e-6)


@pytest.mark.parametrize("twin", ["Tin", "tin.", "\uff54in"])
def test_labels_that_differ_only_in_spelling_are_named(design, twin):
    table = pd.DataFrame({"t": [1, 2, 3, 1, 2, 3], "metal": ["tin", twin, "tin", "iron", "iron", "iron"]})
    assert twin in design(table).stderr


def test_incomplete_candidates_keep_their_rows(design, answer):
    table = pd.DataFrame({"t": [None, 0, 1, None, 2], "name": list("vwxyz")})
    assert "--missing drop" in design(table, status=2).stderr
    result = answer(table, "--missing=drop", "--runs=4")
    assert result["exact"]["counts"] == [0, 2, 0, 0, 2]
    assert_allclose(result["x"], [0, 0.5, 0, 0, 0.5], atol=1e-6)
