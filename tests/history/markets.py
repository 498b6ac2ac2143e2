"""Small markets as frames of ticks."""

import numpy as np
import polars as pl

from ipca_stream.market.simulator import SimulatedMarket


def returns_of(symbols, bars, factors=2, seed=0):
    return 5 * SimulatedMarket(symbols, factors, seed=seed).sample(bars).returns


def ticks_of(returns, times):
    """`times` is a named series. NaN is no trade, and the symbol's price moves on unseen."""
    prices = np.where(np.isnan(returns), np.nan, 50 * np.exp(np.nancumsum(returns, axis=0)))
    names = [f"S{i:02}" for i in range(returns.shape[1])]
    wide = pl.DataFrame(prices, schema=names, orient="row", nan_to_null=True).with_columns(times)
    long = wide.unpivot(index=times.name, variable_name="symbol", value_name="price")
    return long.drop_nulls().sort(times.name, "symbol")


def daily_ticks(returns, twin=False):
    if twin:
        returns = np.c_[returns, 2 * returns[:, 0] + 0.1 * returns[::-1, 1]]
    days = np.busday_offset("2020-01-02", np.arange(len(returns)))
    return ticks_of(returns, pl.Series("date", days))


def minute_ticks(returns, session):
    """Sessions of this many minutes, from 14:30 UTC each day."""
    days, minutes = np.divmod(np.arange(len(returns)), session)
    times = np.datetime64("2024-01-01T14:30", "ms") + (1440 * days + minutes).astype("m8[m]")
    return ticks_of(returns, pl.Series("ts", times))
