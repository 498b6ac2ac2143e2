"""Leaving out the prices that no bar can use.

Of a symbol's prices within a *grain*, a stretch of time that divides every bar and ends where
sessions do, only the last matters. It stays as a tick that counts the others. Thinning twice
changes nothing, so pieces of the input may be thinned apart and in any order.
"""

from dataclasses import replace
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from ipca_stream.core.arrays import Codes, Floats, Indices, Ints
from ipca_stream.core.compiled import frozen, kernel, routine
from ipca_stream.core.durations import MINUTE
from ipca_stream.market.calendar import CLOSING_PRINTS
from ipca_stream.ticks.batch import Kind, Ticks, chosen_ticks
from ipca_stream.ticks.verdict import Outcome, verdict

_CLOSES = 5 * MINUTE  # every exchange closes at a multiple of this
_PRICE = int(Kind.PRICE)
# Columns of a symbol's latest grain.
_START, _END, _STAMP, _KEPT = range(4)
_verdict = routine(verdict)


class Grain(NamedTuple):
    length: int
    # A daily bar with a calendar takes the prints just after the close, so those stay apart.
    keep_closes: bool


def grain_for(bar: int, keep_closes: bool) -> Grain:
    return Grain(gcd(bar, MINUTE), keep_closes)


def thinned(ticks: Ticks, grain: Grain) -> Ticks:
    """Bad ticks are merged by their fault. Whatever needs its neighbours keeps them."""
    if ticks.ids is not None or np.max(ticks.kind, initial=0) > Kind.RETURN:
        return ticks
    kept, counts = np.empty((2, len(ticks)), np.int64)
    columns = (
        frozen(ticks.ts, np.int64),
        frozen(ticks.symbol, np.int32),
        frozen(ticks.value, np.float64),
        frozen(ticks.kind, np.uint8),
        frozen(() if ticks.counts is None else ticks.counts, np.int64),
    )
    latest, faults = np.zeros((len(ticks.names), 4), np.int64), np.full(len(Outcome), -1)
    count = _thin(*columns, grain, latest, faults, kept, counts)
    return replace(chosen_ticks(ticks, kept[:count]), counts=counts[:count].copy())


@kernel
def _thin(
    ts: Ints,
    symbol: Indices,
    value: Floats,
    kind: Codes,
    weights: Ints,
    grain: Grain,
    latest: Ints,
    faults: Ints,
    kept: Ints,
    counts: Ints,
) -> int:
    """Fills `kept` with places of ticks, and `counts` with how many each stands for."""
    size, kinds, weighted = 0, len(kind) > 1, len(weights) > 0
    for n in range(len(ts)):
        stamp, weight = ts[n], weights[n] if weighted else 1
        place: Any = np.uint32(symbol[n])
        is_price = kind[n * kinds] == _PRICE
        if (
            place < len(latest)
            and latest[place, _START] <= stamp < latest[place, _END]
            and 0 < value[n] < np.inf
            and is_price
        ):
            into = np.uint64(latest[place, _KEPT])
            counts[into] += weight
            if stamp >= latest[place, _STAMP]:
                latest[place, _STAMP], kept[into] = stamp, n
            continue
        fault = _verdict(stamp, place < len(latest), value[n], kind[n * kinds])
        if fault and faults[fault] >= 0:
            counts[faults[fault]] += weight
            continue
        if fault:
            faults[fault] = size
        elif is_price:
            latest[place, _START], latest[place, _END] = _grain_around(stamp, grain)
            latest[place, _STAMP], latest[place, _KEPT] = stamp, size
        kept[size], counts[size] = n, weight
        size += 1
    return size


@routine
def _grain_around(ts: int, grain: Grain) -> tuple[int, int]:
    start = ts // grain.length * grain.length
    end = start + grain.length
    if grain.keep_closes:
        close = ts // _CLOSES * _CLOSES
        for edge in (close + 1, close + CLOSING_PRINTS):
            start, end = (max(start, edge), end) if edge <= ts else (start, min(end, edge))
    return start, end
