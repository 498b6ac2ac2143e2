"""Splits one bar's returns into their systematic part and the residual.

No trade is not a zero return. A silent symbol is owed the systematic return of each bar that
passes, and that sum is taken off its next return.
"""

import numpy as np

from ipca_stream.core.arrays import Codes, Flags, Floats
from ipca_stream.core.compiled import routine, summing_routine
from ipca_stream.model.records import Basis, Carry, Cells
from ipca_stream.model.regression import (
    Regression,
    combine,
    factorise,
    gather_design,
    project,
    solve_backwards,
    solve_forwards,
)
from ipca_stream.model.results import Parts
from ipca_stream.model.status import Status

_OK, _OUTLIER, _WARMING = int(Status.OK), int(Status.OUTLIER), int(Status.WARMING)
_OPEN, _SILENT = int(Status.OPEN), int(Status.SILENT)


# The loops load all their values before they choose among them, so that they compile to SIMD.


@summing_routine
def measure(
    returns: Floats,
    opening: Flags,
    now: float,
    steps: float,
    basis: Basis,
    carry: Carry,
    cells: Cells,
) -> tuple[int, int]:
    """Fills `cells` for the fit. Returns how many symbols traded as usual, and how many opened."""
    trades = openings = 0
    for i in range(len(returns)):
        traded = (returns[i] == returns[i]) & (not opening[i])
        gap = now - carry.last_bar[i]
        cells.gap[i] = (gap if gap <= now else steps) if traded else 0.0
        trades += traded
        openings += opening[i]
    for i in range(len(returns)):
        gap, inverse_scale = cells.gap[i], basis.inverse_scale[i]
        excess = returns[i] - carry.owed[i]
        excess = excess if gap > 0 else 0.0
        # A return that spans more bars than this one says less about this one's factors.
        weight = steps / gap if gap > steps else 1.0
        cells.weight[i] = weight * basis.shaping[i] if gap > 0 else 0.0
        cells.target[i] = excess * inverse_scale
    return trades, openings


@summing_routine
def weigh_in(basis: Basis, cells: Cells, fit: Regression) -> float:
    """Sets `Vᵀ W V` and `Vᵀ W z`. Returns the weight that the bar lacks to be complete."""
    k, symbols = basis.vectors.shape
    weighted, lack, traded, short, missing = cells.common, cells.spare[:symbols], 0, 0, 0.0
    for i in range(symbols):
        weight = cells.weight[i]
        weighted[i], lack[i] = weight * cells.target[i], basis.shaping[i] - weight
    for i in range(symbols):
        traded += cells.weight[i] > 0
        short += lack[i] > 0
        missing += lack[i]
    project(basis.vectors, weighted, k, symbols, fit.moments)
    # When few cells are missing, `I − Vᵀ (1 − W) V` is the quicker way.
    from_identity = short < traded
    if short or not traded:
        gather_design(lack if from_identity else cells.weight, basis.vectors, fit)
    for j in range(k if from_identity else 0):
        for p in range(j + 1):
            fit.gram[j, p] = (p == j) - (fit.gram[j, p] if short else 0.0)
    return missing


@summing_routine
def fit_factors(missing: float, basis: Basis, cells: Cells, fit: Regression) -> None:
    """Sets the factors, and `common`, the systematic return that they give each symbol."""
    k, symbols = basis.vectors.shape
    for j in range(k):
        cells.factors[j] = fit.moments[j]
    if missing:
        factorise(basis.ridge, missing / basis.shapers, fit)
        solve_forwards(fit.cholesky, k, cells.factors)
        solve_backwards(fit.cholesky, k, cells.factors)
    for i in range(symbols):
        cells.common[i] = 0.0
    combine(basis.vectors, cells.factors, k, symbols, cells.common)


@routine
def split(returns: Floats, t: int, basis: Basis, carry: Carry, cells: Cells, parts: Parts) -> None:
    """Writes bar `t`: each symbol that traded is paid all that it is owed."""
    residual, systematic, market = parts.residual[t], parts.systematic[t], parts.market[t]
    first, factor = (
        (basis.vectors[0], cells.factors[0]) if len(basis.vectors) else (basis.scale, 0.0)
    )
    for i in range(len(returns)):
        scale = basis.scale[i]
        owed = carry.owed[i] + scale * cells.common[i]
        paid = owed if (cells.gap[i] > 0) & (scale > 0) else np.nan
        carry.owed[i], systematic[i], residual[i] = owed, paid, returns[i] - paid
    for i in range(len(returns)):
        owed = carry.owed_market[i] + basis.scale[i] * first[i] * factor
        carry.owed_market[i], market[i] = owed, owed if systematic[i] == systematic[i] else np.nan


@routine
def withhold(t: int, parts: Parts) -> None:
    """In the warm-up a bar is split so that the model can learn from it, but nobody is shown."""
    for part in parts:
        for i in range(part.shape[1]):
            part[t, i] = np.nan


@routine
def label(opening: Flags, basis: Basis, cells: Cells, status: Codes) -> None:
    ready = basis.ready
    for i in range(len(status)):
        filtered = _OUTLIER if cells.news[i] else _OK
        traded = filtered if (basis.scale[i] > 0) & ready else _WARMING
        untraded = _OPEN if opening[i] else _SILENT
        status[i] = traded if cells.gap[i] > 0 else untraded


@routine
def settle(returns: Floats, opening: Flags, now: float, row: float, carry: Carry) -> None:
    """Clears the accounts of symbols that traded. A stale price before the open is no trade."""
    for i in range(len(returns)):
        value, opens = returns[i], opening[i]
        stays = 0.0 if (opens & (value != 0)) | ((not opens) & (value == value)) else 1.0
        carry.owed[i] *= stays
        carry.owed_market[i] *= stays
        carry.last_bar[i] = carry.last_bar[i] * stays + now * (1 - stays)
        carry.last_row[i] = carry.last_row[i] * stays + row * (1 - stays)
