"""Dropping the prices that a later one in the same bar replaces.

The engine would do the same. Done by the thread that decoded the ticks, it saves handing
megabytes from one core's cache to the other's, and lets decoding run far ahead in little memory.
"""

from itertools import pairwise

import numpy as np

from ipca_stream.files.decoder import taken
from ipca_stream.market.ticks import EARLIEST, LATEST, Kind, Ticks
from ipca_stream.settings import Settings
from ipca_stream.settings.values import DAY

_WORTHWHILE = 4096  # ticks a bar


def can_thin(settings: Settings) -> bool:
    """Whether every sound tick will be used, in bars that are whole multiples from the epoch."""
    return not (settings.calendar or settings.symbols) and settings.bar_ns < DAY


def last_prices(ticks: Ticks, bar: int) -> Ticks:
    """Each symbol's last tick in each bar, if the ticks are dense, ordered and sound prices."""
    if ticks.kind is not Kind.PRICE or not len(ticks):
        return ticks
    first, last = int(ticks.ts[0]), int(ticks.ts[-1])
    bars = range(first // bar, last // bar + 1)
    if len(ticks) < len(bars) * max(_WORTHWHILE, 2 * len(ticks.names)):
        return ticks
    in_range = first >= EARLIEST and last < LATEST and ticks.symbol.min() >= 0
    if not (in_range and ticks.value.min() > 0 and ticks.value.max() < np.inf):
        return ticks
    edges = np.searchsorted(ticks.ts, np.arange(bars.start, bars.stop + 1) * bar).tolist()
    places = np.full((len(bars), len(ticks.names)), -1, np.int32)
    for row, (start, end) in zip(places, pairwise(edges), strict=True):
        # Of the places that go to one symbol, the last stays.
        row[ticks.symbol[start:end].astype(np.intp)] = np.arange(start, end, dtype=np.int32)
    return taken(ticks, np.sort(places[places >= 0]).astype(np.intp))
