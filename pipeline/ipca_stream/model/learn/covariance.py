"""The exponentially weighted covariance as a low-rank factor, updated a block at a time.

The matrix is `Rᵀ R`. An update stacks the decayed `R` on the new rows, takes the
eigendecomposition of the stack's small Gram matrix, and keeps the largest components (Brand's
incremental SVD). Time and memory are linear in the symbols, and at full rank it is exact.
"""

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import kernel
from ipca_stream.model.learn.identity import NO_ID, inherit
from ipca_stream.model.parameters import NEW_COMPONENT, UPSIDE_DOWN
from ipca_stream.model.regression import combine, new_regression, orthonormalise

NEGLIGIBLE = 1e-13  # of the largest eigenvalue
WELL_CONDITIONED = 1e-6  # the weakest eigenvalue over the largest


def update_factor(
    factor: Floats,
    ids: Ints,
    factor_scale: Floats,
    rows: Floats,
    root_weights: Floats,
    row_scale: Floats,
    rank: int,
    followers: Ints,
) -> tuple[Floats, Floats, Ints]:
    """The new `R`, whose rows are √eigenvalue × eigenvector, with their eigenvalues and ids.

    The two scales go by symbol, and the weights by row. The columns of `followers` have no say in
    the components, and come out as each follower's covariance with them.
    """
    kept = len(factor)
    if not kept + len(rows):
        return factor, np.zeros(0), ids
    stack = np.empty((kept + len(rows), rows.shape[1]))
    _stack(factor, factor_scale, rows, root_weights, row_scale, stack)
    gram = _gram_without(stack, followers) if len(followers) else stack @ stack.T
    span = np.empty((kept, len(gram)))
    if 0 < kept == rank and len(rows) and _find_span(gram, span, np.empty(len(gram))):
        orthonormalise(span, np.ones(len(gram)), np.zeros(kept), new_regression(*span.shape))
        values, turns = np.linalg.eigh(span @ gram @ span.T)
        mixes = turns.T @ span
    else:
        values, turns = np.linalg.eigh(gram)
        mixes = turns.T
    rank = min(rank, len(values) - int(values.searchsorted(NEGLIGIBLE * values[-1], "right")))
    values, mixes = values[: -rank - 1 : -1].copy(), mixes[: -rank - 1 : -1].copy()
    if not kept:  # the first components point up
        mixes *= np.copysign(1.0, mixes @ stack.sum(axis=1))[:, None]
    new_ids = np.empty(rank, np.int64)
    inherit(mixes, values, gram, ids, new_ids)
    factor = mixes @ stack
    # As when an inverse fund was among the first few symbols.
    if rank and factor[0].sum() < 0 and _downward_share(factor[0]) > UPSIDE_DOWN:
        factor[0], new_ids[0] = -factor[0], NO_ID
    return factor, values, new_ids


def _downward_share(component: Floats) -> float:
    return float(-component[component < 0].sum() / np.abs(component).sum())


def _gram_without(stack: Floats, columns: Ints) -> Floats:
    aside, stack[:, columns] = stack[:, columns], 0
    gram, stack[:, columns] = stack @ stack.T, aside
    return gram


@kernel
def _find_span(gram: Floats, span: Floats, explained: Floats) -> bool:
    """Finds a space in which to look for the new components. False if there is no small one.

    Usually the new rows only turn the components a little. One step of the power method from the
    old ones then spans the new ones, and each row of `span` gets one such step, as weights on the
    rows of the stack. The eigendecomposition within that span (Rayleigh–Ritz) costs under half of
    the whole one. It would miss a strong new component, so then the answer is False.
    """
    kept, size = span.shape
    weakest = gram[0, 0]
    for j in range(kept):
        weakest = min(weakest, gram[j, j])
        for i in range(size):
            span[j, i] = gram[j, i] / gram[j, j]
    if not weakest > WELL_CONDITIONED * gram[0, 0]:
        return False
    for t in range(kept, size):
        for i in range(size):
            explained[i] = 0.0
        combine(span, gram[t], kept, size, explained)
        bound = 0.0  # Gershgorin's, on the part of the new rows that the components leave
        for i in range(kept, size):
            bound += abs(gram[t, i] - explained[i])
        if bound > NEW_COMPONENT * weakest:
            return False
    return True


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
