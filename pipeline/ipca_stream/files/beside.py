"""What a file's row means in the light of the rows before it.

A quote may leave out the side that has not changed. A bar with no volume and the same close as
before is a halt, filled in. A split beside the prices may or may not be in them already.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from math import log
from typing import Any

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Floats
from ipca_stream.core.durations import DAY
from ipca_stream.market.grid import dates_of, new_grid
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import Kind, Ticks, are_placed, chosen_ticks
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.reading import FieldReader
from ipca_stream.ticks.values import FieldValues, as_series, blank, is_plain, naming, view

_TELLING_SPLIT = 0.2  # as a log return; a smaller one may hide in the day's own move
Cells = Mapping[str, FieldValues]


class QuoteSides:
    def __init__(self, reader: FieldReader, fields: Fields) -> None:
        self._reader, self._values = reader, fields.values
        self._latest: Any = None  # each symbol's sides, once a quote has lacked one

    @property
    def carried(self) -> bool:
        return self._latest is not None

    def filled(self, ticks: Ticks, cells: Cells, newest_first: bool) -> Ticks:
        if "quotes" not in self._values or not (self.carried or np.isnan(ticks.value).any()):
            return ticks
        import polars as pl

        sides, absent = {}, []
        for side, name in zip(("bid", "ask"), self._values["quotes"], strict=True):
            with naming([name]):
                numbers = self._reader.numbers(cells[name])
            sides[side] = self._reader.meant("quotes", numbers)
            absent.append(np.isnan(sides[side]) & (blank(cells[name], True) | ~np.isnan(numbers)))
        one_sided = absent[0] != absent[1]
        for name in self._values.get("price", ()):
            one_sided &= blank(cells[name], True)
        if not (self.carried or one_sided.any()):
            return ticks
        symbols = pl.Series([*ticks.names, None], dtype=pl.String).gather(ticks.symbol)
        rows = pl.DataFrame(sides).fill_nan(None).with_columns(symbol=symbols)
        rows = pl.concat([self._latest, rows]) if self.carried and not newest_first else rows
        standing = pl.col("bid", "ask").fill_null(
            strategy="backward" if newest_first else "forward"
        )
        rows = rows.with_columns(standing.over("symbol"))
        self._latest = rows.unique("symbol", keep="last")
        bid, ask = (rows[side].tail(len(ticks)).to_numpy() for side in sides)
        is_own = np.where(absent[0], sides["ask"], sides["bid"]) > 0
        usable = one_sided & is_own & (bid > 0) & (ask > 0)
        return replace(ticks, value=np.where(usable, 0.5 * bid + 0.5 * ask, ticks.value))


def with_untraded(ticks: Ticks, volumes: FieldValues) -> Ticks:
    if getattr(volumes, "type", None) in (pa.float64(), pa.int64()):
        none = view(volumes, np.int64, 1) == 0  # a zero has the same bits in both
    elif is_plain(volumes := as_series(volumes)):
        zero = volumes.cast(str).str.contains(r"^\s*0([.,]0*)?\s*$")
        none = zero.fill_null(False).to_numpy()
    else:
        return ticks
    if not none.any():
        return ticks
    # A symbol that moves though it never has any volume, as an index does, has none to go by.
    symbols, latest = ticks.symbol + 1, np.zeros(len(ticks.names) + 1)
    latest[symbols] = ticks.value
    moves, trades = (np.bincount(symbols, x) > 0 for x in (ticks.value != latest[symbols], ~none))
    untraded = none & (trades | ~moves)[symbols] & _are_prices(ticks)
    return replace(ticks, kind=np.where(untraded, Kind.UNTRADED, ticks.kind).astype(np.uint8))


def own_actions(ticks: Ticks, cells: Cells, fields: Fields, reader: FieldReader) -> list[Ticks]:
    """The splits and dividends in a table's own columns, as ticks of their own kinds."""
    found = []
    for role, kind in (("split", Kind.SPLIT), ("dividend", Kind.DIVIDEND)):
        for name in fields.beside.get(role, ()):
            with naming([name]):
                values = (reader.ratios if kind is Kind.SPLIT else reader.numbers)(cells[name])
            given = (values > 0) & (values < 1e6) & ((values != 1) | (kind is Kind.DIVIDEND))
            places = np.flatnonzero(given & are_placed(ticks))
            # One that stands on most rows is a running factor or a yearly rate, and no event.
            if 0 < len(places) <= max(len(ticks) / 2, 2):
                found.append(chosen_ticks(replace(ticks, value=values, kind=kind), places))
    return found


class EarlierPrices:
    """Takes ticks in time order and under one list of names, and leaves only the engine's kinds."""

    def __init__(self, symbols: int, timezone: str | None) -> None:
        self.halted = 0  # the bars that it has left out
        self._are_unadjusted = True
        self._latest, self._days = np.full(symbols, np.nan), new_grid(DAY, timezone)

    def settled(self, ticks: Ticks) -> Ticks:
        kinds = np.full(len(ticks), ticks.kind, np.uint8)
        before = self._before(ticks)
        halted = (kinds == Kind.UNTRADED) & (ticks.value == before)
        self.halted += int(halted.sum())
        actions, before = [], np.where(halted, np.nan, before)
        for at in np.flatnonzero(kinds >= Kind.SPLIT).tolist():
            day = date(1970, 1, 1) + timedelta(int(dates_of(self._days, ticks.ts[at])))
            name, value = ticks.names[ticks.symbol[at]], float(ticks.value[at])
            if kinds[at] == Kind.DIVIDEND:
                actions.append(Action(day, name, dividend=value))
            elif value >= 1e-6 and self._lack_split(ticks, before, at):
                actions.append(Action(day, name, split=value))
        plain = np.where(kinds == Kind.UNTRADED, Kind.PRICE, kinds).astype(np.uint8)
        kept = np.flatnonzero(~halted & (kinds < Kind.SPLIT))
        return chosen_ticks(replace(ticks, kind=plain, actions=actions), kept)

    def _lack_split(self, ticks: Ticks, before: Floats, at: int) -> bool:
        """Whether the prices are unadjusted, as the latest large split has shown in its own row."""
        rows = np.arange(*np.searchsorted(ticks.ts, [ticks.ts[at], ticks.ts[at] + 1]))
        rows = rows[(ticks.symbol[rows] == ticks.symbol[at]) & ~np.isnan(before[rows])]
        if len(rows) and abs(size := log(ticks.value[at])) > _TELLING_SPLIT:
            move = log(ticks.value[rows[0]] / before[rows[0]])
            self._are_unadjusted = abs(move + size) < abs(move)
        return self._are_unadjusted

    def _before(self, ticks: Ticks) -> Floats:
        """For each price, its symbol's price before it."""
        order = np.flatnonzero(_are_prices(ticks))
        order = order[np.argsort(ticks.symbol[order], kind="stable")]
        symbols, values, before = (
            ticks.symbol[order],
            ticks.value[order],
            np.full(len(ticks), np.nan),
        )
        is_first = np.diff(symbols, prepend=-1) != 0
        before[order] = np.where(is_first, self._latest[symbols], np.roll(values, 1))
        is_last = np.roll(is_first, -1)
        self._latest[symbols[is_last]] = values[is_last]
        return before


def _are_prices(ticks: Ticks) -> Any:
    is_price = (ticks.kind == Kind.PRICE) | (ticks.kind == Kind.UNTRADED)
    return are_placed(ticks) & is_price & (ticks.value > 0) & (ticks.value < np.inf)
