import numpy as np
import polars as pl
import pytest

from ipca_stream import history, replay


@pytest.mark.filterwarnings("ignore:.*(too small|ceiling|look like splits)")
@pytest.mark.parametrize(
    ("name", "fewest", "most"),
    [
        ("us_1min_2018", 10, 25),
        ("ticks_nse_2021", 1, 8),
        ("ticks_us_lean_2013", 1, 2),
        ("us_5min_2025", 6, 20),
        ("crypto_1min_2021", 1, 6),
        ("sp500_daily_2013_2018", 12, 30),
    ],
)
def test_real_markets_replay_on_defaults_with_a_sensible_k(market_data, name, fewest, most):
    rows = replay(market_data / f"{name}.parquet")
    assert fewest <= rows["k"].tail(rows.height // 2).median() <= most
    assert all(rows.select(pl.col(pl.Float64).is_finite().all()).row(0))
    settled = rows.tail(rows.height // 2).filter(pl.col("status") == "ok")
    assert settled.height > 0.4 * rows.height
    assert 0.85 < settled["zscore"].std() < 1.25
    assert np.abs(settled["ret"] - settled["systematic"] - settled["residual"]).max() < 1e-12


@pytest.mark.filterwarnings("ignore:.*look like splits")
def test_late_listings_seldom_pass_for_twins_and_share_classes_do(market_data):
    models = history(market_data / "sp500_daily_2013_2018.parquet").models.values()
    pairs = {pair for model in models for pair in model.followers.items() if pair[1]}
    classes = {("DISCA", "DISCK"), ("FOXA", "FOX"), ("NWSA", "NWS"), ("GOOG", "GOOGL")}
    assert classes <= pairs
    assert len(pairs - classes) <= 4
