"""Where a book's profit came from, bar by bar, and how its risk compared with the forecast.

A position earns its money times the simple return. The parts of a row are log returns, so each
gets its share of that profit, which is the part times `(e^ret − 1) / ret` (Cariño's linking).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.durations import MINUTE
from ipca_stream.core.errors import InputError
from ipca_stream.model.factors import FactorModel
from ipca_stream.model.parameters import NIGHT

PARTS = ("market", "factors", "residual", "overnight")
OPENING = 30 * MINUTE
_BOOKS_AT_ONCE = 256  # which bounds the memory of their dense amounts


class Forecasts(NamedTuple):
    """What stood before each bar of a history, and after the last."""

    since: Ints  # the end of the bar before
    model: Ints
    regime: Floats  # (bars + 1, 2)
    steps: Ints  # (bars,): the bar's length in bars, or 0 if the market was closed


class Holdings(NamedTuple):
    """Whole books, each held from its time until the next one's."""

    times: Ints  # in order
    positions: pl.DataFrame  # book (a place in `times`), symbol and amount; in order of book


@dataclass(frozen=True, eq=False)
class Attribution:
    """`profit` is the sum of `market`, `factors`, `residual` and `overnight`, in money."""

    # ts, profit and its parts; `forecast`, the standard deviation that was expected of the profit
    # less `overnight`, and null while the market is closed; and `traded`, the change in positions.
    bars: pl.DataFrame
    symbols: pl.DataFrame  # symbol, profit and its parts
    notes: list[str]
    book: dict[str, float] = field(repr=False)  # the last positions
    model: FactorModel = field(repr=False)  # the last one

    @property
    def totals(self) -> dict[str, float]:
        return self.bars.select("profit", *PARTS, "traded").sum().row(0, named=True)

    @property
    def risk(self) -> pl.DataFrame:
        """Root mean squares a bar, `realised` and `forecast`, and their `ratio`, by `period`."""
        since_last = pl.col("ts").dt.epoch("ns").diff()
        opened = pl.when(since_last > NIGHT).then("ts").forward_fill()
        early = (pl.col("ts") - opened).dt.total_nanoseconds() < OPENING
        early &= since_last.min() < OPENING
        bars = self.bars.with_columns(early=early, realised=pl.col("profit") - pl.col("overnight"))
        bars = bars.drop_nulls("forecast")
        periods = {"all": bars, "first half hour": bars.filter("early")}
        sizes = pl.col("realised", "forecast").pow(2).mean().sqrt()
        table = pl.concat(
            x.select(pl.lit(name).alias("period"), pl.len().alias("bars"), sizes)
            for name, x in periods.items()
        )
        ratio = pl.when(pl.col("forecast") > 0).then(pl.col("realised") / pl.col("forecast"))
        return table.filter(pl.col("bars") > 0).with_columns(ratio=ratio)


def attributed(
    rows: pl.DataFrame,
    forecasts: Forecasts,
    models: Mapping[int, FactorModel],
    holdings: Holdings,
    bar_length: int,
) -> Attribution:
    """A book earns the bars that begin at or after its time."""
    ends = forecasts.since[1:]
    books = (
        holdings.times.searchsorted(np.maximum(forecasts.since[:-1], ends - bar_length), "right")
        - 1
    )
    counted = (books >= 0) & (forecasts.model[:-1] > 0)
    if not counted.any():
        cause = "the positions begin after its last bar" if models else "it ends in the warm-up"
        raise InputError(f"the history holds no bar to attribute, as {cause}")
    first = int(counted.argmax())
    notes = (
        [f"The first {x:,} bars have no model yet, and are left out."]
        if (x := int((books[:first] >= 0).sum()))
        else []
    )

    names = holdings.positions["symbol"].unique().sort()
    held = holdings.positions.with_columns(pl.col("symbol").cast(pl.Enum(names)))
    rows = rows.with_columns(bar=pl.col("ts").rle_id().cast(pl.Int64)).filter(
        pl.col("bar") >= first
    )
    cells = _profits(rows, held, books)
    if (count := cells.filter(status="warming")["symbol"].n_unique()) > 0:
        notes.append(
            f"Positions in {count:,} of the symbols came before the model knew them. Until it did, "
            "their profit counts as residual, and the forecast lacks their risk."
        )

    bars = rows.group_by("bar", maintain_order=True).agg(
        pl.col("^ts|date$").first(), opening=pl.col("status").eq("open").mean() > 0.5
    )
    variances = _variances(forecasts, models, held, books, first)
    in_session = pl.Series(forecasts.steps[first:] > 0) & ~bars["opening"]
    bars = bars.join(
        cells.group_by("bar").agg(pl.col(PARTS).sum()), "bar", "left", maintain_order="left"
    )
    bars = _with_profit(bars.drop("bar", "opening").fill_null(0)).with_columns(
        forecast=pl.when(in_session).then(pl.Series(np.sqrt(variances))),
        traded=_traded(held, books[first:]),
    )
    symbols = cells.group_by(pl.col("symbol").cast(pl.String)).agg(pl.col(PARTS).sum())
    book = dict(held.filter(book=len(holdings.times) - 1).select("symbol", "amount").rows())
    model = models[forecasts.model[-1]].in_regime(forecasts.regime[-1])
    return Attribution(bars, _with_profit(symbols).sort("symbol"), notes, book, model)


def _profits(rows: pl.DataFrame, held: pl.DataFrame, books: Ints) -> pl.DataFrame:
    """The parts of the profit of each row in which there is a position."""
    ret, book = pl.col("ret"), pl.lit(pl.Series(books)).gather("bar")
    symbol = pl.col("symbol").cast(held["symbol"].dtype, strict=False)
    cells = rows.lazy().with_columns(symbol, book=book).drop_nulls("ret")
    cells = cells.join(held.lazy(), ["book", "symbol"], maintain_order="left")
    money = pl.col("amount") * pl.when(ret != 0).then(np.expm1(ret) / ret).otherwise(1)
    is_night, systematic = pl.col("status") == "open", pl.col("systematic").fill_null(0)
    market = pl.col("market").fill_null(0)
    by_day = {"market": market, "factors": systematic - market, "residual": ret - systematic}
    parts = {name: money * part * ~is_night for name, part in by_day.items()}
    return cells.select(
        "bar", "symbol", "status", **parts, overnight=money * ret * is_night
    ).collect()


def _with_profit(table: pl.DataFrame) -> pl.DataFrame:
    market, factors, residual, overnight = map(pl.col, PARTS)
    profit = market + factors + residual + overnight
    return table.select(pl.exclude(PARTS), profit.alias("profit"), *PARTS)


def _variances(
    forecasts: Forecasts,
    models: Mapping[int, FactorModel],
    held: pl.DataFrame,
    books: Ints,
    first: int,
) -> Floats:
    """Of the profit of each bar from `first` on, by the model and the regime from before it."""
    book_of, amounts = held["book"].to_numpy(), held["amount"].to_numpy()
    symbol_of, names = (
        held["symbol"].to_physical().to_numpy(),
        held["symbol"].unique().sort().to_list(),
    )
    numbers, variances = forecasts.model[:-1], np.zeros(len(books))
    changes = np.flatnonzero(np.diff(numbers) | np.diff(books // _BOOKS_AT_ONCE)) + 1
    symbols, places = None, np.zeros(0, np.int64)
    for start, end in pairwise([first, *changes[changes > first].tolist(), len(books)]):
        model, bars = models[numbers[start]], slice(start, end)
        if model.symbols != symbols:
            symbols, places = model.symbols, model.places(names, absent=-1)
        lowest, highest = books[start], books[end - 1]
        given = slice(*book_of.searchsorted([lowest, highest + 1]))
        dense = np.zeros((len(model.symbols) + 1, highest + 1 - lowest))  # a row for the unknown
        dense[places[symbol_of[given]], book_of[given] - lowest] = amounts[given]
        by_factor, own = model.structure.variances_of(dense[:-1])
        columns, regimes = books[bars] - lowest, forecasts.regime[bars]
        row = (
            np.vecdot(by_factor[columns], model.structure.multipliers(regimes))
            + own[columns] * regimes[:, 1]
        )
        variances[bars] = row * forecasts.steps[bars] / model.bars_per_row
    return variances[first:]


def _traded(held: pl.DataFrame, books: Ints) -> pl.Series:
    """For each bar, the money that it took to get to its book from that of the bar before."""
    used, first_bars = np.unique(books, return_index=True)
    turns = pl.DataFrame({"book": used, "turn": np.arange(len(used))})
    bought = held.join(turns, "book").select("turn", "symbol", "amount")
    sold = bought.with_columns(pl.col("turn") + 1, -pl.col("amount"))
    trades = pl.concat([bought, sold]).group_by("turn", "symbol").sum()
    totals = np.bincount(trades["turn"], trades["amount"].abs(), len(used) + 1)
    traded = np.zeros(len(books))
    traded[first_bars] = totals[:-1]
    return pl.Series(traded)
