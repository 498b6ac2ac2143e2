"""Scores a block of rows under the model that has not seen it."""

import numpy as np

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.core.compiled import steady_kernel
from ipca_stream.model.parameters import LONGEST_STRIDE, SCORED_CELLS
from ipca_stream.model.rank.curves import observed_errors, squared_errors
from ipca_stream.model.records import Basis, Block
from ipca_stream.model.regression import Regression


def block_errors(
    block: Block, row_weights: Floats, basis: Basis, vectors: Floats, ridge: Floats, fit: Regression
) -> Floats:
    """The raw and the de-diagonalised squared error for each k, on observed cells only.

    Followers take no part: their columns of `vectors` are zero.
    """
    is_complete = np.empty(len(row_weights), np.bool_)
    traded = _count_observed(block, basis, is_complete)
    stride = min(1 + traded // (SCORED_CELLS * len(is_complete)), LONGEST_STRIDE)
    rows = np.empty((-(-len(is_complete) // stride), len(basis.scale)))
    weights = np.empty_like(rows)
    complete = _sample(block, stride, is_complete, row_weights, basis, rows, weights)
    errors = squared_errors(rows[:complete], vectors.T) if complete else 0.0
    if complete < len(rows):
        gappy = rows[complete:], weights[complete:]
        errors += observed_errors(*gappy, vectors.T, ridge, basis.shapers, fit)
    return np.multiply(errors, len(is_complete) / len(rows))


@steady_kernel
def _count_observed(block: Block, basis: Basis, is_complete: Flags) -> int:
    """Returns the count of traded cells."""
    traded = 0
    for t in range(len(is_complete)):
        whole = 0
        for i in range(len(basis.shaping)):
            span, shaping = block.span[t, i], basis.shaping[i] > 0
            traded += shaping & (span > 0)
            whole += shaping & (span > 0) & (span <= 1)
        is_complete[t] = whole == basis.shapers
    return traded


@steady_kernel
def _sample(
    block: Block,
    stride: int,
    is_complete: Flags,
    row_weights: Floats,
    basis: Basis,
    rows: Floats,
    weights: Floats,
) -> int:
    """Sets the scaled rows, and the weights of those with gaps. Returns how many are complete,
    which come first.
    """
    complete, gappy = 0, len(rows)
    for t in range(0, len(is_complete), stride):
        place, root = complete if is_complete[t] else gappy - 1, np.sqrt(row_weights[t])
        complete, gappy = (complete + 1, gappy) if is_complete[t] else (complete, place)
        for i in range(len(basis.shaping)):
            rows[place, i] = block.returns[t, i] * root * basis.inverse_scale[i] * basis.shaping[i]
        for i in range(0 if is_complete[t] else len(basis.shaping)):
            span = block.span[t, i]
            weights[place, i] = (span > 0) * basis.shaping[i] / max(span, 1.0)
    return complete
