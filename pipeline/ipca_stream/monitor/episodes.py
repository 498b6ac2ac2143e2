"""The largest moves of single symbols, one for each episode, with the bars around it.

An episode is a symbol's moves, and its twins', within a few bars of each other. Its largest
stands for it.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.engine.output import Bars
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.return_sums import LAST_BARS, ReturnSums

SHOWN = 50
LEAST_ZSCORE = 3.0
EPISODE_BARS = 10
AROUND = 30  # bars on each side of a move
MOST_BARS_A_CALL = LAST_BARS - 2 * AROUND  # or the first bars around a move would be gone
_TWINS_SHOWN = 3

Measure = Literal["zscore", "residual"]
MEASURES: tuple[Measure, ...] = get_args(Measure)


class CloseUp(NamedTuple):
    first_bar: int
    stamps: Ints
    cells: dict[str, Floats]  # (2, bars) of returns and residuals: the symbol's, then its twins'


@dataclass(slots=True, eq=False)
class Move:
    bar: int  # bars before it in the timeline
    ms: int
    symbol: str
    family: list[str]  # itself and its twins
    zscore: float
    ret: float
    residual: float
    close_up: CloseUp | None = None  # once the bars after it have come


class _Ranking:
    def __init__(self, measure: Measure, moves: Iterable[Move] = ()) -> None:
        self.moves: list[Move] = []  # the largest first
        self._measure = measure
        for move in moves:
            self.offer(move)

    @property
    def floor(self) -> float:
        return self._size(self.moves[-1]) if len(self.moves) == SHOWN else 0.0

    def offer(self, move: Move) -> None:
        same = [
            other
            for other in self.moves
            if abs(other.bar - move.bar) <= EPISODE_BARS and other.symbol in move.family
        ]
        if all(self._size(move) > self._size(other) for other in same):
            for other in same:
                self.moves.remove(other)
            insort(self.moves, move, key=lambda each: -self._size(each))
            del self.moves[SHOWN:]

    def _size(self, move: Move) -> float:
        return abs(move.zscore if self._measure == "zscore" else move.residual)


class Episodes:
    def __init__(self, sums: ReturnSums) -> None:
        # If set, the lists cover between once and twice this many of the latest bars.
        self.memory: int | None = None
        self.since = 0  # the first bar that the lists cover
        self._sums = sums
        self._bars = self._newer_since = 0
        self._stamps = np.zeros(LAST_BARS, np.int64)  # a ring
        self._older, self._newer = _rankings(), _rankings()
        self._families: dict[str, list[str]] = {}
        self._unfinished: list[Move] = []

    def follow(self, model: FactorModel) -> None:
        self._families = {}
        for follower, leader in model.followers.items():
            if leader is not None:
                pair = (self._families.get(str(x), [str(x)]) for x in (leader, follower))
                family = [symbol for half in pair for symbol in half]
                self._families |= dict.fromkeys(family, family)

    def add(self, bars: Bars, first: int, stamps: Ints) -> None:
        """Takes a bar for each stamp, from `first` on, once `sums` has them."""
        if self.memory and self._bars - self._newer_since >= self.memory:
            self._older, self._newer = self._newer, _rankings()
            self.since, self._newer_since = self._newer_since, self._bars
        start, end = bars.starts[first], bars.starts[first + len(stamps)]
        loud = start + np.flatnonzero(np.abs(bars.parts.zscore[start:end]) >= LEAST_ZSCORE)
        for measure, ranking in self._newer.items() if len(loud) else ():
            sizes = np.abs(getattr(bars.parts, measure)[loud])
            for place in np.argsort(-sizes, kind="stable"):
                if sizes[place] <= ranking.floor:
                    break
                bar = int(bars.starts.searchsorted(loud[place], "right")) - 1 - first
                move = self._move(bars, loud[place], self._bars + bar, int(stamps[bar]))
                ranking.offer(move)
                self._unfinished.append(move)
        self._stamps[np.arange(self._bars, self._bars + len(stamps)) % LAST_BARS] = stamps
        self._bars += len(stamps)
        for move in self._unfinished:
            if move.bar + AROUND < self._bars:
                move.close_up = self.close_up(move)
        self._unfinished = [move for move in self._unfinished if move.close_up is None]

    def largest(self, measure: Measure) -> list[Move]:
        return _Ranking(measure, self._older[measure].moves + self._newer[measure].moves).moves

    def close_up(self, move: Move) -> CloseUp:
        if move.close_up:
            return move.close_up
        first, last = max(move.bar - AROUND, 0), min(move.bar + AROUND + 1, self._bars)
        symbols = [x for x in dict.fromkeys([move.symbol, *move.family]) if x in self._sums]
        cells = {x: self._sums.between(x, first, last) for x in symbols[: 1 + _TWINS_SHOWN]}
        return CloseUp(first, self._stamps[np.arange(first, last) % LAST_BARS], cells)

    def _move(self, bars: Bars, row: int, bar: int, ms: int) -> Move:
        symbol, parts = bars.names[bars.symbol[row]], bars.parts
        values = (float(column[row]) for column in (parts.zscore, bars.ret, parts.residual))
        zscore, ret, residual = values
        return Move(bar, ms, symbol, self._families.get(symbol, [symbol]), zscore, ret, residual)


def _rankings() -> dict[Measure, _Ranking]:
    return {measure: _Ranking(measure) for measure in MEASURES}
