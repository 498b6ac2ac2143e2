"""Tells which of a refit's components is which of the last one's.

Components are ordered by eigenvalue, so two of about the same strength change places. Two are the
same if each is the other's closest by the cosine of their loadings, and that is close enough.
"""

from math import sqrt

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import routine, steady_kernel
from ipca_stream.model.parameters import SAME_FACTOR

NO_ID = 0  # of a component that has never been a factor


@steady_kernel
def inherit(mixes: Floats, values: Floats, gram: Floats, old_ids: Ints, ids: Ints) -> None:
    """Sets `ids`, and gives each row of `mixes` the sign of the closest old component.

    `mixes` and `values` are eigenvectors and eigenvalues of `gram`, whose first rows stand for
    the old components.
    """
    for j in range(len(mixes)):
        closest, cosine = 0, 0.0
        for i in range(len(old_ids)):
            this = _cosine(mixes[j, i], values[j], gram[i, i])
            if abs(this) > abs(cosine):
                closest, cosine = i, this
        ids[j] = old_ids[closest] if abs(cosine) >= SAME_FACTOR else NO_ID
        for rival in range(len(mixes)):
            theirs = _cosine(mixes[rival, closest], values[rival], gram[closest, closest])
            if rival != j and abs(theirs) >= abs(cosine):
                ids[j] = NO_ID
        for i in range(mixes.shape[1] if cosine < 0 else 0):
            mixes[j, i] = -mixes[j, i]


@routine
def _cosine(mix: float, new_value: float, old_value: float) -> float:
    return mix * sqrt(new_value / old_value) if old_value > 0 else 0.0
