"""What each symbol is divided by before the eigendecomposition, and what follows from it.

The scale is the symbol's own volatility: what the components leave of it, corrected for the part
that it plays in them. Symbols that move together then weigh more, and small sectors stand out.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.core.compiled import routine, steady_kernel
from ipca_stream.model.learn.block import SMALLEST_MOVE
from ipca_stream.model.learn.statistics import Statistics, is_dormant
from ipca_stream.model.parameters import (
    LEAST_OWN_SHARE,
    LEAST_RESIDUAL_SHARE,
    LEVERAGE_POWER,
    OWN_SHARE_PACE,
    STRAIN_LIMIT,
)
from ipca_stream.model.regression import LEAST_FREEDOM

WHOLE_LIFE = 1 - 1e-9  # but for rounding


class Scales(NamedTuple):
    member: Flags  # it is filtered
    shaping: Flags  # it also shapes the factors
    scale: Floats
    volatility: Floats  # of one learning row
    own_share: Floats  # of the variance, that the components leave
    variance: Floats  # of a row over the scale, as the covariance weighs rows
    residual_variance: Floats  # what the k factors leave of that
    freedom: Floats  # 1 − leverage on them


def new_scales(symbols: int) -> Scales:
    return Scales(*np.zeros((2, symbols), np.bool_), *np.ones((6, symbols)))


def loudness_of(scales: Scales) -> float:
    """The variance over what the covariance holds of it.

    Loud rows were damped to find the directions, but they are part of the risk.
    """
    damped = scales.variance @ scales.shaping
    whole = (scales.volatility / scales.scale) ** 2 @ scales.shaping
    return float(whole / damped) if damped else 1.0


class Rescaling(NamedTuple):
    """By symbol, for one refit. The first two are 0 for a symbol that starts again."""

    factor: Floats  # from the old scale to the new one
    rows: Floats  # from returns to the new scale
    life: Floats  # its share of the covariance's weight


@steady_kernel
def rescale(
    by_volatility: bool,
    min_moves: int,
    total_weight: float,
    silent: Flags,
    following: Flags,
    renewed: Flags,
    statistics: Statistics,
    scales: Scales,
    out: Rescaling,
) -> tuple[int, int, bool]:
    """Returns how many symbols shape the factors, how many the covariance, and if those differ
    in number or in the length of their histories.
    """
    shapers, tracked, uneven, usual_share = 0, 0, False, _usual_share(scales)
    for i in range(len(silent)):
        stays = not (scales.member[i] and (silent[i] or statistics.strain[i] >= STRAIN_LIMIT))
        if not stays:
            statistics.rows[i] = statistics.squares[i] = statistics.strain[i] = statistics.moves[
                i
            ] = 0.0
            statistics.damped_rows[i] = statistics.damped_squares[i] = 0.0
            statistics.trades[i] = 0.0
        rows, before = statistics.damped_rows[i], scales.scale[i]
        volatility = (
            max(sqrt(statistics.squares[i] / statistics.rows[i]), SMALLEST_MOVE) if rows else 1.0
        )
        if renewed[i] or not (scales.member[i] and stays):
            scales.own_share[i] = usual_share
        scale = volatility * sqrt(scales.own_share[i]) if by_volatility else 1.0
        member = rows > 0 and statistics.moves[i] >= min_moves
        scales.member[i], scales.scale[i], scales.volatility[i] = member, scale, volatility
        shaping = scales.shaping[i] = member and not following[i] and not is_dormant(statistics, i)
        out.factor[i], out.rows[i] = stays * before / scale, stays / scale
        out.life[i] = rows / total_weight
        scales.variance[i] = statistics.damped_squares[i] / (rows * scale**2) if member else 0.0
        shapers += shaping
        tracked += rows > 0 and not following[i]
        uneven |= rows > 0 and not (
            out.life[i] >= WHOLE_LIFE and member and (shaping or following[i])
        )
    return shapers, tracked, uneven


@steady_kernel
def find_own_shares(
    vectors: Floats, k: int, eigenvalues: Floats, excess: Floats, scales: Scales, spare: Floats
) -> float:
    """`vectors` may go past the k factors. Returns the noise: the mean variance that they leave.

    For the shares, each component counts with its `excess` from `short_lives.py`. That gives many
    newcomers small scales, without which their factors would drown in the older symbols' noise.
    """
    left, freedom, least_left, variance = spare[0], spare[1], spare[2], scales.variance
    for i in range(len(variance)):
        left[i], freedom[i], least_left[i] = variance[i], 1.0, variance[i]
    for j in range(len(vectors) + 1):
        for i in range(len(variance) if j == k else 0):
            scales.residual_variance[i] = max(left[i], LEAST_RESIDUAL_SHARE * variance[i])
            scales.freedom[i] = max(freedom[i], LEAST_FREEDOM)
        for i in range(len(variance) if j < len(vectors) else 0):
            left[i] -= eigenvalues[j] * vectors[j, i] ** 2
            least_left[i] -= excess[j] * eigenvalues[j] * vectors[j, i] ** 2
            freedom[i] -= vectors[j, i] ** 2 * scales.shaping[i]
    noise = shapers = 0.0
    for i in range(len(variance)):
        if scales.member[i]:
            own = max(least_left[i], LEAST_RESIDUAL_SHARE * variance[i])
            share = own / (max(freedom[i], 0.05) ** LEVERAGE_POWER * variance[i])
            share = max(share, LEAST_OWN_SHARE) if share < 1 else 1.0
            scales.own_share[i] += OWN_SHARE_PACE * (share - scales.own_share[i])
            noise += max(left[i], LEAST_RESIDUAL_SHARE * variance[i]) * scales.shaping[i]
            shapers += scales.shaping[i]
    return noise / max(shapers - len(vectors), 1)


@routine
def _usual_share(scales: Scales) -> float:
    total = members = 0.0
    for i in range(len(scales.member)):
        total += scales.shaping[i] * scales.own_share[i]
        members += scales.shaping[i]
    return total / members if members else 1.0
