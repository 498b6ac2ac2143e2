"""How loud the market is now, against the long memory of the covariance.

There are two ratios of variance: one for the first component, and one for all that it leaves. Each
is the usual level at this time of day, times a running mean of how far the latest rows have been
from theirs. The usual levels change only at a refit.
"""

from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import steady_kernel, summing_routine
from ipca_stream.model.parameters import (
    LEAST_LEVEL,
    LEVEL_MEMORY,
    LEVEL_PRIOR,
    REGIME_HALF_LIFE,
    SEASON_CAP,
    SEASON_WIDTHS,
    SLOTS,
)
from ipca_stream.model.records import Basis, Block

_PACE = 1 - 0.5 ** (1 / REGIME_HALF_LIFE)
# Places in `Season.clock`. A day is whole when the first row's time of day comes round again.
ROWS, FIRST_SLOT, SLOTS_INTO_DAY, WHOLE_DAYS, ROWS_IN_WHOLE_DAYS = range(5)


class Season(NamedTuple):
    """The shape of the trading day. With no time of day, every row has slot 0 and level 1."""

    level: Floats  # (2, SLOTS)
    evidence: Floats  # (2, SLOTS)
    slots: Ints  # of the block's rows; −1 for those of a state that kept none
    clock: Ints


def new_season(rows: int) -> Season:
    slots, clock = np.zeros(rows, np.int64), np.zeros(5, np.int64)
    return Season(np.ones((2, SLOTS)), np.zeros((2, SLOTS)), slots, clock)


class Trail(NamedTuple):
    """What the block's first rows show."""

    market: Floats  # (rows,): the first factor
    ratios: Floats  # (rows, 2): of their energy to the model's variance; NaN for no evidence
    regime: Floats  # (rows + 1, 2): the running means before each row, and after the last


def new_trail(rows: int, regime: Floats) -> Trail:
    trail = Trail(np.zeros(rows), np.empty((rows, 2)), np.empty((rows + 1, 2)))
    trail.ratios[:], trail.regime[:] = np.nan, regime
    return trail


@steady_kernel
def follow_regime(
    block: Block,
    market_vector: Floats,
    basis: Basis,
    variances: tuple[float, float],
    season: Season,
    trail: Trail,
) -> None:
    """`variances` are the model's, for the first component and for the rest."""
    market, ratios, regime = trail
    for t in range(len(market)):
        market[t], energy, awake = _row_sums(block.returns[t], block.awake[t], market_vector, basis)
        known, share = awake and variances[0] > 0 and variances[1] > 0, awake / basis.shapers
        rest = max(energy - market[t] ** 2 / share, 0.0)
        ratios[t, 0] = market[t] ** 2 / (variances[0] * share**2) if known else np.nan
        ratios[t, 1] = rest / (variances[1] * share) if known else np.nan
        for part in range(2):
            surprise = ratios[t, part] / season.level[part, season.slots[t]] - regime[t, part]
            regime[t + 1, part] = regime[t, part] + (_PACE * surprise if known else 0.0)


@steady_kernel
def learn_season(ratios: Floats, season: Season) -> None:
    """Counts the block's rows into days, and learns levels from the first `len(ratios)`."""
    level, evidence, slots, clock = season
    for t, slot in enumerate(slots):
        if slot < 0:
            continue
        clock[FIRST_SLOT] = clock[FIRST_SLOT] if clock[ROWS] else slot
        into_day = (slot - clock[FIRST_SLOT]) % SLOTS
        if into_day < clock[SLOTS_INTO_DAY]:
            clock[WHOLE_DAYS], clock[ROWS_IN_WHOLE_DAYS] = clock[WHOLE_DAYS] + 1, clock[ROWS]
        clock[ROWS], clock[SLOTS_INTO_DAY] = clock[ROWS] + 1, into_day
        for part in range(2 if t < len(ratios) and ratios[t, 0] == ratios[t, 0] else 0):
            width = SEASON_WIDTHS[part]
            for away in range(1 - width, width):
                at, weight = (slot + away) % SLOTS, 1 - abs(away) / width
                evidence[part, at] = min(evidence[part, at] + weight, LEVEL_MEMORY * width)
                change = (
                    min(ratios[t, part], SEASON_CAP * max(level[part, at], 1)) - level[part, at]
                )
                change *= weight / (evidence[part, at] + LEVEL_PRIOR)
                level[part, at] = max(level[part, at] + change, LEAST_LEVEL)


def rows_a_day(season: Season) -> float | None:
    days, rows = season.clock[[WHOLE_DAYS, ROWS_IN_WHOLE_DAYS]].tolist()
    return rows / days if days else None


def trading_slot(season: Season, earliest: int) -> int:
    """The first from then on in which the market is known to trade: after the close, the open."""
    traded = np.flatnonzero(season.evidence[1] if season.clock[WHOLE_DAYS] else ())
    if not len(traded):
        return earliest % SLOTS
    return int(traded[traded.searchsorted(earliest % SLOTS) % len(traded)])


@summing_routine
def _row_sums(
    row: Floats, awake: Floats, vector: Floats, basis: Basis
) -> tuple[float, float, float]:
    factor = energy = count = 0.0
    for i in range(len(row)):
        value = row[i] * basis.inverse_scale[i] * basis.shaping[i]
        factor += value * vector[i]
        energy += value * value
        count += awake[i] * basis.shaping[i]
    return factor, energy, count
