"""The bars that are still open: ticks go in, and cells come out in time order."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Codes, Flags, Floats, Indices, Ints
from ipca_stream.core.compiled import frozen
from ipca_stream.core.durations import DAY, nanoseconds
from ipca_stream.core.records import refilled
from ipca_stream.market.binning import (
    CELLS,
    CLOSED_UNTIL,
    END,
    SKIP_BEFORE,
    SYMBOL,
    Book,
    Policy,
    Tally,
    TickColumns,
    take_in,
)
from ipca_stream.market.calendar import TradingHours
from ipca_stream.market.directory import UNKNOWN, Directory
from ipca_stream.market.grid import Grid, bar_around, dates_of, new_grid, starts_of
from ipca_stream.market.watermarks import LEARNED, new_watermarks
from ipca_stream.settings import Settings
from ipca_stream.settings.market import SYMBOL_LIMIT
from ipca_stream.state.loading import checked, ensure, restored, saved_as
from ipca_stream.state.schema import SavedOpenBars, SavedWatermarks
from ipca_stream.ticks.batch import EARLIEST, NO_TIME, Ticks
from ipca_stream.ticks.verdict import Outcome

_LEAST_ROOM = 4096


class ClosedCells(NamedTuple):
    """Sorted by bar. Bar `b` ends at `ends[b]` and owns cells `starts[b]:starts[b + 1]`."""

    keys: Ints
    values: Floats
    ends: Ints
    starts: Ints
    oddities: Ints  # the count that merging them adds to


class OpenBars:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.hours = TradingHours(settings) if settings.calendar else None
        self.grid = self._grid_of(settings.bar_ns)
        self.directory = Directory(settings)
        self.counts = np.zeros(len(Outcome), np.int64)
        self.oddities = np.zeros(2, np.int64)
        self.watermarks = new_watermarks(1)
        self.late: Counter[int] = Counter()  # late ticks, by the end of the bar that took them
        self._lateness = LEARNED if settings.lateness is None else nanoseconds(settings.lateness)
        self._book = Book(
            keys=np.zeros((0, 5), np.int64),
            values=np.zeros((0, 3)),
            marks=np.array([0, NO_TIME, NO_TIME]),
            latest_cell=np.full(SYMBOL_LIMIT, -1),
            newest=np.full(SYMBOL_LIMIT, NO_TIME),
        )

    def __len__(self) -> int:
        return int(self._book.marks[CELLS])

    @property
    def ends(self) -> Ints:
        """The end of each open cell's bar."""
        return self._book.keys[: len(self), END]

    @cached_property
    def days(self) -> Grid:
        """Where trading days begin, whatever the bar."""
        return self._grid_of(DAY)

    def _grid_of(self, length: int) -> Grid:
        if (hours := self.hours) is None:
            return new_grid(length, self._settings.timezone)
        is_free = self._settings.bar_ns < DAY and not hours.head_start  # no bar depends on it
        return new_grid(length, hours.own_zone if is_free else hours.zone, hours.head_start)

    @property
    def closed_until(self) -> int | None:
        return _time(self._book.marks[CLOSED_UNTIL])

    def add(
        self, ticks: Ticks, source: int | Indices, waits: Ints | None, make_room: Callable[[], None]
    ) -> Codes:
        """`make_room` is called when a new symbol meets a full directory."""
        batch, count = self._batch(ticks, source), len(ticks)
        vouched = np.zeros(0, np.int64)
        if waits is not None:
            trusted = self.watermarks.trusted
            vouched = trusted + waits[: len(trusted)] * (trusted != NO_TIME)
        policy = Policy(self._lateness, self._settings.returns == "simple", vouched)
        tally = Tally(
            np.zeros(count, np.uint8), np.empty(count, np.int64), self.counts, self.oddities
        )
        last, at, late = np.empty(len(ticks.names), np.int64), 0, self.counts[Outcome.LATE]
        self.counts[Outcome.USED] += count
        while at < count:
            numbers = self.directory.look_up(ticks.names)
            fixed = numbers, self.grid, policy, self._book, self.watermarks
            if (at := take_in(batch, at, *fixed, tally, last)) == count:
                break
            place = batch.symbol[at]
            if numbers[place] != UNKNOWN:
                self._hold(self._book.keys, self._book.values)
                continue
            if self.directory.lacks_room_for(ticks.names[place]):
                make_room()
            self.directory.look_up(ticks.names)[place] = self.directory.admit(ticks.names[place])
        if ticks.counts is not None:  # each stands for others, which share its fate
            others = np.bincount(tally.outcomes, ticks.counts - 1, len(Outcome))
            self.counts += others.astype(np.int64)
        if self.counts[Outcome.LATE] > late:
            self.late.update(tally.landed[tally.outcomes == Outcome.LATE].tolist())
        return tally.outcomes

    def has_cells(self) -> Flags:
        """By the directory's numbers."""
        counts = np.bincount(
            self._book.keys[: len(self), SYMBOL], minlength=len(self.directory.names)
        )
        return counts > 0

    def drop_cells(self) -> None:
        """Forgets the ticks of the open bars, as if they had not come yet."""
        book = self._book
        np.minimum(book.newest, max(book.marks[CLOSED_UNTIL], EARLIEST) - 1, out=book.newest)
        self.late.clear()
        self._hold(book.keys[:0], book.values[:0])

    def close(self, until: int) -> ClosedCells | None:
        """Takes out the cells of the bars that end at or before `until`."""
        marks = self._book.marks
        edge = int(bar_around(self.grid, until)[0])
        if edge <= marks[CLOSED_UNTIL]:
            return None
        marks[CLOSED_UNTIL] = edge
        self.directory.forget_refusals()
        due = np.flatnonzero(self.ends <= edge)
        if not len(due):
            return None
        keys, values = self._book.keys, self._book.values
        due = due[np.argsort(keys[due, END], kind="stable")]
        waiting, ends = np.flatnonzero(self.ends > edge), keys[due, END]
        starts = np.concatenate([[0], np.flatnonzero(np.diff(ends)) + 1, [len(due)]])
        closed = ClosedCells(
            keys.take(due, 0), values.take(due, 0), ends[starts[:-1]], starts, self.oddities
        )
        self._hold(keys.take(waiting, 0), values.take(waiting, 0))
        return closed

    def keep_symbols(self, needed: Flags) -> None:
        """Frees the places of the rest, unless they have open cells."""
        book = self._book
        keys, values = book.keys[: len(self)], book.values[: len(self)]
        needed[keys[:, SYMBOL]] = True
        kept = np.flatnonzero(needed)
        keys[:, SYMBOL] = np.searchsorted(kept, keys[:, SYMBOL])
        book.newest[: len(kept)], book.newest[len(kept) :] = book.newest[kept], NO_TIME
        self.directory = Directory(self._settings, [self.directory.names[i] for i in kept])
        self._hold(keys, values)

    def forget_sources(self) -> None:
        """Readies a loaded state for other sources, which may repeat what it has seen."""
        self.watermarks = new_watermarks(1)
        self._book.marks[SKIP_BEFORE] = self._book.marks[CLOSED_UNTIL]

    def save(self) -> SavedOpenBars:
        book, names, cells = self._book, self.directory.names, len(self)
        keys, values, newest = book.keys[:cells], book.values[:cells], book.newest[: len(names)]
        watermarks = saved_as(SavedWatermarks, self.watermarks)
        return SavedOpenBars(names, keys, values, book.marks, newest, watermarks, dict(self.late))

    def load(self, saved: SavedOpenBars) -> None:
        book, names = self._book, saved.names
        ensure(len(set(names)) == len(names) <= SYMBOL_LIMIT, "too many symbols, or one twice")
        keys = checked("keys", saved.keys, np.int64, None, book.keys.shape[1])
        values = checked("values", saved.values, float, len(keys), book.values.shape[1])
        ensure(np.isin(keys[:, SYMBOL], np.arange(len(names))).all(), "a cell has no symbol")
        book.newest[: len(names)] = checked("newest", saved.newest, np.int64, len(names))
        self._book = book._replace(marks=checked("marks", saved.marks, np.int64, len(book.marks)))
        self.watermarks = restored(new_watermarks(saved.watermarks.run.size), saved.watermarks)
        self.late = Counter(saved.late)
        self.directory = Directory(self._settings, names)
        self._hold(keys, values)

    def _hold(self, keys: Ints, values: Floats) -> None:
        """Makes these the open cells, with room for more."""
        book, count = self._book, len(keys)
        if not 2 * count < len(book.keys) <= 1024 * (count + _LEAST_ROOM):
            room = 2 * count + _LEAST_ROOM
            book = book._replace(keys=np.empty((room, 5), np.int64), values=np.empty((room, 3)))
        book.keys[:count], book.values[:count], book.marks[CELLS] = keys, values, count
        book.latest_cell[:] = -1
        book.latest_cell[book.keys[:count, SYMBOL]] = np.arange(count)
        self._book = book

    def _in_hours(self, ts: Ints, span: int) -> Codes | Outcome:
        """A bar's close counts if the bar starts or ends in trading hours."""
        if self.hours is None or span > DAY:
            return Outcome.USED
        if span == DAY and self.grid.length >= DAY:
            return self.hours.judge(starts_of(self.days, dates_of(self.days, ts)))
        outcomes = self.hours.judge(ts)
        return np.minimum(outcomes, self.hours.judge(ts - span)) if span else outcomes

    def _batch(self, ticks: Ticks, source: int | Indices) -> TickColumns:
        ts = frozen(ticks.ts, np.int64)
        batch = TickColumns(
            ts,
            frozen(ticks.symbol, np.int32),
            frozen(ticks.value, np.float64),
            frozen(ticks.kind, np.uint8),
            frozen(source, np.int32),
            frozen(self._in_hours(ts, ticks.span), np.uint8),
            frozen(() if ticks.ids is None else ticks.ids, np.int64),
        )
        # The compiled loop checks no bounds.
        whole = len(batch.symbol) == len(batch.value) == len(ts) and len(batch.ids) in (0, len(ts))
        if not (whole and all(len(column) in (1, len(ts)) for column in batch[:-1])):
            raise ValueError("the columns of a batch of ticks differ in length")
        if batch.source.min(initial=0) < 0:
            raise ValueError("sources are numbered from 0")
        known, needed = len(self.watermarks.run), int(batch.source.max(initial=0)) + 1
        if needed > known:
            self.watermarks = refilled(new_watermarks(needed), self.watermarks, np.arange(known))
        return batch


def _time(ts: np.int64) -> int | None:
    return None if ts == NO_TIME else int(ts)
