"""Each factor's path, as the return that it has given a typical symbol."""

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.steps import PATH_POINTS, Steps, halve

_RESTING_KEPT = 64  # factors that are no longer removed, and may come back


class FactorPaths:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._ids: list[int] = []  # the model's own first, then the rest from the latest
        self._sums = np.zeros((PATH_POINTS, 0))
        self._typical_loadings = np.zeros(0)

    def follow(self, model: FactorModel) -> None:
        """The bars to come are filtered by this model."""
        resting = [each for each in self._ids if each not in model.factor_ids]
        ids = [*model.factor_ids, *resting[:_RESTING_KEPT]]
        if ids != self._ids:
            columns, new = dict(zip(self._ids, self._sums.T, strict=True)), np.zeros(PATH_POINTS)
            self._sums = np.column_stack([columns.get(each, new) for each in ids])
            self._ids = ids
        squares = np.einsum("n,nk,nk->k", model.scale**2, model.vectors, model.vectors)
        self._typical_loadings = np.sqrt(squares / max(model.shapers, 1))

    def add(self, points: Ints, factor_returns: Floats) -> None:
        """`points` are the bars' steps."""
        k = len(self._typical_loadings)
        np.add.at(self._sums[:, :k], points, factor_returns[:, :k] * self._typical_loadings)

    def halve(self) -> None:
        halve(self._sums)

    def paths(self) -> dict[int, Floats]:
        """Of the model's factors, by id. A path is level wherever its factor was not removed."""
        k = len(self._typical_loadings)
        return dict(zip(self._ids[:k], self._steps.running_sum(self._sums[:, :k].T), strict=True))
