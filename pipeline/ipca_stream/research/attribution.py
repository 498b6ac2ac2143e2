"""Where a book's profit came from, bar by bar, and how its risk compared with the forecast.

A position earns its money times the simple return. The parts of a row are log returns, so each
gets its share of that profit, which is the part times `(e^ret − 1) / ret` (Cariño's linking).
"""

from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.durations import DAY, MINUTE
from ipca_stream.core.errors import InputError
from ipca_stream.model.factors import FactorModel
from ipca_stream.model.parameters import FEWEST_SILENT_BARS, NIGHT

PARTS = ("market", "factors", "residual", "overnight")
_OPENING = 30 * MINUTE
_STALE = 5 * DAY  # longer than a weekend with its holidays
_BOOKS_AT_ONCE = 256  # which bounds the memory of their dense amounts


class Forecasts(NamedTuple):
    """What stood before each bar of a history, and after the last."""

    since: Ints  # the end of the bar before
    model: NDArray[np.object_]  # a `FactorModel`, or None
    regime: Floats  # (bars + 1, 2)
    steps: Ints  # (bars,): the bar's length in bars, or 0 if the market was closed


class Holdings(NamedTuple):
    """Whole books, each held from its time until the next one's."""

    times: Ints  # in order
    names: list[str]
    # One value a position, in order of book.
    book: Ints  # a place in `times`
    symbol: Ints  # a place in `names`
    amount: Floats

    def dense(self, first: int, last: int) -> Floats:
        """These books and those between, as (books, names)."""
        given, shape = (
            slice(*self.book.searchsorted([first, last + 1])),
            (last + 1 - first, len(self.names)),
        )
        cells = (self.book[given] - first) * shape[1] + self.symbol[given]
        return np.bincount(cells, self.amount[given], prod(shape)).astype(float).reshape(shape)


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
        early = (pl.col("ts") - opened).dt.total_nanoseconds() < _OPENING
        early &= since_last.min() < _OPENING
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
    rows: pl.DataFrame, forecasts: Forecasts, holdings: Holdings, bar: int
) -> Attribution:
    """A book earns the bars that begin at or after its time. `holdings` names all the symbols."""
    begins, models = np.maximum(forecasts.since[:-1], forecasts.since[1:] - bar), forecasts.model
    books = holdings.times.searchsorted(begins, "right") - 1
    counted = (books >= 0) & np.not_equal(models[:-1], np.array(None))
    if not counted.any():
        cause = (
            "ends in the warm-up"
            if books.max(initial=-1) >= 0
            else "ends before the positions begin"
        )
        raise InputError(f"there is no bar to attribute, as the history {cause}")
    first, ledger = int(counted.argmax()), _Ledger(rows, forecasts, holdings, books)
    changes = (
        np.flatnonzero((models[1:-1] != models[:-2]) | (np.diff(books // _BOOKS_AT_ONCE) > 0)) + 1
    )
    for start, end in pairwise([first, *changes[changes > first].tolist(), len(books)]):
        ledger.add(slice(start, end))

    bars = rows.select("^(ts|date)$")[ledger.starts[:-1]].with_columns(
        **_with_profit(ledger.by_bar),
        forecast=pl.Series(np.sqrt(ledger.variance), nan_to_null=True),
        traded=ledger.traded,
    )
    names = pl.Series("symbol", holdings.names)
    symbols = pl.DataFrame({"symbol": names, **_with_profit(ledger.by_symbol)}).filter(ledger.held)
    (last,) = holdings.dense(len(holdings.times) - 1, len(holdings.times) - 1)
    book = dict(zip(names.filter(last != 0), last[last != 0].tolist(), strict=True))
    lately = forecasts.since[-1] - max(_STALE, FEWEST_SILENT_BARS * bar)
    stale = (last != 0) & (forecasts.since[ledger.last_bar + 1] < lately)
    notes = _notes(
        int((books[:first] >= 0).sum()), names.filter(ledger.unknown), names.filter(stale)
    )
    return Attribution(
        bars[first:], symbols, notes, book, models[-1].in_regime(forecasts.regime[-1])
    )


class _Ledger:
    """Takes the bars in runs that have one model and few books, whose amounts are then dense."""

    def __init__(
        self, rows: pl.DataFrame, forecasts: Forecasts, holdings: Holdings, books: Ints
    ) -> None:
        self._forecasts, self._holdings, self._books = forecasts, holdings, books
        symbols = len(holdings.names)
        self.starts = np.r_[0, rows["ts"].rle().struct.field("len").cum_sum()].astype(np.int64)
        self._rows = rows.select(
            pl.col("symbol").cast(pl.Enum(holdings.names)).to_physical(),
            pl.col("ret", "systematic", "market").fill_null(0),
            is_night=pl.col("status") == "open",
            is_new=pl.col("status") == "warming",
        )
        self.by_bar, self.by_symbol = np.zeros((4, len(books))), np.zeros((4, symbols))
        self.variance, self.traded = np.zeros((2, len(books)))
        self.held, self.unknown = np.zeros((2, symbols), np.bool_)
        self.last_bar, self._last_book = np.zeros(symbols, np.int64), np.zeros(symbols)

    def add(self, bars: slice) -> None:
        used, book_of = np.unique(self._books[bars], return_inverse=True)
        amounts = self._holdings.dense(used[0], used[-1])[used - used[0]]
        changes = np.abs(np.diff(amounts, axis=0, prepend=[self._last_book])).sum(axis=1)
        self.traded[bars] = changes[book_of] * np.diff(book_of, prepend=-1)
        self._last_book, self.held = amounts[-1], self.held | amounts.any(axis=0)
        self._add_forecasts(bars, amounts, book_of)
        self._add_profits(bars, amounts, book_of)

    def _add_forecasts(self, bars: slice, amounts: Floats, book_of: Ints) -> None:
        forecasts, held = self._forecasts, np.flatnonzero(amounts.any(axis=0))
        model, regimes, steps = (
            forecasts.model[bars.start],
            forecasts.regime[bars],
            forecasts.steps[bars],
        )
        books = np.zeros((len(model.symbols) + 1, len(amounts)))  # a last row for the unknown
        names = map(self._holdings.names.__getitem__, held.tolist())
        books[model.places(names, absent=-1)] = amounts.T[held]
        by_factor, own = model.structure.variances_of(books[:-1])
        row = np.vecdot(by_factor[book_of], model.structure.multipliers(regimes))
        row += own[book_of] * regimes[:, 1]
        self.variance[bars] = np.where(steps, row * steps / model.bars_per_row, np.nan)

    def _add_profits(self, bars: slice, amounts: Floats, book_of: Ints) -> None:
        starts = self.starts[bars.start : bars.stop + 1]
        rows = self._rows[int(starts[0]) : int(starts[-1])]
        symbol, ret, systematic, market, is_night, is_new = (x.to_numpy() for x in rows)
        bar = np.arange(len(book_of)).repeat(np.diff(starts))
        money = amounts[book_of[bar], symbol]
        self.unknown[symbol[is_new & (money != 0)]] = True
        self.last_bar[symbol] = bars.start + bar
        money *= np.divide(np.expm1(ret), ret, out=np.ones(len(ret)), where=ret != 0)
        by_day = money * ~is_night
        parts = by_day * market, by_day * (systematic - market), by_day * (ret - systematic)
        for place, part in enumerate((*parts, money * is_night * ret)):
            self.by_bar[place, bars] = np.bincount(bar, part)
            self.by_symbol[place] += np.bincount(symbol, part, len(self.held))
        self.variance[bars][2 * np.bincount(bar, is_night) > np.diff(starts)] = np.nan


def _with_profit(parts: Floats) -> dict[str, Floats]:
    return {"profit": sum(parts[1:], parts[0]), **dict(zip(PARTS, parts, strict=True))}


def _notes(left_out: int, unknown: pl.Series, stale: pl.Series) -> list[str]:
    notes = [f"The first {left_out:,} bars have no model yet, and are left out."] * bool(left_out)
    if len(unknown):
        notes.append(
            f"{len(unknown):,} of the positions, such as {unknown[0]!r}, began before the model "
            "knew their symbols. Until then their profit is all residual, and has no forecast."
        )
    if len(stale):
        notes.append(
            f"{len(stale):,} of the last positions, such as {stale[0]!r}, have long had no tick "
            "and so no profit. Were they delisted, or renamed?"
        )
    return notes
