"""Where bars begin and end. A bar covers `[end − length, end)`."""

from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ipca_stream.core.arrays import Indices, Ints
from ipca_stream.core.compiled import routine
from ipca_stream.core.durations import DAY, SECOND
from ipca_stream.ticks.batch import EARLIEST, LATEST

# Daily bars count from a Monday, so that a bar of 7d is a week.
_FIRST_DAY = EARLIEST // DAY - 7


class Grid(NamedTuple):
    length: int
    midnights: Ints  # the edges of daily bars, which follow clock changes; empty for shorter ones


def new_grid(length: int, timezone: str | None, head_start: int = 0) -> Grid:
    """Days begin `head_start` before midnight by the clock, where sessions open the eve before."""
    if length < DAY:
        return Grid(length, np.zeros(0, np.int64))
    return Grid(length, _midnights(timezone, length // DAY, head_start))


@cache
def _midnights(timezone: str | None, stride: int, head_start: int) -> Ints:
    days = np.arange(_FIRST_DAY, LATEST // DAY + 2 * stride + 2, stride)
    if timezone is None:
        return np.minimum(days, np.iinfo(np.int64).max // DAY) * DAY
    epoch = datetime(1970, 1, 1, tzinfo=ZoneInfo(timezone)) - timedelta(0, head_start // SECOND)
    seconds = np.array([(epoch + timedelta(day)).timestamp() for day in days.tolist()], np.int64)
    return np.minimum(seconds, np.iinfo(np.int64).max // SECOND) * SECOND


@routine
def bar_around(grid: Grid, ts: int) -> tuple[int, int]:
    """The start and the end of the bar that holds `ts`."""
    ts = min(max(ts, EARLIEST), LATEST)
    if not len(grid.midnights):
        start = ts // grid.length * grid.length
        return start, start + grid.length
    place = min((ts - grid.midnights[0]) // grid.length, len(grid.midnights) - 2)
    while grid.midnights[place] > ts:
        place -= 1
    while grid.midnights[place + 1] <= ts:
        place += 1
    return grid.midnights[place], grid.midnights[place + 1]


def bar_starts(grid: Grid, ts: Ints) -> Ints:
    ts = np.clip(ts, EARLIEST, LATEST)
    if len(grid.midnights):
        return grid.midnights[np.searchsorted(grid.midnights, ts, "right") - 1]
    return ts // grid.length * grid.length


def first_days(grid: Grid, ends: Ints) -> Indices | None:
    """The local date on which each daily bar begins, in days since 1970."""
    if not len(grid.midnights):
        return None
    places = np.searchsorted(grid.midnights, ends) - 1
    return (_FIRST_DAY + places * (grid.length // DAY)).astype(np.int32)


def dates_of(grid: Grid, ts: Any) -> Any:
    """For a grid of single days: the date of each stamp, in days since 1970."""
    return _FIRST_DAY + np.searchsorted(grid.midnights, ts, "right") - 1


def starts_of(grid: Grid, dates: Any) -> Any:
    """For a grid of single days: when each date begins."""
    return grid.midnights[np.clip(dates - _FIRST_DAY, 0, len(grid.midnights) - 1)]


def starts_between(grid: Grid, one: int, other: int) -> Ints:
    """The starts of the daily bars that lie between those that begin on these two dates."""
    first, last = ((day - _FIRST_DAY) // (grid.length // DAY) for day in (one, other))
    return grid.midnights[first + 1 : last]
