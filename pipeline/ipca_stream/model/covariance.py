"""The exponentially weighted covariance as a low-rank factor, updated a block at a time.

The matrix is `Rᵀ R`. An update stacks the decayed `R` on the new rows, takes the
eigendecomposition of the stack's small Gram matrix, and keeps the largest components (Brand's
incremental SVD). Time and memory are linear in the symbols, and at full rank it is exact.
"""

import numpy as np

from ipca_stream.arrays import Floats

NEGLIGIBLE = 1e-13  # of the largest eigenvalue


def update_factor(
    factor: Floats, factor_scale: Floats, rows: Floats, row_scale: Floats, rank: int
) -> tuple[Floats, Floats]:
    """The new `R`, whose rows are √eigenvalue × eigenvector, and its eigenvalues.

    The stack is `factor * factor_scale` over `rows * row_scale`; the scales go by symbol.
    """
    kept = len(factor)
    stack = np.empty((kept + len(rows), rows.shape[1]))
    np.multiply(factor, factor_scale, out=stack[:kept])
    np.multiply(rows, row_scale, out=stack[kept:])
    values, mixes = np.linalg.eigh(stack @ stack.T)
    rank = min(rank, stack.shape[1], np.count_nonzero(values > NEGLIGIBLE * values[-1]))
    values, mixes = values[: -rank - 1 : -1], mixes.T[: -rank - 1 : -1]
    # Each component keeps the sign of the one before it; the first ones point up.
    leaning = mixes.diagonal() if kept else mixes @ stack.sum(axis=1)
    return (mixes * np.where(leaning < 0, -1.0, 1.0)[:, None]) @ stack, values.copy()
