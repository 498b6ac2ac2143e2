"""Weighted ridge regression of one row on the factors, over the symbols that traded.

With weights W, loadings V and a ridge D, the factors are `f = (Vᵀ W V + D)⁻¹ Vᵀ W z`. The ridge
is noise / eigenvalue times the missing share, so a complete row gives exactly `f = Vᵀ z`.
Here `vectors` is Vᵀ: one row a factor.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import steady_kernel, summing_routine

# A symbol that is a factor all by itself has leverage 1, and cannot be told from the others.
LEAST_FREEDOM = 1e-6


class Regression(NamedTuple):
    """Scratch space. Its first columns hold the observed cells, each times √weight."""

    places: Ints
    root_weight: Floats
    target: Floats
    residual: Floats
    freedom: Floats  # 1 − leverage
    design: Floats  # (factors, symbols)
    gram: Floats  # (factors, factors), lower half: Vᵀ W V
    cholesky: Floats  # the same, of the Gram matrix plus the ridge
    moments: Floats  # (factors,): Vᵀ W z
    turned: Floats  # (factors,)


def new_regression(factors: int, symbols: int) -> Regression:
    cells, squares, lines = symbols, (factors, factors), factors
    shapes: Any = cells, cells, cells, cells, (factors, symbols), squares, squares, lines, lines
    return Regression(np.empty(symbols, np.int64), *map(np.empty, shapes))


@summing_routine
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@summing_routine
def combine(rows: Floats, amounts: Floats, used: int, count: int, total: Floats) -> None:
    """Adds `amounts[:used] @ rows[:used]` to `total`, four rows a pass to spare the stores."""
    whole = used - used % 4
    for j in range(0, whole, 4):
        a, b, c, d = amounts[j], amounts[j + 1], amounts[j + 2], amounts[j + 3]
        for i in range(count):
            total[i] += (
                a * rows[j, i] + b * rows[j + 1, i] + c * rows[j + 2, i] + d * rows[j + 3, i]
            )
    for j in range(whole, used):
        a = amounts[j]
        for i in range(count):
            total[i] += a * rows[j, i]


@summing_routine
def project(rows: Floats, other: Floats, used: int, count: int, products: Floats) -> None:
    """Sets `products` to `rows[:used] @ other`, four rows a pass to spare the loads."""
    whole = used - used % 4
    for j in range(0, whole, 4):
        a = b = c = d = 0.0
        for i in range(count):
            x = other[i]
            a += x * rows[j, i]
            b += x * rows[j + 1, i]
            c += x * rows[j + 2, i]
            d += x * rows[j + 3, i]
        products[j], products[j + 1], products[j + 2], products[j + 3] = a, b, c, d
    for j in range(whole, used):
        products[j] = dot(rows[j], other, count)


@summing_routine
def gather_design(weights: Floats, vectors: Floats, fit: Regression) -> int:
    """Gathers the cells that have a weight, and takes their Gram matrix. Returns their number."""
    count = 0
    for i in range(len(weights)):
        fit.places[np.uint64(count)] = i
        count += weights[i] > 0
    for cell in range(count):
        fit.root_weight[cell] = sqrt(weights[np.uint64(fit.places[cell])])
    for j in range(len(vectors)):
        column = fit.design[j]
        for cell in range(count):
            column[cell] = fit.root_weight[cell] * vectors[j, np.uint64(fit.places[cell])]
        project(fit.design, column, j + 1, count, fit.gram[j])
    return count


@summing_routine
def factorise(ridge: Floats, ridge_share: float, fit: Regression) -> None:
    """Takes the Cholesky factor of the Gram matrix plus this share of the ridge."""
    lower = fit.cholesky
    for j in range(len(ridge)):
        pivot = fit.gram[j, j] + ridge_share * ridge[j]
        for p in range(j):
            lower[j, p] = (fit.gram[j, p] - dot(lower[j], lower[p], p)) / lower[p, p]
            pivot -= lower[j, p] ** 2
        lower[j, j] = sqrt(max(pivot, 1e-12))


@summing_routine
def solve_forwards(lower: Floats, k: int, values: Floats) -> None:
    for j in range(k):
        values[j] = (values[j] - dot(lower[j], values, j)) / lower[j, j]


@summing_routine
def solve_backwards(lower: Floats, k: int, values: Floats) -> None:
    for j in range(k - 1, -1, -1):
        values[j] /= lower[j, j]
        for p in range(j):
            values[p] -= lower[j, p] * values[j]


@summing_routine
def begin_fit(
    row: Floats, weights: Floats, vectors: Floats, ridge: Floats, complete: float, fit: Regression
) -> int:
    """Readies `take_out`, and returns the number of cells. `complete` is a whole row's weight."""
    count, missing = gather_design(weights, vectors, fit), complete
    for cell in range(count):
        place = np.uint64(fit.places[cell])
        fit.target[cell] = fit.residual[cell] = fit.root_weight[cell] * row[place]
        fit.freedom[cell] = 1.0
    for i in range(len(weights)):
        missing -= weights[i]
    factorise(ridge, missing / complete if missing > 0 else 0.0, fit)
    return count


@summing_routine
def take_out(fit: Regression, j: int, count: int) -> None:
    """Sets `residual` and `freedom` to those of a fit on factors 0 to j.

    Call it for j = 0, 1, … in turn. It turns the design into an orthonormal one.
    """
    column, lower = fit.design[j], fit.cholesky[j]
    for p in range(j):
        lower[p] = -lower[p]
    combine(fit.design, lower, j, count, column)
    inverse = 1 / lower[j]
    amount = inverse * dot(column, fit.target, count)
    for cell in range(count):
        column[cell] *= inverse
        fit.residual[cell] -= amount * column[cell]
        fit.freedom[cell] -= column[cell] ** 2


@steady_kernel
def orthonormalise(vectors: Floats, weights: Floats, lengths: Floats, fit: Regression) -> None:
    """Gram–Schmidt in place on the rows of `vectors`, under these weights of the columns.

    A column with no weight goes through the same steps, so it stays a regression on the others.
    `lengths` come in as zeros, and get each row's length before it is scaled to 1.
    """
    gather_design(weights, vectors, fit)
    factorise(lengths, 0.0, fit)
    for j in range(len(vectors)):
        lower, row = fit.cholesky[j], vectors[j]
        for p in range(j):
            lower[p] = -lower[p]
        combine(vectors, lower, j, len(row), row)
        lengths[j], inverse = lower[j], 1 / lower[j]
        for i in range(len(row)):
            row[i] *= inverse
