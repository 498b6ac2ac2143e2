"""What can become of a tick, and the test of whether it is sound."""

from enum import IntEnum
from math import inf
from typing import Any

from ipca_stream.ticks.batch import EARLIEST, LATEST, Kind

LONGEST_SYMBOL = 256
LARGEST_RETURN = 1e4  # no two floats are further apart than this, as a log return


class Outcome(IntEnum):
    USED = 0
    HEARTBEAT = 1
    LATE = 2  # counted towards the first open bar
    LATE_DROPPED = 3
    BEFORE_STATE = 4  # its bar was closed before the loaded state was saved
    UNLISTED = 5
    OUT_OF_HOURS = 6
    LEFT_OUT = 7  # by `where`
    REPEATED = 8  # its id has come before
    ACTION = 9  # a corporate action, and no tick
    # From here on the tick is at fault, and is rejected.
    BAD_STAMP = 10
    BAD_SYMBOL = 11
    BAD_PRICE = 12
    BAD_RETURN = 13
    SYMBOL_LIMIT = 14
    # These are found in a message, before the engine sees its ticks.
    TOMBSTONE = 15
    MALFORMED = 16
    WRONG_TYPE = 17
    TOO_LARGE = 18
    FUTURE_STAMP = 19
    BAD_ACTION = 20


FIRST_REJECTION = Outcome.BAD_STAMP
OUTCOMES = tuple(outcome.name.lower() for outcome in Outcome)  # as users see them
REJECTIONS = OUTCOMES[FIRST_REJECTION:]

# Compiled code takes plain numbers.
_PRICE, _RETURN, _IS_HEARTBEAT = int(Kind.PRICE), int(Kind.RETURN), int(Kind.HEARTBEAT)
_HEARTBEAT, _BAD_STAMP = int(Outcome.HEARTBEAT), int(Outcome.BAD_STAMP)
_BAD_SYMBOL, _BAD_PRICE = int(Outcome.BAD_SYMBOL), int(Outcome.BAD_PRICE)
_BAD_RETURN = int(Outcome.BAD_RETURN)


def verdict(ts: Any, has_symbol: Any, value: Any, kind: Any) -> Any:
    """USED, HEARTBEAT or the tick's fault. `value` is a price or a log return.

    It has no branches, so it serves both whole columns and the engine's compiled loop. Each line
    overrules those above it.
    """
    outcome = _BAD_PRICE * (kind == _PRICE) * (1 - ((value > 0) & (value < inf)))
    outcome = outcome + _BAD_RETURN * (kind == _RETURN) * (1 - (abs(value) <= LARGEST_RETURN))
    outcome = outcome + (_BAD_SYMBOL - outcome) * (1 - has_symbol)
    outcome = outcome + (_HEARTBEAT - outcome) * (kind == _IS_HEARTBEAT)
    return outcome + (_BAD_STAMP - outcome) * ((ts < EARLIEST) | (ts >= LATEST))
