"""The exponentially weighted covariance as a low-rank factor, updated a block at a time.

The matrix is `Rᵀ R`. An update stacks the decayed `R` on the new rows, takes the
eigendecomposition of the stack's small Gram matrix, and keeps the largest components (Brand's
incremental SVD). Time and memory are linear in the symbols, and at full rank it is exact.
"""

import numpy as np

from ipca_stream.arrays import Floats
from ipca_stream.compiled import kernel
from ipca_stream.model.regression import new_regression, orthonormalise

NEGLIGIBLE = 1e-13  # of the largest eigenvalue
WELL_CONDITIONED = 1e-6
INTRUDER = 3.0


def update_factor(
    factor: Floats,
    factor_scale: Floats,
    rows: Floats,
    root_weights: Floats,
    row_scale: Floats,
    rank: int,
) -> tuple[Floats, Floats]:
    """The new `R`, whose rows are √eigenvalue × eigenvector, and its eigenvalues.

    The two scales go by symbol, and the weights by row.
    """
    kept = len(factor)
    stack = np.empty((kept + len(rows), rows.shape[1]))
    _stack(factor, factor_scale, rows, root_weights, row_scale, stack)
    gram = stack @ stack.T
    turned = _turn_components(gram, kept) if 0 < kept == rank else None
    values, mixes = turned or np.linalg.eigh(gram)
    rank = min(rank, int(np.count_nonzero(values > NEGLIGIBLE * values[-1])))
    values, mixes = values[: -rank - 1 : -1], mixes.T[: -rank - 1 : -1]
    # Each component keeps the sign of the one before it; the first ones point up.
    leaning = mixes.diagonal() if kept else mixes @ stack.sum(axis=1)
    return (mixes * np.copysign(1.0, leaning)[:, None]) @ stack, values.copy()


def _turn_components(gram: Floats, kept: int) -> tuple[Floats, Floats] | None:
    """The usual case at under half the cost, or None if the new rows bring a new component.

    When nothing in the new rows far outweighs the weakest component, the components only turn a
    little, and one power step from the old ones spans the new ones (Rayleigh–Ritz).
    """
    energies = gram.diagonal()[:kept]
    weakest = energies.min()
    if not weakest > WELL_CONDITIONED * energies[0]:
        return None
    span = gram[:kept] / energies[:, None]
    unexplained = gram[kept:, kept:] - gram[kept:, :kept] @ span[:, kept:]
    if np.abs(unexplained).sum(axis=1).max() > INTRUDER * weakest:  # Gershgorin's bound
        return None
    orthonormalise(span, np.ones(len(gram)), np.zeros(kept), new_regression(kept, len(gram)))
    values, turns = np.linalg.eigh(span @ gram @ span.T)
    return values, span.T @ turns


@kernel
def _stack(
    factor: Floats,
    factor_scale: Floats,
    rows: Floats,
    root_weights: Floats,
    row_scale: Floats,
    stack: Floats,
) -> None:
    for j in range(len(factor)):
        for i in range(len(factor_scale)):
            stack[j, i] = factor[j, i] * factor_scale[i]
    for t in range(len(rows)):
        target, root = stack[len(factor) + t], root_weights[t]
        for i in range(len(row_scale)):
            target[i] = rows[t, i] * root * row_scale[i]
