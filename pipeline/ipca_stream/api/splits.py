"""Finding the returns that look like splits, in a replay that has no corporate actions."""

from typing import TYPE_CHECKING

import numpy as np

from ipca_stream.core.durations import DAY
from ipca_stream.files.table import listed
from ipca_stream.model.status import Status

if TYPE_CHECKING:
    from ipca_stream.engine.output import Bars

_USUAL = [
    (3, 2),
    (5, 2),
    *((new, 1) for new in (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100)),
]
_RATIOS = _USUAL + [(old, new) for new, old in _USUAL]  # new shares, for old ones
_RETURNS = -np.log([new / old for new, old in _RATIOS])
_TOLERANCE = 0.05  # for the day's own move
_SHOWN = 12


class SplitWatch:
    def __init__(self) -> None:
        self._count = 0
        self._first: list[str] = []

    def add(self, bars: "Bars") -> None:
        """A split falls between two days, or two sessions."""
        rows = np.flatnonzero(np.abs(bars.ret) > np.abs(_RETURNS).min() - _TOLERANCE)
        rows = rows if bars.date is not None else rows[bars.status[rows] == Status.OPEN]
        misses = np.abs(bars.ret[rows, None] - _RETURNS)
        rows, ratios = (x[misses.min(axis=1) < _TOLERANCE] for x in (rows, misses.argmin(axis=1)))
        self._count += len(rows)
        for row, ratio in zip(rows[: _SHOWN - len(self._first)], ratios, strict=False):
            bar = bars.starts.searchsorted(row, "right") - 1
            day = (bars.ts[bar] - 1) // DAY if bars.date is None else bars.date[bar]
            new, old = _RATIOS[ratio]
            name = bars.names[bars.symbol[row]]
            self._first.append(f"{name} {new}-for-{old} on {np.datetime64(int(day), 'D')}")

    def advice(self) -> list[str]:
        more = f" and {self._count - _SHOWN:,} more" * (self._count > _SHOWN)
        found = listed(self._first, _SHOWN) + more
        return [f"These returns look like splits; if they are, give them in --actions: {found}."][
            : self._count
        ]
