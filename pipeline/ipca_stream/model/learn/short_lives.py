"""Makes up for short histories, which shrink a symbol's loadings and would leave its beta in.

A symbol's life a is its share of the covariance's weight. Two symbols have been seen together for
the shorter life, so a factor with loadings b adds `bᵢ bⱼ Mᵢⱼ` to the matrix, for `M = min(aᵢ, aⱼ)`.
Its eigenvector v is divided by each symbol's share s of it, and sized to give its eigenvalue μ:

    b = √(μ / q) v / s        q = yᵀ M y        y = v² / s

For the market s is `M v²`, as a factor that rests on newcomers has hardly moved before they came.
The others mix with noise, and keep their span only if all have the same s, which is a.
"""

from math import sqrt

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.compiled import steady_kernel
from ipca_stream.model.learn.scales import WHOLE_LIFE


@steady_kernel
def stretch(vectors: Floats, lives: Floats, order: Ints, following: Flags, member: Flags) -> None:
    """Turns each unit vector into `b / √μ`. `order` sorts the lives."""
    unborn = partial = 0
    for life in lives:
        unborn, partial = unborn + (life == 0), partial + (life < WHOLE_LIFE)
    short = order[unborn:partial][::-1]
    for j, vector in enumerate(vectors):
        # The sums of v² and of y over the lives so far, at first the whole ones; and their `M v²`.
        weight = whole = 1.0
        for i in short:
            square = 0.0 if following[i] else vector[i] ** 2
            weight, whole = weight - square, whole - square * (1 - lives[i])
        alive, overlap, q, life = weight, whole, 0.0, 1.0
        for i in short:
            square, step = 0.0 if following[i] else vector[i] ** 2, life - lives[i]
            q, overlap, life = q + step * alive**2, overlap - step * weight, lives[i]
            share = life if j else overlap / whole
            weight, alive = weight + square, alive + square / share
            vector[i] /= share
        gain = 1 / sqrt(q + life * alive**2)
        for i in range(len(vector)):
            vector[i] *= gain * member[i]
