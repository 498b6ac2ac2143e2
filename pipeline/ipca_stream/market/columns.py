"""Which symbol has which column, and the rows of returns in those columns.

New symbols take their columns at a bar's close, in name order, so the order in which ticks
arrive decides nothing. Symbols that stay silent give their columns up.
"""

from math import exp, log, log1p

import numpy as np

from ipca_stream.core.arrays import Flags, Ints
from ipca_stream.core.durations import nanoseconds
from ipca_stream.core.records import refilled
from ipca_stream.market.binning import SYMBOL
from ipca_stream.market.calendar import TradingHours
from ipca_stream.market.grid import Grid
from ipca_stream.market.missed_days import MissedDays
from ipca_stream.market.open_bars import ClosedCells
from ipca_stream.market.returns import (
    BUSY_BARS,
    LAST_END,
    Past,
    Rows,
    fill_rows,
    new_quotes,
    new_rows,
)
from ipca_stream.market.sessions import new_movers, session_lengths
from ipca_stream.model.parameters import FEWEST_SILENT_BARS
from ipca_stream.settings.market import SYMBOL_LIMIT, MarketSettings
from ipca_stream.state.loading import checked, ensure, restored, saved_as
from ipca_stream.state.schema import SavedColumns, SavedMovers, SavedQuotes
from ipca_stream.ticks.batch import EARLIEST

_CELLS_A_RUN = 2**16  # keeps a run of dense rows in the processor's cache


def width_for(symbols: int) -> int:
    """Columns come a few percent at a time, since each new width copies the whole model."""
    step = 1 << max(symbols.bit_length() - 6, 0)
    return -(-symbols // step) * step


class SymbolColumns:
    def __init__(self, settings: MarketSettings, grid: Grid, hours: TradingHours | None) -> None:
        self.missed_days = MissedDays(grid, hours)
        self.names: list[str] = []  # by column
        self.columns = np.full(SYMBOL_LIMIT, -1)  # by the symbol's number in the directory
        self.numbers = np.zeros(0, np.int64)  # of the symbols that have a column, in name order
        self._column_of: dict[str, int] = {}
        self._bar, self._lengths = settings.bar_ns, session_lengths(settings)
        self._retire_after = nanoseconds(settings.retire_after)
        self._review_every = max(self._retire_after // 4, self._bar)
        clocks = np.zeros(3, np.int64), np.array([EARLIEST, -1, 0])
        self._past = Past(*clocks, new_quotes(0), new_movers(0))

    @property
    def width(self) -> int:
        return len(self._past.quotes.end)

    @property
    def busy_bars(self) -> int:
        return int(self._past.clock[BUSY_BARS])

    def silent_columns(self, end: int) -> Flags | None:
        """The columns that should retire, if a review falls before the bar that ends then."""
        clock, quotes = self._past.clock, self._past.quotes
        if end // self._review_every == clock[LAST_END] // self._review_every:
            return None
        missed = clock[BUSY_BARS] - quotes.busy_bar >= FEWEST_SILENT_BARS
        silent: Flags = missed & (quotes.end <= clock[LAST_END] - self._retire_after)
        silent[len(self.names) :] = False
        return silent

    def stale_columns(self, since: Ints) -> Flags:
        """Those with no tick in a bar that ends after their time in `since`."""
        stale: Flags = self._past.quotes.end <= since
        stale[len(self.names) :] = False
        return stale

    def seat(self, cells: ClosedCells, first: int, stop: int, directory: list[str]) -> int:
        """Seats the newcomers of a run of bars that can share one width; returns its end."""
        review = (cells.ends[first] // self._review_every + 1) * self._review_every
        longest = first + max(_CELLS_A_RUN // max(self.width, 1), 1)
        last = min(int(np.searchsorted(cells.ends, review)), longest, stop)
        numbers = cells.keys[cells.starts[first] : cells.starts[last], SYMBOL]
        unseated = np.flatnonzero(self.columns[numbers] < 0)
        if not len(unseated):
            return last
        fresh, earliest = np.unique(numbers[unseated], return_index=True)
        bars = np.searchsorted(cells.starts, cells.starts[first] + unseated[earliest], "right") - 1
        width = width_for(len(self.names) + int((bars == first).sum()))
        queue = sorted(zip(bars.tolist(), (directory[number] for number in fresh), strict=True))
        if len(self.names) + len(queue) > width:
            last = queue[width - len(self.names)][0]
        last = min(last, first + max(_CELLS_A_RUN // width, 1))
        self.names += [name for bar, name in queue if bar < last]
        self.index(directory)
        return last

    def last_end_of(self, name: str) -> int | None:
        """Of the symbol's latest bar. None if it has no column."""
        column = self._column_of.get(name)
        return None if column is None else int(self._past.quotes.end[column])

    def adjust(self, name: str, dividend: float, split: float) -> bool:
        """Puts its last price in the terms of the new shares. False if nothing would be left."""
        if (column := self._column_of.get(name)) is not None:
            prices = self._past.quotes.log_price
            if (paid := dividend / exp(prices[column])) >= 1:
                return False
            prices[column] += log1p(-paid) - log(split)
        return True

    def index(self, directory: list[str]) -> None:
        """Ties the columns to the directory's numbers."""
        number_of = {name: number for number, name in enumerate(directory)}
        self._column_of = {name: column for column, name in enumerate(self.names)}
        self.columns[:] = -1
        self.columns[[number_of[name] for name in self.names]] = np.arange(len(self.names))
        self.numbers = np.array([number_of[name] for name in sorted(self.names)], np.int64)

    def rearrange(self, kept: Ints, width: int) -> None:
        past = self._past
        quotes = refilled(new_quotes(width), past.quotes, kept)
        self._past = past._replace(
            quotes=quotes, movers=refilled(new_movers(width), past.movers, kept)
        )

    def rows(self, cells: ClosedCells, first: int, last: int) -> Rows:
        rows = new_rows(last - first, self.width)
        rows.timing.steps[:] = self.missed_days.steps(cells.ends[first:last])
        fill_rows(cells, first, self.columns, self._bar, self._lengths, self._past, rows)
        return rows

    def save(self) -> SavedColumns:
        clock, day_clock, quotes, movers = self._past
        records = saved_as(SavedQuotes, quotes), saved_as(SavedMovers, movers)
        return SavedColumns(self.names, clock, day_clock, self.missed_days.recent, *records)

    def load(self, saved: SavedColumns, width: int, directory: list[str]) -> None:
        self._past = Past(
            checked("clock", saved.clock, np.int64, len(self._past.clock)),
            checked("day_clock", saved.day_clock, np.int64, len(self._past.day_clock)),
            restored(new_quotes(width), saved.quotes),
            restored(new_movers(width), saved.movers),
        )
        known = len(set(saved.names).intersection(directory))
        ensure(known == len(saved.names) <= width, "symbols and columns do not match")
        self.names[:], self.missed_days.recent = saved.names, saved.recent_days
        self.index(directory)

    @property
    def last_end(self) -> int:
        """Of the latest bar that held ticks."""
        return int(self._past.clock[LAST_END])
