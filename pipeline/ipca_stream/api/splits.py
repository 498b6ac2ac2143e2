"""Returns that look like splits, or that show an announced split to be wrong."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from math import log
from typing import TYPE_CHECKING

import numpy as np

from ipca_stream.core.durations import DAY
from ipca_stream.core.errors import InputError
from ipca_stream.files.table import listed, printable
from ipca_stream.model.status import Status
from ipca_stream.ticks.actions import Action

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
    """`actions` are those announced so far, a list that may grow."""

    def __init__(self, actions: Sequence[Action] = ()) -> None:
        self._actions, self._known = actions, 0
        self._splits: dict[str, list[Action]] = defaultdict(list)
        self._count = 0
        self._first: list[str] = []

    def add(self, bars: "Bars") -> None:
        for action in self._actions[self._known :]:
            self._splits[action.symbol] += [action] * bool(action.split)
        self._known = len(self._actions)
        for row in np.flatnonzero(np.abs(bars.ret) > np.abs(_RETURNS).min() - _TOLERANCE).tolist():
            bar = bars.starts.searchsorted(row, "right") - 1
            days = (bars.ts[bar] - 1) // DAY if bars.date is None else bars.date[bar]
            day, name = date(1970, 1, 1) + timedelta(int(days)), bars.names[bars.symbol[row]]
            for action in self._splits.get(name, ()):
                _refuse_unseen(action, day, bars.ret[row])
            # A split falls between two days, or two sessions.
            misses = np.abs(bars.ret[row] - _RETURNS)
            if misses.min() < _TOLERANCE and (
                bars.date is not None or bars.status[row] == Status.OPEN
            ):
                new, old = _RATIOS[misses.argmin()]
                self._count += 1
                self._first += [f"{name} {new}-for-{old} on {day}"] * (self._count <= _SHOWN)

    def advice(self) -> list[str]:
        more = f" and {self._count - _SHOWN:,} more" * (self._count > _SHOWN)
        found = listed(self._first, _SHOWN) + more
        return [f"These returns look like splits; if they are, give them in --actions: {found}."][
            : self._count
        ]


def _refuse_unseen(action: Action, day: date, ret: float) -> None:
    """A split that the prices do not show leaves a return of its own size, or twice that."""
    size = log(action.split or 1)
    causes = {
        1: "they may be adjusted already, or the date may begin in another --timezone",
        -1: "its date may be wrong, or begin in another --timezone",
        2: "a split is the new shares for one old",
    }
    for times, cause in causes.items():
        if abs((day - action.date).days) <= 1 and abs(ret - times * size) < abs(size) / 5:
            raise InputError(
                f"the prices of {printable(action.symbol)} do not show its split of "
                f"{action.split:g} on {action.date}, and would move by {ret:+.2f}; {cause}"
            )
