"""What the model gives for each cell.

A float that is added to both records here, and written in `filter/`, reaches every output: the
Python results, files and messages.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Codes, Floats, Ints


class Parts(NamedTuple):
    """(bars, symbols) each, and NaN where there is no value. The order is that of the output."""

    systematic: Floats
    residual: Floats
    market: Floats
    zscore: Floats


class Results(NamedTuple):
    parts: Parts
    status: Codes
    factors: Floats  # (bars, k or more): each bar's factor returns. With no rows, none are kept


_NO_FACTORS = np.zeros((0, 0))


def new_results(bars: int, symbols: int, factors: Floats = _NO_FACTORS) -> Results:
    shape = bars, symbols
    parts = Parts._make([np.empty(shape) for _ in Parts._fields])
    return Results(parts, np.empty(shape, np.uint8), factors)


@dataclass(slots=True)
class FilterResult:
    """Arrays in the shape of the returns. NaN marks no trade, or no model for the symbol yet."""

    systematic: Floats
    residual: Floats
    market: Floats
    zscore: Floats
    status: Codes  # values of `Status`
    k: Ints  # one a row
    model: Ints  # one a row: the refit that was used; 0 during the warm-up
