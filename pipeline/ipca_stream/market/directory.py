"""Numbers for the symbols that have ticked, in order of arrival."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from ipca_stream.core.arrays import Indices
from ipca_stream.settings.market import SYMBOL_LIMIT, MarketSettings
from ipca_stream.ticks.verdict import Outcome

# In a look-up table, a negative entry is minus the Outcome of that symbol's ticks, or this:
UNKNOWN = -100


class Directory:
    def __init__(self, settings: MarketSettings, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self._listed = frozenset(settings.symbols)
        self._limit = settings.max_symbols
        self._numbers = {name: place for place, name in enumerate(names) if self.is_listed(name)}
        self._asked: Sequence[str] = ()
        self._table = np.zeros(0, np.int32)

    def look_up(self, names: Sequence[str]) -> Indices:
        """The table for a batch's names. It is kept while the same list comes back, or grows."""
        known = len(self._table) if names is self._asked else 0
        if known < len(names) or names is not self._asked:
            fresh = np.fromiter(map(self._numbers.get, names[known:], repeat(UNKNOWN)), np.int32)
            self._asked, self._table = names, np.concatenate([self._table[:known], fresh])
        return self._table

    def forget_refusals(self) -> None:
        """So that a name which found no room asks again."""
        if len(self.names) >= self._limit:
            self._table[self._table == -Outcome.SYMBOL_LIMIT] = UNKNOWN

    def lacks_room_for(self, name: str) -> bool:
        return len(self.names) >= self._limit and name not in self._numbers and self.is_listed(name)

    def admit(self, name: str) -> int:
        """The table's entry for an unknown name. Only a sound tick earns a symbol its place."""
        if name not in self._numbers:
            if not self.is_listed(name):
                return -Outcome.UNLISTED
            if len(self.names) >= self._limit:
                return -Outcome.SYMBOL_LIMIT
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]

    def reserve(self, name: str) -> bool:
        """Makes sure of a place for the new name of a symbol that has one. False if it is full."""
        if name not in self.names:
            if len(self.names) >= SYMBOL_LIMIT:
                return False
            self._numbers |= {name: len(self.names)} if self.is_listed(name) else {}
            self.names.append(name)
            self._asked = ()
        return True

    def is_listed(self, name: str) -> bool:
        return not self._listed or name in self._listed
