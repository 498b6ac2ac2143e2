"""How well a model fits rows that it has not seen."""

from dataclasses import dataclass, field

import numpy as np

from ipca_stream.arrays import Flags, Floats
from ipca_stream.model.factors import FactorModel

_LEFTOVER_ROWS = 64  # the cost grows with their square
_LARGEST_SHARE = 2.0
_TINY = 1e-12


@dataclass(frozen=True, slots=True)
class Fit:
    """See `Drift` for the meaning of each figure."""

    hotelling_t2: float = 0.0
    residual_energy: float = 0.0
    leftover_factor: float = 0.0
    residual_shares: Floats = field(default_factory=lambda: np.empty(0))  # one a row that moved

    @property
    def residual_share(self) -> float:
        return float(self.residual_shares.mean()) if len(self.residual_shares) else 0.0


def score_rows(model: FactorModel, rows: Floats, observed: Flags) -> Fit:
    energy = np.einsum("tn,tn->t", rows * observed, rows)
    moved = energy > 0
    if not moved.any():
        return Fit()
    vectors, explained = model.vectors, model.eigenvalues[: model.k]
    factors = rows @ vectors
    residual = (rows - factors @ vectors.T) * observed
    squares = residual**2
    variances = model.variances / model.scale**2
    expected = max(variances.sum() - explained.sum(), _TINY * variances.sum()) / len(variances)
    # Each symbol is predicted from the others, so one factor more or less hardly moves the share.
    leverage = np.einsum("nk,nk->n", vectors, vectors)
    left_out = squares @ np.maximum(1 - leverage, _TINY) ** -2
    return Fit(
        hotelling_t2=_ratio(_ratios(factors**2, explained).sum(), factors.size),
        residual_energy=_ratio(squares.sum() / observed.sum(), expected),
        leftover_factor=_leftover_factor(residual[-_LEFTOVER_ROWS:], model.k),
        residual_shares=np.minimum(left_out[moved] / energy[moved], _LARGEST_SHARE),
    )


def _leftover_factor(residual: Floats, k: int) -> float:
    """The top eigenvalue of the residuals' correlation, over the Marchenko–Pastur edge."""
    # Rows get equal weight first, or one busy row would pass for a factor.
    unit = residual * _ratios(1.0, np.sqrt(np.einsum("tn,tn->t", residual, residual)))[:, None]
    lengths = np.sqrt(np.einsum("tn,tn->n", unit, unit))
    unit *= _ratios(1.0, lengths)
    symbols = int(np.count_nonzero(lengths))
    free = max(symbols - k, 1)
    edge = symbols / free * (1 + np.sqrt(free / len(unit))) ** 2
    return _ratio(np.linalg.eigvalsh(unit @ unit.T)[-1], edge)


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below > 0 else 0.0


def _ratios(above: Floats | float, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)
