"""Each symbol's returns, in memory that does not grow with time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ipca_stream.arrays import Floats, Ints
from ipca_stream.output import Bars

PATH_POINTS = 256
RECENT_ROWS = 256

Cells = NDArray[np.float32]  # (parts, times, symbols)


class Ledger:
    """Sums of the returns that have a residual, one column a symbol.

    Paths cover all the bars, in steps that double in length whenever they run out. The recent
    rows are a ring, with bars summed as the model sums them for learning.
    """

    def __init__(self) -> None:
        self.names: list[str] = []  # sorted
        self.bars = 0
        self._columns: dict[str, int] = {}
        self._given: Sequence[str] = ()
        self._places = self._sorted_places = self._columns_of(())
        self._paths: Cells = np.zeros((3, PATH_POINTS, 0), np.float32)
        self._stamps = np.zeros(PATH_POINTS, np.int64)
        self._step = 1
        self._recent: Cells = np.zeros((2, RECENT_ROWS, 0), np.float32)
        self._newest_row = 0

    def add(self, bars: Bars, stamps: Ints, bars_per_row: int) -> None:
        if bars.names is not self._given:
            self._make_room(bars.names)
        numbers = self.bars + np.arange(len(bars))
        self.bars += len(bars)
        filtered = np.flatnonzero(~np.isnan(bars.residual))
        bar = np.repeat(np.arange(len(bars)), np.diff(bars.starts))[filtered]
        column = self._places[bars.symbol[filtered]]
        market, systematic, residual = (
            part[filtered].astype(np.float32)
            for part in (bars.market, bars.systematic, bars.residual)
        )

        while self.bars > self._step * PATH_POINTS:
            self._double_step()
        steps = numbers // self._step
        self._stamps[steps] = stamps
        _add(self._paths, steps[bar], column, (market, systematic - market, residual))

        rows = numbers // bars_per_row
        self._turn_ring(int(rows[-1]))
        tail = slice(np.searchsorted(bar, np.searchsorted(rows, rows[-1] - RECENT_ROWS + 1)), None)
        parts = (systematic[tail] + residual[tail], residual[tail])
        _add(self._recent, (rows % RECENT_ROWS)[bar[tail]], column[tail], parts)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._columns

    def path_times(self) -> tuple[Ints, Ints]:
        """The count of bars and the stamp at the end of each step."""
        steps = -(-self.bars // self._step)
        return np.minimum(np.arange(1, steps + 1) * self._step, self.bars), self._stamps[:steps]

    def path(self, symbol: str) -> Floats:
        """(3, steps): the cumulative market part, other factors' part and residual."""
        steps = -(-self.bars // self._step)
        return np.cumsum(self._paths[:, :steps, self._columns[symbol]], axis=1, dtype=np.float64)

    def busiest(self, count: int) -> list[str]:
        """The symbols that moved in most of the recent rows."""
        moves = (self._recent[0] != 0).sum(axis=0, dtype=np.int16)[self._sorted_places]
        # Coarse grades, so that the choice does not change with every bar.
        grades = np.ceil(4 * moves / moves.max(initial=1))
        return [self.names[place] for place in np.argsort(-grades, kind="stable")[:count]]

    def recent(self, symbols: Sequence[str]) -> Floats:
        """(2, rows, symbols): returns and residuals, in no order, where any of them moved."""
        cells = self._recent[:, :, self._columns_of(symbols)]
        return cells[:, cells[0].any(axis=1)].astype(np.float64)

    def _make_room(self, names: Sequence[str]) -> None:
        newcomers = [name for name in names if name not in self._columns]
        if len(self._columns) + len(newcomers) > self._paths.shape[2]:
            stayers = {name: self._columns[name] for name in names if name in self._columns}
            width = len(names) + len(names) // 8 + 8  # spare columns make such moves rare
            self._paths = _moved(self._paths, list(stayers.values()), width)
            self._recent = _moved(self._recent, list(stayers.values()), width)
            self._columns = {name: column for column, name in enumerate(stayers)}
        for name in newcomers:
            self._columns[name] = len(self._columns)
        self._given, self.names = names, sorted(names)
        self._places, self._sorted_places = self._columns_of(names), self._columns_of(self.names)

    def _columns_of(self, names: Sequence[str]) -> Ints:
        return np.array([self._columns[name] for name in names], np.int64)

    def _double_step(self) -> None:
        half = PATH_POINTS // 2
        self._paths[:, :half] = self._paths[:, 0::2] + self._paths[:, 1::2]
        self._paths[:, half:] = 0
        self._stamps[:half] = self._stamps[1::2]
        self._step *= 2

    def _turn_ring(self, newest: int) -> None:
        entered = np.arange(max(self._newest_row, newest - RECENT_ROWS) + 1, newest + 1)
        self._recent[:, entered % RECENT_ROWS] = 0
        self._newest_row = newest


def _add(cells: Cells, time: Ints, column: Ints, parts: Sequence[NDArray[np.float32]]) -> None:
    places = time * cells.shape[2] + column
    for plane, part in zip(cells, parts, strict=True):
        np.add.at(plane.reshape(-1), places, part)


def _moved(cells: Cells, columns: list[int], width: int) -> Cells:
    moved = np.zeros((*cells.shape[:2], width), np.float32)
    moved[:, :, : len(columns)] = cells[:, :, columns]
    return moved
