"""A batch of ticks, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import filterfalse, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ipca_stream.core.arrays import Codes, Flags, Floats, Indices, Ints

if TYPE_CHECKING:
    from ipca_stream.ticks.actions import Action

NO_TIME = NO_ID = int(np.iinfo(np.int64).min)
# Epoch nanoseconds of the years 1900 and 2200: a stamp outside them is a mistake.
EARLIEST, LATEST = -2_208_988_800 * 10**9, 7_258_118_400 * 10**9


class Kind(IntEnum):
    PRICE = 0
    RETURN = 1
    HEARTBEAT = 2  # moves its source's watermark; symbol and value are ignored
    # These are found in files. Each needs the price before it, and never reaches the engine.
    UNTRADED = 3  # the close of a bar with no volume
    SPLIT = 4
    DIVIDEND = 5


@dataclass(frozen=True, slots=True)
class Ticks:
    """Equal-length columns. Bad values may stay in: the engine rejects them one by one."""

    ts: Ints  # epoch nanoseconds; NO_TIME where missing
    symbol: Indices  # places in `names`; -1 where missing
    names: Sequence[str]
    value: Floats  # a price or a return; NaN where missing
    kind: Kind | Codes = Kind.PRICE
    # If `columns` names one: a sequence number as it is, other text as a negative code, or NO_ID.
    ids: Ints | None = None
    counts: Ints | None = None  # once they are thinned, how many ticks each stands for
    span: int = 0  # if they are bars' closes, how long before its stamp each bar began
    actions: Sequence["Action"] = ()  # announced with these ticks

    def __len__(self) -> int:
        return len(self.ts)


# The fields that may hold an array, each with the value that None stands for.
_COLUMNS = {"ts": 0, "symbol": 0, "value": 0, "kind": 0, "ids": NO_ID, "counts": 1}


def no_ticks() -> Ticks:
    return Ticks(np.zeros(0, np.int64), np.zeros(0, np.int32), (), np.zeros(0))


def are_placed(ticks: Ticks) -> Flags:
    """Which ticks have a symbol and a possible stamp."""
    return (ticks.ts >= EARLIEST) & (ticks.ts < LATEST) & (ticks.symbol >= 0)


def chosen_ticks(ticks: Ticks, places: Ints | slice) -> Ticks:
    arrays = ((name, getattr(ticks, name)) for name in _COLUMNS)
    chosen: dict[str, Any] = {name: x[places] for name, x in arrays if isinstance(x, np.ndarray)}
    return replace(ticks, **chosen)


def runs_of(ticks: Ticks, keys: Ints) -> Iterator[tuple[int, Ticks]]:
    """Each stretch of equal keys, with its ticks. The first has the actions."""
    edges = [0, *(np.flatnonzero(np.diff(keys)) + 1).tolist(), len(keys)] if len(keys) else []
    for start, end in pairwise(edges):
        run = chosen_ticks(ticks, slice(start, end))
        yield int(keys[start]), replace(run, actions=()) if start else run


def joined_ticks(parts: Sequence[Ticks]) -> Ticks:
    """One batch after the other, under one list of names."""
    if len(parts) == 1:
        return parts[0]
    if any(part.names is not parts[0].names for part in parts):
        parts = list(map(SharedNames().adopt, parts))
    columns: dict[str, Any] = {}
    for name, absent in _COLUMNS.items():
        values = [getattr(part, name) for part in parts]
        if any(isinstance(x, np.ndarray) or x != values[0] for x in values):
            filled = (
                absent if x is None else np.uint8(x) if isinstance(x, Kind) else x for x in values
            )
            columns[name] = np.concatenate(list(map(np.broadcast_to, filled, map(len, parts))))
    return replace(parts[0], actions=[x for part in parts for x in part.actions], **columns)


def in_time_order(ticks: Ticks) -> Ticks:
    """Equal stamps keep their order."""
    ts = ticks.ts
    if not (ts[1:] < ts[:-1]).any():
        return ticks
    # numpy sorts plain numbers many times faster, so each stamp's leading bits carry its place.
    place_bits = len(ts).bit_length()
    keys = (ts - ts.min()).view(np.uint64)
    dropped = max(int(keys.max()).bit_length() + place_bits - 64, 0)
    keys = keys >> dropped << place_bits | np.arange(len(ts), dtype=np.uint64)
    keys.sort()
    order = (keys & (1 << place_bits) - 1).view(np.int64)
    return chosen_ticks(ticks, order[np.argsort(ts[order], kind="stable")] if dropped else order)


class SharedNames:
    """One list of names for batches that each came with their own."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._places: dict[str, int] = {}

    def numbers(self, names: Sequence[str]) -> Indices:
        """The place of each, and at the end −1, so that a missing symbol stays missing."""
        for name in filterfalse(self._places.__contains__, names):
            self._places[name] = len(self.names)
            self.names.append(name)
        return np.array([*map(self._places.__getitem__, names), -1], np.int32)

    def adopt(self, ticks: Ticks) -> Ticks:
        if ticks.names is self.names:
            return ticks
        return replace(ticks, symbol=self.numbers(ticks.names).take(ticks.symbol), names=self.names)
