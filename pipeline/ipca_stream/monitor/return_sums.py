"""Each symbol's returns, in memory that does not grow with time."""

from collections.abc import Sequence
from math import isnan
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ipca_stream.core.arrays import Codes, Floats, Indices, Ints
from ipca_stream.core.compiled import kernel
from ipca_stream.engine.output import Bars
from ipca_stream.model.status import Status
from ipca_stream.monitor.steps import PATH_POINTS, Steps, halve

PARTS = ("market", "others", "residual", "overnight", "warm_up")  # they add up to the return
RECENT_ROWS = 256
LAST_BARS = 128
DEPARTED_KEPT = 1000  # symbols that have left the universe
_MARKET, _OTHERS, _RESIDUAL, _OVERNIGHT, _WARM_UP = range(len(PARTS))
_OPEN = int(Status.OPEN)

_Table = NDArray[np.float32]  # (parts, times, symbols)


class _Rows(NamedTuple):
    starts: Ints
    symbol: Indices
    status: Codes
    ret: Floats
    market: Floats
    residual: Floats


class _Tables(NamedTuple):
    paths: _Table  # by step, in PARTS
    # Two rings of returns and residuals.
    recent: _Table  # bars summed as the model sums them for learning; only those with a residual
    last: _Table  # single bars


class ReturnSums:
    """One column a symbol. Bars are numbered by `steps`, which the caller moves on."""

    def __init__(self, steps: Steps) -> None:
        self.names: list[str] = []  # sorted, with those that have left
        self._steps = steps
        self._columns: dict[str, int] = {}
        self._given: Sequence[str] = ()
        self._places = self._columns_of(())
        shapes = (len(PARTS), PATH_POINTS), (2, RECENT_ROWS), (2, LAST_BARS)
        self._tables = _Tables._make(np.zeros((*shape, 0), np.float32) for shape in shapes)
        self._shuffled: tuple[list[str], Ints] | None = None

    def add(self, bars: Bars, first: int, last: int, bars_per_row: int) -> None:
        """Takes `bars[first:last]`, which are the latest that `steps` has counted."""
        if bars.names is not self._given:
            self._make_room(bars.names)
        starts, parts = bars.starts[first : last + 1], bars.parts
        rows = _Rows(starts, bars.symbol, bars.status, bars.ret, parts.market, parts.residual)
        before = self._steps.bars - (last - first)
        _enter(rows, self._places, self._tables, before, self._steps.length, bars_per_row)

    def halve(self) -> None:
        halve(self._tables.paths)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._columns

    def path(self, symbol: str) -> Floats:
        """(PARTS, times): each part's running sum."""
        return self._steps.running_sum(self._tables.paths[:, :, self._columns[symbol]])

    def between(self, symbol: str, first: int, last: int) -> Floats:
        """(2, bars): returns and residuals, of bars that are among the LAST_BARS."""
        cells = self._tables.last[:, :, self._columns[symbol]]
        return cells[:, np.arange(first, last) % LAST_BARS].astype(np.float64)

    def busiest(self, count: int) -> list[str]:
        """The symbols that moved in most of the recent rows, with a fair sample of those tied."""
        if self._shuffled is None:
            names = sorted(self.names, key=lambda name: crc32(name.encode()))
            self._shuffled = names, self._columns_of(names)
        names, columns = self._shuffled
        moves = (self._tables.recent[0] != 0).sum(axis=0, dtype=np.int16)[columns]
        # Coarse grades, so that the choice does not change with every bar.
        grades = np.ceil(4 * moves / moves.max(initial=1))
        return [names[place] for place in np.argsort(-grades, kind="stable")[:count]]

    def recent(self, symbols: Sequence[str]) -> Floats:
        """(2, rows, symbols): returns and residuals, in no order, where any of them moved."""
        cells = self._tables.recent[:, :, self._columns_of(symbols)]
        return cells[:, cells[0].any(axis=1)].astype(np.float64)

    def _make_room(self, names: Sequence[str]) -> None:
        newcomers = [name for name in names if name not in self._columns]
        if len(self._columns) + len(newcomers) > self._tables.paths.shape[2]:
            present = set(names)
            departed = [name for name in self._columns if name not in present][-DEPARTED_KEPT:]
            kept = departed + [name for name in names if name in self._columns]
            count, columns = len(kept) + len(newcomers), self._columns_of(kept)
            width = count + count // 8 + 8  # spare columns make such moves rare
            self._tables = _Tables._make(_moved(x, columns, width) for x in self._tables)
            self._columns = {name: column for column, name in enumerate(kept)}
        for name in newcomers:
            self._columns[name] = len(self._columns)
        self._given, self._places = names, self._columns_of(names)
        self.names, self._shuffled = sorted(self._columns), None

    def _columns_of(self, names: Sequence[str]) -> Ints:
        return np.array([self._columns[name] for name in names], np.int64)


@kernel
def _enter(
    rows: _Rows, places: Ints, tables: _Tables, first_bar: int, step: int, bars_per_row: int
) -> None:
    paths, recent, last = tables
    for bar in range(len(rows.starts) - 1):
        number = first_bar + bar
        point, slot = number // step, number % last.shape[1]
        ring = number // bars_per_row % recent.shape[1]
        for column in range(last.shape[2]):
            last[0, slot, column] = last[1, slot, column] = 0
        if number % bars_per_row == 0:
            for column in range(recent.shape[2]):
                recent[0, ring, column] = recent[1, ring, column] = 0
        for row in range(rows.starts[bar], rows.starts[bar + 1]):
            column, ret, residual = places[rows.symbol[row]], rows.ret[row], rows.residual[row]
            if isnan(ret):
                continue
            last[0, slot, column] = ret
            if isnan(residual):
                paths[_OVERNIGHT if rows.status[row] == _OPEN else _WARM_UP, point, column] += ret
                continue
            last[1, slot, column] = residual
            paths[_MARKET, point, column] += rows.market[row]
            paths[_OTHERS, point, column] += ret - residual - rows.market[row]
            paths[_RESIDUAL, point, column] += residual
            recent[0, ring, column] += ret
            recent[1, ring, column] += residual


def _moved(cells: _Table, columns: Ints, width: int) -> _Table:
    moved = np.zeros((*cells.shape[:2], width), np.float32)
    moved[:, :, : len(columns)] = cells[:, :, columns]
    return moved
