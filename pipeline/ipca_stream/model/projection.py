"""Splits one bar's returns into their systematic part and the residual.

No trade is not a zero return. A silent symbol is owed the systematic return of each bar that
passes, and that sum is taken off its next return.
"""

import numpy as np

from ipca_stream.arrays import Flags, Floats
from ipca_stream.compiled import routine, summing_routine
from ipca_stream.model.bar import Basis, Carry, Cells, Parts, Rules
from ipca_stream.model.regression import Regression, combine, factorise, project, solve
from ipca_stream.model.status import Status

_OK, _OUTLIER, _WARMING = int(Status.OK), int(Status.OUTLIER), int(Status.WARMING)
_OPEN, _SILENT = int(Status.OPEN), int(Status.SILENT)


@summing_routine
def find_gaps(
    returns: Floats, opening: Flags, now: float, steps: float, carry: Carry, cells: Cells
) -> tuple[int, int]:
    """Returns how many symbols made an ordinary trade, and how many opened."""
    trades = openings = 0
    for i in range(len(returns)):
        traded = (returns[i] == returns[i]) & (not opening[i])
        gap = now - carry.last_bar[i]
        cells.gap[i] = (gap if gap == gap else steps) if traded else 0.0
        trades += traded
        openings += opening[i]
    return trades, openings


@summing_routine
def standardise(
    returns: Floats, steps: float, rules: Rules, basis: Basis, carry: Carry, cells: Cells
) -> None:
    """A return that spans more bars than this one says less about this one's factors."""
    rows_per_bar = 1 / rules.bars_per_row
    for i in range(len(returns)):
        excess, gap = returns[i] - carry.owed[i], cells.gap[i]
        cells.target[i] = excess * basis.inverse_scale[i] if gap > 0 else 0.0
    for i in range(len(returns)):
        gap, volatilities = cells.gap[i], basis.scale[i] * basis.inverse_volatility[i]
        cells.size[i] = (cells.target[i] * volatilities) ** 2 / max(1.0, gap * rows_per_bar)
    for i in range(len(returns)):
        gap, member = cells.gap[i], basis.scale[i] > 0
        cells.weight[i] = min(1.0, steps / gap) if (gap > 0) & member else 0.0


@summing_routine
def fit_factors(basis: Basis, cells: Cells, fit: Regression) -> None:
    """Sets the factors, and `common`, the systematic return that they give each symbol."""
    k, symbols = basis.vectors.shape
    whole = 0
    for i in range(symbols):
        whole += cells.weight[i] == 1
        cells.common[i] = 0.0
    if whole == basis.members:
        project(basis.vectors, cells.target, k, symbols, cells.factors)
    else:
        count = factorise(
            cells.target, cells.weight, basis.vectors, basis.ridge, basis.members, fit
        )
        solve(fit, k, count, cells.factors)
    combine(basis.vectors, cells.factors, k, symbols, cells.common)


@routine
def split(returns: Floats, t: int, basis: Basis, carry: Carry, cells: Cells, parts: Parts) -> None:
    """Writes bar `t`: each symbol that traded is paid all that it is owed."""
    residual, systematic, market = parts.residual[t], parts.systematic[t], parts.market[t]
    for i in range(len(returns)):
        carry.owed[i] += basis.scale[i] * cells.common[i]
    if len(basis.vectors):
        factor = cells.factors[0]
        for i in range(len(returns)):
            carry.owed_market[i] += basis.scale[i] * basis.vectors[0, i] * factor
    for i in range(len(returns)):
        owed, filtered = carry.owed[i], (cells.gap[i] > 0) & (basis.scale[i] > 0) & basis.ready
        systematic[i] = owed if filtered else np.nan
    for i in range(len(returns)):
        owed = carry.owed_market[i]
        residual[i] = returns[i] - systematic[i]
        market[i] = owed if systematic[i] == systematic[i] else np.nan


@routine
def label(opening: Flags, t: int, cells: Cells, parts: Parts) -> None:
    status, residual = parts.status[t], parts.residual[t]
    for i in range(len(status)):
        filtered = _OUTLIER if cells.outlier[i] else _OK
        traded = filtered if residual[i] == residual[i] else _WARMING
        untraded = _OPEN if opening[i] else _SILENT
        status[i] = traded if cells.gap[i] > 0 else untraded


@routine
def settle(returns: Floats, opening: Flags, now: float, row: float, carry: Carry) -> None:
    """Clears the accounts of symbols that traded. A stale price before the open is no trade."""
    for i in range(len(returns)):
        if returns[i] != 0 if opening[i] else returns[i] == returns[i]:
            carry.last_bar[i], carry.last_row[i] = now, row
            carry.owed[i] = carry.owed_market[i] = 0.0
