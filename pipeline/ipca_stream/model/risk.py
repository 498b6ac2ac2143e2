"""A model's forecast covariance, applied to books without ever being formed.

    Σ = B Λ Bᵀ + L S (I − V Vᵀ) S Lᵀ

B holds the loadings and Λ the factors' variances. Taking out the factors leaves residuals that
correlate as `I − V Vᵀ` does, and S gives each its own variance. L adds to a twin's residual its
slope times its leader's. A book is a column of amounts, one for each symbol.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.core.errors import InputError

Symbol = str | int
Positions = Mapping[Any, float]  # money by symbol; a pandas Series will do


@dataclass(frozen=True, slots=True)
class Risk:
    """Standard deviations of a book's profit over the next row: `total² = factors² + own²`."""

    total: float
    factors: float
    own: float
    exposures: dict[int, float]  # by factor id: the profit for one unit of its return
    factor_shares: dict[int, float]  # of `total²`
    shares: dict[Symbol, float]  # of `total²`, by position; they add up to 1, and a hedge's is < 0


@dataclass(frozen=True, slots=True)
class Covariance:
    """At the long run's level of volatility. A regime multiplies the first factor, and the rest."""

    loadings: Floats  # (symbols, k)
    variances: Floats  # (k,)
    vectors: Floats  # (symbols, k)
    spreads: Floats  # (symbols,)
    links: list[tuple[int, int, float]]  # a twin's place, its leader's, its slope; leaders first

    def multipliers(self, regime: Floats) -> Floats:
        """Of the factors' variances, for one regime or for a row of them each."""
        return regime[..., np.minimum(np.arange(len(self.variances)), 1)]

    def variances_of(self, books: Floats) -> tuple[Floats, Floats]:
        """Each book's variance from each factor, and from the residuals."""
        own = np.maximum((books * self._own_times(books)).sum(axis=0), 0)
        return (books.T @ self.loadings) ** 2 * self.variances, own

    def times(self, books: Floats, regime: Floats) -> Floats:
        """`Σ @ books`."""
        variances = self.variances * self.multipliers(regime)
        product: Floats = self.loadings @ (variances[:, None] * (self.loadings.T @ books))
        product += regime[1] * self._own_times(books)
        return product

    def _own_times(self, books: Floats) -> Floats:
        product = books.copy()
        for follower, leader, slope in reversed(self.links):
            product[leader] += slope * product[follower]
        product *= self.spreads[:, None]
        product -= self.vectors @ (self.vectors.T @ product)
        product *= self.spreads[:, None]
        for follower, leader, slope in self.links:
            product[follower] += slope * product[leader]
        return product


def amounts_of(positions: Positions) -> dict[Symbol, float]:
    if not hasattr(positions, "keys") or hasattr(positions, "columns"):
        raise InputError(f"positions must be amounts by symbol, not a {type(positions).__name__}")
    try:
        amounts = {symbol: float(amount) for symbol, amount in positions.items()}
    except (TypeError, ValueError) as error:
        raise InputError(f"positions must be amounts of money: {error}") from None
    if len(amounts) != len(positions):
        raise InputError("a symbol has two positions; add them up")
    if not (finite := np.isfinite(list(amounts.values()))).all():
        symbol = list(amounts)[finite.argmin()]
        raise InputError(f"the position in {symbol!r} is {amounts[symbol]}; give 0 for none")
    return amounts
