"""Returns that come with their symbols' names, and results in the same kind of frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipca_stream.core.arrays import Floats
from ipca_stream.core.errors import InputError


class Labelled(NamedTuple):
    """A frame, or one row as a mapping or a pandas Series."""

    symbols: list[Any]
    values: Floats  # (rows, symbols), or (symbols,) for one row
    source: Any  # for a frame, narwhals' view of it
    times: Sequence[str] = ()  # a frame's columns of dates or times, which are passed through

    def like(self, values: NDArray[Any], columns: Sequence[Any] | None = None) -> Any:
        """`values` in the source's kind, with its index, under its symbols or these `columns`."""
        source, names = self.source, self.symbols if columns is None else columns
        if isinstance(source, Mapping):
            return dict(zip(names, values.tolist(), strict=True))
        if values.ndim == 1:
            return type(source)(
                values, source.index if columns is None else names, name=source.name
            )
        if source.implementation.is_pandas_like():
            given = source.to_native()
            labels = given.columns if columns is None and not self.times else names
            frame = source.implementation.to_native_namespace().DataFrame(
                values, given.index, labels
            )
            for place, name in enumerate(self.times):
                frame.insert(place, name, given[name].array)
            return frame
        import polars as pl

        frame = pl.DataFrame(values, list(map(str, names)), orient="row", nan_to_null=True)
        frame = source.select(self.times).to_polars().hstack(frame) if self.times else frame
        return frame if source.implementation.is_polars() else frame.to_arrow()


def labelled(returns: Any) -> Labelled | None:
    """None for what has no names, such as an array."""
    if isinstance(returns, np.ndarray | list | tuple):
        return None
    if isinstance(returns, Mapping):
        return Labelled(list(returns), as_floats(list(returns.values())), returns)
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_like_series(returns):
        if not returns.index.is_unique:
            raise InputError("a symbol has two returns in the row")
        return Labelled(returns.index.tolist(), _numbers(returns), returns)
    try:
        frame = nw.from_native(returns, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("a symbol has two columns") from None
    if not isinstance(frame, nw.DataFrame):
        return None
    # narwhals takes far longer over a schema than the filter does over a row.
    plain = {str(kind).lower() for kind in set(getattr(returns, "dtypes", ()))} == {"float64"}
    times = [] if plain else [name for name, kind in frame.schema.items() if kind.is_temporal()]
    numbers = frame.drop(times) if times else frame
    return Labelled(numbers.columns, _numbers(numbers.to_native()), frame, times)


def as_floats(values: Any) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"returns must be numbers, with NaN for no trade: {error}") from None


def _numbers(native: Any) -> Floats:
    """pandas has a missing value of its own, which numpy cannot read."""
    is_pandas = hasattr(native, "iloc")
    values = native.to_numpy() if is_pandas else np.asarray(native)
    if is_pandas and values.dtype == object:
        values = np.where(native.isna(), np.nan, values)
    return as_floats(values)
