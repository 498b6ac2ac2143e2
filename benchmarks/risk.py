"""Forecasts of books' risk, and hedges with funds, walking forward on real markets.

It reads the long Parquet files in the folder that IPCA_TEST_DATA names.
"""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.table import Row
from ipca_stream import History, Settings, history

BOOKS, NAMES, FEWEST_SYMBOLS = 40, 30, 40
SECTORS = [f"XL{x}" for x in ("B", "C", "E", "F", "I", "K", "P", "RE", "U", "V", "Y")]
HEDGES = ["SPY"], ["SPY", "QQQ", "XLF", "XLE", "SMH"], ["SPY", "QQQ", *SECTORS]
FUNDS = sorted({fund for funds in HEDGES for fund in funds})


def measure() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for path in sorted(Path(os.environ["IPCA_TEST_DATA"]).glob("*.parquet")):
        past = history(path)
        symbols = past.rows["symbol"].unique().sort().to_list()
        if len(symbols) >= FEWEST_SYMBOLS:
            yield from _risk_rows(path.stem, past, symbols)
        if set(FUNDS) <= set(symbols):
            named = history(path, followers=FUNDS)
            for funds in HEDGES:
                ratios = (
                    f"{np.median(x):.2f}, at most {x.max():.2f}"
                    for x in (hedged_over_regression(y, funds) for y in (past, named))
                )
                what = f"Hedged risk over a regression's, {path.stem}, {len(funds)} of its funds"
                yield Row(what, next(ratios), f"with the funds as `followers`: {next(ratios)}")


def long_short(symbols: list[str], size: int, count: int) -> list[dict[str, float]]:
    rng = np.random.default_rng(0)
    picks = (rng.choice(symbols, size, replace=False).tolist() for _ in range(count))
    amounts = rng.normal(size=(count, size))
    amounts -= amounts.mean(axis=1, keepdims=True)
    return [dict(zip(x, y.tolist(), strict=True)) for x, y in zip(picks, amounts, strict=True)]


def _risk_rows(name: str, past: History, symbols: list[str]) -> Iterator[Row]:
    long_only = past.attribute(dict.fromkeys(symbols, 1.0)).risk
    books = long_short(symbols, NAMES, BOOKS // 2) + long_short(symbols, len(symbols), BOOKS // 2)
    tables = pl.concat(past.attribute(book).risk for book in books)
    for period, ratio in long_only.select("period", "ratio").rows():
        low, middle, high = np.percentile(tables.filter(period=period)["ratio"], [0, 50, 100])
        ours = f"long-short {middle:.2f}, from {low:.2f} to {high:.2f}; long-only {ratio:.2f}"
        yield Row(f"Realised over forecast risk, {name}, {period}", ours)


def hedged_over_regression(past: History, funds: list[str]) -> np.ndarray:
    """For long-only and long-short books. The regression has the model's refits and half-life."""
    by_day = past.rows.with_columns(pl.when(pl.col("status") != "open").then("ret"))
    returns = replace(past, rows=by_day).wide("ret").fill_null(0)
    numbers = by_day.unique("ts", maintain_order=True)["model"].to_numpy()
    models = [model for model in past.models.values() if set(FUNDS) <= set(model.symbols)]
    stocks = sorted(set.intersection(*(set(map(str, x.symbols)) for x in models)) - set(FUNDS))
    books = long_short(stocks, 10, 10)
    books += [dict.fromkeys(book, 1.0) for book in [*books, stocks]]
    profits = np.array([returns[list(x)].to_numpy() @ list(x.values()) for x in books]).T
    moves, squares = returns[funds].to_numpy(), np.zeros((2, len(books)))
    # Both start with a warm-up's rows of the funds.
    for model in models[int(Settings.warm_up) // int(Settings.refit_every) :]:
        start = int(numbers.searchsorted(model.number))
        bars = numbers == model.number
        roots = 0.5 ** (np.arange(start)[::-1, None] / float(Settings.half_life) / 2)
        regressed = -np.linalg.lstsq(roots * moves[:start], roots * profits[:start])[0]
        ours = [[book[x] for x in funds] for book in (model.hedged(x, funds) for x in books)]
        for place, hedges in enumerate((np.transpose(ours), regressed)):
            squares[place] += ((profits[bars] + moves[bars] @ hedges) ** 2).sum(axis=0)
    return np.sqrt(squares[0] / squares[1])
