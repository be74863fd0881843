"""Portfolios from prices as users hold them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning

import cycloid
from cycloid.models import Portfolio

DAYS = pd.Series(pd.date_range("2023-12-10", periods=40))
PRICES = pd.DataFrame({"riser": 30 * 1.02 ** np.arange(40), "faller": 70 * 0.98 ** np.arange(40)})
DIGITS = DAYS.dt.strftime("%Y%m%d").astype(int)
DATED = {
    "column": PRICES.assign(when=DAYS),
    "index": PRICES.set_index(DAYS),
    "zone": PRICES.assign(when=DAYS.dt.tz_localize("UTC")),
    "dates": PRICES.assign(when=DAYS.dt.date),
    "periods": PRICES.set_index(DAYS.dt.to_period("D")),
    "text": PRICES.assign(when=DAYS.dt.strftime("%d/%m/%Y")),
    "text index": PRICES.set_index(DAYS.dt.strftime("%b %d, %Y")),
    "digits": PRICES.assign(date=DIGITS),
    "digits under any name": PRICES.assign(trade_dt=DIGITS),
    "digits as the index": PRICES.set_index(DIGITS),
    "years as the index": PRICES.set_index(pd.Index(np.arange(1980, 2020), name="year")),
    "an index of years with no name": PRICES.set_index(np.arange(1980, 2020)),
    "an index of Unix time": PRICES.set_index(1_700_000_000 + 3600 * np.arange(40)),
    "quarters": PRICES.assign(when=pd.period_range("2001Q3", periods=40, freq="Q").astype(str)),
    "quarters before years": PRICES.assign(when=pd.period_range("2001Q3", periods=40, freq="Q").strftime("Q%q %Y")),
}


@pytest.mark.filterwarnings("error::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize("holder", DATED)
def test_rows_are_put_in_order_whatever_holds_the_dates(holder):
    frames = [DATED[holder].sample(frac=1, random_state=0)]
    if "index" not in holder and holder != "periods":
        frames += [pytest.importorskip("polars").from_pandas(frames[0])]
        frames += [frames[1].to_arrow()]
    for frame in frames:
        result = cycloid.solve(Portfolio.from_prices(frame))
        assert result.assets == ["riser", "faller"]
        assert_allclose([*result.x, result.wealth], [1, 0, 1.02**39], atol=1e-6)


@pytest.mark.parametrize(
    "times",
    [1980 + np.arange(40), 200001 + 100 * np.arange(40), 1_700_000_000_000 + 60_000 * np.arange(40)],
    ids=["years", "months", "milliseconds"],
)
def test_a_first_column_that_counts_time_is_no_asset(command, times):
    table = pd.DataFrame({"t": times, **PRICES})[::-1].to_csv(index=False)
    answer = json.loads(command("portfolio", "-", "--json", input=table).stdout)
    assert answer["assets"] == ["riser", "faller"]
    assert answer["wealth"] == pytest.approx(1.02**39)


def test_whole_prices_that_could_be_years_are_prices():
    assert cycloid.solve(Portfolio.from_prices(pd.DataFrame({"gold": [1900, 1950, 2000], "cash": 1}))).x[0] > 0.99


def test_an_index_that_falls_and_is_no_date_is_doubted():
    with pytest.warns(OptimizeWarning, match="the first row is taken as the oldest"):
        cycloid.solve(Portfolio.from_prices(PRICES.set_index(45_000 - np.arange(40))))


@pytest.mark.parametrize(("factor", "days"), [(100, [12]), (0.01, [12]), (10, range(12, 20))])
def test_a_price_in_another_unit_is_named(command, factor, days):
    prices = DATED["column"].copy()
    prices.loc[days, "faller"] *= factor
    with pytest.warns(OptimizeWarning, match="'faller' jumps .* at 2023-12-22.* and back"):
        cycloid.solve(Portfolio.from_prices(prices))
    with pytest.warns(OptimizeWarning, match="column 1 jumps .* in row 12 and back"):
        cycloid.solve(Portfolio.from_prices(prices[["riser", "faller"]].to_numpy()))
    assert "'faller' jumps" in command("portfolio", "-", input=prices.to_csv(index=False)).stderr


def test_only_the_closing_prices_of_a_download_are_assets():
    quotes = {"Open": 1.1 * PRICES, "Low": PRICES**2, "Close": PRICES**3, "Adj Close": PRICES, "Volume": PRICES**4}
    table = pd.DataFrame({f"{name} {kind}": frame[name] for kind, frame in quotes.items() for name in PRICES})
    with pytest.warns(OptimizeWarning, match="left out"):
        result = cycloid.solve(Portfolio.from_prices(table.assign(LOW=5.0, id=np.arange(1, 41))))
    assert result.assets == ["riser Adj Close", "faller Adj Close", "LOW"]
    assert result.wealth == pytest.approx(1.02**39)


def test_relatives_are_not_taken_for_prices(command):
    table = pd.DataFrame(np.random.default_rng(0).normal(1.001, 0.02, (60, 3)), columns=list("abc")).to_csv(index=False)
    guessed, told, prices = (
        json.loads(command("portfolio", "-", "--json", *flags, input=table).stdout)
        for flags in ([], ["--relatives"], ["--prices"])
    )
    assert guessed["x"] == told["x"] != prices["x"]
    assert "relatives" in guessed["warnings"][0]


def test_a_crash_and_long_odds_are_no_slip():
    crashed = PRICES.assign(faller=PRICES.faller * np.where(PRICES.index < 20, 1, 0.01))
    assert cycloid.solve(Portfolio.from_prices(crashed)).warnings == []
    assert cycloid.solve(Portfolio([[100, 1], [0, 1], [0, 1]])).warnings == []


def test_dates_with_a_missing_price_can_be_left_out(command):
    prices = DATED["column"].assign(closed=np.where(np.arange(40) % 7 == 3, np.nan, 1.0), rocket=2.0 ** np.arange(40))
    line = "portfolio", "-", "--drop=faller,rocket", "--missing=drop", "--json"
    answer = json.loads(command(*line, input=prices.to_csv(index=False)).stdout)
    with pytest.warns(OptimizeWarning, match="left out 6 rows"):
        result = cycloid.solve(Portfolio.from_prices(prices.drop(columns=["faller", "rocket"]), missing="drop"))
    assert answer["assets"] == result.assets == ["riser", "closed"]
    assert_allclose([answer["wealth"], result.wealth], 1.02**39)
