"""The residual filter as a river transformer."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from ipca_stream.arrays import Floats
from ipca_stream.errors import InputError
from ipca_stream.model.filter import ResidualFilter
from ipca_stream.settings import Settings
from ipca_stream.settings.model import LARGEST_RETURN


class ResidualTransformer(base.Transformer):
    """Turns a bar of log returns, keyed by symbol, into its iPCA residuals.

    A symbol that is absent, None or NaN did not trade. A symbol with no residual (no trade, or
    no model for it yet) is left out by `transform_one`, and is 0 in `transform_many`, which is
    how river reads an absent feature. Takes the same settings as `ResidualFilter`.
    """

    def __init__(self, settings: Settings | None = None, **overrides: object) -> None:
        self.settings = settings
        self.overrides = overrides
        self.filter = ResidualFilter(settings, **overrides)
        self._columns: dict[Hashable, int] = {}

    @property
    def _supervised(self) -> bool:
        # A pipeline teaches an unsupervised step first and transforms after, so later steps
        # would train on residuals from a model that has seen the bar. This reverses the order.
        return True

    @property
    def symbols(self) -> list[Hashable]:
        """The symbol of each column of `filter`."""
        return list(self._columns)

    def learn_one(self, x: dict[Hashable, Any], y: object = None) -> None:
        """Learns the next bar. The target is ignored."""
        if not x.keys() <= self._columns.keys():
            self._admit(compress(x, ~np.isnan(_numbers(x.values()))))
        if self._columns:
            self.filter.update(_numbers(map(x.get, self._columns)))

    def transform_one(self, x: dict[Hashable, Any]) -> dict[Hashable, float]:
        """The residuals of `x`, taken as the next bar. Learns nothing."""
        if not self._columns:
            return {}
        residuals = self.filter.transform(_numbers(map(x.get, self._columns))).residual.tolist()
        return {name: r for name, r in zip(self._columns, residuals, strict=True) if r == r}

    def learn_many(self, X: Any, y: object = None) -> None:
        """Learns a pandas or polars frame of bars, as `learn_one` would row by row."""
        frame = dataframe.into_frame(X)
        names, returns = frame.columns, _matrix(frame)
        traded = ~np.isnan(returns)
        new = traded[:, [name not in self._columns for name in names]]
        arrivals = np.flatnonzero((new & (new.cumsum(axis=0) == 1)).any(axis=1)).tolist()
        for start, stop in pairwise(sorted({0, *arrivals, len(returns)})):
            self._admit(compress(names, traded[start]))
            if self._columns:
                self.filter.update(self._arranged(names, returns[start:stop]))

    def transform_many(self, X: Any) -> Any:
        """Each row's residuals as if it were the next bar, in a frame like `X`."""
        frame = dataframe.into_frame(X)
        residuals = np.zeros(frame.shape)
        if self._columns:
            ours, theirs = self._matched(frame.columns)
            result = self.filter.transform(self._arranged(frame.columns, _matrix(frame)))
            residuals[:, theirs] = np.nan_to_num(result.residual[:, ours])
        return dataframe.to_native_frame(residuals, like=frame, columns=frame.columns)

    def _admit(self, names: Iterable[Hashable]) -> None:
        """Gives columns in name order, so the order of keys changes nothing."""
        for name in sorted(set(names) - self._columns.keys(), key=repr):
            self._columns[name] = len(self._columns)

    def _matched(self, names: Sequence[Hashable]) -> tuple[list[int], list[int]]:
        theirs = [j for j, name in enumerate(names) if name in self._columns]
        return [self._columns[names[j]] for j in theirs], theirs

    def _arranged(self, names: Sequence[Hashable], returns: Floats) -> Floats:
        ours, theirs = self._matched(names)
        rows = np.full((len(returns), len(self._columns)), np.nan)
        rows[:, ours] = returns[:, theirs]
        return rows


def _numbers(values: Iterable[Any]) -> Floats:
    try:
        return _possible(np.array(list(values), dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"every feature must be a log return: {error}") from None


def _matrix(frame: Any) -> Floats:
    for name, kind in frame.schema.items():
        if kind.is_temporal() or str(kind) in ("String", "Categorical"):
            raise InputError(f"column {name!r} holds no returns; drop it or make it the index")
    return _possible(dataframe.to_numpy(frame))


def _possible(returns: Floats) -> Floats:
    """As in the pipeline, an impossible value costs its own cell, and not the whole bar."""
    impossible = np.abs(returns) > LARGEST_RETURN
    if not impossible.any():
        return returns
    message = f"values past ±{LARGEST_RETURN:g} are no log returns, and count as no trade"
    warnings.warn(message, RuntimeWarning, stacklevel=4)
    return np.where(impossible, np.nan, returns)
