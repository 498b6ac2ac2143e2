"""The time axis of every path: all the bars so far, in steps that double whenever they run out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipca_stream.core.arrays import Floats, Ints

PATH_POINTS = 256


class Steps:
    def __init__(self) -> None:
        self.bars = 0
        self.length = 1  # of a step, in bars
        self._stamps = np.zeros(1 + PATH_POINTS, np.int64)  # the first bar's, then each step's last

    def lack_room_for(self, bars: int) -> bool:
        return self.bars + bars > self.length * PATH_POINTS

    def double(self) -> None:
        """Every table that goes by these steps must be halved with it."""
        self._stamps[1 : 1 + PATH_POINTS // 2] = self._stamps[2::2]
        self.length *= 2

    def add(self, stamps: Ints) -> Ints:
        """Counts these bars, and gives the step of each."""
        if not self.bars:
            self._stamps[0] = stamps[0]
        points = np.arange(self.bars, self.bars + len(stamps)) // self.length
        self._stamps[1 + points] = stamps  # of several in a step, numpy keeps the last
        self.bars += len(stamps)
        return points

    def times(self) -> tuple[Ints, Ints]:
        """The count of bars and the stamp, at the start and then at the end of each step."""
        count = self._count + 1
        return np.minimum(np.arange(count) * self.length, self.bars), self._stamps[:count]

    def running_sum(self, sums: NDArray[Any]) -> Floats:
        """Of (…, PATH_POINTS) sums by step: their total at each of `times`."""
        totals = np.zeros((*sums.shape[:-1], self._count + 1))
        np.cumsum(sums[..., : self._count], axis=-1, dtype=np.float64, out=totals[..., 1:])
        return totals

    @property
    def _count(self) -> int:
        return -(-self.bars // self.length)


def halve(table: NDArray[Any]) -> None:
    """Adds up neighbouring steps of a (…, PATH_POINTS, columns) table."""
    table[..., : PATH_POINTS // 2, :] = table[..., 0::2, :] + table[..., 1::2, :]
    table[..., PATH_POINTS // 2 :, :] = 0
