"""Each symbol's own past: its variance, and whether it may be in the model.

A symbol joins after enough moves. One that stays far louder than its past, or silent for very
long, starts again as a newcomer.
"""

from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.core.compiled import routine, steady_kernel, summing_routine
from ipca_stream.model.learn.block import SMALLEST_MOVE
from ipca_stream.model.medians import MEDIAN_SQUARE, lower_median
from ipca_stream.model.parameters import (
    FIRST_MOVES,
    MISSED_TRADES,
    NEWCOMER_LIMIT,
    REMEMBERED_MOVES,
    STRAIN_CAP,
    STRAIN_LIMIT,
    STRAIN_ROWS,
    TYPICAL_VALUES,
)
from ipca_stream.model.records import Basis, Block
from ipca_stream.model.regression import combine


class Statistics(NamedTuple):
    # Exponentially weighted sums over the rows in which the symbol was awake.
    rows: Floats
    squares: Floats
    damped_rows: Floats  # with the weights that the covariance gives to loud rows
    damped_squares: Floats
    trades: Floats  # rows in which it traded at a new price
    missed: Floats  # rows since its last trade in which most symbols traded; a plain count
    strain: Floats  # recent squared returns, in its own volatility and against the others'
    moves: Floats  # counted until it joins
    recent_moves: Floats  # (REMEMBERED_MOVES, symbols): their squares


def new_statistics(symbols: int) -> Statistics:
    rows, squares, damped_rows, damped_squares, trades, missed, strain, moves = np.zeros(
        (8, symbols)
    )
    recent = np.zeros((REMEMBERED_MOVES, symbols))
    return Statistics(
        rows, squares, damped_rows, damped_squares, trades, missed, strain, moves, recent
    )


@routine
def is_dormant(statistics: Statistics, i: int) -> bool:
    """Whether it has missed many of the trades that it would usually have made."""
    missed = statistics.missed[i] * statistics.trades[i]
    return bool(missed > MISSED_TRADES * statistics.rows[i])


@steady_kernel
def digest(
    loud_row: float,
    decay: float,
    recency: Floats,
    basis: Basis,
    block: Block,
    statistics: Statistics,
    weights: Floats,
    spare: Floats,
) -> None:
    """Adds a block to the statistics, and sets the weight of each of its rows in the covariance."""
    screen_newcomers(basis.inverse_volatility, statistics, block, spare)
    _count_trades(decay, recency, basis, block, statistics)
    damp_rows(loud_row, basis, statistics.strain, block, weights, spare)
    for t in range(len(weights)):
        weights[t] *= recency[t]
    _add_rows(decay, recency, weights, block, statistics)


@routine
def screen_newcomers(
    inverse_volatility: Floats,
    statistics: Statistics,
    block: Block,
    spare: Floats,
) -> None:
    """Clips the bad prints of symbols with no volatility yet, by the median of their moves."""
    for i in range(len(inverse_volatility)):
        if inverse_volatility[i]:
            continue
        count = int(min(statistics.moves[i], REMEMBERED_MOVES))
        for place in range(count):
            spare[place] = statistics.recent_moves[place, i]
        for t in range(len(block.returns)):
            if abs(block.returns[t, i]) > SMALLEST_MOVE:
                spare[count] = block.returns[t, i] ** 2 / max(1.0, block.span[t, i])
                statistics.recent_moves[int(statistics.moves[i]) % REMEMBERED_MOVES, i] = spare[
                    count
                ]
                statistics.moves[i] += 1
                count += 1
        variance = lower_median(spare, count) / MEDIAN_SQUARE if count else 0.0
        for t in range(len(block.returns)):
            most = NEWCOMER_LIMIT * np.sqrt(variance * max(1.0, block.span[t, i]))
            if statistics.moves[i] < FIRST_MOVES:
                block.returns[t, i] = block.awake[t, i] = 0.0
            elif abs(block.returns[t, i]) > most:
                block.returns[t, i] *= most / abs(block.returns[t, i])


@summing_routine
def damp_rows(
    loud_row: float,
    basis: Basis,
    strains: Floats,
    block: Block,
    damping: Floats,
    spare: Floats,
) -> None:
    """Sets each row's damping, so that a few wild minutes do not make the model, and strains."""
    inverse_volatility, shaping = basis.inverse_volatility, basis.shaping
    for t in range(len(block.returns)):
        energy = count = 0.0
        for i in range(len(inverse_volatility)):
            spare[i] = (block.returns[t, i] * inverse_volatility[i]) ** 2
        for i in range(len(inverse_volatility)):
            energy += spare[i] * shaping[i]
            count += block.awake[t, i] * shaping[i]
        damping[t] = min(1.0, loud_row * count / energy) if energy else 1.0
        per_other = 1 / (count - 1 + TYPICAL_VALUES)
        for i in range(len(inverse_volatility)):
            span, strain = block.span[t, i], strains[i]
            others = max(1.0, (energy - spare[i] * shaping[i] + TYPICAL_VALUES) * per_other)
            size = min(spare[i] / (others * max(1.0, span)), STRAIN_CAP)
            counts = (span > 0) & (strain < STRAIN_LIMIT)  # once past the limit, it stays there
            strains[i] = strain + (size - strain) * (1 / STRAIN_ROWS if counts else 0.0)


@summing_routine
def _count_trades(
    decay: float, recency: Floats, basis: Basis, block: Block, statistics: Statistics
) -> None:
    trades, missed = statistics.trades, statistics.missed
    for i in range(len(trades)):
        trades[i] *= decay
    for t in range(len(recency)):
        span, weight, traded = block.span[t], recency[t], 0.0
        for i in range(len(trades)):
            traded += basis.shaping[i] * (span[i] > 0)
        busy = 1.0 if 2 * traded > basis.shapers else 0.0
        for i in range(len(trades)):
            missed[i] = (missed[i] + busy) * (span[i] == 0)
            trades[i] += weight * ((span[i] > 0) & (abs(block.returns[t, i]) > SMALLEST_MOVE))


@summing_routine
def _add_rows(
    decay: float, recency: Floats, weights: Floats, block: Block, statistics: Statistics
) -> None:
    squares, damped_squares = statistics.squares, statistics.damped_squares
    for sums in (statistics.rows, statistics.damped_rows, squares, damped_squares):
        for i in range(len(sums)):
            sums[i] *= decay
    for sums, amounts in ((statistics.rows, recency), (statistics.damped_rows, weights)):
        combine(block.awake, amounts, len(amounts), len(sums), sums)
    for t in range(len(weights)):
        plain, damped = recency[t], weights[t]
        for i in range(len(squares)):
            square = block.returns[t, i] ** 2
            squares[i] += plain * square
            damped_squares[i] += damped * square
