"""Principal angles between the factors of two models. Signs and rotations do not count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.model.factors import FactorModel, Symbol
from ipca_stream.state.loading import checked, saved_as
from ipca_stream.state.schema import SavedSubspace

_KEPT = 3
_SPACING = 0.4  # half-lives, so that the oldest of three is from 0.8 to 1.2 half-lives old


@dataclass(frozen=True, slots=True)
class Subspace:
    symbols: Sequence[Symbol]
    scale: Floats
    vectors: Floats

    @classmethod
    def of(cls, model: FactorModel) -> Self:
        return cls(model.symbols, model.scale, model.vectors)

    def angle_from(self, old: "Subspace", variances: Floats) -> float:
        """The θ whose sin² θ is the share of these factors' variance outside the old span.

        That is the mean sin² of the principal angles, weighted by the variance along each, so a
        faint factor counts for little. It is taken on the symbols that both have, in this scale.
        """
        ours, theirs = self._shared_with(old)
        factors = self.vectors[ours] * np.sqrt(variances)
        span = old.vectors[theirs] * (old.scale[theirs] / self.scale[ours])[:, None]
        total = float(np.einsum("nk,nk->", factors, factors))
        inside = float(((_whitener(span).T @ (span.T @ factors)) ** 2).sum())
        return math.acos(math.sqrt(min(inside / total, 1))) if total > 0 else 0.0

    def _shared_with(self, other: "Subspace") -> tuple[list[int] | slice, list[int] | slice]:
        if self.symbols is other.symbols or self.symbols == other.symbols:
            return slice(None), slice(None)
        places = {symbol: place for place, symbol in enumerate(other.symbols)}
        ours = [place for place, symbol in enumerate(self.symbols) if symbol in places]
        return ours, [places[self.symbols[place]] for place in ours]


def _whitener(columns: Floats) -> Floats:
    """W such that `columns @ W` is an orthonormal basis of their span."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-12 * values.max(initial=0)
    whitener: Floats = vectors[:, kept] / np.sqrt(values[kept])
    return whitener


class EarlierSubspaces:
    """A few earlier subspaces, the oldest of which is about a half-life old."""

    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        self._kept: list[Subspace] = []
        self._rows = 0  # since the newest was kept

    def advance(self, subspace: Subspace, rows: int) -> Subspace:
        """Takes note of a refit, and gives the oldest subspace."""
        self._rows += rows
        if not self._kept or self._rows >= _SPACING * self.half_life:
            vectors = np.array(subspace.vectors, order="C")
            newest = Subspace(list(subspace.symbols), subspace.scale.copy(), vectors)
            self._kept = [*self._kept, newest][-_KEPT:]
            self._rows = 0
        return self._kept[0]

    def save(self) -> tuple[list[SavedSubspace], int]:
        return [saved_as(SavedSubspace, kept) for kept in self._kept], self._rows

    def load(self, subspaces: Sequence[SavedSubspace], rows: int) -> None:
        self._rows = rows
        self._kept = [
            Subspace(
                saved.symbols,
                checked("scale", saved.scale, float, len(saved.symbols)),
                checked("vectors", saved.vectors, float, len(saved.symbols), None),
            )
            for saved in subspaces
        ]
