"""A residual over its expected spread.

    calm variance = the symbol's own × time-of-day level × gap × gap level
    zscore        = residual / √(calm variance × the symbol's loudness)

All symbols share the tables of levels. The gap's level starts at 1, a random walk, and learns how
much less real prices spread. Each estimate moves towards a mean squared score of 1, and comes from
earlier bars. The one exception is a time of day that is still new: there the bar's own median may
widen the spread, or the first open would raise an alarm in every third symbol.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.core.compiled import routine, steady_kernel, summing_routine
from ipca_stream.model.learn.scales import Scales
from ipca_stream.model.medians import bar_spread
from ipca_stream.model.parameters import (
    FULL_BAR,
    GAP_CLASSES,
    GAP_MEMORY,
    LEAST_LEVEL,
    LEVEL_PRIOR,
    LOUDNESS_HALF_LIVES,
    LOUDNESS_WEIGHTS,
    SLOTS,
    STEADY_SHARE,
    VARIANCE_MEMORY,
    VARIANCE_PRIOR,
)
from ipca_stream.model.records import Basis, Cells, Rules

LEAST_SHARE = 1e-6  # of the variance of the return
LEVEL, EVIDENCE = range(2)


_FAST, _MEDIUM, _SLOW = (1 - 0.5 ** (1 / half_life) for half_life in LOUDNESS_HALF_LIVES)


class Spreads(NamedTuple):
    variance: Floats  # of a one-bar residual; 0 until the symbol is filtered
    least: Floats  # keeps the score of a perfectly hedged symbol finite
    trades: Floats
    loudness: Floats  # (3, symbols): running means of its squared calm scores


def new_spreads(symbols: int) -> Spreads:
    variance, least, trades = np.zeros((3, symbols))
    return Spreads(variance, least, trades, np.ones((len(LOUDNESS_WEIGHTS), symbols)))


class Levels(NamedTuple):
    """Each table has a row of levels and a row of the evidence behind them."""

    time_of_day: Floats
    gap: Floats
    night: Floats  # one level, for returns that span a break
    gap_sums: Floats  # scratch: a bar's squared scores and their number, by class


def new_levels() -> Levels:
    def table(size: int) -> Floats:
        return np.array([np.ones(size), np.zeros(size)])

    return Levels(table(SLOTS), table(GAP_CLASSES), table(1), table(GAP_CLASSES))


@routine
def _gap_class(gap: float) -> int:
    found = 0
    while gap >= 2 and found < GAP_CLASSES - 1:
        gap, found = gap / 2, found + 1
    return found


@routine
def _gap_width(gap: float, levels: Levels) -> float:
    return float(gap * levels.gap[LEVEL, _gap_class(gap)])


@summing_routine
def expect(
    level: float, row_bars: float, basis: Basis, spreads: Spreads, levels: Levels, cells: Cells
) -> bool:
    """Sets `expected` and `precision`. Returns whether any trade spanned several bars."""
    width, long_gaps = cells.spare, 0
    for i in range(len(cells.gap)):
        width[i] = levels.gap[LEVEL, 0]
        long_gaps += cells.gap[i] > 1
    for i in range(len(cells.gap) if long_gaps else 0):
        if cells.gap[i] > 1:
            width[i] = _gap_width(cells.gap[i], levels)
    # A short bar moves by a tick or not at all, so news is judged against a whole row's spread.
    row_width = _gap_width(row_bars, levels)
    for i in range(len(cells.gap)):
        variance, scale = spreads.variance[i] * level, basis.scale[i]
        cells.expected[i] = variance * width[i]
        precision = scale * scale / (variance * max(width[i], row_width))
        cells.precision[i] = precision if (cells.gap[i] > 0) & (scale > 0) else 0.0
    return long_gaps > 0


@summing_routine
def widening(basis: Basis, cells: Cells) -> float:
    """How much wider than expected the bar at hand is, for a level that has little evidence."""
    for i in range(len(cells.size)):
        residual = basis.scale[i] * (cells.target[i] - cells.common[i])
        cells.size[i] = residual**2 / cells.expected[i]
    return bar_spread(cells.size, cells.weight, cells.spare)


@summing_routine
def score(residual: Floats, wider: float, spreads: Spreads, cells: Cells, zscore: Floats) -> None:
    (fast, medium, slow), loudness = LOUDNESS_WEIGHTS, spreads.loudness
    for i in range(len(residual)):
        loud = (
            STEADY_SHARE + fast * loudness[0, i] + medium * loudness[1, i] + slow * loudness[2, i]
        )
        zscore[i] = residual[i] / sqrt(cells.expected[i] * loud * wider)


@summing_routine
def square_scores(residual: Floats, basis: Basis, cells: Cells) -> tuple[float, float]:
    """Puts each calm score's square in `size`, with news cut to its learned share, or NaN for none.

    Returns their sum and count over the symbols that shape the factors.
    """
    squares, total, count = cells.size, 0.0, 0.0
    for i in range(len(squares)):
        squares[i] = (residual[i] * cells.learned[i]) ** 2 / cells.expected[i]
    for i in range(len(squares)):
        square, shaping = squares[i], basis.shaping[i]
        total += shaping * (square if square == square else 0.0)
        count += shaping * (square == square)
    return total, count


@summing_routine
def learn_spreads(wider: float, rules: Rules, spreads: Spreads, cells: Cells) -> None:
    memory, loudness, narrower = VARIANCE_MEMORY * rules.bars_per_row, spreads.loudness, 1 / wider
    for i in range(len(cells.size)):
        scored = 1.0 if cells.size[i] == cells.size[i] else 0.0
        square = cells.size[i] * narrower if scored else 0.0
        trades = spreads.trades[i] = min(spreads.trades[i] + scored, memory)
        variance = spreads.variance[i] * (1 + (square - scored) / (trades + VARIANCE_PRIOR))
        spreads.variance[i] = max(variance, spreads.least[i])
        loudness[0, i] += _FAST * (square - scored * loudness[0, i])
        loudness[1, i] += _MEDIUM * (square - scored * loudness[1, i])
        loudness[2, i] += _SLOW * (square - scored * loudness[2, i])


@summing_routine
def learn_gap_levels(
    total: float,
    count: float,
    long_gaps: bool,
    rules: Rules,
    basis: Basis,
    levels: Levels,
    cells: Cells,
) -> None:
    sums, squares = levels.gap_sums, cells.size
    for found in range(GAP_CLASSES):
        sums[0, found] = sums[1, found] = 0.0
    sums[0, 0], sums[1, 0] = total, count
    for i in range(len(squares) if long_gaps else 0):
        if cells.gap[i] > 1 and squares[i] == squares[i] and basis.shaping[i]:
            found = _gap_class(cells.gap[i])
            sums[0, 0], sums[1, 0] = sums[0, 0] - squares[i], sums[1, 0] - 1
            sums[0, found], sums[1, found] = sums[0, found] + squares[i], sums[1, found] + 1
    memory = GAP_MEMORY * rules.bars_per_row
    for found in range(GAP_CLASSES):
        learn_level(levels.gap, found, sums[0, found], sums[1, found], memory)


@routine
def learn_level(table: Floats, place: int, total: float, count: float, memory: float) -> None:
    if count:
        evidence = min(count / FULL_BAR, 1.0)
        table[EVIDENCE, place] = min(table[EVIDENCE, place] + evidence, memory)
        change = (total / count - 1) * evidence / (table[EVIDENCE, place] + LEVEL_PRIOR)
        table[LEVEL, place] = max(table[LEVEL, place] * (1 + change), LEAST_LEVEL)


@steady_kernel
def follow_refit(
    rules: Rules, basis: Basis, scales: Scales, renewed: Flags, spreads: Spreads, levels: Levels
) -> None:
    """Starts the variance of new and `renewed` symbols from the model's estimate."""
    moved = _anchor(levels.time_of_day)
    levels.night[LEVEL, 0] /= moved
    moved *= _anchor(levels.gap)
    for i in range(len(renewed)):
        spreads.variance[i] *= moved
        estimate = max(scales.own_share[i] * scales.variance[i], scales.residual_variance[i])
        if basis.scale[i] == 0 or spreads.variance[i] == 0 or renewed[i]:
            spreads.variance[i], spreads.trades[i] = (
                estimate * basis.scale[i] ** 2 / rules.bars_per_row,
                0.0,
            )
            for place in range(len(spreads.loudness)):
                spreads.loudness[place, i] = 1.0
        whole = 1 / (basis.inverse_volatility[i] ** 2 * rules.bars_per_row)
        spreads.least[i] = LEAST_SHARE * whole if basis.scale[i] else 0.0


@summing_routine
def _anchor(table: Floats) -> float:
    """Takes a table's mean out of it, and returns that.

    The symbols' variances take it on. Only the product is learned, so left alone the two could
    drift apart for ever.
    """
    total = evidence = 0.0
    for place in range(table.shape[1]):
        total += table[LEVEL, place] * table[EVIDENCE, place]
        evidence += table[EVIDENCE, place]
    mean = total / evidence if evidence else 1.0
    inverse = 1 / mean
    for place in range(table.shape[1]):
        table[LEVEL, place] *= inverse if table[EVIDENCE, place] else 1.0
    return mean
