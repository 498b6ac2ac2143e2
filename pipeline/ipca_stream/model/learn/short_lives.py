"""Makes up for short histories, which shrink a symbol's loadings and would leave its beta in.

A symbol's life a is its share of the covariance's weight, and its part in an eigenvector v is
stretched to `v / a`. That gives the direction, but overstates a factor that rests on newcomers.
Two symbols have been seen together for the shorter life, so loadings b add `bᵢ bⱼ min(aᵢ, aⱼ)` to
the matrix. For that to give v its eigenvalue μ,

    b = √(μ / q) v / a        q = Σᵢⱼ yᵢ yⱼ min(aᵢ, aⱼ)        y = v² / a

With one newcomer among many symbols q is about 1. If all are new, it is 1 / a.
"""

from math import sqrt

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.compiled import steady_kernel
from ipca_stream.model.learn.scales import WHOLE_LIFE


@steady_kernel
def stretch(
    vectors: Floats, lives: Floats, order: Ints, following: Flags, member: Flags, excess: Floats
) -> None:
    """Turns each unit vector into `b / √μ`, and sets its q in `excess`. `order` sorts the lives."""
    unborn = partial = 0
    for life in lives:
        unborn, partial = unborn + (life == 0), partial + (life < WHOLE_LIFE)
    short = order[unborn:partial][::-1]
    for j, vector in enumerate(vectors):
        alive = 1.0  # the sum of y over the lives so far; at first, over the whole ones
        for i in short:
            alive -= 0.0 if following[i] else vector[i] ** 2
        q, life = 0.0, 1.0
        for i in short:
            q, life = q + (life - lives[i]) * alive**2, lives[i]
            alive += 0.0 if following[i] else vector[i] ** 2 / life
            vector[i] /= life
        excess[j] = q + life * alive**2
        gain = 1 / sqrt(excess[j])
        for i in range(len(vector)):
            vector[i] *= gain * member[i]
