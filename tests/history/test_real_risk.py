"""Risk forecasts and hedges, walking forward on real markets."""

import numpy as np
import polars as pl
import pytest

from benchmarks.risk import HEDGES, hedged_over_regression, long_short
from ipca_stream import history

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(("name", "periods"), [("us_1min_2018", 2), ("sp500_daily_2013_2018", 1)])
def test_realised_risk_is_near_the_forecast_also_at_the_open(market_data, name, periods):
    past = history(market_data / f"{name}.parquet")
    symbols = past.rows["symbol"].unique().sort().to_list()
    # In a small book, one of the daily file's unadjusted splits can outweigh years of risk.
    books = dict.fromkeys(symbols, 1.0), *long_short(symbols, len(symbols), 3)
    ratios = pl.concat(past.attribute(book).risk for book in books)["ratio"]
    assert ratios.is_between(0.8, 1.25).to_list() == [True] * 4 * periods


def test_a_hedge_in_funds_leaves_about_what_a_regression_on_them_leaves(market_data):
    past = history(market_data / "us_5min_2025.parquet")
    assert np.max(hedged_over_regression(past, HEDGES[-1])) < 1.1
