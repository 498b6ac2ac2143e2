"""`ResidualFilter`: the model for users who already have a matrix of returns."""

import logging
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import kernel
from ipca_stream.core.errors import InputError, SettingsError
from ipca_stream.model.factors import FactorModel, Refit, Symbol
from ipca_stream.model.frames import Labelled, as_floats, labelled
from ipca_stream.model.records import plain_timing
from ipca_stream.model.results import FilterResult, LabelledResult, Results, new_results
from ipca_stream.model.stream import FactorStream
from ipca_stream.settings import Settings, settings_for
from ipca_stream.settings.carried import FILTER_SETTINGS, differences, with_saved
from ipca_stream.settings.market import SYMBOL_LIMIT
from ipca_stream.state.loading import ensure, read_state, state_bytes
from ipca_stream.state.schema import SavedFilter
from ipca_stream.ticks.verdict import LARGEST_RETURN


class ResidualFilter:
    """Removes common factors from log returns, each row with a model that has not seen it.

    >>> rng = np.random.default_rng(0)
    >>> returns = rng.normal(size=(500, 1)) + rng.normal(size=(500, 20))
    >>> result = ResidualFilter().update(returns)
    >>> int(result.k[-1]), result.residual.shape
    (1, (500, 20))
    """

    def __init__(self, settings: Settings | None = None, **overrides: object) -> None:
        self.settings = settings_for("ResidualFilter", FILTER_SETTINGS, settings, overrides)
        for name in self.settings.durations():
            raise SettingsError(f"a matrix of returns has no clock, so give {name} in rows")
        self.on_refit: Callable[[Refit], None] | None = None
        self._stream = FactorStream(self.settings)
        self._stream.names = range(SYMBOL_LIMIT)
        self._symbols: list[Symbol] | None = None  # of the columns, once a frame has named them
        self._last_frame: tuple[list[Any], Ints | None] = [], None

    @property
    def model(self) -> FactorModel | None:
        """The model that will filter the next row. With arrays, its symbols are column numbers."""
        return self._stream.model

    def update(self, returns: Any) -> FilterResult:
        """Filters and learns one row or many. NaN means no trade.

        An array goes by place, and new symbols add columns. A frame, a pandas Series or a mapping
        goes by name, and may bring new symbols or lack old ones.
        """
        named = labelled(returns)
        rows, dimensions, symbols, places = self._read(returns, named)
        stream = self._stream
        if named:
            self._name(symbols)
            self._last_frame = named.symbols, places
        if rows.shape[1] > stream.columns:
            stream.rearrange(np.arange(stream.columns), rows.shape[1])
        results, used, first = new_results(*rows.shape), np.empty((2, len(rows)), np.int64), 0
        while first < len(rows):
            end, due = stream.filter(rows, first, plain_timing(rows.shape[1]), results)
            used[0, first:end], used[1, first:end], first = stream.k, stream.number, end
            if due:
                stream.refit(self.on_refit)
        return _result(results, used, dimensions, named, places)

    def transform(self, returns: Any) -> FilterResult:
        """Filters each row as if it came next, and changes nothing."""
        named = labelled(returns)
        rows, dimensions, _, places = self._read(returns, named)
        stream = self._stream
        if rows.shape[1] > stream.columns:
            stream = FactorStream(self.settings)
            stream.load(self._stream.save())
            stream.rearrange(np.arange(stream.columns), rows.shape[1])
        used = np.empty((2, len(rows)), np.int64)
        used[0], used[1] = stream.k, stream.number
        return _result(stream.preview(rows), used, dimensions, named, places)

    def to_bytes(self) -> bytes:
        settings = self.settings.values_of(FILTER_SETTINGS)
        return state_bytes(SavedFilter(settings, self._stream.save(), self._symbols))

    @classmethod
    def from_bytes(cls, data: bytes, settings: Settings | None = None, **overrides: object) -> Self:
        """Settings that are not given come from the state."""
        saved = read_state(data, SavedFilter)
        asked = settings_for("ResidualFilter", FILTER_SETTINGS, settings, overrides)
        loaded = cls(with_saved(asked, saved.settings))
        for note in differences(asked, loaded.settings, saved.settings):
            logging.getLogger("ipca_stream").info(note)
        loaded._stream.load(saved.stream)
        if saved.symbols is not None:
            named, columns = len(set(saved.symbols)), loaded._stream.columns
            ensure(named == len(saved.symbols) == columns, "symbols and columns do not match")
        loaded._name(saved.symbols)
        loaded._stream.obey_settings()
        return loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def _name(self, symbols: list[Symbol] | None) -> None:
        if symbols is not None and symbols is not self._symbols:
            self._symbols = symbols
            self._stream.rename(symbols)

    def _read(
        self, returns: Any, named: Labelled | None
    ) -> tuple[Floats, int, list[Symbol] | None, Ints | None]:
        """Log returns in the filter's columns; the given dimensions; and as `_seated`."""
        given = named.values if named else as_floats(returns)
        if given.ndim not in (1, 2):
            raise InputError(f"returns have shape {given.shape}; give one row, or rows × symbols")
        rows = given if given.ndim == 2 else given[None]
        if not rows.flags.writeable:  # numba would compile everything again for such an array
            rows = rows.copy()
        logs = as_log_returns(rows, self.settings)
        if _count_impossible(logs):
            row, column = np.argwhere(np.abs(logs) > LARGEST_RETURN)[0]
            name = repr(named.symbols[column]) if named else column
            kind = f"a {self.settings.returns} return"
            raise InputError(f"row {row}, column {name}: {rows[row, column]} is not {kind}")
        symbols, places = self._seated(named.symbols) if named else (self._symbols, None)
        if places is not None:
            logs, unseated = np.full((len(rows), len(symbols or ())), np.nan), logs
            logs[:, places] = unseated
        in_order = symbols is None or (
            logs.shape[1] == len(symbols) and self._last_frame[1] is None
        )
        if not (named or in_order):
            raise InputError("this filter knows its symbols by name, so give it a frame")
        if not self._stream.columns <= logs.shape[1] <= SYMBOL_LIMIT:
            raise InputError(
                f"returns have {logs.shape[1]} columns, but must have from {self._stream.columns} "
                f"to {SYMBOL_LIMIT}: a symbol keeps its column, with NaN for no trade"
            )
        return logs, given.ndim, symbols, places

    def _seated(self, labels: list[Any]) -> tuple[list[Symbol], Ints | None]:
        """The symbols with any new ones, and each label's column, or None if they are the same."""
        known = self._symbols
        if known is not None and labels == self._last_frame[0] != []:
            return known, self._last_frame[1]
        if odd := [x for x in labels if not isinstance(x, str | Integral)]:
            raise InputError(f"a symbol must be text or a whole number, not {odd[0]!r}")
        labels = [str(x) if isinstance(x, str) else int(x) for x in labels]
        if known is None:
            # After arrays, whole numbers are column numbers, and other labels go by their places.
            known = list(range(self._stream.columns))
            if not set(labels).issuperset(known):
                return labels, None
        symbols = list(dict.fromkeys([*known, *labels]))
        place_of = {symbol: place for place, symbol in enumerate(symbols)}
        places = np.array([place_of[label] for label in labels], np.int64)
        return known if symbols == known else symbols, None if symbols == labels else places


def as_log_returns(returns: Floats, settings: Settings) -> Floats:
    """A loss of everything, or more, is minus infinity."""
    if settings.returns == "log":
        return returns
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum(returns, -1))


@kernel
def _count_impossible(rows: Floats) -> int:
    count = 0
    for t in range(len(rows)):
        for i in range(rows.shape[1]):
            count += abs(rows[t, i]) > LARGEST_RETURN
    return count


def _result(
    results: Results, used: Ints, dimensions: int, named: Labelled | None, places: Ints | None
) -> FilterResult:
    arrays: Any = (*results.parts, results.status, used[0], used[1])
    result = FilterResult(*(arrays if dimensions == 2 else [array[0] for array in arrays]))
    if named is None:
        return result
    return LabelledResult(result, lambda x: named.like(x if places is None else x[..., places]))
