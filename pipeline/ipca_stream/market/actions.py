"""Corporate actions that wait for their ex-date.

Just before that date's first bar, a symbol's last price is put in the terms of the new shares, and
its column takes its new name. An action may be announced any number of times, and acts once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any, NamedTuple

from ipca_stream.market.grid import Grid, dates_of, starts_of
from ipca_stream.ticks.actions import Action

MOST_WAITING = 5_000_000
_PARTS = ("dividend", "split", "new_symbol")
_EPOCH = date(1970, 1, 1).toordinal()
Saved = tuple[
    int, str, str, float | str | None
]  # when, symbol, part, and its value or None if done


class Due(NamedTuple):
    """One date's actions, by the names that the symbols had before it."""

    day: date
    dividends: dict[str, float]
    splits: dict[str, float]
    new_names: dict[str, str]


class WaitingActions:
    """`last_end` gives the end of a symbol's latest bar, or None if it has no column."""

    def __init__(self, days: Callable[[], Grid], last_end: Callable[[str], int | None]) -> None:
        self.next: int | None = None  # when the first of them is due
        self._days, self._last_end = days, last_end
        self._waiting: dict[int, dict[tuple[str, str], Any]] = defaultdict(dict)
        # Those whose symbol has not ticked since, so that nothing else shows that they have acted.
        self._done: set[tuple[int, str, str]] = set()
        self._count = 0

    def add(self, action: Action) -> bool:
        """False if it comes too late to act."""
        start = int(starts_of(self._days(), action.date.toordinal() - _EPOCH))
        if self._has_ticked(action.symbol, start) or self._count >= MOST_WAITING:
            return False
        for part in _PARTS:
            value = getattr(action, part)
            if value is not None and (start, action.symbol, part) not in self._done:
                self._wait(start, action.symbol, part, value)
        return True

    def take(self) -> Due:
        """Those that are due next."""
        assert self.next is not None
        start, parts = self.next, self._waiting.pop(self.next)
        self.next, self._count = min(self._waiting, default=None), self._count - len(parts)
        self._done = {x for x in self._done if not self._has_ticked(x[1], x[0], otherwise=True)}
        self._done |= {(start, *key) for key in parts}
        dividends, splits, new_names = (
            {symbol: x for (symbol, kind), x in sorted(parts.items()) if kind == part}
            for part in _PARTS
        )
        new_names = {
            old: new
            for old, new in new_names.items()
            if old != new and self._last_end(old) is not None and not self._has_ticked(new, start)
        }
        # A split on the day of a new ticker may be listed under either name.
        old_names = {new: old for old, new in new_names.items() if new not in new_names}
        by_old_name = ({old_names.get(k, k): v for k, v in x.items()} for x in (dividends, splits))
        day = date.fromordinal(_EPOCH + int(dates_of(self._days(), start)))
        return Due(
            day,
            next(by_old_name),
            next(by_old_name),
            {old: new for new, old in _inverse(new_names).items()},
        )

    def save(self) -> list[Saved]:
        waiting = ((at, *key, x) for at, parts in self._waiting.items() for key, x in parts.items())
        return [*sorted(waiting), *((*key, None) for key in sorted(self._done))]

    def load(self, saved: Iterable[Saved]) -> None:
        for start, symbol, part, value in saved:
            if value is None:
                self._done.add((start, symbol, part))
            else:
                self._wait(start, symbol, part, value)

    def _wait(self, start: int, symbol: str, part: str, value: float | str) -> None:
        self._count += (symbol, part) not in self._waiting[start]
        self._waiting[start][symbol, part] = value
        self.next = start if self.next is None else min(self.next, start)

    def _has_ticked(self, symbol: str, since: int, otherwise: bool = False) -> bool:
        end = self._last_end(symbol)
        return otherwise if end is None else end > since


def _inverse(names: dict[str, str]) -> dict[str, str]:
    """Where two symbols merge into one name, the first by name goes on."""
    return {new: old for old, new in reversed(names.items())}
