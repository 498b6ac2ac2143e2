"""Corporate actions, as a file's row or as a message."""

import datetime
from math import inf

import msgspec

from ipca_stream.ticks.verdict import LONGEST_SYMBOL


class Action(msgspec.Struct, frozen=True, omit_defaults=True):
    """What happens to a symbol before the first trade of its ex-date."""

    date: datetime.date  # from Python 3.14 a bare `date` would mean this very field
    symbol: str
    split: float | None = None  # new shares for one old
    dividend: float | None = None  # for each old share, in the price's currency
    new_symbol: str | None = None

    def __post_init__(self) -> None:
        if (self.split, self.dividend, self.new_symbol) == (None, None, None):
            raise ValueError("an action needs a split, a dividend or a new_symbol")
        if self.split is not None and not 1e-6 <= self.split <= 1e6:
            raise ValueError("a split is the new shares for one old, such as 2 or 0.1")
        if self.dividend is not None and not 0 <= self.dividend < inf:
            raise ValueError("a dividend is an amount for each share, and cannot be negative")
        if not 1900 <= self.date.year < 2200:
            raise ValueError("the date must lie from 1900 to 2199")
        for name in (self.symbol, self.new_symbol):
            if name is not None and not (0 < len(name) <= LONGEST_SYMBOL and name == name.strip()):
                raise ValueError(f"a symbol has 1 to {LONGEST_SYMBOL} characters, and no padding")
