"""Model formulas, against statsmodels on the real tables that it ships, and against R's published numbers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import cycloid
from cycloid import models

FAMILIES = {
    models.Linear: sm.families.Gaussian,
    models.Poisson: sm.families.Poisson,
    models.Logistic: sm.families.Binomial,
}
REAL = [
    ("anes96", models.Logistic, "vote ~ C(PID, Treatment(3)) + bs(age, df=5) + selfLR * educ"),
    ("ccard", models.Linear, "np.log(AVGEXP) ~ AGE + INCOME + I(INCOME**2) + C(OWNRENT):AGE"),
    ("committee", models.Poisson, "BILLS104 ~ (SIZE + SUBS + PRESTIGE)**2 + np.log(STAFF)"),
    ("copper", models.Linear, "WORLDCONSUMPTION ~ standardize(COPPERPRICE) * center(TIME) + np.sqrt(ALUMPRICE)"),
    ("cpunish", models.Poisson, "EXECUTIONS ~ INCOME + np.log(VC100k96) + C(SOUTH) - 1"),
    ("engel", models.Linear, "foodexp ~ bs(income, knots=[700, 1200], degree=2)"),
    ("fair", models.Poisson, "affairs ~ C(religious) * C(rate_marriage) + I(age > 30) + yrs_married"),
    ("grunfeld", models.Linear, "invest ~ firm / value + capital"),
    ("longley", models.Linear, "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR"),
    ("modechoice", models.Logistic, "choice ~ 0 + C(mode) + C(mode):hinc + gc + ttme"),
    ("nile", models.Linear, "volume ~ I(year >= 1899) + np.sin(year / 7) + bs(year, df=6, degree=1)"),
    ("spector", models.Logistic, "GRADE ~ GPA * TUCE - GPA:TUCE + Q('PSI')"),
    ("star98", models.Linear, "I(NABOVE / (NABOVE + NBELOW)) ~ LOWINC + PERMINTE * AVYRSEXP * AVSALK"),
    ("statecrime", models.Linear, "murder ~ (poverty + single):(urban + hs_grad) + np.abs(white - 70)"),
]


def fitted(family, formula, table):
    model = family.from_formula(formula, table)
    result = cycloid.solve(model, tol=1e-14)
    assert result.success, result.message
    return model, result


@pytest.mark.parametrize(("name", "family", "formula"), REAL, ids=[case[0] for case in REAL])
def test_fitted_values_and_predictions_are_those_of_statsmodels(name, family, formula):
    table = getattr(sm.datasets, name).load_pandas().data
    peer = smf.glm(formula, table, family=FAMILIES[family]()).fit(tol=1e-12)
    model, result = fitted(family, formula, table)
    assert result.x.size == peer.params.size
    assert_allclose(model.predict(result), peer.fittedvalues, rtol=1e-6, atol=1e-7)
    assert_allclose(model.predict(result, table[3:6]), peer.fittedvalues[3:6], rtol=1e-6, atol=1e-7)


def crossed(rng, rows=200):
    table = pd.DataFrame(
        {name: rng.choice(list("pqr")[:count], rows) for name, count in zip("abc", (2, 3, 2), strict=True)}
    )
    return table.assign(x=rng.normal(size=rows), z=rng.normal(size=rows), y=rng.normal(size=rows))


@pytest.mark.parametrize("seed", range(25))
def test_any_terms_span_what_patsy_spans_with_as_few_features(seed):
    rng = np.random.default_rng(seed)
    table = crossed(rng)
    terms = [rng.choice([":", "*", "/"]).join(rng.choice(list("abcxz"), rng.integers(1, 4), False)) for _ in range(3)]
    formula = f"y ~ {rng.integers(2)} + {' + '.join(terms)} - {rng.choice(['a', 'x', 'a:b'])}"
    peer = smf.ols(formula, table).fit()
    model, result = fitted(models.Linear, formula, table)
    assert result.x.size == peer.params.size, formula
    assert_allclose(model.predict(result), peer.fittedvalues, atol=1e-6, err_msg=formula)


def test_features_are_named_after_their_terms():
    table = crossed(np.random.default_rng(0)).rename(columns={"z": "net pay"}).assign(y2=np.arange(200))
    _, result = fitted(models.Linear, "y ~ x:a + C(b, base='q') + `net pay` + poly(y2, 2) + I(c == 'p')", table)
    names = ["b=p", "b=r", "net pay", "poly(y2, 2)[1]", "poly(y2, 2)[2]", "I(c == 'p')", "x:a=p", "x:a=q"]
    assert result.features == names


def test_without_an_intercept_each_group_has_its_mean():
    table = crossed(np.random.default_rng(0))
    result = cycloid.solve(models.Linear(table[["b"]], table.y, intercept=False))
    assert_allclose(result.coef, table.groupby("b").y.mean(), atol=1e-8)


def test_an_intercept_alone_is_the_mean():
    table = crossed(np.random.default_rng(0))
    model, result = fitted(models.Linear, "y ~ 1", table)
    assert_allclose(model.predict(result), table.y.mean())


def test_orthogonal_polynomials_are_those_of_the_tables():
    """On five even steps they are (−2, −1, 0, 1, 2)/√10 and (2, −1, −2, −1, 2)/√14."""
    y = 3 * np.array([-2, -1, 0, 1, 2]) + 5 * np.array([2, -1, -2, -1, 2])
    _, result = fitted(models.Linear, "y ~ poly(x, 2)", pd.DataFrame({"x": np.arange(5.0), "y": y}))
    assert_allclose(result.coef, [3 * np.sqrt(10), 5 * np.sqrt(14)])


@pytest.mark.parametrize("df", [1, 2, 4])
def test_a_natural_spline_is_natural_and_straight_beyond_its_ends(df):
    rng = np.random.default_rng(df)
    x = rng.gamma(3, size=50)
    truth = CubicSpline(np.quantile(x, np.linspace(0, 1, df + 1)), rng.normal(size=df + 1), bc_type="natural")
    model, result = fitted(models.Linear, f"y ~ ns(x, {df})", pd.DataFrame({"x": x, "y": truth(x)}))
    new = np.linspace(-5, 20, 40)
    inside = new.clip(x.min(), x.max())
    assert len(result.features) == df
    assert_allclose(
        model.predict(result, pd.DataFrame({"x": new})), truth(inside) + truth(inside, 1) * (new - inside), 1e-6
    )


def test_a_spline_says_when_it_is_extrapolated():
    table = pd.DataFrame({"x": np.arange(9.0), "y": np.arange(9.0) ** 3})
    model, result = fitted(models.Linear, "y ~ bs(x, df=4)", table)
    with pytest.warns(UserWarning, match="extrapolated in 1 row: it was fitted from 0 to 8"):
        assert_allclose(model.predict(result, pd.DataFrame({"x": [1, 10]})), [1, 1000])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x + w", "no column 'w'"),
        ("y ~ log(x)", r"first of \d+ such cells.*not a finite number where 'x' is -"),
        ("y ~ log(a)", "'a'.*text"),
        ("y ~ C(b, base=s)", "'s' is no level"),
        ("y ~ C(b, Sum)", "baseline"),
        ("y ~ bs(x, df=2)", "at least 3"),
        ("y ~ bs(x, dof=5)", "no argument 'dof'"),
        ("y ~ x + (1 | a)", "random effects"),
        ("y ~ y + x", "both sides"),
        ("y ~ x +", "missing"),
        ("y ~ net pay", "backticks"),
        ("y + z ~ x", "left side"),
        ("~ x", "left side"),
        ("y ~ x:offset(z)", "offset"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "limit of 50"),
    ],
)
def test_a_fault_in_a_formula_is_named(formula, words):
    with pytest.raises(ValueError, match=words):
        models.Linear.from_formula(formula, crossed(np.random.default_rng(0)))
