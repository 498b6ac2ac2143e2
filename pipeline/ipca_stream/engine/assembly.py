"""Gathers dense rows of results into `Bars`, which has a row only where a symbol ticked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Codes, Floats, Indices, Ints
from ipca_stream.core.compiled import kernel
from ipca_stream.engine.output import Bars
from ipca_stream.market.returns import Rows
from ipca_stream.model.results import Parts, Results

_LONGEST_GAP = int(np.iinfo(np.int32).max)


class Assembly(NamedTuple):
    k: Indices
    model: Indices
    starts: Ints
    factor_ids: Ints
    factor_returns: Floats
    symbol: Indices
    ret: Floats
    gap: Indices
    parts: Floats  # (parts, rows)
    status: Codes


def new_assembly(bars: int, most_rows: int, most_factors: int) -> Assembly:
    k, model = np.empty((2, bars), np.int32)
    symbol, gap = np.empty((2, most_rows), np.int32)
    ret, parts = np.empty(most_rows), np.empty((len(Parts._fields), most_rows))
    starts, status = np.zeros(bars + 1, np.int64), np.empty(most_rows, np.uint8)
    factors = np.zeros((bars, most_factors), np.int64), np.zeros((bars, most_factors))
    return Assembly(k, model, starts, *factors, symbol, ret, gap, parts, status)


@kernel
def gather(
    rows: Rows, results: Results, first: int, numbers: Ints, columns: Ints, out: Assembly
) -> None:
    """Appends the bars from `first` on, each with its symbols in the order of `numbers`."""
    at = out.starts[first]
    for t in range(len(rows.returns)):
        start = at
        for number in numbers:
            i = columns[number]
            if rows.gaps[t, i] >= 0:
                out.symbol[at], out.gap[at] = number, min(rows.gaps[t, i], _LONGEST_GAP)
                out.ret[at], out.status[at] = rows.returns[t, i], results.status[t, i]
                at += 1
        for place in range(len(results.parts)):
            part, gathered = results.parts[place][t], out.parts[place]
            for row in range(start, at):
                gathered[row] = part[columns[out.symbol[row]]]
        out.starts[first + t + 1] = at


def finished(
    out: Assembly, ts: Ints, date: Indices | None, late: Ints, names: Sequence[str]
) -> Bars:
    rows = slice(out.starts[-1])
    by_row = out.symbol[rows], out.ret[rows], out.gap[rows], Parts._make(out.parts[:, rows])
    by_bar = out.k, out.model, late, out.starts, out.factor_ids, out.factor_returns
    return Bars(ts, date, *by_bar, *by_row, out.status[rows], names)
