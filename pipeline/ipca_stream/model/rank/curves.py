"""Raw and de-diagonalised errors for every k at once, with no symbols × symbols matrix.

For `Γ = V Vᵀ` and `h = diag Γ`, the de-diagonalised projection is
`Γ* = (Γ − diag Γ)(I − diag Γ)⁻¹`. Its error `X − X Γ*` is the residual over `1 − h`: what is
left when each symbol is predicted from the others. Curves run over k = 0, 1, … K.
"""

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.core.compiled import kernel, summing_routine
from ipca_stream.model.regression import (
    LEAST_FREEDOM,
    Regression,
    begin_fit,
    dot,
    new_regression,
    take_out,
)

_TILE = 128  # symbols at a time, so that their rows stay in the processor's fastest cache


def squared_errors(rows: Floats, vectors: Floats) -> Floats:
    """The raw and the de-diagonalised summed squared error of complete rows: shape (2, K + 1).

    `rows` is (t, n), and `vectors` is (n, K) and orthonormal.
    """
    by_factor = np.ascontiguousarray(vectors.T)
    factors, residuals = by_factor @ rows.T, np.array(rows, order="C")
    errors = np.zeros((2, len(factors) + 1))
    _sum_errors(residuals, by_factor, factors, np.empty((2, _TILE)), errors)
    return errors


@kernel
def _sum_errors(
    residuals: Floats, vectors: Floats, factors: Floats, spare: Floats, errors: Floats
) -> None:
    """Takes one factor after another out of `residuals`, which come in as the rows."""
    for first in range(0, residuals.shape[1], _TILE):
        count = min(_TILE, residuals.shape[1] - first)
        squares, freedom = spare[0, :count], spare[1, :count]
        for i in range(count):
            freedom[i] = 1.0
        for k in range(len(vectors) + 1):
            vector = vectors[k - 1, first:] if k else freedom
            for i in range(count):
                squares[i] = 0.0
                freedom[i] -= vector[i] ** 2 if k else 0.0
            for t in range(len(residuals)):
                row, factor = residuals[t, first:], factors[k - 1, t] if k else 0.0
                _take_out_factor(row, factor, vector, squares)
            raw, dediag = _totals(squares, freedom)
            errors[0, k] += raw
            errors[1, k] += dediag


@summing_routine
def _take_out_factor(row: Floats, factor: float, vector: Floats, squares: Floats) -> None:
    for i in range(len(squares)):
        residual = row[i] = row[i] - factor * vector[i]
        squares[i] += residual * residual


@summing_routine
def _totals(squares: Floats, freedom: Floats) -> tuple[float, float]:
    raw = dediag = 0.0
    for i in range(len(squares)):
        raw += squares[i]
        dediag += squares[i] / max(freedom[i], LEAST_FREEDOM) ** 2
    return raw, dediag


def observed_errors(
    rows: Floats,
    weights: Floats,
    vectors: Floats,
    ridge: Floats,
    members: float | None = None,
    fit: Regression | None = None,
) -> Floats:
    """As `squared_errors`, on the cells with a positive weight, refitting the factors to them.

    `members` is the number of cells in a complete row, if some columns are unused.
    """
    symbols, depth = vectors.shape
    errors = np.zeros((2, depth + 1))
    arrays = map(np.ascontiguousarray, (rows, weights, vectors.T, ridge))
    rows, weights, by_factor, ridge = arrays
    fit = fit or new_regression(depth, symbols)
    _add_observed(rows, weights, by_factor, ridge, float(members or symbols), fit, errors)
    return errors


@kernel
def _add_observed(
    rows: Floats,
    weights: Floats,
    vectors: Floats,
    ridge: Floats,
    members: float,
    fit: Regression,
    errors: Floats,
) -> None:
    for t in range(len(rows)):
        count = begin_fit(rows[t], weights[t], vectors, ridge, members, fit)
        total = dot(fit.target, fit.target, count)
        errors[0, 0] += total
        errors[1, 0] += total
        for j in range(len(vectors)):
            take_out(fit, j, count)
            raw, dediag = _observed_totals(fit.residual, fit.freedom, count)
            errors[0, j + 1] += raw
            errors[1, j + 1] += dediag


@summing_routine
def _observed_totals(residual: Floats, freedom: Floats, count: int) -> tuple[float, float]:
    raw = dediag = 0.0
    for cell in range(count):
        raw += residual[cell] ** 2
        dediag += (residual[cell] / max(freedom[cell], LEAST_FREEDOM)) ** 2
    return raw, dediag


def in_sample_r2(rows: Floats, vectors: Floats) -> Floats:
    """The squared correlation of all entries of X with those of X Γ, and with those of X Γ*."""
    residual, freedom = rows.copy(), np.ones(rows.shape[1])
    centred = rows - rows.mean()
    total = float(np.vdot(centred, centred))
    curves = np.zeros((2, vectors.shape[1] + 1))
    for j, (vector, factor) in enumerate(zip(vectors.T, (rows @ vectors).T, strict=True)):
        residual -= np.outer(factor, vector)
        freedom -= vector**2
        sums, squares = residual.sum(axis=0), np.einsum("ti,ti->i", residual, residual)
        products = np.einsum("ti,ti->i", centred, residual)
        stretches = (np.ones_like(freedom), 1 / np.maximum(freedom, LEAST_FREEDOM))
        for curve, stretch in zip(curves, stretches, strict=True):
            # The fit is X less the stretched residual, so its moments follow from theirs.
            shared = products @ stretch
            spread = squares @ stretch**2 - (sums @ stretch) ** 2 / rows.size
            fitted = total - 2 * shared + spread
            curve[j + 1] = (total - shared) ** 2 / (total * fitted) if fitted > 0 else 0
    return curves
