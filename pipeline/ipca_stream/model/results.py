"""What the model gives for each cell.

A float that is added to both records here, and written in `filter/`, reaches every output: the
Python results, files and messages.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ipca_stream.core.arrays import Codes, Floats, Ints


class Parts(NamedTuple):
    """(bars, symbols) each, and NaN where there is no value. The order is that of the output."""

    systematic: Floats
    residual: Floats
    market: Floats
    zscore: Floats


class ByBar(NamedTuple):
    """It comes in as zeros. With no bars, none of this is kept."""

    factors: Floats  # (bars, k or more): the factor returns
    row: Ints  # how many rows were whole before the bar
    steps: Ints  # the length in bars for which it was learned; 0 if it was not


_NOT_KEPT = ByBar(np.zeros((0, 0)), np.zeros(0, np.int64), np.zeros(0, np.int64))


class Results(NamedTuple):
    parts: Parts
    status: Codes
    by_bar: ByBar


def new_results(bars: int, symbols: int, by_bar: ByBar = _NOT_KEPT) -> Results:
    shape = bars, symbols
    parts = Parts._make([np.empty(shape) for _ in Parts._fields])
    return Results(parts, np.empty(shape, np.uint8), by_bar)


@dataclass(slots=True)
class FilterResult:
    """Each in the shape and kind of the returns. NaN marks no trade, or no model for it yet."""

    systematic: Floats
    residual: Floats
    market: Floats
    zscore: Floats
    status: Codes  # values of `Status`
    k: Ints  # one a row
    model: Ints  # one a row: the refit that was used; 0 during the warm-up


class LabelledResult(FilterResult):
    """Makes each frame when it is first read, since that takes longer than filtering a row."""

    __slots__ = ("_arrays", "_as_frame")

    def __init__(self, arrays: FilterResult, as_frame: Callable[[Any], Any]) -> None:
        self._arrays, self._as_frame = arrays, as_frame
        self.k, self.model = arrays.k, arrays.model

    def __getattr__(self, name: str) -> Any:
        if name not in FilterResult.__slots__:
            raise AttributeError(name)
        setattr(self, name, frame := self._as_frame(getattr(self._arrays, name)))
        return frame

    def __reduce__(self) -> tuple[Any, ...]:
        return FilterResult, tuple(getattr(self, name) for name in FilterResult.__slots__)
