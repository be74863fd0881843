"""Mixtures, portfolios and designs."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import cycloid
from cycloid.models import Design, Mixture, NormalMeans, Portfolio

pd = pytest.importorskip("pandas")

TWO_COINS = np.array([[0.9, 0.1]] * 3 + [[0.1, 0.9]])


def test_reference_optima_at_default_settings(shared, reference):
    entries = [
        entry for entry in reference("optima")["problems"] if entry["model"] in ("portfolio", "mixture", "design")
    ]
    assert len(entries) == 6
    for entry in entries:
        table = pd.read_csv(shared / "data" / entry["file"])
        if entry["model"] == "design":
            models = [Design(table)]
        elif "Date" in table:
            models = [Portfolio.from_prices(table.assign(Date=pd.to_datetime(table.Date)))]
        elif entry["model"] == "portfolio":
            models = [Portfolio(table)]
        else:
            b, s = table.estimate.to_numpy(), table.stderr.to_numpy()
            if "mean 0" in entry["input"]["likelihoods"]:
                scales = np.r_[0, 0.01 * 2 ** (np.arange(16) / 2)]
                fitted, law = NormalMeans(b, s, grid="scales", points=scales), (0, np.hypot(s[:, None], scales))
            else:
                fitted, law = NormalMeans(b, s, grid="locations"), (np.linspace(b.min(), b.max(), 300), s[:, None])
            models = [fitted, Mixture(scipy.stats.norm.pdf(b[:, None], *law))]
        for model in models:
            result = cycloid.solve(model)
            assert result.success, entry["file"]
            assert result.njev <= 25, entry["file"]
            assert -1e-12 <= result.fun - entry["fun"] <= min(1e-8, result.gap)
            assert (result.trace.gap >= result.trace.fun - entry["fun"]).all()
        if "wealth" in entry:
            assert result.wealth == pytest.approx(entry["wealth"], rel=1e-6)
            held = {name: x for name, x in zip(result.assets, result.x, strict=True) if x > 0}
            assert held == pytest.approx(entry["support"], abs=1e-5)


@pytest.mark.parametrize("method", ["auto", "gradient", "nesterov"])
@pytest.mark.parametrize("start", [[0, 1], [1, 0], [1e-300, 1]])
def test_a_start_on_a_face_is_left(start, method):
    result = cycloid.solve(Mixture(TWO_COINS), start, method=method)
    assert result.success
    assert result.fun == pytest.approx(0.5623351446188083, abs=1e-8)
    assert_allclose(result.x, [0.8125, 0.1875], atol=1e-4)


def test_a_start_under_which_a_row_is_impossible_is_left():
    result = cycloid.solve(Mixture(np.eye(3), weights=[1, 2, 5]), [0, 0, 1])
    assert_allclose(result.x, [1 / 8, 2 / 8, 5 / 8], atol=1e-7)


def test_log_likelihoods_too_small_to_exponentiate():
    result = cycloid.solve(Mixture(np.log(TWO_COINS) - 5000, log=True))
    assert result.fun == pytest.approx(5000.5623351446188, abs=1e-8)
    assert_allclose(result.x, [0.8125, 0.1875], atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_wide_support_is_certified(store):
    rng = np.random.default_rng(0)
    matrix, sources = np.zeros((2000, 700)), rng.integers(700, size=(2000, 1))
    matrix[np.arange(2000)[:, None], (sources + rng.integers(6, size=(2000, 4))) % 700] = rng.uniform(0.2, 1, (2000, 4))
    result = cycloid.solve(Mixture(store(matrix)))
    assert result.success
    assert (result.x > 0).sum() > 300
    assert np.log((matrix.T @ (1 / (matrix @ result.x))).max() / 2000) < 1e-7


def test_threads_and_pickling_change_nothing():
    rng = np.random.default_rng(0)
    for model in NormalMeans(rng.standard_t(3, 5000), grid="locations:count=100"), Design(rng.normal(size=(20000, 15))):
        one = cycloid.solve(model, options={"threads": 1})
        assert_array_equal(cycloid.solve(pickle.loads(pickle.dumps(model)), options={"threads": 3}).x, one.x)


def prices(third=10.0):
    return pd.DataFrame({"A": [10, 20, third, 20, 10], "B": 5.0}, index=pd.date_range("2024-01-01", periods=5))


def test_a_portfolio_beside_its_rivals():
    result = cycloid.solve(Portfolio.from_prices(prices().assign(B=[5, 5, 5, 5, 5.5])[::-1]))
    assert (result.best_asset, result.best_asset_wealth) == (1, pytest.approx(1.1))
    assert result.equal_wealth == pytest.approx(1.5 * 0.75 * 1.5 * 0.8)
    assert result.growth == pytest.approx(-result.fun)
    assert result.wealth > result.equal_wealth
    assert cycloid.solve(Portfolio.from_prices(prices())).fun == pytest.approx(-0.05889151782819173, abs=1e-12)


def test_polynomial_designs_sit_on_the_legendre_points():
    points = np.sort(np.r_[np.linspace(-1, 1, 200), -(0.2**0.5), 0.2**0.5])
    result = cycloid.solve(Design(np.vander(1000 + 10 * points, 4)), tol=1e-12)
    assert_allclose(points[result.x > 1e-3], [-1, -(0.2**0.5), 0.2**0.5, 1])
    assert_allclose(result.x[result.x > 1e-3], 0.25, atol=1e-3)
    assert 1 - 1e-6 < result.efficiency <= 1


@pytest.mark.parametrize("runs", [3, 4, 5, 7])
def test_rounding_finds_the_best_runs_and_states_their_efficiency(runs):
    candidates = np.random.default_rng(runs).normal(size=(9, 3))
    model = Design(candidates)
    result = cycloid.solve(model)
    exact = model.round(result.x, runs)

    def value(rows):
        return -np.log(max(np.linalg.det(candidates[rows, :].T @ candidates[rows, :] / runs), 1e-300))

    assert len(exact.rows) == runs
    assert exact.fun == pytest.approx(value(exact.rows))
    assert exact.fun == pytest.approx(min(map(value, itertools.combinations_with_replacement(range(9), runs))))
    assert 0 <= np.exp((result.fun - exact.fun) / 3) - exact.efficiency < 1e-7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mixture([[1, 2], [0, 0]]), "row 1 .* no component explains it"),
        (lambda: Mixture(scipy.sparse.csr_array([[1.0, 2], [0, 0]])), "row 1 .* no component explains it"),
        (lambda: Mixture([[0, -1], [-np.inf, -np.inf]], log=True), "row 1 .* no component explains it"),
        (lambda: Mixture([[1, -2]]), "-2 in row 0, column 1; .* logarithms"),
        (lambda: Mixture([[1, np.nan]]), "NaN in row 0, column 1"),
        (lambda: Mixture([[1, np.inf]], log=True), "inf in row 0, column 1"),
        (lambda: Mixture(TWO_COINS, weights=[1, 1, -1, 1]), "weight of row 2 is -1"),
        (lambda: Mixture(TWO_COINS, weights=[0, 0, 0, 0]), "none of positive weight"),
        (lambda: Mixture(TWO_COINS, weights=[1]), "1 weights for 4 rows"),
        (lambda: Mixture(np.ones((0, 3))), "no rows"),
        (lambda: Mixture(np.ones((3, 0))), "no columns"),
        (lambda: NormalMeans([1, 2], [1, 0]), "standard error in row 1 is 0"),
        (lambda: NormalMeans([1, 2], grid="locations:count=0"), "from 1 to"),
        (lambda: NormalMeans([1, 2], grid="scales:from=3,to=1"), "must not be above its end"),
        (lambda: NormalMeans([1, 2], df=[4, 0]), "df in row 1 is 0"),
        (lambda: NormalMeans([1, 2], df=np.nan), "df is NaN"),
        (lambda: NormalMeans([1, 2], df=[4, 4, 4]), "one for each of 2"),
        (lambda: NormalMeans(pd.Series([1, 2]), pd.Series([1, 3])[::-1]), "different indexes"),
        (lambda: NormalMeans([1, 2], level=95), "between 0 and 1"),
        (lambda: NormalMeans([1, 2], grid="places"), "locations, scales"),
        (lambda: Portfolio([[0.01, -0.02]]), "row 0, column 1; .* add 1"),
        (lambda: Portfolio.from_prices(prices(-10)), "'A'.*2024-01-03"),
        (lambda: Portfolio.from_prices(prices(0)), "'A'.*2024-01-03"),
        (lambda: Portfolio.from_prices(prices(np.nan)), "'A'.*2024-01-03"),
        (lambda: Portfolio.from_prices(prices(0).to_numpy()), "row 2, column 0"),
        (lambda: Portfolio.from_prices(prices().iloc[[0, 1, 1]]), "2024-01-02.* repeated"),
        (lambda: Design(pd.DataFrame({"a": [1, 2, 3], "b": 1, "c": [3, 5, 7]})), "rank-deficient: the column 'c'"),
        (lambda: Design([[1, 0], [2, 0]]), "rank-deficient: column 1 is all zero"),
        (lambda: Design([[1, 2, 3]]), "1 candidates cannot determine 3"),
        (lambda: Design(np.eye(3)).round([1, 1, 1], 2), "at least 3"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
