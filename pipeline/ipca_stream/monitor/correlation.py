"""How much the busiest symbols have lately moved together, before and after the filter."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.return_sums import ReturnSums

SHOWN = 60
_FEWEST_ROWS = 16


@dataclass(frozen=True, slots=True)
class Correlations:
    symbols: list[str]
    rows: int
    before: Floats
    after: Floats

    @property
    def chance(self) -> float:
        """The mean size of the correlation that unrelated series show over as many rows."""
        return float(np.sqrt(2 / (np.pi * self.rows)))


def correlations(sums: ReturnSums, model: FactorModel | None) -> Correlations | None:
    """None until two symbols have enough residuals."""
    symbols = sums.busiest(SHOWN)
    cells = sums.recent(symbols)
    if model is None or cells.shape[1] < _FEWEST_ROWS:
        return None
    # One bad print would otherwise decide a symbol's whole row of the map.
    ordered = np.sort(cells, axis=1)
    cells = np.clip(cells, ordered[:, 1:2], ordered[:, -2:-1])
    moving = np.flatnonzero(np.ptp(cells, axis=1).all(axis=0))
    if len(moving) < 2:
        return None
    order = moving[_in_sectors(model, [symbols[place] for place in moving])]
    before, after = (_correlation(part[:, order]) for part in cells)
    return Correlations([symbols[place] for place in order], cells.shape[1], before, after)


def mean_size(matrix: Floats) -> float:
    """The mean absolute correlation between two different symbols."""
    return float(np.abs(matrix[np.triu_indices(len(matrix), 1)]).mean())


def _correlation(columns: Floats) -> Floats:
    # einsum, since BLAS would wake threads that take the pipeline's cores.
    centred = columns - columns.mean(axis=0)
    unit = centred / np.sqrt((centred**2).sum(axis=0))
    matrix: Floats = np.einsum("ti,tj->ij", unit, unit)
    return matrix


def _in_sectors(model: FactorModel, symbols: list[str]) -> Ints:
    """An order in which symbols that correlate alike with the factors are neighbours."""
    if not model.k:
        return np.arange(len(symbols))
    known, unknown = model.loadings, np.zeros(model.k)
    spreads = dict(zip(model.symbols, np.sqrt(model.variances), strict=True))
    loadings = np.array([known.get(x, unknown) / (spreads.get(x) or 1) for x in symbols])
    ties = loadings * np.sqrt(model.eigenvalues[: model.k])
    order: Ints = leaves_list(linkage(ties, "ward", optimal_ordering=True))
    return order
